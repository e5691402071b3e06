//! One peer's whole protocol, with no I/O and no game: routes each input to the part that
//! decides on it, and carries the results between the parts.
//!
//! Hand it datagrams with [`Engine::receive`]. Then, after any other call, and at
//! [`Engine::deadline`], call [`Engine::poll`] and [`Engine::flush`].

use std::time::Duration;

use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;

use super::config::Settings;
use super::contest::{Contest, News};
use super::event::{Event, Events, LinkStats, Phase, SessionError, Stats};
use crate::codec::wire::Malformed;
use crate::game::{Checksum, DropReason};
use crate::ids::PeerId;
use crate::link::PublicKey;
use crate::lobby::{Destination, Lobby, LobbyError, LobbyEvent, Outcome, Role};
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

pub(crate) struct Engine {
    mesh: Mesh,
    /// Or why the session has ended.
    role: Result<Role, SessionError>,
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
        let Settings { lobby: terms, upload_limit } = settings;
        let mut rng = ChaCha20Rng::from_seed(seed);
        let mut mesh = Mesh::new(
            now,
            ChaCha20Rng::from_rng(&mut rng),
            &place.local,
            place.servers,
            upload_limit,
        );
        let (room_code, silence_timeout) = (opening.code().cloned(), terms.silence_timeout);
        let post = &mut Post { now, mesh: &mut mesh };
        let role = match opening {
            Opening::Host(_) => Role::host(terms, rng, post),
            Opening::Join(addresses) => {
                Role::join(terms, rng, Destination::Addresses(addresses), post)
            }
            Opening::JoinRoom(code) => Role::join(terms, rng, Destination::Room(code), post),
        };
        let events = Events::default();
        let mut engine = Self {
            mesh,
            role: Ok(role),
            contest: None,
            events,
            silence_timeout,
            upload_limit,
            room_code,
            plain: Vec::new(),
        };
        engine.open_room_if_host();
        engine
    }

    fn open_room_if_host(&mut self) {
        if let (Ok(role), Some(_)) = (&mut self.role, &self.room_code)
            && role.as_host().is_ok()
        {
            self.mesh.host_room(role.name().clone());
        }
    }

    pub fn receive(&mut self, now: Moment, from: Address, datagram: &[u8]) {
        if let Some(beat) = self.mesh.receive(now, from, datagram, &mut self.plain)
            && let Some(contest) = &mut self.contest
            && contest.on_beat(now, &beat).is_err()
        {
            let sender = Remote::Member(beat.from);
            self.on_nonsense(now, sender);
        }
        self.read_mesh(now);
    }

    fn read_mesh(&mut self, now: Moment) {
        while let Some(event) = self.mesh.poll_event() {
            let event = match (event, self.role(now)) {
                (_, None) => continue,
                (event @ MeshEvent::Network(_), _) => Ok(Some(event)),
                (event, Some((role, mut post))) => role.intercept(event, &mut post),
            };
            match event {
                Ok(Some(event)) => self.on_mesh_event(now, event),
                Ok(None) => {}
                Err(refusal) => self.end(now, refusal.into()),
            }
            self.read_parts(now);
        }
    }

    fn on_mesh_event(&mut self, now: Moment, event: MeshEvent) {
        match event {
            MeshEvent::Network(event) => self.events.push(Event::Network(event)),
            MeshEvent::Message(from, message) => self
                .on_message(now, from, &message)
                .unwrap_or_else(|Malformed| self.on_nonsense(now, from)),
            MeshEvent::Lost(from, Loss::Nonsense) => self.on_nonsense(now, from),
            MeshEvent::Lost(Remote::Member(peer), _) => {
                match self.contest.as_mut().filter(|contest| contest.governs(peer)) {
                    Some(contest) => contest.on_goodbye(peer),
                    None => self.put_out(now, peer, DropReason::Left),
                }
            }
            _ => {}
        }
    }

    fn on_message(&mut self, now: Moment, from: Remote, message: &[u8]) -> Result<(), Malformed> {
        let post = &mut Post { now, mesh: &mut self.mesh };
        match (Topic::read(message)?, from) {
            ((Topic::Lobby, body), _) => {
                self.role.as_mut().map_or(Ok(()), |role| role.on_message(from, body, post))
            }
            ((topic, body), Remote::Member(peer)) => self
                .contest
                .as_mut()
                .map_or(Ok(()), |contest| contest.on_message(peer, topic, body, post)),
            (_, Remote::Stranger(_)) => Err(Malformed),
        }
    }

    fn on_nonsense(&mut self, now: Moment, from: Remote) {
        match from {
            Remote::Member(peer) => self.put_out(now, peer, DropReason::ProtocolViolation),
            stranger => self.mesh.close(now, stranger),
        }
    }

    /// Has `peer` put out of the session: by a view in a match, and by the lobby otherwise.
    pub fn put_out(&mut self, now: Moment, peer: PeerId, reason: DropReason) {
        if let Some(contest) = self.contest.as_mut().filter(|contest| contest.governs(peer)) {
            contest.on_departure(peer, reason);
        } else if let Some((role, mut post)) = self.role(now) {
            role.on_lost(peer, reason, &mut post);
        }
    }

    /// Carries out what the lobby and the match have come to, and what follows from that.
    fn read_parts(&mut self, now: Moment) {
        loop {
            if let Some(outcome) = self.role.as_mut().ok().and_then(Role::poll_outcome) {
                self.on_outcome(now, outcome);
            } else if let Some(news) = self.contest.as_mut().and_then(Contest::poll_news) {
                self.on_news(now, news);
            } else {
                return;
            }
        }
    }

    fn on_outcome(&mut self, now: Moment, outcome: Outcome) {
        match outcome {
            Outcome::Event(event) => {
                match (&event, &mut self.contest) {
                    (&LobbyEvent::Departed { peer, reason }, Some(contest)) => {
                        contest.on_departure(peer, reason)
                    }
                    (LobbyEvent::HostChanged { .. }, _) => self.open_room_if_host(),
                    _ => {}
                }
                self.events.push(Event::Lobby(event));
            }
            Outcome::Load(setup) => {
                // A host that has given up waiting for our last checksum may be in a new match already.
                self.close_contest(None);
                self.contest =
                    Some(Contest::new(now, &setup, self.silence_timeout, self.upload_limit));
                self.events.push(Event::Loading(setup));
            }
            Outcome::Go { countdown, need } => {
                if self.contest(now).is_some_and(|(contest, mut post)| {
                    contest.go(countdown, need, &mut post).is_err()
                }) {
                    self.end(now, SessionError::HostLost(DropReason::ProtocolViolation));
                }
            }
            Outcome::Cancel(peer, reason) if self.phase() == Phase::Loading => {
                self.close_contest(Some(Event::Aborted { peer, reason }))
            }
            Outcome::Cancel(..) => {}
            Outcome::Removed(reason) => self.end(now, SessionError::Removed(reason)),
            Outcome::HostLost(reason) => self.end(now, SessionError::HostLost(reason)),
        }
    }

    fn on_news(&mut self, now: Moment, news: News) {
        let Some((role, mut post)) = self.role(now) else { return };
        match news {
            News::Event(event) => self.events.push(event),
            News::Started => {
                role.on_match_started();
                self.events.push(Event::Started);
            }
            News::Dropped(dropped, host) => role.on_view(&dropped, host, &mut post),
            News::Removed(reason) => self.end(now, SessionError::Removed(reason)),
            News::Abandoned => self.end(now, SessionError::Isolated),
            News::Over(finished) => self.close_contest(Some(Event::Finished(finished))),
        }
    }

    fn close_contest(&mut self, event: Option<Event>) {
        if let (Some(_), Ok(role)) = (self.contest.take(), &mut self.role) {
            role.on_match_over();
        }
        event.into_iter().for_each(|event| self.events.push(event));
    }

    pub fn end(&mut self, now: Moment, why: SessionError) {
        if self.role.is_err() {
            return;
        }
        if let Some(contest) = self.contest.take() {
            let reason =
                if let SessionError::Removed(reason) = why { reason } else { DropReason::Left };
            contest.leave(reason, &mut Post { now, mesh: &mut self.mesh });
        }
        self.role = Err(why.clone());
        self.mesh.close_all(now);
        self.events.push(Event::Ended(why));
    }

    /// Does whatever is due.
    pub fn poll(&mut self, now: Moment) {
        self.read_parts(now);
        if let Some(Err(refusal)) = self.role(now).map(|(role, mut post)| role.poll(&mut post)) {
            self.end(now, refusal.into());
        }
        self.read_parts(now);
        if let Some((contest, mut post)) = self.contest(now) {
            contest.poll(&mut post);
        }
        self.read_parts(now);
        self.mesh.on_timeout(now);
        self.read_mesh(now);
    }

    pub fn deadline(&self) -> Option<Moment> {
        let lobby = self.role.as_ref().ok().and_then(|role| role.deadline(&self.mesh));
        earliest([lobby, self.mesh.deadline(), self.contest.as_ref().and_then(Contest::deadline)])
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

    pub(super) fn role(&mut self, now: Moment) -> Option<(&mut Role, Post<'_>)> {
        Some((self.role.as_mut().ok()?, Post { now, mesh: &mut self.mesh }))
    }

    pub(super) fn contest(&mut self, now: Moment) -> Option<(&mut Contest, Post<'_>)> {
        Some((self.contest.as_mut()?, Post { now, mesh: &mut self.mesh }))
    }

    pub fn on_loaded(&mut self, now: Moment, state: Checksum) -> Result<(), SessionError> {
        let role = self.role.as_mut().map_err(|why| why.clone())?;
        let contest = self.contest.as_mut().ok_or(LobbyError::NotLoading)?;
        let need = contest.on_loaded(now, state, &self.mesh).ok_or(LobbyError::NotLoading)?;
        role.on_loaded(contest.round(), need, &mut Post { now, mesh: &mut self.mesh });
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
        self.role.is_err() && !self.mesh.has_links()
    }

    pub fn check_alive(&self) -> Result<(), SessionError> {
        self.role.as_ref().map(drop).map_err(Clone::clone)
    }

    pub fn phase(&self) -> Phase {
        match (&self.role, &self.contest) {
            (Err(_), _) => Phase::Ended,
            (_, Some(contest)) => contest.phase(),
            (Ok(role), None) => role.lobby().map_or(Phase::Joining, |_| Phase::Lobby),
        }
    }

    pub fn lobby(&self) -> Option<&Lobby> {
        self.role.as_ref().ok()?.lobby()
    }

    pub fn own_id(&self) -> Option<PeerId> {
        self.role.as_ref().ok()?.own_id()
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
            awaited: contest.awaited(now),
            links,
        }
    }
}
