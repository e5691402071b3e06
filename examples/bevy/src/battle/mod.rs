//! The game: players recruit units, which march and shoot until one side has enough kills.

mod combat;
mod orders;
mod score;
mod units;

use bevy_app::{App, Plugin};
use bevy_ecs::prelude::*;
use bevy_quickmarch::{CurrentMatch, LockstepAppExt, LockstepLoad, LockstepPlugin, LockstepUpdate};
use quickmarch::math::Rng;
use quickmarch::{Config, Payload};

pub use combat::{Dice, Reloading, Target};
pub use orders::{MAX_UNITS_PER_SEAT, Order};
pub use score::Score;
pub use units::{FIELD_SIZE, Health, Marching, Owner, Position};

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

fn load(world: &mut World) {
    let CurrentMatch(setup) = world.resource();
    // All peers have the same bytes, and so all fall back alike.
    let (seed, kills_to_win) = (setup.seed(), setup.lobby().settings().decode().unwrap_or(1));
    Battle::begin(world, seed, kills_to_win);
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
        app.add_plugins(LockstepPlugin::<Order>::default())
            .share_component::<Owner>("owner")
            .share_component::<Position>("position")
            .share_component::<Health>("health")
            .share_component::<Marching>("marching")
            .share_component::<Target>("target")
            .share_component::<Reloading>("reloading")
            .share_resource::<Dice>("dice")
            .share_resource::<Score>("score")
            .add_systems(LockstepLoad, load)
            .add_systems(LockstepUpdate, rules.chain().in_set(BattleSystems));
    }
}
