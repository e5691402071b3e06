//! How one other peer's history stands to ours.

use std::collections::VecDeque;

use super::history::{Dissent, History};
use super::tally::{Ballot, Stance};
use super::{Digest, Draft, Message, Rewrite};
use crate::ids::{PeerId, TickNumber};
use crate::planted::{self, Bug};

const MAX_EARLY_DIGESTS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The same on every check before this tick.
    AgreedBefore(TickNumber),
    /// Different somewhere from this tick on, and its checks will show where.
    AwaitingDetails(TickNumber),
    /// Different, and not compared again until one of us has rewritten its history.
    Apart(Dissent),
    /// We are running again from this tick on, and it has yet to.
    AwaitingRerun(TickNumber),
}

/// What a peer has to say on a tick.
pub enum Vote {
    Cast(Ballot),
    Awaited,
    /// It was not there.
    Absent,
}

pub struct Comparison {
    pub standing: Standing,
    /// The first tick that it has run by itself.
    own_from: TickNumber,
    /// If it is a newcomer, its first check. A difference there may have come with its snapshot.
    pub first_check: Option<TickNumber>,
    /// Its digests that have not been compared.
    pub early: VecDeque<Digest>,
    pub our_draft: Draft,
    pub their_draft: Draft,
    /// We send them once for each pair of drafts.
    has_our_details: bool,
    pub stopped_at: Option<TickNumber>,
    pub confirmed: bool,
}

impl Comparison {
    pub fn starting_on(tick: TickNumber) -> Self {
        Self {
            standing: Standing::AgreedBefore(tick),
            own_from: tick,
            first_check: None,
            early: VecDeque::new(),
            our_draft: Draft::default(),
            their_draft: Draft::default(),
            has_our_details: false,
            stopped_at: None,
            confirmed: false,
        }
    }

    pub fn start_over(&mut self, tick: TickNumber) {
        (self.standing, self.has_our_details) = (Standing::AgreedBefore(tick), false);
    }

    pub fn on_rewritten(&mut self, after: TickNumber, why: Rewrite) {
        let their_draft = Draft(self.their_draft.0.wrapping_add(1));
        let own_from = if why == Rewrite::Rerun { self.own_from } else { after + 1 };
        let Self { our_draft, first_check, .. } = *self;
        *self =
            Self { their_draft, our_draft, own_from, first_check, ..Self::starting_on(after + 1) };
    }

    pub fn on_own_rewrite(&mut self, after: TickNumber) {
        self.our_draft.0 = self.our_draft.0.wrapping_add(1);
        self.start_over(self.own_from.max(after + 1));
    }

    pub fn on_digest(&mut self, digest: Digest) {
        // The chain is cumulative, so a later digest stands in for an earlier one.
        self.early.truncate(if self.dissent().is_some() { 0 } else { MAX_EARLY_DIGESTS - 1 });
        self.early.push_back(digest);
        self.stopped_at = digest.last.then_some(digest.tick);
    }

    /// Compares its digests through `reached`, and returns our details if one differs. That one stays, and
    /// so does a last one, for the case that we rewrite our history.
    pub fn compare(&mut self, history: &History, reached: Option<TickNumber>) -> Option<Message> {
        while let Standing::AgreedBefore(from) = self.standing {
            let theirs = *self.early.front().filter(|digest| Some(digest.tick) <= reached)?;
            match history.chain_on(theirs.tick) {
                Some(chain) if chain == theirs.chain || planted::is(Bug::DigestsAreIgnored) => {
                    self.standing = Standing::AgreedBefore(from.max(theirs.tick + 1))
                }
                // The next digest covers this one too.
                None => {}
                Some(_) => {
                    self.standing = Standing::AwaitingDetails(from);
                    return self.details(history, from);
                }
            }
            self.early.pop_front_if(|digest| !digest.last)?;
        }
        None
    }

    pub fn details(&mut self, history: &History, from: TickNumber) -> Option<Message> {
        (!std::mem::replace(&mut self.has_our_details, true))
            .then(|| Message::Details(self.their_draft, history.since(from)))
    }

    pub fn dissent(&self) -> Option<&Dissent> {
        if let Standing::Apart(dissent) = &self.standing { Some(dissent) } else { None }
    }

    pub fn agrees(&self) -> bool {
        matches!(self.standing, Standing::AgreedBefore(_))
    }

    pub fn agrees_on(&self, tick: TickNumber) -> bool {
        matches!(self.standing, Standing::AgreedBefore(next) if next > tick)
    }

    /// `first` is the first dissent of any peer.
    pub fn vote(&self, peer: PeerId, first: &Dissent) -> Vote {
        let is_proven = self.first_check < Some(first.tick);
        let with_us = Vote::Cast(Ballot { peer, stance: Stance::ours(first), counts: is_proven });
        match self.standing {
            Standing::Apart(dissent) if dissent.tick == first.tick => {
                let has_inherited = dissent.older.is_some_and(|(from, _)| from == self.own_from);
                Vote::Cast(Ballot {
                    peer,
                    stance: Stance::theirs(&dissent),
                    counts: is_proven && !has_inherited,
                })
            }
            _ if self.own_from > first.tick
                || self.stopped_at.is_some_and(|last| last < first.tick) =>
            {
                Vote::Absent
            }
            Standing::Apart(_) => with_us,
            Standing::AgreedBefore(next) if next > first.tick => with_us,
            Standing::AgreedBefore(_)
            | Standing::AwaitingDetails(_)
            | Standing::AwaitingRerun(_) => Vote::Awaited,
        }
    }

    /// The first tick whose check may still be needed for it.
    pub fn needed_from(&self) -> TickNumber {
        match self.standing {
            Standing::AgreedBefore(tick)
            | Standing::AwaitingDetails(tick)
            | Standing::AwaitingRerun(tick)
            | Standing::Apart(Dissent { tick, .. }) => tick,
        }
    }
}
