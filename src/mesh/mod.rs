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
mod connection;
mod diagnosis;
mod gauge;
mod handshake;
mod inbox;
mod outlet;
mod packet;
mod reception;
mod relay;
mod room;
mod router;
pub(crate) mod servers;
mod slots;
mod switchboard;
mod trend;
mod upkeep;

use std::time::Duration;

pub(crate) use address::Candidate;
pub use address::{Address, Route};
use address::{Hop, Path};
use allowance::Allowances;
use connection::Shared;
pub(crate) use connection::{Remote, StrangerId};
pub use diagnosis::{NetworkEvent, NoRoute, Obstacle, Side};
use gauge::{Gauge, Reading};
use handshake::{Callee, HostPaths};
use inbox::Inbox;
pub(crate) use inbox::{Loss, MeshEvent};
pub use outlet::Datagram;
#[cfg(feature = "sim")]
pub(crate) use outlet::IP_HEADER_BYTES;
use outlet::Outlet;
pub(crate) use packet::PROTOCOL_VERSION;
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use reception::Reception;
pub(crate) use reception::{Beat, Buffers};
pub(crate) use room::{Claim, Room, RoomFailure};
pub use room::{ParseCodeError, RoomCode};
#[cfg(any(feature = "rooms", feature = "sim"))]
pub(crate) use room::{RoomInput, RoomPeer};
use router::Note;
pub(crate) use servers::ServerList;
use servers::Servers;
use slots::{Slot, Slots};
pub(crate) use switchboard::Contact;
use switchboard::Switchboard;

use crate::ids::{PeerId, PeerSet};
use crate::limits::MAX_PEERS;
use crate::link::{Bytes, Identity, Lane, Link, PublicKey};
use crate::text::Text;
use crate::time::{Moment, earliest};

/// A peer that acknowledges nothing while this much piles up is not following the protocol.
const MAX_BACKLOG_BYTES: usize = 16 * 1024 * 1024;
const PROMPT_ANSWER: Duration = Duration::from_millis(1200);
/// Longer than the gap between beats on a thin line.
const RECENTLY: Duration = Duration::from_millis(1200);

/// A line that can send only so much.
#[derive(Clone, Copy)]
pub(crate) struct Line {
    /// Bytes a second.
    pub limit: u64,
    /// When all that was sent fits the limit again.
    pub free_at: Moment,
}

/// Where on the network a peer is.
#[derive(Default)]
pub(crate) struct Place {
    /// The addresses of its own socket.
    pub local: Vec<Address>,
    pub servers: ServerList,
    /// Whether the driver can enter a room.
    pub has_room: bool,
}

pub(crate) struct Mesh {
    slots: Slots,
    switchboard: Switchboard,
    shared: Shared,
    inbox: Inbox,
    room: Room,
    gauge: Gauge,
    beat_at: Moment,
    /// Members that are never asked to pass packets on.
    onlookers: PeerSet,
    closing: bool,
}

impl Mesh {
    pub fn new(
        now: Moment,
        mut rng: ChaCha20Rng,
        identity: Identity,
        place: Place,
        upload_limit: Option<u32>,
    ) -> Self {
        let servers =
            Servers::new(now, &place.local, place.servers, ChaCha20Rng::from_rng(&mut rng));
        Self {
            slots: Slots::default(),
            switchboard: Switchboard::new(identity),
            shared: Shared {
                outlet: Outlet::new(upload_limit),
                rng,
                own_candidates: servers.candidates(),
                allowances: Allowances::default(),
                servers,
            },
            inbox: Inbox::default(),
            room: Room::new(place.has_room),
            onlookers: PeerSet::EMPTY,
            gauge: Gauge::default(),
            beat_at: Moment::LONG_AGO,

            closing: false,
        }
    }

    pub fn key(&self) -> PublicKey {
        self.switchboard.key()
    }

    pub fn identity(&self) -> &Identity {
        self.switchboard.identity()
    }

    pub fn onlookers(&self) -> PeerSet {
        self.onlookers
    }

    pub fn set_onlookers(&mut self, onlookers: PeerSet) {
        self.onlookers = onlookers;
    }

    pub fn own_candidates(&self) -> &[Candidate] {
        &self.shared.own_candidates
    }

    pub fn set_own_id(&mut self, id: PeerId) {
        self.shared.outlet.set_own_id(id);
    }

    /// Calls all of these addresses until one answers.
    pub fn call_host(&mut self, now: Moment, addresses: &[Address]) {
        let paths = addresses.iter().copied().map(Path::direct).collect();
        self.switchboard.call_host(
            now,
            HostPaths { paths, reserve: Vec::new(), keys: Vec::new() },
            &mut self.slots,
            &mut self.shared,
        );
    }

    /// Calls these former members, at the addresses that they had, until one answers.
    pub fn call_any(&mut self, now: Moment, members: &[Contact]) {
        let share = (HostPaths::MOST * 2 / 3 / members.len().max(1)).max(1);
        let (relayed, direct): (Vec<&Candidate>, _) = members
            .iter()
            .flat_map(|member| member.candidates.iter().take(share))
            .filter(|candidate| candidate.is_plausible(&self.shared.own_candidates))
            .partition(|candidate| candidate.relayed);
        let [paths, reserve] =
            [direct, relayed].map(|all| all.iter().map(|one| Path::direct(one.address)).collect());
        let keys = members.iter().map(|member| member.key).collect();
        self.switchboard.call_host(
            now,
            HostPaths { paths, reserve, keys },
            &mut self.slots,
            &mut self.shared,
        );
    }

    /// Calls the first host that greets us in the room and, unless there are none, has one of `keys`.
    pub fn call_host_in_room(
        &mut self,
        now: Moment,
        name: Text,
        keys: Vec<PublicKey>,
        gives_up_at: Moment,
    ) {
        self.room.visit(now, name, keys, gives_up_at, &mut self.shared);
    }

    pub fn stop_calling_host(&mut self) {
        Switchboard::stop_calling_host(&mut self.slots);
        self.room.end_visit();
    }

    /// Greets whoever comes to the room, if there is one.
    pub fn host_room(&mut self, name: Text, claim: Claim) {
        self.room.host(name, self.key(), claim);
    }

    /// When a room, STUN or TURN server last answered, if one ever has.
    pub fn server_heard_at(&self) -> Option<Moment> {
        self.shared.servers.heard_at().max(self.room.heard_at())
    }

    /// Has every server answer once more, if it can be reached.
    pub fn probe_servers(&mut self, now: Moment) {
        self.shared.servers.hurry(now);
        self.room.reconnect();
    }

    pub fn stop_hosting_room(&mut self) {
        self.room.stop_hosting();
    }

    #[cfg(any(feature = "rooms", feature = "sim"))]
    pub fn room(&mut self) -> &mut Room {
        &mut self.room
    }

    #[cfg(any(feature = "rooms", feature = "sim"))]
    pub fn on_room(&mut self, now: Moment, input: RoomInput) {
        self.room.on_input(now, input, &mut self.slots, &mut self.shared);
    }

    /// Gives a stranger's link to a member.
    pub fn adopt(
        &mut self,
        now: Moment,
        stranger: StrangerId,
        peer: PeerId,
        candidates: &[Candidate],
    ) {
        self.close(now, Remote::Member(peer));
        if let Some(connection) = self.slots.to_mut(Remote::Stranger(stranger)) {
            connection.become_member(peer, candidates, &mut self.shared);
            connection.router.invite(now);
        }
    }

    /// Expects a link with a member, in place of any earlier one. Of each pair, one is given an
    /// `introducer` and calls through it.
    pub fn introduce(
        &mut self,
        now: Moment,
        peer: PeerId,
        contact: Contact,
        introducer: Option<PeerId>,
    ) {
        self.close(now, Remote::Member(peer));
        self.switchboard.expect(peer, contact);
        if let Some(introducer) = introducer {
            let callee = Callee::Member { peer, introducer };
            self.switchboard.call(now, callee, &mut self.slots, &mut self.shared);
        }
    }

    /// Where `peer` is, or was said to be if we have no link to it yet.
    pub fn whereabouts(&self, peer: PeerId) -> Option<Contact> {
        self.contact(peer).or_else(|| self.switchboard.expected(peer).cloned())
    }

    pub fn contact(&self, peer: PeerId) -> Option<Contact> {
        let connection = self.slots.to(Remote::Member(peer))?;
        Some(Contact {
            key: connection.link.keys().remote,
            candidates: connection.router.candidates(),
        })
    }

    pub fn link(&self, remote: Remote) -> Option<&Link> {
        self.slots.to(remote).map(|connection| &connection.link)
    }

    pub fn route(&self, peer: PeerId) -> Option<Route> {
        self.slots.to(Remote::Member(peer)).map(|connection| connection.router.route())
    }

    /// The members to which we have a link.
    pub fn linked(&self) -> PeerSet {
        self.slots.members().map(|(peer, _)| peer).collect()
    }

    /// The members to which we have a link that is done looking for its route, for now.
    pub fn settled(&self) -> PeerSet {
        self.slots
            .members()
            .filter(|(_, connection)| connection.router.is_settled())
            .map(|(peer, _)| peer)
            .collect()
    }

    /// The members that have shown that they have their end of the link too.
    pub fn confirmed(&self) -> PeerSet {
        self.slots.members().filter(|(_, link)| link.is_confirmed()).map(|(peer, _)| peer).collect()
    }

    /// The members whose links have answered within the last second or so.
    pub fn answering(&self, now: Moment) -> PeerSet {
        let is_prompt =
            |link: &Link| link.unanswered_since().is_none_or(|since| now - since <= PROMPT_ANSWER);
        self.slots
            .members()
            .filter(|(_, connection)| is_prompt(&connection.link))
            .map(|(peer, _)| peer)
            .collect()
    }

    /// Each member whose link is not answering, and since when.
    pub fn silences(&self) -> impl Iterator<Item = (PeerId, Moment)> {
        self.slots
            .members()
            .filter_map(|(peer, connection)| Some((peer, connection.link.silent_since()?)))
    }

    /// Bytes that `to` has not acknowledged, if there is a link.
    pub fn backlog(&self, to: PeerId, lane: Lane) -> Option<usize> {
        self.link(Remote::Member(to)).map(|link| link.backlog(lane))
    }

    /// Sends a short message once, in a datagram of its own.
    pub fn send_postcard(&mut self, now: Moment, to: PeerId, message: Vec<u8>) {
        if let Some(to) = self.slots.to_mut(Remote::Member(to)) {
            to.send_note(now, to.router.path(), &Note::Postcard(message), &mut self.shared.outlet);
        }
    }

    /// Queues a message. With no link to `to`, it goes nowhere.
    pub fn send(&mut self, now: Moment, to: Remote, lane: Lane, message: impl Into<Bytes>) {
        let Some(connection) = self.slots.to_mut(to) else { return };
        connection.link.send(now, lane, message);
        if connection.link.backlog(lane) > MAX_BACKLOG_BYTES {
            connection.close(now);
            self.inbox.push(MeshEvent::Lost(to, Loss::Nonsense));
        }
    }

    /// See [`Link::hurry`].
    pub fn hurry(&mut self, to: Remote, lane: Lane) {
        self.slots.to_mut(to).into_iter().for_each(|connection| connection.link.hurry(lane));
    }

    /// Sends a beat now, promises the next within `interval`, and returns the bytes on the wire.
    pub fn send_beat(&mut self, now: Moment, to: PeerId, beat: &[u8], interval: Duration) -> usize {
        self.beat_at = now;
        let connection = self.slots.to_mut(Remote::Member(to));
        connection.map_or(0, |to| to.send_beat(now, beat, interval, &mut self.shared.outlet))
    }

    /// Sends a packet with any content at all, as a member that breaks the protocol would.
    #[cfg(feature = "sim")]
    pub fn send_forged(&mut self, now: Moment, to: PeerId, plain: &[u8]) {
        if let Some(to) = self.slots.to_mut(Remote::Member(to)) {
            to.send(now, to.router.path(), &mut self.shared.outlet, |link, out| {
                link.transmit_forged(plain, out)
            });
        }
    }

    /// Delivers what was sent to `remote`, says goodbye, and reports nothing more from it.
    pub fn close(&mut self, now: Moment, remote: Remote) {
        if let Remote::Member(peer) = remote {
            self.switchboard.forget(peer, &mut self.slots);
        }
        if let Some(connection) = self.slots.to_mut(remote) {
            connection.close(now);
        }
    }

    /// Ends a stranger's link at once, and delivers nothing more on it.
    pub fn cut_off(&mut self, now: Moment, stranger: StrangerId) {
        for slot in self.slots.iter_mut() {
            if let Slot::Connected(connection) = slot
                && connection.remote == Remote::Stranger(stranger)
            {
                connection.say_goodbye(now, &mut self.shared.outlet);
                *slot = Slot::Free;
            }
        }
    }

    /// Closes the links to all members, and the calls to those that have none yet.
    pub fn close_members(&mut self, now: Moment) {
        (0..).take(MAX_PEERS).for_each(|peer| self.close(now, Remote::Member(PeerId(peer))));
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
    pub fn has_links(&self) -> bool {
        self.slots.connections().next().is_some()
    }

    /// Takes one datagram. The buffers are scratch space, from which the result borrows.
    pub fn receive<'a>(
        &mut self,
        now: Moment,
        from: Address,
        datagram: &[u8],
        buffers: &'a mut Buffers,
    ) -> Option<Beat<'a>> {
        let Self { slots, switchboard, shared, room, inbox, onlookers, .. } = self;
        let reception =
            Reception { now, slots, switchboard, shared, room, inbox, onlookers: *onlookers };
        reception.take(from, datagram, buffers)
    }

    pub fn poll_event(&mut self) -> Option<MeshEvent> {
        self.inbox.pop(&mut self.slots)
    }

    pub fn deadline(&self) -> Option<Moment> {
        let others =
            [self.shared.servers.deadline(), self.room.deadline(&self.slots, &self.shared)];
        let slots = self.slots.iter().map(|slot| upkeep::deadline(slot, &self.shared.outlet));
        earliest(slots.chain(others))
    }

    /// Sends whatever is due on any link.
    pub fn on_timeout(&mut self, now: Moment) {
        self.shared.servers.on_timeout(now, |event| self.inbox.push(MeshEvent::Network(event)));
        self.tend_room(now);
        self.read_gauge(now);
        self.make_way_for_players();
        for id in self.slots.ids() {
            if let Some(loss) =
                upkeep::tend(now, id, &mut self.slots, &mut self.shared, self.onlookers)
            {
                self.inbox.lose(id, loss, &mut self.slots, &mut self.shared.outlet);
            }
        }
        if self.closing && !self.has_links() {
            self.shared.servers.shut_down(now);
        }
    }

    fn read_gauge(&mut self, now: Moment) {
        // Only beats can be sent less often.
        if !self.gauge.is_due(now) || now - self.beat_at > RECENTLY {
            return;
        }
        let players = self.slots.members().filter(|&(peer, _)| !self.onlookers.contains(peer));
        let heard = players
            .map(|(_, connection)| &connection.link)
            .filter(|link| now - link.heard_at() < RECENTLY);
        let excess = heard.filter_map(Link::excess_delay).min();
        let reading = excess.map(|[latest, smoothed]| Reading { latest, smoothed });
        self.gauge.read(now, self.shared.outlet.total(), reading);
        self.shared.outlet.set_found_limit(self.gauge.limit());
    }

    /// A queue towards every player is on our own line, and onlookers must not add to it.
    fn make_way_for_players(&mut self) {
        let players = || self.slots.members().filter(|&(peer, _)| !self.onlookers.contains(peer));
        let is_queueing = !self.onlookers.is_empty()
            && players().next().is_some()
            && players().all(|(_, to)| to.link.timing().shows_a_queue());
        self.shared.outlet.set_yielding(if is_queueing { self.onlookers } else { PeerSet::EMPTY });
    }

    fn tend_room(&mut self, now: Moment) {
        self.room.on_timeout(now, &mut self.slots, &mut self.shared);
        while let Some(request) = self.room.poll_request() {
            match request {
                room::Request::Call(paths) => {
                    self.switchboard.call_host(now, paths, &mut self.slots, &mut self.shared)
                }
                room::Request::Report(event) => self.inbox.push(MeshEvent::Network(event)),
                room::Request::Fail(failure) => self.inbox.push(MeshEvent::RoomFailed(failure)),
            }
        }
    }

    /// Our line, if it has been said or found to have a limit.
    pub fn line(&self) -> Option<Line> {
        Some(Line {
            limit: self.shared.outlet.limit()?,
            free_at: self.shared.outlet.line_free_at(),
        })
    }

    /// Whether bulk data is waiting for any member.
    pub fn has_bulk(&self) -> bool {
        self.slots.members().any(|(_, connection)| connection.link.backlog(Lane::Bulk) > 0)
    }

    /// Hands over the datagrams that are ready to go.
    pub fn flush(&mut self, now: Moment, mut send: impl FnMut(Datagram<'_>)) {
        for (carrier, to, packet) in self.shared.outlet.take_carried() {
            relay::carry(
                now,
                carrier,
                &Note::CarryTo(to, packet),
                &mut self.slots,
                &mut self.shared,
            );
        }
        let Shared { outlet, servers, .. } = &mut self.shared;
        outlet.drain(|hop, bytes, hop_limit| match hop {
            Hop::Direct(to) => send(Datagram { to, bytes, hop_limit }),
            Hop::Turn(peer) => servers.relay(now, peer, bytes, &mut send),
        });
        servers.flush(send);
    }
}
