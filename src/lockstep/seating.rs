//! Who holds which seat.

use serde::{Deserialize, Serialize};

use crate::game::{Change, DropReason};
use crate::ids::{PeerId, SeatId, SeatSet, TickNumber};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct SeatState {
    holder: Option<PeerId>,
    /// It was played, and has lost its holder.
    is_vacant: bool,
    /// The dropped peer that gets it back by rejoining.
    reserved_for: Option<PeerId>,
}

impl SeatState {
    fn held_by(peer: PeerId) -> Self {
        Self { holder: Some(peer), is_vacant: false, reserved_for: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seating {
    seats: Vec<SeatState>,
    /// Those that a latecomer has taken.
    joined: SeatSet,
}

impl Seating {
    pub fn new(holders: Vec<Option<PeerId>>) -> Self {
        let state = |holder| SeatState { holder, is_vacant: false, reserved_for: None };
        Self { seats: holders.into_iter().map(state).collect(), joined: SeatSet::default() }
    }

    fn seats_mut(&mut self) -> impl Iterator<Item = (SeatId, &mut SeatState)> {
        (0..=u8::MAX).map(SeatId).zip(&mut self.seats)
    }

    pub fn holder(&self, seat: SeatId) -> Option<PeerId> {
        self.seats.get(seat.index())?.holder
    }

    pub fn played(&self) -> SeatSet {
        (0..=u8::MAX)
            .map(SeatId)
            .zip(&self.seats)
            .filter_map(|(seat, state)| state.holder.map(|_| seat))
            .collect()
    }

    pub fn resume(&mut self, played: SeatSet, changes: &mut Vec<Change>) {
        for (seat, state) in self.seats_mut() {
            match (state.holder, played.contains(seat)) {
                (Some(peer), false) => changes.push(Change::Rejoined { seat, peer }),
                (None, true) => {
                    state.is_vacant = true;
                    changes.push(Change::Dropped { seat, reason: DropReason::Left });
                }
                _ => {}
            }
        }
    }

    pub fn is_vacant(&self, seat: SeatId) -> bool {
        self.seats.get(seat.index()).is_some_and(|state| state.is_vacant)
    }

    pub fn drop_peer(&mut self, peer: PeerId, reason: DropReason, changes: &mut Vec<Change>) {
        for (seat, state) in self.seats_mut().filter(|(_, state)| state.holder == Some(peer)) {
            *state = SeatState {
                holder: None,
                is_vacant: true,
                reserved_for: state.reserved_for.or(Some(peer)),
            };
            changes.push(Change::Dropped { seat, reason });
        }
    }

    pub fn restore_peer(&mut self, peer: PeerId, changes: &mut Vec<Change>) {
        for (seat, state) in self.seats_mut().filter(|(_, state)| state.reserved_for == Some(peer))
        {
            *state = SeatState::held_by(peer);
            changes.push(Change::Rejoined { seat, peer });
        }
    }

    /// Gives a latecomer its seat, unless it has had that before.
    pub fn join(&mut self, seat: SeatId, peer: PeerId, changes: &mut Vec<Change>) {
        if let Some(state) =
            self.seats.get_mut(seat.index()).filter(|_| !self.joined.contains(seat))
        {
            (*state, self.joined) = (SeatState::held_by(peer), self.joined.with(seat, true));
            changes.push(Change::Joined { seat, peer });
        }
    }

    /// Returns who held the seat, or was dropped from it, if that peer has no other.
    pub fn eject(&mut self, seat: SeatId, changes: &mut Vec<Change>) -> Option<PeerId> {
        let state = self.seats.get_mut(seat.index())?;
        let (holder, absentee) = (state.holder.take(), state.reserved_for.take());
        if holder.is_some() {
            state.is_vacant = true;
            changes.push(Change::Dropped { seat, reason: DropReason::Ejected });
        }
        holder.or(absentee).filter(|&peer| {
            self.seats.iter().all(|state| ![state.holder, state.reserved_for].contains(&Some(peer)))
        })
    }

    /// It takes the seat's holder to do this, or anybody if the seat is vacant.
    pub fn hand_over(&mut self, seat: SeatId, by: PeerId, to: PeerId, changes: &mut Vec<Change>) {
        if let Some(state) = self
            .seats
            .get_mut(seat.index())
            .filter(|state| state.holder == Some(by) || state.is_vacant)
        {
            (state.holder, state.is_vacant) = (Some(to), false);
            changes.push(Change::HandedOver { seat, to });
        }
    }

    /// The held seats take turns at going first, so that none wins every tie.
    pub fn first_on(&self, tick: TickNumber) -> SeatId {
        let held =
            (0..=u8::MAX).map(SeatId).zip(&self.seats).filter(|(_, state)| state.holder.is_some());
        let place = tick.0 as usize % held.clone().count().max(1);
        held.map(|(seat, _)| seat).nth(place).unwrap_or_default()
    }
}
