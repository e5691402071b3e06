//! How a match began, as replays and saves store it. A change to this, or to a type in it, needs a
//! new version of both formats.

use serde::{Deserialize, Serialize};

use super::roster::{Lobby, MemberKind, Occupant};
use super::{GameBuild, MatchId, MatchSetup, MatchStart, Rules, SharedFile};
use crate::codec::Payload;
use crate::identity::IdentityKey;
use crate::ids::{MatchNumber, PeerId};
use crate::lockstep::TickRate;
use crate::text::Text;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredSetup {
    game: Text,
    version: Text,
    seed: u64,
    rate: TickRate,
    pub host: PeerId,
    pub(super) members: Vec<(PeerId, MemberKind, Text)>,
    pub(super) seats: Vec<(Occupant, Payload)>,
    pub(super) settings: Payload,
    pub(super) files: Vec<SharedFile>,
    /// A file that has any keeps them after the rest of its first frame.
    #[serde(skip)]
    pub identities: Vec<(PeerId, IdentityKey)>,
}

impl StoredSetup {
    pub fn of(setup: &MatchSetup) -> Self {
        let (lobby, GameBuild { game, version, .. }) = (setup.lobby(), setup.start.build.clone());
        let members = lobby.members().iter().map(|it| (it.id(), it.kind(), it.name().into()));
        let seats = lobby.seats().iter().map(|seat| (seat.occupant(), seat.settings().clone()));
        Self {
            game,
            version,
            seed: setup.seed(),
            rate: setup.rules.rate,
            host: lobby.host(),
            members: members.collect(),
            seats: seats.collect(),
            settings: lobby.settings().clone(),
            files: lobby.files().to_vec(),
            identities: lobby
                .members()
                .iter()
                .filter_map(|it| Some((it.id(), it.identity()?)))
                .collect(),
        }
    }

    /// The setup as far as a game can see it, unless the file held nonsense.
    pub fn into_setup(self, own_id: PeerId) -> Option<MatchSetup> {
        let lobby = Lobby::as_stored(&self);
        if !lobby.is_sound() || lobby.seats().is_empty() {
            return None;
        }
        let build = GameBuild { game: self.game, version: self.version, ..GameBuild::default() };
        let (id, match_number) = (MatchId([0; 16]), MatchNumber(0));
        let start = MatchStart { id, match_number, seed: self.seed, build, lobby };
        Some(MatchSetup::new(start, Rules::at(self.rate), own_id))
    }
}
