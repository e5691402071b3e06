//! What a sync test found, and what to do about it.

use std::error::Error;
use std::fmt;

use crate::codec::CodecError;
use crate::codec::inspect::Difference;
use crate::game::GameError;
use crate::ids::TickNumber;

/// Why a [`SyncTest`](crate::SyncTest) failed.
///
/// `Debug` gives the same report as `Display`, so that `unwrap` in a test prints the advice.
#[non_exhaustive]
pub enum SyncError {
    /// Two copies of the game differ.
    #[non_exhaustive]
    Diverged {
        /// The first tick after which they were seen to differ. At 0, no tick has run.
        tick: TickNumber,
        /// Which copies differ, and so where to look.
        cause: SyncCause,
        /// The first few fields, with an untouched copy as `here`. There are none if only the
        /// game's own checksum or snapshot differs.
        differences: Vec<Difference>,
        /// Whether more fields differ.
        more: bool,
    },
    /// A command does not survive encoding and decoding.
    #[non_exhaustive]
    Command {
        /// The tick that it was for.
        tick: TickNumber,
        /// Why.
        source: CodecError,
    },
    /// The game's step failed.
    #[non_exhaustive]
    Step {
        /// The tick that it was running.
        tick: TickNumber,
        /// The game's error.
        source: GameError,
    },
    /// The state could not be serialised or saved.
    #[non_exhaustive]
    Save {
        /// The last tick that ran.
        tick: TickNumber,
        /// Why.
        source: GameError,
    },
    /// The game could not restore its own snapshot.
    #[non_exhaustive]
    Restore {
        /// The last tick that ran.
        tick: TickNumber,
        /// The game's error.
        source: GameError,
    },
}

/// The likely cause of a difference, judged by which copies have it. It shows as advice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SyncCause {
    /// Two untouched copies hold the same entries in another order, as a `HashMap` does.
    HashOrder,
    /// Two untouched copies differ: the game depends on hash order, a clock, randomness or a global.
    Unrepeatable,
    /// Only the copy that ran later differs: the game reads a clock, a global or the tick's mode.
    Timing,
    /// Only the restored copy differs, after a step: the rules read state that is not saved, such as a
    /// cache, or the order of an arena's free slots.
    HiddenState,
    /// The state differs right after a restore.
    LossyRestore,
}

impl fmt::Display for SyncCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HashOrder => {
                "Two untouched copies hold the same entries in another order. A HashMap or HashSet \
                 is likely in the state, or the rules iterate one: use a BTreeMap or BTreeSet."
            }
            Self::Unrepeatable => {
                "Two untouched copies differ. The game likely iterates a HashMap or HashSet, or \
                 reads the clock, unseeded randomness, an address or a global."
            }
            Self::Timing => {
                "Copies that ran side by side agree, and one that ran later differs. The game \
                 likely reads the clock, a global or Tick::mode: count ticks to measure time."
            }
            Self::HiddenState => {
                "Only the copy that was saved and restored differs. The rules likely read state \
                 outside the serde view, such as a #[serde(skip)] cache: save it, or rebuild it \
                 exactly on restore. In an ECS, a restore can also change the order of a query, \
                 and in an arena such as a slotmap, the order in which free slots are used again."
            }
            Self::LossyRestore => {
                "The state differs right after a restore. The snapshot leaves something out, or \
                 restoring changes a value or the order of a collection."
            }
        })
    }
}

impl fmt::Display for SyncError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Diverged { tick, cause, differences, more } => {
                writeln!(f, "the game diverged at tick {tick}:")?;
                for difference in differences {
                    writeln!(f, "  {difference}")?;
                }
                if *more {
                    writeln!(f, "  and more")?;
                } else if differences.is_empty() {
                    writeln!(
                        f,
                        "  no field differs, but the game's own checksum or snapshot does"
                    )?;
                }
                cause.fmt(f)
            }
            Self::Command { tick, source } => {
                write!(f, "a command for tick {tick} cannot be sent: {source}")
            }
            Self::Step { tick, source } => write!(f, "the game failed in tick {tick}: {source}"),
            Self::Save { tick, source } => {
                write!(f, "the state at tick {tick} cannot be saved: {source}")
            }
            Self::Restore { tick, source } => {
                write!(f, "the state at tick {tick} cannot be restored: {source}")
            }
        }
    }
}

impl fmt::Debug for SyncError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for SyncError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Diverged { .. } => None,
            Self::Command { source, .. } => Some(source),
            Self::Step { source, .. }
            | Self::Save { source, .. }
            | Self::Restore { source, .. } => Some(source.as_ref()),
        }
    }
}
