//! What buildings there are, and how each is put up and trains units.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::clock::{Countdown, Millis, Step};
use super::map::Circle;
use super::roster::Member;
use super::units::UnitKind;
use quickmarch::SeatId;
use quickmarch::math::{Fixed, Vec2};

/// Names one building for the whole match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BuildingId(pub u32);

impl From<u32> for BuildingId {
    fn from(number: u32) -> Self {
        Self(number)
    }
}

/// The kinds of building.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BuildingKind {
    /// Trains harvesters and takes in their loads.
    Base,
    /// Trains fighters.
    Barracks,
}

/// What all buildings of a kind have in common.
#[derive(Clone, Copy, Debug)]
pub struct BuildingStats {
    /// The price, paid when a harvester reaches the site.
    pub cost: u32,
    /// How long one harvester takes to put it up. Several share the work.
    pub construction: Millis,
    /// Its health when new.
    pub health: u16,
    /// The radius of the ground that it covers.
    pub radius: Fixed,
}

impl BuildingKind {
    /// The figures for this kind.
    pub const fn stats(self) -> &'static BuildingStats {
        match self {
            Self::Base => &BASE,
            Self::Barracks => &BARRACKS,
        }
    }

    /// The ground that such a building would cover.
    pub fn footprint(self, centre: Vec2) -> Circle {
        Circle { centre, radius: self.stats().radius }
    }
}

const BASE: BuildingStats = BuildingStats {
    cost: 300,
    construction: Millis(25_000),
    health: 2500,
    radius: Fixed::lit("3"),
};

const BARRACKS: BuildingStats =
    BuildingStats { cost: 150, construction: Millis(12_000), health: 900, radius: Fixed::lit("2") };

/// One building.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Building {
    /// Its name in orders, and from one frame to the next.
    pub id: BuildingId,
    /// The seat that commands it.
    pub owner: SeatId,
    /// Its kind.
    pub kind: BuildingKind,
    /// Its centre.
    pub position: Vec2,
    /// The health that it has left.
    pub health: u16,
    /// The work that it needs before it is finished.
    pub work_left: Millis,
    /// The units that are paid for. The first is in training.
    pub queue: VecDeque<UnitKind>,
    /// The time until the first in the queue is ready.
    pub training: Countdown,
}

impl Building {
    /// The most units that a queue holds.
    pub const MAX_QUEUE: usize = 5;

    pub(super) fn founded(id: BuildingId, owner: SeatId, kind: BuildingKind, at: Vec2) -> Self {
        Self {
            id,
            owner,
            kind,
            position: at,
            health: kind.stats().health,
            work_left: kind.stats().construction,
            queue: VecDeque::new(),
            training: Countdown::default(),
        }
    }

    pub(super) fn finished(self) -> Self {
        Self { work_left: Millis(0), ..self }
    }

    /// The ground that it covers.
    pub fn body(&self) -> Circle {
        self.kind.footprint(self.position)
    }

    /// Whether it is finished, and so in use.
    pub fn is_finished(&self) -> bool {
        self.work_left == Millis(0)
    }

    /// Whether a unit of this kind can join its queue now.
    pub fn can_train(&self, kind: UnitKind) -> bool {
        self.is_finished()
            && self.kind == kind.stats().trained_at
            && self.queue.len() < Self::MAX_QUEUE
    }

    pub(super) fn construct(&mut self, step: Step) {
        self.work_left.0 = self.work_left.0.saturating_sub(step.length.0);
    }

    pub(super) fn enqueue(&mut self, kind: UnitKind) {
        if self.queue.is_empty() {
            self.training.start(kind.stats().training);
        }
        self.queue.push_back(kind);
    }

    /// Lets the first in the queue out if it is ready, and starts on the next.
    pub(super) fn take_trained(&mut self) -> Option<UnitKind> {
        let trained = self.queue.pop_front_if(|_| self.training.is_done())?;
        if let Some(next) = self.queue.front() {
            self.training.start(next.stats().training);
        }
        Some(trained)
    }
}

impl Member for Building {
    type Id = BuildingId;

    fn id(&self) -> BuildingId {
        self.id
    }

    fn owner(&self) -> SeatId {
        self.owner
    }
}
