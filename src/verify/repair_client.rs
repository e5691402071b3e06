//! The minority's part in a desync: asks the other side for a state.

use std::time::Duration;

use super::cache::StateCache;
use super::{HeldState, Split, StateRequest};
use crate::game::RawTick;
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::net::Links;

enum Stage {
    /// `was_halted` says that we asked when no more ticks were coming.
    Asked {
        was_halted: bool,
    },
    Receiving,
    /// With the inputs that the source ran up to it.
    Received(HeldState, Vec<RawTick>),
}

pub struct RepairClient {
    pub split: Split,
    /// Otherwise the state is wanted only for the diagnosis.
    pub wants_repair: bool,
    pub is_diffed: bool,
    /// The tick whose state we must keep, if we have none in common with the source.
    pub fallback: TickNumber,
    source: Option<PeerId>,
    stage: Stage,
}

impl RepairClient {
    pub fn new(split: Split, wants_repair: bool) -> Self {
        let stage = Stage::Asked { was_halted: false };
        Self { split, wants_repair, is_diffed: false, source: None, fallback: split.tick, stage }
    }

    /// Whether it is time to ask, or to ask again. A request for a tick that will now never run is void.
    pub fn must_ask(&self, sources: PeerSet, is_halted: bool) -> bool {
        match self.stage {
            Stage::Received(..) => false,
            Stage::Asked { was_halted: false } if is_halted => true,
            _ => self.source.is_none_or(|source| !sources.contains(source)),
        }
    }

    /// Returns whom to ask, unless nobody is left. We can run again from our states of `from` on.
    pub fn ask(
        &mut self,
        sources: PeerSet,
        (from, fallback): (TickNumber, TickNumber),
        is_halted: bool,
        cache: &StateCache,
        net: &impl Links,
    ) -> Option<(PeerId, StateRequest)> {
        // The nearest, as a large state takes many round trips.
        let nearest =
            sources.iter().min_by_key(|&peer| net.round_trip(peer).unwrap_or(Duration::MAX));
        let source = self.source.filter(|&source| sources.contains(source)).or(nearest)?;
        (self.source, self.fallback) = (Some(source), fallback);
        self.stage = Stage::Asked { was_halted: is_halted };
        let held = cache.since(self.split.tick.max(from)).map(HeldState::tick).collect();
        Some((source, StateRequest { held, fallback }))
    }

    /// The state of `tick` has begun to arrive. It takes the place of one that was still arriving.
    pub fn on_state_begun(&mut self, from: PeerId, tick: TickNumber) {
        if self.source == Some(from) && self.received().is_none() {
            (self.fallback, self.stage) = (tick, Stage::Receiving);
        }
    }

    pub fn on_state(&mut self, from: PeerId, state: HeldState, lead_up: Vec<RawTick>) {
        if self.source == Some(from) && matches!(self.stage, Stage::Receiving) {
            self.stage = Stage::Received(state, lead_up);
        }
    }

    pub fn received(&self) -> Option<(&HeldState, &[RawTick])> {
        if let Stage::Received(state, lead_up) = &self.stage {
            Some((state, lead_up))
        } else {
            None
        }
    }
}
