//! A whole value as text, with a line for each part that is too long to share one.

use std::fmt;

use super::read::{Checked, Cursor};
use super::token::Token;
use super::{Dump, show};
use crate::text::tame;

const LINE_BYTES: usize = 100;

/// Shows a dump, or that it is damaged.
pub(crate) struct Outline<'a>(pub &'a Dump);

impl fmt::Display for Outline<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Checked::new(self.0) {
            Ok(dump) => write(&mut dump.root(), "state", 0, f),
            Err(error) => writeln!(f, "{error}"),
        }
    }
}

fn write(at: &mut Cursor, label: &str, depth: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (start, indent) = (*at, 2 * depth);
    let token = at.token();
    let line = show::within(start, if token.children() == 0 { usize::MAX } else { LINE_BYTES });
    if token.children() == 0 || line.len() <= LINE_BYTES {
        *at = start.skipped();
        return writeln!(f, "{:indent$}{label}: {line}", "");
    }
    match token {
        Token::Variant { name, .. } => write(at, &format!("{label}.{}", tame(name)), depth, f),
        Token::Map(entries) | Token::Struct(entries) => {
            writeln!(f, "{:indent$}{label}:", "")?;
            (0..entries).try_for_each(|_| {
                let key = show::within(*at, LINE_BYTES);
                *at = at.skipped();
                write(at, &key, depth + 1, f)
            })
        }
        Token::Seq(items) | Token::Tuple(items) => {
            writeln!(f, "{:indent$}{label}:", "")?;
            (0..items).try_for_each(|index| write(at, &format!("[{index}]"), depth + 1, f))
        }
        _ => write(at, label, depth, f),
    }
}
