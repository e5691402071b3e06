//! The real clock.

#[cfg(not(target_family = "wasm"))]
use std::time::Instant;

// The standard clock panics in a browser.
#[cfg(target_family = "wasm")]
use web_time::Instant;

use crate::session::WaitMode;
use crate::time::Moment;

/// On Windows a sleep is exact, and a wait on a condition lasts at least 15.6 ms.
pub const POLLING: WaitMode = WaitMode::Polling(std::thread::sleep);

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
