//! A view of any serde value that can be read without its type, and the differences between two.
//!
//! `capture` writes a value in the format of `token`, `read` checks and walks it, `diff` compares
//! two, and `show`, `scale` and `outline` put values into words.

mod capture;
mod diff;
mod field;
mod inspector;
mod outline;
mod read;
mod scale;
mod show;
#[cfg(test)]
mod tests;
mod token;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use diff::Difference;
pub(crate) use diff::differences;
pub use field::Field;
pub use inspector::Inspector;
pub(crate) use outline::Outline;

use crate::codec::{self, CodecError};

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
