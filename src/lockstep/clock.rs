//! When ticks fall due on this machine.

use std::time::Duration;

use super::schedule::Cadence;
use crate::game::TickMode;
use crate::time::{Moment, micros, millis};

/// Pacing closes a gap to the other players with this time constant.
const PACING_MICROS: i64 = 1_500_000;
/// A tick is never stretched or shortened by more than one part in so many.
const STRONGEST_NUDGE: i64 = 25;
/// Smaller gaps may be errors of measurement, and chasing those would bend the game's speed.
const DEAD_BAND_MICROS: i64 = 1000;
/// Time that the game itself let pass is made up for, but only this much of it.
const LONGEST_CATCH_UP: Duration = millis(500);
const SLOW_FRAME: Duration = millis(100);

/// No timer is this late on average, so a peer that is gets polled only once a frame.
const TIMER_MICROS: i64 = 2000;
const LATENESS_MEMORY: i64 = 16;

pub struct TickClock {
    rate: Cadence,
    /// When the next unrun tick falls, or fell, due.
    due_at: Moment,
    /// What rounding to microseconds has left over, in parts of `rate`.
    remainder: i64,
    last_due_at: Moment,
    /// When we were last polled, and how long after the time before.
    polled: (Moment, Duration),
    /// Microseconds by which ticks are noticed late, as a running mean.
    lateness: i64,
}

impl TickClock {
    pub fn new(rate: Cadence, first_tick_at: Moment) -> Self {
        Self {
            rate,
            due_at: first_tick_at,
            remainder: 0,
            last_due_at: first_tick_at,
            polled: (first_tick_at, Duration::ZERO),
            lateness: 0,
        }
    }

    pub fn set_cadence(&mut self, rate: Cadence) {
        self.rate = rate;
    }

    pub fn on_poll(&mut self, now: Moment) {
        if now - self.polled.0 > millis(1) {
            self.polled = (now, now - self.polled.0);
        }
    }

    /// The next tick has been found due.
    pub fn on_due(&mut self, now: Moment) {
        self.lateness +=
            (micros((now - self.due_at).min(self.polled.1)) - self.lateness) / LATENESS_MEMORY;
    }

    /// The microseconds between polls, if ticks can run only on those.
    fn frame(&self) -> Option<i64> {
        (self.lateness > TIMER_MICROS).then(|| micros(self.polled.1.min(SLOW_FRAME)))
    }

    pub fn due_at(&self) -> Moment {
        self.due_at
    }

    /// Whether the tick after the due one would be due too.
    pub fn is_behind(&self, now: Moment) -> bool {
        now >= self.due_at + self.rate.tick()
    }

    /// We are catching up if more ticks are overdue than a slow frame explains.
    pub fn mode(&self, now: Moment) -> TickMode {
        if self.is_behind(now - SLOW_FRAME) { TickMode::CatchingUp } else { TickMode::Live }
    }

    /// The due tick was held up until now. Players would rather lose that time than watch it
    /// replayed at speed. Returns how many microseconds the clock moved.
    pub fn drop_lost_time(&mut self, now: Moment) -> i64 {
        // A short wait is taken out of the next tick instead, which keeps us in step with the rest.
        let dropped = (now - self.rate.tick() / 2).micros_after(self.due_at).max(0);
        self.due_at = self.due_at.shifted(dropped);
        dropped
    }

    /// Sets the time of the next tick. `lead` is how many microseconds we are ahead of the
    /// mean of so many `players`. Returns how many microseconds the clock moved.
    pub fn advance(&mut self, now: Moment, lead: i64, players: i64) -> i64 {
        let tick = micros(self.rate.tick());
        // Ticks that run on frames can be moved only by a whole frame, so a smaller gap has to stay.
        // Meanwhile they are kept clear of the frames' edges, where each could go either way.
        let dead_band = DEAD_BAND_MICROS
            + self.frame().map_or(0, |frame| frame * (players - 1) / (2 * players));
        let excess = match (lead - lead.clamp(-dead_band, dead_band), self.frame()) {
            (0, Some(frame)) => self.lateness.min(frame) - frame / 2,
            (excess, Some(frame)) => excess + excess.signum() * frame / 2,
            (excess, None) => excess,
        };
        self.advance_by(now, excess * tick / PACING_MICROS)
    }

    /// Has the next tick fall due at once.
    pub fn skip_wait(&mut self, now: Moment) {
        self.due_at = self.due_at.min(now);
    }

    /// Sets the time of the next tick, if possible so many microseconds later than usual. Returns how many it got.
    pub fn advance_by(&mut self, now: Moment, wanted: i64) -> i64 {
        let strongest = micros(self.rate.tick()) / STRONGEST_NUDGE;
        let nudge = wanted.clamp(-strongest, strongest);
        let rate = i64::from(self.rate.ticks_in_period());
        let length = micros(Cadence::PERIOD) + self.remainder;
        self.remainder = length % rate;
        self.last_due_at = self.due_at.max(now - LONGEST_CATCH_UP);
        self.due_at = self.last_due_at.shifted(length / rate + nudge);
        nudge
    }

    /// How far `now` is from the last tick to the next, from 0 to 1.
    pub fn fraction(&self, now: Moment) -> f32 {
        let length = self.due_at.micros_after(self.last_due_at).max(1);
        (now.micros_after(self.last_due_at) as f32 / length as f32).clamp(0.0, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock() -> TickClock {
        TickClock::new(
            super::super::TickRate::try_from(60).unwrap().at(Default::default()),
            Moment::default(),
        )
    }

    #[test]
    fn an_hour_of_ticks_takes_exactly_an_hour() {
        let mut clock = clock();
        (0..60 * 3600).for_each(|_| assert_eq!(clock.advance(clock.due_at(), 0, 2), 0));
        assert_eq!(clock.due_at() - Moment::default(), Duration::from_secs(3600));
    }

    #[test]
    fn stalled_time_is_not_replayed() {
        let (mut clock, now) = (clock(), Moment::default() + millis(300));
        clock.drop_lost_time(now);
        clock.advance(now, 0, 2);
        assert!(clock.due_at() > now);
    }

    #[test]
    fn pacing_never_moves_a_tick_by_more_than_four_percent() {
        let mut clock = clock();
        assert_eq!(clock.advance(Moment::default(), 10_000_000, 2), 666);
        assert_eq!(clock.advance(Moment::default(), -10_000_000, 2), -666);
    }
}
