//! One peer's entries, as far as they are held here, and its promise that no more will come.

use std::collections::VecDeque;

use super::entry::{Entry, Item, Order};
use crate::codec::wire::{Malformed, Reader};
use crate::ids::TickNumber;
use crate::limits::{MAX_PENDING_BYTES, MAX_PENDING_COMMANDS};

/// What an entry costs in memory besides its bytes.
const ENTRY_OVERHEAD: usize = 64;
/// A sender keeps to the limits on pending commands by its own tick, which may be some way past
/// ours. So it can have several times those limits here, and no more.
const MAX_HELD_BYTES: usize = 4 * (MAX_PENDING_BYTES + MAX_PENDING_COMMANDS * ENTRY_OVERHEAD);

#[derive(Default)]
pub struct Stream {
    /// There is nothing more through this tick.
    frontier: TickNumber,
    /// Entries received since the stream began.
    length: u64,
    last_entry_tick: TickNumber,
    unrun: VecDeque<Entry>,
    /// Parcels that no entry has named yet, oldest first.
    parcels: VecDeque<Vec<Order>>,
    held_bytes: usize,
}

impl Stream {
    pub fn frontier(&self) -> TickNumber {
        self.frontier
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn seal_through(&mut self, tick: TickNumber) {
        self.frontier = self.frontier.max(tick);
    }

    /// Takes the entries of a beat, of which the first has this index in the stream.
    pub fn read(
        &mut self,
        first: u64,
        frontier: TickNumber,
        mut reader: Reader,
    ) -> Result<(), Malformed> {
        if first > self.length {
            return Err(Malformed);
        }
        let mut index = first;
        while !reader.is_empty() {
            if let Some(entry) = Entry::read(frontier + 1, index == self.length, &mut reader)? {
                self.append(entry)?;
            }
            index += 1;
        }
        Ok(())
    }

    pub fn append(&mut self, entry: Entry) -> Result<(), Malformed> {
        if entry.tick <= self.frontier || entry.tick < self.last_entry_tick {
            return Err(Malformed);
        }
        self.last_entry_tick = entry.tick;
        self.length += 1;
        if entry.item == Item::Parcel {
            let orders = self.parcels.pop_front().ok_or(Malformed)?;
            self.unrun.extend(
                orders.into_iter().map(|order| Entry { item: Item::Order(order), ..entry }),
            );
            return Ok(());
        }
        self.hold(cost(&entry.item))?;
        self.unrun.push_back(entry);
        Ok(())
    }

    pub fn store_parcel(&mut self, orders: Vec<Order>) -> Result<(), Malformed> {
        if orders.is_empty() {
            return Err(Malformed);
        }
        self.hold(orders.iter().map(|order| order.size() + ENTRY_OVERHEAD).sum())?;
        self.parcels.push_back(orders);
        Ok(())
    }

    fn hold(&mut self, bytes: usize) -> Result<(), Malformed> {
        self.held_bytes += bytes;
        if self.held_bytes > MAX_HELD_BYTES { Err(Malformed) } else { Ok(()) }
    }

    /// Takes the next entry that runs on `tick`.
    pub fn pop(&mut self, tick: TickNumber) -> Option<Entry> {
        let entry = self.unrun.pop_front_if(|entry| entry.tick <= tick)?;
        self.held_bytes -= cost(&entry.item);
        Some(entry)
    }
}

fn cost(item: &Item) -> usize {
    ENTRY_OVERHEAD + if let Item::Order(order) = item { order.size() } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::super::entry::IssueTurn;
    use super::*;
    use crate::ids::{SeatId, TurnNumber};

    fn command(tick: u32, size: usize) -> Entry {
        let item = Item::Order(Order::Command { seat: SeatId(0), bytes: vec![7; size] });
        Entry { tick: TickNumber(tick), issued: IssueTurn::new(TurnNumber(0)), item }
    }

    fn read(stream: &mut Stream, first: u64, entries: &[Entry]) -> Result<(), Malformed> {
        let mut bytes = Vec::new();
        entries.iter().for_each(|entry| entry.write(TickNumber(10), &mut bytes));
        stream.read(first, TickNumber(9), Reader::new(&bytes))
    }

    #[test]
    fn repeated_entries_are_taken_once() {
        let (mut stream, entries) =
            (Stream::default(), [command(3, 1), command(3, 2), command(10, 3)]);
        read(&mut stream, 0, &entries[..2]).unwrap();
        read(&mut stream, 1, &entries[1..]).unwrap();
        read(&mut stream, 0, &entries[..1]).unwrap();
        assert_eq!(std::iter::from_fn(|| stream.pop(TickNumber(10))).collect::<Vec<_>>(), entries);
    }

    #[test]
    fn a_gap_a_sealed_tick_a_step_back_and_an_unknown_parcel_are_refused() {
        let mut stream = Stream::default();
        stream.seal_through(TickNumber(4));
        assert_eq!(read(&mut stream, 1, &[command(5, 1)]), Err(Malformed));
        assert_eq!(read(&mut stream, 0, &[command(4, 1)]), Err(Malformed));
        assert_eq!(read(&mut stream, 0, &[command(6, 1), command(5, 1)]), Err(Malformed));
        assert_eq!(stream.append(Entry { item: Item::Parcel, ..command(7, 0) }), Err(Malformed));
    }

    #[test]
    fn a_sender_cannot_fill_memory_with_entries_for_a_far_tick() {
        let mut stream = Stream::default();
        let accepted = (0..1_000_000).take_while(|_| stream.append(command(u32::MAX, 0)).is_ok());
        assert_eq!(accepted.count(), MAX_HELD_BYTES / ENTRY_OVERHEAD);
    }
}
