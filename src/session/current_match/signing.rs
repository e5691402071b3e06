//! What this player can put its signature to.

use super::Match;
use crate::net::Net;
use crate::verify::{MatchEnd, MatchResult, OwnEnd, SignatureCollector};

impl Match {
    /// Signs the end that has been decided, if our own game has come to it.
    pub fn sign(&self, decided: &MatchEnd, collector: &mut SignatureCollector, net: &mut Net) {
        let Some(player) = self.playing() else { return };
        let own_end = || {
            let (tick, checksum, outcome) = self.outcome.clone()?;
            let input_hash = player.scheduler.input_hash_through(tick)?;
            ((tick, checksum) == (decided.tick, decided.checksum))
                .then_some(OwnEnd { input_hash, outcome })
        };
        let own =
            if decided.result == MatchResult::Void { Some(OwnEnd::default()) } else { own_end() };
        own.into_iter().for_each(|own| collector.sign(decided, own, player.view(), net));
    }

    /// The player is leaving on purpose. That concedes nothing once its game has finished.
    pub fn concede(&self, collector: &SignatureCollector, net: &mut Net) {
        let is_over = self.playing().is_some_and(|player| player.result.has_stopped());
        if self.has_started && self.is_player() && !is_over {
            collector.concede(self.game_tick().unwrap_or_default(), net);
        }
    }
}
