//! The servers that the user has named.

use std::fmt;
use std::net::SocketAddr;

use stun_rs::attributes::stun::UserName;
use stun_rs::{Algorithm, AlgorithmId, HMACKey};

/// The servers to use. The default is none.
#[derive(Clone, Debug, Default)]
pub(crate) struct ServerList {
    pub servers: Vec<Server>,
    /// The router is asked to forward this port.
    pub port_to_map: Option<u16>,
}

#[derive(Clone, Debug)]
pub(crate) struct Server {
    /// As the user gave it.
    pub uri: String,
    pub location: Location,
    pub protocols: &'static [Protocol],
    /// Only a TURN server has them.
    pub credentials: Option<Credentials>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    Address(SocketAddr),
    Name(HostName),
}

/// A name that has yet to be looked up, and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HostName {
    pub name: String,
    pub port: u16,
}

/// What carries the messages to a server, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Protocol {
    Udp,
    Tcp,
    Tls,
}

impl Location {
    /// What a certificate has to be made out to.
    pub fn host(&self) -> String {
        match self {
            Self::Address(address) => address.ip().to_string(),
            Self::Name(host) => host.name.clone(),
        }
    }
}

/// Long-term credentials (RFC 8489, section 9.2).
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Credentials {
    pub user: String,
    pub password: String,
}

impl Credentials {
    /// Whether STUN can carry them: both must be PRECIS opaque strings.
    pub fn are_valid(&self) -> bool {
        UserName::new(&self.user).is_ok() && self.key("realm").is_some()
    }

    pub fn key(&self, realm: &str) -> Option<HMACKey> {
        HMACKey::new_long_term(&self.user, realm, &self.password, Algorithm::from(AlgorithmId::MD5))
            .ok()
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("user", &self.user).finish_non_exhaustive()
    }
}
