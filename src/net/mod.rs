//! Encrypted links between peers, the routes that they take, NAT traversal and rooms. Nothing here
//! knows of games or ticks.
//!
//! The layers above never see the [`Mesh`]. They reach it through [`Links`], [`InputLinks`] and
//! [`Dialer`], for which tests have a stand-in.

#[cfg(test)]
pub(crate) mod fake;
mod link;
mod links;
mod mesh;
mod topic;

pub(crate) use link::{Bytes, KeyPair, Lane, Link, MAX_INPUT_BYTES, Transcript};
pub use link::{ParseKeyError, PublicKey};
pub(crate) use links::{Dial, Dialer, InputLinks, LinkStatus, Links, Net};
#[cfg(feature = "sim")]
pub(crate) use mesh::IP_HEADER_BYTES;
pub use mesh::{
    Address, Datagram, NetworkEvent, NoRoute, Obstacle, ParseCodeError, RoomCode, Route, Side,
};
pub(crate) use mesh::{
    Buffers, Candidate, Contact, HostName, IoReply, IoRequest, Loss, Mesh, MeshEvent, NetworkSetup,
    PROTOCOL_VERSION, Remote, RoomClaim, RoomFailure, ServerList, StrangerId, Uplink, is_public,
    servers,
};
#[cfg(any(feature = "rooms", feature = "sim"))]
pub(crate) use mesh::{RoomInput, RoomPeer};
pub(crate) use topic::Topic;
