//! This peer's own checks.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::codec;
use crate::game::Checksum;
use crate::ids::TickNumber;

/// Checks are kept until every peer's digest has covered them: over a minute's at the least.
const MAX_CHECKS: usize = 8192;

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
pub(crate) struct Footing {
    pub check: Check,
    pub chain: u64,
}

#[derive(Default)]
pub struct History {
    footings: VecDeque<Footing>,
    /// The first tick whose check is ours, and is not forgotten.
    whole_from: TickNumber,
    ran: Option<TickNumber>,
}

impl History {
    pub fn after(footing: Footing, tick: TickNumber) -> Self {
        Self { footings: VecDeque::from([footing]), whole_from: tick + 1, ran: Some(tick) }
    }

    pub fn latest(&self) -> Footing {
        self.footings.back().copied().unwrap_or_default()
    }

    /// The last tick that has run. There is none until the first state is loaded.
    pub fn ran(&self) -> Option<TickNumber> {
        self.ran
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.footings.len()
    }

    pub fn record(&mut self, tick: TickNumber, check: Option<Check>) {
        self.ran = Some(tick);
        let Some(check) = check else { return };
        let seed = self.latest().chain ^ check.commands ^ u64::from(check.last);
        if self.footings.len() == MAX_CHECKS {
            self.forget_oldest();
        }
        self.footings
            .push_back(Footing { check, chain: codec::hash(seed, &check.state.0.to_le_bytes()) });
    }

    /// The last check before `tick` stays, as it has the chain for the unchecked ticks after it.
    pub fn forget_before(&mut self, tick: TickNumber) {
        while self.footings.get(1).is_some_and(|next| next.check.tick < tick) {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        if let Some(oldest) = self.footings.pop_front() {
            self.whole_from = self.whole_from.max(oldest.check.tick + 1);
        }
    }

    /// The chain through `tick`, unless that is forgotten.
    pub fn chain_on(&self, tick: TickNumber) -> Option<u64> {
        let count = self.footings.partition_point(|footing| footing.check.tick <= tick);
        Some(self.footings[count.checked_sub(1)?].chain)
    }

    /// The checks from `tick` on, or from the first tick after it from which none is missing.
    pub fn since(&self, tick: TickNumber) -> (TickNumber, impl Iterator<Item = Check>) {
        let from = tick.max(self.whole_from);
        (
            from,
            self.footings
                .iter()
                .map(|footing| footing.check)
                .filter(move |check| check.tick >= from),
        )
    }

    /// The first tick on which another's checks differ from ours, with our check and theirs. One
    /// of those is missing if only the other's game finished there.
    pub fn first_difference(
        &self,
        from: TickNumber,
        theirs: &[Check],
    ) -> (TickNumber, Option<Check>, Option<Check>) {
        let (from, mut ours) = self.since(from);
        let mut theirs = theirs.iter().copied().filter(|check| check.tick >= from);
        loop {
            let (a, b) = match (ours.next(), theirs.next()) {
                (Some(a), Some(b)) if a == b => continue,
                pair @ (Some(_), Some(_)) => pair,
                pair @ ((Some(only), None) | (None, Some(only))) if only.last => pair,
                // The difference lies before all that both still hold.
                _ => return (from, None, Some(Check::default())),
            };
            let tick = a.into_iter().chain(b).map(|check| check.tick).min().unwrap_or(from);
            let on_that_tick = |check: Option<Check>| check.filter(|check| check.tick == tick);
            return (tick, on_that_tick(a), on_that_tick(b));
        }
    }
}
