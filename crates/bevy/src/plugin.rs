//! Drives a session from Bevy's frames.

use std::marker::PhantomData;

use bevy_app::{App, AppExit, Last, MainScheduleOrder, Plugin, PreUpdate};
use bevy_ecs::prelude::*;
use bevy_ecs::schedule::ScheduleLabel;
use quickmarch::Session;

use crate::registry::Registry;
use crate::{LockstepLoad, LockstepUpdate, PlayerCommand, StableIds, WorldSimulation, tick};

/// Adds [`LockstepLoad`] and [`LockstepUpdate`], and drives the [`Lockstep`] resource whenever there is
/// one. `C` is the game's command type.
pub struct LockstepPlugin<C>(PhantomData<C>);

impl<C> Default for LockstepPlugin<C> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<C: PlayerCommand> Plugin for LockstepPlugin<C> {
    fn build(&self, app: &mut App) {
        // `add_schedule` would discard the systems of a plugin that was added before this one.
        app.edit_schedule(LockstepUpdate, tick::make_deterministic)
            .edit_schedule(LockstepLoad, tick::make_deterministic)
            .init_resource::<Registry>()
            .init_resource::<StableIds>()
            .add_message::<SessionEvent>()
            .add_systems(PreUpdate, drive::<C>.in_set(LockstepSystems))
            .add_systems(AfterLast, disconnect::<C>.run_if(on_message::<AppExit>));
        app.world_mut().resource_mut::<MainScheduleOrder>().insert_after(Last, AfterLast);
    }
}

/// Any system of `Last` may write `AppExit`, and no frame follows that.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
struct AfterLast;

/// Where in `PreUpdate` the ticks run and the [`SessionEvent`]s are written.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
pub struct LockstepSystems;

/// An event of the session. On `Loading`, the plugin has loaded the match, and no tick has run.
#[derive(Message, Clone, Debug)]
pub struct SessionEvent(pub quickmarch::Event);

/// The session, whose methods it has. Insert it to host or join, and remove it to leave. It is absent during a tick.
#[derive(Resource)]
pub struct Lockstep<C: PlayerCommand>(Session<C>);

impl<C: PlayerCommand> Lockstep<C> {
    /// Takes a session from [`quickmarch::host`], [`quickmarch::join`] or the like.
    pub fn new(session: Session<C>) -> Self {
        Self(session)
    }
}

impl<C: PlayerCommand> std::ops::Deref for Lockstep<C> {
    type Target = Session<C>;

    fn deref(&self) -> &Session<C> {
        &self.0
    }
}

fn drive<C: PlayerCommand>(world: &mut World) {
    world.try_resource_scope(|world, mut lockstep: Mut<Lockstep<C>>| {
        let session = &mut lockstep.0;
        // Systems learn of a failure here or in `loaded` from `Event::Ended` or `Event::Aborted`.
        _ = session.advance(&mut WorldSimulation::<C, _>::new(&mut *world));
        for event in session.events() {
            if let quickmarch::Event::Loading(setup) = &event {
                let mut game = WorldSimulation::<C, _>::new(&mut *world);
                game.load(setup);
                _ = session.loaded(&game);
            }
            world.write_message(SessionEvent(event));
        }
    });
}

/// The others would take an exit without a goodbye for a crash, and wait.
fn disconnect<C: PlayerCommand>(world: &mut World) {
    if let Some(Lockstep(session)) = world.remove_resource::<Lockstep<C>>() {
        session.disconnect();
    }
}
