//! How a player in step notices that another has to trail, or that it has to itself.

use std::time::Duration;

use super::{Route, Scheduler, Stage, Trouble};
use crate::ids::{ClockTick, PeerId, PeerSet};
use crate::lockstep::packet::LONGEST_LEAD;
use crate::lockstep::timing::Samples;
use crate::lockstep::{Delay, StepRequest, Streams, TrailReason, WaitReason};
use crate::net::InputLinks;
use crate::time::{Moment, millis};

/// When the network worsens for all, their needs rise within this time of each other.
const STEADY_TROUBLE: Duration = millis(1500);
/// Besides two round trips, how long the others get to agree on our cut.
const DECISION_TIME: Duration = millis(1000);
/// An offer that was not taken has held our commands up, and is not made again for so long.
const OFFER_INTERVAL: Duration = millis(15_000);
/// A repair that holds a tick up for longer than this is about to stall the others.
const SHORT_REPAIR: Duration = millis(100);

/// A round trip this far above its least is held up in a queue.
const LONG_QUEUE: Duration = millis(200);
/// Queues come and go while the players find their lines' limits.
const CONGESTION_MEMORY: Duration = millis(10_000);

pub(super) struct Volunteering {
    /// What we expected to need before the start.
    pub first_need: Delay,
    troubled_since: Option<Moment>,
    offered_at: Moment,
}

impl Default for Volunteering {
    fn default() -> Self {
        Self { first_need: Delay::MIN, troubled_since: None, offered_at: Moment::LONG_AGO }
    }
}

impl Scheduler {
    fn can_spare(&self, peers: PeerSet) -> bool {
        self.config.tolerance.lets_anybody_trail() && self.view.can_spare(peers)
    }

    pub(super) fn look_for_congestion(&mut self, net: &impl InputLinks) {
        if !self.others_have_thin_lines() {
            return;
        }
        let in_step = self.local.broadcast.in_step();
        let mut links = net.members().filter(|&(peer, _)| in_step.contains(peer));
        if self.local.broadcast.send_rate().carries().is_some()
            || links.all(|(_, link)| link.round_trip > link.least_round_trip + LONG_QUEUE)
        {
            self.congested_at = net.now();
        }
    }

    /// Whether our line is full, and another's too. Lateness then says little about any one player, and a proxy
    /// would only have more to send.
    fn is_congested(&self, now: Moment) -> bool {
        now - self.congested_at < CONGESTION_MEMORY
    }

    pub(super) fn on_samples(&mut self, now: Moment, samples: Samples, offers_copies: bool) {
        if let Some(sample) = samples.of_all {
            let staleness =
                if offers_copies { self.copy_demand.with_copies(sample) } else { sample.staleness };
            if self.trails() {
                self.on_staleness_while_trailing(now, staleness);
            }
            if self.is_shared(now, staleness) {
                self.delay_estimator.sample(now, staleness);
            }
        }
        if let Some(sample) =
            samples.without_copies.filter(|it| offers_copies && self.is_shared(now, it.staleness))
        {
            self.copy_demand.sample(now, sample.staleness);
        }
    }

    /// Turns follow a staleness unless it is past the shared delay, and only a minority's.
    fn is_shared(&self, now: Moment, staleness: Duration) -> bool {
        let shared = self.config.tolerance.shared_delay;
        self.trails()
            || self.is_congested(now)
            || staleness <= shared
            || !self.can_spare(self.timings.staler_than(now, shared.max(staleness / 2)))
    }

    /// Counts a stall against those who cause it. If they are too many to spare, the fault may well be ours.
    pub(super) fn charge_stall(&mut self, now: Moment) {
        let mut blamed = Vec::new();
        if self.stage == Stage::Stalled
            && self.trail.route == Route::Stream
            && self.can_spare(PeerSet::EMPTY)
            && !self.is_congested(now)
        {
            let (lacking, in_step) =
                (self.merger.lacking(self.schedule.tick()), self.local.broadcast.in_step());
            // A silent player's frontier may be a little further, and it will hold up the next tick or the view.
            let silent = self
                .explain(now, in_step - lacking)
                .into_iter()
                .filter(|it| it.reason == WaitReason::Silent);
            let late = (lacking & in_step) | silent.map(|it| it.peer).collect();
            blamed = self.explain(now, late);
            if self.merger.streams().any(|(_, stream)| stream.frozen) {
                // A decision is holding everybody up, and those who answer are not to blame for that.
                blamed.retain(|it| matches!(it.reason, WaitReason::Silent | WaitReason::Busy));
            }

            if !self.can_spare(blamed.iter().map(|it| it.peer).collect()) {
                blamed.clear();
            }
        }
        let longest = self.local.broadcast.send_rate().longest * 2 + millis(50);
        self.patience.observe(now, self.fell_due_at, blamed, longest);
        let requests = self
            .patience
            .exhausted()
            .map(|(peer, reason)| Trouble::Step(peer, StepRequest::Trail(reason)));
        self.troubles.extend(requests);
    }

    /// When a player who holds the match up will have to trail, if it can.
    pub fn trails_at(&self, peer: PeerId, now: Moment) -> Option<Moment> {
        self.patience.left_for(peer, now).filter(|_| self.may_trail(peer)).map(|left| now + left)
    }

    /// Nobody waits for a trailing player, so no wait shows that its game hangs.
    pub(super) fn look_for_hangs(&mut self, now: Moment) {
        let has_hung = |&peer: &PeerId| {
            self.timings.get(peer).is_some_and(|it| it.has_hung_for(self.config.hang_timeout, now))
        };
        let hung = self.view.trailing().keys().copied().filter(has_hung);
        self.troubles.extend(hung.map(Trouble::Hung));
    }

    pub(super) fn volunteer_if_far(&mut self, shared: Delay, net: &mut impl InputLinks) {
        // The queue that a lobby leaves on the host's line is no distance.
        let players = self.view.in_step();
        let links = net.members().filter(|&(peer, _)| players.contains(peer));
        let nearest = links.map(|(_, link)| link.least_round_trip / 2).min().unwrap_or_default();
        if self.volunteering.first_need > shared
            && nearest > self.cadence().duration_of(shared.ticks())
        {
            self.volunteer(TrailReason::Distance, net);
        }
    }

    pub(super) fn consider_volunteering(&mut self, net: &mut impl InputLinks) {
        let now = net.now();
        if self.speed_estimator.capacity() < self.config.slowest {
            return self.volunteer(TrailReason::Slow, net);
        }
        let own_need = self.merger.status(self.config.own_id).map(|status| status.need);
        let reason = if own_need > Some(self.greatest_need()) && !self.is_congested(now) {
            Some(TrailReason::Distance)
        } else {
            self.is_alone_on_a_thin_line(net).then_some(TrailReason::ThinLine)
        };
        let since = self.volunteering.troubled_since.unwrap_or(now);
        self.volunteering.troubled_since = reason.map(|_| since);
        if let Some(reason) = reason.filter(|_| now - since >= STEADY_TROUBLE) {
            self.volunteer(reason, net);
        }
    }

    /// Whether our line could not carry a packet for each player on each tick, while the others' lines do.
    pub(super) fn is_alone_on_a_thin_line(&self, net: &impl InputLinks) -> bool {
        let Some(uplink) = net.uplink() else { return false };
        let rate = self.local.broadcast.rate_with_a_stream(Some(uplink), false, self.delay());
        let tick = self.cadence().tick();
        rate.carries().is_some() && rate.usual() > tick * 3 && !self.others_have_thin_lines()
    }

    /// Whether fewer packets come from anybody in step than a wide line would bring.
    pub(super) fn others_have_thin_lines(&self) -> bool {
        let usual = self.local.broadcast.rate_with_a_stream(None, false, self.delay()).usual();
        self.timings.in_step().any(|(_, timing)| timing.mean_gap() * 2 > usual * 3)
    }

    /// The game is busy with a repair.
    pub fn on_repairing(&mut self, net: &mut impl InputLinks) {
        if self.stage == Stage::Ready && net.now() - self.fell_due_at > SHORT_REPAIR {
            self.volunteer(TrailReason::CatchingUp, net);
        }
    }

    /// Asks to trail, and promises to issue nothing until that can have been decided. So nobody stalls, and
    /// nothing that we run becomes void.
    fn volunteer(&mut self, reason: TrailReason, net: &mut impl InputLinks) {
        let (now, own_id) = (net.now(), self.config.own_id);
        let may = self.trail.route == Route::Stream
            && self.can_spare(PeerSet::only(own_id))
            && self.may_trail(own_id);
        if !may || now - self.volunteering.offered_at < OFFER_INTERVAL {
            return;
        }
        self.volunteering.offered_at = now;
        let round_trip = self.view.in_step().iter().filter_map(|peer| net.round_trip(peer)).max();
        let ticks =
            self.cadence().ticks_covering(DECISION_TIME + round_trip.unwrap_or_default() * 2);
        self.promise(self.schedule.frontier() + ticks.min(LONGEST_LEAD / 4));
        self.send_urgent_packets(net);
        self.troubles.push_back(Trouble::Step(own_id, StepRequest::Trail(reason)));
    }

    /// The trailing players who can get to this tick with no more help.
    pub fn trailing_that_hold(&self, tick: ClockTick) -> PeerSet {
        let holds =
            |&peer: &PeerId| self.timings.get(peer).is_some_and(|timing| timing.holds >= tick);
        self.view.trailing_peers().iter().filter(holds).collect()
    }
}
