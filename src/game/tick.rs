//! The input of one simulation step.

use std::cell::{Cell, RefCell};
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{PaceRequest, RawTick};
use crate::codec::{self, CodecError, Payload};
use crate::ids::{PeerId, SeatId, TickNumber, TurnNumber};

/// All that happens on one tick, identical on every peer but for its [`mode`](Self::mode) and its
/// [`turn`](Self::turn).
#[derive(Clone, Debug)]
pub struct Tick<C> {
    pub(crate) number: TickNumber,
    pub(crate) turn: TurnNumber,
    pub(crate) mode: TickMode,
    pub(crate) commands: Vec<Issued<C>>,
    pub(crate) changes: Vec<Change>,
    pub(crate) finished: Cell<bool>,
    pub(crate) outcome: RefCell<Result<Payload, CodecError>>,
    pub(crate) ejected: RefCell<Vec<SeatId>>,
}

/// A command with the turns in which it was issued and runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Issued<C> {
    /// The seat that gave it. The engine has checked that the sender holds this seat.
    pub seat: SeatId,
    /// The command.
    pub command: C,
    /// The turn in which its sender issued it.
    pub issue_turn: TurnNumber,
    /// The turn in which it runs.
    pub run_turn: TurnNumber,
}

/// Why a tick is being run. It differs between peers, so only sound and effects may depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TickMode {
    /// The tick is on time, and the player will see it.
    Live,
    /// Ticks run as fast as they can: this peer is behind, or runs them a second time after a repair,
    /// or a replay is seeking.
    CatchingUp,
    /// The tick comes from a [`Replay`](crate::Replay), and the viewer will see it.
    Replayed,
    /// The tick is a [guess](crate::Prediction), on a copy of the state. It will be run many times.
    Predicted,
}

/// A change in who holds a seat, or in the match's clock. It applies before the commands of its tick.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Change {
    /// The seat has lost its holder.
    #[non_exhaustive]
    Dropped {
        /// The seat. Nobody holds it until a peer [takes it over](crate::Session::take_over).
        seat: SeatId,
        /// Why.
        reason: DropReason,
    },
    /// Another peer holds the seat from now on.
    #[non_exhaustive]
    HandedOver {
        /// The seat.
        seat: SeatId,
        /// Its new holder.
        to: PeerId,
    },
    /// The peer that was dropped from this seat is back, and holds it again, also if an AI had it.
    #[non_exhaustive]
    Rejoined {
        /// The seat.
        seat: SeatId,
        /// The peer.
        peer: PeerId,
    },
    /// A request was granted after the last tick. So a pause shows here, with its end, on the first
    /// tick that follows it.
    #[non_exhaustive]
    Pace {
        /// Who asked.
        by: PeerId,
        /// What for.
        request: PaceRequest,
    },
    /// A new player has [dropped in](crate::Config::drop_in), and holds this seat from now on.
    #[non_exhaustive]
    Joined {
        /// The seat, which was open or an AI's.
        seat: SeatId,
        /// The player.
        peer: PeerId,
    },
}

/// Why a peer is no longer a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DropReason {
    /// It left of its own accord.
    Left,
    /// Nothing was heard from it for too long.
    Silent,
    /// Its network was fine, and its game ran no tick for too long.
    Unresponsive,
    /// Its ticket was used to rejoin, or in the lobby its identity to join, so the process that had it is taken for dead.
    Restarted,
    /// The host removed it.
    Kicked,
    /// It had not finished loading by the deadline.
    LoadTimeout,
    /// It sent something that the protocol does not allow.
    ProtocolViolation,
    /// The game's rules [ejected](Tick::eject) it.
    Ejected,
    /// Its state differed from the others', and the game has such peers dropped, or it could not be repaired.
    Desynced,
}

impl DropReason {
    /// Whether the peer may not come back to this match.
    pub(crate) fn is_final(self) -> bool {
        matches!(self, Self::Kicked | Self::Ejected)
    }

    /// Whether the peer did not mean to go, and tries to come back by itself.
    pub(crate) fn is_involuntary(self) -> bool {
        matches!(self, Self::Silent | Self::Unresponsive)
    }
}

impl fmt::Display for DropReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Left => "left",
            Self::Silent => "stopped answering",
            Self::Unresponsive => "stopped running the game",
            Self::Restarted => "was restarted",
            Self::Kicked => "was kicked",
            Self::LoadTimeout => "did not finish loading in time",
            Self::ProtocolViolation => "broke the protocol",
            Self::Ejected => "was ejected by the game",
            Self::Desynced => "has desynced",
        })
    }
}

impl<C: DeserializeOwned> Tick<C> {
    /// Becomes `raw`. Commands that do not decode are skipped, and each seat that gave any is shown
    /// to `on_bad`.
    pub(crate) fn fill(&mut self, raw: &RawTick, mode: TickMode, mut on_bad: impl FnMut(SeatId)) {
        (self.number, self.turn, self.mode) = (raw.number, raw.turn, mode);
        self.finished.set(false);
        *self.outcome.get_mut() = Ok(Payload::default());
        self.ejected.get_mut().clear();
        self.changes.clone_from(&raw.changes);
        self.commands.clear();
        let mut last_bad = None;
        for encoded in &raw.commands {
            let (seat, issue_turn) = (encoded.seat, encoded.issue_turn);
            match codec::decode(&encoded.bytes) {
                Ok(command) => {
                    self.commands.push(Issued { seat, command, issue_turn, run_turn: raw.turn })
                }
                Err(_) if last_bad.replace(seat) == Some(seat) => {}
                Err(_) => on_bad(seat),
            }
        }
    }
}

impl<C> Tick<C> {
    /// A live tick in turn 0 with these commands, for a test of a game's rules.
    pub fn new(number: TickNumber, commands: impl IntoIterator<Item = (SeatId, C)>) -> Self {
        let turn = TurnNumber(0);
        let issue = |(seat, command)| Issued { seat, command, issue_turn: turn, run_turn: turn };
        Self {
            number,
            turn,
            mode: TickMode::Live,
            commands: commands.into_iter().map(issue).collect(),
            changes: Vec::new(),
            finished: Cell::new(false),
            outcome: RefCell::new(Ok(Payload::default())),
            ejected: RefCell::default(),
        }
    }

    /// The number of this tick. The first is 1.
    pub fn number(&self) -> TickNumber {
        self.number
    }

    /// The turn that this tick is in. Rules must not depend on it: a spectator learns it only on
    /// ticks that have commands.
    pub fn turn(&self) -> TurnNumber {
        self.turn
    }

    /// Why the tick is being run.
    pub fn mode(&self) -> TickMode {
        self.mode
    }

    /// The commands in their agreed order. Which seat goes first rotates from tick to tick.
    pub fn commands(&self) -> impl ExactSizeIterator<Item = (SeatId, &C)> {
        self.commands.iter().map(|issued| (issued.seat, &issued.command))
    }

    /// The same commands, with their turns.
    pub fn issued(&self) -> &[Issued<C>] {
        &self.commands
    }

    /// What changes on this tick.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Makes this the last tick. The peers compare their final checksums and return to the lobby.
    pub fn finish(&self) {
        self.finished.set(true);
    }

    /// As [`finish`](Self::finish), and states how the match came out, in a type of the game's own.
    /// The players [sign](crate::SignedResult) that. One that takes more than
    /// [`MAX_PAYLOAD_BYTES`](crate::limits::MAX_PAYLOAD_BYTES) fails the tick, as an error of the game's.
    pub fn finish_with(&self, outcome: &impl Serialize) {
        self.finish();
        *self.outcome.borrow_mut() = Payload::new(outcome);
    }

    /// What [`finish_with`](Self::finish_with) was given on this tick. It is empty if that was not called.
    pub fn outcome(&self) -> Result<Payload, CodecError> {
        self.outcome.borrow().clone()
    }

    /// Takes a seat from its holder as of the next tick, as for cheating. A peer whose last seat it
    /// was is out of the session for good, unless it is the referee.
    pub fn eject(&self, seat: SeatId) {
        self.ejected.borrow_mut().push(seat);
    }

    /// The seats that have been [ejected](Self::eject) on this tick.
    pub fn ejected(&self) -> Vec<SeatId> {
        self.ejected.borrow().clone()
    }

    /// Whether [`finish`](Self::finish) was called.
    pub fn is_finished(&self) -> bool {
        self.finished.get()
    }
}
