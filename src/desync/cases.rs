//! The sides that have lost by the last count, what the game has been told of them, and what is to
//! become of them.

use std::collections::{BTreeMap, VecDeque};

use super::diagnosis::{Diagnosis, Findings};
use super::tiebreak::Dispute;
use super::{DesyncReport, Recovery, Terms};
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::planted::{self, Bug};
use crate::time::Moment;
use crate::verify::{Authority, DesyncCause, Split};

/// A peer is repaired so many times in a row, and then dropped. So many ties are run again.
const REPAIRS: u32 = 3;
/// After this many seconds of game time with no desync, its count starts afresh.
const PROBATION_SECONDS: u32 = 300;
const REMEMBERED_DIAGNOSES: usize = 64;

/// Counts desyncs that follow each other with too little peace between.
#[derive(Clone, Copy, Default)]
pub struct Streak(Option<(u32, TickNumber)>);

impl Streak {
    fn before(self, tick: TickNumber, tick_rate: u32) -> u32 {
        let recent = self.0.filter(|&(_, last)| tick <= last + PROBATION_SECONDS * tick_rate);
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

struct Case {
    split: Split,
    /// Those of the minority who are to be repaired, and those who are to be dropped.
    mending: PeerSet,
    condemned: PeerSet,
    is_diagnosed: bool,
    /// There is none once all has been done.
    deadline: Option<Moment>,
}

pub enum Ruling {
    Diagnosed(Diagnosis),
    Drop(PeerSet, Authority),
    Stop,
}

pub struct Cases {
    terms: Terms,
    cases: Vec<Case>,
    /// The last of each peer. They may come before we have counted the votes ourselves.
    findings: BTreeMap<PeerId, (Findings, Option<DesyncReport>)>,
    /// Those whose findings are believed: one each for every difference that we have seen ourselves.
    may_report: PeerSet,
    told: VecDeque<Split>,
    repairs: BTreeMap<PeerId, Streak>,
    rulings: VecDeque<Ruling>,
}

/// A side stays the same while its members are repaired or go, one by one.
fn is_same(a: &Split, b: &Split) -> bool {
    let is_undecided = |split: &Split| split.authority == Authority::Undecided;
    a.tick == b.tick && !(a.minority & b.minority).is_empty() && is_undecided(a) == is_undecided(b)
}

impl Cases {
    pub fn new(terms: Terms) -> Self {
        let (cases, findings, told, repairs, rulings) = Default::default();
        Self { terms, cases, findings, may_report: PeerSet::EMPTY, told, repairs, rulings }
    }

    /// The first tick of a desync that the game has yet to be told about.
    pub fn first_untold(&self) -> Option<TickNumber> {
        self.cases.iter().filter(|case| !case.is_diagnosed).map(|case| case.split.tick).min()
    }

    pub fn on_alarm(&mut self, players: PeerSet) {
        self.may_report = players;
    }

    pub fn on_repaired(&mut self, peer: PeerId, since: TickNumber) {
        self.repairs.entry(peer).or_default().add(since, self.terms.tick_rate);
    }

    /// A peer that comes back starts with a clean record.
    pub fn on_admission(&mut self, peer: PeerId) {
        self.repairs.remove(&peer);
    }

    fn repairs_before(&self, peer: PeerId, tick: TickNumber) -> u32 {
        self.repairs.get(&peer).map_or(0, |streak| streak.before(tick, self.terms.tick_rate))
    }

    pub fn is_on_last_repair(&self, peer: PeerId, tick: TickNumber) -> bool {
        self.repairs_before(peer, tick) + 1 == REPAIRS
    }

    /// A rerun has shown this side to have been wrong, and has put it right.
    pub fn on_rerun(&mut self, now: Moment, split: Split, present: PeerSet) {
        if (split.minority & present).is_empty()
            || self.told.iter().any(|told| is_same(told, &split))
        {
            return self.tell(split, None);
        }
        let is_dropped = self.terms.recovery == Recovery::Drop && !split.majority.is_empty();
        let condemned = if is_dropped { split.minority } else { PeerSet::EMPTY };
        let mut case =
            Case { split, mending: PeerSet::EMPTY, condemned, is_diagnosed: false, deadline: None };
        case.wait_from(now, &self.terms);
        self.may_report = self.may_report | split.minority;
        self.cases.push(case);
    }

    /// The other side of a dispute has gone, and its state cannot be compared with ours.
    pub fn on_unsettled(&mut self, dispute: &Dispute) {
        self.cases.clear();
        let own_id = self.terms.own_id;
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
        let (own_id, mut old, mut appeal) =
            (self.terms.own_id, std::mem::take(&mut self.cases), None);
        // These come from no count.
        let is_open_rerun =
            |case: &mut Case| case.split.authority == Authority::Rerun && case.deadline.is_some();
        self.cases.extend(old.extract_if(.., is_open_rerun));
        for &split in splits {
            let losers = if self.terms.judges(own_id).enforces(&split) {
                split.minority
            } else {
                PeerSet::EMPTY
            };
            let is_repaired = |&peer: &PeerId| {
                self.terms.recovery == Recovery::Repair
                    && self.repairs_before(peer, split.tick) < REPAIRS
            };
            let mending: PeerSet = losers.iter().filter(is_repaired).collect();
            let mut case = Case {
                split,
                mending,
                condemned: losers - mending,
                is_diagnosed: false,
                deadline: None,
            };
            match old
                .iter()
                .position(|old| is_same(&old.split, &split))
                .map(|index| old.swap_remove(index))
            {
                Some(old) => (case.is_diagnosed, case.deadline) = (old.is_diagnosed, old.deadline),
                None => {
                    case.wait_from(now, &self.terms);
                    // If none of a side is to be repaired, one speaks for all.
                    if mending.contains(own_id)
                        || mending.is_empty() && split.minority.iter().next() == Some(own_id)
                    {
                        appeal = Some((split, mending.contains(own_id)));
                    }
                }
            }
            self.cases.push(case);
        }
        for gone in old
            .into_iter()
            .filter(|case| !case.is_diagnosed && (case.split.minority & present).is_empty())
        {
            let findings = gone.split.minority.iter().find_map(|peer| self.findings.remove(&peer));
            self.tell(
                gone.split,
                findings.filter(|(findings, _)| findings.split.tick == gone.split.tick),
            );
        }
        appeal
    }

    pub fn on_findings(&mut self, from: PeerId, findings: Findings, report: Option<DesyncReport>) {
        if findings.split.minority.contains(from) {
            self.findings.insert(from, (findings, report));
        }
    }

    /// Call when the votes are in. If `is_examining`, our own findings are worth waiting for, as they
    /// come with the report.
    pub fn read_findings(&mut self, is_examining: bool) {
        let own_id = self.terms.own_id;
        let is_ripe = |(peer, (findings, _)): &(&PeerId, &(Findings, _))| {
            **peer == own_id || !(is_examining && findings.split.minority.contains(own_id))
        };
        let ripe: PeerSet = self.findings.iter().filter(is_ripe).map(|(&peer, _)| peer).collect();
        let ripe = ripe & (self.may_report | PeerSet::only(own_id));
        for peer in (ripe & PeerSet::only(own_id)).iter().chain(ripe.without(own_id).iter()) {
            self.may_report.remove(peer);
            let Some((findings, report)) = self.findings.remove(&peer) else { continue };
            // We may have come in after the tick that it names.
            let case = self.cases.iter_mut().find(|case| {
                case.split.minority.contains(peer) && case.split.tick >= findings.split.tick
            });
            let ours = case.map(|case| {
                case.is_diagnosed = true;
                case.split
            });
            let is_whole = |ours: &Split| {
                ours.tick == findings.split.tick
                    && ours.minority.len() >= findings.split.minority.len()
            };
            self.tell(ours.filter(is_whole).unwrap_or(findings.split), Some((findings, report)));
        }
    }

    fn tell(&mut self, split: Split, findings: Option<(Findings, Option<DesyncReport>)>) {
        if !self.told.iter().any(|told| is_same(told, &split)) {
            self.told.truncate(REMEMBERED_DIAGNOSES - 1);
            self.told.push_front(split);
            let (findings, report) = findings.unzip();
            self.rulings.push_back(Ruling::Diagnosed(Diagnosis::new(
                split,
                findings,
                report.flatten(),
            )));
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.cases.iter().filter_map(|case| case.deadline).min()
    }

    /// Has every open case wait its whole time from now on.
    pub fn postpone(&mut self, now: Moment) {
        self.cases
            .iter_mut()
            .filter(|case| case.deadline.is_some())
            .for_each(|case| case.wait_from(now, &self.terms));
    }

    /// Carries out what has been diagnosed or is overdue at `now`.
    pub fn poll(&mut self, now: Moment) {
        for index in 0..self.cases.len() {
            let case = &mut self.cases[index];
            let is_overdue = case.deadline.is_some_and(|at| now >= at);
            if case.deadline.is_none() || !case.is_diagnosed && !is_overdue {
                continue;
            }
            let (split, was_diagnosed) =
                (case.split, std::mem::replace(&mut case.is_diagnosed, true));
            let dropped = if is_overdue {
                case.condemned | case.mending
            } else {
                std::mem::take(&mut case.condemned)
            };
            case.deadline.take_if(|_| is_overdue || case.mending.is_empty());
            if !was_diagnosed {
                self.tell(split, None);
            }
            let is_tie = split.authority == Authority::Undecided && !planted::is(Bug::TieIsLeft);
            self.rulings.push_back(if is_tie || self.terms.recovery == Recovery::Stop {
                Ruling::Stop
            } else {
                Ruling::Drop(dropped, split.authority)
            });
        }
    }

    pub fn poll_ruling(&mut self) -> Option<Ruling> {
        self.rulings.pop_front()
    }
}

impl Case {
    /// A cheat can put off its drop by withholding its findings, so those alone get little time.
    fn wait_from(&mut self, now: Moment, terms: &Terms) {
        self.deadline = Some(
            now + if self.mending.is_empty() {
                terms.silence_timeout * 2
            } else {
                terms.repair_timeout
            },
        );
    }
}
