//! Takes each tick from not due to run, and tells the parts around it what follows.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::beat::{Header, LONGEST_LEAD};
use super::books::Books;
use super::broadcast::{Broadcast, Occasion};
use super::entry::{Item, Order};
use super::ledger::{Ledger, Standing};
use super::metronome::Metronome;
use super::need::NeedMeter;
use super::outbox::SubmitError;
use super::partner::{Awaited, OwnPhase, Partner};
use super::partners::Partners;
use super::pending::{Pending, Submitted};
use super::schedule::{Cadence, Delay, Schedule, TickRate, TurnPolicy};
use super::stamina::Stamina;
use super::stream::{Stream, Tail};
use super::voice::Voice;
use super::wire::{Message, Wire};
use crate::codec::wire::{Malformed, Reader};
use crate::codec::{self, CodecError};
use crate::game::{DropReason, Pace, PaceRequest, Petition, RawTick, Speed, TickMode};
use crate::ids::{
    ClockTick, CommandId, PeerId, PeerSet, Round, SeatId, SeatSet, TickNumber, TurnNumber,
};
use crate::limits::{MAX_COMMAND_BYTES, MAX_PENDING_BYTES};
use crate::membership::{Cut, Member, Streams, View};
use crate::mesh::Line;
use crate::planted::{self, Bug};
use crate::time::{Moment, millis};

/// Besides two delays, how long a newcomer has to hear that it is playing and to catch up.
const NEWCOMERS_GRACE: Duration = millis(250);
/// A lost one would stall the others for a round trip.
const FAREWELL_BEATS: usize = 3;

pub(crate) struct Terms {
    pub own_id: PeerId,
    pub round: Round,
    pub rate: TickRate,
    pub turns: TurnPolicy,
    pub slowest: Speed,
    pub referee: Option<PeerId>,
}

/// All that a newcomer needs besides the streams, as of the tick before its first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Footing {
    schedule: Schedule,
    standings: Vec<Standing>,
    books: Books,
}

/// What the game has to do on a tick of the scheduler.
pub(crate) enum Duty {
    Step(TickMode),
    /// The match is paused, and there may only be requests to judge.
    Idle,
}

/// Where the next unrun tick stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// Players are still loading.
    Unstarted,
    /// We have been admitted, and collect streams until we are given our footing.
    Arriving,
    NotDue,
    /// Due, and somebody's stream falls short of it.
    Stalled,
    Ready,
    /// The game is running it.
    Running,
    /// The last tick has run. Beats go on for players who still need them.
    Finished,
}

pub(crate) struct Scheduler {
    terms: Terms,
    stage: Stage,
    last_run: ClockTick,
    fell_due_at: Moment,
    schedule: Schedule,
    metronome: Metronome,
    ledger: Ledger,
    voice: Voice,
    partners: Partners,
    meter: NeedMeter,
    stamina: Stamina,
    published: (Delay, Speed),
    /// Seats that we have asked to hand over, and so may no longer speak for.
    leaving: Vec<SeatId>,
    next_command: CommandId,
}

impl Scheduler {
    /// A scheduler that accepts input already, and runs nothing before [`start`](Self::start).
    pub fn new(now: Moment, terms: Terms, view: &View, books: Books) -> Self {
        let (others, cadence) = (view.peers().without(terms.own_id), terms.rate.at(Speed::NORMAL));
        Self {
            stage: Stage::Unstarted,
            last_run: ClockTick(0),
            fell_due_at: now,
            schedule: Schedule::new(Delay::MIN),
            metronome: Metronome::new(cadence, now),
            ledger: Ledger::new(view, books),
            voice: Voice::new(Broadcast::new(terms.round, cadence, others)),
            partners: Partners::new(others),
            meter: NeedMeter::new(now, cadence, Delay::MIN),
            stamina: Stamina::new(terms.rate),
            published: (Delay::MIN, Speed::MAX),
            leaving: Vec::new(),
            next_command: CommandId(0),
            terms,
        }
    }

    /// The scheduler of the newcomer of `view`. It runs nothing before [`resume`](Self::resume).
    pub fn arriving(now: Moment, terms: Terms, view: &View) -> Self {
        let ledger = Ledger::late(view, terms.own_id);
        Self {
            stage: Stage::Arriving,
            ledger,
            ..Self::new(now, terms, view, Books::new(Vec::new()))
        }
    }

    pub fn start(&mut self, first_tick_at: Moment, need: Delay) {
        self.schedule = Schedule::new(self.terms.turns.delay_for(need));
        self.ledger.assume_need(need);
        self.set_going(first_tick_at, need);
    }

    pub fn footing(&self) -> Footing {
        Footing {
            schedule: self.schedule.clone(),
            standings: self.ledger.standings(),
            books: self.ledger.books.clone(),
        }
    }

    pub fn resume(
        &mut self,
        now: Moment,
        Footing { schedule, standings, books }: Footing,
    ) -> Result<(), Malformed> {
        let own_id = self.terms.own_id;
        (self.stage == Stage::Arriving && schedule.is_sound()).then_some(()).ok_or(Malformed)?;
        self.ledger.resume(own_id, schedule.tick(), &standings, books).ok_or(Malformed)?;
        (self.last_run, self.schedule) = (schedule.tick(), schedule);
        self.next_command = self.ledger.books.first_unrun(own_id);
        let theirs = self.partners.time_of(self.last_run + 1, self.cadence());
        self.set_going(theirs.unwrap_or(now).min(now), self.ledger.greatest_need());
        Ok(())
    }

    fn set_going(&mut self, next_tick_at: Moment, need: Delay) {
        self.stage = Stage::NotDue;
        self.metronome = Metronome::new(self.cadence(), next_tick_at);
        self.meter = NeedMeter::new(next_tick_at, self.cadence(), need);
        self.published.0 = need;
        self.voice.broadcast.retune(self.cadence());
        self.voice.broadcast.start(next_tick_at);
    }

    fn cadence(&self) -> Cadence {
        self.terms.rate.at(self.pace().speed)
    }

    fn is_playing(&self) -> bool {
        !matches!(self.stage, Stage::Unstarted | Stage::Arriving | Stage::Finished)
    }

    /// A first guess at our need, from the slowest one-way trip seen in the lobby.
    pub fn guess_need(&mut self, one_way: Duration, line: Option<Line>) -> Delay {
        self.voice.broadcast.plan(line, false, Duration::ZERO);
        self.cadence().ticks_covering(one_way + self.voice.broadcast.rhythm().usual() * 2).into()
    }

    /// Takes in the newcomer of the view with this number.
    pub fn admit(&mut self, member: Member, view: u32, wire: &mut impl Wire) {
        self.ledger.admit(member, view);
        self.partners.add(member.peer);
        let (voice, _, stream) = self.own_parts();
        voice.add_listener(member.peer, stream, wire);
        voice.publish(Item::View(view));
    }

    /// Ends a player's stream where we hold it: at the start, or after its cut has been absorbed.
    pub fn exclude(&mut self, peer: PeerId, reason: DropReason) {
        if let Some(stream) = self.ledger.stream_mut(peer) {
            stream.end(reason);
        }
        self.part_with(peer);
    }

    /// Sends nothing more to `peer`, and waits for nothing from it.
    fn part_with(&mut self, peer: PeerId) {
        self.voice.remove_listener(peer);
        self.partners.remove(peer);
    }

    /// Empties a seat as of the next tick. Returns its player if that has no other, and so is out. It
    /// still gets our stream until a view drops it, as it has to reach this tick too.
    pub fn eject(&mut self, seat: SeatId) -> Option<PeerId> {
        let peer =
            self.ledger.books.eject(seat).filter(|&peer| Some(peer) != self.terms.referee)?;
        self.ledger.close(peer);
        Some(peer)
    }

    /// Ends our own stream, so that the others need not wait for us. Call nothing after it.
    pub fn leave(&mut self, now: Moment, wire: &mut impl Wire) {
        if matches!(self.stage, Stage::Unstarted | Stage::Arriving) {
            return;
        }
        let (voice, schedule, stream) = self.own_parts();
        voice.issue(Item::Leave, schedule, stream);
        let farewell = Message::Farewell(stream.tail().clone());
        (0..FAREWELL_BEATS).for_each(|_| self.send_beats(now, Occasion::Farewell, wire));
        wire.message(self.voice.broadcast.listeners(), &farewell);
    }

    pub fn submit(
        &mut self,
        seat: SeatId,
        bytes: Vec<u8>,
        wire: &impl Wire,
    ) -> Result<Submitted, SubmitError> {
        if bytes.len() > MAX_COMMAND_BYTES {
            return Err(CodecError::TooLarge { size: bytes.len(), limit: MAX_COMMAND_BYTES }.into());
        }
        self.check_holds(seat)?;
        if !(planted::is(Bug::CommandLostInAStall) && self.stage == Stage::Stalled) {
            self.order(Order::Command { seat, bytes }, wire)?;
        }
        let id = self.next_command;
        self.next_command.0 = id.0.wrapping_add(1);
        Ok(Submitted { id, issue_turn: self.voice.outbox.is_empty().then(|| self.schedule.turn()) })
    }

    pub fn hand_over(
        &mut self,
        seat: SeatId,
        to: PeerId,
        wire: &impl Wire,
    ) -> Result<(), SubmitError> {
        if self.partners.get(to).is_none() {
            return Err(SubmitError::NoSuchPlayer(to));
        }
        self.check_holds(seat)?;
        self.order(Order::HandOver { seat, to }, wire)?;
        self.leaving.push(seat);
        Ok(())
    }

    pub fn take_over(&mut self, seat: SeatId, wire: &impl Wire) -> Result<(), SubmitError> {
        self.ledger
            .books
            .seating
            .is_vacant(seat)
            .then_some(())
            .ok_or(SubmitError::NotVacant(seat))?;
        self.order(Order::HandOver { seat, to: self.terms.own_id }, wire)
    }

    pub fn request(&mut self, request: PaceRequest, wire: &impl Wire) -> Result<(), SubmitError> {
        self.ask(Item::Request(request), wire)
    }

    pub fn request_save(&mut self, wire: &impl Wire) -> Result<(), SubmitError> {
        self.ask(Item::Save, wire)
    }

    /// The played seats, if the match is to be saved after the tick that has just ended.
    pub fn take_save(&mut self) -> Option<SeatSet> {
        self.ledger.books.take_save(self.last_run, self.terms.rate.get())
    }

    fn ask(&mut self, item: Item, wire: &impl Wire) -> Result<(), SubmitError> {
        (self.stage != Stage::Finished).then_some(()).ok_or(SubmitError::NotPlaying)?;
        self.voice.request(item)?;
        self.issue_waiting(wire);
        Ok(())
    }

    fn order(&mut self, order: Order, wire: &impl Wire) -> Result<(), SubmitError> {
        (self.stage != Stage::Finished).then_some(()).ok_or(SubmitError::NotPlaying)?;
        self.voice.outbox.push(order)?;
        self.issue_waiting(wire);
        Ok(())
    }

    fn check_holds(&self, seat: SeatId) -> Result<(), SubmitError> {
        let holds = self.ledger.books.seating.holder(seat) == Some(self.terms.own_id)
            && !self.leaving.contains(&seat);
        holds.then_some(()).ok_or(SubmitError::NotOurSeat(seat))
    }

    fn issue_waiting(&mut self, wire: &impl Wire) {
        if self.is_playing() && self.ledger.heeds(self.terms.own_id, self.schedule.run_tick()) {
            // However full the line, some get through in each round trip.
            let (broadcast, line) = (&self.voice.broadcast, wire.line());
            let has_room =
                !broadcast.rhythm().is_congested(wire.now(), line) || broadcast.is_idle();
            let with_orders = has_room && self.pace().paused_by.is_none();
            let (voice, schedule, stream) = self.own_parts();
            voice.issue_waiting(with_orders, line, schedule, stream);
        }
    }

    fn own_parts(&mut self) -> (&mut Voice, &Schedule, &mut Stream) {
        let stream = self
            .ledger
            .stream_mut(self.terms.own_id)
            .expect("a peer plays only in a view that has it");
        (&mut self.voice, &self.schedule, stream)
    }

    pub fn on_message(
        &mut self,
        from: PeerId,
        message: Message,
        wire: &mut impl Wire,
    ) -> Result<(), Malformed> {
        match (message, self.ledger.stream_mut(from)) {
            (Message::Parcel(id, packed), Some(stream)) => {
                let orders = codec::decompress(&packed, 2 * MAX_PENDING_BYTES)
                    .and_then(|bytes| codec::decode(&bytes));
                stream.store_parcel(id, orders.map_err(|_| Malformed)?)?;
                wire.message(PeerSet::only(from), &Message::ParcelHeld(id));
            }
            (Message::Farewell(tail), Some(stream)) if !stream.frozen && !stream.has_ended() => {
                stream.absorb(&tail)?;
                self.part_if_ended(from);
            }
            (Message::Parcel(..) | Message::Farewell(_), _) => {}
            (Message::ParcelHeld(id), _) => self.voice.outbox.on_held(id, from),
        }
        Ok(())
    }

    pub fn on_beat(
        &mut self,
        now: Moment,
        from: PeerId,
        bytes: &[u8],
        sent_at: Option<Moment>,
    ) -> Result<(), Malformed> {
        let (mut reader, tick_length) = (Reader::new(bytes), self.cadence().tick());
        let header = Header::read(self.terms.round, &mut reader)?;
        let (Some(header), Some(stream), Some(partner)) =
            (header, self.ledger.stream_mut(from), self.partners.get_mut(from))
        else {
            return Ok(());
        };
        // While we play, nobody's clock can be past our frontier, which is at most one lead ahead.
        let is_playing = !matches!(self.stage, Stage::Arriving | Stage::Finished);
        if is_playing && header.due > self.schedule.tick() + LONGEST_LEAD {
            return Err(Malformed);
        }
        stream.read(header.first_entry, header.frontier, reader)?;
        self.voice.broadcast.on_beat(from, &header)?;

        let own =
            OwnPhase { due: self.schedule.tick(), fell_due_at: self.fell_due_at, tick_length };
        let own = (self.last_run > ClockTick(0) && self.stage != Stage::Stalled).then_some(own);
        let interval = self.voice.broadcast.rhythm().usual();
        if let Some(staleness) =
            sent_at.and_then(|at| partner.on_beat(now, &header, at, own, interval))
        {
            self.meter.sample(now, staleness);
        }
        self.part_if_ended(from);
        Ok(())
    }

    fn part_if_ended(&mut self, peer: PeerId) {
        if self.ledger.stream(peer).is_some_and(Stream::has_ended) {
            self.part_with(peer);
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        match self.stage {
            Stage::Unstarted => None,
            Stage::NotDue => Some(self.metronome.due_at()),
            _ => self.voice.broadcast.overdue_at(),
        }
    }

    /// Stands in for a [`poll`](Self::poll) that would find nothing to do.
    pub fn skip_poll(&mut self, now: Moment) {
        self.metronome.on_poll(now);
    }

    /// Lets the next tick fall due if it is time, and sends what is owed.
    pub fn poll(&mut self, now: Moment, wire: &mut impl Wire) {
        self.metronome.on_poll(now);
        if self.stage == Stage::Stalled && self.ledger.lacking(self.schedule.tick()).is_empty() {
            self.stage = Stage::Ready;
            self.forgive(now);
        }
        match self.stage {
            Stage::NotDue if now >= self.metronome.due_at() => self.fall_due(now, wire),
            Stage::Unstarted | Stage::NotDue => {}
            _ if self.voice.broadcast.overdue_at().is_some_and(|at| now >= at) => {
                self.plan_beats(wire);
                self.send_beats(now, Occasion::Overdue, wire);
            }
            _ => {}
        }
    }

    fn plan_beats(&mut self, wire: &impl Wire) {
        let (line, delay) = (wire.line(), self.delay());
        self.voice.broadcast.plan(line, line.is_some() && wire.has_bulk(), delay);
    }

    fn fall_due(&mut self, now: Moment, wire: &mut impl Wire) {
        self.plan_beats(wire);
        self.publish(now);
        // What waited gets in before the frontier passes it by.
        self.issue_waiting(wire);
        let (voice, _, stream) = self.own_parts();
        voice.send_parcel(stream, wire);
        if self.last_run == self.schedule.tick() {
            self.schedule.advance(self.terms.turns.delay_for(self.ledger.greatest_need()));
        }
        let (_, schedule, stream) = self.own_parts();
        stream.seal_through(schedule.frontier());
        self.fell_due_at = now;
        self.metronome.on_due(now);
        let ready =
            self.ledger.lacking(self.schedule.tick()).is_empty() || planted::is(Bug::TickRunsEarly);
        self.stage = if ready { Stage::Ready } else { Stage::Stalled };
        if ready && self.metronome.is_behind(now) {
            // The next tick falls due in a moment, and its beat will say more.
            self.voice.broadcast.hold(now);
        } else {
            self.send_beats(now, Occasion::TickFellDue, wire);
        }
    }

    fn publish(&mut self, now: Moment) {
        let rhythm = self.voice.broadcast.rhythm();
        let for_backlog = rhythm.need_for(self.voice.outbox.loose_bytes());
        for_backlog.inspect(|&need| self.meter.raise(now, need));
        let (need, capacity) = (
            self.terms.turns.delay_for(self.meter.need(now, rhythm.carries().is_some())),
            self.stamina.capacity(),
        );
        let before = std::mem::replace(&mut self.published, (need, capacity));
        if need != before.0 {
            self.voice.publish(Item::Need(need));
        }
        if capacity != before.1 {
            self.voice.publish(Item::Capacity(capacity));
        }
    }

    fn send_beats(&mut self, now: Moment, occasion: Occasion, wire: &mut impl Wire) {
        let (due, frontier) = match self.stage {
            Stage::Arriving => Default::default(),
            _ => (self.schedule.tick(), self.schedule.frontier()),
        };
        let (stalled, behind) = (self.stage == Stage::Stalled, self.stamina.is_behind());
        let header =
            Header { due, frontier, on_tick: false, stalled, behind, ack: None, first_entry: None };
        let held = |peer| self.ledger.stream(peer).map_or(0, Stream::length);
        self.voice.broadcast.send(now, occasion, header, held, wire);
    }

    /// The time for which the due tick was held up is not made up for.
    fn forgive(&mut self, now: Moment) {
        self.partners.on_own_shift(self.metronome.forgive(now));
    }

    /// Whether the next tick has yet to fall due, and will by then.
    pub fn is_due_by(&self, time: Moment) -> bool {
        self.stage == Stage::NotDue && self.metronome.due_at() <= time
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
    ) -> Option<Duty> {
        self.has_tick().then_some(())?;
        self.stage = Stage::Running;
        self.ledger.merge(&self.schedule, requests, |sender, order| {
            if sender == self.terms.own_id {
                self.voice.outbox.on_run(order);
                if let Order::HandOver { seat, .. } = order {
                    self.leaving.retain(|leaving| leaving != seat);
                }
            }
        });
        if !self.ledger.books.next_tick(self.schedule.turn(), tick) {
            self.stamina.restart();
            return Some(Duty::Idle);
        }
        if planted::is(Bug::OwnCommandsFirst) {
            let seating = &self.ledger.books.seating;
            tick.commands.sort_by_key(|it| seating.holder(it.seat) != Some(self.terms.own_id));
        }
        self.stamina.on_tick(now, now - self.metronome.due_at(), self.pace().speed);
        Some(Duty::Step(self.metronome.mode(now)))
    }

    /// Ends the tick, with the requests that the game has granted. Returns a newcomer who plays from
    /// the next one on.
    pub fn end_tick(&mut self, now: Moment, granted: &[Petition]) -> Option<Member> {
        (self.last_run, self.stage) = (self.schedule.tick(), Stage::NotDue);
        self.set_pace(now, granted);
        let (lead, players) = self.partners.lead();
        self.partners.on_own_shift(self.metronome.advance(now, lead, players));
        let run_by_all =
            self.partners.progress().map(|(_, tick)| tick).fold(self.last_run, ClockTick::min);
        self.ledger.streams_mut().for_each(|stream| stream.forget_through(run_by_all));
        self.ledger.open_next(self.last_run, self.grace())
    }

    /// For how many ticks nobody waits for a newcomer.
    pub fn grace(&self) -> u32 {
        2 * self.schedule.delay().ticks() + self.cadence().ticks_covering(NEWCOMERS_GRACE)
    }

    fn set_pace(&mut self, now: Moment, granted: &[Petition]) {
        let (before, slowest) = (self.pace().speed, self.ledger.slowest());
        self.ledger.books.on_clock_tick(self.cadence().tick());
        granted.iter().for_each(|petition| self.ledger.books.grant(petition.by, petition.request));
        self.ledger.books.limit_speed(slowest, self.terms.slowest);
        if self.pace().speed != before {
            let cadence = self.cadence();
            self.metronome.retune(cadence);
            self.meter.retune(cadence);
            self.voice.broadcast.retune(cadence);
            if self.stamina.is_behind() {
                // The others have waited for us, so there is nothing to catch up with.
                self.metronome.forgive(now);
            }
            self.stamina.restart();
        }
    }

    /// The last tick that every player is known to have run, and that no drop can make void.
    pub fn settled_through(&self) -> ClockTick {
        let has_run = |(peer, tick)| Some(self.ledger.opened_on(peer)?.max(tick));
        self.partners.progress().filter_map(has_run).fold(self.last_run, ClockTick::min)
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
        self.forgive(now);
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
        self.ledger.books.last_tick()
    }

    pub fn pace(&self) -> Pace {
        self.ledger.books.pace()
    }

    pub fn players(&self) -> PeerSet {
        self.ledger.players()
    }

    /// The seats that have a holder, as far as the game has been told.
    pub fn played(&self) -> SeatSet {
        self.ledger.books.played()
    }

    pub fn has_heard(&self, peer: PeerId) -> bool {
        self.partners.get(peer).is_none_or(Partner::was_heard)
    }

    pub fn furthest(&self) -> Option<PeerId> {
        self.partners.furthest()
    }

    pub fn turn(&self) -> TurnNumber {
        self.schedule.turn()
    }

    pub fn delay(&self) -> Duration {
        self.cadence().duration_of(self.schedule.delay().ticks())
    }

    /// The commands that were accepted and have not run.
    pub fn unrun(&self) -> std::ops::Range<CommandId> {
        self.ledger.books.first_unrun(self.terms.own_id)..self.next_command
    }

    /// The same commands, wherever they have got to, but for those that are known to be skipped.
    pub fn pending(&self) -> impl Iterator<Item = Pending<&[u8]>> {
        let (own_id, last) = (self.terms.own_id, self.last_game_tick());
        let stream = self.ledger.stream(own_id);
        let held = self.ledger.books.held_for(own_id).map(move |held| (held, Some(last + 1)));
        let issued = stream.into_iter().flat_map(Stream::unrun).filter_map(move |(tick, order)| {
            Some((Some(order.as_command()?), Some(last + tick.0.saturating_sub(self.last_run.0))))
        });
        let parcelled = stream.into_iter().flat_map(Stream::parcels).flat_map(|(_, orders)| orders);
        let waiting = parcelled.chain(self.voice.outbox.loose()).filter_map(Order::as_command);
        let all = held.chain(issued).chain(waiting.map(|command| (Some(command), None)));
        all.zip(0..).filter_map(|((command, tick), place)| {
            let id = CommandId(self.unrun().start.0.wrapping_add(place));
            command.map(|(seat, command)| Pending { id, seat, command, tick })
        })
    }

    /// How many ticks a command waits that is issued now.
    pub fn ticks_ahead(&self) -> u32 {
        self.schedule.run_tick().0 - self.schedule.tick().0
    }

    pub fn interpolation(&self, now: Moment) -> f32 {
        if self.stage == Stage::NotDue && self.pace().paused_by.is_none() {
            self.metronome.fraction(now)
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
            .map_or(PeerSet::EMPTY, |_| self.ledger.lacking(self.schedule.tick()));
        self.explain(now, lacking)
    }

    /// Why each of these players is late.
    pub fn explain(&self, now: Moment, lacking: PeerSet) -> Vec<Awaited> {
        let longest_delay = self.cadence().duration_of(self.terms.turns.ceiling().ticks());
        self.partners.explain(now, lacking, self.voice.broadcast.rhythm().usual(), longest_delay)
    }
}

impl Streams for Scheduler {
    type Tail = Tail;

    fn freeze(&mut self, peer: PeerId) -> Tail {
        self.ledger.freeze(peer)
    }

    fn reaches_further(tail: &Tail, than: &Tail) -> bool {
        tail.reach() > than.reach()
    }

    fn install(&mut self, cuts: &[Cut<Tail>]) {
        let own_id = self.terms.own_id;
        for cut in cuts.iter().filter(|cut| cut.peer != own_id) {
            // A tail that does not fit ours means that its owner told each of us something else.
            // The checksums will say so.
            let stream =
                self.ledger.stream_mut(cut.peer).filter(|_| !planted::is(Bug::CutAtOwnFrontier));
            _ = stream.map(|stream| stream.absorb(&cut.tail));
            self.exclude(cut.peer, cut.reason);
        }
        self.ledger.streams_mut().for_each(|stream| stream.frozen = false);
    }
}
