//! Fighters pick their targets, close on them and strike.
//!
//! Nobody moves or dies until all have struck, so a place early in the list is no advantage.

use super::clock::{Millis, Step};
use super::grid::Grid;
use super::movement::Intent;
use super::units::{Target, Task, Unit, Weapon};
use super::world::World;
use quickmarch::SeatId;
use quickmarch::math::Fixed;

const SIGHT: Fixed = Fixed::lit("9");
/// Looking round is the costliest thing that a unit does, so it does not on every step.
const LOOK_EVERY: Millis = Millis(250);

/// The order in which a fighter prefers what it sees.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Fighter,
    Harvester,
    Building,
}

#[derive(Clone, Copy)]
struct Sighting {
    target: Target,
    owner: SeatId,
    priority: Priority,
}

type Sightings = Grid<Sighting, 3>;

pub(super) fn fight(world: &mut World, step: Step, intents: &mut [Intent]) {
    let sightings = survey(world);
    for (index, intent) in intents.iter_mut().enumerate() {
        let unit = &world.units[index];
        let Some(weapon) = &unit.kind.stats().weapon else { continue };
        let enemy = choose_target(unit, step, &sightings)
            .and_then(|target| world.locate(target).map(|(_, body)| (target, body)));

        let unit = &mut world.units[index];
        unit.cooldown.advance(step);
        unit.target = enemy.map(|(target, _)| target);
        let Some((target, body)) = enemy else {
            if let Task::Attack(_) = unit.task {
                unit.task = Task::Idle;
            }
            continue;
        };
        *intent = Intent::to_reach(unit, body.grown(weapon.range));
        if *intent == Intent::Stand && unit.cooldown.is_done() {
            unit.cooldown.start(weapon.reload);
            strike(world, weapon, target);
        }
    }
}

fn survey(world: &World) -> Sightings {
    let units = world.units.iter().map(|unit| {
        let priority = if unit.kind.is_fighter() { Priority::Fighter } else { Priority::Harvester };
        (unit.position, Sighting { target: Target::Unit(unit.id), owner: unit.owner, priority })
    });
    let buildings = world.buildings.iter().map(|building| {
        let (target, owner) = (Target::Building(building.id), building.owner);
        (building.position, Sighting { target, owner, priority: Priority::Building })
    });
    Grid::new(units.chain(buildings))
}

fn choose_target(unit: &Unit, step: Step, sightings: &Sightings) -> Option<Target> {
    // Units with consecutive ids look round at well-spread moments.
    let phase = u64::from(unit.id.0) * 97;
    match unit.task {
        Task::Attack(target) => Some(target),
        Task::Idle | Task::AttackMove(_) if step.once_every(LOOK_EVERY, phase) => {
            best_in_sight(unit, sightings)
        }
        Task::Idle | Task::AttackMove(_) => unit.target,
        Task::Move(_) | Task::Harvest(_) | Task::Build(..) => None,
    }
}

fn best_in_sight(unit: &Unit, sightings: &Sightings) -> Option<Target> {
    sightings
        .within(SIGHT, unit.position)
        .filter(|(_, seen)| seen.owner != unit.owner)
        .min_by_key(|&(position, seen)| {
            let offset = position - unit.position;
            (seen.priority, offset.dot(offset))
        })
        .map(|(_, seen)| seen.target)
}

fn strike(world: &mut World, weapon: &Weapon, target: Target) {
    match target {
        Target::Unit(id) => {
            let Some(unit) = world.units.by_id_mut(id) else { return };
            let factor = if unit.kind == weapon.counters { 2 } else { 1 };
            unit.health = unit.health.saturating_sub(weapon.damage * factor);
        }
        Target::Building(id) => {
            let Some(building) = world.buildings.by_id_mut(id) else { return };
            building.health = building.health.saturating_sub(weapon.damage);
        }
    }
}
