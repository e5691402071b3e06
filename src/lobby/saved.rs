//! What a lobby knows of the save that it is going to resume.

use serde::{Deserialize, Serialize};

use super::roster::Occupant;
use super::{MatchSetup, SharedFile, names};
use crate::identity::IdentityKey;
use crate::ids::{SeatId, SeatSet, TickNumber};
use crate::limits::MAX_STAR_SEATS;
use crate::text::Text;

/// The [`Save`](crate::Save) from which a lobby's next match goes on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedMatch {
    file: SharedFile,
    tick: TickNumber,
    pub(super) seed: u64,
    /// The seats that had a holder, as far as the game had been told.
    pub(crate) played: SeatSet,
    owners: Vec<Option<Owner>>,
    /// The seats that the host has given to somebody by hand.
    given_away: SeatSet,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Owner {
    name: Text,
    identity: Option<IdentityKey>,
}

/// What shows that a player had a seat. The later is the stronger.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Claim {
    Name,
    Identity,
}

impl SavedMatch {
    /// It leaves a resumed match half of all tick numbers.
    pub(crate) const LAST_TICK: TickNumber = TickNumber(u32::MAX / 2);

    pub(crate) fn new(
        file: SharedFile,
        setup: &MatchSetup,
        tick: TickNumber,
        played: SeatSet,
    ) -> Self {
        let owner = |occupant| {
            let Occupant::Player(peer) = occupant else { return None };
            setup
                .lobby()
                .member(peer)
                .map(|it| Owner { name: it.name().into(), identity: it.identity() })
        };
        let owners = setup.lobby().seats().iter().map(|seat| owner(seat.occupant())).collect();
        Self { file, tick, seed: setup.seed(), played, owners, given_away: SeatSet::default() }
    }

    pub(super) fn is_sound(&self) -> bool {
        self.file.is_sound() && self.tick <= Self::LAST_TICK && self.owners.len() <= MAX_STAR_SEATS
    }

    /// The save's file. A player who lacks it fetches it unasked, with
    /// [`Event::SaveDownload`](crate::Event::SaveDownload) for progress.
    pub fn file(&self) -> &SharedFile {
        &self.file
    }

    /// The tick after which the match goes on.
    pub fn tick(&self) -> TickNumber {
        self.tick
    }

    /// The name of the player who had this seat. One who joins under that name gets it again, unless
    /// two players had it or their identities differ.
    pub fn player(&self, seat: SeatId) -> Option<&str> {
        self.owners.get(seat.index())?.as_ref().map(|owner| owner.name.as_str())
    }

    /// The identity of the player who had this seat, and who gets it again under any name.
    pub fn identity(&self, seat: SeatId) -> Option<IdentityKey> {
        self.owners.get(seat.index())?.as_ref()?.identity
    }

    /// The seat that a player had, if that is beyond doubt.
    pub(super) fn seat_of(
        &self,
        name: &str,
        identity: Option<IdentityKey>,
    ) -> Option<(SeatId, Claim)> {
        let owners = (0..=u8::MAX)
            .map(SeatId)
            .zip(&self.owners)
            .filter_map(|(seat, owner)| Some((seat, owner.as_ref()?)));
        if let Some((seat, _)) =
            owners.clone().find(|(_, it)| identity.is_some() && it.identity == identity)
        {
            return Some((seat, Claim::Identity));
        }
        // "Ann" may as well have been the one whom the lobby called "Ann (2)".
        let typed = names::folded(name);
        let mut alike = owners.filter(|(_, owner)| {
            let known = names::folded(owner.name.as_str());
            (known == typed || names::stem(&known) == typed)
                && identity.and(owner.identity).is_none()
        });
        let (seat, _) = alike.next()?;
        alike.next().is_none().then_some((seat, Claim::Name))
    }

    pub(super) fn is_kept(&self, seat: SeatId) -> bool {
        self.player(seat).is_some() && !self.given_away.contains(seat)
    }

    pub(super) fn stop_keeping(&mut self, seat: SeatId) {
        self.given_away = self.given_away.with(seat, true);
    }
}
