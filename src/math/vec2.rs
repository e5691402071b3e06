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
