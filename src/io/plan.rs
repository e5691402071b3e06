//! All that comes before a UDP session, whichever driver will run it.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;

use super::resolve::{self, DEFAULT_PORT};
use super::{OpenError, secret_seed, socket};
use crate::session::{Config, Driver, Endpoint, Opening, Settings};

pub struct Plan {
    pub socket: UdpSocket,
    pub bound: SocketAddr,
    pub background_thread: bool,
    pub blueprint: Blueprint,
}

/// An endpoint that lacks only its driver.
pub struct Blueprint {
    seed: [u8; 32],
    settings: Settings,
    opening: Opening,
}

impl Blueprint {
    pub fn build(self, driver: Box<dyn Driver>) -> Arc<Endpoint> {
        Endpoint::new(driver, self.seed, self.settings, self.opening)
    }
}

impl Plan {
    pub fn host(listen: &str, config: Config) -> Result<Self, OpenError> {
        Self::new(resolve::local(listen)?, config, Opening::Host)
    }

    pub fn join(host: &str, listen: Option<&str>, config: Config) -> Result<Self, OpenError> {
        let host = resolve::remote(host, DEFAULT_PORT)?;
        let listen = listen.map_or(Ok(socket::facing(&host)), resolve::local)?;
        Self::new(listen, config, Opening::Join(host.into_iter().map(Into::into).collect()))
    }

    fn new(listen: SocketAddr, config: Config, opening: Opening) -> Result<Self, OpenError> {
        let background_thread = config.background_thread;
        let blueprint = Blueprint { settings: config.check()?, seed: secret_seed()?, opening };
        let socket = socket::bind(listen)?;
        let bound = socket.local_addr().map_err(OpenError::System)?;
        Ok(Self { socket, bound, background_thread, blueprint })
    }
}
