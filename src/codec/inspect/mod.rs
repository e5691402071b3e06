//! A view of any serde value that can be read without its type, and the differences between two.
//!
//! `capture` writes a value in the format of `token`, `read` checks and walks it, `diff` compares
//! two, and `show`, `scale` and `outline` put values into words.

mod capture;
mod diff;
mod outline;
mod read;
mod scale;
mod show;
#[cfg(test)]
mod tests;
mod token;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use diff::Difference;
pub(crate) use diff::differences;
pub(crate) use outline::Outline;

use crate::codec::named::Named;
use crate::codec::{self, CodecError};

/// Reads a game's snapshots without the game. See
/// [`Simulation::inspector`](crate::Simulation::inspector).
#[derive(Clone, Copy, Debug)]
pub struct Inspector {
    read: fn(&[u8]) -> Result<Dump, CodecError>,
    check: fn(&[u8]) -> Result<(), CodecError>,
    name: fn(&[u8]) -> Result<Option<Named>, CodecError>,
}

impl Inspector {
    /// For a game whose snapshots [decode](crate::Snapshot::decode) as `T`.
    pub fn of<T: Serialize + DeserializeOwned>() -> Self {
        Self {
            read: |bytes| Dump::of(&codec::state::decode::<T>(bytes)?),
            check: |bytes| codec::state::decode::<T>(bytes).map(drop),
            name: name::<T>,
        }
    }

    /// The state with the names of its fields, if it can be read back from those. It fails if the
    /// snapshot does not decode.
    pub(crate) fn name(self, snapshot: &[u8]) -> Result<Option<Named>, CodecError> {
        (self.name)(snapshot)
    }

    pub(crate) fn read(self, bytes: &[u8]) -> Result<Dump, CodecError> {
        (self.read)(bytes)
    }

    /// As [`read`](Self::read), at a fraction of the cost.
    pub(crate) fn check(self, bytes: &[u8]) -> Result<(), CodecError> {
        (self.check)(bytes)
    }
}

fn name<T: Serialize + DeserializeOwned>(snapshot: &[u8]) -> Result<Option<Named>, CodecError> {
    let Ok(bytes) = codec::named::encode(&codec::state::decode::<T>(snapshot)?) else {
        return Ok(None);
    };
    let Ok(state) = codec::named::decode::<T>(&bytes) else { return Ok(None) };
    // MessagePack cannot tell `Some(None)` from `None`.
    let mut again = Vec::with_capacity(snapshot.len());
    let is_checked = codec::state::encode(&state, &mut again).is_ok() && again == snapshot;
    Ok(Some(Named { bytes: Arc::new(bytes), is_checked }))
}

/// Reads an encoded command without its type.
pub(crate) type CommandReader = fn(&[u8]) -> Result<Dump, CodecError>;

pub(crate) fn read_command<C: Serialize + DeserializeOwned>(
    bytes: &[u8],
) -> Result<Dump, CodecError> {
    Dump::of(&codec::decode::<C>(bytes)?)
}

/// A value with the names of its fields and variants. It holds all that a checksum hashes.
///
/// Its bytes also hold hints for display, which depend on the compiler. So peers must never hash
/// or compare those bytes: [`differences`] is the only test of whether two states are equal.
///
/// Decoding one only copies it. It is checked whenever it is read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Dump {
    /// Each name once, with a NUL after it. A list of strings would take 24 bytes of memory for
    /// each byte of a forged input.
    names: String,
    #[serde(with = "serde_bytes")]
    tokens: Vec<u8>,
}

impl Dump {
    /// Fails if the value's `Serialize` does, or if it is nested too deep to be decoded.
    pub fn of(value: &impl Serialize) -> Result<Self, CodecError> {
        capture::capture(value)
    }

    /// About how many bytes it takes, in memory or encoded.
    pub fn size(&self) -> usize {
        self.names.len() + self.tokens.len()
    }

    /// Fails if it is not exactly one whole value.
    pub fn check(&self) -> Result<(), CodecError> {
        read::Checked::new(self).map(drop)
    }

    /// The value on one line, cut after about `limit` bytes.
    pub fn brief(&self, limit: usize) -> Result<String, CodecError> {
        Ok(show::within(read::Checked::new(self)?.root(), limit))
    }

    /// A hash that is blind to the order within maps and sequences. It holds for one process only.
    pub fn fingerprint(&self) -> Result<u64, CodecError> {
        Ok(read::Checked::new(self)?.root().fingerprint())
    }
}
