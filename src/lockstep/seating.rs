//! Who holds which seat.

use serde::{Deserialize, Serialize};

use crate::game::{Change, DropReason};
use crate::ids::{PeerId, SeatId, SeatSet, TickNumber};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Chair {
    holder: Option<PeerId>,
    /// It was played, and has lost its holder.
    is_vacant: bool,
    /// The dropped peer that gets it back by rejoining.
    reserved_for: Option<PeerId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seating {
    chairs: Vec<Chair>,
}

impl Seating {
    pub fn new(holders: Vec<Option<PeerId>>) -> Self {
        let chair = |holder| Chair { holder, is_vacant: false, reserved_for: None };
        Self { chairs: holders.into_iter().map(chair).collect() }
    }

    fn chairs_mut(&mut self) -> impl Iterator<Item = (SeatId, &mut Chair)> {
        (0..=u8::MAX).map(SeatId).zip(&mut self.chairs)
    }

    pub fn holder(&self, seat: SeatId) -> Option<PeerId> {
        self.chairs.get(seat.index())?.holder
    }

    pub fn played(&self) -> SeatSet {
        (0..=u8::MAX)
            .map(SeatId)
            .zip(&self.chairs)
            .filter_map(|(seat, chair)| chair.holder.map(|_| seat))
            .collect()
    }

    pub fn resume(&mut self, played: SeatSet, changes: &mut Vec<Change>) {
        for (seat, chair) in self.chairs_mut() {
            match (chair.holder, played.contains(seat)) {
                (Some(peer), false) => changes.push(Change::Rejoined { seat, peer }),
                (None, true) => {
                    chair.is_vacant = true;
                    changes.push(Change::Dropped { seat, reason: DropReason::Left });
                }
                _ => {}
            }
        }
    }

    pub fn is_vacant(&self, seat: SeatId) -> bool {
        self.chairs.get(seat.index()).is_some_and(|chair| chair.is_vacant)
    }

    pub fn drop_peer(&mut self, peer: PeerId, reason: DropReason, changes: &mut Vec<Change>) {
        for (seat, chair) in self.chairs_mut().filter(|(_, chair)| chair.holder == Some(peer)) {
            *chair = Chair {
                holder: None,
                is_vacant: true,
                reserved_for: chair.reserved_for.or(Some(peer)),
            };
            changes.push(Change::Dropped { seat, reason });
        }
    }

    pub fn restore_peer(&mut self, peer: PeerId, changes: &mut Vec<Change>) {
        for (seat, chair) in self.chairs_mut().filter(|(_, chair)| chair.reserved_for == Some(peer))
        {
            *chair = Chair { holder: Some(peer), is_vacant: false, reserved_for: None };
            changes.push(Change::Rejoined { seat, peer });
        }
    }

    /// Returns who held the seat, or was dropped from it, if that peer has no other.
    pub fn eject(&mut self, seat: SeatId, changes: &mut Vec<Change>) -> Option<PeerId> {
        let chair = self.chairs.get_mut(seat.index())?;
        let (holder, absentee) = (chair.holder.take(), chair.reserved_for.take());
        if holder.is_some() {
            chair.is_vacant = true;
            changes.push(Change::Dropped { seat, reason: DropReason::Ejected });
        }
        holder.or(absentee).filter(|&peer| {
            self.chairs
                .iter()
                .all(|chair| ![chair.holder, chair.reserved_for].contains(&Some(peer)))
        })
    }

    /// It takes the seat's holder to do this, or anybody if the seat is vacant.
    pub fn hand_over(&mut self, seat: SeatId, by: PeerId, to: PeerId, changes: &mut Vec<Change>) {
        if let Some(chair) = self
            .chairs
            .get_mut(seat.index())
            .filter(|chair| chair.holder == Some(by) || chair.is_vacant)
        {
            (chair.holder, chair.is_vacant) = (Some(to), false);
            changes.push(Change::HandedOver { seat, to });
        }
    }

    /// The held seats take turns at going first, so that none wins every tie.
    pub fn first_on(&self, tick: TickNumber) -> SeatId {
        let held =
            (0..=u8::MAX).map(SeatId).zip(&self.chairs).filter(|(_, chair)| chair.holder.is_some());
        let place = tick.0 as usize % held.clone().count().max(1);
        held.map(|(seat, _)| seat).nth(place).unwrap_or_default()
    }
}
