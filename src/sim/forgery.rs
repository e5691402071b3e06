//! What a peer that breaks the protocol can send. This is for the project's own fuzzers and tests.

use crate::ids::PeerId;
use crate::link::{Lane, MAX_BEAT_BYTES};
use crate::mesh::{Mesh, Remote};
use crate::time::{Moment, millis};

/// The layer at which forged bytes are put in. All below it, encryption included, is as usual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Forgery {
    /// A whole packet's plaintext.
    Packet,
    Beat,
    /// A message with its topic.
    Message,
    BulkMessage,
}

impl Forgery {
    pub(super) fn send(self, now: Moment, to: PeerId, bytes: &[u8], mesh: &mut Mesh) {
        let short = &bytes[..bytes.len().min(MAX_BEAT_BYTES)];
        match self {
            Self::Packet => mesh.send_forged(now, to, short),
            Self::Beat => _ = mesh.send_beat(now, to, short, millis(10)),
            Self::Message => mesh.send(now, Remote::Member(to), Lane::Prompt, bytes.to_vec()),
            Self::BulkMessage => mesh.send(now, Remote::Member(to), Lane::Bulk, bytes.to_vec()),
        }
    }
}
