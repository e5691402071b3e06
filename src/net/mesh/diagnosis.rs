//! What stands between two peers, in words that a player can act on.

use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// What STUN has shown of a peer's NAT.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mapping {
    /// No server was named.
    Unknown,
    NoAnswer,
    /// There is no NAT.
    Open,
    /// It seems to use one port for all destinations.
    Stable,
    /// One server saw a port that is not ours. Symmetric NATs always do that, and others seldom.
    ChangesPort,
    Symmetric,
    /// No server's name could be looked up.
    NoServerAddress,
}

/// Whether a peer has a TURN allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Relay {
    None,
    Ready,
    WrongCredentials,
    Unavailable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Situation {
    pub mapping: Mapping,
    pub relay: Relay,
    pub lacks_ipv4: bool,
}

/// A joiner and a host met in a room, and no datagram got through between them.
///
/// Its text names the two, the likely cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct NoRoute {
    /// The joiner's name.
    pub joiner: String,
    /// The host's name.
    pub host: String,
    /// The likely cause.
    pub cause: Obstacle,
    /// On whose side it lies.
    pub side: Side,
}

/// The likely cause of a [`NoRoute`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// The TURN server refused the user name or the password.
    TurnCredentials,
    /// No STUN server answered.
    UdpBlocked,
    /// The TURN server gave no allocation.
    TurnUnavailable,
    /// No STUN server was named, so the public address is unknown.
    NoStunServer,
    /// The NAT picks a new port for each destination, and nobody has a TURN server.
    SymmetricNat,
    /// Nothing else explains it.
    Firewall,
    /// The name of no STUN or TURN server could be looked up.
    ServerName,
    /// The network has only IPv6, and that peer has no TURN server of its own.
    NoIpv4,
}

/// Which of two peers something concerns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The one that was joining.
    Joiner,
    /// The host.
    Host,
    /// Each of them.
    Both,
}

impl NoRoute {
    pub(super) fn between(joiner: (&str, Situation), host: (&str, Situation)) -> Self {
        let applies = |cause, Situation { mapping, relay, lacks_ipv4 }| match cause {
            Obstacle::TurnCredentials => relay == Relay::WrongCredentials,
            Obstacle::UdpBlocked => mapping == Mapping::NoAnswer && relay != Relay::Ready,
            Obstacle::ServerName => mapping == Mapping::NoServerAddress,
            Obstacle::TurnUnavailable => relay == Relay::Unavailable,
            Obstacle::NoStunServer => mapping == Mapping::Unknown,
            Obstacle::SymmetricNat => {
                matches!(mapping, Mapping::Symmetric | Mapping::ChangesPort)
                    && [joiner, host].iter().all(|end| end.1.relay == Relay::None)
            }
            Obstacle::NoIpv4 => {
                lacks_ipv4 && relay == Relay::None && joiner.1.lacks_ipv4 != host.1.lacks_ipv4
            }
            Obstacle::Firewall => true,
        };
        let likeliest_first = [
            Obstacle::TurnCredentials,
            Obstacle::ServerName,
            Obstacle::UdpBlocked,
            Obstacle::TurnUnavailable,
            Obstacle::NoIpv4,
            Obstacle::NoStunServer,
            Obstacle::SymmetricNat,
        ];
        let concerns_either =
            |&cause: &Obstacle| applies(cause, joiner.1) || applies(cause, host.1);
        let cause = likeliest_first.into_iter().find(concerns_either).unwrap_or(Obstacle::Firewall);
        let side = match (applies(cause, joiner.1), applies(cause, host.1)) {
            (true, false) => Side::Joiner,
            (false, true) => Side::Host,
            _ => Side::Both,
        };
        Self { joiner: joiner.0.into(), host: host.0.into(), cause, side }
    }
}

impl fmt::Display for NoRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match self.side {
            Side::Joiner => "on the joiner's side",
            Side::Host => "on the host's side",
            Side::Both => "on both sides",
        };
        write!(f, "no route between the joiner {:?} and the host {:?}: ", self.joiner, self.host)?;
        match self.cause {
            Obstacle::TurnCredentials => {
                write!(f, "the TURN user name or password is wrong {place}")
            }
            Obstacle::UdpBlocked => write!(
                f,
                "no STUN server answers {place}, so the network there probably blocks UDP; set a TURN server that takes TCP or TLS, and check the servers' addresses"
            ),
            Obstacle::ServerName => write!(
                f,
                "the name of the STUN or TURN server cannot be looked up {place}; check its spelling"
            ),
            Obstacle::NoIpv4 => write!(
                f,
                "the network has only IPv6 {place}; set a TURN server there that has both IPv6 and IPv4"
            ),
            Obstacle::TurnUnavailable => {
                write!(f, "the TURN server gives no relay {place}; check its address and its quota")
            }
            Obstacle::NoStunServer => write!(
                f,
                "no STUN server is set {place}, so the address behind the NAT is unknown; set a STUN or a TURN server"
            ),
            Obstacle::SymmetricNat => write!(
                f,
                "there is probably a symmetric NAT {place}, which hole punching cannot pass; set a TURN server, or forward a UDP port to the host"
            ),
            Obstacle::Firewall => write!(
                f,
                "a firewall or a strict NAT probably drops the datagrams; allow UDP for the game, set a TURN server, or forward a UDP port to the host"
            ),
        }
    }
}

/// News of the room, STUN and TURN servers, and of the router. None of it ends a session that is under way.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NetworkEvent {
    /// Others can join with the room code now.
    RoomOpened,
    /// The room server cannot be reached. The host keeps trying, and a match is not affected.
    #[non_exhaustive]
    RoomLost {
        /// What went wrong.
        reason: String,
    },
    /// Another host has this room code, so ours has given it up.
    RoomTaken,
    /// Somebody came to the room and could not get through to us.
    JoinerUnreachable(NoRoute),
    /// A STUN or TURN server has not answered. If none does, the network may block UDP.
    #[non_exhaustive]
    ServerSilent {
        /// The server.
        server: SocketAddr,
    },
    /// The TURN server refused the user name or the password. If they have expired, give
    /// [new ones](crate::Session::set_turn_credentials).
    #[non_exhaustive]
    TurnCredentials {
        /// The server.
        server: SocketAddr,
    },
    /// The TURN server refused an allocation for some other reason, such as a quota.
    #[non_exhaustive]
    TurnRefused {
        /// The server.
        server: SocketAddr,
        /// Its error code, from RFC 8656, section 19.
        code: u16,
    },
    /// A STUN or TURN server's name cannot be looked up. The session does without that server, and
    /// keeps trying.
    #[non_exhaustive]
    LookupFailed {
        /// The name.
        name: String,
        /// What the resolver said.
        reason: String,
    },
    /// A TCP or TLS connection to a TURN server could not be made, or led to no such server. The session keeps trying.
    #[non_exhaustive]
    TurnUnreachable {
        /// The server.
        server: SocketAddr,
        /// What went wrong, such as a certificate that is not trusted.
        reason: String,
    },
    /// The TURN server is reached over TCP, as UDP gave no relay or was not offered. On a link
    /// that goes through it, a lost packet holds up those behind it.
    #[non_exhaustive]
    TurnOverTcp {
        /// The server.
        server: SocketAddr,
        /// Whether the connection has TLS.
        tls: bool,
    },
    /// The router forwards a public port to this session, so players can join at this address.
    #[non_exhaustive]
    PortMapped {
        /// The router's public address, and the port.
        address: SocketAddr,
    },
    /// The router forwards no port, or no longer. The session keeps asking.
    #[non_exhaustive]
    PortNotMapped {
        /// What went wrong.
        reason: String,
    },
}

impl fmt::Display for NetworkEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RoomOpened => f.write_str("the room is open"),
            Self::RoomLost { reason } => write!(f, "cannot reach the room server: {reason}"),
            Self::RoomTaken => f.write_str("another host is using that room code; choose another"),
            Self::JoinerUnreachable(no_route) => no_route.fmt(f),
            Self::ServerSilent { server } => write!(
                f,
                "the server at {server} does not answer; its address is wrong, or this network blocks UDP"
            ),
            Self::TurnCredentials { server } => write!(
                f,
                "the TURN server at {server} says that the user name or password is wrong, or has expired"
            ),
            Self::TurnRefused { server, code } => {
                write!(f, "the TURN server at {server} refused a relay with error {code}")
            }
            Self::LookupFailed { name, reason } => {
                write!(f, "cannot find the server {name:?}: {reason}")
            }
            Self::TurnUnreachable { server, reason } => {
                write!(f, "cannot connect to the TURN server at {server}: {reason}")
            }
            Self::TurnOverTcp { server, tls } => {
                write!(
                    f,
                    "the TURN server at {server} is reached over {}",
                    if *tls { "TLS" } else { "TCP" }
                )
            }
            Self::PortMapped { address } => {
                write!(f, "the router forwards {address} to this machine")
            }
            Self::PortNotMapped { reason } => write!(f, "the router forwards no port: {reason}"),
        }
    }
}
