//! Vectors, against floating point and against pinned results.

use quickmarch::math::{Angle, Fixed, Rng, Vec2};
use serde::Serialize;

use super::digest;

const STEP: f64 = 1.0 / (1u64 << 32) as f64;
const LOWEST: Vec2 = Vec2::new(Fixed::MIN, Fixed::MIN);
const HIGHEST: Vec2 = Vec2::new(Fixed::MAX, Fixed::MAX);

/// A vector of any size from a few steps to `2^bits` steps.
fn any_vector(rng: &mut Rng, bits: u32) -> Vec2 {
    let shift = 63 - bits + rng.below(bits - 3);
    let mut any = || Fixed::from_bits(rng.next_u64().cast_signed() >> shift);
    Vec2::new(any(), any())
}

fn every_operation(a: Vec2, b: Vec2) -> impl Serialize {
    let vectors = [a + b, a - b, -a, a * b.x, a / b.x, a.normalized(), a.rotated(b.angle())];
    let numbers = [a.dot(b), a.length(), a.distance(b)];
    (vectors, numbers, a.move_toward(b, a.y), a.is_within(a.x, b))
}

#[track_caller]
fn assert_near(actual: Vec2, (x, y): (f64, f64), tolerance: f64) {
    let error = (actual.x.to_num::<f64>() - x).abs().max((actual.y.to_num::<f64>() - y).abs());
    assert!(error <= tolerance, "{actual:?} is {error:e} from ({x}, {y})");
}

#[test]
fn results_are_as_close_to_floating_point_as_documented() {
    let mut rng = Rng::new(1);
    for _ in 0..50_000 {
        // An f64 resolves fractions of a step only in numbers well below 2⁵³ steps.
        let vector = any_vector(&mut rng, 44);
        let (x, y) = (vector.x.to_num::<f64>(), vector.y.to_num::<f64>());
        let length = x.hypot(y);
        if vector == Vec2::ZERO {
            continue;
        }
        assert!((vector.length().to_num::<f64>() - length).abs() <= STEP);
        assert_near(vector.normalized(), (x / length, y / length), STEP);

        let stride = vector.length() * rng.fraction();
        let share = stride.to_num::<f64>() / length;
        assert_near(Vec2::ZERO.move_toward(vector, stride), (x * share, y * share), STEP);

        let angle = rng.angle();
        let (sin, cos) = (angle.to_turns().to_num::<f64>() * std::f64::consts::TAU).sin_cos();
        let turned = (x * cos - y * sin, x * sin + y * cos);
        assert_near(vector.rotated(angle), turned, STEP + 1.7e-10 * length);
    }
}

#[test]
fn a_result_in_range_is_right_though_its_squares_are_not() {
    let far = Vec2::from_ints(900_000_000, -1_200_000_000);
    assert_eq!(far.length(), 1_500_000_000);
    assert!(far.is_within(far.length(), Vec2::ZERO));
    assert!(!far.is_within(far.length() - Fixed::DELTA, Vec2::ZERO));
    assert_eq!(far.dot(far.rotated(Angle::QUARTER_TURN)), 0);
    let diagonal = Vec2::from_angle(Angle::from_degrees(45));
    assert_eq!(LOWEST.move_toward(HIGHEST, Fixed::ONE), LOWEST + diagonal);
}

#[test]
fn a_result_out_of_range_saturates() {
    assert_eq!(HIGHEST + HIGHEST, HIGHEST);
    assert_eq!(-LOWEST, HIGHEST);
    assert_eq!(HIGHEST * Fixed::MIN, LOWEST);
    assert_eq!(LOWEST.dot(LOWEST), Fixed::MAX);
    assert_eq!(LOWEST.distance(HIGHEST), Fixed::MAX);
    assert!(!LOWEST.is_within(Fixed::MAX, HIGHEST));
    assert_eq!(Vec2::from_ints(-1, 0) / Fixed::ZERO, Vec2::new(Fixed::MIN, Fixed::ZERO));
}

#[test]
fn zero_has_no_direction_and_a_negative_distance_retreats() {
    assert_eq!(Vec2::ZERO.normalized(), Vec2::ZERO);
    assert_eq!(Vec2::ZERO.move_toward(Vec2::ZERO, Fixed::NEG_ONE), Vec2::ZERO);
    let threat = Vec2::from_ints(3, 4);
    assert_eq!(Vec2::ZERO.move_toward(threat, Fixed::lit("-10")), Vec2::from_ints(-6, -8));
}

#[test]
fn results_are_pinned_for_extreme_and_ordinary_operands() {
    assert_eq!(Vec2::from_ints(1, 1).length().to_bits(), 6_074_000_999);

    let edges = [i64::MIN, -1 << 32, -1, 0, 1, 1 << 32, i64::MAX].map(Fixed::from_bits);
    let mut vectors = edges.map(|x| edges.map(|y| Vec2::new(x, y))).concat();
    let mut rng = Rng::new(2);
    vectors.extend((0..100).map(|_| any_vector(&mut rng, 63)));

    let with_each = |&a| vectors.iter().map(move |&b| every_operation(a, b));
    let results: Vec<_> = vectors.iter().flat_map(with_each).collect();
    assert_eq!(digest(&results), 0x9aeb_8605_f7b5_d6b9);
}
