//! Decodes a state whose types only the registry knows: by position from a snapshot, and by name from a save.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::StableId;
use crate::registry::{Schema, SharedType, SharedTypes, Value};
use crate::state::{DecodedState, Values};

fn next<'de, A: SeqAccess<'de>, S: DeserializeSeed<'de>>(
    fields: &mut A,
    seed: S,
) -> Result<S::Value, A::Error> {
    fields.next_element_seed(seed)?.ok_or_else(|| A::Error::custom("a field is missing"))
}

impl<'de> DeserializeSeed<'de> for &'static Schema {
    type Value = DecodedState;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<DecodedState, D::Error> {
        source.deserialize_struct("State", &["next_id", "resources", "entities"], self)
    }
}

impl<'de> Visitor<'de> for &'static Schema {
    type Value = DecodedState;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the shared part of a world")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<DecodedState, A::Error> {
        Ok(DecodedState {
            next_id: next(&mut fields, std::marker::PhantomData)?,
            resources: next(&mut fields, &self.resources)?,
            entities: next(&mut fields, Entities(&self.components))?,
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<DecodedState, A::Error> {
        let mut state = DecodedState::empty(self);
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "next_id" => state.next_id = fields.next_value()?,
                "resources" => state.resources = fields.next_value_seed(&self.resources)?,
                "entities" => {
                    state.entities = fields.next_value_seed(Entities(&self.components))?
                }
                _ => return Err(A::Error::custom(format_args!("{name:?} is no part of a world"))),
            }
        }
        Ok(state)
    }
}

struct Entities(&'static SharedTypes);

impl<'de> DeserializeSeed<'de> for Entities {
    type Value = BTreeMap<StableId, Values>;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Self::Value, D::Error> {
        source.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Entities {
    type Value = BTreeMap<StableId, Values>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("entities by their ids")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entities: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| {
            entities.next_entry_seed(std::marker::PhantomData, self.0).transpose()
        })
        .collect()
    }
}

impl<'de> DeserializeSeed<'de> for &'static SharedTypes {
    type Value = Values;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Values, D::Error> {
        source.deserialize_struct("Shared", &self.names, self)
    }
}

impl<'de> Visitor<'de> for &'static SharedTypes {
    type Value = Values;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("shared components or resources")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Values, A::Error> {
        let values = self.types.iter().map(|shared| next(&mut fields, shared));
        Ok(Values { shared: self, values: values.collect::<Result<_, _>>()? })
    }

    /// As in any serde struct, a type that is new is absent, and one that is no longer shared is skipped.
    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Values, A::Error> {
        let mut found = Values::none(self);
        while let Some(name) = fields.next_key::<String>()? {
            match self.names.binary_search(&name.as_str()) {
                Ok(index) => found.values[index] = fields.next_value_seed(&self.types[index])?,
                Err(_) => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        Ok(found)
    }
}

impl<'de> DeserializeSeed<'de> for &SharedType {
    type Value = Option<Box<dyn Value>>;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Self::Value, D::Error> {
        (self.decode)(&mut <dyn erased_serde::Deserializer>::erase(source))
            .map_err(D::Error::custom)
    }
}
