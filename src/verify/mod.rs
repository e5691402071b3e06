//! Compares checksums between peers, and finds the first tick on which they differ.
//!
//! Sending each tick's checksum to everybody would double the size of a beat. So the checksums
//! are chained into one digest, which is sent twice a second. Only peers whose digests differ
//! exchange the checksums behind them.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::codec;
use crate::game::Checksum;
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::time::Moment;

/// Checks are kept until every peer's digest has covered them: over a minute's at the least.
const MAX_HISTORY: usize = 8192;
/// By the clock and not by ticks, since a game that has gone wrong often slows down or hangs.
const DIGEST_INTERVAL: Duration = Duration::from_millis(450);
const MAX_EARLY_DIGESTS: usize = 256;

/// This peer's game and another's have parted ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Desync {
    /// The first checked tick on which they differ. Tick 0 is the state that each loaded.
    pub tick: TickNumber,
    /// The other peer. Which of the two is right cannot be told from one pair.
    pub peer: PeerId,
    /// What differed.
    pub cause: DesyncCause,
}

/// What differed first in a [`Desync`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DesyncCause {
    /// The same commands led to different states: the game is not deterministic, or its state was
    /// altered.
    State,
    /// The two ran different commands: somebody sent each of them something else.
    Commands,
}

/// What one peer found after one tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Check {
    pub tick: TickNumber,
    pub state: Checksum,
    /// A running hash of all commands so far.
    pub commands: u64,
    /// The game finished on this tick.
    pub last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Digest {
    tick: TickNumber,
    chain: u64,
    /// The sender runs no more ticks.
    last: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Message {
    Digest(Digest),
    /// The checks since the last digest that matched.
    Details(Vec<Check>),
    /// The sender has everybody's last digest. Nobody needs to stay for its sake.
    Confirmed,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Send(PeerSet, Message),
    Desync(Desync),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    /// The same on every check before this tick.
    AgreedBefore(TickNumber),
    AwaitingDetails,
    Diverged,
}

struct Comparison {
    standing: Standing,
    /// Its digests of ticks that we have not run yet.
    early: VecDeque<Digest>,
    stopped_at: Option<TickNumber>,
    confirmed: bool,
}

impl Comparison {
    fn from(tick: TickNumber) -> Self {
        Self {
            standing: Standing::AgreedBefore(tick),
            early: VecDeque::new(),
            stopped_at: None,
            confirmed: false,
        }
    }

    fn is_settled(&self) -> bool {
        self.stopped_at.is_some() && self.standing != Standing::AwaitingDetails
    }
}

pub(crate) struct Verifier {
    check_every: u32,
    /// When the checks that no digest covers yet must be sent.
    digest_at: Option<Moment>,
    /// Each check, with the chain up to and including it.
    history: VecDeque<(Check, u64)>,
    latest: (Check, u64),
    peers: BTreeMap<PeerId, Comparison>,
    stopped: bool,
    confirmed: bool,
    output: VecDeque<Output>,
}

impl Verifier {
    pub fn new(others: PeerSet, check_every: u32) -> Self {
        let check_every = check_every.max(1);
        let nothing = Check { tick: TickNumber(0), state: Checksum(0), commands: 0, last: false };
        Self {
            check_every,
            digest_at: None,
            history: VecDeque::new(),
            latest: (nothing, 0),
            peers: others.iter().map(|peer| (peer, Comparison::from(TickNumber(0)))).collect(),
            stopped: false,
            confirmed: false,
            output: VecDeque::new(),
        }
    }

    /// The last check and the chain up to it, from which a newcomer goes on.
    pub fn footing(&self) -> (Check, u64) {
        self.latest
    }

    /// Goes on from another's footing, with those of the peers that are playing by then.
    pub fn resume(&mut self, footing: (Check, u64), players: PeerSet) {
        self.peers.retain(|&peer, _| players.contains(peer));
        self.peers
            .values_mut()
            .for_each(|peer| peer.standing = Standing::AgreedBefore(footing.0.tick + 1));
        (self.latest, self.history) = (footing, VecDeque::from([footing]));
    }

    /// Compares with `peer` too, from the next check on.
    pub fn admit(&mut self, peer: PeerId) {
        self.peers.insert(peer, Comparison::from(self.latest.0.tick + 1));
    }

    /// Whether the peers have compared the check on `tick`, and no majority is against ours.
    pub fn is_agreed(&self, tick: TickNumber) -> bool {
        let count = |wanted: fn(Standing, TickNumber) -> bool| {
            self.peers.values().filter(|peer| wanted(peer.standing, tick)).count()
        };
        let with_us = 1 + count(
            |standing, tick| matches!(standing, Standing::AgreedBefore(next) if next > tick),
        );
        let (against, all) =
            (count(|standing, _| standing == Standing::Diverged), self.peers.len() + 1);
        2 * with_us > all || with_us == against && with_us + against == all
    }

    /// Whether the state must be checked after this tick. The last tick always is.
    pub fn wants(&self, tick: TickNumber) -> bool {
        tick.0.is_multiple_of(self.check_every)
    }

    pub fn latest(&self) -> Check {
        self.latest.0
    }

    pub fn record(&mut self, now: Moment, check: Check) {
        let seed = self.latest.1 ^ check.commands ^ u64::from(check.last);
        self.latest = (check, codec::hash(seed, &check.state.0.to_le_bytes()));
        if self.history.len() == MAX_HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(self.latest);
        if check.last {
            self.stop();
            return;
        }
        self.digest_at.get_or_insert(now + DIGEST_INTERVAL);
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

    fn send_digest(&mut self) {
        self.digest_at = None;
        let (check, chain) = self.latest;
        self.tell_all(Message::Digest(Digest { tick: check.tick, chain, last: self.stopped }));
    }

    fn tell_all(&mut self, message: Message) {
        if !self.peers.is_empty() {
            self.output.push_back(Output::Send(self.peers.keys().copied().collect(), message));
        }
    }

    /// Waits for nothing more from `peer`. If we both have stopped, the verdict on it still counts.
    /// Otherwise it may have got to its end on ticks that its drop makes void.
    pub fn on_departure(&mut self, id: PeerId) {
        match self.peers.get_mut(&id) {
            Some(peer) if self.stopped && peer.stopped_at.is_some() => {
                peer.confirmed = true;
                if peer.standing == Standing::AwaitingDetails {
                    peer.standing = Standing::Diverged;
                }
            }
            _ => drop(self.peers.remove(&id)),
        }
        self.compare();
    }

    pub fn on_message(&mut self, from: PeerId, message: Message) {
        let Some(peer) = self.peers.get_mut(&from) else { return };
        match message {
            Message::Digest(digest) => {
                // The chain is cumulative, so a later digest stands in for an earlier one.
                peer.early.truncate(MAX_EARLY_DIGESTS - 1);
                peer.early.push_back(digest);
                peer.stopped_at = peer.stopped_at.or(digest.last.then_some(digest.tick));
            }
            Message::Details(_) if peer.standing == Standing::Diverged => {}
            Message::Details(theirs) => {
                if let Standing::AgreedBefore(tick) =
                    std::mem::replace(&mut peer.standing, Standing::Diverged)
                {
                    self.output.push_back(details(&self.history, from, tick));
                }
                let (tick, cause) = first_difference(&self.history, &theirs);
                self.output.push_back(Output::Desync(Desync { tick, peer: from, cause }));
            }
            Message::Confirmed => peer.confirmed = true,
        }
        self.compare();
    }

    fn compare(&mut self) {
        let latest = self.history.back().map(|(check, _)| check.tick);
        let reached = if self.stopped { Some(TickNumber(u32::MAX)) } else { latest };
        for (&id, peer) in &mut self.peers {
            while let Some(theirs) = peer.early.pop_front_if(|digest| Some(digest.tick) <= reached)
            {
                let Standing::AgreedBefore(from) = peer.standing else { continue };
                let found =
                    self.history.binary_search_by_key(&theirs.tick, |(check, _)| check.tick);
                peer.standing = match found {
                    Ok(index) if self.history[index].1 == theirs.chain => {
                        Standing::AgreedBefore(theirs.tick + 1)
                    }
                    // Forgotten. The chain is cumulative, so the next digest covers this one too.
                    Err(0) if self.history.len() == MAX_HISTORY => continue,
                    _ => {
                        self.output.push_back(details(&self.history, id, from));
                        Standing::AwaitingDetails
                    }
                };
            }
        }
        self.forget_agreed();
        if self.stopped && !self.confirmed && self.unsettled().is_empty() {
            self.confirmed = true;
            self.tell_all(Message::Confirmed);
        }
    }

    fn forget_agreed(&mut self) {
        let needed_from = self.peers.values().map(|peer| match peer.standing {
            Standing::AgreedBefore(tick) => tick,
            Standing::AwaitingDetails => TickNumber(0),
            Standing::Diverged => TickNumber(u32::MAX),
        });
        // The latest stays: a peer that stops there sends its digest a second time.
        let needed_from =
            needed_from.min().unwrap_or(TickNumber(u32::MAX)).min(self.latest.0.tick + 1);
        while self.history.get(1).is_some_and(|(next, _)| next.tick < needed_from) {
            self.history.pop_front();
        }
    }

    /// Whether a peer has stopped on a tick that we ran without finishing. It will send no more
    /// commands, so the match cannot go on.
    pub fn was_left_behind(&self, last_run: TickNumber) -> bool {
        !self.stopped
            && self.peers.values().any(|peer| peer.stopped_at.is_some_and(|tick| tick <= last_run))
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
        self.peers.iter().filter(|(_, peer)| !peer.is_settled()).map(|(&id, _)| id).collect()
    }

    pub fn all_agree(&self) -> bool {
        self.peers.values().all(|peer| matches!(peer.standing, Standing::AgreedBefore(_)))
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.output.pop_front()
    }
}

fn details(history: &VecDeque<(Check, u64)>, to: PeerId, from: TickNumber) -> Output {
    let checks = history.iter().map(|&(check, _)| check).filter(|check| check.tick >= from);
    Output::Send(PeerSet::only(to), Message::Details(checks.collect()))
}

fn first_difference(
    history: &VecDeque<(Check, u64)>,
    theirs: &[Check],
) -> (TickNumber, DesyncCause) {
    let from = theirs.first().map_or(TickNumber(0), |check| check.tick);
    let from = from.max(history.front().map_or(from, |(check, _)| check.tick));
    let mut ours = history.iter().map(|(check, _)| check).filter(|check| check.tick >= from);
    let mut theirs = theirs.iter().filter(|check| check.tick >= from);
    loop {
        return match (ours.next(), theirs.next()) {
            (Some(a), Some(b)) if a == b => continue,
            (Some(a), Some(b)) if a.tick == b.tick && a.commands != b.commands => {
                (a.tick, DesyncCause::Commands)
            }
            (Some(a), Some(b)) => (a.tick.min(b.tick), DesyncCause::State),
            (Some(only), None) | (None, Some(only)) if only.last => (only.tick, DesyncCause::State),
            // The difference lies before all that both still hold.
            _ => (from, DesyncCause::State),
        };
    }
}
