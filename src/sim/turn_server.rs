//! A STUN and TURN server for the simulated network.
//!
//! It is strict where a client could go wrong unnoticed: nonces go stale, and allocations,
//! permissions and channels all lapse on time.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use stun_rs::attributes::stun::{
    AlternateServer, ErrorCode, MessageIntegrity, Nonce, Realm, UserName,
};
use stun_rs::attributes::turn::{ChannelNumber, Data, LifeTime, XorPeerAddress, XorRelayedAddress};
use stun_rs::methods::{ALLOCATE, CHANNEL_BIND, DATA, REFRESH, SEND};
use stun_rs::{MessageClass, StunAttribute, StunMessage, TransactionId};

use crate::net::servers::{Credentials, channels, stun};

pub(super) const ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(198, 19, 0, 1), 3478);
/// Where [`TurnHabit::Redirects`] sends its clients.
const OTHER_PORT: u16 = 3479;
const REALM: &str = "simulation";
const FIRST_USER: &str = "player";
const ALLOCATION_LIFETIME: Duration = Duration::from_secs(600);
const PERMISSION_LIFETIME: Duration = Duration::from_secs(300);
const NONCE_LIFETIME_SECONDS: u64 = 400;

/// A way in which some real TURN server differs from the simulator's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TurnHabit {
    /// It answers 401 to a channel for this peer, as pion's does for one that it forbids.
    Forbids(Ipv4Addr),
    /// It does not answer a client for which it has no allocation, as pion's does not.
    IgnoresStrangers,
    /// With so many permissions it answers 508 even to a refresh, as eturnal does with ten.
    LimitsPermissions(usize),
    /// It sends whoever asks for an allocation on to another port.
    Redirects,
    /// It sends whoever asks for an allocation back and forth between two ports.
    RedirectsForEver,
    /// From this time on it refuses the user name that machines start with. Any other works, with
    /// [`Servers::PASSWORD`](super::Servers::PASSWORD).
    ExpiresCredentials(Duration),
    /// It answers 441 to any other user than the one who made the allocation, as RFC 8656 asks.
    HoldsToTheUser,
}

/// What the simulator's TURN server has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TurnUsage {
    /// Allocations that it has made.
    pub allocations: usize,
    /// Those of them that it still holds.
    pub held: usize,
    /// Permissions that it has granted, not counting refreshes.
    pub permissions: usize,
    /// Channels that it has refused.
    pub refusals: usize,
}

pub(super) fn credentials(password: &str) -> Credentials {
    Credentials { user: FIRST_USER.into(), password: password.into() }
}

/// A channel, and with it a permission for its address, which lapses first.
struct Binding {
    number: u16,
    peer: SocketAddrV4,
    expires: Duration,
}

/// The other end of one of the server's sockets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Party {
    /// It sends to this port of the server's.
    Udp(SocketAddrV4, u16),
    Stream(usize),
}

struct Allocation {
    client: Party,
    user: String,
    /// A repeat of this request gets the same answer.
    made_by: TransactionId,
    port: u16,
    expires: Duration,
    bindings: Vec<Binding>,
}

pub(super) struct Reply {
    pub to: Party,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub(super) struct TurnServer {
    pub habits: Vec<TurnHabit>,
    allocations: Vec<Allocation>,
    usage: TurnUsage,
    down_until: Duration,
}

/// An error code, or none for silence.
type Refusal = Option<u16>;

impl TurnServer {
    /// The password that it accepts.
    pub const PASSWORD: &str = "secret";

    pub fn usage(&self, now: Duration) -> TurnUsage {
        let held = self.allocations.iter().filter(|allocation| allocation.expires > now).count();
        TurnUsage { held, ..self.usage }
    }

    pub fn restart(&mut self, up_at: Duration) {
        self.allocations.clear();
        self.down_until = up_at;
    }

    pub fn is_up(&self, now: Duration) -> bool {
        now >= self.down_until
    }

    pub fn on_closed(&mut self, stream: usize) {
        self.allocations.retain(|allocation| allocation.client != Party::Stream(stream));
    }

    pub fn on_message(&mut self, now: Duration, from: Party, bytes: &[u8]) -> Option<Reply> {
        if !self.is_up(now) {
            return None;
        }
        self.allocations.retain(|allocation| allocation.expires > now);
        for allocation in &mut self.allocations {
            allocation.bindings.retain(|binding| binding.expires > now);
        }
        if let Party::Udp(sender, port) = from {
            if ![ADDRESS.port(), OTHER_PORT].contains(&port) {
                return self
                    .allocations
                    .iter()
                    .find(|it| it.port == port)?
                    .to_client(sender, bytes);
            } else if let Some(bytes) = stun::answer_binding(bytes, sender.into(), []) {
                return Some(Reply { to: from, bytes });
            }
        } else if channels::length_on_stream(*bytes.first_chunk()?) != Some(bytes.len()) {
            return None;
        }
        let allocation = self.allocations.iter().find(|allocation| allocation.client == from);
        if let Some((number, payload)) = channels::unframe(bytes) {
            let peer = allocation?.bindings.iter().find(|binding| binding.number == number)?.peer;
            return allocation?.to_peer(peer, payload);
        }
        let message = stun::decode(bytes)?;
        if message.method() == SEND {
            let payload = message.get::<Data>()?.as_data().ok()?.as_bytes();
            return allocation?.to_peer(peer_of(&message)?, payload);
        }
        Some(Reply { to: from, bytes: self.on_request(now, from, &message, bytes)? })
    }

    fn on_request(
        &mut self,
        now: Duration,
        from: Party,
        request: &StunMessage,
        bytes: &[u8],
    ) -> Option<Vec<u8>> {
        let user = request.get::<UserName>().and_then(|user| user.as_user_name().ok());
        let user = user.map_or(FIRST_USER, UserName::as_str);
        let key = Credentials { user: user.into(), password: Self::PASSWORD.into() }.key(REALM)?;
        let nonce =
            format!("{}-{}", self.down_until.as_millis(), now.as_secs() / NONCE_LIFETIME_SECONDS);
        let nonce = Nonce::new(nonce).ok()?;
        let has_expired =
            |habit: &TurnHabit| matches!(*habit, TurnHabit::ExpiresCredentials(at) if now >= at);
        let outcome = match request.get::<Nonce>().and_then(|given| given.as_nonce().ok()) {
            _ if !stun::is_signed_with(bytes, &key) => Err(Some(401)),
            given if given != Some(&nonce) => Err(Some(438)),
            _ if user == FIRST_USER && self.habits.iter().any(has_expired) => Err(Some(401)),
            _ if request.method() == ALLOCATE => {
                self.allocate(now, from, user, *request.transaction_id())
            }
            _ => self.grant(now, from, user, request),
        };
        let (class, attributes) = match outcome {
            Ok(granted) => (
                MessageClass::SuccessResponse,
                [granted, vec![MessageIntegrity::new(key).into()]].concat(),
            ),
            Err(code) => {
                let error = ErrorCode::new(stun_rs::ErrorCode::new(code?, "No").ok()?).into();
                let more = match (code?, from) {
                    (300, Party::Udp(_, port)) => {
                        let other = if port == OTHER_PORT { ADDRESS.port() } else { OTHER_PORT };
                        vec![AlternateServer::from(SocketAddr::from((*ADDRESS.ip(), other))).into()]
                    }
                    _ => vec![Realm::new(REALM).ok()?.into(), nonce.into()],
                };
                (MessageClass::ErrorResponse, [vec![error], more].concat())
            }
        };
        stun::encode(request.method(), class, *request.transaction_id(), attributes)
    }

    fn allocate(
        &mut self,
        now: Duration,
        client: Party,
        user: &str,
        id: TransactionId,
    ) -> Result<Vec<StunAttribute>, Refusal> {
        let is_at_first_port = matches!(client, Party::Udp(_, port) if port == ADDRESS.port());
        if self.habits.contains(&TurnHabit::RedirectsForEver)
            || self.habits.contains(&TurnHabit::Redirects) && is_at_first_port
        {
            return Err(Some(300));
        }
        let port = match self.allocations.iter().find(|allocation| allocation.client == client) {
            Some(known) if known.made_by == id => known.port,
            Some(_) => return Err(Some(437)),
            None => {
                self.usage.allocations += 1;
                let (port, expires) =
                    (self.usage.allocations as u16 | 0xc000, now + ALLOCATION_LIFETIME);
                self.allocations.push(Allocation {
                    client,
                    user: user.into(),
                    made_by: id,
                    port,
                    expires,
                    bindings: Vec::new(),
                });
                port
            }
        };
        Ok(vec![
            XorRelayedAddress::from(SocketAddr::from((*ADDRESS.ip(), port))).into(),
            lifetime(),
        ])
    }

    fn grant(
        &mut self,
        now: Duration,
        client: Party,
        user: &str,
        request: &StunMessage,
    ) -> Result<Vec<StunAttribute>, Refusal> {
        let mismatch = Some(437).filter(|_| !self.habits.contains(&TurnHabit::IgnoresStrangers));
        let allocation =
            self.allocations.iter_mut().find(|it| it.client == client).ok_or(mismatch)?;
        if allocation.user != user && self.habits.contains(&TurnHabit::HoldsToTheUser) {
            return Err(Some(441));
        }
        match request.method() {
            REFRESH => {
                let asked = request.get::<LifeTime>().and_then(|asked| asked.as_life_time().ok());
                let releases = asked.is_some_and(|asked| asked.as_u32() == 0);
                allocation.expires = if releases { now } else { now + ALLOCATION_LIFETIME };
                Ok(vec![lifetime()])
            }
            CHANNEL_BIND => {
                let before = allocation.permissions();
                let outcome = allocation.bind(now, request, &self.habits);
                self.usage.permissions += allocation.permissions() - before;
                self.usage.refusals += usize::from(outcome.is_err());
                outcome.map(|()| Vec::new()).map_err(Some)
            }
            _ => Err(Some(400)),
        }
    }
}

impl Allocation {
    fn bind(
        &mut self,
        now: Duration,
        request: &StunMessage,
        habits: &[TurnHabit],
    ) -> Result<(), u16> {
        let number =
            request.get::<ChannelNumber>().and_then(|number| number.as_channel_number().ok());
        let (number, peer) =
            number.map(ChannelNumber::number).zip(peer_of(request)).ok_or(400u16)?;
        if self.bindings.iter().any(|old| (old.number == number) != (old.peer == peer)) {
            return Err(400);
        }
        for &habit in habits {
            match habit {
                TurnHabit::Forbids(ip) if ip == *peer.ip() => return Err(401),
                TurnHabit::LimitsPermissions(most) if self.permissions() >= most => {
                    return Err(508);
                }
                _ => {}
            }
        }
        self.bindings.retain(|old| old.number != number);
        self.bindings.push(Binding { number, peer, expires: now + PERMISSION_LIFETIME });
        Ok(())
    }

    fn permissions(&self) -> usize {
        self.bindings.iter().map(|binding| binding.peer.ip()).collect::<BTreeSet<_>>().len()
    }

    fn permits(&self, peer: SocketAddrV4) -> Option<()> {
        self.bindings.iter().find(|binding| binding.peer.ip() == peer.ip()).map(drop)
    }

    fn to_peer(&self, peer: SocketAddrV4, payload: &[u8]) -> Option<Reply> {
        self.permits(peer)
            .map(|()| Reply { to: Party::Udp(peer, self.port), bytes: payload.to_vec() })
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
        Some(Reply { to: self.client, bytes })
    }
}

fn lifetime() -> StunAttribute {
    LifeTime::new(ALLOCATION_LIFETIME.as_secs() as u32).into()
}

fn peer_of(message: &StunMessage) -> Option<SocketAddrV4> {
    match message.get::<XorPeerAddress>()?.as_xor_peer_address().ok()?.socket_address() {
        SocketAddr::V4(peer) => Some(*peer),
        SocketAddr::V6(_) => None,
    }
}
