//! What a follower and its source tell each other.

use serde::{Deserialize, Serialize};

use super::pieces::Piece;
use crate::game::{Checksum, Pace, RawTick};
use crate::ids::TickNumber;
use crate::lockstep;
use crate::membership::{Ending, Member, View};
use crate::verify;

/// Counts a follower's requests, so that what is still on its way for an old one can be ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Serial(pub u32);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    /// To the source: send what comes after this tick, or with none a snapshot first.
    Follow(Serial, Option<TickNumber>),
    /// To the source: this player has run this tick, and has a link to all the others.
    Enrol {
        tick: TickNumber,
        last_quorum: u32,
    },
    /// To the source: this player has its seats again, and needs no more.
    Seated,
    /// From each player, before anything else of a match: this view has admitted the receiver.
    Admitted(View),
    Feed(Serial, Instalment),
    /// The source's game has failed to write a snapshot.
    NoSnapshot,
    /// The match is over, and all has been sent. There is no result if the last player has left it.
    End(Option<Ending>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Instalment {
    State(Piece),
    /// The snapshot is of this tick, and the players agree on this checksum for it.
    Vouch(Keyframe),
    /// Part of an encoded list of [`Entry`].
    Entries(Piece),
    /// Whether what follows comes from a side that has a quorum.
    Quorum(bool),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Keyframe {
    pub tick: TickNumber,
    pub checksum: Checksum,
    pub pace: Pace,
}

/// Something that happened on or after `tick`. The ticks since the last entry had no input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub tick: TickNumber,
    pub note: Note,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Note {
    Input(RawTick),
    /// Only says how far the match is, and what the state's checksum was if it was taken.
    Mark(Option<Checksum>),
    Pace(Pace),
    Handover(Box<Handover>),
}

/// All that a newcomer needs to play from the next tick on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Handover {
    pub to: Member,
    pub scheduler: lockstep::Footing,
    /// The last check, and the running hash of the commands.
    pub audit: (verify::Footing, u64),
}

impl Entry {
    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match &self.note {
                Note::Input(input) => input.size(),
                Note::Handover(_) => 16 * 1024,
                Note::Mark(_) | Note::Pace(_) => 0,
            }
    }
}
