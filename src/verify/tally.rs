//! Who is right, given what each peer had on one tick.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::{Check, DesyncCause};
use crate::ids::{PeerId, PeerSet, TickNumber};

/// Why one side of a desync counts as right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Authority {
    /// The referee is on it.
    Referee,
    /// More players have its state than have any other.
    Majority,
    /// It was a tie, and the game [trusts the host](crate::Config::trust_host).
    Host,
    /// It was a tie, and no side counts as right.
    Undecided,
}

/// What each voter had on `tick`. One that did not check it had no more than that to say.
pub(crate) struct Ballots {
    pub tick: TickNumber,
    pub checks: Vec<(PeerId, Option<Check>)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Judges {
    pub referee: Option<PeerId>,
    pub host: PeerId,
    pub trusts_host: bool,
}

/// Peers that agree with each other, and differ from those who count as right. If that is
/// undecided, the host's side stands in for those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Split {
    pub tick: TickNumber,
    pub cause: DesyncCause,
    pub minority: PeerSet,
    pub majority: PeerSet,
    pub authority: Authority,
}

/// One split for each side that has lost. The order of the ballots does not matter.
pub(crate) fn tally(Ballots { tick, checks }: &Ballots, judges: Judges) -> Vec<Split> {
    let mut sides: Vec<(Option<Check>, PeerSet)> = Vec::new();
    for &(peer, check) in checks {
        match sides.iter_mut().find(|(shared, _)| *shared == check) {
            Some((_, side)) => side.insert(peer),
            None => sides.push((check, PeerSet::only(peer))),
        }
    }
    sides.sort_by_key(|(_, side)| (Reverse(side.len()), side.iter().next()));
    let [(_, largest), (_, second), ..] = sides[..] else { return Vec::new() };
    let side_of = |peer| sides.iter().position(|(_, side)| side.contains(peer));
    let (right, authority) = match (judges.referee.and_then(side_of), side_of(judges.host)) {
        (Some(side), _) => (side, Authority::Referee),
        _ if largest.len() > second.len() => (0, Authority::Majority),
        (_, Some(side)) if judges.trusts_host => (side, Authority::Host),
        (_, side) => (side.unwrap_or(0), Authority::Undecided),
    };
    let (right, majority) = sides.remove(right);
    let split = |(wrong, minority)| Split {
        tick: *tick,
        cause: DesyncCause::between(right, wrong),
        minority,
        majority,
        authority,
    };
    sides.into_iter().map(split).collect()
}
