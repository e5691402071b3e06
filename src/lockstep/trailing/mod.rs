//! Players for whom nobody waits.
//!
//! A player **in step** has a stream, and every tick waits for its frontier. A **trailing** player has none. It
//! still gets the streams of all who are in step, and merges them by itself, as late as it has to. Its own
//! actions go to a **proxy**, a player in step who issues them in its stream.
//!
//! | Part | Decides |
//! |---|---|
//! | [`Tolerance`] | which delay all share, and who needs too much to stay in step |
//! | [`Patience`] | when the match has waited for a player for long enough |
//! | [`Forwarder`] | who our proxy is, and what it has to be sent |
//! | [`Playout`] | when a trailing player runs its ticks |
//! | [`Calm`] | when it asks to be in step again |
//! | [`Fetcher`] | whom it asks for entries that it has missed |

mod calm;
mod fetcher;
mod forwarder;
mod patience;
mod playout;
mod tolerance;

use std::fmt;
use std::time::Duration;

pub(super) use calm::Calm;
pub(super) use fetcher::Fetcher;
pub(super) use forwarder::Forwarder;
pub(super) use patience::Patience;
pub(super) use playout::Playout;
use serde::{Deserialize, Serialize};
pub(crate) use tolerance::Tolerance;

use crate::ids::PeerId;

/// Why the match does not wait for a player.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TrailReason {
    /// It needs more than the [shared delay](crate::Config::shared_delay).
    Distance,
    /// Its datagrams were late or missing until the match's [patience](crate::Config::patience) was spent.
    Stalls,
    /// Its line cannot carry a packet for every player on every tick.
    ThinLine,
    /// Its network was fine, and its game ran no ticks.
    Frozen,
    /// Its machine cannot keep up even with the [slowest speed](crate::Config::slowest_speed).
    Slow,
    /// It is running ticks again after a repair.
    CatchingUp,
}

impl fmt::Display for TrailReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Distance => "is too far away",
            Self::Stalls => "has gone silent, or has an unsteady link",
            Self::ThinLine => "has too thin a line",
            Self::Frozen => "has frozen",
            Self::Slow => "has too slow a machine",
            Self::CatchingUp => "is catching up",
        })
    }
}

/// A player for whom the match does not wait. It keeps its seats, and its commands take longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trailing {
    /// The player, which may be this peer.
    pub peer: PeerId,
    /// Why it trails.
    pub reason: TrailReason,
    /// How much game time it is behind the players in step, as far as this peer has heard.
    pub behind: Duration,
}
