//! A world as quickmarch sees it.

use std::borrow::BorrowMut;
use std::marker::PhantomData;

use bevy_ecs::world::World;
use quickmarch::{GameError, Inspector, Petition, Simulation, Snapshot, Tick};

use super::{CurrentTick, LockstepUpdate, Rules, SharedState};

/// The world of an `App` that has the [`LockstepPlugin`](super::LockstepPlugin). `W` is
/// `&mut World` for a session or a replay, and `World` for a `SyncTest`, which owns its copies.
pub struct WorldSimulation<R, W> {
    pub world: W,
    rules: PhantomData<R>,
}

impl<R: Rules, W: BorrowMut<World>> WorldSimulation<R, W> {
    pub fn new(world: W) -> Self {
        Self { world, rules: PhantomData }
    }
}

impl<R: Rules, W: BorrowMut<World>> Simulation for WorldSimulation<R, W> {
    type Command = R::Command;

    fn try_step(&mut self, tick: &Tick<R::Command>) -> Result<(), GameError> {
        let world = self.world.borrow_mut();
        world.insert_resource(CurrentTick::<R>::copy_of(tick));
        world.try_run_schedule(LockstepUpdate)?;
        world.remove_resource::<CurrentTick<R>>().ok_or("a system took the tick")?.report_to(tick);
        Ok(())
    }

    fn state(&self) -> impl serde::Serialize {
        SharedState::<R>::read(self.world.borrow())
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
        snapshot.decode::<SharedState<R>>()?.write(self.world.borrow_mut());
        Ok(())
    }

    /// Without it, a diagnosis would restore both sides' states into the live world.
    fn inspector(&self) -> Option<Inspector> {
        Some(Inspector::of::<SharedState<R>>())
    }

    fn permits(&self, petition: &Petition) -> bool {
        R::permits(self.world.borrow(), petition)
    }
}
