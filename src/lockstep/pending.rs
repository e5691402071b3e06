//! Our own commands that have been accepted and have not run.

use crate::ids::{CommandId, SeatId, TickNumber, TurnNumber};

/// The receipt for a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Submitted {
    /// Its place among this peer's commands.
    pub id: CommandId,
    /// The turn in which it was issued. It runs two turns later. `None` if it has to wait first:
    /// it is large, it is part of a burst, this player trails, or the match has not begun. A command that
    /// has not reached the others when this player begins to trail is issued again, in a later turn.
    pub issue_turn: Option<TurnNumber>,
}

/// A command of this peer's that has been accepted and has not run yet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pending<C> {
    /// As in its [receipt](Submitted).
    pub id: CommandId,
    /// The seat that it was given for.
    pub seat: SeatId,
    /// The command.
    pub command: C,
    /// The tick on which it runs, unless a pause comes between. `None` while it has not been issued: it
    /// is large, it is part of a burst, or the match is paused or has not begun.
    pub tick: Option<TickNumber>,
}

impl<C> Pending<C> {
    pub(crate) fn try_map<D>(self, convert: impl FnOnce(C) -> Option<D>) -> Option<Pending<D>> {
        let Self { id, seat, command, tick } = self;
        Some(Pending { id, seat, command: convert(command)?, tick })
    }
}
