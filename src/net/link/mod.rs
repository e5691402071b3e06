//! One encrypted link between two peers. It knows no addresses, games or ticks.
//!
//! A link carries three kinds of traffic:
//! - **input packets**, small and unreliable, which the layer above sends at a steady rate;
//! - **messages**, reliable and ordered, on a prompt lane or a paced one;
//! - **control messages**, unreliable, each in a packet of its own so that it can take a route of its own.
//!
//! A packet costs 50 bytes before it says anything. So while input packets flow, acks, pings and
//! prompt messages ride with the next one.
//!
//! Feed packets to [`Link::receive`] and drain [`Link::next_message`]. Call [`Link::transmit`]
//! when [`Link::transmit_at`] has come, and for each input packet.

mod channel;
mod noise;
mod pacer;
#[cfg(test)]
mod tests;
mod timing;
mod window;

use std::time::Duration;

pub use channel::Bytes;
use channel::{FRAGMENT_HEADER_BYTES, Receiver, Sender};
pub use noise::{Handshake, KeyPair, Keys, ParseKeyError, PublicKey, Role, Transcript};
use pacer::Pacer;
pub use timing::Timing;
use timing::{Echo, Stamp};
use window::ReplayWindow;

use crate::codec::wire::{Malformed, Put, Reader};
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::time::{Moment, earliest, millis};

/// Leaves room for the mesh's header, a relaying peer's, a TURN server's, and another link's.
pub const MAX_PACKET_BYTES: usize = MAX_DATAGRAM_BYTES - 10 - 27;
const MAX_PLAIN_BYTES: usize = MAX_PACKET_BYTES - 4 - noise::TAG_BYTES;
/// A packet has the low 15 bits of its number, or 31 of them if this bit is set.
const LONG_NUMBER: u16 = 1 << 15;
/// After so many packets with no echo, the other end may be too far behind to expand a short
/// number.
const SHORT_NUMBER_SPAN: u64 = 1 << 12;
/// Flags, a stamp, an echo and two full acks.
const MAX_HEADER_BYTES: usize = 1 + 2 + 5 + 2 * 42;
pub const MAX_INPUT_BYTES: usize = MAX_PLAIN_BYTES - MAX_HEADER_BYTES;
const MAX_FRAGMENT_BYTES: usize = MAX_INPUT_BYTES - 1 - FRAGMENT_HEADER_BYTES;

pub const MAX_MESSAGE_BYTES: usize = 2 * 1024 * 1024;
/// Until the other end is known to be a member, it gets to fill little memory.
const MAX_STRANGER_MESSAGE_BYTES: usize = 8 * 1024;
const PROMPT_FLIGHT_BYTES: usize = 16 * 1024;

/// A ping that rides with an input packet costs nothing, and its echo three bytes.
const PING_WITH_INPUTS: Duration = millis(100);
const PING_WITH_SLOW_INPUTS: Duration = millis(300);
/// Far below the 30 seconds after which the strictest NATs forget a mapping.
const PING_WHEN_IDLE: Duration = millis(1000);
const PING_WHEN_UNANSWERED: Duration = millis(250);
const PINGS_BEFORE_DOUBT: u8 = 5;
const LONGEST_DETOUR: Duration = millis(5000);
/// The longest that anything waits for an input packet to ride with.
const LONGEST_WAIT: Duration = millis(750);

/// The first byte of a packet's plaintext. The parts follow in the order of these bits.
mod flag {
    pub const PING: u8 = 1;
    pub const ECHO: u8 = 1 << 1;
    pub const ACK: [u8; 2] = [1 << 2, 1 << 3];
    pub const FRAGMENTS: [u8; 2] = [1 << 4, 1 << 5];
    pub const INPUT: u8 = 1 << 6;
    pub const CONTROL: u8 = 1 << 7;
}

/// Messages keep their order within a lane, and not between lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Prompt,
    /// Paced, so that it never delays an input packet.
    Bulk,
}

/// The unreliable part of a packet.
#[derive(Debug, PartialEq, Eq)]
pub enum Body<'a> {
    None,
    /// `sent_at` is by our own clock, and unknown until a first echo has come back.
    InputPacket {
        bytes: &'a [u8],
        sent_at: Option<Moment>,
        /// Nothing came with it that the next input packet cannot answer.
        is_plain: bool,
    },
    Control(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejected {
    /// Forged, damaged or replayed. Anybody could have sent it, so it means nothing.
    Unauthentic,
    /// The other end really sent this, and it makes no sense.
    Nonsense,
}

/// The pings sent since the last echo.
struct Unanswered {
    first_at: Moment,
    last_counted_at: Moment,
    count: u8,
}

pub struct Link {
    keys: Keys,
    next_number: u64,
    /// What that was when an echo last came.
    echoed_number: u64,
    window: ReplayWindow,
    timing: Timing,
    senders: [Sender; 2],
    receivers: [Receiver; 2],
    pacer: Pacer,
    /// The stamp to echo, and when it arrived.
    to_echo: Option<(Stamp, Moment)>,
    /// Since when an echo, an ack or a prompt message has waited for a packet.
    owed_since: Option<Moment>,
    /// When the next input packet is expected at the latest.
    next_input: Moment,
    pinged_at: Moment,
    unanswered: Option<Unanswered>,
    heard_at: Moment,
    plain: Vec<u8>,
}

impl Link {
    pub fn new(now: Moment, keys: Keys, round_trip: Duration) -> Self {
        Self {
            keys,
            next_number: 0,
            echoed_number: 0,
            window: ReplayWindow::default(),
            timing: Timing::new(now, round_trip),
            senders: [Sender::new(PROMPT_FLIGHT_BYTES), Sender::new(usize::MAX)],
            receivers: [(); 2].map(|()| Receiver::new(MAX_STRANGER_MESSAGE_BYTES)),
            pacer: Pacer::new(),
            to_echo: None,
            owed_since: None,
            next_input: now,
            pinged_at: now - PING_WHEN_IDLE,
            unanswered: None,
            heard_at: now,
            plain: Vec::new(),
        }
    }

    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    pub fn timing(&self) -> &Timing {
        &self.timing
    }

    pub fn loss_per_mille(&self) -> u32 {
        self.window.loss_per_mille()
    }

    pub fn heard_at(&self) -> Moment {
        self.heard_at
    }

    /// Since when our pings have had no echo. This shows a failure in either direction.
    pub fn unanswered_since(&self) -> Option<Moment> {
        self.unanswered.as_ref().map(|pings| pings.first_at)
    }

    /// When so many pings will have been lost that chance is no longer the likely cause.
    pub fn route_doubtful_at(&self) -> Option<Moment> {
        let pings = self.unanswered.as_ref().filter(|pings| pings.count == PINGS_BEFORE_DOUBT)?;
        Some(pings.last_counted_at + self.timing.timeout())
    }

    /// How far the latest round trip and the smoothed one are above the least. If the other end is
    /// heard and has answered none of many pings, their wait counts as the round trip.
    pub fn excess_delay(&self) -> Option<[Duration; 2]> {
        let unanswered = self.unanswered.as_ref().filter(|pings| pings.count == PINGS_BEFORE_DOUBT);
        let awaited = unanswered.map_or(Duration::ZERO, |pings| self.heard_at - pings.first_at);
        self.timing.excess(awaited)
    }

    /// Since when the other end may be gone. One that is heard and does not answer may have a long
    /// queue on the way to it, and so gets some more time.
    pub fn silent_since(&self) -> Option<Moment> {
        self.unanswered_since().map(|since| self.heard_at.clamp(since, since + LONGEST_DETOUR))
    }

    /// Bytes of messages that the other end has not acknowledged.
    pub fn backlog(&self, lane: Lane) -> usize {
        self.senders[lane as usize].backlog()
    }

    pub fn allow_large_messages(&mut self) {
        self.receivers.iter_mut().for_each(|lane| lane.message_limit = MAX_MESSAGE_BYTES);
    }

    pub fn on_new_route(&mut self, now: Moment, round_trip: Duration) {
        self.timing.restart(now, round_trip);
        self.pacer = Pacer::new();
        self.unanswered = None;
        self.pinged_at = now - PING_WHEN_IDLE;
    }

    pub fn send(&mut self, now: Moment, lane: Lane, message: impl Into<Bytes>) {
        self.senders[lane as usize].push(message.into());
        if lane == Lane::Prompt {
            self.owed_since.get_or_insert(now);
        }
    }

    /// Somebody is held up until the last message on `lane` arrives. Into a queue, copies would
    /// only make it later.
    pub fn hurry(&mut self, lane: Lane) {
        if !self.timing.shows_a_queue() {
            self.senders[lane as usize].hurry();
        }
    }

    pub fn next_message(&mut self) -> Option<Bytes> {
        self.receivers.iter_mut().find_map(Receiver::next_message)
    }

    /// When the link next needs a packet of its own. Bulk data waits for `line_free_at` too.
    pub fn transmit_at(&self, line_free_at: Moment) -> Moment {
        let ping_at = self.pinged_at + self.ping_interval();
        let can_wait = earliest([self.owed_since, self.resend_at(Lane::Prompt)])
            .map_or(ping_at, |at| at.min(ping_at));
        // Like TCP, ack every second fragment at once: the sender's pacing needs the round trips.
        let bulk_ack =
            (self.receivers[Lane::Bulk as usize].unacknowledged() >= 2).then_some(self.heard_at);
        let with_input = self.next_input.clamp(can_wait, can_wait + LONGEST_WAIT);
        earliest([bulk_ack, self.bulk_at(line_free_at)]).map_or(with_input, |at| at.min(with_input))
    }

    #[inline]
    fn resend_at(&self, lane: Lane) -> Option<Moment> {
        let sender = &self.senders[lane as usize];
        if sender.is_idle() { None } else { sender.resend_at(self.timing.timeout()) }
    }

    fn ping_interval(&self) -> Duration {
        match self.unanswered {
            Some(_) => self.timing.timeout().clamp(PING_WHEN_UNANSWERED, PING_WHEN_IDLE),
            None => PING_WHEN_IDLE,
        }
    }

    fn bulk_at(&self, line_free_at: Moment) -> Option<Moment> {
        let [_, bulk] = &self.senders;
        let ready_at = if bulk.has_new() { Moment::LONG_AGO } else { self.resend_at(Lane::Bulk)? };
        Some(ready_at.max(self.pacer.allowed_at(line_free_at)))
    }

    /// Appends a packet with whatever is due.
    pub fn transmit(&mut self, now: Moment, line_free_at: Moment, out: &mut Vec<u8>) {
        let mut plain = self.begin(now, self.ping_interval());
        self.write_prompt(now, MAX_PLAIN_BYTES, &mut plain);
        if self.bulk_at(line_free_at).is_some_and(|at| at <= now) {
            self.write_bulk(now, &mut plain);
        }
        self.seal(plain, out);
    }

    /// Appends a packet with an input packet. The next one is promised within `interval`.
    pub fn transmit_input(
        &mut self,
        now: Moment,
        input: &[u8],
        interval: Duration,
        out: &mut Vec<u8>,
    ) {
        debug_assert!(input.len() <= MAX_INPUT_BYTES);
        self.next_input = now + interval + interval / 2;
        // The pacer has to see a queue as soon as one forms.
        let is_pacing = !self.senders[Lane::Bulk as usize].is_idle();
        let ping_interval = (interval * 3 / 4).clamp(PING_WITH_INPUTS, PING_WITH_SLOW_INPUTS);
        let mut plain = self.begin(now, if is_pacing { Duration::ZERO } else { ping_interval });
        self.write_prompt(now, MAX_PLAIN_BYTES - input.len(), &mut plain);
        plain[0] |= flag::INPUT;
        plain.extend_from_slice(input);
        self.seal(plain, out);
    }

    /// Appends a packet with a control message and nothing else, since its route may lead nowhere.
    pub fn transmit_control(&mut self, now: Moment, control: &[u8], out: &mut Vec<u8>) {
        let mut plain = self.blank(now);
        plain[0] = flag::CONTROL;
        plain.extend_from_slice(control);
        self.seal(plain, out);
    }

    #[cfg(feature = "sim")]
    pub fn transmit_forged(&mut self, plain: &[u8], out: &mut Vec<u8>) {
        self.seal(plain.to_vec(), out);
    }

    fn blank(&mut self, now: Moment) -> Vec<u8> {
        let mut plain = std::mem::take(&mut self.plain);
        plain.clear();
        plain.push(0);
        plain.put_u16(Stamp::of(now).0);
        plain
    }

    /// Starts a packet with a ping, if one is due, and the answers that we owe.
    fn begin(&mut self, now: Moment, ping_interval: Duration) -> Vec<u8> {
        let mut plain = self.blank(now);
        if now - self.pinged_at >= ping_interval {
            plain[0] |= flag::PING;
            self.pinged_at = now;
            let none = Unanswered { first_at: now, last_counted_at: now, count: 0 };
            let pings = self.unanswered.get_or_insert(none);
            let is_spaced = pings.count == 0 || now - pings.last_counted_at >= PING_WITH_INPUTS;
            if pings.count < PINGS_BEFORE_DOUBT && is_spaced {
                (pings.last_counted_at, pings.count) = (now, pings.count + 1);
            }
        }
        if let Some((stamp, arrived)) = self.to_echo.take() {
            let echo = Echo::new(stamp, now - arrived);
            plain[0] |= flag::ECHO;
            plain.put_u16(echo.stamp.0);
            plain.put_varint(echo.held);
        }
        for (receiver, flag) in self.receivers.iter_mut().zip(flag::ACK) {
            if receiver.unacknowledged() > 0 {
                plain[0] |= flag;
                receiver.write_ack(&mut plain);
            }
        }
        plain
    }

    fn write_prompt(&mut self, now: Moment, limit: usize, plain: &mut Vec<u8>) {
        let sender = &mut self.senders[Lane::Prompt as usize];
        if !sender.is_idle() {
            let (timeout, count_at) = (self.timing.timeout(), plain.len());
            plain.push(0);
            while let Some(room) = limit.checked_sub(plain.len() + FRAGMENT_HEADER_BYTES)
                && plain[count_at] < u8::MAX
                && sender.write(now, timeout, room, MAX_FRAGMENT_BYTES, plain).is_some()
            {
                plain[count_at] += 1;
            }
            match plain[count_at] {
                0 => plain.truncate(count_at),
                _ => plain[0] |= flag::FRAGMENTS[Lane::Prompt as usize],
            }
        }
        self.owed_since = sender.has_new().then(|| self.owed_since.unwrap_or(now));
    }

    fn write_bulk(&mut self, now: Moment, plain: &mut Vec<u8>) {
        let start = plain.len();
        let Some(room) = MAX_PLAIN_BYTES.checked_sub(start + 1 + FRAGMENT_HEADER_BYTES) else {
            return;
        };
        plain.push(1);
        let size = self.pacer.fragment_size().min(MAX_FRAGMENT_BYTES);
        let sender = &mut self.senders[Lane::Bulk as usize];
        let Some(kind) = sender.write(now, self.timing.timeout(), room, size, plain) else {
            return plain.truncate(start);
        };
        plain[0] |= flag::FRAGMENTS[Lane::Bulk as usize];
        self.pacer.on_sent(now, kind, plain.len(), &self.timing);
        self.pacer.is_backlogged = sender.has_new();
        self.pacer.is_urgent = sender.is_urgent();
    }

    fn seal(&mut self, plain: Vec<u8>, out: &mut Vec<u8>) {
        let is_long = self.next_number - self.echoed_number > SHORT_NUMBER_SPAN;
        out.put_u16(self.next_number as u16 & !LONG_NUMBER | if is_long { LONG_NUMBER } else { 0 });
        if is_long {
            out.put_u16((self.next_number >> 15) as u16);
        }
        self.keys.seal(self.next_number, &plain, out);
        self.next_number += 1;
        self.plain = plain;
    }

    /// Takes a packet. `plain` is scratch space, from which the result borrows.
    pub fn receive<'a>(
        &mut self,
        now: Moment,
        packet: &[u8],
        plain: &'a mut Vec<u8>,
    ) -> Result<Body<'a>, Rejected> {
        let (number, sealed) =
            self.read_number(packet).map_err(|Malformed| Rejected::Unauthentic)?;
        if !self.window.is_fresh(number) || self.keys.open(number, sealed, plain).is_none() {
            return Err(Rejected::Unauthentic);
        }
        self.window.accept(number);
        self.heard_at = now;
        self.read(now, Reader::new(plain)).map_err(|Malformed| Rejected::Nonsense)
    }

    fn read_number<'a>(&self, packet: &'a [u8]) -> Result<(u64, &'a [u8]), Malformed> {
        let mut reader = Reader::new(packet);
        let low = reader.u16()?;
        if low & LONG_NUMBER == 0 {
            return Ok((self.window.expand(low.into(), 15), reader.rest()));
        }
        let bits = u64::from(reader.u16()?) << 15 | u64::from(low & !LONG_NUMBER);
        Ok((self.window.expand(bits, 31), reader.rest()))
    }

    fn read<'a>(&mut self, now: Moment, mut reader: Reader<'a>) -> Result<Body<'a>, Malformed> {
        let (flags, stamp) = (reader.u8()?, Stamp(reader.u16()?));
        let has = |flag: u8| flags & flag != 0;
        if has(flag::PING | flag::FRAGMENTS[0] | flag::FRAGMENTS[1]) {
            self.to_echo = Some((stamp, now));
            self.owed_since.get_or_insert(now);
        }
        if has(flag::ECHO) {
            let echo = Echo { stamp: Stamp(reader.u16()?), held: reader.varint()? };
            let round_trip = self.timing.on_echo(now, echo, stamp);
            self.pacer.on_round_trip(round_trip, &self.timing);
            (self.unanswered, self.echoed_number) = (None, self.next_number);
        }
        for (sender, _) in self.senders.iter_mut().zip(flag::ACK).filter(|&(_, flag)| has(flag)) {
            sender.read_ack(&mut reader)?;
        }
        if self.senders[Lane::Prompt as usize].has_new() {
            self.owed_since.get_or_insert(now);
        }
        let lanes = self.receivers.iter_mut().zip(flag::FRAGMENTS);
        for (receiver, _) in lanes.filter(|&(_, flag)| has(flag)) {
            for _ in 0..reader.u8()? {
                receiver.read_fragment(&mut reader)?;
            }
        }
        match (has(flag::INPUT), has(flag::CONTROL), reader.rest()) {
            (false, false, []) => Ok(Body::None),
            (true, false, bytes) => {
                let is_plain = !has(!(flag::PING | flag::ECHO | flag::INPUT));
                Ok(Body::InputPacket { bytes, sent_at: self.timing.sent_at(now, stamp), is_plain })
            }
            (false, true, bytes) => Ok(Body::Control(bytes)),
            _ => Err(Malformed),
        }
    }
}
