//! How much this peer's line can send, when nobody has said.
//!
//! A queue on our own line delays the answers of every peer at once. So does a longer route, and so
//! does an outage, and sending less cures neither. But a route changes in one step and an outage is
//! silent, whereas a queue grows while the others are still heard. One that has stopped growing may
//! be a full buffer, so only a delay that the deepest cut leaves as it was is put down to the
//! route.

use std::time::Duration;

use super::trend::{Trend, WINDOW};
use crate::time::{Moment, millis};

/// Bytes a second. A thinner line has to be declared.
const LEAST_LIMIT: u64 = 2000;
const NO_LIMIT: u64 = 1_000_000;
/// A queue this long is acted on if it has grown by degrees, or if the line is known to be thin.
const LONG_QUEUE: Duration = millis(150);
const LONG_WINDOWS: usize = 2;
/// One this long, for so many windows, is acted on however it came about.
const FULL_QUEUE: Duration = millis(1000);
const FULL_WINDOWS: usize = 3;
/// The limit rises only while the queue is shorter than this.
const SHORT_QUEUE: Duration = millis(60);
/// The time that a cut takes to show, besides its way through the queue.
const HOLD: Duration = millis(1500);
const LONGEST_QUEUE: Duration = millis(2000);
/// A queue that stays between short and long for so long is not of our making.
const PATIENCE: Duration = millis(5000);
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
struct Estimate {
    limit: Option<u64>,
    /// The rate at which a queue last formed. The limit creeps past that, and runs below it.
    knee: Option<u64>,
    caution: u32,
}

impl Estimate {
    fn is_near_knee(&self, rate: u64) -> bool {
        self.knee.is_some_and(|knee| (knee * 80 / 100..knee * 115 / 100).contains(&rate))
    }
}

#[derive(Default)]
pub struct BandwidthEstimator {
    line: Estimate,
    /// The line before the cuts that have yet to shorten the queue.
    before_cuts: Option<Estimate>,
    /// The last rate at which there was no queue.
    calm_rate: Option<u64>,
    window: Option<(Moment, u64)>,
    /// Bytes a second, as a running mean.
    sent: u64,
    trend: Trend,
    cut_at: Option<Moment>,
    /// Since when the queue has been neither short nor long.
    middling_since: Option<Moment>,
    /// The part of a reading that is no queue of ours.
    excused: Duration,
}

impl BandwidthEstimator {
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
            (self.trend, self.middling_since) = (Trend::default(), None);
            return;
        };
        self.trend.push(latest);
        self.excused = self.excused.min(smoothed);
        let stays_over = |queue, windows| self.trend.least_of(windows) > self.excused + queue;
        let is_full = stays_over(FULL_QUEUE, FULL_WINDOWS);
        let is_queueing = stays_over(LONG_QUEUE, LONG_WINDOWS)
            && (self.line.limit.is_some() || self.trend.has_grown_by_degrees());
        let queue = latest.saturating_sub(self.excused).min(LONGEST_QUEUE);
        let middling_since = self.middling_since.take().unwrap_or(now);
        if is_full || is_queueing {
            self.back_off(now, queue, is_full);
        } else if queue < SHORT_QUEUE {
            (self.calm_rate, self.before_cuts) = (Some(self.rate()), None);
            self.raise();
        } else if now - middling_since < PATIENCE {
            self.middling_since = Some(middling_since);
        } else if self.line.limit.is_some() && self.trend.slope() == 0 {
            self.excuse();
        }
    }

    fn back_off(&mut self, now: Moment, queue: Duration, is_full: bool) {
        let since_cut = self.cut_at.map_or(Duration::MAX, |at| now - at);
        let Ok(slope) = u64::try_from(self.trend.slope()) else { return };
        if self.line.limit == Some(LEAST_LIMIT) {
            if since_cut > PATIENCE + queue {
                self.excuse();
            }
        } else if self.before_cuts.is_none() {
            // What we send swells with the queue, as it is repeated for longer, so the calm rate
            // counts.
            let sent = self.calm_rate.unwrap_or(u64::MAX).min(self.rate());
            // A queue grows by the share of that which the line does not take.
            let knee = sent * 1000 / (1000 + slope);
            // The longer the queue, the more of the line is left free to drain it.
            let limit = knee * (880 - queue.as_millis() as u64 / 4) / 1000;
            // One that was full at once, as in a radio's outage, says little about the line.
            self.cut(now, (!is_full).then_some(knee), limit);
        } else if since_cut > if is_full { HOLD } else { HOLD + queue } {
            self.cut(now, None, self.rate() * 4 / 10);
        }
    }

    fn excuse(&mut self) {
        self.excused = self.trend.least_of(1);
        self.line = self.before_cuts.take().unwrap_or(self.line);
    }

    fn rate(&self) -> u64 {
        self.line.limit.map_or(self.sent, |limit| limit.min(self.sent))
    }

    fn cut(&mut self, now: Moment, knee: Option<u64>, to: u64) {
        let is_confirmed = knee.is_some_and(|knee| self.line.is_near_knee(knee));
        self.before_cuts.get_or_insert(self.line);
        self.line = Estimate {
            limit: Some(to.max(LEAST_LIMIT)),
            knee: knee.filter(|&knee| knee > LEAST_LIMIT * 5 / 4),
            caution: if is_confirmed { MOST_CAUTION.min(self.line.caution + 1) } else { 0 },
        };
        self.cut_at = Some(now);
    }

    fn raise(&mut self) {
        let Some(limit) = self.line.limit else { return };
        let step = match self.line.is_near_knee(limit) {
            // It holds nothing back, so only a much higher one would show anything.
            _ if self.sent < limit / 3 => limit / 4,
            true => (limit / (800 << self.line.caution)).max(1),
            false => limit / 32,
        };
        self.line.limit = Some(limit + step).filter(|&limit| limit < NO_LIMIT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDE: u64 = 1_000_000;

    /// A peer that wants to send 24 kB/s into a line with a buffer of so many milliseconds. Returns
    /// its limit in each window. `delay` is what the route adds in each.
    fn limits(line: u64, buffer: u64, delay: impl Fn(u64) -> Option<u64>) -> Vec<Option<u64>> {
        let (mut bandwidth, mut total, mut queued) = (BandwidthEstimator::default(), 0, 0);
        let window = |number: u64| {
            let sent = bandwidth.limit().unwrap_or(u64::MAX).min(24_000) / 4;
            total += sent;
            queued = (queued + sent).saturating_sub(line / 4).min(buffer * line / 1000);
            let reading = delay(number).map(|delay| {
                let smoothed = millis(delay + queued * 1000 / line);
                Reading { latest: smoothed + millis(number * 7 % 11), smoothed }
            });
            bandwidth.read(Moment::default() + WINDOW * number as u32, total, reading);
            bandwidth.limit()
        };
        (0..960).map(window).collect()
    }

    #[test]
    fn a_thin_line_is_found_and_mostly_filled() {
        for (buffer, thinnest) in [(2000, 3000), (1200, 3000), (900, 17_000), (400, 21_000)] {
            for line in (thinnest..24_000).step_by(500) {
                let late = &limits(line, buffer, |_| Some(0))[480..];
                let sum: u64 = late.iter().map(|limit| limit.unwrap_or(WIDE)).sum();
                let mean = sum / late.len() as u64;
                assert!((line * 3 / 4..=line).contains(&mean), "{mean} of {line}, {buffer} ms");
            }
        }
    }

    #[test]
    fn a_longer_route_or_an_outage_is_no_queue() {
        let step = limits(WIDE, 2000, |number| Some(if number > 40 { 500 } else { 0 }));
        let outage = limits(WIDE, 2000, |number| {
            (!(40..80).contains(&number)).then_some(if number == 80 { 9000 } else { 0 })
        });
        assert!(step.iter().chain(&outage).all(Option::is_none));
    }

    #[test]
    fn a_delay_that_no_cut_cures_is_accepted_in_the_end() {
        for (rise, peak, settled) in [(1500, 1500, 1500), (20, 400, 400), (20, 400, 100)] {
            let limits = limits(WIDE, 2000, |number| match number.saturating_sub(40) * rise {
                ramp if ramp <= peak => Some(ramp),
                _ => Some(settled),
            });
            assert!(limits[..60].iter().any(Option::is_some));
            assert!(limits[130..].iter().all(Option::is_none), "{peak}, {settled}");
        }
    }
}
