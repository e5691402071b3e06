//! A joiner's way from the first hello to the host's yes or no.

use std::time::Duration;

use super::admission::{Application, JoinError, Refusal};
use super::guest::Guest;
use super::message::{Message, Welcome};
use super::password::Challenge;
use super::{Lobby, LobbyConfig, Profile};
use crate::codec;
use crate::net::{
    Address, Contact, Dial, Dialer, HostName, MeshEvent, PublicKey, Remote, RoomCode, RoomFailure,
    StrangerId, Topic,
};
use crate::time::Moment;

/// Where the host is.
pub(crate) enum Destination {
    /// All the same host's, and at least one.
    Addresses(Vec<Address>),
    Name(HostName),
    Room(RoomCode),
}

enum Stage {
    LookingUp {
        name: String,
        until: Moment,
    },
    Calling {
        address: Address,
        until: Moment,
    },
    /// The mesh says if the room leads to no host.
    InRoom(RoomCode),
    /// The mesh ends this wait if the host goes quiet or takes too long.
    Asked(StrangerId),
    AwaitingChallenge(StrangerId),
}

impl Stage {
    fn call(addresses: Vec<Address>, patience: Duration, net: &mut impl Dialer) -> Self {
        let address = addresses[0];
        net.dial(Dial::CallHost(addresses));
        Self::Calling { address, until: net.now() + patience }
    }
}

pub(super) struct Joiner {
    profile: Profile,
    host_key: Option<PublicKey>,
    stage: Stage,
    patience: Duration,
    /// How many more times we let ourselves be sent on to another host.
    moves_left: u8,
    /// It takes effect once we are in.
    pub wants_ready: bool,
}

impl Joiner {
    pub fn new(config: &LobbyConfig, destination: Destination, net: &mut impl Dialer) -> Self {
        let patience = config.connect_timeout;
        let stage = match destination {
            Destination::Addresses(addresses) => Stage::call(addresses, patience, net),
            Destination::Name(host) => {
                let name = host.name.clone();
                net.dial(Dial::LookUpHost(host));
                Stage::LookingUp { name, until: net.now() + patience }
            }
            Destination::Room(code) => {
                let (name, gives_up_at) = (config.profile.name.clone(), net.now() + patience);
                net.dial(Dial::CallInRoom { name, keys: Vec::new(), gives_up_at });
                Stage::InRoom(code)
            }
        };
        Self {
            profile: config.profile.clone(),
            host_key: config.host_key,
            stage,
            patience,
            moves_left: 3,
            wants_ready: false,
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        match self.stage {
            Stage::LookingUp { until, .. } | Stage::Calling { until, .. } => Some(until),
            Stage::InRoom(_) | Stage::Asked(_) | Stage::AwaitingChallenge(_) => None,
        }
    }

    pub fn poll(&self, net: &impl Dialer) -> Result<(), JoinError> {
        match self.stage {
            Stage::LookingUp { ref name, until } if net.now() >= until => Err(JoinError::Lookup {
                name: name.clone(),
                reason: "no name server answers".into(),
            }),
            Stage::Calling { address, until } if net.now() >= until => {
                Err(JoinError::Unreachable { address, waited: self.patience })
            }
            Stage::Asked(host) | Stage::AwaitingChallenge(host) if net.stranger(host).is_none() => {
                Err(JoinError::Interrupted)
            }
            _ => Ok(()),
        }
    }

    /// Returns the host's yes.
    pub fn on_event(
        &mut self,
        event: MeshEvent,
        net: &mut impl Dialer,
    ) -> Result<Option<(StrangerId, Welcome)>, JoinError> {
        match (&self.stage, event) {
            (Stage::LookingUp { name, .. }, MeshEvent::HostLookedUp(outcome)) => {
                let addresses =
                    outcome.map_err(|reason| JoinError::Lookup { name: name.clone(), reason })?;
                self.stage = Stage::call(addresses, self.patience, net);
                Ok(None)
            }
            (Stage::InRoom(code), MeshEvent::RoomFailed(failure)) => Err(match failure {
                RoomFailure::Server(reason) => JoinError::RoomServer { reason },
                RoomFailure::Empty => JoinError::NoSuchRoom { code: code.clone() },
                RoomFailure::OtherVersion(host) => JoinError::protocol_version(host),
                RoomFailure::OtherTransport => {
                    let we_use_webrtc =
                        net.own_candidates().iter().any(|own| own.address.as_opaque().is_some());
                    if we_use_webrtc { JoinError::HostUsesUdp } else { JoinError::HostUsesWebRtc }
                }
                RoomFailure::NoRoute(no_route) => JoinError::NoRoute(no_route),
            }),
            (_, MeshEvent::OtherVersion(host)) => Err(JoinError::protocol_version(host)),
            (Stage::Calling { .. } | Stage::InRoom(_), MeshEvent::HostAnswered(host)) => {
                self.on_answered(host, net).map(|()| None)
            }
            (&Stage::AwaitingChallenge(host), MeshEvent::Message(from, message))
                if from == Remote::Stranger(host) =>
            {
                let body = Topic::read(&message).ok().filter(|(topic, _)| *topic == Topic::Lobby);
                let Some(Ok(Message::Challenge(challenge))) =
                    body.map(|(_, body)| codec::decode(body))
                else {
                    return Err(JoinError::Interrupted);
                };
                self.apply(host, challenge, net).map(|()| None)
            }
            (&Stage::Asked(host), MeshEvent::Message(from, message))
                if from == Remote::Stranger(host) =>
            {
                match read_answer(&message).ok_or(JoinError::Interrupted)? {
                    Ok(welcome) => Ok(Some((host, welcome))),
                    Err(Refusal::Moved(next)) if self.moves_left > 0 => {
                        self.follow(next, net).map(|()| None)
                    }
                    Err(refusal) => Err(refusal.explain(&self.profile.build)),
                }
            }
            _ => Ok(None),
        }
    }

    /// The host that we came for vouches for the key of the next.
    fn follow(&mut self, next: Contact, net: &mut impl Dialer) -> Result<(), JoinError> {
        let address = next.candidates.first().ok_or(JoinError::Interrupted)?.address;
        (self.host_key, self.moves_left) = (Some(next.key), self.moves_left - 1);
        self.stage = Stage::Calling { address, until: net.now() + self.patience };
        net.dial(Dial::StopCalling);
        net.dial(Dial::CallAny(vec![next]));
        Ok(())
    }

    fn on_answered(&mut self, host: StrangerId, net: &mut impl Dialer) -> Result<(), JoinError> {
        let (key, _) = net.stranger(host).ok_or(JoinError::Interrupted)?;
        if self.host_key.is_some_and(|wanted| wanted != key) {
            return Err(JoinError::HostKey);
        } else if self.profile.password.is_none() {
            return self.apply(host, None, net);
        }
        net.send(host, Topic::Lobby, &Message::WantsChallenge);
        self.stage = Stage::AwaitingChallenge(host);
        Ok(())
    }

    fn apply(
        &mut self,
        host: StrangerId,
        challenge: Option<Challenge>,
        net: &mut impl Dialer,
    ) -> Result<(), JoinError> {
        let (_, link) = net.stranger(host).ok_or(JoinError::Interrupted)?;
        let both = self.profile.password.as_ref().zip(challenge);
        let password_proof =
            both.and_then(|(password, challenge)| password.prove(&challenge, net.key_pair(), link));
        let application = Application { password_proof, ..Application::new(&self.profile, net) };
        net.send(host, Topic::Lobby, &Message::Join(application));
        self.stage = Stage::Asked(host);
        Ok(())
    }
}

/// `None` if it is no answer, or a welcome that makes no sense.
pub(crate) fn read_answer(message: &[u8]) -> Option<Result<Welcome, Refusal>> {
    let (Topic::Lobby, body) = Topic::read(message).ok()? else { return None };
    let is_sound = |welcome: &Welcome| {
        let is_sound =
            |start: &Lobby| start.is_sound() && start.are_identities_proven(Some(&welcome.lobby));
        Guest::belongs(welcome.you, &welcome.lobby)
            && welcome.lobby.are_identities_proven(None)
            && welcome.underway.as_ref().is_none_or(|(start, _)| is_sound(&start.lobby))
    };
    match codec::decode(body).ok()? {
        Message::Refused(refusal) => Some(Err(refusal)),
        Message::Welcome(welcome) if is_sound(&welcome) => Some(Ok(welcome)),
        _ => None,
    }
}
