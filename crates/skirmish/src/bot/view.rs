//! A seat's affairs as they will be once the orders that are under way have run.

use crate::{Building, BuildingId, BuildingKind, Order, Task, Unit, UnitKind, World};
use quickmarch::SeatId;
use quickmarch::math::Vec2;

pub(super) struct View<'a> {
    pub world: &'a World,
    pub seat: SeatId,
    /// Where the seat's oldest building stands.
    pub home: Vec2,
    pub buildings: Vec<&'a Building>,
    pub fighters: Vec<&'a Unit>,
    /// Each harvester with the task that it has, or is about to get.
    pub harvesters: Vec<(&'a Unit, Task)>,
    /// The buildings that a harvester is on its way to found.
    pub planned: Vec<BuildingKind>,
    /// The resource that is not spoken for.
    pub budget: u32,
    under_way: Vec<&'a Order>,
}

impl<'a> View<'a> {
    /// `None` if the seat has nothing left to play with.
    pub fn of(
        world: &'a World,
        seat: SeatId,
        under_way: impl Iterator<Item = &'a Order>,
    ) -> Option<Self> {
        let under_way: Vec<_> = under_way.collect();
        let buildings: Vec<_> = world.buildings.owned_by(seat).collect();
        let home = buildings.first()?.position;
        let (fighters, harvesters): (Vec<_>, Vec<_>) =
            world.units.owned_by(seat).partition(|unit| unit.kind.is_fighter());
        let harvesters: Vec<_> =
            harvesters.into_iter().map(|unit| (unit, coming_task(unit, &under_way))).collect();

        let is_founded = |at| buildings.iter().any(|building| building.position == at);
        let planned: Vec<_> = harvesters
            .iter()
            .filter_map(|&(_, task)| match task {
                Task::Build(kind, at) if !is_founded(at) => Some(kind),
                _ => None,
            })
            .collect();
        let training = under_way.iter().filter_map(|order| match order {
            Order::Train { kind, .. } => Some(kind.stats().cost),
            _ => None,
        });
        let owed = planned.iter().map(|kind| kind.stats().cost).chain(training).sum();
        let budget = world.player(seat)?.resource.saturating_sub(owed);
        Some(Self {
            world,
            seat,
            home,
            buildings,
            fighters,
            harvesters,
            planned,
            budget,
            under_way,
        })
    }

    /// The buildings of a kind, finished or not.
    pub fn buildings_of(&self, kind: BuildingKind) -> impl Iterator<Item = &'a Building> {
        self.buildings.iter().copied().filter(move |building| building.kind == kind)
    }

    /// A building that can train this kind and is about to run out of work, if there is one.
    pub fn free_trainer(&self, kind: UnitKind) -> Option<&'a Building> {
        self.buildings
            .iter()
            .copied()
            .filter(|it| it.can_train(kind) && it.queue.len() < 2 && !self.has_order_coming(it.id))
            .min_by_key(|building| building.queue.len())
    }

    fn has_order_coming(&self, id: BuildingId) -> bool {
        self.under_way
            .iter()
            .any(|&it| matches!(*it, Order::Train { building, .. } if building == id))
    }

    pub fn enemy_units(&self) -> impl Iterator<Item = &'a Unit> {
        self.world.units().iter().filter(|unit| unit.owner != self.seat)
    }
}

fn coming_task(harvester: &Unit, under_way: &[&Order]) -> Task {
    let ordered = under_way.iter().rev().find_map(|order| match order {
        Order::Harvest { units, field } if units.contains(&harvester.id) => {
            Some(Task::Harvest(*field))
        }
        Order::Build { units, kind, at } if units.contains(&harvester.id) => {
            Some(Task::Build(*kind, *at))
        }
        _ => None,
    });
    ordered.unwrap_or(harvester.task)
}
