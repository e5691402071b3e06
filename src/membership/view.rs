//! Who is in a match.

use serde::{Deserialize, Serialize};

use crate::ids::{Incarnation, PeerId, PeerSet};

/// One stay of a peer in the session. Each has a command stream of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Member {
    pub peer: PeerId,
    pub incarnation: Incarnation,
}

/// The members of a match and their host, as all of them have agreed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct View {
    /// Counts the changes since the match started.
    number: u32,
    /// In the order in which they would be host. Never empty.
    members: Vec<Member>,
}

impl View {
    pub fn first(host: PeerId, members: impl IntoIterator<Item = Member>) -> Self {
        let mut members: Vec<_> = members.into_iter().collect();
        members.sort_by_key(|member| member.peer != host);
        Self { number: 0, members }
    }

    #[cfg(test)]
    pub fn of_first_incarnations(peers: &[u8]) -> Self {
        let member = |&peer| Member { peer: PeerId(peer), incarnation: Incarnation(0) };
        Self::first(PeerId(peers[0]), peers.iter().map(member))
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

    /// Whether a view from the network names each peer once.
    pub fn is_sound(&self) -> bool {
        self.peers().len() as usize == self.members.len()
    }

    pub fn host(&self) -> PeerId {
        self.members[0].peer
    }

    /// Who would be host if these were all that was left.
    pub fn first_of(&self, peers: PeerSet) -> Option<PeerId> {
        self.members().map(|member| member.peer).find(|&peer| peers.contains(peer))
    }

    /// The same view with fewer members, for a match that has not started. Somebody must remain.
    pub fn without(&self, peers: PeerSet) -> Self {
        let members = self.members().filter(|member| !peers.contains(member.peer)).collect();
        Self { number: self.number, members }
    }

    /// The view after this one. Somebody must remain. A newcomer is the last in line.
    pub fn next(&self, dropped: PeerSet, admitted: Option<Member>) -> Self {
        let mut members = self.without(dropped).members;
        members.extend(admitted);
        Self { number: self.number.wrapping_add(1), members }
    }
}
