//! Skirmish as something for the simulator to play.

use std::time::Duration;

use super::{Bot, Order, Rules, World};
use quickmarch::MatchSetup;
use quickmarch::sim::Workload;

/// A match of skirmish in which a [`Bot`] plays each seat.
#[derive(Clone, Debug, Default)]
pub struct BotMatch {
    bot: Option<Bot>,
    rules: Rules,
}

impl BotMatch {
    /// Each seat starts with so many fighters.
    #[must_use]
    pub fn with_army(mut self, fighters: u32) -> Self {
        self.rules.starting_army = fighters;
        self
    }
}

impl Workload for BotMatch {
    type Game = World;

    fn build(&mut self, setup: &MatchSetup) -> World {
        self.bot = setup.own_seat().map(|seat| Bot::new(seat, setup.seed()));
        let rules = Rules { tick_rate: setup.tick_rate(), ..self.rules };
        World::new(setup.seed(), &setup.played_seats().collect::<Vec<_>>(), &rules)
    }

    fn play(&mut self, world: &World, _: Duration, orders: &mut Vec<Order>) -> Option<Duration> {
        self.bot.as_mut()?.think(world, orders);
        None
    }

    fn corrupt(&mut self, world: &mut World) {
        world.corrupt();
    }

    fn filler(&mut self, bytes: usize) -> Option<Order> {
        // No unit has this id, and each repeat of it takes two bytes.
        Some(Order::Stop { units: vec![u32::MAX.into(); bytes / 2] })
    }
}
