//! A joiner's way from the first hello to the host's yes or no.

use std::time::Duration;

use super::admission::{Application, Comeback, JoinError, Refusal};
use super::guest::Guest;
use super::message::{Message, Welcome};
use super::{Profile, Terms};
use crate::codec;
use crate::link::PublicKey;
use crate::mesh::{Address, MeshEvent, Remote, RoomCode, RoomFailure, StrangerId};
use crate::post::{Post, Topic};
use crate::time::Moment;

/// Where the host is.
pub(crate) enum Destination {
    /// All the same host's, and at least one.
    Addresses(Vec<Address>),
    Room(RoomCode),
}

enum Stage {
    Calling {
        address: Address,
        since: Moment,
        patience: Duration,
    },
    /// The mesh says if the room leads to no host.
    InRoom(RoomCode),
    /// The mesh ends this wait if the host goes quiet or takes too long.
    Asked(StrangerId),
}

pub(super) struct Joiner {
    profile: Profile,
    host_key: Option<PublicKey>,
    stage: Stage,
    wants_ready: bool,
}

impl Joiner {
    pub fn new(terms: &Terms, destination: Destination, post: &mut Post) -> Self {
        let patience = terms.connect_timeout;
        let stage = match destination {
            Destination::Addresses(addresses) => {
                post.mesh.call_host(post.now, &addresses);
                Stage::Calling { address: addresses[0], since: post.now, patience }
            }
            Destination::Room(code) => {
                post.mesh.call_host_in_room(
                    post.now,
                    terms.profile.name.clone(),
                    Vec::new(),
                    post.now + patience,
                );
                Stage::InRoom(code)
            }
        };
        Self { profile: terms.profile.clone(), host_key: terms.host_key, stage, wants_ready: false }
    }

    /// Takes effect once we are in.
    pub fn set_ready(&mut self, ready: bool) {
        self.wants_ready = ready;
    }

    pub fn wants_ready(&self) -> bool {
        self.wants_ready
    }

    pub fn deadline(&self) -> Option<Moment> {
        match self.stage {
            Stage::Calling { since, patience, .. } => Some(since + patience),
            Stage::InRoom(_) | Stage::Asked(_) => None,
        }
    }

    pub fn poll(&self, post: &Post) -> Result<(), JoinError> {
        match self.stage {
            Stage::Calling { address, since, patience } if post.now >= since + patience => {
                Err(JoinError::Unreachable { address, waited: patience })
            }
            Stage::Asked(host) if post.mesh.link(Remote::Stranger(host)).is_none() => {
                Err(JoinError::Interrupted)
            }
            _ => Ok(()),
        }
    }

    /// Returns the host's yes.
    pub fn on_event(
        &mut self,
        event: MeshEvent,
        post: &mut Post,
    ) -> Result<Option<(StrangerId, Welcome)>, JoinError> {
        match (&self.stage, event) {
            (Stage::InRoom(code), MeshEvent::RoomFailed(failure)) => Err(match failure {
                RoomFailure::Server(reason) => JoinError::RoomServer { reason },
                RoomFailure::Empty => JoinError::NoSuchRoom { code: code.clone() },
                RoomFailure::OtherVersion(host) => JoinError::protocol_version(host),
                RoomFailure::NoRoute(no_route) => JoinError::NoRoute(no_route),
            }),
            (_, MeshEvent::OtherVersion(host)) => Err(JoinError::protocol_version(host)),
            (Stage::Calling { .. } | Stage::InRoom(_), MeshEvent::HostAnswered(host)) => {
                self.apply(host, post).map(|()| None)
            }
            (&Stage::Asked(host), MeshEvent::Message(from, message))
                if from == Remote::Stranger(host) =>
            {
                let answer = read_answer(&message).ok_or(JoinError::Interrupted)?;
                Ok(Some((host, answer.map_err(|refusal| refusal.explain(&self.profile.edition))?)))
            }
            _ => Ok(None),
        }
    }

    fn apply(&mut self, host: StrangerId, post: &mut Post) -> Result<(), JoinError> {
        let keys = post.mesh.link(Remote::Stranger(host)).ok_or(JoinError::Interrupted)?.keys();
        if self.host_key.is_some_and(|key| key != keys.remote) {
            return Err(JoinError::HostKey);
        }
        apply(host, &self.profile, None, post)?;
        self.stage = Stage::Asked(host);
        Ok(())
    }
}

/// Sends our application, and returns the key of whoever gets it.
pub(super) fn apply(
    to: StrangerId,
    profile: &Profile,
    comeback: Option<Comeback>,
    post: &mut Post,
) -> Result<PublicKey, JoinError> {
    let keys = post.mesh.link(Remote::Stranger(to)).ok_or(JoinError::Interrupted)?.keys();
    let Profile { edition, name, password, credentials, spectates } = profile.clone();
    let (key, password_proof) =
        (keys.remote, password.map(|password| password.proof(keys.transcript)));
    let candidates = post.mesh.own_candidates().to_vec();
    let application =
        Application { edition, password_proof, name, credentials, candidates, spectates, comeback };
    post.send(Remote::Stranger(to), Topic::Lobby, &Message::Join(application));
    Ok(key)
}

/// `None` if it is no answer, or a welcome that makes no sense.
pub(super) fn read_answer(message: &[u8]) -> Option<Result<Welcome, Refusal>> {
    let (Topic::Lobby, body) = Topic::read(message).ok()? else { return None };
    let is_sound = |welcome: &Welcome| {
        Guest::belongs(welcome.you, &welcome.lobby)
            && welcome.underway.as_ref().is_none_or(|(kickoff, _)| kickoff.lobby.is_sound())
    };
    match codec::decode(body).ok()? {
        Message::Refused(refusal) => Some(Err(refusal)),
        Message::Welcome(welcome) if is_sound(&welcome) => Some(Ok(welcome)),
        _ => None,
    }
}
