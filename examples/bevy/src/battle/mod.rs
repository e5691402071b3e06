//! The game: players recruit units, which march and shoot until one side has enough kills.

mod combat;
mod orders;
mod score;
mod units;

use bevy_app::{App, Plugin};
use bevy_ecs::prelude::*;
use quickmarch::math::Rng;
use quickmarch::{Config, MatchSetup, Payload};

use crate::lockstep::{LockstepPlugin, LockstepUpdate, Rules};
use crate::{shared_components, shared_resources};
pub use combat::{Dice, Reloading, Target};
pub use orders::{MAX_UNITS_PER_SEAT, Order};
pub use score::Score;
pub use units::{FIELD_SIZE, Health, Marching, Owner, Position};

shared_components! {
    pub struct Unit {
        owner: Owner,
        position: Position,
        health: Health,
        marching: Marching,
        target: Target,
        reloading: Reloading,
    }
}

shared_resources! {
    pub struct Globals {
        dice: Dice,
        score: Score,
    }
}

/// All of the battle's systems. Any other in [`LockstepUpdate`] goes before or after them.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
pub struct BattleSystems;

/// The rules, and the plugin that adds them.
pub struct Battle;

impl Battle {
    /// Only the host's `kills_to_win` counts.
    pub fn config(kills_to_win: u32) -> Config {
        let settings = Payload::new(&kills_to_win).expect("a number fits in a payload");
        Config::new("bevy battle", "1").match_settings(settings).trust_host(true)
    }

    /// Builds the first state: an empty field.
    pub fn begin(world: &mut World, seed: u64, kills_to_win: u32) {
        world.insert_resource(Dice(Rng::new(seed)));
        world.insert_resource(Score::up_to(kills_to_win));
    }
}

impl Rules for Battle {
    type Command = Order;
    type Components = Unit;
    type Resources = Globals;

    fn load(world: &mut World, setup: &MatchSetup) {
        // All peers have the same bytes, and so all fall back alike.
        let kills_to_win = setup.lobby().settings().decode().unwrap_or(1);
        Self::begin(world, setup.seed(), kills_to_win);
    }
}

impl Plugin for Battle {
    fn build(&self, app: &mut App) {
        let rules = (
            orders::obey,
            units::march,
            combat::reload,
            combat::aim,
            combat::shoot,
            combat::bury,
            score::judge,
        );
        app.add_plugins(LockstepPlugin::<Self>::default());
        app.add_systems(LockstepUpdate, rules.chain().in_set(BattleSystems));
    }
}
