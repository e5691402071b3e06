//! Directions, and trigonometry by series in integers.

use std::ops::{Add, AddAssign, Neg, Sub, SubAssign};

use serde::{Deserialize, Serialize};

use super::Fixed;

/// The series run with 28 more bits than their results, which keeps their rounding out of sight.
type Precise = fixed::types::I4F60;

/// A direction or a rotation, in steps of 2⁻³² of a turn, from the x axis toward the y axis.
///
/// It wraps at a full turn, so there is nothing to normalise.
///
/// ```
/// use quickmarch::math::{Angle, Fixed};
///
/// let heading = Angle::from_degrees(270) + Angle::HALF_TURN;
/// assert_eq!(heading, Angle::QUARTER_TURN);
/// assert_eq!(heading.sin(), 1);
/// assert_eq!(Angle::atan2(Fixed::ONE, Fixed::ONE), Angle::from_degrees(45));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Angle(u32);

impl Angle {
    /// Along the x axis.
    pub const ZERO: Self = Self(0);
    /// Along the y axis.
    pub const QUARTER_TURN: Self = Self(1 << 30);
    /// Against the x axis.
    pub const HALF_TURN: Self = Self(1 << 31);

    /// The angle of this many steps, of which a turn has 2³².
    pub const fn from_bits(steps: u32) -> Self {
        Self(steps)
    }

    /// The number of steps, of which a turn has 2³².
    pub const fn to_bits(self) -> u32 {
        self.0
    }

    /// The angle nearest to this many degrees.
    pub const fn from_degrees(degrees: i32) -> Self {
        let degrees = degrees.rem_euclid(360) as u64;
        Self((((degrees << 32) + 180) / 360) as u32)
    }

    /// The angle of this many turns, exactly. Whole turns drop out.
    pub const fn from_turns(turns: Fixed) -> Self {
        Self(turns.to_bits() as u32)
    }

    /// The angle in turns, exactly, from -½ to just under ½. For a difference of two angles, the
    /// sign tells which way round is shorter.
    pub const fn to_turns(self) -> Fixed {
        Fixed::from_bits(self.0.cast_signed() as i64)
    }

    /// The sine, within 1.2 × 10⁻¹⁰ (half a step of [`Fixed`]), and exact at each quarter turn.
    pub fn sin(self) -> Fixed {
        let in_half = self.0 % Self::HALF_TURN.0;
        let in_quarter = in_half.min(Self::HALF_TURN.0 - in_half);
        let x = Precise::TAU * Precise::from_num(Self(in_quarter).to_turns());

        // Taylor's series, nested: x (1 - x²/(2·3) (1 - x²/(4·5) (1 - ...))).
        let square = x * x;
        let nest = |inner, n: i64| Precise::ONE - square * inner / (2 * n * (2 * n + 1));
        let magnitude = round(x * (1..=9).rev().fold(Precise::ONE, nest));
        if self.0 < Self::HALF_TURN.0 { magnitude } else { -magnitude }
    }

    /// The cosine, as accurate as [`sin`](Self::sin).
    pub fn cos(self) -> Fixed {
        (self + Self::QUARTER_TURN).sin()
    }

    /// The direction from the origin to `(x, y)`, within 7.4 × 10⁻¹⁰ radians (half a step), and
    /// exact on the axes and diagonals. The origin itself gives [`ZERO`](Self::ZERO).
    pub fn atan2(y: Fixed, x: Fixed) -> Self {
        let (rise, run) = (y.to_bits().unsigned_abs(), x.to_bits().unsigned_abs());
        let in_quarter = if rise <= run {
            Self::of_slope(rise, run)
        } else {
            Self::QUARTER_TURN - Self::of_slope(run, rise)
        };
        let in_half = if x.is_negative() { Self::HALF_TURN - in_quarter } else { in_quarter };
        if y.is_negative() { -in_half } else { in_half }
    }

    /// The arctangent of a slope of at most 1.
    fn of_slope(rise: u64, run: u64) -> Self {
        let slope = (u128::from(rise) << Precise::FRAC_NBITS).checked_div(run.into());
        let t = Precise::from_bits(slope.unwrap_or(0) as i64);

        // Euler's series, nested: t/(1+t²) (1 + 2/3 s (1 + 4/5 s (1 + ...))) for s = t²/(1+t²).
        // It gains a bit with each term, where Taylor's barely converges near a slope of 1.
        let first = t / (Precise::ONE + t * t);
        let s = t * first;
        let nest = |inner, n: i64| Precise::ONE + s * inner / (2 * n + 1) * (2 * n);
        let radians = first * (1..=44).rev().fold(Precise::ONE, nest);
        Self::from_turns(round(radians * Precise::FRAC_1_TAU))
    }
}

fn round(value: Precise) -> Fixed {
    let half_step = Precise::from_num(Fixed::DELTA) / 2;
    Fixed::from_num(value + half_step)
}

impl Add for Angle {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl Sub for Angle {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.wrapping_sub(other.0))
    }
}

impl Neg for Angle {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.wrapping_neg())
    }
}

impl AddAssign for Angle {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Angle {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}
