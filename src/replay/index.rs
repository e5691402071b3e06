//! What one pass over a replay finds. Its size does not grow with the replay's length.

use std::io::Read;

use super::StoredState;
use super::format::{Keyframe, MAX_BREAKS, Occasion, Repair, Ticks, kind};
use crate::codec::frames::Frames;
use crate::codec::{FileError, Payload};
use crate::game::Checksum;
use crate::ids::TickNumber;

/// In a longer replay only every second keyframe is listed, then every fourth, and so on.
const MAX_LANDMARKS: usize = 256;

/// A keyframe's tick and place.
#[derive(Clone, Copy)]
pub struct Landmark {
    pub tick: TickNumber,
    pub offset: u64,
}

/// Ticks that follow from one state. A new one begins after a repair or an absence.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub start: Landmark,
    pub end: TickNumber,
    /// The recorder's checksums and keyframes are wrong from this tick on.
    wrong_since: Option<TickNumber>,
}

impl Stretch {
    pub fn trusts(&self, tick: TickNumber) -> bool {
        self.wrong_since.is_none_or(|since| tick < since)
    }
}

#[derive(Default)]
pub struct Index {
    /// By their ticks, which do not overlap.
    pub stretches: Vec<Stretch>,
    landmarks: Vec<Landmark>,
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
        is_in_place.then_some(()).ok_or(head.damaged())
    }

    fn add_keyframe(
        &mut self,
        Keyframe { tick, checksum, occasion }: Keyframe,
        offset: u64,
    ) -> bool {
        self.checksum = Some(checksum);
        let Occasion::Splice { wrong_since } = occasion else {
            self.add_landmark(Landmark { tick, offset });
            return self.stretches.last().is_some_and(|stretch| stretch.end == tick);
        };
        self.stretches.retain(|stretch| stretch.start.tick < tick);
        self.landmarks.retain(|landmark| landmark.tick < tick);
        if let Some(before) = self.stretches.last_mut() {
            (before.end, before.wrong_since) =
                (before.end.min(tick), before.wrong_since.or(wrong_since));
        }
        self.stretches.push(Stretch {
            start: Landmark { tick, offset },
            end: tick,
            wrong_since: None,
        });
        self.stretches.len() <= MAX_BREAKS
    }

    fn void_after(&mut self, tick: TickNumber) {
        if self.stretches.last().is_some_and(|stretch| stretch.end > tick) {
            self.checksum = None;
        }
        self.stretches.retain(|stretch| stretch.start.tick <= tick);
        self.landmarks.retain(|landmark| landmark.tick <= tick);
        if let Some(last) = self.stretches.last_mut() {
            last.end = last.end.min(tick);
        }
    }

    fn add_landmark(&mut self, landmark: Landmark) {
        self.keyframes += 1;
        if self.landmarks.len() == MAX_LANDMARKS {
            self.landmarks = self.landmarks.iter().copied().step_by(2).collect();
            self.thinnings += 1;
        }
        self.landmarks
            .extend((self.keyframes.trailing_zeros() >= self.thinnings).then_some(landmark));
    }

    fn add_ticks(&mut self, Ticks { first, steps }: &Ticks) -> bool {
        let Some(stretch) = self
            .stretches
            .last_mut()
            .filter(|stretch| stretch.end.0.checked_add(1) == Some(first.0))
        else {
            return false;
        };
        self.checksum = steps.iter().rev().find_map(|step| step.checksum()).or(self.checksum);
        let end =
            u32::try_from(steps.len()).ok().and_then(|count| stretch.end.0.checked_add(count));
        end.map(|end| stretch.end = TickNumber(end)).is_some()
    }

    /// The stretch that has `tick`, or else the one before it, or else the first.
    pub fn stretch_for(&self, tick: TickNumber) -> usize {
        self.stretches.partition_point(|stretch| stretch.start.tick <= tick).saturating_sub(1)
    }

    /// The last listed keyframe from which `tick` in `stretch` can be reached.
    pub fn landmark_for(&self, stretch: &Stretch, tick: TickNumber) -> Landmark {
        let is_usable = |landmark: &&Landmark| {
            landmark.offset > stretch.start.offset
                && landmark.tick <= tick
                && stretch.trusts(landmark.tick)
        };
        *self.landmarks.iter().rfind(is_usable).unwrap_or(&stretch.start)
    }
}
