//! Decides what goes into a replay and when, and passes that to its writer.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use std::time::Duration;

use super::format::{Header, Keyframe, KeyframeReason, MAX_BREAKS, Record, Repair, Step, Ticks};
use super::writer::ReplayWriter;
use super::{StateToStore, TickLog};
use crate::codec::inspect::Inspector;
use crate::codec::{CodecError, Payload};
use crate::game::Checksum;
use crate::ids::{SeatSet, TickNumber};
use crate::lobby::{MatchSetup, StoredSetup};
use crate::time::{Moment, millis};

/// With the time that a tick takes to have run everywhere, this is what a crash loses.
const WRITE_INTERVAL: Duration = millis(250);

/// Where and how to [record](crate::Session::record) a replay.
#[must_use]
pub struct Recording {
    sink: Box<dyn Write + Send>,
    metadata: Payload,
    keyframe_every: Duration,
}

impl Recording {
    /// Records into a file or anything else. It is written from another thread, and needs no buffer.
    pub fn new(sink: impl Write + Send + 'static) -> Self {
        Self {
            sink: Box::new(sink),
            metadata: Payload::default(),
            keyframe_every: Duration::from_secs(30),
        }
    }

    /// The game's own part of the [header](crate::ReplayHeader), such as a date or a title.
    pub fn metadata(self, metadata: Payload) -> Self {
        Self { metadata, ..self }
    }

    /// The game time between two keyframes, from one second up. The default is 30 seconds. Less
    /// makes seeking quicker and the file larger.
    pub fn keyframe_every(self, keyframe_every: Duration) -> Self {
        Self { keyframe_every, ..self }
    }
}

impl std::fmt::Debug for Recording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Recording")
            .field("keyframe_every", &self.keyframe_every)
            .finish_non_exhaustive()
    }
}

/// Why a recording cannot be begun, or take a note.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// No match is loading or running.
    #[error("there is no match to record")]
    NoMatch,
    /// This match is being recorded already.
    #[error("this match is being recorded already")]
    AlreadyRecording,
    /// No recording was begun in this match, or it has stopped.
    #[error("this match is not being recorded")]
    NotRecording,
    /// The note is over its limit, or cannot be encoded.
    #[error("the note cannot be recorded: {0}")]
    Codec(#[from] CodecError),
}

pub(crate) enum RecorderOutput {
    /// Some thread has to call [`ReplayWriter::work`].
    Write(Arc<ReplayWriter>),
    Failed(io::Error),
}

enum Pending {
    /// A tick has run. Its input is in the log.
    Step(Option<Checksum>),
    Keyframe(Keyframe, StateToStore),
    Played(SeatSet),
}

pub(crate) struct ActiveRecording {
    writer: Arc<ReplayWriter>,
    /// Why the replay cannot go on.
    problem: Option<&'static str>,
    keyframe_ticks: u32,
    /// As a reader finds them in the header, which knows of no save.
    played_at_start: SeatSet,
    /// The last tick and the last keyframe's. There is none until the first keyframe.
    at: Option<(TickNumber, TickNumber)>,
    /// A drop may still make these void.
    unsettled: VecDeque<(TickNumber, Pending)>,
    ready: Vec<Record>,
    /// Those made before the first keyframe, whose tick they get.
    early_notes: Vec<Payload>,
    repairs: usize,
    splices: usize,
    write_at: Moment,
}

impl ActiveRecording {
    pub fn new(
        Recording { sink, metadata, keyframe_every }: Recording,
        setup: &MatchSetup,
    ) -> Self {
        let rate = u128::from(setup.tick_rate());
        let keyframe_ticks =
            (keyframe_every.as_millis() * rate / 1000).clamp(rate, u32::MAX.into()) as u32;
        let header = Header {
            stored: StoredSetup::of(setup),
            recorded_by: setup.own_id(),
            keyframe_ticks,
            metadata,
        };
        let ready = vec![Record::Header(Box::new(header))];
        Self {
            writer: Arc::new(ReplayWriter::new(sink)),
            problem: None,
            keyframe_ticks,
            played_at_start: setup.held(),
            at: None,
            unsettled: VecDeque::new(),
            ready,
            early_notes: Vec::new(),
            repairs: 0,
            splices: 0,
            write_at: Moment::LONG_AGO,
        }
    }

    /// Whether the writer has given up.
    pub fn is_closed(&self) -> bool {
        self.writer.is_closed()
    }

    pub fn fail(&mut self, problem: &'static str) {
        self.problem.get_or_insert(problem);
    }

    /// The first tick whose input is still to be taken from the log.
    pub fn inputs_needed_from(&self) -> Option<TickNumber> {
        self.unsettled.iter().map(|&(tick, _)| tick).min()
    }

    pub fn wants_snapshot(&self) -> bool {
        self.problem.is_none()
            && self.at.is_none_or(|(tick, keyframe)| tick >= keyframe + self.keyframe_ticks)
    }

    pub fn on_snapshot(
        &mut self,
        tick: TickNumber,
        checksum: Checksum,
        state: StateToStore,
        played: SeatSet,
    ) {
        match self.at {
            None => self.on_restore(tick, checksum, state, played, None),
            Some(_) => self
                .add_keyframe(Keyframe { tick, checksum, reason: KeyframeReason::Interval }, state),
        }
    }

    /// The game's state has been replaced with that of `tick`.
    pub fn on_restore(
        &mut self,
        tick: TickNumber,
        checksum: Checksum,
        state: StateToStore,
        played: SeatSet,
        wrong_since: Option<TickNumber>,
    ) {
        self.splices += 1;
        if self.splices >= MAX_BREAKS {
            self.fail("the state was replaced too often for one replay");
        }
        self.add_keyframe(
            Keyframe { tick, checksum, reason: KeyframeReason::Splice { wrong_since } },
            state,
        );
        if played != self.played_at_start {
            self.unsettled.push_back((tick, Pending::Played(played)));
        }
    }

    fn add_keyframe(&mut self, keyframe: Keyframe, state: StateToStore) {
        self.at = Some((keyframe.tick, keyframe.tick));
        self.ready.extend(self.early_notes.drain(..).map(|note| Record::Note(keyframe.tick, note)));
        self.unsettled.push_back((keyframe.tick, Pending::Keyframe(keyframe, state)));
    }

    pub fn on_tick(&mut self, tick: TickNumber, checksum: Option<Checksum>) {
        // After a rewind, the game runs some ticks again that are recorded already.
        if let Some((last, _)) = self.at.as_mut().filter(|(last, _)| tick > *last) {
            *last = tick;
            self.unsettled.push_back((tick, Pending::Step(checksum)));
        }
    }

    pub fn note(&mut self, note: Payload) {
        match self.at {
            Some((tick, _)) => self.ready.push(Record::Note(tick, note)),
            None => self.early_notes.push(note),
        }
    }

    pub fn on_repair(&mut self, repair: Repair) {
        self.repairs += 1;
        self.ready.extend((self.repairs <= MAX_BREAKS).then_some(Record::Repair(repair)));
    }

    /// Nothing can make the ticks through this one void.
    pub fn settle(&mut self, through: TickNumber, log: &TickLog, inspector: Option<Inspector>) {
        while let Some((tick, pending)) = self.unsettled.pop_front_if(|(tick, _)| *tick <= through)
        {
            let checksum = match pending {
                Pending::Step(_) if tick <= log.complete_after() => {
                    return self.fail("too many commands were waiting to be recorded");
                }
                Pending::Step(checksum) => checksum.map(|checksum| checksum.0.to_le_bytes()),
                Pending::Played(seats) => {
                    self.ready.push(Record::Played(seats));
                    continue;
                }
                Pending::Keyframe(keyframe, state) => {
                    self.ready.push(Record::Keyframe(keyframe, state, inspector));
                    continue;
                }
            };
            let step =
                Step { input: log.inputs(tick..=tick).next().cloned().map(Box::new), checksum };
            match self.ready.last_mut() {
                Some(Record::Ticks(ticks)) => ticks.steps.push(step),
                _ => self.ready.push(Record::Ticks(Ticks { first: tick, steps: vec![step] })),
            }
        }
    }

    /// The ticks after this one are void. None of them is settled.
    pub fn take_back(&mut self, stands: TickNumber) {
        let is_void_splice = |(tick, pending): &(TickNumber, Pending)| {
            *tick > stands
                && matches!(pending, Pending::Keyframe(it, _) if it.reason != KeyframeReason::Interval)
        };
        let has_base = !self.unsettled.iter().any(is_void_splice);
        self.unsettled.retain(|&(tick, _)| tick <= stands);
        self.at = self
            .at
            .filter(|_| has_base)
            .map(|(last, keyframe)| (last.min(stands), keyframe.min(stands)));
    }

    /// This peer has been dropped, and goes on only from another's state.
    pub fn void_unsettled(&mut self) {
        self.unsettled.clear();
    }

    /// This peer's side had no quorum after `tick`, and has given way to another.
    pub fn void_after(&mut self, tick: TickNumber) {
        self.void_unsettled();
        self.ready.push(Record::Void(tick));
    }

    pub fn deadline(&self) -> Option<Moment> {
        (!self.ready.is_empty()).then_some(self.write_at)
    }

    pub fn poll(&mut self, now: Moment) -> Option<RecorderOutput> {
        if self.problem.is_none() && self.deadline().is_none_or(|at| now < at) {
            return None;
        }
        self.write_at = now + WRITE_INTERVAL;
        self.flush()
    }

    /// Ends the replay with the ticks that are settled.
    pub fn finish(mut self) -> Option<RecorderOutput> {
        self.ready.push(Record::End);
        self.flush()
    }

    fn flush(&mut self) -> Option<RecorderOutput> {
        if let Some(problem) = self.problem {
            return self.writer.close().then(|| RecorderOutput::Failed(io::Error::other(problem)));
        }
        match self.writer.push(std::mem::take(&mut self.ready)) {
            Ok(needs_work) => needs_work.then(|| RecorderOutput::Write(Arc::clone(&self.writer))),
            Err(error) => Some(RecorderOutput::Failed(error)),
        }
    }
}
