//! How much this peer's line can send, when nobody has said.
//!
//! A queue on our own line delays the answers of every peer at once. So does a longer route, and so
//! does an outage, and sending less cures neither. But a route changes in one step and an outage is
//! silent, whereas a queue grows while the others are still heard.

use std::time::Duration;

use crate::time::{Moment, millis};

const WINDOW: Duration = millis(250);
/// Bytes a second. No line that anybody plays on has less.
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
/// A delay that stays for so long at the least limit is not of our making.
const PATIENCE: Duration = millis(10_000);

/// How far the round trip of the quickest link is above its least.
#[derive(Clone, Copy)]
pub struct Reading {
    pub latest: Duration,
    /// It is high only if the latest and the smoothed round trip both are.
    pub lasting: Duration,
}

#[derive(Default)]
pub struct Gauge {
    limit: Option<u64>,
    /// The rate at which a queue last formed. The limit creeps past that, and runs below it.
    knee: Option<u64>,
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
    /// The part of a reading that is no queue of ours.
    excused: Duration,
}

impl Gauge {
    pub fn limit(&self) -> Option<u64> {
        self.limit
    }

    pub fn is_due(&self, now: Moment) -> bool {
        self.window.is_none_or(|(began, _)| now - began >= WINDOW)
    }

    /// `total` counts all bytes sent. There is no `reading` if no player is being heard.
    pub fn read(&mut self, now: Moment, total: u64, reading: Option<Reading>) {
        let Some((began, before)) = self.window.replace((now, total)) else { return };
        let rate = (total - before) * 1000 / (now - began).as_millis().max(1) as u64;
        self.sent = if self.sent == 0 { rate } else { (3 * self.sent + rate) / 4 };
        let Some(Reading { latest, lasting }) = reading else {
            (self.growing, self.long, self.full) = (0, 0, 0);
            return;
        };
        self.excused = self.excused.min(lasting);
        let queue = lasting - self.excused;
        self.growing =
            if latest > std::mem::replace(&mut self.latest, latest) { self.growing + 1 } else { 0 };
        self.full = if queue > FULL_QUEUE { self.full + 1 } else { 0 };
        let is_long = queue > LONG_QUEUE
            || self.limit.is_some() && latest.saturating_sub(self.excused) > LONG_QUEUE;
        self.long = if is_long { self.long + 1 } else { 0 };
        let since_cut = self.cut_at.map_or(Duration::MAX, |at| now - at);
        let is_queueing =
            self.long >= LONG_WINDOWS && (self.limit.is_some() || self.growing >= GROWING_WINDOWS);
        if self.limit == Some(LEAST_LIMIT) && queue > LONG_QUEUE {
            if since_cut > PATIENCE {
                (self.excused, self.knee) = (lasting, None);
            }
        } else if self.full >= FULL_WINDOWS {
            self.knee = None;
            self.cut(now, self.rate() * 3 / 10);
        } else if is_queueing {
            // A queue that has stopped growing needs only time.
            if since_cut > HOLD && self.growing > 0 {
                let knee = self.calm_rate.take().unwrap_or(u64::MAX).min(self.rate());
                self.knee = Some(knee).filter(|&knee| knee > LEAST_LIMIT * 5 / 4);
                self.cut(now, knee * 85 / 100);
            }
        } else if let Some(limit) =
            self.limit.filter(|_| latest.saturating_sub(self.excused) < SHORT_QUEUE)
        {
            self.calm_rate = Some(self.rate());
            self.raise(limit);
        }
    }

    fn rate(&self) -> u64 {
        self.limit.map_or(self.sent, |limit| limit.min(self.sent))
    }

    fn cut(&mut self, now: Moment, to: u64) {
        (self.limit, self.cut_at) = (Some(to.max(LEAST_LIMIT)), Some(now));
    }

    fn raise(&mut self, limit: u64) {
        let is_near_knee =
            self.knee.is_some_and(|knee| (knee * 80 / 100..knee * 115 / 100).contains(&limit));
        let step = match is_near_knee {
            // It holds nothing back, so only a much higher one would show anything.
            _ if self.sent < limit / 3 => limit / 4,
            true => limit / 800,
            false => limit / 48,
        };
        self.limit = Some(limit + step).filter(|&limit| limit < NO_LIMIT);
    }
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
                latest.map(|latest| Reading { latest, lasting: latest }),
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
        assert_eq!((limits[60], limits[400]), (Some(LEAST_LIMIT), None));
    }
}
