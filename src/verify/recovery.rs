//! The game's choice of what follows a desync.

use serde::{Deserialize, Serialize};

/// What becomes of a match once a desync has been [diagnosed](crate::Diagnosis).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Recovery {
    /// The minority gets the right state, and plays on. One that keeps diverging is dropped.
    #[default]
    Repair,
    /// The minority is dropped.
    Drop,
    /// The match ends, also if it is undecided who is right.
    Stop,
}
