//! The replay format. A change to a type in here needs a new version.

use std::io::Read;

use serde::{Deserialize, Serialize};

use super::{StateToStore, heading};
use crate::codec::frames::{self, Format, Frames};
use crate::codec::inspect::Inspector;
use crate::codec::{CodecError, FileError, Payload};
use crate::game::{Checksum, RawTick};
use crate::ids::{PeerId, SeatSet, TickNumber};
use crate::lobby::{MatchSetup, StoredSetup};

pub const FORMAT: Format = Format { magic: *b"QMRP", version: 2, name: "replay" };

pub mod kind {
    /// Always followed by the frames of a stored state, of which the first is a `STATE`.
    pub const KEYFRAME: u8 = 2;
    pub const STATE: u8 = 3;
    pub const TICKS: u8 = 4;
    pub const NOTE: u8 = 5;
    pub const REPAIR: u8 = 6;
    pub const END: u8 = 7;
    /// All so far that comes after this tick is void.
    pub const VOID: u8 = 8;
    /// After a keyframe that ends a gap: the seats that are played, if not those of the start.
    pub const PLAYED: u8 = 9;
}

/// Of repairs, and of states that replace the game's, a file has at most this many each.
pub const MAX_BREAKS: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub stored: StoredSetup,
    pub recorded_by: PeerId,
    pub keyframe_ticks: u32,
    pub metadata: Payload,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Keyframe {
    pub tick: TickNumber,
    pub checksum: Checksum,
    pub reason: KeyframeReason,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyframeReason {
    /// The state that the ticks before have led to, for seeking.
    Interval,
    /// The match goes on from this state, and any later tick before it in the file is void.
    Splice {
        /// The recorder's own state had been wrong since this tick.
        wrong_since: Option<TickNumber>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Ticks {
    pub first: TickNumber,
    pub steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub input: Option<Box<RawTick>>,
    /// As bytes, which is one fewer than the compact encoding of a number.
    pub checksum: Option<[u8; 8]>,
}

impl Step {
    pub fn checksum(&self) -> Option<Checksum> {
        self.checksum.map(|bytes| Checksum(u64::from_le_bytes(bytes)))
    }
}

/// A peer that had desynced has been given the right state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Repair {
    /// The peer.
    pub peer: PeerId,
    /// The first tick on which it was wrong.
    pub since: TickNumber,
    /// The tick whose state it took. It runs the ticks after that one again.
    pub tick: TickNumber,
}

pub enum Record {
    Header(Box<Header>),
    Keyframe(Keyframe, StateToStore, Option<Inspector>),
    Played(SeatSet),
    Void(TickNumber),
    Ticks(Ticks),
    Note(TickNumber, Payload),
    Repair(Repair),
    End,
}

impl Record {
    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        let step =
            |step: &Step| size_of::<Step>() + step.input.as_ref().map_or(0, |input| input.size());
        size_of::<Self>()
            + match self {
                Self::Keyframe(_, state, _) => state.size(),
                Self::Ticks(ticks) => ticks.steps.iter().map(step).sum(),
                Self::Note(_, note) => note.size(),
                Self::Header(_) | Self::Played(_) | Self::Repair(_) | Self::Void(_) | Self::End => {
                    0
                }
            }
    }

    /// Fails, and writes nothing, if it is a keyframe that would not load.
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<(), CodecError> {
        match self {
            Self::Header(header) => {
                out.extend(FORMAT.preamble());
                heading::write(header, &header.stored.identities, out);
            }
            Self::Keyframe(keyframe, state, inspector) => {
                let state = state.prepare(*inspector)?;
                frames::put_value(kind::KEYFRAME, keyframe, out);
                state.write(kind::STATE, out);
            }
            Self::Played(seats) => frames::put_value(kind::PLAYED, seats, out),
            Self::Void(after) => frames::put_value(kind::VOID, after, out),
            Self::Ticks(ticks) => frames::put_value(kind::TICKS, ticks, out),
            Self::Note(tick, note) => frames::put_value(kind::NOTE, &(tick, note), out),
            Self::Repair(repair) => frames::put_value(kind::REPAIR, repair, out),
            Self::End => frames::put(kind::END, &[], out),
        }
        Ok(())
    }
}

/// What a replay says of its match before any state or tick.
#[derive(Clone, Debug)]
pub struct ReplayHeader {
    setup: MatchSetup,
    keyframe_ticks: u32,
    metadata: Payload,
}

impl ReplayHeader {
    /// Reads the start of a replay and no more, as for a list of them.
    pub fn read(source: impl Read) -> Result<Self, FileError> {
        Self::next_in(&mut FORMAT.open(source)?)
    }

    pub(super) fn next_in(frames: &mut Frames<impl Read>) -> Result<Self, FileError> {
        let (Header { mut stored, recorded_by, keyframe_ticks, metadata }, identities, head) =
            heading::read(frames)?;
        stored.identities = identities;
        let setup = stored.into_setup(recorded_by).ok_or(head.damaged())?;
        Ok(Self { setup, keyframe_ticks, metadata })
    }

    /// The name of the game.
    pub fn game(&self) -> &str {
        self.setup.start.build.game.as_str()
    }

    /// The version of the game. Only one with the same rules plays the replay.
    pub fn game_version(&self) -> &str {
        self.setup.start.build.version.as_str()
    }

    /// The seed, players and settings as the recording peer had them. Build the game from this, as
    /// for a live match.
    pub fn setup(&self) -> &MatchSetup {
        &self.setup
    }

    /// The ticks from one keyframe to the next, which is the most that a seek runs.
    pub fn keyframe_ticks(&self) -> u32 {
        self.keyframe_ticks
    }

    /// What the game [attached](crate::Recording::metadata).
    pub fn metadata(&self) -> &Payload {
        &self.metadata
    }
}
