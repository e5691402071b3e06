//! When to tell the game about a halt: once it is long enough to notice, whenever its reasons change, and
//! when it is over.

use std::time::Duration;

use super::{Awaited, WaitReason};
use crate::ids::PeerId;
use crate::planted::{self, Bug};
use crate::time::{Moment, millis};

/// A shorter halt is over before a player could read about it.
const NOTICEABLE: Duration = millis(250);

/// Who is awaited, why, and whether there is a countdown.
type Reason = (PeerId, WaitReason, bool);

#[derive(Default)]
pub(crate) struct WaitReporter {
    /// What the game was last told of the present halt, and when to look again.
    told: Option<(Vec<Reason>, Moment)>,
}

impl WaitReporter {
    /// When [`on_halt`](Self::on_halt) is due.
    pub fn deadline(&self, halted_since: Option<Moment>) -> Option<Moment> {
        halted_since.map(|since| self.told.as_ref().map_or(since + NOTICEABLE, |&(_, again)| again))
    }

    /// Returns whether the game had been told of a halt.
    pub fn on_progress(&mut self) -> bool {
        self.told.take().is_some()
    }

    /// Returns whether the game is to be told.
    pub fn on_halt(&mut self, now: Moment, awaited: &[Awaited]) -> bool {
        let reasons: Vec<_> =
            awaited.iter().map(|one| (one.peer, one.reason, one.dropped_in.is_some())).collect();
        let before = self.told.replace((reasons.clone(), now + NOTICEABLE));
        before.is_none_or(|(told, _)| told != reasons) && !planted::is(Bug::SilentWait)
    }
}
