//! Finds nondeterminism in a game, with no network.

mod error;
mod instance;

use std::time::Duration;

pub use error::{SyncCause, SyncError};
use instance::{Commands, Instance, Observation};

use crate::game::{Simulation, TickMode};
use crate::ids::{SeatId, TickNumber};

/// The states that are kept for the late copy. When they pass this, it catches up.
const HELD_BYTES: usize = 128 << 20;
/// Two untouched copies can agree by luck: a hash map of two entries has only two orders. So this
/// many more must agree before a restore gets the blame.
const WITNESSES: usize = 24;

/// A test that a game is deterministic, for the game's own test suite.
///
/// It gives the same commands to four copies. Two run side by side. One runs beside them, and is
/// saved and restored into a newly built game as it goes. The last runs later, and is told that it
/// is [catching up](TickMode::CatchingUp). After every tick they must have the same checksum, and
/// the same values in their [state](Simulation::state).
///
/// ```
/// use quickmarch::{Game, SeatId, SyncCause, SyncError, SyncTest, Tick};
///
/// #[derive(Default, serde::Serialize, serde::Deserialize)]
/// struct Mine {
///     gold: u32,
///     #[serde(skip)] // the bug: a restored game has forgotten its miners
///     miners: u32,
/// }
///
/// impl Game for Mine {
///     type Command = u32;
///
///     fn step(&mut self, tick: &Tick<u32>) {
///         self.miners += tick.commands().map(|(_, hired)| hired).sum::<u32>();
///         self.gold += self.miners;
///     }
/// }
///
/// let result = SyncTest::new(Mine::default).run(|_mine, _tick| [(SeatId(0), 1)]);
/// let Err(SyncError::Diverged { tick, cause, differences, .. }) = result else { panic!() };
/// assert_eq!((tick.0, cause), (2, SyncCause::HiddenState));
/// assert_eq!(differences[0].to_string(), "gold is 3 here, 2 there");
/// ```
#[must_use = "nothing is tested until `run` is called"]
pub struct SyncTest<B> {
    build: B,
    ticks: u32,
    restore_every: u32,
    delay: Duration,
    game_version: String,
}

impl<B> std::fmt::Debug for SyncTest<B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SyncTest").field("ticks", &self.ticks).finish_non_exhaustive()
    }
}

impl<G: Simulation, B: FnMut() -> G> SyncTest<B> {
    /// A test of the game that `build` makes, which must be the same before tick 1 every time.
    pub fn new(build: B) -> Self {
        let delay = Duration::from_millis(1100);
        Self { build, ticks: 600, restore_every: 1, delay, game_version: String::new() }
    }

    /// How many ticks to run, unless the game [finishes](crate::Tick::finish). The default is 600.
    pub fn ticks(self, ticks: u32) -> Self {
        Self { ticks, ..self }
    }

    /// How many ticks pass between restores. The default is 1, and 0 means never.
    pub fn restore_every(self, ticks: u32) -> Self {
        Self { restore_every: ticks, ..self }
    }

    /// How long the test sleeps before the late copy runs. The default, 1.1 seconds, exposes a
    /// clock that counts whole seconds. A large state has it sleep once for each 128 MiB of states.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// What [`Snapshot::game_version`](crate::Snapshot::game_version) says. It is empty by default.
    pub fn game_version(self, version: impl Into<String>) -> Self {
        Self { game_version: version.into(), ..self }
    }

    /// Runs the test, and stops at the first difference.
    ///
    /// `commands` is called once for each tick, with the state before it, and need not be
    /// deterministic. The commands are encoded and decoded, as they are in a session.
    pub fn run<I>(mut self, mut commands: impl FnMut(&G, TickNumber) -> I) -> Result<(), SyncError>
    where
        I: IntoIterator<Item = (SeatId, G::Command)>,
    {
        let [mut first, mut restored, mut second] = [(); 3].map(|()| self.instance(TickMode::Live));
        let mut late = None;
        let mut history = Vec::new();
        let (mut held, mut held_bytes) = (Vec::new(), 0);
        loop {
            let expected = first.observe()?;
            let TickNumber(tick) = expected.tick();
            expected.require(&second.observe()?, SyncCause::Unrepeatable)?;
            self.judge(&expected, &restored, &history, SyncCause::HiddenState)?;
            if tick.checked_rem(self.restore_every) == Some(0) {
                restored = restored.restore_into((self.build)(), &self.game_version)?;
                self.judge(&expected, &restored, &history, SyncCause::LossyRestore)?;
            }

            let is_last = tick == self.ticks || expected.is_finished();
            held_bytes += expected.size();
            held.push(expected);
            if is_last || held_bytes > HELD_BYTES {
                // Some platforms cannot sleep at all.
                if !self.delay.is_zero() {
                    std::thread::sleep(self.delay);
                }
                let late = late.get_or_insert_with(|| self.instance(TickMode::CatchingUp));
                for expected in held.drain(..) {
                    late.run_to(expected.tick(), &history)?;
                    expected.require(&late.observe()?, SyncCause::Timing)?;
                }
                held_bytes = 0;
            }
            if is_last {
                return Ok(());
            }

            let next = TickNumber(tick + 1);
            history.push(Commands::encode(next, commands(first.game(), next))?);
            // In this order, a clock cannot turn over for the restored copy alone.
            for instance in [&mut first, &mut restored, &mut second] {
                instance.run_to(next, &history)?;
            }
        }
    }

    fn instance(&mut self, mode: TickMode) -> Instance<G> {
        Instance::new((self.build)(), mode)
    }

    /// Checks the restored copy. If it differs, that is for `cause` only if untouched copies agree.
    fn judge(
        &mut self,
        expected: &Observation,
        restored: &Instance<G>,
        history: &[Commands],
        cause: SyncCause,
    ) -> Result<(), SyncError> {
        let Err(error) = expected.require(&restored.observe()?, cause) else { return Ok(()) };
        for _ in 0..WITNESSES {
            let mut witness = self.instance(TickMode::Live);
            witness.run_to(expected.tick(), history)?;
            expected.require(&witness.observe()?, SyncCause::Unrepeatable)?;
        }
        Err(error)
    }
}
