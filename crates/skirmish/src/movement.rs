//! Units walk, make room for each other, and go round obstacles.
//!
//! Every obstacle is a circle with a lane all round it, so following its edge always gets past.

use super::buildings::Building;
use super::clock::Step;
use super::grid::Grid;
use super::map::{Circle, MAX_OBSTACLE_RADIUS};
use super::units::{Task, Unit, UnitId};
use super::world::World;
use quickmarch::math::{Fixed, Rng, Vec2};

/// The fastest that a crowd moves a unit. Every unit walks faster, so none can be held up for good.
const JOSTLE_SPEED: Fixed = Fixed::lit("2");
/// The push is at its strongest once units overlap by half their width.
const STIFFNESS: Fixed = Fixed::lit("2");
/// Bounds the work for a unit in a heap, however many are ordered onto one spot.
const MAX_JOSTLERS: usize = 8;

/// Where a unit means to go in this step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Intent {
    Stand,
    /// To a point at which its task ends.
    March(Vec2),
    /// Toward something that it wants to work on or strike.
    Approach(Vec2),
}

impl Intent {
    /// What the unit does unless there is fighting or work for it.
    pub fn of(unit: &Unit) -> Self {
        match unit.task {
            Task::Move(to) | Task::AttackMove(to) => Self::March(to),
            _ => Self::Stand,
        }
    }

    /// To stand if the unit is in `zone`, and otherwise to go there.
    pub fn to_reach(unit: &Unit, zone: Circle) -> Self {
        if zone.contains(unit.position) { Self::Stand } else { Self::Approach(zone.centre) }
    }
}

pub(super) fn walk(world: &mut World, step: Step, intents: &[Intent]) {
    let obstacles = Obstacles::of(world);
    let crowd = Crowd::of(world);
    for (unit, &intent) in world.units.iter_mut().zip(intents) {
        let stride = step.distance_at(unit.kind.stats().speed);
        let mut next = unit.position;
        if let Intent::March(goal) | Intent::Approach(goal) = intent {
            next = unit.position.move_toward(goal, stride);
            let obstacle = obstacles.at(next);
            let is_as_near_as_can_be = next == goal || obstacle.is_some_and(|it| it.contains(goal));
            if is_as_near_as_can_be && intent == Intent::March(goal) {
                unit.task = Task::Idle;
            } else if let Some(obstacle) = obstacle {
                next = unit.position + way_round(obstacle, unit.position, goal) * stride;
            }
        }
        next += crowd.push_on(unit) * step.distance_at(JOSTLE_SPEED);
        let next = obstacles.at(next).map_or(next, |obstacle| obstacle.edge_toward(next));
        unit.position = world.map.clamp(next);
    }
}

/// The direction along the obstacle's edge that leads round it sooner.
fn way_round(obstacle: Circle, from: Vec2, goal: Vec2) -> Vec2 {
    let outward = (from - obstacle.centre).normalized();
    let along = Vec2::new(-outward.y, outward.x);
    if along.dot(goal - from).is_negative() { -along } else { along }
}

/// The ground on which no unit's centre may be, as the radius around each obstacle's centre.
struct Obstacles(Grid<Fixed, 4>);

impl Obstacles {
    fn of(world: &World) -> Self {
        let buildings = world.buildings.iter().map(Building::body);
        let bodies = world.map.rocks().iter().copied().chain(buildings);
        Self(Grid::new(bodies.map(|body| (body.centre, body.radius + Unit::RADIUS))))
    }

    fn at(&self, point: Vec2) -> Option<Circle> {
        self.0
            .within(MAX_OBSTACLE_RADIUS + Unit::RADIUS, point)
            .map(|(centre, radius)| Circle { centre, radius })
            .find(|obstacle| obstacle.contains(point))
    }
}

/// Where the units stood before any of them moved.
struct Crowd(Grid<UnitId, 1>);

impl Crowd {
    fn of(world: &World) -> Self {
        Self(Grid::new(world.units.iter().map(|unit| (unit.position, unit.id))))
    }

    /// The push from the units that overlap this one. Its length is at most 1.
    fn push_on(&self, unit: &Unit) -> Vec2 {
        let width = Unit::RADIUS * 2;
        let push = self
            .0
            .within(width, unit.position)
            .filter(|&(_, id)| id != unit.id)
            .take(MAX_JOSTLERS)
            .map(|(position, _)| match unit.position - position {
                // Units on the very same spot have no side to leave by, so their ids pick one.
                away if away == Vec2::ZERO => Vec2::from_angle(Rng::new(unit.id.0.into()).angle()),
                // The push fades toward the edge, or units that touch would tremble.
                away => away.normalized() - away / width,
            })
            .fold(Vec2::ZERO, |sum, push| sum + push);
        Vec2::ZERO.move_toward(push * STIFFNESS, Fixed::ONE)
    }
}
