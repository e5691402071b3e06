//! Wakes a driver's background task when it would sleep past the engine's deadline.

use std::sync::Arc;

use super::clock::Clock;
use super::timer::Timer;
use crate::time::Moment;

pub type Ring = Arc<dyn Fn() + Send + Sync>;

pub struct Alarm {
    ring: Ring,
    /// The latest that the task will wake by itself.
    wakes_by: Option<Moment>,
    /// Only where the task's own waits are too coarse for a tick.
    timer: Option<Timer>,
}

impl Alarm {
    pub fn new(ring: impl Fn() + Send + Sync + 'static) -> Self {
        let ring: Ring = Arc::new(ring);
        let timer = cfg!(windows).then(|| Timer::start(Arc::clone(&ring)));
        Self { ring, wakes_by: None, timer }
    }

    pub fn ring(&self) {
        (self.ring)();
    }

    /// For other threads that have something for the task.
    #[cfg(not(target_family = "wasm"))]
    pub fn share(&self) -> Ring {
        Arc::clone(&self.ring)
    }

    pub fn set(&mut self, deadline: Option<Moment>, clock: Clock) {
        if deadline.is_some_and(|at| self.wakes_by.is_none_or(|wakes_by| at < wakes_by)) {
            self.ring();
        }
        if let Some((timer, at)) =
            self.timer.as_ref().zip(deadline).filter(|_| deadline != self.wakes_by)
        {
            timer.ring_after(at - clock.now());
        }
        self.wakes_by = deadline;
    }
}
