//! The recent sealed ticks of a match. Every peer keeps them, since any player may become the host.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::game::{Checksum, Pace, RawTick};
use crate::ids::{ClockTick, PeerId, TickNumber};
use crate::time::{Moment, millis};

const MAX_BYTES: usize = 64 * 1024 * 1024;
const MARK_INTERVAL: Duration = millis(100);
/// More than a match with no commands keeps, so that its ticks allocate nothing.
const QUIET_ENTRIES: usize = 640;

/// Something that happened on or after `tick`. The ticks since the last entry had no input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LogEntry {
    pub tick: TickNumber,
    pub item: LogItem,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum LogItem {
    Input(RawTick),
    /// Only says how far the match is, and what the state's checksum was if it was taken.
    Mark(Option<Checksum>),
    Pace(Pace),
    /// What this returning player needs to play from the next tick on. Only a rejoin reads the bytes.
    Handover(PeerId, #[serde(with = "serde_bytes")] Vec<u8>),
}

impl LogEntry {
    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match &self.item {
                LogItem::Input(input) => input.size(),
                LogItem::Handover(_, bytes) => bytes.len(),
                LogItem::Mark(_) | LogItem::Pace(_) => 0,
            }
    }
}

/// When a player made an entry, which says when it may be passed on. Other entries have the default.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stamp {
    pub time: Moment,
    pub clock: ClockTick,
}

/// Where a player stands after a tick of its scheduler.
#[derive(Clone, Copy, Default)]
pub(crate) struct TickPosition {
    pub clock: ClockTick,
    pub tick: TickNumber,
    /// The last tick whose checksum the players compare.
    pub checked: TickNumber,
    pub pace: Pace,
}

/// A reader's place in the log. It counts entries from the log's beginning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cursor(pub usize);

#[derive(Default)]
pub(crate) struct TickLog {
    entries: VecDeque<(LogEntry, Stamp)>,
    first: Cursor,
    bytes: usize,
    complete_after: TickNumber,
    pace: Pace,
    /// When a player last made a mark, and one with a checksum.
    marked_at: [Option<Moment>; 2],
}

impl TickLog {
    pub fn starting_after(tick: TickNumber) -> Self {
        Self { complete_after: tick, ..Self::default() }
    }

    /// Entries must come in the order of their ticks.
    pub fn append(&mut self, entry: LogEntry, stamp: Stamp) {
        self.bytes += entry.size();
        self.entries.push_back((entry, stamp));
    }

    pub fn append_at(&mut self, now: Moment, at: TickPosition, item: LogItem) {
        self.append(LogEntry { tick: at.tick, item }, Stamp { time: now, clock: at.clock });
    }

    /// Appends what this player's game has just run. There is no `input` in a pause.
    pub fn on_tick(
        &mut self,
        now: Moment,
        at: TickPosition,
        input: Option<&RawTick>,
        checksum: Option<Checksum>,
        is_last: bool,
    ) {
        self.entries.reserve(QUIET_ENTRIES.saturating_sub(self.entries.len()));
        if let Some(input) = input.filter(|input| !input.is_empty()) {
            self.append_at(now, at, LogItem::Input(input.clone()));
        }
        // Marks on one timer alone could miss every tick that has a checksum.
        let timer = usize::from(checksum.is_some());
        if input.is_some()
            && (is_last || self.marked_at[timer].is_none_or(|at| now - at >= MARK_INTERVAL))
        {
            self.marked_at[..=timer].fill(Some(now));
            self.append_at(now, at, LogItem::Mark(checksum));
        }
        if std::mem::replace(&mut self.pace, at.pace) != at.pace {
            self.append_at(now, at, LogItem::Pace(at.pace));
        }
    }

    /// The ticks after `at` are void. None of them has been passed on.
    pub fn truncate(&mut self, at: TickPosition) {
        while let Some((entry, _)) = self.entries.pop_back_if(|(_, stamp)| stamp.clock > at.clock) {
            self.bytes -= entry.size();
        }
        self.pace = at.pace;
    }

    /// Our own state was wrong from `since` on.
    pub fn void_checksums(&mut self, since: TickNumber) {
        for (entry, _) in self.entries.iter_mut().rev().take_while(|(entry, _)| entry.tick >= since)
        {
            if let LogItem::Mark(checksum) = &mut entry.item {
                *checksum = None;
            }
        }
    }

    /// Nothing that happened after this tick has been forgotten.
    pub fn complete_after(&self) -> TickNumber {
        self.complete_after
    }

    /// The log knows the input of every tick through this one.
    pub fn last_tick(&self) -> TickNumber {
        self.entries.back().map_or(self.complete_after, |(entry, _)| entry.tick)
    }

    fn items(&self, ticks: RangeInclusive<TickNumber>) -> impl Iterator<Item = &LogItem> {
        let first = self.entries.partition_point(|(entry, _)| entry.tick < *ticks.start());
        let entries = self.entries.range(first..).map(|(entry, _)| entry);
        entries.take_while(move |entry| entry.tick <= *ticks.end()).map(|entry| &entry.item)
    }

    /// Those of these ticks that had any input.
    pub fn inputs(&self, ticks: RangeInclusive<TickNumber>) -> impl Iterator<Item = &RawTick> {
        self.items(ticks)
            .filter_map(|item| if let LogItem::Input(input) = item { Some(input) } else { None })
    }

    /// Makes `tick` the input of this tick. One with no input keeps the turn of the tick before.
    pub fn fill(&self, number: TickNumber, tick: &mut RawTick) {
        *tick = match self.inputs(number..=number).next() {
            Some(input) => RawTick { number, ..input.clone() },
            None => RawTick { number, turn: tick.turn, ..RawTick::default() },
        };
    }

    pub fn checksum_on(&self, tick: TickNumber) -> Option<Checksum> {
        self.items(tick..=tick).find_map(|item| {
            if let &LogItem::Mark(checksum) = item { Some(checksum) } else { None }
        })?
    }

    pub fn end(&self) -> Cursor {
        Cursor(self.first.0 + self.entries.len())
    }

    /// Where to go on for a reader that has all through `tick`, if that much is still here.
    pub fn find(&self, tick: TickNumber) -> Option<Cursor> {
        let index = self.entries.partition_point(|(entry, _)| entry.tick < tick);
        (tick >= self.complete_after).then_some(Cursor(self.first.0 + index))
    }

    /// `None` if some of those entries are forgotten.
    pub fn read(&self, from: Cursor) -> Option<impl Iterator<Item = &(LogEntry, Stamp)>> {
        Some(self.entries.range(from.0.checked_sub(self.first.0)?..))
    }

    /// Forgets what is no later than `time` and comes before the tick that is `needed`, and whatever is
    /// over the limit.
    pub fn forget(&mut self, time: Moment, needed: TickNumber) {
        while let Some((entry, _)) = self.entries.pop_front_if(|(entry, stamp)| {
            self.bytes > MAX_BYTES || stamp.time <= time && entry.tick < needed
        }) {
            self.bytes -= entry.size();
            self.first.0 += 1;
            self.complete_after = entry.tick;
        }
    }
}
