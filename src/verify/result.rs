//! How a match comes to its result.
//!
//! 1. Each player stops after its last tick, and sends its last checksum.
//! 2. Once it has all the others' and no desync is open, it tells them that it is ready.
//! 3. When all are ready, the end is proposed as the view's next decision. So a view that drops a player, and
//!    an end that counts on that player, cannot both be decided.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::DesyncMonitor;
use crate::game::Checksum;
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::lockstep::{End, Rank, View};
use crate::time::Moment;

/// How far the end of a match can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MatchResult {
    /// A quorum of the players confirmed the last tick and its checksum. No peer is ever told this of
    /// another end of the same match.
    Agreed,
    /// Too few players were left to confirm it, as when one of two plays on after the other has gone
    /// silent. The missing players may have played on to another end.
    Unconfirmed,
    /// The players' states parted, and the match could not go on from any of them.
    Void,
}

impl fmt::Display for MatchResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Agreed => "agreed",
            Self::Unconfirmed => "unconfirmed",
            Self::Void => "void",
        })
    }
}

/// The end of a match, as those who played it out report it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MatchEnd {
    /// How far it can be relied on.
    pub result: MatchResult,
    /// The last tick.
    pub tick: TickNumber,
    /// The checksum of the last state. In a void match, it is that of the host.
    pub checksum: Checksum,
    /// The players, and the referee if any, who ended on that tick and checksum. None if it is void.
    pub confirmed_by: Vec<PeerId>,
}

/// How a match has ended, and on which of its sides.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FinalResult {
    pub end: MatchEnd,
    pub rank: Rank,
}

impl FinalResult {
    /// What it means that `view` has decided on this end.
    pub fn new(End { tick, checksum, is_void, confirmed_by }: End, view: &View) -> Self {
        // A newcomer votes before it plays, so it may have helped to decide on an end that it has not seen.
        let (result, confirmed_by) = if is_void {
            (MatchResult::Void, PeerSet::EMPTY)
        } else if view.has_quorum() && view.is_quorum(confirmed_by, view.peers()) {
            (MatchResult::Agreed, confirmed_by)
        } else {
            (MatchResult::Unconfirmed, confirmed_by)
        };
        let confirmed_by = confirmed_by.iter().collect();
        Self { end: MatchEnd { result, tick, checksum, confirmed_by }, rank: view.rank() }
    }

    /// Whether a game that stands on this tick and checksum has come to the end. Any has, of a void match.
    pub fn is_reached_at(&self, position: Option<(TickNumber, Checksum)>) -> bool {
        self.end.result == MatchResult::Void || position == Some((self.end.tick, self.end.checksum))
    }
}

/// One player's way from its last tick to the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ResultTracker {
    #[default]
    Playing,
    /// No tick has run since then. A repair can still take that back.
    Stopped(Moment),
    Decided,
}

impl ResultTracker {
    pub fn has_stopped(self) -> bool {
        self != Self::Playing
    }

    /// Follows the monitor, as a repair can end the match or take its end back. Returns whether that
    /// changed [`has_stopped`](Self::has_stopped).
    pub fn follow(&mut self, now: Moment, monitor: &DesyncMonitor) -> bool {
        *self = match (*self, monitor.verifier().has_stopped()) {
            _ if monitor.is_rerunning() => return false,
            (Self::Playing, true) => Self::Stopped(now),
            (Self::Stopped(_), false) => Self::Playing,
            _ => return false,
        };
        true
    }

    /// The end to propose, once every player has stopped and has compared its last checksum with all others.
    pub fn proposal(self, monitor: &DesyncMonitor) -> Option<End> {
        let verifier = monitor.verifier();
        (self.has_stopped() && verifier.all_confirmed() && monitor.is_quiet()).then(|| End {
            tick: verifier.ran(),
            checksum: monitor.checksum(),
            is_void: monitor.is_void() || !verifier.all_agree(),
            confirmed_by: monitor.present() - verifier.excused(),
        })
    }

    /// The view has decided on the end. A player who has not stopped stays so: it has not come to that end.
    pub fn on_decided(&mut self, end: End, view: &View) -> FinalResult {
        if self.has_stopped() {
            *self = Self::Decided;
        }
        FinalResult::new(end, view)
    }

    pub fn waiting_since(self) -> Option<Moment> {
        if let Self::Stopped(since) = self { Some(since) } else { None }
    }

    /// Which of the `others` hold up the result. That is the first step that is not done.
    pub fn awaited(
        monitor: &DesyncMonitor,
        others: PeerSet,
        answering: PeerSet,
        host: PeerId,
    ) -> PeerSet {
        let verifier = monitor.verifier();
        let by_step = [
            verifier.unsettled(),
            others - answering,
            verifier.unconfirmed(),
            others & PeerSet::only(host),
        ];
        by_step.into_iter().find(|peers| !peers.is_empty()).unwrap_or(others)
    }
}
