//! A workload's game as a pilot plays it: with each step logged, the faults that lie in the rules, and an
//! end on the last tick.

use std::time::Duration;

use serde::Serialize;

use super::log::Log;
use super::report::EventKind;
use super::workload::{CommandOf, Workload};
use crate::codec::inspect::Inspector;
use crate::game::{Change, Checksum, GameError, Petition, Simulation, Snapshot, Tick};
use crate::ids::{PeerId, SeatId, TickNumber};
use crate::lobby::MatchSetup;
use crate::session::Phase;

/// The tick that ends so much game time. It is never the match's first state.
pub fn tick_after(time: Duration, setup: &MatchSetup) -> TickNumber {
    let ticks = time.as_micros() * u128::from(setup.tick_rate());
    setup.first_tick() + ticks.div_ceil(1_000_000).clamp(1, u32::MAX.into()) as u32
}

pub struct Watched<'a, W: Workload> {
    pub game: &'a mut W::Game,
    pub workload: &'a mut W,
    pub log: &'a mut Log,
    pub setup: &'a MatchSetup,
    pub now: Duration,
    pub last_tick: TickNumber,
    pub phase: Phase,
    pub host: PeerId,
    pub ejections: &'a [(Duration, SeatId)],
}

impl<W: Workload> Simulation for Watched<'_, W> {
    type Command = CommandOf<W>;

    fn try_step(&mut self, tick: &Tick<Self::Command>) -> Result<(), GameError> {
        let is_new = self.log.on_step(self.now, tick);
        for change in tick.changes().iter().filter(|_| is_new) {
            let kind = match *change {
                Change::Dropped { seat, reason } => {
                    EventKind::Dropped { slot: seat, reason: reason.to_string() }
                }
                Change::Rejoined { seat, .. } => EventKind::Rejoined { slot: seat },
                Change::Joined { seat, .. } => EventKind::Joined { slot: seat },
                _ => continue,
            };
            self.log.record(self.now, tick.number(), kind);
        }
        for &(at, seat) in self.ejections {
            if tick.number() == tick_after(at, self.setup) {
                tick.eject(seat);
            }
        }
        if tick.number() == self.last_tick {
            tick.finish();
        }
        self.game.try_step(tick)?;
        if self.log.diverges_from.is_some_and(|from| tick.number() >= from) {
            self.workload.corrupt(self.game);
        }
        Ok(())
    }

    fn state(&self) -> impl Serialize {
        self.game.state()
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
        match self.phase {
            // A save, a repair or a rerun: the steps so far still count.
            Phase::Loading | Phase::Playing | Phase::Isolated | Phase::Finishing => {
                self.log.wait_is_explained = true
            }
            _ => self.log.on_restore(Some((self.host, self.now))),
        }
        self.game.restore(snapshot)
    }

    fn permits(&self, petition: &Petition) -> bool {
        self.game.permits(petition)
    }

    fn snapshot(&self, out: &mut Vec<u8>) -> Result<(), GameError> {
        self.game.snapshot(out)
    }

    fn check_order(&self) -> Result<(), GameError> {
        self.game.check_order()
    }

    fn inspector(&self) -> Option<Inspector> {
        self.game.inspector()
    }

    fn checksum(&self) -> Option<Checksum> {
        self.game.checksum()
    }
}
