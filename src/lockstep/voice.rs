//! Our own stream: what goes into it when, and how it reaches the other players.

use std::collections::VecDeque;

use super::broadcast::Broadcast;
use super::entry::{Entry, IssueTurn, Item, Order, ParcelId};
use super::outbox::Outbox;
use super::schedule::Schedule;
use super::stream::Stream;
use super::{Message, SubmitError, Wire};
use crate::codec;
use crate::ids::{PeerId, PeerSet};
use crate::mesh::Line;

/// Of requests, how many may wait for room in the beats.
const MAX_WAITING_NOTICES: usize = 32;

pub struct Voice {
    pub outbox: Outbox,
    pub broadcast: Broadcast,
    /// Entries that are no orders. They go first, and go in a pause too.
    notices: VecDeque<Item>,
}

impl Voice {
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
        line: Option<Line>,
        schedule: &Schedule,
        stream: &mut Stream,
    ) {
        while !(self.notices.is_empty() && self.outbox.is_empty()) {
            let room = self.broadcast.room(schedule.run_tick(), line);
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

    /// Sends ahead whatever is too much for the beats.
    pub fn send_parcel(&mut self, stream: &mut Stream, wire: &mut impl Wire) {
        let receivers = self.broadcast.listeners();
        if let Some((id, orders)) =
            self.outbox.pack(receivers, self.broadcast.rhythm().carries().is_some())
        {
            post(receivers, id, &orders, wire);
            stream.store_parcel(id, orders).expect("the outbox keeps to the limits");
        }
    }

    pub fn add_listener(&mut self, peer: PeerId, stream: &Stream, wire: &mut impl Wire) {
        self.broadcast.add(peer);
        self.outbox.include(peer);
        stream.parcels().for_each(|(id, orders)| post(PeerSet::only(peer), *id, orders, wire));
    }

    pub fn remove_listener(&mut self, peer: PeerId) {
        self.broadcast.remove(peer);
        self.outbox.forget(peer);
    }
}

fn post(to: PeerSet, id: ParcelId, orders: &[Order], wire: &mut impl Wire) {
    if !to.is_empty() {
        wire.message(to, &Message::Parcel(id, codec::compress(&codec::encode_message(&orders))));
    }
}
