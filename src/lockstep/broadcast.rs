//! Sends our stream to the other players: who has how much of it, and who is owed a beat.

use std::collections::VecDeque;
use std::time::Duration;

use super::beat::{self, Header};
use super::entry::Entry;
use super::outbox::LARGEST_INLINE_ITEM;
use super::schedule::Cadence;
use crate::codec::wire::Malformed;
use crate::ids::{ClockTick, PeerId, PeerSet, Round};
use crate::link::MAX_BEAT_BYTES;
use crate::time::{Moment, millis};

/// An empty beat on the wire, with a little for what rides along.
const BEAT_WIRE_BYTES: u64 = 58;
/// Bytes a second that beats may take when no upload limit is set. Up to 18 players send on
/// every tick at 60 ticks a second, and up to 32 on every second tick.
const DEFAULT_BEAT_BUDGET: u64 = 60_000;
/// Of an upload limit, empty beats take at most this many percent. Commands need the rest.
const BEAT_SHARE_PERCENT: u64 = 55;
const HOLD: Duration = millis(3);

struct Listener {
    peer: PeerId,
    /// How many of our entries it holds.
    acked: u64,
    /// Its last beat had entries, so it has not seen our ack yet.
    wants_ack: bool,
    next_beat: Moment,
    /// It joined late, and has not shown yet that it knows where in our stream it came in.
    is_adrift: bool,
}

impl Listener {
    fn new(peer: PeerId, acked: u64, is_adrift: bool) -> Self {
        Self { peer, acked, wants_ack: false, next_beat: Moment::LONG_AGO, is_adrift }
    }
}

/// Why beats are being sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    TickFellDue,
    /// No tick has come to carry them.
    Overdue,
    /// There will be no later one.
    Farewell,
}

pub struct Broadcast {
    round: Round,
    rate: Cadence,
    upload_limit: Option<u32>,
    listeners: Vec<Listener>,
    interval: Duration,
    held_until: Option<Moment>,
    /// Entries that somebody lacks. The first has index `first`.
    unacked: VecDeque<Entry>,
    first: u64,
    unacked_bytes: usize,
    scratch: Vec<u8>,
}

impl Broadcast {
    pub fn new(round: Round, rate: Cadence, upload_limit: Option<u32>, others: PeerSet) -> Self {
        let mut broadcast = Self {
            round,
            rate,
            upload_limit,
            listeners: others.iter().map(|peer| Listener::new(peer, 0, false)).collect(),
            interval: Duration::ZERO,
            held_until: None,
            unacked: VecDeque::new(),
            first: 0,
            unacked_bytes: 0,
            scratch: Vec::new(),
        };
        broadcast.choose_interval();
        broadcast
    }

    fn choose_interval(&mut self) {
        let budget = self.upload_limit.map_or(DEFAULT_BEAT_BUDGET, |limit| {
            (u64::from(limit) * BEAT_SHARE_PERCENT / 100).clamp(1, DEFAULT_BEAT_BUDGET)
        });
        let on_every_tick =
            self.listeners.len() as u64 * BEAT_WIRE_BYTES * u64::from(self.rate.ticks_in_period())
                / Cadence::PERIOD.as_secs();
        self.interval = self.rate.duration_of(on_every_tick.div_ceil(budget).max(1) as u32);
    }

    pub fn interval(&self) -> Duration {
        self.interval
    }

    pub fn listeners(&self) -> PeerSet {
        self.listeners.iter().map(|listener| listener.peer).collect()
    }

    /// Spreads the listeners over the interval, so that a thin line never has all beats at once.
    pub fn start(&mut self, at: Moment) {
        let gap = (self.interval - self.rate.tick()) / self.listeners.len().max(1) as u32;
        for (listener, place) in self.listeners.iter_mut().zip(0..) {
            listener.next_beat = at + gap * place;
        }
    }

    pub fn retune(&mut self, rate: Cadence) {
        self.rate = rate;
        self.choose_interval();
    }

    /// A newcomer gets all that anybody lacks, so that it can vouch for our stream like the others.
    pub fn add(&mut self, peer: PeerId) {
        self.listeners.push(Listener::new(peer, self.first, true));
        self.choose_interval();
    }

    pub fn remove(&mut self, peer: PeerId) {
        self.listeners.retain(|listener| listener.peer != peer);
        self.choose_interval();
        self.trim();
    }

    /// How many more bytes of entries the beats can repeat. One tick gets only a part of that:
    /// each byte goes to every listener in every beat for a round trip, so a burst would be a storm.
    pub fn room(&self, tick: ClockTick) -> usize {
        let most = MAX_BEAT_BYTES - beat::HEADER_BYTES;
        let share =
            self.upload_limit.map_or(most, |limit| limit as usize / self.listeners.len().max(1));
        let same_tick = self.unacked.iter().rev().take_while(|entry| entry.tick == tick);
        let room_in_tick =
            LARGEST_INLINE_ITEM.saturating_sub(same_tick.map(|entry| entry.item.wire_size()).sum());
        share.clamp(LARGEST_INLINE_ITEM, most).saturating_sub(self.unacked_bytes).min(room_in_tick)
    }

    pub fn push(&mut self, entry: Entry) {
        self.unacked_bytes += entry.item.wire_size();
        self.unacked.push_back(entry);
        self.trim();
    }

    pub fn on_beat(&mut self, from: PeerId, header: &Header) -> Result<(), Malformed> {
        let length = self.first + self.unacked.len() as u64;
        let Some(listener) = self.listeners.iter_mut().find(|listener| listener.peer == from)
        else {
            return Ok(());
        };
        listener.wants_ack |= header.first_entry.is_some();
        listener.is_adrift &= header.ack.is_none_or(|held| held < listener.acked);
        if listener.is_adrift {
            return Ok(());
        }
        // It holds whatever it has run, whether or not it says so.
        let run = self.first + self.unacked.partition_point(|entry| entry.tick < header.due) as u64;
        match header.ack.unwrap_or(0).max(run) {
            held if held > length => return Err(Malformed),
            held if held > listener.acked => {
                listener.acked = held;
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
            self.listeners.iter().map(|listener| listener.acked).min().unwrap_or(u64::MAX);
        while let Some(entry) = self.unacked.pop_front_if(|_| self.first < held_by_all) {
            self.unacked_bytes -= entry.item.wire_size();
            self.first += 1;
        }
    }

    /// Gives the game a moment to run the due tick before any beat counts as overdue. A game that
    /// is always behind gets that moment only once for each beat.
    pub fn hold(&mut self, now: Moment) {
        self.held_until.get_or_insert(now + HOLD);
    }

    pub fn overdue_at(&self) -> Option<Moment> {
        self.listeners.iter().map(|listener| listener.next_beat).min().max(self.held_until)
    }

    /// Sends the beats that are due. `held` says how many entries we hold of a peer's stream.
    pub fn send(
        &mut self,
        now: Moment,
        occasion: Occasion,
        common: Header,
        held: impl Fn(PeerId) -> u64,
        mut send: impl FnMut(PeerId, &[u8], Duration),
    ) {
        let on_tick = occasion == Occasion::TickFellDue;
        if occasion == Occasion::Overdue && self.held_until.is_some_and(|until| now < until) {
            return;
        }
        self.held_until = None;
        let horizon = match occasion {
            Occasion::TickFellDue => now + self.rate.tick() / 2,
            Occasion::Overdue => now,
            Occasion::Farewell => now + Duration::MAX,
        };
        for listener in self.listeners.iter_mut().filter(|listener| listener.next_beat <= horizon) {
            let lacking = self.unacked.range((listener.acked - self.first) as usize..);
            let header = Header {
                on_tick,
                ack: std::mem::take(&mut listener.wants_ack).then(|| held(listener.peer)),
                first_entry: (lacking.len() > 0 || listener.is_adrift).then_some(listener.acked),
                ..common
            };
            self.scratch.clear();
            header.write(self.round, &mut self.scratch);
            lacking.for_each(|entry| entry.write(common.frontier + 1, &mut self.scratch));
            send(listener.peer, &self.scratch, self.interval);
            listener.next_beat = now + self.interval;
        }
    }
}
