//! Addresses a message to the part of another peer that should read it.

use serde::Serialize;

use super::Bytes;
use crate::codec::wire::{Malformed, Put, Reader};
use crate::ids::MatchNumber;

/// The first field of every message. A match's topics name the match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    Lobby,
    Lockstep(MatchNumber),
    Verify(MatchNumber),
    Membership(MatchNumber),
    Start(MatchNumber),
    Sync(MatchNumber),
    Files,
    /// The game's own messages.
    Game,
    Rejoin,
    Signatures(MatchNumber),
}

impl Topic {
    /// Its number on the wire, and its match.
    fn parts(self) -> (u64, Option<MatchNumber>) {
        match self {
            Self::Lobby => (0, None),
            Self::Lockstep(number) => (1, Some(number)),
            Self::Verify(number) => (2, Some(number)),
            Self::Membership(number) => (3, Some(number)),
            Self::Start(number) => (4, Some(number)),
            Self::Sync(number) => (5, Some(number)),
            Self::Files => (6, None),
            Self::Game => (7, None),
            Self::Rejoin => (8, None),
            Self::Signatures(number) => (9, Some(number)),
        }
    }

    pub fn match_number(self) -> Option<MatchNumber> {
        self.parts().1
    }

    /// Splits a message into its topic and its body.
    pub fn read(message: &[u8]) -> Result<(Self, &[u8]), Malformed> {
        let mut reader = Reader::new(message);
        let field: u64 = reader.varint()?;
        let number = MatchNumber((field >> 4) as u32);
        let topic = match field & 15 {
            0 => Self::Lobby,
            1 => Self::Lockstep(number),
            2 => Self::Verify(number),
            3 => Self::Membership(number),
            4 => Self::Start(number),
            5 => Self::Sync(number),
            6 => Self::Files,
            7 => Self::Game,
            8 => Self::Rejoin,
            9 => Self::Signatures(number),
            _ => return Err(Malformed),
        };
        Ok((topic, reader.rest()))
    }

    pub fn write(self, body: &impl Serialize) -> Bytes {
        let (mut message, (kind, number)) = (Bytes::new(), self.parts());
        message.put_varint(u64::from(number.unwrap_or_default().0) << 4 | kind);
        crate::codec::append_message(body, &mut message);
        message
    }

    /// Whether its messages are the steps of a join or a change of view, where each waits for the last.
    pub(super) fn is_urgent(self) -> bool {
        matches!(self, Self::Lobby | Self::Rejoin | Self::Membership(_) | Self::Sync(_))
    }
}
