//! A result that a third party can check: the file, and how the players' signatures come together.

mod collector;
mod proven;
mod statement;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use collector::{OwnEnd, SignatureCollector};
pub use proven::{Participant, ProvenResult, ReplayMismatch, ResultError};
use serde::{Deserialize, Serialize};
pub use statement::MatchHash;
use statement::{Concession, End, Start};

use crate::codec::FileError;
use crate::codec::frames::{self, Format};
use crate::identity::{IdentityKey, Signature};
use crate::ids::PeerId;
use crate::limits::MAX_RESULT_BYTES;

const FORMAT: Format = Format { magic: *b"QMRS", version: 1, name: "signed result" };
const CONTENT: u8 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Content {
    start: Start,
    end: End,
    /// Both in the order of their peers.
    confirmations: Vec<(PeerId, Signature)>,
    concessions: Vec<Concession>,
}

/// The end of a match, with the signatures of the peers who confirm it and of those who conceded.
///
/// A player gets one in [`Event::Signed`](crate::Event::Signed), and hands its bytes to a ladder.
/// The ladder needs no network, and nothing of the game:
///
/// ```no_run
/// use quickmarch::{MatchResult, SignedResult};
///
/// let proven = SignedResult::verify(&std::fs::read("match.result")?, &[])?;
/// if proven.result == MatchResult::Agreed {
///     let winner: u8 = proven.outcome.decode()?;
///     println!("seat {winner} has won {}", proven.match_hash);
/// }
/// # Ok::<(), quickmarch::GameError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignedResult(Arc<Content>);

impl SignedResult {
    /// The file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = FORMAT.preamble();
        frames::put_value(CONTENT, &*self.0, &mut bytes);
        bytes
    }

    /// Writes the file, so that a crash or a full disk leaves whatever was there before.
    #[cfg(not(target_family = "wasm"))]
    pub fn write(&self, path: impl AsRef<std::path::Path>) -> std::io::Result<()> {
        use crate::codec::atomic::{Readers, write_file};
        write_file(path.as_ref(), &self.to_bytes(), Readers::AsUsual)
    }

    /// Checks every signature in a file, and says what they prove.
    ///
    /// `referees` are the [keys](Participant::key) of the referees that the caller trusts. If the match
    /// had one of them, its signature alone decides. Any other referee counts for nothing, since
    /// anybody can run one.
    pub fn verify(bytes: &[u8], referees: &[IdentityKey]) -> Result<ProvenResult, ResultError> {
        let mut frames = FORMAT.open(bytes)?;
        if bytes.len() > MAX_RESULT_BYTES {
            return Err(FileError::TooLarge { size: bytes.len(), limit: MAX_RESULT_BYTES }.into());
        }
        let content = frames.expect(CONTENT)?.value()?;
        frames.expect_end()?;
        proven::prove(content, referees)
    }
}
