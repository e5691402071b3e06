//! Before a match and between matches: admission, seats, settings, and loading.
//!
//! The host owns the [`Lobby`] and sends copies. Guests ask it for changes.

mod admission;
mod file;
mod guest;
mod host;
mod joiner;
mod message;
mod names;
mod password;
mod requests;
mod role;
mod roster;
mod saved;
mod stored;
#[cfg(test)]
pub(crate) mod tests;
mod underway;

use std::time::Duration;

pub use admission::JoinError;
pub(crate) use admission::{Application, ContentHash, GameBuild, Refusal};
pub use file::SharedFile;
pub(crate) use host::HostPolicy;
pub(crate) use joiner::{Destination, read_answer};
pub(crate) use message::Welcome;
pub(crate) use password::Password;
pub use requests::RequestId;
pub(crate) use role::{LobbyConfig, LobbyRole};
pub use roster::{Lobby, LobbyChange, LobbyError, Member, MemberKind, Occupant, Seat};
pub use saved::SavedMatch;
use serde::{Deserialize, Serialize};
pub(crate) use stored::StoredSetup;
pub(crate) use underway::Underway;

use crate::codec::Payload;
use crate::game::{DropReason, Recovery, Speed};
use crate::identity::{Identity, IdentityKey};
use crate::ids::{MatchNumber, PeerId, SeatId, SeatSet, TickNumber};
use crate::lockstep::{Delay, TickRate, Tolerance, TurnPolicy};
use crate::text::Text;

/// What a peer says of itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct Profile {
    pub build: GameBuild,
    pub name: Text,
    pub identity: Option<Identity>,
    pub password: Option<Password>,
    pub credentials: Payload,
    pub spectates: bool,
}

/// How the engine runs a match. The host's rules hold for everybody.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub rate: TickRate,
    pub turns: TurnPolicy,
    pub check_every: u32,
    pub recovery: Recovery,
    pub trusts_host: bool,
    /// No slow machine takes the match below this.
    pub slowest: Speed,
    pub tolerance: Tolerance,
    pub spectators: u8,
    pub spectator_delay: Duration,
    /// The next host has to ask of joiners what the first host did.
    pub has_password: bool,
    pub reviews_joins: bool,
    pub allows_drop_in: bool,
}

impl Rules {
    /// For a match that is only read from a file, and so needs no more than its rate.
    fn at(rate: TickRate) -> Self {
        Self {
            rate,
            turns: TurnPolicy::Fixed(Delay::MIN),
            check_every: 1,
            recovery: Recovery::default(),
            trusts_host: false,
            slowest: Speed::MIN,
            tolerance: Tolerance::ENDLESS,
            spectators: 0,
            spectator_delay: Duration::ZERO,
            has_password: false,
            reviews_joins: false,
            allows_drop_in: false,
        }
    }
}

/// Known only to those who have been in the match.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MatchId([u8; 16]);

impl std::fmt::Debug for MatchId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

/// How a match began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MatchStart {
    pub id: MatchId,
    pub match_number: MatchNumber,
    seed: u64,
    pub build: GameBuild,
    pub lobby: Lobby,
}

/// All that a game needs to build its first state. It is the same on every peer, but for
/// [`own_id`](Self::own_id) and [`own_seat`](Self::own_seat).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MatchSetup {
    pub(crate) start: Box<MatchStart>,
    pub(crate) rules: Rules,
    own_id: PeerId,
    /// Our seat, if we have dropped in.
    late_seat: Option<SeatId>,
}

impl MatchSetup {
    fn new(start: MatchStart, rules: Rules, own_id: PeerId) -> Self {
        Self { start: start.into(), rules, own_id, late_seat: None }
    }

    /// Whether this peer plays or referees.
    pub(crate) fn is_player(&self) -> bool {
        self.late_seat.is_some() || self.lobby().players().contains(self.own_id)
    }

    /// The seats that the game has been told are played, before the first tick.
    pub(crate) fn played(&self) -> SeatSet {
        self.lobby().saved_match().map_or_else(|| self.held(), |saved| saved.played)
    }

    pub(crate) fn held(&self) -> SeatSet {
        self.played_seats().fold(SeatSet::default(), |seats, seat| seats.with(seat, true))
    }

    /// The seed for the game's random numbers. Each match has a new one.
    pub fn seed(&self) -> u64 {
        self.start.seed
    }

    /// Ticks in a second, as the host has set it.
    pub fn tick_rate(&self) -> u32 {
        self.rules.rate.get()
    }

    /// The members, seats and settings as they were at the start.
    pub fn lobby(&self) -> &Lobby {
        &self.start.lobby
    }

    /// The seats that a player or an AI holds.
    pub fn played_seats(&self) -> impl Iterator<Item = SeatId> {
        self.lobby().seats().iter().filter(|seat| seat.holder().is_some()).map(Seat::id)
    }

    /// The tick of the first state: 0, or that of the [save](Lobby::saved_match) that is resumed.
    pub fn first_tick(&self) -> TickNumber {
        self.lobby().saved_match().map_or(TickNumber(0), SavedMatch::tick)
    }

    /// This peer.
    pub fn own_id(&self) -> PeerId {
        self.own_id
    }

    /// The seat of this peer's player. A spectator and a referee have none. One who has
    /// [dropped in](crate::Config::drop_in) has a seat that [`lobby`](Self::lobby) shows as open, or as an AI's.
    pub fn own_seat(&self) -> Option<SeatId> {
        self.late_seat.or_else(|| self.lobby().seat_of(self.own_id))
    }
}

/// Something that happened in the lobby.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LobbyEvent {
    /// The lobby is not as it was. A joiner gets this first when it has been let in.
    Changed,
    /// A peer is out of the session.
    #[non_exhaustive]
    Departed {
        /// The peer.
        peer: PeerId,
        /// Why it is out.
        reason: DropReason,
    },
    /// The host has gone or [trails](crate::Event::Trailing), and another peer has taken its place. In the lobby, nobody is ready any
    /// more; in a match, play goes on.
    #[non_exhaustive]
    HostChanged {
        /// The new host, which may be this peer.
        host: PeerId,
    },
    /// For a host that reviews joins: somebody with the right version and password wants in.
    #[non_exhaustive]
    JoinRequest {
        /// What to accept or decline.
        request: RequestId,
        /// The joiner's name.
        name: String,
        /// Its lasting identity, if it has shown one. That has been proven.
        identity: Option<IdentityKey>,
        /// Whatever the joiner's game sent to vouch for it.
        credentials: Payload,
        /// Whether it asks to watch, and not for a seat.
        spectates: bool,
    },
    /// For a host that reviews changes: a guest asks for one.
    #[non_exhaustive]
    ChangeRequest {
        /// What to accept or decline.
        request: RequestId,
        /// The guest.
        from: PeerId,
        /// What it wants.
        change: LobbyChange,
    },
    /// The host did not make a change that this peer asked for.
    #[non_exhaustive]
    Vetoed {
        /// Why not, in words for the player.
        reason: String,
    },
}

/// What the lobby tells the session.
#[derive(Debug)]
pub(crate) enum Output {
    Event(LobbyEvent),
    Load(MatchSetup),
    /// We are in the lobby of a match that has started, for the first time or again.
    Underway(MatchSetup),
    /// The link to the host of a running match is gone, and we are in no view that could name
    /// another.
    HostLostInMatch,
    /// This member of the match's view is not in the lobby, and has to go from the view too.
    NotInLobby(PeerId),
    Go {
        countdown: Duration,
        need: Delay,
    },
    /// Loading is off, because of what became of this host.
    Cancel(PeerId, DropReason),
    /// The host has gone, and nobody has taken its place.
    HostLost(DropReason),
    /// The host has put us out.
    Removed(DropReason),
}

/// How long the host leaves a joiner or a guest waiting for its game's decision.
const DECISION_TIME: Duration = Duration::from_secs(60);
