//! Mends a link through the room, when nothing else can.
//!
//! If a peer's address changes behind a strict NAT, and there is no third peer and no TURN server,
//! the other end has no way to learn the new one. So a guest with a dead link goes back to the
//! room, and it and the host pass each other their candidates. Those are sealed with the link's
//! keys, since anybody with the code can be in the room.

use std::time::Duration;

use super::{Output, RoomInput, RoomPeer, Signal};
use crate::net::mesh::connection::{Connection, Shared};
use crate::net::mesh::packet::Packet;
use crate::net::mesh::slots::Slots;
use crate::time::{Moment, millis};

/// Other ways get this long first, and STUN gets time to show the new address.
const PATIENCE: Duration = millis(1000);
const REPEAT: Duration = millis(1500);

/// When a guest has reason to be in the room, if it has.
pub fn needed_at(slots: &Slots) -> Option<Moment> {
    let doubts = slots.connections().filter_map(Connection::route_doubtful_at);
    Some(doubts.min()? + PATIENCE)
}

/// Gives a sealed signal to its link. With `answer`, returns our own candidates, sealed likewise.
pub fn open(
    now: Moment,
    packet: &[u8],
    answer: bool,
    slots: &mut Slots,
    shared: &Shared,
) -> Option<Signal> {
    let Ok(Packet::Data { link, .. }) = Packet::parse(packet) else { return None };
    let connection = slots.at(link)?;
    connection.open_candidates(now, packet, shared)?;
    answer.then(|| Signal::Sealed(connection.seal_candidates(now, shared)))
}

/// A guest that is back in the room.
#[derive(Default)]
pub struct Reconnector {
    /// Who has greeted us as the host, and when to tell it our candidates.
    host: Option<(RoomPeer, Moment)>,
}

impl Reconnector {
    pub fn on_input(
        &mut self,
        now: Moment,
        input: RoomInput,
        slots: &mut Slots,
        shared: &Shared,
        output: &mut Output,
    ) {
        match input {
            RoomInput::Arrived(id) => output.signal(id, &Signal::Knock),
            RoomInput::Signal(id, text) => match Signal::parse(&text) {
                Ok(Signal::Offer(..)) => self.host = Some((id, now)),
                Ok(Signal::Sealed(packet)) => drop(open(now, &packet, false, slots, shared)),
                _ => {}
            },
            RoomInput::Opened | RoomInput::Closed(_) => self.host = None,
            RoomInput::ForeignSignal(_) => {}
        }
    }

    pub fn on_new_candidates(&mut self, now: Moment) {
        self.host.iter_mut().for_each(|(_, at)| *at = now);
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.host.map(|(_, at)| at)
    }

    pub fn on_timeout(
        &mut self,
        now: Moment,
        slots: &mut Slots,
        shared: &Shared,
        output: &mut Output,
    ) {
        let Some((host, at)) = self.host.as_mut().filter(|(_, at)| now >= *at) else { return };
        *at = now + REPEAT;
        // Only the host's link will open, and the mesh does not know which that is.
        for connection in slots.connections_mut().filter(|to| to.route_doubtful_at().is_some()) {
            output.signal(*host, &Signal::Sealed(connection.seal_candidates(now, shared)));
        }
    }
}
