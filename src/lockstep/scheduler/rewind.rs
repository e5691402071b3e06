//! Takes back the ticks that a cut has made void.
//!
//! Nobody waits for the promise of a player who trails or is about to, so it may have run entries that the others
//! never got. Most often they are its own, issued just as its link failed.

use super::{Scheduler, Stage};
use crate::game::RawTick;
use crate::ids::ClockTick;
use crate::lockstep::merger::MergerState;
use crate::lockstep::schedule::Schedule;
use crate::time::Moment;

/// Where the scheduler stood after a tick. The ticks until the next checkpoint follow from it with no input.
pub(super) struct Checkpoint {
    last_run: ClockTick,
    schedule: Schedule,
    merger: MergerState,
}

impl Scheduler {
    /// The last tick whose entries have been merged. The game may still be running it.
    pub(super) fn merged_through(&self) -> ClockTick {
        if self.is_running_tick() { self.schedule.tick() } else { self.last_run }
    }

    pub(super) fn take_checkpoint(&mut self) {
        // The one stream of a star is never cut.
        if self.config.tolerance.lets_anybody_trail() && self.view.hub().is_none() {
            let (last_run, schedule) = (self.last_run, self.schedule.clone());
            self.checkpoints.push_back(Checkpoint {
                last_run,
                schedule,
                merger: self.merger.state(),
            });
        }
    }

    pub(super) fn forget_checkpoints(&mut self, settled: ClockTick) {
        while self.checkpoints.get(1).is_some_and(|next| next.last_run <= settled) {
            self.checkpoints.pop_front();
        }
        let oldest =
            self.checkpoints.front().map_or(&self.merger.replicated, |it| &it.merger.replicated);
        self.journal.forget_before(oldest.merged(self.config.own_id));
    }

    /// Whether we have run void ticks. Nothing more runs before [`rewind`](Self::rewind).
    pub fn must_rewind(&self) -> bool {
        self.void_after.is_some()
    }

    /// Goes back to the last tick that stands, and returns whether that could be done. No tick may be running.
    pub fn rewind(&mut self, now: Moment) -> bool {
        let Some(stands) = self.void_after else { return true };
        self.checkpoints.retain(|checkpoint| checkpoint.last_run <= stands);
        let Some(checkpoint) = self.checkpoints.back() else { return false };
        (self.last_run, self.schedule) = (checkpoint.last_run, checkpoint.schedule.clone());
        self.merger.restore(&checkpoint.merger);
        // A save that fell due on these ticks has been taken.
        self.take_save();
        while self.last_run < stands {
            self.advance_schedule();
            self.merger.merge(&self.schedule, &mut Vec::new(), |_, _| {});
            self.merger.replicated.next_tick(self.schedule.turn(), &mut RawTick::default());
            self.conclude_tick(&[]);
            self.take_save();
        }
        (self.stage, self.void_after) = (Stage::NotDue, None);
        self.note_merged(true);
        self.on_new_speed(now);
        self.clock.skip_wait(now);
        self.trail.forwarder.reset();
        self.update_route(now);
        true
    }
}
