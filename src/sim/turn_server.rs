//! A STUN and TURN server for the simulated network.
//!
//! It is strict where a client could go wrong unnoticed: nonces go stale, and allocations,
//! permissions and channels all lapse on time.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use stun_rs::attributes::stun::{ErrorCode, MessageIntegrity, Nonce, Realm};
use stun_rs::attributes::turn::{ChannelNumber, Data, LifeTime, XorPeerAddress, XorRelayedAddress};
use stun_rs::methods::{ALLOCATE, CHANNEL_BIND, DATA, REFRESH, SEND};
use stun_rs::{MessageClass, StunAttribute, StunMessage};

use crate::net::servers::turn::Credentials;
use crate::net::servers::{channels, stun};

pub(super) const ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(198, 19, 0, 1), 3478);
const REALM: &str = "simulation";
const ALLOCATION_LIFETIME: Duration = Duration::from_secs(600);
const PERMISSION_LIFETIME: Duration = Duration::from_secs(300);
const NONCE_LIFETIME_SECONDS: u64 = 400;

pub(super) fn credentials(password: &str) -> Credentials {
    Credentials { user: "player".into(), password: password.into() }
}

/// A channel, and with it a permission for its address, which lapses first.
struct Binding {
    number: u16,
    peer: SocketAddrV4,
    expires: Duration,
}

struct Allocation {
    client: SocketAddrV4,
    port: u16,
    expires: Duration,
    bindings: Vec<Binding>,
}

/// A datagram from one of the server's ports.
pub(super) struct Reply {
    pub port: u16,
    pub to: SocketAddrV4,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub(super) struct TurnServer {
    allocations: Vec<Allocation>,
    allocated: u16,
}

impl TurnServer {
    /// The password that it accepts.
    pub const PASSWORD: &str = "secret";

    pub fn on_datagram(
        &mut self,
        now: Duration,
        from: SocketAddrV4,
        port: u16,
        datagram: &[u8],
    ) -> Option<Reply> {
        self.allocations.retain(|allocation| allocation.expires > now);
        self.allocations
            .iter_mut()
            .for_each(|allocation| allocation.bindings.retain(|binding| binding.expires > now));
        let answer = |bytes| Reply { port: ADDRESS.port(), to: from, bytes };
        if port != ADDRESS.port() {
            return self
                .allocations
                .iter()
                .find(|allocation| allocation.port == port)?
                .to_client(from, datagram);
        } else if let Some(bytes) = stun::answer_binding(datagram, from.into(), []) {
            return Some(answer(bytes));
        }
        let allocation = self.allocations.iter().find(|allocation| allocation.client == from);
        if let Some((number, payload)) = channels::unframe(datagram) {
            let peer = allocation?.bindings.iter().find(|binding| binding.number == number)?.peer;
            return allocation?.to_peer(peer, payload);
        }
        let message = stun::decode(datagram)?;
        if message.method() == SEND {
            return allocation?
                .to_peer(peer_of(&message)?, message.get::<Data>()?.as_data().ok()?.as_bytes());
        }
        self.on_request(now, from, &message, datagram).map(answer)
    }

    fn on_request(
        &mut self,
        now: Duration,
        from: SocketAddrV4,
        request: &StunMessage,
        datagram: &[u8],
    ) -> Option<Vec<u8>> {
        let key = credentials(Self::PASSWORD).key(REALM)?;
        let nonce = Nonce::new(format!("{}", now.as_secs() / NONCE_LIFETIME_SECONDS)).ok()?;
        let outcome = match request.get::<Nonce>().and_then(|given| given.as_nonce().ok()) {
            _ if !stun::is_signed_with(datagram, &key) => Err(401),
            given if given != Some(&nonce) => Err(438),
            _ => self.grant(now, from, request),
        };
        let (class, attributes) = match outcome {
            Ok(granted) => (
                MessageClass::SuccessResponse,
                [granted, vec![MessageIntegrity::new(key).into()]].concat(),
            ),
            Err(code) => {
                let code = ErrorCode::new(stun_rs::ErrorCode::new(code, "No").ok()?);
                (
                    MessageClass::ErrorResponse,
                    vec![code.into(), Realm::new(REALM).ok()?.into(), nonce.into()],
                )
            }
        };
        stun::encode(request.method(), class, *request.transaction_id(), attributes)
    }

    fn grant(
        &mut self,
        now: Duration,
        client: SocketAddrV4,
        request: &StunMessage,
    ) -> Result<Vec<StunAttribute>, u16> {
        let lifetime = LifeTime::new(ALLOCATION_LIFETIME.as_secs() as u32).into();
        let known = self.allocations.iter().any(|allocation| allocation.client == client);
        if request.method() == ALLOCATE && !known {
            self.allocated = self.allocated.wrapping_add(1);
            let (port, expires) = (self.allocated | 0xc000, now + ALLOCATION_LIFETIME);
            self.allocations.push(Allocation { client, port, expires, bindings: Vec::new() });
        }
        let allocation = self
            .allocations
            .iter_mut()
            .find(|allocation| allocation.client == client)
            .ok_or(437u16)?;
        match request.method() {
            ALLOCATE => Ok(vec![
                XorRelayedAddress::from(SocketAddr::from((*ADDRESS.ip(), allocation.port))).into(),
                lifetime,
            ]),
            REFRESH => {
                let asked = request.get::<LifeTime>().and_then(|asked| asked.as_life_time().ok());
                let releases = asked.is_some_and(|asked| asked.as_u32() == 0);
                allocation.expires = if releases { now } else { now + ALLOCATION_LIFETIME };
                Ok(vec![lifetime])
            }
            CHANNEL_BIND => {
                let number = request
                    .get::<ChannelNumber>()
                    .and_then(|number| number.as_channel_number().ok());
                let (number, peer) =
                    number.map(ChannelNumber::number).zip(peer_of(request)).ok_or(400u16)?;
                if allocation
                    .bindings
                    .iter()
                    .any(|old| (old.number == number) != (old.peer == peer))
                {
                    return Err(400);
                }
                allocation.bindings.retain(|old| old.number != number);
                allocation.bindings.push(Binding {
                    number,
                    peer,
                    expires: now + PERMISSION_LIFETIME,
                });
                Ok(Vec::new())
            }
            _ => Err(400),
        }
    }
}

impl Allocation {
    fn permits(&self, peer: SocketAddrV4) -> Option<()> {
        self.bindings.iter().find(|binding| binding.peer.ip() == peer.ip()).map(drop)
    }

    fn to_peer(&self, peer: SocketAddrV4, payload: &[u8]) -> Option<Reply> {
        self.permits(peer).map(|()| Reply { port: self.port, to: peer, bytes: payload.to_vec() })
    }

    fn to_client(&self, peer: SocketAddrV4, payload: &[u8]) -> Option<Reply> {
        self.permits(peer)?;
        let mut bytes = Vec::new();
        match self.bindings.iter().find(|binding| binding.peer == peer) {
            Some(binding) => channels::frame(binding.number, payload, &mut bytes),
            None => {
                let attributes = [
                    XorPeerAddress::from(SocketAddr::from(peer)).into(),
                    Data::new(payload).into(),
                ];
                bytes = stun::encode(DATA, MessageClass::Indication, [0; 12].into(), attributes)?;
            }
        }
        Some(Reply { port: ADDRESS.port(), to: self.client, bytes })
    }
}

fn peer_of(message: &StunMessage) -> Option<SocketAddrV4> {
    match message.get::<XorPeerAddress>()?.as_xor_peer_address().ok()?.socket_address() {
        SocketAddr::V4(peer) => Some(*peer),
        SocketAddr::V6(_) => None,
    }
}
