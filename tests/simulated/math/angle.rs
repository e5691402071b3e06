//! Angles, against floating point and against pinned results.

use std::f64::consts::TAU;

use quickmarch::math::{Angle, Fixed, Rng};

use super::digest;

fn radians(angle: Angle) -> f64 {
    angle.to_turns().to_num::<f64>() * TAU
}

fn sweep() -> impl Iterator<Item = Angle> {
    (0..=u32::MAX).step_by(40_009).map(Angle::from_bits)
}

/// Points at every scale, from a few steps to the limits.
fn points() -> impl Iterator<Item = (Fixed, Fixed)> {
    let mut rng = Rng::new(1);
    (0..100_000).map(move |_| {
        let shift = rng.below(60);
        let mut any = || Fixed::from_bits(rng.next_u64().cast_signed() >> shift);
        (any(), any())
    })
}

#[test]
fn sine_and_cosine_are_within_half_a_step() {
    let errors = sweep().flat_map(|angle| {
        let (sin, cos) = radians(angle).sin_cos();
        [angle.sin().to_num::<f64>() - sin, angle.cos().to_num::<f64>() - cos]
    });
    let worst = errors.map(f64::abs).fold(0.0, f64::max);
    assert!(worst < 1.2e-10, "{worst:e}");
}

#[test]
fn the_arctangent_is_within_half_a_step() {
    let errors = points().map(|(y, x)| {
        let error = (radians(Angle::atan2(y, x)) - f64::atan2(y.to_num(), x.to_num())).abs();
        error.min(TAU - error)
    });
    let worst = errors.fold(0.0, f64::max);
    assert!(worst < 7.4e-10, "{worst:e}");
}

#[test]
fn axes_and_diagonals_are_exact() {
    let sines = [0, 90, 180, 270].map(|degrees| Angle::from_degrees(degrees).sin());
    assert_eq!(sines, [0, 1, 0, -1]);

    let compass = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)];
    for size in [Fixed::DELTA, Fixed::ONE, Fixed::MAX] {
        for (eighth, (y, x)) in (0..).zip(compass) {
            assert_eq!(Angle::atan2(size * y, size * x), Angle::from_degrees(45 * eighth));
        }
    }
    assert_eq!(Angle::atan2(Fixed::MIN, Fixed::MIN), Angle::from_degrees(225));
    assert_eq!(Angle::atan2(Fixed::ZERO, Fixed::ZERO), Angle::ZERO);
}

#[test]
fn angles_wrap() {
    assert_eq!(Angle::from_degrees(-90), -Angle::QUARTER_TURN);
    assert_eq!(Angle::from_degrees(i32::MIN), Angle::from_degrees(232));
    assert_eq!(Angle::from_turns(Fixed::lit("-2.75")), Angle::QUARTER_TURN);
    assert_eq!((Angle::ZERO - Angle::QUARTER_TURN).to_turns(), Fixed::lit("-0.25"));
}

#[test]
fn results_are_pinned() {
    assert_eq!(Angle::from_degrees(1).to_bits(), 11_930_465);
    assert_eq!(Angle::from_degrees(45).sin().to_bits(), 3_037_000_500);
    assert_eq!(Angle::atan2(Fixed::lit("3"), Fixed::lit("4")).to_bits(), 439_875_013);

    let sines: Vec<_> = sweep().map(|angle| (angle.sin(), angle.cos())).collect();
    let arctangents: Vec<_> = points().map(|(y, x)| Angle::atan2(y, x)).collect();
    assert_eq!(digest(&(sines, arctangents)), 0xe709_799c_65f8_3b3d);
}
