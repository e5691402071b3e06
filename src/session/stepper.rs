//! Runs the game's ticks. The engine is not locked while the game's own code runs, so the links
//! stay alive however long that takes.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::endpoint::Endpoint;
use super::event::{Event, SessionError};
use crate::codec;
use crate::game::{Checksum, GameError, Issued, Simulation, Tick};
use crate::ids::TickNumber;
use crate::lockstep::RawTick;

/// How much one call of [`Session::advance_within`](crate::Session::advance_within) may do.
///
/// The default is 25 ms. The budget is looked at between ticks, so one tick always runs if it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    time: Duration,
    ticks: u32,
}

impl Budget {
    /// Starts no more ticks once this much time has gone.
    pub const fn time(time: Duration) -> Self {
        Self { time, ticks: u32::MAX }
    }

    /// Runs at most this many ticks.
    pub const fn ticks(ticks: u32) -> Self {
        Self { time: Duration::MAX, ticks }
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::time(Duration::from_millis(25))
    }
}

/// What one call of [`Session::advance`](crate::Session::advance) did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// How many ticks ran.
    pub ticks: u32,
    /// The budget ran out while another tick was ready.
    pub behind: bool,
}

/// The buffers that every tick reuses.
pub struct Stepper<C> {
    raw: RawTick,
    tick: Tick<C>,
    state: Vec<u8>,
    /// Still set on the next call only if the game panicked, and somebody caught that.
    mid_tick: bool,
    spared: bool,
}

impl<C> Stepper<C> {
    pub fn new() -> Self {
        Self {
            raw: RawTick::default(),
            tick: Tick::new(TickNumber(0), []),
            state: Vec::new(),
            mid_tick: false,
            spared: false,
        }
    }
}

impl<C: DeserializeOwned> Stepper<C> {
    pub fn checksum(&mut self, game: &impl Simulation) -> Result<Checksum, GameError> {
        Checksum::using(game, &mut self.state)
    }

    pub fn advance(
        &mut self,
        endpoint: &Endpoint,
        game: &mut impl Simulation<Command = C>,
        budget: Budget,
    ) -> Result<Progress, SessionError> {
        if self.mid_tick {
            return Err(fail(endpoint, "it panicked in the middle of a tick".into()));
        }
        let (alive, began, has_news) =
            endpoint.act(|engine, now| (engine.check_alive(), now, !engine.events().is_empty()));
        // The result of a match may be waiting just before the end of the session. A game that
        // gives up on the first error still gets one frame to read it.
        if alive.is_err() && (!has_news || std::mem::replace(&mut self.spared, true)) {
            alive?;
        }
        let mut progress = Progress::default();
        loop {
            let wants_checksum = endpoint.with(|engine, now| {
                let (contest, _) = engine.contest(now)?;
                let spent = progress.ticks >= budget.ticks
                    || progress.ticks > 0 && now - began >= budget.time;
                progress.behind = spent && contest.scheduler().has_tick();
                (!spent).then(|| contest.begin_tick(now, &mut self.raw))?
            });
            let Some(wants_checksum) = wants_checksum else { return Ok(progress) };
            self.mid_tick = true;
            let state = self.run_tick(endpoint, game, wants_checksum);
            self.mid_tick = false;
            let state = state.map_err(|error| fail(endpoint, error))?;
            endpoint.act(|engine, now| {
                engine
                    .contest(now)
                    .map(|(contest, _)| contest.end_tick(now, state, self.tick.is_finished()))
            });
            progress.ticks += 1;
        }
    }

    fn run_tick(
        &mut self,
        endpoint: &Endpoint,
        game: &mut impl Simulation<Command = C>,
        wants_checksum: bool,
    ) -> Result<Option<Checksum>, GameError> {
        let Self { raw, tick, .. } = self;
        (tick.number, tick.turn, tick.mode) = (raw.number, raw.turn, raw.mode);
        tick.finished.set(false);
        std::mem::swap(&mut tick.changes, &mut raw.changes);
        tick.commands.clear();
        let mut last_bad = None;
        for encoded in raw.commands.drain(..) {
            let (seat, issue_turn) = (encoded.seat, encoded.issue_turn);
            match codec::decode(&encoded.bytes) {
                Ok(command) => {
                    tick.commands.push(Issued { seat, command, issue_turn, run_turn: tick.turn })
                }
                Err(_) if last_bad.replace(seat) == Some(seat) => {}
                Err(_) => endpoint.with(|engine, _| {
                    engine.events().push(Event::BadCommand { seat, tick: tick.number })
                }),
            }
        }
        game.try_step(tick)?;
        (wants_checksum || tick.is_finished()).then(|| self.checksum(game)).transpose()
    }
}

/// Ends the session: after a failure, the game's state can no longer be trusted.
pub fn fail(endpoint: &Endpoint, error: GameError) -> SessionError {
    let error = SessionError::game(error);
    endpoint.act(|engine, now| engine.end(now, error.clone()));
    error
}
