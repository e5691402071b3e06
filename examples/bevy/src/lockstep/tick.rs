//! One tick, as systems see it.

use bevy_ecs::prelude::*;
use bevy_ecs::schedule::{LogLevel, ScheduleBuildSettings, ScheduleLabel, SingleThreadedExecutor};
use quickmarch::{Change, SeatId, Tick, TickMode, TickNumber};

use super::Rules;

/// The schedule of the game's rules. It runs once a tick, which is any number of times a frame.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
pub struct LockstepUpdate;

impl LockstepUpdate {
    /// Refuses systems whose order matters and is not given, and never lets threads choose one.
    pub(super) fn configure(schedule: &mut Schedule) {
        schedule.set_executor(SingleThreadedExecutor::new());
        schedule.set_build_settings(ScheduleBuildSettings {
            ambiguity_detection: LogLevel::Error,
            ..Default::default()
        });
    }
}

/// The [`Tick`] that is being run. It exists only during [`LockstepUpdate`].
#[derive(Resource)]
pub struct CurrentTick<R: Rules> {
    pub number: TickNumber,
    /// It differs between peers, so only sound and effects may depend on it.
    pub mode: TickMode,
    pub changes: Vec<Change>,
    pub commands: Vec<(SeatId, R::Command)>,
    is_last: bool,
    ejected: Vec<SeatId>,
}

impl<R: Rules> CurrentTick<R> {
    /// See [`Tick::finish`].
    pub fn finish(&mut self) {
        self.is_last = true;
    }

    /// See [`Tick::eject`].
    pub fn eject(&mut self, seat: SeatId) {
        self.ejected.push(seat);
    }

    /// A resource cannot borrow.
    pub(super) fn copy_of(tick: &Tick<R::Command>) -> Self {
        Self {
            number: tick.number(),
            mode: tick.mode(),
            changes: tick.changes().to_vec(),
            commands: tick.commands().map(|(seat, command)| (seat, command.clone())).collect(),
            is_last: false,
            ejected: Vec::new(),
        }
    }

    pub(super) fn report_to(self, tick: &Tick<R::Command>) {
        self.ejected.into_iter().for_each(|seat| tick.eject(seat));
        if self.is_last {
            tick.finish();
        }
    }
}
