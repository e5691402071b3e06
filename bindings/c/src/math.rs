//! Numbers that give the same bits on every machine. None of these functions can panic.

use quickmarch::math::{Angle, Fixed, Rng, Vec2};

use crate::arguments::bad;
use crate::status::guard;

/// A fixed-point number with 32 bits on each side of the point. Add, subtract and compare it as an integer.
pub type QmFixed = i64;

/// The `QmFixed` that is 1.
pub const QM_FIXED_ONE: QmFixed = 4294967296;

/// A direction, in 2^32 steps to a turn. It wraps.
pub type QmAngle = u32;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct QmVec2 {
    pub x: QmFixed,
    pub y: QmFixed,
}

/// A random generator, to be kept in the game's state. Set `state` to the match's seed. With a null generator,
/// a function gives 0 and sets `qm_error`.
#[repr(C)]
pub struct QmRng {
    pub state: u64,
}

fn fixed(bits: QmFixed) -> Fixed {
    Fixed::from_bits(bits)
}

impl QmVec2 {
    fn get(self) -> Vec2 {
        Vec2::new(fixed(self.x), fixed(self.y))
    }
}

impl From<Vec2> for QmVec2 {
    fn from(vector: Vec2) -> Self {
        Self { x: vector.x.to_bits(), y: vector.y.to_bits() }
    }
}

fn draw<T: Default>(rng: Option<&mut QmRng>, draw: impl FnOnce(&mut Rng) -> T) -> T {
    let Some(QmRng { state }) = rng else {
        guard(|| Err(bad("rng", "is null")));
        return T::default();
    };
    let mut rng = Rng::new(*state);
    let drawn = draw(&mut rng);
    *state = rng.to_seed();
    drawn
}

#[unsafe(no_mangle)]
pub extern "C" fn qm_fixed_from_int(value: i32) -> QmFixed {
    QmFixed::from(value) * QM_FIXED_ONE
}

/// `numerator / denominator`, as by `qm_fixed_div`.
#[unsafe(no_mangle)]
pub extern "C" fn qm_fixed_from_ratio(numerator: i32, denominator: i32) -> QmFixed {
    qm_fixed_div(qm_fixed_from_int(numerator), qm_fixed_from_int(denominator))
}

/// The greatest whole number that is not above it.
#[unsafe(no_mangle)]
pub extern "C" fn qm_fixed_floor(value: QmFixed) -> i32 {
    fixed(value).to_num()
}

/// For drawing only.
#[unsafe(no_mangle)]
pub extern "C" fn qm_fixed_to_double(value: QmFixed) -> f64 {
    fixed(value).to_num()
}

/// Rounds down, and saturates.
#[unsafe(no_mangle)]
pub extern "C" fn qm_fixed_mul(a: QmFixed, b: QmFixed) -> QmFixed {
    fixed(a).saturating_mul(fixed(b)).to_bits()
}

/// Rounds toward zero, and saturates. Dividing by zero saturates by the sign of `a`, and leaves 0 as 0.
#[unsafe(no_mangle)]
pub extern "C" fn qm_fixed_div(a: QmFixed, b: QmFixed) -> QmFixed {
    (Vec2::new(fixed(a), Fixed::ZERO) / fixed(b)).x.to_bits()
}

/// That of a negative number is 0.
#[unsafe(no_mangle)]
pub extern "C" fn qm_fixed_sqrt(value: QmFixed) -> QmFixed {
    fixed(value.max(0)).sqrt().to_bits()
}

#[unsafe(no_mangle)]
pub extern "C" fn qm_angle_from_degrees(degrees: i32) -> QmAngle {
    Angle::from_degrees(degrees).to_bits()
}

#[unsafe(no_mangle)]
pub extern "C" fn qm_angle_sin(angle: QmAngle) -> QmFixed {
    Angle::from_bits(angle).sin().to_bits()
}

#[unsafe(no_mangle)]
pub extern "C" fn qm_angle_cos(angle: QmAngle) -> QmFixed {
    Angle::from_bits(angle).cos().to_bits()
}

/// The vector of length 1 in this direction.
#[unsafe(no_mangle)]
pub extern "C" fn qm_vec2_from_angle(angle: QmAngle) -> QmVec2 {
    Vec2::from_angle(Angle::from_bits(angle)).into()
}

/// Its direction, from the x axis toward the y axis.
#[unsafe(no_mangle)]
pub extern "C" fn qm_vec2_angle(vector: QmVec2) -> QmAngle {
    vector.get().angle().to_bits()
}

#[unsafe(no_mangle)]
pub extern "C" fn qm_vec2_dot(a: QmVec2, b: QmVec2) -> QmFixed {
    a.get().dot(b.get()).to_bits()
}

#[unsafe(no_mangle)]
pub extern "C" fn qm_vec2_length(vector: QmVec2) -> QmFixed {
    vector.get().length().to_bits()
}

#[unsafe(no_mangle)]
pub extern "C" fn qm_vec2_distance(a: QmVec2, b: QmVec2) -> QmFixed {
    a.get().distance(b.get()).to_bits()
}

/// Whether they are at most `radius` apart. It takes no square root.
#[unsafe(no_mangle)]
pub extern "C" fn qm_vec2_is_within(a: QmVec2, radius: QmFixed, b: QmVec2) -> bool {
    a.get().is_within(fixed(radius), b.get())
}

/// The zero vector stays as it is.
#[unsafe(no_mangle)]
pub extern "C" fn qm_vec2_normalized(vector: QmVec2) -> QmVec2 {
    vector.get().normalized().into()
}

/// It stops on the target.
#[unsafe(no_mangle)]
pub extern "C" fn qm_vec2_move_toward(from: QmVec2, target: QmVec2, distance: QmFixed) -> QmVec2 {
    from.get().move_toward(target.get(), fixed(distance)).into()
}

#[unsafe(no_mangle)]
pub extern "C" fn qm_vec2_rotated(vector: QmVec2, angle: QmAngle) -> QmVec2 {
    vector.get().rotated(Angle::from_bits(angle)).into()
}

/// The next 64 bits.
#[unsafe(no_mangle)]
pub extern "C" fn qm_rng_next(rng: Option<&mut QmRng>) -> u64 {
    draw(rng, Rng::next_u64)
}

/// A number from 0 up to, but not including, `bound`. A bound of 0 gives 0.
#[unsafe(no_mangle)]
pub extern "C" fn qm_rng_below(rng: Option<&mut QmRng>, bound: u32) -> u32 {
    draw(rng, |rng| rng.below(bound))
}

/// A number from `from` up to, but not including, `to`. An empty range gives `from`.
#[unsafe(no_mangle)]
pub extern "C" fn qm_rng_range(rng: Option<&mut QmRng>, from: i32, to: i32) -> i32 {
    draw(rng, |rng| rng.range(from..to))
}

/// A number that is at least 0 and less than 1.
#[unsafe(no_mangle)]
pub extern "C" fn qm_rng_fraction(rng: Option<&mut QmRng>) -> QmFixed {
    draw(rng, |rng| rng.fraction().to_bits())
}

#[unsafe(no_mangle)]
pub extern "C" fn qm_rng_angle(rng: Option<&mut QmRng>) -> QmAngle {
    draw(rng, |rng| rng.angle().to_bits())
}
