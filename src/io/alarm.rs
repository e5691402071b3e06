//! Wakes a driver's background task when it would sleep past the engine's deadline.

use crate::time::Moment;

pub struct Alarm {
    ring: Box<dyn Fn() + Send>,
    /// The latest that the task will wake by itself.
    wakes_by: Option<Moment>,
}

impl Alarm {
    pub fn new(ring: impl Fn() + Send + 'static) -> Self {
        Self { ring: Box::new(ring), wakes_by: None }
    }

    pub fn ring(&self) {
        (self.ring)();
    }

    pub fn set(&mut self, deadline: Option<Moment>) {
        if deadline.is_some_and(|at| self.wakes_by.is_none_or(|wakes_by| at < wakes_by)) {
            self.ring();
        }
        self.wakes_by = deadline;
    }
}
