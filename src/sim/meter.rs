//! Counts what a machine puts on the wire.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::net::IP_HEADER_BYTES;

/// A live count of the datagrams that one machine has sent. Clones share the count.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<(AtomicU64, AtomicUsize)>);

impl Meter {
    /// Bytes sent, with 28 bytes of IP and UDP header for each datagram.
    pub fn bytes(&self) -> u64 {
        self.0.0.load(Relaxed)
    }

    /// The size of the largest datagram, without headers.
    pub fn largest_datagram(&self) -> usize {
        self.0.1.load(Relaxed)
    }

    /// Returns the datagram's size on the wire.
    pub(super) fn count(&self, payload: usize) -> usize {
        self.0.0.fetch_add((payload + IP_HEADER_BYTES) as u64, Relaxed);
        self.0.1.fetch_max(payload, Relaxed);
        payload + IP_HEADER_BYTES
    }
}
