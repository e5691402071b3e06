//! What a client and a server tell each other.
//!
//! A snapshot is a `Header`, its `State` chunks, and `Confirmed`. Unless it is for a repair, `Entries`
//! follow until the client says `Stop`. A peer that is being repaired has those in its own log.

use serde::{Deserialize, Serialize};

use super::transfer::Chunk;
use crate::game::{Pace, RawTick};
use crate::ids::{SeatSet, TickNumber};
use crate::verify::{Checkpoint, FinalResult, StateRequest};

/// Counts a client's requests for ticks, so that what is still on its way for an old one can be ignored. A
/// repair has the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Serial(pub u32);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    Request(Serial, Wanted),
    /// The sender has its seats again, and needs no more ticks.
    Stop,
    Reply(Serial, Reply),
    /// The server's game has failed to write a snapshot.
    NoSnapshot,
    /// The match is over, and all has been sent. There is no result if the last player has left it.
    End(Option<FinalResult>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Wanted {
    /// The ticks after this one. If the server no longer has them all, a snapshot comes first.
    TicksAfter(TickNumber),
    SnapshotAndTicks,
    Repair(StateRequest),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Header(Box<SnapshotHeader>),
    State(Chunk),
    /// The snapshot is whole, and the players have agreed with its checksum.
    Confirmed,
    /// Part of an encoded list of [`LogEntry`](crate::log::LogEntry).
    Entries(Chunk),
    /// Whether what follows comes from a side that has a quorum.
    Quorum(bool),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SnapshotHeader {
    /// The tick and the checksum. The rest of it counts only for a repair.
    pub checkpoint: Checkpoint,
    pub played: SeatSet,
    /// Only for a repair: what the server ran up to the snapshot, for the desync report.
    pub lead_up: Vec<RawTick>,
    pub pace: Pace,
}

impl Message {
    /// If it asks for ticks: after which one, or `None` for those after a snapshot.
    pub fn as_feed_request(&self) -> Option<(Serial, Option<TickNumber>)> {
        match *self {
            Self::Request(serial, Wanted::TicksAfter(tick)) => Some((serial, Some(tick))),
            Self::Request(serial, Wanted::SnapshotAndTicks) => Some((serial, None)),
            _ => None,
        }
    }
}
