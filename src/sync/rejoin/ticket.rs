//! What a player stores so as to come back after a crash.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::codec;
use crate::ids::PeerSet;
use crate::lobby::MatchId;
use crate::lockstep::LastQuorum;
use crate::net::{Address, Contact, KeyPair, RoomCode};

const MAGIC: &[u8; 4] = b"QMTK";
const VERSION: u16 = 3;

/// Lets a player [`rejoin`](crate::rejoin) a match from a new process.
///
/// It holds the player's private key, which no other peer ever sees, so store it with
/// [`write`](Self::write), or wherever else only the player can read it. It is good until its match
/// ends.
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
pub struct Ticket {
    body: Box<Body>,
    /// Version 1 does not have it, and version 2 has only its number.
    last_quorum: Option<LastQuorum>,
}

/// Its encoding is all of version 1, and the start of the later ones. A change to it, or to a type in
/// it, needs a new version.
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
        key_pair: &KeyPair,
        match_id: MatchId,
        last_quorum: LastQuorum,
        room: Option<&RoomCode>,
        players: Vec<Contact>,
    ) -> Self {
        let (secret, room) = (key_pair.secret(), room.map(ToString::to_string));
        let body = Box::new(Body { secret, match_id, room, players });
        Self { body, last_quorum: Some(last_quorum) }
    }

    /// The ticket as a few hundred bytes, which every later release can read.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (version, body) = match self.last_quorum {
            Some(last) if last.needs.is_empty() => {
                (2, codec::encode_message(&(&self.body, last.number)))
            }
            Some(last_quorum) => (VERSION, codec::encode_message(&(&self.body, last_quorum))),
            None => (1, codec::encode_message(&self.body)),
        };
        [MAGIC, &version.to_le_bytes()[..], &codec::hash(0, &body).to_le_bytes(), &body].concat()
    }

    /// Writes the file, so that a crash leaves the old ticket or this one. On Unix only its owner
    /// can read it.
    #[cfg(not(target_family = "wasm"))]
    pub fn write(&self, path: impl AsRef<std::path::Path>) -> std::io::Result<()> {
        use codec::atomic::{Readers, write_file};
        write_file(path.as_ref(), &self.to_bytes(), Readers::OwnerOnly)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, TicketError> {
        let rest = bytes.strip_prefix(MAGIC).ok_or(TicketError::Foreign)?;
        let (&version, rest) = rest.split_first_chunk().ok_or(TicketError::Damaged)?;
        let version = u16::from_le_bytes(version);
        if version > VERSION {
            return Err(TicketError::Newer(version));
        }
        let (&hash, body) = rest.split_first_chunk().ok_or(TicketError::Damaged)?;
        let is_whole = u64::from_le_bytes(hash) == codec::hash(0, body);
        let decoded = match version {
            1 if is_whole => codec::decode(body).map(|body| (body, None)),
            2 if is_whole => codec::decode(body)
                .map(|(body, number)| (body, Some(LastQuorum { number, needs: PeerSet::EMPTY }))),
            VERSION if is_whole => codec::decode(body).map(|(body, last)| (body, Some(last))),
            _ => return Err(TicketError::Damaged),
        };
        let (body, last_quorum) = decoded.map_err(|_| TicketError::Damaged)?;
        Ok(Self { body, last_quorum })
    }

    pub(crate) fn key_pair(&self) -> KeyPair {
        KeyPair::from_secret(self.body.secret)
    }

    pub(crate) fn room_code(&self) -> Option<RoomCode> {
        self.body.room.as_ref()?.parse().ok()
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = Address> {
        let candidates = self.body.players.iter().flat_map(|player| &player.candidates);
        candidates.map(|candidate| candidate.address)
    }

    pub(super) fn match_id(&self) -> MatchId {
        self.body.match_id
    }

    /// One that does not say may have been in any view.
    pub(super) fn last_quorum(&self) -> LastQuorum {
        self.last_quorum.unwrap_or(LastQuorum { number: u32::MAX, needs: PeerSet::EMPTY })
    }

    pub(super) fn players(&self) -> &[Contact] {
        &self.body.players
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").field("players", &self.body.players.len()).finish_non_exhaustive()
    }
}
