//! Dumps that no honest peer writes, and values that no dump can hold.

use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};

use super::planted::{Node, random};
use super::*;
use crate::codec::inspect::token::tag;
use crate::limits::MAX_NESTING;
use crate::math::Rng;

fn is_readable(tokens: Vec<u8>) -> bool {
    let dump = Dump { names: String::new(), tokens };
    differences(&dump, &dump, 1).is_ok()
}

#[test]
fn a_damaged_dump_gives_an_error_or_short_printable_text() {
    let mut read = 0;
    for seed in 0..20_000 {
        let mut rng = Rng::new(seed);
        let whole = Dump::of(&random(&mut rng, 3)).unwrap();
        let mut bytes = codec::encode(&whole).unwrap();
        for _ in 0..=rng.below(3) {
            let (at, bound) = (rng.below(bytes.len() as u32), *rng.choose(&[40, 256]).unwrap());
            bytes[at as usize] = rng.below(bound) as u8;
        }
        let Ok(damaged) = codec::decode::<Dump>(&bytes) else { continue };
        for (here, there) in [(&whole, &damaged), (&damaged, &whole)] {
            let Ok((found, _)) = differences(here, there, 20) else { continue };
            read += 1;
            for difference in found {
                assert!(!difference.to_string().contains(char::is_control), "seed {seed}");
                assert!(difference.here.len().max(difference.there.len()) <= 128, "seed {seed}");
            }
        }
    }
    assert!(read > 5000, "only {read} damaged dumps got past the check");
}

#[test]
fn a_dump_that_is_cut_short_or_runs_on_is_an_error() {
    let whole = Dump::of(&[1, 2, 3].map(|seed| random(&mut Rng::new(seed), 4))).unwrap();
    let cut = (0..whole.tokens.len()).map(|length| whole.tokens[..length].to_vec());
    for tokens in cut.chain([[&whole.tokens[..], &[tag::UNIT]].concat()]) {
        assert!(differences(&whole, &Dump { tokens, ..whole.clone() }, 1).is_err());
    }
}

#[test]
fn a_forged_count_or_name_is_an_error() {
    for tag in [tag::SEQ, tag::MAP, tag::STR, tag::BYTES, tag::FIELD] {
        assert!(!is_readable(vec![tag, 0xff, 0xff, 0xff, 0xff, 0x0f, tag::UNIT]));
        assert!(!is_readable([vec![tag], vec![0xff; 40]].concat()));
    }
}

#[test]
fn nesting_stops_at_the_limit_in_writing_and_in_reading() {
    let options = |depth| [vec![tag::SOME; depth], vec![tag::UNIT]].concat();
    assert!(is_readable(options(MAX_NESTING)));
    assert!(!is_readable(options(MAX_NESTING + 1)));
    assert!(!is_readable(options(1_000_000)));

    // Each wrapping is a variant and a sequence.
    let wrap = |times, leaf| (0..times).fold(leaf, |node, _| Node::List(vec![node]));
    let deepest = |leaf| [wrap(MAX_NESTING / 2 - 1, Node::Small(leaf))];
    assert_eq!(diff(&deepest(1), &deepest(2)).len(), 1);
    assert!(Dump::of(&Some(deepest(1))).is_err());
}

#[test]
fn a_length_may_be_unknown_but_not_wrong() {
    struct Claims(Option<usize>);

    impl Serialize for Claims {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let mut items = serializer.serialize_seq(self.0)?;
            (0..300).try_for_each(|item| items.serialize_element(&item))?;
            items.end()
        }
    }

    assert_eq!(diff(&Claims(None), &Claims(Some(300))), []);
    assert!(Dump::of(&Claims(Some(299))).is_err());
}
