//! The desyncs that are open, and what is to become of each peer in them.

use std::collections::BTreeMap;

use super::diagnosis::{Diagnosis, Findings};
use super::{DesyncReport, Recovery, Terms};
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::time::Moment;
use crate::verify::{Authority, Split};

/// A peer is repaired so many times in a row, and then dropped.
const REPAIRS: u32 = 3;
/// After this many seconds of game time with no desync, its count starts afresh.
const PROBATION_SECONDS: u32 = 300;

struct Case {
    split: Split,
    /// Those to be repaired, and those to be dropped.
    mending: PeerSet,
    condemned: PeerSet,
    /// Of the first, those who have not been repaired yet.
    waiting: PeerSet,
    answered: PeerSet,
    is_diagnosed: bool,
    deadline: Moment,
}

pub enum Ruling {
    Diagnosed(Diagnosis),
    Drop(PeerSet),
    Stop,
}

pub struct Cases {
    terms: Terms,
    open: Vec<Case>,
    /// The last of each peer. They may come before we have counted the votes ourselves.
    findings: BTreeMap<PeerId, (Findings, Option<DesyncReport>)>,
    /// How often each peer has been outvoted in a row, and on which tick last.
    strikes: BTreeMap<PeerId, (u32, TickNumber)>,
}

impl Cases {
    pub fn new(terms: Terms) -> Self {
        Self { terms, open: Vec::new(), findings: BTreeMap::new(), strikes: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Whether the minority has to be repaired or go.
    pub fn must_yield(&self, split: &Split) -> bool {
        split.authority != Authority::Undecided && self.terms.recovery != Recovery::Stop
    }

    /// Returns those who are to be repaired.
    pub fn open(&mut self, now: Moment, split: Split) -> PeerSet {
        let losers = if self.must_yield(&split) { split.minority } else { PeerSet::EMPTY };
        let is_repaired = self.terms.recovery == Recovery::Repair;
        let mending = losers
            .iter()
            .filter(|&peer| is_repaired && self.strike(peer, split.tick) <= REPAIRS)
            .collect();
        let mut case = Case {
            split,
            mending,
            condemned: losers - mending,
            waiting: mending,
            answered: PeerSet::EMPTY,
            is_diagnosed: false,
            deadline: now,
        };
        case.wait_from(now, &self.terms);
        self.open.push(case);
        mending
    }

    fn strike(&mut self, peer: PeerId, tick: TickNumber) -> u32 {
        let (count, last) = self.strikes.entry(peer).or_default();
        let is_forgiven = tick > *last + PROBATION_SECONDS * self.terms.tick_rate;
        (*count, *last) = (if is_forgiven { 1 } else { count.saturating_add(1) }, tick);
        *count
    }

    /// The first bad tick of a case in which `peer` has not been sent a state yet.
    pub fn may_ask(&self, peer: PeerId) -> Option<TickNumber> {
        self.open
            .iter()
            .find(|case| (case.split.minority - case.answered).contains(peer))
            .map(|case| case.split.tick)
    }

    pub fn on_answered(&mut self, peer: PeerId) {
        self.open.iter_mut().for_each(|case| case.answered.insert(peer));
    }

    pub fn on_findings(&mut self, from: PeerId, findings: Findings, report: Option<DesyncReport>) {
        self.findings.insert(from, (findings, report));
    }

    pub fn first_tick(&self) -> Option<TickNumber> {
        self.open.iter().map(|case| case.split.tick).min()
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.open.iter().map(|case| case.deadline).min()
    }

    /// Has every case wait its whole time from now on.
    pub fn postpone(&mut self, now: Moment) {
        self.open.iter_mut().for_each(|case| case.wait_from(now, &self.terms));
    }

    /// Closes every case with what is known.
    pub fn abandon(&mut self) -> impl Iterator<Item = Diagnosis> {
        self.open
            .drain(..)
            .filter(|case| !case.is_diagnosed)
            .map(|case| Diagnosis::new(case.split, None, None))
    }

    /// `present` are the players, and `outvoted` those whose history is still wrong.
    pub fn poll(
        &mut self,
        now: Moment,
        present: PeerSet,
        outvoted: PeerSet,
        mut rule: impl FnMut(Ruling),
    ) {
        let own_id = self.terms.own_id;
        self.open.retain_mut(|case| {
            let (split, is_overdue) = (case.split, now >= case.deadline);
            // Whoever examines the states itself waits for that, which gives it the report too.
            let sources =
                if case.mending.contains(own_id) { PeerSet::only(own_id) } else { split.minority };
            let is_about = |peer: &PeerId| {
                self.findings.get(peer).is_some_and(|(findings, _)| findings.tick == split.tick)
            };
            let found = sources.iter().find(is_about).and_then(|peer| self.findings.remove(&peer));
            let is_deserted = (split.minority & present).is_empty();
            if !case.is_diagnosed && (found.is_some() || is_deserted || is_overdue) {
                case.is_diagnosed = true;
                let (findings, report) = found.unzip();
                rule(Ruling::Diagnosed(Diagnosis::new(split, findings, report.flatten())));
                rule(if self.terms.recovery == Recovery::Stop {
                    Ruling::Stop
                } else {
                    Ruling::Drop(case.condemned & outvoted)
                });
            }
            // One that is outvoted anew after its repair has a case of its own.
            case.waiting = case.waiting & outvoted;
            if is_overdue {
                rule(Ruling::Drop(case.waiting));
            }
            !case.is_diagnosed || !is_overdue && !case.waiting.is_empty()
        });
    }
}

impl Case {
    /// A cheat can put off its drop by withholding its findings, so those alone get little time.
    fn wait_from(&mut self, now: Moment, terms: &Terms) {
        self.deadline = now
            + if self.mending.is_empty() {
                terms.silence_timeout * 2
            } else {
                terms.repair_timeout
            };
    }
}
