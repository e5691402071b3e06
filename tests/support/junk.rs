//! What a stranger with no keys can send to a peer's port.

use quickmarch::math::Rng;

/// Half are well-formed hellos, each of a new handshake. The rest are hellos of another version, and
/// noise of any length behind each first byte.
pub fn junk(rng: &mut Rng) -> Vec<u8> {
    let (start, length) = match rng.below(8) {
        0..4 => (b"\x10QMAR\x02\x00".to_vec(), 99),
        4 => (b"\x10QMAR\x09\x00".to_vec(), 7 + rng.below(100)),
        // An answer, a confirmation and data, each for one of the first links.
        5 => (vec![[0x12, 0x13, 0x80, 0x81][rng.below(4) as usize], rng.below(4) as u8], 100),
        _ => (Vec::new(), rng.below(1400)),
    };
    let noise = std::iter::repeat_with(|| rng.next_u64().to_le_bytes()).flatten();
    start.into_iter().chain(noise).take(length as usize).collect()
}
