//! What the doctor concludes.

use std::net::SocketAddr;

use serde::Serialize;

/// The result of [`examine`](super::examine). Its text is a few lines that a player can act on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Where players on the same network can join.
    pub local: Vec<SocketAddr>,
    /// How the listening port looked to a STUN server.
    pub public: Option<SocketAddr>,
    /// Where the router forwarded the listening port from, if it was asked to and did.
    pub mapped: Option<SocketAddr>,
    /// Whether the TURN server gave its relay over TCP or TLS, and not over UDP.
    pub turn_over_tcp: bool,
    /// What stands between this machine and the servers.
    pub nat: Nat,
    /// Whether players elsewhere can join at the public address.
    pub by_address: Outlook,
    /// Whether players elsewhere can join with a room code.
    pub by_room_code: Outlook,
    /// What is wrong with the servers that were named, or with the way to them.
    pub problems: Vec<Problem>,
}

/// A kind of NAT, as it treats the listening port. A forwarded port makes any a full cone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Nat {
    /// The servers could not show it.
    Unknown,
    /// Addresses are not translated. There may still be a firewall.
    None,
    /// One public port for all destinations, and anybody may send to it.
    FullCone,
    /// One public port, open to the IP addresses that we have sent to.
    Restricted,
    /// One public port, open only to the very ports that we have sent to.
    PortRestricted,
    /// One public port. The servers could not show which of the three kinds above it is.
    Cone,
    /// Another public port for each destination.
    Symmetric,
}

/// Whether a way of hosting will work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Outlook {
    /// For all players who can use UDP, or who have a TURN server.
    Works,
    /// That depends on each player's own NAT.
    SomePlayers,
    /// Not as things are.
    Fails,
    /// The servers could not show it.
    Unknown,
}

/// Something to put right. Its text gives the remedy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Problem {
    /// No STUN or TURN server answered over UDP.
    UdpBlocked,
    /// This server did not answer, though another did.
    #[non_exhaustive]
    ServerSilent {
        /// The server.
        server: SocketAddr,
    },
    /// The TURN server refused the user name or the password.
    TurnCredentials,
    /// The TURN server gave no allocation, for some other reason.
    #[non_exhaustive]
    TurnRefused {
        /// Its error code, from RFC 8656, section 19, if it gave one.
        code: Option<u16>,
    },
    /// The TURN server gave an allocation, and nothing passed through it.
    #[non_exhaustive]
    RelayBlocked {
        /// The allocation's address.
        relay: SocketAddr,
    },
    /// The room server cannot be reached.
    #[non_exhaustive]
    RoomServer {
        /// What went wrong.
        reason: String,
    },
    /// A STUN or TURN server's name cannot be looked up.
    #[non_exhaustive]
    ServerName {
        /// The name.
        name: String,
    },
    /// No TCP or TLS connection to the TURN server could be made.
    #[non_exhaustive]
    TurnUnreachable {
        /// The server.
        server: SocketAddr,
        /// What went wrong.
        reason: String,
    },
    /// The router was asked to forward the port, and does not.
    #[non_exhaustive]
    PortMapping {
        /// What went wrong.
        reason: String,
    },
}
