//! Who is in which room.
//!
//! Each room is a full mesh of `matchbox_signaling`'s. One such state could hold all rooms, but it
//! never forgets an empty room, and copies every room at each arrival.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use axum::extract::ws::Message;
use matchbox_protocol::{JsonPeerEvent, JsonPeerRequest, PeerId};
use matchbox_signaling::topologies::full_mesh::FullMeshState;
use tokio::sync::mpsc;

use super::Settings;
use super::claims::Claims;
use crate::io::listing_wire::{Claim, Game, ListedRoom};
use crate::net::RoomCode;

/// What the room has for one peer. It has no bound, so its owner must keep emptying it.
pub type Inbox = mpsc::UnboundedReceiver<Result<Message, axum::Error>>;

/// Within its own mesh, a room needs no name.
const UNNAMED: String = String::new();

pub struct Rooms {
    most: usize,
    most_peers: usize,
    open: Mutex<HashMap<String, Room>>,
}

#[derive(Default)]
struct Room {
    mesh: FullMeshState,
    peers: usize,
    claims: Claims,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Full {
    #[error("the server has no room to spare")]
    Server,
    #[error("the room is full")]
    Room,
}

/// A peer's place in a room. Dropping it tells the others that the peer has left.
pub struct Place {
    rooms: Arc<Rooms>,
    room: String,
    mesh: FullMeshState,
    id: PeerId,
}

impl Rooms {
    pub fn new(settings: &Settings) -> Arc<Self> {
        let (most, most_peers) = (settings.rooms, settings.peers_per_room);
        Arc::new(Self { most, most_peers, open: Mutex::default() })
    }

    /// Tells the newcomer its id, and those in the room of the newcomer.
    pub fn enter(self: &Arc<Self>, name: String) -> Result<(Place, Inbox), Full> {
        let mut open = self.open();
        match open.get(&name).map_or(0, |room| room.peers) {
            0 if open.len() >= self.most => return Err(Full::Server),
            peers if peers >= self.most_peers => return Err(Full::Room),
            _ => {}
        }
        let (id, (sender, inbox)) = (PeerId(uuid::Uuid::new_v4()), mpsc::unbounded_channel());
        _ = sender.send(Ok(Message::text(JsonPeerEvent::IdAssigned(id).to_string())));
        let room = open.entry(name.clone()).or_default();
        room.peers += 1;
        room.claims.on_entered(id);
        room.mesh.add_peer(id, sender, UNNAMED);
        Ok((Place { rooms: Arc::clone(self), room: name, mesh: room.mesh.clone(), id }, inbox))
    }

    /// The listed rooms of a game, full ones too, with the one that was listed first in front.
    pub fn listed(&self, game: &Game) -> Vec<Arc<ListedRoom>> {
        let now = Instant::now();
        let mut listed: Vec<_> = (self.open().values())
            .filter_map(|room| room.claims.listing(now))
            .filter(|(_, room)| room.listing.game == *game)
            .map(|(since, room)| (since, Arc::clone(room)))
            .collect();
        listed.sort_by_key(|&(since, _)| since);
        listed.into_iter().map(|(_, room)| room).collect()
    }

    fn open(&self) -> MutexGuard<'_, HashMap<String, Room>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Place {
    pub fn on_request(&self, request: JsonPeerRequest) {
        match request {
            JsonPeerRequest::Signal { receiver, data } => {
                let signal = JsonPeerEvent::Signal { sender: self.id, data };
                // The protocol has no way to say that the receiver is not in this room.
                _ = self.mesh.try_send_to_peer(
                    receiver,
                    Message::text(signal.to_string()),
                    UNNAMED,
                );
            }
            JsonPeerRequest::KeepAlive => {
                if let Some(room) = self.rooms.open().get_mut(&self.room) {
                    room.claims.on_keep_alive(Instant::now(), self.id);
                }
            }
        }
    }

    pub fn on_claim(&self, Claim { token, listing }: Claim) {
        // The room "abc" is not the room "ABC", but a listing of it would lead there.
        let code = self.room.parse().ok().filter(|code: &RoomCode| code.to_string() == self.room);
        let listed = code.zip(listing.filter(|listing| listing.is_sound()));
        let listed = listed.map(|(code, listing)| Arc::new(ListedRoom { code, listing }));
        if let Some(room) = self.rooms.open().get_mut(&self.room) {
            room.claims.on_claim(Instant::now(), self.id, token, listed);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut open = self.rooms.open();
        self.mesh.remove_peer(&self.id);
        if let Entry::Occupied(mut room) = open.entry(std::mem::take(&mut self.room)) {
            room.get_mut().peers -= 1;
            room.get_mut().claims.on_left(Instant::now(), self.id);
            if room.get().peers == 0 {
                room.remove();
            }
        }
    }
}
