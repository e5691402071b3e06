//! What one frame shows: the confirmed state between two ticks, with the player's own side taken
//! from the prediction.

use macroquad::prelude::*;
use quickmarch::SeatId;
use skirmish::{Building, BuildingKind, Order, Target, Task, Unit, UnitId, World};

use super::camera::to_float;
use crate::battle::Battle;

/// The player's own side as it will be when an order given now has run.
#[derive(Clone, Copy)]
pub struct Foresight<'a> {
    pub seat: SeatId,
    pub ahead: &'a Battle,
    pub pending: &'a [Order],
}

#[derive(Default)]
pub struct Scene {
    /// In the order of their ids.
    pub figures: Vec<Figure>,
    pub buildings: Vec<Building>,
    /// The buildings that harvesters are on their way to found.
    pub plans: Vec<Plan>,
    /// Where the orders that have not run yet point.
    pub markers: Vec<Marker>,
    /// Milliseconds of game time from the last tick back to the moment that is drawn.
    pub millis_early: f32,
}

pub struct Figure {
    pub unit: Unit,
    pub at: Vec2,
    /// How far it goes in this tick.
    pub stride: Vec2,
}

#[derive(PartialEq)]
pub struct Plan {
    pub owner: SeatId,
    pub kind: BuildingKind,
    pub at: Vec2,
}

pub struct Marker {
    pub at: Vec2,
    pub is_hostile: bool,
}

impl Scene {
    /// `blend` is how much of the time from the previous tick to the last has gone.
    pub fn new(confirmed: &Battle, foresight: Option<Foresight>, blend: f32) -> Self {
        let world = &confirmed.world;
        let ahead_for = |owner| foresight.filter(|it| it.seat == owner).map(|it| it.ahead);
        // Births, wounds and deaths are never predicted: an enemy's order could undo them.
        let figures = world.units().iter().map(|unit| {
            let (state, shown) = ahead_for(unit.owner)
                .and_then(|ahead| Some((ahead, ahead.world.unit(unit.id)?)))
                .filter(|(_, foreseen)| foreseen.owner == unit.owner)
                .unwrap_or((confirmed, unit));
            let to = to_float(shown.position);
            let from = state.previous_position(unit.id).map_or(to, to_float);
            let unit = Unit { health: unit.health, ..shown.clone() };
            Figure { unit, at: from.lerp(to, blend), stride: to - from }
        });
        let mut scene = Self {
            figures: figures.collect(),
            buildings: world.buildings().to_vec(),
            millis_early: (1.0 - blend) * 1000.0 / world.tick_rate() as f32,
            ..Self::default()
        };
        if let Some(Foresight { seat, ahead, pending }) = foresight {
            scene.foresee_buildings(seat, &ahead.world);
            scene.markers = pending.iter().filter_map(|order| scene.marker(order, world)).collect();
        }
        scene.plans = scene.plans();
        scene
    }

    fn foresee_buildings(&mut self, seat: SeatId, ahead: &World) {
        for foreseen in ahead.buildings().iter().filter(|building| building.owner == seat) {
            // A predicted id may go to somebody else's building, but a place may not.
            match self.buildings.iter_mut().find(|it| it.position == foreseen.position) {
                Some(it) => *it = Building { id: it.id, health: it.health, ..foreseen.clone() },
                None => self.buildings.push(foreseen.clone()),
            }
        }
    }

    fn plans(&self) -> Vec<Plan> {
        let mut plans = Vec::new();
        for Figure { unit, .. } in &self.figures {
            if let Task::Build(kind, at) = unit.task
                && self.buildings.iter().all(|building| building.position != at)
                && let plan = (Plan { owner: unit.owner, kind, at: to_float(at) })
                && !plans.contains(&plan)
            {
                plans.push(plan);
            }
        }
        plans
    }

    fn marker(&self, order: &Order, world: &World) -> Option<Marker> {
        let (at, is_hostile) = match *order {
            Order::Move { to, .. } | Order::Build { at: to, .. } => (to_float(to), false),
            Order::AttackMove { to, .. } => (to_float(to), true),
            Order::Attack { target, .. } => (self.locate(target)?, true),
            Order::Harvest { field, .. } => (to_float(world.map().field(field)?.position), false),
            Order::Train { .. } | Order::Stop { .. } => return None,
        };
        Some(Marker { at, is_hostile })
    }

    pub fn figure(&self, id: UnitId) -> Option<&Figure> {
        let index = self.figures.binary_search_by_key(&id, |figure| figure.unit.id).ok()?;
        Some(&self.figures[index])
    }

    pub fn locate(&self, target: Target) -> Option<Vec2> {
        match target {
            Target::Unit(id) => self.figure(id).map(|figure| figure.at),
            Target::Building(id) => {
                self.buildings.iter().find(|it| it.id == id).map(|it| to_float(it.position))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use quickmarch::math;

    use super::*;
    use crate::battle::Command;

    fn march(battle: &Battle, seat: SeatId) -> (UnitId, Order) {
        let unit = battle.world.units().iter().rfind(|unit| unit.owner == seat).unwrap().id;
        (unit, Order::Move { units: vec![unit], to: math::Vec2::ZERO })
    }

    #[test]
    fn a_unit_glides_from_its_previous_place_to_its_present_one() {
        let mut battle = Battle::of_two();
        let (unit, order) = march(&battle, SeatId(0));
        let from = to_float(battle.world.unit(unit).unwrap().position);
        battle.run([(SeatId(0), Command::Order(order))]);
        let to = to_float(battle.world.unit(unit).unwrap().position);
        assert!(from.distance(to) > 0.1);
        let drawn = Scene::new(&battle, None, 0.25).figure(unit).unwrap().at;
        assert!(drawn.abs_diff_eq(from * 0.75 + to * 0.25, 0.001));
    }

    #[test]
    fn only_the_players_own_side_is_drawn_from_the_prediction() {
        let (confirmed, mut ahead) = (Battle::of_two(), Battle::of_two());
        let [(ours, our_order), (theirs, their_order)] = [0, 1].map(|n| march(&ahead, SeatId(n)));
        let pending = [our_order.clone()];
        ahead.run([
            (SeatId(0), Command::Order(our_order)),
            (SeatId(1), Command::Order(their_order)),
        ]);
        let foresight = Foresight { seat: SeatId(0), ahead: &ahead, pending: &pending };
        let scene = Scene::new(&confirmed, Some(foresight), 1.0);
        assert!(matches!(scene.figure(ours).unwrap().unit.task, Task::Move(_)));
        assert_eq!(scene.figure(theirs).unwrap().unit.task, Task::Idle);
        assert_eq!(scene.markers[0].at, Vec2::ZERO);
    }
}
