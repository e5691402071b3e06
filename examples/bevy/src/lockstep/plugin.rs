//! Drives a session from Bevy's frames.

use std::marker::PhantomData;

use bevy_app::{App, AppExit, Last, Plugin, PreUpdate};
use bevy_ecs::prelude::*;
use quickmarch::Session;

use super::{LockstepUpdate, Rules, SharedState, StableIds, WorldSimulation};

/// Adds [`LockstepUpdate`], and drives the [`Lockstep`] resource whenever there is one.
pub struct LockstepPlugin<R>(PhantomData<R>);

impl<R> Default for LockstepPlugin<R> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<R: Rules> Plugin for LockstepPlugin<R> {
    fn build(&self, app: &mut App) {
        // `add_schedule` would discard the systems of a plugin that was added before this one.
        app.edit_schedule(LockstepUpdate, LockstepUpdate::configure)
            .init_resource::<StableIds>()
            .add_message::<SessionEvent>()
            .add_systems(PreUpdate, drive::<R>.in_set(LockstepSystems))
            .add_systems(Last, close::<R>.run_if(on_message::<AppExit>));
    }
}

/// Where in `PreUpdate` the ticks run and the [`SessionEvent`]s are written.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
pub struct LockstepSystems;

/// An event of the session. On `Loading`, the plugin has loaded the match, and no tick has run.
#[derive(Message, Clone, Debug)]
pub struct SessionEvent(pub quickmarch::Event);

/// The session. Insert it to host or join, and remove it to leave. It is absent during a tick.
#[derive(Resource)]
pub struct Lockstep<R: Rules>(Session<R::Command>);

impl<R: Rules> Lockstep<R> {
    pub fn new(session: Session<R::Command>) -> Self {
        Self(session)
    }

    pub fn session(&mut self) -> &mut Session<R::Command> {
        &mut self.0
    }
}

fn drive<R: Rules>(world: &mut World) {
    world.try_resource_scope(|world, mut lockstep: Mut<Lockstep<R>>| {
        let session = lockstep.session();
        // Systems learn of a failure here or in `loaded` from `Event::Ended` or `Event::Aborted`.
        _ = session.advance(&mut WorldSimulation::<R, _>::new(&mut *world));
        for event in session.events() {
            if let quickmarch::Event::Loading(setup) = &event {
                SharedState::<R>::empty().write(world);
                R::load(world, setup);
                _ = session.loaded(&WorldSimulation::<R, _>::new(&mut *world));
            }
            world.write_message(SessionEvent(event));
        }
    });
}

/// The others would take an exit without a goodbye for a crash, and wait.
fn close<R: Rules>(world: &mut World) {
    if let Some(Lockstep(session)) = world.remove_resource::<Lockstep<R>>() {
        session.close();
    }
}
