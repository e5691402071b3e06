//! One peer's entries, as far as they are held here, and its promise that no more will come.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::entry::{BulkId, Entry, Item, Order};
use crate::codec::wire::{Malformed, Reader};
use crate::game::DropReason;
use crate::ids::ClockTick;
use crate::limits::{MAX_PENDING_BYTES, MAX_PENDING_COMMANDS};

/// What an entry costs in memory besides its bytes.
const ENTRY_OVERHEAD: usize = 64;
/// A sender keeps to the limits on pending commands by its own tick, which may be some way past
/// ours. So it can have several times those limits here, and no more.
const MAX_HELD_BYTES: usize = 4 * (MAX_PENDING_BYTES + MAX_PENDING_COMMANDS * ENTRY_OVERHEAD);
/// Input packets go unread while this much waits for others to run it, so that a tail fits a message.
const MAX_TAIL_BYTES: usize = 48 * 1024;

/// The end of a stream as one peer holds it: every entry that another player may still lack.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tail {
    /// The index in the stream of the first of `entries`.
    first: u64,
    entries: VecDeque<Entry>,
    frontier: ClockTick,
}

impl Tail {
    fn length(&self) -> u64 {
        self.first.saturating_add(self.entries.len() as u64)
    }

    /// Of two tails of one stream, the one that reaches further holds all that the other does.
    pub fn reach(&self) -> (u64, ClockTick) {
        (self.length(), self.frontier)
    }
}

#[derive(Default)]
pub struct Stream {
    tail: Tail,
    tail_bytes: usize,
    last_entry_tick: ClockTick,
    /// Set once the frontier will never move again.
    ending: Option<DropReason>,
    /// A view is being decided in which this stream may end where we hold it now.
    pub frozen: bool,
    unrun: VecDeque<Entry>,
    /// Bulk commands that no entry has named yet, oldest first.
    bulk: VecDeque<(BulkId, Vec<Order>)>,
    held_bytes: usize,
    /// We joined the match after it began. What we lack of its beginning ran before we play.
    is_late: bool,
}

impl Stream {
    pub fn late() -> Self {
        Self { is_late: true, ..Self::default() }
    }

    /// Entries received since the stream began.
    pub fn length(&self) -> u64 {
        self.tail.length()
    }

    pub fn tail(&self) -> &Tail {
        &self.tail
    }

    /// Whether we know all that this stream has for `tick`.
    pub fn covers(&self, tick: ClockTick) -> bool {
        self.tail.frontier >= tick || self.ending.is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    /// Why the stream ended, if it did before `tick`.
    pub fn ended_before(&self, tick: ClockTick) -> Option<DropReason> {
        self.ending.filter(|_| self.tail.frontier < tick)
    }

    pub fn seal_through(&mut self, tick: ClockTick) {
        if !self.has_ended() {
            self.tail.frontier = self.tail.frontier.max(tick);
        }
    }

    /// Takes an input packet. If it has entries, the first has the index `first` in the stream.
    pub fn read(
        &mut self,
        first: Option<u64>,
        frontier: ClockTick,
        mut reader: Reader,
    ) -> Result<(), Malformed> {
        if self.frozen || self.has_ended() || first.is_some() && self.tail_bytes > MAX_TAIL_BYTES {
            return Ok(());
        }
        // The sender takes us to hold all that we have run, and we may have run some of it from a feed.
        self.skip_to(first.unwrap_or(0));
        let mut index = first
            .or(reader.is_empty().then_some(0))
            .filter(|&first| first <= self.length())
            .ok_or(Malformed)?;
        while !reader.is_empty() {
            if let Some(entry) = Entry::read(frontier + 1, index == self.length(), &mut reader)? {
                self.append(entry)?;
            }
            index += 1;
        }
        self.seal_through(frontier);
        Ok(())
    }

    /// Takes from another peer's tail of this stream whatever we lack.
    pub fn absorb(&mut self, tail: &Tail) -> Result<(), Malformed> {
        self.skip_to(tail.first);
        let known = self.length().checked_sub(tail.first).ok_or(Malformed)?;
        for entry in tail.entries.iter().skip(known.try_into().unwrap_or(usize::MAX)) {
            self.append(entry.clone())?;
        }
        self.seal_through(tail.frontier);
        Ok(())
    }

    fn skip_to(&mut self, index: u64) {
        // No stream gets this long, and counting on from there could overflow.
        if self.is_late && index > self.length() && index < 1 << 48 {
            self.forget_through(ClockTick(u32::MAX));
            self.tail.first = index;
        }
    }

    /// Ends the stream at its frontier. An entry past that never runs.
    pub fn end(&mut self, reason: DropReason) {
        self.ending.get_or_insert(reason);
    }

    pub fn append(&mut self, entry: Entry) -> Result<(), Malformed> {
        if self.covers(entry.tick) || entry.tick < self.last_entry_tick {
            return Err(Malformed);
        }
        match &entry.item {
            &Item::Bulk(id) => {
                // The entries that named earlier ones may have been skipped.
                let skipped = self.bulk.iter().position(|&(held, _)| self.is_late && held == id);
                for (_, orders) in self.bulk.drain(..skipped.unwrap_or(0)) {
                    self.held_bytes -= bulk_cost(&orders);
                }
                let bulk_command =
                    self.bulk.pop_front_if(|(oldest, _)| *oldest == id).map(|(_, orders)| orders);
                let orders = bulk_command.or(self.is_late.then(Vec::new)).ok_or(Malformed)?;
                self.unrun.extend(
                    orders.into_iter().map(|order| Entry { item: Item::Order(order), ..entry }),
                );
            }
            Item::Leave => {
                self.seal_through(entry.tick);
                self.end(DropReason::Left);
            }
            item => {
                self.hold(cost(item))?;
                self.unrun.push_back(entry.clone());
            }
        }
        self.last_entry_tick = entry.tick;
        self.tail_bytes += entry.item.wire_size();
        self.tail.entries.push_back(entry);
        Ok(())
    }

    /// Every player has run this tick, so none can lack an entry up to it.
    pub fn forget_through(&mut self, tick: ClockTick) {
        while let Some(entry) = self.tail.entries.pop_front_if(|entry| entry.tick <= tick) {
            self.tail_bytes -= entry.item.wire_size();
            self.tail.first += 1;
        }
    }

    /// The orders that have been issued and have not run, with their ticks.
    pub fn unrun(&self) -> impl Iterator<Item = (ClockTick, &Order)> {
        self.unrun.iter().filter_map(|entry| Some((entry.tick, entry.item.as_order()?)))
    }

    pub fn bulk(&self) -> impl Iterator<Item = &(BulkId, Vec<Order>)> {
        self.bulk.iter()
    }

    pub fn store_bulk(&mut self, id: BulkId, orders: Vec<Order>) -> Result<(), Malformed> {
        if orders.is_empty() {
            return Err(Malformed);
        }
        self.hold(bulk_cost(&orders))?;
        self.bulk.push_back((id, orders));
        Ok(())
    }

    fn hold(&mut self, bytes: usize) -> Result<(), Malformed> {
        let held = Some(self.held_bytes + bytes).filter(|&held| held <= MAX_HELD_BYTES);
        held.map(|held| self.held_bytes = held).ok_or(Malformed)
    }

    /// Takes the next entry that runs on `tick`.
    pub fn pop(&mut self, tick: ClockTick) -> Option<Entry> {
        let entry = self.unrun.pop_front_if(|entry| entry.tick <= tick)?;
        self.held_bytes -= cost(&entry.item);
        Some(entry)
    }
}

fn bulk_cost(orders: &[Order]) -> usize {
    orders.iter().map(|order| order.size() + ENTRY_OVERHEAD).sum()
}

fn cost(item: &Item) -> usize {
    ENTRY_OVERHEAD + item.as_order().map_or(0, Order::size)
}

#[cfg(test)]
mod tests {
    use super::super::entry::IssueTurn;
    use super::*;
    use crate::ids::{SeatId, TurnNumber};

    fn command(tick: u32, size: usize) -> Entry {
        let item = Item::Order(Order::Command { seat: SeatId(0), bytes: vec![7; size] });
        Entry { tick: ClockTick(tick), issued: IssueTurn::new(TurnNumber(0)), item }
    }

    fn read(stream: &mut Stream, first: u64, entries: &[Entry]) -> Result<(), Malformed> {
        let mut bytes = Vec::new();
        entries.iter().for_each(|entry| entry.write(ClockTick(10), &mut bytes));
        stream.read(Some(first), ClockTick(9), Reader::new(&bytes))
    }

    #[test]
    fn repeated_entries_are_taken_once() {
        let (mut stream, entries) =
            (Stream::default(), [command(3, 1), command(3, 2), command(10, 3)]);
        read(&mut stream, 0, &entries[..2]).unwrap();
        read(&mut stream, 1, &entries[1..]).unwrap();
        read(&mut stream, 0, &entries[..1]).unwrap();
        assert_eq!(std::iter::from_fn(|| stream.pop(ClockTick(10))).collect::<Vec<_>>(), entries);
    }

    #[test]
    fn a_gap_a_sealed_tick_a_step_back_and_an_unknown_bulk_command_are_refused() {
        let mut stream = Stream::default();
        stream.seal_through(ClockTick(4));
        assert_eq!(read(&mut stream, 1, &[command(5, 1)]), Err(Malformed));
        assert_eq!(read(&mut stream, 0, &[command(4, 1)]), Err(Malformed));
        assert_eq!(read(&mut stream, 0, &[command(6, 1), command(5, 1)]), Err(Malformed));
        assert_eq!(
            stream.append(Entry { item: Item::Bulk(BulkId(0)), ..command(7, 0) }),
            Err(Malformed)
        );
    }

    #[test]
    fn a_sender_cannot_fill_memory_with_entries_for_a_far_tick() {
        let mut stream = Stream::default();
        let accepted = (0..1_000_000).take_while(|_| stream.append(command(u32::MAX, 0)).is_ok());
        assert_eq!(accepted.count(), MAX_HELD_BYTES / ENTRY_OVERHEAD);
    }

    #[test]
    fn a_late_stream_skips_what_ran_from_a_feed_and_still_finds_the_next_bulk_command() {
        let order = |to| Order::HandOver { seat: Default::default(), to: crate::ids::PeerId(to) };
        let packet = |tick, item| {
            let (issued, mut bytes) =
                (crate::lockstep::entry::IssueTurn::new(Default::default()), Vec::new());
            Entry { tick: ClockTick(tick), issued, item }.write(ClockTick(tick + 1), &mut bytes);
            bytes
        };
        let mut stream = Stream::late();
        stream.read(Some(4), ClockTick(10), Reader::new(&packet(10, Item::Save))).unwrap();
        (0..2).for_each(|id| stream.store_bulk(BulkId(id), vec![order(id as u8)]).unwrap());
        // The entry with index 5, which named the first of those, never arrived.
        stream
            .read(Some(6), ClockTick(20), Reader::new(&packet(20, Item::Bulk(BulkId(1)))))
            .unwrap();
        assert_eq!(stream.unrun().collect::<Vec<_>>(), [(ClockTick(20), &order(1))]);
    }
}
