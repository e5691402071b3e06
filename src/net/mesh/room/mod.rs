//! How a joiner reaches a host that is behind a NAT: they meet in a room on a signalling server.
//!
//! 1. The host greets each arrival with an `Offer` of its candidates.
//! 2. The joiner opens its own NAT towards them, and sends a `Reply` with its own.
//! 3. The host punches, which opens its NAT, and sends `Go`.
//! 4. The joiner calls the host's candidates, and any address from which a punch came.
//! 5. If no answer comes, it sends `WantsRelay`, and both try their TURN servers too.
//!
//! As between two members, no datagram reaches a NAT that has not been opened for it. A joiner
//! leaves the room once it has a link. Whoever learns another candidate of its own repeats its
//! step.

// Only a driver makes a room speak, and this feature brings the real one.
#![cfg_attr(not(feature = "rooms"), allow(dead_code))]

mod code;
mod host;
mod joiner;
mod reconnect;

use std::collections::VecDeque;

pub use code::{ParseCodeError, RoomCode};
pub(crate) use host::RoomClaim;
use host::RoomHost;
use joiner::RoomJoiner;
use reconnect::Reconnector;
use serde::{Deserialize, Serialize};

use super::address::{Candidate, MAX_CANDIDATES, Path, turn_paths};
use super::connection::Shared;
use super::diagnosis::{NetworkEvent, NoRoute, Situation};
use super::handshake::HostPaths;
use super::packet::{Nonce, PROTOCOL_VERSION};
use super::slots::Slots;
use crate::codec;
use crate::net::link::PublicKey;
use crate::text::Text;
use crate::time::{Moment, earliest};

/// Begins each signal, so that any version can tell another's from junk.
const SIGNAL_PREFIX: &str = "quickmarch/";

/// Somebody in the room, by the server's name for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RoomPeer(pub u128);

/// What a driver hears from the room server.
#[derive(Clone, Debug)]
pub(crate) enum RoomInput {
    Opened,
    Closed(String),
    Arrived(RoomPeer),
    Signal(RoomPeer, String),
    /// From a peer on WebRTC if we are on UDP, or the other way round.
    ForeignSignal(String),
}

/// Why a joiner did not get to call the host, or got no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum RoomFailure {
    Server(String),
    Empty,
    OtherVersion(u16),
    OtherTransport,
    NoRoute(NoRoute),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct PeerInfo {
    name: Text,
    candidates: Vec<Candidate>,
    situation: Situation,
}

impl PeerInfo {
    fn own(name: &Text, shared: &Shared) -> Self {
        let candidates = shared.own_candidates.clone();
        Self { name: name.clone(), candidates, situation: shared.servers.situation() }
    }

    fn sanitized(mut self, shared: &Shared) -> Self {
        self.candidates.truncate(MAX_CANDIDATES);
        self.candidates.sort_by_key(|candidate| candidate.address);
        self.candidates.dedup_by_key(|candidate| candidate.address);
        self.candidates.retain(|candidate| candidate.is_plausible(&shared.own_candidates));
        self
    }

    fn direct_paths(&self) -> impl Iterator<Item = Path> {
        let direct = self.candidates.iter().filter(|candidate| !candidate.relayed);
        direct.map(|candidate| Path::direct(candidate.address))
    }

    /// Paths through its TURN server, and with `through_ours` through ours as well.
    fn turn_paths(&self, through_ours: bool) -> impl Iterator<Item = Path> {
        let theirs = self.candidates.iter().filter(|candidate| candidate.relayed);
        let ours = turn_paths(&self.candidates).filter(move |_| through_ours);
        theirs.map(|candidate| Path::direct(candidate.address)).chain(ours)
    }

    fn no_route_to(&self, host: &Self) -> NoRoute {
        NoRoute::between((self.name.as_str(), self.situation), (host.name.as_str(), host.situation))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Signal {
    /// Asks for an offer. The server tells only those who were in the room first of a newcomer.
    Knock,
    Offer(PeerInfo, PublicKey),
    /// The host's punches carry the nonce.
    Reply(PeerInfo, Nonce),
    Go(PeerInfo),
    /// The joiner has given up, and this is what it knows by now.
    GaveUp(Situation),
    /// A link's packet, between two members that cannot reach each other.
    Sealed(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The joiner's call has had no answer. Only now is it worth a permission on a TURN server.
    WantsRelay,
}

impl Signal {
    fn to_text(&self) -> String {
        format!("{SIGNAL_PREFIX}{PROTOCOL_VERSION}:{}", hex::encode(codec::encode_message(self)))
    }

    /// The error holds the sender's version, if it is another one of ours.
    fn parse(text: &str) -> Result<Self, Option<u16>> {
        let (version, body) =
            text.strip_prefix(SIGNAL_PREFIX).and_then(|rest| rest.split_once(':')).ok_or(None)?;
        match version.parse().map_err(|_| None)? {
            PROTOCOL_VERSION => {
                hex::decode(body).ok().and_then(|bytes| codec::decode(&bytes).ok()).ok_or(None)
            }
            other => Err(Some(other)),
        }
    }
}

/// What a room asks of the mesh.
pub(super) enum Request {
    /// Call the host on these paths too.
    Call(HostPaths),
    Report(NetworkEvent),
    Fail(RoomFailure),
}

#[derive(Default)]
struct Output {
    signals: VecDeque<(RoomPeer, String)>,
    requests: VecDeque<Request>,
}

impl Output {
    /// A driver that has stopped sending must not make this grow.
    const MAX_SIGNALS: usize = 256;

    fn signal(&mut self, to: RoomPeer, signal: &Signal) {
        if self.signals.len() < Self::MAX_SIGNALS {
            self.signals.push_back((to, signal.to_text()));
        }
    }
}

#[derive(Default)]
enum Role {
    Host(RoomHost),
    #[default]
    Outside,
    Reconnector(Reconnector),
    /// There is no room, or the session is over.
    Gone,
}

/// How many others in the room are remembered, so that a later visit can knock.
const REMEMBERED_PEERS: usize = 8;

#[derive(Default)]
pub(crate) struct Room {
    role: Role,
    /// Beside the role, since a host that may have been deposed looks for the real one.
    joiner: Option<RoomJoiner>,
    /// While the driver is in the room: who else was last heard of there.
    present: Option<VecDeque<RoomPeer>>,
    output: Output,
    is_stale: bool,
    heard_at: Option<Moment>,
}

impl Room {
    pub(super) fn new(exists: bool) -> Self {
        Self { role: if exists { Role::Outside } else { Role::Gone }, ..Self::default() }
    }

    fn exists(&self) -> bool {
        !matches!(self.role, Role::Gone)
    }

    pub(super) fn host(&mut self, name: Text, key: PublicKey, claim: RoomClaim) {
        if self.exists() && !matches!(self.role, Role::Host(_)) {
            self.role = Role::Host(RoomHost::new(name, key, claim));
            // Those who are waiting there have to be told of a newcomer.
            self.is_stale = self.present.is_some();
        }
    }

    pub(super) fn stop_hosting(&mut self) {
        if matches!(self.role, Role::Host(_)) {
            self.role = Role::Outside;
        }
    }

    /// Looks for a host with one of `keys`, or for any if there are none.
    pub(super) fn visit(
        &mut self,
        now: Moment,
        name: Text,
        keys: Vec<PublicKey>,
        gives_up_at: Moment,
        shared: &mut Shared,
    ) {
        let mut joiner = RoomJoiner::new(name, keys, gives_up_at, shared);
        if let Some(present) = &self.present {
            joiner.on_input(now, RoomInput::Opened, shared, &mut self.output);
            for &id in present {
                joiner.on_input(now, RoomInput::Arrived(id), shared, &mut self.output);
            }
        }
        self.joiner = self.exists().then_some(joiner);
    }

    pub(super) fn end_visit(&mut self) {
        self.joiner = None;
        self.output.requests.retain(|request| matches!(request, Request::Report(_)));
    }

    pub(super) fn leave(&mut self) {
        self.role = Role::Gone;
        self.end_visit();
    }

    pub(super) fn heard_at(&self) -> Option<Moment> {
        self.heard_at.filter(|_| self.exists())
    }

    /// The connection to the server may be dead, as it is once our public address has changed.
    pub(super) fn reconnect(&mut self) {
        self.is_stale = self.is_wanted();
    }

    pub(super) fn on_new_candidates(&mut self, now: Moment, shared: &mut Shared) {
        match &mut self.role {
            Role::Host(host) => host.on_new_candidates(now),
            Role::Reconnector(reconnector) => reconnector.on_new_candidates(now),
            Role::Outside | Role::Gone => {}
        }
        if let Some(joiner) = &mut self.joiner {
            joiner.reply(now, shared, &mut self.output);
        }
    }

    /// Whether the driver should connect afresh.
    pub fn take_stale(&mut self) -> bool {
        std::mem::take(&mut self.is_stale)
    }

    /// Whether the driver should stay in the room, or go back there.
    pub fn is_wanted(&self) -> bool {
        let has_business = self.joiner.is_some() || !self.output.signals.is_empty();
        has_business || matches!(self.role, Role::Host(_) | Role::Reconnector(_))
    }

    /// The driver has left the room of its own accord.
    pub fn on_left(&mut self) {
        self.present = None;
        self.output.signals.clear();
    }

    pub fn poll_signal(&mut self) -> Option<(RoomPeer, String)> {
        self.output.signals.pop_front()
    }

    pub(super) fn poll_request(&mut self) -> Option<Request> {
        let request = self.output.requests.pop_front()?;
        match request {
            Request::Fail(_) => self.joiner = None,
            Request::Report(NetworkEvent::RoomTaken) => self.leave(),
            _ => {}
        }
        Some(request)
    }

    pub(super) fn on_input(
        &mut self,
        now: Moment,
        input: RoomInput,
        slots: &mut Slots,
        shared: &mut Shared,
    ) {
        if !matches!(input, RoomInput::Closed(_)) {
            self.heard_at = Some(now);
        }
        match (&input, &mut self.present) {
            (RoomInput::Opened, _) => self.present = Some(VecDeque::new()),
            (RoomInput::Closed(_), _) => self.on_left(),
            (RoomInput::Arrived(id) | RoomInput::Signal(id, _), Some(present)) => {
                present.retain(|known| known != id);
                present.truncate(REMEMBERED_PEERS - 1);
                present.push_front(*id);
            }
            _ => {}
        }
        if let Some(joiner) = &mut self.joiner {
            joiner.on_input(now, input.clone(), shared, &mut self.output);
        }
        match &mut self.role {
            Role::Host(host) => host.on_input(now, input, slots, shared, &mut self.output),
            Role::Reconnector(reconnector) => {
                reconnector.on_input(now, input, slots, shared, &mut self.output)
            }
            Role::Outside | Role::Gone => {}
        }
    }

    pub(super) fn on_punch(&mut self, nonce: Nonce, path: Path) {
        if let Some(joiner) = &mut self.joiner {
            joiner.on_punch(nonce, path, &mut self.output);
        }
    }

    pub(super) fn deadline(&self, slots: &Slots, shared: &Shared) -> Option<Moment> {
        let own = match &self.role {
            Role::Host(host) => host.deadline(shared),
            Role::Outside => reconnect::needed_at(slots),
            Role::Reconnector(reconnector) => reconnector.deadline(),
            Role::Gone => None,
        };
        earliest([own, self.joiner.as_ref().map(|joiner| joiner.deadline(shared))])
    }

    pub(super) fn on_timeout(&mut self, now: Moment, slots: &mut Slots, shared: &mut Shared) {
        if let Some(joiner) = &mut self.joiner {
            joiner.on_timeout(now, shared, &mut self.output);
        }
        match &mut self.role {
            Role::Host(host) => host.on_timeout(now, shared, &mut self.output),
            Role::Outside if reconnect::needed_at(slots).is_some_and(|at| now >= at) => {
                for &id in self.present.iter().flatten() {
                    self.output.signal(id, &Signal::Knock);
                }
                self.role = Role::Reconnector(Reconnector::default());
            }
            Role::Reconnector(_) if reconnect::needed_at(slots).is_none() => {
                self.role = Role::Outside
            }
            Role::Reconnector(reconnector) => {
                reconnector.on_timeout(now, slots, shared, &mut self.output)
            }
            Role::Outside | Role::Gone => {}
        }
    }
}
