//! How one other peer's history stands to ours.

use std::collections::VecDeque;

use super::history::{Divergence, History};
use super::tally::{Vote, VoteValue};
use super::{Digest, Epoch, Message, Rewrite};
use crate::ids::{PeerId, TickNumber};
use crate::planted::{self, Bug};

const MAX_EARLY_DIGESTS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// The same on every check before this tick.
    AgreedBefore(TickNumber),
    /// Different somewhere from this tick on, and its checks will show where.
    AwaitingDetails(TickNumber),
    /// Different, and not compared again until one of us has rewritten its history.
    Apart(Divergence),
    /// We are running again from this tick on, and it has yet to.
    AwaitingRerun(TickNumber),
}

/// What a peer has to say on a tick.
pub enum VoteStatus {
    Cast(Vote),
    Awaited,
    /// It was not there.
    Absent,
}

pub struct Comparison {
    pub relation: Relation,
    /// The first tick that it has run by itself.
    own_from: TickNumber,
    /// The tick whose state it has taken from another peer, if that was its last rewrite.
    pub repaired_on: Option<TickNumber>,
    /// If it is a newcomer, its first check. A difference there may have come with its snapshot.
    pub first_check: Option<TickNumber>,
    /// Its digests that have not been compared.
    pub early: VecDeque<Digest>,
    pub our_epoch: Epoch,
    pub their_epoch: Epoch,
    /// We send them once for each pair of epochs.
    has_our_details: bool,
    pub stopped_at: Option<TickNumber>,
    pub confirmed: bool,
}

impl Comparison {
    pub fn starting_on(tick: TickNumber) -> Self {
        Self {
            relation: Relation::AgreedBefore(tick),
            own_from: tick,
            repaired_on: None,
            first_check: None,
            early: VecDeque::new(),
            our_epoch: Epoch::default(),
            their_epoch: Epoch::default(),
            has_our_details: false,
            stopped_at: None,
            confirmed: false,
        }
    }

    pub fn start_over(&mut self, tick: TickNumber) {
        (self.relation, self.has_our_details) = (Relation::AgreedBefore(tick), false);
    }

    pub fn on_rewritten(&mut self, after: TickNumber, why: Rewrite) {
        let their_epoch = Epoch(self.their_epoch.0.wrapping_add(1));
        let own_from = if why == Rewrite::Rerun { self.own_from } else { after + 1 };
        let Self { our_epoch, first_check, .. } = *self;
        *self =
            Self { their_epoch, our_epoch, own_from, first_check, ..Self::starting_on(after + 1) };
        self.repaired_on = matches!(why, Rewrite::Repair(_)).then_some(after);
    }

    pub fn on_own_rewrite(&mut self, after: TickNumber) {
        self.our_epoch.0 = self.our_epoch.0.wrapping_add(1);
        self.start_over(self.own_from.max(after + 1));
    }

    pub fn on_digest(&mut self, digest: Digest) {
        // The chain is cumulative, so a later digest stands in for an earlier one.
        self.early.truncate(if self.divergence().is_some() { 0 } else { MAX_EARLY_DIGESTS - 1 });
        self.early.push_back(digest);
        self.stopped_at = digest.last.then_some(digest.tick);
    }

    /// Compares its digests through `reached`, and returns our details if one differs. That one stays, and
    /// so does a last one, for the case that we rewrite our history.
    pub fn compare(&mut self, history: &History, reached: Option<TickNumber>) -> Option<Message> {
        while let Relation::AgreedBefore(from) = self.relation {
            let theirs = *self.early.front().filter(|digest| Some(digest.tick) <= reached)?;
            match history.chain_on(theirs.tick) {
                Some(chain) if chain == theirs.chain || planted::is(Bug::DigestsAreIgnored) => {
                    self.relation = Relation::AgreedBefore(from.max(theirs.tick + 1))
                }
                // The next digest covers this one too.
                None => {}
                Some(_) => {
                    self.relation = Relation::AwaitingDetails(from);
                    return self.details(history, from);
                }
            }
            self.early.pop_front_if(|digest| !digest.last)?;
        }
        None
    }

    pub fn details(&mut self, history: &History, from: TickNumber) -> Option<Message> {
        (!std::mem::replace(&mut self.has_our_details, true))
            .then(|| Message::Details(self.their_epoch, history.since(from)))
    }

    pub fn divergence(&self) -> Option<&Divergence> {
        if let Relation::Apart(divergence) = &self.relation { Some(divergence) } else { None }
    }

    pub fn agrees(&self) -> bool {
        matches!(self.relation, Relation::AgreedBefore(_))
    }

    pub fn agrees_on(&self, tick: TickNumber) -> bool {
        matches!(self.relation, Relation::AgreedBefore(next) if next > tick)
    }

    /// `first` is the first divergence of any peer.
    pub fn vote(&self, peer: PeerId, first: &Divergence) -> VoteStatus {
        let is_proven = self.first_check < Some(first.tick);
        let with_us =
            VoteStatus::Cast(Vote { peer, value: VoteValue::ours(first), counts: is_proven });
        match self.relation {
            Relation::Apart(divergence) if divergence.tick == first.tick => {
                let has_inherited = divergence.older.is_some_and(|(from, _)| from == self.own_from);
                VoteStatus::Cast(Vote {
                    peer,
                    value: VoteValue::theirs(&divergence),
                    counts: is_proven && !has_inherited,
                })
            }
            _ if self.own_from > first.tick
                || self.stopped_at.is_some_and(|last| last < first.tick) =>
            {
                VoteStatus::Absent
            }
            Relation::Apart(_) => with_us,
            Relation::AgreedBefore(next) if next > first.tick => with_us,
            Relation::AgreedBefore(_)
            | Relation::AwaitingDetails(_)
            | Relation::AwaitingRerun(_) => VoteStatus::Awaited,
        }
    }

    /// The first tick whose check may still be needed for it.
    pub fn needed_from(&self) -> TickNumber {
        match self.relation {
            Relation::AgreedBefore(tick)
            | Relation::AwaitingDetails(tick)
            | Relation::AwaitingRerun(tick)
            | Relation::Apart(Divergence { tick, .. }) => tick,
        }
    }
}
