//! Bytes of any length, as chunks for the bulk lane. Each is compressed as it goes out, so that no
//! one step takes long.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::codec;
use crate::codec::wire::Malformed;
use crate::ids::PeerId;
use crate::net::{Lane, Links, Topic};

const CHUNK_BYTES: usize = 32 * 1024;
/// Enough to keep the link busy, and little to send in vain after a cancel.
const QUEUED_BYTES: usize = 192 * 1024;
/// Well below what a link takes.
const LAST_QUEUED_BYTES: usize = 8 * 1024 * 1024;

#[derive(Debug, Serialize, Deserialize)]
pub struct Chunk {
    total: u64,
    offset: u64,
    #[serde(with = "serde_bytes")]
    packed: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pacing {
    Normal,
    /// A player is held up until this arrives.
    Urgent,
    /// There will be no later chance to send the rest.
    AllAtOnce,
}

/// Sends the `next` messages on the bulk lane for as long as the link wants more.
pub fn fill_lane<M: Serialize>(
    to: PeerId,
    topic: Topic,
    pacing: Pacing,
    net: &mut impl Links,
    mut next: impl FnMut() -> Option<M>,
) {
    let limit = if pacing == Pacing::AllAtOnce { LAST_QUEUED_BYTES } else { QUEUED_BYTES };
    while net.backlog(to, Lane::Bulk).is_some_and(|backlog| backlog < limit)
        && let Some(message) = next()
    {
        net.send_bytes(to.into(), Lane::Bulk, topic.write(&message), pacing == Pacing::Urgent);
    }
}

/// Yields the chunks. Even no bytes make one.
pub struct Upload {
    bytes: Arc<Vec<u8>>,
    next: Option<usize>,
}

impl Upload {
    pub fn new(bytes: Arc<Vec<u8>>, from: u64) -> Self {
        Self { next: Some(from.min(bytes.len() as u64) as usize), bytes }
    }

    pub fn is_done(&self) -> bool {
        self.next.is_none()
    }
}

impl Iterator for Upload {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        let (start, total) = (self.next?, self.bytes.len());
        let end = total.min(start + CHUNK_BYTES);
        self.next = (end < total).then_some(end);
        let packed = codec::compress(&self.bytes[start..end]);
        Some(Chunk { total: total as u64, offset: start as u64, packed })
    }
}

/// Memory grows with what has arrived, never with what is claimed.
#[derive(Default)]
pub struct Download {
    bytes: Vec<u8>,
    total: Option<u64>,
}

impl Download {
    pub fn received(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn total(&self) -> u64 {
        self.total.unwrap_or(0)
    }

    pub fn is_next(&self, chunk: &Chunk) -> bool {
        chunk.offset == self.received()
    }

    /// Takes the next chunk, and returns its bytes.
    pub fn add(&mut self, chunk: &Chunk, limit: usize) -> Result<&[u8], Malformed> {
        let bytes = codec::decompress(&chunk.packed, CHUNK_BYTES).map_err(|_| Malformed)?;
        let start = self.bytes.len();
        let total = *self.total.get_or_insert(chunk.total);
        if !self.is_next(chunk)
            || total != chunk.total
            || total > limit as u64
            || (start + bytes.len()) as u64 > total
        {
            return Err(Malformed);
        }
        self.bytes.extend(bytes);
        Ok(&self.bytes[start..])
    }

    /// Gives up the bytes if they are complete, and starts over.
    pub fn take(&mut self) -> Option<Vec<u8>> {
        (self.total == Some(self.received())).then(|| std::mem::take(self).bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_length_arrives_whole_and_only_within_the_limit() {
        for length in [0, 1, CHUNK_BYTES, 3 * CHUNK_BYTES + 1] {
            let bytes = Arc::new((0..length).map(|n| (n % 251) as u8).collect::<Vec<_>>());
            let mut download = Download::default();
            for chunk in Upload::new(Arc::clone(&bytes), 0) {
                assert_eq!(download.take(), None);
                download.add(&chunk, length).unwrap();
            }
            assert_eq!(download.take().as_ref(), Some(&*bytes));
        }
        let first = Upload::new(Arc::new(vec![0; 100]), 0).next().unwrap();
        assert_eq!(Download::default().add(&first, 99), Err(Malformed));
    }
}
