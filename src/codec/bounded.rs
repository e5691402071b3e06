//! Bounds the depth, time and memory of decoding a type that the game chose.
//!
//! A limit on bytes is not enough. A recursive type overflows the stack on a short input, and a
//! list of zero-sized items loops for as long as its length says. [`Bounded`] stands between
//! serde's deserializer and each visitor, at every level, and counts both. It also notes the
//! fields through which an error passes, which bincode does not.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::path::{Path, Step};
use crate::limits::MAX_NESTING;

/// Honest values have a few wrappers and unit fields for each byte, and never this many.
const VALUES_PER_BYTE: usize = 32;
const VALUES_FOR_FREE: usize = 4096;
/// Collections reserve room for at most this many items before the items have been read.
const TRUSTED_LENGTH: usize = 256;

pub(super) struct Budget {
    depth: Cell<usize>,
    values: Cell<usize>,
    failed_at: RefCell<Path>,
}

impl Budget {
    pub fn for_input(bytes: usize) -> Self {
        let values = bytes.saturating_mul(VALUES_PER_BYTE).saturating_add(VALUES_FOR_FREE);
        Self { depth: Cell::new(0), values: Cell::new(values), failed_at: RefCell::default() }
    }

    /// Adds to the words of an error the field in which it arose.
    pub fn locate(&self, problem: String) -> String {
        self.failed_at.borrow().explain(problem)
    }

    pub fn seed<T>(&self) -> Bounded<'_, PhantomData<T>> {
        self.wrap(PhantomData)
    }

    pub fn wrap<T>(&self, inner: T) -> Bounded<'_, T> {
        Bounded { inner, budget: self, fields: &[], index: 0 }
    }

    fn descend<T, E: Error>(&self, decode: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let depth = self.depth.get();
        if depth == MAX_NESTING {
            return Err(E::custom(format_args!("it is nested over {MAX_NESTING} levels deep")));
        }
        self.depth.set(depth + 1);
        let result = decode();
        self.depth.set(depth);
        result
    }
}

/// Any of serde's decoding roles, with a budget that it passes on to whatever it calls.
pub(super) struct Bounded<'b, T> {
    inner: T,
    budget: &'b Budget,
    /// The names of a struct's fields, and how many of its parts or of a sequence's have been read.
    fields: Names,
    index: usize,
}

impl<T> Bounded<'_, T> {
    fn naming(self, fields: Names) -> Self {
        Self { fields, ..self }
    }

    #[cold]
    fn note_failure(&self) {
        let step =
            self.fields.get(self.index).map_or(Step::Item(self.index), |name| Step::Field(name));
        self.budget.failed_at.borrow_mut().prepend(step);
    }
}

impl<'de, T: DeserializeSeed<'de>> DeserializeSeed<'de> for Bounded<'_, T> {
    type Value = T::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T::Value, D::Error> {
        let Some(left) = self.budget.values.get().checked_sub(1) else {
            return Err(D::Error::custom("it claims more items than its size allows"));
        };
        self.budget.values.set(left);
        self.inner.deserialize(self.budget.wrap(deserializer))
    }
}

macro_rules! forward_leaves {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
            self.inner.$method(visitor)
        }
    )*};
}

macro_rules! forward_containers {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(
            self,
            $($argument: $type,)*
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            self.inner.$method($($argument,)* self.budget.wrap(visitor))
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Bounded<'_, D> {
    type Error = D::Error;

    forward_leaves! {
        deserialize_any deserialize_ignored_any deserialize_identifier deserialize_unit
        deserialize_bool deserialize_char deserialize_str deserialize_bytes
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_f32 deserialize_f64
    }

    forward_containers! {
        deserialize_option()
        deserialize_seq()
        deserialize_map()
        deserialize_tuple(len: usize)
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple_struct(name: &'static str, len: usize)
        deserialize_enum(name: &'static str, variants: Names)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_struct(name, fields, self.budget.wrap(visitor).naming(fields))
    }

    // The owned forms allocate the claimed length before they read. The borrowed forms check it
    // against the input first, and a visitor of owned values takes either.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_str(visitor)
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_bytes(visitor)
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! visit_nested {
    ($($method:ident($role:ident))*) => {$(
        fn $method<A: $role<'de>>(self, access: A) -> Result<Self::Value, A::Error> {
            self.budget.descend(|| self.inner.$method(self.budget.wrap(access).naming(self.fields)))
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Bounded<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    fn visit_unit<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_unit()
    }

    visit_nested! {
        visit_some(Deserializer)
        visit_newtype_struct(Deserializer)
        visit_seq(SeqAccess)
        visit_map(MapAccess)
        visit_enum(EnumAccess)
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Bounded<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let element = self.inner.next_element_seed(self.budget.wrap(seed));
        element.inspect(|_| self.index += 1).inspect_err(|_| self.note_failure())
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint().map(|claimed| claimed.min(TRUSTED_LENGTH))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Bounded<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(self.budget.wrap(seed))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        let value = self.inner.next_value_seed(self.budget.wrap(seed));
        value.inspect(|_| self.index += 1).inspect_err(|_| self.note_failure())
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint().map(|claimed| claimed.min(TRUSTED_LENGTH))
    }
}

impl<'b, 'de, A: EnumAccess<'de>> EnumAccess<'de> for Bounded<'b, A> {
    type Error = A::Error;
    type Variant = Bounded<'b, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (tag, variant) = self.inner.variant_seed(seed)?;
        Ok((tag, self.budget.wrap(variant)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Bounded<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.newtype_variant_seed(self.budget.wrap(seed))
    }

    forward_containers! { tuple_variant(len: usize) }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        self.inner.struct_variant(fields, self.budget.wrap(visitor).naming(fields))
    }
}
