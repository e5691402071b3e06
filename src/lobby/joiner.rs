//! A joiner's way from the first hello to the host's yes or no.

use std::time::Duration;

use super::admission::{Application, JoinError};
use super::guest::Guest;
use super::message::Message;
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
                post.mesh.call_host_in_room(terms.profile.name.clone(), post.now + patience);
                Stage::InRoom(code)
            }
        };
        Self { profile: terms.profile.clone(), host_key: terms.host_key, stage, wants_ready: false }
    }

    /// Takes effect once we are in.
    pub fn set_ready(&mut self, ready: bool) {
        self.wants_ready = ready;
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

    /// Returns the guest that we have become, if the event was the host's yes.
    pub fn on_event(
        &mut self,
        event: MeshEvent,
        post: &mut Post,
    ) -> Result<Option<Guest>, JoinError> {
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
                self.on_answer(host, &message, post).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn apply(&mut self, host: StrangerId, post: &mut Post) -> Result<(), JoinError> {
        let keys = post.mesh.link(Remote::Stranger(host)).ok_or(JoinError::Interrupted)?.keys();
        if self.host_key.is_some_and(|key| key != keys.remote) {
            return Err(JoinError::HostKey);
        }
        let Profile { edition, name, password, credentials } = self.profile.clone();
        let password_proof = password.map(|password| password.proof(keys.transcript));
        let candidates = post.mesh.own_candidates().to_vec();
        let application = Application { edition, password_proof, name, credentials, candidates };
        post.send(Remote::Stranger(host), Topic::Lobby, &Message::Join(application));
        self.stage = Stage::Asked(host);
        Ok(())
    }

    fn on_answer(
        &self,
        host: StrangerId,
        message: &[u8],
        post: &mut Post,
    ) -> Result<Guest, JoinError> {
        let Ok((Topic::Lobby, body)) = Topic::read(message) else {
            return Err(JoinError::Interrupted);
        };
        match codec::decode(body) {
            Ok(Message::Refused(refusal)) => Err(refusal.explain(&self.profile.edition)),
            Ok(Message::Welcome { you, lobby, rules }) if Guest::belongs(you, &lobby) => {
                post.mesh.set_own_id(you);
                post.mesh.adopt(post.now, host, lobby.host(), &[]);
                let mut guest = Guest::new(you, lobby, rules);
                if self.wants_ready {
                    guest.set_ready(true, post);
                }
                Ok(guest)
            }
            _ => Err(JoinError::Interrupted),
        }
    }
}
