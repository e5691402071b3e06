//! The STUN and TURN servers that the user has named, the router's port mapping, and the
//! candidates that they give us.
//!
//! Over UDP they are spoken to on the socket that carries the match, since a NAT's mapping belongs
//! to its socket.

mod binding;
pub(crate) mod channels;
mod list;
mod race;
pub(crate) mod stun;
pub(crate) mod turn;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use binding::BindingClient;
pub(crate) use list::{Credentials, HostName, Location, Protocol, Server, ServerList};
use race::TurnRace;
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use turn::{Allocation, Refusal};

use super::address::{Address, Candidate, MAX_CANDIDATES};
use super::diagnosis::{Mapping, NetworkEvent, Relay, Situation};
use super::io_request::{IoReply, IoRequest};
use super::send_queue::Datagram;
use crate::time::{Moment, earliest, millis};

/// Long enough for three tries at each server. Whatever comes later is passed on when it does.
const GATHERING: Duration = millis(2000);
/// After four tries.
const REPORT_SILENCE: Duration = millis(5000);
/// The machine may be offline only for now.
const LOOK_UP_AGAIN: Duration = millis(10_000);
/// While the servers fail us. They may have been replaced, or the machine may be on another network.
const LOOK_UP_KNOWN_NAME: Duration = millis(30_000);
const MAX_LOCAL_CANDIDATES: usize = MAX_CANDIDATES / 2;
const MAX_ADDRESSES_OF_A_SERVER: usize = 6;

struct Named {
    server: Server,
    addresses: Vec<SocketAddr>,
    /// Once a look-up has failed.
    is_unknown: bool,
    look_up_at: Option<Moment>,
    report_silence_at: Option<Moment>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PortMapping {
    Unwanted,
    Asked,
    Made(SocketAddr),
    /// The driver keeps trying.
    Failed,
    Removing,
}

#[derive(Default)]
struct Output {
    datagrams: Vec<(Address, Vec<u8>)>,
    requests: VecDeque<IoRequest>,
    events: VecDeque<NetworkEvent>,
    /// A trouble that lasts is reported once.
    reported: Vec<NetworkEvent>,
}

impl Output {
    const REMEMBERED_REPORTS: usize = 64;

    fn report(&mut self, event: NetworkEvent) {
        if !self.reported.contains(&event) && self.reported.len() < Self::REMEMBERED_REPORTS {
            self.reported.push(event.clone());
            self.events.push_back(event);
        }
    }

    /// There is an allocation, so the next trouble is news again.
    fn forget_turn_reports(&mut self) {
        self.reported.retain(|event| matches!(event, NetworkEvent::LookupFailed { .. }));
    }
}

pub(crate) struct Servers {
    local: Vec<Address>,
    named: Vec<Named>,
    /// In the order of their addresses, which puts IPv4 first.
    bindings: Vec<BindingClient>,
    turn: TurnRace,
    port_mapping: PortMapping,
    started: Moment,
    pub heard_at: Option<Moment>,
    /// A server has seen us at a new IP address.
    moved: bool,
    output: Output,
    rng: ChaCha20Rng,
}

impl Servers {
    pub fn new(now: Moment, local: &[Address], list: ServerList, mut rng: ChaCha20Rng) -> Self {
        let named = list.servers.into_iter().map(|server| Named {
            server,
            addresses: Vec::new(),
            is_unknown: false,
            look_up_at: None,
            report_silence_at: None,
        });
        let mut servers = Self {
            local: local.iter().copied().take(MAX_LOCAL_CANDIDATES).collect(),
            named: named.collect(),
            bindings: Vec::new(),
            turn: TurnRace::new(ChaCha20Rng::from_rng(&mut rng)),
            port_mapping: list.port_to_map.map_or(PortMapping::Unwanted, |_| PortMapping::Asked),
            started: now,
            heard_at: None,
            moved: false,
            output: Output::default(),
            rng,
        };
        servers.output.requests.extend(list.port_to_map.map(IoRequest::MapPort));
        for index in 0..servers.named.len() {
            match servers.named[index].server.location {
                Location::Address(address) => servers.set_addresses(now, index, &[address]),
                Location::Name(_) => servers.named[index].look_up_at = Some(now),
            }
        }
        servers
    }

    fn set_addresses(&mut self, now: Moment, index: usize, addresses: &[SocketAddr]) {
        let named = &mut self.named[index];
        let is_name = matches!(named.server.location, Location::Name(_));
        (named.is_unknown, named.look_up_at) = (false, is_name.then_some(now + LOOK_UP_KNOWN_NAME));
        let room = (2 * MAX_ADDRESSES_OF_A_SERVER).saturating_sub(named.addresses.len());
        let new = addresses
            .iter()
            .take(MAX_ADDRESSES_OF_A_SERVER)
            .filter(|it| !named.addresses.contains(it));
        let addresses: &[_] = &new.take(room).copied().collect::<Vec<_>>();
        if addresses.is_empty() {
            return;
        }
        named.addresses.extend(addresses);
        self.turn.add(now, &named.server, addresses);
        self.turn.review(now, &mut self.output);
        // A TURN server answers plain STUN too.
        if named.server.protocols.contains(&Protocol::Udp) {
            named.report_silence_at = Some(now + REPORT_SILENCE);
            addresses.iter().for_each(|&address| self.keep_asking(now, address));
        }
    }

    fn keep_asking(&mut self, now: Moment, server: SocketAddr) {
        if let Err(index) = self.bindings.binary_search_by_key(&server, |binding| binding.server) {
            self.bindings.insert(index, BindingClient::new(now, server, &mut self.rng));
        }
    }

    fn mapped(&self) -> impl Iterator<Item = SocketAddr> + Clone {
        self.bindings.iter().filter_map(|binding| binding.mapped)
    }

    /// The first of a server's addresses that has answered over UDP.
    fn answering(&self, named: &Named) -> Option<SocketAddr> {
        let answering = self.bindings.iter().filter(|binding| binding.mapped.is_some());
        answering.map(|binding| binding.server).find(|server| named.addresses.contains(server))
    }

    /// For each server that is spoken to over UDP, the address that answers, or else as an error its
    /// first.
    #[cfg(not(target_family = "wasm"))]
    pub fn over_udp(&self) -> impl Iterator<Item = Result<SocketAddr, SocketAddr>> {
        let over_udp = self.named.iter().filter(|it| it.server.protocols.contains(&Protocol::Udp));
        over_udp.filter_map(|named| Some(self.answering(named).ok_or(*named.addresses.first()?)))
    }

    /// The names for which there is no address yet.
    #[cfg(not(target_family = "wasm"))]
    pub fn unresolved(&self) -> impl Iterator<Item = String> {
        self.named.iter().filter(|it| it.addresses.is_empty()).map(|it| it.server.location.host())
    }

    #[cfg(not(target_family = "wasm"))]
    pub fn turn(&mut self) -> &mut TurnRace {
        &mut self.turn
    }

    pub fn mapped_port(&self) -> Option<SocketAddr> {
        if let PortMapping::Made(address) = self.port_mapping { Some(address) } else { None }
    }

    pub fn candidates(&self) -> Vec<Candidate> {
        let relayed = self.turn.relayed().into_iter();
        let mut candidates: Vec<_> =
            relayed.map(|relayed| Candidate { address: relayed.into(), relayed: true }).collect();
        let forwarded = self.mapped_port().into_iter().map(Address::from);
        let addresses = forwarded.chain(self.local.iter().copied());
        for candidate in addresses.chain(self.mapped().map(Address::from)).map(Candidate::direct) {
            if !candidates.contains(&candidate) && candidates.len() < MAX_CANDIDATES {
                candidates.push(candidate);
            }
        }
        candidates
    }

    /// Whether every server, and the router, has had its say.
    pub fn is_settled(&self) -> bool {
        let has_answered = |named: &Named| {
            let has_no_stun = !named.server.protocols.contains(&Protocol::Udp);
            named.is_unknown
                || self.answering(named).is_some()
                || has_no_stun && !named.addresses.is_empty()
        };
        self.named.iter().all(has_answered)
            && self.turn.allocation() != Some(Allocation::Pending)
            && self.port_mapping != PortMapping::Asked
    }

    /// When our candidates are as complete as is worth waiting for.
    pub fn gathered_at(&self) -> Moment {
        if self.is_settled() { self.started } else { self.started + GATHERING }
    }

    pub(super) fn situation(&self) -> Situation {
        let v4 = self.mapped().filter(SocketAddr::is_ipv4);
        let is_local = |mapped: SocketAddr| self.local.contains(&mapped.into());
        let keeps_port = |mapped: SocketAddr| {
            self.local.iter().filter_map(Address::as_udp).any(|local| local.port() == mapped.port())
        };
        let lacks_address = |named: &Named| named.addresses.is_empty();
        let mapping = match self.mapped().next() {
            // WebRTC asks the servers itself, and does not say what they have shown.
            None if self.local.iter().any(|local| local.as_opaque().is_some()) => Mapping::Stable,
            None if !self.bindings.is_empty() => Mapping::NoAnswer,
            None if self.named.iter().any(lacks_address) => Mapping::NoServerAddress,
            None => Mapping::Unknown,
            Some(first) if is_local(first) => Mapping::Open,
            Some(first) if v4.clone().any(|other| other != first) => Mapping::Symmetric,
            Some(first) if keeps_port(first) || v4.count() > 1 => Mapping::Stable,
            Some(_) => Mapping::ChangesPort,
        };
        let relay = match self.turn.allocation() {
            None if self.named.iter().all(|it| it.server.credentials.is_none()) => Relay::None,
            Some(Allocation::Ready(_)) => Relay::Ready,
            Some(Allocation::Failed(Refusal::Credentials)) => Relay::WrongCredentials,
            None | Some(Allocation::Pending | Allocation::Failed(_)) => Relay::Unavailable,
        };
        let mut families =
            self.local.iter().filter_map(Address::as_udp).chain(self.mapped()).peekable();
        let lacks_ipv4 = families.peek().is_some() && families.all(|address| address.is_ipv6());
        Situation { mapping, relay, lacks_ipv4 }
    }

    pub fn take_moved(&mut self) -> bool {
        std::mem::take(&mut self.moved)
    }

    /// Checks our address and our allocation at once, since a link has gone quiet.
    pub fn hurry(&mut self, now: Moment) {
        self.bindings.iter_mut().for_each(|binding| binding.hurry(now, &mut self.rng));
        self.turn.hurry(now);
    }

    /// Returns whether a TURN server was named so.
    pub fn set_credentials(&mut self, now: Moment, uri: &str, credentials: &Credentials) -> bool {
        self.output.forget_turn_reports();
        self.turn.set_credentials(now, uri, credentials);
        let mut is_named = false;
        for named in self.named.iter_mut().filter(|named| named.server.uri == uri) {
            named.server.credentials.iter_mut().for_each(|old| *old = credentials.clone());
            is_named = true;
        }
        is_named
    }

    /// Whether a datagram is for this module: from one of its servers, and STUN or ChannelData.
    pub fn claims(&self, from: Address, datagram: &[u8]) -> bool {
        let is_server = || {
            self.bindings.iter().any(|binding| Address::from(binding.server) == from)
                || self.turn.speaks_to(from)
        };
        from.is_stream() || matches!(datagram.first(), Some(0..=3 | 64..=79)) && is_server()
    }

    /// If the datagram relays one from a peer, returns the peer and appends the payload.
    pub fn on_datagram(
        &mut self,
        now: Moment,
        from: Address,
        datagram: &[u8],
        payload: &mut Vec<u8>,
    ) -> Option<SocketAddr> {
        self.turn.on_answer(from);
        if let Some(binding) = self.bindings.iter_mut().find(|to| Address::from(to.server) == from)
            && let before = binding.mapped
            && binding.on_datagram(datagram)
        {
            self.heard_at = Some(now);
            if let Some((old, new)) = before.zip(binding.mapped).filter(|(old, new)| old != new) {
                self.moved |= old.ip() != new.ip();
                self.turn.client_at(from)?.reallocate(now);
            }
            return None;
        }
        let client = self.turn.client_at(from)?;
        let peer = client.on_message(now, datagram, payload);
        if peer.is_none() {
            self.heard_at = self.heard_at.max(client.answered_at);
        }
        if peer.is_none() || self.turn.is_racing() {
            self.turn.review(now, &mut self.output);
            self.follow_the_allocation(now);
        }
        peer
    }

    pub fn on_reply(&mut self, now: Moment, reply: IoReply) {
        match reply {
            IoReply::LookedUp(host, outcome) => self.on_looked_up(now, host, &outcome),
            IoReply::Connected(stream) => self.turn.on_connected(now, stream),
            IoReply::Disconnected(stream, reason) => {
                self.turn.on_disconnected(now, stream, reason, &mut self.output)
            }
            IoReply::Mapped(_) if self.port_mapping == PortMapping::Removing => {}
            IoReply::Mapped(outcome) => {
                let (state, event) = match outcome {
                    Ok(address) => {
                        (PortMapping::Made(address), NetworkEvent::PortMapped { address })
                    }
                    Err(reason) => (PortMapping::Failed, NetworkEvent::PortNotMapped { reason }),
                };
                if std::mem::replace(&mut self.port_mapping, state) != state {
                    self.output.events.push_back(event);
                }
            }
            IoReply::Unmapped => self.port_mapping = PortMapping::Unwanted,
        }
    }

    fn on_looked_up(
        &mut self,
        now: Moment,
        host: HostName,
        outcome: &Result<Vec<SocketAddr>, String>,
    ) {
        let (name, location) = (host.name.clone(), Location::Name(host));
        for index in 0..self.named.len() {
            let named = &mut self.named[index];
            match outcome {
                _ if named.server.location != location => {}
                Err(_) if !named.addresses.is_empty() => {
                    named.look_up_at = Some(now + LOOK_UP_KNOWN_NAME)
                }
                Ok(addresses) => self.set_addresses(now, index, addresses),
                Err(reason) => {
                    named.look_up_at = Some(now + LOOK_UP_AGAIN);
                    if !std::mem::replace(&mut named.is_unknown, true) {
                        let (name, reason) = (name.clone(), reason.clone());
                        self.output.report(NetworkEvent::LookupFailed { name, reason });
                    }
                }
            }
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        let named = self.named.iter().flat_map(|named| [named.look_up_at, named.report_silence_at]);
        let bindings = self.bindings.iter().map(|binding| Some(binding.deadline()));
        earliest(named.chain(bindings).chain([self.turn.deadline()]))
    }

    pub fn on_timeout(&mut self, now: Moment) {
        self.turn.poll(now, &mut self.output);
        self.follow_the_allocation(now);
        for binding in &mut self.bindings {
            let request = binding.poll(now, &mut self.rng);
            self.output.datagrams.extend(request.map(|bytes| (binding.server.into(), bytes)));
        }
        let is_heard = self.heard_at.is_some_and(|at| now - at < LOOK_UP_KNOWN_NAME);
        let is_served = !self.turn.is_racing() && (is_heard || self.turn.relayed().is_some());
        for index in 0..self.named.len() {
            let named = &mut self.named[index];
            if is_served && !named.addresses.is_empty() {
                named.look_up_at = named
                    .look_up_at
                    .map(|at| if now >= at { now + LOOK_UP_KNOWN_NAME } else { at });
            }
            if named.look_up_at.take_if(|at| now >= *at).is_some()
                && let Location::Name(host) = &named.server.location
            {
                self.output.requests.push_back(IoRequest::LookUp(host.clone()));
            }
            if named.report_silence_at.take_if(|at| now >= *at).is_some() {
                self.report_if_silent(index);
            }
        }
    }

    /// After a redirect, our NAT has to be held open towards a server that nobody named.
    fn follow_the_allocation(&mut self, now: Moment) {
        if let Some((server, Protocol::Udp)) = self.turn.server() {
            let is_named = |at| self.named.iter().any(|named| named.addresses.contains(&at));
            self.bindings.retain(|binding| binding.server == server || is_named(binding.server));
            self.keep_asking(now, server);
        }
    }

    /// Where UDP gets nowhere and TCP does, that has been said, and no server is to blame.
    fn report_if_silent(&mut self, index: usize) {
        let named = &self.named[index];
        let is_on_tcp = self.mapped().next().is_none() && self.turn.relayed().is_some();
        if self.answering(named).is_none() && !is_on_tcp {
            self.output.report(NetworkEvent::ServerSilent { server: named.addresses[0] });
        }
    }

    pub fn poll_event(&mut self) -> Option<NetworkEvent> {
        self.output.events.pop_front()
    }

    pub fn request(&mut self, request: IoRequest) {
        self.output.requests.push_back(request);
    }

    pub fn poll_request(&mut self) -> Option<IoRequest> {
        self.output.requests.pop_front()
    }

    /// Sends `payload` to `peer` through our allocation, if there is a way.
    pub fn relay(
        &mut self,
        now: Moment,
        peer: SocketAddr,
        payload: &[u8],
        mut send: impl FnMut(Datagram<'_>),
    ) {
        if let Some(client) = self.turn.winner() {
            let to = client.server;
            client.relay(now, peer, payload, |bytes| send(Datagram { to, bytes, hop_limit: None }));
        }
    }

    pub fn flush(&mut self, mut send: impl FnMut(Datagram<'_>)) {
        for (to, bytes) in self.output.datagrams.drain(..) {
            send(Datagram { to, bytes: &bytes, hop_limit: None });
        }
    }

    /// Gives the allocation back, and speaks to no server again.
    pub fn leave_servers(&mut self, now: Moment) {
        self.named.clear();
        self.bindings.clear();
        self.turn.shut_down(now, &mut self.output);
    }

    /// Gives the router's port back too.
    pub fn shut_down(&mut self, now: Moment) {
        self.leave_servers(now);
        if !matches!(self.port_mapping, PortMapping::Unwanted | PortMapping::Removing) {
            self.port_mapping = PortMapping::Removing;
            self.output.requests.push_back(IoRequest::UnmapPort);
        }
    }

    /// Whether the router may still forward our port.
    pub fn holds_a_port(&self) -> bool {
        self.port_mapping != PortMapping::Unwanted
    }
}
