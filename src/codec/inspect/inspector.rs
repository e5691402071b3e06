//! Reading a game's snapshots on any thread.

use std::any::Any;
use std::marker::PhantomData;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use serde::Serialize;
use serde::de::{DeserializeOwned, DeserializeSeed};

use super::Dump;
use crate::codec::named::Named;
use crate::codec::{self, CodecError, state};

/// What is needed to decode a state, besides its type.
type Context = &'static (dyn Any + Sync + RefUnwindSafe);
type Reader<T> = fn(Context, &[u8]) -> Result<T, CodecError>;

/// Reads a game's snapshots without the game. See
/// [`Simulation::inspector`](crate::Simulation::inspector).
#[derive(Clone, Copy)]
pub struct Inspector {
    context: Context,
    read: Reader<Dump>,
    check: Reader<()>,
    name: Reader<Option<Named>>,
}

impl Inspector {
    /// For a game whose snapshots [decode](crate::Snapshot::decode) as `T`.
    pub fn of<T: Serialize + DeserializeOwned>() -> Self {
        Self {
            context: &(),
            read: |_, bytes| Dump::of(&state::decode::<T>(bytes)?),
            check: |_, bytes| state::decode::<T>(bytes).map(drop),
            name: |_, bytes| name(PhantomData::<T>, bytes),
        }
    }

    /// For a game whose snapshots [decode with this seed](crate::Snapshot::decode_seed).
    pub fn of_seed<S: Sync + RefUnwindSafe, T: Serialize>(seed: &'static S) -> Self
    where
        for<'de> &'static S: DeserializeSeed<'de, Value = T>,
    {
        fn seed_in<S>(context: &'static dyn Any) -> &'static S {
            context.downcast_ref().expect("the readers were made for this context")
        }
        Self {
            context: seed,
            read: |context, bytes| Dump::of(&state::decode_seed(seed_in::<S>(context), bytes)?),
            check: |context, bytes| state::decode_seed(seed_in::<S>(context), bytes).map(drop),
            name: |context, bytes| name(seed_in::<S>(context), bytes),
        }
    }

    /// The state with the names of its fields, if it can be read back from those. It fails if the
    /// snapshot does not decode.
    pub(crate) fn name(self, snapshot: &[u8]) -> Result<Option<Named>, CodecError> {
        (self.name)(self.context, snapshot)
    }

    pub(crate) fn read(self, bytes: &[u8]) -> Result<Dump, CodecError> {
        (self.read)(self.context, bytes)
    }

    /// As [`read`](Self::read), at a fraction of the cost.
    pub(crate) fn check(self, bytes: &[u8]) -> Result<(), CodecError> {
        (self.check)(self.context, bytes)
    }
}

impl std::fmt::Debug for Inspector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Inspector").finish_non_exhaustive()
    }
}

fn name<T: Serialize>(
    seed: impl for<'de> DeserializeSeed<'de, Value = T> + Copy,
    snapshot: &[u8],
) -> Result<Option<Named>, CodecError> {
    let Ok(bytes) = codec::named::encode(&state::decode_seed(seed, snapshot)?) else {
        return Ok(None);
    };
    let Ok(state) = codec::named::decode(seed, &bytes) else { return Ok(None) };
    // MessagePack cannot tell `Some(None)` from `None`.
    let mut again = Vec::with_capacity(snapshot.len());
    let is_checked = state::encode(&state, &mut again).is_ok() && again == snapshot;
    Ok(Some(Named { bytes: Arc::new(bytes), is_checked }))
}
