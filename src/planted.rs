//! Bugs that a test can switch on, to show that the checkers catch them.
//!
//! Only this crate's own unit tests have the switch. In any other build [`is`] is `false`, and the
//! compiler removes the code behind it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bug {
    /// A tick runs although another player's stream does not reach it.
    TickRunsEarly,
    /// Each peer runs its own commands first.
    OwnCommandsFirst,
    /// A command that is submitted during a stall is accepted and never issued.
    CommandLostInAStall,
    /// No event says that the match is waiting.
    SilentWait,
    /// A dropped player's stream ends where each survivor holds it.
    CutAtOwnFrontier,
    /// Either half of the voters can decide.
    AnyHalfIsAQuorum,
    /// A side that plays on with no quorum does not know that.
    ForkKeepsTheQuorum,
    /// A side gets the quorum back from a player who has been in a later view.
    TicketForgetsItsView,
    /// A player who rejoins is told that one command too few has run.
    WrongFirstUnrun,
    /// A peer that is cut off never looks for the others.
    IsolatedPeerStaysAway,
    /// The ticks that follow a repair are run again with no commands.
    RerunLosesCommands,
    /// The smaller side of a desync counts as right.
    MinorityWins,
    /// Nothing follows from a tie.
    TieIsLeft,
    /// Checksums are never compared.
    DigestsAreIgnored,
    /// A spectator takes the players' result for its own, whatever its state.
    SpectatorTrustsItsState,
    /// A save is labelled with the tick before its state's.
    SaveOfAnotherTick,
    /// A trailing player's new proxy is not sent what the old one had been.
    NewProxyGetsOnlyNewCommands,
    /// A proxy's entry counts whatever its number.
    ProxiedNumbersAreIgnored,
    /// A player whose stream is cut keeps the ticks that it ran past the cut.
    VoidTicksStand,
}

#[cfg(test)]
thread_local! {
    static PLANTED: std::cell::Cell<Option<Bug>> = const { std::cell::Cell::new(None) };
}

/// Gives every engine on this thread the bug. Each test has a thread of its own.
#[cfg(test)]
pub(crate) fn plant(bug: Option<Bug>) {
    PLANTED.set(bug);
}

#[cfg(test)]
pub(crate) fn is(bug: Bug) -> bool {
    PLANTED.get() == Some(bug)
}

#[cfg(not(test))]
pub(crate) const fn is(_: Bug) -> bool {
    false
}
