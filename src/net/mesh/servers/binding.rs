//! Asks one STUN server how our socket looks from outside, and keeps asking.

use std::net::SocketAddr;
use std::time::Duration;

use rand_chacha::ChaCha20Rng;

use super::stun::{self, Step, Transaction};
use crate::time::{Moment, millis};

/// Holds the mapping open, and notices when it changes. RFC 8445, section 11, asks for no less.
const KEEP_ALIVE: Duration = millis(15_000);
const SHORTEST_INTERVAL: Duration = millis(1000);

pub struct BindingClient {
    pub server: SocketAddr,
    pub mapped: Option<SocketAddr>,
    request: Option<Transaction>,
    asked_at: Moment,
}

impl BindingClient {
    pub fn new(now: Moment, server: SocketAddr, rng: &mut ChaCha20Rng) -> Self {
        Self { server, mapped: None, request: Some(Transaction::binding(now, rng)), asked_at: now }
    }

    /// Asks afresh, as our address may have changed.
    pub fn hurry(&mut self, now: Moment, rng: &mut ChaCha20Rng) {
        if now - self.asked_at >= SHORTEST_INTERVAL {
            (self.request, self.asked_at) = (Some(Transaction::binding(now, rng)), now);
        }
    }

    /// Returns whether the datagram was the answer.
    pub fn on_datagram(&mut self, datagram: &[u8]) -> bool {
        let answered = self.request.take_if(|request| request.is_answered_by(datagram)).is_some();
        if answered {
            self.mapped =
                stun::decode(datagram).as_ref().and_then(stun::mapped_address).or(self.mapped);
        }
        answered
    }

    pub fn deadline(&self) -> Moment {
        self.request.as_ref().map_or(self.asked_at + KEEP_ALIVE, Transaction::deadline)
    }

    /// Returns a datagram for the server, if one is due.
    pub fn poll(&mut self, now: Moment, rng: &mut ChaCha20Rng) -> Option<Vec<u8>> {
        if self.request.is_none() && now >= self.deadline() {
            self.hurry(now, rng);
        }
        match self.request.as_mut()?.poll(now) {
            Step::Send(bytes) => return Some(bytes.to_vec()),
            Step::TimedOut => (self.request, self.asked_at) = (None, now),
            Step::Wait => {}
        }
        None
    }
}
