//! What to call peers and seats, also after their players have gone.

use std::collections::BTreeMap;

use quickmarch::{Lobby, Occupant, PeerId, SeatId};

use crate::ui::text;

#[derive(Default)]
pub struct Names {
    peers: BTreeMap<PeerId, (String, Option<SeatId>)>,
    seats: BTreeMap<SeatId, String>,
}

impl Names {
    pub fn of(lobby: &Lobby) -> Self {
        let mut names = Self::default();
        names.learn(lobby);
        names
    }

    pub fn learn(&mut self, lobby: &Lobby) {
        for member in lobby.members() {
            self.peers.insert(member.id(), (text::name(member.name()), lobby.seat_of(member.id())));
        }
        for seat in lobby.seats() {
            let name = match seat.occupant() {
                Occupant::Player(peer) => self.peer(peer).to_owned(),
                Occupant::Ai(_) => format!("Bot {}", seat.id()),
                _ => continue,
            };
            self.seats.insert(seat.id(), name);
        }
    }

    pub fn peer(&self, peer: PeerId) -> &str {
        self.peers.get(&peer).map_or("Somebody", |(name, _)| name)
    }

    pub fn seat(&self, seat: SeatId) -> &str {
        self.seats.get(&seat).map_or("Somebody", |name| name)
    }

    pub fn seat_of(&self, peer: PeerId) -> Option<SeatId> {
        self.peers.get(&peer)?.1
    }
}
