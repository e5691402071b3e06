//! The bots that this peer runs: those of the lobby, and stand-ins for players who were dropped.

use std::collections::{BTreeMap, BTreeSet};

use quickmarch::SeatId;
use skirmish::Bot;

use crate::battle::{Battle, Command, Session};

pub struct Bots {
    seed: u64,
    bots: BTreeMap<SeatId, Bot>,
    claimed: BTreeSet<SeatId>,
}

impl Bots {
    pub fn new(seed: u64) -> Self {
        Self { seed, bots: BTreeMap::new(), claimed: BTreeSet::new() }
    }

    pub fn think(&mut self, battle: &Battle, own_seat: SeatId, session: &Session) {
        for seat in battle.standing().filter(|&seat| seat != own_seat) {
            let Some(holder) = battle.holder(seat) else {
                // Every peer claims it, and the library gives it to one of them.
                if !self.claimed.contains(&seat) && session.take_over(seat).is_ok() {
                    self.claimed.insert(seat);
                }
                continue;
            };
            self.claimed.remove(&seat);
            if Some(holder) == session.own_id() {
                let mut orders = Vec::new();
                let bot = self.bots.entry(seat).or_insert_with(|| Bot::new(seat, self.seed));
                bot.think(&battle.world, &mut orders);
                for order in orders {
                    // A bot whose order is refused soon gives it again.
                    _ = session.submit_for(seat, Command::Order(order));
                }
            }
        }
    }
}
