//! Carries datagrams between simulated machines: lines, delay, loss and broken paths.

use std::collections::BTreeMap;
use std::net::{SocketAddr, SocketAddrV4};
use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedMutRandom;
use rand_chacha::ChaCha8Rng;

use super::fault::Weather;
use super::profile::Uplink;
use super::streams::{Connection, Segment};
use super::topology::{Summit, Topology};
use super::turn_server::{self, Party, Reply, TurnServer};
use super::{LinkTrace, Machine, Meter, Profile};
use crate::net::{Address, Datagram, IoReply};

/// Between two machines behind one router.
const HOME_DELAY: Duration = Duration::from_micros(300);
/// How late a reordered or duplicated datagram may be.
const STRAGGLE: Duration = Duration::from_millis(400);

pub(super) enum Delivery {
    /// With its sender.
    Datagram(Address, Vec<u8>),
    Reply(IoReply),
}

pub(super) enum Leg {
    /// On its way to its receiver's outermost router. The server is no machine.
    Crossing {
        sender: Option<Machine>,
        summit: Summit,
        to: SocketAddrV4,
        sent: Duration,
        bytes: Vec<u8>,
    },
    /// On the receiver's own link.
    Arriving(Machine, Delivery),
    /// On the connection with this index.
    Stream(usize, Segment),
}

#[derive(Default)]
pub(super) struct Line {
    uplink: Uplink,
    /// In bits a second, in place of the profile's.
    pub uplink_speed: Option<u64>,
    pub trace: Option<LinkTrace>,
    pub meter: Meter,
    pub down_until: Duration,
    pub blocks_udp: bool,
    /// What befalls so many percent of its datagrams, and until when.
    pub weather: Vec<(Weather, u8, Duration)>,
}

impl Line {
    fn is_up(&self, now: Duration) -> bool {
        now >= self.down_until && !self.blocks_udp
    }
}

pub(super) struct Internet {
    profile: Profile,
    /// When the profile and the traces start to play.
    pub epoch: Option<Duration>,
    pub lines: Vec<Line>,
    pub topology: Topology,
    /// Until when nothing gets from the first machine to the second.
    pub cuts: BTreeMap<(Machine, Machine), Duration>,
    pub server: TurnServer,
    pub connections: Vec<Connection>,
    /// By arrival, and then in the order of sending.
    in_flight: BTreeMap<(Duration, u64), Leg>,
    sent: u64,
    rng: ChaCha8Rng,
}

impl Internet {
    pub fn new(profile: Profile, rng: ChaCha8Rng) -> Self {
        Self {
            profile,
            epoch: None,
            lines: Vec::new(),
            topology: Topology::default(),
            cuts: BTreeMap::new(),
            server: TurnServer::default(),
            connections: Vec::new(),
            in_flight: BTreeMap::new(),
            sent: 0,
            rng,
        }
    }

    pub fn address_of(&self, machine: Machine) -> Address {
        SocketAddr::from(self.topology.address_of(machine)).into()
    }

    fn elapsed(&self, time: Duration) -> Duration {
        self.epoch.map_or(Duration::ZERO, |epoch| time.saturating_sub(epoch))
    }

    /// What a machine's own link adds to a datagram that was sent at `sent`. `None` is a loss.
    fn link_delay(&self, machine: Machine, sent: Duration) -> Option<Duration> {
        let Some(trace) = &self.lines[machine.0].trace else { return Some(Duration::ZERO) };
        // Before the match, a trace that begins with a loss would keep everybody out.
        trace.delay_at(self.elapsed(sent)).or(self.epoch.is_none().then_some(Duration::ZERO))
    }

    /// One way between a machine and the server. `None` is a loss.
    pub fn delay_to_server(&mut self, sent: Duration, machine: Machine) -> Option<Duration> {
        Some(
            self.link_delay(machine, sent)?
                + self.profile.transit(self.elapsed(sent), &mut self.rng)?,
        )
    }

    pub fn send(&mut self, now: Duration, sender: Machine, datagram: &Datagram<'_>) -> Option<()> {
        let line = &mut self.lines[sender.0];
        let size = line.meter.count(datagram.bytes.len());
        let profile = line.uplink_speed.into_iter().fold(self.profile, Profile::with_uplink);
        let departure = line.uplink.departure(now, size, &profile)?;
        if datagram.to.is_stream() {
            self.send_on_stream(departure, sender, datagram.to, datagram.bytes);
            return Some(());
        } else if !line.is_up(now) {
            return None;
        }
        let SocketAddr::V4(to) = datagram.to.as_udp()? else { return None };
        let summit = self.topology.ascend(now, sender, to, datagram.hop_limit, &mut self.rng)?;
        let leaves = departure + self.link_delay(sender, now)?;
        let transit = if summit.realm.is_some() {
            HOME_DELAY
        } else {
            self.profile.transit(self.elapsed(now), &mut self.rng)?
        };
        let (mut bytes, mut arrivals) = (datagram.bytes.to_vec(), vec![leaves + transit]);
        for &(weather, percent, until) in &self.lines[sender.0].weather {
            if now < until && self.rng.random_ratio(percent.into(), 100) {
                let late = leaves + transit + STRAGGLE.mul_f64(self.rng.random());
                match weather {
                    Weather::Loss => return None,
                    Weather::Duplicate => arrivals.push(late),
                    Weather::Reorder => arrivals[0] = late,
                    Weather::Corrupt => {
                        let flips = self.rng.random_range(1..=u8::MAX);
                        *bytes.choose_mut(&mut self.rng)? ^= flips;
                    }
                }
            }
        }
        for arrival in arrivals {
            self.launch(
                arrival,
                Leg::Crossing { sender: Some(sender), summit, to, sent: now, bytes: bytes.clone() },
            );
        }
        Some(())
    }

    pub fn reply(&mut self, at: Duration, to: Machine, reply: IoReply) {
        self.launch(at, Leg::Arriving(to, Delivery::Reply(reply)));
    }

    /// Ends a machine's connections, and forgets the answers that it awaits.
    pub fn on_killed(&mut self, machine: Machine) {
        self.break_connections(machine);
        self.in_flight.retain(
            |_, leg| !matches!(leg, Leg::Arriving(to, Delivery::Reply(_)) if *to == machine),
        );
    }

    /// Hands the server a message, and sends what it has to say.
    pub fn ask_server(&mut self, now: Duration, from: Party, bytes: &[u8]) -> Option<()> {
        match self.server.on_message(now, from, bytes)? {
            Reply { to: Party::Stream(index), bytes } => {
                self.send_segment(now, index, Segment::ToMachine(bytes))
            }
            Reply { to: Party::Udp(to, port), bytes } => {
                let arrival = now + self.profile.transit(self.elapsed(now), &mut self.rng)?;
                let summit = Summit {
                    from: SocketAddrV4::new(*turn_server::ADDRESS.ip(), port),
                    realm: None,
                };
                self.launch(arrival, Leg::Crossing { sender: None, summit, to, sent: now, bytes });
            }
        }
        Some(())
    }

    pub fn launch(&mut self, arrival: Duration, leg: Leg) {
        self.sent += 1;
        self.in_flight.insert((arrival, self.sent), leg);
    }

    pub fn next_arrival(&self) -> Option<Duration> {
        self.in_flight.first_key_value().map(|(&(at, _), _)| at)
    }

    /// Moves the next datagram on, and returns it if that brings it to a machine.
    pub fn deliver(&mut self) -> Option<(Machine, Delivery)> {
        let ((now, _), leg) = self.in_flight.pop_first()?;
        let (to, delivery) = match leg {
            Leg::Stream(index, segment) => return self.on_segment(now, index, segment),
            Leg::Arriving(to, reply @ Delivery::Reply(_)) => return Some((to, reply)),
            Leg::Arriving(to, delivery) => (to, delivery),
            Leg::Crossing { summit, to, bytes, .. } if to.ip() == turn_server::ADDRESS.ip() => {
                self.ask_server(now, Party::Udp(summit.from, to.port()), &bytes);
                return None;
            }
            Leg::Crossing { sender, summit, to, sent, bytes } => {
                let to = self.topology.descend(now, &summit, to)?;
                if sender
                    .and_then(|sender| self.cuts.get(&(sender, to)))
                    .is_some_and(|&until| sent < until)
                {
                    return None;
                }
                let delivery = Delivery::Datagram(SocketAddr::from(summit.from).into(), bytes);
                match self.link_delay(to, sent)? {
                    Duration::ZERO => (to, delivery),
                    delay => {
                        self.launch(now + delay, Leg::Arriving(to, delivery));
                        return None;
                    }
                }
            }
        };
        self.lines[to.0].is_up(now).then_some((to, delivery))
    }
}
