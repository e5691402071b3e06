//! Harvesters gather and build, and buildings train.

use std::collections::BTreeMap;

use super::buildings::{Building, BuildingKind};
use super::clock::{Millis, Step};
use super::map::{Circle, FieldId, Map};
use super::movement::Intent;
use super::units::{Task, Unit, UnitKind};
use super::world::{Player, World};
use quickmarch::SeatId;
use quickmarch::math::{Fixed, Vec2};

const LOAD: u8 = 10;
const DIGGING: Millis = Millis(3500);
/// How far from the edge of a field or base a harvester can dig or unload.
const REACH: Fixed = Fixed::lit("1");
/// Long enough to reach a site, and give it up, even if a larger building now covers it.
const BUILDING_REACH: Fixed = Fixed::lit("2");
/// A base earns 1 this often by itself, so that a seat with no harvesters or fields can recover.
const TRICKLE_EVERY: Millis = Millis(500);

/// Runs the harvesters.
pub(super) fn work(world: &mut World, step: Step, intents: &mut [Intent]) {
    let mut bases = BTreeMap::<SeatId, Vec<Circle>>::new();
    for base in world.buildings.iter().filter(|building| is_working_base(building)) {
        bases.entry(base.owner).or_default().push(base.body());
    }
    for (index, intent) in intents.iter_mut().enumerate() {
        let unit = &mut world.units[index];
        *intent = match unit.task {
            Task::Harvest(_) if unit.cargo > 0 && unit.cooldown.is_done() => {
                let bases = bases.get(&unit.owner).map_or(&[][..], Vec::as_slice);
                deliver(world, index, bases)
            }
            Task::Harvest(field) => gather(unit, field, &mut world.map, step),
            Task::Build(kind, at) => build(world, index, kind, at, step),
            _ => continue,
        };
    }
}

fn is_working_base(building: &Building) -> bool {
    building.kind == BuildingKind::Base && building.is_finished()
}

/// A load is claimed when the digging starts, so that nobody digs for what another then takes.
fn gather(unit: &mut Unit, id: FieldId, map: &mut Map, step: Step) -> Intent {
    let Some(field) = map.field(id) else { return Intent::Stand };
    let intent = Intent::to_reach(unit, field.body().grown(REACH));
    if intent == Intent::Stand {
        if unit.cargo > 0 {
            unit.cooldown.advance(step);
        } else if field.stock > 0 {
            unit.cargo = map.dig(id, LOAD);
            unit.cooldown.start(DIGGING);
        } else {
            look_for_work(unit, map);
        }
    }
    intent
}

fn deliver(world: &mut World, index: usize, bases: &[Circle]) -> Intent {
    let unit = &mut world.units[index];
    let nearest = bases.iter().min_by_key(|base| base.centre.distance(unit.position));
    let Some(base) = nearest else { return Intent::Stand };
    let intent = Intent::to_reach(unit, base.grown(REACH));
    if intent == Intent::Stand {
        let (owner, load) = (unit.owner, std::mem::take(&mut unit.cargo));
        world.owner_mut(owner).earn(load.into());
    }
    intent
}

/// Sends a harvester to a field in sight, if there is one. Its id picks which, to spread them out.
fn look_for_work(unit: &mut Unit, map: &Map) {
    let fields: Vec<_> = map.fields_near(unit.position).collect();
    let choice = (unit.id.0 as usize).checked_rem(fields.len());
    unit.task = choice.map_or(Task::Idle, |choice| Task::Harvest(fields[choice]));
}

fn build(world: &mut World, index: usize, kind: BuildingKind, at: Vec2, step: Step) -> Intent {
    let unit = &world.units[index];
    let intent = Intent::to_reach(unit, kind.footprint(at).grown(BUILDING_REACH));
    if intent == Intent::Stand {
        let owner = unit.owner;
        match site(world, owner, kind, at).or_else(|| found(world, owner, kind, at)) {
            Some(site) if !world.buildings[site].is_finished() => {
                world.buildings[site].construct(step);
            }
            _ => look_for_work(&mut world.units[index], &world.map),
        }
    }
    intent
}

/// The index of the seat's building of this kind at exactly this point.
pub(super) fn site(world: &World, owner: SeatId, kind: BuildingKind, at: Vec2) -> Option<usize> {
    world.buildings.iter().position(|it| (it.owner, it.kind, it.position) == (owner, kind, at))
}

/// Pays for a new building and returns its index, if the seat can still have it.
fn found(world: &mut World, owner: SeatId, kind: BuildingKind, at: Vec2) -> Option<usize> {
    let is_paid = world.buildings.owned_by(owner).count() < Player::MAX_BUILDINGS
        && world.has_room_for(kind, at)
        && world.owner_mut(owner).try_pay(kind.stats().cost);
    is_paid.then(|| {
        world.buildings.add(|id| Building::founded(id, owner, kind, at));
        world.buildings.len() - 1
    })
}

/// Runs the buildings.
pub(super) fn produce(world: &mut World, step: Step) {
    let trickles = step.once_every(TRICKLE_EVERY, 0);
    for index in 0..world.buildings.len() {
        let building = &mut world.buildings[index];
        building.training.advance(step);
        let (owner, body) = (building.owner, building.body());
        if trickles && is_working_base(building) {
            world.owner_mut(owner).earn(1);
        }
        if world.owner_mut(owner).population < Player::MAX_UNITS
            && let Some(kind) = world.buildings[index].take_trained()
        {
            turn_out(world, owner, kind, body);
        }
    }
}

/// Puts a new unit beside its building: a harvester on the side of the fields, and at work, and a
/// fighter on the side that faces the middle.
pub(super) fn turn_out(world: &mut World, owner: SeatId, kind: UnitKind, building: Circle) {
    let side = if kind.is_fighter() { Vec2::ZERO } else { building.centre + building.centre };
    world.spawn(owner, kind, building.grown(REACH).edge_toward(side));
    if let (UnitKind::Harvester, Some(harvester)) = (kind, world.units.last_mut()) {
        look_for_work(harvester, &world.map);
    }
}
