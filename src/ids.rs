//! A type for each kind of number, so that they cannot be mixed up.

use std::fmt;
use std::ops::{Add, BitAnd, BitOr, Sub};

use serde::{Deserialize, Serialize};

use crate::limits::MAX_PEERS;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($int:ty)) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        #[serde(transparent)]
        pub struct $name(pub $int);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// One machine in a session. The peer that opens the lobby is 0.
    PeerId(u8)
}
number! {
    /// One side in the game, held by a player or an AI. Seats count from 0.
    SeatId(u8)
}
number! {
    /// One step of the simulation. The first step is tick 1; tick 0 is the state before it.
    TickNumber(u32)
}
number! {
    /// One step of the scheduler, which goes on during a pause. All others are a game's tick too.
    ClockTick(u32)
}
number! {
    /// A run of ticks. The first turn is 0.
    TurnNumber(u32)
}
number! {
    /// Counts the commands that this peer has submitted in one match, from 0.
    CommandId(u64)
}

impl SeatId {
    /// The seat as an index into a list that has an item for each seat.
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

macro_rules! counts_ticks {
    ($($name:ident),*) => {$(
        impl Add<u32> for $name {
            type Output = Self;

            fn add(self, ticks: u32) -> Self {
                Self(self.0.saturating_add(ticks))
            }
        }

        impl Sub<u32> for $name {
            type Output = Self;

            fn sub(self, ticks: u32) -> Self {
                Self(self.0.saturating_sub(ticks))
            }
        }
    )*};
}

counts_ticks!(TickNumber, ClockTick);

/// Counts the matches of one lobby, so that a straggler from the last match is not taken for
/// a part of the rematch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MatchNumber(pub u32);

/// Counts how often a peer has entered the session. Nothing of one incarnation, such as its
/// command stream, carries over to the next.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct Incarnation(pub u32);

/// A set of seats. Ids past the limit are never members.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SeatSet(u128);

impl SeatSet {
    pub fn contains(self, seat: SeatId) -> bool {
        self.0 & Self::from_iter([seat]).0 != 0
    }

    /// The same set, with or without this seat.
    pub fn with(self, seat: SeatId, is_member: bool) -> Self {
        let bit = Self::from_iter([seat]).0;
        Self(if is_member { self.0 | bit } else { self.0 & !bit })
    }
}

impl FromIterator<SeatId> for SeatSet {
    fn from_iter<I: IntoIterator<Item = SeatId>>(seats: I) -> Self {
        Self(
            seats
                .into_iter()
                .fold(0, |bits, seat| bits | 1u128.checked_shl(seat.0.into()).unwrap_or(0)),
        )
    }
}

/// A set of peers that iterates in the order of their ids. Ids past the limit are never members.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct PeerSet([u64; MAX_PEERS.div_ceil(64)]);

impl PeerSet {
    pub const EMPTY: Self = Self([0; _]);

    pub fn only(peer: PeerId) -> Self {
        let id = usize::from(peer.0);
        Self(std::array::from_fn(|word| u64::from(word == id / 64 && id < MAX_PEERS) << (id % 64)))
    }

    pub fn contains(self, peer: PeerId) -> bool {
        self.0.get(usize::from(peer.0 / 64)).is_some_and(|word| word >> (peer.0 % 64) & 1 == 1)
    }

    fn combine(self, other: Self, words: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|word| words(self.0[word], other.0[word])))
    }

    pub fn insert(&mut self, peer: PeerId) {
        *self = *self | Self::only(peer);
    }

    pub fn remove(&mut self, peer: PeerId) {
        *self = self.without(peer);
    }

    pub fn without(self, peer: PeerId) -> Self {
        self - Self::only(peer)
    }

    pub fn len(self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
    }

    pub fn iter(mut self) -> impl Iterator<Item = PeerId> {
        std::iter::from_fn(move || {
            let (place, word) = self.0.iter_mut().enumerate().find(|(_, word)| **word != 0)?;
            let lowest = PeerId(place as u8 * 64 + word.trailing_zeros() as u8);
            *word &= *word - 1;
            Some(lowest)
        })
    }
}

impl BitAnd for PeerSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours & theirs)
    }
}

impl BitOr for PeerSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours | theirs)
    }
}

impl Sub for PeerSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours & !theirs)
    }
}

impl FromIterator<PeerId> for PeerSet {
    fn from_iter<I: IntoIterator<Item = PeerId>>(peers: I) -> Self {
        // Sets are collected many times a tick, and nearly all ids fit the first word.
        let (mut low, mut rest) = (0, Self::EMPTY);
        peers.into_iter().for_each(|peer| match peer.0 {
            ..64 => low |= 1 << peer.0,
            _ => rest.insert(peer),
        });
        rest.0[0] = low;
        rest
    }
}

impl fmt::Debug for PeerSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(|peer| peer.0)).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_iterates_in_order_and_ignores_ids_past_the_limit() {
        let set: PeerSet = [159, 2, 64, 160, 255, 0].map(PeerId).into_iter().collect();
        assert_eq!(set.iter().collect::<Vec<_>>(), [0, 2, 64, 159].map(PeerId));
        assert!(!set.contains(PeerId(160)));
    }
}
