//! Turns halts into events: one when a halt is long enough to notice, one whenever its reasons
//! change, and one when it is over.

use std::time::Duration;

use super::event::Event;
use crate::ids::PeerId;
use crate::lockstep::{Awaited, WaitReason};
use crate::time::{Moment, millis};

/// A shorter halt is over before a player could read about it.
const NOTICEABLE: Duration = millis(250);

#[derive(Default)]
pub struct WaitReporter {
    /// What the game was last told of the present halt, and when to look again.
    told: Option<(Vec<(PeerId, WaitReason)>, Moment)>,
}

impl WaitReporter {
    /// When [`update`](Self::update) wants to know who is awaited.
    pub fn deadline(&self, halted_since: Option<Moment>) -> Option<Moment> {
        halted_since.map(|since| self.told.as_ref().map_or(since + NOTICEABLE, |&(_, again)| again))
    }

    pub fn update(
        &mut self,
        now: Moment,
        is_halted: bool,
        awaited: Option<Vec<Awaited>>,
    ) -> Option<Event> {
        if !is_halted {
            return self.told.take().map(|_| Event::Resumed);
        }
        let awaited = awaited?;
        let reasons: Vec<_> = awaited.iter().map(|one| (one.peer, one.reason)).collect();
        let before = self.told.replace((reasons.clone(), now + NOTICEABLE));
        before.is_none_or(|(told, _)| told != reasons).then_some(Event::Waiting(awaited))
    }
}
