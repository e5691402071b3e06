//! The game's own messages, which go from peer to peer outside the simulation. In a star, the referee passes
//! them on.

use serde::{Deserialize, Serialize};

use crate::codec::wire::Malformed;
use crate::codec::{self, CodecError, Payload};
use crate::ids::{PeerId, PeerSet};
use crate::limits::MAX_UNRELIABLE_BYTES;
use crate::lobby::Lobby;
use crate::net::{Lane, Links, Net, Topic};

/// Votes and checksums share the lane, and must not queue behind much more than this.
const MAX_BACKLOG_BYTES: usize = 64 * 1024;
/// A referee cannot make a sender wait, so it holds more for a receiver before that misses anything.
const MAX_RELAYED_BACKLOG_BYTES: usize = 1024 * 1024;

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

#[derive(Serialize, Deserialize)]
enum Message {
    Direct(Payload),
    /// To the referee of a star.
    Relay {
        to: PeerSet,
        is_reliable: bool,
        message: Payload,
    },
    /// From the referee, with the sender.
    Relayed(PeerId, Payload),
}

/// With no `names`, it goes to every member in reach.
pub fn send(
    names: Option<&[PeerId]>,
    message: Payload,
    delivery: Delivery,
    (lobby, own_id): (&Lobby, PeerId),
    net: &mut Net,
) -> Result<(), SendError> {
    let (linked, is_reliable) = (net.linked(), delivery == Delivery::Reliable);
    let hub = lobby.hub().filter(|&hub| linked.contains(hub));
    let in_reach = hub.map_or(linked, |_| lobby.peers().without(own_id));
    if let Some(&unknown) = names.into_iter().flatten().find(|&&peer| !in_reach.contains(peer)) {
        return Err(SendError::NoSuchPeer(unknown));
    }
    if !is_reliable && message.size() > MAX_UNRELIABLE_BYTES {
        return Err(
            CodecError::TooLarge { size: message.size(), limit: MAX_UNRELIABLE_BYTES }.into()
        );
    }
    let full = backlogged(MAX_BACKLOG_BYTES, net);
    // A spectator that is stuck misses what is sent to all, and holds up nobody.
    let to = names
        .map_or(in_reach - (full & net.mesh.spectators()), |names| names.iter().copied().collect());
    let (next_hops, message) = match hub {
        Some(hub) => (PeerSet::only(hub), Message::Relay { to, is_reliable, message }),
        None => (to, Message::Direct(message)),
    };
    if let Some(full) = (next_hops & full).iter().next().filter(|_| is_reliable) {
        return Err(SendError::Backlog(full));
    }
    transmit(next_hops, &message, is_reliable, net);
    Ok(())
}

/// Returns the message and its sender, if it is for our game.
pub fn receive(
    from: PeerId,
    body: &[u8],
    place: Option<(&Lobby, PeerId)>,
    net: &mut Net,
) -> Result<Option<(PeerId, Payload)>, Malformed> {
    let (hub, own_id) = (place.and_then(|(lobby, _)| lobby.hub()), place.map(|(_, own_id)| own_id));
    match (codec::decode_message(body)?, hub) {
        (Message::Direct(message), _) => Ok(Some((from, message))),
        (Message::Relayed(sender, message), Some(hub)) if hub == from => {
            Ok(Some((sender, message)))
        }
        (Message::Relay { to, is_reliable, message }, Some(hub)) if Some(hub) == own_id => {
            if !is_reliable && message.size() > MAX_UNRELIABLE_BYTES {
                return Err(Malformed);
            }
            let others = to.without(from) - backlogged(MAX_RELAYED_BACKLOG_BYTES, net);
            transmit(others, &Message::Relayed(from, message.clone()), is_reliable, net);
            Ok(to.contains(hub).then_some((from, message)))
        }
        // An unreliable one may overtake the welcome to the lobby.
        (Message::Relay { .. } | Message::Relayed(..), _) => Ok(None),
    }
}

fn backlogged(limit: usize, net: &Net) -> PeerSet {
    net.linked_where(|link| link.backlog[Lane::Prompt as usize] > limit)
}

fn transmit(to: PeerSet, message: &Message, is_reliable: bool, net: &mut Net) {
    if is_reliable {
        net.send_all(to, Topic::Game, message);
    } else {
        let bytes = Topic::Game.write(message);
        to.iter().for_each(|peer| net.mesh.send_unreliable(net.now, peer, bytes.to_vec()));
    }
}
