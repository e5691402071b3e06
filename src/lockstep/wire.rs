//! The scheduler's way to the other players.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::entry::ParcelId;
use super::stream::Tail;
use crate::ids::{PeerId, PeerSet};
use crate::mesh::Line;
use crate::time::Moment;

/// What schedulers tell each other reliably.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Compressed orders, for the bulk lane.
    Parcel(ParcelId, #[serde(with = "serde_bytes")] Vec<u8>),
    ParcelHeld(ParcelId),
    /// The end of a leaver's stream, in case its last beats are lost.
    Farewell(Tail),
}

/// How the scheduler reaches the other players.
pub(crate) trait Wire {
    /// Sends a beat now. The next will follow within `interval`.
    fn beat(&mut self, to: PeerId, bytes: &[u8], interval: Duration);
    fn message(&mut self, to: PeerSet, message: &Message);
    /// Our line, if it has a limit.
    fn line(&self) -> Option<Line>;
    /// Whether bulk data is waiting for it.
    fn has_bulk(&self) -> bool;
    fn now(&self) -> Moment;
}
