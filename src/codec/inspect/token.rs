//! The format of a dump.
//!
//! A value is an optional [`Hint`], a [`Token`], and as many values as the token has children.
//! Each starts with a tag byte. Numbers are LEB128, and zigzagged first if they are signed.

/// The longest name that a dump holds, in bytes.
pub(super) const MAX_NAME_BYTES: usize = crate::limits::MAX_TEXT_BYTES;

pub(super) mod tag {
    pub const UNIT: u8 = 0;
    pub const FALSE: u8 = 1;
    pub const TRUE: u8 = 2;
    pub const NONE: u8 = 3;
    pub const SOME: u8 = 4;
    /// Then the bits, in little-endian order.
    pub const F32: u8 = 5;
    pub const F64: u8 = 6;
    /// Then the code point.
    pub const CHAR: u8 = 7;
    /// Then the length and the bytes.
    pub const STR: u8 = 8;
    pub const BYTES: u8 = 9;
    /// Then the number of items or entries.
    pub const SEQ: u8 = 10;
    pub const TUPLE: u8 = 11;
    pub const MAP: u8 = 12;
    pub const STRUCT: u8 = 13;
    /// Then the variant's index and the index of its name.
    pub const VARIANT: u8 = 14;
    /// Then the index of the name.
    pub const FIELD: u8 = 15;
    /// The ends of a range with one tag for each width. Then the number, or for `U8` its one byte.
    pub const U8: u8 = 16;
    pub const U128: u8 = 20;
    pub const I8: u8 = 21;
    pub const I128: u8 = 25;
    pub const HINT_ARRAY: u8 = 26;
    pub const HINT_RAW_BITS: u8 = 27;
    /// Then one byte, the number of fraction bits.
    pub const HINT_FRACTION: u8 = 28;
    /// From here up, a field with the index of its name in the tag itself.
    pub const SHORT_FIELD: u8 = 32;
}

/// One step through a value. Two values with the same tokens have the same encoding as state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Token<'a> {
    Unit,
    Bool(bool),
    Unsigned { bits: u8, value: u128 },
    Signed { bits: u8, value: i128 },
    F32(u32),
    F64(u64),
    Char(char),
    // Not checked as UTF-8, so that a token costs the same to read however long it is.
    Str(&'a [u8]),
    Bytes(&'a [u8]),
    None,
    Some,
    Seq(u32),
    Tuple(u32),
    Map(u32),
    // A map whose keys are fields.
    Struct(u32),
    Field(&'a str),
    Variant { index: u32, name: &'a str },
}

impl Token<'_> {
    /// How many values follow as parts of this one.
    pub fn children(self) -> u64 {
        match self {
            Self::Some | Self::Variant { .. } => 1,
            Self::Seq(items) | Self::Tuple(items) => items.into(),
            Self::Map(entries) | Self::Struct(entries) => 2 * u64::from(entries),
            _ => 0,
        }
    }
}

/// How to show the token that follows. It takes no part in any comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hint {
    /// The tuple is an array.
    Array,
    /// The integer is a fixed-point number whose scale is not known.
    RawBits,
    /// The integer is a fixed-point number with this many fraction bits.
    Fraction(u8),
}
