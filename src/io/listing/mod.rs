//! Public rooms: a list of them, and quick match.
//!
//! A host lists its room with [`Config::public`](crate::Config::public). Others find it with a
//! [`Browser`], or let a [`QuickMatch`] choose. The room server must be `quickmarch serve`, and the
//! matches are played over UDP.
//!
//! ```no_run
//! use quickmarch::{Config, Session, listing};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let config = Config::new("archers", "1.4").room_server("wss://rooms.example.org");
//! if let Some(room) = listing::rooms(&config)?.iter().find(|room| !room.has_password) {
//!     let session: Session<u8> = room.join(config)?;
//! }
//! # Ok(())
//! # }
//! ```

mod browser;
mod client;
mod publisher;
mod quick_match;
mod room;

pub use browser::{Browser, rooms};
pub(super) use publisher::Publisher;
pub use quick_match::QuickMatch;
pub use room::Room;

use super::OpenError;
use super::listing_wire::Game;
pub use super::listing_wire::{MAX_DETAILS_BYTES, MAX_ROOMS};
use crate::codec::{self, Payload};
use crate::lobby::GameBuild;
use crate::net::PROTOCOL_VERSION;
use crate::session::ConfigError;
use crate::text::Text;

/// Why there is no list, or no quick match. A list with no rooms in it is not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ListError {
    /// The server keeps no list, as a stock `matchbox_server` does not. Room codes work all the same.
    #[error("a list of matches is not offered by this room server; join by a room code")]
    NotOffered,
    /// The server cannot be reached, is too busy, or did not answer as it should.
    #[error("cannot reach the room server: {reason}")]
    #[non_exhaustive]
    Unreachable {
        /// What went wrong.
        reason: String,
    },
    /// The config is not one with which strangers could be brought together.
    #[error("a quick match cannot be played {problem}")]
    #[non_exhaustive]
    Unsuitable {
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The config cannot work, or a session could not be opened.
    #[error(transparent)]
    Open(#[from] OpenError),
}

impl ListError {
    fn unreachable(reason: impl ToString) -> Self {
        Self::Unreachable { reason: Text::from(reason.to_string()).into() }
    }
}

fn game(name: &str, version: &str) -> Game {
    Game { name: name.into(), version: version.into(), protocol: PROTOCOL_VERSION }
}

fn game_and_content(build: &GameBuild) -> (Game, Text) {
    let content = hex::encode(codec::encode_message(&build.content));
    (game(build.game.as_str(), build.version.as_str()), content.into())
}

fn check_details(details: &Payload) -> Result<(), OpenError> {
    if details.size() <= MAX_DETAILS_BYTES {
        return Ok(());
    }
    Err(OpenError::Config(ConfigError::OutOfRange {
        setting: "the bytes in a public room's details",
        value: details.size() as u64,
        least: 0,
        most: MAX_DETAILS_BYTES as u64,
    }))
}
