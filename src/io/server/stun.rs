//! Answers STUN binding requests on two ports of one address.
//!
//! This is the half of RFC 5780 that needs no second IP address. The RFC would have such a server
//! leave out OTHER-ADDRESS; ours sends it with the same IP, by which a client knows what it is.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use stun_rs::attributes::discovery::{
    ChangeRequest, ChangeRequestFlags, OtherAddress, ResponseOrigin,
};
use stun_rs::attributes::stun::{ErrorCode, UnknownAttributes};
use stun_rs::methods::BINDING;
use stun_rs::{MessageClass, MessageType, StunAttributeType, TransactionId};
use tokio::net::UdpSocket;

use super::ports::UdpPort;
use super::settings::{Settings, rate_limit};
use super::source::Source;
use crate::io::clock::Clock;
use crate::io::socket::{Ends, Udp};
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::net::servers::stun::{answer_binding, decode, encode, peek};
use crate::time::{Moment, RateLimit};

/// Sources share this many limits, so that forged ones cannot make a table grow.
const BUCKETS: usize = 4096;

/// Keeps the server from being used to flood whoever a request claims to come from.
struct Throttle {
    overall: RateLimit,
    buckets: Box<[RateLimit]>,
    /// Keyed, so that nobody can pick a source that shares another's bucket.
    hasher: RandomState,
}

impl Throttle {
    fn new(settings: &Settings) -> Self {
        Self {
            overall: rate_limit(settings.stun_per_second),
            buckets: vec![rate_limit(settings.stun_per_ip_per_second); BUCKETS].into(),
            hasher: RandomState::new(),
        }
    }

    /// A source that is over its own limit costs the others nothing.
    fn allows(&mut self, now: Moment, source: Source) -> bool {
        let bucket = &mut self.buckets[self.hasher.hash_one(source) as usize % BUCKETS];
        bucket.try_spend(now, 1) && self.overall.try_spend(now, 1)
    }
}

type Port = UdpPort<Udp<Arc<UdpSocket>>>;

pub struct Responder {
    ports: [Port; 2],
    public_ip: Option<IpAddr>,
    throttle: Throttle,
}

impl Responder {
    pub fn new(ports: [UdpPort; 2], settings: &Settings) -> io::Result<Self> {
        let [first, second] = ports.map(|UdpPort { socket, address }| {
            io::Result::Ok(Port {
                socket: Udp::new(Arc::new(UdpSocket::from_std(socket)?))?,
                address,
            })
        });
        let throttle = Throttle::new(settings);
        Ok(Self { ports: [first?, second?], public_ip: settings.public_ip, throttle })
    }

    pub async fn serve(mut self) -> Infallible {
        let clock = Clock::start();
        let mut request = Vec::new();
        loop {
            let asked = tokio::select! {
                () = self.ports[0].readable() => 0,
                () = self.ports[1].readable() => 1,
            };
            let Some((bytes, ends)) = self.ports[asked].socket.receive() else { continue };
            request.clear();
            request.extend_from_slice(&bytes[..bytes.len().min(MAX_DATAGRAM_BYTES)]);
            if let Some((port, reply)) = self.answer(clock.now(), &request, ends, asked) {
                // A NAT lets the reply in only from the address that was asked.
                _ = port.socket.send(&reply, ends);
            }
            // A flood must not keep the rooms from being served.
            tokio::task::coop::consume_budget().await;
        }
    }

    /// The reply to what came to the port with the index `asked`, and the port that sends it.
    fn answer(
        &mut self,
        now: Moment,
        request: &[u8],
        ends: Ends,
        asked: usize,
    ) -> Option<(&Port, Vec<u8>)> {
        let (kind, id) = peek(request)?;
        if kind != MessageType::new(BINDING, MessageClass::Request)
            || !self.throttle.allows(now, ends.remote.into())
        {
            return None;
        }
        let change = decode(request)?
            .get::<ChangeRequest>()
            .and_then(|attribute| Some(attribute.as_change_request().ok()?.flags()))
            .unwrap_or_default();
        let (asked, other) = (&self.ports[asked], &self.ports[1 - asked]);
        if change.contains(ChangeRequestFlags::ChangeIp) {
            // A reply from this same address would pass for proof of a full-cone NAT.
            return Some((asked, refuse_change(id)?));
        }
        let sender = if change.contains(ChangeRequestFlags::ChangePort) { other } else { asked };
        let own_addresses = self.own_ip(ends).map(|ip| {
            [
                ResponseOrigin::from(SocketAddr::new(ip, sender.address.port())).into(),
                OtherAddress::from(SocketAddr::new(ip, other.address.port())).into(),
            ]
        });
        Some((sender, answer_binding(request, ends.remote, own_addresses.into_iter().flatten())?))
    }

    /// Our address, as the client sees it.
    fn own_ip(&self, ends: Ends) -> Option<IpAddr> {
        let is_v4 = ends.remote.ip().to_canonical().is_ipv4();
        let bound = Some(self.ports[0].address.ip()).filter(|ip| !ip.is_unspecified());
        self.public_ip
            .filter(|ip| ip.is_ipv4() == is_v4)
            .or(ends.local.or(bound).map(|ip| ip.to_canonical()))
    }
}

impl Port {
    async fn readable(&self) {
        if !self.socket.has_backlog() {
            // It fails only when the runtime is shutting down.
            _ = self.socket.socket.readable().await;
        }
    }
}

/// The answer of a server that has no other address (RFC 5780, section 6).
fn refuse_change(id: TransactionId) -> Option<Vec<u8>> {
    let error = ErrorCode::new(stun_rs::ErrorCode::new(420, "Unknown Attribute").ok()?);
    let unknown = UnknownAttributes::from(&[ChangeRequest::get_type().as_u16()][..]);
    encode(BINDING, MessageClass::ErrorResponse, id, [error.into(), unknown.into()])
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha20Rng;

    use super::*;
    use crate::time::millis;

    fn source(index: u32) -> Source {
        SocketAddr::from((index.to_be_bytes(), 1)).into()
    }

    #[test]
    fn a_flood_from_one_source_leaves_the_others_their_replies() {
        let (mut throttle, now) = (Throttle::new(&Settings::default()), Moment::default());
        assert_eq!((0..10_000).filter(|_| throttle.allows(now, source(0))).count(), 51);
        // One in 4096 shares the flood's bucket.
        assert!((1..=100).filter(|&index| throttle.allows(now, source(index))).count() > 90);
        assert!(throttle.allows(now + millis(20), source(0)));
    }

    #[test]
    fn many_sources_together_meet_the_overall_limit() {
        let (mut throttle, now) = (Throttle::new(&Settings::default()), Moment::default());
        assert_eq!((0..100_000).filter(|&index| throttle.allows(now, source(index))).count(), 2001);
    }

    /// The decoder knows many attributes that a request should not have, and anybody can send them.
    #[test]
    fn no_attribute_makes_the_decoder_panic() {
        let rng = &mut ChaCha20Rng::seed_from_u64(0);
        let blank = encode(BINDING, MessageClass::Request, [0; 12].into(), []).unwrap();
        for _ in 0..200_000 {
            let kind = rng.random_range(0..0x40u16) | rng.random::<u16>() & 0x8000;
            let length = rng.random_range(0..40u16);
            let padded = length.next_multiple_of(4);
            let mut request = blank.clone();
            request[2..4].copy_from_slice(&(4 + padded).to_be_bytes());
            request.extend([kind, length].into_iter().flat_map(u16::to_be_bytes));
            request.extend((0..padded).map(|_| rng.random::<u8>() >> rng.random_range(0..8)));
            decode(&request);
        }
    }
}
