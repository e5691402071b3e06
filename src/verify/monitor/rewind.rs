//! Brings the game back to the last tick that stands, when a cut has made later ones void.
//!
//! It restores a state of its own, and runs on from there with the same input as before. So unlike a repair
//! or a tie, this changes nothing that the others have been told.

use super::{DesyncMonitor, Output};
use crate::game::Checksum;
use crate::ids::{PeerSet, TickNumber};

impl DesyncMonitor {
    /// See [`Verifier::on_cuts`](crate::verify::Verifier::on_cuts).
    pub fn on_cuts(&mut self, view: u32, unasked: PeerSet) {
        self.verifier.on_cuts(view, unasked);
    }

    /// The game has run no tick that this view has made void.
    pub fn set_view(&mut self, view: u32) {
        self.verifier.set_view(view);
    }

    pub fn set_excusable(&mut self, peers: PeerSet) {
        self.verifier.excusable = peers;
    }

    /// Returns whether a state is held from which the game can get to `stands`.
    pub fn rewind(&mut self, stands: TickNumber) -> bool {
        self.live = stands;
        self.ejections.retain(|&(tick, _)| tick <= stands);
        if self.verifier.ran() <= stands {
            return true;
        }
        let held = self.cache.agreed_before(stands + 1).last();
        let Some(held) = held.filter(|held| held.tick() >= self.rerunnable_from).cloned() else {
            return false;
        };
        (self.commands_hash, self.played) = (held.checkpoint.check.commands, held.played);
        self.cache.forget_after(held.tick());
        self.verifier.take_back(held.checkpoint, stands);
        (self.snapshot_of, self.rewound_to) =
            (None, Some(stands).filter(|&tick| tick > held.tick()));
        self.to_rewind_to = Some(held);
        true
    }

    pub fn awaits_rewound_state(&self) -> bool {
        self.to_rewind_to.is_some()
    }

    /// Whether the game has yet to get back to the last tick that stands.
    pub fn is_rewinding(&self) -> bool {
        self.to_rewind_to.is_some() || self.rewound_to.is_some()
    }

    /// The game has restored the state. Returns its tick, unless it has come out otherwise.
    pub fn on_rewound(&mut self, checksum: Checksum) -> Option<TickNumber> {
        let check = self.to_rewind_to.take()?.checkpoint.check;
        self.output.extend((check.state != checksum).then_some(Output::Unrepairable));
        (check.state == checksum).then_some(check.tick)
    }
}
