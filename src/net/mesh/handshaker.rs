//! Places and answers calls, and decides whose link a finished handshake is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::address::{Arrival, Candidate, Path};
use super::connection::{Connection, Remote, Shared, StrangerId};
use super::handshake::{Answering, Call, Callee, Greeting, HostPaths};
use super::packet::LinkId;
use super::relay::Relays;
use super::slots::{Slot, Slots};
use crate::ids::PeerId;
use crate::net::link::{KeyPair, Link, PublicKey};
use crate::time::{Moment, RateLimit, millis};

/// Each hello costs three scalar multiplications. At this rate a flood of them takes a few
/// percent of a core.
const HELLOS_PER_SECOND: u64 = 200;

/// What one member must know to link to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    pub key: PublicKey,
    pub candidates: Vec<Candidate>,
}

/// A packet's way to us, and its sender if a relay has named one.
#[derive(Clone, Copy)]
pub struct Origin {
    pub arrival: Arrival,
    pub sender: Option<PeerId>,
}

pub struct Handshaker {
    pub key_pair: KeyPair,
    /// Members that have been introduced and have no link yet.
    pub expected: BTreeMap<PeerId, Contact>,
    strangers_seen: u64,
    /// Apart, so that a flood from outside does not keep members from linking.
    hellos_from_outside: RateLimit,
    hellos_from_members: RateLimit,
}

impl Handshaker {
    pub fn new(key_pair: KeyPair) -> Self {
        let hellos = RateLimit::new(HELLOS_PER_SECOND, millis(400));
        Self {
            key_pair,
            expected: BTreeMap::new(),
            strangers_seen: 0,
            hellos_from_outside: hellos.clone(),
            hellos_from_members: hellos,
        }
    }

    pub fn call(&self, now: Moment, callee: Callee, slots: &mut Slots, shared: &mut Shared) {
        let id = slots.vacancy();
        let call = Call::new(now, callee, id, &self.key_pair, &mut shared.rng);
        slots.replace(id, Slot::Calling(Box::new(call)));
    }

    /// Adds paths to the call for the host, which it places if there is none.
    pub fn call_host(&self, now: Moment, more: HostPaths, slots: &mut Slots, shared: &mut Shared) {
        for slot in slots.iter_mut() {
            if let Slot::Calling(call) = slot
                && let Callee::Host(known) = &mut call.callee
            {
                return known.merge(more);
            }
        }
        self.call(now, Callee::Host(more), slots, shared);
    }

    pub fn send_hello(now: Moment, call: &Call, relays: &Relays, shared: &mut Shared) {
        match call.callee {
            Callee::Host(HostPaths { ref paths, ref reserve, .. }) => {
                let reserve = reserve.iter().filter(|_| call.retry.needs_reserve());
                for &path in paths.iter().chain(reserve) {
                    shared.send_queue.send_bytes(now, path, None, &call.hello);
                }
            }
            Callee::Member { peer, introducer } => {
                // The introducer knows us both. Others may too, in case it has gone.
                let carried = call.retry.needs_reserve().then_some(Path::Carried(introducer));
                let other = relays.reserve_for(&call.retry).filter(|&other| Some(other) != carried);
                for path in [Path::Via(introducer)].into_iter().chain(carried).chain(other) {
                    shared.send_queue.send_bytes(now, path, Some(peer), &call.hello);
                }
            }
        }
    }

    /// Takes one handshake message from the rate that `origin` is allowed.
    pub fn has_time_for(&mut self, now: Moment, origin: Origin) -> bool {
        match origin.sender {
            Some(_) => self.hellos_from_members.try_spend(now, 1),
            None => self.hellos_from_outside.try_spend(now, 1),
        }
    }

    pub fn on_hello(
        &mut self,
        now: Moment,
        hello: Greeting,
        origin: Origin,
        slots: &mut Slots,
        shared: &mut Shared,
    ) {
        if slots.has_call(hello.nonce) || !self.has_time_for(now, origin) {
            return;
        }
        let Origin { arrival, sender } = origin;
        for slot in slots.iter() {
            if let Slot::Answering(answering) = slot
                && answering.hello == hello
            {
                return shared.send_queue.send_bytes(now, arrival.path, sender, &answering.answer);
            }
        }
        let id = slots.vacancy();
        if let Ok(answering) = Answering::new(now, hello, id, &self.key_pair, &mut shared.rng) {
            shared.send_queue.send_bytes(now, arrival.path, sender, &answering.answer);
            slots.replace(id, Slot::Answering(Box::new(answering)));
        }
    }

    /// Turns a call into a link, and returns who answered.
    pub fn on_answer(
        &mut self,
        now: Moment,
        id: LinkId,
        noise: &[u8],
        origin: Origin,
        slots: &mut Slots,
        shared: &mut Shared,
    ) -> Option<Remote> {
        let Slot::Calling(call) = slots.get(id)? else { return None };
        if !self.has_time_for(now, origin) {
            return None;
        }
        let remote_id = call.read_answer(noise).ok()?;
        let Slot::Calling(call) = slots.replace(id, Slot::Free) else { return None };
        let round_trip = (now - call.started).min(millis(1000));
        let (callee, keys, confirm) = call.confirm(remote_id, shared.send_queue.own_id);
        let member = match callee {
            Callee::Host(mut host) if !host.accepts(keys.remote) => {
                host.paths.retain(|&path| path != origin.arrival.path);
                host.reserve.retain(|&path| path != origin.arrival.path);
                self.call(now, Callee::Host(host), slots, shared);
                return None;
            }
            Callee::Host(_) => None,
            Callee::Member { peer, .. } if self.is_expected(peer, keys.remote) => Some(peer),
            // Its id has passed to a newcomer, whose introduction is on its way to us.
            Callee::Member { .. } => return None,
        };
        let mut link = Link::new(now, keys, round_trip);
        // We chose whom to call, and a host's welcome holds the whole lobby.
        link.allow_large_messages();
        let (remote, confirm) = (self.next_stranger(), Some(confirm));
        let connection = Connection::new(now, link, remote, remote_id, origin.arrival, confirm);
        Some(self.connect(id, connection, member, slots, shared))
    }

    /// Turns an answered call into a link, and returns who called.
    pub fn on_confirm(
        &mut self,
        now: Moment,
        id: LinkId,
        noise: &[u8],
        origin: Origin,
        slots: &mut Slots,
        shared: &mut Shared,
    ) -> Option<Remote> {
        let Slot::Answering(answering) = slots.get(id)? else { return None };
        // A relay has vouched for its sender, and another one may bring the confirmation.
        let is_proven = origin.sender.is_some() || origin.arrival.path == answering.hello.path;
        if !is_proven || !self.has_time_for(now, origin) {
            return None;
        }
        let (keys, member) = answering.read_confirm(noise, |member, keys| match member {
            Some(peer) => self.is_expected(peer, keys.remote),
            None => origin.sender.is_none(),
        })?;
        let link = Link::new(now, keys, (now - answering.started).min(millis(1000)));
        let (remote, remote_id) = (self.next_stranger(), answering.hello.caller);
        let connection = Connection::new(now, link, remote, remote_id, origin.arrival, None);
        Some(self.connect(id, connection, member, slots, shared))
    }

    fn is_expected(&self, peer: PeerId, key: PublicKey) -> bool {
        self.expected.get(&peer).is_some_and(|contact| contact.key == key)
    }

    fn next_stranger(&mut self) -> Remote {
        self.strangers_seen += 1;
        Remote::Stranger(StrangerId(self.strangers_seen))
    }

    fn connect(
        &mut self,
        id: LinkId,
        mut connection: Connection,
        member: Option<PeerId>,
        slots: &mut Slots,
        shared: &mut Shared,
    ) -> Remote {
        if let Some((peer, contact)) = member.and_then(|peer| self.expected.remove_entry(&peer)) {
            connection.become_member(peer, &contact.candidates, shared);
        }
        let remote = connection.remote;
        slots.replace(id, Slot::Connected(Box::new(connection)));
        remote
    }
}
