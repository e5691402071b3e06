//! What a lobby knows of the save that it is going to resume.

use serde::{Deserialize, Serialize};

use super::roster::Occupant;
use super::{MatchSetup, SharedFile};
use crate::ids::{SeatId, SeatSet, TickNumber};
use crate::text::Text;

/// The [`Save`](crate::Save) from which a lobby's next match goes on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedMatch {
    file: SharedFile,
    tick: TickNumber,
    pub(super) seed: u64,
    /// The seats that had a holder, as far as the game had been told.
    pub(crate) played: SeatSet,
    players: Vec<Option<Text>>,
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
        let name = |occupant| match occupant {
            Occupant::Player(peer) => setup.lobby().member(peer).map(|member| member.name().into()),
            _ => None,
        };
        let players = setup.lobby().seats().iter().map(|seat| name(seat.occupant())).collect();
        Self { file, tick, seed: setup.seed(), played, players }
    }

    pub(super) fn is_sound(&self) -> bool {
        self.file.is_sound() && self.tick <= Self::LAST_TICK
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

    /// The name of the player who had this seat. One who joins under that name gets it again.
    pub fn player(&self, seat: SeatId) -> Option<&str> {
        self.players.get(seat.index())?.as_ref().map(Text::as_str)
    }
}
