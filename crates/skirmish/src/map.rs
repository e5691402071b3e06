//! The ground: a round arena with the seats evenly spaced on a ring.
//!
//! It is fair because the seed lays out one seat's share only. The others are turned copies of it.

use serde::{Deserialize, Serialize};

use super::buildings::BuildingKind;
use quickmarch::math::{Angle, Fixed, Rng, Vec2};

/// The gap kept between obstacles, and from the edge. A unit fits through, so nothing can be
/// walled in and units need no pathfinding.
const LANE: Fixed = Fixed::lit("2");
/// The ring's radius grows with the seats, which keeps neighbours about 70 apart.
const RING_PER_SEAT: i32 = 12;
const MIN_RING: i32 = 40;
const BEYOND_RING: i32 = 18;
const FIELD_FROM_BASE: Fixed = Fixed::lit("11");
const FIELD_STOCK: u32 = 1500;
/// No rock lies this near to where a base is meant to stand.
const CLEARING: Fixed = Fixed::lit("14");
const ROCK_ATTEMPTS: usize = 8;

/// No rock or building has a greater radius.
pub(super) const MAX_OBSTACLE_RADIUS: Fixed = Fixed::lit("4");

/// A round patch of ground.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Circle {
    /// Its centre.
    pub centre: Vec2,
    /// Its radius.
    pub radius: Fixed,
}

impl Circle {
    /// Whether the point is inside it or on its edge.
    pub fn contains(self, point: Vec2) -> bool {
        self.centre.is_within(self.radius, point)
    }

    /// The circle with `margin` added all round.
    pub fn grown(self, margin: Fixed) -> Self {
        Self { radius: self.radius + margin, ..self }
    }

    pub(super) fn leaves_lane_to(self, other: Self) -> bool {
        !self.grown(LANE + other.radius).contains(other.centre)
    }

    /// The point on the edge that faces `point`. The centre faces every way, and gets one of them.
    pub(super) fn edge_toward(self, point: Vec2) -> Vec2 {
        let outward =
            if point == self.centre { Vec2::from_ints(1, 0) } else { point - self.centre };
        self.centre + outward.normalized() * self.radius
    }
}

/// A field's place in [`Map::fields`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FieldId(pub u16);

/// A deposit of the resource. Units can walk over it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    /// Its centre.
    pub position: Vec2,
    /// The resource left in it.
    pub stock: u32,
}

impl Field {
    /// The ground that it covers.
    pub fn body(&self) -> Circle {
        Circle { centre: self.position, radius: const { Fixed::lit("1.5") } }
    }
}

/// The arena and all in it that belongs to no seat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Map {
    radius: Fixed,
    starts: Vec<Vec2>,
    outposts: Vec<Vec2>,
    fields: Vec<Field>,
    rocks: Vec<Circle>,
}

impl Map {
    pub(super) fn generate(seed: u64, seats: usize) -> Self {
        let mut rng = Rng::new(seed);
        let ring = MIN_RING.max(RING_PER_SEAT * seats as i32);
        let first = rng.angle();
        let bearing = |seat| first + Angle::from_turns(Fixed::from_num(seat) / seats as i64);
        let copies = |point: Vec2| (0..seats).map(move |seat| point.rotated(bearing(seat)));

        let start = Vec2::from_ints(ring, 0);
        let side = if rng.below(2) == 0 { 1 } else { -1 };
        let outpost = Vec2::from_ints(ring - rng.range(8..14), side * rng.range(25..29));
        let fields = [start, outpost].map(|base| fields_behind(base, &mut rng));
        let field = |position| Field { position, stock: FIELD_STOCK };
        let mut map = Self {
            radius: Fixed::from_num(ring + BEYOND_RING),
            starts: copies(start).collect(),
            outposts: copies(outpost).collect(),
            fields: fields.into_iter().flatten().flat_map(copies).map(field).collect(),
            rocks: Vec::new(),
        };

        for _ in 0..ROCK_ATTEMPTS {
            let centre = start + Vec2::from_ints(rng.range(-40..0), rng.range(-35..35));
            let radius = MAX_OBSTACLE_RADIUS * (Fixed::ONE + rng.fraction()) / 2;
            map.add_all_or_none(copies(centre).map(|centre| Circle { centre, radius }));
        }
        map
    }

    fn add_all_or_none(&mut self, rocks: impl Iterator<Item = Circle>) {
        let before = self.rocks.len();
        for rock in rocks {
            let in_clearing = self.base_sites().any(|site| rock.grown(CLEARING).contains(site));
            if in_clearing || !self.has_room_for(rock) {
                return self.rocks.truncate(before);
            }
            self.rocks.push(rock);
        }
    }

    /// The whole arena. Its centre is the origin.
    pub fn arena(&self) -> Circle {
        Circle { centre: Vec2::ZERO, radius: self.radius }
    }

    /// The places beside fields that are meant for a base: first where the seats start, in their
    /// order, and then an outpost for each.
    pub fn base_sites(&self) -> impl Iterator<Item = Vec2> {
        self.starts.iter().chain(&self.outposts).copied()
    }

    /// The fields, including the empty ones.
    pub fn fields(&self) -> impl Iterator<Item = (FieldId, &Field)> {
        (0..).map(FieldId).zip(&self.fields)
    }

    /// The field with this id.
    pub fn field(&self, id: FieldId) -> Option<&Field> {
        self.fields.get(usize::from(id.0))
    }

    /// The rocks, which units walk round.
    pub fn rocks(&self) -> &[Circle] {
        &self.rocks
    }

    /// The fields with stock that a base at `point` would work, or a harvester there would see.
    pub fn fields_near(&self, point: Vec2) -> impl Iterator<Item = FieldId> {
        let reach = FIELD_FROM_BASE + BuildingKind::Base.stats().radius * 2;
        self.fields()
            .filter(move |(_, field)| field.stock > 0 && field.position.is_within(reach, point))
            .map(|(id, _)| id)
    }

    /// Takes up to `load` out of a field, and returns how much that was.
    pub(super) fn dig(&mut self, id: FieldId, load: u8) -> u8 {
        let Some(field) = self.fields.get_mut(usize::from(id.0)) else { return 0 };
        let taken = load.min(field.stock.try_into().unwrap_or(u8::MAX));
        field.stock -= u32::from(taken);
        taken
    }

    /// The point of the arena that is nearest to `point`.
    pub(super) fn clamp(&self, point: Vec2) -> Vec2 {
        Vec2::ZERO.move_toward(point, self.radius)
    }

    /// Whether a new obstacle would keep clear of the edge, the rocks and the fields.
    pub(super) fn has_room_for(&self, obstacle: Circle) -> bool {
        let fields = self.fields.iter().map(Field::body);
        self.arena().grown(-obstacle.radius - LANE).contains(obstacle.centre)
            && fields.chain(self.rocks.iter().copied()).all(|other| obstacle.leaves_lane_to(other))
    }
}

/// Three fields in an arc on the side of `base` that faces away from the middle.
fn fields_behind(base: Vec2, rng: &mut Rng) -> [Vec2; 3] {
    [-40, 0, 40].map(|degrees| {
        let bearing = base.angle() + Angle::from_degrees(degrees + rng.range(-8..9));
        base + Vec2::from_angle(bearing) * FIELD_FROM_BASE
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use quickmarch::limits::MAX_SEATS;

    fn every_size() -> impl Iterator<Item = (usize, Map)> {
        (1..=MAX_SEATS)
            .flat_map(|seats| (0..4).map(move |seed| (seats, Map::generate(seed, seats))))
    }

    #[test]
    fn every_seat_is_as_far_from_each_thing_as_the_others_are() {
        for (seats, map) in every_size() {
            let view_from = |start: Vec2| {
                let fields = map.fields.iter().map(|field| field.position);
                let rocks = map.rocks.iter().map(|rock| rock.centre);
                let things = fields.chain(rocks).chain(map.base_sites());
                let mut distances: Vec<_> = things.map(|thing| start.distance(thing)).collect();
                distances.sort();
                distances
            };
            let first = view_from(map.starts[0]);
            for &start in &map.starts {
                let alike = |(ours, &theirs): (Fixed, _)| ours.dist(theirs) < Fixed::lit("0.0001");
                assert!(view_from(start).into_iter().zip(&first).all(alike), "{seats} seats");
            }
        }
    }

    #[test]
    fn every_base_site_has_room_and_three_fields() {
        for (seats, map) in every_size() {
            for site in map.base_sites() {
                assert!(map.has_room_for(BuildingKind::Base.footprint(site)), "{seats} seats");
                assert_eq!(map.fields_near(site).count(), 3, "{seats} seats");
            }
        }
    }
}
