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

/// `key` is that of the link on which the claim came.
pub(super) fn judge<'a>(
    claim: Comeback,
    key: PublicKey,
    own_id: PeerId,
    lobby: &Lobby,
    current: Option<&'a Current>,
    mesh: &Mesh,
) -> Ruling<'a> {
    let Some(current) = current.filter(|current| current.kickoff.id == claim.to) else {
        return Ruling::Refuse(Refusal::MatchOver);
    };
    if let Some(reason) = lobby.departure_of(key).filter(|reason| reason.is_final()) {
        return Ruling::Refuse(Refusal::Barred(reason));
    }
    let (player, host) = (current.kickoff.lobby.player_with(key), lobby.host());
    let is_back_from_the_dead =
        |player: &Member| !claim.is_playing && current.voters.contains(player.id());
    match player {
        _ if current.is_isolated || !current.has_started || key == mesh.key() => {
            Ruling::Refuse(Refusal::Elsewhere(None))
        }
        Some(player) if player.id() == host && is_back_from_the_dead(player) => {
            Ruling::Supersede(host, Refusal::Elsewhere(None))
        }
        _ if own_id != host => Ruling::Refuse(Refusal::Elsewhere(mesh.contact(host))),

        None => Ruling::Spectator,
        Some(player) if is_back_from_the_dead(player) => {
            Ruling::Supersede(player.id(), Refusal::Later)
        }
        Some(player) if current.voters.contains(player.id()) => Ruling::Refuse(Refusal::Later),
        Some(player) => Ruling::Restore(player),
    }
}
