//! Members come and go, and are given seats.

use super::{Lobby, LobbyChange, LobbyError, Member, MemberKind, Newcomer, Occupant, Seat};
use crate::codec::Payload;
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet, SeatId};
use crate::limits::MAX_PEERS;
use crate::lobby::names;
use crate::lobby::saved::Claim;
use crate::text::Text;

impl Lobby {
    pub(super) fn enter(
        &mut self,
        id: PeerId,
        Newcomer { name, key, signer, kind }: Newcomer,
        seat: Option<SeatId>,
    ) {
        self.last_incarnation.0 = self.last_incarnation.0.wrapping_add(1);
        let incarnation = self.last_incarnation;
        self.members.push(Member { id, incarnation, key, signer, kind, name, ready: false });
        if let Some(seat) = seat {
            self.seats[seat.index()].occupant = Occupant::Player(id);
        }
    }

    /// Gives a newcomer an id that is not `reserved`. A player gets the seat of its `old_self`, or else
    /// its seat in the save, or else an open one.
    pub(in crate::lobby) fn add(
        &mut self,
        newcomer: Newcomer,
        old_self: Option<Seat>,
        reserved: PeerSet,
    ) -> Option<PeerId> {
        let seat = match (newcomer.kind, old_self) {
            (MemberKind::Player, Some(old)) => {
                self.seats[old.id.index()].settings = old.settings;
                Some(old.id)
            }
            (MemberKind::Player, None) => Some(self.make_room_for(&newcomer)?),
            (MemberKind::Spectator | MemberKind::Referee, _) => None,
        };
        self.add_in(seat, newcomer, reserved)
    }

    /// The same for a latecomer. The seats here may have been changed for the next match.
    pub(in crate::lobby) fn add_late(
        &mut self,
        newcomer: Newcomer,
        seat: SeatId,
        reserved: PeerSet,
    ) -> Option<PeerId> {
        let is_free = |it: &Seat| !matches!(it.occupant, Occupant::Player(_));
        let seat = self.seats.get(seat.index()).filter(|it| is_free(it)).map(Seat::id);
        self.add_in(seat.or(self.seat_with(Occupant::Open)), newcomer, reserved)
    }

    fn add_in(
        &mut self,
        seat: Option<SeatId>,
        newcomer: Newcomer,
        reserved: PeerSet,
    ) -> Option<PeerId> {
        let taken = self.peers() | reserved;
        let id = (0..).take(MAX_PEERS).map(PeerId).find(|&id| !taken.contains(id))?;
        let name = self.distinct_name(&newcomer.name, id);
        self.enter(id, Newcomer { name, ..newcomer }, seat);
        Some(id)
    }

    fn distinct_name(&self, wanted: &Text, own_id: PeerId) -> Text {
        names::distinct(wanted, self.members.iter().filter(|it| it.id != own_id).map(Member::name))
    }

    /// An open seat, and one that is kept for nobody if there is such.
    fn spare_seat(&self) -> Option<SeatId> {
        let open = self.seats.iter().filter(|seat| seat.occupant == Occupant::Open).map(Seat::id);
        open.min_by_key(|&seat| self.saved.as_ref().is_some_and(|saved| saved.is_kept(seat)))
    }

    /// The newcomer's seat. If a substitute sits in the one that is kept for it, that one moves on.
    fn make_room_for(&mut self, newcomer: &Newcomer) -> Option<SeatId> {
        let spare = self.spare_seat()?;
        let own = self.saved.as_ref().and_then(|saved| {
            saved
                .seat_of(newcomer.name.as_str(), newcomer.signer.identity())
                .filter(|&(seat, _)| saved.is_kept(seat))
        });
        let Some((seat, claim)) = own else { return Some(spare) };
        match self.seats.get(seat.index()).map(Seat::occupant) {
            Some(Occupant::Open) => {}
            Some(substitute @ Occupant::Player(peer))
                if self.claim_of_occupant(seat) < Some(claim) =>
            {
                (self.seats[seat.index()].occupant, self.seats[spare.index()].occupant) =
                    (Occupant::Open, substitute);
                self.members.iter_mut().filter(|it| it.id == peer).for_each(|it| it.ready = false);
            }
            _ => return Some(spare),
        }
        Some(seat)
    }

    /// What shows that the player in this seat had it in the save, if anything does.
    pub(super) fn claim_of_occupant(&self, seat: SeatId) -> Option<Claim> {
        let Occupant::Player(peer) = self.seats.get(seat.index())?.occupant else { return None };
        let member = self.member(peer)?;
        // The lobby may have added the number, by the order of joining.
        let (own, claim) =
            self.saved.as_ref()?.seat_of(names::stem(member.name()), member.identity())?;
        (own == seat).then_some(claim)
    }

    /// Puts a player who is not here back where it was in the lobby `at_start`.
    pub(in crate::lobby) fn restore(&mut self, player: &Member, at_start: &Self) {
        let is_open = |seat: &SeatId| {
            self.seats.get(seat.index()).is_some_and(|seat| seat.occupant == Occupant::Open)
        };
        let seat = at_start.seat_of(player.id).filter(is_open);
        let name = self.distinct_name(&player.name, player.id);
        let newcomer = Newcomer { name, key: player.key, signer: player.signer, kind: player.kind };
        self.enter(player.id, newcomer, seat);
        if let Some(seat) = seat {
            self.seats[seat.index()].settings = at_start.seats[seat.index()].settings.clone();
        }
    }

    /// Opens the member's seat, and leaves its AIs to the host.
    pub(in crate::lobby) fn remove(&mut self, peer: PeerId, reason: DropReason) {
        if let Some(key) = self.member(peer).map(|member| member.key) {
            self.note_departure(key, reason);
        }
        self.members.retain(|member| member.id != peer);
        for seat in &mut self.seats {
            if seat.occupant == Occupant::Player(peer) {
                seat.occupant = Occupant::Open;
                // In a save they belong to the seat, and not to whoever sits there.
                if self.saved.is_none() {
                    seat.settings = Payload::default();
                }
            } else if seat.occupant == Occupant::Ai(peer) {
                seat.occupant = Occupant::Ai(self.host);
            }
        }
    }

    /// Whether a change concerns nobody but the guest who asks for it.
    pub(in crate::lobby) fn concerns_only(&self, peer: PeerId, change: &LobbyChange) -> bool {
        let occupant = |seat: &SeatId| self.seats.get(seat.index()).map(Seat::occupant);
        match change {
            LobbyChange::MatchSettings(_) | LobbyChange::Swap(..) => false,
            LobbyChange::SeatSettings(seat, _) => occupant(seat) == Some(Occupant::Player(peer)),
            LobbyChange::Seat(seat, new) => {
                *new == Occupant::Player(peer) && occupant(seat) == Some(Occupant::Open)
            }
            LobbyChange::Name(_) => true,
        }
    }

    pub(in crate::lobby) fn apply(
        &mut self,
        by: PeerId,
        change: LobbyChange,
    ) -> Result<(), LobbyError> {
        let before = (self.seats.clone(), self.settings.clone());
        match change {
            LobbyChange::MatchSettings(settings) => self.settings = settings,
            LobbyChange::SeatSettings(seat, settings) => self.seat_mut(seat)?.settings = settings,
            LobbyChange::Seat(seat, occupant) => {
                self.occupy(seat, occupant)?;
                self.on_placed(by, seat);
            }
            LobbyChange::Swap(a, b) => {
                self.swap(a, b)?;
                [a, b].into_iter().for_each(|seat| self.on_placed(by, seat));
            }
            LobbyChange::Name(name) => {
                let name = self.distinct_name(&name.into(), by);
                let member = self.members.iter_mut().find(|member| member.id == by);
                member.ok_or(LobbyError::NoSuchPeer(by))?.name = name;
            }
        }
        if (&self.seats, &self.settings) != (&before.0, &before.1) {
            self.withdraw_ready();
        }
        Ok(())
    }

    /// Whomever the host has put in a seat is not moved for its owner.
    fn on_placed(&mut self, by: PeerId, seat: SeatId) {
        let is_taken = matches!(self.seats[seat.index()].occupant, Occupant::Player(_));
        if let Some(saved) = self.saved.as_mut().filter(|_| by == self.host && is_taken) {
            saved.stop_keeping(seat);
        }
    }

    fn swap(&mut self, a: SeatId, b: SeatId) -> Result<(), LobbyError> {
        let (first, second) = (self.seat_mut(a)?.clone(), self.seat_mut(b)?.clone());
        for (id, Seat { occupant, settings, .. }) in [(a, second), (b, first)] {
            self.seats[id.index()].occupant = occupant;
            if self.saved.is_none() {
                self.seats[id.index()].settings = settings;
            }
        }
        Ok(())
    }

    fn occupy(&mut self, id: SeatId, occupant: Occupant) -> Result<(), LobbyError> {
        match (self.seat_mut(id)?.occupant, occupant) {
            (old, new) if old == new => return Ok(()),
            (Occupant::Player(_), _) => return Err(LobbyError::SeatTaken(id)),
            (_, Occupant::Player(peer) | Occupant::Ai(peer)) if !self.players().contains(peer) => {
                return Err(LobbyError::NoSuchPeer(peer));
            }
            _ => {}
        }
        if let Occupant::Player(peer) = occupant
            && let Some(old) = self.seat_of(peer)
        {
            let old = &mut self.seats[old.index()];
            old.occupant = Occupant::Open;
            if self.saved.is_none() {
                self.seats[id.index()].settings = std::mem::take(&mut old.settings);
            }
        }
        self.seats[id.index()].occupant = occupant;
        Ok(())
    }

    fn seat_mut(&mut self, seat: SeatId) -> Result<&mut Seat, LobbyError> {
        self.seats.get_mut(seat.index()).ok_or(LobbyError::NoSuchSeat(seat))
    }
}
