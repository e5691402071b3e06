//! The scheduler of a player who trails: how its actions go out, when its ticks run, and when it comes back.

use std::time::Duration;

use super::{Scheduler, Stage, Trouble};
use crate::codec::wire::Malformed;
use crate::game::{Speed, TickMode};
use crate::ids::{ClockTick, PeerId, PeerSet};
use crate::lockstep::broadcast::Trigger;
use crate::lockstep::entry::{ActionCount, Item};
use crate::lockstep::message::Message;
use crate::lockstep::stream::Excerpt;
use crate::lockstep::trailing::{Calm, Forwarder, Playout};
use crate::lockstep::{CatchUpSpeed, Member, StepRequest, Trailing};
use crate::net::{InputLinks, Lane};
use crate::time::{Moment, millis};

/// How often the others are told of our capacity, and of what we hold while we are far behind.
const REPORT_INTERVAL: Duration = millis(500);
const FAR_BEHIND: Duration = millis(1000);
/// The match stays slow for this long after we have caught up, or we would fall behind again at once.
const CAPACITY_HOLD: Duration = millis(10_000);
/// A message is repeated in the packets that follow it, which would otherwise be too few.
const PACKETS_FOR_A_MESSAGE: u8 = 3;
/// Nobody is sent more entries while this much waits to get to it. That may well be what it asks for, and over a
/// lossy link each repeat would add seconds to its wait.
const LARGEST_FETCH_BACKLOG: usize = 2 * 1024;

/// How our actions get to the merger.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Stream,
    Proxy,
    /// Our stream has been cut, and we have not come to the tick from which a proxy's entries count.
    None,
}

pub(super) struct Trail {
    pub route: Route,
    pub forwarder: Forwarder,
    pub calm: Calm,
    /// About how many more ticks a command takes by way of the proxy.
    pub detour: u32,
    playout: Playout,
    speed: CatchUpSpeed,
    caught_up_since: Moment,
    reported_at: Moment,
    owed_packets: u8,
}

impl Trail {
    pub fn new() -> Self {
        let (forwarder, playout, speed) = Default::default();
        let [caught_up_since, reported_at] = [Moment::LONG_AGO; 2];
        Self {
            route: Route::Stream,
            forwarder,
            calm: Calm::new(),
            detour: 0,
            playout,
            speed,
            caught_up_since,
            reported_at,
            owed_packets: 0,
        }
    }

    pub fn mode(&self, by_the_clock: TickMode) -> TickMode {
        if self.playout.is_skipping { TickMode::CatchingUp } else { by_the_clock }
    }
}

impl Scheduler {
    /// Whether we run ticks in our own time, and nobody waits for us.
    pub fn trails(&self) -> bool {
        self.trail.route != Route::Stream
    }

    pub fn trailing(&self) -> Vec<Trailing> {
        let newest = self.timings.run_in_step().unwrap_or_default().max(self.last_run);
        let describe = |(peer, reason)| {
            let has_run = self.timings.get(peer).map_or(self.last_run, |timing| timing.has_run());
            Trailing {
                peer,
                reason,
                behind: self.cadence().duration_of(newest.0.saturating_sub(has_run.0)),
            }
        };
        self.view.stragglers().map(describe).collect()
    }

    pub(super) fn update_route(&mut self, now: Moment) {
        let own_id = self.config.own_id;
        let route = match self.stage {
            Stage::Unstarted | Stage::Arriving => return,
            _ if self.merger.is_proxied(own_id, self.merged_through() + 1) => Route::Proxy,
            _ if self.merger.counts_entries_of(own_id, ClockTick(u32::MAX)) => Route::Stream,
            _ => Route::None,
        };
        if route == self.trail.route {
            return;
        }
        let calm = std::mem::replace(&mut self.trail.calm, Calm::new());
        self.trail = Trail { route, calm, ..Trail::new() };
        self.trail.calm.on_trouble(now);
        self.speed_estimator.reset();
        if let Some(status) = self.merger.status(own_id).filter(|_| route == Route::Stream) {
            self.published = (status.need, status.capacity);
            for (_, action) in self.journal.unmerged(ActionCount::default()) {
                self.local.push(Item::Own(action.clone()));
            }
        }
    }

    /// How many ticks we could run after the due one, without passing the players in step. One is held in reserve.
    fn backlog(&self, now: Moment) -> i64 {
        let theirs =
            self.timings.in_step().filter_map(|(_, timing)| timing.due_by(now, self.cadence()));
        let reach = theirs
            .max()
            .into_iter()
            .chain(self.merger.horizon(self.config.own_id).map(|tick| tick - 1));
        reach.min().map_or(0, |tick| i64::from(tick.0) - i64::from(self.schedule.tick().0))
    }

    fn is_behind_by(&self, now: Moment, span: Duration) -> bool {
        self.backlog(now) > i64::from(self.cadence().ticks_covering(span))
    }

    pub(super) fn measure_backlog(&mut self, now: Moment) {
        if self.trails() {
            self.trail.playout.on_due(now, self.backlog(now).max(-1), self.cadence());
        }
    }

    /// Sets the time of the next tick, and returns how many microseconds the clock moved.
    pub(super) fn advance_trail(&mut self, now: Moment) -> i64 {
        let trail = &mut self.trail;
        trail.speed.on_tick(now, trail.playout.is_skipping, self.config.rate);
        if trail.playout.is_skipping {
            trail.caught_up_since = now;
        }
        trail.playout.advance(now, &mut self.clock)
    }

    /// The longest delay with which we could be in step.
    fn bearable_delay(&self) -> Duration {
        let limit = self.config.tolerance.limit(self.schedule.delay(), self.cadence());
        self.cadence().duration_of(limit.ticks())
    }

    pub(super) fn on_staleness_while_trailing(&mut self, now: Moment, staleness: Duration) {
        if staleness > self.bearable_delay() + self.cadence().duration_of(2) {
            self.trail.calm.on_trouble(now);
        }
    }

    pub(super) fn poll_trail(&mut self, net: &mut impl InputLinks) {
        if !self.trails() || self.stage == Stage::Finished {
            return;
        }
        self.forward(net);
        self.report_progress(net);
        if self.view.stragglers().any(|(peer, _)| peer == self.config.own_id) {
            self.consider_return(net);
        }
    }

    /// Sends our proxy the actions that it has not had, if we have one.
    pub(super) fn forward(&mut self, net: &mut impl InputLinks) {
        if self.trail.route != Route::Proxy || self.void_after.is_some() {
            return;
        }
        let (own_id, cadence) = (self.config.own_id, self.cadence());
        let is_current = self.stage != Stage::Stalled && !self.is_behind_by(net.now(), FAR_BEHIND);
        let delay = Some(self.delay()).filter(|_| is_current && self.pace().paused_by.is_none());
        let (merged, candidates) =
            (self.merger.replicated.merged(own_id), self.local.broadcast.in_step());
        let trail = &mut self.trail;
        trail.forwarder.watch(merged, delay, net);
        trail.forwarder.choose(candidates, net);
        let Some(proxy) = trail.forwarder.proxy() else { return };
        trail.detour = cadence.ticks_nearest(net.round_trip(proxy).unwrap_or_default());
        let is_new = trail.forwarder.send(&self.journal, self.local.broadcast.topic(), net);
        if is_new {
            trail.owed_packets = PACKETS_FOR_A_MESSAGE;
        }
        if trail.owed_packets > 0 && (is_new || self.fell_due_at == net.now()) {
            trail.owed_packets -= 1;
            if net.backlog(proxy, Lane::Prompt) > Some(0) {
                self.send_packets(Trigger::Urgent(PeerSet::only(proxy)), net);
            }
        }
    }

    /// The speed that the match would have to slow to for us, if that is not below the floor.
    fn capacity(&self, now: Moment) -> Option<Speed> {
        let is_recent = now - self.trail.caught_up_since < CAPACITY_HOLD;
        self.trail.speed.capacity.filter(|&speed| {
            is_recent && (self.config.slowest..self.pace().chosen).contains(&speed)
        })
    }

    fn report_progress(&mut self, net: &mut impl InputLinks) {
        let (now, topic) = (net.now(), self.local.broadcast.topic());
        if now - self.trail.reported_at < REPORT_INTERVAL {
            return;
        }
        self.trail.reported_at = now;
        if let Some((proxy, speed)) = self.trail.forwarder.proxy().zip(self.capacity(now)) {
            net.send(proxy, topic, &Message::Capacity(speed));
        }
        let is_stuck = self.stage != Stage::Stalled && now - self.fell_due_at > FAR_BEHIND;
        if let Some(horizon) = self
            .merger
            .horizon(self.config.own_id)
            .filter(|_| is_stuck || self.is_behind_by(now, FAR_BEHIND))
        {
            net.send_all(
                self.local.broadcast.recipients() & net.answering(),
                topic,
                &Message::Holds(horizon),
            );
        }
    }

    fn consider_return(&mut self, net: &impl InputLinks) {
        let (now, bearable, in_step) =
            (net.now(), self.bearable_delay(), self.local.broadcast.in_step());
        let is_near =
            |link: &crate::net::LinkStatus| link.round_trip / 2 + self.cadence().tick() < bearable;
        let is_troubled = !(in_step - (net.answering() & net.linked_where(is_near))).is_empty()
            || self.cadence().duration_of(self.published.0.ticks()) > bearable
            || self.trail.playout.is_skipping
            || now - self.fell_due_at > FAR_BEHIND
            || self.is_alone_on_a_thin_line(net);
        let round_trip = self.trail.forwarder.proxy().and_then(|proxy| net.round_trip(proxy));
        // Among thin lines ours is no worse for being full, and the proxy's has to carry our commands.
        let is_full = round_trip.is_some_and(|it| self.trail.calm.has_filled_the_line(it))
            && !self.others_have_thin_lines();
        if is_troubled || is_full {
            self.trail.calm.on_trouble(now);
        } else if self.trail.calm.poll(now) {
            self.troubles.push_back(Trouble::Step(self.config.own_id, StepRequest::Return));
        }
    }

    pub(super) fn fetch_gaps(&mut self, net: &mut impl InputLinks) {
        let (others, topic) = (self.local.broadcast.recipients(), self.local.broadcast.topic());
        if self.fetcher.poll(self.merger.gaps(), others, topic, net) && self.stage == Stage::Stalled
        {
            self.troubles.push_back(Trouble::Lost);
        }
    }

    pub(super) fn on_fetch(
        &self,
        from: PeerId,
        owner: Member,
        first: u64,
        net: &mut impl InputLinks,
    ) {
        if net.backlog(from, Lane::Bulk) <= Some(LARGEST_FETCH_BACKLOG) {
            let mut streams = self.merger.streams().filter(|&(member, _)| member == owner);
            let excerpt = streams.find_map(|(_, stream)| stream.excerpt(first));
            let answer = self.local.broadcast.topic().write(&Message::Fetched(owner, excerpt));
            net.send_bytes(from.into(), Lane::Bulk, answer, true);
        }
    }

    pub(super) fn on_excerpt(&mut self, owner: Member, excerpt: Excerpt) -> Result<(), Malformed> {
        let wanted = self
            .merger
            .streams_mut()
            .find(|(member, stream)| *member == owner && stream.is_continued_by(&excerpt));
        wanted.map_or(Ok(()), |(_, stream)| stream.on_excerpt(excerpt))
    }
}
