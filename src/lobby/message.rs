//! What host and guests tell each other outside the simulation.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::admission::{Application, Refusal};
use super::password::Challenge;
use super::roster::{Lobby, LobbyChange, LobbyError, Revision};
use super::{MatchStart, Rules};
use crate::game::DropReason;
use crate::ids::{MatchNumber, PeerId, PeerSet};
use crate::lockstep::{Delay, Latecomer};
use crate::net::Contact;
use crate::text::Text;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Message {
    Join(Application),
    FromGuest(Request),
    Refused(Refusal),
    Welcome(Welcome),
    FromHost(Notice),
    /// From a joiner that has a password, before its application.
    WantsChallenge,
    /// There is none if the host asks for no password.
    Challenge(Option<Challenge>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub you: PeerId,
    pub lobby: Lobby,
    pub rules: Rules,
    /// The match that is loading or running, and whether it has started.
    pub underway: Option<(Box<MatchStart>, bool)>,
    /// Those who have dropped in. The receiver is among them if it is about to.
    pub latecomers: Vec<Latecomer>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    Ready(Revision, bool),
    Change(LobbyChange),
    LinkReport(LinkReport),
    /// The guest has lost its host, and takes the receiver for the new one.
    Follow,
    Loaded(MatchNumber, Delay),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Notice {
    /// Of each pair, the newcomer calls.
    Introduce {
        peer: PeerId,
        contact: Contact,
        call: bool,
        is_spectator: bool,
    },
    Departed(PeerId, DropReason),
    State(Lobby),
    Vetoed(Veto),
    Load(MatchStart),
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

/// After so many introductions, the guest has a settled link to every member but these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LinkReport {
    pub introductions: u32,
    pub missing: PeerSet,
}
