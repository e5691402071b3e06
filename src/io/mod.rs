//! Drivers: the clocks, sockets and threads that the protocol itself never touches.

mod alarm;
mod clock;
#[cfg(not(target_family = "wasm"))]
pub mod doctor;
#[cfg(feature = "ggrs")]
pub mod ggrs;
#[cfg(not(target_family = "wasm"))]
mod lag;
#[cfg(feature = "lan")]
pub mod lan;
#[cfg(all(feature = "rooms", not(target_family = "wasm")))]
pub mod listing;
#[cfg(all(any(feature = "rooms", feature = "server"), not(target_family = "wasm")))]
mod listing_wire;
#[cfg(feature = "matchbox")]
pub mod matchbox;
/// These parts need no WebRTC stack, so their tests can run without its build.
#[cfg(all(test, not(feature = "matchbox")))]
#[allow(dead_code)]
mod matchbox {
    mod ice;
    mod sdp;
}
mod offline;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod plan;
#[cfg(all(feature = "port-mapping", not(target_family = "wasm")))]
mod port_mapping;
#[cfg(not(target_family = "wasm"))]
mod requests;
mod resolve;
#[cfg(all(feature = "rooms", not(target_family = "wasm")))]
mod room;
#[cfg(feature = "rooms")]
mod room_address;
#[cfg(feature = "server")]
pub mod server;
#[cfg(any(feature = "matchbox", not(target_family = "wasm")))]
mod server_uri;
#[cfg(not(target_family = "wasm"))]
mod socket;
#[cfg(not(target_family = "wasm"))]
mod tcp;
mod timer;
#[cfg(all(feature = "tls", not(target_family = "wasm")))]
mod tls;
#[cfg(feature = "tokio")]
pub mod tokio;
pub mod transport;
#[cfg(not(target_family = "wasm"))]
mod turn_stream;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod udp;
#[cfg(not(target_family = "wasm"))]
mod udp_driver;

use std::io;
use std::net::SocketAddr;

pub use offline::offline;
#[cfg(not(target_family = "wasm"))]
pub use resolve::DEFAULT_PORT;
#[cfg(not(target_family = "wasm"))]
pub use udp::{host, join, join_from, rejoin};

use crate::session::ConfigError;

/// Why a session could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The config cannot work.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The text is not an address.
    #[error("{text:?} is not an address: {problem}")]
    #[non_exhaustive]
    Address {
        /// What was given.
        text: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The name of the address to listen on is unknown.
    #[error("cannot find the host {name:?}: {cause}")]
    #[non_exhaustive]
    Lookup {
        /// The name.
        name: String,
        /// What the resolver said.
        cause: io::Error,
    },
    /// The port is taken, or the address is not this machine's.
    #[error("cannot listen on {address}: {cause}")]
    #[non_exhaustive]
    Listen {
        /// The address.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// The session is to meet the others in a room, and the config names no room server.
    #[error("no room server is set")]
    NoRoomServer,
    /// A host on WebRTC was given a public config.
    #[error("a match over WebRTC cannot be listed; host it over UDP, or keep its room private")]
    PublicOverWebRtc,
    /// This machine or browser cannot use WebRTC.
    #[error("WebRTC is unavailable: {0}")]
    NoWebRtc(io::Error),
    /// The system has no thread, poller or random numbers to spare.
    #[error("the operating system refused a resource: {0}")]
    System(io::Error),
}

/// Starts a thread that nobody waits for.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(work).map(drop)
}

fn random() -> Result<u128, OpenError> {
    Ok(u128::from_le_bytes(*secret_seed()?.first_chunk().expect("a seed has 32 bytes")))
}

/// The secret from which a session draws its keys.
fn secret_seed() -> Result<[u8; 32], OpenError> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)
        .map_err(|error| OpenError::System(io::Error::other(error.to_string())))?;
    Ok(seed)
}
