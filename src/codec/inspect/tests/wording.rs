//! How each kind of difference reads.

use std::collections::BTreeMap;

use fixed::types::{I0F128, I16F16, I64F64, I128F0, U0F8, U4F4};
use serde::Serializer;
use serde_bytes::Bytes;

use super::*;
use crate::codec::inspect::scale;
use crate::math::{Fixed, Rng, Vec2};

#[derive(Serialize)]
struct State<T> {
    it: T,
}

fn words(here: impl Serialize, there: impl Serialize) -> Vec<String> {
    diff(&State { it: here }, &State { it: there }).iter().map(ToString::to_string).collect()
}

struct InOrder(Vec<(&'static str, u32)>);

impl Serialize for InOrder {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().copied())
    }
}

#[test]
fn variants_and_options_show_their_contents() {
    #[derive(Serialize)]
    enum Order {
        Stop,
        Move { to: Vec2 },
    }

    let go = |x| Order::Move { to: Vec2::from_ints(x, 2) };
    assert_eq!(words(go(1), go(-3)), ["it.Move.to.x is 1 here, -3 there"]);
    assert_eq!(words(go(1), Order::Stop), ["it is Move {to: {x: 1, y: 2}} here, Stop there"]);
    assert_eq!(words(Some(None::<u8>), None::<u8>), ["it is Some(None) here, None there"]);
    assert_eq!(diff(&1, &2)[0].to_string(), "the state is 1 here, 2 there");
}

#[test]
fn numbers_that_look_equal_are_told_apart() {
    assert_eq!(words(0.0, -0.0), ["it is 0.0 here, -0.0 there"]);
    let [quiet, other] = [0x7fc0_0000, 0x7fc0_0001].map(f32::from_bits);
    assert_eq!(words(quiet, other), ["it is NaN(0x7fc00000) here, NaN(0x7fc00001) there"]);
    assert_eq!(words(1u8, 1i64), ["it is 1 (u8) here, 1 (i64) there"]);
}

#[test]
fn a_change_of_length_shows_where_the_items_part() {
    let length = "it is 3 items here, 2 items there";
    assert_eq!(words(vec![1, 2, 3], vec![2, 3]), [length, "it[0] is 1 here, 2 there"]);
    assert_eq!(words(vec![1, 2, 3], vec![1, 2]), [length, "it[2] is 3 here, missing there"]);
}

#[test]
fn maps_are_matched_by_key() {
    let (here, there) = ([("al", 1), ("bob", 2)], [("bob", 3), ("cy", 4)]);
    let expected = [
        r#"it["al"] is 1 here, missing there"#,
        r#"it["bob"] is 2 here, 3 there"#,
        r#"it["cy"] is missing here, 4 there"#,
    ];
    assert_eq!(words(BTreeMap::from(here), BTreeMap::from(there)), expected);
}

#[test]
fn another_order_is_one_difference() {
    let (here, there) = (InOrder(vec![("a", 1), ("b", 2)]), InOrder(vec![("b", 2), ("a", 1)]));
    let order = r#"is in an order with "a" at position 0 here, in an order with "b" at position 0 (the same entries) there"#;
    assert_eq!(words(&here, &there), [format!("it {order}")]);
    assert_eq!(words(vec![&here], vec![&there]), [format!("it[0] {order}")]);
    assert_eq!(sent(&here).fingerprint(), sent(&there).fingerprint());
    assert_ne!(sent(&here).fingerprint(), sent(&InOrder(vec![("a", 2), ("b", 1)])).fingerprint());
    assert_eq!(
        words(vec![1, 2, 3, 4], vec![1, 4, 2, 3]),
        [
            "it is in an order with 2 at position 1 here, in an order with 4 at position 1 (the same items) there"
        ]
    );
}

#[test]
fn blobs_and_long_text_show_where_they_first_differ() {
    let (here, there) = (Bytes::new(&[1, 2, 3]), Bytes::new(&[1, 255, 4]));
    assert_eq!(words(here, there), ["it[1] is 0x02 here, 0xff there"]);
    let long = |middle| format!("{}{middle}{}", "€".repeat(500), "z".repeat(500));
    let found = diff(&long("\x1b"), &long("\u{202e}"));
    assert_eq!(found[0].here, format!("…\"€€€€\\u{{1b}}{}…", "z".repeat(38)));
    assert!(found[0].there.contains(r"\u{202e}"));
}

#[test]
fn the_search_stops_at_its_limit_and_says_whether_there_is_more() {
    let (here, there) = (sent(&[1, 2, 3]), sent(&[4, 5, 6]));
    for (limit, more) in [(0, true), (2, true), (3, false)] {
        let (found, has_more) = differences(&here, &there, limit).unwrap();
        assert_eq!((found.len(), has_more), (limit, more));
    }
}

#[test]
fn fixed_point_numbers_read_as_they_parse() {
    fn shown(number: impl Serialize) -> String {
        diff(&number, &()).remove(0).here
    }

    assert_eq!(shown(Fixed::lit("30.5")), "30.5");
    assert_eq!(shown(Box::new(fixed::Wrapping(I16F16::lit("-0.1")))), "-0.1");
    assert_eq!(shown(vec![Some(U4F4::lit("1.5"))]), "[Some(1.5)]");
    assert_eq!(shown(I0F128::MIN), "-0.5");
    assert_eq!(shown(I128F0::MIN), i128::MIN.to_string());
    assert_ne!(shown(I0F128::MAX), shown(I0F128::MAX - I0F128::DELTA));
    for number in (0..=255).map(U0F8::from_bits) {
        assert_eq!(shown(number).parse(), Ok(number));
    }
    let mut rng = Rng::new(3);
    for _ in 0..5000 {
        let bits = rng.next_u64().cast_signed() >> rng.below(64);
        let (narrow, wide) = (Fixed::from_bits(bits), I64F64::from_bits(i128::from(bits) * 999));
        assert_eq!(shown(narrow).parse(), Ok(narrow));
        assert_eq!(shown(wide).parse(), Ok(wide));
    }
}

#[test]
fn an_unknown_scale_shows_raw_bits_and_is_no_difference() {
    #[derive(Serialize)]
    #[serde(transparent)]
    struct Hidden(I16F16);

    let one = I16F16::ONE;
    assert_eq!(words(Hidden(one), one * 2), ["it is 65536 (raw bits) here, 2 there"]);
    assert_eq!(diff(&Hidden(one), &one), []);
    assert_eq!(scale::fraction_bits("fixed::FixedI32<16>"), None);
    assert_eq!(scale::fraction_bits("game::Scaled<fixed::FixedI32<typenum::uint::UTerm>>"), None);
}

#[test]
fn any_number_of_names_can_be_held() {
    struct Wide(u32);

    impl Serialize for Wide {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            use serde::ser::SerializeStruct;
            let mut fields = serializer.serialize_struct("Wide", 400)?;
            for field in 0..400 {
                fields.serialize_field(format!("f{field}").leak(), &(field == self.0))?;
            }
            fields.end()
        }
    }

    let expected = ["it.f5 is true here, false there", "it.f399 is false here, true there"];
    assert_eq!(words(Wide(5), Wide(399)), expected);
}
