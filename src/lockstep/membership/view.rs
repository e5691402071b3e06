//! Who is in a match, and whether they have a quorum.
//!
//! The views that have a quorum form one chain, as each is decided by a quorum of the one before.
//! Players who go on without a quorum **fork** a side of their own from that chain. Such a side
//! gets the quorum back only when every player who could have continued the chain has joined it, and
//! none of them has seen a later view of the chain.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::identity::Signer;
use crate::ids::{Incarnation, PeerId, PeerSet, SeatId};
use crate::lockstep::TrailReason;
use crate::net::PublicKey;
use crate::planted::{self, Bug};
use crate::text::Text;

/// Who trails or is to trail, and why.
pub(crate) type Stragglers = BTreeMap<PeerId, TrailReason>;

/// One stay of a peer in the session. Each has a command stream of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Member {
    pub peer: PeerId,
    pub incarnation: Incarnation,
}

/// A player who has dropped in after the start. Any later host has to know it again, so it is part of the view.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Latecomer {
    pub peer: PeerId,
    pub seat: SeatId,
    pub key: PublicKey,
    pub name: Text,
    pub signer: Signer,
}

impl Latecomer {
    /// One of whom a replay knows only the seat.
    pub fn unnamed(peer: PeerId, seat: SeatId) -> Self {
        Self { peer, seat, key: PublicKey::NONE, name: Text::default(), signer: Signer::default() }
    }
}

/// A player who asks to be let into the view.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Applicant {
    pub member: Member,
    pub last_quorum: LastQuorum,
    /// Set if it has never been in the view.
    pub latecomer: Option<Box<Latecomer>>,
}

/// The last view with a quorum that a player has been in. Its ticket keeps this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LastQuorum {
    pub number: u32,
    /// Members without whom that view cannot have ended the match.
    pub needs: PeerSet,
}

impl LastQuorum {
    pub fn on_view(&mut self, view: &View) {
        if view.has_quorum() && view.number >= self.number {
            // A fork may not know of a latecomer, and so could not wait for it.
            let needs = if view.latecomers.is_empty() { view.in_step() } else { PeerSet::EMPTY };
            *self = Self { number: view.number, needs };
        }
    }

    /// What the proposer of an admission can vouch for. Only of itself does it know which views it has been in.
    pub fn known_to(self, proposer: PeerId) -> Self {
        Self { needs: self.needs & PeerSet::only(proposer), ..self }
    }
}

/// Orders the sides of a split match. A player gives way to a side whose rank is higher than its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Rank {
    pub last_quorum: u32,
    /// Set if the side has forked from that view. It then outranks those who still wait in it.
    pub fork: Option<ForkRank>,
}

/// Fixed when a side forks, so that two sides never give way to each other. The larger side is the
/// higher, and then the one whose host was earlier in line. The last two fields only break ties.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ForkRank {
    size: u32,
    place_in_line: Reverse<u32>,
    host: PeerId,
    view: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Fork {
    /// The number of the last view that had a quorum.
    base: u32,
    rank: ForkRank,
    /// These have to join this side before it has a quorum again.
    missing: PeerSet,
    /// Those who have been on this side ever since the base.
    founders: PeerSet,
}

/// The members of a match and their host, as all of them have agreed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct View {
    /// Counts the changes since the match started.
    number: u32,
    /// In the order in which they would be host. Never empty, and the first is in step.
    members: Vec<Member>,
    /// A minority, or in a star all but the referee.
    trailing: Stragglers,
    /// The players who have been dropped and are not back.
    dropped: PeerSet,
    fork: Option<Fork>,
    referee: Option<PeerId>,
    /// The players are linked to the referee alone, who decides everything by itself.
    is_star: bool,
    latecomers: Vec<Latecomer>,
}

impl View {
    pub fn first(
        host: PeerId,
        referee: Option<PeerId>,
        members: impl IntoIterator<Item = Member>,
    ) -> Self {
        let mut members: Vec<_> = members.into_iter().collect();
        members.sort_by_key(|member| member.peer != host);
        Self {
            number: 0,
            members,
            trailing: Stragglers::new(),
            dropped: PeerSet::EMPTY,
            fork: None,
            referee,
            is_star: false,
            latecomers: Vec::new(),
        }
    }

    /// The same first view as a star.
    pub fn into_star(self) -> Self {
        let players = self.peers().without(self.host());
        let trailing = players.iter().map(|peer| (peer, TrailReason::Distance)).collect();
        Self { is_star: true, trailing, ..self }
    }

    /// The referee, if this is a star.
    pub fn hub(&self) -> Option<PeerId> {
        self.referee.filter(|_| self.is_star)
    }

    /// The members to which this one has a link.
    pub fn neighbours_of(&self, peer: PeerId) -> PeerSet {
        self.hub()
            .filter(|&hub| hub != peer)
            .map_or_else(|| self.peers().without(peer), PeerSet::only)
    }

    pub fn latecomers(&self) -> &[Latecomer] {
        &self.latecomers
    }

    /// Only views with a quorum take latecomers, so no two sides of a match give away the same id or seat.
    pub fn can_admit(&self, Applicant { member, latecomer, .. }: &Applicant) -> bool {
        let is_free = |new: &Latecomer| {
            new.peer == member.peer
                && self.has_quorum()
                && !self.dropped.contains(new.peer)
                && self.latecomers.iter().all(|known| known.seat != new.seat)
        };
        !(PeerSet::only(member.peer) - self.peers()).is_empty()
            && latecomer.as_deref().is_none_or(is_free)
    }

    #[cfg(test)]
    pub fn of_first_incarnations(peers: &[u8]) -> Self {
        let member = |&peer| Member { peer: PeerId(peer), incarnation: Incarnation(0) };
        Self::first(PeerId(peers[0]), None, peers.iter().map(member))
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn members(&self) -> impl Iterator<Item = Member> {
        self.members.iter().copied()
    }

    pub fn peers(&self) -> PeerSet {
        self.members().map(|member| member.peer).collect()
    }

    pub fn contains(&self, member: Member) -> bool {
        self.members.contains(&member)
    }

    /// Whether a view from the network names each peer once, and has a majority in step.
    pub fn is_sound(&self) -> bool {
        self.peers().len() as usize == self.members.len() && self.can_spare(PeerSet::EMPTY)
    }

    pub fn referee(&self) -> Option<PeerId> {
        self.referee
    }

    pub fn trailing(&self) -> &Stragglers {
        &self.trailing
    }

    /// Those who trail for a reason of their own, which nobody in a star does.
    pub fn stragglers(&self) -> impl Iterator<Item = (PeerId, TrailReason)> {
        self.trailing.iter().filter(|_| !self.is_star).map(|(&peer, &reason)| (peer, reason))
    }

    pub fn trailing_peers(&self) -> PeerSet {
        self.trailing.keys().copied().collect()
    }

    pub fn in_step(&self) -> PeerSet {
        self.peers() - self.trailing_peers()
    }

    /// Whether a majority would stay in step, and the referee would, if these peers trailed too.
    pub fn can_spare(&self, peers: PeerSet) -> bool {
        let staying = self.in_step() - peers;
        self.hub()
            .map_or_else(|| 2 * staying.len() > self.peers().len(), |hub| staying.contains(hub))
            && !self.referee.is_some_and(|referee| peers.contains(referee))
    }

    /// Has the `stragglers` trail, and the `calm` be in step, with as many more as a majority takes. Returns all
    /// who are recalled.
    pub fn change_steps(&mut self, stragglers: Stragglers, calm: PeerSet) -> PeerSet {
        if self.is_star {
            return PeerSet::EMPTY;
        }
        self.trailing.extend(stragglers);
        let before = self.trailing_peers();
        self.trailing.retain(|&peer, _| !calm.contains(peer));
        for peer in Vec::from_iter(self.members().map(|member| member.peer)) {
            if !self.can_spare(PeerSet::EMPTY) {
                self.trailing.remove(&peer);
            }
        }
        // A host that trails goes to the end of the line, so that the role does not move again on its return.
        let first_in_step =
            self.members().take_while(|it| self.trailing.contains_key(&it.peer)).count();
        self.members.rotate_left(first_in_step);
        before - self.trailing_peers()
    }

    pub fn host(&self) -> PeerId {
        self.members[0].peer
    }

    /// Who would be host if these were all that was left.
    pub fn first_of(&self, peers: PeerSet) -> Option<PeerId> {
        let present = self.members().map(|member| member.peer).filter(|&peer| peers.contains(peer));
        present.min_by_key(|peer| self.trailing.contains_key(peer))
    }

    /// How many members would be host before `peer`.
    pub fn place_of(&self, peer: PeerId) -> u32 {
        self.members().take_while(|member| member.peer != peer).count() as u32
    }

    /// Whether no other side of the match can have a quorum.
    pub fn has_quorum(&self) -> bool {
        self.fork.is_none()
    }

    pub fn rank(&self) -> Rank {
        Rank {
            last_quorum: self.fork.map_or(self.number, |fork| fork.base),
            fork: self.fork.map(|fork| fork.rank),
        }
    }

    /// Whether `peers` are a majority of `voters`, or the half with the first in line. Any two such
    /// sets share a member. One of two is no quorum unless it is the referee, or a host could win by
    /// pulling its own cable. In a star, the referee is the quorum.
    pub fn is_quorum(&self, peers: PeerSet, voters: PeerSet) -> bool {
        if let Some(hub) = self.hub() {
            return (peers & voters).contains(hub);
        }
        let (count, all) = ((peers & voters).len(), voters.len());
        if 2 * count != all {
            return 2 * count > all;
        }
        let first = self.first_of(voters).filter(|&first| peers.contains(first));
        first.is_some() && (all > 2 || first == self.referee) || planted::is(Bug::AnyHalfIsAQuorum)
    }

    /// The same view with fewer members. Somebody must remain.
    pub fn without(&self, peers: PeerSet) -> Self {
        let mut view = self.clone();
        view.members.retain(|member| !peers.contains(member.peer));
        view.trailing.retain(|&peer, _| !peers.contains(peer));
        view
    }

    /// The view after this one. Somebody must remain. A newcomer is the last in line.
    pub fn next(&self, dropped: PeerSet, admitted: Option<Applicant>) -> Self {
        let mut next = self.without(dropped);
        next.number = self.number.wrapping_add(1);
        next.dropped = self.dropped | dropped;
        if let Some(fork) = &mut next.fork {
            fork.missing = fork.missing | dropped;
            fork.founders = fork.founders - dropped;
        }
        if let Some(applicant) = admitted {
            next.admit(applicant);
        }
        next
    }

    fn admit(&mut self, Applicant { member, last_quorum, latecomer }: Applicant) {
        self.members.push(member);
        self.latecomers.extend(latecomer.map(|new| *new));
        self.trailing.extend(self.is_star.then_some((member.peer, TrailReason::Distance)));
        if let Some(fork) = &mut self.fork {
            // A crash can keep the last decision from the others. If that view needed one of us, it led nowhere.
            let is_one_ahead = last_quorum.number.checked_sub(fork.base) == Some(1)
                && !(last_quorum.needs & fork.founders).is_empty();
            // Players from before the base could carry a side on while the base's own go elsewhere.
            if is_one_ahead || !fork.missing.contains(member.peer) {
                fork.missing = fork.missing | self.dropped;
            }
            if last_quorum.number <= fork.base
                || is_one_ahead
                || planted::is(Bug::TicketForgetsItsView)
            {
                fork.missing.remove(member.peer);
            }
        }
        self.dropped.remove(member.peer);
        self.fork.take_if(|fork| fork.missing.is_empty());
    }

    /// The view of those who go on without `dropped`, and without a quorum. Those who have
    /// `resigned` cannot be continuing this view elsewhere.
    pub fn fork(&self, dropped: PeerSet, resigned: PeerSet) -> Self {
        let next = self.next(dropped, None);
        // Its host is first in its own line, which must not raise a side that forks again.
        let earlier_place = self.fork.map_or(0, |fork| fork.rank.place_in_line.0);
        let rank = ForkRank {
            size: next.peers().len(),
            place_in_line: Reverse(earlier_place.saturating_add(self.place_of(next.host()))),
            host: next.host(),
            view: next.number,
        };
        let fork = match next.fork {
            Some(earlier) => Fork { rank, ..earlier },
            None => Fork {
                base: self.number,
                rank,
                missing: dropped - resigned,
                founders: next.peers(),
            },
        };
        Self { fork: Some(fork).filter(|_| !planted::is(Bug::ForkKeepsTheQuorum)), ..next }
    }
}
