//! A link together with its route and its owner.

use std::time::Duration;

use rand_chacha::ChaCha20Rng;

use super::address::{Arrival, Candidate, Hop, Path, Route};
use super::allowance::Allowances;
use super::handshake::Retry;
use super::packet::{LinkId, Packet};
use super::relay::Relays;
use super::router::{Action, Control, LinkContext, Router};
use super::send_queue::{Neighbour, SendQueue};
use super::servers::Servers;
use crate::codec;
use crate::ids::PeerId;
use crate::net::link::{Body, Lane, Link};
use crate::time::{Moment, earliest, millis};

/// How long a closing link may take to deliver its last messages.
const LINGER: Duration = millis(2000);
/// Nothing acknowledges a goodbye, so it is repeated.
const GOODBYES: usize = 3;

/// Who is at the other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remote {
    Stranger(StrangerId),
    Member(PeerId),
}

/// The other end of a link that has no place in the session yet: a joiner to the host, and the
/// host to a joiner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StrangerId(pub u64);

impl From<PeerId> for Remote {
    fn from(peer: PeerId) -> Self {
        Self::Member(peer)
    }
}

impl From<StrangerId> for Remote {
    fn from(stranger: StrangerId) -> Self {
        Self::Stranger(stranger)
    }
}

/// The parts of the mesh that all connections share.
pub struct Shared {
    pub send_queue: SendQueue,
    pub rng: ChaCha20Rng,
    pub servers: Servers,
    pub own_candidates: Vec<Candidate>,
    pub allowances: Allowances,
}

pub struct Connection {
    pub link: Link,
    pub router: Router,
    pub remote: Remote,
    pub opened: Moment,
    /// The id by which the other end knows this link.
    remote_id: LinkId,
    /// The last message of the handshake, until the other end shows that it arrived.
    confirm: Option<(Vec<u8>, Retry)>,
    closing_until: Option<Moment>,
}

impl Connection {
    pub fn new(
        now: Moment,
        link: Link,
        remote: Remote,
        remote_id: LinkId,
        arrival: Arrival,
        confirm: Option<Vec<u8>>,
    ) -> Self {
        Self {
            link,
            router: Router::new(now, arrival),
            remote,
            opened: now,
            remote_id,
            confirm: confirm.map(|packet| (packet, Retry::starting(now))),
            closing_until: None,
        }
    }

    fn peer(&self) -> Option<PeerId> {
        match self.remote {
            Remote::Member(peer) => Some(peer),
            Remote::Stranger(_) => None,
        }
    }

    pub fn is_closing(&self) -> bool {
        self.closing_until.is_some()
    }

    pub fn is_open_to(&self, remote: Remote) -> bool {
        self.remote == remote && !self.is_closing()
    }

    /// Whether the other end has shown that it has the keys too.
    pub fn is_confirmed(&self) -> bool {
        self.confirm.is_none()
    }

    /// Only members look for routes: a stranger could aim our probes at anybody.
    fn is_routed(&self) -> bool {
        self.peer().is_some() && self.is_confirmed() && !self.is_closing()
    }

    pub fn as_neighbour(&self) -> Option<Neighbour> {
        let Path::Hop(hop) = self.router.path() else { return None };
        Some(Neighbour { hop, over_turn: self.router.route() == Route::Turn })
    }

    pub fn become_member(&mut self, peer: PeerId, candidates: &[Candidate], shared: &mut Shared) {
        self.remote = Remote::Member(peer);
        self.link.allow_large_messages();
        self.router.learn(candidates, &shared.own_candidates);
        shared.send_queue.set_neighbour(peer, self.as_neighbour());
    }

    pub fn on_packet(&mut self, now: Moment, arrival: Arrival, shared: &mut Shared) {
        self.confirm = None;
        if self.is_routed() {
            self.router.on_packet(arrival, now, &mut shared.rng);
        }
    }

    /// When a member's path will count as dead, unless an echo comes first.
    pub fn route_doubtful_at(&self) -> Option<Moment> {
        self.link.route_doubtful_at().filter(|_| self.is_routed())
    }

    /// A packet with our candidates, for somebody else to carry.
    pub fn seal_candidates(&mut self, now: Moment, shared: &Shared) -> Vec<u8> {
        let mut packet = Packet::Data { link: self.remote_id, sealed: &[] }.to_bytes();
        let control = codec::encode_message(&Control::Invite(shared.own_candidates.clone()));
        self.link.transmit_control(now, &control, &mut packet);
        packet
    }

    /// Takes the other end's [`seal_candidates`](Self::seal_candidates).
    pub fn open_candidates(&mut self, now: Moment, packet: &[u8], shared: &Shared) -> Option<()> {
        let plain = &mut Vec::new();
        let sealed = packet.get(1..).filter(|_| self.is_routed())?;
        let Body::Control(control) = self.link.receive(now, sealed, plain).ok()? else {
            return None;
        };
        let Control::Invite(candidates) = codec::decode(control).ok()? else { return None };
        self.router.learn(&candidates, &shared.own_candidates);
        self.router.rescue_now();
        Some(())
    }

    pub fn route_deadline(&self) -> Option<Moment> {
        self.is_routed().then(|| self.router.deadline(self.link.route_doubtful_at()))?
    }

    /// Lets the router take a step, and does what it asks.
    pub fn route(
        &mut self,
        now: Moment,
        relays: &Relays,
        shared: &mut Shared,
        step: impl FnOnce(&mut Router, &mut LinkContext),
    ) {
        let Some(peer) = self.peer().filter(|_| self.is_routed()) else { return };
        let in_doubt = self.link.route_doubtful_at().is_some_and(|at| now >= at);
        if in_doubt {
            shared.servers.hurry(now);
        }
        let mut around = LinkContext {
            now,
            rng: &mut shared.rng,
            allowances: &mut shared.allowances,
            own_candidates: &shared.own_candidates,
            relays,
            round_trip: self.link.timing().round_trip(),
            in_doubt,
            actions: Vec::new(),
        };
        step(&mut self.router, &mut around);
        for action in around.actions {
            match action {
                // On a full line every path looks dead, and a search for another would keep it
                // full. But a dead path can bring the upload limit down too, so the other links
                // have to show a queue, and an address that has just been heard is always tried.
                Action::Send(path, control)
                    if shared.send_queue.is_overdrawn(now)
                        && !relays.has_clear_link
                        && !self.router.is_promising(path, &control)
                        && (in_doubt
                            || !matches!(path, Path::Hop(_)) && self.as_neighbour().is_some()) => {}
                Action::Send(path, control) => {
                    self.send_control(now, path, &control, &mut shared.send_queue)
                }
                Action::Open { address, hop_limit } => {
                    shared.send_queue.open_towards(now, Hop::Direct(address), hop_limit)
                }
                Action::Moved(round_trip) => {
                    tracing::debug!(%peer, path = ?self.router.path(), ?round_trip, "new route");
                    self.link.on_new_route(now, round_trip);
                }
            }
        }
        shared.send_queue.set_neighbour(peer, self.as_neighbour());
    }

    pub fn deadline(&self, send_queue: &SendQueue) -> Option<Moment> {
        let transmit_at = self.link.transmit_at(send_queue.bulk_free_at(self.peer()));
        earliest([Some(transmit_at), self.confirm_at(), self.closed_at(), self.route_deadline()])
    }

    pub fn confirm_at(&self) -> Option<Moment> {
        self.confirm.as_ref().map(|(_, retry)| retry.at)
    }

    /// The path by which the answer came may have died since, and the router is not running yet.
    pub fn send_confirm(&mut self, now: Moment, relays: &Relays, send_queue: &mut SendQueue) {
        let (path, peer) = (self.router.path(), self.peer());
        if let Some((packet, retry)) = &mut self.confirm
            && retry.fire_at_most_every(now, relays.pause)
        {
            for path in [path].into_iter().chain(relays.reserve_for(retry)) {
                send_queue.send_bytes(now, path, peer, packet);
            }
            // If the last confirmation was lost, so was all that followed it.
            self.link.hurry(Lane::Prompt);
        }
    }

    pub fn transmit(&mut self, now: Moment, send_queue: &mut SendQueue) {
        let path = self.router.path();
        while self.link.transmit_at(send_queue.bulk_free_at(self.peer())) <= now {
            let line_free_at = send_queue.bulk_free_at(self.peer());
            self.send(now, path, send_queue, |link, out| link.transmit(now, line_free_at, out));
        }
    }

    pub fn send_control(
        &mut self,
        now: Moment,
        path: Path,
        control: &Control,
        queue: &mut SendQueue,
    ) {
        let control = codec::encode_message(control);
        self.send(now, path, queue, |link, out| link.transmit_control(now, &control, out));
    }

    pub fn send(
        &mut self,
        now: Moment,
        path: Path,
        send_queue: &mut SendQueue,
        write: impl FnOnce(&mut Link, &mut Vec<u8>),
    ) {
        send_queue.send(now, path, self.peer(), |out| {
            Packet::Data { link: self.remote_id, sealed: &[] }.write(out);
            write(&mut self.link, out);
        })
    }

    /// Stops listening, but goes on until what was sent has arrived.
    pub fn close(&mut self, now: Moment) {
        self.closing_until.get_or_insert(now + LINGER);
    }

    pub fn closed_at(&self) -> Option<Moment> {
        let delivered = self.link.backlog(Lane::Prompt) + self.link.backlog(Lane::Bulk) == 0;
        self.closing_until.map(|until| if delivered { until - LINGER } else { until })
    }

    pub fn say_goodbye(&mut self, now: Moment, send_queue: &mut SendQueue) {
        for _ in 0..GOODBYES {
            self.send_control(now, self.router.path(), &Control::Goodbye, send_queue);
        }
    }
}
