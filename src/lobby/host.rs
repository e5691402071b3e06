//! The host's side of the lobby.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;

use super::admission::{Application, Refusal};
use super::current::Current;
use super::guest::Estate;
use super::loading::Loading;
use super::message::{Links, Message, Notice, Request, Veto, Welcome};
use super::requests::{Question, RequestId, Requests};
use super::roster::{Lobby, LobbyChange, LobbyError, Member, MemberKind, Newcomer, Occupant};
use super::{Kickoff, LobbyEvent, MatchId, MatchSetup, Outcome, Profile, Rules, SavedMatch, Terms};
use crate::codec::Payload;
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet, Round};
use crate::link::{Lane, PublicKey};
use crate::lockstep::Delay;
use crate::mesh::{Remote, StrangerId};
use crate::post::{Post, Topic};
use crate::time::{Moment, earliest};
use crate::transfer::SharedFile;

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
    round: Round,
    guests: BTreeMap<PeerId, GuestState>,
    requests: Requests,
    rng: ChaCha20Rng,
    outcomes: VecDeque<Outcome>,
}

impl Host {
    pub(super) fn new(terms: &Terms, key: PublicKey, rng: &mut ChaCha20Rng) -> Self {
        let Terms { profile, policy, .. } = terms.clone();
        let kind = if policy.referees { MemberKind::Referee } else { MemberKind::Player };
        let host = Newcomer { name: profile.name.clone(), key, kind };
        Self {
            lobby: match &policy.resumes {
                Some((saved, old)) => Lobby::resuming(host, saved.clone(), old),
                None => Lobby::new(host, policy.seats, policy.settings.clone()),
            },
            profile,
            policy,
            phase: Phase::Open { starting: false },
            round: Round(0),
            guests: BTreeMap::new(),
            requests: Requests::default(),

            rng: ChaCha20Rng::from_rng(rng),
            outcomes: VecDeque::from([Outcome::Event(LobbyEvent::Changed)]),
        }
    }

    /// Takes the place of a host that has gone. Its rules and its lobby stay.
    pub(super) fn inherit(
        estate: Estate,
        terms: &Terms,
        in_match: bool,
        rng: &mut ChaCha20Rng,
        post: &Post,
    ) -> Self {
        let Estate { mut lobby, rules, round, followers } = estate;
        lobby.withdraw_ready();
        // In a match, each guest has the view that made us the host before it hears from us.
        let guest = |peer| {
            let follows_by = (!in_match && !followers.contains(peer))
                .then_some(post.now + terms.silence_timeout * 2);
            (peer, GuestState { follows_by, out_of_date: true, ..GuestState::default() })
        };
        Self {
            guests: lobby.peers().without(lobby.host()).iter().map(guest).collect(),
            policy: HostPolicy { rules, ..terms.policy.clone() },
            phase: if in_match { Phase::Playing } else { Phase::Open { starting: false } },
            // Others may have been told of one more match than we were.
            round: Round(round.0.wrapping_add(1)),

            lobby,
            ..Self::new(terms, post.mesh.key(), rng)
        }
    }

    pub fn lobby(&self) -> &Lobby {
        &self.lobby
    }

    pub(super) fn poll_outcome(&mut self) -> Option<Outcome> {
        self.outcomes.pop_front()
    }

    pub(super) fn lobby_mut(&mut self) -> &mut Lobby {
        &mut self.lobby
    }

    pub(super) fn on_application(
        &mut self,
        stranger: StrangerId,
        application: Application,
        current: Option<&Current>,
        post: &mut Post,
    ) {
        let Some(link) = post.mesh.link(Remote::Stranger(stranger)) else { return };
        if self.requests.count_from(Remote::Stranger(stranger)) > 0 {
            return post.close(Remote::Stranger(stranger));
        }
        let Profile { edition, password, .. } = &self.profile;
        let (key, Rules { has_password, reviews_joins, .. }) =
            (link.keys().remote, self.policy.rules);
        let checked = application.check(
            edition,
            password.as_ref().filter(|_| has_password),
            link.keys().transcript,
        );
        // An heir that has come back with a ticket does not know the password, and so can let nobody in.
        let checked = checked
            .and((password.is_some() || !has_password).then_some(()).ok_or(Refusal::Password));
        self.lobby
            .holder_of(key)
            .inspect(|&old_self| _ = self.remove(old_self, DropReason::Restarted, post));
        if let Err(refusal) = checked.and_then(|()| self.has_room(&application)) {
            return refuse(stranger, refusal, post);
        }
        // A spectator that comes back has been reviewed before.
        if !reviews_joins
            || application.comeback.is_some() && self.lobby.departure_of(key).is_some()
        {
            return self.admit(stranger, application, current, post);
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

    fn has_room(&self, application: &Application) -> Result<(), Refusal> {
        let spectators = (self.lobby.peers() - self.lobby.players()).len();
        match self.phase {
            _ if application.spectates => (spectators < u32::from(self.policy.rules.spectators))
                .then_some(())
                .ok_or(Refusal::NoSpectators),
            Phase::Open { starting: false } => {
                self.lobby.seat_with(Occupant::Open).map(drop).ok_or(Refusal::Full)
            }
            _ => Err(Refusal::Started),
        }
    }

    fn admit(
        &mut self,
        stranger: StrangerId,
        application: Application,
        current: Option<&Current>,
        post: &mut Post,
    ) {
        let Some(key) = post.mesh.link(Remote::Stranger(stranger)).map(|link| link.keys().remote)
        else {
            return;
        };
        let kind = if application.spectates { MemberKind::Spectator } else { MemberKind::Player };
        let (newcomer, reserved) = (
            Newcomer { name: application.name.clone(), key, kind },
            current.map_or(PeerSet::EMPTY, Current::roster),
        );
        match self
            .has_room(&application)
            .and_then(|()| self.lobby.add(newcomer, reserved).ok_or(Refusal::Full))
        {
            Ok(peer) => self.welcome(stranger, peer, &application, current, post),
            Err(refusal) => refuse(stranger, refusal, post),
        }
    }

    /// Lets a player of the running match back in. Its key stands for the password.
    pub(super) fn readmit(
        &mut self,
        stranger: StrangerId,
        player: &Member,
        application: &Application,
        current: &Current,
        post: &mut Post,
    ) {
        let Some(link) = post.mesh.link(Remote::Stranger(stranger)) else { return };
        if let Err(refusal) = application.check(&self.profile.edition, None, link.keys().transcript)
        {
            return refuse(stranger, refusal, post);
        }
        // It may have come this far before. A claim to be playing is from that same process, and came late.
        let is_straggler = application.comeback.is_some_and(|claim| claim.rank.is_some());
        _ = self.remove(
            player.id(),
            if is_straggler { DropReason::Silent } else { DropReason::Restarted },
            post,
        );
        self.lobby.restore(player, &current.kickoff.lobby);
        self.welcome(stranger, player.id(), application, Some(current), post);
    }

    fn welcome(
        &mut self,
        stranger: StrangerId,
        newcomer: PeerId,
        application: &Application,
        current: Option<&Current>,
        post: &mut Post,
    ) {
        post.mesh.adopt(post.now, stranger, newcomer, &application.candidates);
        let underway =
            current.map(|current| (Box::new(current.kickoff.clone()), current.has_started));
        let welcome = Welcome {
            you: newcomer,
            lobby: self.lobby.clone(),
            rules: self.policy.rules,
            underway,
        };
        post.send(Remote::Member(newcomer), Topic::Lobby, &Message::Welcome(welcome));
        self.on_change();
        let others = self.followers();
        self.guests.insert(newcomer, GuestState::default());
        for other in others.iter() {
            self.introduce(newcomer, other, false, post);
            self.introduce(other, newcomer, true, post);
        }
    }

    fn introduce(&mut self, peer: PeerId, to: PeerId, call: bool, post: &mut Post) {
        if let Some((contact, guest)) = post.mesh.contact(peer).zip(self.guests.get_mut(&to)) {
            let is_spectator = !self.lobby.players().contains(peer);
            if !is_spectator {
                (guest.introductions, guest.is_linked) =
                    (guest.introductions.wrapping_add(1), false);
            }
            notify(
                PeerSet::only(to),
                Notice::Introduce { peer, contact, call, is_spectator },
                post,
            );
        }
    }

    pub(super) fn on_request(&mut self, peer: PeerId, request: Request, post: &mut Post) {
        match request {
            Request::Ready(..) | Request::Links(_) | Request::Loaded(..)
                if !self.lobby.players().contains(peer) => {}
            // A guest may be back from a match before we are.
            Request::Ready(revision, ready) => {
                if self.lobby.set_ready(peer, revision, ready) {
                    self.on_change();
                }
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
            Request::Links(links) => self.on_links(peer, links, post),
            Request::Follow => {
                self.guests.entry(peer).and_modify(|guest| guest.follows_by = None);
            }
            Request::Loaded(round, need) if round == self.round => self.on_loaded(peer, need),
            Request::Loaded(..) => {}
        }
    }

    fn on_links(&mut self, peer: PeerId, links: Links, post: &mut Post) {
        let Some(guest) =
            self.guests.get_mut(&peer).filter(|guest| guest.introductions == links.introductions)
        else {
            return;
        };
        guest.is_linked = links.missing.is_empty();
        if !matches!(self.phase, Phase::Playing) {
            for other in (links.missing & self.followers()).without(peer).iter() {
                self.introduce(peer, other, false, post);
                self.introduce(other, peer, true, post);
            }
        }
    }

    fn grant(&mut self, peer: PeerId, change: LobbyChange, post: &mut Post) {
        if let Err(error) = self.change(peer, change) {
            veto(peer, Veto::Impossible(error), post);
        }
    }

    pub fn change(&mut self, by: PeerId, change: LobbyChange) -> Result<(), LobbyError> {
        if matches!(self.phase, Phase::Loading(_))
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
        current: Option<&Current>,
        post: &mut Post,
    ) -> Result<(), LobbyError> {
        self.requests.retain(|asker| post.mesh.link(asker).is_some());
        match (self.requests.take(request).ok_or(LobbyError::NoSuchRequest)?, verdict) {
            (Question::Join(stranger, application), Ok(())) => {
                self.admit(stranger, application, current, post)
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
        self.lobby.remove(peer, reason);
        self.outcomes.push_back(Outcome::Event(LobbyEvent::Departed { peer, reason }));
        self.on_change();
        Ok(())
    }

    /// Keeps a player who is not here from coming back.
    pub(super) fn bar(&mut self, key: PublicKey, reason: DropReason) {
        self.lobby.note_departure(key, reason);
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
        if let Phase::Loading(loading) = &mut self.phase {
            loading.on_loaded(peer, need);
        }
    }

    /// The match is over, and the lobby is open again.
    pub fn reopen(&mut self) {
        if matches!(self.phase, Phase::Playing) {
            self.lobby.forget_save();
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
    fn first_straggler(&self) -> Option<(Moment, PeerId)> {
        let stragglers =
            self.guests.iter().filter_map(|(&peer, guest)| Some((guest.follows_by?, peer)));
        stragglers.min().filter(|_| !matches!(self.phase, Phase::Playing))
    }

    fn on_change(&mut self) {
        self.guests.values_mut().for_each(|guest| guest.out_of_date = true);
        self.outcomes.push_back(Outcome::Event(LobbyEvent::Changed));
    }

    pub fn deadline(&self) -> Option<Moment> {
        let loading =
            if let Phase::Loading(loading) = &self.phase { Some(loading.deadline) } else { None };
        earliest([loading, self.requests.deadline(), self.first_straggler().map(|(at, _)| at)])
    }

    pub fn poll(&mut self, post: &mut Post) {
        while let Some(question) = self.requests.take_expired(post.now) {
            match question {
                Question::Join(stranger, _) => refuse(stranger, Refusal::Undecided, post),
                change => decline(change, "the host did not decide in time", post),
            }
        }
        if let Some((_, peer)) = self.first_straggler().filter(|&(at, _)| post.now >= at) {
            _ = self.remove(peer, DropReason::Silent, post);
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
        for (&peer, guest) in self
            .guests
            .iter_mut()
            .filter(|(_, guest)| guest.out_of_date && guest.follows_by.is_none())
        {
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
        self.round.0 = self.round.0.wrapping_add(1);
        self.lobby.forget_departures();
        // So that a rematch needs everybody's yes again.
        self.lobby.withdraw_ready();
        self.guests.values_mut().for_each(|guest| guest.out_of_date = false);
        self.phase = Phase::Loading(Loading::until(post.now + self.policy.loading_time));
        let kickoff = Kickoff {
            id: MatchId(self.rng.random()),
            round: self.round,
            seed: self.lobby.saved_match().map_or_else(|| self.rng.random(), |saved| saved.seed),
            edition: self.profile.edition.clone(),
            lobby: self.lobby.clone(),
        };
        notify(self.guest_set(), Notice::Load(kickoff.clone()), post);
        self.outcomes.push_back(Outcome::Load(MatchSetup {
            kickoff: kickoff.into(),
            rules: self.policy.rules,
            own_id: self.lobby.host(),
        }));
    }

    fn go_if_loaded(&mut self, post: &mut Post) {
        let Phase::Loading(loading) = &self.phase else { return };
        let (unfinished, need) = (loading.unfinished(self.lobby.players()), loading.need());
        if !unfinished.is_empty() && post.now < loading.deadline {
            return;
        }
        if unfinished.contains(self.lobby.host()) {
            notify(self.guest_set(), Notice::Cancel, post);
            self.outcomes.push_back(Outcome::Cancel(self.lobby.host(), DropReason::LoadTimeout));
            return self.reopen();
        }
        for late in unfinished.iter() {
            self.remove(late, DropReason::LoadTimeout, post)
                .expect("it is a member, and not the host");
        }
        let round_trip = |peer| Some(post.mesh.link(Remote::Member(peer))?.timing().round_trip());
        let countdown =
            self.lobby.players().iter().filter_map(round_trip).max().unwrap_or_default();
        notify(self.guest_set(), Notice::Go { need, countdown }, post);
        self.phase = Phase::Playing;
        self.outcomes.push_back(Outcome::Go { countdown, need });
    }
}

fn notify(to: PeerSet, notice: Notice, post: &mut Post) {
    post.send_all(to, Lane::Prompt, Topic::Lobby, &Message::FromHost(notice));
}

fn veto(peer: PeerId, veto: Veto, post: &mut Post) {
    notify(PeerSet::only(peer), Notice::Vetoed(veto), post);
}

pub(super) fn refuse(stranger: StrangerId, refusal: Refusal, post: &mut Post) {
    post.send(Remote::Stranger(stranger), Topic::Lobby, &Message::Refused(refusal));
    post.close(Remote::Stranger(stranger));
}

fn decline(question: Question, reason: &str, post: &mut Post) {
    match question {
        Question::Join(stranger, _) => refuse(stranger, Refusal::Declined(reason.into()), post),
        Question::Change(peer, _) => veto(peer, Veto::Declined(reason.into()), post),
    }
}
