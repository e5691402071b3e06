//! The world as the page draws it.

use quickmarch::SeatId;
use serde::Serialize;
use skirmish::{Circle, World};

use crate::controls::Selection;

#[derive(Serialize)]
pub struct Scene {
    radius: f32,
    seat: Option<u8>,
    resource: u32,
    things: Vec<Thing>,
}

#[derive(Default, Serialize)]
struct Thing {
    kind: String,
    x: f32,
    y: f32,
    radius: f32,
    owner: Option<u8>,
    /// From 0 to 1.
    health: f32,
    selected: bool,
}

impl Thing {
    fn new(kind: impl Into<String>, body: Circle) -> Self {
        let [x, y, radius] = [body.centre.x, body.centre.y, body.radius].map(|it| it.to_num());
        Self { kind: kind.into(), x, y, radius, health: 1.0, ..Self::default() }
    }
}

impl Scene {
    pub fn of(world: &World, seat: Option<SeatId>, selection: &Selection) -> Self {
        let map = world.map();
        let rocks = map.rocks().iter().map(|&rock| Thing::new("Rock", rock));
        let fields = map.fields().filter(|(_, field)| field.stock > 0);
        let fields = fields.map(|(_, field)| Thing::new("Field", field.body()));
        let buildings = world.buildings().iter().map(|building| Thing {
            owner: Some(building.owner.0),
            health: f32::from(building.health) / f32::from(building.kind.stats().health),
            ..Thing::new(format!("{:?}", building.kind), building.body())
        });
        let units = world.units().iter().map(|unit| Thing {
            owner: Some(unit.owner.0),
            health: f32::from(unit.health) / f32::from(unit.kind.stats().health),
            selected: selection.contains(unit.id),
            ..Thing::new(format!("{:?}", unit.kind), unit.body())
        });
        Self {
            radius: map.arena().radius.to_num(),
            seat: seat.map(|seat| seat.0),
            resource: seat.map_or(0, |seat| world.summary(seat).resource),
            things: rocks.chain(fields).chain(buildings).chain(units).collect(),
        }
    }
}
