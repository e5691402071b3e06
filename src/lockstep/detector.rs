//! Decides who has gone silent or has hung, for a match and for the lobby alike.
//!
//! It may be wrong. In a match a suspicion only leads to a proposal, and agreement is safe whatever is proposed.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Awaited, WaitReason};
use crate::game::DropReason;
use crate::ids::{ClockTick, PeerId, PeerSet};
use crate::net::Links;
use crate::time::{Moment, millis};

/// When one long silence ends, the fault may have been ours, and the other links are about to
/// come back too.
const GRACE_AFTER_RECOVERY: Duration = millis(3000);

/// Who is to go, and why.
pub(crate) type Suspects = BTreeMap<PeerId, DropReason>;

#[derive(Default)]
pub(crate) struct FailureDetector {
    pub timeout: Duration,
    /// Since when each player has been seen to run no ticks while its link was fine.
    hung: BTreeMap<PeerId, Moment>,
    /// Since when each silent member has not answered.
    silences: BTreeMap<PeerId, Moment>,
    /// These stand until the peer is out, whatever it does. Each has the time at which it was made.
    accusations: BTreeMap<PeerId, (DropReason, Moment)>,
    /// The same for those who are suspects on the word of others, for as long as that stands.
    upheld: BTreeMap<PeerId, (DropReason, Moment)>,
    patient_until: Moment,
    /// The tick that our own game could run and has not, and from when on that counts as a hang.
    own_overdue: Option<(ClockTick, Moment)>,
}

impl FailureDetector {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, patient_until: Moment::LONG_AGO, ..Self::default() }
    }

    /// Notes which of the `members` are silent just now. One that has no link is.
    pub fn observe(&mut self, members: PeerSet, net: &impl Links) {
        if members.is_empty() {
            self.silences.clear();
            return self.accusations.clear();
        }
        let (now, mut silent) = (net.now(), members - net.linked());
        let silences = net.members().filter_map(|(peer, link)| Some((peer, link.silent_since?)));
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
        self.accusations.retain(|&peer, _| members.contains(peer));
    }

    /// Notes whom a halted match is waiting for, which is nobody once it moves again. A player whose link
    /// answers, and who has held the match up for `timeout`, is accused. It is no excuse for one of
    /// the `accusers` that it waits for somebody else, since nobody has borne it out.
    pub fn observe_wait(
        &mut self,
        awaited: &[Awaited],
        accusers: PeerSet,
        timeout: Duration,
        net: &impl Links,
    ) {
        let is_hung = |one: &&Awaited| {
            (matches!(one.reason, WaitReason::Busy | WaitReason::Silent)
                || accusers.contains(one.peer))
                && net.answering().contains(one.peer)
        };
        let now = net.now();
        let since = |one: &Awaited| (one.peer, self.hung.get(&one.peer).copied().unwrap_or(now));
        self.hung = awaited.iter().filter(is_hung).map(since).collect();
        for (&peer, &since) in &self.hung {
            if now - since >= timeout && now >= self.patient_until {
                self.accusations.entry(peer).or_insert((DropReason::Unresponsive, now));
            }
        }
    }

    /// Notes the tick that waits for nothing but our own game, if one does.
    pub fn observe_own_game(
        &mut self,
        now: Moment,
        runnable: Option<ClockTick>,
        timeout: Duration,
    ) {
        let known = self.own_overdue.filter(|&(tick, _)| Some(tick) == runnable);
        self.own_overdue = known.or(runnable.map(|tick| (tick, now + timeout / 2)));
    }

    pub fn has_own_game_hung(&self, now: Moment) -> bool {
        self.own_overdue.is_some_and(|(_, from)| now >= from)
    }

    pub fn set_upheld(&mut self, now: Moment, upheld: Suspects) {
        let since = |peer| self.upheld.get(&peer).map_or(now, |&(_, since)| since);
        self.upheld =
            upheld.into_iter().map(|(peer, reason)| (peer, (reason, since(peer)))).collect();
    }

    /// Our own, and the upheld ones against other peers.
    fn all_accusations(&self) -> impl Iterator<Item = (&PeerId, &(DropReason, Moment))> {
        self.upheld
            .iter()
            .filter(|(peer, _)| !self.accusations.contains_key(peer))
            .chain(&self.accusations)
    }

    pub fn accuse(&mut self, now: Moment, peer: PeerId, reason: DropReason) {
        let (known, _) = self.accusations.entry(peer).or_insert((reason, now));
        // A ticket proves more than a silence does.
        if known.is_involuntary() && reason == DropReason::Restarted {
            *known = reason;
        }
    }

    /// Those whose tickets have been used.
    pub fn restarted(&self) -> PeerSet {
        let has_restarted =
            |(&peer, &(reason, _))| (reason == DropReason::Restarted).then_some(peer);
        self.upheld.iter().chain(&self.accusations).filter_map(has_restarted).collect()
    }

    /// When a peer that was accused at `since` has had long enough to vote. Its vote may not have been
    /// needed until another peer became a suspect.
    fn loses_vote_at(&self, since: Moment, now: Moment) -> Moment {
        let suspicions = self.silences.values().map(|&since| self.suspected_after(since));
        suspicions.filter(|&at| at <= now).fold(since, Ord::max) + self.timeout
    }

    /// Those who are accused and may still vote.
    pub fn accused_and_alive(&self, now: Moment) -> PeerSet {
        let is_alive = |&(_, &(reason, since)): &(_, &(DropReason, Moment))| {
            !matches!(reason, DropReason::Restarted | DropReason::Left)
                && now < self.loses_vote_at(since, now)
        };
        let alive: PeerSet =
            self.all_accusations().filter(is_alive).map(|(&peer, _)| peer).collect();
        alive - self.fading(now)
    }

    pub fn forget(&mut self, peer: PeerId) {
        self.accusations.remove(&peer);
        self.upheld.remove(&peer);
        self.silences.remove(&peer);
    }

    pub fn is_quiet(&self) -> bool {
        self.silences.is_empty() && self.accusations.is_empty() && self.upheld.is_empty()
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

    pub fn is_accused(&self, peer: PeerId) -> bool {
        self.accusations.contains_key(&peer)
    }

    pub fn be_patient_until(&mut self, until: Moment) {
        self.patient_until = self.patient_until.max(until);
    }

    /// When a silent peer becomes a suspect.
    pub fn suspected_at(&self, peer: PeerId) -> Option<Moment> {
        self.silences.get(&peer).map(|&since| self.suspected_after(since))
    }

    /// Those who have been suspects for at least `for_at_least`, and all who are accused.
    pub fn suspects(&self, now: Moment, for_at_least: Duration) -> Suspects {
        let mut suspects = self.own_suspects(now, for_at_least);
        suspects.extend(self.all_accusations().map(|(&peer, &(reason, _))| (peer, reason)));
        suspects
    }

    /// The same without the word of others.
    pub fn own_suspects(&self, now: Moment, for_at_least: Duration) -> Suspects {
        let silent = self
            .silences
            .keys()
            .filter(|&&peer| self.suspected_at(peer).is_some_and(|at| now >= at + for_at_least));
        let accused = self.accusations.iter().map(|(&peer, &(reason, _))| (peer, reason));
        silent.map(|&peer| (peer, DropReason::Silent)).chain(accused).collect()
    }

    /// When a peer that has been silent since then becomes a suspect.
    pub fn suspected_after(&self, since: Moment) -> Moment {
        (since + self.timeout).max(self.patient_until)
    }

    /// The next time after `now` at which [`suspects`](Self::suspects) grows, or an accusation loses its vote.
    pub fn next_change(&self, now: Moment, for_at_least: Duration) -> Option<Moment> {
        self.silences
            .keys()
            .filter_map(|&peer| Some(self.suspected_at(peer)? + for_at_least))
            .chain(self.all_accusations().map(|(_, &(_, since))| self.loses_vote_at(since, now)))
            .filter(|&at| at > now)
            .min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::fake::FakeNet;

    #[test]
    fn a_silent_peer_and_one_that_answers_and_runs_no_ticks_are_each_suspected_after_their_own_time()
     {
        let (mut detector, mut net) =
            (FailureDetector::new(millis(10_000)), FakeNet::new(0, &[1, 2]));
        net.links.get_mut(&PeerId(1)).unwrap().silent_since = Some(net.now);
        let busy = Awaited { peer: PeerId(2), reason: WaitReason::Busy, dropped_in: None };
        let (silent, hung) =
            ((PeerId(1), DropReason::Silent), (PeerId(2), DropReason::Unresponsive));
        for (at, suspects) in
            [(0, &[][..]), (9999, &[]), (10_000, &[silent]), (60_000, &[silent, hung])]
        {
            net.now = Moment::default() + millis(at);
            detector.observe(net.linked(), &net);
            detector.observe_wait(&[busy], PeerSet::EMPTY, millis(60_000), &net);
            assert_eq!(Vec::from_iter(detector.suspects(net.now, Duration::ZERO)), suspects);
        }
    }
}
