//! Work that is too slow for the engine's lock and for the game's frame.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::news::News;
use crate::desync::Examined;
use crate::replay::Scribe;

pub enum Errand {
    Write(Arc<Scribe>),
    Examine(Box<dyn FnOnce() -> Examined + Send>),
}

impl Errand {
    /// Both run code of the game's, whose panic must not leave the engine waiting.
    pub fn run(self) -> Option<News> {
        match self {
            Self::Write(scribe) => {
                let panicked = |_| {
                    scribe.close().then(|| Err(io::Error::other("the replay's writer panicked")))
                };
                catch_unwind(|| scribe.work()).unwrap_or_else(panicked).map(News::Recorded)
            }
            Self::Examine(examine) => {
                catch_unwind(AssertUnwindSafe(examine)).ok().map(News::Examined)
            }
        }
    }
}
