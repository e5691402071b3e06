//! The other players taken together: where their clocks stand, and who holds the match up.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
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

    pub fn set_trailing(&mut self, peers: PeerSet) {
        self.0.iter_mut().for_each(|(&peer, timing)| timing.set_trailing(peers.contains(peer)));
    }

    pub fn in_step(&self) -> impl Iterator<Item = (PeerId, &PeerTiming)> {
        self.0.iter().filter(|(_, timing)| !timing.trails).map(|(&peer, timing)| (peer, timing))
    }

    /// The last tick that all are known to have run.
    pub fn run_by_all(&self) -> Option<ClockTick> {
        self.0.values().map(PeerTiming::has_run).min()
    }

    /// The same for those in step.
    pub fn run_in_step(&self) -> Option<ClockTick> {
        self.in_step().map(|(_, timing)| timing.has_run()).min()
    }

    /// The players in step whose word has of late been more stale than this.
    pub fn staler_than(&self, now: Moment, staleness: Duration) -> PeerSet {
        let stale = self.in_step().filter(|(_, timing)| timing.recent_peak(now) > staleness);
        stale.map(|(peer, _)| peer).collect()
    }

    /// When `tick` fell due for the last of those that have got to it.
    pub fn time_of(&self, tick: ClockTick, rate: Cadence) -> Option<Moment> {
        self.in_step().filter_map(|(_, timing)| timing.time_of(tick, rate)).max()
    }

    /// By how many microseconds our ticks come before the mean of all players', and how many those are.
    pub fn lead(&self) -> (i64, i64) {
        let (sum, players) = self
            .in_step()
            .fold((0, 1), |(sum, count), (_, timing)| (sum + timing.lead(), count + 1));
        (sum / players, players)
    }

    /// Our own clock was moved later by so many microseconds.
    pub fn on_own_shift(&mut self, micros: i64) {
        self.0.values_mut().for_each(|timing| timing.on_own_shift(micros));
    }

    /// The player whose commands take the longest to get here.
    pub fn furthest(&self) -> Option<PeerId> {
        self.in_step().max_by_key(|(_, timing)| timing.mean_staleness()).map(|(peer, _)| peer)
    }

    /// Why each of the `late` is so, when input packets come every `interval`. The `delays` go from the one in
    /// force to the longest allowed.
    pub fn explain(
        &self,
        now: Moment,
        late: PeerSet,
        interval: Duration,
        delays: RangeInclusive<Duration>,
    ) -> Vec<Awaited> {
        let explain = |peer| {
            let reason = self.get(peer)?.wait_reason(now, interval, &delays);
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
