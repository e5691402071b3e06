//! Writes a state into a slice.
//!
//! A checksum does that on every tick, so this is built for speed. Its error has no content, which
//! lets the compiler keep the position in a register. Left to choose, the compiler inlines these
//! methods in one build and not in the next, which then takes over twice as long.

use std::fmt;

use serde::Serialize;
use serde::ser::{self, Serializer};

/// The size of the value, unless it cannot be encoded. `out` is of use only if it is at least that
/// long.
pub fn write(value: &impl Serialize, out: &mut [u8]) -> Option<usize> {
    let mut writer = Writer { out, at: 0 };
    value.serialize(&mut writer).ok().map(|()| writer.at)
}

struct Writer<'a> {
    out: &'a mut [u8],
    at: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("the state cannot be encoded")]
struct Failed;

impl ser::Error for Failed {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

type Done = Result<(), Failed>;

impl Writer<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) -> Done {
        if let Some(room) = self.out.get_mut(self.at..).and_then(|rest| rest.get_mut(..bytes.len()))
        {
            room.copy_from_slice(bytes);
        }
        self.at += bytes.len();
        Ok(())
    }

    #[inline(always)]
    fn length(&mut self, length: Option<usize>) -> Result<&mut Self, Failed> {
        self.serialize_u64(length.ok_or(Failed)? as u64).map(|()| self)
    }

    #[inline(always)]
    fn variant(&mut self, index: u32) -> Result<&mut Self, Failed> {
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

impl Serializer for &mut Writer<'_> {
    type Ok = ();
    type Error = Failed;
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
    fn serialize_seq(self, length: Option<usize>) -> Result<Self, Failed> {
        self.length(length)
    }

    /// The items are written through a local writer, whose place need not be stored after each
    /// field.
    #[inline(always)]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Done {
        let mut items = items.into_iter();
        let (least, most) = items.size_hint();
        self.length(most.filter(|&most| most == least))?;
        let mut local = Writer { out: self.out, at: self.at };
        items.try_for_each(|item| item.serialize(&mut local))?;
        self.at = local.at;
        Ok(())
    }

    #[inline(always)]
    fn serialize_map(self, length: Option<usize>) -> Result<Self, Failed> {
        self.length(length)
    }

    #[inline(always)]
    fn serialize_tuple(self, _: usize) -> Result<Self, Failed> {
        Ok(self)
    }

    #[inline(always)]
    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, Failed> {
        Ok(self)
    }

    #[inline(always)]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Failed> {
        Ok(self)
    }

    #[inline(always)]
    fn serialize_tuple_variant(
        self,
        _: &str,
        index: u32,
        _: &str,
        _: usize,
    ) -> Result<Self, Failed> {
        self.variant(index)
    }

    #[inline(always)]
    fn serialize_struct_variant(
        self,
        _: &str,
        index: u32,
        _: &str,
        _: usize,
    ) -> Result<Self, Failed> {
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
        impl ser::$compound for &mut Writer<'_> {
            type Ok = ();
            type Error = Failed;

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
