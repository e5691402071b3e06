//! What units there are, and what each can be doing.

use serde::{Deserialize, Serialize};

use super::buildings::{BuildingId, BuildingKind};
use super::clock::{Countdown, Millis};
use super::map::{Circle, FieldId};
use super::roster::Member;
use quickmarch::SeatId;
use quickmarch::math::{Fixed, Vec2};

/// Names one unit for the whole match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct UnitId(pub u32);

impl From<u32> for UnitId {
    fn from(number: u32) -> Self {
        Self(number)
    }
}

/// The kinds of unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum UnitKind {
    /// Gathers and builds, and cannot fight.
    Harvester,
    /// Cheap and slow. Beats knights.
    Spearman,
    /// Frail, and strikes from afar. Beats spearmen.
    Archer,
    /// Fast and costly. Beats archers.
    Knight,
}

/// What all units of a kind have in common.
#[derive(Clone, Copy, Debug)]
pub struct UnitStats {
    /// The price, paid when the unit is queued.
    pub cost: u32,
    /// The building that trains it.
    pub trained_at: BuildingKind,
    /// How long that takes.
    pub training: Millis,
    /// Its health when new.
    pub health: u16,
    /// The distance that it covers in a second.
    pub speed: Fixed,
    /// What it fights with.
    pub weapon: Option<Weapon>,
}

/// How a unit fights. Every strike hits, at once.
#[derive(Clone, Copy, Debug)]
pub struct Weapon {
    /// The health that a strike takes.
    pub damage: u16,
    /// The kind of unit that loses twice as much.
    pub counters: UnitKind,
    /// The greatest distance from the unit's centre to its target's edge.
    pub range: Fixed,
    /// The time between strikes.
    pub reload: Millis,
}

impl UnitKind {
    /// The kinds that have a weapon.
    pub const FIGHTERS: [Self; 3] = [Self::Spearman, Self::Archer, Self::Knight];

    /// The figures for this kind.
    pub const fn stats(self) -> &'static UnitStats {
        match self {
            Self::Harvester => &HARVESTER,
            Self::Spearman => &SPEARMAN,
            Self::Archer => &ARCHER,
            Self::Knight => &KNIGHT,
        }
    }

    /// Whether it has a weapon.
    pub const fn is_fighter(self) -> bool {
        self.stats().weapon.is_some()
    }
}

const HARVESTER: UnitStats = UnitStats {
    cost: 50,
    trained_at: BuildingKind::Base,
    training: Millis(6000),
    health: 60,
    speed: Fixed::lit("4"),
    weapon: None,
};

const SPEARMAN: UnitStats = UnitStats {
    cost: 50,
    trained_at: BuildingKind::Barracks,
    training: Millis(5000),
    health: 100,
    speed: Fixed::lit("3"),
    weapon: Some(Weapon {
        damage: 8,
        counters: UnitKind::Knight,
        range: Fixed::lit("1.25"),
        reload: Millis(1000),
    }),
};

const ARCHER: UnitStats = UnitStats {
    cost: 60,
    trained_at: BuildingKind::Barracks,
    training: Millis(6000),
    health: 70,
    speed: Fixed::lit("3"),
    weapon: Some(Weapon {
        damage: 9,
        counters: UnitKind::Spearman,
        range: Fixed::lit("6"),
        reload: Millis(1200),
    }),
};

const KNIGHT: UnitStats = UnitStats {
    cost: 80,
    trained_at: BuildingKind::Barracks,
    training: Millis(8000),
    health: 160,
    speed: Fixed::lit("4.5"),
    weapon: Some(Weapon {
        damage: 11,
        counters: UnitKind::Archer,
        range: Fixed::lit("1"),
        reload: Millis(1000),
    }),
};

/// Something that can be attacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Target {
    /// A unit.
    Unit(UnitId),
    /// A building, finished or not.
    Building(BuildingId),
}

/// What a unit has been told to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    /// Nothing, but to fight any enemy in sight.
    Idle,
    /// To go to a point, past any enemy.
    Move(Vec2),
    /// To go to a point, and fight any enemy on the way.
    AttackMove(Vec2),
    /// To chase one target until it is destroyed.
    Attack(Target),
    /// To carry loads from a field to the nearest base.
    Harvest(FieldId),
    /// To go to a point, found a building there unless it stands already, and finish it.
    Build(BuildingKind, Vec2),
}

/// One unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    /// Its name in orders, and from one frame to the next.
    pub id: UnitId,
    /// The seat that commands it.
    pub owner: SeatId,
    /// Its kind.
    pub kind: UnitKind,
    /// Its centre.
    pub position: Vec2,
    /// The health that it has left.
    pub health: u16,
    /// What it has been told to do.
    pub task: Task,
    /// The enemy that it is closing on or striking.
    pub target: Option<Target>,
    /// The resource that it carries.
    pub cargo: u8,
    /// The time until a fighter can strike again, or a harvester is done digging.
    pub cooldown: Countdown,
}

impl Unit {
    /// The radius of every unit.
    pub const RADIUS: Fixed = Fixed::lit("0.5");

    pub(super) fn new(id: UnitId, owner: SeatId, kind: UnitKind, position: Vec2) -> Self {
        Self {
            id,
            owner,
            kind,
            position,
            health: kind.stats().health,
            task: Task::Idle,
            target: None,
            cargo: 0,
            cooldown: Countdown::default(),
        }
    }

    /// The ground that it stands on.
    pub fn body(&self) -> Circle {
        Circle { centre: self.position, radius: Self::RADIUS }
    }
}

impl Member for Unit {
    type Id = UnitId;

    fn id(&self) -> UnitId {
        self.id
    }

    fn owner(&self) -> SeatId {
        self.owner
    }
}
