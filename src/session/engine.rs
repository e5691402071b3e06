//! One peer's whole protocol, with no I/O and no game: routes each input to the part that
//! decides on it, and carries the results between the parts.
//!
//! Hand it datagrams with [`Engine::receive`]. Then, after any other call, and at
//! [`Engine::deadline`], call [`Engine::poll`] and [`Engine::flush`].

use std::time::Duration;

use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;

use super::config::Settings;
use super::contest::Contest;
use super::event::{Event, Events, LinkStats, Phase, SessionError, Stats};
use crate::codec::wire::Malformed;
use crate::game::{Checksum, DropReason};
use crate::ids::PeerId;
use crate::link::PublicKey;
use crate::lobby::{Guest, Host, Joiner, Lobby, LobbyError, LobbyEvent, Outcome};
use crate::mesh::{Address, Datagram, Loss, Mesh, MeshEvent, Remote, RoomCode, ServerList};
use crate::post::{Post, Topic};
use crate::time::{Moment, earliest};

/// How a session begins. Entering a room is the driver's part.
pub(crate) enum Opening {
    Host(Option<RoomCode>),
    /// The addresses are all the same host's, and at least one.
    Join(Vec<Address>),
    JoinRoom(RoomCode),
}

impl Opening {
    pub fn code(&self) -> Option<&RoomCode> {
        match self {
            Self::Host(code) => code.as_ref(),
            Self::JoinRoom(code) => Some(code),
            Self::Join(_) => None,
        }
    }
}

/// Where on the network a session is.
#[derive(Default)]
pub(crate) struct Place {
    /// The addresses of its own socket.
    pub local: Vec<Address>,
    pub servers: ServerList,
}

pub(super) enum Role {
    Joiner(Box<Joiner>),
    Guest(Box<Guest>),
    Host(Box<Host>),
    Ended(SessionError),
}

pub(crate) struct Engine {
    mesh: Mesh,
    role: Role,
    contest: Option<Contest>,
    events: Events,
    silence_timeout: Duration,
    upload_limit: Option<u32>,
    room_code: Option<RoomCode>,
    plain: Vec<u8>,
}

impl Engine {
    /// `seed` is the source of all keys, so on a real network it must be secret.
    pub fn new(
        now: Moment,
        seed: [u8; 32],
        settings: Settings,
        place: Place,
        opening: Opening,
    ) -> Self {
        let mut rng = ChaCha20Rng::from_seed(seed);
        let mut mesh = Mesh::new(
            now,
            ChaCha20Rng::from_rng(&mut rng),
            &place.local,
            place.servers,
            settings.upload_limit,
        );
        let room_code = opening.code().cloned();
        let role = match opening {
            Opening::Host(code) => {
                if code.is_some() {
                    mesh.host_room(settings.profile.name.clone());
                }
                let host = Host::new(settings.profile, settings.policy, rng);
                mesh.set_own_id(host.lobby().host());
                Role::Host(Box::new(host))
            }
            Opening::JoinRoom(code) => {
                let post = &mut Post { now, mesh: &mut mesh };
                Role::Joiner(Box::new(Joiner::in_room(
                    settings.profile,
                    code,
                    settings.host_key,
                    settings.connect_timeout,
                    post,
                )))
            }
            Opening::Join(addresses) => {
                let post = &mut Post { now, mesh: &mut mesh };
                Role::Joiner(Box::new(Joiner::new(
                    settings.profile,
                    &addresses,
                    settings.host_key,
                    settings.connect_timeout,
                    post,
                )))
            }
        };
        Self {
            mesh,
            role,
            contest: None,
            events: Events::default(),
            silence_timeout: settings.silence_timeout,
            upload_limit: settings.upload_limit,
            room_code,
            plain: Vec::new(),
        }
    }

    pub fn receive(&mut self, now: Moment, from: Address, datagram: &[u8]) {
        if let Some(beat) = self.mesh.receive(now, from, datagram, &mut self.plain)
            && let Some(contest) = &mut self.contest
            && contest.on_beat(now, &beat).is_err()
        {
            let sender = beat.from;
            self.on_gone(now, sender, DropReason::ProtocolViolation);
        }
        self.read_mesh(now);
    }

    fn read_mesh(&mut self, now: Moment) {
        while let Some(event) = self.mesh.poll_event() {
            match (&mut self.role, event) {
                (_, MeshEvent::Network(event)) => self.events.push(Event::Network(event)),
                (Role::Joiner(joiner), event) => {
                    match joiner.on_event(event, &mut Post { now, mesh: &mut self.mesh }) {
                        Ok(Some(guest)) => self.role = Role::Guest(Box::new(guest)),
                        Ok(None) => {}
                        Err(error) => self.end(now, error.into()),
                    }
                }
                (_, MeshEvent::Message(from, message)) => {
                    match (self.on_message(now, from, &message), from) {
                        (Ok(()), _) => {}
                        (Err(Malformed), Remote::Member(peer)) => {
                            self.on_gone(now, peer, DropReason::ProtocolViolation)
                        }
                        (Err(Malformed), stranger) => self.mesh.close(now, stranger),
                    }
                }
                (_, MeshEvent::Lost(Remote::Member(peer), Loss::Nonsense)) => {
                    self.on_gone(now, peer, DropReason::ProtocolViolation)
                }
                (_, MeshEvent::Lost(Remote::Member(peer), _)) => {
                    self.on_gone(now, peer, DropReason::Left)
                }
                _ => {}
            }
            self.read_lobby(now);
        }
    }

    fn on_message(&mut self, now: Moment, from: Remote, message: &[u8]) -> Result<(), Malformed> {
        let post = &mut Post { now, mesh: &mut self.mesh };
        match (Topic::read(message)?, from, &mut self.role) {
            ((Topic::Lobby, body), _, Role::Host(host)) => host.on_message(from, body, post),
            ((Topic::Lobby, body), _, Role::Guest(guest)) => guest.on_message(from, body, post),
            ((topic, body), Remote::Member(peer), _) => self
                .contest
                .as_mut()
                .map_or(Ok(()), |contest| contest.on_message(peer, topic, body, post)),
            (_, Remote::Stranger(_), _) => Err(Malformed),
        }
    }

    fn read_lobby(&mut self, now: Moment) {
        loop {
            let outcome = match &mut self.role {
                Role::Host(host) => host.poll_outcome(),
                Role::Guest(guest) => guest.poll_outcome(),
                Role::Joiner(_) | Role::Ended(_) => None,
            };
            match outcome {
                Some(outcome) => self.on_outcome(now, outcome),
                None => return,
            }
        }
    }

    fn on_outcome(&mut self, now: Moment, outcome: Outcome) {
        let host = self.lobby().map(Lobby::host).unwrap_or_default();
        match outcome {
            Outcome::Event(event @ LobbyEvent::Departed { peer, reason }) => {
                self.events.push(Event::Lobby(event));
                self.leave_contest_without(peer, reason);
            }
            Outcome::Event(event) => self.events.push(Event::Lobby(event)),
            Outcome::Load(setup) => {
                self.contest = Some(Contest::new(now, &setup, self.upload_limit));
                self.events.push(Event::Loading(setup));
            }
            Outcome::Go { first_tick_at, need } => {
                match self.contest.as_mut().map(|contest| contest.go(first_tick_at, need)) {
                    Some(Ok(())) => self.events.push(Event::Started),
                    _ => self.end(now, SessionError::HostLost(DropReason::ProtocolViolation)),
                }
            }
            Outcome::Cancel => {
                self.close_contest(Event::Aborted { peer: host, reason: DropReason::LoadTimeout })
            }
            Outcome::Removed(reason) => self.end(now, SessionError::Removed(reason)),
        }
    }

    /// Our own link to `peer` has failed.
    fn on_gone(&mut self, now: Moment, peer: PeerId, reason: DropReason) {
        let post = &mut Post { now, mesh: &mut self.mesh };
        match &mut self.role {
            Role::Host(host) => drop(host.remove(peer, reason, post)),
            Role::Guest(guest) if guest.lobby().host() == peer => {
                // A host that leaves right after the last tick takes nothing from the result.
                self.leave_contest_without(peer, reason);
                if let Some(finished) = self.contest.as_ref().and_then(Contest::result) {
                    self.close_contest(Event::Finished(finished));
                }
                self.end(now, SessionError::HostLost(reason));
            }
            Role::Guest(_) => {
                post.close(Remote::Member(peer));
                // Before the start, only the host's word counts.
                if self.phase() != Phase::Loading {
                    self.leave_contest_without(peer, reason);
                }
            }
            Role::Joiner(_) | Role::Ended(_) => {}
        }
    }

    fn leave_contest_without(&mut self, peer: PeerId, reason: DropReason) {
        if self.contest.as_mut().is_some_and(|contest| !contest.on_departure(peer, reason)) {
            self.close_contest(Event::Aborted { peer, reason });
        }
    }

    fn close_contest(&mut self, event: Event) {
        self.contest = None;
        self.events.push(event);
        if let Role::Host(host) = &mut self.role {
            host.reopen();
        }
    }

    fn poll_contest(&mut self, now: Moment) {
        let post = &mut Post { now, mesh: &mut self.mesh };
        if let Some(finished) =
            self.contest.as_mut().and_then(|contest| contest.poll(post, &mut self.events))
        {
            self.close_contest(Event::Finished(finished));
        }
    }

    pub fn end(&mut self, now: Moment, why: SessionError) {
        if !matches!(self.role, Role::Ended(_)) {
            self.role = Role::Ended(why.clone());
            self.contest = None;
            self.mesh.close_all(now);
            self.events.push(Event::Ended(why));
        }
    }

    /// Does whatever is due.
    pub fn poll(&mut self, now: Moment) {
        while let Some((peer, _)) = self.first_silence_timeout().filter(|&(_, at)| now >= at) {
            self.on_gone(now, peer, DropReason::Silent);
            self.mesh.close(now, Remote::Member(peer));
        }
        let post = &mut Post { now, mesh: &mut self.mesh };
        match &mut self.role {
            Role::Joiner(joiner) => {
                if let Err(error) = joiner.poll(post) {
                    self.end(now, error.into());
                }
            }
            Role::Guest(guest) => guest.poll(post),
            Role::Host(host) => host.poll(post),
            Role::Ended(_) => {}
        }
        self.read_lobby(now);
        self.poll_contest(now);
        self.mesh.on_timeout(now);
        self.read_mesh(now);
    }

    fn first_silence_timeout(&self) -> Option<(PeerId, Moment)> {
        let (peer, since) = self.mesh.silences().min_by_key(|&(_, since)| since)?;
        Some((peer, since + self.silence_timeout))
    }

    pub fn deadline(&self) -> Option<Moment> {
        let lobby = match &self.role {
            Role::Joiner(joiner) => joiner.deadline(),
            Role::Host(host) => host.deadline(),
            Role::Guest(_) | Role::Ended(_) => None,
        };
        let silence = self.first_silence_timeout().map(|(_, at)| at);
        earliest([
            lobby,
            silence,
            self.mesh.deadline(),
            self.contest.as_ref().and_then(Contest::deadline),
        ])
    }

    pub fn flush(&mut self, now: Moment, send: impl FnMut(Datagram<'_>)) {
        self.mesh.flush(now, send);
    }

    #[cfg(any(feature = "rooms", feature = "sim"))]
    pub fn room(&mut self) -> &mut crate::mesh::Room {
        self.mesh.room()
    }

    #[cfg(any(feature = "rooms", feature = "sim"))]
    pub fn on_room(&mut self, now: Moment, input: crate::mesh::RoomInput) {
        self.mesh.on_room(now, input);
    }

    pub fn room_code(&self) -> Option<RoomCode> {
        self.room_code.clone()
    }

    /// Lends the lobby's side of this peer, whatever the phase.
    pub(super) fn role(&mut self, now: Moment) -> (&mut Role, Post<'_>) {
        (&mut self.role, Post { now, mesh: &mut self.mesh })
    }

    pub(super) fn contest(&mut self, now: Moment) -> Option<(&mut Contest, Post<'_>)> {
        Some((self.contest.as_mut()?, Post { now, mesh: &mut self.mesh }))
    }

    pub fn on_loaded(&mut self, now: Moment, state: Checksum) -> Result<(), LobbyError> {
        let contest = self.contest.as_mut().ok_or(LobbyError::NotLoading)?;
        let need = contest.on_loaded(now, state, &self.mesh).ok_or(LobbyError::NotLoading)?;
        match &mut self.role {
            Role::Host(host) => host.on_loaded(host.lobby().host(), need),
            Role::Guest(guest) => {
                guest.on_loaded(contest.round(), need, &mut Post { now, mesh: &mut self.mesh })
            }
            Role::Joiner(_) | Role::Ended(_) => {}
        }
        Ok(())
    }

    pub(super) fn events(&mut self) -> &mut Events {
        &mut self.events
    }

    /// Whether the game has a tick to run or an event to read, or nothing more to wait for.
    pub fn needs_the_game(&self) -> bool {
        let has_tick = self.contest.as_ref().is_some_and(|contest| contest.scheduler().has_tick());
        has_tick || self.events.is_news() || self.is_drained()
    }

    /// Whether the session has ended and its goodbyes are said.
    pub fn is_drained(&self) -> bool {
        matches!(self.role, Role::Ended(_)) && !self.mesh.has_links()
    }

    pub fn check_alive(&self) -> Result<(), SessionError> {
        if let Role::Ended(why) = &self.role { Err(why.clone()) } else { Ok(()) }
    }

    pub fn phase(&self) -> Phase {
        match (&self.role, &self.contest) {
            (Role::Joiner(_), _) => Phase::Joining,
            (Role::Ended(_), _) => Phase::Ended,
            (_, Some(contest)) => contest.phase(),
            (_, None) => Phase::Lobby,
        }
    }

    pub fn lobby(&self) -> Option<&Lobby> {
        match &self.role {
            Role::Host(host) => Some(host.lobby()),
            Role::Guest(guest) => Some(guest.lobby()),
            Role::Joiner(_) | Role::Ended(_) => None,
        }
    }

    pub fn own_id(&self) -> Option<PeerId> {
        match &self.role {
            Role::Guest(guest) => Some(guest.own_id()),
            _ => self.lobby().map(Lobby::host),
        }
    }

    pub fn public_key(&self) -> PublicKey {
        self.mesh.key()
    }

    pub fn stats(&self, now: Moment) -> Stats {
        let link = |peer| {
            let (link, route) = (self.mesh.link(Remote::Member(peer))?, self.mesh.route(peer)?);
            let (round_trip, jitter) = (link.timing().round_trip(), link.timing().jitter());
            Some(LinkStats {
                peer,
                route,
                round_trip,
                jitter,
                loss: link.loss_per_mille() as f32 / 1000.0,
            })
        };
        let links = self.mesh.linked().iter().filter_map(link).collect();
        let Some(contest) = &self.contest else { return Stats { links, ..Stats::default() } };
        let scheduler = contest.scheduler();
        Stats {
            tick: scheduler.last_run(),
            turn: scheduler.turn(),
            turn_length: scheduler.delay() / 2,
            checksum: contest.checksum(),
            awaited: scheduler.awaited(now),
            links,
        }
    }
}
