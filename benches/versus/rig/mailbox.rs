//! What either engine has in place of a socket: two buffers, which the arena fills and empties.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

/// More than one wake ever needs, so that no allocation of a tray's counts as an engine's.
const TRAY_BYTES: usize = 256 * 1024;
const TRAY_DATAGRAMS: usize = 4096;

/// Datagrams, each with the slot that it is from or for.
pub struct Tray {
    bytes: Vec<u8>,
    datagrams: VecDeque<(usize, Range<usize>)>,
}

impl Tray {
    fn new() -> Self {
        Self {
            bytes: Vec::with_capacity(TRAY_BYTES),
            datagrams: VecDeque::with_capacity(TRAY_DATAGRAMS),
        }
    }

    pub fn put(&mut self, slot: usize, datagram: &[u8]) {
        if self.datagrams.is_empty() {
            self.bytes.clear();
        }
        self.datagrams.push_back((slot, self.bytes.len()..self.bytes.len() + datagram.len()));
        self.bytes.extend_from_slice(datagram);
    }

    pub fn take(&mut self) -> Option<(usize, &[u8])> {
        self.datagrams.pop_front().map(|(slot, range)| (slot, &self.bytes[range]))
    }

    pub fn sort_by_slot(&mut self) {
        self.datagrams.make_contiguous().sort_by_key(|&(slot, _)| slot);
    }
}

pub struct Trays {
    pub incoming: Tray,
    pub outgoing: Tray,
    /// How soon the engine wants to be woken again.
    pub timer: Option<Duration>,
}

#[derive(Clone)]
pub struct Mailbox {
    pub slot: usize,
    trays: Arc<Mutex<Trays>>,
}

impl Mailbox {
    pub fn new(slot: usize) -> Self {
        let trays = Trays { incoming: Tray::new(), outgoing: Tray::new(), timer: None };
        Self { slot, trays: Arc::new(Mutex::new(trays)) }
    }

    pub fn open(&self) -> MutexGuard<'_, Trays> {
        self.trays.lock().expect("a panic ends the benchmark")
    }
}
