//! Steady lag is shared, up to a point. A minority that needs more than that has to trail.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::lockstep::{Cadence, Delay};

/// With this much patience or more, nobody ever trails.
const ENDLESS_PATIENCE: Duration = Duration::from_secs(60);

/// How much of one player's trouble the others put up with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tolerance {
    pub shared_delay: Duration,
    pub patience: Duration,
}

impl Tolerance {
    pub const ENDLESS: Self = Self { shared_delay: Duration::ZERO, patience: ENDLESS_PATIENCE };

    pub fn lets_anybody_trail(self) -> bool {
        self.patience < ENDLESS_PATIENCE
    }

    /// How many more may trail, so that a majority of the `players` stays in step.
    pub fn spare(self, players: u32, in_step: u32) -> usize {
        if self.lets_anybody_trail() { in_step.saturating_sub(players / 2 + 1) as usize } else { 0 }
    }

    /// The most that a player may need and stay in step, when the majority needs `usual`.
    pub fn limit(self, usual: Delay, rate: Cadence) -> Delay {
        let (shared, usual) = (rate.ticks_covering(self.shared_delay), usual.ticks());
        // Trailing doubles a player's delay, which is not worth it to spare the others a little.
        Delay::from(if usual <= shared { shared.max(usual + usual.div_ceil(4)) } else { 2 * usual })
    }

    /// The greatest of the `needs` that all share, if `spare` of those players may trail.
    pub fn shared_need(
        self,
        needs: impl Iterator<Item = Delay> + Clone,
        spare: usize,
        rate: Cadence,
    ) -> Delay {
        let greatest = needs.clone().max().unwrap_or(Delay::MIN);
        if spare == 0 || greatest <= self.limit(Delay::MIN, rate) {
            return greatest;
        }
        let mut needs: SmallVec<[Delay; 32]> = needs.collect();
        needs.sort_unstable_by(|a, b| b.cmp(a));
        let limit = self.limit(needs.get(spare).copied().unwrap_or(Delay::MIN), rate);
        needs.into_iter().find(|&need| need <= limit).unwrap_or(Delay::MIN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lockstep::TickRate;
    use crate::time::millis;

    #[test]
    fn a_need_is_shared_unless_it_is_past_the_shared_delay_and_a_minority_s() {
        let tolerance = Tolerance { shared_delay: millis(250), patience: millis(2000) };
        let shared = |needs: &[u32]| {
            let (count, rate) =
                (needs.len() as u32, TickRate::try_from(60).unwrap().at(Default::default()));
            let needs = needs.iter().map(|&need| Delay::from(need));
            tolerance.shared_need(needs, tolerance.spare(count, count), rate).ticks()
        };
        assert_eq!([shared(&[4, 4, 15]), shared(&[4, 4, 16]), shared(&[4, 30])], [15, 4, 30]);
        assert_eq!(
            [shared(&[4, 4, 30, 30]), shared(&[4, 4, 9, 30, 30]), shared(&[14, 14, 17])],
            [30, 9, 17]
        );
        assert_eq!([shared(&[20, 20, 30]), shared(&[20, 20, 50])], [30, 20]);
    }
}
