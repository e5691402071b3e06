//! How a match began, as replays and saves store it. A change to this, or to a type in it, needs a
//! new version of both formats.

use serde::{Deserialize, Serialize};

use super::roster::{Lobby, MemberKind, Occupant};
use super::{Edition, Kickoff, MatchId, MatchSetup, Rules};
use crate::codec::Payload;
use crate::ids::{PeerId, Round};
use crate::lockstep::TickRate;
use crate::text::Text;
use crate::transfer::SharedFile;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lineup {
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

impl Lineup {
    pub fn of(setup: &MatchSetup) -> Self {
        let (lobby, Edition { game, version, .. }) = (setup.lobby(), setup.kickoff.edition.clone());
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
        let edition = Edition { game: self.game, version: self.version, ..Edition::default() };
        let kickoff =
            Kickoff { id: MatchId([0; 16]), round: Round(0), seed: self.seed, edition, lobby };
        Some(MatchSetup { kickoff: kickoff.into(), rules: Rules::at(self.rate), own_id })
    }
}
