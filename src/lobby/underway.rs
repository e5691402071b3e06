//! What the lobby knows of the match that is loading or running.

use super::{Lobby, MatchStart, Occupant};
use crate::ids::{PeerId, PeerSet, SeatId};
use crate::lockstep::{Latecomer, View};

pub(crate) struct Underway {
    pub start: MatchStart,
    pub has_started: bool,
    /// While we are in the match's view, its members. It takes another view to put them out.
    pub voters: PeerSet,
    pub has_quorum: bool,
    latecomers: Vec<Latecomer>,
    /// The lobby of the start, with the latecomers in it.
    roster: Lobby,
}

impl Underway {
    pub(super) fn new(start: MatchStart, has_started: bool, latecomers: &[Latecomer]) -> Self {
        let (roster, latecomers) = (start.lobby.with_latecomers(latecomers), latecomers.to_vec());
        Self { start, has_started, voters: PeerSet::EMPTY, has_quorum: true, latecomers, roster }
    }

    pub(super) fn on_view(&mut self, view: &View) {
        (self.voters, self.has_quorum) = (view.peers(), view.has_quorum());
        if self.latecomers != view.latecomers() {
            self.latecomers = view.latecomers().to_vec();
            self.roster = self.start.lobby.with_latecomers(&self.latecomers);
        }
    }

    /// All who have been players, whether or not they are still here.
    pub fn roster(&self) -> &Lobby {
        &self.roster
    }

    /// Those of them who could be the host.
    pub fn possible_hosts(&self) -> PeerSet {
        self.roster.hub().map_or(self.roster.players(), PeerSet::only)
    }

    pub(super) fn latecomers(&self) -> &[Latecomer] {
        &self.latecomers
    }

    /// A seat for one more latecomer, besides those who are still `arriving`: an open one, or else an AI's.
    pub(super) fn free_seat(&self, arriving: &[Latecomer]) -> Option<SeatId> {
        let untaken = self
            .roster
            .seats()
            .iter()
            .filter(|seat| arriving.iter().all(|it| it.seat != seat.id()));
        let free =
            untaken.filter(|seat| matches!(seat.occupant(), Occupant::Open | Occupant::Ai(_)));
        free.min_by_key(|seat| seat.occupant() != Occupant::Open).map(|seat| seat.id())
    }

    pub fn late_seat_of(&self, peer: PeerId) -> Option<SeatId> {
        self.latecomers.iter().find(|it| it.peer == peer).map(|it| it.seat)
    }
}
