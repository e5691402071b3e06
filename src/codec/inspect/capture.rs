//! The serde serializer that writes a dump.

use std::any::type_name;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use serde::de::value::Error as Failure;
use serde::ser::{self, Error as _, Serialize, Serializer};

use super::token::tag;
use super::{Dump, field, scale};
use crate::codec::CodecError;
use crate::limits::MAX_NESTING;
use crate::text::Text;

pub(super) fn capture(value: &impl Serialize) -> Result<Dump, CodecError> {
    let mut writer = Writer::default();
    writer.value(value).map_err(|why| CodecError::Encode(why.to_string()))?;
    Ok(Dump { names: writer.names, tokens: writer.tokens })
}

type Done = Result<(), Failure>;

/// Keyed by where a static string lies, which is much quicker than by what it says.
type ByAddress<V> = HashMap<(usize, usize), V, BuildHasherDefault<AddressHasher>>;

fn address(text: &'static str) -> (usize, usize) {
    (text.as_ptr().addr(), text.len())
}

#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_usize(byte.into()));
    }

    fn write_usize(&mut self, word: usize) {
        self.0 = (self.0 ^ word as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
struct Writer {
    tokens: Vec<u8>,
    names: String,
    name_by_text: HashMap<Box<str>, usize>,
    name_by_address: ByAddress<usize>,
    fraction_bits: ByAddress<Option<u8>>,
    /// The Rust type of the value that is being written.
    type_name: &'static str,
    /// That value is the `bits` of a fixed-point number, and `type_name` is the number's.
    in_fixed: bool,
    /// That value is the string of a [`Field`](super::Field).
    in_field: bool,
    depth: usize,
}

impl Writer {
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        (self.type_name, self.in_fixed) = (type_name::<T>(), false);
        value.serialize(self)
    }

    fn number(&mut self, mut number: u128) {
        while number >= 0x80 {
            self.tokens.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.tokens.push(number as u8);
    }

    fn leaf(&mut self, tag: u8, bytes: &[u8]) -> Done {
        self.tokens.push(tag);
        self.tokens.extend_from_slice(bytes);
        Ok(())
    }

    fn blob(&mut self, tag: u8, bytes: &[u8]) -> Done {
        self.tokens.push(tag);
        self.number(bytes.len() as u128);
        self.tokens.extend_from_slice(bytes);
        Ok(())
    }

    fn integer(&mut self, tag: u8, number: u128) -> Done {
        // With its `serde-str` feature, `fixed` writes a bare integer, so any long name may be one.
        let name = self.type_name;
        let fraction = (name.len() > "&u128".len()).then(|| {
            *self.fraction_bits.entry(address(name)).or_insert_with(|| scale::fraction_bits(name))
        });
        match fraction.flatten() {
            Some(bits) => self.tokens.extend([tag::HINT_FRACTION, bits]),
            None if self.in_fixed => self.tokens.push(tag::HINT_RAW_BITS),
            None => {}
        }
        self.tokens.push(tag);
        match tag {
            tag::U8 => self.tokens.push(number as u8),
            _ => self.number(number),
        }
        Ok(())
    }

    fn intern(&mut self, name: &'static str) -> usize {
        if let Some(&index) = self.name_by_address.get(&address(name)) {
            return index;
        }
        let index = self.intern_text(name);
        self.name_by_address.insert(address(name), index);
        index
    }

    fn intern_text(&mut self, name: &str) -> usize {
        if let Some(&index) = self.name_by_text.get(name) {
            return index;
        }
        let index = self.name_by_text.len();
        self.name_by_text.insert(name.into(), index);
        self.names.extend([Text::from(name).as_str(), "\0"]);
        index
    }

    fn field(&mut self, index: usize) {
        match u8::try_from(index + usize::from(tag::SHORT_FIELD)) {
            Ok(short) => self.tokens.push(short),
            Err(_) => {
                self.tokens.push(tag::FIELD);
                self.number(index as u128);
            }
        }
    }

    /// Writes a token that has children, and returns the depth to go back to after them.
    fn descend(&mut self, tag: u8) -> Result<usize, Failure> {
        if self.depth == MAX_NESTING {
            return Err(Failure::custom(format!("it is nested over {MAX_NESTING} levels deep")));
        }
        self.tokens.push(tag);
        self.depth += 1;
        Ok(self.depth - 1)
    }

    fn variant(&mut self, index: u32, name: &'static str) -> Result<usize, Failure> {
        let outer = self.descend(tag::VARIANT)?;
        let name = self.intern(name);
        self.number(index.into());
        self.number(name as u128);
        Ok(outer)
    }

    fn only_child<T: Serialize + ?Sized>(&mut self, outer: usize, child: &T) -> Done {
        self.value(child).map(|()| self.depth = outer)
    }

    fn open(&mut self, tag: u8, claimed: Option<usize>) -> Result<Compound<'_>, Failure> {
        let outer = self.descend(tag)?;
        let start = self.tokens.len();
        self.number(claimed.unwrap_or(0) as u128);
        let count = Count::Written {
            at: start..self.tokens.len(),
            claimed: claimed.unwrap_or(0),
            is_hashed: claimed.is_some() && matches!(tag, tag::SEQ | tag::MAP),
        };
        Ok(Compound { writer: self, outer, count, items: 0, values: 0 })
    }
}

enum Count {
    Written { at: std::ops::Range<usize>, claimed: usize, is_hashed: bool },
    // A fixed-point number, whose one field stands in its place.
    Fixed,
}

struct Compound<'a> {
    writer: &'a mut Writer,
    outer: usize,
    count: Count,
    /// Items, or keys.
    items: usize,
    /// Items, or the values of keys.
    values: usize,
}

impl Compound<'_> {
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.items += 1;
        self.values += 1;
        self.writer.value(value)
    }

    fn named<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Done {
        if let Count::Fixed = self.count {
            self.items += 1;
            self.values += 1;
            self.writer.in_fixed = true;
            return value.serialize(&mut *self.writer);
        }
        let index = self.writer.intern(name);
        self.writer.field(index);
        self.item(value)
    }

    fn close(self) -> Done {
        let Self { writer, outer, count, items, values } = self;
        writer.depth = outer;
        let claimed = match count {
            Count::Fixed => 1,
            Count::Written { at, claimed, is_hashed: false } if claimed != items => {
                let end = writer.tokens.len();
                writer.number(items as u128);
                let actual = writer.tokens.split_off(end);
                writer.tokens.splice(at, actual);
                items
            }
            Count::Written { claimed, .. } => claimed,
        };
        if (items, values) != (claimed, claimed) {
            return Err(Failure::custom(format!(
                "a collection claims {claimed} items and has {values}"
            )));
        }
        Ok(())
    }
}

macro_rules! integers {
    ($($step:literal: $unsigned:ident($u:ty), $signed:ident($i:ty);)*) => {$(
        fn $unsigned(self, value: $u) -> Done {
            self.integer(tag::U8 + $step, value.into())
        }

        fn $signed(self, value: $i) -> Done {
            let value = i128::from(value);
            self.integer(tag::I8 + $step, ((value << 1) ^ (value >> 127)).cast_unsigned())
        }
    )*};
}

type Name = &'static str;
type Opened<'a> = Result<Compound<'a>, Failure>;

impl<'a> Serializer for &'a mut Writer {
    type Ok = ();
    type Error = Failure;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    // As for the checksum, so that types with two forms show the one that is hashed.
    fn is_human_readable(&self) -> bool {
        false
    }

    integers! {
        0: serialize_u8(u8), serialize_i8(i8);
        1: serialize_u16(u16), serialize_i16(i16);
        2: serialize_u32(u32), serialize_i32(i32);
        3: serialize_u64(u64), serialize_i64(i64);
        4: serialize_u128(u128), serialize_i128(i128);
    }

    fn serialize_bool(self, value: bool) -> Done {
        self.leaf(if value { tag::TRUE } else { tag::FALSE }, &[])
    }

    fn serialize_f32(self, value: f32) -> Done {
        self.leaf(tag::F32, &value.to_le_bytes())
    }

    fn serialize_f64(self, value: f64) -> Done {
        self.leaf(tag::F64, &value.to_le_bytes())
    }

    fn serialize_char(self, value: char) -> Done {
        self.tokens.push(tag::CHAR);
        self.number(value.into());
        Ok(())
    }

    fn serialize_str(self, value: &str) -> Done {
        if std::mem::take(&mut self.in_field) {
            let index = self.intern_text(value);
            self.field(index);
            return Ok(());
        }
        self.blob(tag::STR, value.as_bytes())
    }

    fn serialize_bytes(self, value: &[u8]) -> Done {
        self.blob(tag::BYTES, value)
    }

    fn serialize_none(self) -> Done {
        self.leaf(tag::NONE, &[])
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        let outer = self.descend(tag::SOME)?;
        self.only_child(outer, value)
    }

    fn serialize_unit(self) -> Done {
        self.leaf(tag::UNIT, &[])
    }

    fn serialize_unit_struct(self, _: Name) -> Done {
        self.serialize_unit()
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Done {
        self.in_field = name == field::MARKER;
        self.value(value)
    }

    fn serialize_unit_variant(self, of: Name, index: u32, name: Name) -> Done {
        self.serialize_newtype_variant(of, index, name, &())
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        index: u32,
        name: Name,
        value: &T,
    ) -> Done {
        let outer = self.variant(index, name)?;
        self.only_child(outer, value)
    }

    fn serialize_seq(self, len: Option<usize>) -> Opened<'a> {
        self.open(tag::SEQ, len)
    }

    fn serialize_tuple(self, len: usize) -> Opened<'a> {
        // Serde writes arrays as tuples.
        if !self.type_name.trim_start_matches('&').starts_with('(') {
            self.tokens.push(tag::HINT_ARRAY);
        }
        self.open(tag::TUPLE, Some(len))
    }

    fn serialize_tuple_struct(self, _: Name, len: usize) -> Opened<'a> {
        self.open(tag::TUPLE, Some(len))
    }

    fn serialize_tuple_variant(self, _: Name, index: u32, name: Name, len: usize) -> Opened<'a> {
        let outer = self.variant(index, name)?;
        Ok(Compound { outer, ..self.open(tag::TUPLE, Some(len))? })
    }

    fn serialize_map(self, len: Option<usize>) -> Opened<'a> {
        self.open(tag::MAP, len)
    }

    fn serialize_struct(self, name: Name, len: usize) -> Opened<'a> {
        // Serde's name decides this, and not the compiler's, so every build writes the same tokens.
        if len == 1 && scale::is_fixed(name) {
            let outer = self.depth;
            return Ok(Compound { writer: self, outer, count: Count::Fixed, items: 0, values: 0 });
        }
        self.open(tag::STRUCT, Some(len))
    }

    fn serialize_struct_variant(self, _: Name, index: u32, name: Name, len: usize) -> Opened<'a> {
        let outer = self.variant(index, name)?;
        Ok(Compound { outer, ..self.open(tag::STRUCT, Some(len))? })
    }
}

macro_rules! compounds {
    ($($role:ident::$method:ident($($name:ident)?) => $write:ident;)*) => {$(
        impl ser::$role for Compound<'_> {
            type Ok = ();
            type Error = Failure;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Done {
                self.$write($($name,)? value)
            }

            fn end(self) -> Done {
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element() => item;
    SerializeTuple::serialize_element() => item;
    SerializeTupleStruct::serialize_field() => item;
    SerializeTupleVariant::serialize_field() => item;
    SerializeStruct::serialize_field(name) => named;
    SerializeStructVariant::serialize_field(name) => named;
}

impl ser::SerializeMap for Compound<'_> {
    type Ok = ();
    type Error = Failure;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        self.items += 1;
        self.writer.value(key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.values += 1;
        self.writer.value(value)
    }

    fn end(self) -> Done {
        self.close()
    }
}
