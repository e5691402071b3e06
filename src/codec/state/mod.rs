//! The bytes of a game's state, which checksums hash and snapshots hold. Files keep them, so they
//! never change.
//!
//! | Value | Bytes |
//! |---|---|
//! | a number | its full width, little-endian; a `usize` is a `u64` |
//! | a `bool`, an `Option` | 0 or 1, and then the content of a `Some` |
//! | a `char` | UTF-8 |
//! | a string, bytes, a sequence, a map | the length as a `u64`, and then the items |
//! | an enum | the variant's index as a `u32`, and then its fields |
//! | a struct, a tuple | the fields in order, with nothing between them |

mod read;
mod write;

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::{DeserializeOwned, DeserializeSeed};

use super::bounded::Budget;
use super::{CodecError, Lint};

/// Too few bytes to be worth giving back.
const SMALL_BYTES: usize = 4096;

/// Appends the state. It takes one pass if `out` has room from an earlier state, and otherwise two.
pub(crate) fn encode(state: &impl Serialize, out: &mut Vec<u8>) -> Result<(), CodecError> {
    let start = out.len();
    loop {
        out.resize(out.capacity(), 0);
        let Some(size) = write::write(state, &mut out[start..]) else {
            out.truncate(start);
            // The writer does not say why, or where in the value.
            Lint::Readable.check(state)?;
            return Err(CodecError::Encode("its `Serialize` failed".into()));
        };
        let (end, has_fitted) = (start + size, start + size <= out.len());
        out.truncate(if has_fitted { end } else { start });
        // All of the room is cleared each time, so there is to be a little and no more.
        if !has_fitted {
            out.reserve_exact(size + size / 8);
            continue;
        } else if end + SMALL_BYTES < out.capacity() / 2 {
            out.shrink_to(end + end / 8);
        }
        return Ok(());
    }
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, CodecError> {
    decode_seed(PhantomData, bytes)
}

pub(crate) fn decode_seed<'de, S: DeserializeSeed<'de>>(
    seed: S,
    bytes: &'de [u8],
) -> Result<S::Value, CodecError> {
    let (budget, mut reader) = (Budget::for_input(bytes.len()), read::Reader(bytes));
    let state = budget.wrap(seed).deserialize(&mut reader);
    let state = state.map_err(|error| CodecError::Decode(budget.locate(error.to_string())))?;
    super::expect_end(reader.0.len()).map(|()| state)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::net::Ipv4Addr;

    use serde::Deserialize;

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Marker;
    #[derive(Serialize, Deserialize)]
    struct Wrapper(u8);
    #[derive(Serialize, Deserialize)]
    struct Pair(u8, i8);
    #[derive(Serialize, Deserialize)]
    struct Named {
        first: bool,
        second: char,
    }
    #[derive(Serialize, Deserialize)]
    enum Choice {
        Bare,
        One(u16),
        Two(u8, u8),
        Named { value: i16 },
    }

    #[test]
    fn every_kind_of_value_has_the_bytes_that_stored_files_have_and_reads_back() {
        let numbers = (
            1u8,
            0x102u16,
            3u32,
            4u64,
            5u128 << 100,
            -1i8,
            -2i16,
            -3i32,
            -4i64,
            -5i128,
            1.5f32,
            -0.25f64,
            7usize,
        );
        let structs = ((), Marker, Wrapper(1), Pair(2, -3), Named { first: true, second: '🏹' });
        let choices =
            [Choice::Bare, Choice::One(1), Choice::Two(2, 3), Choice::Named { value: -4 }];
        let lists = (
            "é".to_owned(),
            serde_bytes::ByteBuf::from(*b"ab"),
            vec![None, Some('a')],
            BTreeMap::from([(1u8, "x".to_owned())]),
        );
        // An address is text only in a format for people.
        let value = (numbers, structs, choices, lists, Ipv4Addr::LOCALHOST);
        // Version 1 of the file formats was written by bincode, with this configuration.
        let expected = bincode::serde::encode_to_vec(&value, bincode::config::legacy()).unwrap();
        let mut out = vec![0; expected.len()];
        assert_eq!((write::write(&value, &mut out), &out), (Some(expected.len()), &expected));
        for room in 0..expected.len() {
            let mut out = Vec::with_capacity(room);
            assert_eq!(encode(&value, &mut out).map(|()| &out), Ok(&expected));
            assert!(read_back(&value, &expected[..room]).is_err());
        }
        assert_eq!(read_back(&value, &expected), Ok(expected));
    }

    fn read_back<T: Serialize + DeserializeOwned>(
        _: &T,
        bytes: &[u8],
    ) -> Result<Vec<u8>, CodecError> {
        let mut again = Vec::new();
        encode(&decode::<T>(bytes)?, &mut again).map(|()| again)
    }

    #[test]
    fn a_byte_that_no_value_has_is_an_error() {
        assert!(decode::<bool>(&[2]).is_err());
        assert!(decode::<Option<()>>(&[2]).is_err());
        assert!(decode::<char>(&[0xff, 0, 0, 0]).is_err());
        assert!(decode::<Choice>(&[4, 0, 0, 0]).is_err());
        assert!(decode::<String>(&[1, 0, 0, 0, 0, 0, 0, 0, 0xff]).is_err());
    }
}
