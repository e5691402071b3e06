//! What falls due on one slot: repeats, probes, goodbyes and its end.

use std::time::Duration;

use super::Mesh;
use super::event::Loss;
use super::handshake::Callee;
use super::handshaker::Handshaker;
use super::packet::LinkId;
use super::relay::Relays;
use super::router::Router;
use super::send_queue::SendQueue;
use super::slots::Slot;
use crate::time::{Moment, earliest};

pub fn deadline(slot: &Slot, send_queue: &SendQueue) -> Option<Moment> {
    match slot {
        Slot::Calling(call) => Some(call.retry.at),
        Slot::Connected(connection) => {
            earliest([connection.deadline(send_queue), slot.expires_at()])
        }
        Slot::Free | Slot::Answering(_) => slot.expires_at(),
    }
}

impl Mesh {
    /// Sends what is due, and returns why the slot is to be freed, if it is.
    pub(super) fn poll_slot(&mut self, now: Moment, id: LinkId) -> Option<Loss> {
        let Self { slots, shared, spectators, .. } = self;
        let due = |at: Option<Moment>| at.is_some_and(|at| at <= now);
        match slots.get(id)? {
            slot if due(slot.expires_at()) => return Some(Loss::Expired),
            Slot::Calling(call) if now >= call.retry.at => {
                let relays = Relays::among(slots, *spectators);
                let Slot::Calling(call) = slots.get(id)? else { return None };
                let is_relayed = matches!(call.callee, Callee::Member { .. });
                let interval = if is_relayed { relays.pause } else { Duration::ZERO };
                call.retry.fire_at_most_every(now, interval);
                Handshaker::send_hello(now, call, &relays, shared);
            }
            Slot::Connected(connection) => {
                let remote = connection.remote;
                if due(connection.confirm_at()) {
                    let relays = Relays::towards(remote, slots, *spectators);
                    slots.at(id)?.send_confirm(now, &relays, &mut shared.send_queue);
                }
                let connection = slots.at(id)?;
                connection.transmit(now, &mut shared.send_queue);
                if due(connection.closed_at()) {
                    connection.say_goodbye(now, &mut shared.send_queue);
                    return Some(Loss::Goodbye);
                } else if due(connection.route_deadline()) {
                    let relays = Relays::towards(remote, slots, *spectators);
                    slots.at(id)?.route(now, &relays, shared, Router::on_timeout);
                }
            }
            Slot::Calling(_) | Slot::Free | Slot::Answering(_) => {}
        }
        None
    }
}
