//! The recent states and inputs of this peer, kept until the others have agreed with them.
//!
//! A checksum serialises the state anyway, so keeping it costs memory and no time. The buffers go
//! round between here and the game's thread.
//!
//! The last agreed state is kept too, whatever the budget, since a tie is run again from it. So that
//! it moves on when few states fit, every peer keeps those of the same few ticks, the **checkpoints**.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::game::RawTick;
use crate::ids::{SeatSet, TickNumber};
use crate::verify::Footing;

const MAX_STATES: usize = 1024;
/// One for our own appeal, and one for another's.
const EXTRA_STATES: usize = 2;
/// While an earlier one waits to be agreed, a later one adds nothing.
const MAX_CHECKPOINTS: usize = 2;
const MAX_INPUT_BYTES: usize = 32 * 1024 * 1024;
/// Of the inputs that lead up to a desync, so many go into its report.
const MAX_LEAD_UP_BYTES: usize = 512 * 1024;

fn with_room(size: usize) -> usize {
    size + size / 8
}

/// A buffer for a state of about this size, whose pages the system has handed over already.
pub(crate) fn warm_buffer(size: usize) -> Arc<Vec<u8>> {
    Arc::new(vec![1; with_room(size)])
}

#[derive(Clone)]
pub struct Exhibit {
    pub footing: Footing,
    /// The seats that had a holder, for a save.
    pub played: SeatSet,
    pub state: Arc<Vec<u8>>,
}

impl Exhibit {
    pub fn tick(&self) -> TickNumber {
        self.footing.check.tick
    }
}

pub struct Archive {
    budget: usize,
    /// How many ticks before a desync its report begins.
    lead_up: u32,
    agreed: Option<Exhibit>,
    exhibits: VecDeque<Exhibit>,
    /// The ticks of those exhibits that are never evicted.
    checkpoints: VecDeque<TickNumber>,
    spare: Vec<Arc<Vec<u8>>>,
    /// The capacity of all those buffers.
    bytes: usize,
    inputs: VecDeque<RawTick>,
    input_bytes: usize,
    /// No input after this tick has been forgotten.
    inputs_after: TickNumber,
}

impl Archive {
    pub fn new(budget: usize, lead_up: u32) -> Self {
        let (exhibits, spare, inputs, inputs_after) = Default::default();
        Self {
            budget,
            lead_up,
            agreed: None,
            exhibits,
            checkpoints: VecDeque::with_capacity(MAX_CHECKPOINTS + 1),
            spare,
            bytes: 0,
            inputs,
            input_bytes: 0,
            inputs_after,
        }
    }

    /// Gets the buffers for so many states of this size. The first touch of fresh memory costs more than
    /// a snapshot does, and is better paid while the game is loading.
    pub fn prepare(&mut self, states: usize, size: usize) {
        self.exhibits.reserve(states);
        while self.spare.len() < states && size > 0 && self.bytes + with_room(size) <= self.budget {
            self.spare.push(warm_buffer(size));
            self.bytes += with_room(size);
        }
    }

    /// Keeps `state` if the budget allows, and leaves another buffer in its place.
    pub fn offer(
        &mut self,
        (footing, played): (Footing, SeatSet),
        state: &mut Arc<Vec<u8>>,
        may_evict: bool,
        is_checkpoint: bool,
    ) {
        let tick = footing.check.tick;
        if state.is_empty() || state.capacity() > self.budget && !is_checkpoint {
            return;
        }
        let mut replacement = self.spare.pop().inspect(|spare| self.bytes -= spare.capacity());
        while self.bytes + state.capacity() > self.budget || self.exhibits.len() >= MAX_STATES {
            match self.spare.pop().or_else(|| may_evict.then(|| self.evict_for(tick))?) {
                Some(freed) => {
                    self.bytes -= freed.capacity();
                    replacement.get_or_insert(freed);
                }
                None if is_checkpoint => break,
                None => return,
            }
        }
        let replacement =
            replacement.unwrap_or_else(|| Arc::new(Vec::with_capacity(with_room(state.len()))));
        self.checkpoints.extend(is_checkpoint.then_some(tick));
        self.bytes += state.capacity();
        let state = std::mem::replace(state, replacement);
        self.exhibits.push_back(Exhibit { footing, played, state });
    }

    pub fn has_room_for_checkpoint(&self) -> bool {
        self.checkpoints.len() < MAX_CHECKPOINTS
    }

    /// Every peer prefers the same ticks, the round ones, so two full archives still have some in common.
    fn evict_for(&mut self, tick: TickNumber) -> Option<Arc<Vec<u8>>> {
        let ticks = self.exhibits.iter().map(Exhibit::tick).zip(0..);
        let evictable = ticks.filter(|(tick, _)| !self.checkpoints.contains(tick));
        let (rank, index) =
            evictable.map(|(tick, index)| (tick.0.trailing_zeros(), index)).min()?;
        (rank <= tick.0.trailing_zeros())
            .then(|| self.exhibits.remove(index))?
            .map(|exhibit| exhibit.state)
    }

    /// Keeps a state that a diagnosis needs, even if it is over the budget.
    pub fn keep(&mut self, exhibit: Exhibit) {
        let extra = (EXTRA_STATES + self.checkpoints.len()) * exhibit.state.capacity();
        while self.bytes > self.budget.saturating_add(extra)
            && let Some(newest) = self.exhibits.pop_back()
        {
            self.bytes -= newest.state.capacity();
        }
        self.bytes += exhibit.state.capacity();
        self.exhibits.push_back(exhibit);
    }

    pub fn since(&self, tick: TickNumber) -> impl Iterator<Item = &Exhibit> {
        self.exhibits.range(self.exhibits.partition_point(|exhibit| exhibit.tick() < tick)..)
    }

    pub fn get(&self, tick: TickNumber) -> Option<&Exhibit> {
        self.since(tick).next().filter(|exhibit| exhibit.tick() == tick)
    }

    /// The states before `tick`, oldest first. They are agreed if that is the first tick in dispute.
    pub fn agreed_before(&self, tick: TickNumber) -> impl Iterator<Item = &Exhibit> {
        self.agreed.iter().chain(&self.exhibits).take_while(move |exhibit| exhibit.tick() < tick)
    }

    /// All have agreed with the ticks before this one.
    pub fn forget_before(&mut self, tick: TickNumber) {
        while let Some(exhibit) = self.exhibits.pop_front_if(|exhibit| exhibit.tick() < tick) {
            self.bytes -= exhibit.state.capacity();
            self.set_agreed(Some(exhibit));
        }
        self.checkpoints.retain(|&checkpoint| checkpoint >= tick);
        let rerun_from = self.agreed.as_ref().map_or(tick, Exhibit::tick);
        while let Some(input) = self.inputs.pop_front_if(|input| {
            input.number + self.lead_up < tick && input.number <= rerun_from
                || self.input_bytes > MAX_INPUT_BYTES
        }) {
            (self.input_bytes, self.inputs_after) = (self.input_bytes - input.size(), input.number);
        }
    }

    /// The game goes on from this state, and those that we had were wrong.
    pub fn start_over(&mut self, from: Exhibit) {
        for exhibit in std::mem::take(&mut self.exhibits) {
            self.bytes -= exhibit.state.capacity();
            self.recycle(exhibit);
        }
        self.checkpoints.clear();
        self.set_agreed(Some(from));
    }

    pub fn set_agreed(&mut self, exhibit: Option<Exhibit>) {
        if let Some(old) = std::mem::replace(&mut self.agreed, exhibit) {
            self.recycle(old);
        }
    }

    fn recycle(&mut self, Exhibit { state, .. }: Exhibit) {
        if self.bytes + state.capacity() <= self.budget {
            self.bytes += state.capacity();
            self.spare.push(state);
        }
    }

    pub fn note(&mut self, input: &RawTick) {
        if !input.is_empty() {
            self.input_bytes += input.size();
            self.inputs.push_back(input.clone());
        }
    }

    /// The first tick from whose state the match can be run again.
    pub fn rerunnable_from(&self) -> TickNumber {
        self.inputs_after
    }

    pub fn input_of(&self, tick: TickNumber) -> Option<&RawTick> {
        self.inputs
            .binary_search_by_key(&tick, |input| input.number)
            .ok()
            .map(|index| &self.inputs[index])
    }

    /// The inputs from shortly before `first_bad` through `last`.
    pub fn lead_up(&self, first_bad: TickNumber, last: TickNumber) -> Vec<RawTick> {
        let mut room = MAX_LEAD_UP_BYTES;
        let fits =
            |input: &&RawTick| room.checked_sub(input.size()).map(|left| room = left).is_some();
        let wanted = self
            .inputs
            .iter()
            .filter(|input| (first_bad - self.lead_up..=last).contains(&input.number));
        wanted.filter(fits).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verify::Check;

    fn footing(tick: TickNumber) -> Footing {
        Footing { check: Check { tick, ..Check::default() }, chain: 0 }
    }

    fn play(archive: &mut Archive, ticks: std::ops::RangeInclusive<u32>, may_evict: bool) {
        let mut buffer = Arc::new(Vec::with_capacity(1125));
        for tick in ticks.map(TickNumber) {
            Arc::get_mut(&mut buffer).unwrap().resize(1000, 0);
            archive.offer((footing(tick), SeatSet::default()), &mut buffer, may_evict, false);
            let buffers =
                archive.exhibits.iter().map(|exhibit| &exhibit.state).chain(&archive.spare);
            assert_eq!(buffers.map(|buffer| buffer.capacity()).sum::<usize>(), archive.bytes);
            assert!(archive.bytes <= archive.budget);
        }
    }

    fn held(archive: &Archive) -> Vec<u32> {
        archive.since(TickNumber(0)).map(|exhibit| exhibit.tick().0).collect()
    }

    #[test]
    fn a_full_archive_keeps_the_round_ticks_and_in_a_dispute_the_ones_it_has() {
        let mut archive = Archive::new(4500, 0);
        play(&mut archive, 1..=17, true);
        assert_eq!(held(&archive), [4, 8, 12, 16]);
        play(&mut archive, 18..=40, false);
        assert_eq!(held(&archive), [4, 8, 12, 16]);
        archive.forget_before(TickNumber(9));
        play(&mut archive, 41..=50, false);
        assert_eq!(held(&archive), [12, 16, 41, 42]);
    }

    #[test]
    fn however_many_states_are_asked_for_only_a_few_are_kept_past_the_budget() {
        let mut archive = Archive::new(0, 0);
        for tick in (1..100).map(TickNumber) {
            archive.keep(Exhibit {
                footing: footing(tick),
                played: SeatSet::default(),
                state: Arc::new(vec![0; 1000]),
            });
        }
        assert_eq!(held(&archive), [1, 2, 99]);
    }

    #[test]
    fn a_checkpoint_is_kept_past_the_budget_and_becomes_the_last_agreed_state() {
        let mut archive = Archive::new(0, 0);
        for tick in [10, 20].map(TickNumber) {
            archive.offer(
                (footing(tick), SeatSet::default()),
                &mut Arc::new(vec![0; 9]),
                true,
                true,
            );
        }
        archive.forget_before(TickNumber(15));
        let agreed: Vec<_> = archive.agreed_before(TickNumber(15)).map(Exhibit::tick).collect();
        assert_eq!((agreed, held(&archive)), (vec![TickNumber(10)], vec![20]));
    }

    #[test]
    fn a_state_over_the_budget_is_not_kept() {
        let mut archive = Archive::new(999, 0);
        play(&mut archive, 1..=3, true);
        assert!(held(&archive).is_empty());
    }
}
