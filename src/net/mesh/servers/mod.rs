//! The STUN and TURN servers that the user has named, and the candidates that they give us.
//!
//! They are spoken to on the socket that carries the match, since a NAT's mapping belongs to its
//! socket.

mod binding;
pub(crate) mod channels;
pub(crate) mod stun;
pub(crate) mod turn;

use std::net::SocketAddr;
use std::time::Duration;

use binding::BindingClient;
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use turn::{Allocation, Credentials, Turn};

use super::address::{Address, Candidate, MAX_CANDIDATES};
use super::diagnosis::{Mapping, NetworkEvent, Relay, Situation};
use super::send_queue::Datagram;
use crate::time::{Moment, earliest, millis};

/// Long enough for three tries at each server. Whatever comes later is passed on when it does.
const GATHERING: Duration = millis(2000);
/// After four tries.
const REPORT_SILENCE: Duration = millis(5000);
const MAX_LOCAL_CANDIDATES: usize = MAX_CANDIDATES / 2;

/// The servers to use. The default is none.
#[derive(Clone, Debug, Default)]
pub(crate) struct ServerList {
    pub stun: Vec<SocketAddr>,
    pub turn: Option<(SocketAddr, Credentials)>,
}

pub(super) struct Servers {
    local: Vec<Address>,
    bindings: Vec<BindingClient>,
    turn: Option<Turn>,
    started: Moment,
    pub heard_at: Option<Moment>,
    /// A server has seen us at a new IP address.
    moved: bool,
    silence_reported: bool,
    reported_allocation: Allocation,
    /// Requests that wait for the next flush.
    queue: Vec<(SocketAddr, Vec<u8>)>,
    scratch: Vec<u8>,
    rng: ChaCha20Rng,
}

impl Servers {
    pub fn new(now: Moment, local: &[Address], list: ServerList, mut rng: ChaCha20Rng) -> Self {
        // A TURN server answers plain STUN too.
        let mut stun = list.stun;
        stun.extend(list.turn.as_ref().map(|&(server, _)| server));
        stun.sort_unstable();
        stun.dedup();
        let bindings = stun.into_iter().map(|server| BindingClient::new(now, server, &mut rng));
        Self {
            local: local.iter().copied().take(MAX_LOCAL_CANDIDATES).collect(),
            bindings: bindings.collect(),
            turn: list.turn.map(|(server, credentials)| {
                Turn::new(now, server, credentials, ChaCha20Rng::from_rng(&mut rng))
            }),
            started: now,
            heard_at: None,
            moved: false,
            silence_reported: false,
            reported_allocation: Allocation::Pending,
            queue: Vec::new(),
            scratch: Vec::new(),
            rng,
        }
    }

    fn allocation(&self) -> Option<Allocation> {
        self.turn.as_ref().map(Turn::allocation)
    }

    fn mapped(&self) -> impl Iterator<Item = SocketAddr> + Clone {
        self.bindings.iter().filter_map(|binding| binding.mapped)
    }

    pub fn candidates(&self) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        if let Some(Allocation::Ready(relayed)) = self.allocation() {
            candidates.push(Candidate { address: relayed.into(), relayed: true });
        }
        let addresses = self.local.iter().copied().chain(self.mapped().map(Address::from));
        for candidate in addresses.map(Candidate::direct) {
            if !candidates.contains(&candidate) && candidates.len() < MAX_CANDIDATES {
                candidates.push(candidate);
            }
        }
        candidates
    }

    /// When our candidates are as complete as is worth waiting for.
    pub fn gathered_at(&self) -> Moment {
        let complete = self.mapped().count() == self.bindings.len()
            && self.allocation() != Some(Allocation::Pending);
        if complete { self.started } else { self.started + GATHERING }
    }

    pub fn situation(&self) -> Situation {
        let v4 = self.mapped().filter(SocketAddr::is_ipv4);
        let is_local = |mapped: SocketAddr| self.local.contains(&mapped.into());
        let keeps_port = |mapped: SocketAddr| {
            self.local.iter().filter_map(Address::as_udp).any(|local| local.port() == mapped.port())
        };
        let mapping = match v4.clone().next().or(self.mapped().next()) {
            // WebRTC asks the servers itself, and does not say what they have shown.
            None if self.local.iter().any(|local| local.as_opaque().is_some()) => Mapping::Stable,
            None if self.bindings.is_empty() => Mapping::Unknown,
            None => Mapping::NoAnswer,
            Some(first) if is_local(first) => Mapping::Open,
            Some(first) if v4.clone().any(|other| other != first) => Mapping::Symmetric,
            Some(first) if keeps_port(first) || v4.count() > 1 => Mapping::Stable,
            Some(_) => Mapping::ChangesPort,
        };
        let relay = match self.allocation() {
            None => Relay::None,
            Some(Allocation::Ready(_)) => Relay::Ready,
            Some(Allocation::WrongCredentials) => Relay::WrongCredentials,
            Some(Allocation::Pending | Allocation::Failed(_)) => Relay::Unavailable,
        };
        Situation { mapping, relay }
    }

    pub fn take_moved(&mut self) -> bool {
        std::mem::take(&mut self.moved)
    }

    /// Checks our address at once, since a link has gone quiet.
    pub fn hurry(&mut self, now: Moment) {
        self.bindings.iter_mut().for_each(|binding| binding.hurry(now, &mut self.rng));
    }

    /// Whether a datagram is for this module: from one of its servers, and STUN or ChannelData.
    pub fn claims(&self, from: Address, datagram: &[u8]) -> bool {
        matches!(datagram.first(), Some(0..=3 | 64..=79))
            && self.bindings.iter().any(|binding| Address::from(binding.server) == from)
    }

    /// If the datagram relays one from a peer, returns the peer and appends the payload.
    pub fn on_datagram(
        &mut self,
        now: Moment,
        from: Address,
        datagram: &[u8],
        payload: &mut Vec<u8>,
    ) -> Option<SocketAddr> {
        let binding = self.bindings.iter_mut().find(|to| Address::from(to.server) == from)?;
        let (before, answered) = (binding.mapped, binding.on_datagram(datagram));
        if answered {
            self.heard_at = Some(now);
        }
        self.moved |= before.zip(binding.mapped).is_some_and(|(old, new)| old.ip() != new.ip());
        let turn = self.turn.as_mut().filter(|turn| turn.server == binding.server)?;
        if before.is_some() && before != binding.mapped {
            turn.reallocate(now);
        }
        if answered { None } else { turn.on_datagram(now, datagram, payload) }
    }

    pub fn deadline(&self) -> Option<Moment> {
        let silence = (!self.silence_reported && !self.bindings.is_empty())
            .then_some(self.started + REPORT_SILENCE);
        let bindings = self.bindings.iter().map(|binding| Some(binding.deadline()));
        earliest(bindings.chain([silence, self.turn.as_ref().and_then(Turn::deadline)]))
    }

    pub fn on_timeout(&mut self, now: Moment, mut report: impl FnMut(NetworkEvent)) {
        for binding in &mut self.bindings {
            self.queue
                .extend(binding.poll(now, &mut self.rng).map(|bytes| (binding.server, bytes)));
        }
        if now >= self.started + REPORT_SILENCE
            && !std::mem::replace(&mut self.silence_reported, true)
        {
            for binding in self.bindings.iter().filter(|binding| binding.mapped.is_none()) {
                report(NetworkEvent::ServerSilent { server: binding.server });
            }
        }
        let Some(turn) = &mut self.turn else { return };
        let server = turn.server;
        turn.poll(now, |bytes| self.queue.push((server, bytes.to_vec())));
        match turn.allocation() {
            same if same == std::mem::replace(&mut self.reported_allocation, same) => {}
            Allocation::WrongCredentials => report(NetworkEvent::TurnCredentials { server }),
            Allocation::Failed(Some(code)) => report(NetworkEvent::TurnRefused { server, code }),
            _ => {}
        }
    }

    /// Sends `payload` to `peer` through our allocation, if there is a way.
    pub fn relay(
        &mut self,
        now: Moment,
        peer: SocketAddr,
        payload: &[u8],
        mut send: impl FnMut(Datagram<'_>),
    ) {
        self.scratch.clear();
        if let Some(turn) = &mut self.turn
            && turn.wrap(now, peer, payload, &mut self.scratch).is_some()
        {
            send(Datagram { to: turn.server.into(), bytes: &self.scratch, hop_limit: None });
        }
    }

    pub fn flush(&mut self, mut send: impl FnMut(Datagram<'_>)) {
        for (server, bytes) in self.queue.drain(..) {
            send(Datagram { to: server.into(), bytes: &bytes, hop_limit: None });
        }
    }

    /// Gives the allocation back, and speaks to no server again.
    pub fn shut_down(&mut self, now: Moment) {
        self.bindings.clear();
        let release = self.turn.take().and_then(|turn| Some((turn.server, turn.release(now)?)));
        self.queue.extend(release);
    }
}
