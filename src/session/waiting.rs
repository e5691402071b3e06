//! Watches halts. It makes an event when one is long enough to notice, whenever its reasons change,
//! and when it is over; and it finds the players who answer and yet hold a match up for good.

use std::collections::BTreeMap;
use std::time::Duration;

use super::event::Event;
use crate::ids::{PeerId, PeerSet};
use crate::lockstep::{Awaited, WaitReason};
use crate::planted::{self, Bug};
use crate::time::{Moment, millis};

/// A shorter halt is over before a player could read about it.
const NOTICEABLE: Duration = millis(250);

/// Who is awaited, why, and whether there is a countdown.
type Reason = (PeerId, WaitReason, bool);

#[derive(Default)]
pub struct WaitReporter {
    /// What the game was last told of the present halt, and when to look again.
    told: Option<(Vec<Reason>, Moment)>,
    /// Since when each player has been seen to run no ticks while its link was fine.
    hung: BTreeMap<PeerId, Moment>,
}

impl WaitReporter {
    /// When [`on_halt`](Self::on_halt) is due.
    pub fn deadline(&self, halted_since: Option<Moment>) -> Option<Moment> {
        halted_since.map(|since| self.told.as_ref().map_or(since + NOTICEABLE, |&(_, again)| again))
    }

    pub fn on_progress(&mut self) -> Option<Event> {
        self.hung.clear();
        self.told.take().map(|_| Event::WaitOver)
    }

    /// `answering` are the peers whose links are fine.
    pub fn on_halt(
        &mut self,
        now: Moment,
        awaited: Vec<Awaited>,
        answering: PeerSet,
    ) -> Option<Event> {
        let is_hung = |one: &&Awaited| {
            answering.contains(one.peer)
                && matches!(one.reason, WaitReason::Busy | WaitReason::Silent)
        };
        let since = |one: &Awaited| (one.peer, self.hung.get(&one.peer).copied().unwrap_or(now));
        self.hung = awaited.iter().filter(is_hung).map(since).collect();
        let reasons: Vec<_> =
            awaited.iter().map(|one| (one.peer, one.reason, one.dropped_in.is_some())).collect();
        let before = self.told.replace((reasons.clone(), now + NOTICEABLE));
        let is_news = before.is_none_or(|(told, _)| told != reasons);
        (is_news && !planted::is(Bug::SilentWait)).then_some(Event::Waiting(awaited))
    }

    pub fn hung_since(&self, time: Moment) -> PeerSet {
        self.hung.iter().filter(|&(_, &since)| since <= time).map(|(&peer, _)| peer).collect()
    }
}
