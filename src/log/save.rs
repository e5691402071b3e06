//! A match stopped on one tick, from which a new lobby can go on.

use std::io::Read;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{StoredState, heading};
use crate::codec::FileError;
use crate::codec::frames::Format;
use crate::game::Snapshot;
use crate::ids::{SeatSet, TickNumber};
use crate::lobby::{MatchSetup, SavedMatch, SharedFile, StoredSetup};

const FORMAT: Format = Format { magic: *b"QMSV", version: 2, name: "saved match" };
const STATE: u8 = 2;

/// A change to this, or to a type in it, needs a new version of the format.
#[derive(Serialize, Deserialize)]
struct Heading {
    stored: StoredSetup,
    tick: TickNumber,
    played: SeatSet,
}

/// A match as it was after one tick on which the players agreed.
///
/// Every player gets one after [`Session::save`](crate::Session::save), and any of them can
/// [resume](crate::Config::resume) it.
///
/// ```no_run
/// use quickmarch::{Config, Save};
///
/// let save = Save::read(std::fs::File::open("campaign.save")?)?;
/// let session = quickmarch::host::<u8>(":7000", Config::new("archers", "1.4").resume(save))?;
/// # Ok::<(), quickmarch::GameError>(())
/// ```
#[derive(Clone)]
pub struct Save {
    setup: Arc<MatchSetup>,
    tick: TickNumber,
    played: SeatSet,
    state: StoredState,
}

impl Save {
    pub(crate) fn new(
        setup: &MatchSetup,
        tick: TickNumber,
        played: SeatSet,
        state: StoredState,
    ) -> Self {
        Self { setup: Arc::new(setup.clone()), tick, played, state }
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote, in this release or an earlier one.
    pub fn read(source: impl Read) -> Result<Self, FileError> {
        let mut frames = FORMAT.open(source)?;
        let (Heading { mut stored, tick, played }, identities, head) = heading::read(&mut frames)?;
        stored.identities = identities;
        let host = stored.host;
        let setup = stored.into_setup(host).filter(|_| tick <= SavedMatch::LAST_TICK);
        let setup = setup.ok_or(head.damaged())?;
        let state = StoredState::read(STATE, &mut frames)?;
        frames.expect_end().map(|()| Self { setup: Arc::new(setup), tick, played, state })
    }

    /// The file, which is the same for every player. This compresses the state, so for a large one
    /// call it on another thread.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = FORMAT.preamble();
        let (stored, tick, played) = (StoredSetup::of(&self.setup), self.tick, self.played);
        let identities = stored.identities.clone();
        heading::write(&Heading { stored, tick, played }, &identities, &mut bytes);
        self.state.write(STATE, &mut bytes);
        bytes
    }

    /// Writes the file, so that a crash or a full disk leaves whatever was there before.
    #[cfg(not(target_family = "wasm"))]
    pub fn write(&self, path: impl AsRef<std::path::Path>) -> std::io::Result<()> {
        use crate::codec::atomic::{Readers, write_file};
        write_file(path.as_ref(), &self.to_bytes(), Readers::AsUsual)
    }

    /// The name of the game.
    pub fn game(&self) -> &str {
        self.setup.start.build.game.as_str()
    }

    /// The last tick that had run. A resumed match counts on from it.
    pub fn tick(&self) -> TickNumber {
        self.tick
    }

    /// The seed, players and settings with which the match began.
    pub fn setup(&self) -> &MatchSetup {
        &self.setup
    }

    /// The state, with the version of the game that wrote it.
    pub fn snapshot(&self) -> Snapshot<'_> {
        self.state.as_snapshot(self.game_version(), true)
    }

    fn game_version(&self) -> &str {
        self.setup.start.build.version.as_str()
    }

    /// The state for this version of the game. Only the version that wrote it is sure to have its
    /// fields in the same order.
    pub(crate) fn snapshot_for(&self, reader: &str) -> Snapshot<'_> {
        let by_name = self.state.is_checked() || reader != self.game_version();
        self.state.as_snapshot(self.game_version(), by_name)
    }

    /// How a lobby lists it, and the file. There is none if that is too large to be shared.
    pub(crate) fn listing(&self) -> Option<(SavedMatch, Arc<Vec<u8>>)> {
        let bytes = self.to_bytes();
        let file = SharedFile::new("saved match", &bytes)?;
        Some((SavedMatch::new(file, &self.setup, self.tick, self.played), Arc::new(bytes)))
    }
}

impl std::fmt::Debug for Save {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Save")
            .field("game", &self.game())
            .field("tick", &self.tick)
            .finish_non_exhaustive()
    }
}
