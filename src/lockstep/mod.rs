//! The scheduler: which commands run on which tick, and when that tick runs.
//!
//! Each player owns an append-only **stream** of entries and a **frontier**, its promise that
//! nothing more will come through some tick. A tick runs when it has fallen due and every
//! frontier has reached it. Our own frontier moves when a tick falls due, whether or not the tick
//! can run, so players cannot deadlock on each other. Timing decides only how smooth the game is:
//! agreement rests on the streams alone.
//!
//! Call [`Scheduler::poll`] after any input and at [`Scheduler::deadline`]. Run a tick between
//! [`Scheduler::begin_tick`] and [`Scheduler::end_tick`].

mod beat;
mod broadcast;
mod entry;
mod ledger;
mod metronome;
mod need;
mod outbox;
mod partner;
mod schedule;
mod stream;

use std::collections::BTreeMap;
use std::time::Duration;

use beat::Header;
use broadcast::{Broadcast, Occasion};
use entry::{Entry, IssueTurn, Item, Order, ParcelId};
use ledger::Ledger;
pub(crate) use ledger::RawTick;
use metronome::Metronome;
use need::NeedMeter;
use outbox::Outbox;
pub use outbox::SubmitError;
pub use partner::{Awaited, WaitReason};
use partner::{OwnPhase, Partner};
use schedule::Schedule;
pub(crate) use schedule::{Delay, TickRate, TurnPolicy};
use serde::{Deserialize, Serialize};

use crate::codec::wire::{Malformed, Reader};
use crate::codec::{self, CodecError};
use crate::game::{DropReason, TickMode};
use crate::ids::{CommandId, PeerId, PeerSet, Round, SeatId, TickNumber, TurnNumber};
use crate::limits::{MAX_COMMAND_BYTES, MAX_PENDING_BYTES};
use crate::membership::View;
use crate::time::Moment;

/// What schedulers tell each other reliably.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Compressed orders, for the bulk lane.
    Parcel(ParcelId, #[serde(with = "serde_bytes")] Vec<u8>),
    ParcelHeld(ParcelId),
}

/// How the scheduler reaches the other players.
pub(crate) trait Wire {
    /// Sends a beat now. The next will follow within `interval`.
    fn beat(&mut self, to: PeerId, bytes: &[u8], interval: Duration);
    fn message(&mut self, to: PeerSet, message: &Message);
    /// Whether more has been sent of late than the upload limit allows.
    fn is_congested(&self) -> bool;
}

/// The receipt for a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Submitted {
    /// Its place among this peer's commands.
    pub id: CommandId,
    /// The turn in which it was issued. It runs two turns later. `None` if it has to wait first:
    /// it is large, it is part of a burst, or the match has not begun.
    pub issue_turn: Option<TurnNumber>,
}

pub(crate) struct Terms {
    pub own_id: PeerId,
    pub round: Round,
    pub rate: TickRate,
    pub turns: TurnPolicy,
    pub upload_limit: Option<u32>,
}

/// Where the next unrun tick stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// Players are still loading.
    Unstarted,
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
    last_run: TickNumber,
    fell_due_at: Moment,
    schedule: Schedule,
    metronome: Metronome,
    ledger: Ledger,
    outbox: Outbox,
    broadcast: Broadcast,
    partners: BTreeMap<PeerId, Partner>,
    meter: NeedMeter,
    published_need: Delay,
    /// Seats that we have asked to hand over, and so may no longer speak for.
    leaving: Vec<SeatId>,
    commands_submitted: u64,
    commands_run: u64,
}

impl Scheduler {
    /// A scheduler that accepts input already, and runs nothing before [`start`](Self::start).
    pub fn new(now: Moment, terms: Terms, view: &View, holders: Vec<Option<PeerId>>) -> Self {
        let others = view.peers().without(terms.own_id);
        Self {
            stage: Stage::Unstarted,
            last_run: TickNumber(0),
            fell_due_at: now,
            schedule: Schedule::new(Delay::MIN),
            metronome: Metronome::new(terms.rate, now),
            ledger: Ledger::new(view, holders),
            outbox: Outbox::default(),
            broadcast: Broadcast::new(terms.round, terms.rate, terms.upload_limit, others),
            partners: others.iter().map(|peer| (peer, Partner::default())).collect(),
            meter: NeedMeter::new(now, terms.rate, Delay::MIN),
            published_need: Delay::MIN,
            leaving: Vec::new(),
            commands_submitted: 0,
            commands_run: 0,
            terms,
        }
    }

    /// A first guess at our need, from the slowest one-way trip seen in the lobby.
    pub fn guess_need(&self, one_way: Duration) -> Delay {
        self.terms.rate.ticks_covering(one_way + self.broadcast.interval() * 2).into()
    }

    /// Leaves a player out of a match that has not started.
    pub fn exclude(&mut self, peer: PeerId, reason: DropReason) {
        self.ledger.close(peer, reason);
        self.broadcast.remove(peer);
        self.partners.remove(&peer);
    }

    pub fn start(&mut self, first_tick_at: Moment, need: Delay) {
        self.stage = Stage::NotDue;
        self.schedule = Schedule::new(self.terms.turns.delay_for(need));
        self.metronome = Metronome::new(self.terms.rate, first_tick_at);
        self.meter = NeedMeter::new(first_tick_at, self.terms.rate, need);
        self.published_need = need;
        self.ledger.assume_need(need);
        self.broadcast.start(first_tick_at);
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
        self.order(seat, Order::Command { seat, bytes }, wire)?;
        let id = CommandId(self.commands_submitted);
        self.commands_submitted += 1;
        Ok(Submitted { id, issue_turn: self.outbox.is_empty().then(|| self.schedule.turn()) })
    }

    pub fn hand_over(
        &mut self,
        seat: SeatId,
        to: PeerId,
        wire: &impl Wire,
    ) -> Result<(), SubmitError> {
        if !self.partners.contains_key(&to) {
            return Err(SubmitError::NoSuchPlayer(to));
        }
        self.order(seat, Order::HandOver { seat, to }, wire)?;
        self.leaving.push(seat);
        Ok(())
    }

    fn order(&mut self, seat: SeatId, order: Order, wire: &impl Wire) -> Result<(), SubmitError> {
        if self.stage == Stage::Finished {
            return Err(SubmitError::NotPlaying);
        }
        if !self.holds(seat) {
            return Err(SubmitError::NotOurSeat(seat));
        }
        self.outbox.push(order)?;
        self.issue_from_outbox(wire);
        Ok(())
    }

    pub fn holds(&self, seat: SeatId) -> bool {
        self.ledger.holder(seat) == Some(self.terms.own_id) && !self.leaving.contains(&seat)
    }

    fn issue_from_outbox(&mut self, wire: &impl Wire) {
        // However full the line, some get through in each round trip.
        let must_wait = wire.is_congested() && !self.broadcast.is_idle();
        if must_wait || matches!(self.stage, Stage::Unstarted | Stage::Finished) {
            return;
        }
        while let Some(item) = self.outbox.pop(self.broadcast.room(self.schedule.run_tick())) {
            self.issue(item);
        }
    }

    fn issue(&mut self, item: Item) {
        let issued = IssueTurn::new(self.schedule.turn());
        let entry = Entry { tick: self.schedule.run_tick(), issued, item };
        self.broadcast.push(entry.clone());
        let appended = self.own_stream().append(entry);
        appended.expect("run ticks never go back, and the outbox keeps to the limits");
    }

    fn own_stream(&mut self) -> &mut stream::Stream {
        self.ledger.stream_mut(self.terms.own_id).expect("a peer plays only in a view that has it")
    }

    fn send_parcel(&mut self, wire: &mut impl Wire) {
        let receivers = self.broadcast.listeners();
        if let Some((id, orders)) = self.outbox.pack(receivers) {
            if !receivers.is_empty() {
                let packed = codec::compress(&codec::encode_message(&orders));
                wire.message(receivers, &Message::Parcel(id, packed));
            }
            self.own_stream().store_parcel(orders).expect("the outbox keeps to the limits");
        }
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
                stream.store_parcel(orders.map_err(|_| Malformed)?)?;
                wire.message(PeerSet::only(from), &Message::ParcelHeld(id));
            }
            (Message::Parcel(..), None) => {}
            (Message::ParcelHeld(id), _) => self.outbox.on_held(id, from),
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
        let mut reader = Reader::new(bytes);
        let header = Header::read(self.terms.round, &mut reader)?;
        let (Some(header), Some(stream), Some(partner)) =
            (header, self.ledger.stream_mut(from), self.partners.get_mut(&from))
        else {
            return Ok(());
        };
        if let Some(first) = header.first_entry {
            stream.read(first, header.frontier, reader)?;
        }
        stream.seal_through(header.frontier);
        self.broadcast.on_beat(from, &header)?;

        let own = OwnPhase {
            due: self.schedule.tick(),
            fell_due_at: self.fell_due_at,
            tick_length: self.terms.rate.tick(),
        };
        let own = (self.last_run > TickNumber(0) && self.stage != Stage::Stalled).then_some(own);
        let interval = self.broadcast.interval();
        if let Some(staleness) =
            sent_at.and_then(|at| partner.on_beat(now, &header, at, own, interval))
        {
            self.meter.sample(now, staleness);
        }
        Ok(())
    }

    pub fn deadline(&self) -> Option<Moment> {
        match self.stage {
            Stage::Unstarted => None,
            Stage::NotDue => Some(self.metronome.due_at()),
            _ => self.broadcast.overdue_at(),
        }
    }

    /// Lets the next tick fall due if it is time, and sends what is owed.
    pub fn poll(&mut self, now: Moment, wire: &mut impl Wire) {
        if self.stage == Stage::Stalled && self.ledger.lacking(self.schedule.tick()).is_empty() {
            self.stage = Stage::Ready;
            let forgiven = self.metronome.forgive(now);
            self.on_clock_shift(forgiven);
        }
        match self.stage {
            Stage::NotDue if now >= self.metronome.due_at() => self.fall_due(now, wire),
            Stage::Unstarted | Stage::NotDue => {}
            _ => self.send_beats(now, Occasion::Overdue, wire),
        }
    }

    fn fall_due(&mut self, now: Moment, wire: &mut impl Wire) {
        // What waited gets in before the frontier passes it by.
        self.issue_from_outbox(wire);
        self.send_parcel(wire);
        self.publish_need(now);
        if self.last_run == self.schedule.tick() {
            self.schedule.advance(self.terms.turns.delay_for(self.ledger.greatest_need()));
        }
        let frontier = self.schedule.frontier();
        self.own_stream().seal_through(frontier);
        self.fell_due_at = now;
        let ready = self.ledger.lacking(self.schedule.tick()).is_empty();
        self.stage = if ready { Stage::Ready } else { Stage::Stalled };
        if ready && self.metronome.is_behind(now) {
            // The next tick falls due in a moment, and its beat will say more.
            self.broadcast.hold(now);
        } else {
            self.send_beats(now, Occasion::TickFellDue, wire);
        }
    }

    fn publish_need(&mut self, now: Moment) {
        let need = self.terms.turns.delay_for(self.meter.need(now));
        let item = Item::Need(need);
        if need != self.published_need
            && item.wire_size() <= self.broadcast.room(self.schedule.run_tick())
        {
            self.published_need = need;
            self.issue(item);
        }
    }

    fn send_beats(&mut self, now: Moment, occasion: Occasion, wire: &mut impl Wire) {
        let header = Header {
            due: self.schedule.tick(),
            frontier: self.schedule.frontier(),
            on_tick: false,
            stalled: self.stage == Stage::Stalled,
            ack: None,
            first_entry: None,
        };
        let held = |peer| self.ledger.stream(peer).map_or(0, stream::Stream::length);
        self.broadcast.send(now, occasion, header, held, |to, bytes, interval| {
            wire.beat(to, bytes, interval)
        });
    }

    fn on_clock_shift(&mut self, micros: i64) {
        self.partners.values_mut().for_each(|partner| partner.on_own_shift(micros));
    }

    pub fn has_tick(&self) -> bool {
        self.stage == Stage::Ready
    }

    /// Fills in the next tick, if it can run.
    pub fn begin_tick(&mut self, now: Moment, tick: &mut RawTick) -> bool {
        if !self.has_tick() {
            return false;
        }
        self.stage = Stage::Running;
        (tick.number, tick.turn) = (self.schedule.tick(), self.schedule.turn());
        tick.mode =
            if self.metronome.is_far_behind(now) { TickMode::CatchingUp } else { TickMode::Live };
        self.ledger.merge(tick, |sender, order| {
            if sender == self.terms.own_id {
                self.outbox.on_run(order);
                match order {
                    Order::Command { .. } => self.commands_run += 1,
                    Order::HandOver { seat, .. } => self.leaving.retain(|leaving| leaving != seat),
                }
            }
        });
        true
    }

    pub fn end_tick(&mut self, now: Moment) {
        self.last_run = self.schedule.tick();
        self.stage = Stage::NotDue;
        let leads: i64 = self.partners.values().map(Partner::lead).sum();
        let nudge = self.metronome.advance(now, leads / (self.partners.len() as i64 + 1));
        self.on_clock_shift(nudge);
    }

    /// Runs no more ticks.
    pub fn finish(&mut self) {
        self.stage = Stage::Finished;
    }

    pub fn is_running_tick(&self) -> bool {
        self.stage == Stage::Running
    }

    pub fn last_run(&self) -> TickNumber {
        self.last_run
    }

    pub fn turn(&self) -> TurnNumber {
        self.schedule.turn()
    }

    pub fn delay(&self) -> Duration {
        self.terms.rate.duration_of(self.schedule.delay().ticks())
    }

    /// The commands that were accepted and have not run.
    pub fn unrun(&self) -> std::ops::Range<CommandId> {
        CommandId(self.commands_run)..CommandId(self.commands_submitted)
    }

    pub fn interpolation(&self, now: Moment) -> f32 {
        if self.stage == Stage::NotDue { self.metronome.fraction(now) } else { 1.0 }
    }

    pub fn stalled_since(&self) -> Option<Moment> {
        (self.stage == Stage::Stalled).then_some(self.fell_due_at)
    }

    /// Whom the due tick is waiting for, and why.
    pub fn awaited(&self, now: Moment) -> Vec<Awaited> {
        let lacking = self
            .stalled_since()
            .map_or(PeerSet::EMPTY, |_| self.ledger.lacking(self.schedule.tick()));
        let longest_delay = self.terms.rate.duration_of(self.terms.turns.ceiling().ticks());
        let explain = |peer| {
            let reason = self.partners.get(&peer)?.wait_reason(
                now,
                self.broadcast.interval(),
                longest_delay,
            );
            Some(Awaited { peer, reason })
        };
        let mut awaited: Vec<_> = lacking.iter().filter_map(explain).collect();
        // Blame the cause of a chain of waits, when we can see it.
        if awaited.iter().any(|awaited| awaited.reason != WaitReason::Waiting) {
            awaited.retain(|awaited| awaited.reason != WaitReason::Waiting);
        }
        awaited
    }
}
