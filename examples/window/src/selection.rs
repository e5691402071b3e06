//! What the player has picked, and the orders that a click means for it.

use macroquad::prelude::*;
use quickmarch::SeatId;
use skirmish::{Building, BuildingId, Order, Target, UnitId, World};

use crate::view::camera::to_fixed;
use crate::view::scene::{Figure, Scene};

/// How far from a unit's centre a click still hits it.
const PICK_RADIUS: f32 = 0.9;

#[derive(Default)]
pub struct Selection {
    units: Vec<UnitId>,
    pub building: Option<BuildingId>,
}

impl Selection {
    /// The selected units that are still alive.
    pub fn figures<'a>(&self, scene: &'a Scene) -> impl Iterator<Item = &'a Figure> {
        self.units.iter().filter_map(|&id| scene.figure(id))
    }

    pub fn units(&self, scene: &Scene) -> Vec<UnitId> {
        self.figures(scene).map(|figure| figure.unit.id).collect()
    }

    pub fn add_units(&mut self, scene: &Scene, seat: SeatId, is_wanted: impl Fn(&Figure) -> bool) {
        let found = scene.figures.iter().filter(|it| it.unit.owner == seat && is_wanted(it));
        self.units.extend(found.map(|figure| figure.unit.id));
        self.units.sort();
        self.units.dedup();
        self.building = None;
    }

    /// Adds the unit at this point, or else picks the building there.
    pub fn pick(&mut self, scene: &Scene, world: &World, seat: SeatId, at: Vec2) {
        if let Some(found) = figure_at(scene, at, |owner| owner == seat) {
            self.add_units(scene, seat, |figure| figure.unit.id == found);
        } else if let Some(building) = building_at(world, at).filter(|it| it.owner == seat) {
            *self = Self { units: Vec::new(), building: Some(building.id) };
        }
    }

    /// Fighters attack an enemy, harvesters work a field or a site, and all the rest walk there.
    pub fn orders_at(&self, scene: &Scene, world: &World, seat: SeatId, at: Vec2) -> Vec<Order> {
        let point = to_fixed(at);
        let ids = |fighters: bool| -> Vec<_> {
            let fit = self.figures(scene).filter(|it| it.unit.kind.is_fighter() == fighters);
            fit.map(|figure| figure.unit.id).collect()
        };
        let (fighters, harvesters) = (ids(true), ids(false));
        let building = building_at(world, at);
        let enemy = figure_at(scene, at, |owner| owner != seat)
            .map(Target::Unit)
            .or(building.filter(|it| it.owner != seat).map(|it| Target::Building(it.id)));
        let site = building.filter(|it| it.owner == seat && !it.is_finished());
        let field = world.map().fields().find(|(_, it)| it.stock > 0 && it.body().contains(point));

        let (task, walkers) = match (enemy, site, field) {
            (Some(target), ..) if !fighters.is_empty() => {
                (Some(Order::Attack { units: fighters, target }), harvesters)
            }
            (_, Some(&Building { kind, position: at, .. }), _) if !harvesters.is_empty() => {
                (Some(Order::Build { units: harvesters, kind, at }), fighters)
            }
            (.., Some((field, _))) if !harvesters.is_empty() => {
                (Some(Order::Harvest { units: harvesters, field }), fighters)
            }
            _ => (None, self.units(scene)),
        };
        let walk = (!walkers.is_empty()).then_some(Order::Move { units: walkers, to: point });
        task.into_iter().chain(walk).collect()
    }
}

fn figure_at(scene: &Scene, at: Vec2, is_owner: impl Fn(SeatId) -> bool) -> Option<UnitId> {
    let near = |it: &&Figure| is_owner(it.unit.owner) && it.at.distance(at) < PICK_RADIUS;
    let nearer = |a: &&Figure, b: &&Figure| a.at.distance(at).total_cmp(&b.at.distance(at));
    scene.figures.iter().filter(near).min_by(nearer).map(|figure| figure.unit.id)
}

/// It looks in the confirmed world, since an order must not name an id that is only predicted.
fn building_at(world: &World, at: Vec2) -> Option<&Building> {
    world.buildings().iter().find(|building| building.body().contains(to_fixed(at)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::battle::Battle;
    use crate::view::camera::to_float;

    #[test]
    fn a_right_click_gives_each_unit_the_task_that_it_is_fit_for() {
        let battle = Battle::of_two();
        let (world, scene) = (&battle.world, Scene::new(&battle, None, 1.0));
        let mut selection = Selection::default();
        assert_eq!(selection.orders_at(&scene, world, SeatId(0), Vec2::ZERO), []);
        selection.add_units(&scene, SeatId(0), |_| true);
        let click = |at| selection.orders_at(&scene, world, SeatId(0), to_float(at));

        let orders = click(world.buildings()[1].position);
        assert!(
            matches!(&orders[..], [Order::Attack { units, .. }, Order::Move { units: rest, .. }]
            if (units.len(), rest.len()) == (6, 3))
        );
        let orders = click(world.map().fields().next().unwrap().1.position);
        assert!(matches!(&orders[..], [Order::Harvest { units, .. }, Order::Move { .. }]
            if units.len() == 3));
        let orders = click(world.map().arena().centre);
        assert!(matches!(&orders[..], [Order::Move { units, .. }] if units.len() == 9));
    }
}
