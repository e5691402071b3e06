//! Reads a state back.

use serde::de::value::Error;
use serde::de::{self, DeserializeSeed, Deserializer, Error as _, IntoDeserializer, Visitor};

use crate::codec::{CUT_SHORT, NOT_SELF_DESCRIBING};

pub(super) struct Reader<'de>(pub &'de [u8]);

impl<'de> Reader<'de> {
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (&bytes, rest) = self.0.split_first_chunk().ok_or_else(|| Error::custom(CUT_SHORT))?;
        self.0 = rest;
        Ok(bytes)
    }

    fn flag(&mut self) -> Result<bool, Error> {
        match self.array()? {
            [byte @ 2..=255] => Err(Error::custom(format_args!("{byte} is neither 0 nor 1"))),
            [byte] => Ok(byte == 1),
        }
    }

    fn length(&mut self) -> Result<usize, Error> {
        u64::from_le_bytes(self.array()?).try_into().map_err(Error::custom)
    }

    fn bytes(&mut self) -> Result<&'de [u8], Error> {
        let length = self.length()?;
        self.0.split_off(..length).ok_or_else(|| Error::custom(CUT_SHORT))
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident $number:ty;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(<$number>::from_le_bytes(self.array()?))
        }
    )*};
}

/// Each line is a method: its arguments before the visitor, and its body.
macro_rules! methods {
    ($self:ident, $visitor:ident; $($method:ident($($name:tt: $type:ty),*) => $body:expr;)*) => {$(
        fn $method<V: Visitor<'de>>($self, $($name: $type,)* $visitor: V) -> Result<V::Value, Error> {
            $body
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    numbers! {
        deserialize_u8 visit_u8 u8; deserialize_u16 visit_u16 u16; deserialize_u32 visit_u32 u32;
        deserialize_i8 visit_i8 i8; deserialize_i16 visit_i16 i16; deserialize_i32 visit_i32 i32;
        deserialize_u64 visit_u64 u64; deserialize_u128 visit_u128 u128; deserialize_f32 visit_f32 f32;
        deserialize_i64 visit_i64 i64; deserialize_i128 visit_i128 i128; deserialize_f64 visit_f64 f64;
    }

    methods! { self, visitor;
        deserialize_bool() => visitor.visit_bool(self.flag()?);
        deserialize_bytes() => visitor.visit_borrowed_bytes(self.bytes()?);
        deserialize_byte_buf() => self.deserialize_bytes(visitor);
        deserialize_str() => visitor.visit_borrowed_str(str::from_utf8(self.bytes()?).map_err(Error::custom)?);
        deserialize_string() => self.deserialize_str(visitor);
        deserialize_option() => if self.flag()? { visitor.visit_some(self) } else { visitor.visit_none() };
        deserialize_unit() => visitor.visit_unit();
        deserialize_unit_struct(_: &str) => visitor.visit_unit();
        deserialize_newtype_struct(_: &str) => visitor.visit_newtype_struct(self);
        deserialize_seq() => visitor.visit_seq(Items { left: self.length()?, reader: self });
        deserialize_map() => visitor.visit_map(Items { left: self.length()?, reader: self });
        deserialize_tuple(left: usize) => visitor.visit_seq(Items { left, reader: self });
        deserialize_tuple_struct(_: &str, length: usize) => self.deserialize_tuple(length, visitor);
        deserialize_struct(_: &str, fields: Names) => self.deserialize_tuple(fields.len(), visitor);
        deserialize_enum(_: &str, _: Names) => visitor.visit_enum(self);
        deserialize_identifier() => self.deserialize_any(visitor);
        deserialize_ignored_any() => self.deserialize_any(visitor);
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let first = self.0[..self.0.len().min(4)].utf8_chunks().next();
        let char = first.and_then(|chunk| chunk.valid().chars().next());
        let char = char.ok_or_else(|| Error::custom("they hold no character"))?;
        self.0 = &self.0[char.len_utf8()..];
        visitor.visit_char(char)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom(NOT_SELF_DESCRIBING))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The items of a sequence, the fields of a struct, or the entries of a map.
struct Items<'a, 'de> {
    reader: &'a mut Reader<'de>,
    left: usize,
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(&mut *self.reader).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.reader)
    }
}

impl<'de> de::EnumAccess<'de> for &mut Reader<'de> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(u32::from_le_bytes(self.array()?).into_deserializer())?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Reader<'de> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    methods! { self, visitor;
        tuple_variant(length: usize) => self.deserialize_tuple(length, visitor);
        struct_variant(fields: Names) => self.deserialize_tuple(fields.len(), visitor);
    }
}
