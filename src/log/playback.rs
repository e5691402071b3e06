//! Playing a replay: forwards, to any tick, or to its end as a test.

use std::io::{BufReader, Read, Seek};
use std::ops::RangeInclusive;

use super::format::{FORMAT, Keyframe, KeyframeReason, Repair, ReplayHeader, Ticks, kind};
use super::index::{Index, KeyframePlace};
use super::{LogEntry, LogItem, Stamp, StoredState, TickLog};
use crate::codec::frames::{Frame, Frames};
use crate::codec::inspect::{self, Difference, Dump};
use crate::codec::{FileError, Payload};
use crate::game::{Checksum, GameError, RawTick, Simulation, Tick, TickMode};
use crate::ids::TickNumber;

const MAX_DIFFERENCES: usize = 8;

/// Why a replay cannot be played on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// The file cannot be read.
    #[error(transparent)]
    File(#[from] FileError),
    /// The game's own step or restore failed.
    #[error("the game failed: {0}")]
    Game(GameError),
    /// The game is not in the state that was recorded: its rules have changed, or it is not
    /// deterministic, or the recording peer had desynced. The tick has run, so playback can go on.
    #[error(
        "after tick {tick} the checksum is {found}, and the replay has {recorded}{}",
        hint(differences)
    )]
    #[non_exhaustive]
    Mismatch {
        /// The tick.
        tick: TickNumber,
        /// The checksum in the file.
        recorded: Checksum,
        /// The game's.
        found: Checksum,
        /// Only from [`Replay::verify`]: the tick of the next keyframe, if there is one.
        compared: Option<TickNumber>,
        /// What differs on that tick. `there` is the file's.
        differences: Vec<Difference>,
    },
}

fn hint(differences: &[Difference]) -> String {
    differences.first().map(|first| format!("; at the next keyframe, {first}")).unwrap_or_default()
}

/// A recorded match, played into a game that the caller owns and lends.
///
/// It keeps one record of the file in memory at a time. One that was cut short plays up to its last
/// whole record.
///
/// ```
/// use quickmarch::{Game, GameError, MatchSetup, Replay, TickNumber};
///
/// fn watch<W: Game>(build: fn(&MatchSetup) -> W) -> Result<(), GameError> {
///     let mut replay = Replay::open(std::fs::File::open("final.replay")?)?;
///     let mut world = build(replay.header().setup());
///     replay.seek(&mut world, TickNumber(36_000))?;
///     while replay.step(&mut world)?.is_some() {
///         // draw
///     }
///     Ok(())
/// }
/// ```
pub struct Replay<R> {
    pub(super) frames: Frames<BufReader<R>>,
    header: ReplayHeader,
    body_offset: u64,
    pub(super) index: Index,
    /// There is none until a state has been restored, or after a failure.
    playhead: Option<Playhead>,
    compares: bool,
    buffer: Vec<u8>,
}

struct Playhead {
    segment: usize,
    tick: TickNumber,
    input: RawTick,
    /// That of the state that we left the game in, if it was taken.
    checksum: Option<Checksum>,
    /// The record that is being played, and where the next one begins.
    log: TickLog,
    offset: u64,
}

impl<R: Read + Seek> Replay<R> {
    /// Reads the whole file once, to check it and to find its end. No state is decoded.
    pub fn open(source: R) -> Result<Self, FileError> {
        let mut frames = FORMAT.open(BufReader::new(source))?;
        let header = ReplayHeader::next_in(&mut frames)?;
        let (body_offset, index) = (frames.offset(), Index::scan(&mut frames)?);
        let buffer = Vec::new();
        Ok(Self { frames, header, body_offset, index, playhead: None, compares: true, buffer })
    }

    /// Whether playing compares the game's checksums with the recorded ones, as it does by default.
    ///
    /// Turn it off to watch a replay of an older version of the game, whose state has other fields.
    /// Each keyframe is then [decoded](crate::Snapshot::decode) by its field names, like a save. If
    /// the rules have changed too, what is shown may not be what happened. [`verify`](Self::verify)
    /// always compares.
    pub fn compare_checksums(&mut self, compares: bool) {
        self.compares = compares;
    }

    /// The game, the players and the settings.
    pub fn header(&self) -> &ReplayHeader {
        &self.header
    }

    /// The ticks of its first and last state, unless it was cut before the first.
    pub fn ticks(&self) -> Option<RangeInclusive<TickNumber>> {
        Some(self.index.segments.first()?.start.tick..=self.index.segments.last()?.end)
    }

    /// The last checksum in it.
    pub fn last_checksum(&self) -> Option<Checksum> {
        self.index.checksum
    }

    /// Whether the recording came to its end, and was not cut short by a crash or a full disk.
    pub fn is_complete(&self) -> bool {
        self.index.is_complete
    }

    /// The desyncs that were repaired in the match.
    pub fn repairs(&self) -> &[Repair] {
        &self.index.repairs
    }

    /// The game's [notes](crate::Session::annotate), each with the tick after which it was made.
    pub fn notes(&mut self) -> impl Iterator<Item = Result<(TickNumber, Payload), FileError>> {
        let mut offset = self.body_offset;
        std::iter::from_fn(move || {
            let frame = self.next_of(kind::NOTE, offset).transpose()?;
            let found = frame.and_then(|frame| frame.value());
            offset = if found.is_ok() { self.frames.offset() } else { u64::MAX };
            Some(found)
        })
    }

    /// The first frame of this kind from `offset` on.
    pub(super) fn next_of(
        &mut self,
        kind: u8,
        mut offset: u64,
    ) -> Result<Option<Frame>, FileError> {
        while offset < self.index.length {
            self.frames.go_to(offset)?;
            let head = self.frames.head()?;
            if head.kind == kind {
                return self.frames.body(head).map(Some);
            }
            self.frames.skip(head)?;
            offset = self.frames.offset();
        }
        Ok(None)
    }

    /// The tick whose state the game was last brought to.
    pub fn tick(&self) -> Option<TickNumber> {
        self.playhead.as_ref().map(|playhead| playhead.tick)
    }

    /// Brings the game to its next state, compares that with the recorded checksum, and returns its
    /// tick. The first call restores the first state. It returns `None` at the end.
    ///
    /// The game must be as the last call left it. If the recording peer was away for a while, one
    /// call skips those ticks.
    pub fn step(&mut self, game: &mut impl Simulation) -> Result<Option<TickNumber>, ReplayError> {
        let next = self.playhead.as_ref().map_or(0, |playhead| playhead.segment + 1);
        let has_ticks =
            self.playhead.as_ref().is_some_and(|at| at.tick < self.index.segments[at.segment].end);
        let mut recorded = if has_ticks { self.run_tick(game, TickMode::Replayed)? } else { None };
        match self.index.segments.get(next) {
            Some(&segment) if !has_ticks || self.tick() == Some(segment.start.tick) => {
                recorded = Some(self.restore(game, next, segment.start)?)
            }
            None if !has_ticks => return Ok(None),
            _ => {}
        }
        self.check(game, recorded).map(|()| self.tick())
    }

    /// Brings the game to the state after `tick`, or to the nearest one that the replay has, and
    /// returns which that is. It runs at most the ticks since the keyframe before it.
    pub fn seek(
        &mut self,
        game: &mut impl Simulation,
        tick: TickNumber,
    ) -> Result<TickNumber, ReplayError> {
        let number = self.index.segment_for(tick);
        let segment = *self.index.segments.get(number).ok_or(FileError::Incomplete)?;
        let tick = tick.clamp(segment.start.tick, segment.end);
        let mut keyframe = self.index.place_for(&segment, tick);
        while let Some(later) = self.keyframe_after(keyframe.offset)?
            && later.tick <= tick
            && segment.trusts(later.tick)
        {
            keyframe = later;
        }
        // The game may be another than the last time, or have been changed since.
        let is_as_left =
            |checksum| Checksum::using(game, &mut self.buffer).is_ok_and(|found| found == checksum);
        let is_on_the_way = |playhead: &&Playhead| {
            playhead.segment == number && (keyframe.tick..=tick).contains(&playhead.tick)
        };
        let left_with = self.playhead.as_ref().filter(is_on_the_way).and_then(|at| at.checksum);
        let mut recorded = None;
        if !left_with.is_some_and(is_as_left) {
            recorded = Some(self.restore(game, number, keyframe)?);
        }
        while self.tick() < Some(tick) {
            recorded = self.run_tick(game, TickMode::CatchingUp)?;
        }
        self.check(game, recorded).map(|()| tick)
    }

    /// Plays all of the replay from its start, and shows each tick to `progress`. It restores each
    /// keyframe that it passes, and fails on the first checksum that is not the recorded one.
    pub fn verify(
        &mut self,
        game: &mut impl Simulation,
        progress: impl FnMut(TickNumber),
    ) -> Result<(), ReplayError> {
        let compared = std::mem::replace(&mut self.compares, true);
        let verdict = self.play_through(game, progress);
        self.compares = compared;
        verdict
    }

    fn play_through(
        &mut self,
        game: &mut impl Simulation,
        mut progress: impl FnMut(TickNumber),
    ) -> Result<(), ReplayError> {
        self.playhead = None;
        while let Some(tick) = self.step(game).map_err(|error| self.explain(error, game))? {
            self.restore_keyframe_here(game)?;
            progress(tick);
        }
        Ok(())
    }

    /// Adds to a mismatch what differs at the next keyframe.
    fn explain(&mut self, mut error: ReplayError, game: &mut impl Simulation) -> ReplayError {
        if let ReplayError::Mismatch { compared, differences, .. } = &mut error
            && let Some(found) = self.differences_at_next_keyframe(game)
        {
            (*compared, *differences) = (self.tick(), found);
        }
        error
    }

    /// Restores the keyframe of the tick that has just run, if it has one.
    fn restore_keyframe_here(&mut self, game: &mut impl Simulation) -> Result<(), ReplayError> {
        let Some(playhead) = self.playhead.as_ref().filter(|at| at.tick == at.log.last_tick())
        else {
            return Ok(());
        };
        let (number, tick, mut offset) = (playhead.segment, playhead.tick, playhead.offset);
        while offset < self.index.length && self.index.segments[number].trusts(tick) {
            self.frames.go_to(offset)?;
            let head = self.frames.head()?;
            match head.kind {
                kind::NOTE | kind::REPAIR | kind::PLAYED => self.frames.skip(head)?,
                kind::KEYFRAME => {
                    let keyframe: Keyframe = self.frames.body(head)?.value()?;
                    if (keyframe.tick, keyframe.reason) != (tick, KeyframeReason::Interval) {
                        break;
                    }
                    let recorded = self.restore(game, number, KeyframePlace { tick, offset })?;
                    return self.check(game, Some(recorded));
                }
                _ => break,
            }
            offset = self.frames.offset();
        }
        Ok(())
    }

    fn differences_at_next_keyframe(
        &mut self,
        game: &mut impl Simulation,
    ) -> Option<Vec<Difference>> {
        let &Playhead { segment: number, offset, .. } = self.playhead.as_ref()?;
        let end = self.index.segments[number].end;
        let keyframe = self.keyframe_from(offset).ok()?.filter(|keyframe| keyframe.tick <= end)?;
        while self.tick() < Some(keyframe.tick) {
            self.run_tick(game, TickMode::CatchingUp).ok()?;
        }
        let ours = Dump::of(&game.state()).ok()?;
        self.restore(game, number, keyframe).ok()?;
        Some(inspect::differences(&ours, &Dump::of(&game.state()).ok()?, MAX_DIFFERENCES).ok()?.0)
    }

    /// The keyframe that follows the one at `offset` in the same segment.
    fn keyframe_after(&mut self, offset: u64) -> Result<Option<KeyframePlace>, FileError> {
        self.keyframe_from(offset)?;
        self.keyframe_from(self.frames.offset())
    }

    fn keyframe_from(&mut self, offset: u64) -> Result<Option<KeyframePlace>, FileError> {
        let Some(frame) = self.next_of(kind::KEYFRAME, offset)? else { return Ok(None) };
        let Keyframe { tick, reason, .. } = frame.value()?;
        let place = KeyframePlace { tick, offset: frame.head.offset };
        Ok((reason == KeyframeReason::Interval).then_some(place))
    }

    /// Returns the state's recorded checksum.
    fn restore(
        &mut self,
        game: &mut impl Simulation,
        segment: usize,
        at: KeyframePlace,
    ) -> Result<Checksum, ReplayError> {
        self.playhead = None;
        self.frames.go_to(at.offset)?;
        let keyframe: Keyframe = self.frames.expect(kind::KEYFRAME)?.value()?;
        let state = StoredState::read(kind::STATE, &mut self.frames)?;
        game.restore(&state.as_snapshot(self.header.game_version(), !self.compares))
            .map_err(ReplayError::Game)?;
        self.playhead = Some(Playhead {
            segment,
            tick: at.tick,
            input: RawTick::default(),
            checksum: None,
            log: TickLog::starting_after(at.tick),
            offset: self.frames.offset(),
        });
        Ok(keyframe.checksum)
    }

    /// Returns the tick's recorded checksum, if it has one that counts.
    fn run_tick<G: Simulation>(
        &mut self,
        game: &mut G,
        mode: TickMode,
    ) -> Result<Option<Checksum>, ReplayError> {
        // The index says that there is a tick, so either is missing only if the file has changed
        // since.
        let mut playhead = self.playhead.take().ok_or(FileError::Incomplete)?;
        while playhead.tick == playhead.log.last_tick() {
            let frame = self.next_of(kind::TICKS, playhead.offset)?.ok_or(FileError::Incomplete)?;
            playhead.log = TickLog::starting_after(playhead.tick);
            playhead.offset = self.frames.offset();
            for step in frame.value::<Ticks>()?.steps {
                let (tick, mark) = (playhead.log.last_tick() + 1, LogItem::Mark(step.checksum()));
                for item in step.input.map(|input| LogItem::Input(*input)).into_iter().chain([mark])
                {
                    playhead.log.append(LogEntry { tick, item }, Stamp::default());
                }
            }
        }
        (playhead.tick, playhead.checksum) = (playhead.tick + 1, None);
        let is_trusted = self.index.segments[playhead.segment].trusts(playhead.tick);
        let recorded = playhead.log.checksum_on(playhead.tick).filter(|_| is_trusted);
        playhead.log.fill(playhead.tick, &mut playhead.input);
        let mut tick = Tick::<G::Command>::new(playhead.tick, []);
        tick.fill(&playhead.input, mode, drop);
        game.try_step(&tick).map_err(ReplayError::Game)?;
        self.playhead = Some(playhead);
        Ok(recorded)
    }

    fn check(
        &mut self,
        game: &impl Simulation,
        recorded: Option<Checksum>,
    ) -> Result<(), ReplayError> {
        let Some((tick, recorded)) = self.tick().zip(recorded) else { return Ok(()) };
        let found = Checksum::using(game, &mut self.buffer).map_err(ReplayError::Game)?;
        self.playhead.iter_mut().for_each(|playhead| playhead.checksum = Some(found));
        if found == recorded || !self.compares {
            return Ok(());
        }
        Err(ReplayError::Mismatch { tick, recorded, found, compared: None, differences: vec![] })
    }
}

impl<R> std::fmt::Debug for Replay<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Replay").field("header", &self.header).finish_non_exhaustive()
    }
}
