//! A value of the game's own type, carried by layers that do not know the type.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::CodecError;
use crate::limits::MAX_PAYLOAD_BYTES;

/// An encoded value of any serde type: the settings of a match or a seat, a joiner's
/// credentials, or a message. The default is empty, and decodes as `()`.
///
/// ```
/// let settings = quickmarch::Payload::new(&("Black Forest", 200u16))?;
/// let (map, population): (String, u16) = settings.decode()?;
/// assert_eq!((map.as_str(), population), ("Black Forest", 200));
/// # Ok::<(), quickmarch::CodecError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "ByteBuf")]
pub struct Payload(#[serde(serialize_with = "serde_bytes::serialize")] Vec<u8>);

impl Payload {
    /// Encodes a value of at most [`MAX_PAYLOAD_BYTES`].
    pub fn new(value: &impl Serialize) -> Result<Self, CodecError> {
        ByteBuf::from(super::encode(value)?).try_into()
    }

    /// Decodes the value as exactly the type that it was made from. The bytes do not say which that
    /// was, and another may decode to a wrong value: `200i32` reads as `400u32`. So give each use a
    /// struct of its own, and never encode a bare literal.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, CodecError> {
        super::decode(&self.0)
    }

    pub(crate) fn size(&self) -> usize {
        self.0.len()
    }

    #[cfg(any(feature = "server", feature = "rooms"))]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether nothing was set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// It shows only its size, as it may hold credentials or a private message.
impl std::fmt::Debug for Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Payload({} bytes)", self.0.len())
    }
}

#[doc(hidden)]
impl TryFrom<ByteBuf> for Payload {
    type Error = CodecError;

    fn try_from(bytes: ByteBuf) -> Result<Self, CodecError> {
        match bytes.len() {
            ..=MAX_PAYLOAD_BYTES => Ok(Self(bytes.into_vec())),
            size => Err(CodecError::TooLarge { size, limit: MAX_PAYLOAD_BYTES }),
        }
    }
}
