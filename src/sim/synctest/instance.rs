//! One copy of the game under test, and what can be seen of it.

use serde::Serialize;

use super::{SyncCause, SyncError};
use crate::codec;
use crate::codec::inspect::{self, Difference, Dump};
use crate::game::{Checksum, GameError, Simulation, Snapshot, Tick, TickMode};
use crate::ids::{SeatId, TickNumber};

const MAX_DIFFERENCES: usize = 10;

/// The commands of one tick, encoded, so that each copy can have its own.
pub(super) struct Commands(Vec<(SeatId, Vec<u8>)>);

impl Commands {
    pub fn encode(
        tick: TickNumber,
        commands: impl IntoIterator<Item = (SeatId, impl Serialize)>,
    ) -> Result<Self, SyncError> {
        let encoded =
            commands.into_iter().map(|(seat, command)| Ok((seat, codec::encode(&command)?)));
        let encoded = encoded.collect::<Result<_, _>>();
        encoded.map(Self).map_err(|source| SyncError::Command { tick, source })
    }
}

/// What a step decided besides its state, on which peers must agree too.
#[derive(Clone, Default, PartialEq, Eq)]
struct Outcome {
    finished: bool,
    ejected: Vec<SeatId>,
}

pub(super) struct Instance<G> {
    game: G,
    mode: TickMode,
    tick: TickNumber,
    outcome: Outcome,
}

impl<G: Simulation> Instance<G> {
    pub fn new(game: G, mode: TickMode) -> Self {
        Self { game, mode, tick: TickNumber(0), outcome: Outcome::default() }
    }

    pub fn game(&self) -> &G {
        &self.game
    }

    /// `history` holds the commands of every tick from 1 through `last`.
    pub fn run_to(&mut self, last: TickNumber, history: &[Commands]) -> Result<(), SyncError> {
        for Commands(encoded) in &history[self.tick.0 as usize..last.0 as usize] {
            let tick = self.tick + 1;
            let commands: Vec<_> = encoded
                .iter()
                .map(|(seat, bytes)| Ok((*seat, codec::decode(bytes)?)))
                .collect::<Result<_, _>>()
                .map_err(|source| SyncError::Command { tick, source })?;
            let mut input = Tick::new(tick, commands);
            input.mode = self.mode;
            self.game.try_step(&input).map_err(|source| SyncError::Step { tick, source })?;
            self.outcome = Outcome { finished: input.is_finished(), ejected: input.ejected.take() };
            self.tick = tick;
        }
        Ok(())
    }

    /// Saves the game, and goes on from that snapshot in `fresh`.
    pub fn restore_into(self, mut fresh: G, game_version: &str) -> Result<Self, SyncError> {
        let tick = self.tick;
        let mut bytes = Vec::new();
        self.game.snapshot(&mut bytes).map_err(|source| SyncError::Save { tick, source })?;
        let snapshot = Snapshot::new(&bytes, game_version);
        fresh.restore(&snapshot).map_err(|source| SyncError::Restore { tick, source })?;
        Ok(Self { game: fresh, ..self })
    }

    pub fn observe(&self) -> Result<Observation, SyncError> {
        let tick = self.tick;
        let observe = || -> Result<_, GameError> {
            let (checksum, state) = (Checksum::of(&self.game)?, Dump::of(&self.game.state())?);
            let (values, outcome) = (state.fingerprint()?, self.outcome.clone());
            Ok(Observation { tick, checksum, values, outcome, state })
        };
        observe().map_err(|source| SyncError::Save { tick, source })
    }
}

pub(super) struct Observation {
    tick: TickNumber,
    checksum: Checksum,
    /// Catches what a game's own checksum leaves out, and leaves it free to ignore order.
    values: u64,
    outcome: Outcome,
    state: Dump,
}

impl Observation {
    pub fn tick(&self) -> TickNumber {
        self.tick
    }

    pub fn is_finished(&self) -> bool {
        self.outcome.finished
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + self.state.size()
    }

    /// Fails unless `other` is the same. The error has `cause`, unless the states show a better.
    pub fn require(&self, other: &Self, cause: SyncCause) -> Result<(), SyncError> {
        let same_state = (self.checksum, self.values) == (other.checksum, other.values);
        if same_state && self.outcome == other.outcome {
            return Ok(());
        }
        let tick = self.tick;
        let (fields, more) = inspect::differences(&self.state, &other.state, MAX_DIFFERENCES)
            .map_err(|error| SyncError::Save { tick, source: error.into() })?;
        let untouched = matches!(cause, SyncCause::Unrepeatable | SyncCause::Timing);
        let reordered = fields.iter().any(|field| field.reordered);
        let cause = if untouched && reordered { SyncCause::HashOrder } else { cause };
        let differences = self.outcome.differences(&other.outcome).chain(fields).collect();
        Err(SyncError::Diverged { tick, cause, differences, more })
    }
}

impl Outcome {
    fn differences(&self, other: &Self) -> impl Iterator<Item = Difference> {
        let finish = |side: &Self| if side.finished { "called" } else { "not called" }.to_owned();
        let eject = |side: &Self| format!("called for {:?}", side.ejected);
        [("Tick::finish", finish(self), finish(other)), ("Tick::eject", eject(self), eject(other))]
            .into_iter()
            .filter(|(_, here, there)| here != there)
            .map(|(path, here, there)| Difference {
                path: path.into(),
                here,
                there,
                reordered: false,
            })
    }
}
