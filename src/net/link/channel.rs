//! Messages of any size, delivered once and in order: fragments, selective acks and resends.

use std::collections::VecDeque;
use std::time::Duration;

use crate::codec::wire::{Malformed, Put, Reader};
use crate::time::{Moment, millis};

/// How many fragments may be sent past the first unacknowledged one.
const WINDOW: usize = 256;
/// The most that a fragment's number and length take.
pub const FRAGMENT_HEADER_BYTES: usize = 11;
const LONGEST_BACKOFF: Duration = millis(1000);
/// A small fragment that somebody waits for is sent so many more times at once, without waiting for
/// its loss to show. That pays only where the wait would be long.
const COPIES: u8 = 2;
const COPY_GAP: Duration = millis(60);
const MAX_COPIED_BYTES: usize = 256;

/// A message, or a part of one. Those that a quiet match sends are small enough to need no
/// allocation.
pub type Bytes = smallvec::SmallVec<[u8; 24]>;

struct Fragment {
    bytes: Bytes,
    ends_message: bool,
}

struct InFlight {
    fragment: Fragment,
    sent_at: Moment,
    sends: u32,
    copies_left: u8,
}

impl InFlight {
    fn copy_at(&self, timeout: Duration) -> Option<Moment> {
        let is_small = self.fragment.ends_message && self.fragment.bytes.len() <= MAX_COPIED_BYTES;
        (self.copies_left > 0 && is_small && timeout >= 4 * COPY_GAP)
            .then(|| self.sent_at + COPY_GAP)
    }
    fn lost_at(&self, timeout: Duration) -> Moment {
        // One loss says little, so the back-off begins only with the second.
        let backoff = timeout * ((1 << self.sends.saturating_sub(2).min(6)) - 1);
        self.sent_at + timeout + backoff.min(LONGEST_BACKOFF)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    New,
    Again,
    Copy,
}

#[derive(Default)]
pub struct Sender {
    queue: VecDeque<Bytes>,
    /// How much of the first queued message is already in fragments.
    cut: usize,
    /// How many of the queued messages are urgent.
    urgent: usize,
    /// Fragments from number `first` on; `None` once acknowledged.
    flight: VecDeque<Option<InFlight>>,
    first: u64,
    flight_bytes: usize,
    flight_limit: usize,
    backlog: usize,
}

impl Sender {
    pub fn new(flight_limit: usize) -> Self {
        Self { flight_limit, ..Self::default() }
    }

    pub fn push(&mut self, message: Bytes) {
        self.backlog += message.len();
        self.queue.push_back(message);
    }

    /// Makes the last message urgent, and with it all that it would have to wait for.
    pub fn hurry(&mut self) {
        self.urgent = self.queue.len();
        self.flight.iter_mut().flatten().for_each(|sent| sent.copies_left = COPIES);
    }

    /// Bytes that the other end has not acknowledged.
    pub fn backlog(&self) -> usize {
        self.backlog
    }

    pub fn is_urgent(&self) -> bool {
        self.urgent > 0
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.flight.is_empty()
    }

    pub fn has_new(&self) -> bool {
        !self.queue.is_empty()
            && self.flight.len() < WINDOW
            && self.flight_bytes < self.flight_limit
    }

    pub fn resend_at(&self, timeout: Duration) -> Option<Moment> {
        let due_at = |sent: &InFlight| sent.copy_at(timeout).unwrap_or(sent.lost_at(timeout));
        self.flight.iter().flatten().map(due_at).min()
    }

    /// Appends one fragment of at most `room` bytes: a lost one, or else a new one of at most
    /// `size` bytes, or else a copy.
    pub fn write(
        &mut self,
        now: Moment,
        timeout: Duration,
        room: usize,
        size: usize,
        out: &mut Vec<u8>,
    ) -> Option<Sent> {
        let is_lost =
            |slot: &Option<InFlight>| slot.as_ref().is_some_and(|f| f.lost_at(timeout) <= now);
        let wants_copy = |slot: &Option<InFlight>| {
            slot.as_ref().and_then(|sent| sent.copy_at(timeout)).is_some_and(|at| at <= now)
        };
        let (index, kind) = match self.flight.iter().position(is_lost) {
            Some(index) => (index, Sent::Again),
            None if self.has_new() => (self.cut_fragment(now, room.min(size))?, Sent::New),
            None => (self.flight.iter().position(wants_copy)?, Sent::Copy),
        };
        let sent = self.flight[index].as_mut().filter(|sent| sent.fragment.bytes.len() <= room)?;
        sent.sent_at = now;
        match kind {
            Sent::Copy => sent.copies_left -= 1,
            Sent::New | Sent::Again => sent.sends += 1,
        }
        out.put_varint((self.first + index as u64) << 1 | u64::from(sent.fragment.ends_message));
        out.put_counted(&sent.fragment.bytes);
        Some(kind)
    }

    fn cut_fragment(&mut self, now: Moment, size: usize) -> Option<usize> {
        let rest = &self.queue.front().filter(|_| size > 0)?[self.cut..];
        let bytes = Bytes::from_slice(&rest[..rest.len().min(size)]);
        let ends_message = bytes.len() == rest.len();
        self.cut += bytes.len();
        self.flight_bytes += bytes.len();
        let copies_left = if self.urgent > 0 { COPIES } else { 0 };
        if ends_message {
            self.queue.pop_front();
            (self.cut, self.urgent) = (0, self.urgent.saturating_sub(1));
        }
        let fragment = Fragment { bytes, ends_message };
        self.flight.push_back(Some(InFlight { fragment, sent_at: now, sends: 0, copies_left }));
        Some(self.flight.len() - 1)
    }

    pub fn read_ack(&mut self, reader: &mut Reader) -> Result<(), Malformed> {
        let (awaited, bitmap) = (reader.varint::<u64>()?, reader.counted()?);
        if awaited > self.first + self.flight.len() as u64 {
            return Err(Malformed);
        }
        for (number, slot) in (self.first..).zip(&mut self.flight) {
            let held = number.checked_sub(awaited).is_none_or(|bit| {
                bitmap.get(bit as usize / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 1)
            });
            if let Some(acked) = slot.take_if(|_| held) {
                self.flight_bytes -= acked.fragment.bytes.len();
                self.backlog -= acked.fragment.bytes.len();
            }
        }
        while self.flight.pop_front_if(|slot| slot.is_none()).is_some() {
            self.first += 1;
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Receiver {
    /// The number of the first fragment that is missing.
    awaited: u64,
    /// Fragments from `awaited` on.
    early: VecDeque<Option<Fragment>>,
    early_bytes: usize,
    partial: Bytes,
    messages: VecDeque<Bytes>,
    pub message_limit: usize,
    unacknowledged: u32,
}

impl Receiver {
    pub fn new(message_limit: usize) -> Self {
        Self { message_limit, ..Self::default() }
    }

    pub fn read_fragment(&mut self, reader: &mut Reader) -> Result<(), Malformed> {
        let (header, bytes) = (reader.varint::<u64>()?, reader.counted()?);
        // Even a duplicate is acknowledged: it means that the last ack was lost.
        self.unacknowledged = self.unacknowledged.saturating_add(1);
        let Some(ahead) = (header >> 1).checked_sub(self.awaited) else { return Ok(()) };
        let ahead = usize::try_from(ahead).ok().filter(|&ahead| ahead < WINDOW).ok_or(Malformed)?;
        if ahead > 0 && self.early_bytes + bytes.len() > self.message_limit {
            return Ok(());
        }
        if self.early.len() <= ahead {
            self.early.resize_with(ahead + 1, || None);
        }
        self.early[ahead].get_or_insert_with(|| {
            self.early_bytes += bytes.len();
            Fragment { bytes: Bytes::from_slice(bytes), ends_message: header & 1 == 1 }
        });
        self.assemble()
    }

    fn assemble(&mut self) -> Result<(), Malformed> {
        while let Some(fragment) = self.early.pop_front_if(|slot| slot.is_some()).flatten() {
            self.awaited += 1;
            self.early_bytes -= fragment.bytes.len();
            if self.partial.len() + fragment.bytes.len() > self.message_limit {
                return Err(Malformed);
            }
            self.partial.extend_from_slice(&fragment.bytes);
            if fragment.ends_message {
                self.messages.push_back(std::mem::take(&mut self.partial));
            }
        }
        Ok(())
    }

    /// Fragments that have arrived since the last ack was written.
    pub fn unacknowledged(&self) -> u32 {
        self.unacknowledged
    }

    pub fn write_ack(&mut self, out: &mut Vec<u8>) {
        let mut bitmap = [0u8; WINDOW / 8];
        for (bit, slot) in self.early.iter().enumerate() {
            bitmap[bit / 8] |= u8::from(slot.is_some()) << (bit % 8);
        }
        out.put_varint(self.awaited);
        out.put_counted(&bitmap[..self.early.len().div_ceil(8)]);
        self.unacknowledged = 0;
    }

    pub fn next_message(&mut self) -> Option<Bytes> {
        self.messages.pop_front()
    }
}
