//! Takes the other players' packets and messages, and sends this player's.

use std::time::Duration;

use super::{Route, Scheduler, Stage};
use crate::codec;
use crate::codec::wire::{Malformed, Reader};
use crate::game::Speed;
use crate::ids::{ClockTick, PeerId};
use crate::limits::MAX_PENDING_BYTES;
use crate::lockstep::broadcast::Trigger;
use crate::lockstep::copies::SHORTEST_TICK;
use crate::lockstep::entry::Item;
use crate::lockstep::message::Message;
use crate::lockstep::packet::{CopyFlags, Header, LONGEST_LEAD};
use crate::lockstep::stream::Stream;
use crate::lockstep::timing::OwnPhase;
use crate::net::{InputLinks, Lane};
use crate::time::{Moment, millis};

/// A player who is catching up repeats its capacity several times within this.
const CAPACITY_LIFETIME: Duration = millis(2000);

/// A lost one would stall the others for a round trip.
const URGENT_PACKETS: usize = 3;

impl Scheduler {
    pub fn on_message(
        &mut self,
        from: PeerId,
        message: Message,
        net: &mut impl InputLinks,
    ) -> Result<(), Malformed> {
        let (now, topic) = (net.now(), self.local.broadcast.topic());
        match (message, self.merger.stream_mut(from)) {
            (Message::Bulk(id, packed), Some(stream)) if !stream.has_ended() => {
                let orders = codec::decompress(&packed, 2 * MAX_PENDING_BYTES)
                    .and_then(|bytes| codec::decode(&bytes));
                // With no room for it just now, we fetch it with the entry that names it.
                stream.store_bulk(id, orders.map_err(|_| Malformed)?)?;
                net.send(from, topic, &Message::BulkHeld(id));
            }
            (Message::Leaving(tail), Some(stream)) => {
                stream.absorb(&tail)?;
                self.stop_sending_if_gone(from);
            }
            (Message::StreamFrom(first), Some(stream)) => stream.place(first),
            (Message::Bulk(..) | Message::Leaving(_) | Message::StreamFrom(_), _) => {}
            (Message::BulkHeld(id), _) => self.local.outbox.on_held(id, from),
            (Message::Forward(actions), _) => self.on_forward(from, actions, net)?,
            (Message::Capacity(speed), _) => self.on_follower_capacity(now, from, speed),
            (Message::Holds(tick), _) => _ = self.timings.get_mut(from).map(|it| it.holds = tick),
            (Message::Fetch(owner, first), _) => self.on_fetch(from, owner, first, net),
            (Message::Fetched(owner, Some(excerpt)), _) => self.on_excerpt(owner, excerpt)?,
            (Message::Fetched(owner, None), _) => self.fetcher.on_refusal(owner, from, now),
        }
        Ok(())
    }

    pub fn on_packet(
        &mut self,
        now: Moment,
        from: PeerId,
        bytes: &[u8],
        sent_at: Option<Moment>,
    ) -> Result<(), Malformed> {
        let (mut reader, tick_length) = (Reader::new(bytes), self.cadence().tick());
        let header = Header::read(self.config.match_number, &mut reader)?;
        let (Some(header), Some(stream), Some(timing)) =
            (header, self.merger.stream_mut(from), self.timings.get_mut(from))
        else {
            return Ok(());
        };
        // While the others wait for us, nobody's clock can be past our frontier.
        let is_awaited = !matches!(self.stage, Stage::Arriving | Stage::Finished)
            && self.trail.route == Route::Stream;
        if is_awaited && header.due > self.promised.max(self.schedule.tick()) + LONGEST_LEAD {
            return Err(Malformed);
        }
        if let Some(frontier) = header.frontier {
            stream.read(header.first_entry, frontier, reader)?;
        }
        // A view that has yet to come here may have given us a new stream, to which the ack then belongs.
        let ack = header.ack.filter(|_| header.view <= self.view.number());
        self.local.broadcast.on_packet(now, from, &Header { ack, ..header })?;

        let own =
            OwnPhase { due: self.schedule.tick(), fell_due_at: self.fell_due_at, tick_length };
        let own = (self.last_run > ClockTick(0) && self.stage != Stage::Stalled).then_some(own);
        let interval = self.local.broadcast.send_rate().usual();
        timing.on_progress(&header, self.view.number());
        if let Some(samples) = sent_at.map(|at| timing.on_packet(now, &header, at, own, interval)) {
            self.on_samples(now, samples, header.copies.offers);
        }
        self.stop_sending_if_gone(from);
        Ok(())
    }

    pub(super) fn plan_packets(&mut self, net: &impl InputLinks) {
        let (uplink, delay) = (net.uplink(), self.delay());
        let has_bulk = || net.members().any(|(_, link)| link.backlog[Lane::Bulk as usize] > 0);
        self.local.broadcast.plan(
            uplink,
            uplink.is_some() && has_bulk(),
            delay,
            self.trail.calm.is_on_trial(),
        );
        self.look_for_congestion(net);
    }

    /// Slows the match for a player who is catching up, and so has no stream to say this in.
    pub fn on_follower_capacity(&mut self, now: Moment, peer: PeerId, capacity: Speed) {
        self.followers.insert(peer, (capacity, now + CAPACITY_LIFETIME));
    }

    pub(super) fn publish(&mut self, now: Moment) {
        let send_rate = self.local.broadcast.send_rate();
        let for_backlog = send_rate.need_for(self.local.outbox.loose_bytes());
        for_backlog.inspect(|&need| self.delay_estimator.raise(now, need));
        let need = self.delay_estimator.need(now, send_rate.carries().is_some());
        if self.cadence().tick() >= SHORTEST_TICK {
            self.copy_demand.update(now, need.max(self.schedule.delay()));
        } else {
            self.copy_demand.is_on = false;
        }
        let need = self.config.turns.delay_for(need);
        self.followers.retain(|_, (_, until)| now < *until);
        let followers = self.followers.iter().map(|(&peer, &(speed, _))| (speed, peer));
        let capacity =
            followers.fold((self.speed_estimator.capacity(), self.config.own_id), Ord::min);
        let before = std::mem::replace(&mut self.published, (need, capacity));
        if self.trail.route != Route::Stream {
            return;
        }
        if need != before.0 {
            self.local.publish(Item::Need(need));
        }
        if capacity != before.1 {
            self.local.publish(Item::Capacity(capacity.0, capacity.1));
        }
    }

    pub(super) fn send_packets(&mut self, trigger: Trigger, net: &mut impl InputLinks) {
        let (due, frontier) = match (self.stage, self.schedule.tick()) {
            (Stage::Arriving, _) => Default::default(),
            (_, due) if self.local.broadcast.is_stopped() => (due, None),
            (_, due) => {
                (due, Some(self.schedule.frontier().max(self.promised).min(due + LONGEST_LEAD)))
            }
        };
        let (stalled, behind) = (self.stage == Stage::Stalled, self.speed_estimator.is_behind());
        let on_tick = self.trail.route == Route::Stream;
        let (view, copies) = (
            self.view.number(),
            CopyFlags { wants: self.copy_demand.is_on, ..CopyFlags::default() },
        );
        let header = Header {
            due,
            frontier,
            on_tick,
            stalled,
            behind,
            view,
            copies,
            ack: None,
            first_entry: None,
        };
        let held = |peer| self.merger.stream(peer).map_or(0, Stream::length);
        self.local.broadcast.send(trigger, header, held, net);
    }

    pub(super) fn send_urgent_packets(&mut self, net: &mut impl InputLinks) {
        let everybody = Trigger::Urgent(self.local.broadcast.recipients());
        (0..URGENT_PACKETS).for_each(|_| self.send_packets(everybody, net));
    }
}
