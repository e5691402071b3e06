//! When a trailing player runs its ticks: as soon after their arrival as it can without stalling.
//!
//! Each stall puts its clock back, which builds up a buffer. Whatever part of that buffer has gone unused for a
//! while is given up again.

use std::time::Duration;

use crate::lockstep::{Cadence, TickClock};
use crate::time::{Moment, micros, millis};

const WINDOW: Duration = millis(2000);
/// More than this is run at once, as ticks that are a little quicker would take too long.
const LONGEST_BACKLOG: Duration = millis(250);

#[derive(Default)]
pub struct Playout {
    /// When the window began, and the least backlog in it.
    window: Option<(Moment, i64)>,
    /// The microseconds by which the clock has yet to be put forward.
    surplus: i64,
    pub is_skipping: bool,
}

impl Playout {
    /// A tick has fallen due, and so many more could be run. It is negative if we are early.
    pub fn on_due(&mut self, now: Moment, backlog: i64, rate: Cadence) {
        let backlog = backlog * micros(rate.tick());
        let too_much = micros(LONGEST_BACKLOG.max(rate.duration_of(2)));
        self.is_skipping = backlog > if self.is_skipping { 0 } else { too_much };
        self.window = match self.window {
            _ if self.is_skipping => {
                self.surplus = 0;
                None
            }
            Some((began, least)) if now - began < WINDOW => Some((began, least.min(backlog))),
            Some((_, least)) => {
                self.surplus = least.min(backlog);
                None
            }
            None => Some((now, backlog)),
        };
    }

    /// Sets the time of the next tick, and returns how many microseconds the clock moved.
    pub fn advance(&mut self, now: Moment, clock: &mut TickClock) -> i64 {
        let moved = clock.advance_by(now, -self.surplus);
        self.surplus += moved;
        self.window.iter_mut().for_each(|(_, least)| *least += moved);
        if self.is_skipping {
            clock.skip_wait(now);
        }
        moved
    }
}
