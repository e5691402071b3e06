//! Says whom a stalled tick is waiting for, and why.

use super::{Scheduler, Stage};
use crate::ids::PeerSet;
use crate::lockstep::{Awaited, WaitReason};
use crate::time::Moment;

impl Scheduler {
    pub fn stalled_since(&self) -> Option<Moment> {
        (self.stage == Stage::Stalled).then_some(self.fell_due_at)
    }

    /// Whom the due tick is waiting for, and why.
    pub fn awaited(&self, now: Moment) -> Vec<Awaited> {
        let lacking = self
            .stalled_since()
            .map_or(PeerSet::EMPTY, |_| self.merger.lacking(self.schedule.tick()));
        let awaited = self.explain(now, lacking);
        if !awaited.is_empty() || lacking.is_empty() {
            return awaited;
        }
        // What we lack is the end of a dropped player's stream, which those in step have yet to send us.
        let awaited = self.explain(now, self.local.broadcast.in_step());
        if !awaited.is_empty() {
            return awaited;
        }
        // Those who could send it have left.
        let gone = self.view.hub().map_or(lacking, PeerSet::only).without(self.config.own_id);
        gone.iter()
            .map(|peer| Awaited { peer, reason: WaitReason::Silent, dropped_in: None })
            .collect()
    }

    /// Why each of these players is late.
    pub fn explain(&self, now: Moment, lacking: PeerSet) -> Vec<Awaited> {
        let longest_delay = self.cadence().duration_of(self.config.turns.ceiling().ticks());
        self.timings.explain(
            now,
            lacking,
            self.local.broadcast.send_rate().usual(),
            self.delay()..=longest_delay,
        )
    }
}
