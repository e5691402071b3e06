//! What the game is told about a desync.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::DesyncReport;
use crate::codec::inspect::{self, Difference, Dump};
use crate::ids::{PeerId, TickNumber};
use crate::text::printable_within;
use crate::verify::{Authority, DesyncCause, Split};

/// So many fields are told to the other peers. The report has the rest.
pub const MAX_DIFFERENCES: usize = 8;
const MAX_TEXT_BYTES: usize = 1024;

/// Who has desynced, when, and in which fields. Every player gets one for each side that has lost.
///
/// It shows as one line: `tick 4812: peer 3 differs from the other 7: units[412].hp is 30 there,
/// 35 on the others`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The first checked tick that differs.
    pub tick: TickNumber,
    /// What differed on it.
    pub cause: DesyncCause,
    /// The peers that are wrong, and agree with each other.
    pub minority: Vec<PeerId>,
    /// The peers that are right. If that is [undecided](Authority::Undecided), the host's side.
    /// After a [rerun](Authority::Rerun) there may be none.
    pub majority: Vec<PeerId>,
    /// Why they are right.
    pub authority: Authority,
    /// The tick whose states were compared. It is later than `tick` if that state was no longer
    /// [held](crate::Config::desync_memory), and `None` if no two could be brought together.
    pub compared: Option<TickNumber>,
    /// The first fields that differ. `there` is the minority's value, and `here` the majority's.
    pub differences: Vec<Difference>,
    /// Whether more fields differ.
    pub has_more: bool,
    /// Both states, and the commands that led to them. Only the minority, which has compared them,
    /// has this.
    pub report: Option<DesyncReport>,
}

/// What the minority has found, for everybody.
#[derive(Clone, Serialize, Deserialize)]
pub struct DiffSummary {
    pub split: Split,
    compared: Option<TickNumber>,
    /// The path, the majority's value and the minority's.
    differences: Vec<[String; 3]>,
    has_more: bool,
}

impl DiffSummary {
    pub fn none(split: Split) -> Self {
        Self { split, compared: None, differences: Vec::new(), has_more: false }
    }

    pub fn between(
        split: Split,
        compared: TickNumber,
        [minority, majority]: &[Dump; 2],
        limit: usize,
    ) -> Self {
        let Ok((found, has_more)) = inspect::differences(majority, minority, limit) else {
            return Self::none(split);
        };
        let differences = found.into_iter().map(|one| [one.path, one.here, one.there]).collect();
        Self { split, compared: Some(compared), differences, has_more }
    }

    /// Another peer's summary may be of any length.
    pub fn bounded(mut self) -> Self {
        self.differences.truncate(MAX_DIFFERENCES);
        self
    }
}

impl Diagnosis {
    pub(super) fn new(
        split: Split,
        summary: Option<DiffSummary>,
        report: Option<DesyncReport>,
    ) -> Self {
        let DiffSummary { compared, differences, has_more, .. } =
            summary.unwrap_or(DiffSummary::none(split));
        let difference = |texts: [String; 3]| {
            let [path, here, there] = texts.map(|text| printable_within(&text, MAX_TEXT_BYTES));
            Difference { path, here, there, reordered: false }
        };
        Self {
            tick: split.tick,
            cause: split.cause,
            minority: split.minority.iter().collect(),
            majority: split.majority.iter().collect(),
            authority: split.authority,
            compared,
            differences: differences.into_iter().map(difference).collect(),
            has_more,
            report,
        }
    }
}

fn named(peers: &[PeerId]) -> String {
    let ids: Vec<_> = peers.iter().map(ToString::to_string).collect();
    format!("{} {}", if ids.len() == 1 { "peer" } else { "peers" }, ids.join(", "))
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match (self.cause, self.minority.len()) {
            (DesyncCause::Commands, _) => "ran other commands than",
            (_, 1) => "differs from",
            _ => "differ from",
        };
        let (whom, whose) = match (self.authority, self.majority.len()) {
            (Authority::Referee, _) => ("the referee".into(), "the referee".into()),
            (Authority::Host, _) => ("the host".into(), "the host".into()),
            (Authority::Rerun, _) => ("a second run".into(), "the second run".into()),
            (Authority::Majority, count) => (format!("the other {count}"), "the others".into()),
            (Authority::Undecided, _) => (
                format!("{}, and it is undecided who is right", named(&self.majority)),
                named(&self.majority),
            ),
        };
        write!(f, "tick {}: {} {verb} {whom}: ", self.tick, named(&self.minority))?;
        let Some(compared) = self.compared else {
            return write!(f, "the states could not be compared");
        };
        if compared != self.tick {
            write!(f, "by tick {compared}, ")?;
        }
        let Some((first, rest)) = self.differences.split_first() else {
            return f.write_str(
                "no field differs, which points to the order of a HashMap or HashSet, or to state that is in the snapshot and has no field",
            );
        };
        let path = if first.path.is_empty() { "the state" } else { &first.path };
        write!(f, "{path} is {} there, {} on {whose}", first.there, first.here)?;
        match (rest.len(), self.has_more) {
            (0, false) => Ok(()),
            (count, false) => write!(f, " (and {count} more)"),
            (count, true) => write!(f, " (and over {count} more)"),
        }
    }
}
