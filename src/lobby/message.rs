//! What host and guests tell each other outside the simulation.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Rules;
use super::admission::{Application, Refusal};
use super::roster::{Lobby, LobbyChange, LobbyError, Terms};
use crate::game::DropReason;
use crate::ids::{PeerId, Round};
use crate::lockstep::Delay;
use crate::mesh::Contact;
use crate::text::Text;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Message {
    Join(Application),
    FromGuest(Request),
    Refused(Refusal),
    Welcome { you: PeerId, lobby: Lobby },
    FromHost(Notice),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    Ready(Terms, bool),
    Change(LobbyChange),
    /// The guest has a link to every peer of its first so many introductions that is still here.
    Linked(u32),
    Loaded(Round, Delay),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Notice {
    /// Of each pair, the newcomer calls.
    Introduce {
        peer: PeerId,
        contact: Contact,
        call: bool,
    },
    Departed(PeerId, DropReason),
    State(Lobby),
    Vetoed(Veto),
    Load {
        round: Round,
        seed: u64,
        rules: Rules,
        lobby: Lobby,
    },
    /// The first tick falls due `countdown` after this was sent.
    Go {
        need: Delay,
        countdown: Duration,
    },
    /// The host itself did not load in time.
    Cancel,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Veto {
    Impossible(LobbyError),
    Declined(Text),
}
