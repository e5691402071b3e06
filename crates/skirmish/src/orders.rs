//! What players can order, and the checks that each order passes.
//!
//! The library vouches for the seat that an order came from, and for nothing in the order.

use serde::{Deserialize, Serialize};

use super::buildings::{BuildingId, BuildingKind};
use super::map::FieldId;
use super::roster::{Member, Roster};
use super::units::{Target, Task, UnitId, UnitKind};
use super::world::{Player, World};
use super::{economy, formation, squad};
use quickmarch::SeatId;
use quickmarch::math::Vec2;

/// A player's command. Units in a group that are dead, or unfit for the task, are passed over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Go to a point in formation, past any enemy.
    Move {
        /// Who goes.
        #[serde(with = "squad")]
        units: Vec<UnitId>,
        /// The centre of the formation.
        to: Vec2,
    },
    /// Go to a point in formation, and fight any enemy on the way.
    AttackMove {
        /// Who goes.
        #[serde(with = "squad")]
        units: Vec<UnitId>,
        /// The centre of the formation.
        to: Vec2,
    },
    /// Chase one enemy until it is destroyed.
    Attack {
        /// The fighters.
        #[serde(with = "squad")]
        units: Vec<UnitId>,
        /// The enemy.
        target: Target,
    },
    /// Work a field, and then those beside it.
    Harvest {
        /// The harvesters.
        #[serde(with = "squad")]
        units: Vec<UnitId>,
        /// The field.
        field: FieldId,
    },
    /// Put up a building, or carry on with one's own unfinished building at that very point.
    Build {
        /// The harvesters.
        #[serde(with = "squad")]
        units: Vec<UnitId>,
        /// What to build.
        kind: BuildingKind,
        /// Its centre.
        at: Vec2,
    },
    /// Pay for a unit and add it to a building's queue.
    Train {
        /// The building.
        building: BuildingId,
        /// What to train.
        kind: UnitKind,
    },
    /// Drop the present task.
    Stop {
        /// Who stops.
        #[serde(with = "squad")]
        units: Vec<UnitId>,
    },
}

/// Why an order has no effect.
enum Refusal {
    /// No honest player would have given it.
    Rejected,
    /// It cannot be done. Orders take time to arrive, so this happens to honest players too.
    Futile,
}

/// Carries out an order, or counts it against its seat. A seat that is not playing is ignored.
pub(super) fn obey(world: &mut World, seat: SeatId, order: &Order) {
    if world.player(seat).is_none() {
        return;
    }
    if let Err(refusal) = carry_out(world, seat, order) {
        let player = world.owner_mut(seat);
        let count = match refusal {
            Refusal::Rejected => &mut player.rejected_orders,
            Refusal::Futile => &mut player.futile_orders,
        };
        *count = count.saturating_add(1);
    }
}

fn carry_out(world: &mut World, seat: SeatId, order: &Order) -> Result<(), Refusal> {
    let anyone = |_| true;
    let harvesters = |kind| kind == UnitKind::Harvester;
    match *order {
        Order::Move { ref units, to } => {
            Group::select(world, seat, units, anyone)?.march(world, to, Task::Move);
        }
        Order::AttackMove { ref units, to } => {
            Group::select(world, seat, units, anyone)?.march(world, to, Task::AttackMove);
        }
        Order::Attack { ref units, target } => {
            let group = Group::select(world, seat, units, UnitKind::is_fighter)?;
            require(world.locate(target).is_some_and(|(owner, _)| owner != seat))?;
            group.assign(world, Task::Attack(target));
        }
        Order::Harvest { ref units, field } => {
            let group = Group::select(world, seat, units, harvesters)?;
            require(world.map.field(field).is_some())?;
            group.assign(world, Task::Harvest(field));
        }
        Order::Build { ref units, kind, at } => {
            let group = Group::select(world, seat, units, harvesters)?;
            let is_founded = economy::site(world, seat, kind, at).is_some();
            require(is_founded || world.has_room_for(kind, at))?;
            group.assign(world, Task::Build(kind, at));
        }
        Order::Train { building, kind } => {
            let index = find_own(&world.buildings, seat, building)?.ok_or(Refusal::Futile)?;
            require(world.buildings[index].can_train(kind))?;
            require(world.owner_mut(seat).try_pay(kind.stats().cost))?;
            world.buildings[index].enqueue(kind);
        }
        Order::Stop { ref units } => {
            Group::select(world, seat, units, anyone)?.assign(world, Task::Idle);
        }
    }
    Ok(())
}

fn require(possible: bool) -> Result<(), Refusal> {
    possible.then_some(()).ok_or(Refusal::Futile)
}

/// The index of something of the seat's own, or `None` if it has been destroyed.
fn find_own<T: Member>(
    roster: &Roster<T>,
    seat: SeatId,
    id: T::Id,
) -> Result<Option<usize>, Refusal> {
    match roster.index_of(id) {
        Some(index) if roster[index].owner() == seat => Ok(Some(index)),
        None if roster.ever_held(id) => Ok(None),
        _ => Err(Refusal::Rejected),
    }
}

/// The indices of one or more distinct units that belong to the sender of an order.
struct Group(Vec<usize>);

impl Group {
    fn select(
        world: &World,
        seat: SeatId,
        ids: &[UnitId],
        is_fit: impl Fn(UnitKind) -> bool,
    ) -> Result<Self, Refusal> {
        if ids.len() > Player::MAX_UNITS as usize {
            return Err(Refusal::Rejected);
        }
        let mut indices = Vec::with_capacity(ids.len());
        for &id in ids {
            let index = find_own(&world.units, seat, id)?;
            indices.extend(index.filter(|&index| is_fit(world.units[index].kind)));
        }
        indices.sort_unstable();
        indices.dedup();
        require(!indices.is_empty())?;
        Ok(Self(indices))
    }

    fn assign(self, world: &mut World, task: Task) {
        for index in self.0 {
            world.units[index].task = task;
        }
    }

    fn march(mut self, world: &mut World, to: Vec2, task: fn(Vec2) -> Task) {
        let centre = world.map.clamp(to);
        formation::line_up(&mut self.0, |&index| world.units[index].position);
        for (place, index) in formation::block(self.0.len()).zip(self.0) {
            world.units[index].task = task(world.map.clamp(centre + place));
        }
    }
}
