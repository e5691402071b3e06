//! Who is right, given what each peer had on one tick.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::DesyncCause;
use super::history::{Check, Divergence};
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::planted::{self, Bug};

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
    /// It was a tie, and nothing could settle it. The match ends [void](crate::MatchResult::Void).
    Undecided,
    /// The players ran the ticks again from the last agreed state, and all came to this one.
    Rerun,
}

/// Peers are on one side if they have the same of these.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct VoteValue {
    pub check: Option<Check>,
    pub older_chain: Option<u64>,
}

impl VoteValue {
    pub fn ours(divergence: &Divergence) -> Self {
        Self { check: divergence.ours, older_chain: None }
    }

    pub fn theirs(divergence: &Divergence) -> Self {
        Self { check: divergence.theirs, older_chain: divergence.older.map(|(_, chain)| chain) }
    }
}

#[derive(Clone, Copy)]
pub struct Vote {
    pub peer: PeerId,
    pub value: VoteValue,
    /// A peer that took its state from another after the two sides had parted adds no weight to it.
    pub counts: bool,
}

/// The players who had the same check on the first tick in dispute.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub peers: PeerSet,
    pub check: Option<Check>,
}

impl Side {
    pub fn add(sides: &mut Vec<Self>, peer: PeerId, check: Option<Check>) {
        match sides.iter_mut().find(|side| side.check == check) {
            Some(side) => side.peers.insert(peer),
            None => sides.push(Self { peers: PeerSet::only(peer), check }),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct TallyRules {
    pub referee: Option<PeerId>,
    pub host: PeerId,
    pub trusts_host: bool,
    /// Whether a side that has lost must take the right state or go.
    pub is_enforced: bool,
    /// Whether a tie stays in dispute, to be settled by running again.
    pub reruns_ties: bool,
}

impl TallyRules {
    pub fn enforces(self, split: &Split) -> bool {
        self.is_enforced && split.authority != Authority::Undecided
    }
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

/// One split for each side that has lost. The order of the votes does not matter.
pub fn tally(tick: TickNumber, votes: &[Vote], rules: TallyRules) -> Vec<Split> {
    let counted: PeerSet = votes.iter().filter(|vote| vote.counts).map(|vote| vote.peer).collect();
    let mut sides: Vec<(VoteValue, PeerSet)> = Vec::new();
    for &Vote { peer, value, .. } in votes {
        match sides.iter_mut().find(|(shared, _)| *shared == value) {
            Some((_, side)) => side.insert(peer),
            None => sides.push((value, PeerSet::only(peer))),
        }
    }
    let weight = |side: PeerSet| (side & counted).len();
    sides.sort_by_key(|&(_, side)| (Reverse(weight(side)), side.iter().next()));
    let [(_, largest), (_, second), ..] = sides[..] else { return Vec::new() };
    let side_of = |peer| sides.iter().position(|(_, side)| side.contains(peer));
    let (right, authority) = match (
        rules.referee.filter(|&peer| counted.contains(peer)).and_then(side_of),
        side_of(rules.host),
    ) {
        (Some(side), _) => (side, Authority::Referee),
        _ if weight(largest) > weight(second) => {
            (usize::from(planted::is(Bug::MinorityWins)), Authority::Majority)
        }
        (_, Some(side)) if rules.trusts_host => (side, Authority::Host),
        (_, side) => (side.unwrap_or(0), Authority::Undecided),
    };
    let (right, majority) = sides.remove(right);
    let split = |(wrong, minority): (VoteValue, _)| Split {
        tick,
        cause: DesyncCause::between(right.check, wrong.check),
        minority,
        majority,
        authority,
    };
    sides.into_iter().map(split).collect()
}
