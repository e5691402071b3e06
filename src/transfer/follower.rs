//! Runs a match from another peer's feed: a spectator at the match's own pace, and a returning
//! player as fast as it can.

use std::collections::VecDeque;
use std::time::Duration;

use super::feed::{Entry, Handover, Instalment, Keyframe, Message, Note, Serial};
use super::pieces::Download;
use crate::codec::{self, wire::Malformed};
use crate::game::{Checksum, Pace, RawTick, TickMode};
use crate::ids::{PeerId, Round, TickNumber};
use crate::limits::MAX_SNAPSHOT_BYTES;
use crate::lockstep::{Cadence, Metronome, TickRate};
use crate::membership::Ending;
use crate::mesh::Remote;
use crate::planted::{self, Bug};
use crate::post::{Post, Topic};
use crate::time::{Moment, micros, millis};
use crate::verify::MatchResult;

/// How much a spectator keeps in hand besides one batch, so that a late datagram does not show.
const RESERVE: Duration = millis(300);
const LONGEST_BATCH: Duration = millis(2500);
/// With this much in hand beyond its reserve, it skips ahead.
const LONGEST_BACKLOG: Duration = millis(1500);
const MAX_QUEUED_BYTES: usize = 64 * 1024 * 1024;
/// A game that cannot reproduce the match must not have its source send snapshots without pause. So
/// after each it waits a second longer, up to this many.
const LONGEST_RESYNC_SECONDS: u32 = 10;

/// How long the source of a match that is over may stay silent when asked for the last state.
const LAST_STATE_TIME: Duration = millis(10_000);

/// What a follower tells the session.
pub(crate) enum Sight {
    Snapshot {
        received: u64,
        total: u64,
    },
    Restored(TickNumber),
    /// There is no snapshot, or the restored state does not have its checksum.
    BadSnapshot,
    Desync(TickNumber, PeerId),
    Pace(Pace),
    Handover(Box<Handover>),
    /// Our source had no quorum, and the new one may be of another side.
    ChangedSides,
    /// The match is over, and nothing is left to run.
    Over(Option<Ending>),
}

enum State {
    /// The game's state is of no use, and there is no other yet.
    Lacking,
    Restorable(Keyframe, Vec<u8>),
    Restoring(Keyframe),
    Idle,
    Stepping,
    /// The game has run what it takes for the last tick.
    Finished,
    Done,
}

pub(crate) struct Follower {
    round: Round,
    rate: TickRate,
    /// It is a returning player, who has no use for smooth motion.
    hurries: bool,
    source: Option<PeerId>,
    last_source: Option<PeerId>,
    has_quorum: bool,
    serial: Serial,
    snapshot: Download,
    batch: Download,
    state: State,
    queue: VecDeque<Entry>,
    queued_bytes: usize,
    known_through: TickNumber,
    last_run: TickNumber,
    checksum: Checksum,
    pace: Pace,
    metronome: Metronome,
    is_due: bool,
    /// How much of the match the last batch brought.
    batch_span: Duration,
    is_skipping: bool,
    starved_since: Option<Moment>,
    has_ended: bool,
    ending: Option<Ending>,
    /// Set once we have asked for the last state, as ours is another. It is when we stop waiting.
    gives_up_at: Option<Moment>,
    may_resync_at: Moment,
    resyncs: u32,
    /// The last tick on which our checksum was the source's, and whether one has differed since.
    agreed_on: TickNumber,
    has_differed: bool,
    sights: VecDeque<Sight>,
}

impl Follower {
    /// With `from_start`, the game's state is that before the first tick.
    pub fn new(now: Moment, round: Round, rate: TickRate, hurries: bool, from_start: bool) -> Self {
        let pace = Pace::default();
        Self {
            round,
            rate,
            hurries,
            source: None,
            last_source: None,
            has_quorum: true,
            serial: Serial::default(),
            snapshot: Download::default(),
            batch: Download::default(),
            state: if from_start { State::Idle } else { State::Lacking },
            queue: VecDeque::new(),
            queued_bytes: 0,
            known_through: TickNumber(0),
            last_run: TickNumber(0),
            checksum: Checksum::default(),
            pace,
            metronome: Metronome::new(rate.at(pace.speed), now),
            is_due: false,
            batch_span: Duration::ZERO,
            is_skipping: false,
            starved_since: None,
            has_ended: false,
            ending: None,
            gives_up_at: None,
            may_resync_at: now,
            resyncs: 0,
            agreed_on: TickNumber(0),
            has_differed: false,
            sights: VecDeque::new(),
        }
    }

    pub fn source(&self) -> Option<PeerId> {
        self.source
    }

    pub fn last_run(&self) -> TickNumber {
        self.last_run
    }

    pub fn checksum(&self) -> Checksum {
        self.checksum
    }

    pub fn pace(&self) -> Pace {
        self.pace
    }

    /// Whether all of the match is here, and the source is needed no longer.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    /// Whether the source's side has a quorum.
    pub fn has_quorum(&self) -> bool {
        self.has_quorum
    }

    /// The tick and checksum of the game's state, if that is a state of the match.
    pub fn position(&self) -> Option<(TickNumber, Checksum)> {
        matches!(self.state, State::Idle | State::Finished | State::Done)
            .then_some((self.last_run, self.checksum))
    }

    pub fn starved_since(&self) -> Option<Moment> {
        self.starved_since
    }

    pub fn poll_sight(&mut self) -> Option<Sight> {
        self.sights.pop_front()
    }

    /// Asks `source` to go on from what we have.
    pub fn follow(&mut self, source: PeerId, post: &mut Post) {
        if self.last_source.replace(source) != Some(source) && !self.has_quorum {
            self.discard_state();
            self.sights.push_back(Sight::ChangedSides);
        }
        (self.source, self.snapshot, self.batch) =
            (Some(source), Download::default(), Download::default());
        self.serial.0 = self.serial.0.wrapping_add(1);
        let after = (!matches!(self.state, State::Lacking)).then_some(self.known_through);
        post.send(
            Remote::Member(source),
            Topic::Feed(self.round),
            &Message::Follow(self.serial, after),
        );
    }

    /// Tells the source that we need no more.
    pub fn stop_following(&self, post: &mut Post) {
        self.source.into_iter().for_each(|source| {
            post.send(Remote::Member(source), Topic::Feed(self.round), &Message::Seated)
        });
    }

    pub fn lose_source(&mut self) {
        self.source = None;
    }

    fn discard_state(&mut self) {
        (self.state, self.queue, self.queued_bytes) = (State::Lacking, VecDeque::new(), 0);
    }

    fn start_over(&mut self, post: &mut Post) {
        self.discard_state();
        if let Some(source) = self.source {
            self.follow(source, post);
        }
    }

    pub fn on_message(
        &mut self,
        from: PeerId,
        message: Message,
        post: &mut Post,
    ) -> Result<(), Malformed> {
        match message {
            _ if Some(from) != self.source => {}
            Message::Feed(serial, instalment) if serial == self.serial => {
                self.gives_up_at = self.gives_up_at.map(|_| post.now + LAST_STATE_TIME);
                self.on_instalment(instalment)?
            }
            Message::End(ending) => {
                (self.has_ended, self.ending) = (true, self.ending.take().or(ending))
            }
            Message::NoSnapshot => self.sights.push_back(Sight::BadSnapshot),
            Message::Feed(..)
            | Message::Follow(..)
            | Message::Enrol { .. }
            | Message::Seated
            | Message::Admitted(_) => {}
        }
        if self.queued_bytes > MAX_QUEUED_BYTES {
            self.start_over(post);
        }
        Ok(())
    }

    fn on_instalment(&mut self, instalment: Instalment) -> Result<(), Malformed> {
        match instalment {
            Instalment::State(piece) => {
                if piece.is_first() {
                    self.snapshot = Download::default();
                }
                self.snapshot.add(&piece, MAX_SNAPSHOT_BYTES)?;
                self.sights.push_back(Sight::Snapshot {
                    received: self.snapshot.received(),
                    total: self.snapshot.total(),
                });
            }
            Instalment::Quorum(has_quorum) => self.has_quorum = has_quorum,
            Instalment::Vouch(keyframe) => {
                self.state = State::Restorable(keyframe, self.snapshot.take().ok_or(Malformed)?);
                (self.queue, self.queued_bytes, self.known_through) =
                    (VecDeque::new(), 0, keyframe.tick);
            }
            Instalment::Entries(piece) => {
                self.batch.add(&piece, MAX_QUEUED_BYTES)?;
                let Some(batch) = self.batch.take() else { return Ok(()) };
                let before = self.known_through;
                for entry in codec::decode_message::<Vec<Entry>>(&batch)? {
                    // A new source repeats the tick at which we left off.
                    let is_input = matches!(entry.note, Note::Input(_));
                    if entry.tick > self.known_through
                        || entry.tick == self.known_through && !is_input
                    {
                        (self.known_through, self.queued_bytes) =
                            (entry.tick, self.queued_bytes + entry.size());
                        self.queue.push_back(entry);
                    }
                }
                self.batch_span =
                    self.cadence().duration_of(self.known_through.0 - before.0).min(LONGEST_BATCH);
            }
        }
        Ok(())
    }

    fn cadence(&self) -> Cadence {
        self.rate.at(self.pace.speed)
    }

    fn backlog(&self) -> Duration {
        self.cadence().duration_of(self.known_through.0.saturating_sub(self.last_run.0))
    }

    /// Whether the game holds the state after the last tick that was run.
    pub fn has_state(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    pub fn has_caught_up(&self) -> bool {
        matches!(self.state, State::Idle) && self.backlog() <= RESERVE
    }

    pub fn deadline(&self) -> Option<Moment> {
        let is_waiting =
            matches!(self.state, State::Idle) && !self.is_due && self.last_run < self.known_through;
        let gives_up_at = self.gives_up_at.filter(|_| matches!(self.state, State::Lacking));
        is_waiting.then(|| self.metronome.due_at()).or(gives_up_at)
    }

    pub fn poll(&mut self, post: &mut Post) {
        let now = post.now;
        match self.state {
            State::Idle => self.read_notes(),
            State::Finished if self.known_through > self.last_run => self.on_mismatch(post),
            State::Lacking | State::Finished => {}
            _ => return,
        }
        let has_ticks = matches!(self.state, State::Idle) && self.last_run < self.known_through;
        if has_ticks && self.starved_since.take().is_some() {
            self.metronome = Metronome::new(self.cadence(), now + RESERVE / 2);
        } else if !has_ticks && self.has_ended {
            self.conclude(post);
        } else if !has_ticks && self.pace.paused_by.is_none() {
            self.starved_since.get_or_insert(now);
        }
        // What a delay held back comes all at once at the end, and is to be watched like the rest.
        let too_much = self.batch_span + if self.is_skipping { RESERVE } else { LONGEST_BACKLOG };
        self.is_skipping =
            self.hurries || self.backlog() > too_much && (self.is_skipping || !self.has_ended);
        self.is_due = has_ticks && (self.is_skipping || now >= self.metronome.due_at());
    }

    /// All of the match has been run. If that has not led to its last state, the source still has it.
    fn conclude(&mut self, post: &mut Post) {
        let wanted = self.ending.as_ref().map(|ending| &ending.end);
        let lacks_last_state = wanted.is_some_and(|end| {
            end.result != MatchResult::Void && self.position() != Some((end.tick, end.checksum))
        });
        let is_reachable = self.source.is_some_and(|source| post.mesh.linked().contains(source));
        if lacks_last_state && is_reachable && !planted::is(Bug::SpectatorTrustsItsState) {
            self.starved_since.get_or_insert(post.now);
            match self.gives_up_at {
                None => {
                    self.gives_up_at = Some(post.now + LAST_STATE_TIME);
                    return self.start_over(post);
                }
                Some(at) if post.now < at && self.position().is_none() => return,
                Some(_) => {}
            }
        }
        self.sights.push_back(Sight::Over(self.ending.clone()));
    }

    /// Takes the notes that follow the last tick run.
    fn read_notes(&mut self) {
        while let Some(entry) = self.pop_if(|entry, last_run| entry.tick <= last_run) {
            match entry.note {
                Note::Pace(pace) => self.set_pace(pace),
                Note::Handover(handover) => self.sights.push_back(Sight::Handover(handover)),
                Note::Input(_) | Note::Mark(_) => {}
            }
        }
    }

    fn pop_if(&mut self, wanted: impl Fn(&Entry, TickNumber) -> bool) -> Option<Entry> {
        self.queue
            .pop_front_if(|entry| wanted(entry, self.last_run))
            .inspect(|entry| self.queued_bytes -= entry.size())
    }

    fn set_pace(&mut self, pace: Pace) {
        if std::mem::replace(&mut self.pace, pace) != pace {
            self.metronome.retune(self.cadence());
            self.starved_since = None;
            self.sights.push_back(Sight::Pace(pace));
        }
    }

    pub fn has_chore(&self) -> bool {
        matches!(self.state, State::Restorable(..))
            || matches!(self.state, State::Idle) && self.is_due
    }

    /// A snapshot for the game to restore, if there is one.
    pub fn begin_restore(&mut self) -> Option<Vec<u8>> {
        let State::Restorable(keyframe, bytes) = &mut self.state else { return None };
        let bytes = std::mem::take(bytes);
        self.state = State::Restoring(*keyframe);
        Some(bytes)
    }

    /// Returns the tick of the new state, and since when the old one may have been wrong if it was.
    pub fn end_restore(&mut self, checksum: Checksum) -> Option<(TickNumber, Option<TickNumber>)> {
        let State::Restoring(keyframe) = self.state else { return None };
        if checksum != keyframe.checksum {
            self.state = State::Done;
            self.sights.push_back(Sight::BadSnapshot);
            return None;
        }
        (self.state, self.last_run, self.checksum, self.is_due) =
            (State::Idle, keyframe.tick, checksum, false);
        self.sights.push_back(Sight::Restored(keyframe.tick));
        self.set_pace(keyframe.pace);
        let agreed_on = std::mem::replace(&mut self.agreed_on, keyframe.tick);
        Some((keyframe.tick, std::mem::take(&mut self.has_differed).then_some(agreed_on + 1)))
    }

    /// Fills in the next tick if it is due, and returns its mode and whether it is to be checked.
    pub fn begin_tick(&mut self, tick: &mut RawTick) -> Option<(TickMode, bool)> {
        (matches!(self.state, State::Idle) && std::mem::take(&mut self.is_due)).then_some(())?;
        self.state = State::Stepping;
        let (number, turn) = (self.last_run + 1, tick.turn);
        *tick = match self
            .pop_if(|entry, _| entry.tick == number && matches!(entry.note, Note::Input(_)))
        {
            Some(Entry { note: Note::Input(input), .. }) => RawTick { number, ..input },
            _ => RawTick { number, turn, ..RawTick::default() },
        };
        let mode = if self.is_skipping { TickMode::CatchingUp } else { TickMode::Live };
        Some((mode, self.expected(number).is_some()))
    }

    fn expected(&self, tick: TickNumber) -> Option<Checksum> {
        match self.queue.front()? {
            &Entry { tick: marked, note: Note::Mark(checksum) } if marked == tick => checksum,
            _ => None,
        }
    }

    /// Returns whether the tick counts: it does not if we have started over meanwhile.
    pub fn end_tick(&mut self, checksum: Option<Checksum>, last: bool, post: &mut Post) -> bool {
        if !matches!(self.state, State::Stepping) {
            return false;
        }
        (self.state, self.last_run) = (State::Idle, self.last_run + 1);
        self.checksum = checksum.unwrap_or(self.checksum);
        if self.is_skipping {
            self.metronome = Metronome::new(self.cadence(), post.now);
        }
        let surplus = if self.has_ended {
            0
        } else {
            micros(self.backlog()) - micros(RESERVE + self.batch_span / 2)
        };
        self.metronome.advance(post.now, -surplus, 1);
        let expected = self.expected(self.last_run);
        let differs = expected.is_some_and(|expected| Some(expected) != checksum);
        self.has_differed |= differs;
        if expected.is_some() && !self.has_differed {
            self.agreed_on = self.last_run;
        }
        if last {
            self.state = State::Finished;
        } else if differs && !self.hurries && post.now >= self.may_resync_at {
            // A returning player goes in as it is, since only the players together can say who is right.
            self.on_mismatch(post);
        }
        true
    }

    fn on_mismatch(&mut self, post: &mut Post) {
        let Some(source) = self.source else { return };
        self.has_differed = true;
        self.resyncs = (self.resyncs + 1).min(LONGEST_RESYNC_SECONDS);
        self.may_resync_at = post.now + Duration::from_secs(self.resyncs.into());
        self.sights.push_back(Sight::Desync(self.last_run, source));
        // What a delay has held back is worth watching, even in a state that is a little wrong.
        if !self.has_ended || matches!(self.state, State::Finished) {
            self.start_over(post);
        }
    }

    pub fn interpolation(&self, now: Moment) -> f32 {
        if self.deadline().is_some() { self.metronome.fraction(now) } else { 1.0 }
    }
}
