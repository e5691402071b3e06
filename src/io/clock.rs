//! The real clock.

#[cfg(not(target_family = "wasm"))]
use std::time::Instant;

// The standard clock panics in a browser.
#[cfg(target_family = "wasm")]
use web_time::Instant;

use crate::time::Moment;

#[derive(Clone, Copy)]
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(self) -> Moment {
        Moment::default() + self.0.elapsed()
    }
}
