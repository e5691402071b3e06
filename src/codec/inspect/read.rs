//! Checks a dump that may have come from anywhere, and walks one that passed.

use std::cmp::Ordering;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Dump;
use super::token::{Hint, MAX_NAME_BYTES, Token, tag};
use crate::codec::CodecError;
use crate::limits::MAX_NESTING;

/// A dump that is exactly one whole value, nested at most [`MAX_NESTING`] deep.
pub(super) struct Checked<'a> {
    dump: &'a Dump,
    /// Where each name starts, and where the next would.
    name_starts: Vec<u32>,
}

impl<'a> Checked<'a> {
    pub fn new(dump: &'a Dump) -> Result<Self, CodecError> {
        Self::check(dump).ok_or_else(|| CodecError::Decode("the state dump is damaged".into()))
    }

    fn check(dump: &'a Dump) -> Option<Self> {
        u32::try_from(dump.size()).ok()?;
        let mut name_starts = Vec::with_capacity(dump.names.matches('\0').count() + 1);
        name_starts.push(0);
        name_starts.extend(dump.names.match_indices('\0').map(|(end, _)| end as u32 + 1));
        let checked = Self { dump, name_starts };
        let mut cursor = checked.root();
        cursor.check(0)?;
        (cursor.at == dump.tokens.len()).then_some(checked)
    }

    pub fn root(&self) -> Cursor<'_> {
        Cursor { source: self, at: 0 }
    }

    fn name(&self, index: usize) -> Option<&'a str> {
        let &[start, next] = self.name_starts.get(index..)?.first_chunk()?;
        // A long name could be used by every byte of the dump, and be compared each time.
        let name = self.dump.names.get(start as usize..next as usize - 1)?;
        (name.len() <= MAX_NAME_BYTES).then_some(name)
    }
}

/// The place in a checked dump where a value starts.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    source: &'a Checked<'a>,
    at: usize,
}

impl<'a> Cursor<'a> {
    /// This place in four bytes, for [`back_to`](Self::back_to).
    pub fn mark(self) -> u32 {
        self.at as u32
    }

    pub fn back_to(self, mark: u32) -> Self {
        Self { at: mark as usize, ..self }
    }

    pub fn hint(mut self) -> Option<Hint> {
        match self.byte()? {
            tag::HINT_ARRAY => Some(Hint::Array),
            tag::HINT_RAW_BITS => Some(Hint::RawBits),
            tag::HINT_FRACTION => self.byte().map(Hint::Fraction),
            _ => None,
        }
    }

    /// Reads the value's token, and moves to its first child or else to the next value.
    pub fn token(&mut self) -> Token<'a> {
        self.try_token().expect("the check read a token at the start of every value")
    }

    /// The place after this value.
    pub fn skipped(mut self) -> Self {
        let mut pending = 1;
        while pending > 0 {
            pending = pending - 1 + self.token().children();
        }
        self
    }

    /// Orders two values. If they are equal, both cursors have moved past them.
    pub fn compare(&mut self, other: &mut Self) -> Ordering {
        let (mut ours, mut theirs) = (*self, *other);
        let mut pending = 1;
        while pending > 0 {
            let token = ours.token();
            match token.cmp(&theirs.token()) {
                Ordering::Equal => pending = pending - 1 + token.children(),
                unequal => return unequal,
            }
        }
        (*self, *other) = (ours, theirs);
        Ordering::Equal
    }

    /// Moves past the value, and hashes it with no regard for the order in maps and sequences.
    pub fn fingerprint(&mut self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.feed(&mut hasher);
        hasher.finish()
    }

    fn feed(&mut self, hasher: &mut DefaultHasher) {
        let token = self.token();
        token.hash(hasher);
        match token {
            Token::Seq(items) => hasher.write_u64(self.fingerprint_unordered(items, 1)),
            Token::Map(entries) => hasher.write_u64(self.fingerprint_unordered(entries, 2)),
            _ => (0..token.children()).for_each(|_| self.feed(hasher)),
        }
    }

    /// Moves past `groups` runs of `values` values each, and hashes them in any order.
    pub fn fingerprint_unordered(&mut self, groups: u32, values: u32) -> u64 {
        (0..groups).fold(0, |sum, _| {
            let mut hasher = DefaultHasher::new();
            (0..values).for_each(|_| self.feed(&mut hasher));
            sum.wrapping_add(hasher.finish())
        })
    }

    /// Every value takes a byte, so a forged count fails as soon as the bytes run out.
    fn check(&mut self, depth: usize) -> Option<()> {
        let children = self.try_token()?.children();
        if children > 0 && depth == MAX_NESTING {
            return None;
        }
        (0..children).try_for_each(|_| self.check(depth + 1))
    }

    fn try_token(&mut self) -> Option<Token<'a>> {
        self.at += match self.hint() {
            None => 0,
            Some(Hint::Array | Hint::RawBits) => 1,
            Some(Hint::Fraction(_)) => 2,
        };
        Some(match self.byte()? {
            tag::UNIT => Token::Unit,
            tag::FALSE => Token::Bool(false),
            tag::TRUE => Token::Bool(true),
            tag::NONE => Token::None,
            tag::SOME => Token::Some,
            tag::F32 => Token::F32(u32::from_le_bytes(self.take(4)?.try_into().ok()?)),
            tag::F64 => Token::F64(u64::from_le_bytes(self.take(8)?.try_into().ok()?)),
            tag::CHAR => Token::Char(char::from_u32(self.number()?)?),
            tag::STR => Token::Str(self.blob()?),
            tag::BYTES => Token::Bytes(self.blob()?),
            tag::SEQ => Token::Seq(self.number()?),
            tag::TUPLE => Token::Tuple(self.number()?),
            tag::MAP => Token::Map(self.number()?),
            tag::STRUCT => Token::Struct(self.number()?),
            tag::VARIANT => {
                Token::Variant { index: self.number()?, name: self.source.name(self.number()?)? }
            }
            tag::FIELD => Token::Field(self.source.name(self.number()?)?),
            tag::U8 => Token::Unsigned { bits: 8, value: self.byte()?.into() },
            tag @ tag::U8..=tag::U128 => {
                Token::Unsigned { bits: 8 << (tag - tag::U8), value: self.number()? }
            }
            tag @ tag::I8..=tag::I128 => {
                let zigzag: u128 = self.number()?;
                let value = (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed();
                Token::Signed { bits: 8 << (tag - tag::I8), value }
            }
            tag => Token::Field(self.source.name(tag.checked_sub(tag::SHORT_FIELD)?.into())?),
        })
    }

    fn byte(&mut self) -> Option<u8> {
        let byte = *self.source.dump.tokens.get(self.at)?;
        self.at += 1;
        Some(byte)
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let bytes = self.source.dump.tokens.get(self.at..)?.get(..length)?;
        self.at += length;
        Some(bytes)
    }

    fn blob(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.take(length)
    }

    fn number<N: TryFrom<u128>>(&mut self) -> Option<N> {
        let (mut number, mut shift) = (0, 0);
        loop {
            let byte = self.byte()?;
            number |= u128::from(byte & 0x7f).checked_shl(shift)?;
            if byte < 0x80 {
                return number.try_into().ok();
            }
            shift += 7;
        }
    }
}
