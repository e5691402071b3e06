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
/// A wait shorter than a frame does not show. It can come on every tick, and must not use up the patience.
const UNSEEN_WAIT: Duration = millis(16);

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

    /// Notes whom the tick that fell due at `due_at` waits for from now on. A gap of over `longest`
    /// between two calls was our own doing.
    pub fn observe(
        &mut self,
        now: Moment,
        due_at: Moment,
        blamed: Vec<Awaited>,
        longest: Duration,
    ) {
        let is_unseen = now - due_at <= UNSEEN_WAIT;
        if is_unseen && !blamed.is_empty() && !self.blamed.is_empty() {
            // It is charged in full once it has lasted longer.
            return;
        }
        let longest = if is_unseen { Duration::ZERO } else { longest };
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

    const LATE: PeerId = PeerId(1);

    fn at(ms: u64) -> Moment {
        Moment::default() + millis(ms)
    }

    /// Looks at a stall every few milliseconds, and returns whether it used up the patience.
    fn stall(patience: &mut Patience, from: u64, to: u64) -> bool {
        let silent = Awaited { peer: LATE, reason: WaitReason::Silent, dropped_in: None };
        for ms in (from..=to).step_by(5) {
            patience.observe(at(ms), at(from), vec![silent], Duration::MAX);
        }
        let is_exhausted = patience.exhausted().next().is_some();
        patience.observe(at(to), at(from), Vec::new(), Duration::MAX);
        is_exhausted
    }

    #[test]
    fn stalls_add_up_and_are_forgiven_at_a_second_in_two_minutes() {
        let patience = &mut Patience::new(millis(2000));
        assert!(!stall(patience, 0, 1500));
        assert!(!stall(patience, 121_500, 122_900));
        assert!(stall(patience, 123_000, 123_200));
    }

    #[test]
    fn a_wait_that_nobody_sees_is_free_and_a_longer_one_is_charged_in_full() {
        let patience = &mut Patience::new(millis(2000));
        assert!((0..1000).all(|tick| !stall(patience, tick * 17, tick * 17 + 15)));
        assert_eq!(patience.spent(LATE, at(17_000)), Duration::ZERO);
        stall(patience, 17_000, 17_020);
        assert_eq!(patience.spent(LATE, at(17_020)), millis(20));
    }

    #[test]
    fn time_spent_trailing_regains_nothing() {
        let patience = &mut Patience::new(millis(2000));
        stall(patience, 0, 1500);
        patience.on_trailing(LATE, at(61_500));
        patience.on_return(LATE, at(600_000));
        // The 61.5 s in step have forgiven 512.5 ms, and the time after that nothing.
        assert_eq!(patience.spent(LATE, at(600_000)).as_millis(), 987);
    }
}
