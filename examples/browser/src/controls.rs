//! Turns what the mouse does into orders.

use quickmarch::SeatId;
use quickmarch::math::{Fixed, Vec2};
use skirmish::{BuildingKind, Circle, Order, Target, Unit, UnitId, UnitKind, World};

/// How far a click may miss.
const SLACK: Fixed = Fixed::lit("0.8");

#[derive(Default)]
pub struct Selection(Vec<UnitId>);

impl Selection {
    /// The seat's units in the rectangle with these corners.
    pub fn between(world: &World, seat: SeatId, a: Vec2, b: Vec2) -> Self {
        let spans = |a: Fixed, b: Fixed, at| (a.min(b) - SLACK..=a.max(b) + SLACK).contains(&at);
        let is_inside = |unit: &&Unit| {
            unit.owner == seat
                && spans(a.x, b.x, unit.position.x)
                && spans(a.y, b.y, unit.position.y)
        };
        Self(world.units().iter().filter(is_inside).map(|unit| unit.id).collect())
    }

    pub fn contains(&self, unit: UnitId) -> bool {
        self.0.contains(&unit)
    }

    /// Attacks the enemy at a point, harvests the field there, or else goes there.
    pub fn order_at(&self, world: &World, seat: SeatId, at: Vec2) -> Option<Order> {
        let units = self.units()?;
        let is_hit = |body: Circle| body.grown(SLACK).contains(at);
        let bodies = world.units().iter().map(|unit| Target::Unit(unit.id));
        let mut targets = bodies.chain(world.buildings().iter().map(|it| Target::Building(it.id)));
        let enemy = targets.find(|&target| {
            world.locate(target).is_some_and(|(owner, body)| owner != seat && is_hit(body))
        });
        Some(match (enemy, world.map().fields().find(|(_, field)| is_hit(field.body()))) {
            (Some(target), _) => Order::Attack { units, target },
            (None, Some((field, _))) => Order::Harvest { units, field },
            (None, None) => Order::AttackMove { units, to: at },
        })
    }

    pub fn build_at(&self, at: Vec2) -> Option<Order> {
        Some(Order::Build { units: self.units()?, kind: BuildingKind::Barracks, at })
    }

    fn units(&self) -> Option<Vec<UnitId>> {
        (!self.0.is_empty()).then(|| self.0.clone())
    }
}

/// Trains a unit in the building with the shortest queue.
pub fn train(world: &World, seat: SeatId, kind: UnitKind) -> Option<Order> {
    let able = world.buildings().iter().filter(|it| it.owner == seat && it.can_train(kind));
    Some(Order::Train { building: able.min_by_key(|it| it.queue.len())?.id, kind })
}
