//! Points and offsets in the plane.

use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub, SubAssign};

use serde::{Deserialize, Serialize};

use super::{Angle, Fixed};

/// A point or an offset in the plane.
///
/// A result that is out of range saturates at [`Fixed::MIN`] or [`Fixed::MAX`], each component on
/// its own. The methods work in 128 bits, so a result that is in range is right even where the
/// squares on the way to it are not. A step, below, is [`Fixed::DELTA`], or 2⁻³².
///
/// ```
/// use quickmarch::math::{Fixed, Vec2};
///
/// let (unit, goal) = (Vec2::from_ints(1, 1), Vec2::from_ints(7, 9));
/// assert_eq!(unit.distance(goal), 10);
/// assert_eq!(unit.move_toward(goal, Fixed::from_num(5)), Vec2::from_ints(4, 5));
/// assert_eq!(unit.move_toward(goal, Fixed::MAX), goal);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Vec2 {
    /// The component along [`Angle::ZERO`].
    pub x: Fixed,
    /// The component along [`Angle::QUARTER_TURN`].
    pub y: Fixed,
}

impl Vec2 {
    /// The origin.
    pub const ZERO: Self = Self::from_ints(0, 0);

    /// The vector with these components.
    pub const fn new(x: Fixed, y: Fixed) -> Self {
        Self { x, y }
    }

    /// The vector with these whole components.
    pub const fn from_ints(x: i32, y: i32) -> Self {
        Self::new(Fixed::const_from_int(x as i64), Fixed::const_from_int(y as i64))
    }

    /// The vector of length 1 in this direction, as accurate as [`Angle::sin`].
    pub fn from_angle(angle: Angle) -> Self {
        Self::new(angle.cos(), angle.sin())
    }

    /// The direction, by [`Angle::atan2`].
    pub fn angle(self) -> Angle {
        Angle::atan2(self.y, self.x)
    }

    /// The dot product, rounded down to a step.
    #[inline]
    pub fn dot(self, other: Self) -> Fixed {
        let sum = (wide(self.x) * wide(other.x)).saturating_add(wide(self.y) * wide(other.y));
        narrow(sum >> Fixed::FRAC_NBITS)
    }

    /// The length, rounded down to a step.
    pub fn length(self) -> Fixed {
        Self::ZERO.distance(self)
    }

    /// The distance to `other`, rounded down to a step.
    pub fn distance(self, other: Self) -> Fixed {
        narrow(Span::between(self, other).length())
    }

    /// Whether `other` is at most `radius` away. This is exact, and takes no square root.
    #[inline]
    pub fn is_within(self, radius: Fixed, other: Self) -> bool {
        !radius.is_negative() && Span::between(self, other).length_squared() <= square(wide(radius))
    }

    /// The vector of length 1 in the same direction, each component within a step. Zero has no
    /// direction, and stays zero.
    #[must_use]
    pub fn normalized(self) -> Self {
        Span::between(Self::ZERO, self).with_length(Fixed::ONE).added_to(Self::ZERO)
    }

    /// The point `distance` along the way to `target`, or exactly `target` if that is no further.
    /// A negative distance moves away, unless the two points are the same. Each component is
    /// within a step for a distance below 2²⁰, and within four for any.
    #[must_use]
    pub fn move_toward(self, target: Self, distance: Fixed) -> Self {
        if self.is_within(distance, target) {
            return target;
        }
        Span::between(self, target).with_length(distance).added_to(self)
    }

    /// The vector turned about the origin. Quarter turns are exact; otherwise each component is
    /// within a step plus 1.7 × 10⁻¹⁰ of the length.
    #[must_use]
    pub fn rotated(self, angle: Angle) -> Self {
        let (sin, cos) = (angle.sin(), angle.cos());
        Self::new(self.dot(Self::new(cos, -sin)), self.dot(Self::new(sin, cos)))
    }
}

/// The exact offset between two points, in steps. It can be twice as long as any `Vec2`.
#[derive(Clone, Copy)]
struct Span {
    x: i128,
    y: i128,
}

impl Span {
    #[inline]
    fn between(from: Vec2, to: Vec2) -> Self {
        Self { x: wide(to.x) - wide(from.x), y: wide(to.y) - wide(from.y) }
    }

    /// This saturates only for lengths far past `Fixed::MAX`.
    #[inline]
    fn length_squared(self) -> u128 {
        square(self.x).saturating_add(square(self.y))
    }

    fn length(self) -> i128 {
        self.length_squared().isqrt().cast_signed()
    }

    fn with_length(self, length: Fixed) -> Self {
        let Some(top_bit) = self.x.abs().max(self.y.abs()).checked_ilog2() else { return self };
        // Bring every span to the same size, at which a tiny one has a precise length and the
        // squares of a huge one still fit.
        let resize = |component: i128| (component << (63 - top_bit)) / 2;
        let resized = Self { x: resize(self.x), y: resize(self.y) };
        let (from, to) = (resized.length(), wide(length));
        let scale =
            |component: i128| (component * to + (component * to).signum() * from / 2) / from;
        Self { x: scale(resized.x), y: scale(resized.y) }
    }

    fn added_to(self, point: Vec2) -> Vec2 {
        Vec2::new(narrow(wide(point.x) + self.x), narrow(wide(point.y) + self.y))
    }
}

#[inline]
fn wide(value: Fixed) -> i128 {
    value.to_bits().into()
}

#[inline]
fn narrow(steps: i128) -> Fixed {
    Fixed::from_bits(steps.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

/// The square of a number below 2⁶⁴ in size.
#[inline]
fn square(steps: i128) -> u128 {
    let size = u128::from(steps.unsigned_abs() as u64);
    size * size
}

impl Add for Vec2 {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self::new(self.x.saturating_add(other.x), self.y.saturating_add(other.y))
    }
}

impl Sub for Vec2 {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self::new(self.x.saturating_sub(other.x), self.y.saturating_sub(other.y))
    }
}

impl Neg for Vec2 {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self::ZERO - self
    }
}

/// Rounds down to a step.
impl Mul<Fixed> for Vec2 {
    type Output = Self;

    #[inline]
    fn mul(self, factor: Fixed) -> Self {
        Self::new(self.x.saturating_mul(factor), self.y.saturating_mul(factor))
    }
}

/// Rounds toward zero. Dividing by zero saturates each component by its sign, and leaves 0 as 0.
impl Div<Fixed> for Vec2 {
    type Output = Self;

    fn div(self, divisor: Fixed) -> Self {
        let divide = |component| {
            let dividend = wide(component) << Fixed::FRAC_NBITS;
            narrow(dividend.checked_div(wide(divisor)).unwrap_or(dividend.signum() * i128::MAX))
        };
        Self::new(divide(self.x), divide(self.y))
    }
}

impl AddAssign for Vec2 {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Vec2 {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec;
    use crate::math::Rng;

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
        assert_eq!(codec::hash(0, &codec::encode(&results).unwrap()), 0x9aeb_8605_f7b5_d6b9);
    }
}
