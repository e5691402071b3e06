//! What the mesh asks of its driver besides datagrams. Each answer comes later, and nothing waits
//! for it.

use std::net::SocketAddr;

use super::Address;
use super::servers::HostName;

#[derive(Debug)]
pub(crate) enum IoRequest {
    LookUp(HostName),
    /// Open a TCP connection to a TURN server. Its messages then pass as datagrams to and from
    /// the address `stream`.
    Connect {
        stream: Address,
        to: SocketAddr,
        /// If set, speak TLS, and accept only a certificate for this name.
        tls_name: Option<String>,
    },
    Disconnect(Address),
    /// Have the router forward this UDP port, and keep it so.
    MapPort(u16),
    UnmapPort,
}

/// The errors are words for a player.
#[derive(Debug)]
pub(crate) enum IoReply {
    /// At least one address, with the two families taking turns (RFC 8305, section 4).
    LookedUp(HostName, Result<Vec<SocketAddr>, String>),
    Connected(Address),
    Disconnected(Address, String),
    /// Comes again whenever the mapping is renewed or lost.
    #[cfg_attr(not(feature = "port-mapping"), allow(dead_code))]
    Mapped(Result<SocketAddr, String>),
    Unmapped,
}
