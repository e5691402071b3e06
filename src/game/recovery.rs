//! The game's choice of what follows a desync.

use serde::{Deserialize, Serialize};

/// What becomes of a match once a desync has been [diagnosed](crate::Diagnosis).
///
/// Unless it is to stop, a tie is first settled by running the ticks again, which shows who the minority is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Recovery {
    /// The minority gets the right state, and plays on. One that keeps diverging is dropped.
    #[default]
    Repair,
    /// The minority is dropped.
    Drop,
    /// The match ends [void](crate::MatchResult::Void), whoever is right.
    Stop,
}
