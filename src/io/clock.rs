//! The real clock.

use std::time::Instant;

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
