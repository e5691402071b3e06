//! Finds the field of a value that will not come back from its bytes, or whose bytes differ between
//! processes. It walks the value and writes nothing.

use std::any::type_name;
use std::fmt::Display;

use serde::ser::{self, Serialize, SerializeMap, Serializer};

use super::CodecError;
use super::path::{Path, Step};

const NO_LENGTH: &str = "it does not say how many fields or items it has, which `#[serde(flatten)]` \
                         causes; make the flattened part a field of its own";
const SKIPPED: &str = "`skip_serializing_if` leaves it out, and the encoding has no way to say so; \
                       remove that attribute";
const HASH_ORDER: &str = "a HashMap or HashSet has another order in every process, so the peers' \
                          checksums would differ; use a BTreeMap or BTreeSet";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lint {
    /// The bytes have to be read back.
    Readable,
    /// They also have to be the same on every peer.
    Comparable,
}

impl Lint {
    pub fn check(self, value: &(impl Serialize + ?Sized)) -> Result<(), CodecError> {
        value.serialize(self).map_err(|Finding(path, why)| CodecError::Encode(path.explain(why)))
    }

    fn check_order<C>(self, length: usize) -> Done {
        if self == Self::Comparable && length > 1 && has_random_order(type_name::<C>()) {
            return Err(Finding::new(HASH_ORDER));
        }
        Ok(())
    }

    fn parts(self, variant: Option<Name>) -> Result<Parts, Finding> {
        Ok(Parts { lint: self, variant, index: 0 })
    }
}

/// Whether the type is a hash table with the default hasher or another that is seeded at random.
fn has_random_order(type_name: &str) -> bool {
    let Some((name, parameters)) = type_name.split_once('<') else { return false };
    let keys_and_values = match name.rsplit("::").next() {
        Some("HashMap") => 2,
        Some("HashSet") => 1,
        _ => return false,
    };
    let mut depth = 0;
    let mut parameters = parameters.split(|c| {
        depth += i32::from("<([".contains(c)) - i32::from(">)]".contains(c));
        c == ',' && depth == 0
    });
    parameters.nth(keys_and_values).is_none_or(|hasher| hasher.contains("RandomState"))
}

#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub(crate) struct Finding(Path, String);

impl Finding {
    fn new(why: impl Display) -> Self {
        Self(Path::default(), why.to_string())
    }

    fn within(mut self, step: Option<Step>) -> Self {
        step.into_iter().for_each(|step| self.0.prepend(step));
        self
    }
}

impl ser::Error for Finding {
    fn custom<T: Display>(why: T) -> Self {
        Self::new(why)
    }
}

type Done = Result<(), Finding>;
type Name = &'static str;

pub(crate) struct Parts {
    lint: Lint,
    variant: Option<Name>,
    index: usize,
}

impl Parts {
    fn locate(&self, finding: Finding, step: Step) -> Finding {
        finding.within(Some(step)).within(self.variant.map(Step::Field))
    }

    fn part<T: Serialize + ?Sized>(&mut self, name: Option<Name>, value: &T) -> Done {
        let step = name.map_or(Step::Item(self.index), Step::Field);
        self.index += 1;
        value.serialize(self.lint).map_err(|finding| self.locate(finding, step))
    }
}

macro_rules! leaves {
    ($($method:ident($($argument:ty),*))*) => {$(
        fn $method(self, $(_: $argument),*) -> Done {
            Ok(())
        }
    )*};
}

impl Serializer for Lint {
    type Ok = ();
    type Error = Finding;
    type SerializeSeq = Parts;
    type SerializeTuple = Parts;
    type SerializeTupleStruct = Parts;
    type SerializeTupleVariant = Parts;
    type SerializeMap = Parts;
    type SerializeStruct = Parts;
    type SerializeStructVariant = Parts;

    leaves! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_f32(f32) serialize_f64(f64)
        serialize_none() serialize_unit() serialize_unit_struct(Name)
        serialize_unit_variant(Name, u32, Name)
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Done {
        value.serialize(self).map_err(|finding| finding.within(Some(Step::Field(variant))))
    }

    fn serialize_seq(self, length: Option<usize>) -> Result<Parts, Finding> {
        if length.is_none() {
            return Err(Finding::new(NO_LENGTH));
        }
        self.parts(None)
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Parts, Finding> {
        self.serialize_seq(length)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Done {
        let mut items = items.into_iter();
        let (least, most) = items.size_hint();
        self.check_order::<I>(least)?;
        let mut parts = self.serialize_seq(most.filter(|&most| most == least))?;
        items.try_for_each(|item| parts.part(None, &item))
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        entries: I,
    ) -> Done {
        let mut entries = entries.into_iter();
        let (least, most) = entries.size_hint();
        self.check_order::<I>(least)?;
        let mut parts = self.serialize_map(most.filter(|&most| most == least))?;
        entries.try_for_each(|(key, value)| parts.serialize_entry(&key, &value))
    }

    fn serialize_tuple(self, _: usize) -> Result<Parts, Finding> {
        self.parts(None)
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Parts, Finding> {
        self.parts(None)
    }

    fn serialize_struct(self, _: Name, _: usize) -> Result<Parts, Finding> {
        self.parts(None)
    }

    fn serialize_tuple_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<Parts, Finding> {
        self.parts(Some(variant))
    }

    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<Parts, Finding> {
        self.parts(Some(variant))
    }
}

macro_rules! compounds {
    ($($role:ident::$method:ident($($name:ident)?);)*) => {$(
        impl ser::$role for Parts {
            type Ok = ();
            type Error = Finding;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Done {
                self.part(None$(.or(Some($name)))?, value)
            }

            $(
                fn skip_field(&mut self, $name: Name) -> Done {
                    Err(self.locate(Finding::new(SKIPPED), Step::Field($name)))
                }
            )?

            fn end(self) -> Done {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element();
    SerializeTuple::serialize_element();
    SerializeTupleStruct::serialize_field();
    SerializeTupleVariant::serialize_field();
    SerializeStruct::serialize_field(name);
    SerializeStructVariant::serialize_field(name);
}

impl SerializeMap for Parts {
    type Ok = ();
    type Error = Finding;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        key.serialize(self.lint).map_err(|finding| self.locate(finding, Step::Item(self.index)))
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.part(None, value)
    }

    fn end(self) -> Done {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};
    use std::hash::{BuildHasherDefault, DefaultHasher};

    use super::*;

    #[test]
    fn only_a_table_with_a_random_hasher_and_two_entries_has_no_order() {
        let entries = [((1u8, 2u8), vec![(3u8, 4u8)]), ((2, 1), vec![])];
        let passes = |result: Result<(), CodecError>| result.is_ok();
        let seeded: HashMap<_, _, BuildHasherDefault<DefaultHasher>> =
            entries.clone().into_iter().collect();
        assert!(passes(Lint::Comparable.check(&seeded)));
        assert!(passes(Lint::Comparable.check(&HashSet::from([1]))));
        assert!(passes(Lint::Readable.check(&HashSet::from([1, 2]))));
        assert!(!passes(Lint::Comparable.check(&Box::new(HashSet::from([1, 2])))));
        assert!(!passes(Lint::Comparable.check(&Some(HashMap::from(entries)))));
    }
}
