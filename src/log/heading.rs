//! The first frame of a replay or a save. It is of one kind if any member had an identity, and of
//! another if none did.

use std::io::Read;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::FileError;
use crate::codec::frames::{self, Frames, Head};
use crate::identity::IdentityKey;
use crate::ids::PeerId;

const PLAIN: u8 = 1;
const WITH_IDENTITIES: u8 = 19;

type Identities = Vec<(PeerId, IdentityKey)>;

pub fn write(heading: &impl Serialize, identities: &Identities, out: &mut Vec<u8>) {
    if identities.is_empty() {
        frames::put_value(PLAIN, heading, out);
    } else {
        frames::put_value(WITH_IDENTITIES, &(heading, identities), out);
    }
}

pub fn read<T: DeserializeOwned>(
    frames: &mut Frames<impl Read>,
) -> Result<(T, Identities, Head), FileError> {
    let head = frames.head()?;
    let (heading, identities) = match head.kind {
        PLAIN => (frames.body(head)?.value()?, Vec::new()),
        WITH_IDENTITIES => frames.body(head)?.value()?,
        _ => return Err(head.damaged()),
    };
    Ok((heading, identities, head))
}
