//! Our own stream: what goes into it when, and how it reaches the other players.

use std::collections::{BTreeMap, VecDeque};

use super::broadcast::Broadcast;
use super::entry::{BulkId, Entry, Forwarded, IssueTurn, Item};
use super::journal::MAX_PENDING_REQUESTS;
use super::message::Message;
use super::outbox::Outbox;
use super::schedule::Schedule;
use super::stream::{self, MAX_PENDING_COST, Stream};
use crate::codec;
use crate::ids::{ClockTick, PeerId, PeerSet};
use crate::limits::{MAX_PENDING_BYTES, MAX_STAR_SEATS};
use crate::net::{InputLinks, Lane, Uplink};

/// What others' actions may cost in memory, from their arrival until they have run.
const MAX_FORWARDED_COST: usize = 2 * MAX_PENDING_COST;
/// A player may have this much besides, so that no other can shut it out.
const RESERVED_COST: usize = MAX_PENDING_COST / MAX_STAR_SEATS;

/// What we have taken from one player whose proxy we are, and has not run.
#[derive(Default)]
struct Load {
    cost: usize,
    requests: usize,
}

pub struct LocalStream {
    pub outbox: Outbox,
    pub broadcast: Broadcast,
    /// Our own entries that are no orders. They go first, and go in a pause too.
    notices: VecDeque<Item>,
    /// Others' requests. They go last, so that a flood of them holds up no order.
    forwarded_requests: VecDeque<Item>,
    loads: BTreeMap<PeerId, Load>,
    /// The tick of our last entry with another's action.
    forwarded_through: ClockTick,
}

impl LocalStream {
    pub fn new(broadcast: Broadcast) -> Self {
        let (outbox, notices, forwarded_requests, loads, forwarded_through) = Default::default();
        Self { outbox, broadcast, notices, forwarded_requests, loads, forwarded_through }
    }

    /// Queues a fact about ourselves, in place of an older one of its kind.
    pub fn publish(&mut self, item: Item) {
        self.notices.retain(|old| std::mem::discriminant(old) != std::mem::discriminant(&item));
        self.notices.push_back(item);
    }

    /// Queues an action of ours.
    pub fn push(&mut self, item: Item) {
        if item.is_order() { self.outbox.push(item) } else { self.notices.push_back(item) }
    }

    /// Takes another's action, if there is room. Its owner sends again what does not run.
    pub fn forward(&mut self, forwarded: Forwarded) {
        let (owner, item) = (forwarded.owner, Item::Forwarded(forwarded));
        let cost = stream::cost(std::slice::from_ref(&item));
        let total: usize = self.loads.values().map(|load| load.cost).sum();
        let load = self.loads.entry(owner).or_default();
        if total + cost > MAX_FORWARDED_COST && load.cost + cost > RESERVED_COST {
            return;
        }
        if item.is_order() {
            load.cost += cost;
            self.outbox.push(item);
        } else if load.requests < MAX_PENDING_REQUESTS {
            load.requests += 1;
            self.forwarded_requests.push_back(item);
        }
    }

    /// These items of our stream have come to their tick.
    pub fn on_run(&mut self, items: &[Item]) {
        for item in items {
            let Item::Forwarded(Forwarded { owner, .. }) = item else { continue };
            let load = self.loads.entry(*owner).or_default();
            if item.is_order() {
                load.cost = load.cost.saturating_sub(stream::cost(std::slice::from_ref(item)));
            } else {
                load.requests = load.requests.saturating_sub(1);
            }
        }
    }

    /// Our stream has been cut. The actions that were waiting go by way of a proxy.
    pub fn stop(&mut self) {
        self.outbox.clear();
        self.notices.clear();
        self.forwarded_requests.clear();
        self.loads.clear();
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
        while !(self.notices.is_empty()
            && self.outbox.is_empty()
            && self.forwarded_requests.is_empty())
        {
            let room = self.broadcast.room(schedule.run_tick(), uplink);
            let fits = |item: &mut Item| item.wire_size() <= room;
            let next = match self.notices.front() {
                // The view may drop that action's owner, whose last commands would then not run.
                Some(Item::View(_)) if self.forwarded_through >= schedule.run_tick() => None,
                Some(_) => self.notices.pop_front_if(fits),
                None => with_orders
                    .then(|| self.outbox.pop(room))
                    .flatten()
                    .or_else(|| self.forwarded_requests.pop_front_if(fits)),
            };
            let Some(item) = next else { return };
            self.issue(item, schedule, stream);
        }
    }

    pub fn issue(&mut self, item: Item, schedule: &Schedule, stream: &mut Stream) {
        let tick = schedule.run_tick().max(stream.frontier() + 1);
        if matches!(item, Item::Forwarded(_)) {
            self.forwarded_through = tick;
        }
        let entry = Entry { tick, issued: IssueTurn::new(schedule.turn()), item };
        self.broadcast.push(entry.clone());
        stream.issue(entry);
    }

    /// Sends ahead whatever is too much for the input packets. Nobody waits until a trailing player has it,
    /// and one whose line is full fetches it later.
    pub fn send_bulk(&mut self, stream: &mut Stream, net: &mut impl InputLinks) {
        let is_thin = self.broadcast.send_rate().carries().is_some();
        if let Some((id, orders)) = self.outbox.pack(self.broadcast.in_step(), is_thin) {
            let has_room =
                net.linked_where(|it| it.backlog[Lane::Bulk as usize] < MAX_PENDING_BYTES);
            let to = self.broadcast.in_step()
                | (self.broadcast.recipients() & net.answering() & has_room);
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
            let bytes = self.broadcast.topic().write(&message);
            for peer in to.iter() {
                // The entry does not wait for a trailing player, which stalls until it has this.
                let is_urgent = !self.broadcast.in_step().contains(peer);
                net.send_bytes(peer.into(), Lane::Bulk, bytes.clone(), is_urgent);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::game::Speed;
    use crate::ids::{MatchNumber, SeatId};
    use crate::lockstep::TickRate;
    use crate::lockstep::entry::{Action, Order};

    #[test]
    fn a_player_who_has_used_up_a_proxys_room_shuts_out_no_other() {
        let cadence = TickRate::try_from(20).unwrap().at(Speed::NORMAL);
        let mut local = LocalStream::new(Broadcast::new(MatchNumber(1), cadence, PeerSet::EMPTY));
        let mut is_taken = |owner| {
            let action = Action::Order(Order::Command { seat: SeatId(0), bytes: vec![0; 100] });
            let before = local.outbox.loose_bytes();
            local.forward(Forwarded { owner: PeerId(owner), number: 0, action });
            local.outbox.loose_bytes() > before
        };
        assert!((0..MAX_FORWARDED_COST).any(|_| !is_taken(1)));
        assert!(is_taken(2) && !is_taken(1));
    }
}
