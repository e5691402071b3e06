//! What an operator can choose.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use crate::limits::MAX_PEERS;
use crate::time::RateLimit;

/// The limits and addresses of a [`Server`](super::Server). Start from the default, and change
/// its fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// Rooms that have somebody in them: 500.
    pub rooms: usize,
    /// Peers in one room: 160. A joiner stays only until it has reached the host.
    pub peers_per_room: usize,
    /// TCP connections in all: 1000, which fits the usual allowance of 1024 open files.
    pub connections: usize,
    /// TCP connections from one IPv4 address or IPv6 /64: 64.
    pub connections_per_ip: usize,
    /// Bytes in one message: 16 KiB, which holds a WebRTC offer. A longer one ends the connection.
    pub message_bytes: usize,
    /// Messages read from one peer in a second: 50, and as many again in a burst. The rest wait.
    pub messages_per_second: NonZeroU32,
    /// Bytes that may wait for one peer to read them: 64 KiB. More ends its connection.
    pub queue_bytes: usize,
    /// How long a connection may take to enter a room: 10 s.
    pub handshake_timeout: Duration,
    /// How long a peer may say nothing: 60 s. Clients send a keep-alive every 10 s.
    pub idle_timeout: Duration,
    /// STUN replies in a second: 2000, and as many again in a burst.
    pub stun_per_second: NonZeroU32,
    /// STUN replies to one IPv4 address or IPv6 /64 in a second: 50, and as many again in a burst.
    pub stun_per_ip_per_second: NonZeroU32,
    /// STUN's second port. By default it is the one after the first, or any if the first was 0.
    pub other_port: Option<u16>,
    /// The address that STUN gives as its own to clients of that family, for a server behind a
    /// one-to-one NAT. By default it is the address from which the reply leaves.
    pub public_ip: Option<IpAddr>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rooms: 500,
            peers_per_room: MAX_PEERS,
            connections: 1000,
            connections_per_ip: 64,
            message_bytes: 16 * 1024,
            messages_per_second: const { NonZeroU32::new(50).unwrap() },
            queue_bytes: 64 * 1024,
            handshake_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(60),
            stun_per_second: const { NonZeroU32::new(2000).unwrap() },
            stun_per_ip_per_second: const { NonZeroU32::new(50).unwrap() },
            other_port: None,
            public_ip: None,
        }
    }
}

/// Each of the rates allows a second's worth at once.
pub(super) fn rate_limit(per_second: NonZeroU32) -> RateLimit {
    RateLimit::new(per_second.get().into(), Duration::from_secs(1))
}
