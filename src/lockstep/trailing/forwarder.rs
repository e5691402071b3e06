//! Gets a trailing player's actions into a proxy's stream, and changes the proxy if they do not come back.

use std::time::Duration;

use crate::ids::{PeerId, PeerSet};
use crate::lockstep::entry::{Action, ActionCount};
use crate::lockstep::journal::Journal;
use crate::lockstep::message::Message;
use crate::net::{Lane, Links, Topic};
use crate::planted::{self, Bug};
use crate::time::{Moment, millis};

/// Besides two round trips and two delays, how long a proxy may take to issue an action.
const ISSUE_TIME: Duration = millis(1500);
/// More than this goes on the paced lane, where it holds up no vote.
const LARGEST_PROMPT_BYTES: usize = 1024;

#[derive(Default)]
pub struct Forwarder {
    proxy: Option<PeerId>,
    /// The numbers of the first actions that the proxy has not been sent.
    sent: ActionCount,
    /// What the merger had counted when we last saw progress, and when that was.
    progress: (ActionCount, Moment),
    /// Proxies that have let us down. They are taken again only if nobody else is left.
    shunned: PeerSet,
    is_on_bulk_lane: bool,
}

impl Forwarder {
    pub fn proxy(&self) -> Option<PeerId> {
        self.proxy
    }

    pub fn reset(&mut self) {
        self.proxy = None;
    }

    pub fn shun(&mut self, peer: PeerId) {
        self.shunned.insert(peer);
        self.proxy.take_if(|proxy| *proxy == peer);
    }

    /// Looks for actions that are withheld. There is no `delay` while they could not have come back anyway.
    pub fn watch(&mut self, merged: ActionCount, delay: Option<Duration>, net: &impl Links) {
        let (Some(proxy), now) = (self.proxy, net.now()) else { return };
        let link = net.status(proxy).unwrap_or_default();
        let is_waiting = merged.orders < self.sent.orders || merged.requests < self.sent.requests;
        let is_sending = self.is_on_bulk_lane && link.backlog[Lane::Bulk as usize] > 0;
        match delay.filter(|_| is_waiting && !is_sending && merged == self.progress.0) {
            Some(delay) if now - self.progress.1 > ISSUE_TIME + (link.round_trip + delay) * 2 => {
                self.shun(proxy)
            }
            Some(_) => {}
            None => self.progress = (merged, now),
        }
    }

    /// Keeps the proxy for as long as it serves, and else takes the nearest of the `candidates`.
    pub fn choose(&mut self, candidates: PeerSet, net: &impl Links) {
        if (candidates - self.shunned).is_empty() {
            self.shunned = PeerSet::EMPTY;
        }
        let trusted = candidates - self.shunned;
        let answering = trusted & net.answering();
        let good = if answering.is_empty() { trusted } else { answering };
        if self.proxy.is_some_and(|proxy| good.contains(proxy)) {
            return;
        }
        self.proxy = good.iter().min_by_key(|&peer| net.round_trip(peer).unwrap_or(Duration::MAX));
        (self.progress.1, self.is_on_bulk_lane) = (net.now(), false);
        if !planted::is(Bug::NewProxyGetsOnlyNewCommands) {
            self.sent = ActionCount::default();
        }
    }

    /// Sends what the proxy has not had, and returns whether there was any.
    pub fn send(&mut self, journal: &Journal, topic: Topic, net: &mut impl Links) -> bool {
        let Some(proxy) = self.proxy.filter(|_| self.sent != journal.end()) else { return false };
        let unsent = journal.unmerged(std::mem::replace(&mut self.sent, journal.end()));
        let actions: Vec<(u64, Action)> =
            unsent.map(|(number, action)| (number, action.clone())).collect();
        if actions.is_empty() {
            return false;
        }
        let message = topic.write(&Message::Forward(actions));
        // What follows a large one takes its lane, so as not to overtake it.
        self.is_on_bulk_lane &= net.backlog(proxy, Lane::Bulk) > Some(0);
        self.is_on_bulk_lane |= message.len() > LARGEST_PROMPT_BYTES;
        let lane = if self.is_on_bulk_lane { Lane::Bulk } else { Lane::Prompt };
        net.send_bytes(proxy.into(), lane, message, lane == Lane::Prompt);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lockstep::entry::Request;
    use crate::net::fake::FakeNet;

    #[test]
    fn a_proxy_that_withholds_an_action_is_replaced_and_the_next_gets_it_again() {
        let (mut forwarder, mut journal, mut net) =
            (Forwarder::default(), Journal::default(), FakeNet::new(0, &[1, 2]));
        net.links.get_mut(&PeerId(1)).unwrap().round_trip = millis(50);
        journal.push(Action::Request(Request::Save)).unwrap();
        for ms in (0..2500).step_by(100) {
            net.now = Moment::default() + millis(ms);
            forwarder.watch(ActionCount::default(), Some(millis(50)), &net);
            forwarder.choose(net.linked(), &net);
            forwarder.send(&journal, Topic::Game, &mut net);
        }
        let [(first, sent), (second, again)] = Vec::from(net.sent).try_into().unwrap();
        assert_eq!((first, second, sent), (PeerId(2).into(), PeerId(1).into(), again));
    }
}
