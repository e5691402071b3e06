//! Where each player of a match was last known to be, for when its link is gone.

use std::collections::BTreeMap;

use crate::ids::{PeerId, PeerSet};
use crate::lobby::Underway;
use crate::net::{Contact, Dialer};

#[derive(Default)]
pub(super) struct Contacts {
    known: BTreeMap<PeerId, Contact>,
    /// The links that there were at the last update.
    pub linked: PeerSet,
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

    pub fn of(&self, peers: PeerSet) -> Vec<Contact> {
        peers.iter().filter_map(|peer| self.known.get(&peer).cloned()).collect()
    }
}
