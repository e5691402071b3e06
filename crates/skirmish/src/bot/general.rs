//! The half of a bot that leads its army: it musters a wave, sends it out, and calls back the rest.

use super::view::View;
use crate::{Order, Unit, UnitId};
use quickmarch::math::{Fixed, Rng, Vec2};

/// An enemy fighter this near to a building is a raid.
const ALARM_RANGE: Fixed = Fixed::lit("16");
/// How far from home, toward the middle, the army waits.
const MUSTER_DISTANCE: Fixed = Fixed::lit("16");

#[derive(Clone, Debug)]
pub(super) enum General {
    /// The army guards its home and grows.
    Mustering { until_millis: u64 },
    /// The fighters up to `newest` are attacking. Those trained since stay at home.
    Attacking { newest: UnitId, retreat_below: usize },
}

impl General {
    /// The first wave leaves within seconds, with the starting army.
    pub fn new(rng: &mut Rng) -> Self {
        Self::Mustering { until_millis: (2_000 + rng.below(10_000)).into() }
    }

    pub fn decide(&mut self, view: &View, now: u64, rng: &mut Rng) -> Option<Order> {
        let raider = raider(view);
        self.review(view, raider.is_some(), now, rng);
        let (wave, guard) = view.fighters.split_at(self.wave_size(view));

        let (squad, to) = if !wave.is_empty() && (guard.is_empty() || rng.below(2) == 0) {
            (wave, objective(view, wave)?)
        } else {
            (guard, raider.unwrap_or_else(|| view.home.move_toward(Vec2::ZERO, MUSTER_DISTANCE)))
        };
        let units: Vec<_> = squad.iter().map(|unit| unit.id).collect();
        (!units.is_empty()).then_some(Order::AttackMove { units, to })
    }

    fn review(&mut self, view: &View, is_raided: bool, now: u64, rng: &mut Rng) {
        match *self {
            Self::Mustering { until_millis } if now >= until_millis && !is_raided => {
                if let Some(newest) = view.fighters.last() {
                    let retreat_below = view.fighters.len().div_ceil(3);
                    *self = Self::Attacking { newest: newest.id, retreat_below };
                }
            }
            Self::Attacking { retreat_below, .. } if self.wave_size(view) < retreat_below => {
                let pause = 15_000 + rng.below(45_000);
                *self = Self::Mustering { until_millis: now + u64::from(pause) };
            }
            _ => {}
        }
    }

    /// The fighters are in the order of their ids, so the wave is the first so many of them.
    fn wave_size(&self, view: &View) -> usize {
        match *self {
            Self::Mustering { .. } => 0,
            Self::Attacking { newest, .. } => view.fighters.partition_point(|it| it.id <= newest),
        }
    }
}

/// Where an enemy fighter threatens a building, if one does.
fn raider(view: &View) -> Option<Vec2> {
    let is_raiding =
        |&at: &Vec2| view.buildings.iter().any(|it| it.position.is_within(ALARM_RANGE, at));
    view.enemy_units().filter(|it| it.kind.is_fighter()).map(|it| it.position).find(is_raiding)
}

/// The enemy building that is nearest to the middle of the wave.
fn objective(view: &View, wave: &[&Unit]) -> Option<Vec2> {
    let sum = wave.iter().fold(Vec2::ZERO, |sum, unit| sum + unit.position);
    let middle = sum / Fixed::from_num(wave.len());
    let enemies = view.world.buildings().iter().filter(|building| building.owner != view.seat);
    enemies.map(|building| building.position).min_by_key(|at| at.distance(middle))
}
