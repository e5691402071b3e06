//! The host's side of the lobby.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;

use super::admission::{Application, Refusal};
use super::guest::{Guest, InheritedLobby};
use super::{DECISION_TIME, Underway};

use super::message::{LinkReport, Message, Notice, Request, Veto, Welcome};
use super::requests::{Question, RequestId, Requests};
use super::roster::{Lobby, LobbyChange, LobbyError, Member, MemberKind, Newcomer, Occupant};
use super::{
    LobbyConfig, LobbyEvent, MatchId, MatchSetup, MatchStart, Output, Profile, Rules, SavedMatch,
    SharedFile,
};
use crate::codec::Payload;
use crate::game::{DropReason, Speed};
use crate::identity::{IdentityKey, Signer};
use crate::ids::{MatchNumber, PeerId, PeerSet, SeatId};
use crate::limits::MAX_SEATS;
use crate::lockstep::{Delay, Latecomer, View};
use crate::net::{Dial, Dialer, KeyPair, Lane, PublicKey, Remote, StrangerId, Topic};
use crate::time::{Moment, earliest};

/// A spectator that has not heard of a match could not look for it after losing the host. It need not have loaded.
const SPECTATOR_NOTICE_TIME: Duration = Duration::from_secs(3);
/// A lobby may have filled our own line, which would start the match on long turns. Then spectators get so many round
/// trips to the nearest player, in which the line drains.
const SPECTATOR_NOTICE_ROUND_TRIPS: u32 = 8;

/// A guest is sent the lobby only when earlier messages have arrived. On a far link a match always has some under way.
const BACKLOG_IN_A_MATCH: usize = 1024;

/// Every guest is sent the whole lobby when it changes, so a large one gathers its changes for so long a member.
const STATE_INTERVAL_PER_MEMBER: Duration = Duration::from_millis(4);

/// What the host's game has chosen.
#[derive(Clone, Debug)]
pub(crate) struct HostPolicy {
    pub seats: usize,
    pub settings: Payload,
    /// The save to resume, and the lobby that it was played in. They replace the two above.
    pub resumes: Option<(SavedMatch, Lobby)>,
    pub rules: Rules,

    pub review_changes: bool,
    pub auto_start: bool,
    pub referees: bool,
    pub is_star: bool,
    pub loading_time: Duration,
}

enum Phase {
    /// `starting` is set while a start that was asked for waits for the guests to link up.
    Open {
        starting: bool,
    },
    Loading {
        until: Moment,
        /// The match does not begin before then, unless every spectator has heard of it.
        spectators_until: Option<Moment>,
        /// The delay that each of those who have loaded expects to need.
        needs: BTreeMap<PeerId, Delay>,
    },
    Playing,
}

#[derive(Default)]
struct GuestState {
    introductions: u32,
    /// It has had all of those, and has a link to every other guest.
    is_linked: bool,
    /// It was here before we were the host, and has until then to turn to us.
    follows_by: Option<Moment>,
    /// It has not been sent the lobby as it is now.
    out_of_date: bool,
}

pub(crate) struct Host {
    profile: Profile,
    policy: HostPolicy,
    lobby: Lobby,
    phase: Phase,
    match_number: MatchNumber,
    guests: BTreeMap<PeerId, GuestState>,
    requests: Requests,
    /// The members who have dropped in here. Until a view has one of them, only we know of its seat.
    pub(super) arriving: Vec<Latecomer>,
    next_state_at: Option<Moment>,
    rng: ChaCha20Rng,
    output: VecDeque<Output>,
}

impl Host {
    pub(super) fn new(config: &LobbyConfig, keys: &KeyPair, rng: &mut ChaCha20Rng) -> Self {
        let LobbyConfig { profile, policy, .. } = config.clone();
        let kind = if policy.referees { MemberKind::Referee } else { MemberKind::Player };
        let signer = Signer::new(keys, profile.identity.as_ref());
        let host = Newcomer { name: profile.name.clone(), key: keys.public(), signer, kind };
        let mut lobby = match &policy.resumes {
            Some((saved, old)) => Lobby::resuming(host, saved.clone(), old),
            None => Lobby::new(host, policy.seats, policy.settings.clone()),
        };
        lobby.is_star = policy.is_star;
        Self {
            lobby,
            profile,
            policy,
            phase: Phase::Open { starting: false },
            match_number: MatchNumber(0),
            guests: BTreeMap::new(),
            requests: Requests::default(),
            arriving: Vec::new(),
            next_state_at: None,

            rng: ChaCha20Rng::from_rng(rng),
            output: VecDeque::from([Output::Event(LobbyEvent::Changed)]),
        }
    }

    /// Takes the place of a host that has gone. Its rules and its lobby stay.
    pub(super) fn inherit(
        inherited: InheritedLobby,
        config: &LobbyConfig,
        in_match: bool,
        rng: &mut ChaCha20Rng,
        net: &impl Dialer,
    ) -> Self {
        let InheritedLobby { mut lobby, rules, match_number, followers } = inherited;
        lobby.withdraw_ready();
        // In a match, each guest has the view that made us the host before it hears from us.
        let guest = |peer| {
            let follows_by = (!in_match && !followers.contains(peer))
                .then_some(net.now() + config.silence_timeout * 2);
            (peer, GuestState { follows_by, out_of_date: true, ..GuestState::default() })
        };
        Self {
            guests: lobby.peers().without(lobby.host()).iter().map(guest).collect(),
            policy: HostPolicy { rules, ..config.policy.clone() },
            phase: if in_match { Phase::Playing } else { Phase::Open { starting: false } },
            // Others may have been told of one more match than we were.
            match_number: MatchNumber(match_number.0.wrapping_add(1)),

            lobby,
            ..Self::new(config, net.key_pair(), rng)
        }
    }

    /// Gives up the role, in a match that has made another peer the host.
    pub(super) fn step_down(&mut self, net: &mut impl Dialer) -> Guest {
        while let Some(question) = self.requests.take_expired(net.now() + DECISION_TIME) {
            decline(question, "the host has changed", net);
        }
        let mut guest =
            Guest::new(self.lobby.host(), self.lobby.clone(), self.policy.rules, self.match_number);
        guest.was_host = true;
        guest
    }

    pub fn lobby(&self) -> &Lobby {
        &self.lobby
    }

    pub(super) fn rules(&self) -> Rules {
        self.policy.rules
    }

    #[cfg(feature = "rooms")]
    pub fn has_password(&self) -> bool {
        self.policy.rules.has_password
    }

    pub(super) fn poll_output(&mut self) -> Option<Output> {
        self.output.pop_front()
    }

    pub(super) fn lobby_mut(&mut self) -> &mut Lobby {
        &mut self.lobby
    }

    /// `is_returning` says that the applicant has shown the match's id, which only its members learn.
    /// That stands for the password.
    pub(super) fn on_application(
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

    pub(super) fn has_room_to_watch(&self) -> bool {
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

    fn admit(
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
    pub(super) fn readmit(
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

    fn introduce(&mut self, peer: PeerId, to: PeerId, call: bool, net: &mut impl Dialer) {
        if let Some((contact, guest)) = net.contact(peer).zip(self.guests.get_mut(&to)) {
            let is_spectator = !self.lobby.players().contains(peer);
            if !is_spectator {
                (guest.introductions, guest.is_linked) =
                    (guest.introductions.wrapping_add(1), false);
            }
            notify(PeerSet::only(to), Notice::Introduce { peer, contact, call, is_spectator }, net);
        }
    }

    pub(super) fn on_request(&mut self, peer: PeerId, request: Request, net: &mut impl Dialer) {
        match request {
            Request::Ready(..) | Request::LinkReport(_) | Request::Loaded(..)
                if !self.lobby.players().contains(peer) => {}
            // A guest may be back from a match before we are.
            Request::Ready(revision, ready) => {
                if self.lobby.set_ready(peer, revision, ready) {
                    self.on_change();
                }
            }
            Request::Change(change) if self.policy.review_changes => {
                match self.requests.open(net.now(), Question::Change(peer, change.clone())) {
                    Ok(request) => {
                        let event = LobbyEvent::ChangeRequest { request, from: peer, change };
                        self.output.push_back(Output::Event(event));
                    }
                    Err(question) => decline(*question, "too many requests are open", net),
                }
            }
            Request::Change(change) if self.lobby.concerns_only(peer, &change) => {
                self.grant(peer, change, net)
            }
            Request::Change(_) => veto(peer, Veto::Impossible(LobbyError::NotHost), net),
            Request::LinkReport(links) => self.on_links(peer, links, net),
            Request::Follow => {
                self.guests.entry(peer).and_modify(|guest| guest.follows_by = None);
            }
            Request::Loaded(match_number, need) if match_number == self.match_number => {
                self.on_loaded(peer, need)
            }
            Request::Loaded(..) => {}
        }
    }

    fn on_links(&mut self, peer: PeerId, links: LinkReport, net: &mut impl Dialer) {
        let Some(guest) =
            self.guests.get_mut(&peer).filter(|guest| guest.introductions == links.introductions)
        else {
            return;
        };
        guest.is_linked = links.missing.is_empty();
        if !matches!(self.phase, Phase::Playing) {
            self.relink(peer, links.missing, net);
        }
    }

    pub(super) fn relink(&mut self, peer: PeerId, others: PeerSet, net: &mut impl Dialer) {
        for other in (others & self.followers() & self.lobby.neighbours_of(peer)).iter() {
            self.introduce(peer, other, false, net);
            self.introduce(other, peer, true, net);
        }
    }

    fn grant(&mut self, peer: PeerId, change: LobbyChange, net: &mut impl Dialer) {
        if let Err(error) = self.change(peer, change) {
            veto(peer, Veto::Impossible(error), net);
        }
    }

    pub fn change(&mut self, by: PeerId, change: LobbyChange) -> Result<(), LobbyError> {
        if matches!(self.phase, Phase::Loading { .. })
            || matches!(self.phase, Phase::Playing) && !self.lobby.players().contains(by)
        {
            return Err(LobbyError::NotInLobby);
        }
        self.edit(|lobby| lobby.apply(by, change))
    }

    pub fn set_ready(&mut self, ready: bool) {
        if self.lobby.set_ready(self.lobby.host(), self.lobby.revision(), ready) {
            self.on_change();
        }
    }

    pub fn list_file(&mut self, name: &str, file: Option<SharedFile>) -> Result<(), LobbyError> {
        self.edit(|lobby| lobby.list_file(name, file))
    }

    /// A game may answer each change with a call, so one that changes nothing must raise no event.
    fn edit(
        &mut self,
        edit: impl FnOnce(&mut Lobby) -> Result<(), LobbyError>,
    ) -> Result<(), LobbyError> {
        let before = self.lobby.clone();
        edit(&mut self.lobby)?;
        if self.lobby != before {
            self.on_change();
        }
        Ok(())
    }

    pub(super) fn answer(
        &mut self,
        request: RequestId,
        verdict: Result<(), &str>,
        current: Option<&Underway>,
        net: &mut impl Dialer,
    ) -> Result<(), LobbyError> {
        self.requests.forget_departed(net);
        match (self.requests.take(request).ok_or(LobbyError::NoSuchRequest)?, verdict) {
            (Question::Join(stranger, application), Ok(())) => {
                self.admit(stranger, *application, current, net)
            }
            (Question::Change(peer, change), Ok(())) => self.grant(peer, change, net),
            (question, Err(reason)) => decline(question, reason, net),
        }
        Ok(())
    }

    /// Puts a guest out, and tells everybody why.
    pub fn remove(
        &mut self,
        peer: PeerId,
        reason: DropReason,
        net: &mut impl Dialer,
    ) -> Result<(), LobbyError> {
        let everybody = self.guest_set();
        self.guests.remove(&peer).ok_or(LobbyError::NoSuchPeer(peer))?;
        notify(everybody, Notice::Departed(peer, reason), net);
        net.close(peer.into());
        self.requests.forget_departed(net);
        self.lobby.remove(peer, reason);
        self.arriving.retain(|latecomer| latecomer.peer != peer);
        self.output.push_back(Output::Event(LobbyEvent::Departed { peer, reason }));
        self.on_change();
        Ok(())
    }

    /// Those whom the old host was feeding have no view to tell them of the new one, and have to look for it.
    pub(super) fn remove_followers(&mut self, view: &View, net: &mut impl Dialer) {
        for follower in (self.lobby.peers() - view.peers()).iter() {
            _ = self.remove(follower, DropReason::Silent, net);
        }
    }

    /// Keeps a player who is not here from coming back.
    pub(super) fn bar(&mut self, key: PublicKey, reason: DropReason) {
        self.lobby.note_departure(key, reason);
        self.on_change();
    }

    pub(super) fn ban(&mut self, identity: IdentityKey) {
        self.lobby.ban(identity);
        self.on_change();
    }

    /// Starts with whoever is here, as soon as they have all linked up.
    pub fn start(&mut self) -> Result<(), LobbyError> {
        let host = self.lobby.host();
        if let Some(guest) = self
            .lobby
            .members()
            .iter()
            .find(|member| member.holds_up_start() && member.id() != host)
        {
            return Err(LobbyError::NotReady(guest.id()));
        }
        self.set_ready(true);
        self.phase = Phase::Open { starting: true };
        Ok(())
    }

    pub fn on_loaded(&mut self, peer: PeerId, need: Delay) {
        if let Phase::Loading { needs, .. } = &mut self.phase {
            needs.insert(peer, need);
        }
    }

    /// The match is over, and the lobby is open again.
    pub fn reopen(&mut self) {
        if matches!(self.phase, Phase::Playing) {
            self.lobby.forget_save();
            self.arriving.clear();
        }
        self.phase = Phase::Open { starting: false };
        self.on_change();
    }

    fn guest_set(&self) -> PeerSet {
        self.guests.keys().copied().collect()
    }

    /// The guests that take us for the host.
    fn followers(&self) -> PeerSet {
        self.guests
            .iter()
            .filter(|(_, guest)| guest.follows_by.is_none())
            .map(|(&peer, _)| peer)
            .collect()
    }

    /// Outside a match, the first guest that will be out for not having turned to us, and when.
    fn first_late_guest(&self) -> Option<(Moment, PeerId)> {
        let late = self.guests.iter().filter_map(|(&peer, guest)| Some((guest.follows_by?, peer)));
        late.min().filter(|_| !matches!(self.phase, Phase::Playing))
    }

    fn on_change(&mut self) {
        self.guests.values_mut().for_each(|guest| guest.out_of_date = true);
        self.output.push_back(Output::Event(LobbyEvent::Changed));
    }

    pub fn deadline(&self) -> Option<Moment> {
        let loading = match self.phase {
            Phase::Loading { until, spectators_until, .. } => {
                earliest([Some(until), spectators_until])
            }
            _ => None,
        };
        earliest([
            loading,
            self.next_state_at,
            self.requests.deadline(),
            self.first_late_guest().map(|(at, _)| at),
        ])
    }

    pub fn poll(&mut self, net: &mut impl Dialer) {
        while let Some(question) = self.requests.take_expired(net.now()) {
            match question {
                Question::Join(stranger, _) => refuse(stranger, Refusal::Undecided, net),
                change => decline(change, "the host did not decide in time", net),
            }
        }
        if let Some((_, peer)) = self.first_late_guest().filter(|&(at, _)| net.now() >= at) {
            _ = self.remove(peer, DropReason::Silent, net);
        }
        match self.phase {
            Phase::Open { starting } => self.start_if_ready(starting, net),
            Phase::Loading { .. } => self.go_if_loaded(net),
            Phase::Playing => {}
        }
        self.send_state(net);
    }

    /// A guest gets the next copy only when it has the last, so a slow line skips some.
    fn send_state(&mut self, net: &mut impl Dialer) {
        self.next_state_at.take_if(|at| net.now() >= *at);
        if self.next_state_at.is_some() {
            return;
        }
        let members = self.lobby.members().len();
        let usual_backlog =
            if matches!(self.phase, Phase::Playing) { BACKLOG_IN_A_MATCH } else { 0 };
        for (&peer, guest) in self
            .guests
            .iter_mut()
            .filter(|(_, guest)| guest.out_of_date && guest.follows_by.is_none())
        {
            if net.backlog(peer, Lane::Prompt).is_some_and(|bytes| bytes <= usual_backlog) {
                guest.out_of_date = false;
                self.next_state_at = (members > MAX_SEATS && self.lobby.hub().is_some())
                    .then(|| net.now() + STATE_INTERVAL_PER_MEMBER * members as u32);
                notify(PeerSet::only(peer), Notice::State(self.lobby.clone()), net);
            }
        }
    }

    fn start_if_ready(&mut self, starting: bool, net: &mut impl Dialer) {
        if self.lobby.members().iter().any(Member::holds_up_start) {
            self.phase = Phase::Open { starting: false };
            return;
        }
        let full = self.lobby.seat_with(Occupant::Open).is_none();
        let linked = self
            .lobby
            .players()
            .iter()
            .all(|peer| self.guests.get(&peer).is_none_or(|guest| guest.is_linked));
        if !linked || !(starting || full && self.policy.auto_start) {
            return;
        }
        self.match_number.0 = self.match_number.0.wrapping_add(1);
        self.lobby.forget_departures();
        // So that a rematch needs everybody's yes again.
        self.lobby.withdraw_ready();
        self.guests.values_mut().for_each(|guest| guest.out_of_date = false);
        let until = net.now() + self.policy.loading_time;
        let nearest = self.lobby.players().iter().filter_map(|peer| net.round_trip(peer)).min();
        let drain_time = nearest.unwrap_or_default() * SPECTATOR_NOTICE_ROUND_TRIPS;
        let spectators_until = Some(net.now() + SPECTATOR_NOTICE_TIME.max(drain_time));
        self.phase = Phase::Loading { until, spectators_until, needs: BTreeMap::new() };
        let start = MatchStart {
            id: MatchId(self.rng.random()),
            match_number: self.match_number,
            seed: self.lobby.saved_match().map_or_else(|| self.rng.random(), |saved| saved.seed),
            build: self.profile.build.clone(),
            lobby: self.lobby.clone(),
        };
        notify(self.guest_set(), Notice::Load(start.clone()), net);
        self.output.push_back(Output::Load(MatchSetup::new(
            start,
            self.policy.rules,
            self.lobby.host(),
        )));
    }

    fn go_if_loaded(&mut self, net: &mut impl Dialer) {
        let Phase::Loading { until, ref mut spectators_until, ref needs } = self.phase else {
            return;
        };
        let spectators = self.lobby.peers() - self.lobby.players();
        let have_heard = spectators
            .iter()
            .all(|peer| net.backlog(peer, Lane::Prompt).is_none_or(|bytes| bytes == 0));
        spectators_until.take_if(|until| have_heard || net.now() >= *until);
        let unfinished = self.lobby.players() - needs.keys().copied().collect();
        if (!unfinished.is_empty() || spectators_until.is_some()) && net.now() < until {
            return;
        }
        let (Rules { tolerance, rate, .. }, players) = (self.policy.rules, needs.len() as u32);
        let shared = tolerance.shared_need(
            needs.values().copied(),
            tolerance.spare(players, players),
            rate.at(Speed::NORMAL),
        );
        let need = self
            .lobby
            .referee()
            .and_then(|peer| needs.get(&peer))
            .map_or(shared, |&own| own.max(shared));
        if unfinished.contains(self.lobby.host()) {
            notify(self.guest_set(), Notice::Cancel, net);
            self.output.push_back(Output::Cancel(self.lobby.host(), DropReason::LoadTimeout));
            return self.reopen();
        }
        for late in unfinished.iter() {
            self.remove(late, DropReason::LoadTimeout, net)
                .expect("it is a member, and not the host");
        }
        let round_trip = |peer| net.round_trip(peer);
        let countdown =
            self.lobby.players().iter().filter_map(round_trip).max().unwrap_or_default();
        notify(self.guest_set(), Notice::Go { need, countdown }, net);
        self.phase = Phase::Playing;
        self.output.push_back(Output::Go { countdown, need });
    }
}

fn notify(to: PeerSet, notice: Notice, net: &mut impl Dialer) {
    net.send_all(to, Topic::Lobby, &Message::FromHost(notice));
}

fn veto(peer: PeerId, veto: Veto, net: &mut impl Dialer) {
    notify(PeerSet::only(peer), Notice::Vetoed(veto), net);
}

pub(super) fn refuse(stranger: StrangerId, refusal: Refusal, net: &mut impl Dialer) {
    net.send(stranger, Topic::Lobby, &Message::Refused(refusal));
    net.close(stranger.into());
}

fn decline(question: Question, reason: &str, net: &mut impl Dialer) {
    match question {
        Question::Join(stranger, _) => refuse(stranger, Refusal::Declined(reason.into()), net),
        Question::Change(peer, _) => veto(peer, Veto::Declined(reason.into()), net),
    }
}
