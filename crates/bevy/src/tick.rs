//! The start of a match and one tick, as systems see them.

use bevy_ecs::prelude::*;
use bevy_ecs::schedule::{LogLevel, ScheduleBuildSettings, ScheduleLabel, SingleThreadedExecutor};
use quickmarch::{Change, MatchSetup, SeatId, Tick, TickMode, TickNumber};

use crate::PlayerCommand;

/// The schedule that builds the first state of a match. Whatever the last match shared is gone by then.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct LockstepLoad;

/// The seed, seats and settings of the latest match. It exists from [`LockstepLoad`] on.
#[derive(Resource)]
pub struct CurrentMatch(pub MatchSetup);

/// The schedule of the game's rules. It runs once a tick, which is any number of times a frame.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct LockstepUpdate;

/// Refuses systems whose order matters and is not given, and never lets threads choose one.
pub(crate) fn make_deterministic(schedule: &mut Schedule) {
    schedule.set_executor(SingleThreadedExecutor::new());
    schedule.set_build_settings(ScheduleBuildSettings {
        ambiguity_detection: LogLevel::Error,
        ..Default::default()
    });
}

/// The [`Tick`] that is being run. It exists only during [`LockstepUpdate`].
#[derive(Resource)]
pub struct CurrentTick<C: PlayerCommand> {
    /// The first is 1.
    pub number: TickNumber,
    /// It differs between peers, so only sound and effects may depend on it.
    pub mode: TickMode,
    /// The drops, returns and pauses, which come before the commands.
    pub changes: Vec<Change>,
    /// In their agreed order.
    pub commands: Vec<(SeatId, C)>,
    is_last: bool,
    outcome: Option<Box<dyn erased_serde::Serialize + Send + Sync>>,
    ejected: Vec<SeatId>,
}

impl<C: PlayerCommand> CurrentTick<C> {
    /// See [`Tick::finish`].
    pub fn finish(&mut self) {
        self.is_last = true;
    }

    /// See [`Tick::finish_with`].
    pub fn finish_with(&mut self, outcome: impl serde::Serialize + Send + Sync + 'static) {
        self.outcome = Some(Box::new(outcome));
    }

    /// See [`Tick::eject`].
    pub fn eject(&mut self, seat: SeatId) {
        self.ejected.push(seat);
    }

    /// A resource cannot borrow.
    pub(crate) fn copy_of(tick: &Tick<C>) -> Self {
        Self {
            number: tick.number(),
            mode: tick.mode(),
            changes: tick.changes().to_vec(),
            commands: tick.commands().map(|(seat, command)| (seat, command.clone())).collect(),
            is_last: false,
            outcome: None,
            ejected: Vec::new(),
        }
    }

    pub(crate) fn report_to(self, tick: &Tick<C>) {
        self.ejected.into_iter().for_each(|seat| tick.eject(seat));
        if let Some(outcome) = &self.outcome {
            tick.finish_with(outcome);
        } else if self.is_last {
            tick.finish();
        }
    }
}
