//! Pausing, and the speed of the game.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::{PeerId, PeerSet};

/// How fast ticks follow each other, in percent of the match's tick rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Percent")]
pub struct Speed(u16);

#[derive(Deserialize)]
struct Percent(u16);

impl From<Percent> for Speed {
    fn from(Percent(percent): Percent) -> Self {
        Self::percent(percent.into())
    }
}

impl Speed {
    /// A tenth of the tick rate.
    pub const MIN: Self = Self(10);
    /// The tick rate.
    pub const NORMAL: Self = Self(100);
    /// Eight times the tick rate.
    pub const MAX: Self = Self(800);

    /// This speed, or the nearest one from [`MIN`](Self::MIN) to [`MAX`](Self::MAX).
    pub fn percent(percent: u32) -> Self {
        Self(percent.clamp(Self::MIN.0.into(), Self::MAX.0.into()) as u16)
    }

    /// The speed in percent.
    pub fn as_percent(self) -> u32 {
        self.0.into()
    }
}

impl Default for Speed {
    fn default() -> Self {
        Self::NORMAL
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

/// What a player can [ask](crate::Session::request) of the match's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PaceRequest {
    /// Run no more ticks. Commands wait, and everything else goes on.
    Pause,
    /// End a pause.
    Resume,
    /// Play at this speed.
    Speed(Speed),
}

/// How the match's clock runs. All players agree on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pace {
    /// Who has paused the match, if it is paused. The pause ends if that player is dropped.
    pub paused_by: Option<PeerId>,
    /// The speed that the players have chosen.
    pub chosen: Speed,
    /// The speed at which the match runs. It is less if a machine cannot keep up.
    pub speed: Speed,
    /// The peer with that machine.
    pub slowed_by: Option<PeerId>,
}

/// A [`PaceRequest`] with its circumstances, for the game to [judge](crate::Game::permits). It is the
/// same on every player's machine.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Petition {
    /// Who asks.
    pub by: PeerId,
    /// What for.
    pub request: PaceRequest,
    /// How the clock runs so far.
    pub pace: Pace,
    /// How long the present pause has lasted, or zero. It leaves out any time for which the match stalled.
    pub paused_for: Duration,
    pub(crate) players: PeerSet,
}

impl Petition {
    /// Whether a peer is still in the match. The game's state learns of a drop only after a pause.
    pub fn is_playing(&self, peer: PeerId) -> bool {
        self.players.contains(peer)
    }
}
