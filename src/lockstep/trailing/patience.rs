//! How long the match has stood still for each player, and when that is enough.

use std::collections::BTreeMap;
use std::time::Duration;

use super::TrailReason;
use crate::ids::PeerId;
use crate::lockstep::{Awaited, WaitReason};
use crate::time::{Moment, millis};

/// A second of patience is regained in so many.
const REGAIN_SECONDS: u32 = 120;
/// A player who is back in step has at least this much, or the first late datagram would put it out.
const LEAST_AFTER_RETURN: Duration = millis(150);

pub struct Patience {
    limit: Duration,
    /// What each has spent, as of when.
    spent: BTreeMap<PeerId, (Duration, Moment)>,
    /// Whom the match was waiting for when we last looked.
    blamed: Vec<Awaited>,
    looked_at: Moment,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        Self { limit, spent: BTreeMap::new(), blamed: Vec::new(), looked_at: Moment::LONG_AGO }
    }

    fn spent(&self, peer: PeerId, now: Moment) -> Duration {
        let left =
            |&(spent, at): &(Duration, Moment)| spent.saturating_sub((now - at) / REGAIN_SECONDS);
        self.spent.get(&peer).map_or(Duration::ZERO, left)
    }

    /// What is left for a player whom the match is waiting for, if it could go on without that one.
    pub fn left_for(&self, peer: PeerId, now: Moment) -> Option<Duration> {
        let is_blamed = self.blamed.iter().any(|one| one.peer == peer);
        is_blamed.then(|| self.limit.saturating_sub(self.spent(peer, now) + (now - self.looked_at)))
    }

    pub fn is_waiting(&self) -> bool {
        !self.blamed.is_empty()
    }

    /// Notes whom the match waits for from now on. A gap of over `longest` between two calls was our own doing.
    pub fn observe(&mut self, now: Moment, blamed: Vec<Awaited>, longest: Duration) {
        let waited = (now - std::mem::replace(&mut self.looked_at, now)).min(longest);
        for Awaited { peer, reason, .. } in std::mem::replace(&mut self.blamed, blamed) {
            // It may be held up by a third, who must run out first.
            let waited = if reason == WaitReason::Waiting { waited / 2 } else { waited };
            self.spent.insert(peer, (self.spent(peer, now) + waited, now));
        }
    }

    /// Those of the awaited who have used up all of it.
    pub fn exhausted(&self) -> impl Iterator<Item = (PeerId, TrailReason)> {
        let exhausted =
            self.blamed.iter().filter(|one| self.spent(one.peer, self.looked_at) >= self.limit);
        exhausted.map(|one| {
            let reason = match one.reason {
                WaitReason::Busy => TrailReason::Frozen,
                WaitReason::Slow => TrailReason::Slow,
                WaitReason::LagPastCeiling => TrailReason::Distance,
                WaitReason::Silent | WaitReason::Lag | WaitReason::Waiting => TrailReason::Stalls,
            };
            (one.peer, reason)
        })
    }

    pub fn on_trailing(&mut self, peer: PeerId, now: Moment) {
        self.spent.insert(peer, (self.spent(peer, now), now));
    }

    /// Only time in step regains any, since a player who trails could not have held the match up.
    pub fn on_return(&mut self, peer: PeerId, now: Moment) {
        if let Some((spent, at)) = self.spent.get_mut(&peer) {
            (*spent, *at) = (self.limit.saturating_sub(LEAST_AFTER_RETURN).min(*spent), now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stalls_add_up_and_are_forgiven_at_a_second_in_two_minutes() {
        let (mut patience, at) = (Patience::new(millis(2000)), |ms| Moment::default() + millis(ms));
        let silent = Awaited { peer: PeerId(1), reason: WaitReason::Silent, dropped_in: None };
        let mut is_exhausted_by = |from, to| {
            [from, to]
                .into_iter()
                .for_each(|ms| patience.observe(at(ms), vec![silent], Duration::MAX));
            let is_exhausted = patience.exhausted().next().is_some();
            patience.observe(at(to), Vec::new(), Duration::MAX);
            is_exhausted
        };
        assert!(!is_exhausted_by(0, 1500));
        assert!(!is_exhausted_by(121_500, 122_900));
        assert!(is_exhausted_by(123_000, 123_200));
    }

    #[test]
    fn time_spent_trailing_regains_nothing() {
        let (mut patience, at) = (Patience::new(millis(2000)), |ms| Moment::default() + millis(ms));
        let silent = Awaited { peer: PeerId(1), reason: WaitReason::Silent, dropped_in: None };
        patience.observe(at(0), vec![silent], Duration::MAX);
        patience.observe(at(1500), Vec::new(), Duration::MAX);
        patience.on_trailing(PeerId(1), at(61_500));
        patience.on_return(PeerId(1), at(600_000));
        assert_eq!(patience.spent(PeerId(1), at(600_000)), millis(1000));
    }
}
