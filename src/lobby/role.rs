//! This peer's role in the lobby, which changes as it is let in, and as hosts come and go.

use std::collections::VecDeque;
use std::time::Duration;

use rand_chacha::ChaCha20Rng;

use super::guest::Guest;
use super::host::{Host, HostPolicy, refuse};
use super::joiner::{Destination, Joiner};
use super::message::{Message, Welcome};
use super::{
    Application, JoinError, Lobby, LobbyChange, LobbyError, LobbyEvent, MatchSetup, Member, Output,
    Profile, Refusal, RequestId, Underway,
};
use crate::codec::wire::Malformed;
use crate::codec::{self};
use crate::game::DropReason;
use crate::ids::{MatchNumber, PeerId, PeerSet};
use crate::lockstep::{Delay, FailureDetector, Latecomer, View, ViewChange};
use crate::net::{Dial, Dialer, MeshEvent, PublicKey, Remote, RoomClaim, StrangerId, Topic};
use crate::time::{Moment, earliest, millis};

/// How long a follower of a running match stays after its host has closed the link. By then the players have
/// finished any view that admits it, and have a new host to send it to.
const HOST_CHANGE_TIME: Duration = millis(1000);

/// All that the game has chosen for the lobby. A guest keeps it, as it may become the host.
#[derive(Clone)]
pub(crate) struct LobbyConfig {
    pub profile: Profile,
    pub policy: HostPolicy,
    pub host_key: Option<PublicKey>,
    pub connect_timeout: Duration,
    pub silence_timeout: Duration,
}

enum Role {
    /// In no lobby, as on the way back into a match.
    Outside,
    Joiner(Box<Joiner>),
    Guest(Box<Guest>),
    Host(Box<Host>),
}

pub(crate) struct LobbyRole {
    role: Role,
    pub config: LobbyConfig,
    rng: ChaCha20Rng,
    underway: Option<Underway>,
    /// The host was lost like this while the match was loading. A new host's answer shows that it never began.
    pending_cancel: Option<(PeerId, DropReason)>,
    /// For the peers that are in no view with us. A match watches its own members.
    detector: FailureDetector,
    /// When a watched peer to which there is no link counts as lost.
    gives_up_at: Option<Moment>,
    /// The strangers who have had a challenge for the password.
    challenged: Vec<StrangerId>,
    polled_at: Moment,
    output: VecDeque<Output>,
}

impl LobbyRole {
    pub fn new(config: LobbyConfig, rng: ChaCha20Rng) -> Self {
        let (detector, output) = (FailureDetector::new(config.silence_timeout), VecDeque::new());
        Self {
            role: Role::Outside,
            config,
            rng,
            underway: None,
            pending_cancel: None,
            detector,
            gives_up_at: None,
            challenged: Vec::new(),
            polled_at: Moment::LONG_AGO,
            output,
        }
    }

    pub fn host(&mut self, net: &mut impl Dialer) {
        let host = Host::new(&self.config, net.key_pair(), &mut self.rng);
        net.dial(Dial::SetOwnId(host.lobby().host()));
        net.dial(Dial::HostRoom(self.config.profile.name.clone(), RoomClaim::New));
        self.role = Role::Host(Box::new(host));
    }

    pub fn join(&mut self, destination: Destination, net: &mut impl Dialer) {
        self.role = Role::Joiner(Box::new(Joiner::new(&self.config, destination, net)));
    }

    /// Closes all links. Returns whether we were in a lobby.
    pub fn leave(&mut self, net: &mut impl Dialer) -> bool {
        self.underway.iter_mut().for_each(|underway| underway.voters = PeerSet::EMPTY);
        self.detector = FailureDetector::new(self.config.silence_timeout);
        self.pending_cancel = None;
        net.dial(Dial::CloseMembers);
        net.dial(Dial::StopHostingRoom);
        !matches!(std::mem::replace(&mut self.role, Role::Outside), Role::Outside)
    }

    pub fn is_joining(&self) -> bool {
        matches!(self.role, Role::Joiner(_))
    }

    pub fn lobby(&self) -> Option<&Lobby> {
        match &self.role {
            Role::Joiner(_) | Role::Outside => None,
            Role::Guest(guest) => Some(guest.lobby()),
            Role::Host(host) => Some(host.lobby()),
        }
    }

    pub fn own_id(&self) -> Option<PeerId> {
        match &self.role {
            Role::Guest(guest) => Some(guest.own_id()),
            _ => self.lobby().map(Lobby::host),
        }
    }

    pub fn underway(&self) -> Option<&Underway> {
        self.underway.as_ref()
    }

    pub fn running(&self) -> Option<&Underway> {
        self.underway().filter(|underway| underway.has_started)
    }

    pub fn as_host(&mut self) -> Result<&mut Host, LobbyError> {
        if let Role::Host(host) = &mut self.role { Ok(host) } else { Err(LobbyError::NotHost) }
    }

    pub fn answer(
        &mut self,
        request: RequestId,
        verdict: Result<(), &str>,
        net: &mut impl Dialer,
    ) -> Result<(), LobbyError> {
        let Role::Host(host) = &mut self.role else { return Err(LobbyError::NotHost) };
        host.answer(request, verdict, self.underway.as_ref(), net)
    }

    pub fn set_ready(&mut self, ready: bool, net: &mut impl Dialer) {
        match &mut self.role {
            Role::Joiner(joiner) => joiner.wants_ready = ready,
            Role::Guest(guest) => guest.set_ready(ready, net),
            Role::Host(host) => host.set_ready(ready),
            Role::Outside => {}
        }
    }

    pub fn change(&mut self, change: LobbyChange, net: &mut impl Dialer) -> Result<(), LobbyError> {
        match &mut self.role {
            Role::Joiner(_) | Role::Outside => return Err(LobbyError::NotInLobby),
            Role::Guest(guest) => guest.change(change, net),
            Role::Host(host) => host.change(host.lobby().host(), change)?,
        }
        Ok(())
    }

    /// Whether the host could kick this peer: a guest, or a player of the match who might come back.
    pub fn can_kick(&mut self, peer: PeerId) -> Result<(), LobbyError> {
        let roster = self.running().map_or(PeerSet::EMPTY, |underway| underway.roster().players());
        let lobby = self.as_host()?.lobby();
        if !(lobby.peers() | roster).without(lobby.host()).contains(peer) {
            return Err(LobbyError::NoSuchPeer(peer));
        }
        Ok(())
    }

    pub fn on_loaded(&mut self, match_number: MatchNumber, need: Delay, net: &mut impl Dialer) {
        match &mut self.role {
            Role::Joiner(_) | Role::Outside => {}
            Role::Guest(guest) => guest.on_loaded(match_number, need, net),
            Role::Host(host) => host.on_loaded(host.lobby().host(), need),
        }
    }

    /// The match has begun. This is its view, if we are in that.
    pub fn on_match_started(&mut self, view: Option<&View>) {
        if let Some(underway) = &mut self.underway {
            (underway.has_started, underway.voters) = (true, PeerSet::EMPTY);
            view.inspect(|view| underway.on_view(view));
        }
    }

    pub fn on_match_over(&mut self, net: &mut impl Dialer) {
        if self.underway.take().is_some() {
            self.as_host().into_iter().for_each(Host::reopen);
            self.greet_in_room(false, net);
        }
    }

    /// Greets those who come to the room if we are the host, or in any case if we `must`.
    pub fn greet_in_room(&self, must: bool, net: &mut impl Dialer) {
        net.dial(match must || matches!(self.role, Role::Host(_)) {
            true => Dial::HostRoom(self.config.profile.name.clone(), RoomClaim::Established),
            false => Dial::StopHostingRoom,
        });
    }

    /// Until a joiner has been let in, all that happens on the mesh concerns that.
    pub fn on_join_event(
        &mut self,
        event: MeshEvent,
        net: &mut impl Dialer,
    ) -> Result<(), JoinError> {
        let Role::Joiner(joiner) = &mut self.role else { return Ok(()) };
        let wants_ready = joiner.wants_ready;
        if let Some((host, welcome)) = joiner.on_event(event, net)? {
            self.on_welcome(host, welcome, net);
            if wants_ready {
                self.set_ready(true, net);
            }
        }
        Ok(())
    }

    pub fn on_welcome(&mut self, host: StrangerId, welcome: Welcome, net: &mut impl Dialer) {
        let Welcome { you, lobby, rules, underway, latecomers } = welcome;
        net.dial(Dial::StopCalling);
        net.dial(Dial::SetOwnId(you));
        net.dial(Dial::Adopt(host, lobby.host(), Vec::new()));
        let match_number =
            underway.as_ref().map_or(MatchNumber(0), |(start, _)| start.match_number);
        self.role = Role::Guest(Box::new(Guest::new(you, lobby, rules, match_number)));
        if let Some((start, has_started)) = underway {
            let underway =
                self.underway.insert(Underway::new((*start).clone(), has_started, &latecomers));
            let setup = MatchSetup {
                late_seat: underway.late_seat_of(you),
                ..MatchSetup::new(*start, rules, you)
            };
            self.output.push_back(if has_started {
                Output::Underway(setup)
            } else {
                Output::Load(setup)
            });
        }
    }

    pub fn on_message(
        &mut self,
        from: Remote,
        body: &[u8],
        net: &mut impl Dialer,
    ) -> Result<(), Malformed> {
        match (from, codec::decode_message(body)?, &mut self.role) {
            (Remote::Stranger(stranger), Message::Join(application), _) => {
                self.on_application(stranger, application, false, net)
            }
            (Remote::Stranger(stranger), Message::WantsChallenge, _) => {
                self.challenge(stranger, net)
            }
            (Remote::Member(peer), Message::FromGuest(request), Role::Host(host)) => {
                host.on_request(peer, request, net)
            }
            // The sender still takes itself for the host, which does not last.
            (Remote::Member(_), Message::FromHost(_), Role::Host(_))
            | (_, _, Role::Joiner(_) | Role::Outside) => {}
            (_, message, Role::Guest(guest)) => {
                guest.on_message(from, message, net)?;
                if !guest.awaits_new_host() {
                    self.cancel_match();
                }
            }
            (_, _, Role::Host(_)) => return Err(Malformed),
        }
        Ok(())
    }

    /// A link gets one, since making it is slow.
    fn challenge(&mut self, stranger: StrangerId, net: &mut impl Dialer) {
        self.challenged.retain(|&known| net.stranger(known).is_some());
        let Some((_, link)) =
            net.stranger(stranger).filter(|_| !self.challenged.contains(&stranger))
        else {
            return net.close(stranger.into());
        };
        self.challenged.push(stranger);
        let is_asked = match &self.role {
            Role::Host(host) => host.rules().has_password,
            Role::Guest(guest) => guest.was_host && guest.rules().has_password,
            Role::Joiner(_) | Role::Outside => false,
        };
        let password = self.config.profile.password.as_ref().filter(|_| is_asked);
        let challenge = password.map(|password| password.challenge(net.key_pair(), link));
        net.send(stranger, Topic::Lobby, &Message::Challenge(challenge));
    }

    /// As the host, keeps this member's identity out for the rest of the session.
    pub fn ban(&mut self, peer: PeerId) {
        let roster = self.running().map(Underway::roster);
        let identity = self
            .lobby()
            .into_iter()
            .chain(roster)
            .find_map(|lobby| lobby.member(peer))
            .and_then(Member::identity);
        if let Some((host, identity)) = self.as_host().ok().zip(identity) {
            host.ban(identity);
        }
    }

    /// Whether we are the host, and could admit another spectator.
    pub fn has_room_to_watch(&self) -> bool {
        matches!(&self.role, Role::Host(host) if host.has_room_to_watch())
    }

    pub fn on_application(
        &mut self,
        stranger: StrangerId,
        application: Application,
        is_returning: bool,
        net: &mut impl Dialer,
    ) {
        match &mut self.role {
            Role::Host(host) => host.on_application(
                stranger,
                application,
                is_returning,
                self.underway.as_ref(),
                net,
            ),
            Role::Guest(guest) => {
                let Some((key, link)) = net.stranger(stranger) else { return };
                let profile = &self.config.profile;
                let check = |rules| {
                    let has_password = is_returning
                        || application.has_password(profile, rules, net.key_pair(), link);
                    application.check(&profile.build, key, has_password)
                };
                let refusal = guest.redirect(check, net);
                refuse(stranger, refusal, net)
            }
            Role::Joiner(_) | Role::Outside => refuse(stranger, Refusal::NotHost, net),
        }
    }

    /// As the host, lets a player of the running match back in. See [`Host::readmit`].
    pub fn readmit(
        &mut self,
        stranger: StrangerId,
        reason: DropReason,
        application: &Application,
        net: &mut impl Dialer,
    ) {
        if let (Role::Host(host), Some(underway)) = (&mut self.role, &self.underway) {
            host.readmit(stranger, reason, application, underway, net);
        }
    }

    /// As the host, what we have promised this peer, if it is dropping in and no view has it yet.
    pub fn arriving(&self, peer: PeerId) -> Option<Latecomer> {
        let Role::Host(host) = &self.role else { return None };
        let is_new = self.running()?.roster().member(peer).is_none();
        host.arriving.iter().find(|latecomer| latecomer.peer == peer && is_new).cloned()
    }

    /// As the host, has `peer` and each of the `others` set up their link afresh.
    pub fn relink(&mut self, peer: PeerId, others: PeerSet, net: &mut impl Dialer) {
        self.as_host().into_iter().for_each(|host| host.relink(peer, others, net));
    }

    /// `peer`, who is in no view with us, has closed its link.
    pub fn on_goodbye(&mut self, peer: PeerId, net: &mut impl Dialer) {
        if !self.is_follower() || self.lobby().map(Lobby::host) != Some(peer) {
            self.on_lost(peer, DropReason::Left, net);
        }
    }

    fn is_follower(&self) -> bool {
        matches!(self.role, Role::Guest(_)) && self.running().is_some()
    }

    /// Our link to `peer`, who is in no view with us, is of no more use.
    pub fn on_lost(&mut self, peer: PeerId, reason: DropReason, net: &mut impl Dialer) {
        let is_running = self.running().is_some();
        self.detector.forget(peer);
        match &mut self.role {
            Role::Joiner(_) | Role::Outside => {}
            Role::Host(host) => {
                let roster =
                    self.underway.iter().flat_map(|underway| underway.roster().player_keys());
                let key = roster.filter(|_| reason.is_final()).find(|&(player, _)| player == peer);
                if let (Err(_), Some((_, key))) = (host.remove(peer, reason, net), key) {
                    host.bar(key, reason);
                }
            }
            Role::Guest(guest) if peer != guest.lobby().host() => guest.on_unlinked(peer, net),
            Role::Guest(_) if is_running || self.pending_cancel.is_some() => {
                self.output.push_back(Output::HostLostInMatch)
            }
            Role::Guest(guest) => {
                // Nobody waits for a spectator to load, so the match may have begun without it.
                let may_have_begun = self.config.profile.spectates
                    && self.underway.is_some()
                    && reason == DropReason::Silent;
                match guest.next_host(self.config.silence_timeout / 2, net) {
                    Some(next_host) => {
                        self.pending_cancel = Some((peer, reason));
                        if !may_have_begun {
                            self.cancel_match();
                        }
                        self.change_members(&[(peer, reason)], next_host, net);
                    }
                    None if may_have_begun => self.output.push_back(Output::HostLostInMatch),
                    None => self.output.push_back(Output::HostLost(reason)),
                }
            }
        }
    }

    fn cancel_match(&mut self) {
        if let Some((host, reason)) = self.pending_cancel.take() {
            self.output.push_back(Output::Cancel(host, reason));
            self.underway = None;
        }
    }

    /// The match has a new view, with us in it. A host makes the lobby and the view say the same.
    pub fn on_view(
        &mut self,
        ViewChange { view, dropped, .. }: &ViewChange,
        net: &mut impl Dialer,
    ) {
        let is_new_host = self.lobby().map(Lobby::host) != Some(view.host());
        if let Role::Host(host) = &mut self.role
            && is_new_host
        {
            dropped.iter().for_each(|&(peer, reason)| _ = host.remove(peer, reason, net));
            host.remove_followers(view, net);
        }
        self.change_members(dropped, view.host(), net);
        let Role::Host(host) = &mut self.role else { return };
        host.lobby_mut().note_incarnations(view);
        let unknown =
            view.members().filter(|&member| host.lobby().voters().all(|known| known != member));
        self.output.extend(unknown.map(|member| Output::NotInLobby(member.peer)));
        if is_new_host {
            host.remove_followers(view, net);
        }
    }

    /// These are out, and `host` is the host now.
    fn change_members(
        &mut self,
        dropped: &[(PeerId, DropReason)],
        host: PeerId,
        net: &mut impl Dialer,
    ) {
        let in_match = self.running().is_some();
        if let Role::Host(own) = &mut self.role
            && host != own.lobby().host()
            && own.lobby().member(host).is_some()
        {
            self.output.extend(std::iter::from_fn(|| own.poll_output()));
            self.role = Role::Guest(Box::new(own.step_down(net)));
            self.greet_in_room(false, net);
        }
        match &mut self.role {
            Role::Joiner(_) | Role::Outside => {}
            Role::Host(own) => {
                dropped.iter().for_each(|&(peer, reason)| _ = own.remove(peer, reason, net))
            }
            Role::Guest(guest) => {
                let changes = host != guest.lobby().host() && guest.lobby().member(host).is_some();
                if changes {
                    guest.follow(host, net.now() + self.config.silence_timeout * 2, net);
                }
                dropped.iter().for_each(|&(peer, reason)| guest.remove(peer, reason, net));
                self.output.extend(std::iter::from_fn(|| guest.poll_output()));
                self.output
                    .extend(changes.then_some(Output::Event(LobbyEvent::HostChanged { host })));
                if changes && host == guest.own_id() {
                    let host = Host::inherit(
                        guest.inherited(),
                        &self.config,
                        in_match,
                        &mut self.rng,
                        net,
                    );
                    self.role = Role::Host(Box::new(host));
                    self.greet_in_room(true, net);
                }
            }
        }
    }

    /// The peers whose loss is the lobby's to notice: a guest's host or a host's guests, unless they share a
    /// view with us.
    fn watched(&self) -> PeerSet {
        let watched = match &self.role {
            Role::Joiner(_) | Role::Outside => PeerSet::EMPTY,
            Role::Guest(guest) => PeerSet::only(guest.lobby().host()),
            Role::Host(host) => host.lobby().peers().without(host.lobby().host()),
        };
        watched - self.running().map_or(PeerSet::EMPTY, |underway| underway.voters)
    }

    fn detect_losses(&mut self, net: &mut impl Dialer) {
        let is_follower = self.is_follower();
        // The others may be about to finish admitting a returning player, and to need its vote.
        let is_returning = is_follower && !self.config.profile.spectates;
        self.detector.timeout = self.config.silence_timeout * if is_returning { 3 } else { 2 } / 2;
        self.detector.observe(self.watched(), net);
        let unlinked = self.watched() - net.linked();
        let grace = if is_follower { HOST_CHANGE_TIME } else { Duration::ZERO };
        self.gives_up_at =
            (!unlinked.is_empty()).then(|| self.gives_up_at.unwrap_or(net.now() + grace));
        if self.gives_up_at.take_if(|at| net.now() >= *at).is_some() {
            unlinked
                .iter()
                .for_each(|peer| self.detector.accuse(net.now(), peer, DropReason::Left));
        }
        for (peer, reason) in self.detector.suspects(net.now(), Duration::ZERO) {
            self.on_lost(peer, reason, net);
        }
    }

    /// `linked` are the members to which there is a link.
    pub fn deadline(&self, linked: PeerSet) -> Option<Moment> {
        let own = match &self.role {
            Role::Joiner(joiner) => joiner.deadline(),
            Role::Guest(guest) => guest.deadline().filter(|_| self.running().is_none()),
            Role::Host(host) => host.deadline(),
            Role::Outside => None,
        };
        let unlinked = (!(self.watched() - linked).is_empty())
            .then(|| self.gives_up_at.unwrap_or(Moment::LONG_AGO));
        earliest([own, unlinked, self.detector.next_change(self.polled_at, Duration::ZERO)])
    }

    pub fn poll(&mut self, net: &mut impl Dialer) -> Result<(), JoinError> {
        self.polled_at = net.now();
        self.detect_losses(net);
        net.dial(Dial::SetSpectators(
            self.lobby().map_or(PeerSet::EMPTY, |it| it.peers() - it.players()),
        ));
        let is_running = self.running().is_some();
        match &mut self.role {
            Role::Joiner(joiner) => joiner.poll(net)?,
            Role::Guest(guest) if !is_running => guest.poll(net),
            Role::Host(host) => host.poll(net),
            Role::Guest(_) | Role::Outside => {}
        }
        Ok(())
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        let output = self.output.pop_front().or_else(|| match &mut self.role {
            Role::Joiner(_) | Role::Outside => None,
            Role::Guest(guest) => guest.poll_output(),
            Role::Host(host) => host.poll_output(),
        })?;
        match &output {
            Output::Load(setup) => {
                self.underway = Some(Underway::new((*setup.start).clone(), false, &[]));
            }
            Output::HostLost(reason) | Output::Removed(reason)
                if reason.is_involuntary() && self.pending_cancel.is_some() =>
            {
                return Some(Output::HostLostInMatch);
            }
            _ => {}
        }
        Some(output)
    }
}
