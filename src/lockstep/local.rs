//! Our own stream: what goes into it when, and how it reaches the other players.

use std::collections::VecDeque;

use super::broadcast::Broadcast;
use super::entry::{BulkId, Entry, Forwarded, IssueTurn, Item};
use super::message::Message;
use super::outbox::Outbox;
use super::schedule::Schedule;
use super::stream::{self, MAX_PENDING_COST, Stream};
use crate::codec;
use crate::ids::{PeerId, PeerSet};
use crate::net::{InputLinks, Uplink};

/// What others' actions may cost in memory, from their arrival until they have run.
const MAX_FORWARDED_COST: usize = 2 * MAX_PENDING_COST;

pub struct LocalStream {
    pub outbox: Outbox,
    pub broadcast: Broadcast,
    /// Entries that are no orders. They go first, and go in a pause too.
    notices: VecDeque<Item>,
    forwarded_cost: usize,
}

impl LocalStream {
    pub fn new(broadcast: Broadcast) -> Self {
        Self { outbox: Outbox::default(), broadcast, notices: VecDeque::new(), forwarded_cost: 0 }
    }

    /// Queues a fact about ourselves, in place of an older one of its kind.
    pub fn publish(&mut self, item: Item) {
        self.notices.retain(|old| std::mem::discriminant(old) != std::mem::discriminant(&item));
        self.notices.push_back(item);
    }

    /// Queues an action, ours or another's.
    pub fn push(&mut self, item: Item) {
        if item.is_order() { self.outbox.push(item) } else { self.notices.push_back(item) }
    }

    /// Takes another's action, if there is room. Its owner sends again what does not run.
    pub fn forward(&mut self, forwarded: Forwarded) {
        let item = Item::Forwarded(forwarded);
        let cost = self.forwarded_cost + stream::cost(std::slice::from_ref(&item));
        if cost <= MAX_FORWARDED_COST {
            self.forwarded_cost = cost;
            self.push(item);
        }
    }

    /// These items of our stream have come to their tick.
    pub fn on_run(&mut self, items: &[Item]) {
        for item in items.iter().filter(|item| matches!(item, Item::Forwarded(_))) {
            let cost = stream::cost(std::slice::from_ref(item));
            self.forwarded_cost = self.forwarded_cost.saturating_sub(cost);
        }
    }

    /// Our stream has been cut. The actions that were waiting go by way of a proxy.
    pub fn stop(&mut self) {
        self.outbox.clear();
        self.notices.clear();
        self.forwarded_cost = 0;
        self.broadcast.stop();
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
        let tick = schedule.run_tick().max(stream.frontier() + 1);
        let entry = Entry { tick, issued: IssueTurn::new(schedule.turn()), item };
        self.broadcast.push(entry.clone());
        stream.issue(entry);
    }

    /// Sends ahead whatever is too much for the input packets. Nobody waits until a trailing player has it.
    pub fn send_bulk(&mut self, stream: &mut Stream, net: &mut impl InputLinks) {
        let is_thin = self.broadcast.send_rate().carries().is_some();
        if let Some((id, orders)) = self.outbox.pack(self.broadcast.in_step(), is_thin) {
            let to = self.broadcast.in_step() | (self.broadcast.recipients() & net.answering());
            self.upload(to, id, &orders, net);
            stream.store_own_bulk(id, orders);
        }
    }

    pub fn add_recipient(&mut self, peer: PeerId, stream: &Stream, net: &mut impl InputLinks) {
        self.broadcast.add(peer);
        self.outbox.include(peer);
        if self.broadcast.is_hub {
            net.send(peer, self.broadcast.topic(), &Message::StreamFrom(stream.length()));
        }
        for (id, orders) in stream.bulk().filter(|_| !stream.has_ended()) {
            self.upload(PeerSet::only(peer), *id, orders, net);
        }
    }

    pub fn remove_recipient(&mut self, peer: PeerId) {
        self.broadcast.remove(peer);
        self.outbox.forget(peer);
    }

    pub fn set_trailing(&mut self, peers: PeerSet) {
        self.broadcast.set_trailing(peers);
        peers.iter().for_each(|peer| self.outbox.forget(peer));
    }

    fn upload(&self, to: PeerSet, id: BulkId, orders: &[Item], net: &mut impl InputLinks) {
        if !to.is_empty() {
            let message = Message::Bulk(id, codec::compress(&codec::encode_message(&orders)));
            to.iter().for_each(|peer| net.send_bulk(peer, self.broadcast.topic(), &message));
        }
    }
}
