//! What a unit is, and how it moves.

use bevy_ecs::prelude::*;
use quickmarch::SeatId;
use quickmarch::math::{Fixed, Vec2};
use serde::{Deserialize, Serialize};

use super::Target;

/// The field is a square with a corner at the origin.
pub const FIELD_SIZE: i32 = 100;
const STRIDE: Fixed = Fixed::lit("0.75");
const FULL_HEALTH: u32 = 30;

#[derive(Component, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner(pub SeatId);

#[derive(Component, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position(pub Vec2);

#[derive(Component, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub current: u32,
    pub max: u32,
}

impl Health {
    pub const FULL: Self = Self { current: FULL_HEALTH, max: FULL_HEALTH };
}

/// The unit is on its way. It halts while it has a [`Target`].
#[derive(Component, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marching {
    pub goal: Vec2,
}

/// No unit affects another here, so the query's order does not matter.
pub fn march(
    mut commands: Commands,
    mut units: Query<(Entity, &mut Position, &Marching), Without<Target>>,
) {
    for (unit, mut position, marching) in &mut units {
        position.0 = position.0.move_toward(marching.goal, STRIDE);
        if position.0 == marching.goal {
            commands.entity(unit).remove::<Marching>();
        }
    }
}
