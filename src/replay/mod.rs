//! Matches in files: replays and saves.
//!
//! A [`Recorder`](recorder::Recorder) turns what the game runs into [records](format::Record), and a
//! [`Scribe`](scribe::Scribe) writes those on another thread. A [`Replay`] scans a file once into an
//! [`Index`](index::Index) of bounded size, and then plays and seeks in it.

mod format;
mod index;
mod playback;
mod recorder;
mod save;
mod scribe;
mod stored;

pub use format::{Repair, ReplayHeader};
pub use playback::{Replay, ReplayError};
pub(crate) use recorder::Recorder;
pub use recorder::Recording;
pub use save::Save;
pub(crate) use scribe::Scribe;
pub(crate) use stored::{StateToStore, StoredState};
