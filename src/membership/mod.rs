//! Who is in a match.

use serde::{Deserialize, Serialize};

use crate::ids::{Incarnation, PeerId, PeerSet};

/// One stay of a peer in the session. Each has a command stream of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub peer: PeerId,
    pub incarnation: Incarnation,
}

/// The members of a match and their host, as all of them have agreed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct View {
    /// Counts the changes since the match was set up.
    number: u32,
    host: PeerId,
    /// In the order of their ids.
    members: Vec<Member>,
}

impl View {
    pub fn first(host: PeerId, members: impl IntoIterator<Item = Member>) -> Self {
        let mut members: Vec<_> = members.into_iter().collect();
        members.sort_by_key(|member| member.peer);
        Self { number: 0, host, members }
    }

    #[cfg(test)]
    pub fn of_first_incarnations(peers: &[u8]) -> Self {
        let member = |&peer| Member { peer: PeerId(peer), incarnation: Incarnation(0) };
        Self::first(PeerId(peers[0]), peers.iter().map(member))
    }

    pub fn members(&self) -> impl Iterator<Item = Member> {
        self.members.iter().copied()
    }

    pub fn peers(&self) -> PeerSet {
        self.members().map(|member| member.peer).collect()
    }

    /// Moves on to the view that lacks `peer`.
    pub fn remove(&mut self, peer: PeerId) {
        self.members.retain(|member| member.peer != peer);
        self.number += 1;
    }
}
