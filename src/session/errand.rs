//! Work that is too slow for the engine's lock and for the game's frame.

use std::io;
use std::panic::catch_unwind;
use std::sync::Arc;

use super::news::News;
use crate::desync::Examined;
use crate::replay::Scribe;

pub enum Errand {
    Write(Arc<Scribe>),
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
            Self::Examine(examine) => Some(News::Examined(examine())),
        }
    }
}
