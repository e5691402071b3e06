//! The game's state as bytes, and as a checksum of those bytes.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeOwned, DeserializeSeed};
use serde::{Deserialize, Serialize};

use super::{GameError, Simulation};
use crate::codec::{self, CodecError, Lint};

/// A 64-bit digest of a game's state, the same on every platform. It shows as 16 hex digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Checksum(pub u64);

impl Checksum {
    /// The checksum that a session would compare with its peers for this state.
    pub fn of(game: &impl Simulation) -> Result<Self, GameError> {
        Self::using(game, &mut Vec::new())
    }

    /// Fails, with the field's path, if the value holds a `HashMap` or `HashSet` whose order differs between processes.
    pub fn check_order(value: &impl Serialize) -> Result<(), CodecError> {
        Lint::Comparable.check(value)
    }

    /// As [`of`](Self::of), with a buffer that saves an allocation on every tick. It is left with the
    /// snapshot, or empty if the game has a checksum of its own.
    pub(crate) fn using(game: &impl Simulation, buffer: &mut Vec<u8>) -> Result<Self, GameError> {
        buffer.clear();
        if let Some(own) = game.checksum() {
            return Ok(own);
        }
        game.snapshot(buffer)?;
        Ok(Self::of_snapshot(buffer))
    }

    pub(crate) fn of_snapshot(bytes: &[u8]) -> Self {
        Self(codec::hash(0, bytes))
    }
}

impl fmt::Debug for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Checksum({self})")
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// A stored state, with the version of the game that wrote it, so that a later one can migrate.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot<'a> {
    bytes: &'a [u8],
    game_version: &'a str,
    named: Option<&'a [u8]>,
    by_name: bool,
}

impl<'a> Snapshot<'a> {
    /// Wraps bytes that [`Simulation::snapshot`] wrote.
    pub fn new(bytes: &'a [u8], game_version: &'a str) -> Self {
        Self { bytes, game_version, named: None, by_name: false }
    }

    /// Unless it is to be read `by_name`, the names serve only if the bytes do not decode.
    pub(crate) fn with_names(self, named: Option<&'a [u8]>, by_name: bool) -> Self {
        Self { named, by_name, ..self }
    }

    /// The bytes, for a game that writes its own.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The version of the game that wrote the bytes.
    pub fn game_version(&self) -> &'a str {
        self.game_version
    }

    /// Decodes bytes that the default [`Simulation::snapshot`] wrote.
    ///
    /// The state of a [`Save`](crate::Save) is read by the names of its fields, so `T` may have them in
    /// another order, and may use `#[serde(default)]` and `#[serde(alias)]`. An error names the field.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, CodecError> {
        self.decode_as_stored(PhantomData)
    }

    /// As [`decode`](Self::decode), for a state whose types are known only at run time.
    pub fn decode_seed<S>(&self, seed: S) -> Result<S::Value, CodecError>
    where
        S: DeserializeSeed<'a, Value: Serialize> + Copy,
    {
        // By position if the layout is still the stored one, since the form with names cannot tell
        // `Some(None)` from `None`.
        let unchanged = self.named.filter(|_| self.by_name).and_then(|named| {
            let state = codec::state::decode_seed(seed, self.bytes).ok()?;
            (codec::named::encode(&state).ok()? == named).then_some(state)
        });
        unchanged.map_or_else(|| self.decode_as_stored(seed), Ok)
    }

    fn decode_as_stored<S: DeserializeSeed<'a> + Copy>(
        &self,
        seed: S,
    ) -> Result<S::Value, CodecError> {
        let by_position = || codec::state::decode_seed(seed, self.bytes);
        match self.named {
            None => by_position(),
            Some(named) if self.by_name => codec::named::decode(seed, named),
            Some(named) => by_position().or_else(|_| codec::named::decode(seed, named)),
        }
    }
}
