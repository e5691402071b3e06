//! The seeded generator.

use std::ops::Range;

use quickmarch::Payload;
use quickmarch::math::Rng;

#[test]
fn the_sequence_is_splitmix64() {
    let mut rng = Rng::new(0);
    let expected = [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4, 0x06c4_5d18_8009_454f];
    assert_eq!(expected.map(|_| rng.next_u64()), expected);
}

#[test]
fn every_kind_of_draw_is_pinned() {
    let mut rng = Rng::new(42);
    assert_eq!(rng.below(1000), 741);
    assert_eq!(rng.range(-500..500), -341);
    assert_eq!(rng.choose(b"abcdefgh"), Some(&b'c'));
    assert_eq!(rng.fraction().to_bits(), 1_478_287_871);
    assert_eq!(rng.angle().to_bits(), 163_338_330);
}

#[test]
fn a_restored_generator_carries_on_where_it_was() {
    let mut rng = Rng::new(9);
    rng.next_u64();
    let mut restored: Rng = Payload::new(&rng).unwrap().decode().unwrap();
    assert_eq!(restored.next_u64(), rng.next_u64());
}

#[test]
fn empty_ranges_draw_nothing_and_the_widest_does_not_overflow() {
    let mut rng = Rng::new(3);
    assert_eq!(rng.below(0), 0);
    assert_eq!(rng.range(Range { start: 5, end: -5 }), 5);
    assert_eq!(rng.choose::<u8>(&[]), None);
    assert_eq!(rng, Rng::new(3));

    let negative = (0..1000).filter(|_| rng.range(i32::MIN..i32::MAX) < 0).count();
    assert!((450..550).contains(&negative), "{negative}");
}
