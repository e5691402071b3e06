//! The recent states of this peer, kept until the others have agreed with them.
//!
//! A checksum serialises the state anyway, so keeping it costs memory and no time. The buffers go
//! round between here and the game's thread.
//!
//! The last agreed state is kept too, whatever the budget, since a tie is run again from it. So that
//! it moves on when few states fit, every peer keeps those of the same few ticks, the **pinned states**.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::ids::{SeatSet, TickNumber};
use crate::verify::Checkpoint;

const MAX_STATES: usize = 1024;
/// One for our own repair, and one for another's.
const EXTRA_STATES: usize = 2;
/// While an earlier one waits to be agreed, a later one adds nothing.
const MAX_PINNED: usize = 2;

fn with_room(size: usize) -> usize {
    size + size / 8
}

/// A buffer for a state of about this size, whose pages the system has handed over already.
pub(crate) fn warm_buffer(size: usize) -> Arc<Vec<u8>> {
    Arc::new(vec![1; with_room(size)])
}

#[derive(Clone)]
pub struct HeldState {
    pub checkpoint: Checkpoint,
    /// The seats that had a holder, for a save.
    pub played: SeatSet,
    pub state: Arc<Vec<u8>>,
}

impl HeldState {
    pub fn tick(&self) -> TickNumber {
        self.checkpoint.check.tick
    }
}

#[derive(Default)]
pub struct StateCache {
    budget: usize,
    agreed: Option<HeldState>,
    states: VecDeque<HeldState>,
    /// The ticks of those states that are never evicted.
    pinned: VecDeque<TickNumber>,
    spare: Vec<Arc<Vec<u8>>>,
    /// The capacity of all those buffers.
    bytes: usize,
}

impl StateCache {
    pub fn new(budget: usize) -> Self {
        Self { budget, pinned: VecDeque::with_capacity(MAX_PINNED + 1), ..Self::default() }
    }

    /// Gets the buffers for so many states of this size. The first touch of fresh memory costs more than
    /// a snapshot does, and is better paid while the game is loading.
    pub fn prepare(&mut self, states: usize, size: usize) {
        self.states.reserve(states);
        while self.spare.len() < states && size > 0 && self.bytes + with_room(size) <= self.budget {
            self.spare.push(warm_buffer(size));
            self.bytes += with_room(size);
        }
    }

    /// Keeps `state` if the budget allows, and leaves another buffer in its place.
    pub fn offer(
        &mut self,
        (checkpoint, played): (Checkpoint, SeatSet),
        state: &mut Arc<Vec<u8>>,
        may_evict: bool,
        is_pinned: bool,
    ) {
        let tick = checkpoint.check.tick;
        if state.is_empty() || state.capacity() > self.budget && !is_pinned {
            return;
        }
        let mut replacement = self.spare.pop().inspect(|spare| self.bytes -= spare.capacity());
        while self.bytes + state.capacity() > self.budget || self.states.len() >= MAX_STATES {
            match self.spare.pop().or_else(|| may_evict.then(|| self.evict_for(tick))?) {
                Some(freed) => {
                    self.bytes -= freed.capacity();
                    replacement.get_or_insert(freed);
                }
                None if is_pinned => break,
                None => return,
            }
        }
        let replacement =
            replacement.unwrap_or_else(|| Arc::new(Vec::with_capacity(with_room(state.len()))));
        self.pinned.extend(is_pinned.then_some(tick));
        self.bytes += state.capacity();
        let state = std::mem::replace(state, replacement);
        self.states.push_back(HeldState { checkpoint, played, state });
    }

    pub fn can_pin(&self) -> bool {
        self.pinned.len() < MAX_PINNED
    }

    /// Every peer prefers the same ticks, the round ones, so two full caches still have some in common.
    fn evict_for(&mut self, tick: TickNumber) -> Option<Arc<Vec<u8>>> {
        let ticks = self.states.iter().map(HeldState::tick).zip(0..);
        let evictable = ticks.filter(|(tick, _)| !self.pinned.contains(tick));
        let (rank, index) =
            evictable.map(|(tick, index)| (tick.0.trailing_zeros(), index)).min()?;
        (rank <= tick.0.trailing_zeros()).then(|| self.states.remove(index))?.map(|held| held.state)
    }

    /// Keeps a state that a diagnosis needs, even if it is over the budget.
    pub fn keep(&mut self, held: HeldState) {
        let extra = (EXTRA_STATES + self.pinned.len()) * held.state.capacity();
        while self.bytes > self.budget.saturating_add(extra)
            && let Some(newest) = self.states.pop_back()
        {
            self.bytes -= newest.state.capacity();
        }
        self.bytes += held.state.capacity();
        self.states.push_back(held);
    }

    pub fn since(&self, tick: TickNumber) -> impl Iterator<Item = &HeldState> {
        self.states.range(self.states.partition_point(|held| held.tick() < tick)..)
    }

    pub fn get(&self, tick: TickNumber) -> Option<&HeldState> {
        self.since(tick).next().filter(|held| held.tick() == tick)
    }

    /// The states before `tick`, oldest first. They are agreed if that is the first tick in dispute.
    pub fn agreed_before(&self, tick: TickNumber) -> impl Iterator<Item = &HeldState> {
        self.agreed.iter().chain(&self.states).take_while(move |held| held.tick() < tick)
    }

    /// All have agreed with the ticks before this one.
    pub fn forget_before(&mut self, tick: TickNumber) {
        while let Some(held) = self.states.pop_front_if(|held| held.tick() < tick) {
            self.bytes -= held.state.capacity();
            self.set_agreed(Some(held));
        }
        self.pinned.retain(|&pinned| pinned >= tick);
    }

    /// The ticks after this one will be run again.
    pub fn forget_after(&mut self, tick: TickNumber) {
        while let Some(held) = self.states.pop_back_if(|held| held.tick() > tick) {
            self.bytes -= held.state.capacity();
            self.recycle(held);
        }
        self.pinned.retain(|&pinned| pinned <= tick);
    }

    /// The game goes on from this state, and those that we had were wrong.
    pub fn start_over(&mut self, from: HeldState) {
        for held in std::mem::take(&mut self.states) {
            self.bytes -= held.state.capacity();
            self.recycle(held);
        }
        self.pinned.clear();
        self.set_agreed(Some(from));
    }

    pub fn set_agreed(&mut self, held: Option<HeldState>) {
        if let Some(old) = std::mem::replace(&mut self.agreed, held) {
            self.recycle(old);
        }
    }

    fn recycle(&mut self, HeldState { state, .. }: HeldState) {
        if self.bytes + state.capacity() <= self.budget {
            self.bytes += state.capacity();
            self.spare.push(state);
        }
    }

    pub fn agreed_tick(&self) -> Option<TickNumber> {
        self.agreed.as_ref().map(HeldState::tick)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verify::Check;

    fn checkpoint(tick: TickNumber) -> Checkpoint {
        Checkpoint { check: Check { tick, ..Check::default() }, chain: 0 }
    }

    fn play(cache: &mut StateCache, ticks: std::ops::RangeInclusive<u32>, may_evict: bool) {
        let mut buffer = Arc::new(Vec::with_capacity(1125));
        for tick in ticks.map(TickNumber) {
            Arc::get_mut(&mut buffer).unwrap().resize(1000, 0);
            cache.offer((checkpoint(tick), SeatSet::default()), &mut buffer, may_evict, false);
            let buffers = cache.states.iter().map(|held| &held.state).chain(&cache.spare);
            assert_eq!(buffers.map(|buffer| buffer.capacity()).sum::<usize>(), cache.bytes);
            assert!(cache.bytes <= cache.budget);
        }
    }

    fn held(cache: &StateCache) -> Vec<u32> {
        cache.since(TickNumber(0)).map(|held| held.tick().0).collect()
    }

    #[test]
    fn a_full_cache_keeps_the_round_ticks_and_in_a_dispute_the_ones_it_has() {
        let mut cache = StateCache::new(4500);
        play(&mut cache, 1..=17, true);
        assert_eq!(held(&cache), [4, 8, 12, 16]);
        play(&mut cache, 18..=40, false);
        assert_eq!(held(&cache), [4, 8, 12, 16]);
        cache.forget_before(TickNumber(9));
        play(&mut cache, 41..=50, false);
        assert_eq!(held(&cache), [12, 16, 41, 42]);
    }

    #[test]
    fn however_many_states_are_asked_for_only_a_few_are_kept_past_the_budget() {
        let mut cache = StateCache::new(0);
        for tick in (1..100).map(TickNumber) {
            cache.keep(HeldState {
                checkpoint: checkpoint(tick),
                played: SeatSet::default(),
                state: Arc::new(vec![0; 1000]),
            });
        }
        assert_eq!(held(&cache), [1, 2, 99]);
    }

    #[test]
    fn a_pinned_is_kept_past_the_budget_and_becomes_the_last_agreed_state() {
        let mut cache = StateCache::new(0);
        for tick in [10, 20].map(TickNumber) {
            cache.offer(
                (checkpoint(tick), SeatSet::default()),
                &mut Arc::new(vec![0; 9]),
                true,
                true,
            );
        }
        cache.forget_before(TickNumber(15));
        let agreed: Vec<_> = cache.agreed_before(TickNumber(15)).map(HeldState::tick).collect();
        assert_eq!((agreed, held(&cache)), (vec![TickNumber(10)], vec![20]));
    }

    #[test]
    fn a_state_over_the_budget_is_not_kept() {
        let mut cache = StateCache::new(999);
        play(&mut cache, 1..=3, true);
        assert!(held(&cache).is_empty());
    }
}
