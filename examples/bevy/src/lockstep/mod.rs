//! Runs part of a Bevy `World` in lockstep.
//!
//! That part is *shared*: the entities with a [`StableId`], and the components and resources that
//! the game's [`Rules`] list. All else is *local*, and may differ between peers.

mod identity;
mod plugin;
mod simulation;
mod state;
mod tick;

use bevy_ecs::world::World;
use quickmarch::{MatchSetup, Petition};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use identity::{StableId, StableIds};
pub use plugin::{Lockstep, LockstepPlugin, LockstepSystems, SessionEvent};
pub use simulation::WorldSimulation;
pub use state::{SharedComponents, SharedResources, SharedState};
pub use tick::{CurrentTick, LockstepUpdate};

/// What the glue has to know of a game, besides its systems in [`LockstepUpdate`].
pub trait Rules: Send + Sync + 'static {
    /// What a player can order.
    type Command: Clone + Serialize + DeserializeOwned + Send + Sync;
    /// Made by [`shared_components!`](crate::shared_components).
    type Components: SharedComponents;
    /// Made by [`shared_resources!`](crate::shared_resources).
    type Resources: SharedResources;

    /// Builds the first state of a match. Whatever the last match shared is gone by now.
    fn load(world: &mut World, setup: &MatchSetup);

    /// See [`quickmarch::Game::permits`].
    fn permits(_world: &World, _petition: &Petition) -> bool {
        true
    }
}
