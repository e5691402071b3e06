//! The other players taken together: where their clocks stand, and who holds the match up.

use std::collections::BTreeMap;
use std::time::Duration;

use super::schedule::Cadence;
use super::timing::{Awaited, PeerTiming, WaitReason};
use crate::ids::{ClockTick, PeerId, PeerSet};
use crate::time::Moment;

pub struct PeerTimings(BTreeMap<PeerId, PeerTiming>);

impl PeerTimings {
    pub fn new(peers: PeerSet) -> Self {
        Self(peers.iter().map(|peer| (peer, PeerTiming::default())).collect())
    }

    pub fn add(&mut self, peer: PeerId) {
        self.0.insert(peer, PeerTiming::default());
    }

    pub fn remove(&mut self, peer: PeerId) {
        self.0.remove(&peer);
    }

    pub fn get(&self, peer: PeerId) -> Option<&PeerTiming> {
        self.0.get(&peer)
    }

    pub fn get_mut(&mut self, peer: PeerId) -> Option<&mut PeerTiming> {
        self.0.get_mut(&peer)
    }

    /// The last tick that each is known to have run.
    pub fn progress(&self) -> impl Iterator<Item = (PeerId, ClockTick)> {
        self.0.iter().map(|(&peer, timing)| (peer, timing.has_run()))
    }

    /// When `tick` fell due for the last of those that have got to it.
    pub fn time_of(&self, tick: ClockTick, rate: Cadence) -> Option<Moment> {
        self.0.values().filter_map(|timing| timing.time_of(tick, rate)).max()
    }

    /// By how many microseconds our ticks come before the mean of all players', and how many those are.
    pub fn lead(&self) -> (i64, i64) {
        let players = self.0.len() as i64 + 1;
        (self.0.values().map(PeerTiming::lead).sum::<i64>() / players, players)
    }

    /// Our own clock was moved later by so many microseconds.
    pub fn on_own_shift(&mut self, micros: i64) {
        self.0.values_mut().for_each(|timing| timing.on_own_shift(micros));
    }

    /// The player whose commands take the longest to get here.
    pub fn furthest(&self) -> Option<PeerId> {
        self.0.iter().max_by_key(|(_, timing)| timing.mean_staleness()).map(|(&peer, _)| peer)
    }

    /// Why each of the `late` is so, when input packets come every `interval`.
    pub fn explain(
        &self,
        now: Moment,
        late: PeerSet,
        interval: Duration,
        longest_delay: Duration,
    ) -> Vec<Awaited> {
        let explain = |peer| {
            let reason = self.get(peer)?.wait_reason(now, interval, longest_delay);
            Some(Awaited { peer, reason, dropped_in: None })
        };
        let mut awaited: Vec<_> = late.iter().filter_map(explain).collect();
        // Blame the cause of a chain of waits, when we can see it.
        if awaited.iter().any(|awaited| awaited.reason != WaitReason::Waiting) {
            awaited.retain(|awaited| awaited.reason != WaitReason::Waiting);
        }
        awaited
    }
}
