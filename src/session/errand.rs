//! Work that is too slow for the engine's lock and for the game's frame.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::news::News;
use super::saving::{SaveDraft, SaveError};
use crate::desync::Examined;
use crate::inspect::Inspector;
use crate::lobby::MatchSetup;
use crate::replay::Scribe;

pub enum Errand {
    Write(Arc<Scribe>),
    Save(SaveDraft, MatchSetup, Option<Inspector>),
    Examine(Box<dyn FnOnce() -> Examined + Send>),
}

impl Errand {
    pub fn run(self) -> Option<News> {
        match self {
            Self::Write(scribe) => {
                // The writer is the game's, and its panic must not leave the engine waiting.
                let panicked = |_| {
                    scribe.close().then(|| Err(io::Error::other("the replay's writer panicked")))
                };
                catch_unwind(|| scribe.work()).unwrap_or_else(panicked).map(News::Recorded)
            }
            Self::Save(draft, setup, inspector) => {
                // The game's serde code runs in there.
                let save = catch_unwind(AssertUnwindSafe(|| draft.finish(&setup, inspector)));
                Some(News::Saved(save.unwrap_or(Err(SaveError::NoSnapshot))))
            }
            Self::Examine(examine) => Some(News::Examined(examine())),
        }
    }
}
