//! Finds what is near a point without looking at everything.

use std::ops::Range;

use quickmarch::math::{Fixed, Vec2};

/// Items sorted into square cells, `2^CELL_BITS` wide.
///
/// The cells wrap round like a torus, and there are about as many as items, so the cost of building
/// a grid does not depend on the size of the map. That makes it cheap enough to build afresh for
/// every step, which leaves no cache to save or restore.
pub(super) struct Grid<T, const CELL_BITS: u32> {
    /// Cells along each side: a power of two.
    side: usize,
    /// Where each cell's entries start, and then where the last cell's end.
    starts: Vec<usize>,
    entries: Vec<(Vec2, T)>,
}

impl<T: Copy, const CELL_BITS: u32> Grid<T, CELL_BITS> {
    pub fn new(items: impl Iterator<Item = (Vec2, T)>) -> Self {
        let items: Vec<_> = items.collect();
        let side = (items.len().isqrt() + 1).next_power_of_two();
        let mut grid = Self { side, starts: vec![0; side * side + 1], entries: items.clone() };

        // A counting sort. Each cell's mark begins at its end, and filling it walks the mark back.
        for &(position, _) in &items {
            let cell = grid.cell_at(position);
            grid.starts[cell] += 1;
        }
        for cell in 1..grid.starts.len() {
            grid.starts[cell] += grid.starts[cell - 1];
        }
        for &entry in &items {
            let cell = grid.cell_at(entry.0);
            grid.starts[cell] -= 1;
            grid.entries[grid.starts[cell]] = entry;
        }
        grid
    }

    /// The items at most `radius` from `centre`, in an order that is the same on every platform.
    pub fn within(&self, radius: Fixed, centre: Vec2) -> impl Iterator<Item = (Vec2, T)> {
        self.lines(centre.y, radius)
            .flat_map(move |row| self.lines(centre.x, radius).map(move |col| self.cell(col, row)))
            .flat_map(|cell| &self.entries[self.starts[cell]..self.starts[cell + 1]])
            .filter(move |(position, _)| position.is_within(radius, centre))
            .copied()
    }

    /// The rows or columns within `radius` of `middle`, cut short before they come round again.
    fn lines(&self, middle: Fixed, radius: Fixed) -> Range<i64> {
        let (first, last) = (Self::line(middle - radius), Self::line(middle + radius));
        first..(last + 1).min(first + self.side as i64)
    }

    fn line(coordinate: Fixed) -> i64 {
        coordinate.to_bits() >> (Fixed::FRAC_NBITS + CELL_BITS)
    }

    fn cell(&self, column: i64, row: i64) -> usize {
        let wrap = |line: i64| line as usize & (self.side - 1);
        wrap(row) * self.side + wrap(column)
    }

    fn cell_at(&self, position: Vec2) -> usize {
        self.cell(Self::line(position.x), Self::line(position.y))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use quickmarch::math::Rng;

    #[test]
    fn a_search_finds_exactly_what_looking_at_everything_finds() {
        let mut rng = Rng::new(1);
        let mut any_point = || Vec2::from_ints(rng.range(-40..40), rng.range(-40..40));
        for count in [0, 1, 5, 300] {
            let points: Vec<_> = (0..count).map(|_| any_point()).collect();
            let grid = Grid::<usize, 2>::new(points.iter().copied().zip(0..));
            for radius in (0..100).map(Fixed::from_num) {
                let centre = any_point();
                let mut found: Vec<_> = grid.within(radius, centre).map(|(_, item)| item).collect();
                found.sort_unstable();
                let near = (0..count).filter(|&item| points[item].is_within(radius, centre));
                assert_eq!(found, near.collect::<Vec<_>>());
            }
        }
    }
}
