//! What is played in a simulated match, and by whom.

use std::sync::Arc;
use std::time::Duration;

use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::CommandTrace;
use crate::codec;
use crate::game::{Game, Simulation, Tick};
use crate::lobby::MatchSetup;

/// The commands of a workload's game.
pub type CommandOf<W> = <<W as Workload>::Game as Simulation>::Command;

/// A game together with something that plays it. Each simulated player gets a clone.
pub trait Workload: Clone {
    /// The game.
    type Game: Simulation;

    /// Builds the first state, and gets ready to play [`MatchSetup::own_seat`].
    fn build(&mut self, setup: &MatchSetup) -> Self::Game;

    /// Gives the commands that are due, `elapsed` after the first tick. This is called after
    /// each tick, and at the time that it last returned.
    fn play(
        &mut self,
        game: &Self::Game,
        elapsed: Duration,
        commands: &mut Vec<CommandOf<Self>>,
    ) -> Option<Duration>;

    /// Alters the state, for the `desync` fault.
    fn corrupt(&mut self, _game: &mut Self::Game) {}

    /// A harmless command of about this size, for the `burst` fault.
    fn filler(&mut self, _bytes: usize) -> Option<CommandOf<Self>> {
        None
    }
}

const POISSON_MEAN_GAP: Duration = Duration::from_millis(500);
const POISSON_BYTES: usize = 16;

/// Random commands into a game that only hashes them, which measures the engine and nothing else.
///
/// By default each player gives 16 bytes at Poisson times, twice a second.
#[derive(Clone, Debug)]
pub struct Noise {
    trace: Option<Arc<CommandTrace>>,
    state_bytes: usize,
    rng: ChaCha8Rng,
    /// Apart, so that a fault leaves the load as it is.
    fault_rng: ChaCha8Rng,
    player: usize,
    given: usize,
    next: Option<(Duration, usize)>,
}

/// The game of [`Noise`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Digester {
    digest: u64,
    #[serde(with = "serde_bytes")]
    ballast: Vec<u8>,
}

impl Game for Digester {
    type Command = Vec<u8>;

    fn step(&mut self, tick: &Tick<Vec<u8>>) {
        self.digest = self.digest.wrapping_add(tick.number().0.into());
        for (seat, bytes) in tick.commands() {
            self.digest = codec::hash(self.digest ^ u64::from(seat.0), bytes);
        }
    }
}

impl Default for Noise {
    fn default() -> Self {
        Self {
            trace: None,
            state_bytes: 0,
            rng: ChaCha8Rng::seed_from_u64(0),
            fault_rng: ChaCha8Rng::seed_from_u64(0),
            player: 0,
            given: 0,
            next: None,
        }
    }
}

impl Noise {
    /// Takes the times and sizes of the commands from a trace.
    #[must_use]
    pub fn with_trace(self, trace: CommandTrace) -> Self {
        Self { trace: Some(Arc::new(trace)), ..self }
    }

    /// Adds so many incompressible bytes to the game's state.
    #[must_use]
    pub fn with_state_bytes(self, state_bytes: usize) -> Self {
        Self { state_bytes, ..self }
    }

    fn plan_after(&mut self, last: Duration) {
        self.next = match &self.trace {
            Some(trace) => trace.get(self.player, self.given),
            None => {
                let gap =
                    POISSON_MEAN_GAP.as_micros() as f64 * -(1.0 - self.rng.random::<f64>()).ln();
                Some((last + Duration::from_micros(gap as u64), POISSON_BYTES))
            }
        };
    }
}

fn random_bytes(count: usize, rng: &mut ChaCha8Rng) -> Vec<u8> {
    let mut bytes = vec![0; count];
    rng.fill_bytes(&mut bytes);
    bytes
}

impl Workload for Noise {
    type Game = Digester;

    fn build(&mut self, setup: &MatchSetup) -> Digester {
        self.rng = ChaCha8Rng::seed_from_u64(setup.seed());
        let ballast = random_bytes(self.state_bytes, &mut self.rng);
        self.player = setup.own_seat().unwrap_or_default().index();
        self.rng.set_stream(self.player as u64 + 1);
        self.fault_rng = ChaCha8Rng::from_rng(&mut self.rng);
        self.plan_after(Duration::ZERO);
        Digester { digest: setup.seed(), ballast }
    }

    fn play(
        &mut self,
        _: &Digester,
        elapsed: Duration,
        commands: &mut Vec<Vec<u8>>,
    ) -> Option<Duration> {
        while let Some((at, bytes)) = self.next.filter(|&(at, _)| at <= elapsed) {
            commands.push(random_bytes(bytes, &mut self.rng));
            self.given += 1;
            self.plan_after(at);
        }
        self.next.map(|(at, _)| at)
    }

    fn corrupt(&mut self, game: &mut Digester) {
        game.digest = game.digest.wrapping_add(self.fault_rng.random_range(1..u64::MAX));
    }

    fn filler(&mut self, bytes: usize) -> Option<Vec<u8>> {
        Some(random_bytes(bytes, &mut self.fault_rng))
    }
}
