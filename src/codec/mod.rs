//! Values to bytes and back, and views of their fields.
//!
//! | Encoding | For | Where |
//! |---|---|---|
//! | bincode, with variable-length integers | commands, payloads and the protocol's messages | here, and nowhere else |
//! | fixed-width integers, which are quicker to write | the game's state | [`state`] |
//! | MessagePack, which describes itself | a second copy of each state in a file | [`named`] |

#[cfg(not(target_family = "wasm"))]
pub(crate) mod atomic;
mod bounded;
pub(crate) mod frames;
pub(crate) mod inspect;
mod lint;
pub(crate) mod named;
mod path;
mod payload;
pub(crate) mod state;
pub(crate) mod wire;

use bincode::config;
use bincode::enc::write::Writer;
use bincode::error::{DecodeError, EncodeError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wire::Put;

pub use frames::FileError;
pub(crate) use lint::Lint;
pub use payload::Payload;

const CUT_SHORT: &str = "they end too soon";
const NOT_SELF_DESCRIBING: &str =
    "the format does not describe itself, so serde's `untagged`, `tag` and `flatten` do not work";
/// A second line of defence. The first is `bounded`, which lets no claimed length allocate.
const DECODE_LIMIT: usize = 1 << 30;

/// In LZ4's block format, a byte stands for at most this many.
const BEST_COMPRESSION: usize = 255;

/// A value could not be turned into bytes, or bytes into a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CodecError {
    /// The value's `Serialize` failed, or needs a self-describing format.
    #[error("the value cannot be encoded: {0}")]
    Encode(String),
    /// The bytes are not a value of the type asked for.
    #[error("the bytes do not decode as the expected type: {0}")]
    Decode(String),
    /// The encoded value is over its limit.
    #[error("the value takes {size} bytes, and the limit is {limit}")]
    TooLarge {
        /// The size of the encoded value.
        size: usize,
        /// The most that is allowed.
        limit: usize,
    },
}

pub(crate) fn encode(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>, CodecError> {
    let mut bytes = Vec::new();
    encode_into(value, &mut bytes).map(|()| bytes)
}

/// Encodes one of the protocol's own messages.
pub(crate) fn encode_message(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    append_message(message, &mut bytes);
    bytes
}

pub(crate) fn append_message(message: &impl Serialize, out: &mut impl Put) {
    encode_into(message, out)
        .expect("the protocol's types derive Serialize with no attribute that can fail")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, CodecError> {
    let budget = bounded::Budget::for_input(bytes.len());
    let config = config::standard().with_limit::<DECODE_LIMIT>();
    let (value, used) =
        bincode::serde::seed_decode_from_slice(budget.seed::<T>(), bytes, config)
            .map_err(|error| CodecError::Decode(budget.locate(explain(error, bytes))))?;
    expect_end(bytes.len() - used).map(|()| value)
}

/// Decodes one of the protocol's own messages, whose sender is at fault if that fails.
pub(crate) fn decode_message<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, wire::Malformed> {
    decode(bytes).map_err(|_| wire::Malformed)
}

pub(crate) fn compress(bytes: &[u8]) -> Vec<u8> {
    lz4_flex::block::compress_prepend_size(bytes)
}

/// What compressed bytes claim to inflate to, unless that is past `limit` or cannot be true.
fn inflated_size(bytes: &[u8], limit: usize) -> Result<(usize, &[u8]), CodecError> {
    match lz4_flex::block::uncompressed_size(bytes) {
        Ok((size, _)) if size > limit => Err(CodecError::TooLarge { size, limit }),
        Ok((size, block)) if size / BEST_COMPRESSION <= block.len() => Ok((size, block)),
        _ => Err(CodecError::Decode("the compressed bytes are cut short".into())),
    }
}

/// Refuses, before it allocates, anything that claims to inflate past `limit`.
pub(crate) fn decompress(bytes: &[u8], limit: usize) -> Result<Vec<u8>, CodecError> {
    let (size, block) = inflated_size(bytes, limit)?;
    lz4_flex::block::decompress(block, size).map_err(|error| CodecError::Decode(error.to_string()))
}

/// The hash behind every checksum. XXH3's output is fixed by its specification.
pub(crate) fn hash(seed: u64, bytes: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot_with_seed(seed, bytes)
}

fn encode_into(value: &(impl Serialize + ?Sized), out: &mut impl Put) -> Result<(), CodecError> {
    struct Append<'a, P>(&'a mut P);
    impl<P: Put> Writer for Append<'_, P> {
        #[inline]
        fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
            self.0.put(bytes);
            Ok(())
        }
    }

    // bincode does not say where in the value it has failed.
    bincode::serde::encode_into_writer(value, Append(out), config::standard()).map_err(|error| {
        Lint::Readable.check(value).err().unwrap_or_else(|| CodecError::Encode(error.to_string()))
    })
}

fn expect_end(left: usize) -> Result<(), CodecError> {
    match left {
        0 => Ok(()),
        extra => Err(CodecError::Decode(format!("{extra} bytes are left over"))),
    }
}

/// bincode's own words are the names of its variants.
fn explain(error: DecodeError, bytes: &[u8]) -> String {
    match error {
        DecodeError::Serde(_) => NOT_SELF_DESCRIBING.into(),
        DecodeError::UnexpectedEnd { .. } if bytes.is_empty() => {
            "there are none, as nothing was set".into()
        }
        DecodeError::UnexpectedEnd { .. } => CUT_SHORT.into(),
        DecodeError::OtherString(reason) => reason,
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Sample {
        Leaf,
        Nested(Box<Sample>),
        Pair(i16, usize),
        Record { name: String, items: Vec<u32>, index: BTreeMap<u8, Option<char>> },
    }

    fn record() -> Sample {
        let index = BTreeMap::from([(7, Some('x'))]);
        Sample::Record { name: "ab".into(), items: vec![1, 300], index }
    }

    #[test]
    fn the_compact_encoding_is_pinned() {
        let bytes = [3, 2, b'a', b'b', 2, 1, 251, 44, 1, 1, 7, 1, b'x'];
        assert_eq!(encode(&record()).unwrap(), bytes);
        assert_eq!(decode(&bytes), Ok(record()));
    }

    #[test]
    fn the_state_encoding_and_its_hash_are_pinned() {
        let mut bytes = Vec::new();
        state::encode(&Sample::Pair(-2, 5), &mut bytes).unwrap();
        assert_eq!(bytes, [2, 0, 0, 0, 254, 255, 5, 0, 0, 0, 0, 0, 0, 0]);
        assert_eq!(state::decode(&bytes), Ok(Sample::Pair(-2, 5)));
        // The value that xxHash publishes for an empty input.
        assert_eq!(hash(0, b""), 0x2d06_8005_38d3_94c2);
    }

    #[test]
    fn a_forged_length_is_an_error_for_every_kind_of_collection() {
        let forged = encode(&(u64::MAX >> 8)).unwrap();
        assert!(decode::<String>(&forged).is_err());
        assert!(decode::<serde_bytes::ByteBuf>(&forged).is_err());
        assert!(decode::<Vec<u64>>(&forged).is_err());
        // These items take no bytes, so the input never runs out.
        assert!(decode::<Vec<()>>(&forged).is_err());
        assert!(decode::<BTreeMap<(), ()>>(&forged).is_err());
    }

    #[test]
    fn deep_nesting_is_an_error_and_not_a_stack_overflow() {
        let nested = |depth| [vec![1; depth], vec![0]].concat();
        assert!(decode::<Sample>(&nested(100)).is_ok());
        let error = decode::<Sample>(&nested(1_000_000)).unwrap_err();
        assert!(error.to_string().contains("nested"), "{error}");
    }

    #[test]
    fn trailing_bytes_are_an_error() {
        assert!(decode::<u8>(&[1, 2]).is_err());
    }

    #[test]
    fn decompression_stops_at_the_limit() {
        let packed = compress(&[0; 5000]);
        assert_eq!(decompress(&packed, 5000), Ok(vec![0; 5000]));
        assert_eq!(
            decompress(&packed, 4999),
            Err(CodecError::TooLarge { size: 5000, limit: 4999 })
        );
    }
}
