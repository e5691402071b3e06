//! Takes a save's snapshot, and holds it back until the other players have agreed with it.

use std::collections::VecDeque;

use super::{GameSnapshot, Save, StateToStore, TickPosition};
use crate::codec::CodecError;
use crate::codec::inspect::Inspector;
use crate::game::Checksum;
use crate::ids::{SeatSet, TickNumber};
use crate::lobby::MatchSetup;
use crate::planted::{self, Bug};

/// They are a second apart, and it takes about that long to agree on one.
const MAX_UNAGREED: usize = 8;

/// Why this peer has no [`Save`] of a tick that was to be saved.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SaveError {
    /// The game failed to write its snapshot.
    #[error("the game could not write a snapshot of its state")]
    NoSnapshot,
    /// This peer had desynced or was dropped, or the match ended, before the others had confirmed its state.
    #[error("the other players have not confirmed the state; try again")]
    NotAgreed,
    /// The state could be written, and would not load again. The error names the field.
    #[error("the save would not load: {0}")]
    Unreadable(CodecError),
}

/// All that goes into a save.
pub struct SaveDraft {
    pub tick: TickNumber,
    pub played: SeatSet,
    pub state: StateToStore,
}

impl SaveDraft {
    /// This takes many times as long as a snapshot, and any thread can do it.
    pub fn finish(
        self,
        setup: &MatchSetup,
        inspector: Option<Inspector>,
    ) -> Result<Save, SaveError> {
        let state = self.state.prepare(inspector).map_err(SaveError::Unreadable)?;
        let tick = self.tick - u32::from(planted::is(Bug::SaveOfAnotherTick));
        Ok(Save::new(setup, tick, self.played, state))
    }
}

#[derive(Default)]
pub struct SaveQueue {
    /// Our own request is in the stream.
    is_asked: bool,
    /// The seats that are played on the tick that is to be saved.
    due: Option<SeatSet>,
    unagreed: VecDeque<(TickPosition, SaveDraft)>,
    results: VecDeque<Result<SaveDraft, SaveError>>,
}

impl SaveQueue {
    pub fn on_asked(&mut self) {
        self.is_asked = true;
    }

    pub fn is_asked(&self) -> bool {
        self.is_asked
    }

    pub fn on_due(&mut self, played: SeatSet) {
        (self.due, self.is_asked) = (Some(played), false);
    }

    pub fn wants_snapshot(&self) -> bool {
        self.due.is_some()
    }

    /// `checked` is the checksum that the players compare, as of `at.checked`.
    pub fn on_snapshot(
        &mut self,
        at: TickPosition,
        checked: Checksum,
        snapshot: Option<&GameSnapshot>,
    ) {
        let Some(played) = self.due.take() else { return };
        let is_altered = |checksum| at.checked == at.tick && checksum != checked;
        match snapshot {
            None => self.results.push_back(Err(SaveError::NoSnapshot)),
            Some(taken) if is_altered(taken.checksum) || self.unagreed.len() == MAX_UNAGREED => {
                self.results.push_back(Err(SaveError::NotAgreed))
            }
            Some(taken) => {
                let draft = SaveDraft { tick: at.tick, played, state: taken.state.clone() };
                self.unagreed.push_back((at, draft));
            }
        }
    }

    /// `is_confirmed` says whether a save is good, once that is known.
    pub fn release(&mut self, is_confirmed: impl Fn(TickPosition) -> Option<bool>) {
        while let Some((at, draft)) =
            self.unagreed.pop_front_if(|(at, _)| is_confirmed(*at).is_some())
        {
            let is_good = is_confirmed(at) == Some(true);
            self.results.push_back(if is_good { Ok(draft) } else { Err(SaveError::NotAgreed) });
        }
    }

    /// Whatever is still held back will never be agreed.
    pub fn discard(&mut self) {
        let count = self.unagreed.drain(..).count() + usize::from(self.due.take().is_some());
        self.results.extend((0..count).map(|_| Err(SaveError::NotAgreed)));
    }

    /// No more ticks will run, so our request will not either.
    pub fn close(&mut self) {
        self.discard();
        if std::mem::take(&mut self.is_asked) {
            self.results.push_back(Err(SaveError::NotAgreed));
        }
    }

    pub fn poll_result(&mut self) -> Option<Result<SaveDraft, SaveError>> {
        self.results.pop_front()
    }
}
