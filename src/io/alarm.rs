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

    pub fn set(&mut self, deadline: Option<Moment>) {
        // With no deadline the session may be over, which the task has to see.
        let sooner = deadline.is_none() && self.wakes_by.is_some()
            || deadline.is_some_and(|at| self.wakes_by.is_none_or(|wakes_by| at < wakes_by));
        if sooner {
            (self.ring)();
        }
        self.wakes_by = deadline;
    }
}
