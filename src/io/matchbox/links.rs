//! Opens a channel to whomever the engine sends to, and another when that one stops working.
//!
//! Whoever wants a channel rings. Of each pair, the lower station makes the offer, and only on a
//! ring from the higher, which answers a ring with a ring. So offers never cross, and none pile up
//! for a frozen tab.
//!
//! Anybody in the room can claim to be any station. So a channel that seems to work is replaced
//! only at the word of the peer that it was made with, who may hear nothing on it.

use std::collections::BTreeMap;
use std::task::Context;
use std::time::Duration;

use matchbox_socket::{Packet, PeerSignal};

use super::channel::{Channel, Role};
use super::ice::IceServers;
use super::presence::{Caller, Presence};
use super::signal::{LinkSignal, Signal, Station};
use crate::limits::MAX_PEERS;
use crate::net::RoomPeer;
use crate::time::{Moment, RateLimit, millis};

const RING_INTERVAL: Duration = millis(1000);
/// The engine pings an idle link every second.
const SILENCE: Duration = millis(3000);
/// Less than the half minute after which the native stack gives up, which it may do with a panic.
const OPENING_TIME: Duration = millis(20_000);
const REOPENING_TIME: Duration = millis(6000);
/// A page has only so many connections, so a peer that cannot be reached is tried ever more rarely.
const FREE_FAILURES: u32 = 2;
const PAUSE: Duration = millis(30_000);
const MOST_PAUSES: u32 = 60;
const MOST_LINKS: usize = 2 * MAX_PEERS;
/// matchbox queues what cannot be sent, without bound. This is over a minute of a match.
const MOST_UNANSWERED: u32 = 4096;
const ATTEMPTS_PER_SECOND: u64 = 2;
/// Enough for a joiner to call a full session at once.
const ATTEMPT_BURST: Duration = millis(32_000);

pub struct Links {
    own: Station,
    ice: IceServers,
    links: BTreeMap<Station, Link>,
    attempts: RateLimit,
    offers_made: u32,
}

#[derive(Default)]
struct Link {
    open: Option<Channel>,
    /// The server's name for the other end of that channel, which nobody else can use.
    opened_with: Option<RoomPeer>,
    attempt: Option<Attempt>,
    heard_at: Moment,
    /// Since when, and how many datagrams.
    unanswered: Option<(Moment, u32)>,
    rang_at: Moment,
    /// Attempts in a row that opened nothing.
    failures: u32,
    rests_until: Moment,
}

/// A channel that is not open yet.
struct Attempt {
    channel: Channel,
    number: u32,
    /// The other end, until our connection to the server is lost, and with it perhaps a step.
    with: Option<RoomPeer>,
    began: Moment,
}

impl Links {
    pub fn new(own: Station, ice: IceServers) -> Self {
        let attempts = RateLimit::new(ATTEMPTS_PER_SECOND, ATTEMPT_BURST);
        Self { own, ice, links: BTreeMap::new(), attempts, offers_made: 0 }
    }

    pub fn send(&mut self, now: Moment, to: Station, datagram: Packet, room: &Presence) {
        let is_known = self.links.contains_key(&to) || room.claimants(to).next().is_some();
        let Some(link) = is_known.then(|| self.link(now, to)).flatten() else { return };
        link.send(now, datagram);
        if link.needs_channel(now) && link.may_ring(now) {
            room.claimants(to).for_each(|peer| room.send(peer, Signal::Link(LinkSignal::Ring)));
        }
    }

    /// Whether there is a channel to this station, or one has been asked for.
    pub fn knows(&self, station: Station) -> bool {
        self.links.contains_key(&station)
    }

    pub fn on_signal(&mut self, now: Moment, from: Caller, signal: LinkSignal, room: &Presence) {
        let is_offerer = self.own < from.station;
        let Some(link) = self.link(now, from.station).filter(|link| link.heeds(now, from.peer))
        else {
            return;
        };
        let attempt = link.attempt.as_mut().filter(|attempt| attempt.with == Some(from.peer));
        match (signal, attempt) {
            (LinkSignal::Ring, None) if is_offerer => {
                self.offers_made = self.offers_made.wrapping_add(1);
                self.begin(now, from, self.offers_made, Role::Offerer);
            }
            (LinkSignal::Ring, _) => {
                if !is_offerer && link.may_ring(now) {
                    room.send(from.peer, Signal::Link(LinkSignal::Ring));
                }
            }
            (LinkSignal::Step { attempt, step }, Some(ours)) if attempt == ours.number => {
                ours.channel.on_step(step)
            }
            (LinkSignal::Step { attempt, step: PeerSignal::Offer(offer) }, _) if !is_offerer => {
                self.begin(now, from, attempt, Role::Answerer(&offer))
            }
            (LinkSignal::Step { .. }, _) => {}
        }
    }

    pub fn on_room_lost(&mut self) {
        let attempts = self.links.values_mut().filter_map(|link| link.attempt.as_mut());
        attempts.for_each(|attempt| attempt.with = None);
    }

    /// Drives every channel, and hands over what has arrived.
    pub fn poll(
        &mut self,
        now: Moment,
        context: &mut Context,
        room: &Presence,
        mut deliver: impl FnMut(Station, Packet),
    ) {
        for (&station, link) in &mut self.links {
            link.poll_attempt(now, context, room);
            link.open.take_if(|channel| !channel.drive(context));
            while let Some(datagram) = link.open.as_mut().and_then(|open| open.receive(context)) {
                (link.heard_at, link.unanswered) = (now, None);
                deliver(station, datagram);
            }
        }
        self.links.retain(|_, link| {
            link.open.is_some()
                || link.attempt.is_some()
                || link.failures > 0
                || now < link.rang_at + RING_INTERVAL
        });
    }

    fn begin(&mut self, now: Moment, with: Caller, number: u32, role: Role) {
        if let Some(link) = self.links.get_mut(&with.station)
            && now >= link.rests_until
            && self.attempts.try_spend(now, 1)
            && let Some(channel) = Channel::new(&self.ice, role)
        {
            link.attempt = Some(Attempt { channel, number, with: Some(with.peer), began: now });
        }
    }

    /// A new link takes the place of the longest silent, if there is no other.
    fn link(&mut self, now: Moment, station: Station) -> Option<&mut Link> {
        if self.links.len() >= MOST_LINKS && !self.links.contains_key(&station) {
            let idle = self.links.iter().filter(|(_, link)| !link.works(now));
            let (&oldest, _) = idle.min_by_key(|(_, link)| link.heard_at)?;
            self.links.remove(&oldest);
        }
        Some(self.links.entry(station).or_insert_with(Link::untried))
    }
}

impl Link {
    fn untried() -> Self {
        let never = Moment::LONG_AGO;
        Self { heard_at: never, rang_at: never, rests_until: never, ..Self::default() }
    }

    fn works(&self, now: Moment) -> bool {
        self.open.is_some() && now < self.heard_at + SILENCE
    }

    /// A channel can fail in one direction alone. The native stack's does through TURN, when it
    /// meets a stale nonce and forgets the number under which the server still sends.
    fn heeds(&self, now: Moment, peer: RoomPeer) -> bool {
        !self.works(now) || self.opened_with == Some(peer)
    }

    /// A browser's channel does not report that it has failed. The old one serves until the new
    /// opens.
    fn needs_channel(&self, now: Moment) -> bool {
        let is_silent = self.unanswered.is_some_and(|(since, _)| now - since > SILENCE);
        (self.open.is_none() || is_silent)
            && self.attempt.as_ref().is_none_or(|attempt| attempt.with.is_none())
    }

    fn may_ring(&mut self, now: Moment) -> bool {
        (now >= self.rang_at + RING_INTERVAL).then(|| self.rang_at = now).is_some()
    }

    fn send(&mut self, now: Moment, datagram: Packet) {
        let Some(channel) = &mut self.open else { return };
        channel.send(datagram);
        let (_, count) = self.unanswered.get_or_insert((now, 0));
        *count += 1;
        if *count > MOST_UNANSWERED {
            self.open = None;
        }
    }

    fn poll_attempt(&mut self, now: Moment, context: &mut Context, room: &Presence) {
        // An end whose old channel has recovered may ignore the steps, so a replacement is given
        // less time.
        let time = if self.open.is_some() { REOPENING_TIME } else { OPENING_TIME };
        let has_failed =
            |attempt: &mut Attempt| now - attempt.began > time || !attempt.channel.drive(context);
        if self.attempt.take_if(has_failed).is_some() && self.open.is_none() {
            self.failures += 1;
            let pauses = self.failures.saturating_sub(FREE_FAILURES);
            self.rests_until = now + PAUSE * pauses.saturating_mul(pauses).min(MOST_PAUSES);
        }
        let Some(attempt) = &mut self.attempt else { return };
        while let Some(step) = attempt.channel.next_step(context) {
            let signal = Signal::Link(LinkSignal::Step { attempt: attempt.number, step });
            if let Some(peer) = attempt.with {
                room.send(peer, signal);
            }
        }
        if let Some(attempt) = self.attempt.take_if(|attempt| attempt.channel.has_opened()) {
            (self.open, self.heard_at, self.unanswered) = (Some(attempt.channel), now, None);
            (self.opened_with, self.failures) = (attempt.with, 0);
        }
    }
}
