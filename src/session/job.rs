//! Work that is too slow for the engine's lock and for the game's frame.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::output::Output;
use crate::codec::inspect::Inspector;
use crate::lobby::MatchSetup;
use crate::log::{ReplayWriter, SaveDraft, SaveError};
use crate::verify::DiffResult;

pub enum BackgroundJob {
    Write(Arc<ReplayWriter>),
    Save(SaveDraft, MatchSetup, Option<Inspector>),
    Diff(Box<dyn FnOnce() -> DiffResult + Send>),
}

impl BackgroundJob {
    pub fn run(self) -> Option<Output> {
        match self {
            Self::Write(writer) => {
                // The writer is the game's, and its panic must not leave the engine waiting.
                let panicked = |_| {
                    writer.close().then(|| Err(io::Error::other("the replay's writer panicked")))
                };
                catch_unwind(|| writer.work()).unwrap_or_else(panicked).map(Output::Recorded)
            }
            Self::Save(draft, setup, inspector) => {
                // The game's serde code runs in there.
                let save = catch_unwind(AssertUnwindSafe(|| draft.finish(&setup, inspector)));
                Some(Output::Saved(save.unwrap_or(Err(SaveError::NoSnapshot))))
            }
            Self::Diff(diff) => Some(Output::Diffed(diff())),
        }
    }
}
