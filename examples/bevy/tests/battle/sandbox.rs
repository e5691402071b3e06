//! A battle with no session, stepped by hand.

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_quickmarch::{StableId, StableIds, WorldSimulation};
use quickmarch::math::{Rng, Vec2};
use quickmarch::{Checksum, SeatId, Simulation, Snapshot, Tick, TickNumber};
use quickmarch_bevy_example::battle::{Battle, Order};

pub type Sandbox = WorldSimulation<Order, World>;

pub const LEFT: SeatId = SeatId(0);
pub const RIGHT: SeatId = SeatId(1);
pub const ENDLESS: u32 = u32::MAX;

/// A local component, which a restore cannot bring back.
#[derive(Component)]
pub struct Sprite;

pub fn sandbox() -> Sandbox {
    sandbox_with(|_| {})
}

pub fn sandbox_with(change: impl FnOnce(&mut App)) -> Sandbox {
    let mut app = App::new();
    app.add_plugins(Battle);
    Battle::begin(app.world_mut(), 7, ENDLESS);
    change(&mut app);
    Sandbox::new(std::mem::take(app.world_mut()))
}

/// Returns whether the tick was the last. No rule of the battle reads the tick's number.
pub fn step(game: &mut Sandbox, orders: impl IntoIterator<Item = (SeatId, Order)>) -> bool {
    let tick = Tick::new(TickNumber(1), orders);
    game.try_step(&tick).unwrap();
    tick.is_finished()
}

pub fn snapshot(game: &Sandbox) -> Vec<u8> {
    let mut bytes = Vec::new();
    game.snapshot(&mut bytes).unwrap();
    bytes
}

pub fn restore(game: &mut Sandbox, bytes: &[u8]) {
    game.restore(&Snapshot::new(bytes, "1")).unwrap();
}

pub fn checksum(game: &impl Simulation) -> Checksum {
    Checksum::of(game).unwrap()
}

pub fn find(world: &World, id: u64) -> Option<Entity> {
    world.resource::<StableIds>().entity(StableId(id))
}

pub fn unit(world: &World, id: u64) -> EntityRef<'_> {
    world.entity(find(world, id).expect("the unit is alive"))
}

pub fn unit_mut(world: &mut World, id: u64) -> EntityWorldMut<'_> {
    world.entity_mut(find(world, id).expect("the unit is alive"))
}

pub fn recruit(x: i32, y: i32) -> Order {
    Order::Recruit { at: Vec2::from_ints(x, y) }
}

pub fn march(unit: u64, x: i32, y: i32) -> Order {
    Order::March { unit: StableId(unit), goal: Vec2::from_ints(x, y) }
}

/// An order for each seat. They use few places, so that many distances tie.
pub fn brawl(rng: &mut Rng, world: &World) -> [(SeatId, Order); 2] {
    let units: Vec<_> = world.resource::<StableIds>().iter().collect();
    [LEFT, RIGHT].map(|seat| {
        let [x, y] = [(); 2].map(|()| 30 + 10 * rng.range(0..4));
        match rng.choose(&units) {
            Some((id, _)) if rng.below(2) == 0 => (seat, march(id.0, x, y)),
            _ => (seat, recruit(x, y)),
        }
    })
}
