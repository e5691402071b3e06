//! A tick's input, for the layers that do not know the game's types.
//!
//! Replays store these types as they are, so a change to one needs a new version of that format.

use serde::{Deserialize, Serialize};

use super::Change;
use crate::codec;
use crate::ids::{SeatId, SeatSet, TickNumber, TurnNumber};

/// A command that has not been decoded yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RawCommand {
    pub seat: SeatId,
    pub issue_turn: TurnNumber,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RawTick {
    pub number: TickNumber,
    pub turn: TurnNumber,
    pub commands: Vec<RawCommand>,
    pub changes: Vec<Change>,
}

impl RawTick {
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty() && self.changes.is_empty()
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        let commands =
            self.commands.iter().map(|command| size_of::<RawCommand>() + command.bytes.len());
        commands.sum::<usize>() + self.changes.len() * size_of::<Change>()
    }

    /// The seats that have a holder after this tick, given those that had one before.
    pub(crate) fn played_after(&self, before: SeatSet) -> SeatSet {
        self.changes.iter().fold(before, |played, change| match *change {
            Change::Dropped { seat, .. } => played.with(seat, false),
            Change::Rejoined { seat, .. }
            | Change::Joined { seat, .. }
            | Change::HandedOver { seat, .. } => played.with(seat, true),
            Change::Pace { .. } => played,
        })
    }

    /// Adds this tick's input to a running hash. An empty tick leaves it as it is.
    pub fn hash_onto(&self, mut hash: u64) -> u64 {
        let tick = u64::from(self.number.0) << 8;
        for change in &self.changes {
            hash = codec::hash(hash ^ tick, &codec::encode_message(change));
        }
        for command in &self.commands {
            hash = codec::hash(hash ^ tick ^ u64::from(command.seat.0), &command.bytes);
        }
        hash
    }
}
