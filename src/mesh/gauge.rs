//! How much this peer's line can send, when nobody has said.
//!
//! A queue on our own line delays the answers of every peer at once. So does a longer route, and so
//! does an outage, and sending less cures neither. But a route changes in one step and an outage is
//! silent, whereas a queue grows while the others are still heard. A delay that was taken for a queue
//! and then holds steady, whatever we send, was none.

use std::time::Duration;

use crate::time::{Moment, millis};

const WINDOW: Duration = millis(250);
/// Bytes a second. A thinner line has to be declared.
const LEAST_LIMIT: u64 = 2000;
const NO_LIMIT: u64 = 1_000_000;
/// A queue this long is acted on if it has grown for so many windows, or if the line is known to be thin.
const LONG_QUEUE: Duration = millis(150);
const LONG_WINDOWS: u32 = 2;
const GROWING_WINDOWS: u32 = 6;
/// One this long, for so many windows, is a line that is far too thin, and is dropping most of what we send.
const FULL_QUEUE: Duration = millis(1000);
const FULL_WINDOWS: u32 = 3;
/// The limit rises only while the queue is shorter than this.
const SHORT_QUEUE: Duration = millis(60);
/// The time that a cut takes to show.
const HOLD: Duration = millis(2000);
/// A delay that holds steady for so long under a limit is not of our making.
const PATIENCE: Duration = millis(5000);
const STEADY_WITHIN: Duration = millis(25);
/// Each queue at the same rate halves the pace at which that rate is tried again, so many times.
const MOST_CAUTION: u32 = 4;

/// How far the round trip of the quickest link is above its least.
#[derive(Clone, Copy)]
pub struct Reading {
    pub latest: Duration,
    pub smoothed: Duration,
}

/// What is known of the line. Rates are in bytes a second.
#[derive(Clone, Copy, Default)]
struct Line {
    limit: Option<u64>,
    /// The rate at which a queue last formed. The limit creeps past that, and runs below it.
    knee: Option<u64>,
    caution: u32,
}

impl Line {
    fn is_near_knee(&self, rate: u64) -> bool {
        self.knee.is_some_and(|knee| (knee * 80 / 100..knee * 115 / 100).contains(&rate))
    }
}

#[derive(Default)]
pub struct Gauge {
    line: Line,
    /// The line before the cuts that have yet to shorten the queue.
    before_cuts: Option<Line>,
    /// The last rate at which there was no queue.
    calm_rate: Option<u64>,
    window: Option<(Moment, u64)>,
    /// Bytes a second, as a running mean.
    sent: u64,
    latest: Duration,
    growing: u32,
    long: u32,
    full: u32,
    cut_at: Option<Moment>,
    /// Since when the smoothed reading has stayed near which value.
    plateau: Option<(Moment, Duration)>,
    /// The part of a reading that is no queue of ours.
    excused: Duration,
}

impl Gauge {
    pub fn limit(&self) -> Option<u64> {
        self.line.limit
    }

    pub fn is_due(&self, now: Moment) -> bool {
        self.window.is_none_or(|(began, _)| now - began >= WINDOW)
    }

    /// `total` counts all bytes sent. There is no `reading` if no player is being heard.
    pub fn read(&mut self, now: Moment, total: u64, reading: Option<Reading>) {
        let Some((began, before)) = self.window.replace((now, total)) else { return };
        let rate = (total - before) * 1000 / (now - began).as_millis().max(1) as u64;
        self.sent = if self.sent == 0 { rate } else { (3 * self.sent + rate) / 4 };
        let Some(Reading { latest, smoothed }) = reading else {
            (self.growing, self.long, self.full, self.plateau) = (0, 0, 0, None);
            return;
        };
        self.excuse_if_steady(now, smoothed);
        let is_limited = self.line.limit.is_some();
        let [latest_queue, queue] =
            [latest, latest.min(smoothed)].map(|delay| delay.saturating_sub(self.excused));
        let is_long = if is_limited { latest_queue } else { queue } > LONG_QUEUE;
        count_while(&mut self.growing, latest > std::mem::replace(&mut self.latest, latest));
        count_while(&mut self.full, queue > FULL_QUEUE);
        count_while(&mut self.long, is_long);

        if self.full >= FULL_WINDOWS {
            self.cut(now, None, self.rate() * 3 / 10);
        } else if self.long >= LONG_WINDOWS && (is_limited || self.growing >= GROWING_WINDOWS) {
            // A queue that has stopped growing needs only time.
            if self.cut_at.is_none_or(|at| now - at > HOLD) && self.growing > 0 {
                let knee = self.calm_rate.take().unwrap_or(u64::MAX).min(self.rate());
                self.cut(now, Some(knee), knee * 85 / 100);
            }
        } else if let Some(limit) = self.line.limit.filter(|_| latest_queue < SHORT_QUEUE) {
            (self.calm_rate, self.before_cuts) = (Some(self.rate()), None);
            self.raise(limit);
        }
    }

    fn excuse_if_steady(&mut self, now: Moment, smoothed: Duration) {
        self.excused = self.excused.min(smoothed);
        let is_near = |level: Duration| level.abs_diff(smoothed) <= STEADY_WITHIN + level / 8;
        let held = self.plateau.filter(|&(_, level)| is_near(level) && self.line.limit.is_some());
        let (since, _) = *self.plateau.insert(held.unwrap_or((now, smoothed)));
        if now - since > PATIENCE && smoothed >= self.excused + SHORT_QUEUE {
            self.excused = smoothed;
            self.line = self.before_cuts.take().unwrap_or(self.line);
        }
    }

    fn rate(&self) -> u64 {
        self.line.limit.map_or(self.sent, |limit| limit.min(self.sent))
    }

    fn cut(&mut self, now: Moment, knee: Option<u64>, to: u64) {
        let is_confirmed = knee.is_some_and(|knee| self.line.is_near_knee(knee));
        self.before_cuts.get_or_insert(self.line);
        self.line = Line {
            limit: Some(to.max(LEAST_LIMIT)),
            knee: knee.filter(|&knee| knee > LEAST_LIMIT * 5 / 4),
            caution: if is_confirmed { MOST_CAUTION.min(self.line.caution + 1) } else { 0 },
        };
        self.cut_at = Some(now);
    }

    fn raise(&mut self, limit: u64) {
        let step = match self.line.is_near_knee(limit) {
            // It holds nothing back, so only a much higher one would show anything.
            _ if self.sent < limit / 3 => limit / 4,
            true => (limit / (800 << self.line.caution)).max(1),
            false => limit / 48,
        };
        self.line.limit = Some(limit + step).filter(|&limit| limit < NO_LIMIT);
    }
}

/// Counts the windows in a row in which something holds.
fn count_while(count: &mut u32, holds: bool) {
    *count = if holds { count.saturating_add(1) } else { 0 };
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A peer that wants to send 24 kB/s into a line with a queue of two seconds. Returns its limit
    /// in each window. `delay` is what the route adds in each.
    fn limits(line: u64, delay: impl Fn(u32) -> Option<Duration>) -> Vec<Option<u64>> {
        let (mut gauge, mut total, mut queued) = (Gauge::default(), 0, 0);
        let window = |number| {
            let sent = gauge.limit().unwrap_or(u64::MAX).min(24_000) / 4;
            (total, queued) =
                (total + sent, (queued + sent).saturating_sub(line / 4).min(2 * line));
            let latest = delay(number).map(|delay| delay + millis(queued * 1000 / line));
            gauge.read(
                Moment::default() + WINDOW * number,
                total,
                latest.map(|latest| Reading { latest, smoothed: latest }),
            );
            gauge.limit()
        };
        (0..480).map(window).collect()
    }

    #[test]
    fn a_thin_line_is_found_and_mostly_filled() {
        for line in [3600, 8000, 16_000, 22_000] {
            let late = &limits(line, |_| Some(Duration::ZERO))[240..];
            let mean = late.iter().map(|limit| limit.unwrap()).sum::<u64>() / late.len() as u64;
            assert!((line * 80 / 100..=line).contains(&mean), "{mean} of {line}");
        }
    }

    #[test]
    fn a_longer_route_or_an_outage_is_no_queue() {
        let step = limits(1_000_000, |number| Some(millis(if number > 40 { 500 } else { 0 })));
        let outage = limits(1_000_000, |number| {
            (!(40..80).contains(&number)).then_some(millis(if number == 80 { 9000 } else { 0 }))
        });
        assert!(step.iter().chain(&outage).all(Option::is_none));
    }

    #[test]
    fn a_delay_that_no_cut_cures_is_accepted_in_the_end() {
        let limits = limits(1_000_000, |number| Some(millis(if number > 40 { 1500 } else { 0 })));
        assert_eq!((limits[60], limits[70]), (Some(LEAST_LIMIT), None));
    }

    #[test]
    fn a_route_that_grew_longer_by_degrees_is_taken_for_a_queue_only_until_it_settles() {
        for (peak, settled) in [(400, 400), (400, 100), (200, 200)] {
            let delay = |number: u32| match number.saturating_sub(40) * 20 {
                ramp if ramp <= peak => ramp,
                _ => settled,
            };
            let limits = limits(1_000_000, |number| Some(millis(delay(number).into())));
            assert!(limits[..60].iter().any(Option::is_some));
            assert!(limits[90..].iter().all(Option::is_none), "{peak}, {settled}");
        }
    }
}
