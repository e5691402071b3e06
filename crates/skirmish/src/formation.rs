//! Spreads a group over the ground around its destination.

use quickmarch::math::{Fixed, Vec2};

/// A little more than a unit is wide, so that units at rest do not jostle.
const SPACING: Fixed = Fixed::lit("1.25");

/// The places in a square block of `count` units, row by row, as offsets from its centre.
pub(super) fn block(count: usize) -> impl Iterator<Item = Vec2> {
    let columns = columns(count);
    let rows = count.div_ceil(columns);
    let centred = |line: usize, of: usize| SPACING * (2 * line as i64 + 1 - of as i64) / 2;
    (0..count).map(move |place| {
        Vec2::new(centred(place % columns, columns), centred(place / columns, rows))
    })
}

/// The width of a block of `count` units.
pub(super) fn width(count: usize) -> Fixed {
    SPACING * columns(count) as i64
}

/// Puts a group in the order of the places in its [`block`], such that each unit keeps its
/// neighbours and few paths cross.
pub(super) fn line_up<T>(group: &mut [T], position: impl Fn(&T) -> Vec2) {
    // Stable sorts: how an unstable one orders ties may differ between platforms and compilers.
    group.sort_by_key(|member| position(member).y);
    for row in group.chunks_mut(columns(group.len())) {
        row.sort_by_key(|member| position(member).x);
    }
}

fn columns(count: usize) -> usize {
    count.saturating_sub(1).isqrt() + 1
}
