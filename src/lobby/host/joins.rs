//! Whom the host lets in, and into which place.

use super::{GuestState, Host, Phase, refuse};
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet, SeatId};
use crate::lobby::admission::{Application, Refusal};
use crate::lobby::message::{Message, Welcome};
use crate::lobby::requests::Question;
use crate::lobby::roster::{Member, MemberKind, Newcomer, Occupant};
use crate::lobby::{LobbyEvent, Output, Underway};
use crate::lockstep::Latecomer;
use crate::net::{Dial, Dialer, Remote, StrangerId, Topic};

impl Host {
    /// `is_returning` says that the applicant has shown the match's id, which only its members learn.
    /// That stands for the password.
    pub(in crate::lobby) fn on_application(
        &mut self,
        stranger: StrangerId,
        application: Application,
        is_returning: bool,
        current: Option<&Underway>,
        net: &mut impl Dialer,
    ) {
        let Some((key, transcript)) = net.stranger(stranger) else { return };
        if self.requests.count_from(Remote::Stranger(stranger)) > 0 {
            return net.close(stranger.into());
        }
        let has_password = is_returning
            || application.has_password(
                &self.profile,
                self.policy.rules,
                net.key_pair(),
                transcript,
            );
        let checked = application.check(&self.profile.build, key, has_password);
        self.lobby
            .holder_of(key)
            .inspect(|&old_self| _ = self.remove(old_self, DropReason::Restarted, net));
        if let Err(refusal) = checked.and_then(|()| self.has_room(&application, current)) {
            return refuse(stranger, refusal, net);
        }
        // One that comes back has been reviewed before, though only to watch.
        if !self.policy.rules.reviews_joins
            || is_returning && application.spectates && self.lobby.departure_of(key).is_some()
        {
            return self.admit(stranger, application, current, net);
        }
        self.requests.forget_departed(net);
        let (name, identity, credentials, spectates) = (
            application.name.clone().into(),
            application.signer.identity(),
            application.credentials.clone(),
            application.spectates,
        );
        if let Ok(request) =
            self.requests.open(net.now(), Question::Join(stranger, application.into()))
        {
            self.output.push_back(Output::Event(LobbyEvent::JoinRequest {
                request,
                name,
                identity,
                credentials,
                spectates,
            }));
        }
    }

    pub(in crate::lobby) fn has_room_to_watch(&self) -> bool {
        (self.lobby.peers() - self.lobby.players()).len() < u32::from(self.policy.rules.spectators)
    }

    /// The member with the applicant's identity, whom it is to replace.
    fn old_self_of(
        &self,
        application: &Application,
        current: Option<&Underway>,
    ) -> Result<Option<&Member>, Refusal> {
        let Some(identity) = application.signer.identity() else { return Ok(None) };
        let is_player = |it: &Member| it.kind() != MemberKind::Spectator;
        let plays = current.and_then(|it| it.roster().member_with(identity)).is_some_and(is_player);
        match self.lobby.member_with(identity) {
            _ if self.lobby.is_banned(identity) => Err(Refusal::Banned),
            old if plays || old.is_some_and(|old| old.id() == self.lobby.host()) => {
                Err(Refusal::IdentityInUse)
            }
            old => Ok(old),
        }
    }

    /// Returns the seat of an applicant who drops in.
    fn has_room(
        &self,
        application: &Application,
        current: Option<&Underway>,
    ) -> Result<Option<SeatId>, Refusal> {
        let old_self = self.old_self_of(application, current)?;
        let takes_its_place = old_self
            .is_some_and(|old| (old.kind() == MemberKind::Spectator) == application.spectates);
        match (&self.phase, current) {
            _ if application.spectates => (takes_its_place || self.has_room_to_watch())
                .then_some(None)
                .ok_or(Refusal::NoSpectators),
            (Phase::Open { .. }, _) if takes_its_place => Ok(None),
            (Phase::Open { starting: false }, _) => {
                self.lobby.seat_with(Occupant::Open).map(|_| None).ok_or(Refusal::Full)
            }
            (Phase::Playing, Some(current))
                if self.policy.rules.allows_drop_in
                    && current.has_started
                    && current.has_quorum =>
            {
                current.free_seat(&self.arriving).map(Some).ok_or(Refusal::Full)
            }
            _ => Err(Refusal::Started),
        }
    }

    pub(super) fn admit(
        &mut self,
        stranger: StrangerId,
        application: Application,
        current: Option<&Underway>,
        net: &mut impl Dialer,
    ) {
        let Some((key, _)) = net.stranger(stranger) else { return };
        let kind = if application.spectates { MemberKind::Spectator } else { MemberKind::Player };
        let Application { name, signer, .. } = application.clone();
        let newcomer = Newcomer { name, key, signer, kind };
        let reserved = current.map_or(PeerSet::EMPTY, |current| current.roster().players());
        let added = self.has_room(&application, current).and_then(|late_seat| {
            let old_self = self.old_self_of(&application, current)?.map(Member::id);
            let old_seat = old_self
                .and_then(|old| self.lobby.seat_of(old))
                .map(|seat| self.lobby.seats()[seat.index()].clone());
            old_self.inspect(|&old| _ = self.remove(old, DropReason::Restarted, net));
            // The old self's id stays out of use, as others may not have closed their links to it yet.
            let reserved = reserved | old_self.into_iter().collect();
            let Some(seat) = late_seat else {
                return self.lobby.add(newcomer, old_seat, reserved).ok_or(Refusal::Full);
            };
            let peer = self.lobby.add_late(newcomer, seat, reserved).ok_or(Refusal::Full)?;
            let name = self.lobby.member(peer).map(Member::name).unwrap_or_default().into();
            self.arriving.push(Latecomer { peer, seat, key, name, signer });
            Ok(peer)
        });
        match added {
            Ok(peer) => self.welcome(stranger, peer, &application, current, net),
            Err(refusal) => refuse(stranger, refusal, net),
        }
    }

    /// Lets a player of the running match back in. Its key stands for the password. If it has come
    /// this far before, its old self is put out for this `reason`.
    pub(in crate::lobby) fn readmit(
        &mut self,
        stranger: StrangerId,
        reason: DropReason,
        application: &Application,
        current: &Underway,
        net: &mut impl Dialer,
    ) {
        let Some((key, _)) = net.stranger(stranger) else { return };
        let Some(player) = current.roster().player_with(key) else { return };
        if let Err(refusal) = application.check(&self.profile.build, key, true) {
            return refuse(stranger, refusal, net);
        }
        _ = self.remove(player.id(), reason, net);
        self.lobby.restore(player, current.roster());
        self.welcome(stranger, player.id(), application, Some(current), net);
    }

    fn welcome(
        &mut self,
        stranger: StrangerId,
        newcomer: PeerId,
        application: &Application,
        current: Option<&Underway>,
        net: &mut impl Dialer,
    ) {
        net.dial(Dial::Adopt(stranger, newcomer, application.candidates.clone()));
        let underway =
            current.map(|current| (Box::new(current.start.clone()), current.has_started));
        let arriving = self.arriving.iter().filter(|latecomer| latecomer.peer == newcomer);
        let welcome = Welcome {
            latecomers: current
                .into_iter()
                .flat_map(Underway::latecomers)
                .chain(arriving)
                .cloned()
                .collect(),
            you: newcomer,
            lobby: self.lobby.clone(),
            rules: self.policy.rules,
            underway,
        };
        net.send(newcomer, Topic::Lobby, &Message::Welcome(welcome));
        self.on_change();
        self.guests.insert(newcomer, GuestState::default());
        self.relink(newcomer, self.followers(), net);
    }
}
