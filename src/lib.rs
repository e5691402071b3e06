//! Deterministic lockstep, peer-to-peer networking for real-time strategy games.

mod codec;
mod game;
mod ids;
pub mod limits;
pub mod math;
#[cfg(feature = "skirmish")]
#[doc(hidden)]
pub mod skirmish;
mod time;

pub use codec::{CodecError, Payload};
pub use game::{
    Change, Checksum, DropReason, Game, GameError, Issued, Simulation, Snapshot, Tick, TickMode,
};
pub use ids::{CommandId, PeerId, SeatId, TickNumber, TurnNumber};
