//! Compares checksums between peers: finds the first tick on which they differ, and who is right.
//!
//! Sending each tick's checksum to everybody would double the size of an input packet. So the checksums
//! are chained into one digest, which is sent twice a second. Only peers whose digests differ
//! exchange the checksums behind them. That tells each peer what every other had on the first bad
//! tick, so each can count the same votes with no further message.
//!
//! Peers learn of a drop or a repair at different times, and may count differently for a moment. So
//! no count is final: it is a function of what is known, and is made again whenever that changes.

mod comparison;
mod history;

mod tally;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use comparison::{Comparison, Relation, VoteStatus};
pub(crate) use history::{Check, Checkpoint};
use history::{Details, Divergence, History};

use serde::{Deserialize, Serialize};
pub use tally::Authority;
pub(crate) use tally::{Side, Split, TallyRules};
use tally::{Vote, VoteValue, tally};

use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::log::Repair;
use crate::time::Moment;

/// By the clock and not by ticks, since a game that has gone wrong often slows down or hangs.
const DIGEST_INTERVAL: Duration = Duration::from_millis(450);

/// This peer's game and another's have parted ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Desync {
    /// The first checked tick on which they differ. Tick 0 is the state that each loaded. A spectator
    /// checks ten ticks a second.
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
    pub(crate) fn between(a: Option<Check>, b: Option<Check>) -> Self {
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
    /// It covers no tick that this view, or an earlier one, has made void.
    view: u32,
}

/// Counts how often one peer has told another that it has rewritten its history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Epoch(u32);

/// Why a peer takes back what it has said of some ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Rewrite {
    /// It was wrong from this tick on, and has taken another's state.
    Repair(TickNumber),
    /// It has gone back to an earlier state of its own.
    Rerun,
    /// It was outvoted by peers who have since changed their own states, and starts to compare afresh.
    Restart,
}

/// How a peer stood to us when it went.
#[derive(Clone, Copy)]
pub(crate) struct Departure {
    pub peer: PeerId,
    /// It had our checks before this tick.
    pub agreed_before: TickNumber,
    pub difference: Option<Difference>,
}

impl Departure {
    /// The first tick by which an opponent's state is known to have differed.
    pub fn differs_by(&self) -> TickNumber {
        match self.difference {
            Some(Difference::Digest(tick)) => tick,
            _ => self.agreed_before,
        }
    }

    /// An opponent's check on that tick, if its checks came.
    pub fn check(&self) -> Option<Option<Check>> {
        if let Some(Difference::Check(check)) = self.difference { Some(check) } else { None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Difference {
    /// Its check on the first tick that differs.
    Check(Option<Check>),
    /// Its digest through this tick differed, and its checks never came.
    Digest(TickNumber),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Message {
    Digest(Digest),
    /// The sender's checks from a tick on, since they do not fit this epoch of the receiver's.
    Details(Epoch, Details),
    /// The same from a sender that is leaving, and does not know whether they fit. It has a digest's view.
    LastChecks(Epoch, Details, u32),
    /// All that the sender has said of the ticks after this one is void.
    Rewritten {
        after: TickNumber,
        why: Rewrite,
    },
    /// The sender has everybody's last digest, and is ready for the match to end.
    Confirmed,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Send(PeerSet, Message),
    Desync(Desync),
    Repaired(Repair),
}

#[derive(Default)]
pub(crate) struct Verifier {
    own_id: PeerId,
    /// When the checks that no digest covers yet must be sent.
    digest_at: Option<Moment>,
    history: History,
    /// If we are a newcomer, our first check.
    first_check: Option<TickNumber>,
    peers: BTreeMap<PeerId, Comparison>,
    /// Our history is wrong, so there is no point in comparing until it has been rewritten.
    is_outvoted: bool,
    /// Peers that differ from us, and of whom nothing follows from that.
    tolerated: PeerSet,
    /// Until then, nobody has to be looked at to know that none differs.
    has_seen_divergence: bool,
    /// The votes may have changed since they were counted.
    has_news: bool,
    stopped: bool,
    confirmed: bool,
    /// The last view whose cuts our history has taken in.
    view: u32,
    /// The first view from which each peer's digests count, as it may have run past one of that view's cuts.
    trusted_from: BTreeMap<PeerId, u32>,
    /// The end of the match does not wait for these trailing players, unless they have stopped or differ.
    pub excusable: PeerSet,
    output: VecDeque<Output>,
}

impl Verifier {
    /// The first check is to be that of the state after `first`.
    pub fn new(own_id: PeerId, others: PeerSet, first: TickNumber) -> Self {
        let peers = others.iter().map(|peer| (peer, Comparison::starting_on(first))).collect();
        Self { own_id, peers, ..Self::default() }
    }

    /// The last check and the chain up to it.
    pub fn latest(&self) -> Checkpoint {
        self.history.latest()
    }

    /// The last tick that has run, checked or not.
    pub fn ran(&self) -> TickNumber {
        self.history.ran().unwrap_or_default()
    }

    /// Goes on after `tick` from another's checkpoint, with those of the peers that are playing by then.
    pub fn resume(
        &mut self,
        checkpoint: Checkpoint,
        tick: TickNumber,
        first_check: TickNumber,
        players: PeerSet,
    ) {
        self.first_check = Some(first_check);
        self.peers.retain(|&peer, _| players.contains(peer));
        self.peers.values_mut().for_each(|peer| peer.start_over(tick + 1));
        self.history = History::after(checkpoint, tick);
    }

    /// Compares with `peer` too, from the next tick on.
    pub fn admit(&mut self, peer: PeerId, first_check: TickNumber) {
        let mut comparison = Comparison::starting_on(self.ran() + 1);
        comparison.first_check = Some(first_check);
        self.peers.insert(peer, comparison);
    }

    /// Whether the peers have compared the check on `tick`, and ours has not lost.
    pub fn is_agreed(&self, tick: TickNumber) -> bool {
        let is_told = |(&id, peer): (&PeerId, &Comparison)| {
            peer.agrees_on(tick) || self.tolerated.contains(id)
        };
        self.has_majority(tick) || !self.is_outvoted && self.peers.iter().all(is_told)
    }

    /// Whether more than half of the players have our check on `tick`.
    pub fn has_majority(&self, tick: TickNumber) -> bool {
        let with_us = 1 + self.peers.values().filter(|peer| peer.agrees_on(tick)).count();
        !self.is_outvoted && 2 * with_us > self.peers.len() + 1
    }

    /// Notes that `tick` has run, with its check if it has one.
    pub fn record(&mut self, now: Moment, tick: TickNumber, check: Option<Check>) {
        self.history.record(tick, check);
        if check.is_some_and(|check| check.last) {
            return self.stop();
        } else if check.is_some() {
            self.digest_at.get_or_insert(now + DIGEST_INTERVAL);
        }
        if self.peers.values().any(|peer| peer.agrees() && !peer.early.is_empty())
            || self.peers.is_empty()
        {
            self.compare();
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.digest_at
    }

    /// Unless we `may_end`, the others are not told that we are ready for the end.
    pub fn poll(&mut self, now: Moment, may_end: bool) {
        if may_end && self.stopped && !self.confirmed && self.unsettled().is_empty() {
            self.confirmed = true;
            self.tell_all(Message::Confirmed);
        }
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

    pub fn send_digest(&mut self) {
        self.digest_at = None;
        self.tell_all(Message::Digest(Digest {
            tick: self.ran(),
            chain: self.latest().chain,
            last: self.stopped,
            view: self.view,
        }));
    }

    /// This view has cuts that these peers may have run past. What they have said of ticks to come is ignored.
    pub fn on_cuts(&mut self, view: u32, unasked: PeerSet) {
        for id in unasked.iter() {
            self.trusted_from.insert(id, view);
            if let Some(peer) = self.peers.get_mut(&id) {
                peer.early.clear();
                peer.stopped_at = None;
            }
        }
    }

    /// Our history has no tick that this view has made void.
    pub fn set_view(&mut self, view: u32) {
        let before = std::mem::replace(&mut self.view, view);
        let was_ignored = self.trusted_from.get(&self.own_id).is_some_and(|&from| from > before);
        if was_ignored && self.history.ran().is_some() {
            self.send_digest();
        }
    }

    /// Goes back to a checkpoint of our own, as the ticks after `stands` are void. The others ignore what we
    /// have said of those, and we will say the same as before of the rest.
    pub fn take_back(&mut self, checkpoint: Checkpoint, stands: TickNumber) {
        self.history.truncate(checkpoint);
        (self.stopped, self.confirmed) = (false, false);
        for peer in self.peers.values_mut().filter(|peer| peer.agrees_on(stands + 1)) {
            peer.relation = Relation::AgreedBefore(stands + 1);
        }
    }

    pub fn excused(&self) -> PeerSet {
        self.excusable & self.peers_that(|peer| peer.agrees() && peer.stopped_at.is_none())
    }

    /// The peers that have not come to their last tick.
    pub fn running(&self) -> PeerSet {
        self.peers_that(|peer| peer.stopped_at.is_none())
    }

    pub fn send_last_checks(&mut self) {
        for (&id, peer) in self.peers.iter().filter(|(_, peer)| peer.agrees() && !self.is_outvoted)
        {
            let message = Message::LastChecks(
                peer.their_epoch,
                self.history.since(peer.needed_from()),
                self.view,
            );
            self.output.push_back(Output::Send(PeerSet::only(id), message));
        }
    }

    fn tell_all(&mut self, message: Message) {
        if !self.peers.is_empty() {
            self.output.push_back(Output::Send(self.peers(), message));
        }
    }

    /// Waits for nothing more from a peer. Returns how it stood to us, if it had a say.
    pub fn on_departure(&mut self, peer: PeerId) -> Option<Departure> {
        let comparison = self.peers.remove(&peer)?;
        self.tolerated.remove(peer);
        self.has_news = true;
        let agreed_before = comparison.needed_from();
        let difference = match comparison.relation {
            Relation::AgreedBefore(_) | Relation::AwaitingRerun(_) => None,
            Relation::AwaitingDetails(tick) => {
                Some(Difference::Digest(comparison.early.front().map_or(tick, |it| it.tick)))
            }
            Relation::Apart(divergence) => Some(Difference::Check(divergence.theirs)),
        };
        // A newcomer that has never agreed with us has no say.
        (comparison.first_check < Some(agreed_before)).then_some(Departure {
            peer,
            agreed_before,
            difference,
        })
    }

    pub fn epoch_of(&self, peer: PeerId) -> Option<Epoch> {
        self.peers.get(&peer).map(|peer| peer.their_epoch)
    }

    pub fn check_on(&self, tick: TickNumber) -> Option<Check> {
        self.history.check_on(tick)
    }

    pub fn on_message(&mut self, from: PeerId, message: Message) {
        let is_first_divergence = self.diverged_peers().is_empty();
        let Some(peer) = self.peers.get_mut(&from) else { return };
        match message {
            Message::Digest(Digest { view, .. }) | Message::LastChecks(.., view)
                if self.trusted_from.get(&from) > Some(&view) => {}
            Message::Digest(digest) => peer.on_digest(digest),
            Message::LastChecks(epoch, theirs, _) if self.history.contradicts(&theirs) => {
                return self.on_message(from, Message::Details(epoch, theirs));
            }
            Message::LastChecks(..) => {}
            // It has not heard of our rewrite yet, and will start over when it does.
            Message::Details(epoch, _) if epoch != peer.our_epoch => {}
            Message::Details(..) if matches!(peer.relation, Relation::AwaitingRerun(_)) => {}
            Message::Details(_, theirs) => {
                let ours = peer.details(&self.history, theirs.from);
                self.output.extend(ours.map(|ours| Output::Send(PeerSet::only(from), ours)));
                if !self.is_outvoted && peer.divergence().is_none() {
                    let divergence = self.history.first_difference(&theirs);
                    peer.relation = Relation::Apart(divergence);
                    self.has_seen_divergence = true;
                    let cause = DesyncCause::between(divergence.ours, divergence.theirs);
                    self.output.push_back(Output::Desync(Desync {
                        tick: divergence.tick,
                        peer: from,
                        cause,
                    }));
                    // It is our vote, for those who agree with us.
                    is_first_divergence.then(|| self.send_digest());
                }
            }
            Message::Rewritten { after, why } => {
                if let Rewrite::Repair(since) = why {
                    self.output.push_back(Output::Repaired(Repair {
                        peer: from,
                        since,
                        tick: after,
                    }));
                }
                peer.on_rewritten(after, why);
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
        (self.tolerated, self.has_news) = (self.tolerated & self.diverged_peers(), true);
        self.history.forget_before(self.needed_from());
    }

    /// The first tick that may still turn out to be the start of a desync, or is one in dispute.
    pub fn needed_from(&self) -> TickNumber {
        let compared = self.peers.iter().filter(|&(&id, _)| !self.tolerated.contains(id));
        compared.map(|(_, peer)| peer.needed_from()).fold(self.ran() + 1, Ord::min)
    }

    /// The first tick on which `peer` differs from us, if it does.
    pub fn parted_from(&self, peer: PeerId) -> Option<TickNumber> {
        Some(self.peers.get(&peer)?.divergence()?.tick)
    }

    /// The peers that have differed from us, and have not rewritten their history since.
    pub fn opponents(&self) -> PeerSet {
        self.peers_that(|peer| !peer.agrees())
    }

    pub fn agreeing_on(&self, tick: TickNumber) -> PeerSet {
        let parts_later =
            |divergence: &Divergence| divergence.tick > tick && divergence.older.is_none();
        self.peers_that(|peer| peer.agrees_on(tick) || peer.divergence().is_some_and(parts_later))
    }

    /// The peers that have taken another's state of this tick, or of a later one.
    pub fn repaired_from(&self, tick: TickNumber) -> PeerSet {
        self.peers_that(|peer| peer.repaired_on >= Some(tick))
    }

    fn diverged_peers(&self) -> PeerSet {
        if !self.has_seen_divergence {
            return PeerSet::EMPTY;
        }
        self.peers_that(|peer| peer.divergence().is_some())
    }

    /// Whether a difference is waiting for votes, or for a repair or a drop.
    pub fn is_in_dispute(&self) -> bool {
        self.is_outvoted || self.diverged_peers() != self.tolerated
    }

    /// Whether [`count`](Self::count) may come out otherwise than the last time.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news) && !self.is_outvoted
    }

    pub fn count_again(&mut self) {
        self.has_news = true;
    }

    /// The first difference from any peer but the `ignored`.
    fn first_divergence(&self, ignored: PeerSet) -> Option<&Divergence> {
        let heeded = self.peers.iter().filter(|&(&id, _)| !ignored.contains(id));
        heeded.filter_map(|(_, peer)| peer.divergence()).min_by_key(|divergence| divergence.tick)
    }

    /// Our vote and the others' on that difference, and whether those are all that there will be.
    fn votes(&self, first: &Divergence, ignored: PeerSet) -> (Vec<Vote>, bool) {
        let voters = self.peers.iter().filter(|&(&id, _)| !ignored.contains(id));
        let has_inherited =
            voters.clone().filter_map(|(_, peer)| peer.divergence()).any(|divergence| {
                divergence.tick == first.tick && self.history.has_inherited(divergence)
            });
        let counts = !has_inherited && self.first_check < Some(first.tick);
        let mut votes = vec![Vote { peer: self.own_id, value: VoteValue::ours(first), counts }];
        let mut is_complete = true;
        for (&id, peer) in voters {
            match peer.vote(id, first) {
                VoteStatus::Cast(vote) => votes.push(vote),
                VoteStatus::Awaited => is_complete = false,
                VoteStatus::Absent => {}
            }
        }
        (votes, is_complete)
    }

    /// The sides of the first difference, with only those who have run its tick by themselves.
    pub fn sides(&self) -> Vec<Side> {
        let first = self.first_divergence(PeerSet::EMPTY);
        let votes = first.into_iter().flat_map(|first| self.votes(first, PeerSet::EMPTY).0);
        let mut sides = Vec::new();
        for vote in votes.filter(|vote| vote.counts) {
            Side::add(&mut sides, vote.peer, vote.value.check);
        }
        sides
    }

    /// The sides that have lost. It is `None` while votes are missing, unless those are `overdue`.
    ///
    /// A later difference is looked at only once the first has been mended, or if it never will be.
    pub fn count(&mut self, rules: TallyRules, overdue: bool) -> Option<Vec<Split>> {
        let (mut splits, mut tolerated) = (Vec::new(), PeerSet::EMPTY);
        while let Some(&first) = self.first_divergence(tolerated) {
            let (mut votes, is_complete) = self.votes(&first, tolerated);
            if !is_complete && !overdue {
                return None;
            }
            let mut lost = tally(first.tick, &votes, rules);
            let (ours, mut counted) =
                (VoteValue::ours(&first), votes.iter().filter(|it| it.counts));
            if lost.iter().any(|split| split.authority == Authority::Undecided)
                && counted.clone().all(|vote| vote.value != ours)
                && let Some(&Vote { value: theirs, .. }) = counted.next()
            {
                // However the others settle their tie, nobody has shown our state to be right.
                votes.retain(|vote| vote.value == ours || vote.value == theirs);
                lost = tally(first.tick, &votes, rules);
            }
            splits.extend(&lost);
            if lost.iter().any(|split| rules.enforces(split)) {
                self.is_outvoted = lost.iter().any(|split| split.minority.contains(self.own_id));
                break;
            }
            if rules.reruns_ties && !lost.is_empty() {
                break;
            }
            let parts_here = |divergence: &Divergence| divergence.tick == first.tick;
            tolerated =
                tolerated | self.peers_that(|peer| peer.divergence().is_some_and(parts_here));
        }
        self.tolerated = tolerated;
        Some(splits)
    }

    /// Makes `checkpoint` our history through its tick, and voids all that came after. The peers in
    /// `rerunning` are not compared with until they have given up those epochs.
    pub fn rewrite(&mut self, checkpoint: Checkpoint, why: Rewrite, rerunning: &[(PeerId, Epoch)]) {
        let after = checkpoint.check.tick;
        self.history = match why {
            Rewrite::Rerun => self.history.rewound(checkpoint),
            Rewrite::Repair(_) | Rewrite::Restart => History::after(checkpoint, after),
        };
        (self.is_outvoted, self.stopped, self.confirmed) = (false, false, false);
        for (&id, peer) in &mut self.peers {
            peer.on_own_rewrite(after);
            if rerunning.contains(&(id, peer.their_epoch)) {
                peer.relation = Relation::AwaitingRerun(after + 1);
            }
        }
        self.tell_all(Message::Rewritten { after, why });
        if checkpoint.check.last { self.stop() } else { self.compare() }
    }

    pub fn is_alone(&self) -> bool {
        self.peers.is_empty()
    }

    pub fn peers(&self) -> PeerSet {
        self.peers_that(|_| true)
    }

    fn peers_that(&self, wanted: impl Fn(&Comparison) -> bool) -> PeerSet {
        self.peers.iter().filter(|(_, peer)| wanted(peer)).map(|(&id, _)| id).collect()
    }

    /// Whether we have lost a vote. That stands until we have rewritten our history.
    pub fn is_outvoted(&self) -> bool {
        self.is_outvoted
    }

    /// Nobody is left to take the right state from.
    pub fn forget_lost_vote(&mut self) {
        self.is_outvoted = false;
    }

    /// Whether a peer has stopped for good on a tick that we ran without finishing. It will send no
    /// more commands, so the match cannot go on. While there `is_dispute`, only one who agrees with us counts.
    pub fn is_past_anothers_end(&self, is_dispute: bool) -> bool {
        let has_ended = |(&id, peer): (&PeerId, &Comparison)| {
            let last =
                peer.stopped_at.filter(|&last| last <= self.ran() && self.is_settled(id, peer));
            last.is_some_and(|last| !is_dispute || peer.agrees_on(last))
        };
        !self.stopped && !self.is_outvoted && self.peers.iter().any(has_ended)
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped
    }

    /// Whether it was the game that stopped the match.
    pub fn has_finished(&self) -> bool {
        self.stopped && self.latest().check.last
    }

    /// The peers that have not said that they are ready for the end.
    pub fn unconfirmed(&self) -> PeerSet {
        self.peers_that(|peer| !peer.confirmed) - self.excused()
    }

    /// Whether all have stopped, and have compared everybody's last digest.
    pub fn all_confirmed(&self) -> bool {
        self.confirmed && self.unconfirmed().is_empty() && self.unsettled().is_empty()
    }

    /// The peers whose last word we are still waiting for.
    pub fn unsettled(&self) -> PeerSet {
        let unsettled = self.peers.iter().filter(|&(&id, peer)| !self.is_settled(id, peer));
        unsettled.map(|(&id, _)| id).collect::<PeerSet>() - self.excused()
    }

    /// Whether it has stopped, and nothing about it is open.
    fn is_settled(&self, id: PeerId, peer: &Comparison) -> bool {
        let is_told = !self.is_outvoted && (peer.agrees() || self.tolerated.contains(id));
        peer.stopped_at.is_some() && is_told
    }

    pub fn all_agree(&self) -> bool {
        self.has_finished() && !self.is_outvoted && self.peers.values().all(Comparison::agrees)
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.output.pop_front()
    }
}
