//! Runs a match from another peer's ticks: a spectator at the match's own pace, and a returning player
//! as fast as it can.

use std::collections::VecDeque;
use std::time::Duration;

use super::client::{Received, SyncClient};
use super::message::{Message, SnapshotHeader, Wanted};
use crate::codec::wire::Malformed;
use crate::game::{Checksum, Pace, RawTick, Speed, TickMode};
use crate::ids::{MatchNumber, PeerId, SeatSet, TickNumber};
use crate::lockstep::{Cadence, CatchUpSpeed, TickClock, TickRate};
use crate::log::{Cursor, LogEntry, LogItem, Stamp, TickLog};
use crate::net::Links;
use crate::planted::{self, Bug};
use crate::time::{Moment, micros, millis};
use crate::verify::{Desync, DesyncCause, FinalResult};

/// How much a spectator buffers besides one batch, so that a late datagram does not show.
const RESERVE: Duration = millis(300);
const LONGEST_BATCH: Duration = millis(2500);
/// With this much buffered beyond its reserve, it skips ahead.
const LONGEST_BACKLOG: Duration = millis(1500);
/// A game that cannot reproduce the match must not have its source send snapshots without pause. So
/// after each it waits a second longer, up to this many.
const LONGEST_RESYNC_SECONDS: u32 = 10;
/// How long the source of a match that is over may stay silent when asked for the last state.
const LAST_STATE_TIME: Duration = millis(10_000);

pub(crate) enum FollowerOutput {
    Progress {
        received: u64,
        total: u64,
    },
    Restored(TickNumber),
    /// There is no snapshot, or the restored state does not have its checksum.
    BadSnapshot,
    Desync(Desync),
    Pace(Pace),
    Handover(Vec<u8>),
    /// Our source had no quorum, and the new one may be of another side.
    ChangedSides,
    /// Nothing more of this match will come, though some may be left to run.
    FeedEnded(Option<FinalResult>),
    /// The match is over, and nothing is left to run.
    Over(Option<FinalResult>),
}

enum Stage {
    /// The game's state is of no use, and there is no other yet.
    Lacking,
    Restorable(Box<SnapshotHeader>, Vec<u8>),
    Restoring(Box<SnapshotHeader>),
    Idle,
    Stepping,
    /// The game has run what it takes for the last tick.
    Finished,
    Failed,
}

pub(crate) struct Follower {
    pub client: SyncClient,
    rate: TickRate,
    /// A returning player has no use for smooth motion.
    pub is_spectator: bool,
    last_source: Option<PeerId>,
    /// Whether the source's side has a quorum.
    pub has_quorum: bool,
    /// A view has admitted us, so that any new source is of the same side.
    pub is_voter: bool,
    stage: Stage,
    /// The first entry of the log that has not been acted on.
    next: Cursor,
    pub last_run: TickNumber,
    pub checksum: Checksum,
    pub pace: Pace,
    clock: TickClock,
    is_due: bool,
    /// How much of the match the last batch brought.
    batch_span: Duration,
    is_skipping: bool,
    speed: CatchUpSpeed,
    pub starved_since: Option<Moment>,
    /// Whether all of the match is here, and the source is needed no longer.
    pub has_ended: bool,
    result: Option<FinalResult>,
    /// Set once we have asked for the last state, as ours is another. It is when we stop waiting.
    gives_up_at: Option<Moment>,
    may_resync_at: Moment,
    resyncs: u32,
    /// The last tick on which our checksum was the source's, and whether one has differed since.
    agreed_on: TickNumber,
    has_differed: bool,
    output: VecDeque<FollowerOutput>,
}

impl Follower {
    /// With `has_first_state`, the game's state is that before the match's first tick.
    pub fn new(
        now: Moment,
        match_number: MatchNumber,
        rate: TickRate,
        is_spectator: bool,
        has_first_state: bool,
    ) -> Self {
        let (pace, last_run, agreed_on, checksum): (Pace, _, _, _) = Default::default();
        Self {
            client: SyncClient::new(match_number),
            rate,
            is_spectator,
            last_source: None,
            has_quorum: true,
            is_voter: false,
            stage: if has_first_state { Stage::Idle } else { Stage::Lacking },
            next: Cursor::default(),
            last_run,
            checksum,
            pace,
            clock: TickClock::new(rate.at(pace.speed), now),
            is_due: false,
            batch_span: Duration::ZERO,
            is_skipping: false,
            speed: CatchUpSpeed::default(),
            starved_since: None,
            has_ended: false,
            result: None,
            gives_up_at: None,
            may_resync_at: now,
            resyncs: 0,
            agreed_on,
            has_differed: false,
            output: VecDeque::new(),
        }
    }

    /// The tick and checksum of the game's state, if that is a state of the match.
    pub fn position(&self) -> Option<(TickNumber, Checksum)> {
        matches!(self.stage, Stage::Idle | Stage::Finished | Stage::Failed)
            .then_some((self.last_run, self.checksum))
    }

    /// Whether the game holds the state after [`last_run`](Self::last_run), and can go on from it.
    pub fn has_state(&self) -> bool {
        matches!(self.stage, Stage::Idle)
    }

    pub fn has_caught_up(&self, log: &TickLog) -> bool {
        self.has_state() && self.backlog(log) <= RESERVE
    }

    /// The speed that the match should not pass while we catch up. If it has to slow for us at all, it slows by
    /// enough that a long backlog takes seconds, and not minutes.
    pub fn capacity(&self, log: &TickLog) -> Option<Speed> {
        let speed = self.speed.capacity?;
        let must_gain = speed < self.pace.chosen && self.backlog(log) > LONGEST_BACKLOG;
        Some(if must_gain { Speed::percent(speed.as_percent() / 2) } else { speed })
    }

    pub fn poll_output(&mut self) -> Option<FollowerOutput> {
        self.output.pop_front()
    }

    /// Asks `source` to go on from what we have.
    pub fn follow(&mut self, source: PeerId, log: &TickLog, net: &mut impl Links) {
        if self.last_source.replace(source) != Some(source) && !self.has_quorum && !self.is_voter {
            self.stage = Stage::Lacking;
            self.output.push_back(FollowerOutput::ChangedSides);
        }
        let wanted = match self.stage {
            Stage::Lacking => Wanted::SnapshotAndTicks,
            _ => Wanted::TicksAfter(log.last_tick()),
        };
        self.client.request(source, wanted, net);
    }

    fn start_over(&mut self, log: &TickLog, net: &mut impl Links) {
        self.stage = Stage::Lacking;
        if let Some(source) = self.client.source {
            self.follow(source, log, net);
        }
    }

    pub fn on_message(
        &mut self,
        from: PeerId,
        message: Message,
        log: &mut TickLog,
        net: &mut impl Links,
    ) -> Result<(), Malformed> {
        let Some(received) = self.client.on_message(from, message)? else { return Ok(()) };
        self.gives_up_at = self.gives_up_at.map(|_| net.now() + LAST_STATE_TIME);
        match received {
            Received::SnapshotBegun(_) => {}
            Received::Progress { received, total } => {
                self.output.push_back(FollowerOutput::Progress { received, total })
            }
            Received::Snapshot(header, state) => {
                *log = TickLog::starting_after(header.checkpoint.check.tick);
                (self.stage, self.next) = (Stage::Restorable(header, state), log.end());
            }
            Received::NoSnapshot => self.output.push_back(FollowerOutput::BadSnapshot),
            Received::Entries(entries) => self.on_entries(entries, log, net),
            Received::Quorum(has_quorum) => self.has_quorum = has_quorum,
            Received::End(result) => {
                self.result = self.result.take().or(result);
                if !std::mem::replace(&mut self.has_ended, true) {
                    self.output.push_back(FollowerOutput::FeedEnded(self.result.clone()));
                }
            }
        }
        Ok(())
    }

    fn on_entries(&mut self, entries: Vec<LogEntry>, log: &mut TickLog, net: &mut impl Links) {
        let before = log.last_tick();
        for entry in entries {
            // A new source repeats the tick at which we left off.
            let is_input = matches!(entry.item, LogItem::Input(_));
            if entry.tick > log.last_tick() || entry.tick == log.last_tick() && !is_input {
                log.append(entry, Stamp::default());
            }
        }
        self.batch_span =
            self.cadence().duration_of(log.last_tick().0 - before.0).min(LONGEST_BATCH);
        let unread = log.read(self.next).and_then(|mut entries| Some(entries.next()?.0.tick));
        log.forget(Stamp::default().time, unread.unwrap_or(log.last_tick()));
        // So much is waiting that the log has let go of ticks that have not run.
        if log.read(self.next).is_none() && !matches!(self.stage, Stage::Lacking) {
            self.start_over(log, net);
        }
    }

    fn cadence(&self) -> Cadence {
        self.rate.at(self.pace.speed)
    }

    fn backlog(&self, log: &TickLog) -> Duration {
        self.cadence().duration_of(log.last_tick().0.saturating_sub(self.last_run.0))
    }

    fn has_ticks(&self, log: &TickLog) -> bool {
        self.has_state() && self.last_run < log.last_tick()
    }

    pub fn deadline(&self, log: &TickLog) -> Option<Moment> {
        let gives_up_at = self.gives_up_at.filter(|_| matches!(self.stage, Stage::Lacking));
        (self.has_ticks(log) && !self.is_due).then(|| self.clock.due_at()).or(gives_up_at)
    }

    pub fn poll(&mut self, log: &TickLog, net: &mut impl Links) {
        let now = net.now();
        match self.stage {
            Stage::Idle => self.read_log(log),
            Stage::Finished if log.last_tick() > self.last_run => self.on_mismatch(log, net),
            Stage::Lacking | Stage::Finished => {}
            _ => return,
        }
        let has_ticks = self.has_ticks(log);
        if has_ticks && self.starved_since.take().is_some() {
            self.clock = TickClock::new(self.cadence(), now + RESERVE / 2);
        } else if !has_ticks && self.has_ended {
            self.conclude(log, net);
        } else if !has_ticks && self.pace.paused_by.is_none() {
            self.starved_since.get_or_insert(now);
        }
        // What a delay held back comes all at once at the end, and is to be watched like the rest.
        let too_much = self.batch_span + if self.is_skipping { RESERVE } else { LONGEST_BACKLOG };
        self.is_skipping = !self.is_spectator
            || self.backlog(log) > too_much && (self.is_skipping || !self.has_ended);
        self.is_due = has_ticks && (self.is_skipping || now >= self.clock.due_at());
    }

    /// All of the match has been run. If that has not led to its last state, the source still has it.
    fn conclude(&mut self, log: &TickLog, net: &mut impl Links) {
        let lacks_last_state =
            self.result.as_ref().is_some_and(|it| !it.is_reached_at(self.position()));
        let is_reachable = self.client.source.is_some_and(|source| net.linked().contains(source));
        if lacks_last_state && is_reachable && !planted::is(Bug::SpectatorTrustsItsState) {
            self.starved_since.get_or_insert(net.now());
            match self.gives_up_at {
                None => {
                    self.gives_up_at = Some(net.now() + LAST_STATE_TIME);
                    return self.start_over(log, net);
                }
                Some(at) if net.now() < at && self.position().is_none() => return,
                Some(_) => {}
            }
        }
        self.output.push_back(FollowerOutput::Over(self.result.clone()));
    }

    /// Acts on what follows the last tick that ran.
    fn read_log(&mut self, log: &TickLog) {
        let last_run = self.last_run;
        for (entry, _) in
            log.read(self.next).into_iter().flatten().take_while(|(it, _)| it.tick <= last_run)
        {
            self.next.0 += 1;
            match &entry.item {
                &LogItem::Pace(pace) => self.set_pace(pace),
                LogItem::Handover(_, bytes) => {
                    self.output.push_back(FollowerOutput::Handover(bytes.clone()))
                }
                LogItem::Input(_) | LogItem::Mark(_) => {}
            }
        }
    }

    fn set_pace(&mut self, pace: Pace) {
        if std::mem::replace(&mut self.pace, pace) != pace {
            self.clock.set_cadence(self.cadence());
            self.starved_since = None;
            self.output.push_back(FollowerOutput::Pace(pace));
        }
    }

    pub fn has_request(&self) -> bool {
        matches!(self.stage, Stage::Restorable(..)) || self.has_state() && self.is_due
    }

    /// A snapshot for the game to restore, if there is one.
    pub fn begin_restore(&mut self) -> Option<Vec<u8>> {
        let Stage::Restorable(header, state) = &mut self.stage else { return None };
        let state = std::mem::take(state);
        self.stage = Stage::Restoring(std::mem::take(header));
        Some(state)
    }

    /// The seats that are played in the snapshot that the game is restoring.
    pub fn played_in_snapshot(&self) -> Option<SeatSet> {
        if let Stage::Restoring(header) = &self.stage { Some(header.played) } else { None }
    }

    /// Returns the tick of the new state, and since when the old one may have been wrong if it was.
    pub fn end_restore(&mut self, checksum: Checksum) -> Option<(TickNumber, Option<TickNumber>)> {
        let Stage::Restoring(header) = &self.stage else { return None };
        let (check, pace) = (header.checkpoint.check, header.pace);
        if checksum != check.state {
            self.stage = Stage::Failed;
            self.output.push_back(FollowerOutput::BadSnapshot);
            return None;
        }
        (self.stage, self.last_run, self.checksum, self.is_due) =
            (Stage::Idle, check.tick, checksum, false);
        self.output.push_back(FollowerOutput::Restored(check.tick));
        self.set_pace(pace);
        let agreed_on = std::mem::replace(&mut self.agreed_on, check.tick);
        Some((check.tick, std::mem::take(&mut self.has_differed).then_some(agreed_on + 1)))
    }

    /// Fills in the next tick if it is due, and returns its mode.
    pub fn begin_tick(&mut self, log: &TickLog, tick: &mut RawTick) -> Option<TickMode> {
        if !self.has_state() || !std::mem::take(&mut self.is_due) {
            return None;
        }
        self.stage = Stage::Stepping;
        log.fill(self.last_run + 1, tick);
        Some(if self.is_skipping { TickMode::CatchingUp } else { TickMode::Live })
    }

    /// Returns whether the tick counts: it does not if we have started over meanwhile.
    pub fn end_tick(
        &mut self,
        checksum: Option<Checksum>,
        is_last: bool,
        log: &TickLog,
        net: &mut impl Links,
    ) -> bool {
        if !matches!(self.stage, Stage::Stepping) {
            return false;
        }
        let now = net.now();
        (self.stage, self.last_run) = (Stage::Idle, self.last_run + 1);
        self.checksum = checksum.unwrap_or(self.checksum);
        if self.is_skipping {
            self.clock = TickClock::new(self.cadence(), now);
        }
        self.speed.on_tick(now, self.backlog(log) > RESERVE, self.rate);
        let surplus = micros(self.backlog(log)) - micros(RESERVE + self.batch_span / 2);
        self.clock.advance(now, if self.has_ended { 0 } else { -surplus }, 1);
        let expected = log.checksum_on(self.last_run);
        let differs = expected.is_some() && expected != checksum;
        self.has_differed |= differs;
        if expected.is_some() && !self.has_differed {
            self.agreed_on = self.last_run;
        }
        if is_last {
            self.stage = Stage::Finished;
        } else if differs && self.is_spectator && now >= self.may_resync_at {
            // A returning player goes in as it is, since only the players together can say who is right.
            self.on_mismatch(log, net);
        }
        true
    }

    fn on_mismatch(&mut self, log: &TickLog, net: &mut impl Links) {
        let Some(peer) = self.client.source else { return };
        self.has_differed = true;
        self.resyncs = (self.resyncs + 1).min(LONGEST_RESYNC_SECONDS);
        self.may_resync_at = net.now() + Duration::from_secs(self.resyncs.into());
        self.output.push_back(FollowerOutput::Desync(Desync {
            tick: self.last_run,
            peer,
            cause: DesyncCause::State,
        }));
        // What a delay has held back is worth watching, even in a state that is a little wrong.
        if !self.has_ended || matches!(self.stage, Stage::Finished) {
            self.start_over(log, net);
        }
    }

    pub fn interpolation(&self, now: Moment, log: &TickLog) -> f32 {
        if self.deadline(log).is_some() { self.clock.fraction(now) } else { 1.0 }
    }
}
