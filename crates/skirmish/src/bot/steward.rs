//! The half of a bot that runs its economy.

use super::view::View;
use crate::{BuildingKind, Order, Task, UnitKind};
use quickmarch::math::{Fixed, Rng, Vec2};

const HARVESTERS_PER_BASE: usize = 8;
const MAX_HARVESTERS: usize = 16;
const MAX_BARRACKS: usize = 6;
/// Savings like these mean that the barracks cannot keep up with the income.
const SURPLUS: u32 = 250;
/// The bot expands when the fields at its bases hold less than this.
const LOW_STOCK: u32 = 2500;
/// It saves up for that only behind an army of this size.
const GUARD: usize = 8;

/// The most pressing thing to do at home.
pub(super) fn decide(view: &View, rng: &mut Rng) -> Option<Order> {
    let upkeep =
        resume_building(view).or_else(|| employ_the_idle(view)).or_else(|| train_harvester(view));
    if upkeep.is_some() {
        return upkeep;
    }
    match expansion_site(view) {
        Some(site) if view.budget >= BuildingKind::Base.stats().cost => {
            build(view, BuildingKind::Base, site)
        }
        Some(_) if view.fighters.len() >= GUARD => None,
        _ => train_fighter(view, rng).or_else(|| add_barracks(view, rng)),
    }
}

fn resume_building(view: &View) -> Option<Order> {
    let has_builder = |task| view.harvesters.iter().any(|&(_, theirs)| theirs == task);
    let abandoned = view
        .buildings
        .iter()
        .find(|it| !it.is_finished() && !has_builder(Task::Build(it.kind, it.position)))?;
    build(view, abandoned.kind, abandoned.position)
}

fn employ_the_idle(view: &View) -> Option<Order> {
    let idle = view.harvesters.iter().filter(|(_, task)| *task == Task::Idle);
    let units: Vec<_> = idle.map(|(unit, _)| unit.id).collect();
    if units.is_empty() {
        return None;
    }
    let (field, _) = view.world.map().fields().filter(|(_, field)| field.stock > 0).min_by_key(
        |(_, field)| {
            let bases = view.buildings_of(BuildingKind::Base);
            bases.map(|base| base.position.distance(field.position)).min()
        },
    )?;
    Some(Order::Harvest { units, field })
}

fn train_harvester(view: &View) -> Option<Order> {
    let bases = || view.buildings_of(BuildingKind::Base);
    let wanted = MAX_HARVESTERS.min(HARVESTERS_PER_BASE * bases().count());
    let queued: usize = bases().map(|base| base.queue.len()).sum();
    let is_worthwhile = view.harvesters.len() + queued < wanted && stock_at_home(view) > 0;
    is_worthwhile.then(|| train(view, UnitKind::Harvester))?
}

/// Trains what beats an enemy picked at random, so that the army comes to answer the enemy's mix.
fn train_fighter(view: &View, rng: &mut Rng) -> Option<Order> {
    let enemies: Vec<_> = view.enemy_units().map(|unit| unit.kind).collect();
    let enemy = rng.choose(&enemies).copied();
    let beats_it =
        |kind: &UnitKind| kind.stats().weapon.is_some_and(|it| Some(it.counters) == enemy);
    let counter = UnitKind::FIGHTERS.into_iter().find(beats_it);
    // Waiting until any kind is affordable keeps the cheapest from being picked every time.
    if UnitKind::FIGHTERS.iter().any(|kind| kind.stats().cost > view.budget) {
        return None;
    }
    train(view, counter.or_else(|| rng.choose(&UnitKind::FIGHTERS).copied())?)
}

fn train(view: &View, kind: UnitKind) -> Option<Order> {
    let building = view.free_trainer(kind)?.id;
    (view.budget >= kind.stats().cost).then_some(Order::Train { building, kind })
}

fn add_barracks(view: &View, rng: &mut Rng) -> Option<Order> {
    let kind = BuildingKind::Barracks;
    let count = view.buildings_of(kind).count();
    let savings = if count == 0 { kind.stats().cost } else { SURPLUS };
    if count >= MAX_BARRACKS || view.budget < savings || view.planned.contains(&kind) {
        return None;
    }
    // Near home but toward the middle, out of the harvesters' way.
    let yard = view.home.move_toward(Vec2::ZERO, Fixed::from_num(6));
    let any_spot = |_| yard + Vec2::from_angle(rng.angle()) * Fixed::from_num(rng.range(3..12));
    let site = (0..10).map(any_spot).find(|&spot| view.world.has_room_for(kind, spot))?;
    build(view, kind, site)
}

/// The nearest free site with fields, if it is time for another base.
fn expansion_site(view: &View) -> Option<Vec2> {
    let kind = BuildingKind::Base;
    if stock_at_home(view) >= LOW_STOCK
        || view.planned.contains(&kind)
        || view.harvesters.is_empty()
    {
        return None;
    }
    let map = view.world.map();
    map.base_sites()
        .filter(|&site| map.fields_near(site).count() > 0 && view.world.has_room_for(kind, site))
        .min_by_key(|site| site.distance(view.home))
}

fn stock_at_home(view: &View) -> u32 {
    let map = view.world.map();
    let fields = view.buildings_of(BuildingKind::Base).flat_map(|it| map.fields_near(it.position));
    fields.filter_map(|id| map.field(id)).map(|field| field.stock).sum()
}

/// Sends the nearest harvester that is not building already.
fn build(view: &View, kind: BuildingKind, at: Vec2) -> Option<Order> {
    let free = view.harvesters.iter().filter(|(_, task)| !matches!(task, Task::Build(..)));
    let (builder, _) = free.min_by_key(|(unit, _)| unit.position.distance(at))?;
    Some(Order::Build { units: vec![builder.id], kind, at })
}
