//! One entry of the list, and the way into it.

use crate::codec::Payload;
use crate::io::OpenError;
use crate::io::listing_wire::{ListedRoom, Listing};
use crate::net::{PublicKey, RoomCode};
use crate::session::{Config, Session};

/// A public room. All but its code is its host's own word.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Room {
    /// The room's code.
    pub code: RoomCode,
    /// The name of the host's player: at most 128 bytes, and [printable](crate::printable).
    pub host_name: String,
    /// The host's key, which [`join`](Self::join) insists on.
    pub host_key: PublicKey,
    /// The seats that a player or an AI holds.
    pub players: usize,
    /// The seats that are not closed.
    pub seats: usize,
    /// Whether joining takes a password.
    pub has_password: bool,
    /// What the host gave to [`Config::public`]. Text that is decoded from it may be anything.
    pub details: Payload,
}

impl Room {
    pub(super) fn new(ListedRoom { code, listing }: ListedRoom) -> Self {
        let Listing { host, key, players, seats, password, details, .. } = listing;
        let host_name = host.into();
        Self { code, host_name, host_key: key, players, seats, has_password: password, details }
    }

    /// Joins the room, as [`crate::join`] does. The config names the same room server as for the list.
    ///
    /// If anybody but the listed host answers, the session ends with
    /// [`JoinError::HostKey`](crate::JoinError::HostKey). If this peer later becomes the host, it
    /// keeps the room listed, with the same details.
    pub fn join<C>(&self, config: Config) -> Result<Session<C>, OpenError> {
        if config.outside.rooms.is_none() {
            return Err(OpenError::NoRoomServer);
        }
        crate::join(&self.code.to_string(), self.pin(config))
    }

    /// The config that [`join`](Self::join) uses, for joining the room's code in some other way,
    /// such as with [`join_from`](crate::join_from) or on tokio.
    pub fn pin(&self, config: Config) -> Config {
        config.host_key(self.host_key).room_code(self.code.clone()).public(self.details.clone())
    }
}
