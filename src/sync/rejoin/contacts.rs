//! Where each player of a match was last known to be, for when its link is gone.

use std::collections::BTreeMap;

use crate::ids::{PeerId, PeerSet};
use crate::lobby::{Lobby, Underway};
use crate::net::{Contact, Dialer};

#[derive(Default)]
pub(super) struct Contacts {
    known: BTreeMap<PeerId, Contact>,
    /// The links that there were at the last update.
    pub linked: PeerSet,
    /// The players whom only the lobby has shown. A peer that is in no view hears of a drop-in in no other way.
    pub latecomers: PeerSet,
    /// For a latecomer: the spectators that it has never reached, and who therefore cannot look for it.
    pub unmet: BTreeMap<PeerId, Contact>,
}

impl Contacts {
    /// Takes addresses from before this process, as a ticket has them.
    pub fn recall(&mut self, underway: &Underway, contacts: &[Contact]) {
        for (peer, key) in underway.roster().player_keys() {
            let contact = contacts.iter().find(|contact| contact.key == key);
            self.known.extend(contact.map(|contact| (peer, contact.clone())));
        }
    }

    pub fn update(&mut self, underway: &Underway, net: &impl Dialer) {
        self.linked = net.linked();
        self.known.extend(
            underway.possible_hosts().iter().filter_map(|peer| Some((peer, net.contact(peer)?))),
        );
        // A player with no link just now may be the host later, and a room can lead to it.
        for (peer, key) in underway.roster().player_keys().filter(|&(_, key)| key != net.key()) {
            self.known.entry(peer).or_insert(Contact { key, candidates: Vec::new() });
        }
    }

    pub fn note_latecomers(&mut self, underway: &Underway, lobby: &Lobby, net: &impl Dialer) {
        let is_new =
            |&(peer, key): &_| key != net.key() && !underway.roster().players().contains(peer);
        for (peer, key) in lobby.player_keys().filter(is_new) {
            self.latecomers.insert(peer);
            let known = self.known.remove(&peer).filter(|known| known.key == key);
            let contact = net.contact(peer).or(known);
            self.known.insert(peer, contact.unwrap_or(Contact { key, candidates: Vec::new() }));
        }
    }

    pub fn note_unmet(&mut self, lobby: &Lobby, net: &impl Dialer) {
        let unlinked = lobby.peers() - lobby.players() - self.linked;
        self.unmet.extend(unlinked.iter().filter_map(|peer| Some((peer, net.contact(peer)?))));
        for met in self.linked.iter().filter_map(|peer| net.contact(peer)) {
            self.unmet.retain(|_, unmet| unmet.key != met.key);
        }
    }

    pub fn of(&self, peers: PeerSet) -> Vec<Contact> {
        peers.iter().filter_map(|peer| self.known.get(&peer).cloned()).collect()
    }
}
