//! What was observed, with nothing concluded from it.

use std::net::SocketAddr;

use crate::net::NetworkEvent;
use crate::net::servers::turn::Allocation;

/// How a socket of ours looked from one place.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub from: SocketAddr,
    pub seen_as: SocketAddr,
}

/// An attempt to reach the listening port from a place that it had not sent to.
#[derive(Clone, Copy, Debug)]
pub struct Visit {
    pub from: SocketAddr,
    pub arrived: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub local: Vec<SocketAddr>,
    /// The STUN and TURN servers that were asked over UDP.
    pub servers: Vec<SocketAddr>,
    /// The names that gave no address in time.
    pub unresolved: Vec<String>,
    /// What a session would have been told.
    pub events: Vec<NetworkEvent>,
    /// Where the router forwards the listening port from.
    pub mapped: Option<SocketAddr>,
    /// How TURN went, if it gave no relay over UDP.
    pub not_surveyed: Option<Allocation>,
    /// The servers that the listening port has sent to.
    pub contacted: Vec<SocketAddr>,
    /// Of the listening port.
    pub front: Vec<Sighting>,
    /// Of a second port, which sent to every place there was.
    pub side: Vec<Sighting>,
    pub visits: Vec<Visit>,
    pub allocation: Option<Allocation>,
    /// Whether a datagram went through the allocation and came back.
    pub relay_works: bool,
    /// Whether the room server let us in, if one was named.
    pub rooms: Option<Result<(), String>>,
}
