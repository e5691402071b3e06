//! Sends our stream to the other players: who has how much of it, and who is owed a beat.

use std::collections::VecDeque;
use std::time::Duration;

use super::Wire;
use super::beat::{self, Header};
use super::entry::Entry;
use super::outbox::LARGEST_INLINE_ITEM;
use super::rhythm::Rhythm;
use super::schedule::Cadence;
use crate::codec::wire::Malformed;
use crate::ids::{ClockTick, PeerId, PeerSet, Round};
use crate::link::MAX_BEAT_BYTES;
use crate::mesh::Line;
use crate::time::{Moment, millis};

const HOLD: Duration = millis(3);

struct Listener {
    peer: PeerId,
    /// How many of our entries it holds.
    acked: u64,
    /// Its last beat had entries, so it has not seen our ack yet.
    wants_ack: bool,
    last_beat: Moment,
    /// It joined late, and has not shown yet that it knows where in our stream it came in.
    is_adrift: bool,
}

impl Listener {
    fn new(peer: PeerId, acked: u64, is_adrift: bool) -> Self {
        Self { peer, acked, wants_ack: false, last_beat: Moment::LONG_AGO, is_adrift }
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
    listeners: VecDeque<Listener>,
    rhythm: Rhythm,
    /// As it was when we last looked.
    line: Option<Line>,
    held_until: Option<Moment>,
    /// Entries that somebody lacks. The first has index `first`.
    unacked: VecDeque<Entry>,
    first: u64,
    unacked_bytes: usize,
    scratch: Vec<u8>,
}

impl Broadcast {
    pub fn new(round: Round, rate: Cadence, others: PeerSet) -> Self {
        let listeners: VecDeque<_> =
            others.iter().map(|peer| Listener::new(peer, 0, false)).collect();
        let rhythm = Rhythm::new(rate, listeners.len(), None, false, Duration::ZERO);
        Self {
            round,
            rate,
            listeners,
            rhythm,
            line: None,
            held_until: None,
            unacked: VecDeque::new(),
            first: 0,
            unacked_bytes: 0,
            scratch: Vec::new(),
        }
    }

    /// Fits the rhythm to the line, the players and the delay as they are now.
    pub fn plan(&mut self, line: Option<Line>, has_bulk: bool, delay: Duration) {
        self.rhythm = Rhythm::new(
            self.rate,
            self.listeners.len(),
            line.map(|line| line.limit),
            has_bulk,
            delay,
        );
    }

    pub fn rhythm(&self) -> Rhythm {
        self.rhythm
    }

    pub fn listeners(&self) -> PeerSet {
        self.listeners.iter().map(|listener| listener.peer).collect()
    }

    /// Spreads the listeners over the interval, so that a thin line never has all beats at once.
    pub fn start(&mut self, at: Moment) {
        let gap = self.rhythm.interval.saturating_sub(self.rate.tick())
            / self.listeners.len().max(1) as u32;
        for (listener, place) in self.listeners.iter_mut().zip(0..) {
            listener.last_beat = at + gap * place - self.rhythm.interval;
        }
    }

    pub fn retune(&mut self, rate: Cadence) {
        self.rate = rate;
    }

    /// A newcomer gets all that anybody lacks, so that it can vouch for our stream like the others.
    pub fn add(&mut self, peer: PeerId) {
        self.listeners.push_front(Listener::new(peer, self.first, true));
    }

    pub fn remove(&mut self, peer: PeerId) {
        self.listeners.retain(|listener| listener.peer != peer);
        self.trim();
    }

    /// How many more bytes of entries the beats can repeat. One tick gets only a part of that:
    /// each byte goes to every listener in every beat for a round trip, so a burst would be a storm.
    pub fn room(&self, tick: ClockTick, line: Option<Line>) -> usize {
        let most = MAX_BEAT_BYTES - beat::HEADER_BYTES;
        let share = line.map_or(most, |line| line.limit as usize / self.listeners.len().max(1));
        let same_tick = self.unacked.iter().rev().take_while(|entry| entry.tick == tick);
        let room_in_tick =
            LARGEST_INLINE_ITEM.saturating_sub(same_tick.map(|entry| entry.item.wire_size()).sum());
        let room = share
            .clamp(LARGEST_INLINE_ITEM, most)
            .saturating_sub(self.unacked_bytes)
            .min(room_in_tick);
        // However large an entry is, it goes when it is the only one.
        let on_the_line = self.rhythm.carries().filter(|_| !self.is_idle());
        on_the_line.map_or(room, |carries| room.min(carries.saturating_sub(self.mean_lacking())))
    }

    /// The bytes of entries in the average beat.
    fn mean_lacking(&self) -> usize {
        let lacking = self
            .listeners
            .iter()
            .flat_map(|listener| self.unacked.range((listener.acked - self.first) as usize..));
        lacking.map(|entry| entry.item.wire_size()).sum::<usize>() / self.listeners.len().max(1)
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
        let last = self.listeners.front().map(|listener| listener.last_beat);
        last.map(|last| self.rhythm.next_after(last, self.line)).max(self.held_until)
    }

    /// Sends the beats that are due. `held` says how many entries we hold of a peer's stream.
    pub fn send(
        &mut self,
        now: Moment,
        occasion: Occasion,
        common: Header,
        held: impl Fn(PeerId) -> u64,
        wire: &mut impl Wire,
    ) {
        let on_tick = occasion == Occasion::TickFellDue;
        if occasion == Occasion::Overdue && self.held_until.is_some_and(|until| now < until) {
            return;
        }
        self.held_until = None;
        let early = if on_tick { self.rate.tick() / 2 } else { Duration::ZERO };
        // They stand in the order of their last beats, and each goes to the back when it has had one.
        for _ in 0..self.listeners.len() {
            self.line = wire.line();
            let listener = &mut self.listeners[0];
            if occasion != Occasion::Farewell
                && self.rhythm.next_after(listener.last_beat - early, self.line) > now
            {
                break;
            }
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
            wire.beat(listener.peer, &self.scratch, self.rhythm.longest);
            listener.last_beat = now;
            self.listeners.rotate_left(1);
        }
    }
}
