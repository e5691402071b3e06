//! The embedded server: rooms, in which a host and its joiners meet, a list of the public ones, and STUN.
//!
//! The rooms speak matchbox's signalling protocol over plain WebSockets, on a TCP port. STUN is
//! answered on the same port over UDP, and on a second one. No match passes through the server.
//!
//! ```no_run
//! use quickmarch::server::{Server, Settings};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut settings = Settings::default();
//! settings.rooms = 100;
//! let server = Server::bind(":3536", settings)?;
//! println!("listening on {}", server.local_address());
//! match server.run().await? {}
//! # }
//! ```

mod claims;
mod limiter;
mod list;
mod matchmaker;
mod peer;
mod ports;
mod rooms;
mod settings;
mod signalling;
mod source;
mod stun;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;

use ports::Ports;
pub use settings::Settings;
use stun::Responder;

use super::{OpenError, resolve};

/// The port of a server whose address names none. It is matchbox's.
pub const DEFAULT_PORT: u16 = 3536;

/// A room and STUN server that holds its ports, and answers once it is [run](Self::run).
#[derive(Debug)]
pub struct Server {
    ports: Ports,
    settings: Settings,
}

impl Server {
    /// Takes the ports. `listen` is written as for [`host`](crate::host), and looking up a name
    /// blocks. Port 0 picks one that is free for both TCP and UDP.
    pub fn bind(listen: &str, settings: Settings) -> Result<Self, OpenError> {
        let address = resolve::local(listen, DEFAULT_PORT)?;
        Ok(Self { ports: Ports::bind(address, settings.other_port)?, settings })
    }

    /// The address of the rooms (TCP) and of STUN (UDP).
    pub fn local_address(&self) -> SocketAddr {
        self.ports.stun[0].address
    }

    /// The second address of STUN. It differs from the first in its port.
    pub fn other_address(&self) -> SocketAddr {
        self.ports.stun[1].address
    }

    /// Serves until the future is dropped, which closes the ports and every connection.
    ///
    /// It needs a tokio runtime with I/O and time enabled, and fails only if that runtime cannot
    /// take the sockets.
    pub async fn run(self) -> io::Result<Infallible> {
        let Self { ports, settings } = self;
        let listener = tokio::net::TcpListener::from_std(ports.rooms)?;
        let responder = Responder::new(ports.stun, &settings)?;
        tokio::select! {
            never = signalling::serve(listener, settings) => Ok(never),
            never = responder.serve() => Ok(never),
        }
    }
}
