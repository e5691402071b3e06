//! One peer's entries, as far as they are held here, and its promise that no more will come.
//!
//! An entry is kept until every player has run it, so that whoever trails can fetch what it has missed.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::Ending;
use super::entry::{BulkId, Entry, Item};
use crate::codec::wire::{Malformed, Reader};
use crate::game::DropReason;
use crate::ids::ClockTick;
use crate::limits::{MAX_PENDING_BYTES, MAX_PENDING_COMMANDS};

/// What an entry costs in memory besides its bytes.
const ENTRY_OVERHEAD: usize = 64;
/// What the commands cost that one player may have pending.
pub const MAX_PENDING_COST: usize = MAX_PENDING_BYTES + MAX_PENDING_COMMANDS * ENTRY_OVERHEAD;
/// A sender keeps to the limits on pending commands by its own tick, which may be some way past
/// ours, and it may be a proxy. So it can have several times those limits here, and no more.
const MAX_HELD_BYTES: usize = 8 * MAX_PENDING_COST;
/// Input packets go unread while this much waits for others to run it, so that a tail fits a message.
const MAX_TAIL_BYTES: usize = 48 * 1024;
/// No stream gets this long, and counting on from there could overflow.
const LONGEST_STREAM: u64 = 1 << 56;
/// An [`Excerpt`] ends with the entry that takes it past this.
const EXCERPT_BYTES: usize = 64 * 1024;

/// The end of a stream as one peer holds it: every entry that a player in step may still lack.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tail {
    /// The index in the stream of the first of `entries`.
    first: u64,
    entries: Vec<Entry>,
    frontier: ClockTick,
}

impl Tail {
    /// Of two tails of one stream, the one that reaches further holds all that the other does.
    pub fn reach(&self) -> (u64, ClockTick) {
        (self.first.saturating_add(self.entries.len() as u64), self.frontier)
    }

    pub fn frontier(&self) -> ClockTick {
        self.frontier
    }

    /// The last tick on which one of its entries runs, if the stream ends here.
    pub fn last_entry_tick(&self) -> ClockTick {
        let mut ticks = self.entries.iter().map(|entry| entry.tick);
        ticks.rfind(|&tick| tick <= self.frontier).unwrap_or_default()
    }
}

/// An entry, with the items of the bulk command that it names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Held {
    pub entry: Entry,
    bulk: Vec<Item>,
}

impl Held {
    pub fn items(&self) -> &[Item] {
        match &self.entry.item {
            Item::Bulk(_) => &self.bulk,
            item => std::slice::from_ref(item),
        }
    }

    fn cost(&self) -> usize {
        cost(self.items())
    }
}

/// A run of entries from any part of a stream, for a peer that has missed them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Excerpt {
    pub first: u64,
    entries: Vec<Held>,
    frontier: ClockTick,
}

/// Why an entry was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refused {
    Malformed,
    /// An earlier entry is missing, or its bulk command is, or there is no room just now.
    Gap,
}

impl From<Malformed> for Refused {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

#[derive(Default)]
pub struct Stream {
    /// The index in the stream of the first of `held`.
    first: u64,
    held: VecDeque<Held>,
    held_bytes: usize,
    /// How many of those come before the tail.
    before_tail: usize,
    tail_bytes: usize,
    /// Entries through this tick are kept only for others, and go when room is short.
    settled: ClockTick,
    frontier: ClockTick,
    last_entry_tick: ClockTick,
    /// Set once the frontier will never move again.
    ending: Option<Ending>,
    /// A cut that we cannot reach until we have fetched what comes before it.
    pending_cut: Option<(Tail, Ending)>,
    has_gap: bool,
    /// A view is being decided in which this stream may end where we hold it now.
    pub frozen: bool,
    /// Bulk commands that no entry has named yet, oldest first.
    bulk: VecDeque<(BulkId, Vec<Item>)>,
    /// We joined the match after it began. What we lack of its beginning ran before we play.
    pub is_late: bool,
    /// We have joined a star, and have yet to be told where in its stream we come in.
    pub is_unplaced: bool,
}

impl Stream {
    /// A stream whose first entry has this index.
    pub fn starting_at(first: u64) -> Self {
        Self { first, ..Self::default() }
    }

    pub fn late() -> Self {
        Self { is_late: true, ..Self::default() }
    }

    pub fn unplaced() -> Self {
        Self { is_unplaced: true, ..Self::default() }
    }

    /// Says from which entry on we need an [`unplaced`](Self::unplaced) stream.
    pub fn place(&mut self, first: u64) {
        if self.is_unplaced && first < LONGEST_STREAM {
            (self.first, self.is_unplaced) = (first, false);
        }
    }

    /// The index of the next entry.
    pub fn length(&self) -> u64 {
        self.first + self.held.len() as u64
    }

    pub fn frontier(&self) -> ClockTick {
        self.frontier
    }

    pub fn tail(&self) -> Tail {
        let entries = self.held.range(self.before_tail..).map(|held| held.entry.clone()).collect();
        Tail { first: self.first + self.before_tail as u64, entries, frontier: self.frontier }
    }

    /// Whether we know all that this stream has for `tick`.
    pub fn covers(&self, tick: ClockTick) -> bool {
        self.frontier >= tick || self.ending.is_some()
    }

    pub fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    /// Whether its owner has gone for good, and does not merely trail.
    pub fn has_lost_its_owner(&self) -> bool {
        matches!(self.ending, Some(Ending::Dropped(_)))
    }

    /// How the stream ended, if it did before `tick`.
    pub fn ended_before(&self, tick: ClockTick) -> Option<Ending> {
        self.ending.filter(|_| self.frontier < tick)
    }

    pub fn seal_through(&mut self, tick: ClockTick) {
        if !self.has_ended() {
            self.frontier = self.frontier.max(tick);
        }
    }

    /// The entries that run on these ticks.
    pub fn on(&self, ticks: RangeInclusive<ClockTick>) -> impl Iterator<Item = &Held> {
        let from = self.held.partition_point(|held| held.entry.tick < *ticks.start());
        self.held.range(from..).take_while(move |held| held.entry.tick <= *ticks.end())
    }

    fn is_closed(&self) -> bool {
        self.frozen || self.is_unplaced || self.has_ended() || self.pending_cut.is_some()
    }

    /// Takes an input packet. If it has entries, the first has the index `first` in the stream.
    pub fn read(
        &mut self,
        first: Option<u64>,
        frontier: ClockTick,
        reader: Reader,
    ) -> Result<(), Malformed> {
        if self.is_closed() || first.is_some() && self.tail_bytes > MAX_TAIL_BYTES {
            return Ok(());
        }
        let read = self.read_entries(first, frontier, reader);
        self.note_gap(read)
    }

    fn read_entries(
        &mut self,
        first: Option<u64>,
        frontier: ClockTick,
        mut reader: Reader,
    ) -> Result<(), Refused> {
        let mut index = first.or(reader.is_empty().then_some(0)).ok_or(Malformed)?;
        self.reach(index)?;
        while !reader.is_empty() {
            if let Some(entry) = Entry::read(frontier + 1, index == self.length(), &mut reader)? {
                self.append(entry)?;
            }
            index += 1;
        }
        self.seal_through(frontier);
        Ok(())
    }

    fn note_gap(&mut self, result: Result<(), Refused>) -> Result<(), Malformed> {
        self.has_gap = result == Err(Refused::Gap);
        if result == Err(Refused::Malformed) { Err(Malformed) } else { Ok(()) }
    }

    /// Checks that we hold all entries before `index`. A late stream skips them: the sender takes us to hold all
    /// that we have run, and we may have run some of it from a feed.
    fn reach(&mut self, index: u64) -> Result<(), Refused> {
        if self.is_late && index > self.length() && index < LONGEST_STREAM {
            self.release(ClockTick(u32::MAX), self.settled, ClockTick(u32::MAX));
            self.first = index;
        }
        if index <= self.length() { Ok(()) } else { Err(Refused::Gap) }
    }

    /// Takes from its owner's own tail whatever we lack.
    pub fn absorb(&mut self, tail: &Tail) -> Result<(), Malformed> {
        if self.is_closed() {
            return Ok(());
        }
        let absorbed = self.extend_to(tail);
        self.note_gap(absorbed)
    }

    fn extend_to(&mut self, tail: &Tail) -> Result<(), Refused> {
        self.reach(tail.first)?;
        for entry in tail.entries.iter().skip((self.length() - tail.first) as usize) {
            self.append(entry.clone())?;
        }
        self.seal_through(tail.frontier);
        Ok(())
    }

    /// Whether entries are missing that no input packet will bring, and could be taken now.
    pub fn wants_excerpt(&self) -> bool {
        self.pending_cut.is_some()
            || self.has_gap && !self.frozen && self.tail_bytes <= MAX_TAIL_BYTES
    }

    /// The entries from this index on, unless they are forgotten or we have nothing to add.
    pub fn excerpt(&self, first: u64) -> Option<Excerpt> {
        let from = usize::try_from(first.checked_sub(self.first)?).ok()?;
        let mut rest = self.held.range(from.min(self.held.len())..).peekable();
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while let Some(held) = rest.next_if(|_| bytes < EXCERPT_BYTES) {
            bytes += held.cost();
            entries.push(held.clone());
        }
        let frontier =
            rest.next().map_or(self.frontier, |next| self.frontier.min(next.entry.tick - 1));
        (!entries.is_empty()).then_some(Excerpt { first, entries, frontier })
    }

    /// Whether the excerpt goes on from what we hold.
    pub fn is_continued_by(&self, excerpt: &Excerpt) -> bool {
        (self.first..=self.length()).contains(&excerpt.first) && self.wants_excerpt()
    }

    pub fn on_excerpt(&mut self, excerpt: Excerpt) -> Result<(), Malformed> {
        let known = (self.length() - excerpt.first) as usize;
        let mut unknown = excerpt.entries.into_iter().skip(known);
        let taken = unknown.try_for_each(|Held { entry, bulk }| {
            if let Item::Bulk(id) = entry.item {
                self.take_bulk(id);
                check_bulk(&bulk)?;
            }
            self.check(&entry)?;
            self.make_room(cost(&bulk) + entry.item.size() + ENTRY_OVERHEAD)?;
            self.push(Held { entry, bulk });
            Ok(())
        });
        self.note_gap(taken)?;
        if taken.is_ok() {
            self.seal_through(excerpt.frontier);
        }
        if let Some((tail, ending)) = self.pending_cut.take() {
            self.cut(tail, ending);
        }
        Ok(())
    }

    /// Ends the stream at its frontier. An entry past that never runs.
    pub fn end(&mut self, ending: Ending) {
        self.ending.get_or_insert(ending);
        self.has_gap = false;
    }

    /// Ends the stream as `tail` does, whether we hold less of it than that or more.
    pub fn cut(&mut self, tail: Tail, ending: Ending) {
        if self.has_ended() && self.frontier <= tail.frontier {
            return;
        }
        self.ending = None;
        // A tail that does not fit ours means that its owner told each of us something else. The checksums
        // will say so.
        if self.frontier < tail.frontier && self.extend_to(&tail) == Err(Refused::Gap) {
            self.pending_cut = Some((tail, ending));
            return;
        }
        self.frontier = self.frontier.min(tail.frontier);
        while let Some(held) = self.held.pop_back_if(|held| held.entry.tick > self.frontier) {
            self.held_bytes -= held.cost();
        }
        self.before_tail = self.before_tail.min(self.held.len());
        self.tail_bytes =
            self.held.range(self.before_tail..).map(|held| held.entry.item.wire_size()).sum();
        self.end(ending);
    }

    fn check(&self, entry: &Entry) -> Result<(), Malformed> {
        let is_in_order = !self.covers(entry.tick) && entry.tick >= self.last_entry_tick;
        if is_in_order { Ok(()) } else { Err(Malformed) }
    }

    pub fn append(&mut self, entry: Entry) -> Result<(), Refused> {
        self.check(&entry)?;
        let bulk = match entry.item {
            Item::Bulk(id) => {
                self.take_bulk(id).or(self.is_late.then(Vec::new)).ok_or(Refused::Gap)?
            }
            ref item => self.make_room(item.size() + ENTRY_OVERHEAD).map(|()| Vec::new())?,
        };
        self.push(Held { entry, bulk });
        Ok(())
    }

    /// Appends to our own stream, for which the outbox keeps to the limits.
    pub fn issue(&mut self, entry: Entry) {
        debug_assert_eq!(self.check(&entry), Ok(()));
        _ = self.make_room(entry.item.size() + ENTRY_OVERHEAD);
        let bulk = if let Item::Bulk(id) = entry.item { self.take_bulk(id) } else { None };
        self.push(Held { entry, bulk: bulk.unwrap_or_default() });
    }

    fn push(&mut self, held: Held) {
        if held.entry.item == Item::Leave {
            self.seal_through(held.entry.tick);
            self.end(Ending::Dropped(DropReason::Left));
        }
        self.last_entry_tick = held.entry.tick;
        self.tail_bytes += held.entry.item.wire_size();
        self.held_bytes += held.cost();
        self.held.push_back(held);
    }

    /// Every player in step has run `in_step`, we have run `settled` too, and all players have run `by_all`.
    pub fn release(&mut self, in_step: ClockTick, settled: ClockTick, by_all: ClockTick) {
        self.settled = settled;
        while let Some(held) = self.held.get(self.before_tail).filter(|it| it.entry.tick <= in_step)
        {
            self.tail_bytes -= held.entry.item.wire_size();
            self.before_tail += 1;
        }
        while self.forget_first(by_all) {}
    }

    fn forget_first(&mut self, through: ClockTick) -> bool {
        let may_go = |held: &mut Held| self.before_tail > 0 && held.entry.tick <= through;
        let Some(held) = self.held.pop_front_if(may_go) else { return false };
        self.held_bytes -= held.cost();
        (self.first, self.before_tail) = (self.first + 1, self.before_tail - 1);
        true
    }

    fn make_room(&mut self, bytes: usize) -> Result<(), Refused> {
        while self.held_bytes + bytes > MAX_HELD_BYTES {
            if !self.forget_first(self.settled) {
                return Err(Refused::Gap);
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn bulk(&self) -> impl Iterator<Item = &(BulkId, Vec<Item>)> {
        self.bulk.iter()
    }

    /// Returns whether there was room for it.
    pub fn store_bulk(&mut self, id: BulkId, items: Vec<Item>) -> Result<bool, Malformed> {
        check_bulk(&items)?;
        let has_room = self.make_room(cost(&items)).is_ok();
        if has_room {
            self.store_own_bulk(id, items);
        }
        Ok(has_room)
    }

    pub fn store_own_bulk(&mut self, id: BulkId, items: Vec<Item>) {
        self.held_bytes += cost(&items);
        self.bulk.push_back((id, items));
    }

    /// The entries that named earlier ones may have been skipped, or fetched with their items.
    fn take_bulk(&mut self, id: BulkId) -> Option<Vec<Item>> {
        let place = self.bulk.iter().position(|&(held, _)| held == id)?;
        let taken = self.bulk.drain(..=place).map(|(_, items)| items);
        taken.inspect(|items| self.held_bytes -= cost(items)).last()
    }
}

fn check_bulk(items: &[Item]) -> Result<(), Malformed> {
    let is_sound = !items.is_empty() && items.iter().all(Item::is_order);
    if is_sound { Ok(()) } else { Err(Malformed) }
}

pub fn cost(items: &[Item]) -> usize {
    items.iter().map(|item| item.size() + ENTRY_OVERHEAD).sum()
}

#[cfg(test)]
mod tests;
