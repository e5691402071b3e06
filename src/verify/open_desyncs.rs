//! The sides that have lost by the last count, what the game has been told of them, and what is to
//! become of them.

use std::collections::{BTreeMap, VecDeque};

use super::diagnosis::{Diagnosis, DiffSummary};
use super::tiebreak::Dispute;
use super::{DesyncReport, MonitorConfig, Recovery};
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::planted::{self, Bug};
use crate::time::Moment;
use crate::verify::{Authority, DesyncCause, Split};

/// A peer is repaired so many times in a row, and then dropped. So many ties are run again.
const REPAIRS: u32 = 3;
/// After this many seconds of game time with no desync, its count starts afresh.
const RESET_SECONDS: u32 = 300;
const REMEMBERED_DIAGNOSES: usize = 64;

/// Counts desyncs that follow each other with too little peace between.
#[derive(Clone, Copy, Default)]
pub struct Streak(Option<(u32, TickNumber)>);

impl Streak {
    fn before(self, tick: TickNumber, tick_rate: u32) -> u32 {
        let recent = self.0.filter(|&(_, last)| tick <= last + RESET_SECONDS * tick_rate);
        recent.map_or(0, |(count, _)| count.min(REPAIRS))
    }

    pub fn add(&mut self, tick: TickNumber, tick_rate: u32) {
        self.0 = Some((self.before(tick, tick_rate) + 1, tick));
    }

    /// Whether a desync on this tick is one too many.
    pub fn is_spent(self, tick: TickNumber, tick_rate: u32) -> bool {
        self.before(tick, tick_rate) == REPAIRS
    }

    pub fn last(self) -> Option<TickNumber> {
        self.0.map(|(_, tick)| tick)
    }
}

struct OpenDesync {
    split: Split,
    /// Those of the minority who are to be repaired, and those who are to be dropped.
    to_repair: PeerSet,
    to_drop: PeerSet,
    is_diagnosed: bool,
    /// There is none once all has been done.
    deadline: Option<Moment>,
}

pub enum Action {
    Diagnosed(Diagnosis),
    Drop(PeerSet, Authority),
    Stop,
}

pub struct OpenDesyncs {
    config: MonitorConfig,
    open: Vec<OpenDesync>,
    /// The last of each peer. They may come before we have counted the votes ourselves.
    summaries: BTreeMap<PeerId, (DiffSummary, Option<DesyncReport>)>,
    /// Those whose summaries are believed: one each for every difference that we have seen
    /// ourselves.
    may_report: PeerSet,
    told: VecDeque<Split>,
    repairs: BTreeMap<PeerId, Streak>,
    actions: VecDeque<Action>,
}

/// A side stays the same while its members are repaired or go, one by one.
fn is_same(a: &Split, b: &Split) -> bool {
    let is_undecided = |split: &Split| split.authority == Authority::Undecided;
    a.tick == b.tick && !(a.minority & b.minority).is_empty() && is_undecided(a) == is_undecided(b)
}

impl OpenDesyncs {
    pub fn new(config: MonitorConfig) -> Self {
        let (open, summaries, told, repairs, actions) = Default::default();
        Self { config, open, summaries, may_report: PeerSet::EMPTY, told, repairs, actions }
    }

    /// The first tick of a desync that the game has yet to be told about.
    pub fn first_untold(&self) -> Option<TickNumber> {
        self.open.iter().filter(|desync| !desync.is_diagnosed).map(|desync| desync.split.tick).min()
    }

    pub fn on_desync(&mut self, players: PeerSet) {
        self.may_report = players;
    }

    pub fn on_repaired(&mut self, peer: PeerId, since: TickNumber) {
        self.repairs.entry(peer).or_default().add(since, self.config.tick_rate);
    }

    /// A peer that comes back starts with a clean record.
    pub fn on_admission(&mut self, peer: PeerId) {
        self.repairs.remove(&peer);
    }

    fn repairs_before(&self, peer: PeerId, tick: TickNumber) -> u32 {
        self.repairs.get(&peer).map_or(0, |streak| streak.before(tick, self.config.tick_rate))
    }

    pub fn is_on_last_repair(&self, peer: PeerId, tick: TickNumber) -> bool {
        self.repairs_before(peer, tick) + 1 == REPAIRS
    }

    /// A rerun has shown this side to have been wrong, and has put it right.
    pub fn on_rerun(&mut self, now: Moment, split: Split, present: PeerSet) {
        if (split.minority & present).is_empty() || self.has_told(&split) {
            return self.tell(split, None);
        }
        let is_dropped = self.config.recovery == Recovery::Drop && !split.majority.is_empty();
        let to_drop = if is_dropped { split.minority } else { PeerSet::EMPTY };
        self.may_report = self.may_report | split.minority;
        self.open.push(OpenDesync::new(now, split, PeerSet::EMPTY, to_drop, &self.config));
    }

    /// The other side of a dispute has gone, and its state cannot be compared with ours.
    pub fn on_unsettled(&mut self, dispute: &Dispute) {
        self.open.clear();
        let own_id = self.config.own_id;
        let Some(ours) = dispute.sides.iter().find(|side| side.peers.contains(own_id)) else {
            return;
        };
        for theirs in dispute.sides.iter().filter(|side| side.peers != ours.peers) {
            let split = Split {
                tick: dispute.tick,
                cause: DesyncCause::between(ours.check, theirs.check),
                minority: theirs.peers,
                majority: ours.peers,
                authority: Authority::Undecided,
            };
            self.tell(split, None);
        }
    }

    /// Takes a new count. If that makes it our turn to ask for a state, returns the split and
    /// whether we are to be repaired.
    pub fn on_count(
        &mut self,
        now: Moment,
        splits: &[Split],
        present: PeerSet,
    ) -> Option<(Split, bool)> {
        let (own_id, mut repair) = (self.config.own_id, None);
        let mut old = std::mem::take(&mut self.open);
        // These come from no count.
        let is_open_rerun = |desync: &mut OpenDesync| {
            desync.split.authority == Authority::Rerun && desync.deadline.is_some()
        };
        self.open.extend(old.extract_if(.., is_open_rerun));
        for &split in splits {
            let is_enforced = self.config.rules(own_id).enforces(&split);
            let losers = if is_enforced { split.minority } else { PeerSet::EMPTY };
            let is_repaired = |&peer: &PeerId| {
                self.config.recovery == Recovery::Repair
                    && self.repairs_before(peer, split.tick) < REPAIRS
            };
            let to_repair: PeerSet = losers.iter().filter(is_repaired).collect();
            let mut desync =
                OpenDesync::new(now, split, to_repair, losers - to_repair, &self.config);
            // If none of a side is to be repaired, one speaks for all.
            let speaks_for_all =
                to_repair.is_empty() && split.minority.iter().next() == Some(own_id);
            if let Some(index) = old.iter().position(|old| is_same(&old.split, &split)) {
                let old = old.swap_remove(index);
                (desync.is_diagnosed, desync.deadline) = (old.is_diagnosed, old.deadline);
            } else if to_repair.contains(own_id) || speaks_for_all {
                repair = Some((split, to_repair.contains(own_id)));
            }
            self.open.push(desync);
        }
        old.retain(|desync| !desync.is_diagnosed && (desync.split.minority & present).is_empty());
        for OpenDesync { split, .. } in old {
            let summary = split.minority.iter().find_map(|peer| self.summaries.remove(&peer));
            self.tell(split, summary.filter(|(summary, _)| summary.split.tick == split.tick));
        }
        repair
    }

    pub fn on_summary(&mut self, from: PeerId, summary: DiffSummary, report: Option<DesyncReport>) {
        if summary.split.minority.contains(from) {
            self.summaries.insert(from, (summary, report));
        }
    }

    /// Call when the votes are in. If `is_diffing`, our own summary is worth waiting for, as it
    /// comes with the report.
    pub fn read_summaries(&mut self, is_diffing: bool) {
        let own_id = self.config.own_id;
        let is_ready = |(peer, (summary, _)): &(&PeerId, &(DiffSummary, _))| {
            **peer == own_id || !(is_diffing && summary.split.minority.contains(own_id))
        };
        let ready: PeerSet =
            self.summaries.iter().filter(is_ready).map(|(&peer, _)| peer).collect();
        let ready = ready & (self.may_report | PeerSet::only(own_id));
        for peer in (ready & PeerSet::only(own_id)).iter().chain(ready.without(own_id).iter()) {
            self.may_report.remove(peer);
            let Some((summary, report)) = self.summaries.remove(&peer) else { continue };
            // We may have come in after the tick that it names.
            let desync = self.open.iter_mut().find(|desync| {
                desync.split.minority.contains(peer) && desync.split.tick >= summary.split.tick
            });
            let ours = desync.map(|desync| {
                desync.is_diagnosed = true;
                desync.split
            });
            let is_whole = |ours: &Split| {
                ours.tick == summary.split.tick
                    && ours.minority.len() >= summary.split.minority.len()
            };
            self.tell(ours.filter(is_whole).unwrap_or(summary.split), Some((summary, report)));
        }
    }

    fn has_told(&self, split: &Split) -> bool {
        self.told.iter().any(|told| is_same(told, split))
    }

    fn tell(&mut self, split: Split, summary: Option<(DiffSummary, Option<DesyncReport>)>) {
        if !self.has_told(&split) {
            self.told.truncate(REMEMBERED_DIAGNOSES - 1);
            self.told.push_front(split);
            let (summary, report) = summary.unzip();
            let diagnosis = Diagnosis::new(split, summary, report.flatten());
            self.actions.push_back(Action::Diagnosed(diagnosis));
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.open.iter().filter_map(|desync| desync.deadline).min()
    }

    /// Has every open desync wait its whole time from now on.
    pub fn postpone(&mut self, now: Moment) {
        for desync in self.open.iter_mut().filter(|desync| desync.deadline.is_some()) {
            desync.wait_from(now, &self.config);
        }
    }

    /// Carries out what has been diagnosed or is overdue at `now`.
    pub fn poll(&mut self, now: Moment) {
        for index in 0..self.open.len() {
            let desync = &mut self.open[index];
            let is_overdue = desync.deadline.is_some_and(|at| now >= at);
            if desync.deadline.is_none() || !desync.is_diagnosed && !is_overdue {
                continue;
            }
            let (split, was_diagnosed) =
                (desync.split, std::mem::replace(&mut desync.is_diagnosed, true));
            let unrepaired = if is_overdue { desync.to_repair } else { PeerSet::EMPTY };
            let dropped = std::mem::take(&mut desync.to_drop) | unrepaired;
            desync.deadline.take_if(|_| is_overdue || desync.to_repair.is_empty());
            if !was_diagnosed {
                self.tell(split, None);
            }
            let is_tie = split.authority == Authority::Undecided && !planted::is(Bug::TieIsLeft);
            let stops = is_tie || self.config.recovery == Recovery::Stop;
            let action = if stops { Action::Stop } else { Action::Drop(dropped, split.authority) };
            self.actions.push_back(action);
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }
}

impl OpenDesync {
    fn new(
        now: Moment,
        split: Split,
        to_repair: PeerSet,
        to_drop: PeerSet,
        config: &MonitorConfig,
    ) -> Self {
        let mut desync = Self { split, to_repair, to_drop, is_diagnosed: false, deadline: None };
        desync.wait_from(now, config);
        desync
    }

    /// A cheat can put off its drop by withholding its summary, so a drop alone gets little time.
    fn wait_from(&mut self, now: Moment, config: &MonitorConfig) {
        let only_drops = self.to_repair.is_empty();
        let wait = if only_drops { config.silence_timeout * 2 } else { config.repair_timeout };
        self.deadline = Some(now + wait);
    }
}
