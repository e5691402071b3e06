//! Field-by-field reading and writing, for the packets in which every byte counts.

/// The bytes ended early, or held a value that the format does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn rest(self) -> &'a [u8] {
        self.0
    }

    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| Malformed)
    }

    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_le_bytes)
    }

    /// An unsigned LEB128 number that fits `T`.
    pub fn varint<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        let mut value = 0;
        // Nine bytes hold 63 bits, so that sums of a few such numbers cannot overflow.
        for shift in (0..63).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return T::try_from(value).map_err(|_| Malformed);
            }
        }
        Err(Malformed)
    }

    /// Bytes that follow their count.
    pub fn counted(&mut self) -> Result<&'a [u8], Malformed> {
        let count = self.varint()?;
        self.take(count)
    }
}

/// The writing half of [`Reader`].
pub(crate) trait Put {
    fn put(&mut self, bytes: &[u8]);

    fn put_u16(&mut self, value: u16) {
        self.put(&value.to_le_bytes());
    }

    fn put_varint(&mut self, value: impl Into<u64>) {
        let mut value = value.into();
        while value >= 0x80 {
            self.put(&[value as u8 | 0x80]);
            value >>= 7;
        }
        self.put(&[value as u8]);
    }

    fn put_counted(&mut self, bytes: &[u8]) {
        self.put_varint(bytes.len() as u64);
        self.put(bytes);
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

impl<A: smallvec::Array<Item = u8>> Put for smallvec::SmallVec<A> {
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_round_trip_at_every_width() {
        for value in (0..63).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit]) {
            let mut bytes = Vec::new();
            bytes.put_varint(value);
            assert_eq!(Reader::new(&bytes).varint(), Ok(value));
        }
    }

    #[test]
    fn short_endless_and_oversized_fields_are_malformed() {
        assert_eq!(Reader::new(&[0x80]).varint::<u64>(), Err(Malformed));
        assert_eq!(Reader::new(&[0xff; 20]).varint::<u64>(), Err(Malformed));
        assert_eq!(Reader::new(&[0x80, 2]).varint::<u8>(), Err(Malformed));
        assert_eq!(Reader::new(&[3, 1, 2]).counted(), Err(Malformed));
    }
}
