//! Hiding the delay: a copy of the state, run ahead with this peer's own commands.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Session;
use crate::game::{GameError, Simulation, Snapshot, Tick, TickMode};
use crate::ids::{CommandId, TickNumber};

/// Keeps a second copy of the game's state ahead of the real one, so that an order can be drawn in
/// the frame after it was given.
///
/// The copy is the real state, run on with the [pending](Session::pending) commands to the tick on
/// which a new one would run. Other players are taken to do nothing. Nothing flows back: the copy
/// is never checked, sent or recorded.
///
/// ```
/// use quickmarch::{Config, Game, Prediction, Tick};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Total(u64);
///
/// impl Game for Total {
///     type Command = u64;
///
///     fn step(&mut self, tick: &Tick<u64>) {
///         self.0 += tick.commands().map(|(_, amount)| amount).sum::<u64>();
///     }
/// }
///
/// let mut session = quickmarch::offline(Config::new("total", "1").seats(1))?;
/// session.wait_for_match()?;
/// let (total, mut ahead, mut prediction) = (Total(0), Total(0), Prediction::default());
/// session.loaded(&total)?;
/// session.submit(5)?;
/// prediction.update(&session, &total, &mut ahead)?;
/// assert_eq!((total.0, ahead.0), (0, 5));
/// # Ok::<(), quickmarch::GameError>(())
/// ```
#[derive(Debug)]
pub struct Prediction {
    most_ticks: u32,
    basis: Option<Basis>,
    tick: TickNumber,
    snapshot: Vec<u8>,
}

/// While this stays the same, so does the prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Basis {
    revision: u64,
    next_command: Option<CommandId>,
}

/// At most 32 ticks ahead, so that a long delay cannot multiply the cost of a frame without bound.
impl Default for Prediction {
    fn default() -> Self {
        Self::within(32)
    }
}

impl Prediction {
    /// A prediction that runs at most this many ticks ahead, and at least one, whatever the delay.
    /// Commands that are due later are shown on the last of them.
    pub fn within(ticks: u32) -> Self {
        Self { most_ticks: ticks.max(1), basis: None, tick: TickNumber(0), snapshot: Vec::new() }
    }

    /// Brings `ahead` up to date, and returns whether that changed it. Call it before drawing, with
    /// the same session and the same `ahead` each time.
    ///
    /// After a tick or a new command it costs a snapshot, a restore, and a step for each tick of
    /// the delay. Otherwise it costs nothing. A peer that is not playing gets a plain copy.
    ///
    /// An error is the game's own. It leaves `ahead` unfit to draw, and the session unharmed.
    pub fn update<C: Serialize + DeserializeOwned>(
        &mut self,
        session: &Session<C>,
        confirmed: &impl Simulation<Command = C>,
        ahead: &mut impl Simulation<Command = C>,
    ) -> Result<bool, GameError> {
        let (window, revision) = (session.window(), session.revision());
        let basis = Basis { revision, next_command: window.next_command };
        if self.basis == Some(basis) {
            return Ok(false);
        }
        self.basis = None;
        self.snapshot.clear();
        confirmed.snapshot(&mut self.snapshot)?;
        ahead.restore(&Snapshot::new(&self.snapshot, &session.game_version()))?;
        // Between matches the session has no tick, and the copy is of the last one's end.
        self.tick = window.tick.unwrap_or(self.tick);
        let now = self.tick;

        let pending = session.pending();
        // One given in a stall runs a tick further off than the delay.
        let furthest = pending.iter().filter_map(|pending| pending.tick).max().unwrap_or_default();
        let ticks = window.ticks_ahead.max(furthest.0.saturating_sub(now.0));
        let last = now + window.next_command.map_or(0, |_| ticks.min(self.most_ticks));
        let mut pending = pending.into_iter().peekable();
        while self.tick < last {
            let number = self.tick + 1;
            let is_due = |tick: Option<_>| number == last || tick.is_some_and(|at| at <= number);
            let due = std::iter::from_fn(|| pending.next_if(|pending| is_due(pending.tick)));
            let mut tick = Tick::new(number, due.map(|pending| (pending.seat, pending.command)));
            tick.mode = TickMode::Predicted;
            ahead.try_step(&tick)?;
            self.tick = number;
            if tick.is_finished() {
                break;
            }
        }
        self.basis = Some(basis);
        Ok(true)
    }

    /// The last tick that the copy has run.
    pub fn tick(&self) -> TickNumber {
        self.tick
    }
}

/// Where the game stands, and how far off a new command would run.
#[derive(Default)]
pub struct PredictionWindow {
    pub tick: Option<TickNumber>,
    pub ticks_ahead: u32,
    /// `None` unless the game is on the last tick of a match that we play and that goes on.
    pub next_command: Option<CommandId>,
}
