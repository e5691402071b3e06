//! All that our game has asked for, by number, until nothing can make its run void.
//!
//! The way to the merger can change under an action: our stream is cut, or our proxy dies. Whatever the
//! merger has not counted is then sent again from here.

use std::collections::VecDeque;

use super::SubmitError;
use super::entry::{Action, ActionCount, Order};
use crate::limits::{MAX_PENDING_BYTES, MAX_PENDING_COMMANDS};

pub const MAX_PENDING_REQUESTS: usize = 256;

/// The actions of one kind.
#[derive(Default)]
struct Queue {
    /// The number of the first of `actions`.
    first: u64,
    actions: VecDeque<Action>,
    /// How many of those have been merged.
    merged: usize,
    unmerged_bytes: usize,
}

fn size(action: &Action) -> usize {
    if let Action::Order(order) = action { order.size() } else { 0 }
}

impl Queue {
    fn place_of(&self, number: u64) -> usize {
        number.saturating_sub(self.first).min(self.actions.len() as u64) as usize
    }

    fn from(&self, number: u64) -> impl Iterator<Item = (u64, &Action)> {
        let place = self.place_of(number).max(self.merged);
        let numbers = (place as u64..).map(|place| self.first.wrapping_add(place));
        numbers.zip(self.actions.range(place..))
    }

    fn set_merged(&mut self, number: u64) {
        let merged = self.place_of(number);
        let bytes = |from, to| self.actions.range(from..to).map(size).sum::<usize>();
        self.unmerged_bytes = match merged >= self.merged {
            true => self.unmerged_bytes - bytes(self.merged, merged),
            false => self.unmerged_bytes + bytes(merged, self.merged),
        };
        self.merged = merged;
        // Somebody has invented actions of ours, and their numbers are used up.
        self.first = self.first.max(number.saturating_sub(self.actions.len() as u64));
    }

    fn forget_before(&mut self, number: u64) {
        let count = self.place_of(number).min(self.merged);
        self.actions.drain(..count);
        (self.first, self.merged) = (self.first.wrapping_add(count as u64), self.merged - count);
    }

    fn end(&self) -> u64 {
        self.first.wrapping_add(self.actions.len() as u64)
    }
}

#[derive(Default)]
pub struct Journal {
    orders: Queue,
    requests: Queue,
}

impl Journal {
    pub fn starting_at(count: ActionCount) -> Self {
        let queue = |first| Queue { first, ..Queue::default() };
        Self { orders: queue(count.orders), requests: queue(count.requests) }
    }

    pub fn push(&mut self, action: Action) -> Result<(), SubmitError> {
        let (queue, most) = match action {
            Action::Order(_) => (&mut self.orders, MAX_PENDING_COMMANDS),
            Action::Request(_) => (&mut self.requests, MAX_PENDING_REQUESTS),
        };
        let bytes = queue.unmerged_bytes + size(&action);
        if queue.actions.len() - queue.merged >= most || bytes > MAX_PENDING_BYTES {
            return Err(SubmitError::Backlog);
        }
        queue.unmerged_bytes = bytes;
        queue.actions.push_back(action);
        Ok(())
    }

    /// The count goes back when ticks are taken back.
    pub fn set_merged(&mut self, count: ActionCount) {
        self.orders.set_merged(count.orders);
        self.requests.set_merged(count.requests);
    }

    pub fn forget_before(&mut self, count: ActionCount) {
        self.orders.forget_before(count.orders);
        self.requests.forget_before(count.requests);
    }

    /// The numbers that the next actions will get.
    pub fn end(&self) -> ActionCount {
        ActionCount { orders: self.orders.end(), requests: self.requests.end() }
    }

    /// The actions from these numbers on that have not been merged.
    pub fn unmerged(&self, from: ActionCount) -> impl Iterator<Item = (u64, &Action)> {
        self.requests.from(from.requests).chain(self.orders.from(from.orders))
    }

    pub fn unmerged_orders(&self) -> impl Iterator<Item = &Order> {
        self.orders.from(0).filter_map(|(_, action)| match action {
            Action::Order(order) => Some(order),
            Action::Request(_) => None,
        })
    }

    /// Whether we gave this very action this number. It must not have been merged yet.
    pub fn has(&self, number: u64, action: &Action) -> bool {
        let queue = if matches!(action, Action::Order(_)) { &self.orders } else { &self.requests };
        queue.from(number).next() == Some((number, action))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::SeatId;

    #[test]
    fn what_was_merged_on_a_void_tick_is_pending_again_and_counts_against_the_limit() {
        let command = |byte| {
            Action::Order(Order::Command {
                seat: SeatId(0),
                bytes: vec![byte; MAX_PENDING_BYTES / 2],
            })
        };
        let count = |orders| ActionCount { orders, requests: 0 };
        let mut journal = Journal::starting_at(count(7));
        (0..2).for_each(|byte| journal.push(command(byte)).unwrap());
        journal.set_merged(count(9));
        journal.forget_before(count(8));
        journal.push(command(2)).unwrap();
        journal.set_merged(count(8));
        assert!(journal.unmerged(count(0)).eq([(8, &command(1)), (9, &command(2))]));
        assert_eq!(journal.push(command(3)), Err(SubmitError::Backlog));
        assert!(journal.has(9, &command(2)) && !journal.has(9, &command(1)));
    }
}
