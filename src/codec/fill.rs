//! Writes a state into a slice, byte for byte as bincode's fixed-width encoding does.
//!
//! A checksum does that on every tick. bincode passes a large error up from every field, which keeps
//! the compiler from holding the place in a register, and takes twice as long. This gives up with no
//! reason, and leaves anything that it cannot do to bincode. Left to choose, the compiler inlines these
//! methods in one build and not in the next, which then takes over twice as long.

use std::fmt;

use serde::Serialize;
use serde::ser::{self, Serializer};

/// The number of bytes written, unless they do not fit or the value cannot be encoded.
pub fn fill(value: &impl Serialize, out: &mut [u8]) -> Option<usize> {
    let mut filler = Filler { out, at: 0 };
    value.serialize(&mut filler).ok().map(|()| filler.at)
}

struct Filler<'a> {
    out: &'a mut [u8],
    at: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("left to bincode")]
struct GaveUp;

impl ser::Error for GaveUp {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

type Done = Result<(), GaveUp>;

impl Filler<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) -> Done {
        let rest = self.out.get_mut(self.at..).ok_or(GaveUp)?;
        rest.get_mut(..bytes.len()).ok_or(GaveUp)?.copy_from_slice(bytes);
        self.at += bytes.len();
        Ok(())
    }

    #[inline(always)]
    fn length(&mut self, length: Option<usize>) -> Result<&mut Self, GaveUp> {
        self.serialize_u64(length.ok_or(GaveUp)? as u64).map(|()| self)
    }

    #[inline(always)]
    fn variant(&mut self, index: u32) -> Result<&mut Self, GaveUp> {
        self.serialize_u32(index).map(|()| self)
    }
}

macro_rules! numbers {
    ($($method:ident: $number:ty),*) => {$(
        #[inline(always)]
        fn $method(self, number: $number) -> Done {
            self.put(&number.to_le_bytes())
        }
    )*};
}

impl Serializer for &mut Filler<'_> {
    type Ok = ();
    type Error = GaveUp;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64);
    numbers!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64);
    numbers!(serialize_u128: u128, serialize_i128: i128, serialize_f32: f32, serialize_f64: f64);

    #[inline(always)]
    fn serialize_bool(self, value: bool) -> Done {
        self.serialize_u8(value.into())
    }

    fn serialize_char(self, value: char) -> Done {
        self.put(value.encode_utf8(&mut [0; 4]).as_bytes())
    }

    #[inline(always)]
    fn serialize_str(self, value: &str) -> Done {
        self.serialize_bytes(value.as_bytes())
    }

    #[inline(always)]
    fn serialize_bytes(self, value: &[u8]) -> Done {
        self.length(Some(value.len()))?.put(value)
    }

    #[inline(always)]
    fn serialize_none(self) -> Done {
        self.serialize_u8(0)
    }

    #[inline(always)]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.serialize_u8(1).and_then(|()| value.serialize(self))
    }

    #[inline(always)]
    fn serialize_unit(self) -> Done {
        Ok(())
    }

    #[inline(always)]
    fn serialize_unit_struct(self, _: &str) -> Done {
        Ok(())
    }

    #[inline(always)]
    fn serialize_unit_variant(self, _: &str, index: u32, _: &str) -> Done {
        self.serialize_u32(index)
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Done {
        value.serialize(self)
    }

    #[inline(always)]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        index: u32,
        _: &str,
        value: &T,
    ) -> Done {
        value.serialize(self.variant(index)?)
    }

    #[inline(always)]
    fn serialize_seq(self, length: Option<usize>) -> Result<Self, GaveUp> {
        self.length(length)
    }

    /// The items are written through a local filler, whose place need not be stored after each field.
    #[inline(always)]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Done {
        let mut items = items.into_iter();
        let (least, most) = items.size_hint();
        self.length(most.filter(|&most| most == least))?;
        let mut local = Filler { out: self.out, at: self.at };
        items.try_for_each(|item| item.serialize(&mut local))?;
        self.at = local.at;
        Ok(())
    }

    #[inline(always)]
    fn serialize_map(self, length: Option<usize>) -> Result<Self, GaveUp> {
        self.length(length)
    }

    #[inline(always)]
    fn serialize_tuple(self, _: usize) -> Result<Self, GaveUp> {
        Ok(self)
    }

    #[inline(always)]
    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, GaveUp> {
        Ok(self)
    }

    #[inline(always)]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, GaveUp> {
        Ok(self)
    }

    #[inline(always)]
    fn serialize_tuple_variant(
        self,
        _: &str,
        index: u32,
        _: &str,
        _: usize,
    ) -> Result<Self, GaveUp> {
        self.variant(index)
    }

    #[inline(always)]
    fn serialize_struct_variant(
        self,
        _: &str,
        index: u32,
        _: &str,
        _: usize,
    ) -> Result<Self, GaveUp> {
        self.variant(index)
    }

    #[inline(always)]
    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The parts of any compound follow each other with nothing between them.
macro_rules! compounds {
    ($($compound:ident { $($method:ident($($name:ty)?)),* })*) => {$(
        impl ser::$compound for &mut Filler<'_> {
            type Ok = ();
            type Error = GaveUp;

            $(
                #[inline(always)]
                fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? part: &T) -> Done {
                    part.serialize(&mut **self)
                }
            )*

            #[inline(always)]
            fn end(self) -> Done {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(&str) }
    SerializeStructVariant { serialize_field(&str) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::net::Ipv4Addr;

    use super::*;

    #[derive(Serialize)]
    struct Marker;
    #[derive(Serialize)]
    struct Wrapper(u8);
    #[derive(Serialize)]
    struct Pair(u8, i8);
    #[derive(Serialize)]
    struct Named {
        first: bool,
        second: char,
    }
    #[derive(Serialize)]
    enum Choice {
        Bare,
        One(u16),
        Two(u8, u8),
        Named { value: i16 },
    }

    #[test]
    fn every_kind_of_value_is_written_as_bincode_writes_it_or_not_at_all() {
        let numbers = (
            1u8,
            0x102u16,
            3u32,
            4u64,
            5u128 << 100,
            -1i8,
            -2i16,
            -3i32,
            -4i64,
            -5i128,
            1.5f32,
            -0.25f64,
            7usize,
        );
        let structs = ((), Marker, Wrapper(1), Pair(2, -3), Named { first: true, second: '🏹' });
        let choices =
            [Choice::Bare, Choice::One(1), Choice::Two(2, 3), Choice::Named { value: -4 }];
        let lists = (
            "é",
            serde_bytes::Bytes::new(b"ab"),
            vec![None, Some('a')],
            BTreeMap::from([(1u8, "x")]),
        );
        // An address is text only in a format for people.
        let value = (numbers, structs, choices, lists, Ipv4Addr::LOCALHOST, format_args!("{}", 12));
        let expected = bincode::serde::encode_to_vec(&value, bincode::config::legacy()).unwrap();
        let mut out = vec![0; expected.len()];
        assert_eq!((fill(&value, &mut out), &out), (Some(expected.len()), &expected));
        assert!((0..out.len()).all(|room| fill(&value, &mut out[..room]).is_none()));
    }
}
