//! The fuzz harness: each seed picks a scenario, and checkers outside the engine judge the logs.

mod check;
mod plan;
#[cfg(test)]
mod planted;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use check::Violation;
use plan::Plan;
use serde::Serialize;

use super::{Status, Workload};

/// What a run of [`fuzz()`] did and found. It serialises to the JSON of the command line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FuzzReport {
    /// How many seeds were played.
    pub runs: u64,
    /// In how many of those the match never began, since a joiner ran out of time on a network that
    /// loses a tenth or more, and said so.
    pub unstarted: u64,
    /// The seeds that broke a promise, in order.
    pub failures: Vec<FuzzFailure>,
    /// How many faults of each kind the scenarios had.
    pub faults: BTreeMap<&'static str, u64>,
}

/// A seed that broke a promise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FuzzFailure {
    /// The seed.
    pub seed: u64,
    /// The promise, and how it was broken.
    pub violation: String,
    /// The simplest scenario found that still breaks it, as a command line.
    pub command: String,
}

impl FuzzReport {
    /// Adds the results of other seeds, such as another thread's.
    pub fn merge(&mut self, other: Self) {
        self.runs += other.runs;
        self.unstarted += other.unstarted;
        self.failures.extend(other.failures);
        self.failures.sort_by_key(|failure| failure.seed);
        other
            .faults
            .into_iter()
            .for_each(|(kind, count)| *self.faults.entry(kind).or_default() += count);
    }
}

/// Plays one short match of `workload` for each seed, which picks its players, NATs, network and
/// faults, and checks these promises:
///
/// - **One history**: peers that remain together ran the same steps.
/// - **One result**: no two peers are told of different agreed ends, and what each is told is true.
/// - **No silent divergence**: each last state is the one that its steps lead to. No desync is reported
///   but a planted one.
/// - **No lost match**: each save loads, and a match goes on while somebody has its state.
/// - **Exactly once**: no command is lost, doubled or overtaken.
/// - **No silent wait**: every long stall is reported, and every session comes to an end.
/// - **Progress**: while a majority suffers only passing trouble, all of it finishes.
/// - **Comeback**: once the network has healed, whoever was cut off or restarted gets back in.
///
/// A game that is not deterministic, or that panics, fails here too.
///
/// ```
/// let report = quickmarch::sim::fuzz(0..5, &quickmarch::sim::Noise::default());
/// assert_eq!((report.runs, report.failures), (5, vec![]));
/// ```
pub fn fuzz(seeds: Range<u64>, workload: &impl Workload) -> FuzzReport {
    let mut report = FuzzReport::default();
    let can_burst = workload.clone().filler(1).is_some();
    for plan in seeds.map(|seed| Plan::new(seed, can_burst)) {
        report.runs += 1;
        plan.faults.iter().for_each(|fault| *report.faults.entry(fault.name()).or_default() += 1);
        let verdict = judge(&plan, workload);
        report.unstarted += u64::from(matches!(verdict, Ok(Played::No)));
        if let Err(violation) = verdict {
            let (plan, Violation { promise, detail }) = shrink(plan, violation, workload);
            report.failures.push(FuzzFailure {
                seed: plan.seed,
                violation: format!("{promise}: {detail}"),
                command: plan.to_string(),
            });
        }
    }
    report
}

enum Played {
    Yes,
    No,
}

fn judge(plan: &Plan, workload: &impl Workload) -> Result<Played, Violation> {
    let logs = catch_unwind(AssertUnwindSafe(|| {
        plan.scenario().logs(workload.clone()).expect("every plan makes sense")
    }));
    let logs = logs.map_err(|panic| {
        let words = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Violation { promise: "no panic", detail: words.unwrap_or_default().into() }
    })?;
    let has_given_up = logs.iter().any(|log| log.status == Status::Left);
    if plan.is_very_lossy() && has_given_up && logs.iter().all(|log| log.started.is_none()) {
        return Ok(Played::No);
    }
    check::all(&logs, plan, workload).map(|()| Played::Yes)
}

fn shrink(mut plan: Plan, mut violation: Violation, workload: &impl Workload) -> (Plan, Violation) {
    let still_fails = |plan: Plan, promise| {
        judge(&plan, workload)
            .err()
            .filter(|found| found.promise == promise)
            .map(|found| (plan, found))
    };
    while let Some(smaller) =
        plan.simpler().into_iter().find_map(|plan| still_fails(plan, violation.promise))
    {
        (plan, violation) = smaller;
    }
    (plan, violation)
}
