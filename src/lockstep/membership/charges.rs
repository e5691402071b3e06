//! What the other members say of each other, and how much of it to believe.
//!
//! No peer can prove a charge, so one member's word drops nobody. The host's does, as it may kick
//! anyway, and so does the referee's. An honest accuser loses nothing by that: a member who hears both
//! relays between the two, and whoever holds it up is made to trail.

use std::collections::BTreeMap;

use super::View;
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet};
use crate::lockstep::detector::Suspects;

/// For each member, those whom it suspects from its own hearing.
#[derive(Default)]
pub(super) struct Charges(BTreeMap<PeerId, Suspects>);

impl Charges {
    /// They replace all that `accuser` has said before.
    pub fn set(&mut self, accuser: PeerId, mut charges: Suspects, view: &View) {
        charges.retain(|_, reason| match reason {
            DropReason::Kicked => accuser == view.host(),
            // Each peer sees that for itself, when it has run the tick.
            DropReason::Ejected => false,
            _ => true,
        });
        self.0.insert(accuser, charges);
        self.retain(view.peers());
    }

    pub fn retain(&mut self, members: PeerSet) {
        self.0.retain(|&accuser, charges| {
            charges.retain(|&accused, _| members.contains(accused));
            members.contains(accuser) && !charges.is_empty()
        });
    }

    pub fn accusers(&self) -> PeerSet {
        self.0.keys().copied().collect()
    }

    /// Whether somebody else says that this peer's game hangs.
    pub fn is_hanging_charged(&self, peer: PeerId) -> bool {
        self.0.values().any(|charges| charges.get(&peer) == Some(&DropReason::Unresponsive))
    }

    /// Those who admit a charge, and those whom the host, the referee or most others charge. While a
    /// referee is heard, no majority counts. `heard` are the members that we do not suspect ourselves.
    pub fn upheld(&self, view: &View, heard: PeerSet) -> Suspects {
        let accused: PeerSet = self.0.values().flat_map(Suspects::keys).copied().collect();
        let verdict = |peer: PeerId| {
            let word_of = |accuser: PeerId| self.0.get(&accuser)?.get(&peer).copied();
            let witnesses = heard.without(peer);
            let referee = view.referee().filter(|&referee| witnesses.contains(referee));
            let host = Some(view.host()).filter(|&host| witnesses.contains(host));
            let words = witnesses.iter().filter_map(word_of).collect::<Vec<_>>();
            let is_majority = words.len() > 1 && 2 * words.len() > witnesses.len() as usize;
            let of_most = words.first().copied().filter(|_| is_majority && referee.is_none());
            let trusted = [host, referee, Some(peer)].into_iter().flatten().find_map(word_of);
            Some((peer, trusted.or(of_most)?))
        };
        accused.iter().filter_map(verdict).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether peer 4 of five is upheld as a suspect when these charge it.
    fn is_upheld(accusers: &[u8], reason: DropReason, referee: Option<PeerId>) -> bool {
        let members = View::of_first_incarnations(&[0, 1, 2, 3, 4]);
        let (view, mut charges) =
            (View::first(PeerId(0), referee, members.members()), Charges::default());
        for &accuser in accusers {
            charges.set(PeerId(accuser), [(PeerId(4), reason)].into(), &view);
        }
        charges.upheld(&view, view.peers()).contains_key(&PeerId(4))
    }

    #[test]
    fn a_charge_needs_the_host_the_accused_or_most_of_the_others() {
        let upheld = |accusers| is_upheld(accusers, DropReason::Silent, None);
        assert!(!upheld(&[1]) && !upheld(&[1, 2]));
        assert!(upheld(&[1, 2, 3]) && upheld(&[0]) && upheld(&[4]));
        assert!(!is_upheld(&[1, 2, 3], DropReason::Kicked, None));
    }

    #[test]
    fn no_majority_overrules_a_referee() {
        let upheld = |accusers| is_upheld(accusers, DropReason::Silent, Some(PeerId(0)));
        assert!(!upheld(&[1, 2, 3]) && upheld(&[0]));
    }
}
