//! The greatest speed at which this machine keeps up.
//!
//! A game spends time between ticks too, on drawing, so timing its step would not tell. A machine
//! is too slow when every tick starts late, and then the ticks that it does run show its speed.
//! Whether it could go faster again can only be tried, which is done less often after each failure.

use std::time::Duration;

use super::schedule::TickRate;
use crate::game::Speed;
use crate::time::{Moment, millis};

/// A frame's last tick is never this late in a game that keeps up.
const LATE: Duration = millis(40);
/// Two of these in a row are judged, since a single hitch spoils only one.
const WINDOW: Duration = millis(400);
const MARGIN_PERCENT: u32 = 92;
const TRIAL_PAUSES: std::ops::RangeInclusive<Duration> = millis(2500)..=millis(40_000);
const FIRST_RISE_PERCENT: u32 = 12;

/// A run of ticks that were all late.
struct LateRun {
    window_began: Moment,
    ticks: u32,
    /// The speed in the window before this one.
    earlier: Option<u32>,
}

pub struct SpeedEstimator {
    rate: TickRate,
    capacity: Speed,
    late_run: Option<LateRun>,
    trial_at: Moment,
    trial_pause: Duration,
    rise_percent: u32,
}

/// The same for a peer that runs another's ticks as fast as it can. It asks for less than it manages, or it
/// would never close the gap.
#[derive(Default)]
pub struct CatchUpSpeed {
    /// When it was last measured, and the ticks since.
    window: Option<(Moment, u32)>,
    pub capacity: Option<Speed>,
}

impl CatchUpSpeed {
    const MARGIN_PERCENT: u32 = 85;

    pub fn on_tick(&mut self, now: Moment, has_backlog: bool, rate: TickRate) {
        self.window = match self.window {
            _ if !has_backlog => None,
            Some((began, ticks)) if now - began < WINDOW * 2 => Some((began, ticks + 1)),
            Some((began, ticks)) => {
                let percent = percent_of_normal(rate, ticks + 1, now - began);
                self.capacity =
                    Some(Speed::percent(percent.saturating_mul(Self::MARGIN_PERCENT) / 100));
                Some((now, 0))
            }
            None => Some((now, 0)),
        };
    }
}

fn percent_of_normal(rate: TickRate, ticks: u32, elapsed: Duration) -> u32 {
    let normal = rate.at(Speed::NORMAL).duration_of(ticks);
    (normal.as_micros() * 100 / elapsed.as_micros()).try_into().unwrap_or(u32::MAX)
}

impl SpeedEstimator {
    pub fn new(rate: TickRate) -> Self {
        Self {
            rate,
            capacity: Speed::MAX,
            late_run: None,
            trial_at: Moment::LONG_AGO,
            trial_pause: *TRIAL_PAUSES.start(),
            rise_percent: FIRST_RISE_PERCENT,
        }
    }

    pub fn capacity(&self) -> Speed {
        self.capacity
    }

    pub fn is_behind(&self) -> bool {
        self.late_run
            .as_ref()
            .is_some_and(|late_run| late_run.ticks > 2 || late_run.earlier.is_some())
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.rate);
    }

    /// Forgets the ticks so far, since the clock has been moved.
    pub fn restart(&mut self) {
        self.late_run = None;
    }

    /// A tick begins `lateness` after it fell due, in a match that runs at `speed`.
    pub fn on_tick(&mut self, now: Moment, lateness: Duration, speed: Speed) {
        if lateness <= LATE.max(self.rate.at(speed).tick()) {
            self.late_run = None;
            return self.try_faster(now, speed);
        }
        let Some(late_run) = &mut self.late_run else {
            self.late_run = Some(LateRun { window_began: now, ticks: 0, earlier: None });
            return;
        };
        late_run.ticks += 1;
        let elapsed = now - late_run.window_began;
        if elapsed < WINDOW {
            return;
        }
        let percent = percent_of_normal(self.rate, late_run.ticks, elapsed);
        let best = late_run.earlier.map(|earlier| earlier.max(percent));
        *late_run = LateRun { window_began: now, ticks: 0, earlier: Some(percent) };
        if let Some(best) = best.filter(|&best| best < speed.as_percent()) {
            self.slow_down(now, Speed::percent(best * MARGIN_PERCENT / 100));
        }
    }

    fn slow_down(&mut self, now: Moment, to: Speed) {
        if std::mem::replace(&mut self.rise_percent, FIRST_RISE_PERCENT) > FIRST_RISE_PERCENT {
            self.trial_pause = (self.trial_pause * 4).min(*TRIAL_PAUSES.end());
        }
        (self.capacity, self.trial_at) = (to, now + self.trial_pause);
    }

    fn try_faster(&mut self, now: Moment, speed: Speed) {
        if self.capacity == Speed::MAX || now < self.trial_at {
            return;
        }
        if self.capacity > speed {
            // We are not what holds the match back any more.
            return self.reset();
        }
        self.capacity = Speed::percent(speed.as_percent() * (100 + self.rise_percent) / 100);
        (self.trial_at, self.rise_percent) =
            (now + *TRIAL_PAUSES.start(), (self.rise_percent * 2).min(100));
    }
}
