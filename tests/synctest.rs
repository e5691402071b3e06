//! The sync test, against games that are broken on purpose and games that are not.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use quickmarch::{
    Checksum, GameError, SeatId, Simulation, Snapshot, SyncCause, SyncError, SyncTest, Tick,
    TickMode, TickNumber,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A game made of a state and a closure for its rules.
struct Toy<S, R>(S, R);

impl<S: Serialize + DeserializeOwned, R: Fn(&mut S, &Tick<u32>)> Simulation for Toy<S, R> {
    type Command = u32;

    fn try_step(&mut self, tick: &Tick<u32>) -> Result<(), GameError> {
        self.1(&mut self.0, tick);
        Ok(())
    }

    fn state(&self) -> impl Serialize {
        &self.0
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
        self.0 = snapshot.decode()?;
        Ok(())
    }
}

#[derive(Default, Serialize, serde::Deserialize)]
struct Town {
    gold: u64,
    prices: HashMap<u32, u32>,
    queue: Vec<u32>,
    #[serde(skip)]
    income: u64,
}

fn quick<G: Simulation, B: FnMut() -> G>(build: B) -> SyncTest<B> {
    SyncTest::new(build).ticks(20).delay(Duration::ZERO)
}

fn orders<G>(_: &G, tick: TickNumber) -> [(SeatId, u32); 1] {
    [(SeatId(0), tick.0)]
}

fn play(rules: impl Fn(&mut Town, &Tick<u32>)) -> Result<(), SyncError> {
    quick(|| Toy(Town::default(), &rules)).run(orders)
}

/// The tick, the cause and the paths, once the message is seen to hold `advice`.
#[track_caller]
fn finding(result: Result<(), SyncError>, advice: &str) -> (u32, SyncCause, String) {
    let error = result.unwrap_err();
    let message = error.to_string();
    let SyncError::Diverged { tick, cause, differences, .. } = error else { panic!("{message}") };
    assert!(message.contains(advice) && message.contains(&format!("tick {tick}:")), "{message}");
    let paths: Vec<_> = differences.into_iter().map(|difference| difference.path).collect();
    (tick.0, cause, paths.join(" "))
}

/// So many numbers that two hash sets never have them in one order.
fn shuffled() -> HashSet<u32> {
    (0..64).collect()
}

#[test]
fn a_serialised_hash_map_is_named() {
    let result = play(|town, tick| {
        if tick.number().0 == 3 {
            town.prices.extend((0..64).map(|item| (item, item)));
        }
    });
    let found = finding(result, "(the same entries)");
    assert_eq!(found, (3, SyncCause::HashOrder, "prices".into()));
}

#[test]
fn rules_that_queue_in_hash_order_are_caught() {
    let found = finding(play(|town, _| town.queue.extend(shuffled())), "HashMap");
    assert_eq!(found, (1, SyncCause::HashOrder, "queue".into()));
}

#[test]
fn rules_that_compute_in_hash_order_are_caught_though_the_state_is_ordered() {
    let result = play(|town, _| {
        let prices: HashMap<u64, u64> = (0..64).map(|item| (item, item * item)).collect();
        for price in prices.values() {
            town.gold = town.gold.wrapping_mul(1_000_003).wrapping_add(*price);
        }
    });
    assert_eq!(finding(result, "iterates a HashMap"), (1, SyncCause::Unrepeatable, "gold".into()));
}

#[test]
fn a_restore_is_not_blamed_when_two_untouched_copies_agreed_by_luck() {
    // The restored copy steps second, and the fifth step is in a further untouched copy.
    let steps = Cell::new(0);
    let result = play(|town, _| {
        steps.set(steps.get() + 1);
        town.gold += u64::from(matches!(steps.get(), 2 | 5));
    });
    assert_eq!(finding(result, "untouched"), (1, SyncCause::Unrepeatable, "gold".into()));
}

#[test]
fn a_skipped_cache_is_caught_on_the_first_tick_after_a_restore() {
    let rules = |town: &mut Town, tick: &Tick<u32>| {
        town.income += tick.commands().map(|(_, &built)| u64::from(built)).sum::<u64>();
        town.gold += town.income;
    };
    let every = |ticks| quick(|| Toy(Town::default(), rules)).restore_every(ticks).run(orders);
    assert_eq!(finding(every(1), "#[serde(skip)]"), (2, SyncCause::HiddenState, "gold".into()));
    assert_eq!(finding(every(5), "#[serde(skip)]"), (6, SyncCause::HiddenState, "gold".into()));
    every(0).unwrap();
}

#[test]
fn one_read_of_a_clock_that_counts_seconds_is_caught() {
    let launch = Instant::now();
    let rules = |town: &mut Town, tick: &Tick<u32>| {
        if tick.number().0 == 7 {
            town.gold = launch.elapsed().as_secs();
        }
    };
    let result = SyncTest::new(|| Toy(Town::default(), rules)).ticks(20).run(orders);
    // The cause depends on whether a second ended between two copies. Each names the clock.
    let (tick, _, paths) = finding(result, "reads the clock");
    assert_eq!((tick, &*paths), (7, "gold"));
}

#[test]
fn rules_that_read_the_mode_differ_in_the_late_copy() {
    let result = play(|town, tick| town.gold += u64::from(tick.mode() == TickMode::Live));
    assert_eq!(finding(result, "Tick::mode"), (1, SyncCause::Timing, "gold".into()));
}

#[test]
fn a_game_that_is_built_differently_each_time_fails_at_tick_0() {
    let mut gold = 0;
    let build = || {
        gold += 1;
        Toy(Town { gold, ..Town::default() }, |_: &mut Town, _: &Tick<u32>| {})
    };
    let found = finding(quick(build).run(orders), "randomness");
    assert_eq!(found, (0, SyncCause::Unrepeatable, "gold".into()));
}

#[test]
fn copies_must_finish_together_and_the_test_ends_with_them() {
    let finish = |town: &mut Town, tick: &Tick<u32>| {
        assert!(tick.number().0 <= 4);
        town.income += 1;
        if town.income == 4 {
            tick.finish();
        }
    };
    assert_eq!(finding(play(finish), "called"), (4, SyncCause::HiddenState, "Tick::finish".into()));
    quick(|| Toy(Town::default(), finish)).restore_every(0).run(orders).unwrap();
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Flaw {
    #[default]
    None,
    ForgetsTrades,
    HashesUnsavedState,
    FailsToStep,
}

/// Keeps a hash map, with a snapshot and a checksum of its own that do not depend on its order.
#[derive(Default)]
struct Market {
    stock: HashMap<u8, u8>,
    trades: u8,
    unsaved: u64,
    flaw: Flaw,
}

impl Simulation for Market {
    type Command = u32;

    fn try_step(&mut self, tick: &Tick<u32>) -> Result<(), GameError> {
        if self.flaw == Flaw::FailsToStep {
            return Err("out of stock".into());
        }
        self.stock.extend(tick.commands().map(|(_, &item)| (item as u8, self.trades)));
        self.trades += 1;
        self.unsaved += u64::from(self.flaw == Flaw::HashesUnsavedState);
        Ok(())
    }

    fn state(&self) -> impl Serialize {
        (&self.stock, self.trades)
    }

    fn snapshot(&self, out: &mut Vec<u8>) -> Result<(), GameError> {
        out.push(if self.flaw == Flaw::ForgetsTrades { 0 } else { self.trades });
        out.extend(BTreeMap::from_iter(&self.stock).into_iter().flat_map(|(&a, &b)| [a, b]));
        Ok(())
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
        let ("2.0", [trades, stock @ ..]) = (snapshot.game_version(), snapshot.bytes()) else {
            return Err("unknown version".into());
        };
        self.trades = *trades;
        self.stock = stock.chunks(2).map(|entry| (entry[0], entry[1])).collect();
        Ok(())
    }

    fn checksum(&self) -> Option<Checksum> {
        Some(Checksum(self.unsaved + self.stock.keys().map(|&item| u64::from(item)).sum::<u64>()))
    }
}

fn trade(flaw: Flaw) -> Result<(), SyncError> {
    quick(|| Market { flaw, ..Market::default() }).game_version("2.0").run(orders)
}

#[test]
fn a_game_whose_own_checksum_ignores_order_may_keep_a_hash_map() {
    trade(Flaw::None).unwrap();
}

#[test]
fn a_snapshot_that_loses_a_field_is_caught_though_the_checksum_misses_it() {
    let found = finding(trade(Flaw::ForgetsTrades), "right after a restore");
    assert_eq!(found, (1, SyncCause::LossyRestore, "1".into()));
}

#[test]
fn a_checksum_of_state_outside_the_view_is_caught() {
    let found = finding(trade(Flaw::HashesUnsavedState), "own checksum");
    assert_eq!(found, (1, SyncCause::LossyRestore, String::new()));
}

#[test]
fn a_failure_of_the_game_names_its_tick() {
    let error = trade(Flaw::FailsToStep).unwrap_err();
    assert_eq!(error.to_string(), "the game failed in tick 1: out of stock");
    let error = quick(Market::default).run(orders).unwrap_err();
    assert_eq!(error.to_string(), "the state at tick 0 cannot be restored: unknown version");
}

#[test]
fn a_state_too_large_to_hold_for_every_tick_is_checked_in_stretches() {
    let rules = |(_, gold): &mut (String, u32), tick: &Tick<u32>| {
        *gold += u32::from(tick.number().0 == 19 && tick.mode() == TickMode::Live);
    };
    let result = quick(|| Toy(("x".repeat(8 << 20), 0), rules)).restore_every(0).run(orders);
    assert_eq!(finding(result, "later"), (19, SyncCause::Timing, "1".into()));
}

#[test]
fn skirmish_is_deterministic() {
    use skirmish::{Bot, Rules, World};

    let seats = [0, 1, 2].map(SeatId);
    let rules = Rules { tick_rate: 10, ..Rules::default() };
    let mut bots = seats.map(|seat| (seat, Bot::new(seat, 7)));
    let mut given = 0;
    let test = SyncTest::new(|| World::new(7, &seats, &rules)).ticks(900);
    test.run(|world, _| {
        let mut commands = Vec::new();
        for (seat, bot) in &mut bots {
            let mut orders = Vec::new();
            bot.think(world, &mut orders);
            commands.extend(orders.into_iter().map(|order| (*seat, order)));
        }
        given += commands.len();
        commands
    })
    .unwrap();
    assert!(given > 100, "the bots gave only {given} orders");
}
