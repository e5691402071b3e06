//! Decides whom to suspect. It may be wrong: agreement stays safe whatever it says.

use std::collections::BTreeMap;
use std::time::Duration;

use super::agreement::Suspects;
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet};
use crate::time::{Moment, millis};

/// When one long silence ends, the fault may have been ours, and the other links are about to
/// come back too.
const GRACE_AFTER_RECOVERY: Duration = millis(3000);

pub(super) struct Detector {
    timeout: Duration,
    /// Since when each silent member has not answered.
    silences: BTreeMap<PeerId, Moment>,
    /// These stand until the peer is out, whatever it does. Each has the time at which it was made.
    charges: BTreeMap<PeerId, (DropReason, Moment)>,
    patient_until: Moment,
}

impl Detector {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            silences: BTreeMap::new(),
            charges: BTreeMap::new(),
            patient_until: Moment::LONG_AGO,
        }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Takes the present silences of those members that have a link. The others are silent too.
    pub fn observe(
        &mut self,
        now: Moment,
        members: PeerSet,
        linked: PeerSet,
        silences: impl Iterator<Item = (PeerId, Moment)>,
    ) {
        let mut silent = members - linked;
        for peer in silent.iter() {
            self.silences.entry(peer).or_insert(now);
        }
        // A ping is unanswered for a moment all the time, which is not worth a note.
        for (peer, since) in silences
            .filter(|&(peer, since)| members.contains(peer) && now - since >= self.timeout / 32)
        {
            silent.insert(peer);
            self.silences.insert(peer, since);
        }
        self.silences.retain(|&peer, since| {
            if !silent.contains(peer) && members.contains(peer) && now - *since > self.timeout / 2 {
                self.patient_until =
                    self.patient_until.max(now + GRACE_AFTER_RECOVERY.min(self.timeout));
            }
            silent.contains(peer)
        });
        self.charges.retain(|&peer, _| members.contains(peer));
    }

    pub fn charge(&mut self, now: Moment, peer: PeerId, reason: DropReason) {
        let (known, _) = self.charges.entry(peer).or_insert((reason, now));
        // A ticket proves more than a silence does.
        if known.is_mishap() && reason == DropReason::Restarted {
            *known = reason;
        }
    }

    /// Those whose tickets have been used.
    pub fn restarted(&self) -> PeerSet {
        let has_restarted =
            |(&peer, &(reason, _))| (reason == DropReason::Restarted).then_some(peer);
        self.charges.iter().filter_map(has_restarted).collect()
    }

    /// When a peer that was charged at `since` has had long enough to vote. Its vote may not have been
    /// needed until another peer became a suspect.
    fn loses_vote_at(&self, since: Moment, now: Moment) -> Moment {
        let suspicions = self.silences.values().map(|&since| self.suspected_after(since));
        suspicions.filter(|&at| at <= now).fold(since, Ord::max) + self.timeout
    }

    /// Those who are charged and may still vote.
    pub fn charged_and_alive(&self, now: Moment) -> PeerSet {
        let is_alive = |&(_, &(reason, since)): &(_, &(DropReason, Moment))| {
            !matches!(reason, DropReason::Restarted | DropReason::Left)
                && now < self.loses_vote_at(since, now)
        };
        let alive: PeerSet = self.charges.iter().filter(is_alive).map(|(&peer, _)| peer).collect();
        alive - self.fading(now)
    }

    pub fn forget(&mut self, peer: PeerId) {
        self.charges.remove(&peer);
        self.silences.remove(&peer);
    }

    pub fn silent(&self) -> PeerSet {
        self.silences.keys().copied().collect()
    }

    /// Those who are well on their way to being suspects, or are there.
    pub fn fading(&self, now: Moment) -> PeerSet {
        self.silences
            .iter()
            .filter(|&(_, &since)| now - since > self.timeout / 2)
            .map(|(&peer, _)| peer)
            .collect()
    }

    pub fn is_patient(&self, now: Moment) -> bool {
        now < self.patient_until
    }

    pub fn is_charged(&self, peer: PeerId) -> bool {
        self.charges.contains_key(&peer)
    }

    pub fn be_patient_until(&mut self, until: Moment) {
        self.patient_until = self.patient_until.max(until);
    }

    /// When a silent peer becomes a suspect.
    pub fn suspected_at(&self, peer: PeerId) -> Option<Moment> {
        self.silences.get(&peer).map(|&since| self.suspected_after(since))
    }

    /// Those who have been suspects for at least `for_at_least`, and all who are charged.
    pub fn suspects(&self, now: Moment, for_at_least: Duration) -> Suspects {
        let silent = self
            .silences
            .keys()
            .filter(|&&peer| self.suspected_at(peer).is_some_and(|at| now >= at + for_at_least));
        let charged = self.charges.iter().map(|(&peer, &(reason, _))| (peer, reason));
        silent.map(|&peer| (peer, DropReason::Silent)).chain(charged).collect()
    }

    /// When a peer that has been silent since then becomes a suspect.
    pub fn suspected_after(&self, since: Moment) -> Moment {
        (since + self.timeout).max(self.patient_until)
    }

    /// The next time after `now` at which [`suspects`](Self::suspects) grows, or a charge loses its vote.
    pub fn next_change(&self, now: Moment, for_at_least: Duration) -> Option<Moment> {
        self.silences
            .keys()
            .filter_map(|&peer| Some(self.suspected_at(peer)? + for_at_least))
            .chain(self.charges.values().map(|&(_, since)| self.loses_vote_at(since, now)))
            .filter(|&at| at > now)
            .min()
    }
}
