//! Carries datagrams between simulated machines: lines, delay, loss and broken paths.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use rand_chacha::ChaCha8Rng;

use super::profile::Uplink;
use super::{LinkTrace, Machine, Meter, Profile};
use crate::mesh::{Address, Datagram};

const PORT: u16 = 7000;

pub(super) struct Parcel {
    pub from: Address,
    pub to: Machine,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Line {
    uplink: Uplink,
    pub trace: Option<LinkTrace>,
    pub meter: Meter,
    pub down_until: Duration,
}

pub(super) struct Internet {
    profile: Profile,
    /// When the profile and the traces start to play.
    pub epoch: Option<Duration>,
    pub lines: Vec<Line>,
    /// Until when nothing gets from the first machine to the second.
    pub cuts: BTreeMap<(Machine, Machine), Duration>,
    /// By arrival, and then in the order of sending.
    in_flight: BTreeMap<(Duration, u64), Parcel>,
    sent: u64,
    rng: ChaCha8Rng,
}

impl Internet {
    pub fn new(profile: Profile, rng: ChaCha8Rng) -> Self {
        Self {
            profile,
            epoch: None,
            lines: Vec::new(),
            cuts: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            sent: 0,
            rng,
        }
    }

    /// From the range that RFC 2544 sets aside for tests.
    pub fn address_of(machine: Machine) -> Address {
        let [high, low] = (machine.0 as u16).to_be_bytes();
        SocketAddr::from((Ipv4Addr::new(198, 18, high, low), PORT)).into()
    }

    fn machine_at(&self, address: Address) -> Option<Machine> {
        let SocketAddr::V4(socket) = address.as_udp()? else { return None };
        let [_, _, high, low] = socket.ip().octets();
        let machine = Machine(u16::from_be_bytes([high, low]).into());
        (machine.0 < self.lines.len() && Self::address_of(machine) == address).then_some(machine)
    }

    pub fn send(&mut self, now: Duration, from: Machine, datagram: &Datagram<'_>) -> Option<()> {
        let line = &mut self.lines[from.0];
        let size = line.meter.count(datagram.bytes.len());
        let departure = line.uplink.departure(now, size, &self.profile)?;
        let to = self.machine_at(datagram.to).filter(|_| datagram.hop_limit.is_none())?;
        if now < self.lines[from.0].down_until
            || self.cuts.get(&(from, to)).is_some_and(|&until| now < until)
        {
            return None;
        }
        let elapsed = self.epoch.map_or(Duration::ZERO, |epoch| now - epoch);
        let mut arrival = departure + self.profile.transit(elapsed, &mut self.rng)?;
        for trace in [from, to].iter().filter_map(|end| self.lines[end.0].trace.as_ref()) {
            // Before the match, a trace that begins with a loss would keep everybody out.
            arrival +=
                trace.delay_at(elapsed).or(self.epoch.is_none().then_some(Duration::ZERO))?;
        }
        self.sent += 1;
        let parcel = Parcel { from: Self::address_of(from), to, bytes: datagram.bytes.to_vec() };
        self.in_flight.insert((arrival, self.sent), parcel);
        Some(())
    }

    pub fn next_arrival(&self) -> Option<Duration> {
        self.in_flight.first_key_value().map(|(&(at, _), _)| at)
    }

    /// Takes the next datagram off the wire. `None` if it is lost at the last moment.
    pub fn deliver(&mut self) -> Option<Parcel> {
        let ((at, _), parcel) = self.in_flight.pop_first()?;
        (at >= self.lines[parcel.to.0].down_until).then_some(parcel)
    }
}
