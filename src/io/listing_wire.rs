//! What a server and its clients say about public rooms, in JSON. `docs/finding.md` has examples.
//!
//! Neither side trusts the other, so each field is bounded as it is read. Unknown fields are
//! ignored, which lets later versions add some.

use serde::{Deserialize, Serialize};

use crate::codec::Payload;
use crate::limits::MAX_STAR_SEATS;
use crate::net::{PublicKey, RoomCode};
use crate::text::Text;

/// In the answer to each WebSocket handshake with a server that keeps a list.
pub const HEADER: &str = "quickmarch-list";
/// It has two segments, so a stock server takes it for no room, and answers 404.
pub const LIST_PATH: &str = "list/1";
/// Bytes in the details of a [public](crate::Config::public) room.
pub const MAX_DETAILS_BYTES: usize = 128;
/// Rooms in one list.
pub const MAX_ROOMS: usize = 100;
/// Rooms that one searcher can ask not to be sent to.
pub const MAX_SKIPPED: usize = 32;
/// It holds a full list in which every character of every text needs an escape.
pub const LARGEST_REPLY: usize = 192 * 1024;

/// Each of these has a list of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Game {
    pub name: Text,
    pub version: Text,
    pub protocol: u16,
}

/// What a host says of its lobby.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    pub game: Game,
    /// The content hash, which the server only compares.
    pub content: Text,
    pub host: Text,
    #[serde(with = "as_text")]
    pub key: PublicKey,
    pub players: usize,
    pub seats: usize,
    pub password: bool,
    #[serde(with = "as_hex")]
    pub details: Payload,
}

impl Listing {
    pub fn is_sound(&self) -> bool {
        self.players <= self.seats && self.seats <= MAX_STAR_SEATS
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedRoom {
    #[serde(with = "as_text")]
    pub code: RoomCode,
    pub listing: Listing,
}

/// Sent in a room, among matchbox's requests.
#[derive(Debug, Serialize, Deserialize)]
pub enum RoomRequest {
    Host(Claim),
}

/// The sender is the room's host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// A secret that lasts for the session, by which the server knows a host that has reconnected.
    pub token: Text,
    /// There is none if the room is private, or its match has begun.
    pub listing: Option<Listing>,
}

/// Sent to the list. Each gets one [`Reply`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    List(Game),
    Match(Search),
}

/// Asks for a quick match. It replaces the connection's last search, and frees the seat held for that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Search {
    pub game: Game,
    pub content: Text,
    pub seats: usize,
    /// If there are any, a room must have the same.
    #[serde(with = "as_hex")]
    pub details: Payload,
    /// The room that the searcher hosts, or will host if it is told to.
    #[serde(with = "as_text")]
    pub code: RoomCode,
    /// The codes of rooms that it could not get into.
    pub skip: Vec<Text>,
    /// It will join no room for now.
    pub host_only: bool,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    Rooms(Vec<ListedRoom>),
    /// A seat in this room is held for the searcher.
    Join(Box<ListedRoom>),
    /// A seat is held in a room that is not listed yet. The searcher is to ask again shortly.
    Wait,
    Host,
}

mod as_text {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(value)
    }

    pub fn deserialize<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<T, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}

mod as_hex {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};
    use serde_bytes::ByteBuf;

    use super::{MAX_DETAILS_BYTES, Payload};

    pub fn serialize<S: Serializer>(details: &Payload, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&hex::encode(details.bytes()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Payload, D::Error> {
        let bytes = hex::decode(String::deserialize(from)?).map_err(D::Error::custom)?;
        if bytes.len() > MAX_DETAILS_BYTES {
            return Err(D::Error::custom("the details are too long"));
        }
        ByteBuf::from(bytes).try_into().map_err(D::Error::custom)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::limits::MAX_TEXT_BYTES;

    /// A room for two, with its host in it.
    pub fn room(code: &str) -> ListedRoom {
        let listing = Listing {
            game: Game { name: "archers".into(), version: "1".into(), protocol: 1 },
            content: Text::default(),
            host: "Saladin".into(),
            key: PublicKey::NONE,
            players: 1,
            seats: 2,
            password: false,
            details: Payload::default(),
        };
        ListedRoom { code: code.parse().unwrap(), listing }
    }

    #[test]
    fn the_longest_list_fits_in_a_reply() {
        let text = Text::from("\"".repeat(MAX_TEXT_BYTES));
        let mut room = room(&"X".repeat(32));
        room.listing = Listing {
            game: Game { name: text.clone(), version: text.clone(), protocol: u16::MAX },
            content: text.clone(),
            host: text,
            players: MAX_STAR_SEATS,
            seats: MAX_STAR_SEATS,
            details: serde_bytes::ByteBuf::from([0; MAX_DETAILS_BYTES]).try_into().unwrap(),
            ..room.listing
        };
        let reply = Reply::Rooms(vec![room; MAX_ROOMS]);
        let json = serde_json::to_string(&reply).unwrap();
        assert!(json.len() <= LARGEST_REPLY, "{}", json.len());
        assert_eq!(serde_json::from_str::<Reply>(&json).unwrap(), reply);
    }
}
