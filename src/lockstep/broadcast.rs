//! Sends our stream to the other players: who has how much of it, and who is owed an input packet.

use std::collections::VecDeque;
use std::time::Duration;

use super::entry::Entry;
use super::outbox::LARGEST_INLINE_ITEM;
use super::packet::{self, Header};
use super::schedule::Cadence;
use super::send_rate::SendRate;
use crate::codec::wire::Malformed;
use crate::ids::{ClockTick, MatchNumber, PeerId, PeerSet};
use crate::net::{InputLinks, MAX_INPUT_BYTES, Topic, Uplink};
use crate::time::{Moment, millis};

const HOLD: Duration = millis(3);

struct Recipient {
    peer: PeerId,
    /// How many of our entries it holds.
    acked: u64,
    /// Its last input packet had entries, so it has not seen our ack yet.
    wants_ack: bool,
    last_packet: Moment,
    /// It joined late, and has not shown yet that it knows where in our stream it came in.
    is_unsynced: bool,
}

impl Recipient {
    fn new(peer: PeerId, acked: u64, is_unsynced: bool) -> Self {
        Self { peer, acked, wants_ack: false, last_packet: Moment::LONG_AGO, is_unsynced }
    }
}

/// Why input packets are being sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    TickFellDue,
    /// No tick has come to carry them.
    Overdue,
    /// There will be no later one.
    Leaving,
}

pub struct Broadcast {
    match_number: MatchNumber,
    rate: Cadence,
    recipients: VecDeque<Recipient>,
    send_rate: SendRate,
    /// As it was when we last looked.
    uplink: Option<Uplink>,
    held_until: Option<Moment>,
    /// Entries that somebody lacks. The first has index `first`.
    unacked: VecDeque<Entry>,
    first: u64,
    unacked_bytes: usize,
    scratch: Vec<u8>,
}

impl Broadcast {
    pub fn new(match_number: MatchNumber, rate: Cadence, others: PeerSet) -> Self {
        let recipients: VecDeque<_> =
            others.iter().map(|peer| Recipient::new(peer, 0, false)).collect();
        let send_rate = SendRate::new(rate, recipients.len(), None, false, Duration::ZERO);
        Self {
            match_number,
            rate,
            recipients,
            send_rate,
            uplink: None,
            held_until: None,
            unacked: VecDeque::new(),
            first: 0,
            unacked_bytes: 0,
            scratch: Vec::new(),
        }
    }

    /// Fits the send rate to the line, the players and the delay as they are now.
    pub fn plan(&mut self, uplink: Option<Uplink>, has_bulk: bool, delay: Duration) {
        self.send_rate = SendRate::new(
            self.rate,
            self.recipients.len(),
            uplink.map(|uplink| uplink.limit),
            has_bulk,
            delay,
        );
    }

    pub fn topic(&self) -> Topic {
        Topic::Lockstep(self.match_number)
    }

    pub fn send_rate(&self) -> SendRate {
        self.send_rate
    }

    pub fn recipients(&self) -> PeerSet {
        self.recipients.iter().map(|recipient| recipient.peer).collect()
    }

    /// Spreads the recipients over the interval, so that a thin line never has all input packets at once.
    pub fn start(&mut self, at: Moment) {
        let gap = self.send_rate.interval.saturating_sub(self.rate.tick())
            / self.recipients.len().max(1) as u32;
        for (recipient, place) in self.recipients.iter_mut().zip(0..) {
            recipient.last_packet = at + gap * place - self.send_rate.interval;
        }
    }

    pub fn set_cadence(&mut self, rate: Cadence) {
        self.rate = rate;
    }

    /// A newcomer gets all that anybody lacks, so that it can report our stream for a cut.
    pub fn add(&mut self, peer: PeerId) {
        self.recipients.push_front(Recipient::new(peer, self.first, true));
    }

    pub fn remove(&mut self, peer: PeerId) {
        self.recipients.retain(|recipient| recipient.peer != peer);
        self.trim();
    }

    /// How many more bytes of entries the input packets can repeat. One tick gets only a part of that:
    /// each byte goes to every recipient in every input packet for a round trip, which multiplies a burst.
    pub fn room(&self, tick: ClockTick, uplink: Option<Uplink>) -> usize {
        let most = MAX_INPUT_BYTES - packet::HEADER_BYTES;
        let share =
            uplink.map_or(most, |uplink| uplink.limit as usize / self.recipients.len().max(1));
        let same_tick = self.unacked.iter().rev().take_while(|entry| entry.tick == tick);
        let room_in_tick =
            LARGEST_INLINE_ITEM.saturating_sub(same_tick.map(|entry| entry.item.wire_size()).sum());
        let room = share
            .clamp(LARGEST_INLINE_ITEM, most)
            .saturating_sub(self.unacked_bytes)
            .min(room_in_tick);
        // However large an entry is, it goes when it is the only one.
        let on_thin_uplink = self.send_rate.carries().filter(|_| !self.is_idle());
        on_thin_uplink.map_or(room, |carries| room.min(carries.saturating_sub(self.mean_lacking())))
    }

    /// The bytes of entries in the average input packet.
    fn mean_lacking(&self) -> usize {
        let lacking = self
            .recipients
            .iter()
            .flat_map(|recipient| self.unacked.range((recipient.acked - self.first) as usize..));
        lacking.map(|entry| entry.item.wire_size()).sum::<usize>() / self.recipients.len().max(1)
    }

    pub fn push(&mut self, entry: Entry) {
        self.unacked_bytes += entry.item.wire_size();
        self.unacked.push_back(entry);
        self.trim();
    }

    pub fn on_packet(&mut self, from: PeerId, header: &Header) -> Result<(), Malformed> {
        let length = self.first + self.unacked.len() as u64;
        let Some(recipient) = self.recipients.iter_mut().find(|recipient| recipient.peer == from)
        else {
            return Ok(());
        };
        recipient.wants_ack |= header.first_entry.is_some();
        recipient.is_unsynced &= header.ack.is_none_or(|held| held < recipient.acked);
        if recipient.is_unsynced {
            return Ok(());
        }
        // It holds whatever it has run, whether or not it says so.
        let run = self.first + self.unacked.partition_point(|entry| entry.tick < header.due) as u64;
        match header.ack.unwrap_or(0).max(run) {
            held if held > length => return Err(Malformed),
            held if held > recipient.acked => {
                recipient.acked = held;
                self.trim();
            }
            _ => {}
        }
        Ok(())
    }

    pub fn is_idle(&self) -> bool {
        self.unacked.is_empty()
    }

    fn trim(&mut self) {
        let held_by_all =
            self.recipients.iter().map(|recipient| recipient.acked).min().unwrap_or(u64::MAX);
        while let Some(entry) = self.unacked.pop_front_if(|_| self.first < held_by_all) {
            self.unacked_bytes -= entry.item.wire_size();
            self.first += 1;
        }
    }

    /// Gives the game a moment to run the due tick before any input packet counts as overdue. A game that
    /// is always behind gets that moment only once for each input packet.
    pub fn hold(&mut self, now: Moment) {
        self.held_until.get_or_insert(now + HOLD);
    }

    pub fn overdue_at(&self) -> Option<Moment> {
        let last = self.recipients.front().map(|recipient| recipient.last_packet);
        last.map(|last| self.send_rate.next_after(last, self.uplink)).max(self.held_until)
    }

    /// Sends the input packets that are due. `held` says how many entries we hold of a peer's stream.
    pub fn send(
        &mut self,
        trigger: Trigger,
        common: Header,
        held: impl Fn(PeerId) -> u64,
        net: &mut impl InputLinks,
    ) {
        let (now, on_tick) = (net.now(), trigger == Trigger::TickFellDue);
        if trigger == Trigger::Overdue && self.held_until.is_some_and(|until| now < until) {
            return;
        }
        self.held_until = None;
        let early = if on_tick { self.rate.tick() / 2 } else { Duration::ZERO };
        // They stand in the order of their last input packets, and each goes to the back when it has had one.
        for _ in 0..self.recipients.len() {
            self.uplink = net.uplink();
            let recipient = &mut self.recipients[0];
            if trigger != Trigger::Leaving
                && self.send_rate.next_after(recipient.last_packet - early, self.uplink) > now
            {
                break;
            }
            let lacking = self.unacked.range((recipient.acked - self.first) as usize..);
            let header = Header {
                on_tick,
                ack: std::mem::take(&mut recipient.wants_ack).then(|| held(recipient.peer)),
                first_entry: (lacking.len() > 0 || recipient.is_unsynced)
                    .then_some(recipient.acked),
                ..common
            };
            self.scratch.clear();
            header.write(self.match_number, &mut self.scratch);
            lacking.for_each(|entry| entry.write(common.frontier + 1, &mut self.scratch));
            net.send_input(recipient.peer, &self.scratch, self.send_rate.longest);
            recipient.last_packet = now;
            self.recipients.rotate_left(1);
        }
    }
}
