//! What a peer that breaks the protocol can send. This is for the project's own fuzzers and tests.

use crate::ids::PeerId;
use crate::net::{Lane, MAX_INPUT_BYTES, Mesh, Remote};
use crate::time::{Moment, millis};

/// The layer at which forged bytes are put in. All below it, encryption included, is as usual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Forgery {
    /// A whole packet's plaintext.
    Packet,
    InputPacket,
    /// A message with its topic.
    Message,
    BulkMessage,
}

impl Forgery {
    pub(super) fn send(self, now: Moment, to: PeerId, bytes: &[u8], mesh: &mut Mesh) {
        let short = &bytes[..bytes.len().min(MAX_INPUT_BYTES)];
        match self {
            Self::Packet => mesh.send_forged(now, to, short),
            Self::InputPacket => mesh.send_input(now, to, short, millis(10)),
            Self::Message => mesh.send(now, Remote::Member(to), Lane::Prompt, bytes.into(), false),
            Self::BulkMessage => {
                mesh.send(now, Remote::Member(to), Lane::Bulk, bytes.into(), false)
            }
        }
    }
}
