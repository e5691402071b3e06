//! Comparing the two states of a desync. It takes many times as long as a checksum, so it is done
//! away from the game's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::diagnosis::{DiffSummary, MAX_DIFFERENCES};
use super::report::{self, DesyncReport, Heading};
use crate::codec::inspect::{self, CommandReader, Dump};
use crate::game::{GameError, RawTick, Simulation, Snapshot};
use crate::ids::TickNumber;
use crate::lobby::MatchSetup;
use crate::verify::Split;

/// Pairs are the minority's first.
pub(crate) struct DiffJob {
    pub(super) split: Split,
    pub(super) compared: TickNumber,
    pub(super) states: [Arc<Vec<u8>>; 2],
    pub(super) inputs: [Vec<RawTick>; 2],
}

pub(crate) struct DiffResult {
    pub(super) summary: DiffSummary,
    pub(super) report: Option<DesyncReport>,
}

impl DiffJob {
    /// Takes what it needs of the game, and returns the rest of the work, which any thread can do.
    /// It fails only if it has left the game in an unknown state.
    pub fn prepare<G: Simulation>(
        self,
        game: &mut G,
        setup: &MatchSetup,
    ) -> Result<Box<dyn FnOnce() -> DiffResult + Send>, GameError> {
        let inspector = game.inspector();
        let commands: CommandReader = inspect::read_command::<G::Command>;
        let version = setup.start.build.version.as_str();
        let dumped = if inspector.is_none() { self.dump_in_place(game, version)? } else { None };
        let heading = Heading::new(setup, self.split, self.compared);
        let nothing = DiffResult { summary: DiffSummary::none(self.split), report: None };
        let diff = move || {
            let read = |state: &Arc<Vec<u8>>| inspector?.read(state).ok();
            let dumps =
                dumped.or_else(|| Some([read(&self.states[0])?, read(&self.states[1])?]))?;
            let summary = DiffSummary::between(self.split, self.compared, &dumps, MAX_DIFFERENCES);
            let report = DesyncReport::new(heading, dumps, report::merge(&self.inputs, commands));
            Some(DiffResult { summary, report })
        };
        // The game's own serde code runs in there, and its panic must not leave the others waiting.
        Ok(Box::new(move || catch_unwind(AssertUnwindSafe(diff)).ok().flatten().unwrap_or(nothing)))
    }

    fn dump_in_place(
        &self,
        game: &mut impl Simulation,
        version: &str,
    ) -> Result<Option<[Dump; 2]>, GameError> {
        let mut present = Vec::new();
        game.snapshot(&mut present)?;
        let [ours, theirs] = self.states.each_ref().map(|state| {
            game.restore(&Snapshot::new(state, version)).ok()?;
            Dump::of(&game.state()).ok()
        });
        game.restore(&Snapshot::new(&present, version))?;
        Ok(ours.zip(theirs).map(Into::into))
    }
}
