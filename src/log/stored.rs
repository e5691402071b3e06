//! A state as saves and keyframes keep it: the game's own snapshot, and beside it the same state
//! with the names of its fields, which a later version of the game can read.

use std::io::Read;
use std::sync::Arc;

use crate::codec::frames::{self, Frames};
use crate::codec::inspect::Inspector;
use crate::codec::named::Named;
use crate::codec::{self, CodecError, FileError, Lint};
use crate::game::{Checksum, Simulation, Snapshot};
use crate::limits::MAX_SNAPSHOT_BYTES;

/// The kinds of the frame that follows a snapshot's, from version 2 of both formats on.
const UNNAMED: u8 = 16;
const NAMED: u8 = 17;
const NAMED_AND_CHECKED: u8 = 18;

/// A snapshot that the game has just taken.
pub(crate) struct GameSnapshot {
    pub state: StateToStore,
    pub checksum: Checksum,
}

impl GameSnapshot {
    pub fn parts(&self) -> (&Arc<Vec<u8>>, Checksum) {
        (&self.state.snapshot, self.checksum)
    }
}

/// A snapshot on its way into a file. The slow part of that can be done on any thread.
#[derive(Clone)]
pub(crate) struct StateToStore {
    pub snapshot: Arc<Vec<u8>>,
    /// What the game's thread has made of it: an error if it will not load, and for a game with no
    /// inspector the state with its names.
    pub named: Result<Option<Arc<Vec<u8>>>, CodecError>,
}

impl StateToStore {
    /// For a snapshot of a state that the game may no longer be in.
    pub fn of(snapshot: &Arc<Vec<u8>>) -> Self {
        Self { snapshot: Arc::clone(snapshot), named: Ok(None) }
    }

    /// For the present state of a game whose snapshots are the encoding of its serde view.
    pub fn with_names(self, game: &impl Simulation) -> Self {
        // An inspector lets another thread add the names.
        let name = || codec::named::encode(&game.state()).ok().map(Arc::new);
        let name = |()| game.inspector().map_or_else(name, |_| None);
        Self { named: Lint::Readable.check(&game.state()).map(name), ..self }
    }

    pub fn size(&self) -> usize {
        self.snapshot.len() + self.named.iter().flatten().map(|named| named.len()).sum::<usize>()
    }

    /// Fails if the state would not load.
    pub fn prepare(&self, inspector: Option<Inspector>) -> Result<StoredState, CodecError> {
        let named = match (self.named.clone()?, inspector) {
            (_, Some(inspector)) => inspector.name(&self.snapshot)?,
            (named, None) => named.map(|bytes| Named { bytes, is_checked: false }),
        };
        let named = named.filter(|named| named.bytes.len() <= MAX_SNAPSHOT_BYTES);
        Ok(StoredState { snapshot: Arc::clone(&self.snapshot), named })
    }
}

#[derive(Clone)]
pub(crate) struct StoredState {
    snapshot: Arc<Vec<u8>>,
    named: Option<Named>,
}

impl StoredState {
    /// `kind` is that of the snapshot's frame.
    pub fn write(&self, kind: u8, out: &mut Vec<u8>) {
        frames::put_packed(kind, &self.snapshot, out);
        match &self.named {
            None => frames::put(UNNAMED, &[], out),
            Some(Named { bytes, is_checked }) => {
                let kind = if *is_checked { NAMED_AND_CHECKED } else { NAMED };
                frames::put_packed(kind, bytes, out)
            }
        }
    }

    pub fn read(kind: u8, frames: &mut Frames<impl Read>) -> Result<Self, FileError> {
        let snapshot = Arc::new(frames.expect(kind)?.unpacked()?);
        let Some(frame) = Self::named_frame(frames)? else {
            return Ok(Self { snapshot, named: None });
        };
        let (bytes, is_checked) = (frame.unpacked()?.into(), frame.head.kind == NAMED_AND_CHECKED);
        Ok(Self { snapshot, named: Some(Named { bytes, is_checked }) })
    }

    /// Fails as [`read`](Self::read) would on a damaged file, and inflates nothing.
    pub fn skip(kind: u8, frames: &mut Frames<impl Read>) -> Result<(), FileError> {
        frames.expect(kind)?.check_packed()?;
        Self::named_frame(frames)?.map_or(Ok(()), |frame| frame.check_packed())
    }

    fn named_frame(frames: &mut Frames<impl Read>) -> Result<Option<frames::Frame>, FileError> {
        if frames.version() == 1 {
            return Ok(None);
        }
        let head = frames.head()?;
        match head.kind {
            UNNAMED => frames.body(head).map(|_| None),
            NAMED | NAMED_AND_CHECKED => frames.body(head).map(Some),
            _ => Err(head.damaged()),
        }
    }

    /// Whether reading by name is known to give back the very state that was stored.
    pub fn is_checked(&self) -> bool {
        self.named.as_ref().is_some_and(|named| named.is_checked)
    }

    pub fn as_snapshot<'a>(&'a self, game_version: &'a str, by_name: bool) -> Snapshot<'a> {
        let named = self.named.as_ref().map(|named| &named.bytes[..]);
        Snapshot::new(&self.snapshot, game_version).with_names(named, by_name)
    }
}
