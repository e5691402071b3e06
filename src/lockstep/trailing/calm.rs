//! When a trailing player asks to be in step again: after a spell without trouble, which doubles each time.
//!
//! A trailing player sends little, and so cannot tell whether its line would carry a stream. The spell therefore
//! ends in a **trial**, in which it sends as many packets as it would in step. If that fails, only it has suffered.

use std::time::Duration;

use crate::time::{Moment, millis};

const SPELLS: std::ops::RangeInclusive<Duration> = millis(8000)..=millis(320_000);
const TRIAL: Duration = millis(2500);
/// A round trip that grows by this much in a trial is held up in a queue.
const QUEUEING: Duration = millis(60);

pub struct Calm {
    since: Moment,
    spell: Duration,
    is_on_trial: bool,
    round_trip_before: Duration,
}

impl Calm {
    pub fn new() -> Self {
        Self {
            since: Moment::LONG_AGO,
            spell: *SPELLS.start(),
            is_on_trial: false,
            round_trip_before: Duration::ZERO,
        }
    }

    pub fn on_trouble(&mut self, now: Moment) {
        self.since = now;
        if std::mem::take(&mut self.is_on_trial) {
            self.spell = (self.spell * 2).min(*SPELLS.end());
        }
    }

    pub fn is_on_trial(&self) -> bool {
        self.is_on_trial
    }

    /// Takes the round trip to the proxy, and returns whether the trial has made it longer.
    pub fn has_filled_the_line(&mut self, round_trip: Duration) -> bool {
        if !self.is_on_trial {
            self.round_trip_before = round_trip;
        }
        round_trip > self.round_trip_before + QUEUEING
    }

    /// Returns whether the spell is over, trial and all.
    pub fn poll(&mut self, now: Moment) -> bool {
        self.is_on_trial = now - self.since >= self.spell;
        now - self.since >= self.spell + TRIAL
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trial_that_fills_the_line_fails_and_the_next_spell_is_twice_as_long() {
        let (mut calm, at) = (Calm::new(), |ms| Moment::default() + millis(ms));
        calm.on_trouble(at(0));
        assert!(!calm.has_filled_the_line(millis(200)));
        assert!(
            !calm.poll(at(8000)) && calm.is_on_trial() && calm.has_filled_the_line(millis(300))
        );
        calm.on_trouble(at(9000));
        assert!(!calm.poll(at(24_900)) && !calm.is_on_trial());
        assert!(!calm.poll(at(27_400)) && calm.poll(at(27_500)));
    }
}
