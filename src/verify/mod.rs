//! Whether all players have the same state, what follows if not, and the match's result.
//!
//! The [`Verifier`] compares checksums and counts who is right. The [`DesyncMonitor`] acts on that:
//!
//! - A peer that is outvoted becomes a [`RepairClient`](repair_client::RepairClient), and asks one on the
//!   winning side for its state of the first bad tick.
//! - There the [`RepairServer`](repair_server::RepairServer) picks that state from the
//!   [`StateCache`](cache::StateCache). It travels as any snapshot does, through `sync`.
//! - The minority compares the two states and tells everybody the fields. Then it restores the right one,
//!   and runs the ticks since then again from its own log. So healthy peers do no work on their game's thread.
//! - A tie has no winning side, and is settled by a [`Tiebreak`](tiebreak::Tiebreak).
//!
//! Once no more ticks run, the [`ResultTracker`] takes the match to its result.

mod cache;
mod diagnosis;
mod diff;
mod monitor;
mod open_desyncs;
mod repair_client;
mod repair_server;
mod report;
mod result;
mod signed;
mod tiebreak;
mod verifier;

pub(crate) use cache::{HeldState, warm_buffer};
pub use diagnosis::Diagnosis;
pub(crate) use diff::{DiffJob, DiffResult};
pub(crate) use monitor::{DesyncMonitor, Message, MonitorConfig, Output, Task};
pub(crate) use repair_server::StateRequest;
pub use report::{DesyncReport, ReportedInput};
pub(crate) use result::{FinalResult, ResultTracker};
pub use result::{MatchEnd, MatchResult};
pub use verifier::{Authority, Desync, DesyncCause};
pub(crate) use verifier::{Check, Checkpoint};
use verifier::{Departure, Epoch, Rewrite, Side, Split, TallyRules, Verifier};

use crate::game::Recovery;
pub use signed::{MatchHash, Participant, ProvenResult, ReplayMismatch, ResultError, SignedResult};
pub(crate) use signed::{OwnEnd, SignatureCollector};
