//! A state with the names of its fields and variants, as MessagePack, for files that a later
//! version of the game may have to read.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeSeed;

use super::CodecError;
use super::bounded::Budget;
use crate::limits::MAX_NESTING;
use crate::text::printable_within;

/// A file can put any name into an error.
const MAX_ERROR_BYTES: usize = 512;

#[derive(Clone)]
pub(crate) struct Named {
    pub bytes: Arc<Vec<u8>>,
    /// Reading these bytes has been seen to give the same state.
    pub is_checked: bool,
}

pub(crate) fn encode(state: &impl Serialize) -> Result<Vec<u8>, CodecError> {
    rmp_serde::to_vec_named(state).map_err(|error| CodecError::Encode(error.to_string()))
}

pub(crate) fn decode<'de, S: DeserializeSeed<'de>>(
    seed: S,
    bytes: &'de [u8],
) -> Result<S::Value, CodecError> {
    let mut source = rmp_serde::Deserializer::from_read_ref(bytes);
    // This bounds the fields that are skipped, which the budget does not see.
    source.set_max_depth(2 * MAX_NESTING);
    let (budget, mut track) = (Budget::for_input(bytes.len()), serde_path_to_error::Track::new());
    let tracked = serde_path_to_error::Deserializer::new(&mut source, &mut track);
    budget.wrap(seed).deserialize(tracked).map_err(|error| {
        let text = match track.path() {
            path if path.iter().len() == 0 => error.to_string(),
            path => format!("at `{path}`: {error}"),
        };
        CodecError::Decode(printable_within(&text, MAX_ERROR_BYTES))
    })
}
