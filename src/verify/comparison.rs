//! How one other peer's history stands to ours.

use std::collections::VecDeque;

use super::history::{Check, History};
use super::{Digest, Draft, Message};
use crate::ids::TickNumber;
use crate::time::Moment;

const MAX_EARLY_DIGESTS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The same on every check before this tick.
    AgreedBefore(TickNumber),
    /// Different somewhere from this tick on, and its checks will show where.
    AwaitingDetails(TickNumber),
    /// Different, and not compared any more.
    Apart,
    /// Wrong from this tick on. It has to rewrite its history, or go.
    Outvoted(TickNumber),
}

/// A difference on which the votes have not been counted yet.
#[derive(Clone, Copy, Debug)]
pub struct Dissent {
    pub tick: TickNumber,
    pub ours: Option<Check>,
    pub theirs: Option<Check>,
    pub heard_at: Moment,
}

pub struct Comparison {
    pub standing: Standing,
    pub dissent: Option<Dissent>,
    /// The first tick that it has run by itself.
    first_vote: TickNumber,
    /// Its digests that have not been compared.
    pub early: VecDeque<Digest>,
    pub our_draft: Draft,
    their_draft: Draft,
    /// We send them once for each pair of drafts.
    has_our_details: bool,
    pub stopped_at: Option<TickNumber>,
    pub confirmed: bool,
}

impl Comparison {
    pub fn starting_on(tick: TickNumber) -> Self {
        Self {
            standing: Standing::AgreedBefore(tick),
            dissent: None,
            first_vote: tick,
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

    pub fn on_rewritten(&mut self, after: TickNumber) {
        self.start_over(after + 1);
        self.their_draft.0 = self.their_draft.0.wrapping_add(1);
        self.early.clear();
        (self.first_vote, self.stopped_at, self.confirmed) = (after + 1, None, false);
    }

    pub fn on_own_rewrite(&mut self, after: TickNumber) {
        self.our_draft.0 = self.our_draft.0.wrapping_add(1);
        (self.has_our_details, self.dissent) = (false, None);
        if !matches!(self.standing, Standing::Outvoted(_)) {
            self.standing = Standing::AgreedBefore(after + 1);
        }
    }

    pub fn on_digest(&mut self, digest: Digest) {
        // The chain is cumulative, so a later digest stands in for an earlier one.
        self.early.truncate(if self.is_compared() { MAX_EARLY_DIGESTS - 1 } else { 0 });
        self.early.push_back(digest);
        self.stopped_at = digest.last.then_some(digest.tick);
    }

    /// Compares its digests through `reached`, and returns our details if one differs. That one
    /// stays, for the case that it is we who rewrite.
    pub fn compare(&mut self, history: &History, reached: Option<TickNumber>) -> Option<Message> {
        while let Standing::AgreedBefore(from) = self.standing {
            let theirs = *self.early.front().filter(|digest| Some(digest.tick) <= reached)?;
            match history.chain_on(theirs.tick) {
                Some(chain) if chain == theirs.chain => {
                    self.standing = Standing::AgreedBefore(from.max(theirs.tick + 1))
                }
                // The next digest covers this one too.
                None => {}
                Some(_) => {
                    self.standing = Standing::AwaitingDetails(from);
                    return self.details(history, from);
                }
            }
            self.early.pop_front();
        }
        None
    }

    pub fn details(&mut self, history: &History, from: TickNumber) -> Option<Message> {
        (!std::mem::replace(&mut self.has_our_details, true)).then(|| {
            let (from, checks) = history.since(from);
            Message::Details { draft: self.their_draft, from, checks: checks.collect() }
        })
    }

    pub fn is_compared(&self) -> bool {
        matches!(self.standing, Standing::AgreedBefore(_) | Standing::AwaitingDetails(_))
    }

    /// Whether it differs, and the votes on that have been counted.
    pub fn is_judged(&self) -> bool {
        !self.is_compared() && self.dissent.is_none()
    }

    pub fn agrees_on(&self, tick: TickNumber) -> bool {
        matches!(self.standing, Standing::AgreedBefore(next) if next > tick)
    }

    pub fn votes_on(&self, tick: TickNumber) -> bool {
        self.dissent.is_some()
            || self.is_compared()
                && self.first_vote <= tick
                && self.stopped_at.is_none_or(|last| last >= tick)
    }

    /// Whether it has stopped, and nothing about it is open.
    pub fn is_settled(&self) -> bool {
        self.stopped_at.is_some()
            && self.dissent.is_none()
            && matches!(self.standing, Standing::AgreedBefore(_) | Standing::Apart)
    }

    pub fn needed_from(&self) -> Option<TickNumber> {
        let own = match self.standing {
            Standing::AgreedBefore(tick)
            | Standing::AwaitingDetails(tick)
            | Standing::Outvoted(tick) => Some(tick),
            Standing::Apart => None,
        };
        own.into_iter().chain(self.dissent.map(|dissent| dissent.tick)).min()
    }
}
