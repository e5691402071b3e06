//! Which servers a simulated machine is told to use, and the names by which it can find them.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use super::turn_server::{self, TurnServer};
use crate::net::servers::{Location, Protocol, Server};
use crate::net::{HostName, ServerList};

/// Which of the simulated network's own servers a machine uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Servers {
    /// Neither STUN nor TURN.
    #[default]
    None,
    /// STUN alone.
    Stun,
    /// STUN, and TURN over UDP or else TCP.
    Turn,
    /// STUN, and TURN with a password that the server refuses.
    TurnWithWrongPassword,
    /// STUN, and TURN over UDP alone.
    TurnOverUdp,
    /// As [`Turn`](Self::Turn), by a name of whose three addresses only the last answers.
    TurnWithDeadAddresses,
    /// STUN and TURN, by a name that cannot be looked up.
    UnknownName,
}

impl Servers {
    /// The TURN server's address, for [`Session::set_turn_credentials`](crate::Session::set_turn_credentials).
    pub const ADDRESS: &str = "turn.test";
    /// The password that the TURN server accepts.
    pub const PASSWORD: &str = TurnServer::PASSWORD;

    pub(super) fn list(self) -> ServerList {
        let named = |name: &str| {
            Location::Name(HostName { name: name.into(), port: turn_server::ADDRESS.port() })
        };
        let location = match self {
            Self::None => return ServerList::default(),
            Self::TurnWithDeadAddresses => named(Self::ADDRESS),
            Self::UnknownName => named("unknown.test"),
            _ => Location::Address(turn_server::ADDRESS.into()),
        };
        let protocols: &[Protocol] = match self {
            Self::Stun | Self::TurnOverUdp => &[Protocol::Udp],
            _ => &[Protocol::Udp, Protocol::Tcp],
        };
        let password = if self == Self::TurnWithWrongPassword { "guess" } else { Self::PASSWORD };
        let credentials = (self != Self::Stun).then(|| turn_server::credentials(password));
        let server = Server { uri: Self::ADDRESS.into(), location, protocols, credentials };
        ServerList { servers: vec![server], port_to_map: None }
    }
}

pub(super) fn look_up(host: &HostName) -> Result<Vec<SocketAddr>, String> {
    if host.name != Servers::ADDRESS {
        return Err("no such name".into());
    }
    let dead_v6 = (Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1), host.port).into();
    let dead_v4 = (Ipv4Addr::new(198, 19, 0, 0), host.port).into();
    Ok(vec![dead_v6, dead_v4, turn_server::ADDRESS.into()])
}
