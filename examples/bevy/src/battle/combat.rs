//! How units fight.

use std::ops::Range;

use bevy_ecs::prelude::*;
use quickmarch::math::{Fixed, Rng};
use serde::{Deserialize, Serialize};

use super::{Health, Owner, Position, Score};
use bevy_quickmarch::{StableId, StableIds};

const RANGE: Fixed = Fixed::lit("12");
const DAMAGE: Range<i32> = 4..12;
const RELOAD_TICKS: u32 = 6;

#[derive(Resource, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dice(pub Rng);

/// The enemy at which the unit shoots. It keeps one for as long as that is in range.
#[derive(Component, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target(pub StableId);

#[derive(Component, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reloading {
    pub ticks_left: u32,
}

pub fn reload(mut commands: Commands, mut units: Query<(Entity, &mut Reloading)>) {
    for (unit, mut reloading) in &mut units {
        reloading.ticks_left = reloading.ticks_left.saturating_sub(1);
        if reloading.ticks_left == 0 {
            commands.entity(unit).remove::<Reloading>();
        }
    }
}

pub fn aim(
    mut commands: Commands,
    shooters: Query<(Entity, &Owner, &Position, Option<&Target>)>,
    units: Query<(&StableId, &Owner, &Position)>,
) {
    for (shooter, side, &Position(here), target) in &shooters {
        let choice = units
            .iter()
            .filter(|&(_, owner, there)| owner != side && here.is_within(RANGE, there.0))
            // The id breaks a tie, which would otherwise go by the query's order.
            .min_by_key(|&(&id, _, there)| {
                (target != Some(&Target(id)), here.distance(there.0), id)
            })
            .map(|(&id, ..)| Target(id));
        if choice.as_ref() != target {
            match choice {
                Some(choice) => commands.entity(shooter).insert(choice),
                None => commands.entity(shooter).remove::<Target>(),
            };
        }
    }
}

pub fn shoot(
    mut commands: Commands,
    ids: Res<StableIds>,
    mut dice: ResMut<Dice>,
    mut score: ResMut<Score>,
    shooters: Query<(Entity, &StableId, &Owner, &Target), Without<Reloading>>,
    mut victims: Query<&mut Health>,
) {
    // Sorted, as the order decides who gets which roll, and who gets a kill.
    for (shooter, _, owner, target) in shooters.iter().sort::<&StableId>() {
        if let Some(victim) = ids.entity(target.0)
            && let Ok(mut health) = victims.get_mut(victim)
            && health.current > 0
        {
            health.current = health.current.saturating_sub(dice.0.range(DAMAGE).unsigned_abs());
            if health.current == 0 {
                *score.kills.entry(owner.0).or_default() += 1;
            }
            commands.entity(shooter).insert(Reloading { ticks_left: RELOAD_TICKS });
        }
    }
}

pub fn bury(mut commands: Commands, units: Query<(Entity, &Health)>) {
    for (unit, health) in &units {
        if health.current == 0 {
            commands.entity(unit).despawn();
        }
    }
}
