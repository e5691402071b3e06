//! Reads what Godot's `var_to_bytes` writes, with no Godot.
//!
//! Bytes from another peer or a file reach `bytes_to_var` only after [`check`], since even without
//! objects allowed that makes an `EncodedObjectAsID`, a `Signal` or an `RID` of whatever it is told.
//! The format is that of `core/io/marshalls.cpp`. Any flag that is not known here is refused.

use std::cell::Cell;

use quickmarch::Field;
use quickmarch::limits::MAX_NESTING;
use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};

/// Leaves a desync report room for the levels of a packed array of vectors.
const MAX_DEPTH: usize = MAX_NESTING - 4;
const DAMAGED: &str = "damaged";
const XYZW: [&str; 4] = ["x", "y", "z", "w"];

/// What is wrong, and the way there from the inside out.
pub struct Problem(&'static str, Vec<String>);

impl From<&'static str> for Problem {
    fn from(what: &'static str) -> Self {
        Self(what, Vec::new())
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let path: String = self.1.iter().rev().map(String::as_str).collect();
        match path.trim_start_matches('.') {
            "" => write!(f, "the value is {}", self.0),
            path => write!(f, "`{}` is {}", quickmarch::printable(path), self.0),
        }
    }
}

#[derive(Clone, Copy)]
enum Number {
    I32,
    I64,
    F32,
    F64,
}

/// So many numbers of one kind: a scalar, a vector or a matrix.
#[derive(Clone, Copy)]
struct Shape(Number, usize);

impl Shape {
    fn size(self) -> usize {
        self.1 * if matches!(self.0, Number::I32 | Number::F32) { 4 } else { 8 }
    }
}

/// A value, or the head of one whose parts follow.
enum Item<'a> {
    Nil,
    Bool(bool),
    Text(&'a str),
    Numbers(Shape, &'a [u8]),
    Bytes(&'a [u8]),
    Packed(Shape, &'a [u8]),
    Strings(usize),
    Array(usize, ElementType),
    Dictionary(usize, [ElementType; 2]),
}

/// The type of an array's items, or of a dictionary's keys or values, if it has declared one.
type ElementType = Option<u32>;

struct Reader<'a>(Cell<&'a [u8]>);

impl<'a> Reader<'a> {
    fn take(&self, size: usize) -> Result<&'a [u8], Problem> {
        let (taken, rest) = self.0.get().split_at_checked(size).ok_or(DAMAGED)?;
        self.0.set(rest);
        Ok(taken)
    }

    fn word(&self) -> Result<u32, Problem> {
        let (&word, rest) = self.0.get().split_first_chunk().ok_or(DAMAGED)?;
        self.0.set(rest);
        Ok(u32::from_le_bytes(word))
    }

    /// Whatever is counted takes a byte or more.
    fn count(&self) -> Result<usize, Problem> {
        let count = self.word()? as usize;
        Ok(Some(count).filter(|&count| count <= self.0.get().len()).ok_or(DAMAGED)?)
    }

    fn padded(&self) -> Result<&'a [u8], Problem> {
        let size = self.count()?;
        Ok(&self.take(size.next_multiple_of(4))?[..size])
    }

    fn text(&self) -> Result<&'a str, Problem> {
        Ok(std::str::from_utf8(self.padded()?).map_err(|_| DAMAGED)?)
    }

    fn element_type(&self, kind: u32) -> Result<ElementType, Problem> {
        match kind {
            0 => Ok(None),
            _ => match (kind, self.word()?) {
                (1, declared @ (1..=21 | 27..=38)) => Ok(Some(declared)),
                _ => Err(
                    "typed to hold Objects; keep each as a Dictionary, and name others by number"
                        .into(),
                ),
            },
        }
    }

    fn item(&self) -> Result<Item<'a>, Problem> {
        use Number::{F32, F64, I32, I64};
        let header = self.word()?;
        let (kind, flags) = (header & 0xffff, header >> 16);
        let (integer, real) = if flags == 1 { (I64, F64) } else { (I32, F32) };
        let numbers = |number, count| {
            let shape = Shape(number, count);
            Ok(Item::Numbers(shape, self.take(shape.size())?))
        };
        let packed = |number, count| {
            let shape = Shape(number, count);
            Ok(Item::Packed(shape, self.take(self.count()?.saturating_mul(shape.size()))?))
        };
        match (kind, flags) {
            (0, 0) => Ok(Item::Nil),
            (1, 0) => Ok(Item::Bool(self.word()? != 0)),
            (2, 0 | 1) => numbers(integer, 1),
            (3, 0 | 1) => numbers(real, 1),
            // String, StringName
            (4 | 21, 0) => self.text().map(Item::Text),
            // Vector2i; Vector3i; Rect2i, Vector4i
            (6, 0) => numbers(I32, 2),
            (10, 0) => numbers(I32, 3),
            (8 | 13, 0) => numbers(I32, 4),
            // Vector2; Vector3; Rect2, Vector4, Plane, Quaternion
            (5, 0 | 1) => numbers(real, 2),
            (9, 0 | 1) => numbers(real, 3),
            (7 | 12 | 14 | 15, 0 | 1) => numbers(real, 4),
            // Transform2D, AABB; Basis; Transform3D; Projection; Color
            (11 | 16, 0 | 1) => numbers(real, 6),
            (17, 0 | 1) => numbers(real, 9),
            (18, 0 | 1) => numbers(real, 12),
            (19, 0 | 1) => numbers(real, 16),
            (20, 0) => numbers(F32, 4),
            (22, _) => Err("a NodePath, which means nothing on another machine".into()),
            (23, _) => Err("an RID, which means nothing on another machine".into()),
            (24, _) => {
                Err("an Object; keep its data in a Dictionary, and name it by number".into())
            }
            (25 | 26, _) => Err("a Callable or a Signal, which cannot be sent or saved".into()),
            (27, 0..16) => {
                let types = [self.element_type(flags & 3)?, self.element_type(flags >> 2)?];
                Ok(Item::Dictionary(self.count()?, types))
            }
            (28, 0..4) => {
                let items = self.element_type(flags)?;
                Ok(Item::Array(self.count()?, items))
            }
            // The packed arrays: of bytes, four kinds of number, strings, two vectors, colours, and a third vector.
            (29, 0) => self.padded().map(Item::Bytes),
            (30, 0) => packed(I32, 1),
            (31, 0) => packed(I64, 1),
            (32, 0) => packed(F32, 1),
            (33, 0) => packed(F64, 1),
            (34, 0) => self.count().map(Item::Strings),
            (35, 0 | 1) => packed(real, 2),
            (36, 0 | 1) => packed(real, 3),
            (37, 0) => packed(F32, 4),
            (38, 0 | 1) => packed(real, 4),
            _ => Err(DAMAGED.into()),
        }
    }

    fn skip(&self, depth: usize, declared: ElementType) -> Result<Item<'a>, Problem> {
        let within = |mut problem: Problem, step| {
            problem.1.push(step);
            problem
        };
        // Godot trusts a container's type, and its decoder does not check a dictionary's entries.
        if let (Some(declared), &[low, high, ..]) = (declared, self.0.get())
            && u32::from(u16::from_le_bytes([low, high])) != declared
        {
            return Err("not of the type that its container declares".into());
        }
        let item = self.item()?;
        match item {
            Item::Array(..) | Item::Dictionary(..) if depth == MAX_DEPTH => {
                return Err("nested too deep, or contains itself".into());
            }
            Item::Strings(count) => (0..count).try_for_each(|_| self.text().map(drop))?,
            Item::Array(count, items) => {
                for index in 0..count {
                    self.skip(depth + 1, items)
                        .map_err(|problem| within(problem, format!("[{index}]")))?;
                }
            }
            Item::Dictionary(count, [keys, values]) => {
                for _ in 0..count {
                    let key = self.skip(depth + 1, keys)?;
                    self.skip(depth + 1, values)
                        .map_err(|problem| within(problem, step_to(&key)))?;
                }
            }
            _ => {}
        }
        Ok(item)
    }
}

fn step_to(key: &Item) -> String {
    match *key {
        Item::Text(name) => format!(".{name}"),
        Item::Numbers(Shape(Number::I32, 1), &[a, b, c, d]) => {
            format!("[{}]", i32::from_le_bytes([a, b, c, d]))
        }
        _ => "[…]".into(),
    }
}

/// Fails unless the bytes are exactly one value of plain data.
pub fn check(bytes: &[u8]) -> Result<(), Problem> {
    let reader = Reader(Cell::new(bytes));
    reader.skip(0, None)?;
    if reader.0.get().is_empty() { Ok(()) } else { Err(DAMAGED.into()) }
}

/// The value as a desync shows it, from bytes that have passed [`check`].
pub struct Encoded(pub Vec<u8>);

impl Serialize for Encoded {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Next { reader: &Reader(Cell::new(&self.0)), is_key: false }.serialize(serializer)
    }
}

/// Serialising it moves the reader past one value.
#[derive(Clone, Copy)]
struct Next<'r, 'a> {
    reader: &'r Reader<'a>,
    is_key: bool,
}

impl Serialize for Next<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (reader, value) = (self.reader, Self { is_key: false, ..*self });
        match reader.item().map_err(S::Error::custom)? {
            Item::Nil => serializer.serialize_unit(),
            Item::Bool(truth) => serializer.serialize_bool(truth),
            Item::Text(name) if self.is_key => Field(name).serialize(serializer),
            Item::Text(text) => serializer.serialize_str(text),
            Item::Numbers(shape, bytes) => Numbers(shape, bytes).serialize(serializer),
            Item::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Item::Packed(shape, bytes) => {
                serializer.collect_seq(bytes.chunks(shape.size()).map(|it| Numbers(shape, it)))
            }
            Item::Strings(count) => {
                let texts = (0..count).map(|_| Ok(reader.text()?.trim_end_matches('\0')));
                texts
                    .collect::<Result<Vec<_>, Problem>>()
                    .map_err(S::Error::custom)?
                    .serialize(serializer)
            }
            Item::Array(count, _) => serializer.collect_seq(std::iter::repeat_n(value, count)),
            Item::Dictionary(count, _) => {
                let mut entries = serializer.serialize_map(Some(count))?;
                for _ in 0..count {
                    entries.serialize_entry(&Self { is_key: true, reader }, &value)?;
                }
                entries.end()
            }
        }
    }
}

struct Numbers<'a>(Shape, &'a [u8]);

impl Serialize for Numbers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(Shape(number, count), bytes) = *self;
        let scalar = Shape(number, 1);
        let parts = bytes.chunks(scalar.size()).map(|part| Numbers(scalar, part));
        let (word, long) = (
            || *bytes.first_chunk().unwrap_or(&[0; 4]),
            || *bytes.first_chunk().unwrap_or(&[0; 8]),
        );
        match (count, number) {
            (1, Number::I32) => serializer.serialize_i64(i32::from_le_bytes(word()).into()),
            (1, Number::I64) => serializer.serialize_i64(i64::from_le_bytes(long())),
            (1, Number::F32) => serializer.serialize_f64(f32::from_le_bytes(word()).into()),
            (1, Number::F64) => serializer.serialize_f64(f64::from_le_bytes(long())),
            (2 | 3, _) => serializer.collect_map(XYZW.map(Field).into_iter().zip(parts)),
            _ => serializer.collect_seq(parts),
        }
    }
}

#[cfg(test)]
mod tests {
    use quickmarch::math::Rng;

    use super::*;

    fn bytes(words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    fn problem(words: &[u32]) -> String {
        check(&bytes(words)).err().map(|problem| problem.to_string()).unwrap_or_default()
    }

    #[test]
    fn whatever_could_become_an_object_is_refused_with_its_path() {
        let hp = u32::from_le_bytes(*b"hp\0\0");
        assert_eq!(problem(&[28, 2, 0, 27, 1, 4, 2, hp, 2, 7]), "");
        assert!(
            problem(&[28, 2, 0, 27, 1, 4, 2, hp, 24 | 1 << 16, 7, 0])
                .starts_with("`[1].hp` is an Object")
        );
        for typed in [
            [28 | 1 << 16, 24, 0],
            [28 | 2 << 16, 0, 0],
            [28 | 3 << 16, 0, 0],
            [27 | 3 << 18, 0, 0],
        ] {
            assert!(problem(&typed).contains("typed to hold Objects"), "{typed:?}");
        }
        assert!((22..=26).all(|kind| !problem(&[kind, 0, 0]).is_empty()));
    }

    #[test]
    fn a_typed_container_holds_only_its_type() {
        let ints_to_arrays = |value: u32| problem(&[27 | 5 << 16, 2, 28, 1, 2, 7, value, 0]);
        assert_eq!(ints_to_arrays(28), "");
        assert_eq!(ints_to_arrays(2), "`[7]` is not of the type that its container declares");
        assert!(problem(&[28 | 1 << 16, 2, 1, 0]).starts_with("`[0]` is not of the type"));
    }

    #[test]
    fn forged_lengths_trailing_bytes_and_deep_nesting_are_refused() {
        for words in [&[28, u32::MAX][..], &[4, 5, 0], &[31, 1, 0], &[0, 0], &[39], &[1 << 8], &[]]
        {
            assert_eq!(problem(words), "the value is damaged", "{words:?}");
        }
        assert!(problem(&[28, 1].repeat(100_000)).ends_with("nested too deep, or contains itself"));
    }

    #[test]
    fn random_bytes_that_pass_can_be_shown() {
        let (mut rng, mut passed) = (Rng::new(1), 0);
        for _ in 0..50_000 {
            let word = |rng: &mut Rng| {
                if rng.below(2) == 0 { rng.below(3) } else { rng.below(40) | rng.below(2) << 16 }
            };
            let words: Vec<_> = (0..rng.below(8)).map(|_| word(&mut rng)).collect();
            if check(&bytes(&words)).is_ok() {
                passed += 1;
                assert!(quickmarch::Payload::new(&Encoded(bytes(&words))).is_ok(), "{words:?}");
            }
        }
        assert!(passed > 1000, "{passed}");
    }
}
