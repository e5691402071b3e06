//! Which ticks make up which turn, and so when a command runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::game::Speed;
use crate::ids::{ClockTick, TurnNumber};
use crate::limits::MAX_TICK_RATE;
use crate::time::micros;

/// Ticks in a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32")]
pub struct TickRate(u32);

impl TickRate {
    pub fn get(self) -> u32 {
        self.0
    }

    pub fn at(self, speed: Speed) -> Cadence {
        Cadence(self.0 * speed.as_percent())
    }
}

/// A tick rate at some speed: ticks in [`Cadence::PERIOD`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cadence(u32);

impl Cadence {
    pub const PERIOD: Duration = Duration::from_secs(100);

    pub fn ticks_in_period(self) -> u32 {
        self.0
    }

    pub fn duration_of(self, ticks: u32) -> Duration {
        Self::PERIOD * ticks / self.0
    }

    pub fn tick(self) -> Duration {
        self.duration_of(1)
    }

    /// The fewest ticks that last at least this long.
    pub fn ticks_covering(self, span: Duration) -> u32 {
        // Dividing 128 bits would cost several times as much, on every packet.
        (micros(span) as u64)
            .saturating_mul(self.0.into())
            .div_ceil(micros(Self::PERIOD) as u64)
            .try_into()
            .unwrap_or(u32::MAX)
    }

    pub fn ticks_nearest(self, span: Duration) -> u32 {
        self.ticks_covering(span.saturating_sub(self.tick() / 2))
    }
}

impl TryFrom<u32> for TickRate {
    type Error = &'static str;

    fn try_from(rate: u32) -> Result<Self, Self::Error> {
        (1..=MAX_TICK_RATE).contains(&rate).then_some(Self(rate)).ok_or("tick rate out of range")
    }
}

/// The ticks in two neighbouring turns, which is how long a command waits before it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "u32")]
pub struct Delay(u32);

impl Delay {
    /// A turn has at least one tick.
    pub const MIN: Self = Self(2);
    const MAX_TICKS: u32 = 4096;

    pub fn ticks(self) -> u32 {
        self.0
    }

    /// An odd delay gives turns that are short and long by turns.
    fn length_of(self, turn: u32) -> u32 {
        (self.0 + turn % 2) / 2
    }
}

impl From<u32> for Delay {
    fn from(ticks: u32) -> Self {
        Self(ticks.clamp(Self::MIN.0, Self::MAX_TICKS))
    }
}

/// How the length of turns is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TurnPolicy {
    Adaptive { ceiling: Delay },
    Fixed(Delay),
}

impl TurnPolicy {
    pub fn ceiling(self) -> Delay {
        let (Self::Adaptive { ceiling: delay } | Self::Fixed(delay)) = self;
        delay
    }

    /// The delay when the worst-placed player needs `need`.
    pub fn delay_for(self, need: Delay) -> Delay {
        match self {
            Self::Adaptive { ceiling } => need.min(ceiling),
            Self::Fixed(delay) => delay,
        }
    }
}

/// The current turn and the two after it.
///
/// The length of turn N+2 is fixed when turn N begins. By then every earlier tick has run, so
/// all peers fix it from the same facts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schedule {
    tick: ClockTick,
    turn: TurnNumber,
    turn_start: ClockTick,
    lengths: [u32; 3],
}

impl Schedule {
    /// A schedule on tick 1.
    pub fn new(delay: Delay) -> Self {
        let lengths = [0, 1, 2].map(|turn| delay.length_of(turn));
        Self { tick: ClockTick(1), turn: TurnNumber(0), turn_start: ClockTick(1), lengths }
    }

    /// Whether a copy from the network is one that `advance` could have led to.
    pub fn is_sound(&self) -> bool {
        let lengths_fit =
            self.lengths.iter().all(|length| (1..=Delay::MAX_TICKS / 2).contains(length));
        let is_in_turn =
            self.tick.0.checked_sub(self.turn_start.0).is_some_and(|at| at < self.lengths[0]);
        lengths_fit && is_in_turn && self.tick.0 < u32::MAX / 2 && self.turn.0 <= self.tick.0
    }

    /// Moves on to the next tick. If that begins turn N, `delay` decides the length of turn N+2.
    pub fn advance(&mut self, delay: Delay) {
        self.tick = self.tick + 1;
        let [current, next, after_next] = self.lengths;
        if self.tick == self.turn_start + current {
            self.turn.0 += 1;
            self.turn_start = self.tick;
            self.lengths = [next, after_next, delay.length_of(self.turn.0)];
        }
    }

    /// The last tick that fell due.
    pub fn tick(&self) -> ClockTick {
        self.tick
    }

    pub fn turn(&self) -> TurnNumber {
        self.turn
    }

    pub fn delay(&self) -> Delay {
        Delay(self.lengths[0] + self.lengths[1])
    }

    /// When a command issued now runs: two turns on, and as far into that turn as we are into
    /// this one.
    pub fn run_tick(&self) -> ClockTick {
        let [current, _, target] = self.lengths;
        let position = self.tick.0 - self.turn_start.0;
        self.turn_start + self.delay().0 + position * target / current
    }

    /// The last tick to which this peer can add nothing more.
    pub fn frontier(&self) -> ClockTick {
        self.run_tick() - 1
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn a_steady_delay_is_the_same_on_every_tick_even_when_it_is_odd() {
        for ticks in 2..40 {
            let mut schedule = Schedule::new(Delay(ticks));
            for _ in 0..200 {
                assert_eq!(schedule.run_tick(), schedule.tick() + ticks);
                schedule.advance(Delay(ticks));
            }
        }
    }

    #[test]
    fn through_any_changes_commands_run_two_turns_on_and_keep_their_order() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let (mut schedule, mut delay, mut log) = (Schedule::new(Delay(5)), Delay(5), Vec::new());
        for _ in 0..20_000 {
            log.push((schedule.turn(), schedule.run_tick()));
            assert!(schedule.frontier() > schedule.tick());
            if rng.random_ratio(1, 10) {
                delay = Delay(rng.random_range(2..60));
            }
            schedule.advance(delay);
        }
        assert!(log.is_sorted_by_key(|&(_, run_tick)| run_tick));
        for &(issue_turn, run_tick) in &log[..19_000] {
            assert_eq!(log[run_tick.0 as usize - 1].0.0, issue_turn.0 + 2);
        }
    }
}
