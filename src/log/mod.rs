//! The log of a match's sealed ticks, in memory and on disk.
//!
//! A tick is **sealed** once its input can no longer change. Whether it comes from the scheduler,
//! from another peer's feed or from a replay file, it is appended to a [`TickLog`]. Spectators are
//! fed from there, ticks are run again from there after a repair, and replays and desync reports
//! are written from there.
//!
//! An [`ActiveRecording`] turns the log into [records](format::Record), which a [`ReplayWriter`]
//! writes on another thread. A [`Replay`] scans a file once into an [`Index`](index::Index) of
//! bounded size, and then plays and seeks in it. A [`Save`] is one state with no ticks.

mod format;
mod heading;
mod history;
mod index;
mod playback;
mod recorder;
mod save;
mod saving;
mod stored;
mod ticks;
mod writer;

pub use format::{Repair, ReplayHeader};
pub use playback::{Replay, ReplayError};
pub(crate) use recorder::{ActiveRecording, RecorderOutput};
pub use recorder::{RecordError, Recording};
pub use save::Save;
pub use saving::SaveError;
pub(crate) use saving::{SaveDraft, SaveQueue};
pub(crate) use stored::{GameSnapshot, StateToStore, StoredState};
pub(crate) use ticks::{Cursor, LogEntry, LogItem, Stamp, TickLog, TickPosition};
pub(crate) use writer::ReplayWriter;
