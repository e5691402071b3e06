//! When to ask for a second copy of each input packet.
//!
//! A lost packet is made up for by the next, which at a low tick rate costs a long tick of delay. A copy that
//! follows a few milliseconds later costs only upload. So a peer keeps a second estimate, of the delay that it
//! would need with no copies, and asks for them while that is longer than the delay in force.

use std::time::Duration;

use super::delay::DelayEstimator;
use super::schedule::{Cadence, Delay};
use super::staleness::Sample;
use crate::time::{Moment, millis};

/// How long after a packet its copy goes. Losses that come in bursts are mostly shorter.
pub const COPY_GAP: Duration = millis(4);
/// A shorter tick is not worth twice the upload.
pub const SHORTEST_TICK: Duration = millis(25);

/// More losses than this in a row are an outage, which would take the copies too.
const LONGEST_RUN: u32 = 4;

pub struct CopyDemand {
    without_copies: DelayEstimator,
    pub is_on: bool,
}

impl CopyDemand {
    pub fn new(now: Moment, rate: Cadence, guess: Delay) -> Self {
        Self { without_copies: DelayEstimator::new(now, rate, guess), is_on: false }
    }

    pub fn set_cadence(&mut self, rate: Cadence) {
        self.without_copies.set_cadence(rate);
    }

    /// Takes a staleness that was measured as though no copies came.
    pub fn sample(&mut self, now: Moment, staleness: Duration) {
        self.without_copies.sample(now, staleness);
    }

    /// The staleness that copies would have made of this sample, if its sender offers them. Turns follow that,
    /// as we ask for copies as soon as it makes a difference.
    pub fn with_copies(&self, sample: Sample) -> Duration {
        let Sample { staleness, gap, missed } = sample;
        if self.is_on || missed > LONGEST_RUN {
            return staleness;
        }
        // The same run of lost datagrams would have taken only half as many ticks' packets.
        let saved = gap / (missed + 1) * missed.div_ceil(2);
        staleness.saturating_sub(saved.saturating_sub(COPY_GAP * (missed % 2)))
    }

    /// `delay` is the one that we get with copies.
    pub fn update(&mut self, now: Moment, delay: Delay) {
        self.is_on = self.without_copies.need(now, false) > delay;
    }
}
