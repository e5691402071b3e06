//! What peers tell each other through the room server.

use matchbox_socket::PeerSignal;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// A session's address. The server's name for a peer would not do: it changes with each connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Station(Uuid);

impl From<u128> for Station {
    fn from(number: u128) -> Self {
        Self(Uuid::from_u128(number))
    }
}

impl From<Station> for u128 {
    fn from(station: Station) -> Self {
        station.0.as_u128()
    }
}

/// Its JSON is part of the wire protocol, and the engines' own signals in it carry the version.
#[derive(Clone, Serialize, Deserialize)]
pub struct Envelope {
    pub from: Station,
    pub signal: Signal,
}

/// What may come from the room.
#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum Incoming {
    FromWebRtc(Envelope),
    FromUdp(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Signal {
    /// Only makes the sender known.
    Hello,
    /// Between the two engines, which find the host as they do on UDP.
    Engine(String),
    Link(LinkSignal),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum LinkSignal {
    /// The sender is awake, and wants a channel.
    Ring,
    /// A step in opening one. The offerer numbers its attempts, so that a late step is not
    /// mistaken.
    Step { attempt: u32, step: PeerSignal },
}
