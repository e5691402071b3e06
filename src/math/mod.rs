//! Numbers for a simulation that must give the same bits on every machine.
//!
//! Floating-point functions such as `sin` differ between platforms, and one differing bit is a
//! desync. Everything here is integer arithmetic, and its exact results are part of the stable
//! API: a replay recorded with one release plays the same with the next.
//!
//! ```
//! use quickmarch::math::{Fixed, Rng, Vec2};
//!
//! let mut rng = Rng::new(7);
//! let camp = Vec2::from_ints(10, 20);
//! let scout = camp + Vec2::from_angle(rng.angle()) * Fixed::from_num(5);
//! assert_eq!(camp.distance(scout).round(), 5);
//! ```
//!
//! # Overflow
//!
//! No method or operator of [`Vec2`], [`Angle`] or [`Rng`] panics, and each behaves the same in
//! debug and release builds: a `Vec2` saturates and an `Angle` wraps. The operators of a bare
//! [`Fixed`] are the exception; see there.

mod angle;
mod rng;
mod vec2;

pub use angle::Angle;
pub use rng::Rng;
pub use vec2::Vec2;

/// A number from -2³¹ to just under 2³¹, in steps of 2⁻³² (about 2.3 × 10⁻¹⁰).
///
/// Its operators treat overflow as Rust's integers do: a debug build panics and a release build
/// wraps. Dividing by zero panics in both. Where a player chooses an operand, use the
/// `saturating_*` or `checked_*` methods.
///
/// ```
/// use quickmarch::math::Fixed;
///
/// const SPEED: Fixed = Fixed::lit("2.5");
/// assert_eq!(SPEED * 4, 10);
/// assert_eq!(SPEED.saturating_mul(Fixed::MAX), Fixed::MAX);
/// ```
pub type Fixed = fixed::types::I32F32;
