//! What a player stores so as to come back after a crash.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::MatchId;
use crate::codec;
use crate::link::Identity;
use crate::mesh::{Address, Contact, RoomCode};

const MAGIC: &[u8; 4] = b"QMTK";
const VERSION: u16 = 1;

/// Lets a player [`rejoin`](crate::rejoin) a match from a new process.
///
/// It holds the player's private key, which no other peer ever sees, so store it with
/// [`write`](Self::write), or wherever else only the player can read it. It is good until its match ends.
///
/// ```no_run
/// use quickmarch::{Config, Ticket};
///
/// // Stored from `Event::Ticket` before the crash.
/// let ticket = Ticket::from_bytes(&std::fs::read("last-match.ticket")?)?;
/// let session = quickmarch::rejoin::<u8>(&ticket, Config::new("archers", "1.4"))?;
/// # Ok::<(), quickmarch::GameError>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Ticket(Box<Body>);

/// Its encoding is the format of version 1. A change to it, or to a type in it, needs a new version.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Body {
    secret: [u8; 32],
    match_id: MatchId,
    room: Option<String>,
    players: Vec<Contact>,
}

/// Bytes that are not a usable [`Ticket`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TicketError {
    /// They are something else.
    #[error("this is not a rejoin ticket")]
    Foreign,
    /// A later release wrote them, in this version of the format.
    #[error("the ticket has format version {0}, which needs a newer release of the game")]
    Newer(u16),
    /// They were cut short or altered.
    #[error("the ticket is damaged")]
    Damaged,
}

impl Ticket {
    pub(super) fn new(
        identity: &Identity,
        match_id: MatchId,
        room: Option<&RoomCode>,
        players: Vec<Contact>,
    ) -> Self {
        Self(Box::new(Body {
            secret: identity.secret(),
            match_id,
            room: room.map(ToString::to_string),
            players,
        }))
    }

    /// The ticket as a few hundred bytes, which every later release can read.
    pub fn to_bytes(&self) -> Vec<u8> {
        let body = codec::encode_message(&self.0);
        [MAGIC, &VERSION.to_le_bytes()[..], &codec::hash(0, &body).to_le_bytes(), &body].concat()
    }

    /// Writes the file, so that a crash leaves the old ticket or this one. On Unix only its owner can read it.
    #[cfg(not(target_family = "wasm"))]
    pub fn write(&self, path: impl AsRef<std::path::Path>) -> std::io::Result<()> {
        codec::atomic::write_file(
            path.as_ref(),
            &self.to_bytes(),
            codec::atomic::Readers::OwnerOnly,
        )
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, TicketError> {
        let rest = bytes.strip_prefix(MAGIC).ok_or(TicketError::Foreign)?;
        let (&version, rest) = rest.split_first_chunk().ok_or(TicketError::Damaged)?;
        match (u16::from_le_bytes(version), rest.split_first_chunk()) {
            (VERSION, Some((&hash, body))) if u64::from_le_bytes(hash) == codec::hash(0, body) => {
                codec::decode(body).map(Self).map_err(|_| TicketError::Damaged)
            }
            (newer, _) if newer > VERSION => Err(TicketError::Newer(newer)),
            _ => Err(TicketError::Damaged),
        }
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity::from_secret(self.0.secret)
    }

    pub(crate) fn room_code(&self) -> Option<RoomCode> {
        self.0.room.as_ref()?.parse().ok()
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = Address> {
        self.0
            .players
            .iter()
            .flat_map(|player| &player.candidates)
            .map(|candidate| candidate.address)
    }

    pub(super) fn match_id(&self) -> MatchId {
        self.0.match_id
    }

    pub(super) fn players(&self) -> &[Contact] {
        &self.0.players
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").field("room", &self.0.room).finish_non_exhaustive()
    }
}
