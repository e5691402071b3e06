//! What the engine and the game's thread hand each other.

use std::sync::Arc;

use crate::codec::Payload;
use crate::game::{Checksum, Petition, RawTick, TickMode};
use crate::ids::SeatId;
use crate::verify::DiffJob;

/// Something that only the game can do.
pub enum GameRequest {
    /// Run the tick in the [`TickBuffers`], take a checksum if asked, and judge the requests.
    Step {
        mode: TickMode,
        checksum: bool,
        /// The checksum needs its snapshot, even if the game has a checksum of its own.
        keeps_state: bool,
    },
    /// Only judge the requests, as the match is paused.
    Idle,
    Snapshot {
        is_for_file: bool,
    },
    Restore(Arc<Vec<u8>>),
    /// Restore the state in this save file, as the match's first.
    Resume(Arc<Vec<u8>>),
    Diff(Box<DiffJob>),
}

impl GameRequest {
    pub fn changes_the_state(&self) -> bool {
        matches!(self, Self::Step { .. } | Self::Restore(_) | Self::Resume(_))
    }
}

/// The input of a request, in buffers that every tick reuses.
#[derive(Default)]
pub struct TickBuffers {
    pub tick: RawTick,
    /// The game takes out those that it does not permit.
    pub requests: Vec<Petition>,
    /// The snapshot behind the last checksum. The engine may keep it, and leave another buffer.
    pub state: Arc<Vec<u8>>,
    /// What the game has stated on a last tick.
    pub outcome: Payload,
}

/// What came of a step.
#[derive(Clone, Copy)]
pub struct StepResult<'a> {
    pub checksum: Option<Checksum>,
    pub is_last: bool,
    pub ejected: &'a [SeatId],
}
