//! Who gets in, and what the others are told.

use std::time::Duration;

use blake2::{Blake2s256, Digest};
use serde::{Deserialize, Serialize};

use super::password::Proof;
use super::{Profile, Rules};
use crate::codec::Payload;
use crate::game::DropReason;
use crate::identity::Signer;
use crate::net::{
    Address, Candidate, Contact, Dialer, KeyPair, NoRoute, PROTOCOL_VERSION, PublicKey, RoomCode,
    Transcript,
};
use crate::text::Text;

/// What must be the same on both sides for them to play together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GameBuild {
    pub game: Text,
    pub version: Text,
    pub content: ContentHash,
}

/// A digest of whatever the game gave to identify its content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ContentHash([u8; 32]);

impl ContentHash {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Blake2s256::digest(bytes).into())
    }
}

/// What a joiner says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Application {
    pub build: GameBuild,
    pub(super) password_proof: Option<Proof>,
    pub name: Text,
    pub signer: Signer,
    pub credentials: Payload,
    pub candidates: Vec<Candidate>,
    pub spectates: bool,
}

impl Application {
    pub fn new(profile: &Profile, net: &impl Dialer) -> Self {
        let Profile { build, name, credentials, spectates, .. } = profile.clone();
        let signer = Signer::new(net.key_pair(), profile.identity.as_ref());
        let candidates = net.own_candidates().to_vec();
        Self { build, password_proof: None, name, signer, credentials, candidates, spectates }
    }

    /// Whether it shows the password that a host with this profile and these rules asks for. A next
    /// host that has come back with a ticket does not know it, and so can let nobody in.
    pub(super) fn has_password(
        &self,
        host: &Profile,
        rules: Rules,
        own: &KeyPair,
        link: Transcript,
    ) -> bool {
        let both = host.password.as_ref().zip(self.password_proof.as_ref());
        !rules.has_password
            || both.is_some_and(|(password, proof)| password.accepts(proof, own, link))
    }

    /// `key` is that of the link on which it came.
    pub(super) fn check(
        &self,
        build: &GameBuild,
        key: PublicKey,
        has_password: bool,
    ) -> Result<(), Refusal> {
        if self.build.game != build.game {
            Err(Refusal::Game(build.game.clone()))
        } else if self.build.version != build.version {
            Err(Refusal::GameVersion(build.version.clone()))
        } else if !has_password {
            Err(Refusal::Password)
        } else if self.build.content != build.content {
            Err(Refusal::Content)
        } else if !self.signer.is_proven_for(key) {
            Err(Refusal::Declined("the identity is not proven".into()))
        } else {
            Ok(())
        }
    }
}

/// The host's no, as it travels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Refusal {
    Game(Text),
    GameVersion(Text),
    Content,
    Password,
    Full,
    Started,
    Declined(Text),
    Undecided,
    NoSpectators,
    NotHost,
    /// The sender has handed the role of host to this player.
    Moved(Contact),
    Banned,
    IdentityInUse,
}

impl Refusal {
    pub fn explain(self, ours: &GameBuild) -> JoinError {
        match self {
            Self::Game(host) => {
                JoinError::Game { host: host.into(), ours: ours.game.clone().into() }
            }
            Self::GameVersion(host) => {
                JoinError::GameVersion { host: host.into(), ours: ours.version.clone().into() }
            }
            Self::Content => JoinError::Content,
            Self::Password => JoinError::Password,
            Self::Full => JoinError::Full,
            Self::Started => JoinError::Started,
            Self::Declined(reason) => JoinError::Declined { reason: reason.into() },
            Self::Undecided => JoinError::Undecided,
            Self::NoSpectators => JoinError::NoSpectators,
            Self::Banned => JoinError::Banned,
            Self::IdentityInUse => JoinError::IdentityInUse,
            Self::NotHost | Self::Moved(_) => JoinError::Interrupted,
        }
    }
}

/// Why this peer did not get into the lobby.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JoinError {
    /// Nothing answered.
    #[error(
        "no host answered at {address} in {waited:.0?}; check the address, that the host is \
         running, and that no firewall on the way blocks UDP"
    )]
    #[non_exhaustive]
    Unreachable {
        /// The first address that was tried.
        address: Address,
        /// For how long.
        waited: Duration,
    },
    /// The room server cannot be reached.
    #[error("cannot reach the room server: {reason}")]
    #[non_exhaustive]
    RoomServer {
        /// What went wrong.
        reason: String,
    },
    /// No host is in the room.
    #[error("no match has the room code {code}")]
    #[non_exhaustive]
    NoSuchRoom {
        /// The code that was given.
        code: RoomCode,
    },
    /// The host is in the room, and no datagram gets through to it.
    #[error(transparent)]
    NoRoute(NoRoute),
    /// The host answered, and was gone before it had let us in.
    #[error("the host stopped answering before it had let us in")]
    Interrupted,
    /// Whoever answered does not have the key that the invitation named.
    #[error("the host's key is not the one expected; somebody else answered at that address")]
    HostKey,
    /// The two engines speak different protocols.
    #[error(
        "the host speaks version {host} of the network protocol, and we version {ours}; whoever has the older game must update it"
    )]
    ProtocolVersion {
        /// The host's version.
        host: u16,
        /// Our version.
        ours: u16,
    },
    /// The host is playing another game.
    #[error("the host is playing {host}, not {ours}")]
    Game {
        /// The name of the host's game.
        host: String,
        /// The name of ours.
        ours: String,
    },
    /// The host has another version of the game.
    #[error("the host has version {host} of the game, and we have {ours}")]
    GameVersion {
        /// The host's version.
        host: String,
        /// Our version.
        ours: String,
    },
    /// The content hashes differ.
    #[error("the host has different game content, such as other maps or mods")]
    Content,
    /// The password is wrong, or none was given.
    #[error("the password is wrong or missing")]
    Password,
    /// No seat is open.
    #[error("the match is full")]
    Full,
    /// The match is loading or running, and takes nobody who [drops in](crate::Config::drop_in) just now.
    #[error("the match has already started")]
    Started,
    /// The host takes no spectators, or no more.
    #[error("the match has no room for a spectator")]
    NoSpectators,
    /// The ticket's match has ended.
    #[error("the match is over")]
    MatchOver,
    /// The ticket's player was put out for good.
    #[error("this player {reason}, and may not come back to the match")]
    #[non_exhaustive]
    Barred {
        /// Why.
        reason: DropReason,
    },
    /// None of the ticket's players let us back in.
    #[error(
        "none of the match's players answered in time; they may have stopped, or have moved to addresses that only a room server could tell"
    )]
    Deserted,
    /// The host's game said no.
    #[error("the host declined: {reason}")]
    Declined {
        /// Its words.
        reason: String,
    },
    /// The host's game said neither yes nor no.
    #[error("the host did not decide in time whether to let us in")]
    Undecided,
    /// The host's name cannot be looked up.
    #[error("cannot find the host {name:?}: {reason}")]
    #[non_exhaustive]
    Lookup {
        /// The name.
        name: String,
        /// What the resolver said.
        reason: String,
    },
    /// We joined the room over WebRTC, as a page must, and its host is on UDP.
    #[error("the match in this room is played over UDP, and cannot be joined over WebRTC")]
    HostUsesUdp,
    /// We joined the room over UDP, and its host is on WebRTC.
    #[error("the match in this room is played over WebRTC, and cannot be joined over UDP")]
    HostUsesWebRtc,
    /// The host has [banned](crate::Session::ban) our identity.
    #[error("the host has banned this player")]
    Banned,
    /// Our identity is the host's, or that of a player of the running match.
    #[error(
        "this player is hosting or playing the match already; a player who has crashed comes back with its ticket"
    )]
    IdentityInUse,
}

impl JoinError {
    pub(crate) fn protocol_version(host: u16) -> Self {
        Self::ProtocolVersion { host, ours: PROTOCOL_VERSION }
    }
}
