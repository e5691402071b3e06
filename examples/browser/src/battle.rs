//! Skirmish, with a way to end it.

use quickmarch::{Game, MatchSetup, Tick};
use serde::{Deserialize, Serialize};
use skirmish::{Order, Rules, World};

#[derive(Serialize, Deserialize)]
pub enum Command {
    Order(Order),
    /// Any player may end the match for all.
    End,
}

#[derive(Serialize, Deserialize)]
pub struct Battle {
    pub world: World,
    /// How many orders each seat has given.
    pub orders: Vec<u64>,
}

impl Battle {
    pub fn new(setup: &MatchSetup) -> Self {
        let rules = Rules { tick_rate: setup.tick_rate(), ..Rules::default() };
        let world = World::new(setup.seed(), &setup.played_seats().collect::<Vec<_>>(), &rules);
        Self { world, orders: vec![0; setup.lobby().seats().len()] }
    }
}

impl Game for Battle {
    type Command = Command;

    fn step(&mut self, tick: &Tick<Command>) {
        let mut orders = Vec::new();
        for (seat, command) in tick.commands() {
            match (command, self.orders.get_mut(usize::from(seat.0))) {
                (Command::Order(order), Some(count)) => {
                    *count += 1;
                    orders.push((seat, order.clone()));
                }
                (Command::Order(_), None) => {}
                (Command::End, _) => tick.finish(),
            }
        }
        self.world.step(&Tick::new(tick.number(), orders));
        if self.world.winner().is_some() {
            tick.finish();
        }
    }
}
