//! Sends our stream to the other players: who has how much of it, and who is owed an input packet.
//!
//! New entries wait while a player in step lacks a packet's worth. They never wait for a trailing player: its
//! packets move on, and it fetches what it has missed.

use std::collections::VecDeque;
use std::time::Duration;

use super::copies::COPY_GAP;
use super::entry::Entry;
use super::outbox::LARGEST_INLINE_ITEM;
use super::packet::{self, CopyFlags, Header};
use super::schedule::Cadence;
use super::send_rate::SendRate;
use crate::codec::wire::Malformed;
use crate::ids::{ClockTick, MatchNumber, PeerId, PeerSet};
use crate::net::{InputLinks, MAX_INPUT_BYTES, Topic, Uplink};
use crate::time::{Moment, millis};

const HOLD: Duration = millis(3);
const MOST_ENTRY_BYTES: usize = MAX_INPUT_BYTES - packet::HEADER_BYTES;
/// A trailing player that has not been heard for this long gets only a few packets a second.
const UNHEARD: Duration = millis(1500);
const UNHEARD_INTERVAL: Duration = millis(100);

struct Recipient {
    peer: PeerId,
    /// How many of our entries it holds.
    acked: u64,
    /// Its last input packet had entries, so it has not seen our ack yet.
    wants_ack: bool,
    last_packet: Moment,
    /// When its turn last came with a packet really sent, and when its own last came.
    sent_at: Moment,
    heard_at: Moment,
    /// It has not shown yet that it holds all before `acked`, so each packet says where its entries begin.
    is_unsynced: bool,
    trails: bool,
    wants_copies: bool,
}

impl Recipient {
    fn new(peer: PeerId, acked: u64, is_unsynced: bool) -> Self {
        let [last_packet, sent_at, heard_at] = [Moment::LONG_AGO; 3];
        Self {
            peer,
            acked,
            wants_ack: false,
            last_packet,
            sent_at,
            heard_at,
            is_unsynced,
            trails: false,
            wants_copies: false,
        }
    }
}

/// Why input packets are being sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    TickFellDue,
    /// No tick has come to carry them.
    Overdue,
    /// These players get one now, whether or not it is their turn.
    Urgent(PeerSet),
    /// The last tick's are repeated for those who have asked for that.
    Copy,
}

pub struct Broadcast {
    match_number: MatchNumber,
    rate: Cadence,
    recipients: VecDeque<Recipient>,
    send_rate: SendRate,
    /// As it was when we last looked.
    uplink: Option<Uplink>,
    held_until: Option<Moment>,
    /// Who is owed a copy, and when.
    copies: Option<(PeerSet, Moment)>,
    /// Entries that somebody lacks. The first has index `first`.
    unacked: VecDeque<Entry>,
    first: u64,
    unacked_bytes: usize,
    /// We have no stream, and our packets only acknowledge the others'.
    is_stopped: bool,
    /// We are the referee of a star.
    pub is_hub: bool,
    scratch: Vec<u8>,
}

impl Broadcast {
    pub fn new(match_number: MatchNumber, rate: Cadence, others: PeerSet) -> Self {
        let recipients: VecDeque<_> =
            others.iter().map(|peer| Recipient::new(peer, 0, false)).collect();
        let send_rate = SendRate::new(rate, (recipients.len(), false), None, false, Duration::ZERO);
        Self {
            match_number,
            rate,
            recipients,
            send_rate,
            uplink: None,
            held_until: None,
            copies: None,
            unacked: VecDeque::new(),
            first: 0,
            unacked_bytes: 0,
            is_stopped: false,
            is_hub: false,
            scratch: Vec::new(),
        }
    }

    /// Fits the send rate to the line, the players and the delay as they are now. A trailing player who is
    /// `on_trial` sends as often as it would in step.
    pub fn plan(
        &mut self,
        uplink: Option<Uplink>,
        has_bulk: bool,
        delay: Duration,
        on_trial: bool,
    ) {
        self.send_rate = match self.is_stopped && !on_trial {
            true => SendRate::sparse(self.rate, self.recipients.len()),
            false => self.rate_with_a_stream(uplink, has_bulk, delay),
        };
    }

    pub fn rate_with_a_stream(
        &self,
        uplink: Option<Uplink>,
        has_bulk: bool,
        delay: Duration,
    ) -> SendRate {
        let limit = uplink.map(|uplink| uplink.limit);
        SendRate::new(self.rate, (self.recipients.len(), self.is_hub), limit, has_bulk, delay)
    }

    pub fn stop(&mut self) {
        self.restart(self.first + self.unacked.len() as u64);
        self.is_stopped = true;
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    /// Begins a new stream, whose first entry has this index.
    pub fn restart(&mut self, first: u64) {
        self.unacked.clear();
        (self.first, self.unacked_bytes, self.is_stopped) = (first, 0, false);
        self.recipients.iter_mut().for_each(|it| (it.acked, it.is_unsynced) = (first, true));
    }

    pub fn set_trailing(&mut self, peers: PeerSet) {
        self.recipients.iter_mut().for_each(|it| it.trails = peers.contains(it.peer));
    }

    fn waited_for(&self) -> impl Iterator<Item = &Recipient> + Clone {
        self.recipients.iter().filter(|recipient| !recipient.trails)
    }

    pub fn in_step(&self) -> PeerSet {
        self.waited_for().map(|recipient| recipient.peer).collect()
    }

    /// The entries that a player in step lacks.
    fn in_flight(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        let acked = self.waited_for().map(|recipient| recipient.acked - self.first).min();
        self.unacked.range(acked.map_or(self.unacked.len(), |acked| acked as usize)..)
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
        let most = MOST_ENTRY_BYTES;
        let share =
            uplink.map_or(most, |uplink| uplink.limit as usize / self.recipients.len().max(1));
        let same_tick = self.unacked.iter().rev().take_while(|entry| entry.tick == tick);
        let room_in_tick =
            LARGEST_INLINE_ITEM.saturating_sub(same_tick.map(|entry| entry.item.wire_size()).sum());
        let room = share
            .clamp(LARGEST_INLINE_ITEM, most)
            .saturating_sub(self.in_flight().map(|entry| entry.item.wire_size()).sum())
            .min(room_in_tick);
        // However large an entry is, it goes when it is the only one.
        let on_thin_uplink = self.send_rate.carries().filter(|_| !self.is_idle());
        on_thin_uplink.map_or(room, |carries| room.min(carries.saturating_sub(self.mean_lacking())))
    }

    /// The bytes of entries in the average input packet.
    fn mean_lacking(&self) -> usize {
        let lacking = self
            .waited_for()
            .flat_map(|recipient| self.unacked.range((recipient.acked - self.first) as usize..));
        lacking.map(|entry| entry.item.wire_size()).sum::<usize>()
            / self.waited_for().count().max(1)
    }

    pub fn push(&mut self, entry: Entry) {
        self.unacked_bytes += entry.item.wire_size();
        self.unacked.push_back(entry);
        self.trim();
        while self.unacked_bytes > MOST_ENTRY_BYTES
            && self.waited_for().all(|it| it.acked > self.first)
        {
            for skipped in self.recipients.iter_mut().filter(|it| it.acked == self.first) {
                (skipped.acked, skipped.is_unsynced) = (self.first + 1, true);
            }
            self.trim();
        }
    }

    pub fn on_packet(
        &mut self,
        now: Moment,
        from: PeerId,
        header: &Header,
    ) -> Result<(), Malformed> {
        let length = self.first + self.unacked.len() as u64;
        let Some(recipient) = self.recipients.iter_mut().find(|recipient| recipient.peer == from)
        else {
            return Ok(());
        };
        recipient.wants_ack |= header.first_entry.is_some();
        (recipient.heard_at, recipient.wants_copies) = (now, header.copies.wants);
        recipient.is_unsynced &=
            self.is_stopped || header.ack.is_none_or(|held| held < recipient.acked);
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
        self.in_flight().next().is_none()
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

    pub fn copies_at(&self) -> Option<Moment> {
        self.copies.map(|(_, at)| at)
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
        let (offers, is_copy) = (self.send_rate.offers_copies, trigger == Trigger::Copy);
        let copies = CopyFlags { offers, is_copy, ..common.copies };
        let common = Header { on_tick: on_tick && common.on_tick, copies, ..common };
        self.held_until.take_if(|_| !is_copy);
        let out_of_turn = match trigger {
            Trigger::Urgent(to) => Some(to),
            Trigger::Copy => Some(self.copies.take().unwrap_or_default().0),
            Trigger::TickFellDue | Trigger::Overdue => None,
        };
        if let Some(to) = out_of_turn {
            for place in 0..self.recipients.len() {
                if to.contains(self.recipients[place].peer) {
                    self.send_to(place, common, &held, net);
                }
            }
            return;
        }
        let early = if on_tick { self.rate.tick() / 2 } else { Duration::ZERO };
        // They stand in the order of their last input packets, and each goes to the back when it has had one.
        for _ in 0..self.recipients.len() {
            self.uplink = net.uplink();
            let recipient = &mut self.recipients[0];
            if self.send_rate.next_after(recipient.last_packet - early, self.uplink) > now {
                break;
            }
            recipient.last_packet = now;
            if offers && on_tick && recipient.wants_copies {
                self.copies
                    .get_or_insert((PeerSet::EMPTY, now + COPY_GAP))
                    .0
                    .insert(recipient.peer);
            }
            let is_unheard = recipient.trails && now - recipient.heard_at > UNHEARD;
            if !is_unheard || now - recipient.sent_at >= UNHEARD_INTERVAL {
                self.send_to(0, common, &held, net);
            }
            self.recipients.rotate_left(1);
        }
    }

    fn send_to(
        &mut self,
        place: usize,
        common: Header,
        held: &impl Fn(PeerId) -> u64,
        net: &mut impl InputLinks,
    ) {
        let recipient = &mut self.recipients[place];
        let lacking = self.unacked.range((recipient.acked - self.first) as usize..);
        let has_entries = common.frontier.is_some() && (lacking.len() > 0 || recipient.is_unsynced);
        let header = Header {
            ack: std::mem::take(&mut recipient.wants_ack).then(|| held(recipient.peer)),
            first_entry: has_entries.then_some(recipient.acked),
            ..common
        };
        self.scratch.clear();
        header.write(self.match_number, &mut self.scratch);
        if let Some(frontier) = common.frontier {
            lacking.for_each(|entry| entry.write(frontier + 1, &mut self.scratch));
        }
        net.send_input(recipient.peer, &self.scratch, self.send_rate.longest);
        recipient.sent_at = net.now();
    }
}
