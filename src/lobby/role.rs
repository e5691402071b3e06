//! This peer's part in the lobby, which changes as it is let in, as hosts come and go, and as it
//! loses a match and finds it again.

use std::collections::VecDeque;
use std::time::Duration;

use rand_chacha::ChaCha20Rng;

use super::admission::{Application, Comeback, Refusal};
use super::comeback::{self, Ruling};
use super::current::Current;
use super::guest::Guest;
use super::host::{Host, HostPolicy, refuse};
use super::joiner::{Destination, Joiner};
use super::message::{Message, Welcome};
use super::returner::{NoReturn, Returner};
use super::{
    JoinError, Lobby, LobbyChange, LobbyError, LobbyEvent, MatchId, MatchSetup, Outcome, Profile,
    RequestId, Ticket,
};
use crate::codec::{self, wire::Malformed};
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet, Round};
use crate::link::PublicKey;
use crate::lockstep::Delay;
use crate::membership::{Ending, Succession, View};
use crate::mesh::{Claim, Mesh, MeshEvent, Remote, RoomCode, StrangerId};
use crate::planted::{self, Bug};
use crate::post::Post;
use crate::time::{Moment, earliest};

/// All that the game has chosen for the lobby. A guest keeps it, as it may become the host.
#[derive(Clone)]
pub(crate) struct Terms {
    pub profile: Profile,
    pub policy: HostPolicy,
    pub host_key: Option<PublicKey>,
    pub connect_timeout: Duration,
    pub silence_timeout: Duration,
    pub rejoin_timeout: Duration,
}

enum Part {
    Joiner(Box<Joiner>),
    Guest(Box<Guest>),
    Host(Box<Host>),
    /// In no lobby, and on the way back to one.
    Away,
}

pub(crate) struct Role {
    part: Part,
    terms: Terms,
    rng: ChaCha20Rng,
    current: Option<Current>,
    /// The number of the last view of this match that had a quorum and us in it.
    last_quorum: u32,
    /// For players who come looking when it is over.
    last_match: Option<(MatchId, Ending)>,
    /// It also runs beside a guest or a host that may have been dropped without knowing.
    returner: Option<Returner>,
    outcomes: VecDeque<Outcome>,
}

impl Role {
    fn new(part: Part, terms: Terms, rng: ChaCha20Rng) -> Self {
        Self {
            part,
            terms,
            rng,
            current: None,
            last_quorum: 0,
            last_match: None,
            returner: None,
            outcomes: VecDeque::new(),
        }
    }

    pub fn host(terms: Terms, mut rng: ChaCha20Rng, post: &mut Post) -> Self {
        let host = Host::new(&terms, post.mesh.key(), &mut rng);
        post.mesh.set_own_id(host.lobby().host());
        post.mesh.host_room(terms.profile.name.clone(), Claim::New);
        Self::new(Part::Host(Box::new(host)), terms, rng)
    }

    pub fn join(terms: Terms, rng: ChaCha20Rng, destination: Destination, post: &mut Post) -> Self {
        Self::new(Part::Joiner(Box::new(Joiner::new(&terms, destination, post))), terms, rng)
    }

    pub fn rejoin(terms: Terms, rng: ChaCha20Rng, ticket: &Ticket, now: Moment) -> Self {
        let claim = Comeback { to: ticket.match_id(), rank: None };
        // If we were the host, the room stays empty until the others have missed us.
        let first_answer_in = terms.silence_timeout + terms.connect_timeout;
        let returner = Returner::new(
            now,
            claim,
            ticket.players().to_vec(),
            first_answer_in,
            terms.rejoin_timeout,
        );
        let last_quorum = ticket.last_quorum();
        Self { returner: Some(returner), last_quorum, ..Self::new(Part::Away, terms, rng) }
    }

    pub fn last_quorum(&self) -> u32 {
        self.last_quorum
    }

    pub fn lobby(&self) -> Option<&Lobby> {
        match &self.part {
            Part::Joiner(_) | Part::Away => None,
            Part::Guest(guest) => Some(guest.lobby()),
            Part::Host(host) => Some(host.lobby()),
        }
    }

    pub fn own_id(&self) -> Option<PeerId> {
        match &self.part {
            Part::Guest(guest) => Some(guest.own_id()),
            _ => self.lobby().map(Lobby::host),
        }
    }

    pub fn as_host(&mut self) -> Result<&mut Host, LobbyError> {
        if let Part::Host(host) = &mut self.part { Ok(host) } else { Err(LobbyError::NotHost) }
    }

    pub fn answer(
        &mut self,
        request: RequestId,
        verdict: Result<(), &str>,
        post: &mut Post,
    ) -> Result<(), LobbyError> {
        let Part::Host(host) = &mut self.part else { return Err(LobbyError::NotHost) };
        host.answer(request, verdict, self.current.as_ref(), post)
    }

    pub fn set_ready(&mut self, ready: bool, post: &mut Post) {
        match &mut self.part {
            Part::Joiner(joiner) => joiner.set_ready(ready),
            Part::Guest(guest) => guest.set_ready(ready, post),
            Part::Host(host) => host.set_ready(ready),
            Part::Away => {}
        }
    }

    pub fn change(&mut self, change: LobbyChange, post: &mut Post) -> Result<(), LobbyError> {
        match &mut self.part {
            Part::Joiner(_) | Part::Away => return Err(LobbyError::NotInLobby),
            Part::Guest(guest) => guest.change(change, post),
            Part::Host(host) => host.change(host.lobby().host(), change)?,
        }
        Ok(())
    }

    pub fn on_loaded(&mut self, round: Round, need: Delay, post: &mut Post) {
        match &mut self.part {
            Part::Joiner(_) | Part::Away => {}
            Part::Guest(guest) => guest.on_loaded(round, need, post),
            Part::Host(host) => host.on_loaded(host.lobby().host(), need),
        }
    }

    /// The match has begun. This is its view, if we are in that.
    pub fn on_match_started(&mut self, view: Option<&View>, mesh: &Mesh) {
        if let Some(current) = &mut self.current {
            (current.has_started, current.rank) = (true, view.map(View::rank));
            current.voters = view.map_or(PeerSet::EMPTY, View::peers);
            current.note_contacts(mesh);
        }
        if let Some(view) = view.filter(|view| view.has_quorum()) {
            self.last_quorum = self.last_quorum.max(view.number());
        }
    }

    pub fn on_match_over(&mut self, ending: Option<Ending>, post: &mut Post) {
        self.stop_returning(post);
        let Some(current) = self.current.take() else { return };
        self.last_match = ending.map(|ending| (current.kickoff.id, ending));
        if let Part::Host(host) = &mut self.part {
            host.reopen();
        }
        self.attend_room(false, post);
    }

    fn running(&self) -> Option<&Current> {
        self.current.as_ref().filter(|current| current.has_started)
    }

    /// Whether the host could kick this peer: a guest, or a player of the match who might come back.
    pub fn can_kick(&mut self, peer: PeerId) -> Result<(), LobbyError> {
        let roster = self.running().map_or(PeerSet::EMPTY, Current::roster);
        let lobby = self.as_host()?.lobby();
        (lobby.peers() | roster)
            .without(lobby.host())
            .contains(peer)
            .then_some(())
            .ok_or(LobbyError::NoSuchPeer(peer))
    }

    pub fn is_in_match(&self) -> bool {
        self.running().is_some()
    }

    pub fn ticket(&mut self, room: Option<&RoomCode>, mesh: &Mesh) -> Option<Ticket> {
        let current = self.current.as_mut().filter(|current| {
            current.has_started && current.kickoff.lobby.player_with(mesh.key()).is_some()
        })?;
        current.note_contacts(mesh);
        Some(Ticket::new(
            mesh.identity(),
            current.kickoff.id,
            self.last_quorum,
            room,
            current.contacts(current.roster()),
        ))
    }

    /// Looks for the players who are not with us, if we lack them, in place of any search so far.
    fn renew_search(&mut self, post: &mut Post) {
        self.stop_returning(post);
        let Some(current) = &self.current else { return };
        let (players, patience) = match self.part {
            Part::Away => (current.roster(), self.terms.rejoin_timeout),
            _ if planted::is(Bug::IsolatedPeerStaysAway) => return,
            _ if current.is_isolated => (current.roster(), self.terms.rejoin_timeout),
            // Another side may turn up for as long as this one plays.
            _ if current.has_forked() => (current.roster() - current.voters, Duration::MAX),
            _ => return,
        };
        let claim = Comeback { to: current.kickoff.id, rank: current.rank };
        let players = current.contacts(players);
        self.returner = Some(Returner::new(post.now, claim, players, patience, patience));
    }

    fn stop_returning(&mut self, post: &mut Post) {
        self.returner.take().inspect(|returner| returner.hang_up(post));
    }

    /// Too few of the view answer, or enough do again.
    pub fn set_isolated(&mut self, is_isolated: bool, post: &mut Post) {
        let Some(current) = &mut self.current else { return };
        current.is_isolated = is_isolated;
        current.note_contacts(post.mesh);
        // With no quorum there can be no new host, and a player who restarts must still find somebody.
        self.attend_room(is_isolated, post);
        self.renew_search(post);
    }

    /// Greets those who come to the room if we are the host, or in any case if we `must`.
    fn attend_room(&self, must: bool, post: &mut Post) {
        if must || matches!(self.part, Part::Host(_)) {
            post.mesh.host_room(self.terms.profile.name.clone(), Claim::Established);
        } else {
            post.mesh.stop_hosting_room();
        }
    }

    /// Gives up our place in a running match, to ask for it again.
    pub fn go_away(&mut self, post: &mut Post) {
        self.leave_lobby(post);
        self.renew_search(post);
    }

    fn leave_lobby(&mut self, post: &mut Post) {
        if let Some(current) = &mut self.current {
            current.note_contacts(post.mesh);
            (current.voters, current.rank, current.is_isolated) = (PeerSet::EMPTY, None, false);
        }
        post.mesh.close_members(post.now);
        post.mesh.stop_hosting_room();
        if !matches!(std::mem::replace(&mut self.part, Part::Away), Part::Away) {
            self.outcomes.push_back(Outcome::Away);
        }
    }

    /// Takes an event that concerns our way in, and gives back any other.
    pub fn intercept(
        &mut self,
        event: MeshEvent,
        post: &mut Post,
    ) -> Result<Option<MeshEvent>, JoinError> {
        if let Part::Joiner(joiner) = &mut self.part {
            let (answer, wants_ready) = (joiner.on_event(event, post)?, joiner.wants_ready());
            if let Some((host, welcome)) = answer {
                self.on_welcome(host, welcome, post);
                wants_ready.then(|| self.set_ready(true, post));
            }
            return Ok(None);
        }
        let Some(returner) = self.returner.as_mut().filter(|returner| returner.is_meant(&event))
        else {
            return Ok(Some(event));
        };
        match returner.on_event(event, &self.terms.profile, post) {
            Ok(None) => {}
            Ok(Some((host, welcome))) => {
                let known = returner.players().to_vec();
                self.returner = None;
                if self.current.as_ref().is_some_and(Current::has_forked) {
                    self.outcomes.push_back(Outcome::GaveWay);
                }
                self.leave_lobby(post);
                self.on_welcome(host, welcome, post);
                self.current.iter_mut().for_each(|current| current.recall(&known));
            }
            Err(error) => self.on_no_return(error, post),
        }
        Ok(None)
    }

    fn on_welcome(
        &mut self,
        host: StrangerId,
        Welcome { you, lobby, rules, underway }: Welcome,
        post: &mut Post,
    ) {
        post.mesh.stop_calling_host();
        post.mesh.set_own_id(you);
        post.mesh.adopt(post.now, host, lobby.host(), &[]);
        let round = underway.as_ref().map_or(Round(0), |(kickoff, _)| kickoff.round);
        self.part = Part::Guest(Box::new(Guest::new(you, lobby, rules, round)));
        if let Some((kickoff, has_started)) = underway {
            self.current.get_or_insert_with(|| Current::new((*kickoff).clone())).has_started =
                has_started;
            let setup = MatchSetup { kickoff, rules, own_id: you };
            self.outcomes.push_back(if has_started {
                Outcome::Underway(setup)
            } else {
                Outcome::Load(setup)
            });
        }
    }

    fn on_no_return(&mut self, why: NoReturn, post: &mut Post) {
        self.stop_returning(post);
        let is_stuck = matches!(self.part, Part::Away)
            || self.current.as_ref().is_some_and(|current| current.is_isolated);
        match why {
            NoReturn::Over(ending) => self.outcomes.push_back(Outcome::Over(ending)),
            // A side that plays on has lost nothing by not finding another.
            NoReturn::Failed(_) if !is_stuck => {}
            NoReturn::Failed(error) => self.outcomes.push_back(Outcome::Stranded(error)),
        }
    }

    pub fn on_message(
        &mut self,
        from: Remote,
        body: &[u8],
        post: &mut Post,
    ) -> Result<(), Malformed> {
        match (from, codec::decode_message(body)?, &mut self.part) {
            (Remote::Stranger(stranger), Message::Join(application), _) => {
                self.on_application(stranger, application, post)
            }
            (Remote::Member(peer), Message::FromGuest(request), Part::Host(host)) => {
                host.on_request(peer, request, post)
            }
            // The sender still takes itself for the host, which does not last.
            (Remote::Member(_), Message::FromHost(_), Part::Host(_))
            | (_, _, Part::Joiner(_) | Part::Away) => {}
            (_, message, Part::Guest(guest)) => return guest.on_message(from, message, post),
            (_, _, Part::Host(_)) => return Err(Malformed),
        }
        Ok(())
    }

    fn on_application(&mut self, stranger: StrangerId, application: Application, post: &mut Post) {
        let Some(key) = post.mesh.link(Remote::Stranger(stranger)).map(|link| link.keys().remote)
        else {
            return;
        };
        let current = self.current.as_ref();
        let ruling = match (application.comeback, self.own_id().zip(self.lobby()), current) {
            (Some(claim), Some((own_id, lobby)), Some(current))
                if current.kickoff.id == claim.to =>
            {
                Some(comeback::judge(claim, key, own_id, lobby, current, post.mesh))
            }
            (Some(claim), Some(_), _) => {
                let last = self.last_match.clone().filter(|(id, _)| *id == claim.to);
                Some(Ruling::Refuse(Refusal::MatchOver(last.map(|(_, ending)| ending))))
            }
            _ => None,
        };
        match (ruling, &mut self.part, current) {
            (Some(Ruling::Refuse(refusal)), ..) => refuse(stranger, refusal, post),
            (Some(Ruling::Supersede(peer, refusal)), ..) => {
                self.outcomes.push_back(Outcome::Charge(peer, DropReason::Restarted));
                refuse(stranger, refusal, post);
            }
            (Some(Ruling::Restore(player)), Part::Host(host), Some(current)) => {
                host.readmit(stranger, player, &application, current, post)
            }
            (None | Some(Ruling::Spectator), Part::Host(host), _) => {
                host.on_application(stranger, application, current, post)
            }
            _ => refuse(stranger, Refusal::Elsewhere(None), post),
        }
    }

    /// Our link to `peer`, who is in no view with us, is of no more use.
    pub fn on_lost(&mut self, peer: PeerId, reason: DropReason, post: &mut Post) {
        let is_running = self.is_in_match();
        match &mut self.part {
            Part::Joiner(_) | Part::Away => {}
            Part::Host(host) => {
                let roster =
                    self.current.iter().flat_map(|current| current.kickoff.lobby.player_keys());
                let key = roster.filter(|_| reason.is_final()).find(|&(player, _)| player == peer);
                if let (Err(_), Some((_, key))) = (host.remove(peer, reason, post), key) {
                    host.bar(key, reason);
                }
            }
            Part::Guest(guest) if peer != guest.lobby().host() => guest.on_unlinked(peer, post),
            Part::Guest(_) if is_running => self.go_away(post),
            Part::Guest(guest) => match guest.heir(self.terms.silence_timeout / 2, post) {
                Some(heir) => {
                    self.outcomes.push_back(Outcome::Cancel(peer, reason));
                    self.current = None;
                    self.change_members(&[(peer, reason)], heir, post);
                }
                None => self.outcomes.push_back(Outcome::HostLost(reason)),
            },
        }
    }

    /// The match has a new view, with us in it.
    pub fn on_view(&mut self, Succession { view, dropped, .. }: &Succession, post: &mut Post) {
        let Some(old_host) = self.lobby().map(Lobby::host) else { return };
        self.on_match_started(Some(view), post.mesh);
        self.change_members(dropped, view.host(), post);
        self.align_with(view, old_host != view.host(), post);
        self.renew_search(post);
    }

    /// As the host, makes the lobby and the view say the same.
    fn align_with(&mut self, view: &View, is_heir: bool, post: &mut Post) {
        let Part::Host(host) = &mut self.part else { return };
        host.lobby_mut().note_incarnations(view);
        let unknown =
            view.members().filter(|&member| host.lobby().voters().all(|known| known != member));
        self.outcomes
            .extend(unknown.map(|member| Outcome::Charge(member.peer, DropReason::Silent)));
        // Those whom the old host was feeding have no view to tell them of us, and will come looking.
        for follower in (host.lobby().peers() - view.peers()).iter().filter(|_| is_heir) {
            _ = host.remove(follower, DropReason::Silent, post);
        }
    }

    /// These are out, and `host` is the host now.
    fn change_members(&mut self, dropped: &[(PeerId, DropReason)], host: PeerId, post: &mut Post) {
        let in_match = self.is_in_match();
        match &mut self.part {
            Part::Joiner(_) | Part::Away => {}
            Part::Host(own) => {
                dropped.iter().for_each(|&(peer, reason)| _ = own.remove(peer, reason, post))
            }
            Part::Guest(guest) => {
                let changes = host != guest.lobby().host() && guest.lobby().member(host).is_some();
                if changes {
                    guest.follow(host, post.now + self.terms.silence_timeout * 2, post);
                }
                dropped.iter().for_each(|&(peer, reason)| guest.remove(peer, reason, post));
                self.outcomes.extend(std::iter::from_fn(|| guest.poll_outcome()));
                self.outcomes
                    .extend(changes.then_some(Outcome::Event(LobbyEvent::HostChanged { host })));
                if changes && host == guest.own_id() {
                    let heir =
                        Host::inherit(guest.estate(), &self.terms, in_match, &mut self.rng, post);
                    self.part = Part::Host(Box::new(heir));
                    post.mesh.host_room(self.terms.profile.name.clone(), Claim::Established);
                }
            }
        }
    }

    /// Of the peers that are in no view with us, the one whose link is the first to fail: when, and how.
    fn next_loss(&self, mesh: &Mesh) -> Option<(Moment, PeerId, DropReason)> {
        let (voters, timeout) = (
            self.running().map_or(PeerSet::EMPTY, |current| current.voters),
            self.terms.silence_timeout,
        );
        let (watched, timeout) = match &self.part {
            Part::Joiner(_) | Part::Away => return None,
            // The others may be about to finish admitting us, and to need our vote.
            Part::Guest(guest) if self.is_in_match() && !self.terms.profile.spectates => {
                (PeerSet::only(guest.lobby().host()), timeout * 3 / 2)
            }
            Part::Guest(guest) => (PeerSet::only(guest.lobby().host()), timeout),
            Part::Host(host) => (host.lobby().peers().without(host.lobby().host()), timeout),
        };
        let watched = Some(watched - voters).filter(|watched| !watched.is_empty())?;
        let gone =
            (watched - mesh.linked()).iter().map(|peer| (Moment::LONG_AGO, peer, DropReason::Left));
        let silent = mesh.silences().filter(|&(peer, _)| watched.contains(peer));
        gone.chain(silent.map(|(peer, since)| (since + timeout, peer, DropReason::Silent)))
            .min_by_key(|&(at, ..)| at)
    }

    pub fn deadline(&self, mesh: &Mesh) -> Option<Moment> {
        let own = match &self.part {
            Part::Joiner(joiner) => joiner.deadline(),
            Part::Guest(guest) => guest.deadline().filter(|_| self.running().is_none()),
            Part::Host(host) => host.deadline(),
            Part::Away => None,
        };
        earliest([
            own,
            self.next_loss(mesh).map(|(at, ..)| at),
            self.returner.as_ref().and_then(Returner::deadline),
        ])
    }

    pub fn poll(&mut self, post: &mut Post) -> Result<(), JoinError> {
        if let Some((_, peer, reason)) =
            self.next_loss(post.mesh).filter(|&(at, ..)| post.now >= at)
        {
            self.on_lost(peer, reason, post);
        }
        if let Some(Err(error)) =
            self.returner.as_mut().map(|returner| returner.poll(&self.terms.profile, post))
        {
            self.on_no_return(error, post);
        }
        self.current.iter_mut().for_each(|current| current.note_new_links(post.mesh));
        post.mesh.set_onlookers(
            self.lobby().map_or(PeerSet::EMPTY, |lobby| lobby.peers() - lobby.players()),
        );
        let is_running = self.is_in_match();
        match &mut self.part {
            Part::Joiner(joiner) => joiner.poll(post)?,
            Part::Guest(guest) if !is_running => guest.poll(post),
            Part::Host(host) => host.poll(post),
            Part::Guest(_) | Part::Away => {}
        }
        Ok(())
    }

    pub fn poll_outcome(&mut self) -> Option<Outcome> {
        let outcome = self.outcomes.pop_front().or_else(|| match &mut self.part {
            Part::Joiner(_) | Part::Away => None,
            Part::Guest(guest) => guest.poll_outcome(),
            Part::Host(host) => host.poll_outcome(),
        })?;
        if let Outcome::Load(setup) = &outcome {
            (self.current, self.last_quorum) = (Some(Current::new((*setup.kickoff).clone())), 0);
        }
        Some(outcome)
    }
}
