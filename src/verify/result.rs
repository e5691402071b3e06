//! How a match has ended.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::game::Checksum;
use crate::ids::{PeerId, TickNumber};

/// How far the end of a match can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MatchResult {
    /// A quorum of the players confirmed the last tick and its checksum. No peer is ever told this of
    /// another end of the same match.
    Agreed,
    /// Too few players were left to confirm it, as when one of two plays on after the other has gone
    /// silent. The missing players may have played on to another end.
    Unconfirmed,
    /// The players' states parted, and the match could not go on from any of them.
    Void,
}

impl fmt::Display for MatchResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Agreed => "agreed",
            Self::Unconfirmed => "unconfirmed",
            Self::Void => "void",
        })
    }
}

/// The end of a match, as those who played it out report it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MatchEnd {
    /// How far it can be relied on.
    pub result: MatchResult,
    /// The last tick.
    pub tick: TickNumber,
    /// The checksum of the last state. In a void match, it is that of the host.
    pub checksum: Checksum,
    /// The players, and the referee if any, who ended on that tick and checksum. None if it is void.
    pub confirmed_by: Vec<PeerId>,
}
