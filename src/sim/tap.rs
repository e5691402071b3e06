//! The simulator's lag and loss, laid over a real socket.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::profile::Uplink;
use super::{Meter, Profile};
use crate::io::plan::Plan;
use crate::io::{OpenError, udp};
use crate::net::{Address, Datagram, IoReply, IoRequest};
use crate::session::{Config, Driver, Session, WaitMode};
use crate::sync::Ticket;
use crate::time::{Moment, earliest};

/// Opens a real UDP session whose datagrams are counted and, if a profile is given, delayed and
/// lost on their way out. Give each peer a tap to get the profile in both directions.
#[derive(Clone, Debug)]
pub struct Tap {
    profile: Option<Profile>,
    seed: u64,
    meter: Meter,
}

impl Tap {
    /// A tap for one session.
    pub fn new(profile: Option<Profile>, seed: u64) -> Self {
        Self { profile, seed, meter: Meter::default() }
    }

    /// The count of what the session sends.
    pub fn meter(&self) -> Meter {
        self.meter.clone()
    }

    /// See [`crate::host`].
    pub fn host<C>(&self, listen: &str, config: Config) -> Result<Session<C>, OpenError> {
        self.open(Plan::host(listen, config)?)
    }

    /// See [`crate::join`] and, with `listen`, [`crate::join_from`].
    pub fn join<C>(
        &self,
        host: &str,
        listen: Option<&str>,
        config: Config,
    ) -> Result<Session<C>, OpenError> {
        self.open(Plan::join(host, listen, config)?)
    }

    /// See [`crate::rejoin`].
    pub fn rejoin<C>(
        &self,
        ticket: &Ticket,
        listen: Option<&str>,
        config: Config,
    ) -> Result<Session<C>, OpenError> {
        self.open(Plan::rejoin(ticket, listen, config)?)
    }

    fn open<C>(&self, plan: Plan) -> Result<Session<C>, OpenError> {
        udp::open(plan, |socket| self.wrap(socket))
    }

    fn wrap(&self, socket: Box<dyn Driver>) -> Box<dyn Driver> {
        Box::new(Tapped {
            opened: socket.now(),
            socket,
            tap: self.clone(),
            rng: ChaCha8Rng::seed_from_u64(self.seed),
            uplink: Uplink::default(),
            held: BTreeMap::new(),
            sent: 0,
        })
    }
}

#[cfg(feature = "rooms")]
impl<C> crate::listing::QuickMatch<C> {
    /// Opens its sessions through `tap`.
    pub fn with_tap(mut self, tap: Tap) -> Self {
        self.wrap = Box::new(move |socket| tap.wrap(socket));
        self
    }
}

struct Held {
    to: Address,
    bytes: Vec<u8>,
    hop_limit: Option<u8>,
}

struct Tapped {
    socket: Box<dyn Driver>,
    tap: Tap,
    opened: Moment,
    rng: ChaCha8Rng,
    uplink: Uplink,
    held: BTreeMap<(Moment, u64), Held>,
    sent: u64,
}

impl Driver for Tapped {
    fn now(&self) -> Moment {
        self.socket.now()
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<(usize, Address)> {
        self.socket.receive(buffer)
    }

    fn send(&mut self, datagram: Datagram<'_>) {
        let size = self.tap.meter.count(datagram.bytes.len());
        let Some(profile) = &self.tap.profile else { return self.socket.send(datagram) };
        let elapsed = self.now() - self.opened;
        let departure = self.uplink.departure(elapsed, size, profile);
        if let Some((departure, transit)) = departure.zip(profile.transit(elapsed, &mut self.rng)) {
            let Datagram { to, bytes, hop_limit } = datagram;
            self.sent += 1;
            self.held.insert(
                (self.opened + departure + transit, self.sent),
                Held { to, bytes: bytes.to_vec(), hop_limit },
            );
        }
    }

    fn request(&mut self, request: IoRequest) {
        self.socket.request(request);
    }

    fn poll_reply(&mut self) -> Option<IoReply> {
        self.socket.poll_reply()
    }

    fn schedule(&mut self, deadline: Option<Moment>) -> Option<Moment> {
        let now = self.now();
        while let Some(due) = self.held.first_entry().filter(|held| held.key().0 <= now) {
            let Held { to, bytes, hop_limit } = due.remove();
            self.socket.send(Datagram { to, bytes: &bytes, hop_limit });
        }
        self.socket.schedule(earliest([deadline, self.held.keys().next().map(|&(at, _)| at)]))
    }

    fn wait_mode(&self) -> WaitMode {
        self.socket.wait_mode()
    }

    fn retire(&mut self) -> Option<Box<dyn Driver>> {
        self.socket.retire()
    }
}
