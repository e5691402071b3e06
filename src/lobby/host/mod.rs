//! The host's side of the lobby.

mod joins;
mod start;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;

use super::admission::Refusal;
use super::guest::{Guest, InheritedLobby};
use super::message::{LinkReport, Message, Notice, Request, Veto};
use super::requests::{Question, RequestId, Requests};
use super::roster::{Lobby, LobbyChange, LobbyError, MemberKind, Newcomer};
use super::{
    DECISION_TIME, LobbyConfig, LobbyEvent, Output, Profile, Rules, SavedMatch, SharedFile,
    Underway,
};
use crate::codec::Payload;
use crate::game::DropReason;
use crate::identity::{IdentityKey, Signer};
use crate::ids::{MatchNumber, PeerId, PeerSet};
use crate::limits::MAX_SEATS;
use crate::lockstep::{Delay, Latecomer, View};
use crate::net::{Dialer, KeyPair, Lane, PublicKey, StrangerId, Topic};
use crate::time::{Moment, earliest};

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
