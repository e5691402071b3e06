//! A world as quickmarch sees it.

use std::borrow::BorrowMut;
use std::marker::PhantomData;

use bevy_ecs::world::World;
use quickmarch::{GameError, Inspector, MatchSetup, Petition, Simulation, Snapshot, Tick};

use crate::registry::{Permits, Schema};
use crate::state::{self, DecodedState};
use crate::{CurrentMatch, CurrentTick, LockstepLoad, LockstepUpdate, PlayerCommand};

/// The world of an `App` that has the [`LockstepPlugin`](crate::LockstepPlugin). `W` is
/// `&mut World` for a session or a replay, and `World` for a `SyncTest`, which owns its copies.
pub struct WorldSimulation<C, W> {
    /// The world.
    pub world: W,
    command: PhantomData<C>,
}

impl<C: PlayerCommand, W: BorrowMut<World>> WorldSimulation<C, W> {
    /// Leaves the world as it is.
    pub fn new(world: W) -> Self {
        Self { world, command: PhantomData }
    }

    /// Clears all that is shared, and runs [`LockstepLoad`]. The plugin does this for each match; do it
    /// yourself before a replay.
    pub fn load(&mut self, setup: &MatchSetup) {
        let world = self.world.borrow_mut();
        DecodedState::empty(Schema::of(world)).write(world);
        world.insert_resource(CurrentMatch(setup.clone()));
        world.run_schedule(LockstepLoad);
    }

    fn schema(&self) -> &'static Schema {
        Schema::of(self.world.borrow())
    }
}

impl<C: PlayerCommand, W: BorrowMut<World>> Simulation for WorldSimulation<C, W> {
    type Command = C;

    fn try_step(&mut self, tick: &Tick<C>) -> Result<(), GameError> {
        let world = self.world.borrow_mut();
        world.insert_resource(CurrentTick::<C>::copy_of(tick));
        world.try_run_schedule(LockstepUpdate)?;
        world.remove_resource::<CurrentTick<C>>().ok_or("a system took the tick")?.report_to(tick);
        Ok(())
    }

    fn state(&self) -> impl serde::Serialize {
        state::view(self.world.borrow())
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
        snapshot.decode_seed(self.schema())?.write(self.world.borrow_mut());
        Ok(())
    }

    fn check_order(&self) -> Result<(), GameError> {
        state::check_order(self.world.borrow())
    }

    /// Without it, a diagnosis would restore both sides' states into the live world.
    fn inspector(&self) -> Option<Inspector> {
        Some(Inspector::of_seed(self.schema()))
    }

    fn permits(&self, petition: &Petition) -> bool {
        let world = self.world.borrow();
        world.get_resource().is_none_or(|Permits(permits)| permits(world, petition))
    }
}
