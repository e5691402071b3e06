//! The shared part of a world as one serde value, and the way back.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Rules, StableId, StableIds};

/// What peers checksum, send and compare. A desync is named by its path in this, such as
/// `entities[7].health.current`.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct SharedState<R: Rules> {
    next_id: u64,
    pub resources: R::Resources,
    pub entities: BTreeMap<StableId, R::Components>,
}

impl<R: Rules> SharedState<R> {
    pub fn empty() -> Self {
        Self { next_id: 0, resources: R::Resources::default(), entities: BTreeMap::new() }
    }

    pub fn read(world: &World) -> Self {
        let ids = world.resource::<StableIds>();
        let read = |(id, entity)| (id, R::Components::read(world.entity(entity)));
        let entities = ids.iter().map(read).collect();
        Self { next_id: ids.next, resources: R::Resources::read(world), entities }
    }

    /// Makes this the world's state. An entity that both have stays, with its local components.
    pub fn write(self, world: &mut World) {
        let present: Vec<_> = world.resource::<StableIds>().iter().collect();
        for (id, entity) in present {
            if !self.entities.contains_key(&id) {
                // It may have gone with its parent already.
                _ = world.try_despawn(entity);
            }
        }
        world.resource_mut::<StableIds>().next = self.next_id;
        self.resources.write(world);
        for (id, components) in self.entities {
            components.write(&mut match world.resource::<StableIds>().entity(id) {
                Some(survivor) => world.entity_mut(survivor),
                None => world.spawn(id),
            });
        }
    }
}

/// A copy of one entity's shared components.
pub trait SharedComponents: Serialize + DeserializeOwned {
    fn read(entity: EntityRef) -> Self;

    /// Leaves alone those that are right already, so that `Changed` and observers see no others.
    fn write(self, entity: &mut EntityWorldMut);
}

/// A copy of the shared resources. The default has none.
pub trait SharedResources: Default + Serialize + DeserializeOwned {
    fn read(world: &World) -> Self;

    fn write(self, world: &mut World);
}

/// Declares which components are shared, as a struct in which each becomes an `Option`. They need
/// `Clone`, `PartialEq` and serde. The names of the fields appear in desync reports.
#[macro_export]
macro_rules! shared_components {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($field:ident: $component:ty),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(serde::Serialize, serde::Deserialize)]
        $vis struct $name {
            $(pub $field: Option<$component>,)+
        }

        impl $crate::lockstep::SharedComponents for $name {
            fn read(entity: bevy_ecs::world::EntityRef) -> Self {
                Self { $($field: entity.get::<$component>().cloned(),)+ }
            }

            fn write(self, entity: &mut bevy_ecs::world::EntityWorldMut) {
                $(if let Some(value) = &self.$field && entity.get::<$component>() != Some(value) {
                    entity.insert(<$component>::clone(value));
                })+
                // Removals come last, as an insertion brings its required components along.
                $(if self.$field.is_none() {
                    entity.remove::<$component>();
                })+
            }
        }
    };
}

/// As [`shared_components!`], for resources.
#[macro_export]
macro_rules! shared_resources {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($field:ident: $resource:ty),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Default, serde::Serialize, serde::Deserialize)]
        $vis struct $name {
            $(pub $field: Option<$resource>,)+
        }

        impl $crate::lockstep::SharedResources for $name {
            fn read(world: &bevy_ecs::world::World) -> Self {
                Self { $($field: world.get_resource::<$resource>().cloned(),)+ }
            }

            fn write(self, world: &mut bevy_ecs::world::World) {
                $(match self.$field {
                    Some(value) if world.get_resource::<$resource>() == Some(&value) => {}
                    Some(value) => world.insert_resource(value),
                    None => _ = world.remove_resource::<$resource>(),
                })+
            }
        }
    };
}
