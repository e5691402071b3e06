//! Turns a seed into a scenario.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::game::Speed;
use crate::ids::PeerId;
use crate::session::Config;
use crate::sim::fault::{FaultKind, Weather};
use crate::sim::{Fault, Scenario};
use crate::time::millis;

const SHORT_SECONDS: u64 = 6;
/// Long enough for a comeback.
const LONG_SECONDS: u64 = 32;
/// From the end of the last fault, or from the drop that it leads to, on the worst network here.
const COMEBACK_TIME: Duration = millis(20_000);
const SAVED_AFTER_SECONDS: u64 = 1;
const SILENCE_TIMEOUT: Duration = millis(10_000);
/// The match slows to a quarter at most, and a machine has to be a fourth quicker than that to gain on it in time.
const LONGEST_GAME_SECOND: Duration = millis(3200);
const NETS: [&str; 7] =
    ["lan", "broadband", "wifi", "intercontinental", "awful", "5,5,20", "60,55,5"];
const VERY_LOSSY: [&str; 2] = ["awful", "5,5,20"];
const NATS: [&str; 4] = ["full-cone", "restricted", "port-restricted", "symmetric"];

/// A scenario in the terms of the command line, so that a failure can be repeated there.
#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub seconds: u64,
    pub players: usize,
    pub spectators: usize,
    pub has_referee: bool,
    pub is_star: bool,
    pub trusts_host: bool,
    /// The shared delay and the patience, if they are less than usual, so that small troubles make players trail.
    pub tolerance: Option<(Duration, Duration)>,
    /// The match goes on from a save.
    pub is_resumed: bool,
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
        let players = match rng.random_ratio(1, 40) {
            true => rng.random_range(9..=16),
            false => pick(&[2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 8], rng),
        };
        let (spectators, has_referee) = (pick(&[0, 0, 0, 1, 2], rng), rng.random_ratio(1, 5));
        let is_star = has_referee && rng.random_ratio(2, 5);
        let all = players + spectators + usize::from(has_referee);
        let mut slots: Vec<_> = (0..players).chain(players + spectators..all).collect();
        slots.shuffle(rng);
        // In a wild run anybody may go, so nobody in particular has to finish.
        let victims = if rng.random_ratio(1, 4) {
            slots.len()
        } else {
            rng.random_range(0..=(slots.len() - 1) / 2)
        };
        // Nobody in a star is safe unless its referee is.
        let victims =
            if is_star && slots[..victims].contains(&(all - 1)) { slots.len() } else { victims };
        let (victims, innocent) = slots.split_at(victims);
        let is_wild = innocent.is_empty();
        let victims: Vec<_> =
            victims.iter().copied().chain(players..players + spectators).collect();
        let is_long = !victims.is_empty() && rng.random_ratio(1, 3);
        let nats = if rng.random_ratio(1, 4) {
            (0..all).map(|_| pick(&NATS, rng)).collect()
        } else {
            Vec::new()
        };
        let fps = pick(&[None, None, None, Some(30), Some(60)], rng);
        // A game that has no background thread is silent while it hangs.
        let mut dice = Dice {
            rng,
            slots: all,
            can_burst,
            hitches: if fps.is_some() { &[1] } else { &[1, 15] },
        };
        let mut faults: Vec<_> =
            (0..dice.rng.random_range(0..=4)).filter_map(|_| dice.passing_fault()).collect();
        if !victims.is_empty() {
            faults.extend(
                (0..dice.rng.random_range(1..=victims.len() + 1))
                    .map(|_| dice.grave_fault(&victims, is_wild)),
            );
        }
        if innocent.len() >= 3 && !is_star && nats.is_empty() && dice.rng.random() {
            // A third peer is always left to relay.
            let kind = FaultKind::Cut {
                other: innocent[1],
                lasts: Duration::MAX,
                both_ways: dice.rng.random(),
            };
            faults.push(Fault { at: dice.time(0..=4000), slot: innocent[0], kind });
        }
        for _ in 0..pick(&[0, 0, 0, 0, 1, 1, 2], dice.rng) {
            faults.push(Fault {
                at: dice.moment(),
                slot: pick(&slots, dice.rng),
                kind: FaultKind::Desync,
            });
        }
        if victims.len() > 1 && dice.rng.random_ratio(1, 5) {
            faults.extend(dice.crashes_at_once(&victims));
        }
        // A referee whose rules differ is right against any majority.
        let mortals: Vec<_> = victims
            .iter()
            .copied()
            .filter(|&slot| is_wild || slot < players + spectators)
            .collect();
        if !mortals.is_empty() && dice.rng.random_ratio(1, 8) {
            faults.push(dice.fault(&mortals, FaultKind::Diverge));
        }
        let seated: Vec<_> = victims.iter().copied().filter(|&slot| slot < players).collect();
        match dice.rng.random_range(0..8) {
            0 if !seated.is_empty() => faults.push(dice.fault(&seated, FaultKind::Eject)),
            1 => {
                let (slot, step) =
                    (dice.rng.random_range(0..players), dice.rng.random_range(1..players));
                faults.push(dice.fault(&[slot], FaultKind::HandOver((slot + step) % players)));
            }
            _ => {}
        }
        for _ in 0..pick(&[0, 0, 0, 1, 2], dice.rng) {
            faults.push(dice.fault(&slots, FaultKind::Save));
        }
        if !victims.is_empty() && dice.rng.random_ratio(1, 3) {
            let (at, slot) = (dice.time(10_000..=20_000), pick(&victims, dice.rng));
            faults.push(Fault { at, slot, kind: FaultKind::PlayOn });
        }
        if !seated.is_empty() && dice.rng.random_ratio(1, 3) {
            faults.extend(dice.straggler(&seated));
        }
        let guests: Vec<_> =
            seated.iter().copied().filter(|&slot| has_referee || slot != 0).collect();
        if !guests.is_empty() && dice.rng.random_ratio(1, 6) {
            let (at, slot) = (dice.time(0..=4000), pick(&guests, dice.rng));
            faults.push(Fault { at, slot, kind: FaultKind::Join });
        }
        faults.sort_by_key(|fault| fault.at);
        Self {
            seed,
            seconds: if is_long { LONG_SECONDS } else { SHORT_SECONDS },
            players,
            spectators,
            has_referee,
            is_star,
            trusts_host: rng.random_ratio(1, 3),
            tolerance: rng
                .random_ratio(1, 3)
                .then(|| (millis(pick(&[0, 60, 250], rng)), millis(pick(&[30, 100, 400], rng)))),
            is_resumed: rng.random_ratio(1, 10),
            net: pick(&NETS, rng),
            tick_rate: pick(if is_long { &[5, 10, 10, 20] } else { &[10, 20, 30, 60] }, rng),
            fps,
            nats,
            faults,
            innocent: innocent.to_vec(),
        }
    }

    /// The slots that must be in the match at its end, if that comes after so long. Nobody can get in
    /// while the survivors wait for a quorum, so the time counts from when they `played_on`, if they had to.
    pub fn due_back(&self, lasted: Duration, played_on: Option<Duration>) -> Vec<usize> {
        let ends = self.faults.iter().map(|fault| match fault.kind {
            // A third peer relays.
            FaultKind::Cut { lasts: Duration::MAX, .. } => fault.at,
            FaultKind::Outage(lasts)
            | FaultKind::Restart(lasts)
            | FaultKind::Hitch(lasts)
            | FaultKind::Cut { lasts, .. }
            | FaultKind::Split { lasts, .. } => fault.at + lasts.max(SILENCE_TIMEOUT),
            FaultKind::Save | FaultKind::PlayOn | FaultKind::HandOver(_) => fault.at,
            _ => fault.at + SILENCE_TIMEOUT,
        });
        let has_time = ends.max().max(played_on).is_none_or(|end| end + COMEBACK_TIME <= lasted);
        (0..self.players + self.spectators + usize::from(self.has_referee))
            .filter(|&slot| has_time && !self.is_gone(slot))
            .collect()
    }

    /// Whether a fault takes this slot out for good.
    pub fn is_gone(&self, slot: usize) -> bool {
        let is_spectator = (self.players..self.players + self.spectators).contains(&slot);
        self.faults.iter().filter(|fault| fault.slot == slot).any(|fault| match fault.kind {
            FaultKind::Kill | FaultKind::Leave | FaultKind::Kick | FaultKind::Eject => true,
            FaultKind::Diverge => !is_spectator,
            // A latecomer tries once, and may not be let in while the match is in trouble.
            FaultKind::Join => {
                self.is_very_lossy() || self.faults.iter().any(Fault::can_part_peers)
            }
            FaultKind::Restart(_) if self.is_hub(slot) => true,
            // Once it is out, a machine that is hardly above the least speed never catches up.
            FaultKind::Slow(cost) if cost * self.tick_rate > LONGEST_GAME_SECOND => {
                self.faults.iter().any(|other| other != fault && other.can_part_peers())
            }
            // A new spectator tries once, and a player needs a ticket, which comes with the start.
            FaultKind::Restart(_) => is_spectator || fault.at < millis(2000),
            _ => false,
        })
    }

    /// Whether this slot is the referee of a star.
    pub fn is_hub(&self, slot: usize) -> bool {
        self.is_star && slot == self.players + self.spectators
    }

    pub fn plants_desync(&self) -> bool {
        self.faults.iter().any(|fault| fault.kind == FaultKind::Desync)
    }

    pub fn is_very_lossy(&self) -> bool {
        VERY_LOSSY.contains(&self.net)
    }

    pub fn scenario(&self) -> Scenario {
        let mut config = Config::new("simulation", "1")
            .tick_rate(self.tick_rate)
            .trust_host(self.trusts_host)
            .star(self.is_star);
        if let Some((shared_delay, patience)) = self.tolerance {
            config = config.shared_delay(shared_delay).patience(patience);
        }
        let mut scenario = Scenario::new()
            .players(self.players)
            .spectators(self.spectators)
            .referee(self.has_referee)
            .net(self.net.parse().expect("the listed profiles are valid"))
            .seed(self.seed)
            .length(Duration::from_secs(self.seconds))
            .config(config);
        if self.is_resumed {
            scenario = scenario.resumed_after(Duration::from_secs(SAVED_AFTER_SECONDS));
        }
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
        plans.extend(self.is_resumed.then(|| Self { is_resumed: false, ..self.clone() }));
        plans.extend(self.tolerance.map(|_| Self { tolerance: None, ..self.clone() }));
        plans.extend(self.fps.map(|_| Self { fps: None, ..self.clone() }));
        plans.extend((!self.nats.is_empty()).then(|| Self { nats: Vec::new(), ..self.clone() }));
        plans.extend((self.net != NETS[0]).then(|| Self { net: NETS[0], ..self.clone() }));
        plans
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, seconds, players, net, tick_rate, .. } = self;
        write!(
            f,
            "quickmarch sim --seed {seed} --seconds {seconds} --players {players} --net {net} --tick-rate {tick_rate}"
        )?;
        if self.spectators > 0 {
            write!(f, " --spectators {}", self.spectators)?;
        }
        if self.has_referee {
            write!(f, " --dedicated")?;
        }
        if self.is_star {
            write!(f, " --star")?;
        }
        if let Some((shared_delay, patience)) = self.tolerance {
            write!(
                f,
                " --shared-delay {} --patience {}",
                shared_delay.as_millis(),
                patience.as_secs_f64()
            )?;
        }
        if self.trusts_host {
            write!(f, " --trust-host")?;
        }
        if self.is_resumed {
            write!(f, " --resumed-after {SAVED_AFTER_SECONDS}")?;
        }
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
    slots: usize,
    can_burst: bool,
    /// How many times as long as other passing faults a hitch may be.
    hitches: &'a [u32],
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
            _ => self.time(0..=SHORT_SECONDS * 1000 + 500),
        }
    }

    fn other_than(&mut self, slot: usize) -> usize {
        (slot + self.rng.random_range(1..self.slots)) % self.slots
    }

    /// A fault that no player may be dropped for, even with a few others on top.
    fn passing_fault(&mut self) -> Option<Fault> {
        let (slot, lasts) = (self.rng.random_range(0..self.slots), self.time(50..=1000));
        let kind = match self.rng.random_range(0..14) {
            0 => FaultKind::Outage(lasts),
            1 => {
                FaultKind::Cut { other: self.other_than(slot), lasts, both_ways: self.rng.random() }
            }
            2 => FaultKind::Hitch(lasts * pick(self.hitches, self.rng)),
            8 => FaultKind::Pause(lasts * pick(&[1, 20], self.rng)),
            9 => FaultKind::Speed(Speed::percent(self.rng.random_range(50..=300))),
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

    fn fault(&mut self, slots: &[usize], kind: FaultKind) -> Fault {
        Fault { at: self.moment(), slot: pick(slots, self.rng), kind }
    }

    /// Trouble that makes one of the `victims` trail. Another may die just then, and so perhaps its proxy.
    fn straggler(&mut self, victims: &[usize]) -> Vec<Fault> {
        let (at, slot) = (self.time(0..=3000), pick(victims, self.rng));
        let fault = |at, kind| Fault { at, slot, kind };
        let mut faults = match self.rng.random_range(0..4) {
            0 => vec![fault(at, FaultKind::Hitch(self.time(2000..=8000)))],
            1 => vec![fault(at, FaultKind::Slow(self.time(100..=500)))],
            _ => {
                let (down, up) = (self.time(300..=3000), self.time(200..=3000));
                let flaps = 0..self.rng.random_range(2..=5);
                flaps.map(|flap| fault(at + (down + up) * flap, FaultKind::Outage(down))).collect()
            }
        };
        let other = pick(victims, self.rng);
        if other != slot {
            let kind = pick(
                &[FaultKind::Kill, FaultKind::Leave, FaultKind::Outage(millis(4000))],
                self.rng,
            );
            faults.push(Fault { at: at + self.time(2500..=7000), slot: other, kind });
        }
        faults
    }

    fn crashes_at_once(&mut self, victims: &[usize]) -> Vec<Fault> {
        let (at, count) =
            (self.time(2000..=SHORT_SECONDS * 1000), self.rng.random_range(2..=victims.len()));
        let crash = |&slot| {
            let restarts = self.rng.random_ratio(3, 4);
            let kind =
                if restarts { FaultKind::Restart(self.time(0..=3000)) } else { FaultKind::Kill };
            Fault { at, slot, kind }
        };
        victims[..count].iter().map(crash).collect()
    }

    fn grave_fault(&mut self, victims: &[usize], is_wild: bool) -> Fault {
        let slot = pick(victims, self.rng);
        let lasts =
            if self.rng.random() { self.time(8500..=11_500) } else { self.time(3000..=30_000) };
        let kind = match self.rng.random_range(0..12) {
            0..=1 => FaultKind::Kill,
            2 | 8 => FaultKind::Restart(self.time(0..=3000)),
            9 => FaultKind::Restart(lasts),
            3 => FaultKind::Leave,
            4 => FaultKind::Kick,
            5 | 6 => FaultKind::Outage(lasts),
            7 if is_wild => {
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
