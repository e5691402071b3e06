//! Orders that are not in our stream yet: the game's, and those of players whose proxy we are.
//!
//! Input packets repeat their entries, so only so many bytes can be in them at once. A large command or a
//! burst goes ahead as a **bulk command** on the bulk lane while the frontier moves on. When every
//! player in step has it, a tiny entry runs it. Whatever follows waits, to keep the player's order.

use std::collections::VecDeque;

use super::entry::{BulkId, Item};
use crate::codec::CodecError;
use crate::ids::{PeerId, PeerSet, SeatId};
use crate::limits::MAX_PENDING_BYTES;

/// Larger commands always travel in a bulk command.
pub const LARGEST_INLINE_ITEM: usize = 400;
/// The input packets work off this much in about the time that a bulk command would take.
const LONGEST_INLINE_QUEUE: usize = 1600;
/// On a thin line a bulk command's own datagrams cost more than the input packets' repeats.
const LONGEST_THIN_QUEUE: usize = 64 * 1024;

/// Why a command was not accepted. It will not run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SubmitError {
    /// There is no match to run it in, or this peer is watching it or rejoining it.
    #[error("this peer is not playing in a match just now")]
    NotPlaying,
    /// This peer has no player's seat.
    #[error("this peer holds no player's seat; name an AI's seat with `submit_for`")]
    NoSeat,
    /// The seat is another peer's, or is on its way to one.
    #[error("seat {0} is not held by this peer")]
    NotOurSeat(SeatId),
    /// Only a seat whose holder was dropped can be taken over.
    #[error("seat {0} has not been left vacant by a dropped player")]
    NotVacant(SeatId),
    /// A seat can be handed only to another peer in the match.
    #[error("peer {0} is not another player in this match")]
    NoSuchPlayer(PeerId),
    /// The command is over [`MAX_COMMAND_BYTES`](crate::limits::MAX_COMMAND_BYTES), or would not
    /// decode on arrival.
    #[error("the command cannot be sent: {0}")]
    Codec(#[from] CodecError),
    /// [`MAX_PENDING_COMMANDS`](crate::limits::MAX_PENDING_COMMANDS) or [`MAX_PENDING_BYTES`] would be passed.
    #[error("too many commands are waiting to run; submit this one again later")]
    Backlog,
}

struct Bulk {
    id: BulkId,
    missing_at: PeerSet,
}

#[derive(Default)]
pub struct Outbox {
    /// Sent ahead. All are earlier than the loose orders.
    bulk: VecDeque<Bulk>,
    loose: VecDeque<Item>,
    loose_bytes: usize,
    next_bulk: BulkId,
}

impl Outbox {
    pub fn push(&mut self, order: Item) {
        self.loose_bytes += order.wire_size();
        self.loose.push_back(order);
    }

    /// Our stream has ended, and these will never be in it.
    pub fn clear(&mut self) {
        *self = Self { next_bulk: self.next_bulk, ..Self::default() };
    }

    /// The bytes of the orders that are waiting for room in the input packets.
    pub fn loose_bytes(&self) -> usize {
        self.loose_bytes
    }

    pub fn is_empty(&self) -> bool {
        self.bulk.is_empty() && self.loose.is_empty()
    }

    /// The next item for the stream, if it is ready and takes at most `room` bytes.
    pub fn pop(&mut self, room: usize) -> Option<Item> {
        if !self.bulk.is_empty() {
            let is_ready = |bulk_command: &mut Bulk| {
                bulk_command.missing_at.is_empty()
                    && Item::Bulk(bulk_command.id).wire_size() <= room
            };
            return self
                .bulk
                .pop_front_if(is_ready)
                .map(|bulk_command| Item::Bulk(bulk_command.id));
        }
        let item =
            self.loose.pop_front_if(|item| item.wire_size() <= room.min(LARGEST_INLINE_ITEM))?;
        self.loose_bytes -= item.wire_size();
        Some(item)
    }

    /// Packs the loose orders, if they are too much to wait for room in the input packets.
    pub fn pack(&mut self, receivers: PeerSet, is_thin: bool) -> Option<(BulkId, Vec<Item>)> {
        if self.loose_bytes <= if is_thin { LONGEST_THIN_QUEUE } else { LONGEST_INLINE_QUEUE }
            && self.loose.iter().all(|item| item.wire_size() <= LARGEST_INLINE_ITEM)
        {
            return None;
        }
        let id = self.next_bulk;
        self.next_bulk.0 = id.0.wrapping_add(1);
        self.bulk.push_back(Bulk { id, missing_at: receivers });
        let (mut orders, mut bytes) = (Vec::new(), 0);
        while let Some(order) = self.loose.pop_front_if(|_| bytes < MAX_PENDING_BYTES) {
            bytes += order.wire_size();
            orders.push(order);
        }
        self.loose_bytes -= bytes;
        Some((id, orders))
    }

    /// The bulk commands that are under way have to reach this peer too.
    pub fn include(&mut self, peer: PeerId) {
        self.bulk.iter_mut().for_each(|bulk_command| bulk_command.missing_at.insert(peer));
    }

    /// No bulk command waits for this peer any longer.
    pub fn forget(&mut self, peer: PeerId) {
        self.bulk.iter_mut().for_each(|bulk_command| bulk_command.missing_at.remove(peer));
    }

    pub fn on_held(&mut self, id: BulkId, by: PeerId) {
        if let Some(bulk_command) = self.bulk.iter_mut().find(|bulk_command| bulk_command.id == id)
        {
            bulk_command.missing_at.remove(by);
        }
    }
}
