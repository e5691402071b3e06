//! Where a datagram goes, and the ways by which it can get there.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use crate::ids::PeerId;

/// Where a datagram comes from or goes to.
///
/// On UDP this is an IP address and a port. A [custom transport](crate::transport) names its
/// endpoints with a number, which the engine passes on to the other peers and never looks into.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Kind")]
pub struct Address(Kind);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
enum Kind {
    Udp(SocketAddr),
    Opaque(u128),
    /// One of our own connections to a TURN server. No other peer can name it.
    #[serde(skip)]
    Stream(u32),
}

impl Address {
    /// An endpoint of a custom transport, such as a Steam id or a UUID.
    pub fn opaque(id: u128) -> Self {
        Self(Kind::Opaque(id))
    }

    /// The number that [`opaque`](Self::opaque) was given.
    pub fn as_opaque(&self) -> Option<u128> {
        match self.0 {
            Kind::Opaque(id) => Some(id),
            Kind::Udp(_) | Kind::Stream(_) => None,
        }
    }

    /// The IP address and port, on UDP.
    pub fn as_udp(&self) -> Option<SocketAddr> {
        match self.0 {
            Kind::Udp(address) => Some(address),
            Kind::Opaque(_) | Kind::Stream(_) => None,
        }
    }

    pub(crate) fn stream(number: u32) -> Self {
        Self(Kind::Stream(number))
    }

    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.0, Kind::Stream(_))
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.as_udp().is_some_and(|address| address.ip().is_loopback())
    }

    /// Whether this could be one peer, rather than nobody or a whole network.
    pub(super) fn is_unicast(&self) -> bool {
        self.as_udp().is_none_or(|address| {
            let ip = address.ip();
            let broadcast = ip == std::net::Ipv4Addr::BROADCAST;
            address.port() != 0 && !ip.is_unspecified() && !ip.is_multicast() && !broadcast
        })
    }
}

impl From<SocketAddr> for Address {
    /// A dual-stack socket shows an IPv4 peer as `::ffff:a.b.c.d`, which is the same peer.
    fn from(mut address: SocketAddr) -> Self {
        address.set_ip(address.ip().to_canonical());
        Self(Kind::Udp(address))
    }
}

/// An address from another peer gets the same one form as an address from the socket.
impl From<Kind> for Address {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Udp(address) => address.into(),
            other => Self(other),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Kind::Udp(address) => address.fmt(f),
            Kind::Opaque(id) => write!(f, "#{id:x}"),
            Kind::Stream(number) => write!(f, "stream {number}"),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Whether an address means the same machine everywhere on the internet.
pub(crate) fn is_public(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => {
            let is_a_carriers = matches!(ip.octets(), [100, 64..128, ..]); // RFC 6598
            !(ip.is_private() || ip.is_loopback() || ip.is_link_local() || is_a_carriers)
        }
        IpAddr::V6(ip) => !(ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local()),
    }
}

/// An address at which a peer may be reachable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Candidate {
    pub address: Address,
    /// It is the peer's allocation on a TURN server.
    pub relayed: bool,
}

/// The most candidates that one peer may name.
pub(crate) const MAX_CANDIDATES: usize = 10;

impl Candidate {
    pub fn direct(address: Address) -> Self {
        Self { address, relayed: false }
    }

    /// Whether to believe what another peer says. Only peers that met on this very machine may
    /// point each other at its loopback ports.
    pub fn is_plausible(&self, own: &[Candidate]) -> bool {
        let on_loopback = || own.iter().any(|own| own.address.is_loopback());
        self.address.is_unicast() && (!self.address.is_loopback() || on_loopback())
    }
}

/// The paths through our own TURN allocation to a peer with these candidates.
pub(super) fn turn_paths(candidates: &[Candidate]) -> impl Iterator<Item = Path> {
    candidates.iter().filter_map(|candidate| candidate.address.as_udp()).map(Path::turn)
}

/// One way to send a packet to another peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Path {
    Hop(Hop),
    /// A third peer passes it on.
    Via(PeerId),
    /// A third peer passes it on inside its own links, whatever paths those take.
    Carried(PeerId),
}

/// A path with no other peer on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hop {
    Direct(Address),
    /// Through our own allocation on the TURN server.
    Turn(SocketAddr),
}

impl Path {
    pub fn direct(address: Address) -> Self {
        Self::Hop(Hop::Direct(address))
    }

    pub fn turn(peer: SocketAddr) -> Self {
        Self::Hop(Hop::Turn(peer))
    }
}

/// How a packet came to us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Arrival {
    pub path: Path,
    /// The peer that passed it on reaches one of the two ends only through a TURN server.
    pub relay_uses_turn: bool,
}

/// How packets travel to another peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// Straight there.
    Direct,
    /// Through this third peer, which can neither read nor alter them.
    Peer(PeerId),
    /// Through a TURN server.
    Turn,
}

impl Route {
    /// `"direct"`, `"peer"` or `"turn"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Peer(_) => "peer",
            Self::Turn => "turn",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec;

    #[test]
    fn loopback_in_ipv6_clothing_is_still_loopback() {
        let disguised = Kind::Udp("[::ffff:127.0.0.1]:22".parse().unwrap());
        let address = codec::decode(&codec::encode_message(&disguised)).unwrap();
        assert!(!Candidate::direct(address).is_plausible(&[]));
    }

    #[test]
    fn no_peer_can_name_one_of_our_streams() {
        let opaque = codec::encode_message(&Address::opaque(1));
        assert_eq!(opaque, [1, 1]);
        assert!(codec::decode::<Address>(&[2, 1]).is_err());
    }
}
