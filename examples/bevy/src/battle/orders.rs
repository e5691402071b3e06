//! What players can order.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use quickmarch::SeatId;
use quickmarch::math::{Fixed, Vec2};
use serde::{Deserialize, Serialize};

use super::{FIELD_SIZE, Health, Marching, Owner, Position};
use bevy_quickmarch::{CurrentTick, StableId, StableIds};

pub const MAX_UNITS_PER_SEAT: usize = 12;

/// An order that breaks the rules does nothing. A place off the field means the nearest one on it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Order {
    Recruit { at: Vec2 },
    March { unit: StableId, goal: Vec2 },
    Surrender,
}

pub fn obey(
    mut commands: Commands,
    mut tick: ResMut<CurrentTick<Order>>,
    mut ids: ResMut<StableIds>,
    owners: Query<&Owner>,
) {
    // Counted here, as the query will not see this tick's recruits until the system has ended.
    let mut armies = BTreeMap::<SeatId, usize>::new();
    owners.iter().for_each(|owner| *armies.entry(owner.0).or_default() += 1);

    let mut is_given_up = false;
    for &(seat, order) in &tick.commands {
        match order {
            Order::Recruit { at } => {
                let army = armies.entry(seat).or_default();
                if *army < MAX_UNITS_PER_SEAT {
                    *army += 1;
                    let position = Position(on_field(at));
                    commands.spawn((ids.allocate(), Owner(seat), position, Health::FULL));
                }
            }
            Order::March { unit, goal } => {
                if let Some(unit) = ids.entity(unit)
                    && owners.get(unit) == Ok(&Owner(seat))
                {
                    commands.entity(unit).insert(Marching { goal: on_field(goal) });
                }
            }
            Order::Surrender => is_given_up = true,
        }
    }
    if is_given_up {
        tick.finish();
    }
}

fn on_field(place: Vec2) -> Vec2 {
    let clamp = |value: Fixed| value.clamp(Fixed::ZERO, Fixed::from_num(FIELD_SIZE));
    Vec2::new(clamp(place.x), clamp(place.y))
}
