//! A room server for the simulated network. Like matchbox's, it tells those in a room of each
//! newcomer, and passes signals on reliably and in order.

use std::collections::VecDeque;
use std::time::Duration;

use super::Machine;
use crate::net::{RoomCode, RoomInput, RoomPeer};

/// From one client to the server and on to another.
const DELAY: Duration = Duration::from_millis(60);

#[derive(Default)]
pub(super) struct Rooms {
    present: Vec<(Machine, RoomPeer, RoomCode)>,
    visits: u128,
    under_way: VecDeque<(Duration, RoomPeer, RoomInput)>,
}

impl Rooms {
    pub fn enter(&mut self, now: Duration, machine: Machine, code: &RoomCode) {
        self.visits += 1;
        let newcomer = RoomPeer(self.visits);
        self.under_way.push_back((now + DELAY, newcomer, RoomInput::Opened));
        for (_, other, _) in self.present.iter().filter(|(.., room)| room == code) {
            self.under_way.push_back((now + DELAY, *other, RoomInput::Arrived(newcomer)));
        }
        self.present.push((machine, newcomer, code.clone()));
    }

    pub fn leave(&mut self, machine: Machine) {
        self.present.retain(|&(other, ..)| other != machine);
    }

    pub fn id_of(&self, machine: Machine) -> Option<RoomPeer> {
        self.present.iter().find(|&&(other, ..)| other == machine).map(|&(_, id, _)| id)
    }

    pub fn signal(&mut self, now: Duration, from: RoomPeer, to: RoomPeer, text: String) {
        self.under_way.push_back((now + DELAY, to, RoomInput::Signal(from, text)));
    }

    pub fn next_delivery(&self) -> Option<Duration> {
        self.under_way.front().map(|&(at, ..)| at)
    }

    /// Takes the next message. `None` if its receiver has left.
    pub fn deliver(&mut self) -> Option<(Machine, RoomInput)> {
        let (_, to, input) = self.under_way.pop_front()?;
        self.present.iter().find(|&&(_, id, _)| id == to).map(|&(machine, ..)| (machine, input))
    }
}
