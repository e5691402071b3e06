//! This peer's own checks.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::codec;
use crate::game::Checksum;
use crate::ids::TickNumber;

/// Checks are kept until every peer's digest has covered them: over a minute's at the least.
const MAX_CHECKS: usize = 8192;
const USUAL_CHECKS: usize = 128;

/// What one peer found after one tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Check {
    pub tick: TickNumber,
    pub state: Checksum,
    /// A running hash of all commands so far.
    pub commands: u64,
    /// The game finished on this tick.
    pub last: bool,
}

/// A check with the chain of all checks through its tick. Another peer can go on from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub check: Check,
    pub chain: u64,
}

/// A peer's checks from one tick on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Details {
    pub from: TickNumber,
    /// The chain before that tick.
    base: Option<u64>,
    checks: Vec<Check>,
}

/// The first tick on which another peer's checks differ from ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Divergence {
    pub tick: TickNumber,
    /// One of the checks is missing if only the other's game finished on that tick.
    pub ours: Option<Check>,
    pub theirs: Option<Check>,
    /// The two had parted before this tick, the first that both hold, where it had this chain.
    pub older: Option<(TickNumber, u64)>,
}

pub struct History {
    checkpoints: VecDeque<Checkpoint>,
    /// The first tick whose check is ours, and is not forgotten.
    whole_from: TickNumber,
    ran: Option<TickNumber>,
    /// The first tick that we have run ourselves, if we took over the ones before it.
    own_from: Option<TickNumber>,
}

impl Default for History {
    fn default() -> Self {
        Self {
            checkpoints: VecDeque::with_capacity(USUAL_CHECKS),
            whole_from: TickNumber(0),
            ran: None,
            own_from: None,
        }
    }
}

impl History {
    pub fn after(checkpoint: Checkpoint, tick: TickNumber) -> Self {
        Self {
            checkpoints: VecDeque::from([checkpoint]),
            whole_from: tick + 1,
            own_from: Some(tick + 1),
            ran: Some(tick),
        }
    }

    /// For a peer that runs again from a state of its own, and so has inherited nothing.
    pub fn rewound(&self, checkpoint: Checkpoint) -> Self {
        Self { own_from: self.own_from, ..Self::after(checkpoint, checkpoint.check.tick) }
    }

    /// Forgets all after this checkpoint of our own.
    pub fn truncate(&mut self, checkpoint: Checkpoint) {
        let tick = checkpoint.check.tick;
        self.checkpoints.retain(|kept| kept.check.tick <= tick);
        if self.checkpoints.is_empty() {
            self.checkpoints.push_back(checkpoint);
        }
        (self.ran, self.whole_from) = (Some(tick), self.whole_from.min(tick + 1));
    }

    pub fn check_on(&self, tick: TickNumber) -> Option<Check> {
        self.checkpoints.iter().map(|checkpoint| checkpoint.check).find(|check| check.tick == tick)
    }

    pub fn latest(&self) -> Checkpoint {
        self.checkpoints.back().copied().unwrap_or_default()
    }

    /// The last tick that has run. There is none until the first state is loaded.
    pub fn ran(&self) -> Option<TickNumber> {
        self.ran
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.checkpoints.len()
    }

    pub fn record(&mut self, tick: TickNumber, check: Option<Check>) {
        self.ran = Some(tick);
        let Some(check) = check else { return };
        let chain = link(self.latest().chain, &check);
        if self.checkpoints.len() == MAX_CHECKS {
            self.forget_oldest();
        }
        self.checkpoints.push_back(Checkpoint { check, chain });
    }

    /// The last check before `tick` stays, as it has the chain for the unchecked ticks after it.
    pub fn forget_before(&mut self, tick: TickNumber) {
        while self.checkpoints.get(1).is_some_and(|next| next.check.tick < tick) {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        if let Some(oldest) = self.checkpoints.pop_front() {
            self.whole_from = self.whole_from.max(oldest.check.tick + 1);
        }
    }

    /// The chain through `tick`, unless that is forgotten.
    pub fn chain_on(&self, tick: TickNumber) -> Option<u64> {
        let count = self.checkpoints.partition_point(|checkpoint| checkpoint.check.tick <= tick);
        Some(self.checkpoints[count.checked_sub(1)?].chain)
    }

    /// Whether we had no say in a difference, as it is older than the state that we took over.
    pub fn has_inherited(&self, divergence: &Divergence) -> bool {
        divergence.older.is_some_and(|(from, _)| Some(from) == self.own_from)
    }

    /// The checks from `tick` on, or from the first tick after it from which none is missing.
    pub fn since(&self, tick: TickNumber) -> Details {
        let from = tick.max(self.whole_from);
        let checks = self
            .checkpoints
            .iter()
            .map(|checkpoint| checkpoint.check)
            .filter(|check| check.tick >= from)
            .collect();
        Details {
            from,
            base: from.0.checked_sub(1).and_then(|before| self.chain_on(TickNumber(before))),
            checks,
        }
    }

    /// Whether a tick that both have checked differs.
    pub fn contradicts(&self, theirs: &Details) -> bool {
        let Divergence { ours, theirs, .. } = self.first_difference(theirs);
        ours.zip(theirs).is_some_and(|(ours, theirs)| ours != theirs)
    }

    pub fn first_difference(&self, theirs: &Details) -> Divergence {
        let ours = self.since(theirs.from);
        let (skipped, their_checks) =
            theirs.checks.split_at(theirs.checks.partition_point(|check| check.tick < ours.from));
        let their_base =
            skipped.iter().fold(theirs.base, |chain, check| Some(link(chain.unwrap_or(0), check)));
        let older = their_base
            .filter(|&base| ours.base.is_some_and(|own| own != base))
            .map(|base| (ours.from, base));
        let same = ours
            .checks
            .iter()
            .zip(their_checks)
            .take_while(|(a, b)| older.is_none() && a == b)
            .count();
        let (a, b) = (ours.checks.get(same), their_checks.get(same));
        let tick = a.into_iter().chain(b).map(|check| check.tick).min().unwrap_or(ours.from);
        let on_that_tick =
            |check: Option<&Check>| check.copied().filter(|check| check.tick == tick);
        Divergence { tick, ours: on_that_tick(a), theirs: on_that_tick(b), older }
    }
}

fn link(chain: u64, check: &Check) -> u64 {
    codec::hash(chain ^ check.commands ^ u64::from(check.last), &check.state.0.to_le_bytes())
}
