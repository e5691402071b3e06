//! What the players sign. A change to a type in here needs a new version of the result format.

use std::fmt;

use blake2::{Blake2s256, Digest};
use serde::{Deserialize, Serialize};

use crate::codec::{self, Payload};
use crate::game::Checksum;
use crate::identity::{Signature, Signer};
use crate::ids::{PeerId, SeatId, TickNumber};
use crate::lobby::{GameBuild, MatchSetup, MemberKind, Occupant, SharedFile};
use crate::net::PublicKey;
use crate::text::Text;
use crate::verify::MatchResult;

/// Names one match: a hash of its players, their keys, its settings and a random number. As text it
/// is 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MatchHash([u8; 32]);

impl MatchHash {
    /// The BLAKE2s hash.
    pub fn to_bytes(self) -> [u8; 32] {
        self.0
    }
}

impl fmt::Display for MatchHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for MatchHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl MatchSetup {
    /// The name under which this match's [result](crate::SignedResult) will come. A setup from a
    /// replay or a save has lost some of what goes into it.
    pub fn match_hash(&self) -> MatchHash {
        Start::of(self).hash()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Voter {
    pub peer: PeerId,
    pub name: Text,
    pub link_key: PublicKey,
    pub signer: Signer,
}

/// How the match began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Start {
    /// A hash of the match's id, which is a secret among its members.
    nonce: [u8; 32],
    pub build: GameBuild,
    pub seed: u64,
    pub tick_rate: u32,
    pub first_tick: TickNumber,
    pub voters: Vec<Voter>,
    pub referee: Option<PeerId>,
    pub is_star: bool,
    pub seats: Vec<(Occupant, Payload)>,
    pub settings: Payload,
    pub files: Vec<SharedFile>,
    pub save: Option<SharedFile>,
}

/// How it ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct End {
    pub result: MatchResult,
    pub tick: TickNumber,
    pub checksum: Checksum,
    /// This and the outcome are blank in a void match.
    pub input_hash: [u8; 32],
    pub outcome: Payload,
    pub latecomers: Vec<(SeatId, Voter)>,
}

/// A player has left on purpose after this tick, and gives up its vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Concession {
    pub peer: PeerId,
    pub tick: TickNumber,
    pub signature: Signature,
}

impl Start {
    pub fn of(setup: &MatchSetup) -> Self {
        let lobby = setup.lobby();
        let voters = lobby.members().iter().filter(|member| member.kind() != MemberKind::Spectator);
        let voters = voters.map(|it| Voter {
            peer: it.id(),
            name: it.name().into(),
            link_key: it.key,
            signer: it.signer,
        });
        Self {
            nonce: hash(&setup.start.id),
            build: setup.start.build.clone(),
            seed: setup.seed(),
            tick_rate: setup.tick_rate(),
            first_tick: setup.first_tick(),
            voters: voters.collect(),
            referee: lobby.referee(),
            is_star: lobby.is_star,
            seats: lobby.seats().iter().map(|it| (it.occupant(), it.settings().clone())).collect(),
            settings: lobby.settings().clone(),
            files: lobby.files().to_vec(),
            save: lobby.saved_match().map(|saved| saved.file().clone()),
        }
    }

    pub fn hash(&self) -> MatchHash {
        MatchHash(hash(self))
    }

    /// Those of the start, and then those who dropped in.
    pub fn all_voters<'a>(&'a self, end: &'a End) -> impl Iterator<Item = &'a Voter> {
        self.voters.iter().chain(end.latecomers.iter().map(|(_, voter)| voter))
    }
}

impl End {
    pub fn hash(&self) -> [u8; 32] {
        hash(self)
    }
}

/// What `peer` signs to confirm the end with this hash.
pub(super) fn confirmation(start: MatchHash, end: [u8; 32], peer: PeerId) -> Vec<u8> {
    [&b"quickmarch result 1"[..], &start.0, &end, &[peer.0]].concat()
}

pub(super) fn concession(start: MatchHash, peer: PeerId, tick: TickNumber) -> Vec<u8> {
    [&b"quickmarch concession 1"[..], &start.0, &[peer.0], &tick.0.to_le_bytes()].concat()
}

impl Concession {
    pub fn is_signed_by(&self, voter: &Voter, start: MatchHash) -> bool {
        voter.peer == self.peer
            && voter.signer.has_signed(&concession(start, self.peer, self.tick), self.signature)
    }
}

fn hash(value: &impl Serialize) -> [u8; 32] {
    Blake2s256::digest(codec::encode_message(value)).into()
}
