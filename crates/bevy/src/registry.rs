//! Which types are shared, and how to read and write each without knowing it.

use std::any::{Any, TypeId};
use std::sync::{Mutex, OnceLock, PoisonError};

use bevy_app::App;
use bevy_ecs::prelude::*;
use quickmarch::{Checksum, CodecError, Petition};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Tells an `App` what is shared. Any plugin may call these, in any order.
///
/// The `name` stands for the type in desync reports and in saves, so keep it when the type is renamed.
pub trait LockstepAppExt {
    /// Shares this component on every entity that has a [`StableId`](crate::StableId).
    ///
    /// # Panics
    ///
    /// If another component has this name, or this one has another.
    fn share_component<T>(&mut self, name: &'static str) -> &mut Self
    where
        T: Component + PartialEq + Serialize + DeserializeOwned;

    /// Shares this resource. It is removed before each match is loaded.
    ///
    /// # Panics
    ///
    /// If another resource has this name, or this one has another.
    fn share_resource<T>(&mut self, name: &'static str) -> &mut Self
    where
        T: Resource + PartialEq + Serialize + DeserializeOwned;

    /// Says who may pause, resume or change the speed. See [`quickmarch::Game::permits`].
    fn permit_requests(&mut self, permits: fn(&World, &Petition) -> bool) -> &mut Self;
}

impl LockstepAppExt for App {
    fn share_component<T>(&mut self, name: &'static str) -> &mut Self
    where
        T: Component + PartialEq + Serialize + DeserializeOwned,
    {
        Registry::edit(self).components.add(SharedType {
            name,
            id: TypeId::of::<T>(),
            decode: decode::<T>,
            get: |world, entity| Some(world.get::<T>(entity)?),
            insert: |world, entity, value| {
                if let Some(value) = unless_equal(value, world.get::<T>(entity)) {
                    world.entity_mut(entity).insert(value);
                }
            },
            remove: |world, entity| _ = world.entity_mut(entity).remove::<T>(),
        });
        self
    }

    fn share_resource<T>(&mut self, name: &'static str) -> &mut Self
    where
        T: Resource + PartialEq + Serialize + DeserializeOwned,
    {
        Registry::edit(self).resources.add(SharedType {
            name,
            id: TypeId::of::<T>(),
            decode: decode::<T>,
            get: |world, _| Some(world.get_resource::<T>()?),
            insert: |world, _, value| {
                if let Some(value) = unless_equal(value, world.get_resource::<T>()) {
                    world.insert_resource(value);
                }
            },
            remove: |world, _| _ = world.remove_resource::<T>(),
        });
        self
    }

    fn permit_requests(&mut self, permits: fn(&World, &Petition) -> bool) -> &mut Self {
        self.insert_resource(Permits(permits))
    }
}

#[derive(Resource)]
pub(crate) struct Permits(pub fn(&World, &Petition) -> bool);

/// A decoded component or resource.
pub(crate) trait Value: erased_serde::Serialize + Any {
    fn check_order(&self) -> Result<(), CodecError>;
}

impl<T: Serialize + Any> Value for T {
    fn check_order(&self) -> Result<(), CodecError> {
        Checksum::check_order(self)
    }
}

erased_serde::serialize_trait_object!(Value);

type Decoded = erased_serde::Result<Option<Box<dyn Value>>>;

fn decode<T: Serialize + DeserializeOwned + Any>(
    source: &mut dyn erased_serde::Deserializer,
) -> Decoded {
    Ok(erased_serde::deserialize::<Option<T>>(source)?.map(|value| Box::new(value) as _))
}

/// What is right already is left alone, so that `Changed` and observers see only what differs.
fn unless_equal<T: PartialEq + Any>(value: Box<dyn Value>, present: Option<&T>) -> Option<T> {
    let value = (value as Box<dyn Any>).downcast().expect("it was decoded as this type");
    Some(*value).filter(|value| Some(value) != present)
}

/// For a resource, the entity means nothing.
#[derive(Clone)]
pub(crate) struct SharedType {
    pub name: &'static str,
    id: TypeId,
    pub decode: fn(&mut dyn erased_serde::Deserializer) -> Decoded,
    pub get: fn(&World, Entity) -> Option<&dyn Value>,
    pub insert: fn(&mut World, Entity, Box<dyn Value>),
    pub remove: fn(&mut World, Entity),
}

impl PartialEq for SharedType {
    fn eq(&self, other: &Self) -> bool {
        (self.name, self.id) == (other.name, other.id)
    }
}

/// In the order of their names, so that the order of the plugins changes no checksum.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct SharedTypes {
    pub types: Vec<SharedType>,
    pub names: Vec<&'static str>,
}

impl SharedTypes {
    fn add(&mut self, new: SharedType) {
        match self.types.iter().find(|known| known.name == new.name || known.id == new.id) {
            Some(known) => assert!(
                *known == new,
                "cannot share {:?}: that name, or its type as {:?}, is shared already",
                new.name,
                known.name
            ),
            None => {
                let place = self.names.partition_point(|&name| name < new.name);
                self.names.insert(place, new.name);
                self.types.insert(place, new);
            }
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Schema {
    pub components: SharedTypes,
    pub resources: SharedTypes,
}

impl Schema {
    /// Serde and the thread that diagnoses a desync need it for good. Each distinct one is kept once.
    pub fn of(world: &World) -> &'static Self {
        static KEPT: Mutex<Vec<&'static Schema>> = Mutex::new(Vec::new());
        let Registry { schema, kept } = world.resource();
        kept.get_or_init(|| {
            let mut all = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(known) = all.iter().find(|known| **known == schema) {
                return known;
            }
            let new = Box::leak(Box::new(schema.clone()));
            all.push(new);
            new
        })
    }
}

#[derive(Resource, Default)]
pub(crate) struct Registry {
    schema: Schema,
    kept: OnceLock<&'static Schema>,
}

impl Registry {
    fn edit(app: &mut App) -> &mut Schema {
        let registry = app.world_mut().get_resource_or_init::<Self>().into_inner();
        registry.kept.take();
        &mut registry.schema
    }
}
