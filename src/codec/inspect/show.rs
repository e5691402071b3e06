//! Values as short text that is safe to print.

use super::read::Cursor;
use super::scale;
use super::token::{Hint, Token};
use crate::text::tame;

/// A value is cut after this many bytes. The longest fixed-point number fits.
const MAX_VALUE_BYTES: usize = 60;
/// How much of a long string is shown before the place where it differs.
const CONTEXT_BYTES: usize = 12;

struct Line {
    text: String,
    limit: usize,
}

impl Line {
    fn is_full(&self) -> bool {
        self.text.len() > self.limit
    }
}

pub(super) fn value(at: Cursor) -> String {
    within(at, MAX_VALUE_BYTES)
}

pub(super) fn within(mut at: Cursor, limit: usize) -> String {
    let mut line = Line { text: String::new(), limit };
    write(&mut at, &mut line);
    cut(line.text, limit)
}

pub(super) fn count(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// The part of a string that holds the byte at `offset`.
pub(super) fn excerpt(text: &[u8], offset: usize) -> String {
    let continues = |&at: &usize| text.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
    match (0..=offset.saturating_sub(CONTEXT_BYTES)).rev().find(|at| !continues(at)) {
        Some(start) if start > CONTEXT_BYTES => {
            cut(format!("…{}", quoted(&text[start..], MAX_VALUE_BYTES)), MAX_VALUE_BYTES)
        }
        _ => cut(quoted(text, MAX_VALUE_BYTES), MAX_VALUE_BYTES),
    }
}

/// Tells apart two values that read alike.
pub(super) fn kind(token: Token) -> String {
    match token {
        Token::Unsigned { bits, .. } => format!("u{bits}"),
        Token::Signed { bits, .. } => format!("i{bits}"),
        Token::F32(_) => "f32".into(),
        Token::F64(_) => "f64".into(),
        Token::Variant { index, .. } => format!("variant {index}"),
        Token::Seq(items) => format!("sequence of {items}"),
        Token::Tuple(items) => format!("tuple of {items}"),
        Token::Map(entries) => format!("map of {entries}"),
        Token::Struct(fields) => format!("struct of {fields}"),
        Token::Bytes(_) => "bytes".into(),
        _ => "built-in".into(),
    }
}

fn cut(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit));
        text.push('…');
    }
    text
}

fn quoted(text: &[u8], limit: usize) -> String {
    format!("{:?}", String::from_utf8_lossy(&text[..text.len().min(limit.saturating_mul(2))]))
}

/// Stops, and leaves the cursor within the value, once there is more than will be shown.
fn write(at: &mut Cursor, out: &mut Line) {
    if out.is_full() {
        return;
    }
    let hint = at.hint();
    let leaf = match at.token() {
        Token::Unit => "()".into(),
        Token::Bool(value) => value.to_string(),
        Token::Unsigned { value, .. } => integer("", value, hint),
        Token::Signed { value, .. } => {
            integer(if value < 0 { "-" } else { "" }, value.unsigned_abs(), hint)
        }
        Token::F32(bits) if f32::from_bits(bits).is_nan() => format!("NaN({bits:#x})"),
        Token::F64(bits) if f64::from_bits(bits).is_nan() => format!("NaN({bits:#x})"),
        Token::F32(bits) => format!("{:?}", f32::from_bits(bits)),
        Token::F64(bits) => format!("{:?}", f64::from_bits(bits)),
        Token::Char(value) => format!("{value:?}"),
        Token::Str(text) => quoted(text, out.limit),
        Token::Bytes(bytes) => {
            format!("<{}>", hex::encode(&bytes[..bytes.len().min(out.limit)]))
        }
        // A forged dump may have filled a name with anything.
        Token::Field(field) => tame(field),
        Token::None => "None".into(),
        Token::Some => return list(at, out, ["Some(", ")"], 1, false),
        Token::Seq(items) => return list(at, out, ["[", "]"], items, false),
        Token::Tuple(items) if hint.is_some() => return list(at, out, ["[", "]"], items, false),
        Token::Tuple(items) => return list(at, out, ["(", ")"], items, false),
        Token::Map(pairs) | Token::Struct(pairs) => return list(at, out, ["{", "}"], pairs, true),
        Token::Variant { name: variant, .. } => {
            out.text.push_str(&tame(variant));
            return payload(at, out);
        }
    };
    out.text.push_str(&leaf);
}

fn payload(at: &mut Cursor, out: &mut Line) {
    match { *at }.token() {
        Token::Unit => *at = at.skipped(),
        Token::Tuple(_) if at.hint().is_none() => write(at, out),
        Token::Struct(_) => {
            out.text.push(' ');
            write(at, out);
        }
        _ => list(at, out, ["(", ")"], 1, false),
    }
}

fn list(at: &mut Cursor, out: &mut Line, [open, close]: [&str; 2], items: u32, keyed: bool) {
    out.text.push_str(open);
    for item in 0..items {
        if out.is_full() {
            return;
        }
        if item > 0 {
            out.text.push_str(", ");
        }
        if keyed {
            write(at, out);
            out.text.push_str(": ");
        }
        write(at, out);
    }
    out.text.push_str(close);
}

fn integer(sign: &str, magnitude: u128, hint: Option<Hint>) -> String {
    match hint {
        Some(Hint::Fraction(bits)) => format!("{sign}{}", scale::decimal(magnitude, bits)),
        Some(Hint::RawBits) => format!("{sign}{magnitude} (raw bits)"),
        Some(Hint::Array) | None => format!("{sign}{magnitude}"),
    }
}
