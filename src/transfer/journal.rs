//! The recent past of a match. Every player keeps it, since any of them may become the host.

use std::collections::VecDeque;

use super::feed::{Entry, Note};
use crate::ids::{ClockTick, TickNumber};
use crate::time::Moment;

const MAX_BYTES: usize = 32 * 1024 * 1024;

/// More than a match with no commands keeps, so that its ticks allocate nothing.
const QUIET_PAGES: usize = 640;

pub struct Page {
    pub written_at: Moment,
    pub clock: ClockTick,
    pub entry: Entry,
}

/// Counts a journal's pages from its beginning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bookmark(pub usize);

#[derive(Default)]
pub struct Journal {
    pages: VecDeque<Page>,
    first: Bookmark,
    bytes: usize,
    /// Nothing that happened after this tick has been forgotten.
    whole_after: TickNumber,
}

impl Journal {
    pub fn starting_after(tick: TickNumber) -> Self {
        Self { whole_after: tick, pages: VecDeque::with_capacity(QUIET_PAGES), ..Self::default() }
    }

    pub fn write(&mut self, page: Page) {
        self.bytes += page.entry.size();
        self.pages.push_back(page);
    }

    pub fn void_checksums(&mut self, since: TickNumber) {
        for page in self.pages.iter_mut().rev().take_while(|page| page.entry.tick >= since) {
            if let Note::Mark(checksum) = &mut page.entry.note {
                *checksum = None;
            }
        }
    }

    pub fn end(&self) -> Bookmark {
        Bookmark(self.first.0 + self.pages.len())
    }

    /// Where to go on for a reader that has all through `tick`, if that much is still here.
    pub fn find(&self, tick: TickNumber) -> Option<Bookmark> {
        let index = self.pages.partition_point(|page| page.entry.tick < tick);
        (tick >= self.whole_after).then_some(Bookmark(self.first.0 + index))
    }

    /// `None` if some of those pages are forgotten.
    pub fn read(&self, from: Bookmark) -> Option<impl Iterator<Item = &Page>> {
        Some(self.pages.range(from.0.checked_sub(self.first.0)?..))
    }

    /// Forgets what is older than `time` and comes before `needed`, and whatever is over the limit.
    pub fn forget(&mut self, time: Moment, needed: Bookmark) {
        while let Some(page) = self.pages.pop_front_if(|page| {
            self.bytes > MAX_BYTES || page.written_at < time && self.first < needed
        }) {
            self.bytes -= page.entry.size();
            self.first.0 += 1;
            self.whole_after = page.entry.tick;
        }
    }
}
