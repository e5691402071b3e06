//! When the monitor turns to a [`Tiebreak`](crate::verify::tiebreak::Tiebreak), and what follows from one.

use super::{DesyncMonitor, Message, Output};
use crate::log::Repair;
use crate::verify::cache::HeldState;
use crate::verify::diagnosis::DiffSummary;

use crate::game::Checksum;
use crate::ids::{PeerId, TickNumber};
use crate::planted::{self, Bug};
use crate::time::Moment;
use crate::verify::tiebreak::{Dispute, MAX_OFFERED};
use crate::verify::{Authority, Departure, Recovery, Rewrite, Side, Split};

impl DesyncMonitor {
    pub(super) fn reruns_ties(&self) -> bool {
        !self.is_void && self.config.recovery != Recovery::Stop && !planted::is(Bug::TieIsLeft)
    }

    /// Offers a rerun if the last count calls for one. Returns whether that is all that follows from
    /// the count for now.
    pub(super) fn try_rerun(&mut self, now: Moment) -> bool {
        let Some(&Split { tick, authority, .. }) = self.splits.first() else { return false };
        let is_tie = authority == Authority::Undecided && self.reruns_ties();
        // Repairs do not help if a restore is the cause, as only the repaired peer restores.
        let is_last_hope = self.is_outvoted()
            && self.repair.is_none()
            && self.open.is_on_last_repair(self.config.own_id, tick)
            && self.tiebreak.is_worth_trying(tick, self.config.tick_rate);
        let is_asked = self.reruns_ties() && self.tiebreak.is_asked_for(tick);
        if !is_tie && (self.refused_rerun == Some(tick) || !is_last_hope && !is_asked) {
            return false;
        }
        let (sides, is_won) = (self.verifier.sides(), !is_tie && !self.is_outvoted());
        let dispute = Dispute { tick, sides, is_won };
        // One who took its state from a side has no run of its own, and is repaired afterwards if need be.
        if !dispute.players().contains(self.config.own_id) {
            return is_tie;
        }
        self.offer_rerun(dispute, now);
        true
    }

    fn offer_rerun(&mut self, dispute: Dispute, now: Moment) {
        let mut held: Vec<_> = self.cache.agreed_before(dispute.tick).cloned().collect();
        held.retain(|state| state.tick() >= self.rerunnable_from);
        held.drain(..held.len().saturating_sub(MAX_OFFERED));
        if !self.tiebreak.is_worth_trying(dispute.tick, self.config.tick_rate) {
            held.clear();
        }
        self.repair = None;
        let others = dispute.players() & self.verifier.peers();
        let offer = self.tiebreak.offer(dispute, held, now + self.config.silence_timeout * 3 / 2);
        self.output.push_back(Output::Send(others, Message::Rerun(offer)));
    }

    pub(super) fn poll_rerun(&mut self, host: PeerId, now: Moment) {
        self.handle_departed_opponents(host, now);
        if let Some(refused) = self.tiebreak.poll(now, self.verifier.peers()) {
            self.on_refusal(&refused, now);
        }
        let Some(run) = self.tiebreak.second_run() else { return };
        let (tick, until) = (run.dispute.tick, run.until);
        let compared = run.first_run.as_ref().map_or(tick, HeldState::tick);
        let has_run = self.verifier.ran() >= compared || self.verifier.has_stopped();
        let unsettled = self.verifier.peers() - self.verifier.agreeing_on(tick);
        if has_run && unsettled.is_empty() {
            self.settle_rerun(now);
        } else if now >= until {
            self.tiebreak.finish();
            self.output.extend(unsettled.iter().map(Output::Drop));
        }
    }

    fn on_refusal(&mut self, dispute: &Dispute, now: Moment) {
        self.refused_rerun = Some(dispute.tick);
        let has_opponents = !(dispute.players() & self.verifier.opponents()).is_empty();
        let is_decided = self.splits.iter().any(|split| split.authority != Authority::Undecided);
        if has_opponents && is_decided {
            return self.open_desyncs(now);
        }
        if !dispute.is_won && (has_opponents || self.has_quorum) {
            self.make_void(dispute.tick);
            // Otherwise the match stops once the fields have been named.
            if !has_opponents {
                self.stop_undiagnosed(dispute);
            }
        }
        self.verifier.count_again();
    }

    /// Those who differed from us have all gone, and no count has said who was right.
    fn handle_departed_opponents(&mut self, host: PeerId, now: Moment) {
        if self.is_void {
            self.departed.clear();
        }
        if self.departed.is_empty() || !self.verifier.opponents().is_empty() {
            return;
        }
        let departed = std::mem::take(&mut self.departed);
        let Some(since) = departed.iter().map(|opponent| opponent.agreed_before).min() else {
            return;
        };
        let present = self.present();
        let has_authority = self.config.referee.is_some_and(|referee| present.contains(referee))
            || self.config.trusts_host && present.contains(host);
        // A vote that was cast stands, though the voter has gone.
        let differs_by = departed.iter().map(Departure::differs_by).min();
        let agreeing =
            self.departed_agreeing.iter().filter(|&(_, &before)| Some(before) > differs_by);
        let ours = present | agreeing.map(|(&peer, _)| peer).collect();
        let is_right =
            !self.is_outvoted() && (has_authority || ours.len() as usize > departed.len());
        let has_state = self.repair.as_ref().is_some_and(|repair| repair.received().is_some());
        if is_right || has_state || self.tiebreak.tick().is_some() {
            return;
        }
        let tick = differs_by.unwrap_or(since);
        // The state that won lives on in those who were repaired. We will differ from them in turn.
        if self.is_outvoted()
            && self.repair.is_some()
            && !self.verifier.repaired_from(tick).is_empty()
        {
            return;
        }
        let mut sides = vec![Side { peers: ours, check: self.verifier.check_on(tick) }];
        for opponent in departed.iter().filter(|opponent| opponent.differs_by() == tick) {
            Side::add(&mut sides, opponent.peer, opponent.check().flatten());
        }
        let dispute = Dispute { tick, sides, is_won: false };
        if departed.iter().all(|opponent| opponent.check().is_some()) && self.reruns_ties() {
            self.offer_rerun(dispute, now);
        } else if !self.has_quorum && self.reruns_ties() {
            // Nothing shows who was wrong, and a second run puts us right if it was us.
            let sides = vec![Side { peers: ours, check: self.verifier.check_on(since) }];
            self.offer_rerun(Dispute { tick: since, sides, is_won: false }, now);
        } else {
            self.make_void(since);
            self.stop_undiagnosed(&dispute);
        }
    }

    /// The game has restored the state to run again from. Returns its tick, and the first in dispute.
    pub(super) fn begin_rerun(
        &mut self,
        now: Moment,
        from: HeldState,
        checksum: Checksum,
    ) -> Option<(TickNumber, TickNumber)> {
        if checksum != from.checkpoint.check.state {
            self.tiebreak.finish();
            self.output.push_back(Output::Unrepairable);
            return None;
        }
        let disputed = self.tiebreak.tick()?;
        let first_run = self.cache.since(disputed).next().cloned();
        let (patience, tick_rate) = (self.config.repair_timeout, self.config.tick_rate);
        let others = self.tiebreak.on_restored(now, first_run, patience, tick_rate);
        let tick = from.tick();
        self.rewrite(from, Rewrite::Rerun, &others);
        Some((tick, disputed))
    }

    fn settle_rerun(&mut self, now: Moment) {
        let Some(mut run) = self.tiebreak.finish() else { return };
        // Our second run is the best that the others can be offered when they are back.
        run.dispute.is_won |= !self.has_quorum;
        let (own_id, since) = (self.config.own_id, run.dispute.tick);
        let present = self.present();
        self.departed.clear();
        let Some(losers) = run.dispute.losers(run.check, present) else {
            self.make_void(since);
            return self.stop_undiagnosed(&run.dispute);
        };
        for split in losers {
            for peer in (split.minority & present).iter() {
                self.on_repaired(Repair { peer, since, tick: run.from });
            }
            self.open.on_rerun(now, split, present);
            if !split.minority.contains(own_id) {
                continue;
            }
            self.own_runs = run.first_run.as_ref().and_then(|first| {
                Some((split, [first.clone(), self.cache.get(first.tick())?.clone()]))
            });
            self.is_diffing = true;
            if self.own_runs.is_none() {
                self.publish(DiffSummary::none(split), None);
            }
        }
    }

    /// No match goes on from `tick`. What is left of it is the last state before that.
    pub(super) fn make_void(&mut self, tick: TickNumber) {
        self.tiebreak.finish();
        if !std::mem::replace(&mut self.is_void, true) {
            let last_agreed = self.cache.agreed_before(tick).last().cloned();
            self.output.extend(last_agreed.map(Output::LastAgreed));
        }
    }

    fn stop_undiagnosed(&mut self, dispute: &Dispute) {
        self.repair = None;
        self.open.on_unsettled(dispute);
        self.verifier.forget_lost_vote();
        self.is_stopping = true;
    }
}
