//! A desync is traced to its tick, its peer and its field.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use quickmarch::math::{Fixed, Rng, Vec2};
use quickmarch::sim::{Report, Workload};
use quickmarch::{
    Authority, Checksum, Config, DesyncCause, Diagnosis, Game, GameError, LobbyChange, MatchSetup,
    Occupant, PeerId, SeatId, Simulation, Snapshot, Tick, TickNumber,
};
use serde::{Deserialize, Serialize};

use crate::profiles::{scenario, with_faults};
use crate::table::{Order, Table, config};

#[derive(Serialize, Deserialize)]
struct Army {
    tick: u32,
    gold: BTreeMap<String, u64>,
    units: Vec<Unit>,
}

#[derive(Serialize, Deserialize)]
struct Unit {
    hp: u16,
    at: Vec2,
    task: Task,
    banner: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum Task {
    Idle,
    Hunt { target: u32 },
}

/// No field depends on another, so the planted one is the only one that may be named.
impl Game for Army {
    type Command = u16;

    fn step(&mut self, tick: &Tick<u16>) {
        self.tick = tick.number().0;
        self.units.iter_mut().for_each(|unit| unit.at.x += Fixed::lit("0.25"));
        for (_, &unit) in tick.commands() {
            self.units[usize::from(unit)].hp ^= 1;
            self.gold.values_mut().for_each(|gold| *gold += 3);
        }
    }
}

/// A game that holds its states to itself: it has a checksum of its own, and no inspector.
struct Secretive(Army);

impl Simulation for Secretive {
    type Command = u16;

    fn try_step(&mut self, tick: &Tick<u16>) -> Result<(), GameError> {
        self.0.try_step(tick)
    }

    fn state(&self) -> impl Serialize {
        &self.0
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
        self.0.restore(snapshot)
    }

    fn checksum(&self) -> Option<Checksum> {
        Checksum::of(&self.0).ok().map(|checksum| Checksum(!checksum.0))
    }
}

const UNITS: u32 = 60;

/// Alters one field, and notes the first tick after that and the field's path.
#[derive(Clone)]
struct Saboteur {
    rng: Rng,
    planted: Arc<Mutex<Option<(TickNumber, String)>>>,
}

impl Workload for Saboteur {
    type Game = Army;

    fn build(&mut self, _: &MatchSetup) -> Army {
        let unit = |n| Unit {
            hp: 35,
            at: Vec2::from_ints(n as i32, 2),
            task: Task::Hunt { target: n },
            banner: Some("red".into()),
        };
        Army {
            tick: 0,
            gold: [("ann".into(), 0), ("bob".into(), 0)].into(),
            units: (0..UNITS).map(unit).collect(),
        }
    }

    fn play(&mut self, army: &Army, _: Duration, commands: &mut Vec<u16>) -> Option<Duration> {
        commands.extend((self.rng.below(10) == 0).then_some((army.tick % UNITS) as u16));
        None
    }

    fn corrupt(&mut self, army: &mut Army) {
        let index = self.rng.below(UNITS);
        let unit = &mut army.units[index as usize];
        let path = match self.rng.below(6) {
            0 => {
                unit.hp += 4;
                format!("units[{index}].hp")
            }
            1 => {
                unit.at.y += Fixed::lit("0.5");
                format!("units[{index}].at.y")
            }
            2 => {
                unit.task = Task::Hunt { target: 999 };
                format!("units[{index}].task.Hunt.target")
            }
            3 => {
                unit.task = Task::Idle;
                format!("units[{index}].task")
            }
            4 => {
                unit.banner = Some("blue".into());
                format!("units[{index}].banner")
            }
            _ => {
                army.gold.entry("bob".into()).and_modify(|gold| *gold += 1);
                "gold[\"bob\"]".into()
            }
        };
        *self.planted.lock().unwrap() = Some((TickNumber(army.tick + 1), path));
    }
}

impl Saboteur {
    fn new(seed: u64) -> Self {
        Self { rng: Rng::new(seed), planted: Arc::default() }
    }

    fn planted(&self) -> (TickNumber, String) {
        self.planted.lock().unwrap().clone().unwrap()
    }
}

#[derive(Clone)]
struct InSecret(Saboteur);

impl Workload for InSecret {
    type Game = Secretive;

    fn build(&mut self, setup: &MatchSetup) -> Secretive {
        Secretive(self.0.build(setup))
    }

    fn play(
        &mut self,
        game: &Secretive,
        elapsed: Duration,
        commands: &mut Vec<u16>,
    ) -> Option<Duration> {
        self.0.play(&game.0, elapsed, commands)
    }

    fn corrupt(&mut self, game: &mut Secretive) {
        self.0.corrupt(&mut game.0);
    }
}

/// The one diagnosis of each peer, which must all name this path and no other.
#[track_caller]
fn diagnoses<'a>(report: &'a Report, path: &str) -> Vec<&'a Diagnosis> {
    assert!(report.is_success(), "{report:?}");
    let only = |peer: &'a quickmarch::sim::PeerReport| {
        let [diagnosis] = &peer.diagnoses[..] else { panic!("{:?}", peer.diagnoses) };
        assert_eq!(diagnosis.differences.iter().map(|one| &one.path).collect::<Vec<_>>(), [path]);
        diagnosis
    };
    report.peers.iter().map(only).collect()
}

#[test]
#[ignore = "a long search"]
fn two_hundred_planted_desyncs_are_named_exactly_and_repaired() {
    for seed in 0..200 {
        let (rng, saboteur) = (&mut Rng::new(!seed), Saboteur::new(seed));
        let (players, net) = (
            2 + seed as usize % 7,
            ["wifi", "intercontinental", "awful", "60,55,5"][rng.below(4) as usize],
        );
        let (culprit, at) = (rng.below(players as u32) as u8, f64::from(rng.below(2800)) / 1000.0);
        let scenario = scenario(net, players, 4.0)
            .seed(seed)
            .config(config().trust_host(true).tick_rate([20, 60][seed as usize % 2]));
        let report =
            with_faults(scenario, &format!("desync:{culprit}@{at}")).run(saboteur.clone()).unwrap();
        let (tick, path) = saboteur.planted();
        let blamed = if players == 2 {
            (vec![PeerId(1)], Authority::Host)
        } else {
            (vec![PeerId(culprit)], Authority::Majority)
        };
        for (found, peer) in diagnoses(&report, &path).into_iter().zip(0..) {
            assert_eq!(
                (found.tick, found.compared, found.cause),
                (tick, Some(tick), DesyncCause::State),
                "seed {seed}"
            );
            assert_eq!((found.minority.clone(), found.authority), blamed, "seed {seed}");
            assert_eq!(found.report.is_some(), found.minority == [PeerId(peer)], "seed {seed}");
        }
    }
}

#[test]
fn a_diagnosis_reads_as_a_sentence_with_fixed_point_values_as_numbers() {
    let is_wanted = |&seed: &u64| {
        let saboteur = Saboteur::new(seed);
        let report =
            with_faults(scenario("lan", 4, 3.0), "desync:3@1").run(saboteur.clone()).unwrap();
        let (tick, path) = saboteur.planted();
        let sentence = format!(
            "tick {tick}: peer 3 differs from the other 3: {path} is 2.5 there, 2 on the others"
        );
        path.ends_with("at.y")
            && diagnoses(&report, &path).iter().all(|found| found.to_string() == sentence)
    };
    assert!((0..30).any(|seed| is_wanted(&seed)));
}

#[test]
#[ignore = "a long match"]
fn with_too_little_memory_a_later_tick_is_compared_and_named() {
    let play = |config: Config, seed| {
        let saboteur = Saboteur::new(seed);
        let report =
            with_faults(scenario("wifi", 3, 5.0).seed(seed).config(config), "desync:1@1.11")
                .run(saboteur.clone())
                .unwrap();
        let (tick, path) = saboteur.planted();
        let found = diagnoses(&report, &path)[0].clone();
        assert_eq!(found.to_string().contains("by tick"), found.compared != Some(found.tick));
        (found.tick.0 - tick.0, found.compared.unwrap().0 - found.tick.0)
    };
    for seed in 0..5 {
        // That is about eight states of the thirty and more that pass before a desync is noticed.
        assert!(matches!(play(config().desync_memory(25_000), seed), (0, 0..=16)));
        assert!(matches!(play(config().desync_memory(0), seed), (0, 30..)));
        assert!(matches!(play(config().checksum_every(25), seed), (1..25, 0)));
    }
}

#[test]
fn a_game_with_its_own_checksum_and_no_inspector_is_diagnosed_too_even_at_the_very_end() {
    for at in ["1", "3.9"] {
        let saboteur = Saboteur::new(1);
        let report = with_faults(scenario("wifi", 3, 4.0), &format!("desync:2@{at}"))
            .run(InSecret(saboteur.clone()))
            .unwrap();
        let (tick, path) = saboteur.planted();
        assert!(
            diagnoses(&report, &path)
                .iter()
                .all(|found| found.tick == tick && found.compared > Some(tick))
        );
    }
}

#[test]
fn other_input_is_told_from_another_simulation_and_the_report_shows_who_ran_what() {
    let mut table = Table::hosted("wifi", 1, config().seats(4));
    table[0].change_lobby(LobbyChange::Seat(SeatId(3), Occupant::Ai(PeerId(0)))).unwrap();
    (0..2).for_each(|_| _ = table.join(config()));
    table.start();
    table.players[2].game.is_quirky = true;
    table[1].submit(Order::EjectIfQuirky(SeatId(3))).unwrap();
    table.run(3.0);
    let [found] = &table.players[2].diagnoses()[..] else { panic!() };
    assert_eq!((found.cause, &found.minority), (DesyncCause::Commands, &vec![PeerId(2)]));
    assert!(found.to_string().contains("peer 2 ran other commands than the other 2"));
    let inputs = found.report.as_ref().unwrap().inputs();
    let seen: Vec<_> = inputs
        .iter()
        .map(|input| (&input.text[..], input.in_minority, input.in_majority))
        .collect();
    assert_eq!(
        seen,
        [("EjectIfQuirky(3)", true, true), ("Dropped {seat: 3, reason: Ejected}", true, false)]
    );
}
