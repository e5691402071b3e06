//! What the lobby knows of the match that is loading or running.

use std::collections::BTreeMap;

use super::Kickoff;
use crate::ids::{PeerId, PeerSet};
use crate::membership::Rank;
use crate::mesh::{Contact, Mesh};

pub(super) struct Current {
    pub kickoff: Kickoff,
    pub has_started: bool,
    /// While we are in the match's view, its members. It takes another view to put them out.
    pub voters: PeerSet,
    /// That of our side, while we are in the view.
    pub rank: Option<Rank>,
    pub is_isolated: bool,
    /// Where each player was last known to be, for when its link is gone.
    contacts: BTreeMap<PeerId, Contact>,
    linked: PeerSet,
}

impl Current {
    pub fn new(kickoff: Kickoff) -> Self {
        Self {
            kickoff,
            has_started: false,
            voters: PeerSet::EMPTY,
            rank: None,
            is_isolated: false,
            contacts: BTreeMap::new(),
            linked: PeerSet::EMPTY,
        }
    }

    /// Whether we are in a view that has no quorum.
    pub fn has_forked(&self) -> bool {
        self.rank.is_some_and(|rank| rank.fork.is_some())
    }

    /// All who began as players, whether or not they are still here.
    pub fn roster(&self) -> PeerSet {
        self.kickoff.lobby.players()
    }

    /// Takes addresses from before this process, as a ticket has them.
    pub fn recall(&mut self, known: &[Contact]) {
        for (peer, key) in self.kickoff.lobby.player_keys() {
            self.contacts.extend(
                known
                    .iter()
                    .find(|contact| contact.key == key)
                    .map(|contact| (peer, contact.clone())),
            );
        }
    }

    pub fn note_new_links(&mut self, mesh: &Mesh) {
        if std::mem::replace(&mut self.linked, mesh.linked()) != self.linked {
            self.note_contacts(mesh);
        }
    }

    pub fn note_contacts(&mut self, mesh: &Mesh) {
        self.contacts
            .extend(self.roster().iter().filter_map(|peer| Some((peer, mesh.whereabouts(peer)?))));
        // A player with no link just now may be the host later, and a room can lead to it.
        for (peer, key) in self.kickoff.lobby.player_keys().filter(|&(_, key)| key != mesh.key()) {
            self.contacts.entry(peer).or_insert(Contact { key, candidates: Vec::new() });
        }
    }

    pub fn contacts(&self, of: PeerSet) -> Vec<Contact> {
        of.iter().filter_map(|peer| self.contacts.get(&peer).cloned()).collect()
    }
}
