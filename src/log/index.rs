//! What one pass over a replay finds. Its size does not grow with the replay's length.

use std::io::Read;

use super::StoredState;
use super::format::{Keyframe, KeyframeReason, MAX_BREAKS, Repair, Ticks, kind};
use crate::codec::frames::Frames;
use crate::codec::{FileError, Payload};
use crate::game::Checksum;
use crate::ids::{SeatSet, TickNumber};

/// In a longer replay only every second keyframe is listed, then every fourth, and so on.
const MAX_PLACES: usize = 256;

/// A keyframe's tick and place.
#[derive(Clone, Copy)]
pub struct KeyframePlace {
    pub tick: TickNumber,
    pub offset: u64,
}

/// Ticks that follow from one state. A new one begins after a repair or an absence.
#[derive(Clone, Copy)]
pub struct Segment {
    pub start: KeyframePlace,
    pub end: TickNumber,
    /// The recorder's checksums and keyframes are wrong from this tick on.
    wrong_since: Option<TickNumber>,
}

impl Segment {
    pub fn trusts(&self, tick: TickNumber) -> bool {
        self.wrong_since.is_none_or(|since| tick < since)
    }
}

#[derive(Default)]
pub struct Index {
    /// By their ticks, which do not overlap.
    pub segments: Vec<Segment>,
    places: Vec<KeyframePlace>,
    thinnings: u32,
    keyframes: u64,
    pub repairs: Vec<Repair>,
    pub checksum: Option<Checksum>,
    pub is_complete: bool,
    /// Where the last whole record ends.
    pub length: u64,
}

impl Index {
    /// Reads and checks all that follows the header.
    pub fn scan(frames: &mut Frames<impl Read>) -> Result<Self, FileError> {
        let mut index = Self { length: frames.offset(), ..Self::default() };
        while !index.is_complete {
            match index.add_next(frames) {
                Err(FileError::Incomplete) => break,
                added => added?,
            }
            index.length = frames.offset();
        }
        Ok(index)
    }

    fn add_next(&mut self, frames: &mut Frames<impl Read>) -> Result<(), FileError> {
        let head = frames.head()?;
        let frame = frames.body(head)?;
        let is_in_place = match head.kind {
            kind::KEYFRAME => {
                StoredState::skip(kind::STATE, frames)?;
                self.add_keyframe(frame.value()?, head.offset)
            }
            kind::TICKS => self.add_ticks(&frame.value()?),
            kind::NOTE => frame.value::<(TickNumber, Payload)>().map(|_| true)?,
            kind::PLAYED => frame.value::<SeatSet>().map(|_| true)?,
            kind::REPAIR => {
                self.repairs.push(frame.value()?);
                self.repairs.len() <= MAX_BREAKS
            }
            kind::VOID => {
                self.void_after(frame.value()?);
                true
            }
            kind::END => {
                self.is_complete = true;
                frames.expect_end().map(|()| true)?
            }
            _ => false,
        };
        if is_in_place { Ok(()) } else { Err(head.damaged()) }
    }

    fn add_keyframe(&mut self, Keyframe { tick, checksum, reason }: Keyframe, offset: u64) -> bool {
        self.checksum = Some(checksum);
        let KeyframeReason::Splice { wrong_since } = reason else {
            self.add_place(KeyframePlace { tick, offset });
            return self.segments.last().is_some_and(|segment| segment.end == tick);
        };
        self.segments.retain(|segment| segment.start.tick < tick);
        self.places.retain(|place| place.tick < tick);
        if let Some(before) = self.segments.last_mut() {
            before.end = before.end.min(tick);
            before.wrong_since = before.wrong_since.or(wrong_since);
        }
        let start = KeyframePlace { tick, offset };
        self.segments.push(Segment { start, end: tick, wrong_since: None });
        self.segments.len() <= MAX_BREAKS
    }

    fn void_after(&mut self, tick: TickNumber) {
        if self.segments.last().is_some_and(|segment| segment.end > tick) {
            self.checksum = None;
        }
        self.segments.retain(|segment| segment.start.tick <= tick);
        self.places.retain(|place| place.tick <= tick);
        if let Some(last) = self.segments.last_mut() {
            last.end = last.end.min(tick);
        }
    }

    fn add_place(&mut self, place: KeyframePlace) {
        self.keyframes += 1;
        if self.places.len() == MAX_PLACES {
            self.places = self.places.iter().copied().step_by(2).collect();
            self.thinnings += 1;
        }
        self.places.extend((self.keyframes.trailing_zeros() >= self.thinnings).then_some(place));
    }

    fn add_ticks(&mut self, Ticks { first, steps }: &Ticks) -> bool {
        let Some(segment) = self.segments.last_mut() else { return false };
        if segment.end.0.checked_add(1) != Some(first.0) {
            return false;
        }
        self.checksum = steps.iter().rev().find_map(|step| step.checksum()).or(self.checksum);
        let end =
            u32::try_from(steps.len()).ok().and_then(|count| segment.end.0.checked_add(count));
        end.map(|end| segment.end = TickNumber(end)).is_some()
    }

    /// The segment that has `tick`, or else the one before it, or else the first.
    pub fn segment_for(&self, tick: TickNumber) -> usize {
        self.segments.partition_point(|segment| segment.start.tick <= tick).saturating_sub(1)
    }

    /// The last listed keyframe from which `tick` in `segment` can be reached.
    pub fn place_for(&self, segment: &Segment, tick: TickNumber) -> KeyframePlace {
        let is_usable = |place: &&KeyframePlace| {
            place.offset > segment.start.offset && place.tick <= tick && segment.trusts(place.tick)
        };
        *self.places.iter().rfind(is_usable).unwrap_or(&segment.start)
    }
}
