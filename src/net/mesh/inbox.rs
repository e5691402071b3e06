//! What the mesh has to tell the layers above, in its order.

use std::collections::VecDeque;

use super::connection::{Remote, StrangerId};
use super::diagnosis::NetworkEvent;
use super::packet::LinkId;
use super::room::RoomFailure;
use super::send_queue::SendQueue;
use super::slots::{Slot, Slots};
use crate::net::link::Bytes;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum MeshEvent {
    /// The host that we called has answered, and messages can be sent to it.
    HostAnswered(StrangerId),
    Message(Remote, Bytes),
    /// The link is gone, and not because we closed it.
    Lost(Remote, Loss),
    /// The host that we called speaks this other version of the protocol.
    OtherVersion(u16),
    RoomFailed(RoomFailure),
    Network(NetworkEvent),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    Goodbye,
    Nonsense,
    /// A stranger went quiet or outstayed its time. Members are the session's to time out.
    Expired,
}

#[derive(Default)]
pub struct Inbox {
    events: VecDeque<MeshEvent>,
    /// The link that may have messages waiting.
    readable: Option<LinkId>,
}

impl Inbox {
    pub fn push(&mut self, event: MeshEvent) {
        self.events.push_back(event);
    }

    pub fn on_readable(&mut self, id: LinkId) {
        self.readable = Some(id);
    }

    /// Frees a slot, and reports the loss unless we were closing the link anyway.
    pub fn lose(&mut self, id: LinkId, loss: Loss, slots: &mut Slots, send_queue: &mut SendQueue) {
        let Slot::Connected(connection) = slots.replace(id, Slot::Free) else { return };
        if let Remote::Member(peer) = connection.remote
            && slots.to(connection.remote).is_none()
        {
            send_queue.set_neighbour(peer, None);
        }
        if !connection.is_closing() {
            self.push(MeshEvent::Lost(connection.remote, loss));
        }
    }

    pub fn pop(&mut self, slots: &mut Slots) -> Option<MeshEvent> {
        // A message is labelled only now, since the one before it may have named its sender.
        while let Some(connection) = self.readable.and_then(|id| slots.at(id))
            && let Some(message) = connection.link.next_message()
        {
            if !connection.is_closing() {
                return Some(MeshEvent::Message(connection.remote, message));
            }
        }
        self.readable = None;
        self.events.pop_front()
    }
}
