//! Settles a desync by running the ticks again, with nobody trusted.
//!
//! Every player in the dispute offers the agreed states that it holds. All restore the latest that
//! they have in common, and run the agreed commands from there. A flipped bit does not flip twice,
//! and an arena's free list is rebuilt alike everywhere, so the second runs agree. Whoever's first
//! run differs from the second was wrong. If the second runs differ too, the rules are not
//! deterministic.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cache::HeldState;
use super::open_desyncs::Streak;
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::time::Moment;
use crate::verify::{Authority, Check, DesyncCause, Epoch, Side, Split};

/// So many of the latest agreed states are offered.
pub const MAX_OFFERED: usize = 64;

/// The sender will run `tick` again, from one of the states that it `held`. With none, it refuses.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub tick: TickNumber,
    pub held: Vec<TickNumber>,
}

/// What each player had on the first tick that differs.
#[derive(Clone)]
pub struct Dispute {
    pub tick: TickNumber,
    pub sides: Vec<Side>,
    /// Our side needs no proof from the second run, as when a count has shown it to be right.
    pub is_won: bool,
}

impl Dispute {
    pub fn players(&self) -> PeerSet {
        self.sides.iter().fold(PeerSet::EMPTY, |all, side| all | side.peers)
    }

    /// The sides that were wrong, now that all who are `present` have had `second` in their second
    /// runs. It is `None` if that proves nothing, as only one side has run again, has repeated
    /// itself and is no majority.
    pub fn losers(&self, second: Option<Check>, present: PeerSet) -> Option<Vec<Split>> {
        let is_present = |side: &&Side| !(side.peers & present).is_empty();
        let right = self.sides.iter().find(|side| side.check == second);
        let is_proven = self.is_won
            || self.sides.iter().filter(is_present).count() > 1
            || right.is_some_and(|side| {
                !is_present(&side) || 2 * side.peers.len() > self.players().len()
            });
        let split = |side: &Side| Split {
            tick: self.tick,
            cause: DesyncCause::between(side.check, second),
            minority: side.peers,
            majority: right.map_or(PeerSet::EMPTY, |side| side.peers),
            authority: Authority::Rerun,
        };
        is_proven
            .then(|| self.sides.iter().filter(|side| side.check != second).map(split).collect())
    }
}

/// The second run, from the restore until all have agreed with it.
pub struct SecondRun {
    pub dispute: Dispute,
    pub from: TickNumber,
    /// Our first state that may be wrong, for the diagnosis.
    pub first_run: Option<HeldState>,
    /// Our check on the disputed tick, once that has run again.
    pub check: Option<Check>,
    pub until: Moment,
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    Offered {
        dispute: Dispute,
        held: Vec<HeldState>,
        until: Moment,
    },
    Restoring(Dispute, HeldState),
    Comparing(SecondRun),
}

#[derive(Default)]
pub struct Tiebreak {
    stage: Stage,
    /// Each with the sender's epoch at the time, which shows whether it has run again since.
    offers: BTreeMap<PeerId, (Offer, Epoch)>,
    reruns: Streak,
}

impl Tiebreak {
    pub fn on_offer(&mut self, from: PeerId, offer: Offer, epoch: Epoch) {
        self.offers.insert(from, (offer, epoch));
    }

    /// A newcomer's state comes from a snapshot, which is a new reason for a rerun.
    pub fn on_admission(&mut self) {
        self.reruns = Streak::default();
    }

    fn offers_for(&self, tick: TickNumber) -> impl Iterator<Item = (PeerId, &Offer, Epoch)> {
        let all = self.offers.iter().map(|(&peer, (offer, epoch))| (peer, offer, *epoch));
        all.filter(move |(_, offer, _)| offer.tick == tick)
    }

    pub fn is_asked_for(&self, tick: TickNumber) -> bool {
        self.offers_for(tick).next().is_some()
    }

    /// Whether running again could still settle a desync on `tick`.
    pub fn is_worth_trying(&self, tick: TickNumber, tick_rate: u32) -> bool {
        !self.reruns.is_spent(tick, tick_rate) && self.reruns.last() < Some(tick)
    }

    /// Returns the offer for the other players. With nothing `held`, it is a refusal.
    pub fn offer(&mut self, dispute: Dispute, held: Vec<HeldState>, until: Moment) -> Offer {
        let offer = Offer { tick: dispute.tick, held: held.iter().map(HeldState::tick).collect() };
        self.stage = Stage::Offered { dispute, held, until };
        offer
    }

    /// Chooses the state to restore once all have offered. Returns the dispute if one has refused.
    pub fn poll(&mut self, now: Moment, others: PeerSet) -> Option<Dispute> {
        let Stage::Offered { dispute, held, until } = &self.stage else { return None };
        let (dispute, awaited) = (dispute.clone(), dispute.players() & others);
        let offers: Vec<_> =
            self.offers_for(dispute.tick).filter(|&(peer, ..)| awaited.contains(peer)).collect();
        let latest =
            held.last().filter(|_| offers.iter().all(|(_, offer, _)| !offer.held.is_empty()));
        let Some(latest) = latest else {
            self.offers.clear();
            self.stage = Stage::Idle;
            return Some(dispute);
        };
        if offers.len() == awaited.len() as usize || now >= *until {
            let is_common = |state: &&HeldState| {
                offers.iter().all(|(_, offer, _)| offer.held.contains(&state.tick()))
            };
            // Any agreed state will do, unless a restore itself changes how the game goes on.
            let from = held.iter().rfind(is_common).unwrap_or(latest).clone();
            self.stage = Stage::Restoring(dispute, from);
        }
        None
    }

    /// Whether we have offered and not restored yet. No vote is counted meanwhile.
    pub fn is_pending(&self) -> bool {
        matches!(self.stage, Stage::Offered { .. } | Stage::Restoring(..))
    }

    /// The first tick in dispute, while a rerun is under way.
    pub fn tick(&self) -> Option<TickNumber> {
        match &self.stage {
            Stage::Idle => None,
            Stage::Offered { dispute, .. }
            | Stage::Restoring(dispute, _)
            | Stage::Comparing(SecondRun { dispute, .. }) => Some(dispute.tick),
        }
    }

    pub fn to_restore(&self) -> Option<&HeldState> {
        if let Stage::Restoring(_, from) = &self.stage { Some(from) } else { None }
    }

    /// The game has restored that state. Returns the other players who offered, with their epochs.
    pub fn on_restored(
        &mut self,
        now: Moment,
        first_run: Option<HeldState>,
        patience: Duration,
        tick_rate: u32,
    ) -> Vec<(PeerId, Epoch)> {
        let Stage::Restoring(dispute, from) = std::mem::take(&mut self.stage) else {
            return Vec::new();
        };
        let others = self.offers_for(dispute.tick).map(|(peer, _, epoch)| (peer, epoch)).collect();
        self.offers.clear();
        self.reruns.add(dispute.tick, tick_rate);
        let (from, until) = (from.tick(), now + patience);
        self.stage = Stage::Comparing(SecondRun { dispute, from, first_run, check: None, until });
        others
    }

    pub fn second_run(&self) -> Option<&SecondRun> {
        if let Stage::Comparing(run) = &self.stage { Some(run) } else { None }
    }

    pub fn on_check(&mut self, check: Check) {
        if let Stage::Comparing(run) = &mut self.stage
            && run.dispute.tick == check.tick
        {
            run.check = Some(check);
        }
    }

    /// Ends the rerun, whatever has come of it.
    pub fn finish(&mut self) -> Option<SecondRun> {
        if let Stage::Comparing(run) = std::mem::take(&mut self.stage) { Some(run) } else { None }
    }

    pub fn deadline(&self) -> Option<Moment> {
        match &self.stage {
            Stage::Offered { until, .. } | Stage::Comparing(SecondRun { until, .. }) => {
                Some(*until)
            }
            Stage::Idle | Stage::Restoring(..) => None,
        }
    }
}
