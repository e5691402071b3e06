//! What the scheduler, the monitor and membership have to tell each other because players can trail.

use std::time::Duration;

use super::PlayerMatch;
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet};
use crate::lockstep::{Trouble, ViewChange};
use crate::log::TickPosition;
use crate::net::Net;
use crate::session::event::Event;
use crate::session::output::Output;
use crate::time::{Moment, millis};
use crate::verify::{self, MatchEnd, MatchResult};

/// How long the end of a match waits for the checksum of a trailing player who can finish by itself.
const TRAILING_END_TIME: Duration = millis(2500);
/// Hours of digests from one peer.
const MAX_HELD_BACK: usize = 16_384;

impl PlayerMatch {
    pub(super) fn read_scheduler(&mut self, net: &Net) {
        while let Some(trouble) = self.scheduler.poll_trouble() {
            match trouble {
                Trouble::Step(peer, request) => {
                    self.membership.request_step(net.now, peer, request)
                }
                Trouble::FalseProxy(proxy) => {
                    self.membership.accuse(net.now, proxy, DropReason::ProtocolViolation)
                }
                // One who has run its last tick shows no new ones either.
                Trouble::Hung(peer)
                    if net.now >= self.membership.extended_until()
                        && self.monitor.verifier().running().contains(peer) =>
                {
                    self.membership.accuse(net.now, peer, DropReason::Unresponsive)
                }
                Trouble::Hung(_) => {}
                Trouble::Lost => self.start_afresh(),
            }
        }
    }

    /// We cannot get from our state to the others' next tick, and so come back by a snapshot.
    fn start_afresh(&mut self) {
        if self.decided.is_none() {
            self.output.push_back(Output::Removed(DropReason::Unresponsive));
        }
    }

    pub(super) fn on_step_changes(&mut self, change: &ViewChange) {
        self.monitor.on_cuts(change.view.number(), change.unasked);
        self.release_held_back();
        let tick = self.scheduler.last_game_tick();
        let trailing =
            change.stragglers.iter().map(|(&peer, &reason)| Event::Trailing { peer, reason, tick });
        let in_step = change.recalled.iter().map(|peer| Event::InStep { peer });
        self.output.extend(trailing.chain(in_step).map(Output::from));
    }

    pub(super) fn on_verify_message(&mut self, from: PeerId, message: verify::Message) {
        if self.held_back.len() < MAX_HELD_BACK {
            self.held_back.push_back((from, message));
        }
        self.release_held_back();
    }

    /// No checksum is compared with a void tick's, and none of a newcomer's before we have come to its first tick.
    pub(super) fn release_held_back(&mut self) {
        if self.scheduler.must_rewind() {
            return;
        }
        self.monitor.set_view(self.membership.view().number());
        if !self.held_back.is_empty() {
            let present = self.monitor.present();
            while let Some(place) =
                self.held_back.iter().position(|&(from, _)| present.contains(from))
            {
                if let Some((from, message)) = self.held_back.remove(place) {
                    self.monitor.on_message(from, message);
                }
            }
        }
    }

    /// Takes back the ticks that a cut has made void, and returns where we then stand. No tick may be running.
    pub fn rewind(&mut self, now: Moment) -> Option<TickPosition> {
        if !self.scheduler.must_rewind() {
            return None;
        }
        let before = self.position();
        if !(self.scheduler.rewind(now) && self.monitor.rewind(self.scheduler.last_game_tick())) {
            self.output.push_back(Output::Removed(DropReason::Unresponsive));
            return None;
        }
        self.result = Default::default();
        let at = self.position();
        self.output.extend(
            (at.tick < before.tick).then(|| Event::TakenBack(at.tick + 1..=before.tick).into()),
        );
        self.output.extend((at.pace != before.pace).then(|| Event::Pace(at.pace).into()));
        Some(at)
    }

    /// Lets the match end without the trailing players who are far behind.
    pub(super) fn excuse_trailing(&mut self, now: Moment) {
        let waited = self.result.waiting_since().map_or(Duration::ZERO, |since| now - since);
        if waited < TRAILING_END_TIME {
            return self.monitor.set_excusable(PeerSet::EMPTY);
        }
        let excusable = self.scheduler.trailing_that_hold(self.scheduler.last_run());
        self.monitor.set_excusable(excusable);
        // After a view with a cut, each trailing player has to say anew that it has stopped.
        if waited.min(now - self.viewed_at) > self.timeouts.silence * 2 && self.monitor.is_quiet() {
            let stuck =
                self.monitor.verifier().running() & (self.view().trailing_peers() - excusable);
            stuck
                .iter()
                .for_each(|peer| self.membership.accuse(now, peer, DropReason::Unresponsive));
        }
    }

    /// Reports the end that the view has decided, unless we trail and are still on our way there.
    pub(super) fn end_if_decided(&mut self) {
        let Some(MatchEnd { tick, result, checksum, .. }) = self.decided.as_ref().map(|it| &it.end)
        else {
            return;
        };
        let (scheduler, monitor) = (&self.scheduler, &self.monitor);
        let is_short = scheduler.must_rewind()
            || !self.result.has_stopped() && monitor.verifier().ran() < *tick;
        let is_catching_up = scheduler.trails() && *result != MatchResult::Void;
        if is_catching_up && is_short && scheduler.stalled_since().is_none() {
            return;
        }
        // The others did not wait for our checksums, and so have not repaired us.
        let has_wrong_state =
            is_catching_up && monitor.verifier().ran() == *tick && monitor.checksum() != *checksum;
        let result = self.decided.take();
        self.output.push_back(if has_wrong_state {
            Output::WrongLastState
        } else {
            Output::Over(result)
        });
    }
}
