//! When the audit turns to a [`Tiebreak`](crate::desync::tiebreak::Tiebreak), and what follows from one.

use std::sync::Arc;

use super::{Audit, Output};
use crate::desync::Message;
use crate::desync::archive::Exhibit;
use crate::desync::diagnosis::Findings;
use crate::desync::examination::Examination;
use crate::desync::tiebreak::{Dispute, MAX_OFFERED};
use crate::game::Checksum;
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::link::Lane;
use crate::planted::{self, Bug};
use crate::post::{Post, Topic};
use crate::time::Moment;
use crate::verify::{Authority, Departure, Recovery, Rewrite, Side, Split};

impl Audit {
    pub(super) fn reruns_ties(&self) -> bool {
        !self.is_void && self.terms.recovery != Recovery::Stop && !planted::is(Bug::TieIsLeft)
    }

    /// Offers a rerun if the last count calls for one. Returns whether that is all that follows from
    /// the count for now.
    pub(super) fn try_rerun(&mut self, post: &mut Post) -> bool {
        let Some(&Split { tick, authority, .. }) = self.splits.first() else { return false };
        let is_tie = authority == Authority::Undecided && self.reruns_ties();
        // Repairs do not help if a restore is the cause, as only the repaired peer restores.
        let is_last_hope = self.is_outvoted()
            && self.appeal.is_none()
            && self.cases.is_on_last_repair(self.terms.own_id, tick)
            && self.tiebreak.is_worth_trying(tick, self.terms.tick_rate);
        let is_asked = self.reruns_ties() && self.tiebreak.is_asked_for(tick);
        if !is_tie && (self.refused_rerun == Some(tick) || !is_last_hope && !is_asked) {
            return false;
        }
        let (sides, is_won) = (self.verifier.sides(), !is_tie && !self.is_outvoted());
        let dispute = Dispute { tick, sides, is_won };
        // One who took its state from a side has no run of its own, and is repaired afterwards if need be.
        if !dispute.players().contains(self.terms.own_id) {
            return is_tie;
        }
        self.offer_rerun(dispute, post);
        true
    }

    fn offer_rerun(&mut self, dispute: Dispute, post: &mut Post) {
        let mut held: Vec<_> = self.archive.agreed_before(dispute.tick).cloned().collect();
        held.retain(|state| state.tick() >= self.archive.rerunnable_from());
        held.drain(..held.len().saturating_sub(MAX_OFFERED));
        if !self.tiebreak.is_worth_trying(dispute.tick, self.terms.tick_rate) {
            held.clear();
        }
        self.appeal = None;
        let others = dispute.players() & self.verifier.peers();
        let offer =
            self.tiebreak.offer(dispute, held, post.now + self.terms.silence_timeout * 3 / 2);
        post.send_all(
            others,
            Lane::Prompt,
            Topic::Inquest(self.terms.round),
            &Message::Rerun(offer),
        );
    }

    pub(super) fn poll_rerun(&mut self, host: PeerId, post: &mut Post) {
        self.face_departed_opponents(host, post);
        if let Some(refused) = self.tiebreak.poll(post.now, self.verifier.peers()) {
            self.on_refusal(&refused, post.now);
        }
        let Some(run) = self.tiebreak.second_run() else { return };
        let (tick, until) = (run.dispute.tick, run.until);
        let compared = run.first_run.as_ref().map_or(tick, Exhibit::tick);
        let has_run = self.verifier.ran() >= compared || self.verifier.has_stopped();
        let unsettled = self.verifier.peers() - self.verifier.agreeing_on(tick);
        if has_run && unsettled.is_empty() {
            self.settle_rerun(post.now);
        } else if post.now >= until {
            self.tiebreak.finish();
            self.output.extend(unsettled.iter().map(Output::Drop));
        }
    }

    fn on_refusal(&mut self, dispute: &Dispute, now: Moment) {
        self.refused_rerun = Some(dispute.tick);
        let has_opponents = !(dispute.players() & self.verifier.opponents()).is_empty();
        let is_decided = self.splits.iter().any(|split| split.authority != Authority::Undecided);
        if has_opponents && is_decided {
            return self.open_cases(now);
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
    fn face_departed_opponents(&mut self, host: PeerId, post: &mut Post) {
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
        let present = self.verifier.peers() | PeerSet::only(self.terms.own_id);
        let has_authority = self.terms.referee.is_some_and(|referee| present.contains(referee))
            || self.terms.trusts_host && present.contains(host);
        // A vote that was cast stands, though the voter has gone.
        let differs_by = departed.iter().map(Departure::differs_by).min();
        let allies = self.departed_allies.iter().filter(|&(_, &before)| Some(before) > differs_by);
        let ours = present | allies.map(|(&peer, _)| peer).collect();
        let is_right =
            !self.is_outvoted() && (has_authority || ours.len() as usize > departed.len());
        let has_state = self.appeal.as_ref().is_some_and(|appeal| appeal.received().is_some());
        if is_right || has_state || self.tiebreak.tick().is_some() {
            return;
        }
        let tick = differs_by.unwrap_or(since);
        let mut sides = vec![Side { peers: ours, check: self.verifier.check_on(tick) }];
        for opponent in departed.iter().filter(|opponent| opponent.differs_by() == tick) {
            Side::add(&mut sides, opponent.peer, opponent.check().flatten());
        }
        let dispute = Dispute { tick, sides, is_won: false };
        if departed.iter().all(|opponent| opponent.check().is_some()) && self.reruns_ties() {
            self.offer_rerun(dispute, post);
        } else if !self.has_quorum && self.reruns_ties() {
            // Nothing shows who was wrong, and a second run puts us right if it was us.
            let sides = vec![Side { peers: ours, check: self.verifier.check_on(since) }];
            self.offer_rerun(Dispute { tick: since, sides, is_won: false }, post);
        } else {
            self.make_void(since);
            self.stop_undiagnosed(&dispute);
        }
    }

    /// The game has restored the state to run again from. Returns its tick, and the first in dispute.
    pub(super) fn begin_rerun(
        &mut self,
        now: Moment,
        from: Exhibit,
        checksum: Checksum,
    ) -> Option<(TickNumber, TickNumber)> {
        if checksum != from.footing.check.state {
            self.tiebreak.finish();
            self.output.push_back(Output::Unrepairable);
            return None;
        }
        let disputed = self.tiebreak.tick()?;
        let first_run = self.archive.since(disputed).next().cloned();
        let (patience, tick_rate) = (self.terms.repair_timeout, self.terms.tick_rate);
        let others = self.tiebreak.on_restored(now, first_run, patience, tick_rate);
        let tick = from.tick();
        self.rewrite(from, Rewrite::Rerun, &others);
        Some((tick, disputed))
    }

    fn settle_rerun(&mut self, now: Moment) {
        let Some(mut run) = self.tiebreak.finish() else { return };
        // Our second run is the best that the others can be offered when they are back.
        run.dispute.is_won |= !self.has_quorum;
        let (own_id, since) = (self.terms.own_id, run.dispute.tick);
        let present = self.verifier.peers() | PeerSet::only(own_id);
        self.departed.clear();
        let Some(losers) = run.dispute.losers(run.check, present) else {
            self.make_void(since);
            return self.stop_undiagnosed(&run.dispute);
        };
        for split in losers {
            for peer in (split.minority & present).iter() {
                self.cases.on_repaired(peer, since);
                self.output.push_back(Output::Repaired { peer, since, tick: run.from });
            }
            self.cases.on_rerun(now, split, present);
            if !split.minority.contains(own_id) {
                continue;
            }
            self.own_runs = run.first_run.as_ref().and_then(|first| {
                let second = self.archive.get(first.tick())?;
                Some(Box::new(Examination {
                    split,
                    compared: first.tick(),
                    states: [&first.state, &second.state].map(Arc::clone),
                    inputs: [(); 2].map(|()| self.archive.lead_up(since, first.tick())),
                }))
            });
            self.is_examining = true;
            if self.own_runs.is_none() {
                self.publish(Findings::none(split), None);
            }
        }
    }

    /// No match goes on from `tick`. What is left of it is the last state before that.
    pub(super) fn make_void(&mut self, tick: TickNumber) {
        self.tiebreak.finish();
        if !std::mem::replace(&mut self.is_void, true) {
            let last_agreed = self.archive.agreed_before(tick).last().cloned();
            self.output.extend(last_agreed.map(Output::LastAgreed));
        }
    }

    fn stop_undiagnosed(&mut self, dispute: &Dispute) {
        self.appeal = None;
        self.cases.on_unsettled(dispute);
        self.verifier.forget_defeat();
        self.is_stopping = true;
    }
}
