//! A view of any serde value that can be read without its type, and the differences between two.
//!
//! `capture` writes a value in the format of `token`, `read` checks and walks it, `diff` compares
//! two, and `show` and `scale` put values into words.

mod capture;
mod diff;
mod read;
mod scale;
mod show;
#[cfg(test)]
mod tests;
mod token;

use serde::{Deserialize, Serialize};

pub use diff::Difference;
pub(crate) use diff::differences;

use crate::codec::CodecError;

/// A value with the names of its fields and variants. It holds all that a checksum hashes.
///
/// Its bytes also hold hints for display, which depend on the compiler. So peers must never hash
/// or compare those bytes: [`differences`] is the only test of equality.
///
/// Decoding one only copies it. It is checked whenever it is read.
#[derive(Clone, Debug, Serialize, Deserialize)]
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

    /// A hash that is blind to the order within maps and sequences. It holds for one process only.
    pub fn fingerprint(&self) -> Result<u64, CodecError> {
        Ok(read::Checked::new(self)?.root().fingerprint())
    }
}
