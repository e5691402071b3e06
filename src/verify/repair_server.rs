//! The right side's part in a desync: picks the state for each peer that asks for one.
//!
//! It answers any peer that differs from us, whatever we think of who is right, since two peers that
//! have counted differently might otherwise wait for each other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Verifier;
use super::cache::{HeldState, StateCache};
use crate::ids::{PeerId, TickNumber};

/// Each costs us a state's worth of upload. A peer needs one for a tie, and one if that is broken.
const ANSWERS_PER_DESYNC: u32 = 3;

/// Asks for the first state that both hold. If there is none, the state of `fallback` or a later one.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StateRequest {
    pub held: Vec<TickNumber>,
    pub fallback: TickNumber,
}

impl StateRequest {
    fn answer<'a>(&self, cache: &'a StateCache, verifier: &Verifier) -> Option<&'a HeldState> {
        let common = self.held.iter().find_map(|&tick| cache.get(tick));
        common.or_else(|| cache.since(self.due(verifier)).next())
    }

    fn due(&self, verifier: &Verifier) -> TickNumber {
        if verifier.has_stopped() { self.fallback.min(verifier.ran()) } else { self.fallback }
    }
}

#[derive(Default)]
pub struct RepairServer {
    /// One may come before we know of the difference ourselves.
    pub requests: BTreeMap<PeerId, StateRequest>,
    /// How often each peer has been answered about its last desync, with that one's first bad tick.
    answers: BTreeMap<PeerId, (TickNumber, u32)>,
}

impl RepairServer {
    fn answers_to(&self, peer: PeerId, first_bad: TickNumber) -> u32 {
        self.answers
            .get(&peer)
            .filter(|(about, _)| *about == first_bad)
            .map_or(0, |&(_, count)| count)
    }

    /// Whether a request can be answered only with the present state.
    pub fn wants_snapshot(&self, cache: &StateCache, verifier: &Verifier) -> bool {
        self.requests.iter().any(|(&peer, request)| {
            let may_answer = |first_bad| self.answers_to(peer, first_bad) < ANSWERS_PER_DESYNC;
            verifier.ran() >= request.due(verifier)
                && verifier.parted_from(peer).is_some_and(may_answer)
                && request.answer(cache, verifier).is_none()
        })
    }

    /// The next state to send, with its receiver and the tick on which that began to differ.
    pub fn poll(
        &mut self,
        cache: &StateCache,
        verifier: &Verifier,
    ) -> Option<(PeerId, TickNumber, HeldState)> {
        loop {
            let (peer, first_bad, state) = self.requests.iter().find_map(|(&peer, request)| {
                Some((peer, verifier.parted_from(peer)?, request.answer(cache, verifier)?))
            })?;
            self.requests.remove(&peer);
            let count = self.answers_to(peer, first_bad);
            if count < ANSWERS_PER_DESYNC {
                self.answers.insert(peer, (first_bad, count + 1));
                return Some((peer, first_bad, state.clone()));
            }
        }
    }
}
