//! What the scheduler does when players come, go, and go out of step or back.

use super::{Scheduler, Stage};
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet, SeatId};
use crate::lockstep::entry::Item;
use crate::lockstep::merger::first_index;
use crate::lockstep::message::Message;
use crate::lockstep::stream::{Stream, Tail};
use crate::lockstep::{Cut, Ending, Streams, View, ViewChange};
use crate::net::InputLinks;
use crate::planted::{self, Bug};

impl Scheduler {
    /// Follows a view whose cuts have been [installed](Streams::install).
    pub fn on_view(&mut self, change: &ViewChange, net: &mut impl InputLinks) {
        let (now, own_id, number) = (net.now(), self.config.own_id, change.view.number());
        if change.stragglers.contains_key(&own_id) {
            self.local.stop();
            self.trail.calm.on_trouble(now);
        }
        change.stragglers.keys().for_each(|&peer| self.patience.on_trailing(peer, now));
        for member in change.view.members().filter(|it| change.recalled.contains(it.peer)) {
            self.merger.recall(member, number);
            self.patience.on_return(member.peer, now);
        }
        if change.recalled.contains(own_id) {
            self.local.broadcast.restart(first_index(number));
            self.promise(self.promised);
        }
        if let Some(newcomer) = change.admitted {
            self.merger.admit(newcomer, &change.view);
        }
        if let Some(newcomer) =
            change.admitted.filter(|it| self.view.neighbours_of(own_id).contains(it.peer))
        {
            self.timings.add(newcomer.peer);
            self.patience.on_return(newcomer.peer, now);
            let (local, _, stream) = self.own_stream();
            local.add_recipient(newcomer.peer, stream, net);
        }
        self.note_who_trails();
        self.update_route(now);
        self.local.publish(Item::View(number));
        self.issue_waiting(net);
        if self.stage == Stage::Ready && !self.merger.lacking(self.schedule.tick()).is_empty() {
            self.stage = Stage::Stalled;
        }
    }

    pub(super) fn note_who_trails(&mut self) {
        if let Some(hub) = self.view.hub() {
            if hub == self.config.own_id {
                self.local.broadcast.is_hub = true
            } else {
                self.local.stop()
            }
        }
        self.local.set_trailing(self.view.trailing_peers());
        self.timings.set_trailing(self.view.trailing_peers());
    }

    /// Takes out a player who has gone before the start.
    pub fn exclude(&mut self, peer: PeerId, reason: DropReason) {
        self.merger.exclude(peer, reason);
        self.view = self.view.without(PeerSet::only(peer));
        self.stop_sending_to(peer);
    }

    /// Sends nothing more to `peer`, and waits for nothing from it.
    fn stop_sending_to(&mut self, peer: PeerId) {
        self.local.remove_recipient(peer);
        self.timings.remove(peer);
    }

    pub(super) fn stop_sending_if_gone(&mut self, peer: PeerId) {
        if self.merger.stream(peer).is_some_and(Stream::has_lost_its_owner) {
            self.stop_sending_to(peer);
        }
    }

    /// Empties a seat as of the next tick. Returns its player if that has no other, and so is out. It
    /// still gets our stream until a view drops it, as it has to reach this tick too.
    pub fn eject(&mut self, seat: SeatId) -> Option<PeerId> {
        self.is_eventful = true;
        let peer =
            self.merger.replicated.eject(seat).filter(|&peer| Some(peer) != self.view.referee())?;
        self.merger.close(peer, self.schedule.tick());
        Some(peer)
    }

    /// Ends our own stream, so that the others need not wait for us. Call nothing after it.
    pub fn leave(&mut self, net: &mut impl InputLinks) {
        self.forward(net);
        if matches!(self.stage, Stage::Unstarted | Stage::Arriving)
            || self.local.broadcast.is_stopped()
        {
            return;
        }
        let (local, schedule, stream) = self.own_stream();
        local.issue(Item::Leave, schedule, stream);
        let leaving = Message::Leaving(stream.tail());
        self.send_urgent_packets(net);
        net.send_all(self.local.broadcast.recipients(), self.local.broadcast.topic(), &leaving);
    }
}

impl Streams for Scheduler {
    type Tail = Tail;

    fn freeze(&mut self, peer: PeerId) -> Tail {
        self.merger.freeze(peer)
    }

    fn reaches_further(tail: &Tail, than: &Tail) -> bool {
        tail.reach() > than.reach()
    }

    fn may_trail(&self, peer: PeerId) -> bool {
        let has_run = self.timings.get(peer).map_or(self.last_run, |timing| timing.has_run());
        self.config.tolerance.lets_anybody_trail()
            && self.merger.status(peer).is_some_and(|it| !it.is_newcomer || has_run > it.opened_on)
    }

    fn install(&mut self, cuts: &[Cut<Tail>], view: &View) {
        if !view.peers().contains(self.config.own_id) {
            return;
        }
        self.view = view.clone();
        let stands = self.merger.install(cuts.iter(), view.number(), self.merged_through());
        let stands = stands.filter(|_| !planted::is(Bug::VoidTicksStand));
        self.void_after = self.void_after.into_iter().chain(stands).min();
        for cut in cuts.iter().filter(|cut| matches!(cut.ending, Ending::Dropped(_))) {
            self.stop_sending_to(cut.peer);
        }
    }
}
