//! A TURN client over UDP, with long-term credentials (RFC 8656).

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use rand_chacha::ChaCha20Rng;
use stun_rs::attributes::stun::{ErrorCode, MessageIntegrity, Nonce, Realm, UserName};
use stun_rs::attributes::turn::{
    ChannelNumber, Data, LifeTime, RequestedTrasport, XorPeerAddress, XorRelayedAddress,
};
use stun_rs::methods::{ALLOCATE, CHANNEL_BIND, DATA, REFRESH, SEND};
use stun_rs::{
    Algorithm, AlgorithmId, HMACKey, MessageClass, MessageType, StunAttribute, StunMessage,
};

use super::channels::{self, Channels, Way};
use super::stun::{self, Step, Transaction};
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::time::{Moment, earliest, millis};

const UNAUTHENTICATED: u16 = 401;
const ALLOCATION_MISMATCH: u16 = 437;
const STALE_NONCE: u16 = 438;
/// The default, but asked for by name: only then does coturn hold a refresh to its own maximum.
const LIFETIME_SECONDS: u32 = 600;
/// A permission lasts five minutes (section 9), and the refresh itself may take 40 seconds.
const LONGEST_REFRESH_INTERVAL: Duration = millis(240_000);
const SHORTEST_REFRESH_INTERVAL: Duration = millis(500);
const RETRY_AFTER_FAILURE: Duration = millis(15_000);
const RETRY_AFTER_MISMATCH: Duration = millis(1200);
/// A server that finds every nonce stale must not keep us asking for ever.
const MAX_CHALLENGES: u8 = 3;
const MAX_MISMATCHES: u8 = 3;

#[derive(Clone)]
pub struct Credentials {
    pub user: String,
    pub password: String,
}

impl Credentials {
    /// Whether STUN can carry them: both must be PRECIS opaque strings (RFC 8489, 9.2.2).
    pub fn are_valid(&self) -> bool {
        UserName::new(&self.user).is_ok() && self.key("realm").is_some()
    }

    pub fn key(&self, realm: &str) -> Option<HMACKey> {
        HMACKey::new_long_term(&self.user, realm, &self.password, Algorithm::from(AlgorithmId::MD5))
            .ok()
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("user", &self.user).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocation {
    Pending,
    /// Others can reach us at this address on the server.
    Ready(SocketAddr),
    WrongCredentials,
    /// The server said no with this code, or with none said nothing.
    Failed(Option<u16>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Allocate,
    Refresh,
    Release,
    Bind(u16),
}

struct Request {
    purpose: Purpose,
    transaction: Transaction,
    signed: bool,
    challenges: u8,
}

struct Challenge {
    realm: Realm,
    nonce: Nonce,
    key: HMACKey,
}

pub struct Turn {
    pub server: SocketAddr,
    credentials: Credentials,
    challenge: Option<Challenge>,
    allocation: Allocation,
    mismatches: u8,
    /// When to allocate or to refresh. `None` while a request for that is under way.
    renew_at: Option<Moment>,
    refresh_interval: Duration,
    requests: Vec<Request>,
    channels: Channels,
    rng: ChaCha20Rng,
}

impl Turn {
    pub fn new(
        now: Moment,
        server: SocketAddr,
        credentials: Credentials,
        rng: ChaCha20Rng,
    ) -> Self {
        Self {
            server,
            credentials,
            challenge: None,
            allocation: Allocation::Pending,
            mismatches: 0,
            renew_at: Some(now),
            refresh_interval: LONGEST_REFRESH_INTERVAL,
            requests: Vec::new(),
            channels: Channels::default(),
            rng,
        }
    }

    pub fn allocation(&self) -> Allocation {
        self.allocation
    }

    /// Starts over. An allocation belongs to our address as the server saw it, and goes with it.
    pub fn reallocate(&mut self, now: Moment) {
        if self.allocation != Allocation::WrongCredentials {
            self.reset(Allocation::Pending, Some(now));
        }
    }

    fn reset(&mut self, allocation: Allocation, retry_at: Option<Moment>) {
        (self.allocation, self.renew_at, self.challenge) = (allocation, retry_at, None);
        self.mismatches = 0;
        self.requests.clear();
        self.channels = Channels::default();
    }

    /// The datagram that gives the allocation back, so that it does not count against a quota.
    pub fn release(mut self, now: Moment) -> Option<Vec<u8>> {
        let Allocation::Ready(_) = self.allocation else { return None };
        self.ask(now, Purpose::Release, 0);
        match self.requests.pop()?.transaction.poll(now) {
            Step::Send(bytes) => Some(bytes.to_vec()),
            _ => None,
        }
    }

    fn ask(&mut self, now: Moment, purpose: Purpose, challenges: u8) {
        let lifetime = |seconds| LifeTime::new(seconds).into();
        let (method, mut attributes): (_, Vec<StunAttribute>) = match purpose {
            Purpose::Allocate => {
                (ALLOCATE, vec![RequestedTrasport::default().into(), lifetime(LIFETIME_SECONDS)])
            }
            Purpose::Refresh => (REFRESH, vec![lifetime(LIFETIME_SECONDS)]),
            Purpose::Release => (REFRESH, vec![lifetime(0)]),
            Purpose::Bind(number) => {
                let Some(peer) = self.channels.peer_of(number) else { return };
                let channel = ChannelNumber::new(number);
                (CHANNEL_BIND, vec![channel.into(), XorPeerAddress::from(peer).into()])
            }
        };
        if let Some(Challenge { realm, nonce, key }) = &self.challenge
            && let Ok(user) = UserName::new(&self.credentials.user)
        {
            attributes.extend([user.into(), realm.clone().into(), nonce.clone().into()]);
            attributes.push(MessageIntegrity::new(key.clone()).into());
        }
        let Some(transaction) = Transaction::new(now, method, attributes, &mut self.rng) else {
            return self.on_failure(now, purpose, None);
        };
        let signed = self.challenge.is_some();
        self.requests.push(Request { purpose, transaction, signed, challenges });
    }

    pub fn deadline(&self) -> Option<Moment> {
        let requests = self.requests.iter().map(|request| Some(request.transaction.deadline()));
        earliest(requests.chain([self.renew_at, self.channels.deadline()]))
    }

    /// Gives `send` the requests that are due.
    pub fn poll(&mut self, now: Moment, mut send: impl FnMut(&[u8])) {
        if self.renew_at.take_if(|at| now >= *at).is_some() {
            let has_one = matches!(self.allocation, Allocation::Ready(_));
            self.ask(now, if has_one { Purpose::Refresh } else { Purpose::Allocate }, 0);
        }
        while let Some(number) = self.channels.next_to_refresh(now) {
            self.ask(now, Purpose::Bind(number), 0);
        }
        let mut timed_out = Vec::new();
        self.requests.retain_mut(|request| {
            match request.transaction.poll(now) {
                Step::Send(bytes) => send(bytes),
                Step::TimedOut => timed_out.push(request.purpose),
                Step::Wait => {}
            }
            !timed_out.contains(&request.purpose)
        });
        timed_out.into_iter().for_each(|purpose| self.on_failure(now, purpose, None));
    }

    /// Appends the datagram that takes `payload` through the server to `peer`, if there is a way.
    pub fn wrap(
        &mut self,
        now: Moment,
        peer: SocketAddr,
        payload: &[u8],
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let Allocation::Ready(relayed) = self.allocation else { return None };
        if relayed.is_ipv4() != peer.is_ipv4() {
            return None;
        }
        match self.channels.way_to(now, peer) {
            Way::Channel(number) => {
                channels::frame(number, payload, out);
                return Some(());
            }
            Way::Bind(number) => self.ask(now, Purpose::Bind(number), 0),
            Way::Indication => {}
            Way::None => return None,
        }
        let attributes = [XorPeerAddress::from(peer).into(), Data::new(payload).into()];
        let id = stun::random_id(&mut self.rng);
        let indication = stun::encode(SEND, MessageClass::Indication, id, attributes)?;
        (indication.len() <= MAX_DATAGRAM_BYTES).then(|| out.extend(indication))
    }

    /// Takes a datagram from the server. If it relays one from a peer, returns the peer and
    /// appends the payload.
    pub fn on_datagram(
        &mut self,
        now: Moment,
        datagram: &[u8],
        payload: &mut Vec<u8>,
    ) -> Option<SocketAddr> {
        if let Some((number, bytes)) = channels::unframe(datagram) {
            payload.extend_from_slice(bytes);
            return self.channels.peer_of(number);
        }
        if stun::peek(datagram)?.0 == MessageType::new(DATA, MessageClass::Indication) {
            let message = stun::decode(datagram)?;
            payload.extend_from_slice(message.get::<Data>()?.as_data().ok()?.as_bytes());
            let peer = message.get::<XorPeerAddress>()?.as_xor_peer_address().ok()?;
            return Some(*peer.socket_address());
        }
        let index = self.requests.iter().position(|it| it.transaction.is_answered_by(datagram))?;
        let message = stun::decode(datagram)?;
        if message.class() == MessageClass::ErrorResponse {
            let request = self.requests.remove(index);
            self.on_error(now, &request, &message);
        } else if !self.requests[index].signed
            || stun::is_signed_with(datagram, &self.challenge.as_ref()?.key)
        {
            let purpose = self.requests.remove(index).purpose;
            self.on_success(now, purpose, &message);
        }
        None
    }

    fn on_success(&mut self, now: Moment, purpose: Purpose, message: &StunMessage) {
        if let Some(Ok(lifetime)) = message.get::<LifeTime>().map(StunAttribute::as_life_time) {
            let half = Duration::from_secs(lifetime.as_u32().into()) / 2;
            self.refresh_interval = half.clamp(SHORTEST_REFRESH_INTERVAL, LONGEST_REFRESH_INTERVAL);
        }
        let again_at = now + self.refresh_interval;
        let relayed = message.get::<XorRelayedAddress>().map(StunAttribute::as_xor_relayed_address);
        match (purpose, relayed) {
            (Purpose::Allocate, Some(Ok(relayed))) => {
                self.allocation = Allocation::Ready(*relayed.socket_address());
                self.renew_at = Some(again_at);
            }
            (Purpose::Allocate, _) => self.on_failure(now, purpose, None),
            (Purpose::Refresh, _) => self.renew_at = Some(again_at),
            (Purpose::Bind(number), _) => self.channels.on_answer(number, true, again_at),
            (Purpose::Release, _) => {}
        }
    }

    fn on_error(&mut self, now: Moment, request: &Request, message: &StunMessage) {
        let code = message.get::<ErrorCode>().and_then(|code| code.as_error_code().ok());
        let code = code.map(|code| code.error_code().error_code());
        let is_challenge =
            code == Some(STALE_NONCE) || code == Some(UNAUTHENTICATED) && !request.signed;
        if is_challenge
            && request.challenges < MAX_CHALLENGES
            && self.read_challenge(message).is_some()
        {
            self.ask(now, request.purpose, request.challenges + 1);
        } else {
            self.on_failure(now, request.purpose, code);
        }
    }

    fn read_challenge(&mut self, message: &StunMessage) -> Option<()> {
        let realm = message.get::<Realm>()?.as_realm().ok()?.clone();
        let nonce = message.get::<Nonce>()?.as_nonce().ok()?.clone();
        self.challenge =
            Some(Challenge { key: self.credentials.key(realm.as_str())?, realm, nonce });
        Some(())
    }

    fn on_failure(&mut self, now: Moment, purpose: Purpose, code: Option<u16>) {
        match (purpose, code) {
            (Purpose::Allocate, Some(UNAUTHENTICATED)) => {
                self.reset(Allocation::WrongCredentials, None)
            }
            // An earlier process on this port has left its allocation behind.
            (Purpose::Allocate, Some(ALLOCATION_MISMATCH)) if self.mismatches < MAX_MISMATCHES => {
                self.mismatches += 1;
                self.ask(now, Purpose::Release, 0);
                self.renew_at = Some(now + RETRY_AFTER_MISMATCH);
            }
            (Purpose::Allocate, _) => {
                self.reset(Allocation::Failed(code), Some(now + RETRY_AFTER_FAILURE))
            }
            (Purpose::Refresh, _)
            | (Purpose::Bind(_), Some(ALLOCATION_MISMATCH | UNAUTHENTICATED)) => {
                self.reset(Allocation::Pending, Some(now + SHORTEST_REFRESH_INTERVAL));
            }
            (Purpose::Bind(number), _) => {
                self.channels.on_answer(number, false, now + RETRY_AFTER_FAILURE)
            }
            (Purpose::Release, _) => {}
        }
    }
}
