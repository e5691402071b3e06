//! Game time. The rules speak in seconds and milliseconds, so that they hold at any tick rate.

use serde::{Deserialize, Serialize};

use quickmarch::TickNumber;
use quickmarch::limits::MAX_TICK_RATE;
use quickmarch::math::Fixed;

/// Slower ticks are cut into several steps, or units would stride through rocks and each other.
const MIN_STEPS_PER_SECOND: u32 = 10;

/// A short span of game time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Millis(pub u16);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Clock {
    pub tick: TickNumber,
    pub tick_rate: u32,
}

impl Clock {
    pub fn new(tick_rate: u32) -> Self {
        Self { tick: TickNumber(0), tick_rate: tick_rate.clamp(1, MAX_TICK_RATE) }
    }

    pub fn elapsed_millis(self) -> u64 {
        u64::from(self.tick.0) * 1000 / u64::from(self.tick_rate)
    }

    /// Moves on by one tick, and returns the steps that make it up.
    pub fn advance(&mut self) -> impl Iterator<Item = Step> + use<> {
        let per_tick = MIN_STEPS_PER_SECOND.div_ceil(self.tick_rate);
        let per_second = per_tick * self.tick_rate;
        let first = u64::from(self.tick.0) * u64::from(per_tick);
        self.tick = self.tick + 1;

        // Both ends are rounded from the start of the match, so that no error builds up.
        let start_of = move |step: u64| step * 1000 / u64::from(per_second);
        (first..first + u64::from(per_tick)).map(move |step| Step {
            end_millis: start_of(step + 1),
            length: Millis((start_of(step + 1) - start_of(step)) as u16),
            per_second,
        })
    }
}

/// The slice of time for which the rules run once: a tick, or a part of a slow one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    end_millis: u64,
    pub length: Millis,
    per_second: u32,
}

impl Step {
    /// How far something goes in this step at `speed` a second.
    pub fn distance_at(self, speed: Fixed) -> Fixed {
        speed / i64::from(self.per_second)
    }

    /// True in one step of each `period`. Different phases spread periodic work over the steps.
    pub fn once_every(self, period: Millis, phase: u64) -> bool {
        (self.end_millis + phase) % u64::from(period.0) < u64::from(self.length.0)
    }
}

/// A timer. If it is restarted in the step in which it ran out, it is credited with the rest of
/// that step, so that a repeated action keeps its pace whatever the length of a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Countdown(i32);

impl Countdown {
    /// The time left.
    pub fn remaining(self) -> Millis {
        Millis(self.0.try_into().unwrap_or(0))
    }

    pub(super) fn is_done(self) -> bool {
        self.0 <= 0
    }

    pub(super) fn start(&mut self, time: Millis) {
        self.0 = self.0.min(0) + i32::from(time.0);
    }

    pub(super) fn advance(&mut self, step: Step) {
        self.0 = if self.is_done() { 0 } else { self.0 - i32::from(step.length.0) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_actions_keep_their_pace_at_every_tick_rate() {
        for tick_rate in 1..=MAX_TICK_RATE {
            let mut clock = Clock::new(tick_rate);
            let mut reload = Countdown::default();
            let (mut shots, mut scans) = (0, 0);
            for step in (0..60 * tick_rate).flat_map(|_| clock.advance()) {
                reload.advance(step);
                if reload.is_done() {
                    reload.start(Millis(750));
                    shots += 1;
                }
                scans += u32::from(step.once_every(Millis(250), 77));
            }
            assert_eq!((shots, scans), (80, 240), "at {tick_rate} ticks a second");
        }
    }
}
