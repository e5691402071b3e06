//! The state of a match, and what can be read from it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::buildings::{Building, BuildingId, BuildingKind};
use super::clock::Clock;
use super::map::{Circle, Map};
use super::movement::Intent;
use super::orders::Order;
use super::roster::Roster;
use super::units::{Target, Unit, UnitId, UnitKind};
use super::{combat, defeat, economy, formation, movement, orders};
use quickmarch::limits::MAX_SEATS;
use quickmarch::math::Vec2;
use quickmarch::{Game, SeatId, Tick, TickNumber};

const STARTING_HARVESTERS: u32 = 3;
const MAX_STARTING_RESOURCE: u32 = 1_000_000;

/// The settings of a match. [`World::new`] clamps each to its range.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// Ticks in a second of game time, from 1 to 120.
    pub tick_rate: u32,
    /// The fighters that each seat starts with, up to what [`Player::MAX_UNITS`] leaves room for.
    pub starting_army: u32,
    /// The resource that each seat starts with, up to a million.
    pub starting_resource: u32,
}

impl Default for Rules {
    fn default() -> Self {
        Self { tick_rate: 60, starting_army: 6, starting_resource: 250 }
    }
}

/// What a seat has besides its units and buildings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Player {
    /// The resource that it can spend.
    pub resource: u32,
    /// How many units it has.
    pub population: u32,
    /// Whether it is out of the match.
    pub defeated: bool,
    /// Its orders that no honest player gives: those for units or buildings that are not its own,
    /// or for more units than a seat can have.
    pub rejected_orders: u32,
    /// Its other orders that came to nothing, as when the money or the target was gone by then.
    pub futile_orders: u32,
}

impl Player {
    /// The most units that a seat can have. Any more wait in their buildings.
    pub const MAX_UNITS: u32 = 500;
    /// The most buildings that a seat can have.
    pub const MAX_BUILDINGS: usize = 32;

    pub(super) fn earn(&mut self, amount: u32) {
        self.resource = self.resource.saturating_add(amount);
    }

    /// Pays `cost` if there is enough, and tells whether there was.
    pub(super) fn try_pay(&mut self, cost: u32) -> bool {
        self.resource.checked_sub(cost).map(|left| self.resource = left).is_some()
    }
}

/// How a seat is doing. All is zero for a seat that is not in the match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Its units, harvesters included.
    pub units: u32,
    /// Its buildings, finished or not.
    pub buildings: u32,
    /// The resource that it can spend.
    pub resource: u32,
    /// See [`Player::rejected_orders`].
    pub rejected_orders: u32,
}

/// The whole state of a match.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct World {
    pub(super) clock: Clock,
    pub(super) map: Map,
    pub(super) players: BTreeMap<SeatId, Player>,
    pub(super) units: Roster<Unit>,
    pub(super) buildings: Roster<Building>,
}

impl World {
    /// The state before the first tick. The order of `seats` and any repeats make no difference.
    /// Only the lowest 32 play, and an empty list stands for seat 0.
    pub fn new(seed: u64, seats: &[SeatId], rules: &Rules) -> Self {
        let seats = BTreeSet::from_iter(if seats.is_empty() { &[SeatId(0)] } else { seats });
        let resource = rules.starting_resource.min(MAX_STARTING_RESOURCE);
        let army = rules.starting_army.min(Player::MAX_UNITS - STARTING_HARVESTERS);
        let mut world = Self {
            clock: Clock::new(rules.tick_rate),
            map: Map::generate(seed, seats.len().min(MAX_SEATS)),
            players: BTreeMap::new(),
            units: Roster::new(),
            buildings: Roster::new(),
        };
        let starts: Vec<_> = world.map.base_sites().take(MAX_SEATS).collect();
        for (&seat, start) in seats.into_iter().zip(starts) {
            world.players.insert(seat, Player { resource, ..Player::default() });
            world.settle(seat, start, army as usize);
        }
        world
    }

    /// Gives a seat its base and harvesters, and an army on the side that faces the middle.
    fn settle(&mut self, seat: SeatId, start: Vec2, army: usize) {
        self.buildings.add(|id| Building::founded(id, seat, BuildingKind::Base, start).finished());
        let base = BuildingKind::Base.footprint(start);
        for _ in 0..STARTING_HARVESTERS {
            economy::turn_out(self, seat, UnitKind::Harvester, base);
        }
        let muster = start.move_toward(Vec2::ZERO, base.radius * 2 + formation::width(army) / 2);
        let facing = start.angle();
        for (place, &kind) in formation::block(army).zip(UnitKind::FIGHTERS.iter().cycle()) {
            self.spawn(seat, kind, muster + place.rotated(facing));
        }
    }

    /// The last tick that ran.
    pub fn tick(&self) -> TickNumber {
        self.clock.tick
    }

    /// Ticks in a second of game time.
    pub fn tick_rate(&self) -> u32 {
        self.clock.tick_rate
    }

    /// The arena, with its rocks and fields.
    pub fn map(&self) -> &Map {
        &self.map
    }

    /// The seats in the match, in order, including the defeated.
    pub fn players(&self) -> impl Iterator<Item = (SeatId, &Player)> {
        self.players.iter().map(|(&seat, player)| (seat, player))
    }

    /// One seat, if it is in the match.
    pub fn player(&self, seat: SeatId) -> Option<&Player> {
        self.players.get(&seat)
    }

    /// The units, in the order of their ids.
    pub fn units(&self) -> &[Unit] {
        &self.units
    }

    /// One unit, if it is alive.
    pub fn unit(&self, id: UnitId) -> Option<&Unit> {
        self.units.by_id(id)
    }

    /// The buildings, in the order of their ids.
    pub fn buildings(&self) -> &[Building] {
        &self.buildings
    }

    /// One building, if it stands.
    pub fn building(&self, id: BuildingId) -> Option<&Building> {
        self.buildings.by_id(id)
    }

    /// Whose a target is and where, if it still exists.
    pub fn locate(&self, target: Target) -> Option<(SeatId, Circle)> {
        match target {
            Target::Unit(id) => self.unit(id).map(|unit| (unit.owner, unit.body())),
            Target::Building(id) => self.building(id).map(|it| (it.owner, it.body())),
        }
    }

    /// Whether there is room for a new building.
    pub fn has_room_for(&self, kind: BuildingKind, at: Vec2) -> bool {
        let site = kind.footprint(at);
        self.map.has_room_for(site)
            && self.buildings.iter().all(|building| site.leaves_lane_to(building.body()))
    }

    /// How a seat is doing.
    pub fn summary(&self, seat: SeatId) -> Summary {
        self.player(seat).map_or_else(Summary::default, |player| Summary {
            units: player.population,
            buildings: self.buildings.owned_by(seat).count() as u32,
            resource: player.resource,
            rejected_orders: player.rejected_orders,
        })
    }

    /// The seat that has outlasted all the others. There are no draws, and a seat that plays
    /// alone never wins.
    pub fn winner(&self) -> Option<SeatId> {
        let mut standing = self.players().filter(|(_, player)| !player.defeated);
        let (first, _) = standing.next()?;
        (self.players.len() > 1 && standing.next().is_none()).then_some(first)
    }

    /// Plants a desync: the lowest seat gets one more of the resource than the rules allow.
    pub fn corrupt(&mut self) {
        if let Some(player) = self.players.values_mut().next() {
            player.resource = player.resource.wrapping_add(1);
        }
    }

    pub(super) fn spawn(&mut self, owner: SeatId, kind: UnitKind, position: Vec2) -> &mut Unit {
        self.owner_mut(owner).population += 1;
        self.units.add(|id| Unit::new(id, owner, kind, position))
    }

    /// The player behind the owner of a unit or building.
    pub(super) fn owner_mut(&mut self, owner: SeatId) -> &mut Player {
        self.players.get_mut(&owner).expect("only players get anything, and none is ever removed")
    }
}

impl Game for World {
    type Command = Order;

    /// Who holds a seat is nothing to the rules: the units of a dropped seat carry on as they were.
    fn step(&mut self, tick: &Tick<Order>) {
        for (seat, order) in tick.commands() {
            orders::obey(self, seat, order);
        }
        for step in self.clock.advance() {
            let mut intents: Vec<_> = self.units.iter().map(Intent::of).collect();
            combat::fight(self, step, &mut intents);
            economy::work(self, step, &mut intents);
            movement::walk(self, step, &intents);
            economy::produce(self, step);
            defeat::clear_the_fallen(self);
        }
    }
}
