//! Who reaches whom: one encrypted link to every other peer, all on one socket.
//!
//! A joiner calls the host at its address. Every other pair is introduced by the host, shakes
//! hands through it, and moves to a direct path once one is proven. The mesh knows nothing of
//! games, ticks or commands.
//!
//! After each call of [`Mesh::receive`] or [`Mesh::on_timeout`], drain [`Mesh::poll_event`].
//! Before sleeping until [`Mesh::deadline`], call `on_timeout` and then [`Mesh::flush`].

mod address;
mod allowance;
mod bandwidth;
mod connection;
mod demux;
mod diagnosis;
mod dial;
mod event;
mod handshake;
mod handshaker;
mod io_request;
mod packet;
mod relay;
mod room;
mod router;
mod send_queue;
pub(crate) mod servers;
mod slots;
mod timers;
mod trend;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use address::Hop;
pub use address::{Address, Route};
pub(crate) use address::{Candidate, is_public};
use allowance::Allowances;
use bandwidth::{BandwidthEstimator, Reading};
use connection::Shared;
pub(crate) use connection::{Remote, StrangerId};
pub(crate) use demux::Buffers;
pub use diagnosis::{NetworkEvent, NoRoute, Obstacle, Side};
pub(crate) use event::{Loss, MeshEvent};
use handshake::Callee;
pub(crate) use handshaker::Contact;
use handshaker::Handshaker;
pub(crate) use io_request::{IoReply, IoRequest};
use packet::LinkId;
pub(crate) use packet::PROTOCOL_VERSION;
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use room::Room;
pub use room::{ParseCodeError, RoomCode};
pub(crate) use room::{RoomClaim, RoomFailure};
#[cfg(any(feature = "rooms", feature = "sim"))]
pub(crate) use room::{RoomInput, RoomPeer};
use router::Control;
pub use send_queue::Datagram;
#[cfg(feature = "sim")]
pub(crate) use send_queue::IP_HEADER_BYTES;
use send_queue::SendQueue;
use servers::{Credentials, Servers};
pub(crate) use servers::{HostName, ServerList};
use slots::{Slot, Slots};

use crate::ids::{PeerId, PeerSet};
use crate::net::{Bytes, KeyPair, Lane, Link, LinkStatus};
use crate::time::{Moment, earliest};

/// A peer that acknowledges nothing while this much piles up is not following the protocol.
const MAX_BACKLOG_BYTES: usize = 16 * 1024 * 1024;

/// Longer than the gap between input packets on a thin line.
const RECENTLY: Duration = Duration::from_millis(1200);

/// A line that can send only so much.
#[derive(Clone, Copy)]
pub(crate) struct Uplink {
    /// Bytes a second.
    pub limit: u64,
    /// When all that was sent fits the limit again.
    pub free_at: Moment,
}

/// Where on the network a peer is.
#[derive(Default)]
pub(crate) struct NetworkSetup {
    /// The addresses of its own socket.
    pub local: Vec<Address>,
    pub servers: ServerList,
    /// Whether the driver can enter a room.
    pub has_room: bool,
}

pub(crate) struct Mesh {
    slots: Slots,
    handshaker: Handshaker,
    shared: Shared,
    events: VecDeque<MeshEvent>,
    /// The link that may have messages waiting.
    readable: Option<LinkId>,
    room: Room,
    bandwidth: BandwidthEstimator,
    input_at: Moment,
    /// Members that are never asked to pass packets on.
    spectators: PeerSet,
    /// The host to call once its name has been looked up.
    host_name: Option<HostName>,
    closing: bool,
}

impl Mesh {
    pub fn new(
        now: Moment,
        mut rng: ChaCha20Rng,
        key_pair: KeyPair,
        place: NetworkSetup,
        upload_limit: Option<u32>,
        seats: usize,
    ) -> Self {
        let servers =
            Servers::new(now, &place.local, place.servers, ChaCha20Rng::from_rng(&mut rng));
        Self {
            slots: Slots::new(seats),
            handshaker: Handshaker::new(key_pair),
            shared: Shared {
                send_queue: SendQueue::new(upload_limit),
                rng,
                own_candidates: servers.candidates(),
                allowances: Allowances::default(),
                servers,
            },
            events: VecDeque::new(),
            readable: None,
            room: Room::new(place.has_room),
            spectators: PeerSet::EMPTY,
            bandwidth: BandwidthEstimator::default(),
            input_at: Moment::LONG_AGO,
            host_name: None,
            closing: false,
        }
    }

    pub fn key_pair(&self) -> &KeyPair {
        &self.handshaker.key_pair
    }

    pub fn spectators(&self) -> PeerSet {
        self.spectators
    }

    pub fn own_candidates(&self) -> &[Candidate] {
        &self.shared.own_candidates
    }

    /// When a room, STUN or TURN server last answered, if one ever has.
    pub fn server_heard_at(&self) -> Option<Moment> {
        self.shared.servers.heard_at.max(self.room.heard_at())
    }

    /// Has every server answer once more, if it can be reached.
    pub fn probe_servers(&mut self, now: Moment) {
        self.shared.servers.hurry(now);
        self.room.reconnect();
    }

    /// Returns whether a TURN server was named so.
    pub fn set_turn_credentials(&mut self, now: Moment, uri: &str, new: &Credentials) -> bool {
        self.shared.servers.set_credentials(now, uri, new)
    }

    /// Where the router forwards from, if it was asked to and does.
    pub fn mapped_port(&self) -> Option<SocketAddr> {
        self.shared.servers.mapped_port()
    }

    pub fn poll_request(&mut self) -> Option<IoRequest> {
        self.shared.servers.poll_request()
    }

    pub fn on_reply(&mut self, now: Moment, reply: IoReply) {
        if let IoReply::LookedUp(name, outcome) = &reply
            && self.host_name.take_if(|wanted| wanted == name).is_some()
        {
            let addresses = outcome.clone().map(|all| all.into_iter().map(Address::from).collect());
            self.events.push_back(MeshEvent::HostLookedUp(addresses));
        }
        self.shared.servers.on_reply(now, reply);
        self.update_candidates(now);
    }

    #[cfg(any(feature = "rooms", feature = "sim"))]
    pub fn room(&mut self) -> &mut Room {
        &mut self.room
    }

    #[cfg(any(feature = "rooms", feature = "sim"))]
    pub fn on_room(&mut self, now: Moment, input: RoomInput) {
        self.room.on_input(now, input, &mut self.slots, &mut self.shared);
    }

    /// Where `peer` is, or was said to be if we have no link to it yet.
    pub fn contact(&self, remote: Remote) -> Option<Contact> {
        let Some(connection) = self.slots.to(remote) else {
            let Remote::Member(peer) = remote else { return None };
            return self.handshaker.expected.get(&peer).cloned();
        };
        let key = connection.link.keys().remote;
        Some(Contact { key, candidates: connection.router.candidates() })
    }

    pub fn link(&self, remote: Remote) -> Option<&Link> {
        self.slots.to(remote).map(|connection| &connection.link)
    }

    pub fn route(&self, peer: PeerId) -> Option<Route> {
        self.slots.to(Remote::Member(peer)).map(|connection| connection.router.route())
    }

    pub fn members(&self) -> impl Iterator<Item = (PeerId, LinkStatus)> {
        self.slots.members().map(|(peer, connection)| {
            let link = &connection.link;
            let status = LinkStatus {
                round_trip: link.timing().round_trip(),
                least_round_trip: link.timing().least(),
                backlog: [link.backlog(Lane::Prompt), link.backlog(Lane::Bulk)],
                unanswered_since: link.unanswered_since(),
                silent_since: link.silent_since(),
                is_confirmed: connection.is_confirmed(),
                is_settled: connection.router.is_settled(),
            };
            (peer, status)
        })
    }

    /// Sends a short message once, in a datagram of its own.
    pub fn send_unreliable(&mut self, now: Moment, to: PeerId, message: Vec<u8>) {
        if let Some(to) = self.slots.to_mut(Remote::Member(to)) {
            let control = Control::Unreliable(message);
            to.send_control(now, to.router.path(), &control, &mut self.shared.send_queue);
        }
    }

    /// Queues a message. With no link to `to`, it goes nowhere.
    pub fn send(&mut self, now: Moment, to: Remote, lane: Lane, message: Bytes, is_urgent: bool) {
        let Some(connection) = self.slots.to_mut(to) else { return };
        connection.link.send(now, lane, message);
        if connection.link.backlog(lane) > MAX_BACKLOG_BYTES {
            connection.close(now);
            self.events.push_back(MeshEvent::Lost(to, Loss::Nonsense));
        } else if is_urgent {
            connection.link.hurry(lane);
        }
    }

    /// Sends an input packet now, and promises the next within `interval`.
    pub fn send_input(&mut self, now: Moment, to: PeerId, input: &[u8], interval: Duration) {
        self.input_at = now;
        if let Some(to) = self.slots.to_mut(to.into()) {
            to.send(now, to.router.path(), &mut self.shared.send_queue, |link, out| {
                link.transmit_input(now, input, interval, out)
            });
        }
    }

    /// Sends a packet with any content at all, as a member that breaks the protocol would.
    #[cfg(feature = "sim")]
    pub fn send_forged(&mut self, now: Moment, to: PeerId, plain: &[u8]) {
        if let Some(to) = self.slots.to_mut(Remote::Member(to)) {
            to.send(now, to.router.path(), &mut self.shared.send_queue, |link, out| {
                link.transmit_forged(plain, out)
            });
        }
    }

    /// Delivers what was sent to `remote`, says goodbye, and reports nothing more from it.
    pub fn close(&mut self, now: Moment, remote: Remote) {
        if let Remote::Member(peer) = remote {
            self.handshaker.expected.remove(&peer);
            self.slots.end_calls(|to| matches!(*to, Callee::Member { peer: id, .. } if id == peer));
        }
        if let Some(connection) = self.slots.to_mut(remote) {
            connection.close(now);
        }
    }

    pub fn close_all(&mut self, now: Moment) {
        self.closing = true;
        self.room.leave();
        for slot in self.slots.iter_mut() {
            match slot {
                Slot::Connected(connection) => connection.close(now),
                _ => *slot = Slot::Free,
            }
        }
    }

    /// Whether any link is left, open or closing.
    fn has_links(&self) -> bool {
        self.slots.connections().next().is_some()
    }

    /// Whether no link is left, and the router has been given its port back.
    pub fn is_drained(&self) -> bool {
        !self.has_links() && !self.shared.servers.holds_a_port()
    }

    /// Frees a slot, and reports the loss unless we were closing the link anyway.
    fn lose(&mut self, id: LinkId, loss: Loss) {
        let Slot::Connected(connection) = self.slots.replace(id, Slot::Free) else { return };
        if let Remote::Member(peer) = connection.remote
            && self.slots.to(connection.remote).is_none()
        {
            self.shared.send_queue.set_neighbour(peer, None);
        }
        if !connection.is_closing() {
            self.events.push_back(MeshEvent::Lost(connection.remote, loss));
        }
    }

    pub fn poll_event(&mut self) -> Option<MeshEvent> {
        // A message is labelled only now, since the one before it may have named its sender.
        while let Some(connection) = self.readable.and_then(|id| self.slots.at(id))
            && let Some(message) = connection.link.next_message()
        {
            if !connection.is_closing() {
                return Some(MeshEvent::Message(connection.remote, message));
            }
        }
        self.readable = None;
        self.events.pop_front().or_else(|| self.shared.servers.poll_event().map(MeshEvent::Network))
    }

    pub fn deadline(&self) -> Option<Moment> {
        let others =
            [self.shared.servers.deadline(), self.room.deadline(&self.slots, &self.shared)];
        let slots = self.slots.iter().map(|slot| timers::deadline(slot, &self.shared.send_queue));
        earliest(slots.chain(others))
    }

    /// Sends whatever is due on any link.
    pub fn on_timeout(&mut self, now: Moment) {
        if self.shared.servers.deadline().is_some_and(|at| now >= at) {
            self.shared.servers.on_timeout(now);
            self.update_candidates(now);
        }
        self.poll_room(now);
        self.read_bandwidth(now);
        self.make_way_for_players();
        for id in self.slots.ids() {
            if let Some(loss) = self.poll_slot(now, id) {
                self.lose(id, loss);
            }
        }
        if self.closing && !self.has_links() {
            self.shared.servers.shut_down(now);
        }
    }

    fn player_links(&self) -> impl Iterator<Item = &Link> {
        let players = self.slots.members().filter(|&(peer, _)| !self.spectators.contains(peer));
        players.map(|(_, connection)| &connection.link)
    }

    fn read_bandwidth(&mut self, now: Moment) {
        // Only input packets can be sent less often.
        if !self.bandwidth.is_due(now) || now - self.input_at > RECENTLY {
            return;
        }
        let heard = self.player_links().filter(|link| now - link.heard_at() < RECENTLY);
        let excess = heard.filter_map(Link::excess_delay).min();
        let reading = excess.map(|[latest, smoothed]| Reading { latest, smoothed });
        self.bandwidth.read(now, self.shared.send_queue.total, reading);
        self.shared.send_queue.set_found_limit(self.bandwidth.limit());
    }

    /// A queue towards every player is on our own line, and spectators must not add to it.
    fn make_way_for_players(&mut self) {
        let is_queueing = !self.spectators.is_empty()
            && self.player_links().next().is_some()
            && self.player_links().all(|link| link.timing().shows_a_queue());
        self.shared.send_queue.yielding =
            if is_queueing { self.spectators } else { PeerSet::EMPTY };
    }

    fn poll_room(&mut self, now: Moment) {
        self.room.on_timeout(now, &mut self.slots, &mut self.shared);
        while let Some(request) = self.room.poll_request() {
            match request {
                room::Request::Call(paths) => {
                    self.handshaker.call_host(now, paths, &mut self.slots, &mut self.shared)
                }
                room::Request::Report(event) => self.events.push_back(MeshEvent::Network(event)),
                room::Request::Fail(cause) => self.events.push_back(MeshEvent::RoomFailed(cause)),
            }
        }
    }

    /// Our line, if it has been said or found to have a limit.
    pub fn uplink(&self) -> Option<Uplink> {
        self.shared.send_queue.uplink()
    }

    /// Hands over the datagrams that are ready to go.
    pub fn flush(&mut self, now: Moment, mut send: impl FnMut(Datagram<'_>)) {
        for (carrier, to, packet) in std::mem::take(&mut self.shared.send_queue.carried) {
            let control = Control::CarryTo(to, packet);
            relay::carry(now, carrier, &control, &mut self.slots, &mut self.shared);
        }
        let Shared { send_queue, servers, .. } = &mut self.shared;
        send_queue.drain(|hop, bytes, hop_limit| match hop {
            Hop::Direct(to) => send(Datagram { to, bytes, hop_limit }),
            Hop::Turn(peer) => servers.relay(now, peer, bytes, &mut send),
        });
        servers.flush(send);
    }
}
