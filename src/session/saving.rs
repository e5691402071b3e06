//! Takes a save's snapshot, and holds it back until the other players have agreed with it.

use std::collections::VecDeque;

use super::chore::Taken;
use super::event::Event;
use crate::game::Checksum;
use crate::ids::SeatSet;
use crate::lobby::MatchSetup;
use crate::replay::Save;
use crate::transfer::Standpoint;

/// They are a second apart, and it takes about that long to agree on one.
const MAX_UNAGREED: usize = 8;

/// Why this peer has no [`Save`] of a tick that was to be saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SaveError {
    /// The game failed to write its snapshot.
    #[error("the game could not write a snapshot of its state")]
    NoSnapshot,
    /// This peer had desynced, or was dropped before the others had confirmed its state.
    #[error("the other players have not confirmed the state; try again")]
    NotAgreed,
}

#[derive(Default)]
pub struct Saving {
    /// The seats that are played on the tick that is to be saved.
    due: Option<SeatSet>,
    unagreed: VecDeque<(Standpoint, Save)>,
    results: VecDeque<Result<Save, SaveError>>,
}

impl Saving {
    pub fn on_due(&mut self, played: SeatSet) {
        self.due = Some(played);
    }

    pub fn wants_snapshot(&self) -> bool {
        self.due.is_some()
    }

    /// `checked` is the checksum that the players compare, as of `at.checked`.
    pub fn on_snapshot(
        &mut self,
        setup: &MatchSetup,
        at: Standpoint,
        checked: Checksum,
        snapshot: Option<&Taken>,
    ) {
        let Some(played) = self.due.take() else { return };
        let is_altered = |checksum| at.checked == at.tick && checksum != checked;
        match snapshot {
            None => self.results.push_back(Err(SaveError::NoSnapshot)),
            Some(&(_, checksum)) if is_altered(checksum) || self.unagreed.len() == MAX_UNAGREED => {
                self.results.push_back(Err(SaveError::NotAgreed))
            }
            Some((state, _)) => {
                self.unagreed.push_back((at, Save::new(setup, at.tick, played, state.clone())))
            }
        }
    }

    /// `verdict` says whether a save is good, once that is known.
    pub fn release(&mut self, verdict: impl Fn(Standpoint) -> Option<bool>) {
        while let Some((at, save)) = self.unagreed.pop_front_if(|(at, _)| verdict(*at).is_some()) {
            self.results
                .push_back((verdict(at) == Some(true)).then_some(save).ok_or(SaveError::NotAgreed));
        }
    }

    /// Whatever is still held back will never be agreed.
    pub fn discard(&mut self) {
        let count = self.unagreed.drain(..).count() + usize::from(self.due.take().is_some());
        self.results.extend(std::iter::repeat_n(Err(SaveError::NotAgreed), count));
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        Some(self.results.pop_front()?.map_or_else(Event::SaveFailed, Event::Saved))
    }
}
