//! Finds where two dumps differ.

use std::cmp::Ordering;
use std::fmt;
use std::ops::ControlFlow::{self, Break, Continue};

use super::read::{Checked, Cursor};
use super::token::{Hint, Token};
use super::{Dump, show};
use crate::codec::CodecError;
use crate::text::tame;

/// One place where two states differ. It shows as `units[412].hp is 35 here, 30 there`.
///
/// The text is for people: values are cut short, and nothing holds a control character.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// The way to the value, such as `players["bob"].gold` or `order.Move.to.x`. Newtypes and
    /// `Some` add nothing to it, and it is empty for the state as a whole.
    pub path: String,
    /// The value in one state.
    pub here: String,
    /// The value in the other.
    pub there: String,
    /// A collection has the same keys or items in both, in another order.
    pub(crate) reordered: bool,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = if self.path.is_empty() { "the state" } else { &self.path };
        write!(f, "{path} is {} here, {} there", self.here, self.there)
    }
}

/// The first `limit` differences, and whether there are more. It fails if a dump is damaged.
///
/// In sequences of unequal length only the first unequal item is looked into, since those after it
/// have most likely just moved along.
pub(crate) fn differences(
    here: &Dump,
    there: &Dump,
    limit: usize,
) -> Result<(Vec<Difference>, bool), CodecError> {
    let (here, there) = (Checked::new(here)?, Checked::new(there)?);
    let mut search = Search { path: Vec::new(), found: Vec::new(), limit };
    let more = search.values(&mut here.root(), &mut there.root()).is_break();
    Ok((search.found, more))
}

const MISSING: &str = "missing";

/// `Break` means that there is a difference past the limit.
type Flow = ControlFlow<()>;

#[derive(Clone, Copy)]
enum Step<'a> {
    Index(usize),
    Position(usize),
    Name(&'a str),
    Key(Cursor<'a>),
}

/// Methods that borrow their cursors move them past what they compare.
struct Search<'a> {
    path: Vec<Step<'a>>,
    found: Vec<Difference>,
    limit: usize,
}

impl<'a> Search<'a> {
    fn values(&mut self, here: &mut Cursor<'a>, there: &mut Cursor<'a>) -> Flow {
        let (ours, theirs) = (*here, *there);
        match (here.token(), there.token()) {
            (a, b) if a == b && a.children() == 0 => Continue(()),
            (Token::Some, Token::Some) => self.values(here, there),
            (variant @ Token::Variant { name, .. }, other) if variant == other => {
                self.visit(Step::Name(name), here, there)
            }
            (Token::Tuple(items), Token::Tuple(other)) if items == other => {
                let is_array = ours.hint() == Some(Hint::Array);
                let step = if is_array { Step::Index } else { Step::Position };
                (0..items as usize).try_for_each(|at| self.visit(step(at), here, there))
            }
            (Token::Seq(a), Token::Seq(b)) if a == b => self.sequences(a, here, there),
            (Token::Seq(a), Token::Seq(b)) => {
                self.uneven_sequences((a, *here), (b, *there))?;
                (*here, *there) = (ours.skipped(), theirs.skipped());
                Continue(())
            }
            (Token::Map(a), Token::Map(b)) | (Token::Struct(a), Token::Struct(b)) => {
                self.maps((a, here), (b, there))
            }
            (Token::Bytes(a), Token::Bytes(b)) => self.blobs(a, b),
            (Token::Str(a), Token::Str(b)) => {
                let offset = common_prefix(a, b);
                self.report(show::excerpt(a, offset), show::excerpt(b, offset))
            }
            (a, b) => {
                (*here, *there) = (ours.skipped(), theirs.skipped());
                let (mut here, mut there) = (show::value(ours), show::value(theirs));
                if here == there {
                    here += &format!(" ({})", show::kind(a));
                    there += &format!(" ({})", show::kind(b));
                }
                self.report(here, there)
            }
        }
    }

    fn visit(&mut self, step: Step<'a>, here: &mut Cursor<'a>, there: &mut Cursor<'a>) -> Flow {
        self.within(step, |search| search.values(here, there))
    }

    fn within(&mut self, step: Step<'a>, look: impl FnOnce(&mut Self) -> Flow) -> Flow {
        self.path.push(step);
        let flow = look(self);
        self.path.pop();
        flow
    }

    fn blobs(&mut self, here: &[u8], there: &[u8]) -> Flow {
        if here.len() != there.len() {
            let length = |blob: &[u8]| show::count(blob.len(), "byte", "bytes");
            self.report(length(here), length(there))?;
        }
        let offset = common_prefix(here, there);
        let byte = |blob: &[u8]| blob.get(offset).map_or(MISSING.into(), |b| format!("{b:#04x}"));
        self.within(Step::Index(offset), |search| search.report(byte(here), byte(there)))
    }

    fn sequences(&mut self, items: u32, here: &mut Cursor<'a>, there: &mut Cursor<'a>) -> Flow {
        let first = skip_equal(items, here, there);
        // A set is written as a sequence. If the first unequal items hold the same things, the
        // other order is within them.
        if first < items && { *here }.fingerprint() != { *there }.fingerprint() {
            let (mut ours, mut theirs) = (*here, *there);
            let rest = items - first;
            if ours.fingerprint_unordered(rest, 1) == theirs.fingerprint_unordered(rest, 1) {
                self.reordered("items", first, *here, *there)?;
                (*here, *there) = (ours, theirs);
                return Continue(());
            }
        }
        (first..items).try_for_each(|at| self.visit(Step::Index(at as usize), here, there))
    }

    fn uneven_sequences(
        &mut self,
        (ours, mut here): (u32, Cursor<'a>),
        (theirs, mut there): (u32, Cursor<'a>),
    ) -> Flow {
        let length = |items: u32| show::count(items as usize, "item", "items");
        self.report(length(ours), length(theirs))?;
        let first = skip_equal(ours.min(theirs), &mut here, &mut there);
        let (here, there) = ((first < ours).then_some(here), (first < theirs).then_some(there));
        self.either(Step::Index(first as usize), here, there)
    }

    fn maps(
        &mut self,
        (ours, here): (u32, &mut Cursor<'a>),
        (theirs, there): (u32, &mut Cursor<'a>),
    ) -> Flow {
        let found = self.found.len();
        let mut aligned = 0;
        while aligned < ours.min(theirs) {
            let key = *here;
            if here.compare(there).is_ne() {
                break;
            }
            self.visit(Step::Key(key), here, there)?;
            aligned += 1;
        }
        if aligned == ours.max(theirs) {
            return Continue(());
        }
        let (our_rest, their_rest) = (*here, *there);
        let our_keys = sorted_keys(ours - aligned, here);
        let their_keys = sorted_keys(theirs - aligned, there);
        if self.match_keys((&our_keys, our_rest), (&their_keys, their_rest))? {
            let same_values = self.found[found..].iter().all(|found| found.reordered);
            let what = if same_values { "entries" } else { "keys" };
            self.reordered(what, aligned, our_rest, their_rest)?;
        }
        Continue(())
    }

    /// Compares entries by their keys, and tells whether each had a partner.
    fn match_keys(
        &mut self,
        (mut our_keys, here): (&[u32], Cursor<'a>),
        (mut their_keys, there): (&[u32], Cursor<'a>),
    ) -> ControlFlow<(), bool> {
        let mut same_keys = true;
        loop {
            let ours = our_keys.first().map(|&mark| here.back_to(mark));
            let theirs = their_keys.first().map(|&mark| there.back_to(mark));
            let (key, order) = match (ours, theirs) {
                (None, None) => return Continue(same_keys),
                (Some(ours), None) => (ours, Ordering::Less),
                (None, Some(theirs)) => (theirs, Ordering::Greater),
                (Some(ours), Some(theirs)) => match { ours }.compare(&mut { theirs }) {
                    Ordering::Greater => (theirs, Ordering::Greater),
                    order => (ours, order),
                },
            };
            let ours = ours.filter(|_| order.is_le()).map(Cursor::skipped);
            let theirs = theirs.filter(|_| order.is_ge()).map(Cursor::skipped);
            our_keys = &our_keys[usize::from(ours.is_some())..];
            their_keys = &their_keys[usize::from(theirs.is_some())..];
            same_keys &= order.is_eq();
            self.either(Step::Key(key), ours, theirs)?;
        }
    }

    /// Compares two values, of which one may be missing.
    fn either(
        &mut self,
        step: Step<'a>,
        here: Option<Cursor<'a>>,
        there: Option<Cursor<'a>>,
    ) -> Flow {
        if let Some((mut here, mut there)) = here.zip(there) {
            return self.visit(step, &mut here, &mut there);
        }
        let show = |side: Option<Cursor>| side.map_or(MISSING.into(), show::value);
        self.within(step, |search| search.report(show(here), show(there)))
    }

    fn report(&mut self, here: String, there: String) -> Flow {
        self.push(here, there, false)
    }

    fn reordered(&mut self, what: &str, position: u32, here: Cursor, there: Cursor) -> Flow {
        let order =
            |first| format!("in an order with {} at position {position}", show::value(first));
        self.push(order(here), format!("{} (the same {what})", order(there)), true)
    }

    fn push(&mut self, here: String, there: String, reordered: bool) -> Flow {
        if self.found.len() == self.limit {
            return Break(());
        }
        let path: String = self.path.iter().map(|step| step.text()).collect();
        let path = path.strip_prefix('.').unwrap_or(&path).into();
        self.found.push(Difference { path, here, there, reordered });
        Continue(())
    }
}

impl Step<'_> {
    fn text(self) -> String {
        match self {
            Self::Index(index) => format!("[{index}]"),
            Self::Position(position) => format!(".{position}"),
            Self::Name(name) => format!(".{}", tame(name)),
            Self::Key(key) => match { key }.token() {
                Token::Field(name) => Step::Name(name).text(),
                _ => format!("[{}]", show::value(key)),
            },
        }
    }
}

fn common_prefix(here: &[u8], there: &[u8]) -> usize {
    here.iter().zip(there).take_while(|(ours, theirs)| ours == theirs).count()
}

/// Moves past as many as `items` equal values, and counts them.
fn skip_equal<'a>(items: u32, here: &mut Cursor<'a>, there: &mut Cursor<'a>) -> u32 {
    (0..items).find(|_| here.compare(there).is_ne()).unwrap_or(items)
}

/// Moves past `entries` entries, and marks their keys. An entry has two bytes or more, and a mark
/// four.
fn sorted_keys(entries: u32, next: &mut Cursor) -> Vec<u32> {
    let start = *next;
    let mut marks = Vec::with_capacity(entries as usize);
    for _ in 0..entries {
        marks.push(next.mark());
        *next = next.skipped().skipped();
    }
    // Equal keys, which a multimap has, keep their order.
    marks
        .sort_unstable_by(|&a, &b| start.back_to(a).compare(&mut start.back_to(b)).then(a.cmp(&b)));
    marks
}
