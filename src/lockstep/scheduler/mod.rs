//! Takes each tick from not due to run, and tells the parts around it what follows.

mod commands;
mod packets;
mod rewind;
mod stragglers;
#[cfg(test)]
mod tests;
mod trail;
mod views;
mod waits;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rewind::Checkpoint;
use serde::{Deserialize, Serialize};
use stragglers::Volunteering;
use trail::{Route, Trail};

use super::broadcast::{Broadcast, Trigger};
use super::clock::TickClock;
use super::copies::CopyDemand;
use super::delay::DelayEstimator;
use super::journal::Journal;
use super::local::LocalStream;
use super::merger::{MemberStatus, StreamMerger};
use super::replicated::ReplicatedState;
use super::schedule::{Cadence, Delay, Schedule, TickRate, TurnPolicy};
use super::speed::SpeedEstimator;
use super::stream::Stream;
use super::timing::PeerTiming;
use super::timings::PeerTimings;
use super::trailing::{Fetcher, Patience};
use super::{Member, StepRequest, Tolerance, View};
use crate::codec::wire::Malformed;
use crate::game::{Pace, Petition, RawTick, Speed, TickMode};
use crate::ids::{
    ClockTick, CommandId, MatchNumber, PeerId, PeerSet, SeatId, SeatSet, TickNumber, TurnNumber,
};
use crate::net::InputLinks;
use crate::planted::{self, Bug};
use crate::time::{Moment, earliest, millis};

/// Besides two delays, how long a newcomer has to hear that it is playing and to catch up.
const NEWCOMERS_GRACE: Duration = millis(250);

pub(crate) struct SchedulerConfig {
    pub own_id: PeerId,
    pub match_number: MatchNumber,
    pub rate: TickRate,
    pub turns: TurnPolicy,
    pub slowest: Speed,
    pub tolerance: Tolerance,
    pub hang_timeout: Duration,
}

/// What only a new view can mend.
pub(crate) enum Trouble {
    Step(PeerId, StepRequest),
    /// This proxy has altered or invented an action of ours.
    FalseProxy(PeerId),
    /// This trailing player's game has stopped running ticks.
    Hung(PeerId),
    /// Nobody has the entries that we have missed.
    Lost,
}

/// All that a newcomer needs besides the streams, as of the tick before its first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SchedulerState {
    schedule: Schedule,
    statuses: Vec<MemberStatus>,
    replicated: ReplicatedState,
}

/// What the game has to do on a tick of the scheduler.
pub(crate) enum TickAction {
    Step(TickMode),
    /// The match is paused, and there may only be requests to judge.
    Idle,
}

/// Where the next unrun tick stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// Players are still loading.
    Unstarted,
    /// We have been admitted, and collect streams until we are given the others' [`SchedulerState`].
    Arriving,
    NotDue,
    /// Due, and somebody's stream falls short of it.
    Stalled,
    Ready,
    /// The game is running it.
    Running,
    /// The last tick has run. Input packets go on for players who still need them.
    Finished,
}

pub(crate) struct Scheduler {
    config: SchedulerConfig,
    view: View,
    stage: Stage,
    last_run: ClockTick,
    /// The furthest frontier that we have ever sent. It binds any later stream of ours too.
    promised: ClockTick,
    fell_due_at: Moment,
    schedule: Schedule,
    clock: TickClock,
    merger: StreamMerger,
    local: LocalStream,
    timings: PeerTimings,
    delay_estimator: DelayEstimator,
    copy_demand: CopyDemand,
    speed_estimator: SpeedEstimator,
    /// What those who are catching up have said that they manage, and until when that counts.
    followers: BTreeMap<PeerId, (Speed, Moment)>,
    published: (Delay, (Speed, PeerId)),
    /// Seats that we have asked to hand over, and so may no longer speak for.
    leaving: Vec<SeatId>,
    next_command: CommandId,
    journal: Journal,
    /// The last that is settled, and one for each later tick on which anything happened.
    checkpoints: VecDeque<Checkpoint>,
    is_eventful: bool,
    /// A cut has made the ticks after this one void, and we have yet to go back.
    void_after: Option<ClockTick>,
    trail: Trail,
    patience: Patience,
    /// When our line and another's last seemed to be full.
    congested_at: Moment,
    volunteering: Volunteering,
    fetcher: Fetcher,
    troubles: VecDeque<Trouble>,
}

impl Scheduler {
    /// A scheduler that accepts input already, and runs nothing before [`start`](Self::start).
    pub fn new(
        now: Moment,
        config: SchedulerConfig,
        view: &View,
        replicated: ReplicatedState,
    ) -> Self {
        let (others, cadence) = (view.neighbours_of(config.own_id), config.rate.at(Speed::NORMAL));
        let mut scheduler = Self {
            view: view.clone(),
            promised: ClockTick(0),
            journal: Journal::default(),
            checkpoints: VecDeque::new(),
            is_eventful: false,
            void_after: None,
            trail: Trail::new(),
            patience: Patience::new(config.tolerance.patience),
            congested_at: Moment::LONG_AGO,
            volunteering: Volunteering::default(),
            fetcher: Fetcher::default(),
            troubles: VecDeque::new(),
            stage: Stage::Unstarted,
            last_run: ClockTick(0),
            fell_due_at: now,
            schedule: Schedule::new(Delay::MIN),
            clock: TickClock::new(cadence, now),
            merger: StreamMerger::new(view, replicated, config.tolerance),
            local: LocalStream::new(Broadcast::new(config.match_number, cadence, others)),
            timings: PeerTimings::new(others),
            delay_estimator: DelayEstimator::new(now, cadence, Delay::MIN),
            copy_demand: CopyDemand::new(now, cadence, Delay::MIN),
            speed_estimator: SpeedEstimator::new(config.rate),
            followers: BTreeMap::new(),
            published: (Delay::MIN, (Speed::MAX, config.own_id)),
            leaving: Vec::new(),
            next_command: CommandId(0),
            config,
        };
        scheduler.note_who_trails();
        scheduler
    }

    /// The scheduler of the newcomer of `view`. It runs nothing before [`resume`](Self::resume).
    pub fn arriving(now: Moment, config: SchedulerConfig, view: &View) -> Self {
        let merger = StreamMerger::late(view, config.own_id, config.tolerance);
        let mut scheduler = Self::new(now, config, view, ReplicatedState::new(Vec::new()));
        (scheduler.stage, scheduler.merger) = (Stage::Arriving, merger);
        scheduler
    }

    pub fn start(&mut self, first_tick_at: Moment, need: Delay, net: &mut impl InputLinks) {
        self.schedule = Schedule::new(self.config.turns.delay_for(need));
        self.merger.assume_need(need);
        self.start_clock(first_tick_at, need);
        self.volunteer_if_far(need, net);
    }

    pub fn state(&self) -> SchedulerState {
        SchedulerState {
            schedule: self.schedule.clone(),
            statuses: self.merger.statuses(),
            replicated: self.merger.replicated.clone(),
        }
    }

    pub fn resume(
        &mut self,
        now: Moment,
        SchedulerState { schedule, statuses, replicated }: SchedulerState,
    ) -> Result<(), Malformed> {
        let own_id = self.config.own_id;
        if self.stage != Stage::Arriving || !schedule.is_sound() {
            return Err(Malformed);
        }
        self.merger.resume(own_id, &statuses, replicated).ok_or(Malformed)?;
        (self.last_run, self.schedule) = (schedule.tick(), schedule);
        self.next_command = self.merger.replicated.first_unrun(own_id);
        self.journal = Journal::starting_at(self.merger.replicated.merged(own_id));
        let theirs = self.timings.time_of(self.last_run + 1, self.cadence());
        self.start_clock(theirs.unwrap_or(now).min(now), self.greatest_need());
        Ok(())
    }

    fn start_clock(&mut self, next_tick_at: Moment, need: Delay) {
        self.stage = Stage::NotDue;
        self.clock = TickClock::new(self.cadence(), next_tick_at);
        self.delay_estimator = DelayEstimator::new(next_tick_at, self.cadence(), need);
        self.copy_demand = CopyDemand::new(next_tick_at, self.cadence(), need);
        self.published.0 = need;
        self.local.broadcast.set_cadence(self.cadence());
        self.local.broadcast.start(next_tick_at);
        self.take_checkpoint();
        self.update_route(next_tick_at);
    }

    fn greatest_need(&self) -> Delay {
        self.merger.greatest_need(self.cadence())
    }

    fn cadence(&self) -> Cadence {
        self.config.rate.at(self.pace().speed)
    }

    fn is_playing(&self) -> bool {
        !matches!(self.stage, Stage::Unstarted | Stage::Arriving | Stage::Finished)
    }

    /// A first guess at our need, from the one-way trips seen in the lobby.
    pub fn guess_need(&mut self, net: &impl InputLinks) -> Delay {
        if self.view.hub().is_some() {
            // The referee waits for nobody, and each player keeps its own distance behind it.
            return Delay::MIN;
        }
        self.local.broadcast.plan(net.uplink(), false, Duration::ZERO, false);
        let (cadence, slack) = (self.cadence(), self.local.broadcast.send_rate().usual() * 2);
        let need = |peer| Some(cadence.ticks_covering(net.round_trip(peer)? / 2 + slack).into());
        let needs: Vec<Delay> = self.local.broadcast.recipients().iter().filter_map(need).collect();
        let (tolerance, players) = (self.config.tolerance, self.view.peers().len());
        let shared = tolerance.shared_need(
            needs.iter().copied(),
            tolerance.spare(players, players),
            cadence,
        );
        self.volunteering.first_need =
            shared.max(self.view.referee().and_then(need).unwrap_or(shared));
        self.volunteering.first_need
    }

    fn own_stream(&mut self) -> (&mut LocalStream, &Schedule, &mut Stream) {
        let stream = self
            .merger
            .stream_mut(self.config.own_id)
            .expect("a peer plays only in a view that has it");
        (&mut self.local, &self.schedule, stream)
    }

    pub fn poll_trouble(&mut self) -> Option<Trouble> {
        self.troubles.pop_front()
    }

    pub fn deadline(&self) -> Option<Moment> {
        let next = match self.stage {
            Stage::Unstarted => None,
            Stage::NotDue if self.void_after.is_none() => Some(self.clock.due_at()),
            _ => self.local.broadcast.overdue_at(),
        };
        earliest([next, self.local.broadcast.copies_at()])
    }

    /// Stands in for a [`poll`](Self::poll) that would find nothing to do.
    pub fn skip_poll(&mut self, now: Moment) {
        self.clock.on_poll(now);
    }

    /// Lets the next tick fall due if it is time, and sends what is owed.
    pub fn poll(&mut self, net: &mut impl InputLinks) {
        let now = net.now();
        self.clock.on_poll(now);
        if self.stage == Stage::Stalled && self.merger.lacking(self.schedule.tick()).is_empty() {
            self.stage = Stage::Ready;
            self.drop_lost_time(now);
        }
        self.charge_stall(now);
        if self.local.broadcast.copies_at().is_some_and(|at| now >= at) {
            self.send_packets(Trigger::Copy, net);
        }
        match self.stage {
            Stage::Unstarted => return,
            Stage::NotDue if self.void_after.is_none() && now < self.clock.due_at() => {}
            Stage::NotDue if self.void_after.is_none() => self.fall_due(now, net),
            _ if self.local.broadcast.overdue_at().is_some_and(|at| now >= at) => {
                self.plan_packets(net);
                self.send_packets(Trigger::Overdue, net);
            }
            _ => {}
        }
        self.fetch_gaps(net);
        self.poll_trail(net);
    }

    fn fall_due(&mut self, now: Moment, net: &mut impl InputLinks) {
        self.plan_packets(net);
        self.publish(now);
        self.consider_volunteering(net);
        if !self.trails() {
            self.look_for_hangs(now);
        }
        // What waited gets in before the frontier passes it by.
        self.issue_waiting(net);
        let (local, _, stream) = self.own_stream();
        local.send_bulk(stream, net);
        self.advance_schedule();
        self.promise(self.schedule.frontier());
        self.measure_backlog(now);
        self.fell_due_at = now;
        self.clock.on_due(now);
        let ready =
            self.merger.lacking(self.schedule.tick()).is_empty() || planted::is(Bug::TickRunsEarly);
        self.stage = if ready { Stage::Ready } else { Stage::Stalled };
        if ready && self.clock.is_behind(now) {
            // The next tick falls due in a moment, and its input packet will say more.
            self.local.broadcast.hold(now);
        } else {
            self.send_packets(Trigger::TickFellDue, net);
        }
    }

    fn advance_schedule(&mut self) {
        if self.last_run == self.schedule.tick() {
            self.schedule.advance(self.config.turns.delay_for(self.greatest_need()));
        }
    }

    fn promise(&mut self, frontier: ClockTick) {
        self.promised = self.promised.max(frontier);
        let promised = self.promised;
        self.own_stream().2.seal_through(promised);
    }

    /// The time for which the due tick was held up is not made up for.
    fn drop_lost_time(&mut self, now: Moment) {
        self.timings.on_own_shift(self.clock.drop_lost_time(now));
    }

    /// Whether the next tick has yet to fall due, and will by then.
    pub fn is_due_by(&self, time: Moment) -> bool {
        self.stage == Stage::NotDue && self.clock.due_at() <= time
    }

    pub fn has_tick(&self) -> bool {
        self.stage == Stage::Ready && self.void_after.is_none()
    }

    /// The tick that waits for nothing but the game.
    pub fn runnable(&self) -> Option<ClockTick> {
        (self.has_tick() || self.is_running_tick()).then(|| self.schedule.tick())
    }

    pub fn hang_timeout(&self) -> Duration {
        self.config.hang_timeout
    }

    /// Begins the due tick, if it can run. `requests` gets those that the game is to judge.
    pub fn begin_tick(
        &mut self,
        now: Moment,
        tick: &mut RawTick,
        requests: &mut Vec<Petition>,
    ) -> Option<TickAction> {
        self.has_tick().then_some(())?;
        self.stage = Stage::Running;
        self.is_eventful = self.merger.merge(&self.schedule, requests, |proxy, forwarded| {
            if forwarded.owner == self.config.own_id
                && !self.journal.has(forwarded.number, &forwarded.action)
            {
                // The others cannot see it, so the proxy may well stay in the match.
                self.trail.forwarder.shun(proxy);
                self.troubles.push_back(Trouble::FalseProxy(proxy));
            }
        });
        if self.is_eventful {
            let due = self.schedule.tick();
            let (local, _, stream) = self.own_stream();
            stream.on(due..=due).for_each(|held| local.on_run(held.items()));
            self.note_merged(!self.leaving.is_empty());
        }
        if !self.merger.replicated.next_tick(self.schedule.turn(), tick) {
            self.speed_estimator.restart();
            return Some(TickAction::Idle);
        }
        if planted::is(Bug::OwnCommandsFirst) {
            let seating = &self.merger.replicated.seating;
            tick.commands.sort_by_key(|it| seating.holder(it.seat) != Some(self.config.own_id));
        }
        if self.trail.route != Route::Stream {
            return Some(TickAction::Step(self.trail.mode(self.clock.mode(now))));
        }
        self.speed_estimator.on_tick(now, now - self.clock.due_at(), self.pace().speed);
        Some(TickAction::Step(self.clock.mode(now)))
    }

    /// Ends the tick, with the requests that the game has granted. Returns a newcomer who plays from
    /// the next one on.
    pub fn end_tick(&mut self, now: Moment, granted: &[Petition]) -> Option<Member> {
        let before = self.pace().speed;
        self.stage = Stage::NotDue;
        // Every stream has now been joined up with what we ran from a feed.
        self.merger.streams_mut().for_each(|(_, stream)| stream.is_late = false);
        let newcomer = self.conclude_tick(granted);
        if self.pace().speed != before {
            self.on_new_speed(now);
        }
        let moved = if self.trail.route == Route::Stream {
            let (lead, players) = self.timings.lead();
            self.clock.advance(now, lead, players)
        } else {
            self.advance_trail(now)
        };
        self.timings.on_own_shift(moved);
        if std::mem::take(&mut self.is_eventful) {
            self.take_checkpoint();
        }
        self.release();
        self.update_route(now);
        newcomer
    }

    /// The part of ending a tick that is the same on every peer.
    fn conclude_tick(&mut self, granted: &[Petition]) -> Option<Member> {
        self.last_run = self.schedule.tick();
        let (slowest, tick_length) =
            (self.merger.slowest(self.config.slowest), self.cadence().tick());
        let replicated = &mut self.merger.replicated;
        replicated.on_clock_tick(tick_length);
        granted.iter().for_each(|petition| replicated.grant(petition.by, petition.request));
        replicated.limit_speed(slowest, self.config.slowest);
        self.merger.open_next(self.last_run, self.grace(), self.cadence())
    }

    /// Lets go of what nobody can need any more.
    fn release(&mut self) {
        let own = self.void_after.unwrap_or(self.last_run);
        let in_step = self.timings.run_in_step().unwrap_or(own);
        let settled = in_step.min(own);
        let by_all = self.timings.run_by_all().unwrap_or(own).min(settled);
        let is_awaited = self.trail.route == Route::Stream;
        self.merger.release(if is_awaited { settled } else { in_step }, settled, by_all);
        self.forget_checkpoints(settled);
    }

    /// For how many ticks nobody waits for a newcomer.
    pub fn grace(&self) -> u32 {
        2 * self.schedule.delay().ticks() + self.cadence().ticks_covering(NEWCOMERS_GRACE)
    }

    /// How many ticks the others may be ahead of us by the time that they get a message.
    pub fn margin(&self) -> u32 {
        let behind = self.timings.run_in_step().filter(|_| self.trails()).unwrap_or_default();
        2 * self.grace() + self.trail.detour + behind.0.saturating_sub(self.last_run.0)
    }

    fn on_new_speed(&mut self, now: Moment) {
        let cadence = self.cadence();
        self.clock.set_cadence(cadence);
        self.delay_estimator.set_cadence(cadence);
        self.copy_demand.set_cadence(cadence);
        self.local.broadcast.set_cadence(cadence);
        if self.speed_estimator.is_behind() {
            // The others have waited for us, so there is nothing to catch up with.
            self.clock.drop_lost_time(now);
        }
        self.speed_estimator.restart();
    }

    /// The last tick that every player in step is known to have run, and that no cut can make void.
    pub fn settled_through(&self) -> ClockTick {
        let has_run = |(peer, timing): (_, &PeerTiming)| {
            Some(self.merger.status(peer)?.opened_on.max(timing.has_run()))
        };
        self.timings
            .in_step()
            .filter_map(has_run)
            .chain(self.void_after)
            .fold(self.last_run, ClockTick::min)
    }

    /// The same for the game's ticks. It errs low around a pause.
    pub fn settled_game_tick(&self) -> TickNumber {
        let unsettled =
            self.last_run.0 - self.settled_through().0 + u32::from(self.is_running_tick());
        self.last_game_tick() - unsettled
    }

    /// Takes back [`finish`](Self::finish).
    pub fn go_on(&mut self, now: Moment) {
        self.stage = Stage::NotDue;
        self.drop_lost_time(now);
    }

    /// Runs no more ticks.
    pub fn finish(&mut self) {
        self.stage = Stage::Finished;
    }

    pub fn is_running_tick(&self) -> bool {
        self.stage == Stage::Running
    }

    pub fn last_run(&self) -> ClockTick {
        self.last_run
    }

    pub fn last_game_tick(&self) -> TickNumber {
        self.merger.replicated.last_tick()
    }

    /// That of all input through `tick`, unless some after it has run.
    pub fn input_hash_through(&self, tick: TickNumber) -> Option<[u8; 32]> {
        self.merger.replicated.input_hash.through(tick).filter(|_| self.last_game_tick() >= tick)
    }

    pub fn pace(&self) -> Pace {
        self.merger.replicated.pace()
    }

    pub fn players(&self) -> PeerSet {
        self.merger.players()
    }

    /// The seats that have a holder, as far as the game has been told.
    pub fn played(&self) -> SeatSet {
        self.merger.replicated.played()
    }

    pub fn has_heard(&self, peer: PeerId) -> bool {
        self.timings.get(peer).is_none_or(PeerTiming::was_heard)
    }

    pub fn furthest(&self) -> Option<PeerId> {
        self.timings.furthest()
    }

    pub fn turn(&self) -> TurnNumber {
        self.schedule.turn()
    }

    pub fn delay(&self) -> Duration {
        self.cadence().duration_of(self.schedule.delay().ticks())
    }

    /// How many ticks a command waits that is issued now.
    pub fn ticks_ahead(&self) -> u32 {
        self.schedule.run_tick().0 - self.schedule.tick().0 + self.trail.detour
    }

    pub fn interpolation(&self, now: Moment) -> f32 {
        if self.stage == Stage::NotDue && self.pace().paused_by.is_none() {
            self.clock.fraction(now)
        } else {
            1.0
        }
    }
}
