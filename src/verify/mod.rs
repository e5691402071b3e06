//! Compares checksums between peers: finds the first tick on which they differ, and who is right.
//!
//! Sending each tick's checksum to everybody would double the size of a beat. So the checksums
//! are chained into one digest, which is sent twice a second. Only peers whose digests differ
//! exchange the checksums behind them. That tells each peer what every other had on the first bad
//! tick, so each can [`tally`] the same votes with no further message.

mod comparison;
mod history;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use comparison::{Comparison, Dissent, Standing};
use history::History;
pub(crate) use history::{Check, Footing};
use serde::{Deserialize, Serialize};
pub use tally::Authority;
pub(crate) use tally::{Ballots, Judges, Split, tally};

use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::time::Moment;

/// By the clock and not by ticks, since a game that has gone wrong often slows down or hangs.
const DIGEST_INTERVAL: Duration = Duration::from_millis(450);

/// This peer's game and another's have parted ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Desync {
    /// The first checked tick on which they differ. Tick 0 is the state that each loaded.
    pub tick: TickNumber,
    /// The other peer. Which of the two is right takes a [`Diagnosis`](crate::Diagnosis).
    pub peer: PeerId,
    /// What differed.
    pub cause: DesyncCause,
}

/// What differed first in a [`Desync`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DesyncCause {
    /// The same commands led to different states: the game is not deterministic, or its state was
    /// altered.
    State,
    /// The two ran different commands: somebody sent each of them something else.
    Commands,
}

impl DesyncCause {
    fn between(a: Option<Check>, b: Option<Check>) -> Self {
        match a.zip(b) {
            Some((a, b)) if a.commands != b.commands => Self::Commands,
            _ => Self::State,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Digest {
    /// The last tick that ran. The chain covers every check through it.
    tick: TickNumber,
    chain: u64,
    /// The sender runs no more ticks.
    last: bool,
}

/// Counts how often one peer has told another that it has rewritten its history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Draft(u32);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Message {
    Digest(Digest),
    /// The sender's checks from a tick on, since they do not fit this draft of the receiver's.
    Details {
        draft: Draft,
        from: TickNumber,
        checks: Vec<Check>,
    },
    /// All that the sender has said of the ticks after this one is void.
    Rewritten {
        after: TickNumber,
        repaired_since: Option<TickNumber>,
    },
    /// The sender has everybody's last digest. Nobody needs to stay for its sake.
    Confirmed,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Send(PeerSet, Message),
    Desync(Desync),
    /// A peer that was wrong from `since` on has taken the right state of `tick`.
    Repaired {
        peer: PeerId,
        since: TickNumber,
        tick: TickNumber,
    },
}

pub(crate) struct Verifier {
    own_id: PeerId,
    /// When the checks that no digest covers yet must be sent.
    digest_at: Option<Moment>,
    history: History,
    peers: BTreeMap<PeerId, Comparison>,
    /// Our history is wrong, so there is no point in comparing until it has been rewritten.
    is_outvoted: bool,
    stopped: bool,
    confirmed: bool,
    output: VecDeque<Output>,
}

impl Verifier {
    /// The first check is to be that of the state after `first`.
    pub fn new(own_id: PeerId, others: PeerSet, first: TickNumber) -> Self {
        Self {
            own_id,
            digest_at: None,
            history: History::default(),

            peers: others.iter().map(|peer| (peer, Comparison::starting_on(first))).collect(),
            is_outvoted: false,
            stopped: false,
            confirmed: false,
            output: VecDeque::new(),
        }
    }

    /// The last check and the chain up to it.
    pub fn latest(&self) -> Footing {
        self.history.latest()
    }

    /// The last tick that has run, checked or not.
    pub fn ran(&self) -> TickNumber {
        self.history.ran().unwrap_or_default()
    }

    /// Goes on after `tick` from another's footing, with those of the peers that are playing by then.
    pub fn resume(&mut self, footing: Footing, tick: TickNumber, players: PeerSet) {
        self.peers.retain(|&peer, _| players.contains(peer));
        self.peers.values_mut().for_each(|peer| peer.start_over(tick + 1));
        self.history = History::after(footing, tick);
    }

    /// Compares with `peer` too, from the next tick on.
    pub fn admit(&mut self, peer: PeerId) {
        self.peers.insert(peer, Comparison::starting_on(self.ran() + 1));
    }

    /// Whether the peers have compared the check on `tick`, and ours has not lost.
    pub fn is_agreed(&self, tick: TickNumber) -> bool {
        let with_us = self.peers.values().filter(|peer| peer.agrees_on(tick)).count();
        let is_told = |peer: &Comparison| peer.agrees_on(tick) || peer.is_judged();
        !self.is_outvoted
            && (2 * (with_us + 1) > self.peers.len() + 1 || self.peers.values().all(is_told))
    }

    /// Notes that `tick` has run, with its check if it has one.
    pub fn record(&mut self, now: Moment, tick: TickNumber, check: Option<Check>) {
        self.history.record(tick, check);
        if check.is_some_and(|check| check.last) {
            return self.stop();
        } else if check.is_some() {
            self.digest_at.get_or_insert(now + DIGEST_INTERVAL);
        }
        if self.peers.values().any(|peer| !peer.early.is_empty()) || self.peers.is_empty() {
            self.compare();
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.digest_at
    }

    pub fn poll(&mut self, now: Moment) {
        if self.digest_at.is_some_and(|at| now >= at) {
            self.send_digest();
        }
    }

    /// No more ticks will run here.
    pub fn stop(&mut self) {
        if !std::mem::replace(&mut self.stopped, true) {
            self.send_digest();
            self.compare();
        }
    }

    /// Takes back a stop that a wrong state brought about.
    pub fn go_on(&mut self) {
        self.stopped = false;
    }

    fn send_digest(&mut self) {
        self.digest_at = None;
        self.tell_all(Message::Digest(Digest {
            tick: self.ran(),
            chain: self.latest().chain,
            last: self.stopped,
        }));
    }

    fn tell_all(&mut self, message: Message) {
        if !self.peers.is_empty() {
            self.output.push_back(Output::Send(self.peers(), message));
        }
    }

    /// Waits for nothing more from `peer`. If we both have stopped, the verdict on it still counts.
    /// Otherwise it may have got to its end on ticks that its drop makes void.
    pub fn on_departure(&mut self, id: PeerId) {
        match self.peers.get_mut(&id) {
            Some(peer) if self.stopped && peer.stopped_at.is_some() => {
                peer.confirmed = true;
                if self.is_outvoted || !matches!(peer.standing, Standing::AgreedBefore(_)) {
                    peer.standing = Standing::Apart;
                }
            }
            _ => drop(self.peers.remove(&id)),
        }
        self.compare();
    }

    pub fn on_message(&mut self, now: Moment, from: PeerId, message: Message) {
        let is_first_dissent = self.first_dissent().is_none();
        let Some(peer) = self.peers.get_mut(&from) else { return };
        match message {
            Message::Digest(digest) => peer.on_digest(digest),
            // It has not heard of our rewrite yet, and will start over when it does.
            Message::Details { draft, .. } if draft != peer.our_draft => {}
            Message::Details { from: first, checks, .. } => {
                self.output.extend(
                    peer.details(&self.history, first)
                        .map(|details| Output::Send(PeerSet::only(from), details)),
                );
                if !self.is_outvoted && peer.is_compared() {
                    let (tick, ours, theirs) = self.history.first_difference(first, &checks);
                    peer.standing = Standing::Apart;
                    peer.dissent.get_or_insert(Dissent { tick, ours, theirs, heard_at: now });
                    let cause = DesyncCause::between(ours, theirs);
                    self.output.push_back(Output::Desync(Desync { tick, peer: from, cause }));
                    if is_first_dissent {
                        // It is our vote, for those who agree with us.
                        self.send_digest();
                    }
                }
            }
            Message::Rewritten { after, repaired_since } => {
                let was_wrong =
                    self.is_outvoted || !matches!(peer.standing, Standing::AgreedBefore(_));
                let repair = |since| Output::Repaired { peer: from, since, tick: after };
                self.output.extend(repaired_since.filter(|_| was_wrong).map(repair));
                peer.on_rewritten(after);
            }
            Message::Confirmed => peer.confirmed = true,
        }
        self.compare();
    }

    fn compare(&mut self) {
        // Whoever ran on past the tick that finished the match here differs from us.
        let reached =
            if self.has_finished() { Some(TickNumber(u32::MAX)) } else { self.history.ran() };
        for (&id, peer) in self.peers.iter_mut().filter(|_| !self.is_outvoted) {
            let details = peer.compare(&self.history, reached);
            self.output.extend(details.map(|details| Output::Send(PeerSet::only(id), details)));
        }
        self.history.forget_before(self.needed_from());
        if self.stopped && !self.confirmed && self.unsettled().is_empty() {
            self.confirmed = true;
            self.tell_all(Message::Confirmed);
        }
    }

    /// The first tick that may still turn out to be the start of a desync, or is one in dispute.
    pub fn needed_from(&self) -> TickNumber {
        self.peers.values().filter_map(Comparison::needed_from).fold(self.ran() + 1, Ord::min)
    }

    fn first_dissent(&self) -> Option<Dissent> {
        self.peers.values().filter_map(|peer| peer.dissent).min_by_key(|dissent| dissent.tick)
    }

    /// Since when a difference has been waiting for the others' votes.
    pub fn disputed_since(&self) -> Option<Moment> {
        self.first_dissent().map(|dissent| dissent.heard_at)
    }

    /// What each peer had on the first tick in dispute, once all have said or if it is `overdue`.
    pub fn ballots(&self, overdue: bool) -> Option<Ballots> {
        let Dissent { tick, ours, .. } = self.first_dissent()?;
        let mut checks = vec![(self.own_id, ours)];
        for (&id, peer) in self.peers.iter().filter(|(_, peer)| peer.votes_on(tick)) {
            match peer.dissent {
                Some(dissent) if dissent.tick == tick => checks.push((id, dissent.theirs)),
                Some(_) => checks.push((id, ours)),
                None if peer.agrees_on(tick) => checks.push((id, ours)),
                None => overdue.then_some(())?,
            }
        }
        Some(Ballots { tick, checks })
    }

    /// Takes the outcome of the [`ballots`](Self::ballots). A minority that `must_yield` is awaited
    /// until it has rewritten its history or gone, and any other is compared with no more.
    pub fn settle(&mut self, splits: &[Split], must_yield: bool) {
        for &Split { tick, minority, .. } in splits {
            let is_ours = minority.contains(self.own_id);
            self.is_outvoted |= must_yield && is_ours;
            for (_, peer) in
                self.peers.iter_mut().filter(|&(&id, _)| must_yield && minority.contains(id))
            {
                // One that disagreed and now agrees has been quicker than our count.
                if is_ours || peer.standing == Standing::Apart {
                    peer.standing = Standing::Outvoted(tick);
                }
            }
        }
        let tick = splits.first().map(|split| split.tick);
        for peer in self.peers.values_mut() {
            peer.dissent.take_if(|dissent| {
                self.is_outvoted || Some(dissent.tick) == tick || tick.is_none()
            });
        }
        self.compare();
    }

    /// Makes `footing` our history through its tick, and voids all that came after.
    pub fn rewrite(&mut self, footing: Footing, repaired_since: Option<TickNumber>) {
        let after = footing.check.tick;
        self.history = History::after(footing, after);
        (self.is_outvoted, self.stopped, self.confirmed) = (false, false, false);

        self.peers.values_mut().for_each(|peer| peer.on_own_rewrite(after));
        self.tell_all(Message::Rewritten { after, repaired_since });
        if footing.check.last { self.stop() } else { self.compare() }
    }

    pub fn peers(&self) -> PeerSet {
        self.peers_that(|_| true)
    }

    fn peers_that(&self, wanted: impl Fn(&Comparison) -> bool) -> PeerSet {
        self.peers.iter().filter(|(_, peer)| wanted(peer)).map(|(&id, _)| id).collect()
    }

    /// The peers, this one included, that have lost a vote and not rewritten their history since.
    pub fn outvoted(&self) -> PeerSet {
        let own = if self.is_outvoted { PeerSet::only(self.own_id) } else { PeerSet::EMPTY };
        own | self.peers_that(|peer| matches!(peer.standing, Standing::Outvoted(_)))
    }

    /// The peers that have said that they run no more ticks.
    pub fn stopped_peers(&self) -> PeerSet {
        self.peers_that(|peer| peer.stopped_at.is_some())
    }

    /// Whether a peer has stopped for good on a tick that we ran without finishing. It will send no
    /// more commands, so the match cannot go on.
    pub fn was_left_behind(&self) -> bool {
        !self.stopped
            && !self.is_outvoted
            && self
                .peers
                .values()
                .any(|peer| peer.is_settled() && peer.stopped_at <= Some(self.ran()))
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped
    }

    /// Whether it was the game that stopped the match.
    pub fn has_finished(&self) -> bool {
        self.stopped && self.latest().check.last
    }

    /// Whether we have stopped, and have compared everybody's last digest.
    pub fn is_confirmed(&self) -> bool {
        self.confirmed
    }

    pub fn all_confirmed(&self) -> bool {
        self.confirmed && self.peers.values().all(|peer| peer.confirmed)
    }

    /// The peers whose last word we are still waiting for.
    pub fn unsettled(&self) -> PeerSet {
        self.peers_that(|peer| !peer.is_settled() || self.is_outvoted && !peer.confirmed)
    }

    pub fn all_agree(&self) -> bool {
        self.has_finished()
            && !self.is_outvoted
            && self.peers.values().all(|peer| matches!(peer.standing, Standing::AgreedBefore(_)))
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.output.pop_front()
    }
}
