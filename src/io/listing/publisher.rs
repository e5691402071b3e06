//! Tells the room server who the host is, and keeps a public room's listing true.

use super::{check_details, game_and_content};
use crate::codec::Payload;
use crate::io::listing_wire::{Claim, Game, Listing, RoomRequest};
use crate::io::{OpenError, random};
use crate::lobby::Occupant;
use crate::session::{Endpoint, Opening, Outside, Phase, Settings};
use crate::text::Text;

/// Every session in a room has one, since any may become the host. A private host claims its room
/// too, which keeps others from listing it.
pub struct Publisher {
    token: Text,
    game: Game,
    content: Text,
    /// There are none if the room is private.
    details: Option<Payload>,
}

impl Publisher {
    pub fn new(
        outside: &Outside,
        settings: &Settings,
        opening: &Opening,
    ) -> Result<Self, OpenError> {
        // A game may use one config both to host in public and to join a friend's private room. So a
        // joiner's counts only if it names this very room, as that of `Room::pin` does.
        let applies = matches!(opening, Opening::Host(_)) || outside.code == opening.code();
        let details = outside.listing.clone().filter(|_| applies);
        details.as_ref().map(check_details).transpose()?;
        let (game, content) = game_and_content(&settings.lobby.profile.build);
        Ok(Self { token: format!("{:032x}", random()?).into(), game, content, details })
    }

    pub fn is_public(&self) -> bool {
        self.details.is_some()
    }

    /// What to send on a connection that has carried `last`, if that is out of date.
    pub fn poll(&self, endpoint: &Endpoint, last: &mut Option<Claim>) -> Option<RoomRequest> {
        let is_host = endpoint.with(|engine, _| engine.hosts_with_password().is_some());
        if !is_host && last.is_none() {
            return None;
        }
        let claim = Claim { token: self.token.clone(), listing: self.listing(endpoint) };
        if last.as_ref() == Some(&claim) {
            return None;
        }
        Some(RoomRequest::Host(last.insert(claim).clone()))
    }

    fn listing(&self, endpoint: &Endpoint) -> Option<Listing> {
        let details = self.details.as_ref()?;
        endpoint.with(|engine, _| {
            let password = engine.hosts_with_password()?;
            let lobby = engine.lobby().filter(|_| engine.phase() == Phase::Lobby)?;
            let seats = || lobby.seats().iter();
            Some(Listing {
                game: self.game.clone(),
                content: self.content.clone(),
                host: lobby.member(lobby.host())?.name().into(),
                key: engine.mesh.key_pair().public(),
                players: seats().filter(|seat| seat.holder().is_some()).count(),
                seats: seats().filter(|seat| seat.occupant() != Occupant::Closed).count(),
                password,
                details: details.clone(),
            })
        })
    }
}
