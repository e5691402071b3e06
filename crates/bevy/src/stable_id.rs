//! Names for entities that mean the same on every peer, as `Entity` does not.

use std::collections::BTreeMap;

use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;
use serde::{Deserialize, Serialize};

/// Makes an entity shared. Commands and shared components refer to the entity by this.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[component(immutable, on_insert = register, on_discard = unregister)]
pub struct StableId(pub u64);

/// Hands out ids, and finds the entity that has one here. Hooks keep it up to date.
#[derive(Resource, Default)]
pub struct StableIds {
    pub(crate) next: u64,
    entities: BTreeMap<StableId, Entity>,
}

impl StableIds {
    /// The id for a new entity. The counter is shared, so call this only in a tick or while loading.
    pub fn allocate(&mut self) -> StableId {
        let id = StableId(self.next);
        self.next += 1;
        id
    }

    /// `None` if no entity has this id, which a command from the network may well name.
    pub fn entity(&self, id: StableId) -> Option<Entity> {
        self.entities.get(&id).copied()
    }

    /// All shared entities, in the same order on every peer.
    pub fn iter(&self) -> impl Iterator<Item = (StableId, Entity)> {
        self.entities.iter().map(|(&id, &entity)| (id, entity))
    }
}

fn register(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let id = id_of(&world, entity);
    let rival = world.resource_mut::<StableIds>().entities.insert(id, entity);
    assert!(rival.is_none(), "two entities have {id:?}");
}

fn unregister(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let id = id_of(&world, entity);
    world.resource_mut::<StableIds>().entities.remove(&id);
}

fn id_of(world: &World, entity: Entity) -> StableId {
    *world.get(entity).expect("both hooks run while the entity has its id")
}
