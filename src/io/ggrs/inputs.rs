//! The inputs in a ggrs message: each with a length of two bytes before it, and all run-length
//! coded.

/// Room for a full queue of the largest inputs that fit a datagram.
const MAX_UNPACKED_BYTES: usize = 128 * 1024;
/// Enough for any run within that limit.
const MAX_HEADER_BYTES: usize = 3;

pub struct Inputs {
    bytes: Vec<u8>,
    /// Where each input ends.
    ends: Vec<usize>,
}

impl Inputs {
    pub fn unpack(packed: &[u8]) -> Option<Self> {
        check_runs(packed)?;
        let bytes = bitfield_rle::decode(packed).ok()?;
        let (mut ends, mut rest) = (Vec::new(), &bytes[..]);
        while !rest.is_empty() {
            let (&length, body) = rest.split_first_chunk()?;
            rest = body.get(u16::from_le_bytes(length).into()..)?;
            ends.push(bytes.len() - rest.len());
        }
        Some(Self { bytes, ends })
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// `None` for none.
    pub fn pack_first(&self, count: usize) -> Option<Vec<u8>> {
        Some(bitfield_rle::encode(&self.bytes[..*self.ends.get(count.checked_sub(1)?)?]))
    }
}

/// The decoder panics on a header that is cut short, and allocates whatever a run claims.
fn check_runs(mut packed: &[u8]) -> Option<()> {
    let mut room = MAX_UNPACKED_BYTES;
    while !packed.is_empty() {
        let last = packed.iter().take(MAX_HEADER_BYTES).position(|byte| byte & 0x80 == 0)?;
        let (header, rest) = packed.split_at(last + 1);
        let header = header.iter().rfold(0, |high, byte| high << 7 | usize::from(byte & 0x7f));
        let (length, literal) =
            if header & 1 == 1 { (header >> 2, 0) } else { (header >> 1, header >> 1) };
        (room, packed) = (room.checked_sub(length)?, rest.get(literal..)?);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn runs_that_add_up_to_too_much_are_refused() {
        let zeros = |length| bitfield_rle::encode(vec![0; length]);
        assert!(Inputs::unpack(&zeros(MAX_UNPACKED_BYTES)).is_some());
        assert!(Inputs::unpack(&[zeros(MAX_UNPACKED_BYTES), zeros(2)].concat()).is_none());
    }

    proptest! {
        #[test]
        fn any_bytes_unpack_within_the_limit_or_not_at_all(packed: Vec<u8>) {
            let inputs = Inputs::unpack(&packed);
            prop_assert!(inputs.is_none_or(|inputs| inputs.bytes.len() <= MAX_UNPACKED_BYTES));
        }

        #[test]
        fn the_first_inputs_pack_as_if_there_were_no_others(inputs: Vec<Vec<u8>>, count in 1..9usize) {
            let pack = |inputs: &[Vec<u8>]| {
                let framed = |input: &Vec<u8>| [&(input.len() as u16).to_le_bytes(), &input[..]].concat();
                bitfield_rle::encode(inputs.iter().flat_map(framed).collect::<Vec<_>>())
            };
            let all = Inputs::unpack(&pack(&inputs)).unwrap();
            prop_assert_eq!(all.count(), inputs.len());
            prop_assert_eq!(all.pack_first(count), inputs.get(..count).map(pack));
        }
    }
}
