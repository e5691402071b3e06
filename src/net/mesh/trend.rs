//! Which way a delay is going, from one noisy reading in each window.

use std::time::Duration;

use crate::time::millis;

pub const WINDOW: Duration = millis(250);
const WINDOWS_A_SECOND: usize = 4;
/// Growth is looked for in so many blocks of so many windows each. A short outage must not pass for
/// it.
const SPANS: [(usize, usize); 3] = [(7, 1), (5, 3), (5, 6)];
const MEMORY: usize = 30;
/// A change of no more than this may be chance.
const NOISE: Duration = millis(20);

#[derive(Default)]
pub struct Trend {
    /// The newest first.
    readings: [Duration; MEMORY],
    count: usize,
}

impl Trend {
    pub fn push(&mut self, reading: Duration) {
        self.readings.rotate_right(1);
        self.readings[0] = reading;
        self.count = MEMORY.min(self.count + 1);
    }

    /// The least reading of the last so many windows, or zero if there have been fewer.
    pub fn least_of(&self, windows: usize) -> Duration {
        least(&self.readings[..windows])
    }

    /// The milliseconds by which the delay grew in the last second, or zero if that may be chance.
    pub fn slope(&self) -> i64 {
        let (now, before) = (self.readings[0], self.readings[WINDOWS_A_SECOND]);
        let is_clear = self.count > WINDOWS_A_SECOND && now.abs_diff(before) > NOISE;
        if is_clear { now.as_millis() as i64 - before.as_millis() as i64 } else { 0 }
    }

    /// Whether it has risen well past the noise, and not in one step.
    pub fn has_grown_by_degrees(&self) -> bool {
        let mut spans = SPANS.into_iter().filter(|(blocks, size)| blocks * size <= self.count);
        spans.any(|(blocks, size)| {
            let level = |block: usize| least(&self.readings[block * size..][..size]);
            let rise = level(0).saturating_sub(level(blocks - 1));
            let step = rise / (4 * blocks as u32);
            rise > NOISE * 3 && (1..blocks).all(|block| level(block - 1) > level(block) + step)
        })
    }
}

fn least(readings: &[Duration]) -> Duration {
    readings.iter().copied().min().unwrap_or_default()
}
