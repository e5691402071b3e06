//! The steps that one peer's game took, so that they can be compared with another's.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::codec;
use crate::game::{Change, Tick};
use crate::ids::{SeatId, TickNumber};

/// A digest of a command, to know it again.
pub fn content_of(command: &impl Serialize) -> u64 {
    codec::hash(0, &codec::encode(command).unwrap_or_default())
}

fn digest_of<C: Serialize>(tick: &Tick<C>) -> u64 {
    let changes = tick.changes().iter().map(|change| (0, content_of(change)));
    let commands = tick.commands().map(|(seat, command)| (seat.0, content_of(command)));
    changes.chain(commands).fold(tick.number().0.into(), |digest, (seat, content)| {
        codec::hash(digest ^ u64::from(seat), &content.to_le_bytes())
    })
}

/// An unbroken run of steps, from the start of a match or from a snapshot.
#[derive(Clone, Debug, Default)]
pub struct Stint {
    first: TickNumber,
    /// A digest of each step's input.
    steps: Vec<u64>,
    pub drops: Vec<(TickNumber, SeatId)>,
    /// The seats whose players are out now, and the most that have been at one time.
    vacant: BTreeSet<SeatId>,
    pub most_vacant: usize,
    pub commands: BTreeMap<SeatId, Vec<u64>>,
}

impl Stint {
    pub fn on_step<C: Serialize>(&mut self, tick: &Tick<C>) {
        if self.steps.is_empty() {
            self.first = tick.number();
        }
        for change in tick.changes() {
            match *change {
                Change::Dropped { seat, .. } => {
                    self.drops.push((tick.number(), seat));
                    self.vacant.insert(seat);
                }
                Change::Rejoined { seat, .. } => _ = self.vacant.remove(&seat),
                _ => {}
            }
            self.most_vacant = self.most_vacant.max(self.vacant.len());
        }
        for (seat, command) in tick.commands() {
            self.commands.entry(seat).or_default().push(content_of(command));
        }
        self.steps.push(digest_of(tick));
    }

    fn step_of(&self, tick: TickNumber) -> Option<u64> {
        self.steps.get(tick.0.checked_sub(self.first.0)? as usize).copied()
    }

    pub fn has_run(&self, tick: TickNumber) -> bool {
        self.step_of(tick).is_some()
    }

    /// Whether a tick that is run again has the input that it had before.
    pub fn is_same<C: Serialize>(&self, tick: &Tick<C>) -> bool {
        self.step_of(tick.number()) == Some(digest_of(tick))
    }

    pub fn is_from_the_start(&self) -> bool {
        self.first == TickNumber(1)
    }

    /// The first tick that both ran and on which they differ.
    pub fn parts_from(&self, other: &Self) -> Option<TickNumber> {
        let from = self.first.max(other.first);
        let [ours, theirs] =
            [self, other].map(|stint| stint.steps.iter().skip((from.0 - stint.first.0) as usize));
        ours.zip(theirs).position(|(a, b)| a != b).map(|index| from + index as u32)
    }

    /// Whether the two are the same up to a drop, after which one of them may be void.
    pub fn parts_only_at_a_drop(&self, other: &Self) -> bool {
        let is_drop =
            |tick| self.drops.iter().chain(&other.drops).any(|&(dropped_on, _)| dropped_on == tick);
        // The one that began later may have begun after the drop.
        let may_have_parted_before = |earlier: &Self, later: &Self| {
            earlier.first < later.first && later.first > TickNumber(1)
        };
        self.parts_from(other).is_none_or(|tick| {
            is_drop(tick)
                || may_have_parted_before(self, other)
                || may_have_parted_before(other, self)
        })
    }
}
