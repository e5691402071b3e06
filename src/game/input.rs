//! A tick's input, for the layers that do not know the game's types.
//!
//! Replays store these types as they are, so a change to one needs a new version of that format.

use blake2::{Blake2s256, Digest};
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

/// A hash of all of a match's input so far, which nobody can forge. The result format fixes it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct InputHash {
    hash: [u8; 32],
    last_input: TickNumber,
}

impl Default for InputHash {
    /// Zeros are left to stand for no hash.
    fn default() -> Self {
        Self { hash: [0xff; 32], last_input: TickNumber(0) }
    }
}

impl InputHash {
    /// An empty tick leaves it as it is.
    pub fn add(&mut self, tick: &RawTick) {
        if tick.is_empty() {
            return;
        }
        let mut hash =
            Blake2s256::new().chain_update(self.hash).chain_update(tick.number.0.to_le_bytes());
        let mut add = |kind: u8, bytes: &[u8]| {
            hash.update([kind]);
            hash.update((bytes.len() as u32).to_le_bytes());
            hash.update(bytes);
        };
        tick.changes.iter().for_each(|change| add(u8::MAX, &codec::encode_message(change)));
        tick.commands.iter().for_each(|command| add(command.seat.0, &command.bytes));
        (self.hash, self.last_input) = (hash.finalize().into(), tick.number);
    }

    /// The hash of the input through `tick`, unless some after that has been added.
    pub fn through(self, tick: TickNumber) -> Option<[u8; 32]> {
        (self.last_input <= tick).then_some(self.hash)
    }
}
