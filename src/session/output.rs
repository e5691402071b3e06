//! What a match and the background jobs tell the engine.

use super::event::{Event, SessionError};
use super::job::BackgroundJob;
use crate::game::DropReason;
use crate::ids::PeerId;
use crate::lockstep::{View, ViewChange};
use crate::log::{RecorderOutput, Save, SaveError};
use crate::verify::{DiffResult, FinalResult, HeldState};

pub enum Output {
    Event(Event),
    /// With the view, if we are in it.
    Started(Option<View>),
    ViewChanged(ViewChange),
    /// Too few of the view answer, or enough do again.
    Isolated(bool),
    Handover(Vec<u8>),
    Removed(DropReason),
    /// The game has taken the last seat of another peer, who may have been dropped before.
    Ejected(PeerId),
    /// Nothing more of this match will come from the others, though some may be left to watch.
    FeedEnded(Option<FinalResult>),
    /// The match is over for this peer. It is not known how if the last player has left it.
    Over(Option<FinalResult>),
    /// We have trailed to the last tick of a match that is over, and our state is not the others'.
    WrongLastState,
    /// The match will end void, and this state is to be offered as a save.
    LastAgreed(HeldState),
    Failed(SessionError),
    Job(BackgroundJob),
    Saved(Result<Save, SaveError>),
    Diffed(DiffResult),
    /// A recording has come to its end.
    Recorded(std::io::Result<()>),
}

impl From<Event> for Output {
    fn from(event: Event) -> Self {
        Self::Event(event)
    }
}

impl From<RecorderOutput> for Output {
    fn from(output: RecorderOutput) -> Self {
        match output {
            RecorderOutput::Write(writer) => Self::Job(BackgroundJob::Write(writer)),
            RecorderOutput::Failed(error) => Self::Recorded(Err(error)),
        }
    }
}
