//! A replay that is being recorded: carries the recorder's records to its scribe.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::errand::Errand;
use super::news::News;
use crate::codec::CodecError;
use crate::lobby::MatchSetup;
use crate::replay::{Recorder, Recording, Scribe};
use crate::time::Moment;

/// Why a recording cannot be begun, or take a note.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// No match is loading or running.
    #[error("there is no match to record")]
    NoMatch,
    /// This match is being recorded already.
    #[error("this match is being recorded already")]
    AlreadyRecording,
    /// No recording was begun in this match, or it has stopped.
    #[error("this match is not being recorded")]
    NotRecording,
    /// The note is over its limit, or cannot be encoded.
    #[error("the note cannot be recorded: {0}")]
    Codec(#[from] CodecError),
}

#[derive(Default)]
pub struct Tape(Option<(Recorder, Arc<Scribe>)>);

impl Tape {
    pub fn start(&mut self, recording: Recording, setup: &MatchSetup) -> Result<(), RecordError> {
        self.0.take_if(|(_, scribe)| scribe.is_closed());
        self.0.is_none().then_some(()).ok_or(RecordError::AlreadyRecording)?;
        let (recorder, scribe) = Recorder::new(recording, setup);
        self.0 = Some((recorder, Arc::new(scribe)));
        Ok(())
    }

    pub fn recorder(&mut self) -> Option<&mut Recorder> {
        self.0.as_mut().map(|(recorder, _)| recorder)
    }

    pub fn is_running(&self) -> bool {
        self.0.is_some()
    }

    pub fn wants_snapshot(&self) -> bool {
        self.0.as_ref().is_some_and(|(recorder, _)| recorder.wants_snapshot())
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.0.as_ref()?.0.deadline()
    }

    pub fn poll(&mut self, now: Moment, news: &mut VecDeque<News>) {
        self.0.take_if(|(_, scribe)| scribe.is_closed());
        let Some((recorder, scribe)) = &mut self.0 else { return };
        if recorder.is_full() {
            news.extend(self.fail("the state was replaced too often for one replay"));
        } else if let Some(records) = recorder.poll(now) {
            news.extend(call(scribe.hand(records), scribe));
        }
    }

    pub fn fail(&mut self, why: &'static str) -> Option<News> {
        self.0.take()?.1.close().then(|| News::Recorded(Err(io::Error::other(why))))
    }

    /// Ends the replay with the ticks that are settled.
    pub fn stop(&mut self) -> Option<News> {
        let (recorder, scribe) = self.0.take()?;
        call(scribe.hand(recorder.finish()), &scribe)
    }
}

fn call(is_needed: io::Result<bool>, scribe: &Arc<Scribe>) -> Option<News> {
    match is_needed {
        Ok(is_needed) => is_needed.then(|| News::Errand(Errand::Write(Arc::clone(scribe)))),
        Err(error) => Some(News::Recorded(Err(error))),
    }
}
