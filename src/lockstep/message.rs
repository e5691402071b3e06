//! What schedulers tell each other reliably, outside the input packets.

use serde::{Deserialize, Serialize};

use super::Member;
use super::entry::{Action, BulkId};
use super::stream::{Excerpt, Tail};
use crate::game::Speed;
use crate::ids::ClockTick;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Compressed orders.
    Bulk(BulkId, #[serde(with = "serde_bytes")] Vec<u8>),
    BulkHeld(BulkId),
    /// The end of a leaver's stream, in case its last input packets are lost.
    Leaving(Tail),
    /// From the referee of a star to a newcomer: the index of the first entry that it needs.
    StreamFrom(u64),
    /// To a proxy: the sender's actions, each with its number.
    Forward(Vec<(u64, Action)>),
    /// To a proxy: the sender cannot catch up with a match that is faster than this.
    Capacity(Speed),
    /// The sender is far behind, and needs nothing more from anybody to run this tick.
    Holds(ClockTick),
    /// The sender lacks this member's entries from this index on.
    Fetch(Member, u64),
    /// There is none if the sender does not have them.
    Fetched(Member, Option<Excerpt>),
}
