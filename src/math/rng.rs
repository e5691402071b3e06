//! Random numbers that every peer draws alike.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Angle, Fixed};

/// A seeded random generator, to be kept in the game's state.
///
/// It is SplitMix64: eight bytes of state, a period of 2⁶⁴, and no weak seeds. What a seed yields
/// will never change. Anyone who sees one output can predict the rest, so it keeps no secrets.
///
/// ```
/// use quickmarch::math::Rng;
///
/// let (mut here, mut there) = (Rng::new(42), Rng::new(42));
/// let roll = here.range(1..7);
/// assert!((1..7).contains(&roll));
/// assert_eq!(there.range(1..7), roll);
/// ```
// Not `Copy`: an accidental copy would repeat its numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rng {
    state: u64,
}

impl Rng {
    /// The generator for this seed.
    pub const fn new(seed: u64) -> Self {
        Self { state: seed }
    }

    /// The seed of a generator that goes on from here.
    pub const fn to_seed(&self) -> u64 {
        self.state
    }

    /// The next 64 bits.
    pub fn next_u64(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.state;
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    }

    /// A number in `0..bound`, each as likely as the next. A bound of 0 gives 0 and draws nothing.
    pub fn below(&mut self, bound: u32) -> u32 {
        self.below_u64(bound.into()) as u32
    }

    /// A number in the range, each as likely as the next. An empty range gives its start and
    /// draws nothing.
    pub fn range(&mut self, range: Range<i32>) -> i32 {
        let count = if range.is_empty() { 0 } else { range.end.abs_diff(range.start) };
        range.start.wrapping_add_unsigned(self.below(count))
    }

    /// One of the items, each as likely as the next, or `None` if there are none.
    pub fn choose<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.below_u64(items.len() as u64) as usize)
    }

    /// A number that is at least 0 and less than 1.
    pub fn fraction(&mut self) -> Fixed {
        Fixed::from_bits(self.next_u32().into())
    }

    /// Any direction.
    pub fn angle(&mut self) -> Angle {
        Angle::from_bits(self.next_u32())
    }

    fn next_u32(&mut self) -> u32 {
        (self.next_u64() >> 32) as u32
    }

    /// Lemire's method: scale a draw to the bound, and draw again on the few values that would
    /// make some results more likely than others.
    fn below_u64(&mut self, bound: u64) -> u64 {
        let Some(surplus) = bound.wrapping_neg().checked_rem(bound) else { return 0 };
        loop {
            let scaled = u128::from(self.next_u64()) * u128::from(bound);
            if scaled as u64 >= surplus {
                return (scaled >> 64) as u64;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_near_the_size_of_a_draw_shows_no_bias() {
        // Without the second draw, half of the results would be multiples of three.
        let mut rng = Rng::new(1);
        let multiples = (0..30_000).filter(|_| rng.below_u64(3 << 62).is_multiple_of(3)).count();
        assert!((9_700..10_300).contains(&multiples), "{multiples}");
    }
}
