//! What follows once checksums differ: the fields are named, and the minority is repaired or dropped.
//!
//! A peer that finds itself outvoted makes an [`Appeal`](appeal::Appeal) to one on the winning side.
//! That [`Witness`](witness::Witness) sends its state of the first bad tick from its
//! [`Archive`](archive::Archive). The one transfer serves twice: the minority compares the two states
//! and tells everybody the fields, and then restores the right one and runs the ticks since then
//! again. So the healthy peers do no work on their game's thread, and no stream is touched.
//!
//! A tie has no winning side, and is settled by a [`Tiebreak`](tiebreak::Tiebreak).

mod appeal;
mod archive;
mod audit;
mod cases;
mod diagnosis;
mod examination;
mod report;
mod tiebreak;
mod witness;

use std::time::Duration;

pub(crate) use archive::{Exhibit, warm_buffer};
pub(crate) use audit::{Audit, Output, Task};
pub use diagnosis::Diagnosis;
use diagnosis::Findings;
pub(crate) use examination::{Examination, Examined};
pub use report::{DesyncReport, ReportedInput};
use serde::{Deserialize, Serialize};

use crate::game::RawTick;
use crate::ids::{PeerId, Round, SeatSet, TickNumber};
use crate::transfer::pieces::Piece;
use crate::verify::{Footing, Judges, Recovery};

#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub own_id: PeerId,
    pub round: Round,
    /// The tick of the state that is loaded: 0, or a save's.
    pub first: TickNumber,
    pub tick_rate: u32,
    pub check_every: u32,
    pub recovery: Recovery,
    pub referee: Option<PeerId>,
    pub trusts_host: bool,
    pub memory: usize,
    pub silence_timeout: Duration,
    pub repair_timeout: Duration,
}

impl Terms {
    fn judges(&self, host: PeerId) -> Judges {
        Judges {
            referee: self.referee,
            host,
            trusts_host: self.trusts_host,
            is_enforced: self.recovery != Recovery::Stop,
            reruns_ties: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
enum Message {
    Request(Request),
    /// The pieces of the state follow.
    Evidence(Evidence),
    State(Piece),
    Findings(Findings),
    Rerun(tiebreak::Offer),
}

/// Asks for the first state that both hold. If there is none, the state of `fallback` or a later one.
#[derive(Serialize, Deserialize)]
struct Request {
    held: Vec<TickNumber>,
    fallback: TickNumber,
}

/// What goes with a state.
#[derive(Clone, Serialize, Deserialize)]
struct Evidence {
    footing: Footing,
    played: SeatSet,
    /// What the witness ran up to it.
    inputs: Vec<RawTick>,
}
