//! The shared state: skirmish's world, who plays each seat, and who has given up.

use std::collections::{BTreeMap, BTreeSet};

use quickmarch::math::Vec2;
use quickmarch::{Change, DropReason, Game, Lobby, MatchSetup, PeerId, SeatId, Tick};
use serde::{Deserialize, Serialize};
use skirmish::{Order, Rules, UnitId, World};

pub const GAME: &str = "skirmish-window";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const TICK_RATE: u32 = 20;
/// The starting armies that a host can choose from. The first is the default.
pub const ARMIES: [u32; 3] = [12, 36, 90];

pub type Session = quickmarch::Session<Command>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Order(Order),
    Resign,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Battle {
    pub world: World,
    holders: BTreeMap<SeatId, PeerId>,
    resigned: BTreeSet<SeatId>,
    /// Where the units stood a tick ago. It is only for drawing, so it is in no checksum.
    #[serde(skip)]
    trail: Vec<(UnitId, Vec2)>,
    /// Who has rejoined, until the screen has said so.
    #[serde(skip)]
    pub returned: Vec<(SeatId, PeerId)>,
}

pub fn starting_army(lobby: &Lobby) -> u32 {
    lobby.settings().decode().unwrap_or(ARMIES[0])
}

impl Battle {
    pub fn of(setup: &MatchSetup) -> Self {
        let lobby = setup.lobby();
        let holders = lobby.seats().iter().filter_map(|seat| Some((seat.id(), seat.holder()?)));
        let (tick_rate, starting_army) = (setup.tick_rate(), starting_army(lobby));
        let rules = Rules { tick_rate, starting_army, ..Rules::default() };
        Self::new(setup.seed(), holders.collect(), &rules)
    }

    fn new(seed: u64, holders: BTreeMap<SeatId, PeerId>, rules: &Rules) -> Self {
        let world = World::new(seed, &holders.keys().copied().collect::<Vec<_>>(), rules);
        Self { world, holders, resigned: BTreeSet::new(), trail: Vec::new(), returned: Vec::new() }
    }

    /// The seats that can still win.
    pub fn standing(&self) -> impl Iterator<Item = SeatId> {
        self.world
            .players()
            .filter(|(seat, player)| !player.defeated && !self.resigned.contains(seat))
            .map(|(seat, _)| seat)
    }

    pub fn winner(&self) -> Option<SeatId> {
        let mut standing = self.standing();
        standing.next().filter(|_| standing.next().is_none())
    }

    /// The peer that gives a seat's commands. There is none after its player has been dropped.
    pub fn holder(&self, seat: SeatId) -> Option<PeerId> {
        self.holders.get(&seat).copied()
    }

    pub fn previous_position(&self, unit: UnitId) -> Option<Vec2> {
        let index = self.trail.binary_search_by_key(&unit, |&(id, _)| id).ok()?;
        Some(self.trail[index].1)
    }

    fn resign(&mut self, seat: SeatId) {
        if self.winner().is_none() {
            self.resigned.insert(seat);
        }
    }

    fn reseat(&mut self, change: &Change) {
        if let Change::Rejoined { seat, peer, .. } = *change {
            self.returned.push((seat, peer));
        }
        match *change {
            Change::Dropped { seat, reason, .. } => {
                self.holders.remove(&seat);
                if reason == DropReason::Left {
                    self.resign(seat);
                }
            }
            Change::HandedOver { seat, to: peer, .. } | Change::Rejoined { seat, peer, .. } => {
                self.holders.insert(seat, peer);
            }
            _ => {}
        }
    }
}

impl Game for Battle {
    type Command = Command;

    fn step(&mut self, tick: &Tick<Command>) {
        tick.changes().iter().for_each(|change| self.reseat(change));
        let mut orders = Vec::new();
        for (seat, command) in tick.commands() {
            match command {
                Command::Order(_) if self.resigned.contains(&seat) => {}
                Command::Order(order) => orders.push((seat, order.clone())),
                Command::Resign => self.resign(seat),
            }
        }
        self.trail = self.world.units().iter().map(|unit| (unit.id, unit.position)).collect();
        self.world.step(&Tick::new(tick.number(), orders));
        if self.winner().is_some() {
            tick.finish();
        }
    }
}

#[cfg(test)]
impl Battle {
    pub fn of_two() -> Self {
        let holders = [0, 1].map(|number| (SeatId(number), PeerId(number)));
        Self::new(7, holders.into(), &Rules { tick_rate: TICK_RATE, ..Rules::default() })
    }

    /// Runs a tick, and tells whether it was the last.
    pub fn run(&mut self, commands: impl IntoIterator<Item = (SeatId, Command)>) -> bool {
        let tick = Tick::new(self.world.tick() + 1, commands);
        self.step(&tick);
        tick.is_finished()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_who_resign_on_one_tick_the_second_wins() {
        let mut battle = Battle::of_two();
        assert!(!battle.run([]));
        assert!(battle.run([(SeatId(1), Command::Resign), (SeatId(0), Command::Resign)]));
        assert_eq!(battle.winner(), Some(SeatId(0)));
    }
}
