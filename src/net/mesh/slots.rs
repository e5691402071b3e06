//! The table of links and half-made links, indexed by [`LinkId`].

use std::time::Duration;

use super::connection::{Connection, Remote};
use super::handshake::{Answering, Call, Callee};
use super::packet::{LinkId, Nonce};
use crate::ids::PeerId;
use crate::limits::MAX_PEERS;
use crate::time::{Moment, millis};

/// The least that strangers may occupy. A match with more open seats than this gives them one each.
const STRANGER_SLOTS: usize = 64;
const _: () = assert!(STRANGER_SLOTS + MAX_PEERS <= LinkId::COUNT);
const ANSWER_LIFETIME: Duration = millis(20_000);
/// Longer than a joiner waits for its admission.
const STRANGER_LIFETIME: Duration = millis(120_000);
const STRANGER_SILENCE: Duration = millis(15_000);

#[derive(Default)]
pub enum Slot {
    #[default]
    Free,
    Calling(Box<Call>),
    Answering(Box<Answering>),
    Connected(Box<Connection>),
}

impl Slot {
    /// When a stranger's slot is taken back.
    pub fn expires_at(&self) -> Option<Moment> {
        match self {
            Self::Answering(answering) => Some(answering.started + ANSWER_LIFETIME),
            Self::Connected(connection) if matches!(connection.remote, Remote::Stranger(_)) => {
                let silent_at = connection.link.heard_at() + STRANGER_SILENCE;
                Some(silent_at.min(connection.opened + STRANGER_LIFETIME))
            }
            _ => None,
        }
    }

    /// If the slot may be taken for a newcomer, how readily: the least goes first.
    fn claim(&self) -> Option<(bool, Moment)> {
        match self {
            Self::Answering(answering) => Some((false, answering.started)),
            Self::Connected(connection) if connection.is_closing() => {
                Some((false, connection.opened))
            }
            Self::Connected(connection) => self.expires_at().map(|_| (true, connection.opened)),
            Self::Free | Self::Calling(_) => None,
        }
    }
}

pub struct Slots {
    slots: Vec<Slot>,
    seats: usize,
}

impl Slots {
    pub fn new(seats: usize) -> Self {
        Self { slots: Vec::new(), seats: seats.min(MAX_PEERS) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.slots.iter_mut()
    }

    /// Frees the slots of the calls that are `unwanted`.
    pub fn end_calls(&mut self, unwanted: impl Fn(&Callee) -> bool) {
        for slot in &mut self.slots {
            if matches!(slot, Slot::Calling(call) if unwanted(&call.callee)) {
                *slot = Slot::Free;
            }
        }
    }

    /// Whether one of our own calls has this nonce.
    pub fn has_call(&self, nonce: Nonce) -> bool {
        self.iter().any(|slot| matches!(slot, Slot::Calling(call) if call.nonce == nonce))
    }

    pub fn ids(&self) -> impl Iterator<Item = LinkId> + use<> {
        (0..self.slots.len()).map(LinkId::new)
    }

    pub fn get(&mut self, id: LinkId) -> Option<&mut Slot> {
        self.slots.get_mut(id.index())
    }

    pub fn replace(&mut self, id: LinkId, slot: Slot) -> Slot {
        if self.slots.len() <= id.index() {
            self.slots.resize_with(id.index() + 1, Slot::default);
        }
        std::mem::replace(&mut self.slots[id.index()], slot)
    }

    /// Where a new link can go. When strangers have used up their share, the weakest gives way,
    /// so that holding slots open locks nobody out.
    pub fn vacancy(&self) -> LinkId {
        let claims = || {
            self.slots.iter().enumerate().filter_map(|(index, slot)| Some((slot.claim()?, index)))
        };
        let free = self.slots.iter().position(|slot| matches!(slot, Slot::Free));
        // The players of a large match may all be sent to it at once.
        let share = STRANGER_SLOTS.max(self.seats.saturating_sub(self.members().count()));
        let weakest = claims().min().filter(|_| claims().count() >= share);
        LinkId::new(weakest.map(|(_, index)| index).or(free).unwrap_or(self.slots.len()))
    }

    pub fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.slots.iter().filter_map(|slot| match slot {
            Slot::Connected(connection) => Some(&**connection),
            _ => None,
        })
    }

    pub fn members(&self) -> impl Iterator<Item = (PeerId, &Connection)> {
        self.connections().filter_map(|connection| match connection.remote {
            Remote::Member(peer) if !connection.is_closing() => Some((peer, connection)),
            _ => None,
        })
    }

    pub fn connections_mut(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.slots.iter_mut().filter_map(Self::connected)
    }

    pub fn at(&mut self, id: LinkId) -> Option<&mut Connection> {
        self.get(id).and_then(Self::connected)
    }

    pub fn to(&self, remote: Remote) -> Option<&Connection> {
        self.connections().find(|connection| connection.is_open_to(remote))
    }

    pub fn to_mut(&mut self, remote: Remote) -> Option<&mut Connection> {
        self.connections_mut().find(|connection| connection.is_open_to(remote))
    }

    fn connected(slot: &mut Slot) -> Option<&mut Connection> {
        match slot {
            Slot::Connected(connection) => Some(connection),
            _ => None,
        }
    }
}
