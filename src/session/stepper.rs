//! Runs the game's ticks. The engine is not locked while the game's own code runs, so the links
//! stay alive however long that takes.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::endpoint::Endpoint;
use super::event::{Event, SessionError};
use super::job::BackgroundJob;
use super::output::Output;
use super::request::{GameRequest, StepResult, TickBuffers};
use crate::codec::{self, CodecError, Lint};
use crate::game::{Checksum, GameError, Simulation, Snapshot, Tick};
use crate::ids::TickNumber;
use crate::limits::MAX_SNAPSHOT_BYTES;
use crate::lobby::LobbyError;
use crate::log::{GameSnapshot, Save, StateToStore};
use crate::verify::warm_buffer;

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
    buffers: TickBuffers,
    tick: Tick<C>,
    /// The last snapshot that was not for a checksum. Its buffer serves again once nobody else has
    /// it.
    snapshot: Arc<Vec<u8>>,
    /// The game's snapshots are the encoding of its serde view, as they are unless it writes its
    /// own.
    has_default_snapshot: bool,
    /// Still set on the next call only if the game panicked, and somebody caught that.
    mid_tick: bool,
    has_spared_a_frame: bool,
    /// Goes up whenever the game's state may have changed.
    revision: u64,
}

impl<C> Stepper<C> {
    pub fn new() -> Self {
        Self {
            buffers: TickBuffers::default(),
            tick: Tick::new(TickNumber(0), []),
            snapshot: Arc::default(),
            has_default_snapshot: false,
            mid_tick: false,
            has_spared_a_frame: false,
            revision: 0,
        }
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }
}

impl<C: DeserializeOwned> Stepper<C> {
    /// Leaves the snapshot in the buffers, if the checksum took one or the engine `keeps_state`.
    fn checksum(
        &mut self,
        game: &impl Simulation,
        keeps_state: bool,
    ) -> Result<Checksum, GameError> {
        let state = reuse(&mut self.buffers.state);
        let checksum = Checksum::using(game, state)?;
        // A game with a checksum of its own can play without ever writing a snapshot.
        if keeps_state && state.is_empty() && game.snapshot(state).is_err() {
            state.clear();
        }
        Ok(checksum)
    }

    /// Refuses what would otherwise come to light only as a desync, in a rejoin, or in a file that
    /// nobody can open.
    fn check_first_state(
        &mut self,
        game: &impl Simulation,
        is_compared: bool,
    ) -> Result<(), GameError> {
        let (snapshot, mut encoded) = (&self.buffers.state, Vec::new());
        if snapshot.is_empty() {
            return Ok(());
        }
        self.has_default_snapshot =
            codec::state::encode(&game.state(), &mut encoded).is_ok() && encoded == **snapshot;
        if self.has_default_snapshot {
            let is_hashed = is_compared && game.checksum().is_none();
            if is_hashed { Lint::Comparable } else { Lint::Readable }.check(&game.state())?;
            if is_hashed {
                game.check_order()?;
            }
        }
        Ok(game.inspector().map_or(Ok(()), |inspector| inspector.check(snapshot))?)
    }

    pub fn on_built(
        &mut self,
        endpoint: &Endpoint,
        game: &impl Simulation,
    ) -> Result<(), SessionError> {
        let checksum = self.checksum(game, true).map_err(|error| fail(endpoint, error))?;
        let is_compared = endpoint
            .with(|engine, _| engine.lobby().is_some_and(|lobby| lobby.members().len() > 1));
        self.check_first_state(game, is_compared).map_err(|error| fail(endpoint, error))?;
        self.revision += 1;
        self.snapshot = warm_buffer(self.buffers.state.len());
        let inspector = game.inspector();
        endpoint.act(|engine, now| {
            engine.check_alive()?;
            let is_first = engine.current.as_mut().and_then(|current| current.on_built(inspector));
            if is_first.ok_or(LobbyError::NotLoading)? {
                engine.on_loaded(now, checksum, &mut self.buffers);
            }
            Ok(())
        })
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
        let (alive, began, has_news, has_request) = endpoint.after_pump(|engine, now| {
            let has_request = engine.current.as_ref().is_some_and(|current| current.has_request());
            let alive = if engine.events.is_holding_back() { Ok(()) } else { engine.check_alive() };
            (alive, now, !engine.events.is_empty(), has_request)
        });
        // The result of a match may be waiting just before the end of the session. A game that
        // gives up on the first error still gets one frame to read it.
        if alive.is_err() && (!has_news || std::mem::replace(&mut self.has_spared_a_frame, true)) {
            alive?;
        }
        let (mut progress, mut has_worked) = (Progress::default(), false);
        if !has_request {
            return Ok(progress);
        }
        loop {
            let request = endpoint.with(|engine, now| {
                let current = engine.current.as_mut()?;
                let spent =
                    progress.ticks >= budget.ticks || has_worked && now - began >= budget.time;
                progress.behind = spent && current.has_request();
                (!spent).then(|| current.begin_request(now, &mut self.buffers))?
            });
            let Some(request) = request else { return Ok(progress) };
            progress.ticks += u32::from(matches!(request, GameRequest::Step { .. }));
            has_worked = true;
            self.revision += u64::from(request.changes_the_state());
            self.mid_tick = true;
            let done = self.carry_out(request, endpoint, game);
            self.mid_tick = false;
            done.map_err(|error| fail(endpoint, error))?;
        }
    }

    fn carry_out(
        &mut self,
        request: GameRequest,
        endpoint: &Endpoint,
        game: &mut impl Simulation<Command = C>,
    ) -> Result<(), GameError> {
        let state = match request {
            GameRequest::Snapshot { is_for_file } => {
                // The state is unharmed, and so this is the failure only of whoever asked for it.
                let snapshot = self.snapshot(game, is_for_file);
                let snapshot =
                    snapshot.inspect_err(|error| tracing::error!(%error, "no snapshot")).ok();
                endpoint.act(|engine, now| {
                    engine.in_match(now, |it, net| it.on_snapshot(snapshot.as_ref(), net))
                });
                return Ok(());
            }
            GameRequest::Restore(bytes) => {
                let version = endpoint.with(|engine, _| engine.game_version.clone());
                game.restore(&Snapshot::new(&bytes, &version))?;
                let checksum = self.checksum(game, false)?;
                endpoint.act(|engine, now| {
                    engine.in_match(now, |it, _| it.on_restored(now, &bytes, checksum))
                });
                return Ok(());
            }
            GameRequest::Resume(file) => {
                let version = endpoint.with(|engine, _| engine.game_version.clone());
                game.restore(&Save::read(&file[..])?.snapshot_for(&version))?;
                let checksum = self.checksum(game, true)?;
                endpoint.act(|engine, now| engine.on_loaded(now, checksum, &mut self.buffers));
                return Ok(());
            }
            GameRequest::Diff(diff_job) => {
                let setup = endpoint.with(|engine, _| Some(engine.current.as_ref()?.setup.clone()));
                if let Some(setup) = setup {
                    let job = BackgroundJob::Diff(diff_job.prepare(game, &setup)?);
                    endpoint.act(|engine, now| engine.on_output(now, Output::Job(job)));
                }
                return Ok(());
            }
            GameRequest::Step { mode, checksum, keeps_state } => {
                let tick = self.buffers.tick.number;
                self.tick.fill(&self.buffers.tick, mode, |seat| {
                    endpoint.with(|engine, _| engine.events.push(Event::BadCommand { seat, tick }))
                });
                game.try_step(&self.tick)?;
                // An ejection takes effect once the others have confirmed its tick.
                let is_last = self.tick.is_finished();
                if is_last {
                    self.buffers.outcome = self.tick.outcome()?;
                }
                let is_checked = checksum || is_last || !self.tick.ejected.get_mut().is_empty();
                Some(is_checked.then(|| self.checksum(game, keeps_state || is_last)).transpose()?)
            }
            GameRequest::Idle => None,
        };
        let denied: Vec<_> =
            self.buffers.requests.extract_if(.., |petition| !game.permits(petition)).collect();
        let (last, ejected) = (self.tick.is_finished(), &self.tick.ejected.get_mut()[..]);
        endpoint.end_tick(|engine, now| {
            let own_id = engine.own_id();
            for petition in denied.iter().filter(|petition| Some(petition.by) == own_id) {
                engine.events.push(Event::Denied(petition.request));
            }
            let step = state.map(|checksum| StepResult { checksum, is_last: last, ejected });
            engine.in_match(now, |current, net| current.end_tick(&mut self.buffers, step, net));
        });
        Ok(())
    }

    fn snapshot(
        &mut self,
        game: &impl Simulation,
        is_for_file: bool,
    ) -> Result<GameSnapshot, GameError> {
        let bytes = reuse(&mut self.snapshot);
        game.snapshot(bytes)?;
        let size = bytes.len();
        if size > MAX_SNAPSHOT_BYTES {
            return Err(CodecError::TooLarge { size, limit: MAX_SNAPSHOT_BYTES }.into());
        }
        let checksum = game.checksum().unwrap_or_else(|| Checksum::of_snapshot(bytes));
        let mut state = StateToStore::of(&self.snapshot);
        if is_for_file && self.has_default_snapshot {
            state = state.with_names(game);
        }
        Ok(GameSnapshot { state, checksum })
    }
}

/// The buffer, emptied, or a new one of its size if it is still being sent or written.
fn reuse(buffer: &mut Arc<Vec<u8>>) -> &mut Vec<u8> {
    if Arc::get_mut(buffer).is_none() {
        *buffer = Arc::new(Vec::with_capacity(buffer.capacity()));
    }
    let bytes = Arc::make_mut(buffer);
    bytes.clear();
    bytes
}

/// Ends the session: after a failure, the game's state can no longer be trusted.
fn fail(endpoint: &Endpoint, error: GameError) -> SessionError {
    let error = SessionError::game(error);
    endpoint.act(|engine, now| engine.abandon(now, error.clone()));
    error
}
