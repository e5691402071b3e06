//! The shared part of a world as one serde value, and the way back.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use quickmarch::GameError;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use crate::registry::{Schema, SharedType, SharedTypes, Value};
use crate::{StableId, StableIds};

/// What peers checksum, send and compare. A desync is named by its path in this, such as
/// `entities[7].health.current`.
#[derive(Serialize)]
pub(crate) struct State<R, E> {
    pub next_id: u64,
    pub resources: R,
    pub entities: E,
}

pub(crate) type DecodedState = State<Values, BTreeMap<StableId, Values>>;

/// The state of the world, with nothing copied.
pub(crate) fn view(world: &World) -> impl Serialize {
    State {
        next_id: world.resource::<StableIds>().next,
        resources: View(&Schema::of(world).resources, world, Entity::PLACEHOLDER),
        entities: Entities(world),
    }
}

/// Checks each shared value as its own type, which [`view`] hides.
pub(crate) fn check_order(world: &World) -> Result<(), GameError> {
    let Schema { components, resources } = Schema::of(world);
    let entities = world.resource::<StableIds>().iter().map(|(_, entity)| (components, entity));
    for (shared, entity) in entities.chain([(resources, Entity::PLACEHOLDER)]) {
        for SharedType { name, get, .. } in &shared.types {
            let checked = get(world, entity).map_or(Ok(()), Value::check_order);
            checked.map_err(|error| format!("in the shared type {name:?}: {error}"))?;
        }
    }
    Ok(())
}

struct Entities<'w>(&'w World);

impl Serialize for Entities<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (world, types) = (self.0, &Schema::of(self.0).components);
        let entities = world.resource::<StableIds>().iter();
        serializer.collect_map(entities.map(|(id, entity)| (id, View(types, world, entity))))
    }
}

/// One entity's shared components, or the shared resources.
struct View<'w>(&'static SharedTypes, &'w World, Entity);

impl Serialize for View<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self(shared, world, entity) = self;
        serialize_fields(shared, shared.types.iter().map(|it| (it.get)(world, entity)), serializer)
    }
}

/// The same, decoded.
pub(crate) struct Values {
    pub shared: &'static SharedTypes,
    pub values: Vec<Option<Box<dyn Value>>>,
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_fields(self.shared, self.values.iter().map(Option::as_deref), serializer)
    }
}

fn serialize_fields<'a, S: Serializer>(
    shared: &SharedTypes,
    values: impl Iterator<Item = Option<&'a dyn Value>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut fields = serializer.serialize_struct("Shared", shared.names.len())?;
    for (name, value) in shared.names.iter().zip(values) {
        fields.serialize_field(name, &value)?;
    }
    fields.end()
}

impl Values {
    pub fn none(shared: &'static SharedTypes) -> Self {
        Self { shared, values: shared.types.iter().map(|_| None).collect() }
    }

    fn write(self, world: &mut World, entity: Entity) {
        let mut absent = Vec::new();
        for (shared, value) in self.shared.types.iter().zip(self.values) {
            match value {
                Some(value) => (shared.insert)(world, entity, value),
                None => absent.push(shared),
            }
        }
        // Removals come last, as an insertion brings its required components along.
        absent.into_iter().for_each(|shared| (shared.remove)(world, entity));
    }
}

impl DecodedState {
    pub fn empty(schema: &'static Schema) -> Self {
        Self { next_id: 0, resources: Values::none(&schema.resources), entities: BTreeMap::new() }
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
        self.resources.write(world, Entity::PLACEHOLDER);
        for (id, components) in self.entities {
            let survivor = world.resource::<StableIds>().entity(id);
            let entity = survivor.unwrap_or_else(|| world.spawn(id).id());
            components.write(world, entity);
        }
    }
}
