//! Simulated lag on real sockets. It is added on arrival, so a session that closes loses no goodbye.

use std::collections::BTreeMap;

use crate::math::Rng;
use crate::net::{Address, Datagram, IoReply, IoRequest};
use crate::session::{Driver, SimulatedLag, WaitMode};
use crate::time::{Moment, earliest, from_micros, micros};

/// Any more are lost, as in a router whose queue is full.
const MAX_HELD: usize = 16_384;
/// A flood must not keep one call busy.
const READS_PER_CALL: usize = 512;

pub fn add(driver: Box<dyn Driver>, lag: SimulatedLag, seed: u64) -> Box<dyn Driver> {
    if lag == SimulatedLag::default() {
        return driver;
    }
    Box::new(Lagged { driver, lag, rng: Rng::new(seed), held: BTreeMap::new(), arrivals: 0 })
}

struct Lagged {
    driver: Box<dyn Driver>,
    lag: SimulatedLag,
    rng: Rng,
    /// By when each is due, and then by the order of arrival.
    held: BTreeMap<(Moment, u64), (Address, Vec<u8>)>,
    arrivals: u64,
}

impl Lagged {
    fn hold(&mut self, from: Address, bytes: &[u8]) {
        let mut due_at = self.now() + self.lag.delay;
        // A TCP stream neither loses nor reorders.
        if !from.is_stream() {
            if self.rng.below(100) < self.lag.loss_percent {
                return;
            }
            due_at += from_micros(self.rng.below(micros(self.lag.jitter) as u32).into());
        }
        if self.held.len() < MAX_HELD {
            self.arrivals += 1;
            self.held.insert((due_at, self.arrivals), (from, bytes.to_vec()));
        }
    }
}

impl Driver for Lagged {
    fn now(&self) -> Moment {
        self.driver.now()
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<(usize, Address)> {
        for _ in 0..READS_PER_CALL {
            let Some((length, from)) = self.driver.receive(buffer) else { break };
            self.hold(from, &buffer[..length]);
        }
        let now = self.now();
        let (from, bytes) = self.held.first_entry().filter(|first| first.key().0 <= now)?.remove();
        buffer[..bytes.len()].copy_from_slice(&bytes);
        Some((bytes.len(), from))
    }

    fn send(&mut self, datagram: Datagram<'_>) {
        self.driver.send(datagram);
    }

    fn request(&mut self, request: IoRequest) {
        self.driver.request(request);
    }

    fn poll_reply(&mut self) -> Option<IoReply> {
        self.driver.poll_reply()
    }

    fn schedule(&mut self, deadline: Option<Moment>) -> Option<Moment> {
        let next = self.held.first_key_value().map(|(&(due_at, _), _)| due_at);
        self.driver.schedule(earliest([deadline, next]))
    }

    fn wait_mode(&self) -> WaitMode {
        self.driver.wait_mode()
    }

    fn retire(&mut self) -> Option<Box<dyn Driver>> {
        self.driver.retire()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use super::*;
    use crate::time::millis;

    /// The time, and how many datagrams are waiting.
    struct Line(Arc<Mutex<(Moment, u32)>>);

    impl Driver for Line {
        fn now(&self) -> Moment {
            self.0.lock().unwrap().0
        }

        fn receive(&mut self, _: &mut [u8]) -> Option<(usize, Address)> {
            let waiting = &mut self.0.lock().unwrap().1;
            *waiting = waiting.checked_sub(1)?;
            Some((1, Address::opaque(1)))
        }

        fn send(&mut self, _: Datagram<'_>) {}

        fn schedule(&mut self, deadline: Option<Moment>) -> Option<Moment> {
            deadline
        }

        fn wait_mode(&self) -> WaitMode {
            WaitMode::Polling(|_| {})
        }
    }

    #[test]
    fn datagrams_come_between_the_delay_and_its_jitter_and_some_never() {
        let start = Moment::default();
        let line = Arc::new(Mutex::new((start, 500)));
        let lag = SimulatedLag { delay: millis(100), jitter: millis(20), loss_percent: 20 };
        let mut driver = add(Box::new(Line(Arc::clone(&line))), lag, 1);
        let mut count_at = |ms| {
            line.lock().unwrap().0 = start + millis(ms);
            (std::iter::from_fn(|| driver.receive(&mut [0])).count(), driver.schedule(None))
        };
        assert_eq!(count_at(0).0, 0);
        assert!(matches!(count_at(99), (0, Some(at)) if at < start + millis(101)));
        assert!(matches!(count_at(110), (160..240, Some(_))));
        assert!(matches!(count_at(120), (160..240, None)));
    }
}
