//! Whole matches between bots.

use std::collections::VecDeque;

use super::*;
use quickmarch::{Simulation, Snapshot};

/// Bots at a world, whose orders take a second to run.
#[derive(Clone)]
struct Table {
    world: World,
    bots: Vec<(SeatId, Bot)>,
    in_transit: VecDeque<Vec<(SeatId, Order)>>,
    orders_given: u32,
}

impl Table {
    fn new(seed: u64, seats: &[SeatId], rules: &Rules) -> Self {
        Self {
            world: World::new(seed, seats, rules),
            bots: seats.iter().map(|&seat| (seat, Bot::new(seat, seed))).collect(),
            in_transit: vec![Vec::new(); rules.tick_rate as usize].into(),
            orders_given: 0,
        }
    }

    fn duel(seed: u64) -> Self {
        Self::new(seed, &[RED, BLUE], &Rules { tick_rate: 10, ..Rules::default() })
    }

    fn tick(&mut self) {
        let mut given = Vec::new();
        for (seat, bot) in &mut self.bots {
            given.extend(thoughts(bot, &self.world).into_iter().map(|order| (*seat, order)));
        }
        self.orders_given += given.len() as u32;
        self.in_transit.push_back(given);
        let due = self.in_transit.pop_front().unwrap();
        self.world.step(&Tick::new(self.world.tick() + 1, due));
    }

    /// Plays for this long, or until there is a winner.
    fn play(&mut self, seconds: u32) {
        let end = self.world.tick() + seconds * self.world.tick_rate();
        while self.world.tick() < end && self.world.winner().is_none() {
            self.tick();
        }
    }
}

fn thoughts(bot: &mut Bot, world: &World) -> Vec<Order> {
    let mut orders = Vec::new();
    bot.think(world, &mut orders);
    orders
}

#[test]
fn bots_fight_in_the_first_minute_and_one_wins_within_ten() {
    for seed in 0..3 {
        let mut table = Table::duel(seed);
        let starters = units_of(&table.world, RED);
        table.play(60);
        assert!(starters.iter().any(|&id| table.world.unit(id).is_none()), "seed {seed}");
        assert!((180..260).contains(&table.orders_given), "{} orders", table.orders_given);

        table.play(540);
        let winner = table.world.winner().unwrap_or_else(|| panic!("no winner with seed {seed}"));
        assert!(table.world.summary(winner).buildings > 1);
        assert!(table.world.players().all(|(_, player)| player.rejected_orders == 0));
    }
}

#[test]
fn a_bot_acts_once_for_a_tick_and_carries_on_after_a_rewind() {
    let (early, mut late) = (duel(), duel());
    wait(&mut late, 30);
    let mut bot = Bot::new(RED, 1);
    assert!((1..=3).contains(&thoughts(&mut bot, &late).len()));
    assert_eq!(thoughts(&mut bot, &late), []);
    assert_eq!(thoughts(&mut bot, &early).len(), 1);
    assert_eq!(thoughts(&mut Bot::new(SeatId(9), 1), &late), []);
}

#[test]
fn the_seed_decides_the_match() {
    let [first, again, other] = [5, 5, 6].map(|seed| {
        let mut table = Table::duel(seed);
        table.play(90);
        checksum(&table.world)
    });
    assert_eq!(first, again);
    assert_ne!(first, other);
    // Holds on every platform and in every profile. A change to the rules or the bot moves it.
    assert_eq!(first, Checksum(0xf6ce_6d45_5190_92d7));
}

#[test]
fn a_world_restored_every_second_plays_as_one_that_never_was() {
    let mut original = Table::duel(7);
    let mut restored = original.clone();
    for _ in 0..120 {
        let mut bytes = Vec::new();
        restored.world.snapshot(&mut bytes).unwrap();
        restored.world = Snapshot::new(&bytes, "").decode().unwrap();
        original.play(1);
        restored.play(1);
        assert_eq!(checksum(&restored.world), checksum(&original.world));
    }
}

#[test]
fn a_planted_desync_does_not_heal() {
    let mut sound = Table::duel(8);
    let mut corrupted = sound.clone();
    corrupted.world.corrupt();
    for _ in 0..120 {
        assert_ne!(checksum(&corrupted.world), checksum(&sound.world));
        sound.play(1);
        corrupted.play(1);
    }
}
