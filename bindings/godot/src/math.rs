//! The library's numbers, with 16 bits of fraction so that a `Vector2i` holds a vector of them.

use godot::prelude::*;
use quickmarch::math::{Angle, Fixed as Wide, Vec2};

const FRACTION_BITS: u32 = 16;
const SPARE_BITS: u32 = Wide::FRAC_NBITS - FRACTION_BITS;

fn widen(value: i64) -> Wide {
    Wide::from_bits(value.saturating_mul(1 << SPARE_BITS))
}

/// Rounds down.
pub fn narrow(value: Wide) -> i64 {
    value.to_bits() >> SPARE_BITS
}

/// So that a movement gains as much to the left as to the right.
fn nearest(value: Wide) -> i64 {
    narrow(value.saturating_add(Wide::from_bits(1 << (SPARE_BITS - 1))))
}

fn widen_vector(vector: Vector2i) -> Vec2 {
    Vec2::new(widen(vector.x.into()), widen(vector.y.into()))
}

fn narrow_vector(vector: Vec2) -> Vector2i {
    let part = |value| nearest(value).clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    Vector2i::new(part(vector.x), part(vector.y))
}

fn angle_of(turns: i64) -> Angle {
    Angle::from_bits((turns as u32) << SPARE_BITS)
}

fn turns(angle: Angle) -> i64 {
    (angle.to_bits() >> SPARE_BITS).into()
}

/// Fixed-point numbers, which give the same bits on every machine, as floats do not.
///
/// Such a number is an `int` that counts in steps of `1 / Fixed.ONE`, up to about two thousand million either way.
/// Add, subtract and compare it as usual, and multiply or divide it by a whole number. An angle is a number of turns.
#[derive(GodotClass)]
#[class(no_init, base = Object)]
pub struct Fixed;

#[godot_api]
impl Fixed {
    /// The number 1, and the angle of a whole turn.
    #[constant]
    const ONE: i32 = 65_536;

    /// The number that is this whole number.
    #[func]
    fn from_int(value: i32) -> i64 {
        i64::from(value) << FRACTION_BITS
    }

    /// `numerator / denominator`, as by `div`.
    #[func]
    fn ratio(numerator: i32, denominator: i32) -> i64 {
        Self::div(Self::from_int(numerator), Self::from_int(denominator))
    }

    /// The greatest whole number that is not above it.
    #[func]
    fn to_int(value: i64) -> i64 {
        value >> FRACTION_BITS
    }

    /// For drawing only.
    #[func]
    fn to_float(value: i64) -> f64 {
        value as f64 / f64::from(Self::ONE)
    }

    /// Rounds down, and saturates.
    #[func]
    fn mul(a: i64, b: i64) -> i64 {
        narrow(widen(a).saturating_mul(widen(b)))
    }

    /// Saturates. Dividing by zero gives the greatest or the least number, and leaves 0 as 0.
    #[func]
    fn div(a: i64, b: i64) -> i64 {
        narrow((Vec2::new(widen(a), Wide::ZERO) / widen(b)).x)
    }

    /// That of a negative number is 0.
    #[func]
    fn sqrt(value: i64) -> i64 {
        narrow(widen(value.max(0)).sqrt())
    }

    /// The angle of so many degrees.
    #[func]
    fn degrees(degrees: i32) -> i64 {
        turns(Angle::from_degrees(degrees))
    }

    /// The sine of an angle.
    #[func]
    fn sin(angle: i64) -> i64 {
        nearest(angle_of(angle).sin())
    }

    /// The cosine of an angle.
    #[func]
    fn cos(angle: i64) -> i64 {
        nearest(angle_of(angle).cos())
    }
}

/// Vectors of fixed-point numbers.
///
/// Such a vector is a `Vector2i` whose parts are numbers as in `Fixed`, up to 32,767 either way. Add, subtract and
/// compare it as usual.
#[derive(GodotClass)]
#[class(no_init, base = Object)]
pub struct FixedVec;

#[godot_api]
impl FixedVec {
    /// The vector of these whole numbers.
    #[func]
    fn from_ints(x: i32, y: i32) -> Vector2i {
        narrow_vector(Vec2::from_ints(x, y))
    }

    /// For making a command out of a mouse position. Never use it in the rules.
    #[func]
    fn from_vector2(vector: Vector2) -> Vector2i {
        Vector2i::new((vector.x * Fixed::ONE as f32) as i32, (vector.y * Fixed::ONE as f32) as i32)
    }

    /// For drawing only.
    #[func]
    fn to_vector2(vector: Vector2i) -> Vector2 {
        vector.to_vector2() / Fixed::ONE as f32
    }

    /// The vector of length 1 in this direction.
    #[func]
    fn from_angle(angle: i64) -> Vector2i {
        narrow_vector(Vec2::from_angle(angle_of(angle)))
    }

    /// Its direction, from the x axis toward the y axis.
    #[func]
    fn angle(vector: Vector2i) -> i64 {
        turns(widen_vector(vector).angle())
    }

    /// The vector times a fixed-point number.
    #[func]
    fn scaled(vector: Vector2i, factor: i64) -> Vector2i {
        narrow_vector(widen_vector(vector) * widen(factor))
    }

    /// The dot product.
    #[func]
    fn dot(a: Vector2i, b: Vector2i) -> i64 {
        narrow(widen_vector(a).dot(widen_vector(b)))
    }

    /// Its length. `Vector2i.length` is a float, and must not be used in the rules.
    #[func]
    fn length(vector: Vector2i) -> i64 {
        narrow(widen_vector(vector).length())
    }

    /// How far they are apart.
    #[func]
    fn distance(a: Vector2i, b: Vector2i) -> i64 {
        narrow(widen_vector(a).distance(widen_vector(b)))
    }

    /// Whether they are at most `radius` apart. It takes no square root.
    #[func]
    fn is_within(a: Vector2i, radius: i64, b: Vector2i) -> bool {
        widen_vector(a).is_within(widen(radius), widen_vector(b))
    }

    /// Its direction, with a length of 1. The zero vector stays as it is.
    #[func]
    fn normalized(vector: Vector2i) -> Vector2i {
        narrow_vector(widen_vector(vector).normalized())
    }

    /// Moves by `distance`, and stops on the target.
    #[func]
    fn move_toward(from: Vector2i, target: Vector2i, distance: i64) -> Vector2i {
        narrow_vector(widen_vector(from).move_toward(widen_vector(target), widen(distance)))
    }

    /// Turns it from the x axis toward the y axis.
    #[func]
    fn rotated(vector: Vector2i, angle: i64) -> Vector2i {
        narrow_vector(widen_vector(vector).rotated(angle_of(angle)))
    }
}
