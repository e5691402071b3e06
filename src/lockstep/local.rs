//! Our own stream: what goes into it when, and how it reaches the other players.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::SubmitError;
use super::broadcast::Broadcast;
use super::entry::{BulkId, Entry, IssueTurn, Item, Order};
use super::outbox::Outbox;
use super::schedule::Schedule;
use super::stream::{Stream, Tail};
use crate::codec;
use crate::ids::{PeerId, PeerSet};
use crate::net::{InputLinks, Uplink};

/// Of requests, how many may wait for room in the input packets.
const MAX_WAITING_NOTICES: usize = 32;

/// The parts of a stream that are sent reliably, outside the input packets.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Compressed orders.
    Bulk(BulkId, #[serde(with = "serde_bytes")] Vec<u8>),
    BulkHeld(BulkId),
    /// The end of a leaver's stream, in case its last input packets are lost.
    Leaving(Tail),
}

pub struct LocalStream {
    pub outbox: Outbox,
    pub broadcast: Broadcast,
    /// Entries that are no orders. They go first, and go in a pause too.
    notices: VecDeque<Item>,
}

impl LocalStream {
    pub fn new(broadcast: Broadcast) -> Self {
        Self { outbox: Outbox::default(), broadcast, notices: VecDeque::new() }
    }

    /// Queues a fact about ourselves, in place of an older one of its kind.
    pub fn publish(&mut self, item: Item) {
        self.notices.retain(|old| std::mem::discriminant(old) != std::mem::discriminant(&item));
        self.notices.push_back(item);
    }

    pub fn request(&mut self, item: Item) -> Result<(), SubmitError> {
        (self.notices.len() < MAX_WAITING_NOTICES)
            .then(|| self.notices.push_back(item))
            .ok_or(SubmitError::Backlog)
    }

    /// Issues what there is room for: orders only `with_orders`.
    pub fn issue_waiting(
        &mut self,
        with_orders: bool,
        uplink: Option<Uplink>,
        schedule: &Schedule,
        stream: &mut Stream,
    ) {
        while !(self.notices.is_empty() && self.outbox.is_empty()) {
            let room = self.broadcast.room(schedule.run_tick(), uplink);
            let next = match self.notices.is_empty() {
                true if with_orders => self.outbox.pop(room),
                _ => self.notices.pop_front_if(|item| item.wire_size() <= room),
            };
            let Some(item) = next else { return };
            self.issue(item, schedule, stream);
        }
    }

    pub fn issue(&mut self, item: Item, schedule: &Schedule, stream: &mut Stream) {
        let entry =
            Entry { tick: schedule.run_tick(), issued: IssueTurn::new(schedule.turn()), item };
        self.broadcast.push(entry.clone());
        stream.append(entry).expect("run ticks never go back, and the outbox keeps to the limits");
    }

    /// Sends ahead whatever is too much for the input packets.
    pub fn send_bulk(&mut self, stream: &mut Stream, net: &mut impl InputLinks) {
        let receivers = self.broadcast.recipients();
        if let Some((id, orders)) =
            self.outbox.pack(receivers, self.broadcast.send_rate().carries().is_some())
        {
            self.upload(receivers, id, &orders, net);
            stream.store_bulk(id, orders).expect("the outbox keeps to the limits");
        }
    }

    pub fn add_recipient(&mut self, peer: PeerId, stream: &Stream, net: &mut impl InputLinks) {
        self.broadcast.add(peer);
        self.outbox.include(peer);
        stream.bulk().for_each(|(id, orders)| self.upload(PeerSet::only(peer), *id, orders, net));
    }

    pub fn remove_recipient(&mut self, peer: PeerId) {
        self.broadcast.remove(peer);
        self.outbox.forget(peer);
    }

    fn upload(&self, to: PeerSet, id: BulkId, orders: &[Order], net: &mut impl InputLinks) {
        if !to.is_empty() {
            let message = Message::Bulk(id, codec::compress(&codec::encode_message(&orders)));
            to.iter().for_each(|peer| net.send_bulk(peer, self.broadcast.topic(), &message));
        }
    }
}
