//! The host's side of the lobby.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rand::RngExt;
use rand_chacha::ChaCha20Rng;

use super::admission::{Application, Refusal};
use super::loading::Loading;
use super::message::{Message, Notice, Request, Veto};
use super::requests::{Question, RequestId, Requests};
use super::roster::{Lobby, LobbyChange, LobbyError, Member, Occupant};
use super::{LobbyEvent, MatchSetup, Outcome, Profile, Rules};
use crate::codec::{self, Payload, wire::Malformed};
use crate::game::DropReason;
use crate::ids::{Incarnation, PeerId, PeerSet, Round};
use crate::link::Lane;
use crate::lockstep::Delay;
use crate::mesh::{Remote, StrangerId};
use crate::post::{Post, Topic};
use crate::time::{Moment, earliest};

/// What the host's game has chosen.
#[derive(Clone, Debug)]
pub(crate) struct HostPolicy {
    pub seats: usize,
    pub settings: Payload,
    pub rules: Rules,
    pub review_joins: bool,
    pub review_changes: bool,
    pub auto_start: bool,
    pub loading_time: Duration,
}

enum Phase {
    /// `starting` is set while a start that was asked for waits for the guests to link up.
    Open {
        starting: bool,
    },
    Loading(Loading),
    Playing,
}

#[derive(Default)]
struct GuestState {
    introductions: u32,
    /// How many of those it has turned into links.
    linked: u32,
    /// It has not been sent the lobby as it is now.
    out_of_date: bool,
}

pub(crate) struct Host {
    profile: Profile,
    policy: HostPolicy,
    lobby: Lobby,
    phase: Phase,
    round: Round,
    guests: BTreeMap<PeerId, GuestState>,
    requests: Requests,
    last_incarnation: Incarnation,
    rng: ChaCha20Rng,
    outcomes: VecDeque<Outcome>,
}

impl Host {
    pub fn new(profile: Profile, policy: HostPolicy, rng: ChaCha20Rng) -> Self {
        Self {
            lobby: Lobby::new(profile.name.clone(), policy.seats, policy.settings.clone()),
            profile,
            policy,
            phase: Phase::Open { starting: false },
            round: Round(0),
            guests: BTreeMap::new(),
            requests: Requests::default(),
            last_incarnation: Incarnation(0),
            rng,
            outcomes: VecDeque::from([Outcome::Event(LobbyEvent::Changed)]),
        }
    }

    pub fn lobby(&self) -> &Lobby {
        &self.lobby
    }

    pub fn poll_outcome(&mut self) -> Option<Outcome> {
        self.outcomes.pop_front()
    }

    pub fn on_message(
        &mut self,
        from: Remote,
        body: &[u8],
        post: &mut Post,
    ) -> Result<(), Malformed> {
        match (from, codec::decode(body).map_err(|_| Malformed)?) {
            (Remote::Stranger(stranger), Message::Join(application))
                if self.requests.count_from(from) == 0 =>
            {
                self.on_application(stranger, application, post);
            }
            (Remote::Member(peer), Message::FromGuest(request)) => {
                self.on_request(peer, request, post)
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }

    fn on_application(&mut self, stranger: StrangerId, application: Application, post: &mut Post) {
        let Some(link) = post.mesh.link(Remote::Stranger(stranger)) else { return };
        let Profile { edition, password, .. } = &self.profile;
        let checked = application.check(edition, password.as_ref(), link.keys().transcript);
        if let Err(refusal) = checked.and_then(|()| self.has_room()) {
            return refuse(stranger, refusal, post);
        }
        if !self.policy.review_joins {
            return self.admit(stranger, application, post);
        }
        self.requests.retain(|asker| post.mesh.link(asker).is_some());
        let (name, credentials) =
            (application.name.clone().into(), application.credentials.clone());
        if let Ok(request) = self.requests.open(post.now, Question::Join(stranger, application)) {
            self.outcomes.push_back(Outcome::Event(LobbyEvent::JoinRequest {
                request,
                name,
                credentials,
            }));
        }
    }

    fn has_room(&self) -> Result<(), Refusal> {
        match self.phase {
            Phase::Open { starting: false } => {
                self.lobby.seat_with(Occupant::Open).map(drop).ok_or(Refusal::Full)
            }
            _ => Err(Refusal::Started),
        }
    }

    fn admit(&mut self, stranger: StrangerId, application: Application, post: &mut Post) {
        self.last_incarnation.0 = self.last_incarnation.0.wrapping_add(1);
        let seated = self.has_room().and_then(|()| {
            self.lobby.add(application.name, self.last_incarnation).ok_or(Refusal::Full)
        });
        let newcomer = match seated {
            Ok(peer) => peer,
            Err(refusal) => return refuse(stranger, refusal, post),
        };
        post.mesh.adopt(post.now, stranger, newcomer, &application.candidates);
        let welcome = Message::Welcome { you: newcomer, lobby: self.lobby.clone() };
        post.send(Remote::Member(newcomer), Topic::Lobby, &welcome);
        self.on_change();
        let others = self.guest_set();
        self.guests.insert(newcomer, GuestState::default());
        for other in others.iter() {
            self.introduce(newcomer, other, false, post);
            self.introduce(other, newcomer, true, post);
        }
    }

    fn introduce(&mut self, peer: PeerId, to: PeerId, call: bool, post: &mut Post) {
        if let Some((contact, guest)) = post.mesh.contact(peer).zip(self.guests.get_mut(&to)) {
            guest.introductions = guest.introductions.wrapping_add(1);
            notify(PeerSet::only(to), Notice::Introduce { peer, contact, call }, post);
        }
    }

    fn on_request(&mut self, peer: PeerId, request: Request, post: &mut Post) {
        match request {
            // A guest may be back from a match before we are.
            Request::Ready(terms, ready) => {
                self.lobby.set_ready(peer, terms, ready);
                self.on_change();
            }
            Request::Change(change) if self.policy.review_changes => {
                match self.requests.open(post.now, Question::Change(peer, change.clone())) {
                    Ok(request) => {
                        let event = LobbyEvent::ChangeRequest { request, from: peer, change };
                        self.outcomes.push_back(Outcome::Event(event));
                    }
                    Err(question) => decline(*question, "too many requests are open", post),
                }
            }
            Request::Change(change) if self.lobby.is_own_business(peer, &change) => {
                self.grant(peer, change, post)
            }
            Request::Change(_) => veto(peer, Veto::Impossible(LobbyError::NotHost), post),
            Request::Linked(count) => {
                self.guests.entry(peer).and_modify(|guest| guest.linked = count);
            }
            Request::Loaded(round, need) if round == self.round => self.on_loaded(peer, need),
            Request::Loaded(..) => {}
        }
    }

    fn grant(&mut self, peer: PeerId, change: LobbyChange, post: &mut Post) {
        if let Err(error) = self.change(peer, change) {
            veto(peer, Veto::Impossible(error), post);
        }
    }

    pub fn change(&mut self, by: PeerId, change: LobbyChange) -> Result<(), LobbyError> {
        if matches!(self.phase, Phase::Loading(_)) {
            return Err(LobbyError::NotInLobby);
        }
        self.lobby.apply(by, change)?;
        self.on_change();
        Ok(())
    }

    pub fn set_ready(&mut self, ready: bool) {
        self.lobby.set_ready(self.lobby.host(), self.lobby.terms(), ready);
        self.on_change();
    }

    pub fn answer(
        &mut self,
        request: RequestId,
        verdict: Result<(), &str>,
        post: &mut Post,
    ) -> Result<(), LobbyError> {
        self.requests.retain(|asker| post.mesh.link(asker).is_some());
        match (self.requests.take(request).ok_or(LobbyError::NoSuchRequest)?, verdict) {
            (Question::Join(stranger, application), Ok(())) => {
                self.admit(stranger, application, post)
            }
            (Question::Change(peer, change), Ok(())) => self.grant(peer, change, post),
            (question, Err(reason)) => decline(question, reason, post),
        }
        Ok(())
    }

    /// Puts a guest out, and tells everybody why.
    pub fn remove(
        &mut self,
        peer: PeerId,
        reason: DropReason,
        post: &mut Post,
    ) -> Result<(), LobbyError> {
        let everybody = self.guest_set();
        self.guests.remove(&peer).ok_or(LobbyError::NoSuchPeer(peer))?;
        notify(everybody, Notice::Departed(peer, reason), post);
        post.close(Remote::Member(peer));
        self.requests.retain(|asker| asker != Remote::Member(peer));
        self.lobby.remove(peer);
        self.outcomes.push_back(Outcome::Event(LobbyEvent::Departed { peer, reason }));
        self.on_change();
        Ok(())
    }

    /// Starts with whoever is here, as soon as they have all linked up.
    pub fn start(&mut self) -> Result<(), LobbyError> {
        let host = self.lobby.host();
        if let Some(guest) =
            self.lobby.members().iter().find(|member| !member.is_ready() && member.id() != host)
        {
            return Err(LobbyError::NotReady(guest.id()));
        }
        self.set_ready(true);
        self.phase = Phase::Open { starting: true };
        Ok(())
    }

    pub fn on_loaded(&mut self, peer: PeerId, need: Delay) {
        if let Phase::Loading(loading) = &mut self.phase {
            loading.on_loaded(peer, need);
        }
    }

    /// The match is over, and the lobby is open again.
    pub fn reopen(&mut self) {
        self.phase = Phase::Open { starting: false };
        self.on_change();
    }

    fn guest_set(&self) -> PeerSet {
        self.guests.keys().copied().collect()
    }

    fn on_change(&mut self) {
        self.guests.values_mut().for_each(|guest| guest.out_of_date = true);
        self.outcomes.push_back(Outcome::Event(LobbyEvent::Changed));
    }

    pub fn deadline(&self) -> Option<Moment> {
        let loading =
            if let Phase::Loading(loading) = &self.phase { Some(loading.deadline) } else { None };
        earliest([loading, self.requests.deadline()])
    }

    pub fn poll(&mut self, post: &mut Post) {
        while let Some(question) = self.requests.take_expired(post.now) {
            match question {
                Question::Join(stranger, _) => refuse(stranger, Refusal::Undecided, post),
                change => decline(change, "the host did not decide in time", post),
            }
        }
        match self.phase {
            Phase::Open { starting } => self.start_if_ready(starting, post),
            Phase::Loading(_) => self.go_if_loaded(post),
            Phase::Playing => {}
        }
        self.send_state(post);
    }

    /// A guest gets the next copy only when it has the last, so a slow line skips some.
    fn send_state(&mut self, post: &mut Post) {
        for (&peer, guest) in self.guests.iter_mut().filter(|(_, guest)| guest.out_of_date) {
            if post
                .mesh
                .link(Remote::Member(peer))
                .is_some_and(|link| link.backlog(Lane::Prompt) == 0)
            {
                guest.out_of_date = false;
                notify(PeerSet::only(peer), Notice::State(self.lobby.clone()), post);
            }
        }
    }

    fn start_if_ready(&mut self, starting: bool, post: &mut Post) {
        if !self.lobby.members().iter().all(Member::is_ready) {
            self.phase = Phase::Open { starting: false };
            return;
        }
        let full = self.lobby.seat_with(Occupant::Open).is_none();
        let linked = self.guests.values().all(|guest| guest.linked == guest.introductions);
        if !linked || !(starting || full && self.policy.auto_start) {
            return;
        }
        self.round.0 = self.round.0.wrapping_add(1);
        // So that a rematch needs everybody's yes again.
        self.lobby.withdraw_ready();
        self.guests.values_mut().for_each(|guest| guest.out_of_date = false);
        self.phase = Phase::Loading(Loading::until(post.now + self.policy.loading_time));
        let (round, seed, rules, lobby) =
            (self.round, self.rng.random(), self.policy.rules, self.lobby.clone());
        notify(self.guest_set(), Notice::Load { round, seed, rules, lobby: lobby.clone() }, post);
        self.outcomes.push_back(Outcome::Load(MatchSetup {
            round,
            rules,
            seed,
            own_id: lobby.host(),
            lobby,
        }));
    }

    fn go_if_loaded(&mut self, post: &mut Post) {
        let Phase::Loading(loading) = &self.phase else { return };
        let (unfinished, need) = (loading.unfinished(self.lobby.peers()), loading.need());
        if !unfinished.is_empty() && post.now < loading.deadline {
            return;
        }
        if unfinished.contains(self.lobby.host()) {
            notify(self.guest_set(), Notice::Cancel, post);
            self.outcomes.push_back(Outcome::Cancel);
            return self.reopen();
        }
        for late in unfinished.iter() {
            self.remove(late, DropReason::LoadTimeout, post)
                .expect("it is a member, and not the host");
        }
        let round_trip = |peer| Some(post.mesh.link(Remote::Member(peer))?.timing().round_trip());
        let countdown = self.guest_set().iter().filter_map(round_trip).max().unwrap_or_default();
        notify(self.guest_set(), Notice::Go { need, countdown }, post);
        self.phase = Phase::Playing;
        self.outcomes.push_back(Outcome::Go { first_tick_at: post.now + countdown, need });
    }
}

fn notify(to: PeerSet, notice: Notice, post: &mut Post) {
    post.send_all(to, Lane::Prompt, Topic::Lobby, &Message::FromHost(notice));
}

fn veto(peer: PeerId, veto: Veto, post: &mut Post) {
    notify(PeerSet::only(peer), Notice::Vetoed(veto), post);
}

fn refuse(stranger: StrangerId, refusal: Refusal, post: &mut Post) {
    post.send(Remote::Stranger(stranger), Topic::Lobby, &Message::Refused(refusal));
    post.close(Remote::Stranger(stranger));
}

fn decline(question: Question, reason: &str, post: &mut Post) {
    match question {
        Question::Join(stranger, _) => refuse(stranger, Refusal::Declined(reason.into()), post),
        Question::Change(peer, _) => veto(peer, Veto::Declined(reason.into()), post),
    }
}
