//! What only the game can do in a desync: write a snapshot, restore one, and run ticks again.

use std::sync::Arc;

use super::{DesyncMonitor, Output};
use crate::game::{Checksum, RawTick};
use crate::ids::{PeerId, TickNumber};
use crate::log::{Repair, TickLog};
use crate::time::Moment;
use crate::verify::diagnosis::DiffSummary;
use crate::verify::repair_client::RepairClient;
use crate::verify::{
    Check, Checkpoint, DesyncReport, DiffJob, DiffResult, Epoch, HeldState, Rewrite,
};

/// Of the inputs that lead up to a desync, so many go into its report.
const MAX_LEAD_UP_BYTES: usize = 512 * 1024;

/// What the game has to do before its next live tick.
pub(crate) enum Task {
    Snapshot,
    Diff(Box<DiffJob>),
    Restore(Arc<Vec<u8>>),
    /// Run this tick a second time.
    Rerun(TickNumber),
}

impl DesyncMonitor {
    pub fn has_task(&self) -> bool {
        self.wants_snapshot()
            || self.own_runs.is_some()
            || self.tiebreak.to_restore().is_some()
            || self.ready_repair().is_some()
            || self.is_rerunning()
    }

    fn wants_snapshot(&self) -> bool {
        let (ran, has_stopped) = (self.verifier.ran(), self.verifier.has_stopped());
        let for_repair =
            self.repair.as_ref().is_some_and(|repair| has_stopped || repair.fallback == ran);
        (for_repair || self.server.wants_snapshot(&self.cache, &self.verifier))
            && self.snapshot_of != Some(ran)
            && self.cache.get(ran).is_none()
    }

    /// The repair, if its state is here and our game has got as far.
    fn ready_repair(&self) -> Option<&RepairClient> {
        self.repair.as_ref().filter(|repair| {
            let is_in_vain = !repair.wants_repair && self.verifier.has_stopped();
            repair
                .received()
                .is_some_and(|(state, _)| is_in_vain || state.tick() <= self.verifier.ran())
        })
    }

    /// The inputs from a second before `first_bad` through `last`.
    pub(super) fn lead_up(
        &self,
        log: &TickLog,
        first_bad: TickNumber,
        last: TickNumber,
    ) -> Vec<RawTick> {
        let mut room = MAX_LEAD_UP_BYTES;
        let fits =
            |input: &&RawTick| room.checked_sub(input.size()).map(|left| room = left).is_some();
        log.inputs(first_bad - self.config.tick_rate..=last).filter(fits).cloned().collect()
    }

    pub fn begin_task(&mut self, log: &TickLog) -> Option<Task> {
        if let Some(held) = &self.to_rewind_to {
            return Some(Task::Restore(Arc::clone(&held.state)));
        } else if self.wants_snapshot() {
            return Some(Task::Snapshot);
        }
        if let Some((split, runs)) = self.own_runs.take() {
            let compared = runs[0].tick();
            let inputs = [(); 2].map(|()| self.lead_up(log, split.tick, compared));
            let states = runs.map(|run| run.state);
            return Some(Task::Diff(Box::new(DiffJob { split, compared, states, inputs })));
        }
        if let Some(from) = self.tiebreak.to_restore() {
            return Some(Task::Restore(Arc::clone(&from.state)));
        }
        let Some(repair) = self.ready_repair() else {
            return self.is_rerunning().then(|| Task::Rerun(self.verifier.ran() + 1));
        };
        let ((theirs, their_inputs), split) = (repair.received()?, repair.split);
        if repair.is_diffed {
            return Some(Task::Restore(Arc::clone(&theirs.state)));
        }
        let compared = theirs.tick();
        let job = self.cache.get(compared).map(|ours| DiffJob {
            split,
            compared,
            states: [&ours.state, &theirs.state].map(Arc::clone),
            inputs: [self.lead_up(log, split.tick, compared), their_inputs.to_vec()],
        });
        self.repair = self.repair.take().filter(|repair| repair.wants_repair);
        self.repair.iter_mut().for_each(|repair| repair.is_diffed = true);
        self.is_diffing = true;
        if job.is_none() {
            self.publish(DiffSummary::none(split), None);
        }
        job.map(Box::new).map(Task::Diff).or_else(|| self.begin_task(log))
    }

    pub fn on_snapshot(&mut self, snapshot: Option<(&Arc<Vec<u8>>, Checksum)>) {
        if self.wants_snapshot() {
            self.snapshot_of = Some(self.verifier.ran());
            if let Some((state, checksum)) = snapshot {
                let (checkpoint, state) = (self.checkpoint(checksum), Arc::clone(state));
                self.cache.keep(HeldState { checkpoint, played: self.played, state });
            }
        }
    }

    /// Our checkpoint after the last tick that ran, checked or not.
    pub(super) fn checkpoint(&self, state: Checksum) -> Checkpoint {
        let (tick, last) = (self.verifier.ran(), self.verifier.has_finished());
        let check = Check { tick, state, commands: self.commands_hash, last };
        Checkpoint { check, chain: self.verifier.latest().chain }
    }

    pub fn on_diffed(&mut self, DiffResult { summary, report }: DiffResult) {
        self.publish(summary, report);
    }

    pub(super) fn publish(&mut self, summary: DiffSummary, report: Option<DesyncReport>) {
        (self.unsent, self.is_diffing) = (Some(summary.clone()), false);
        self.open.on_summary(self.config.own_id, summary, report);
    }

    /// The game has restored a state. Returns that state's tick, and our first one that may be wrong.
    pub fn on_restored(
        &mut self,
        now: Moment,
        state: &Arc<Vec<u8>>,
        checksum: Checksum,
    ) -> Option<(TickNumber, TickNumber)> {
        let (tick, since) =
            match self.tiebreak.to_restore().filter(|from| Arc::ptr_eq(&from.state, state)) {
                Some(from) => self.begin_rerun(now, from.clone(), checksum)?,
                None => self.finish_repair(checksum)?,
            };
        // These came from a wrong state, and their ticks will not run again.
        self.ejections.retain(|&(on, _)| on < since || on > tick);
        Some((tick, since))
    }

    fn finish_repair(&mut self, checksum: Checksum) -> Option<(TickNumber, TickNumber)> {
        let repair = self
            .repair
            .take()
            .and_then(|repair| Some((repair.received()?.0.clone(), repair.split.tick)));
        let is_usable = |(right, _): &(HeldState, _)| {
            let Check { tick, state, last, .. } = right.checkpoint.check;
            state == checksum && (last || tick >= self.rerunnable_from)
        };
        let Some((right, since)) = repair.filter(is_usable) else {
            self.output.push_back(Output::Unrepairable);
            return None;
        };
        let tick = right.tick();
        self.tiebreak.finish();
        self.rewrite(right, Rewrite::Repair(since), &[]);
        self.on_repaired(Repair { peer: self.config.own_id, since, tick });
        Some((tick, since))
    }

    pub(super) fn rewrite(&mut self, from: HeldState, why: Rewrite, rerunning: &[(PeerId, Epoch)]) {
        (self.commands_hash, self.played) = (from.checkpoint.check.commands, from.played);
        (self.snapshot_of, self.rewound_to) = (None, None);
        self.splits.clear();
        self.departed.clear();
        self.departed_agreeing.clear();
        self.verifier.rewrite(from.checkpoint, why, rerunning);
        self.cache.start_over(from);
    }
}
