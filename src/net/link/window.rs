//! Which packet numbers have been seen, so that no packet is accepted twice.

const WORDS: usize = 16;
/// How far behind the newest a packet may be. One word is kept spare, as in RFC 6479.
const SPAN: u64 = (WORDS as u64 - 1) * 64;
/// The loss estimate forgets half of what it knows after so many packets.
const LOSS_MEMORY: u64 = 512;

#[derive(Default)]
pub struct ReplayWindow {
    /// One past the highest number accepted.
    next: u64,
    seen: [u64; WORDS],
    expected: u64,
    arrived: u64,
}

impl ReplayWindow {
    /// The number nearest to the next expected one that ends in these bits (RFC 9000, A.3).
    pub fn expand(&self, low_bits: u64, width: u32) -> u64 {
        let unused = u64::BITS - width;
        let ahead = (low_bits.wrapping_sub(self.next) << unused).cast_signed() >> unused;
        self.next.checked_add_signed(ahead).unwrap_or(low_bits)
    }

    pub fn is_fresh(&self, number: u64) -> bool {
        let (word, bit) = position(number);
        number >= self.next || (self.next - number <= SPAN && self.seen[word] & bit == 0)
    }

    /// Call only for a fresh packet that has proved authentic.
    pub fn accept(&mut self, number: u64) {
        if number >= self.next {
            for stale in (self.next.div_ceil(64)..=number / 64).take(WORDS) {
                self.seen[stale as usize % WORDS] = 0;
            }
            self.expected += number + 1 - self.next;
            self.next = number + 1;
        }
        let (word, bit) = position(number);
        self.seen[word] |= bit;
        self.arrived += 1;
        if self.expected >= 2 * LOSS_MEMORY {
            self.expected /= 2;
            self.arrived /= 2;
        }
    }

    /// Recent packets that never came, in thousandths.
    pub fn loss_per_mille(&self) -> u32 {
        (self.expected.saturating_sub(self.arrived) * 1000 / self.expected.max(1)) as u32
    }
}

fn position(number: u64) -> (usize, u64) {
    ((number / 64) as usize % WORDS, 1 << (number % 64))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn it_matches_a_set_under_reordering_jumps_and_wrapping() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let (mut window, mut seen, mut newest) = (ReplayWindow::default(), BTreeSet::new(), 0u64);
        for _ in 0..50_000 {
            let reach = if rng.random_ratio(1, 100) { 3000 } else { 20 };
            let number = newest.saturating_add_signed(rng.random_range(-reach..=reach));
            assert_eq!(window.expand(number & 0x7fff, 15), number);
            let fresh = !seen.contains(&number) && number + SPAN > newest;
            assert_eq!(window.is_fresh(number), fresh, "{number} after {newest}");
            if fresh {
                window.accept(number);
                seen.insert(number);
                newest = newest.max(number);
            }
        }
        assert!(newest > 4 * 65_536);
    }

    #[test]
    fn gaps_count_as_loss() {
        let mut window = ReplayWindow::default();
        (0..10_000).filter(|number| number % 10 != 0).for_each(|number| window.accept(number));
        assert!((95..=105).contains(&window.loss_per_mille()));
    }
}
