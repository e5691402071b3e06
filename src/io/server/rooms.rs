//! Who is in which room.
//!
//! Each room is a full mesh of `matchbox_signaling`'s. One such state could hold all rooms, but it
//! never forgets an empty room, and copies every room at each arrival.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::ws::Message;
use matchbox_protocol::{JsonPeerEvent, JsonPeerRequest, PeerId};
use matchbox_signaling::topologies::full_mesh::FullMeshState;
use tokio::sync::mpsc;

use super::Settings;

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
        room.mesh.add_peer(id, sender, UNNAMED);
        Ok((Place { rooms: Arc::clone(self), room: name, mesh: room.mesh.clone(), id }, inbox))
    }

    fn open(&self) -> MutexGuard<'_, HashMap<String, Room>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Place {
    pub fn on_request(&self, request: JsonPeerRequest) {
        if let JsonPeerRequest::Signal { receiver, data } = request {
            let signal = JsonPeerEvent::Signal { sender: self.id, data };
            // The protocol has no way to say that the receiver is not in this room.
            _ = self.mesh.try_send_to_peer(receiver, Message::text(signal.to_string()), UNNAMED);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut open = self.rooms.open();
        self.mesh.remove_peer(&self.id);
        if let Entry::Occupied(mut room) = open.entry(std::mem::take(&mut self.room)) {
            room.get_mut().peers -= 1;
            if room.get().peers == 0 {
                room.remove();
            }
        }
    }
}
