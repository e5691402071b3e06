//! What the lobby lists of a file that the host shares.

use blake2::{Blake2s256, Digest};
use serde::{Deserialize, Serialize};

use crate::limits::MAX_FILE_BYTES;
use crate::text::Text;

/// A file that the host shares, as the [lobby](crate::Lobby::files) lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedFile {
    name: Text,
    size: u64,
    hash: [u8; 32],
}

impl SharedFile {
    pub(crate) fn new(name: &str, bytes: &[u8]) -> Option<Self> {
        let (size, hash) = (bytes.len() as u64, Blake2s256::digest(bytes).into());
        let file = Self { name: name.into(), size, hash };
        (Text::fits(name) && file.is_sound()).then_some(file)
    }

    pub(crate) fn is_sound(&self) -> bool {
        let name = self.name();
        self.size <= MAX_FILE_BYTES as u64
            && !name.is_empty()
            && !name.starts_with('.')
            && !name.contains(['/', '\\', ':'])
    }

    /// Its name. That has no slash or colon and starts with no dot, so it stays inside a folder.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Its BLAKE2s hash, under which a game can cache it.
    pub fn hash(&self) -> [u8; 32] {
        self.hash
    }

    /// Whether a copy that the game has already is the same file.
    pub fn matches(&self, bytes: &[u8]) -> bool {
        Blake2s256::digest(bytes)[..] == self.hash
    }
}
