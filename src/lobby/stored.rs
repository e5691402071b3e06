//! How a match began, as replays and saves store it. A change to this, or to a type in it, needs a
//! new version of both formats.

use serde::{Deserialize, Serialize};

use super::roster::{Lobby, MemberKind, Occupant};
use super::{GameBuild, MatchId, MatchSetup, MatchStart, Rules, SharedFile};
use crate::codec::Payload;
use crate::ids::{MatchNumber, PeerId};
use crate::lockstep::TickRate;
use crate::text::Text;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredSetup {
    game: Text,
    version: Text,
    seed: u64,
    rate: TickRate,
    pub(super) host: PeerId,
    pub(super) members: Vec<(PeerId, MemberKind, Text)>,
    pub(super) seats: Vec<(Occupant, Payload)>,
    pub(super) settings: Payload,
    pub(super) files: Vec<SharedFile>,
}

impl StoredSetup {
    pub fn of(setup: &MatchSetup) -> Self {
        let (lobby, GameBuild { game, version, .. }) = (setup.lobby(), setup.start.build.clone());
        Self {
            game,
            version,
            seed: setup.seed(),
            rate: setup.rules.rate,
            host: lobby.host(),
            members: lobby
                .members()
                .iter()
                .map(|member| (member.id(), member.kind(), member.name().into()))
                .collect(),
            seats: lobby
                .seats()
                .iter()
                .map(|seat| (seat.occupant(), seat.settings().clone()))
                .collect(),
            settings: lobby.settings().clone(),
            files: lobby.files().to_vec(),
        }
    }

    pub fn host(&self) -> PeerId {
        self.host
    }

    /// The setup as far as a game can see it, unless the file held nonsense.
    pub fn into_setup(self, own_id: PeerId) -> Option<MatchSetup> {
        let lobby = Some(Lobby::as_stored(&self))
            .filter(|lobby| lobby.is_sound() && !lobby.seats().is_empty())?;
        let build = GameBuild { game: self.game, version: self.version, ..GameBuild::default() };
        let start = MatchStart {
            id: MatchId([0; 16]),
            match_number: MatchNumber(0),
            seed: self.seed,
            build,
            lobby,
        };
        Some(MatchSetup { start: start.into(), rules: Rules::at(self.rate), own_id })
    }
}
