//! A ggrs message with its fields in view. ggrs keeps them private, but they can be read through
//! serde, so these types have to encode exactly as ggrs's do.

use ggrs::Frame;
use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use crate::codec::{self, CodecError};

#[derive(Serialize, Deserialize)]
pub struct Message {
    magic: u16,
    pub body: Body,
}

#[derive(Serialize, Deserialize)]
pub enum Body {
    SyncRequest(u32),
    SyncReply(u32),
    Input(Input),
    InputAck(Frame),
    QualityReport { frame_advantage: i16, ping_ms: u128 },
    QualityReply { ping_ms: u128 },
    ChecksumReport { checksum: u128, frame: Frame },
    KeepAlive,
}

#[derive(Serialize, Deserialize)]
pub struct Input {
    /// By handle.
    pub players: Vec<Status>,
    pub disconnect_requested: bool,
    pub start_frame: Frame,
    pub ack_frame: Frame,
    #[serde(with = "serde_bytes")]
    pub packed: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub disconnected: bool,
    pub last_frame: Frame,
}

impl Message {
    pub fn from_ggrs(message: &ggrs::Message) -> Result<Self, CodecError> {
        codec::decode(&codec::encode(message)?)
    }

    pub fn to_ggrs(&self) -> Result<ggrs::Message, CodecError> {
        codec::decode(&codec::encode(self)?)
    }

    /// Leaves out the newest quarter of the inputs, unless that would leave none.
    pub fn shorten(&mut self) -> bool {
        let Body::Input(Input { packed, .. }) = &mut self.body else { return false };
        let shorter = Inputs::unpack(packed).and_then(|all| all.pack_first(all.count() * 3 / 4));
        shorter.map(|shorter| *packed = shorter).is_some()
    }
}
