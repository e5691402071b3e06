//! How a member answers somebody who claims to have been in its match.

use super::{Claim, Message, Output, Redirect, Rejoin};
use crate::game::DropReason;
use crate::lobby::{Application, LobbyRole, Member};
use crate::net::{Dialer, PublicKey, StrangerId, Topic};

enum Applicant {
    Player,
    /// It has not been a player, and may apply like any spectator or latecomer.
    Other,
}

impl Rejoin {
    pub(super) fn answer(
        &mut self,
        from: StrangerId,
        claim: Claim,
        application: Application,
        role: &mut LobbyRole,
        net: &mut impl Dialer,
    ) {
        let Some((key, _)) = net.stranger(from) else { return };
        // A spectator may never have heard of a latecomer. A player calls none but those whom a view has named.
        if let Some((search, caller)) = self.search.as_mut().zip(net.contact(from))
            && role.config.profile.spectates
        {
            search.on_caller(claim, caller);
        }
        // A claim to be still in a view comes from the old process, which has therefore not restarted.
        let reason = if claim.rank.is_some() { DropReason::Silent } else { DropReason::Restarted };
        match self.judge(claim, key, application.spectates, role, net) {
            Ok(Applicant::Player) => role.readmit(from, reason, &application, net),
            Ok(Applicant::Other) => role.on_application(from, application, true, net),
            Err(redirect) => {
                net.send(from, Topic::Rejoin, &Message::Redirect(redirect));
                net.close(from.into());
            }
        }
    }

    /// `key` is that of the link on which the claim came.
    fn judge(
        &mut self,
        claim: Claim,
        key: PublicKey,
        spectates: bool,
        role: &LobbyRole,
        net: &impl Dialer,
    ) -> Result<Applicant, Redirect> {
        let Some((own_id, lobby)) = role.own_id().zip(role.lobby()) else {
            return Err(Redirect::Elsewhere(None));
        };
        let Some(underway) = role.underway().filter(|underway| underway.start.id == claim.to)
        else {
            let last = self.last_match.clone().filter(|(id, _)| *id == claim.to);
            return Err(Redirect::MatchOver(last.map(|(_, result)| result)));
        };
        if let Some(reason) = lobby.departure_of(key).filter(|reason| reason.is_final()) {
            // A side that would have to give way has no say over the other's players.
            let has_a_say = claim.rank.is_none() || claim.rank < self.rank;
            return Err(if has_a_say {
                Redirect::Barred(reason)
            } else {
                Redirect::Elsewhere(None)
            });
        } else if !underway.has_started || key == net.key() {
            return Err(Redirect::Elsewhere(None));
        }
        let player = underway.roster().player_with(key).map(Member::id);
        if player.is_some_and(|peer| self.forfeited.contains(peer)) {
            return Err(Redirect::Barred(DropReason::Left));
        }
        let voter = player.filter(|&peer| underway.voters.contains(peer));
        // Only the old process had this key. Any member may be the only one left to act on that.
        self.output.extend(voter.filter(|_| claim.rank.is_none()).map(Output::Restarted));
        if self.is_isolated || player == Some(lobby.host()) {
            Err(Redirect::Elsewhere(None))
        } else if own_id != lobby.host() {
            Err(Redirect::Elsewhere(net.contact(lobby.host())))
        } else if voter.is_some() {
            Err(Redirect::Later)
        } else if player.is_none() && spectates {
            // Its place may be held by one that has crashed, and has yet to be missed.
            let must_wait = lobby.departure_of(key).is_some() && !role.has_room_to_watch();
            if must_wait { Err(Redirect::Later) } else { Ok(Applicant::Other) }
        } else if claim.rank >= self.rank || player.is_none() && !underway.has_quorum {
            Err(Redirect::Elsewhere(None))
        } else {
            Ok(player.map_or(Applicant::Other, |_| Applicant::Player))
        }
    }
}
