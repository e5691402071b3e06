//! What follows from all of a replay's input at once: its hash, and a save of any tick.

use std::io::{Read, Seek};
use std::sync::Arc;

use super::format::{Ticks, kind};
use super::{Replay, ReplayError, Save, StateToStore};
use crate::codec::{self, FileError};
use crate::game::{Change, GameError, InputHash, RawTick, Simulation};
use crate::ids::{SeatSet, TickNumber};
use crate::lobby::SavedMatch;
use crate::lockstep::Latecomer;

enum Item<'a> {
    /// The recorder was not there for the ticks before. These seats are played after them.
    Gap(SeatSet),
    Input(&'a RawTick),
}

impl<R: Read + Seek> Replay<R> {
    /// Shows `visit` all that counts through the tick `last`, in order. It begins with a gap.
    fn walk(&mut self, last: TickNumber, mut visit: impl FnMut(Item)) -> Result<(), FileError> {
        let at_start = self.header().setup().played();
        let (segments, mut reached) = (self.index.segments.clone(), None);
        for segment in segments.iter().take_while(|segment| segment.start.tick <= last) {
            let (mut tick, mut offset) = (segment.start.tick, segment.start.offset);
            if reached.replace(segment.end) != Some(tick) {
                visit(Item::Gap(self.played_after_keyframe(offset)?.unwrap_or(at_start)));
            }
            while tick < segment.end.min(last) {
                let frame = self.next_of(kind::TICKS, offset)?.ok_or(FileError::Incomplete)?;
                offset = self.frames.offset();
                for step in frame.value::<Ticks>()?.steps {
                    tick = tick + 1;
                    if let Some(input) = step.input.filter(|_| tick <= segment.end.min(last)) {
                        visit(Item::Input(&RawTick { number: tick, ..*input }));
                    }
                }
            }
        }
        Ok(())
    }

    fn played_after_keyframe(&mut self, offset: u64) -> Result<Option<SeatSet>, FileError> {
        self.next_of(kind::KEYFRAME, offset)?;
        super::StoredState::skip(kind::STATE, &mut self.frames)?;
        if self.frames.offset() >= self.index.length {
            return Ok(None);
        }
        let head = self.frames.head()?;
        (head.kind == kind::PLAYED).then(|| self.frames.body(head)?.value()).transpose()
    }

    /// The hash that the players sign, unless some ticks are missing.
    pub(crate) fn input_hash(&mut self) -> Result<Option<[u8; 32]>, FileError> {
        let (mut hash, mut gaps) = (InputHash::default(), 0);
        self.walk(TickNumber(u32::MAX), |item| match item {
            Item::Gap(_) => gaps += 1,
            Item::Input(input) => hash.add(input),
        })?;
        Ok(hash.through(TickNumber(u32::MAX)).filter(|_| gaps == 1))
    }

    /// Makes a save of the state after `tick`, or of the nearest one that the replay has, and leaves
    /// the game in that state. Any player can [resume](crate::Config::resume) it: to recover a match in
    /// which all crashed, or to take command from a point of interest.
    ///
    /// It fails on a state that is not the recorded one, unless
    /// [`compare_checksums`](Self::compare_checksums) is off, as it must be for a game that has been
    /// patched since. `version` is that of the game that is lent here.
    pub fn save_at(
        &mut self,
        game: &mut impl Simulation,
        version: &str,
        tick: TickNumber,
    ) -> Result<Save, ReplayError> {
        let tick = self.seek(game, tick.min(SavedMatch::LAST_TICK))?;
        let (mut played, mut latecomers) = (SeatSet::default(), Vec::new());
        self.walk(tick, |item| match item {
            Item::Gap(after) => played = after,
            Item::Input(input) => {
                played = input.played_after(played);
                for change in &input.changes {
                    if let Change::Joined { seat, peer } = *change {
                        latecomers.retain(|known: &Latecomer| known.seat != seat);
                        latecomers.push(Latecomer::unnamed(peer, seat));
                    }
                }
            }
        })?;
        let mut setup = self.header().setup().clone();
        setup.start.lobby = setup.lobby().with_latecomers(&latecomers);
        setup.start.build.version = version.into();
        if !setup.lobby().is_sound() || tick > SavedMatch::LAST_TICK {
            return Err(FileError::Damaged { offset: 0 }.into());
        }
        let state = state_of(game).map_err(ReplayError::Game)?;
        let state =
            state.prepare(game.inspector()).map_err(|error| ReplayError::Game(error.into()))?;
        Ok(Save::new(&setup, tick, played, state))
    }
}

fn state_of(game: &impl Simulation) -> Result<StateToStore, GameError> {
    let (mut snapshot, mut encoded) = (Vec::new(), Vec::new());
    game.snapshot(&mut snapshot)?;
    let is_default =
        codec::state::encode(&game.state(), &mut encoded).is_ok() && encoded == snapshot;
    let state = StateToStore::of(&Arc::new(snapshot));
    Ok(if is_default { state.with_names(game) } else { state })
}
