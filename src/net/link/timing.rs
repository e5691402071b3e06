//! Round-trip time and the other end's clock, from timestamps and their echoes.

use std::time::Duration;

use crate::time::{Moment, from_micros, micros, millis};

const STAMP_MICROS: i64 = 512;
const STAMP_PERIOD: i64 = STAMP_MICROS << 16;
/// The usual variation is a running mean over about so many samples. After the first few, no one of
/// them counts for much more than twice the mean.
const VARIATION_MEMORY: i64 = 256;
const FIRST_SAMPLES: i64 = 16;
/// The least round trip is forgotten after one to two such spans, as routes change.
const FLOOR_MEMORY: Duration = millis(5000);
/// The clock offset is a running mean over about so many samples.
const OFFSET_MEMORY: i64 = 32;

/// A clock reading in 16 bits, which wrap every 33 seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(pub u16);

impl Stamp {
    pub fn of(moment: Moment) -> Self {
        Self(moment.micros().div_euclid(STAMP_MICROS) as u16)
    }

    /// The moment nearest to `near` that has this stamp, in the middle of the stamp's span.
    fn expand(self, near: Moment) -> Moment {
        let reading = i64::from(self.0) * STAMP_MICROS + STAMP_MICROS / 2;
        near.shifted(wrap(reading - near.micros()))
    }
}

fn wrap(micros: i64) -> i64 {
    (micros + STAMP_PERIOD / 2).rem_euclid(STAMP_PERIOD) - STAMP_PERIOD / 2
}

/// The answer to a packet: its stamp, and how long the answer was held back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Echo {
    pub stamp: Stamp,
    pub held: u16,
}

impl Echo {
    pub fn new(stamp: Stamp, held: Duration) -> Self {
        let held = (micros(held) + STAMP_MICROS / 2) / STAMP_MICROS;
        Self { stamp, held: held.try_into().unwrap_or(u16::MAX) }
    }
}

#[derive(Default)]
pub struct Timing {
    smoothed: i64,
    latest: i64,
    /// On this route.
    least: i64,
    variation: i64,
    /// The variation over a long time, which a queue of some seconds hardly moves.
    usual_variation: i64,
    samples: i64,
    /// The least round trip in this span and in the last.
    floor: [i64; 2],
    floor_since: Moment,
    /// A fading maximum of how long the other end holds its answers.
    hold: i64,
    /// The other end's clock less ours, modulo the stamp's period.
    offset: i64,
    offset_samples: i64,
    /// The mean round trip of those samples. The offset may be wrong by half of it.
    offset_trip: i64,
}

impl Timing {
    pub fn new(now: Moment, guess: Duration) -> Self {
        let guess = micros(guess);
        Self {
            smoothed: guess,
            least: i64::MAX,
            variation: guess / 4,
            floor: [i64::MAX; 2],
            floor_since: now,
            ..Self::default()
        }
    }

    /// Forgets the round trips of an old route. The clocks are the same as before.
    pub fn restart(&mut self, now: Moment, guess: Duration) {
        let (offset, offset_trip) = (self.offset, self.offset_trip);
        let offset_samples = self.offset_samples.min(2);
        *self = Self { offset, offset_samples, offset_trip, ..Self::new(now, guess) };
    }

    /// Takes an echo from a packet stamped `answered`, and returns its round trip.
    pub fn on_echo(&mut self, now: Moment, echo: Echo, answered: Stamp) -> Duration {
        let held = i64::from(echo.held) * STAMP_MICROS;
        let sent = echo.stamp.expand(now.shifted(STAMP_MICROS - STAMP_PERIOD / 2));
        let round_trip = (now.micros_after(sent) - held).max(0);
        self.hold = held.max(self.hold - self.hold / 16);

        (self.latest, self.least) = (round_trip, self.least.min(round_trip));
        // RFC 6298, section 2.
        if self.samples > 0 {
            self.variation += ((self.smoothed - round_trip).abs() - self.variation) / 4;
            self.smoothed += (round_trip - self.smoothed) / 8;
        } else {
            (self.smoothed, self.variation) = (round_trip, round_trip / 8);
        }
        self.samples = (self.samples + 1).min(VARIATION_MEMORY);
        let ceiling =
            if self.samples > FIRST_SAMPLES { 2 * self.usual_variation + 2000 } else { i64::MAX };
        self.usual_variation += (self.variation.min(ceiling) - self.usual_variation) / self.samples;
        if now - self.floor_since > FLOOR_MEMORY {
            (self.floor, self.floor_since) = ([i64::MAX, self.floor[0]], now);
        }
        self.floor[0] = self.floor[0].min(round_trip);

        // As in NTP, the two legs are taken to be equal. That is least wrong on a quick trip.
        if round_trip <= self.smoothed + STAMP_MICROS || self.offset_samples == 0 {
            let predicted = now.shifted(self.offset - round_trip / 2);
            if round_trip * 2 + micros(millis(100)) < self.offset_trip {
                // It was learned through a queue.
                self.offset_samples = 0;
            }
            self.offset_samples = (self.offset_samples + 1).min(OFFSET_MEMORY);
            self.offset += answered.expand(predicted).micros_after(predicted) / self.offset_samples;
            self.offset_trip += (round_trip - self.offset_trip) / self.offset_samples;
        }
        from_micros(round_trip)
    }

    /// When, by our clock, the other end stamped a packet that arrives now.
    pub fn sent_at(&self, now: Moment, stamp: Stamp) -> Option<Moment> {
        (self.offset_samples > 0)
            .then(|| stamp.expand(now.shifted(self.offset)).shifted(-self.offset))
    }

    pub fn round_trip(&self) -> Duration {
        from_micros(self.smoothed)
    }

    pub fn least(&self) -> Duration {
        from_micros(self.least.min(self.smoothed))
    }

    pub fn jitter(&self) -> Duration {
        from_micros(self.variation)
    }

    /// The jitter with no queue on the way. A queue that comes and goes looks like jitter too.
    pub fn usual_jitter(&self) -> Duration {
        from_micros(self.usual_variation)
    }

    /// Whether the round trip is further above its floor than jitter explains.
    pub fn shows_a_queue(&self) -> bool {
        self.round_trip() > self.floor() + self.usual_jitter() * 4 + millis(20)
    }

    /// Whether the round trip is well above the least on this route. Unlike
    /// [`shows_a_queue`](Self::shows_a_queue), this stays true of a queue that has stood for long.
    pub fn is_above_least(&self) -> bool {
        self.samples == 0 || self.smoothed - self.least > self.least / 2 + micros(millis(20))
    }

    /// How far the latest round trip and the smoothed one are above the least. An answer that has
    /// been `awaited` for longer counts as the latest.
    pub fn excess(&self, awaited: Duration) -> Option<[Duration; 2]> {
        let awaited = micros(awaited) - self.hold;
        (self.samples > 0).then(|| {
            [self.latest, self.smoothed].map(|trip| from_micros(trip.max(awaited) - self.least))
        })
    }

    /// The round trip with no queue on the way.
    pub fn floor(&self) -> Duration {
        from_micros(self.floor[0].min(self.floor[1]).min(self.smoothed))
    }

    /// How long an answer may take before its question counts as lost.
    pub fn timeout(&self) -> Duration {
        from_micros(self.smoothed + 4 * self.variation + self.hold) + millis(20)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn send_times_are_recovered_whatever_the_other_clock_reads() {
        for skew in [0, -1, 16_777_000, -16_777_300, 987_654_321_000] {
            let mut timing = Timing::new(Moment::default(), millis(100));
            // A minute, so that both stamps wrap, with 30 ms each way and answers held for 7 ms.
            for asked in (0..60_000).step_by(101).map(|ms| Moment::default() + millis(ms)) {
                let (answered, now) = (asked + millis(37), asked + millis(67));
                let stamp = Stamp::of(answered.shifted(skew));
                timing.on_echo(now, Echo::new(Stamp::of(asked), millis(7)), stamp);
                let error = timing.sent_at(now, stamp).unwrap().micros_after(answered);
                assert!(error.abs() < 1000, "off by {error} µs at a skew of {skew}");
            }
            assert!(timing.round_trip().abs_diff(millis(60)) < millis(1));
        }
    }
}
