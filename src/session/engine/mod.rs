//! One peer's whole protocol, with no I/O and no game. It routes each input to the part that decides on it,
//! and `outputs` carries the results between the parts.
//!
//! Hand it datagrams with [`Engine::receive`]. Then, after any other call, and at either of its deadlines,
//! call [`Engine::poll`] and [`Mesh::flush`].

mod outputs;

use std::collections::VecDeque;
use std::time::Duration;

use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;

use super::config::{Limits, Settings};
use super::current_match::Match;
use super::event::{Event, Events, LinkStats, Phase, SessionError, Stats};
use super::job::BackgroundJob;
use super::messages;
use super::player::PlayerMatch;
use super::request::TickBuffers;
use crate::codec::wire::Malformed;
use crate::codec::{self};
use crate::game::{Checksum, DropReason};
use crate::ids::PeerId;
use crate::lobby::{Destination, Lobby, LobbyRole, SavedMatch};
use crate::net::{
    Address, Buffers, HostName, KeyPair, Links, Loss, Mesh, MeshEvent, Net, NetworkSetup, Remote,
    RoomCode, Topic,
};
use crate::sync::{Files, FinishedMatch, Rejoin, Resumption, Ticket};
use crate::time::{Moment, earliest};
use crate::verify::SignatureCollector;

/// Whatever an input packet with nothing else in it may lead to can wait this long.
const LONGEST_POLL_DELAY: Duration = Duration::from_millis(50);

/// How a session begins. Entering a room is the driver's part.
pub(crate) enum Opening {
    Host(Option<RoomCode>),
    /// The addresses are all the same host's, and at least one.
    Join(Vec<Address>),
    JoinName(HostName),
    JoinRoom(RoomCode),
    Rejoin(Ticket),
}

impl Opening {
    pub fn code(&self) -> Option<RoomCode> {
        match self {
            Self::Host(code) => code.clone(),
            Self::JoinRoom(code) => Some(code.clone()),
            Self::Join(_) | Self::JoinName(_) => None,
            Self::Rejoin(ticket) => ticket.room_code(),
        }
    }
}

pub(crate) struct Engine {
    pub mesh: Mesh,
    /// Or why the session has ended. A spectator may watch a match to its end after that.
    role: Result<LobbyRole, SessionError>,
    rejoin: Rejoin,
    pub(super) current: Option<Match>,
    last_match: Option<FinishedMatch>,
    /// For the match that we play, and a moment beyond its end.
    signatures: Option<SignatureCollector>,
    pub(super) files: Files,
    resumption: Resumption,
    pub(super) jobs: VecDeque<BackgroundJob>,
    /// How many replays have been begun and not written to their end.
    pub(super) recordings: usize,
    pub(super) events: Events,
    limits: Limits,
    pub(super) game_version: String,
    pub(super) room_code: Option<RoomCode>,
    buffers: Buffers,
}

impl Engine {
    /// `seed` is the source of all keys, so on a real network it must be secret.
    pub fn new(
        now: Moment,
        seed: [u8; 32],
        settings: Settings,
        setup: NetworkSetup,
        opening: Opening,
    ) -> Self {
        let Settings { lobby: config, limits, seats, save } = settings;
        let mut rng = ChaCha20Rng::from_seed(seed);
        let key_pair = match &opening {
            Opening::Rejoin(ticket) => ticket.key_pair(),
            _ => KeyPair::generate(&mut rng),
        };
        let mut mesh = Mesh::new(
            now,
            ChaCha20Rng::from_rng(&mut rng),
            key_pair,
            setup,
            limits.upload_limit,
            seats,
        );
        let (room_code, game_version) =
            (opening.code(), config.profile.build.version.clone().into());
        let (mut role, mut rejoin) =
            (LobbyRole::new(config, rng), Rejoin::new(limits.rejoin_timeout));
        let net = &mut Net { now, mesh: &mut mesh };
        match opening {
            Opening::Host(_) => role.host(net),
            Opening::Join(addresses) => role.join(Destination::Addresses(addresses), net),
            Opening::JoinName(name) => role.join(Destination::Name(name), net),
            Opening::JoinRoom(code) => role.join(Destination::Room(code), net),
            Opening::Rejoin(ticket) => rejoin.start_with(&ticket, &role, now),
        }
        Self {
            mesh,
            role: Ok(role),
            rejoin,
            current: None,
            last_match: None,
            signatures: None,
            files: Files::default(),
            resumption: Resumption::new(save),
            jobs: VecDeque::new(),
            recordings: 0,
            events: Events::default(),
            limits,
            game_version,
            room_code,
            buffers: Buffers::default(),
        }
    }

    /// Returns whether the datagram may have brought something that cannot wait for the next tick.
    pub fn receive(&mut self, now: Moment, from: Address, datagram: &[u8]) -> bool {
        if let Some(packet) = self.mesh.receive(now, from, datagram, &mut self.buffers)
            && let Some(player) = self.current.as_mut().and_then(|current| current.player.as_mut())
        {
            match (
                player.scheduler.on_packet(now, packet.from, packet.bytes, packet.sent_at),
                packet.from,
            ) {
                (Ok(()), _) if packet.is_plain => return false,
                (Ok(()), _) => {}
                (Err(Malformed), sender) => self.on_malformed(now, sender.into()),
            }
        }
        self.read_mesh(now);
        true
    }

    /// Stands in for a poll, and returns whether that will do: a tick will fall due in a moment, and with it
    /// a poll, and nothing is left to report.
    pub fn try_skip_poll(&mut self, now: Moment) -> bool {
        let can_wait = |player: &&mut PlayerMatch| {
            player.scheduler.is_due_by(now + LONGEST_POLL_DELAY)
                && player.output.is_empty()
                && player.monitor.is_quiet()
        };
        self.playing().filter(can_wait).map(|player| player.scheduler.skip_poll(now)).is_some()
    }

    fn read_mesh(&mut self, now: Moment) {
        while let Some(event) = self.mesh.poll_event() {
            let (Ok(role), net) = (&mut self.role, &mut Net { now, mesh: &mut self.mesh }) else {
                continue;
            };
            match event {
                MeshEvent::Network(event) => self.events.push(Event::Network(event)),
                event if role.is_joining() => {
                    if let Err(refusal) = role.on_join_event(event, net) {
                        self.end(now, refusal.into());
                    }
                }
                event if self.rejoin.wants(&event) => self.rejoin.on_event(event, role, net),
                MeshEvent::Message(from, message) => self
                    .on_message(now, from, &message)
                    .unwrap_or_else(|Malformed| self.on_malformed(now, from)),
                MeshEvent::Lost(from, Loss::Nonsense) => self.on_malformed(now, from),
                MeshEvent::Lost(Remote::Member(peer), _) => match self.player_with_voter(peer) {
                    Some(player) => player.on_goodbye(now, peer),
                    None => {
                        _ = self.role(now).map(|(role, mut net)| role.on_goodbye(peer, &mut net))
                    }
                },
                _ => {}
            }
            self.read_outputs(now);
        }
    }

    fn on_message(&mut self, now: Moment, from: Remote, message: &[u8]) -> Result<(), Malformed> {
        let (Ok(role), net) = (&mut self.role, &mut Net { now, mesh: &mut self.mesh }) else {
            return Ok(());
        };
        let (topic, body) = Topic::read(message)?;
        let peer = match (topic, from) {
            (Topic::Lobby, _) => return role.on_message(from, body, net),
            (Topic::Rejoin, _) => return self.rejoin.on_message(from, body, role, net),
            (_, Remote::Member(peer)) => peer,
            (_, Remote::Stranger(_)) => return Err(Malformed),
        };
        if let Topic::Signatures(number) = topic {
            if let Some(collector) = self.signatures.as_mut().filter(|it| it.match_number == number)
            {
                collector.on_message(peer, body)?;
                self.rejoin.forfeited = collector.forfeited();
            }
            return Ok(());
        }
        let current = self
            .current
            .as_mut()
            .filter(|it| topic.match_number() == Some(it.setup.start.match_number));
        match (topic, current.zip(role.lobby())) {
            (_, Some((current, lobby))) => current.on_message(peer, topic, body, lobby, net)?,
            (Topic::Files, _) => self.files.on_message(peer, body, net)?,
            (Topic::Game, _) => {
                if let Some((from, message)) =
                    messages::receive(peer, body, role.lobby().zip(role.own_id()), net)?
                {
                    self.events.push(Event::Message { from, message });
                }
            }
            (Topic::Sync(_), _) => FinishedMatch::on_message(
                self.last_match.as_mut(),
                peer,
                topic,
                codec::decode_message(body)?,
                net,
            ),
            _ => {}
        }
        Ok(())
    }

    fn on_malformed(&mut self, now: Moment, from: Remote) {
        match from {
            Remote::Member(peer) => {
                tracing::warn!(%peer, "a member has broken the protocol");
                self.put_out(now, peer, DropReason::ProtocolViolation)
            }
            stranger => self.mesh.close(now, stranger),
        }
    }

    /// Our player, if it takes a view of its match to put `peer` out.
    fn player_with_voter(&mut self, peer: PeerId) -> Option<&mut PlayerMatch> {
        self.current.as_mut()?.player.as_deref_mut().filter(|player| player.has_voter(peer))
    }

    /// Has `peer` put out of the session: by a view in a match, and by the lobby otherwise.
    pub fn put_out(&mut self, now: Moment, peer: PeerId, reason: DropReason) {
        if let Some(player) = self.player_with_voter(peer) {
            player.on_departure(now, peer, reason);
        } else if let Some((role, mut net)) = self.role(now) {
            role.on_lost(peer, reason, &mut net);
        }
    }

    /// Does whatever is due.
    pub fn poll(&mut self, now: Moment) {
        self.read_outputs(now);
        if let Some(Err(refusal)) = self.role(now).map(|(role, mut net)| role.poll(&mut net)) {
            self.end(now, refusal.into());
        }
        if let Ok(role) = &self.role {
            let feed = self.current.as_ref().and_then(Match::feed_progress);
            self.rejoin.poll(feed, role, &mut Net { now, mesh: &mut self.mesh });
        }
        self.read_outputs(now);
        self.fetch_save();
        let net = &mut Net { now, mesh: &mut self.mesh };
        if let Some(current) = &mut self.current {
            current.unlinked = self.rejoin.unlinked();
            current.poll(net);
        }
        if let Some(lobby) = self.role.as_ref().ok().and_then(LobbyRole::lobby) {
            self.files.poll(
                lobby.files().iter().chain(lobby.saved_match().map(SavedMatch::file)),
                lobby.host(),
                net,
            );
        }
        self.read_outputs(now);
        self.mesh.on_timeout(now);
        self.read_mesh(now);
        self.hand_over_signatures_if_done(now);
    }

    /// Only a player of a match that has yet to start needs the save. Anybody else gets a snapshot.
    fn fetch_save(&mut self) {
        if let Ok(role) = &self.role
            && let Some((lobby, own_id)) = role.lobby().zip(role.own_id())
            && let Some(saved) = lobby.saved_match()
            && lobby.players().contains(own_id)
            && self.current.as_ref().is_none_or(Match::awaits_save)
            && let Some(file) =
                self.resumption.poll(saved.file(), self.current.is_some(), &mut self.files)
            && let Some(current) = &mut self.current
        {
            current.on_save_file(file);
        }
    }

    /// That of all but the match. A tick of the game does not move it.
    pub fn background_deadline(&self) -> Option<Moment> {
        let linked = self.mesh.members().map(|(peer, _)| peer).collect();
        let session = self
            .role
            .as_ref()
            .ok()
            .and_then(|role| earliest([role.deadline(linked), self.rejoin.deadline()]));
        let signatures = self.signatures.as_ref().and_then(SignatureCollector::deadline);
        earliest([session, signatures, self.mesh.deadline()])
    }

    pub fn match_deadline(&self) -> Option<Moment> {
        self.current.as_ref()?.deadline()
    }

    pub(super) fn role(&mut self, now: Moment) -> Option<(&mut LobbyRole, Net<'_>)> {
        Some((self.role.as_mut().ok()?, Net { now, mesh: &mut self.mesh }))
    }

    /// Calls `act` if there is a match.
    pub(super) fn in_match<T>(
        &mut self,
        now: Moment,
        act: impl FnOnce(&mut Match, &mut Net) -> T,
    ) -> Option<T> {
        Some(act(self.current.as_mut()?, &mut Net { now, mesh: &mut self.mesh }))
    }

    pub(super) fn playing(&mut self) -> Option<&mut PlayerMatch> {
        self.current.as_mut()?.playing_mut()
    }

    /// The game holds the match's first state.
    pub(super) fn on_loaded(&mut self, now: Moment, checksum: Checksum, buffers: &mut TickBuffers) {
        let net = &mut Net { now, mesh: &mut self.mesh };
        if let Some(current) = &mut self.current
            && let Some(need) = current.on_loaded(checksum, buffers, net)
            && let Ok(role) = &mut self.role
        {
            role.on_loaded(current.setup.start.match_number, need, net);
        }
    }

    pub fn ticket(&mut self, now: Moment) -> Option<Ticket> {
        self.rejoin.ticket(
            self.room_code.as_ref(),
            self.role.as_ref().ok()?,
            &Net { now, mesh: &mut self.mesh },
        )
    }

    /// Whether the game has a request to carry out or an event to read, or nothing more to wait for.
    pub fn needs_the_game(&self) -> bool {
        self.current.as_ref().is_some_and(Match::has_request)
            || self.events.is_news()
            || self.is_drained()
    }

    /// Whether the session has ended and its goodbyes are said.
    pub fn is_drained(&self) -> bool {
        self.check_alive().is_err() && self.mesh.is_drained()
    }

    pub fn check_alive(&self) -> Result<(), SessionError> {
        match (&self.role, &self.current) {
            (Err(why), None) => Err(why.clone()),
            _ => Ok(()),
        }
    }

    pub fn phase(&self) -> Phase {
        match (&self.role, &self.current) {
            (_, Some(current)) => current.phase(),
            (Err(_), None) => Phase::Ended,
            (Ok(role), None) => role.lobby().map_or(Phase::Joining, |_| Phase::Lobby),
        }
    }

    pub fn lobby(&self) -> Option<&Lobby> {
        self.role.as_ref().ok()?.lobby()
    }

    /// Whether joiners need a password. `None` unless this peer is the host.
    #[cfg(feature = "rooms")]
    pub fn hosts_with_password(&mut self) -> Option<bool> {
        Some(self.role.as_mut().ok()?.as_host().ok()?.has_password())
    }

    #[cfg(feature = "matchbox")]
    pub fn is_guest_of_a_star(&self) -> bool {
        self.lobby().and_then(Lobby::hub).is_some_and(|hub| Some(hub) != self.own_id())
    }

    pub fn own_id(&self) -> Option<PeerId> {
        self.role.as_ref().ok()?.own_id()
    }

    pub fn stats(&mut self, now: Moment) -> Stats {
        let net = Net { now, mesh: &mut self.mesh };
        let links = net.linked().iter().filter_map(|peer| LinkStats::of(peer, net.mesh)).collect();
        Stats {
            links,
            ..self.current.as_ref().map(|current| current.stats(&net)).unwrap_or_default()
        }
    }
}
