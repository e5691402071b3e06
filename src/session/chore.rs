//! What the engine and the game's thread hand each other.

use crate::game::{Checksum, Petition, TickMode};
use crate::ids::SeatId;
use crate::lockstep::RawTick;

/// Something that only the game can do.
pub enum Chore {
    /// Run the tick in the [`Docket`], take a checksum if asked, and judge the requests.
    Step {
        mode: TickMode,
        checksum: bool,
    },
    /// Only judge the requests, as the match is paused.
    Idle,
    Snapshot,
    Restore(Vec<u8>),
}

/// The input of a chore, in buffers that every tick reuses.
#[derive(Default)]
pub struct Docket {
    pub tick: RawTick,
    /// The game takes out those that it does not permit.
    pub requests: Vec<Petition>,
}

/// What came of a step.
#[derive(Clone, Copy)]
pub struct Verdict<'a> {
    pub state: Option<Checksum>,
    pub last: bool,
    pub ejected: &'a [SeatId],
}
