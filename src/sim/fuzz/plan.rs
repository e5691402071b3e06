//! Turns a seed into a scenario.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::ids::PeerId;
use crate::session::Config;
use crate::sim::fault::{FaultKind, Weather};
use crate::sim::{Fault, Scenario};
use crate::time::millis;

const SECONDS: u64 = 6;
const NETS: [&str; 7] =
    ["lan", "broadband", "wifi", "intercontinental", "awful", "5,5,20", "60,55,5"];
const NATS: [&str; 4] = ["full-cone", "restricted", "port-restricted", "symmetric"];

/// A scenario in the terms of the command line, so that a failure can be repeated there.
#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub players: usize,
    pub net: &'static str,
    pub tick_rate: u32,
    pub fps: Option<u32>,
    pub nats: Vec<&'static str>,
    pub faults: Vec<Fault>,
    /// Slots that suffer nothing worse than a short spell of trouble. There are enough of them to
    /// go on, so all of them must finish together.
    pub innocent: Vec<usize>,
}

impl Plan {
    pub fn new(seed: u64, can_burst: bool) -> Self {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let players = pick(&[2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 8], rng);
        let mut slots: Vec<_> = (0..players).collect();
        slots.shuffle(rng);
        // In a wild run anybody may go, so that only safety and an end can be asked for.
        let victims =
            if rng.random_ratio(1, 4) { players } else { rng.random_range(0..=(players - 1) / 2) };
        let (victims, innocent) = slots.split_at(victims);
        let nats = if rng.random_ratio(1, 4) {
            (0..players).map(|_| pick(&NATS, rng)).collect()
        } else {
            Vec::new()
        };
        let mut dice = Dice { rng, players, can_burst };
        let mut faults: Vec<_> =
            (0..dice.rng.random_range(0..=4)).filter_map(|_| dice.passing_fault()).collect();
        if !victims.is_empty() {
            faults.extend(
                (0..dice.rng.random_range(1..=victims.len() + 1))
                    .map(|_| dice.grave_fault(victims)),
            );
        }
        if innocent.len() >= 3 && nats.is_empty() && dice.rng.random() {
            // A third peer is always left to relay.
            let kind = FaultKind::Cut {
                other: innocent[1],
                lasts: Duration::MAX,
                both_ways: dice.rng.random(),
            };
            faults.push(Fault { at: dice.time(0..=4000), slot: innocent[0], kind });
        }
        faults.sort_by_key(|fault| fault.at);
        Self {
            seed,
            players,
            net: pick(&NETS, rng),
            tick_rate: pick(&[10, 20, 20, 30, 60], rng),
            fps: pick(&[None, None, None, Some(30), Some(60)], rng),
            nats,
            faults,
            innocent: innocent.to_vec(),
        }
    }

    pub fn scenario(&self) -> Scenario {
        let mut scenario = Scenario::new()
            .players(self.players)
            .net(self.net.parse().expect("the listed profiles are valid"))
            .seed(self.seed)
            .length(Duration::from_secs(SECONDS))
            .config(Config::new("simulation", "1").tick_rate(self.tick_rate));
        for (slot, nat) in self.nats.iter().enumerate() {
            scenario = scenario.nat(slot, nat.parse().expect("the listed kinds are valid"));
        }
        self.faults
            .iter()
            .copied()
            .fold(self.fps.into_iter().fold(scenario, Scenario::fps), Scenario::fault)
    }

    /// Plans that each lack one of this one's hardships.
    pub fn simpler(&self) -> Vec<Self> {
        let without = |index| {
            let mut plan = self.clone();
            plan.faults.remove(index);
            plan
        };
        let mut plans: Vec<_> = (0..self.faults.len()).map(without).collect();
        plans.extend(self.fps.map(|_| Self { fps: None, ..self.clone() }));
        plans.extend((!self.nats.is_empty()).then(|| Self { nats: Vec::new(), ..self.clone() }));
        plans.extend((self.net != NETS[0]).then(|| Self { net: NETS[0], ..self.clone() }));
        plans
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, players, net, tick_rate, .. } = self;
        write!(
            f,
            "quickmarch sim --seed {seed} --seconds {SECONDS} --players {players} --net {net} --tick-rate {tick_rate}"
        )?;
        if let Some(fps) = self.fps {
            write!(f, " --fps {fps}")?;
        }
        if !self.nats.is_empty() {
            write!(f, " --nat {}", self.nats.join(","))?;
        }
        self.faults.iter().try_for_each(|fault| write!(f, " --fault {fault}"))
    }
}

fn pick<T: Copy>(options: &[T], rng: &mut ChaCha8Rng) -> T {
    *options.choose(rng).expect("no list of options is empty")
}

struct Dice<'a> {
    rng: &'a mut ChaCha8Rng,
    players: usize,
    can_burst: bool,
}

impl Dice<'_> {
    fn time(&mut self, ms: RangeInclusive<u64>) -> Duration {
        millis(self.rng.random_range(ms))
    }

    /// Around the start, or around the time at which an earlier fault leads to a drop.
    fn moment(&mut self) -> Duration {
        match self.rng.random_range(0..4) {
            0 => self.time(0..=300),
            1 => self.time(10_000..=14_000),
            _ => self.time(0..=SECONDS * 1000 + 500),
        }
    }

    fn other_than(&mut self, slot: usize) -> usize {
        (slot + self.rng.random_range(1..self.players)) % self.players
    }

    /// A fault that no player may be dropped for, even with a few others on top.
    fn passing_fault(&mut self) -> Option<Fault> {
        let (slot, lasts) = (self.rng.random_range(0..self.players), self.time(50..=1000));
        let kind = match self.rng.random_range(0..12) {
            0 => FaultKind::Outage(lasts),
            1 => {
                FaultKind::Cut { other: self.other_than(slot), lasts, both_ways: self.rng.random() }
            }
            2 => FaultKind::Hitch(lasts * pick(&[1, 15], self.rng)),
            3 => FaultKind::Slow(self.time(1..=60)),
            4 => FaultKind::Drift(self.rng.random_range(-20_000..=20_000)),
            5 => FaultKind::Rebind,
            6 | 7 => {
                let (count, bytes) = pick(&[(400, 16), (1, 20_000), (20, 300), (5, 500)], self.rng);
                self.can_burst.then_some(FaultKind::Burst { count, bytes })?
            }
            _ => FaultKind::Weather {
                kind: pick(&Weather::ALL, self.rng).0,
                percent: self.rng.random_range(10..=80),
                lasts: lasts * 2,
            },
        };
        Some(Fault { at: self.moment(), slot, kind })
    }

    fn grave_fault(&mut self, victims: &[usize]) -> Fault {
        let slot = pick(victims, self.rng);
        let lasts =
            if self.rng.random() { self.time(8500..=11_500) } else { self.time(3000..=45_000) };
        let kind = match self.rng.random_range(0..9) {
            0..=2 => FaultKind::Kill,
            3 => FaultKind::Leave,
            4 => FaultKind::Kick,
            5 | 6 => FaultKind::Outage(lasts),
            7 if victims.len() == self.players => {
                FaultKind::Cut { other: self.other_than(slot), lasts, both_ways: self.rng.random() }
            }
            _ => {
                let side = victims.iter().filter(|&&other| other == slot || self.rng.random());
                FaultKind::Split { side: side.map(|&slot| PeerId(slot as u8)).collect(), lasts }
            }
        };
        Fault { at: self.moment(), slot, kind }
    }
}
