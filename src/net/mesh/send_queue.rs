//! The way out: wraps each packet for its path, and queues the datagram for the driver.

use std::time::Duration;

use super::Uplink;
use super::address::{Address, Hop, Path};
use super::packet::Packet;
use crate::ids::{PeerId, PeerSet};
use crate::limits::{MAX_DATAGRAM_BYTES, MAX_PEERS};
use crate::time::{Moment, RateLimit, millis};

/// What IPv4 and UDP add to each datagram.
pub const IP_HEADER_BYTES: usize = 28;
const CHANNEL_HEADER_BYTES: usize = 4;
/// How far bulk data may run ahead of an upload limit.
const BULK_BURST: Duration = millis(20);
const OVERDRAFT: Duration = millis(100);
/// A line drops what it cannot send within about this time, so no older excess is still in the way.
const LONGEST_QUEUE: Duration = millis(2000);

/// A datagram for the transport to send.
#[derive(Debug)]
#[non_exhaustive]
pub struct Datagram<'a> {
    /// Where it goes.
    pub to: Address,
    /// Its content, at most [`MAX_DATAGRAM_BYTES`].
    pub bytes: &'a [u8],
    /// If set, the datagram only opens our own NAT, and must die after so many routers.
    /// A transport that has no such setting drops it.
    pub hop_limit: Option<u8>,
}

/// The next hop towards a member that we reach with no third peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbour {
    pub hop: Hop,
    pub over_turn: bool,
}

struct Queued {
    to: Hop,
    end: usize,
    hop_limit: Option<u8>,
}

pub struct SendQueue {
    pub own_id: Option<PeerId>,
    neighbours: [Option<Neighbour>; MAX_PEERS],
    /// All queued datagrams end to end, so that sending allocates nothing.
    bytes: Vec<u8>,
    queue: Vec<Queued>,
    /// Packets for a carrier and their receivers, which have yet to be put inside its link.
    pub carried: Vec<(PeerId, PeerId, Vec<u8>)>,
    /// What the game has said, and the lower of that and what has been found.
    told_limit: Option<u32>,
    upload_limit: Option<RateLimit>,
    /// All bytes that have been sent.
    pub total: u64,
    /// Those whose bulk data has to make way just now.
    pub yielding: PeerSet,
}

impl SendQueue {
    pub fn new(upload_limit: Option<u32>) -> Self {
        Self {
            own_id: None,
            neighbours: [None; MAX_PEERS],
            bytes: Vec::new(),
            queue: Vec::new(),
            carried: Vec::new(),
            yielding: PeerSet::EMPTY,
            told_limit: upload_limit,
            total: 0,
            upload_limit: upload_limit.map(|limit| RateLimit::new(limit.into(), BULK_BURST)),
        }
    }

    pub fn neighbour(&self, peer: PeerId) -> Option<Neighbour> {
        *self.neighbours.get(usize::from(peer.0))?
    }

    pub fn set_neighbour(&mut self, peer: PeerId, neighbour: Option<Neighbour>) {
        if let Some(entry) = self.neighbours.get_mut(usize::from(peer.0)) {
            *entry = neighbour;
        }
    }

    /// When all that was sent fits the upload limit again, so that bulk data may follow.
    pub fn line_free_at(&self) -> Moment {
        self.upload_limit.as_ref().map_or(Moment::LONG_AGO, RateLimit::allowed_at)
    }

    /// Whether much more has been sent of late than the limit allows.
    pub fn is_overdrawn(&self, now: Moment) -> bool {
        self.line_free_at() > now + OVERDRAFT
    }

    pub fn uplink(&self) -> Option<Uplink> {
        let limit = self.upload_limit.as_ref()?;
        Some(Uplink { limit: limit.rate(), free_at: limit.allowed_at() })
    }

    pub fn set_found_limit(&mut self, found: Option<u64>) {
        let limit = found.into_iter().chain(self.told_limit.map(u64::from)).min();
        self.upload_limit = limit.map(|limit| {
            let mut meter = self.upload_limit.take().unwrap_or(RateLimit::new(limit, BULK_BURST));
            meter.set_rate(limit);
            meter
        });
    }

    /// When bulk data for this peer may go.
    pub fn bulk_free_at(&self, to: Option<PeerId>) -> Moment {
        let yields = to.is_some_and(|to| self.yielding.contains(to));
        if yields { Moment::NEVER } else { self.line_free_at() }
    }

    /// Sends the packet that `write` appends. `to` is needed only on a path through a third peer.
    ///
    /// `write` runs even if the path leads nowhere just now. To the link, that is a loss.
    pub fn send(
        &mut self,
        now: Moment,
        path: Path,
        to: Option<PeerId>,
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        let start = self.bytes.len();
        let hop = match path {
            Path::Hop(hop) => Some(hop),
            Path::Carried(_) => None,
            Path::Via(relay) => self.own_id.zip(to).and_then(|(from, to)| {
                Packet::Relay { from, to, inner: &[] }.write(&mut self.bytes);
                self.neighbour(relay).map(|relay| relay.hop)
            }),
        };
        write(&mut self.bytes);
        match (hop, path, to) {
            (Some(hop), ..) => self.enqueue(now, hop, start, None),
            (None, Path::Carried(carrier), Some(to)) => {
                self.carried.push((carrier, to, self.bytes.split_off(start)))
            }
            _ => self.bytes.truncate(start),
        }
    }

    pub fn send_bytes(&mut self, now: Moment, path: Path, to: Option<PeerId>, packet: &[u8]) {
        self.send(now, path, to, |out| out.extend_from_slice(packet));
    }

    /// Makes our own NAT, or our TURN server, expect a peer. The datagram dies on the way.
    pub fn open_towards(&mut self, now: Moment, to: Hop, hop_limit: u8) {
        let start = self.bytes.len();
        // No kind of packet starts with this byte, in case it does arrive.
        self.bytes.push(0x7f);
        self.enqueue(now, to, start, Some(hop_limit));
    }

    fn enqueue(&mut self, now: Moment, to: Hop, start: usize, hop_limit: Option<u8>) {
        let end = self.bytes.len();
        // Only a packet that we pass on for somebody else can be too long.
        if end - start > MAX_DATAGRAM_BYTES - CHANNEL_HEADER_BYTES {
            return self.bytes.truncate(start);
        }
        self.total += (end - start + IP_HEADER_BYTES) as u64;
        if let Some(limit) = &mut self.upload_limit {
            limit.spend(now, end - start + IP_HEADER_BYTES);
            limit.cap_debt(now, LONGEST_QUEUE);
        }
        self.queue.push(Queued { to, end, hop_limit });
    }

    pub fn drain(&mut self, mut send: impl FnMut(Hop, &[u8], Option<u8>)) {
        let mut start = 0;
        for Queued { to, end, hop_limit } in self.queue.drain(..) {
            send(to, &self.bytes[start..end], hop_limit);
            start = end;
        }
        self.bytes.clear();
    }
}
