//! When the battle is won.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use quickmarch::SeatId;
use serde::{Deserialize, Serialize};

use super::Order;
use bevy_quickmarch::CurrentTick;

#[derive(Resource, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub kills: BTreeMap<SeatId, u32>,
    pub kills_to_win: u32,
}

impl Score {
    pub fn up_to(kills_to_win: u32) -> Self {
        Self { kills: BTreeMap::new(), kills_to_win }
    }

    pub fn kills_of(&self, seat: SeatId) -> u32 {
        self.kills.get(&seat).copied().unwrap_or(0)
    }
}

pub fn judge(score: Res<Score>, mut tick: ResMut<CurrentTick<Order>>) {
    if score.kills.values().any(|&kills| kills >= score.kills_to_win) {
        tick.finish();
    }
}
