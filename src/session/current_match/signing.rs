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

    /// The player is leaving on purpose. It concedes, or if its game has finished, signs that end.
    pub fn sign_on_leaving(&self, collector: &mut SignatureCollector, net: &mut Net) {
        let stopped = self.playing().filter(|player| player.result.has_stopped());
        match (stopped, &self.outcome) {
            (Some(player), &Some((tick, checksum, _))) => {
                let result = if player.view().has_quorum() {
                    MatchResult::Agreed
                } else {
                    MatchResult::Unconfirmed
                };
                self.sign(
                    &MatchEnd { result, tick, checksum, confirmed_by: Vec::new() },
                    collector,
                    net,
                );
            }
            (None, _) if self.has_started && self.is_player() => {
                collector.concede(self.game_tick().unwrap_or_default(), net)
            }
            _ => {}
        }
    }
}
