//! How a member answers somebody who claims to have been in its match.

use super::admission::{Comeback, Refusal};
use super::current::Current;
use super::roster::{Lobby, Member};
use crate::ids::PeerId;
use crate::link::PublicKey;
use crate::mesh::Mesh;

pub(super) enum Ruling<'a> {
    Refuse(Refusal),
    /// The player's old self is still in the view, and has to go first.
    Supersede(PeerId, Refusal),
    Restore(&'a Member),
    /// It was no player, and may apply like any spectator.
    Spectator,
}

/// `key` is that of the link on which the claim came, and the claim is to the `current` match.
pub(super) fn judge<'a>(
    claim: Comeback,
    key: PublicKey,
    own_id: PeerId,
    lobby: &Lobby,
    current: &'a Current,
    mesh: &Mesh,
) -> Ruling<'a> {
    if let Some(reason) = lobby.departure_of(key).filter(|reason| reason.is_final()) {
        return Ruling::Refuse(Refusal::Barred(reason));
    }
    if !current.has_started || key == mesh.key() {
        return Ruling::Refuse(Refusal::Elsewhere(None));
    }
    let (player, host) = (current.kickoff.lobby.player_with(key), lobby.host());
    let redirection = if current.is_isolated || player.map(Member::id) == Some(host) {
        Some(Refusal::Elsewhere(None))
    } else {
        (own_id != host).then(|| Refusal::Elsewhere(mesh.contact(host)))
    };
    let voter = player.map(Member::id).filter(|&peer| current.voters.contains(peer));
    match (voter, redirection, player) {
        // Only the old process had this key. Any member may be the only one left to act on that.
        (Some(peer), redirection, _) if claim.rank.is_none() => {
            Ruling::Supersede(peer, redirection.unwrap_or(Refusal::Later))
        }
        (_, Some(redirection), _) => Ruling::Refuse(redirection),
        (Some(_), ..) => Ruling::Refuse(Refusal::Later),
        (.., None) => Ruling::Spectator,
        _ if claim.rank >= current.rank => Ruling::Refuse(Refusal::Elsewhere(None)),
        (.., Some(player)) => Ruling::Restore(player),
    }
}
