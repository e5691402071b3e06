//! The game's own messages, which go from peer to peer outside the simulation.

use crate::codec::{CodecError, Payload};
use crate::ids::{PeerId, PeerSet};
use crate::limits::MAX_UNRELIABLE_BYTES;
use crate::net::{Lane, Links, Net, Topic};

/// Votes and checksums share the lane, and must not queue behind much more than this.
const MAX_BACKLOG_BYTES: usize = 64 * 1024;

/// How a message travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// It arrives once, and in order with the sender's other reliable ones. For chat.
    Reliable,
    /// It is sent at once and never again, so it may be lost or overtaken. For a cursor or a ping.
    Unreliable,
}

/// Why a message was sent to nobody.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// This peer is joining or rejoining, or its session has ended.
    #[error("this peer is not in a session just now")]
    NotConnected,
    /// There is no link to a peer that was named.
    #[error("peer {0} is not another member in reach")]
    NoSuchPeer(PeerId),
    /// The message is over its limit, or cannot be encoded.
    #[error("the message cannot be sent: {0}")]
    Codec(#[from] CodecError),
    /// This peer has not acknowledged 64 KiB of earlier messages.
    #[error("too much is on its way to peer {0}; send this later, or to the others only")]
    Backlog(PeerId),
}

/// With no `names`, it goes to every member in reach.
pub fn send(
    names: Option<&[PeerId]>,
    message: &Payload,
    delivery: Delivery,
    net: &mut Net,
) -> Result<(), SendError> {
    let linked = net.linked();
    if let Some(&unknown) = names.into_iter().flatten().find(|&&peer| !linked.contains(peer)) {
        return Err(SendError::NoSuchPeer(unknown));
    }
    let is_full = |&peer: &PeerId| net.backlog(peer, Lane::Prompt) > Some(MAX_BACKLOG_BYTES);
    let full: PeerSet = linked.iter().filter(is_full).collect();
    // A spectator that is stuck misses what is sent to all, and holds up nobody.
    let to = names
        .map_or(linked - (full & net.mesh.spectators()), |names| names.iter().copied().collect());
    if delivery == Delivery::Unreliable {
        let size = message.size();
        if size > MAX_UNRELIABLE_BYTES {
            return Err(CodecError::TooLarge { size, limit: MAX_UNRELIABLE_BYTES }.into());
        }
        let message = Topic::Game.write(message);
        to.iter().for_each(|peer| net.mesh.send_unreliable(net.now, peer, message.to_vec()));
    } else if let Some(full) = (to & full).iter().next() {
        return Err(SendError::Backlog(full));
    } else {
        net.send_all(to, Topic::Game, message);
    }
    Ok(())
}
