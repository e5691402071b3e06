//! The engine's promises, checked from the players' logs alone.
//!
//! A checker makes no exception for a whole run. Where a promise has one, it names the peers and the
//! tick from which it holds. `planted.rs` shows that each checker can fail.

mod history;
mod progress;
mod result;
mod state;

use super::plan::Plan;
use crate::sim::history::History;
use crate::sim::report::miscounts;
use crate::sim::{Log, Workload};

/// A broken promise: which, and how.
pub struct Violation {
    pub promise: &'static str,
    pub detail: String,
}

type Checked = Result<(), Violation>;

fn require(holds: bool, promise: &'static str, detail: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(Violation { promise, detail: detail() }) }
}

/// One slot of a match that has been played.
struct Peer<'a> {
    slot: usize,
    log: &'a Log,
    /// One for each segment, so the last leads to the state that it ended in.
    histories: Vec<History<'a>>,
}

impl Peer<'_> {
    fn is_referee(&self) -> bool {
        let referee = self.log.setup.as_ref().and_then(|setup| setup.lobby().referee());
        referee.is_some() && referee == self.log.own_id()
    }

    fn is_authority(&self, plan: &Plan) -> bool {
        self.is_referee() || plan.trusts_host && self.log.was_host
    }

    fn history(&self) -> &History<'_> {
        self.histories.last().expect("a log always has a present segment")
    }
}

/// `logs` are by slot.
pub fn all(logs: &[Log], plan: &Plan, workload: &impl Workload) -> Checked {
    let peer = |(slot, log)| Peer {
        slot,
        log,
        histories: Log::segments(log).map(|segment| History::of(segment, logs)).collect(),
    };
    let peers: Vec<_> = logs.iter().enumerate().map(peer).collect();
    result::check(&peers, plan)?;
    history::check(&peers, logs)?;
    for (slot, (lost, doubled)) in miscounts(logs).enumerate() {
        require(lost + doubled == 0, "exactly once", || {
            format!("slot {slot} lost {lost} commands and ran {doubled} twice")
        })?;
    }
    state::check(&peers, logs, plan, workload)?;
    progress::check(&peers, plan)
}
