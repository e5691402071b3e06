//! Who a player is from one session to the next, and how a peer signs.

mod signer;

use std::fmt;
use std::str::FromStr;

use ed25519_dalek::{SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
pub(crate) use signer::{Signature, Signer, sign};

use crate::net::ParseKeyError;

const PREFIX: &str = "quickmarch-identity-1:";

/// A player's lasting Ed25519 key. The game stores it, and gives it to
/// [`Config::identity`](crate::Config::identity). Whoever has it can play as that player.
///
/// ```no_run
/// let identity = quickmarch::Identity::read_or_create("player.identity")?;
/// println!("The ladder knows you as {}", identity.key());
/// let config = quickmarch::Config::new("archers", "1.4").identity(identity);
/// # Ok::<(), quickmarch::IdentityError>(())
/// ```
#[derive(Clone)]
pub struct Identity(Box<SigningKey>);

/// The public half of an [`Identity`]. As text it is 64 hex digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IdentityKey([u8; 32]);

/// Why there is no [`Identity`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum IdentityError {
    /// It is some other text or file.
    #[error("this is not an identity")]
    Foreign,
    /// It was altered or cut short.
    #[error("the identity is damaged")]
    Damaged,
    /// The system could not read or write the file, or has no random numbers.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Identity {
    /// A new one, from the operating system's random numbers.
    pub fn generate() -> Result<Self, IdentityError> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(|error| std::io::Error::other(error.to_string()))?;
        Ok(Self::from_secret(secret))
    }

    /// The one with this Ed25519 secret key, which must be random.
    pub fn from_secret(secret: [u8; 32]) -> Self {
        Self(Box::new(SigningKey::from_bytes(&secret)))
    }

    /// What others know this player by.
    pub fn key(&self) -> IdentityKey {
        IdentityKey(self.0.verifying_key().to_bytes())
    }

    /// One line that holds the secret, and that [`str::parse`] reads back.
    pub fn to_secret_text(&self) -> String {
        format!("{PREFIX}{}", hex::encode(self.0.to_keypair_bytes()))
    }

    /// Reads the file, or if there is none makes a new identity there, which only its owner can
    /// read. It never replaces a file.
    #[cfg(not(target_family = "wasm"))]
    pub fn read_or_create(path: impl AsRef<std::path::Path>) -> Result<Self, IdentityError> {
        use std::io::{ErrorKind, Read};
        /// Room for whatever an editor adds.
        const LONGEST_FILE: u64 = 1024;
        let path = path.as_ref();
        if !path.try_exists()? {
            let text = Self::generate()?.to_secret_text() + "\n";
            match crate::codec::atomic::create_private(path, text.as_bytes()) {
                // Another process was quicker.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => created?,
            }
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(LONGEST_FILE).read_to_end(&mut bytes)?;
        String::from_utf8_lossy(&bytes).parse()
    }
}

impl FromStr for Identity {
    type Err = IdentityError;

    fn from_str(text: &str) -> Result<Self, IdentityError> {
        // All else is an editor's: a byte order mark, line breaks, or the zeros of UTF-16.
        let text: String = text.chars().filter(char::is_ascii_graphic).collect();
        let digits = text.strip_prefix(PREFIX).ok_or(IdentityError::Foreign)?;
        let mut bytes = [0; 64];
        hex::decode_to_slice(digits, &mut bytes).map_err(|_| IdentityError::Damaged)?;
        let key = SigningKey::from_keypair_bytes(&bytes).map_err(|_| IdentityError::Damaged)?;
        Ok(Self(Box::new(key)))
    }
}

/// It shows only the public half.
impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Identity").field(&self.key()).finish()
    }
}

impl IdentityKey {
    /// The Ed25519 public key.
    pub fn to_bytes(self) -> [u8; 32] {
        self.0
    }

    fn has_signed(self, message: &[u8], signature: Signature) -> bool {
        VerifyingKey::from_bytes(&self.0)
            .is_ok_and(|key| key.verify_strict(message, &signature.into()).is_ok())
    }
}

impl FromStr for IdentityKey {
    type Err = ParseKeyError;

    fn from_str(text: &str) -> Result<Self, ParseKeyError> {
        text.parse().map(|key: crate::net::PublicKey| Self(key.to_bytes()))
    }
}

impl fmt::Display for IdentityKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for IdentityKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// As its text in a format that people read.
impl Serialize for IdentityKey {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for IdentityKey {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
        } else {
            Deserialize::deserialize(deserializer).map(Self)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_made_once_and_read_however_an_editor_has_saved_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("id");
        let key = Identity::read_or_create(&path).unwrap().key();
        let text = std::fs::read_to_string(&path).unwrap();
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.clone().into_bytes(), marked.into_bytes(), utf16] {
            std::fs::write(&path, bytes).unwrap();
            assert_eq!(Identity::read_or_create(&path).unwrap().key(), key);
        }
    }

    #[test]
    fn a_damaged_or_foreign_file_is_refused_and_kept() {
        let folder = tempfile::tempdir().unwrap();
        let (path, text) =
            (folder.path().join("id"), Identity::from_secret([0x11; 32]).to_secret_text());
        for (content, problem) in [
            (text.replacen("11", "12", 1), "damaged"),
            (text[..100].into(), "damaged"),
            (String::new(), "not an identity"),
        ] {
            std::fs::write(&path, &content).unwrap();
            assert!(Identity::read_or_create(&path).unwrap_err().to_string().contains(problem));
            assert_eq!(std::fs::read_to_string(&path).unwrap(), content);
        }
        assert!(!format!("{:?}", Identity::from_secret([0x11; 32])).contains("1111"));
    }
}
