//! The steps that one peer's game took, so that they can be compared with another's.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::Log;
use crate::codec;
use crate::game::{Change, RawCommand, RawTick, Tick};
use crate::ids::{PeerId, SeatId, TickNumber};
use crate::lobby::MatchSetup;

/// A digest of a command, to know it again.
pub fn content_of(command: &impl Serialize) -> u64 {
    codec::hash(0, &codec::encode(command).unwrap_or_default())
}

/// The input of one step, unless it had none.
type Step = Option<Box<RawTick>>;

fn step_of<C: Serialize>(tick: &Tick<C>) -> Step {
    let encode = |(seat, command)| RawCommand {
        seat,
        issue_turn: Default::default(),
        bytes: codec::encode(command).unwrap_or_default(),
    };
    let input = RawTick {
        number: tick.number(),
        commands: tick.commands().map(encode).collect(),
        changes: tick.changes().to_vec(),
        ..RawTick::default()
    };
    (!input.is_empty()).then(|| Box::new(input))
}

/// An unbroken run of steps, from the start of a match or from a snapshot.
#[derive(Clone, Debug, Default)]
pub struct HistorySegment {
    /// The tick of the state that it began from.
    pub after: TickNumber,
    /// Who sent that state, and when it was restored.
    pub source: Option<(PeerId, Duration)>,
    steps: Vec<Step>,
}

impl HistorySegment {
    pub fn on_step<C: Serialize>(&mut self, tick: &Tick<C>) {
        if self.steps.is_empty() {
            self.after = tick.number() - 1;
        }
        self.steps.push(step_of(tick));
    }

    /// Says which tick the snapshot was of, for the case that no step follows.
    pub fn on_restored(&mut self, tick: TickNumber) {
        if self.steps.is_empty() {
            self.after = tick;
        }
    }

    /// Forgets this tick and all after it.
    pub fn take_back(&mut self, tick: TickNumber) {
        self.steps.truncate(tick.0.saturating_sub(self.after.0 + 1) as usize);
    }

    pub fn last(&self) -> TickNumber {
        self.after + self.steps.len() as u32
    }

    fn step_on(&self, tick: TickNumber) -> Option<&Step> {
        self.steps.get(tick.0.checked_sub(self.after.0 + 1)? as usize)
    }

    pub fn has_run(&self, tick: TickNumber) -> bool {
        self.step_on(tick).is_some()
    }

    /// Whether a tick that is run again has the input that it had before.
    pub fn is_same<C: Serialize>(&self, tick: &Tick<C>) -> bool {
        self.step_on(tick.number()) == Some(&step_of(tick))
    }
}

/// All the steps that lead to the last state of a segment: its own, and before them those of the peers
/// whose snapshots it stems from.
pub struct History<'a> {
    after: TickNumber,
    steps: Vec<&'a Step>,
}

impl<'a> History<'a> {
    /// It goes back only as far as `logs` do.
    pub fn of(segment: &'a HistorySegment, logs: &'a [Log]) -> Self {
        let parent = segment.source.and_then(|(peer, at)| {
            let source = logs.iter().find(|log| log.own_id() == Some(peer) && !log.spectates)?;
            let began_before = |it: &&HistorySegment| it.source.is_none_or(|(_, since)| since < at);
            source.segments().filter(began_before).filter(|it| !it.steps.is_empty()).last()
        });
        let inherited = parent.map(|parent| Self::of(parent, logs));
        let mut history = inherited
            .filter(|parent| (parent.after..=parent.last()).contains(&segment.after))
            .unwrap_or(Self { after: segment.after, steps: Vec::new() });
        history.steps.truncate((segment.after.0 - history.after.0) as usize);
        history.steps.extend(&segment.steps);
        history
    }

    pub fn is_whole(&self, setup: &MatchSetup) -> bool {
        self.after == setup.first_tick()
    }

    pub fn last(&self) -> TickNumber {
        self.after + self.steps.len() as u32
    }

    /// The input of a tick, if it had any.
    pub fn input_on(&self, tick: TickNumber) -> Option<&'a RawTick> {
        self.steps.get(tick.0.checked_sub(self.after.0 + 1)? as usize)?.as_deref()
    }

    fn inputs(&self) -> impl Iterator<Item = &'a RawTick> {
        self.steps.iter().filter_map(|step| step.as_deref())
    }

    /// The first tick that both have and on which they differ.
    pub fn parts_from(&self, other: &Self) -> Option<TickNumber> {
        let after = self.after.max(other.after);
        let [ours, theirs] = [self, other]
            .map(|history| history.steps.iter().skip((after.0 - history.after.0) as usize));
        ours.zip(theirs).position(|(a, b)| a != b).map(|index| after + 1 + index as u32)
    }

    /// Whether a seat lost its holder on this tick.
    pub fn has_drop_on(&self, tick: TickNumber) -> bool {
        let is_drop = |change: &Change| matches!(change, Change::Dropped { .. });
        self.input_on(tick).is_some_and(|input| input.changes.iter().any(is_drop))
    }

    /// The first tick on which the two differ, unless one of them has a drop there.
    pub fn parts_with_no_drop(&self, other: &Self) -> Option<TickNumber> {
        self.parts_from(other).filter(|&tick| !self.has_drop_on(tick) && !other.has_drop_on(tick))
    }

    /// Each time that a peer was dropped from a seat.
    pub fn drops(&self, setup: &MatchSetup) -> Vec<(TickNumber, PeerId)> {
        let seats = setup.lobby().seats().iter();
        let mut holders: BTreeMap<_, _> =
            seats.filter_map(|seat| Some((seat.id(), seat.holder()?))).collect();
        let mut drops = Vec::new();
        for input in self.inputs() {
            for change in &input.changes {
                match *change {
                    Change::Dropped { seat, .. } => {
                        drops.extend(holders.remove(&seat).map(|peer| (input.number, peer)))
                    }
                    Change::HandedOver { seat, to: peer }
                    | Change::Rejoined { seat, peer }
                    | Change::Joined { seat, peer } => {
                        holders.insert(seat, peer);
                    }
                    Change::Pace { .. } => {}
                }
            }
        }
        drops
    }

    /// Whether at most one seat was played after any tick from this one on.
    pub fn has_lone_player_since(&self, tick: TickNumber, setup: &MatchSetup) -> bool {
        let count = |played: crate::ids::SeatSet| {
            setup.lobby().seats().iter().filter(|seat| played.contains(seat.id())).count()
        };
        let (mut played, mut was_alone) = (setup.played_seats().collect(), false);
        for input in self.inputs() {
            was_alone |= input.number >= tick && count(played) <= 1;
            played = input.played_after(played);
        }
        was_alone || count(played) <= 1
    }

    pub fn commands_of(&self, seat: SeatId) -> Vec<u64> {
        let commands = self.inputs().flat_map(|input| &input.commands);
        commands.filter(|it| it.seat == seat).map(|it| codec::hash(0, &it.bytes)).collect()
    }
}
