//! Scenarios that play the whole game, and the rigs that they share.

mod matches;
mod orders;
mod rules;

use super::*;
use quickmarch::math::{Fixed, Vec2};
use quickmarch::{Checksum, Game, SeatId, Tick};

const RED: SeatId = SeatId(0);
const BLUE: SeatId = SeatId(3);

/// Two seats with a base and harvesters each, and no army.
fn duel_at(tick_rate: u32) -> World {
    World::new(1, &[RED, BLUE], &Rules { tick_rate, starting_army: 0, ..Rules::default() })
}

fn duel() -> World {
    duel_at(20)
}

/// Runs one tick with one order.
fn give(world: &mut World, seat: SeatId, order: Order) {
    world.step(&Tick::new(world.tick() + 1, [(seat, order)]));
}

fn wait(world: &mut World, seconds: u32) {
    for _ in 0..seconds * world.tick_rate() {
        world.step(&Tick::new(world.tick() + 1, []));
    }
}

/// Places `count` new units in a block.
fn deploy(world: &mut World, seat: SeatId, count: usize, kind: UnitKind, at: Vec2) -> Vec<UnitId> {
    formation::block(count).map(|place| world.spawn(seat, kind, at + place).id).collect()
}

fn units_of(world: &World, seat: SeatId) -> Vec<UnitId> {
    world.units.owned_by(seat).map(|unit| unit.id).collect()
}

fn base_of(world: &World, seat: SeatId) -> Building {
    world.buildings.owned_by(seat).next().unwrap().clone()
}

/// A point on the open ground between a seat's base and the middle.
fn before_base(world: &World, seat: SeatId, distance: i32) -> Vec2 {
    base_of(world, seat).position.move_toward(Vec2::ZERO, Fixed::from_num(distance))
}

fn checksum(world: &World) -> Checksum {
    Checksum::of(world).unwrap()
}
