//! What the mesh has to tell the layers above.

use super::Address;
use super::connection::{Remote, StrangerId};
use super::diagnosis::NetworkEvent;
use super::room::RoomFailure;
use crate::net::link::Bytes;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum MeshEvent {
    /// At least one address, or what the resolver said.
    HostLookedUp(Result<Vec<Address>, String>),
    /// The host that we called has answered, and messages can be sent to it.
    HostAnswered(StrangerId),
    Message(Remote, Bytes),
    /// The link is gone, and not because we closed it.
    Lost(Remote, Loss),
    /// The host that we called speaks this other version of the protocol.
    OtherVersion(u16),
    RoomFailed(RoomFailure),
    Network(NetworkEvent),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    Goodbye,
    Nonsense,
    /// A stranger went quiet or outstayed its time. Members are the session's to time out.
    Expired,
}
