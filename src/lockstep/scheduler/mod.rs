//! Takes each tick from not due to run, and tells the parts around it what follows.

mod commands;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::broadcast::{Broadcast, Trigger};
use super::clock::TickClock;
use super::delay::DelayEstimator;
use super::entry::{Item, Order};
use super::merger::{MemberStatus, StreamMerger};
use super::packet::{Header, LONGEST_LEAD};
use super::replicated::ReplicatedState;

use super::timing::{Awaited, OwnPhase, PeerTiming};
use super::timings::PeerTimings;

use super::local::{LocalStream, Message};
use super::schedule::{Cadence, Delay, Schedule, TickRate, TurnPolicy};
use super::speed::SpeedEstimator;
use super::stream::{Stream, Tail};
use crate::codec;
use crate::codec::wire::{Malformed, Reader};
use crate::game::{DropReason, Pace, Petition, RawTick, Speed, TickMode};
use crate::ids::{
    ClockTick, CommandId, MatchNumber, PeerId, PeerSet, SeatId, SeatSet, TickNumber, TurnNumber,
};
use crate::limits::MAX_PENDING_BYTES;
use crate::lockstep::{Cut, Member, Streams, View};
use crate::net::{InputLinks, Lane};
use crate::planted::{self, Bug};
use crate::time::{Moment, millis};

/// Besides two delays, how long a newcomer has to hear that it is playing and to catch up.
const NEWCOMERS_GRACE: Duration = millis(250);
/// A lost one would stall the others for a round trip.
const LEAVING_PACKETS: usize = 3;
/// A player who is catching up repeats its capacity several times within this.
const CAPACITY_LIFETIME: Duration = millis(2000);

pub(crate) struct SchedulerConfig {
    pub own_id: PeerId,
    pub match_number: MatchNumber,
    pub rate: TickRate,
    pub turns: TurnPolicy,
    pub slowest: Speed,
    pub referee: Option<PeerId>,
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
    stage: Stage,
    last_run: ClockTick,
    fell_due_at: Moment,
    schedule: Schedule,
    clock: TickClock,
    merger: StreamMerger,
    local: LocalStream,
    timings: PeerTimings,
    delay_estimator: DelayEstimator,
    speed_estimator: SpeedEstimator,
    /// What those who are catching up have said that they manage, and until when that counts.
    followers: BTreeMap<PeerId, (Speed, Moment)>,
    published: (Delay, (Speed, PeerId)),
    /// Seats that we have asked to hand over, and so may no longer speak for.
    leaving: Vec<SeatId>,
    next_command: CommandId,
}

impl Scheduler {
    /// A scheduler that accepts input already, and runs nothing before [`start`](Self::start).
    pub fn new(
        now: Moment,
        config: SchedulerConfig,
        view: &View,
        replicated: ReplicatedState,
    ) -> Self {
        let (others, cadence) =
            (view.peers().without(config.own_id), config.rate.at(Speed::NORMAL));
        Self {
            stage: Stage::Unstarted,
            last_run: ClockTick(0),
            fell_due_at: now,
            schedule: Schedule::new(Delay::MIN),
            clock: TickClock::new(cadence, now),
            merger: StreamMerger::new(view, replicated),
            local: LocalStream::new(Broadcast::new(config.match_number, cadence, others)),
            timings: PeerTimings::new(others),
            delay_estimator: DelayEstimator::new(now, cadence, Delay::MIN),
            speed_estimator: SpeedEstimator::new(config.rate),
            followers: BTreeMap::new(),
            published: (Delay::MIN, (Speed::MAX, config.own_id)),
            leaving: Vec::new(),
            next_command: CommandId(0),
            config,
        }
    }

    /// The scheduler of the newcomer of `view`. It runs nothing before [`resume`](Self::resume).
    pub fn arriving(now: Moment, config: SchedulerConfig, view: &View) -> Self {
        let merger = StreamMerger::late(view, config.own_id);
        Self {
            stage: Stage::Arriving,
            merger,
            ..Self::new(now, config, view, ReplicatedState::new(Vec::new()))
        }
    }

    pub fn start(&mut self, first_tick_at: Moment, need: Delay) {
        self.schedule = Schedule::new(self.config.turns.delay_for(need));
        self.merger.assume_need(need);
        self.start_clock(first_tick_at, need);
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
        self.merger.resume(own_id, schedule.tick(), &statuses, replicated).ok_or(Malformed)?;
        (self.last_run, self.schedule) = (schedule.tick(), schedule);
        self.next_command = self.merger.replicated.first_unrun(own_id);
        let theirs = self.timings.time_of(self.last_run + 1, self.cadence());
        self.start_clock(theirs.unwrap_or(now).min(now), self.merger.greatest_need());
        Ok(())
    }

    fn start_clock(&mut self, next_tick_at: Moment, need: Delay) {
        self.stage = Stage::NotDue;
        self.clock = TickClock::new(self.cadence(), next_tick_at);
        self.delay_estimator = DelayEstimator::new(next_tick_at, self.cadence(), need);
        self.published.0 = need;
        self.local.broadcast.set_cadence(self.cadence());
        self.local.broadcast.start(next_tick_at);
    }

    fn cadence(&self) -> Cadence {
        self.config.rate.at(self.pace().speed)
    }

    fn is_playing(&self) -> bool {
        !matches!(self.stage, Stage::Unstarted | Stage::Arriving | Stage::Finished)
    }

    /// A first guess at our need, from the slowest one-way trip seen in the lobby.
    pub fn guess_need(&mut self, net: &impl InputLinks) -> Delay {
        let others = self.local.broadcast.recipients();
        let Some(longest) = others.iter().filter_map(|peer| net.round_trip(peer)).max() else {
            return Delay::MIN;
        };
        let one_way = longest / 2;
        self.local.broadcast.plan(net.uplink(), false, Duration::ZERO);
        self.cadence().ticks_covering(one_way + self.local.broadcast.send_rate().usual() * 2).into()
    }

    /// Takes in the newcomer of the view with this number.
    pub fn admit(&mut self, member: Member, view: u32, net: &mut impl InputLinks) {
        self.merger.admit(member, view);
        self.timings.add(member.peer);
        let (local, _, stream) = self.own_stream();
        local.add_recipient(member.peer, stream, net);
        local.publish(Item::View(view));
    }

    /// Ends a player's stream where we hold it: at the start, or after its cut has been absorbed.
    pub fn exclude(&mut self, peer: PeerId, reason: DropReason) {
        if let Some(stream) = self.merger.stream_mut(peer) {
            stream.end(reason);
        }
        self.stop_sending_to(peer);
    }

    /// Sends nothing more to `peer`, and waits for nothing from it.
    fn stop_sending_to(&mut self, peer: PeerId) {
        self.local.remove_recipient(peer);
        self.timings.remove(peer);
    }

    /// Empties a seat as of the next tick. Returns its player if that has no other, and so is out. It
    /// still gets our stream until a view drops it, as it has to reach this tick too.
    pub fn eject(&mut self, seat: SeatId) -> Option<PeerId> {
        let peer =
            self.merger.replicated.eject(seat).filter(|&peer| Some(peer) != self.config.referee)?;
        self.merger.close(peer);
        Some(peer)
    }

    /// Ends our own stream, so that the others need not wait for us. Call nothing after it.
    pub fn leave(&mut self, net: &mut impl InputLinks) {
        if matches!(self.stage, Stage::Unstarted | Stage::Arriving) {
            return;
        }
        let (local, schedule, stream) = self.own_stream();
        local.issue(Item::Leave, schedule, stream);
        let leaving = Message::Leaving(stream.tail().clone());
        (0..LEAVING_PACKETS).for_each(|_| self.send_packets(Trigger::Leaving, net));
        net.send_all(self.local.broadcast.recipients(), self.local.broadcast.topic(), &leaving);
    }

    fn own_stream(&mut self) -> (&mut LocalStream, &Schedule, &mut Stream) {
        let stream = self
            .merger
            .stream_mut(self.config.own_id)
            .expect("a peer plays only in a view that has it");
        (&mut self.local, &self.schedule, stream)
    }

    pub fn on_message(
        &mut self,
        from: PeerId,
        message: Message,
        net: &mut impl InputLinks,
    ) -> Result<(), Malformed> {
        match (message, self.merger.stream_mut(from)) {
            (Message::Bulk(id, packed), Some(stream)) => {
                let orders = codec::decompress(&packed, 2 * MAX_PENDING_BYTES)
                    .and_then(|bytes| codec::decode(&bytes));
                stream.store_bulk(id, orders.map_err(|_| Malformed)?)?;
                net.send(from, self.local.broadcast.topic(), &Message::BulkHeld(id));
            }
            (Message::Leaving(tail), Some(stream)) if !stream.frozen && !stream.has_ended() => {
                stream.absorb(&tail)?;
                self.stop_sending_if_ended(from);
            }
            (Message::Bulk(..) | Message::Leaving(_), _) => {}
            (Message::BulkHeld(id), _) => self.local.outbox.on_held(id, from),
        }
        Ok(())
    }

    pub fn on_packet(
        &mut self,
        now: Moment,
        from: PeerId,
        bytes: &[u8],
        sent_at: Option<Moment>,
    ) -> Result<(), Malformed> {
        let (mut reader, tick_length) = (Reader::new(bytes), self.cadence().tick());
        let header = Header::read(self.config.match_number, &mut reader)?;
        let (Some(header), Some(stream), Some(timing)) =
            (header, self.merger.stream_mut(from), self.timings.get_mut(from))
        else {
            return Ok(());
        };
        // While we play, nobody's clock can be past our frontier, which is at most one lead ahead.
        let is_playing = !matches!(self.stage, Stage::Arriving | Stage::Finished);
        if is_playing && header.due > self.schedule.tick() + LONGEST_LEAD {
            return Err(Malformed);
        }
        stream.read(header.first_entry, header.frontier, reader)?;
        self.local.broadcast.on_packet(from, &header)?;

        let own =
            OwnPhase { due: self.schedule.tick(), fell_due_at: self.fell_due_at, tick_length };
        let own = (self.last_run > ClockTick(0) && self.stage != Stage::Stalled).then_some(own);
        let interval = self.local.broadcast.send_rate().usual();
        if let Some(staleness) =
            sent_at.and_then(|at| timing.on_packet(now, &header, at, own, interval))
        {
            self.delay_estimator.sample(now, staleness);
        }
        self.stop_sending_if_ended(from);
        Ok(())
    }

    fn stop_sending_if_ended(&mut self, peer: PeerId) {
        if self.merger.stream(peer).is_some_and(Stream::has_ended) {
            self.stop_sending_to(peer);
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        match self.stage {
            Stage::Unstarted => None,
            Stage::NotDue => Some(self.clock.due_at()),
            _ => self.local.broadcast.overdue_at(),
        }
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
        match self.stage {
            Stage::NotDue if now >= self.clock.due_at() => self.fall_due(now, net),
            Stage::Unstarted | Stage::NotDue => {}
            _ if self.local.broadcast.overdue_at().is_some_and(|at| now >= at) => {
                self.plan_packets(net);
                self.send_packets(Trigger::Overdue, net);
            }
            _ => {}
        }
    }

    fn plan_packets(&mut self, net: &impl InputLinks) {
        let (uplink, delay) = (net.uplink(), self.delay());
        let has_bulk = || net.members().any(|(_, link)| link.backlog[Lane::Bulk as usize] > 0);
        self.local.broadcast.plan(uplink, uplink.is_some() && has_bulk(), delay);
    }

    fn fall_due(&mut self, now: Moment, net: &mut impl InputLinks) {
        self.plan_packets(net);
        self.publish(now);
        // What waited gets in before the frontier passes it by.
        self.issue_waiting(net);
        let (local, _, stream) = self.own_stream();
        local.send_bulk(stream, net);
        if self.last_run == self.schedule.tick() {
            self.schedule.advance(self.config.turns.delay_for(self.merger.greatest_need()));
        }
        let (_, schedule, stream) = self.own_stream();
        stream.seal_through(schedule.frontier());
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

    /// Slows the match for a player who is catching up, and so has no stream to say this in.
    pub fn on_follower_capacity(&mut self, now: Moment, peer: PeerId, capacity: Speed) {
        self.followers.insert(peer, (capacity, now + CAPACITY_LIFETIME));
    }

    fn publish(&mut self, now: Moment) {
        let send_rate = self.local.broadcast.send_rate();
        let for_backlog = send_rate.need_for(self.local.outbox.loose_bytes());
        for_backlog.inspect(|&need| self.delay_estimator.raise(now, need));
        let need = self.delay_estimator.need(now, send_rate.carries().is_some());
        let need = self.config.turns.delay_for(need);
        self.followers.retain(|_, (_, until)| now < *until);
        let followers = self.followers.iter().map(|(&peer, &(speed, _))| (speed, peer));
        let capacity =
            followers.fold((self.speed_estimator.capacity(), self.config.own_id), Ord::min);
        let before = std::mem::replace(&mut self.published, (need, capacity));
        if need != before.0 {
            self.local.publish(Item::Need(need));
        }
        if capacity != before.1 {
            self.local.publish(Item::Capacity(capacity.0, capacity.1));
        }
    }

    fn send_packets(&mut self, trigger: Trigger, net: &mut impl InputLinks) {
        let (due, frontier) = match self.stage {
            Stage::Arriving => Default::default(),
            _ => (self.schedule.tick(), self.schedule.frontier()),
        };
        let (stalled, behind) = (self.stage == Stage::Stalled, self.speed_estimator.is_behind());
        let header =
            Header { due, frontier, on_tick: false, stalled, behind, ack: None, first_entry: None };
        let held = |peer| self.merger.stream(peer).map_or(0, Stream::length);
        self.local.broadcast.send(trigger, header, held, net);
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
        self.stage == Stage::Ready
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
        self.merger.merge(&self.schedule, requests, |sender, order| {
            if sender == self.config.own_id {
                self.local.outbox.on_run(order);
                if let Order::HandOver { seat, .. } = order {
                    self.leaving.retain(|leaving| leaving != seat);
                }
            }
        });
        if !self.merger.replicated.next_tick(self.schedule.turn(), tick) {
            self.speed_estimator.restart();
            return Some(TickAction::Idle);
        }
        if planted::is(Bug::OwnCommandsFirst) {
            let seating = &self.merger.replicated.seating;
            tick.commands.sort_by_key(|it| seating.holder(it.seat) != Some(self.config.own_id));
        }
        self.speed_estimator.on_tick(now, now - self.clock.due_at(), self.pace().speed);
        Some(TickAction::Step(self.clock.mode(now)))
    }

    /// Ends the tick, with the requests that the game has granted. Returns a newcomer who plays from
    /// the next one on.
    pub fn end_tick(&mut self, now: Moment, granted: &[Petition]) -> Option<Member> {
        (self.last_run, self.stage) = (self.schedule.tick(), Stage::NotDue);
        self.set_pace(now, granted);
        let (lead, players) = self.timings.lead();
        self.timings.on_own_shift(self.clock.advance(now, lead, players));
        let run_by_all =
            self.timings.progress().map(|(_, tick)| tick).fold(self.last_run, ClockTick::min);
        self.merger.streams_mut().for_each(|stream| stream.forget_through(run_by_all));
        self.merger.open_next(self.last_run, self.grace())
    }

    /// For how many ticks nobody waits for a newcomer.
    pub fn grace(&self) -> u32 {
        2 * self.schedule.delay().ticks() + self.cadence().ticks_covering(NEWCOMERS_GRACE)
    }

    fn set_pace(&mut self, now: Moment, granted: &[Petition]) {
        let (before, slowest) = (self.pace().speed, self.merger.slowest());
        self.merger.replicated.on_clock_tick(self.cadence().tick());
        granted
            .iter()
            .for_each(|petition| self.merger.replicated.grant(petition.by, petition.request));
        self.merger.replicated.limit_speed(slowest, self.config.slowest);
        if self.pace().speed != before {
            let cadence = self.cadence();
            self.clock.set_cadence(cadence);
            self.delay_estimator.set_cadence(cadence);
            self.local.broadcast.set_cadence(cadence);
            if self.speed_estimator.is_behind() {
                // The others have waited for us, so there is nothing to catch up with.
                self.clock.drop_lost_time(now);
            }
            self.speed_estimator.restart();
        }
    }

    /// The last tick that every player is known to have run, and that no drop can make void.
    pub fn settled_through(&self) -> ClockTick {
        let has_run = |(peer, tick)| Some(self.merger.opened_on(peer)?.max(tick));
        self.timings.progress().filter_map(has_run).fold(self.last_run, ClockTick::min)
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
        self.schedule.run_tick().0 - self.schedule.tick().0
    }

    pub fn interpolation(&self, now: Moment) -> f32 {
        if self.stage == Stage::NotDue && self.pace().paused_by.is_none() {
            self.clock.fraction(now)
        } else {
            1.0
        }
    }

    pub fn stalled_since(&self) -> Option<Moment> {
        (self.stage == Stage::Stalled).then_some(self.fell_due_at)
    }

    /// Whom the due tick is waiting for, and why.
    pub fn awaited(&self, now: Moment) -> Vec<Awaited> {
        let lacking = self
            .stalled_since()
            .map_or(PeerSet::EMPTY, |_| self.merger.lacking(self.schedule.tick()));
        self.explain(now, lacking)
    }

    /// Why each of these players is late.
    pub fn explain(&self, now: Moment, lacking: PeerSet) -> Vec<Awaited> {
        let longest_delay = self.cadence().duration_of(self.config.turns.ceiling().ticks());
        self.timings.explain(now, lacking, self.local.broadcast.send_rate().usual(), longest_delay)
    }
}

impl Streams for Scheduler {
    type Tail = Tail;

    fn freeze(&mut self, peer: PeerId) -> Tail {
        self.merger.freeze(peer)
    }

    fn reaches_further(tail: &Tail, than: &Tail) -> bool {
        tail.reach() > than.reach()
    }

    fn install(&mut self, cuts: &[Cut<Tail>]) {
        let own_id = self.config.own_id;
        for cut in cuts.iter().filter(|cut| cut.peer != own_id) {
            // A tail that does not fit ours means that its owner told each of us something else.
            // The checksums will say so.
            let stream =
                self.merger.stream_mut(cut.peer).filter(|_| !planted::is(Bug::CutAtOwnFrontier));
            _ = stream.map(|stream| stream.absorb(&cut.tail));
            self.exclude(cut.peer, cut.reason);
        }
        self.merger.streams_mut().for_each(|stream| stream.frozen = false);
    }
}
