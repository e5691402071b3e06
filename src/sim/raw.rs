//! Plain datagrams on the model network, so that a benchmark can run another engine through it.

use std::time::Duration;

use super::{Machine, Network};
use crate::net::{Address, Datagram};
use crate::session::Driver;
use crate::time::Moment;

/// A machine's clock and line, with no session on them. It is no part of the stable API.
#[allow(missing_debug_implementations)]
pub struct RawSocket {
    driver: Box<dyn Driver>,
    address: Address,
}

impl RawSocket {
    /// Replaces whatever ran on `machine`. If `polled`, it wakes only for [`Network::wake_at`].
    pub fn new(network: &mut Network, machine: Machine, polled: bool) -> Self {
        let (driver, address) = network.plug_in(machine, polled);
        Self { driver, address }
    }

    /// Where others reach it.
    pub fn address(&self) -> Address {
        self.address
    }

    /// What the machine's own clock shows.
    pub fn clock(&self) -> Duration {
        self.driver.now() - Moment::default()
    }

    /// Sends a datagram of any length.
    pub fn send(&mut self, to: Address, bytes: &[u8]) {
        self.driver.send(Datagram { to, bytes, hop_limit: None });
    }

    /// Takes a datagram that has arrived, cut to the buffer's length.
    pub fn receive(&mut self, buffer: &mut [u8]) -> Option<(usize, Address)> {
        self.driver.receive(buffer)
    }

    /// Wakes the machine after so long by its own clock, in place of any time set before.
    pub fn set_timer(&mut self, after: Option<Duration>) {
        let now = self.driver.now();
        self.driver.schedule(after.map(|after| now + after));
    }
}
