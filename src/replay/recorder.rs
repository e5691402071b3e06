//! Decides what goes into a replay, and when.

use std::collections::VecDeque;
use std::io::Write;

use std::time::Duration;

use super::StateToStore;
use super::format::{Header, Keyframe, MAX_BREAKS, Occasion, Record, Repair, Step, Ticks};
use super::scribe::Scribe;
use crate::codec::Payload;
use crate::game::{Checksum, RawTick};
use crate::ids::TickNumber;
use crate::inspect::Inspector;
use crate::lobby::{Lineup, MatchSetup};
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

enum Pending {
    Step(Step),
    Keyframe(Keyframe, StateToStore),
}

pub(crate) struct Recorder {
    keyframe_ticks: u32,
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

impl Recorder {
    pub fn new(
        Recording { sink, metadata, keyframe_every }: Recording,
        setup: &MatchSetup,
    ) -> (Self, Scribe) {
        let rate = u128::from(setup.tick_rate());
        let keyframe_ticks =
            (keyframe_every.as_millis() * rate / 1000).clamp(rate, u32::MAX.into()) as u32;
        let header = Header {
            lineup: Lineup::of(setup),
            recorded_by: setup.own_id(),
            keyframe_ticks,
            metadata,
        };
        let ready = vec![Record::Header(Box::new(header))];
        let recorder = Self {
            keyframe_ticks,
            at: None,
            unsettled: VecDeque::new(),
            ready,
            early_notes: Vec::new(),
            repairs: 0,
            splices: 0,
            write_at: Moment::LONG_AGO,
        };
        (recorder, Scribe::new(sink))
    }

    pub fn wants_snapshot(&self) -> bool {
        self.at.is_none_or(|(tick, keyframe)| tick >= keyframe + self.keyframe_ticks)
    }

    pub fn on_snapshot(&mut self, tick: TickNumber, checksum: Checksum, state: StateToStore) {
        match self.at {
            None => self.on_restore(tick, checksum, state, None),
            Some(_) => {
                self.add_keyframe(Keyframe { tick, checksum, occasion: Occasion::Interval }, state)
            }
        }
    }

    /// The game's state has been replaced with that of `tick`.
    pub fn on_restore(
        &mut self,
        tick: TickNumber,
        checksum: Checksum,
        state: StateToStore,
        wrong_since: Option<TickNumber>,
    ) {
        self.splices += 1;
        self.add_keyframe(
            Keyframe { tick, checksum, occasion: Occasion::Splice { wrong_since } },
            state,
        );
    }

    fn add_keyframe(&mut self, keyframe: Keyframe, state: StateToStore) {
        self.at = Some((keyframe.tick, keyframe.tick));
        self.ready.extend(self.early_notes.drain(..).map(|note| Record::Note(keyframe.tick, note)));
        self.unsettled.push_back((keyframe.tick, Pending::Keyframe(keyframe, state)));
    }

    pub fn on_tick(&mut self, input: &RawTick, checksum: Option<Checksum>) {
        if let Some((tick, _)) = &mut self.at {
            *tick = input.number;
            let step = Step {
                input: (!input.is_empty()).then(|| Box::new(input.clone())),
                checksum: checksum.map(|checksum| checksum.0.to_le_bytes()),
            };
            self.unsettled.push_back((input.number, Pending::Step(step)));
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

    /// Whether a reader would refuse one more state in place of the game's.
    pub fn is_full(&self) -> bool {
        self.splices >= MAX_BREAKS
    }

    /// Nothing can make the ticks through this one void.
    pub fn settle(&mut self, through: TickNumber, inspector: Option<Inspector>) {
        while let Some((tick, pending)) = self.unsettled.pop_front_if(|(tick, _)| *tick <= through)
        {
            match (pending, self.ready.last_mut()) {
                (Pending::Step(step), Some(Record::Ticks(ticks))) => ticks.steps.push(step),
                (Pending::Step(step), _) => {
                    self.ready.push(Record::Ticks(Ticks { first: tick, steps: vec![step] }))
                }
                (Pending::Keyframe(keyframe, state), _) => {
                    self.ready.push(Record::Keyframe(keyframe, state, inspector))
                }
            }
        }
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

    /// What is to be written now.
    pub fn poll(&mut self, now: Moment) -> Option<Vec<Record>> {
        self.deadline().filter(|&at| now >= at)?;
        self.write_at = now + WRITE_INTERVAL;
        Some(std::mem::take(&mut self.ready))
    }

    pub fn finish(mut self) -> Vec<Record> {
        self.ready.push(Record::End);
        self.ready
    }
}
