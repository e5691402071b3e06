//! One allocation on one TURN server, with long-term credentials (RFC 8656).

use std::net::SocketAddr;
use std::time::Duration;

use rand_chacha::ChaCha20Rng;
use stun_rs::attributes::stun::{
    AlternateServer, ErrorCode, MessageIntegrity, Nonce, Realm, UserName,
};
use stun_rs::attributes::turn::{
    ChannelNumber, Data, LifeTime, RequestedTrasport, XorPeerAddress, XorRelayedAddress,
};
use stun_rs::methods::{ALLOCATE, CHANNEL_BIND, DATA, REFRESH, SEND};
use stun_rs::{MessageClass, MessageType, StunAttribute, StunMessage};

use super::Credentials;
use super::channels::{self, Channels};
use super::stun::{self, Step, Transaction};
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::net::{Address, is_public};
use crate::time::{Moment, earliest, millis};

const TRY_ALTERNATE: u16 = 300;
const UNAUTHENTICATED: u16 = 401;
const ALLOCATION_MISMATCH: u16 = 437;
const STALE_NONCE: u16 = 438;
const WRONG_CREDENTIALS: u16 = 441;
/// The default, but asked for by name: only then does coturn hold a refresh to its own maximum.
const LIFETIME_SECONDS: u32 = 600;
/// A permission lasts five minutes (section 9), and the refresh itself may take 40 seconds.
const LONGEST_REFRESH_INTERVAL: Duration = millis(240_000);
const SHORTEST_REFRESH_INTERVAL: Duration = millis(500);
const RETRY_AFTER_REFUSAL: Duration = millis(15_000);
const RETRY_AFTER_MISMATCH: Duration = millis(1200);
/// A refresh that has had no answer for so long puts the allocation in doubt.
const SILENCE: Duration = millis(1000);
/// A connection is given up after so long. TCP itself would take minutes.
const STREAM_SILENCE: Duration = millis(3000);
const CHECK_INTERVAL: Duration = millis(1000);
/// A server that finds every nonce stale must not keep us asking for ever.
const MAX_CHALLENGES: u8 = 3;
const MAX_MISMATCHES: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocation {
    Pending,
    /// Others can reach us at this address on the server.
    Ready(SocketAddr),
    /// The client does no more.
    Failed(Refusal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Credentials,
    /// The server at this address is to be asked instead (RFC 8489, section 10).
    Redirect(SocketAddr),
    /// The server said no with this code, or with none said nothing.
    Other(Option<u16>),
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
    /// What it was signed with, if it was.
    nonce: Option<Nonce>,
    challenges: u8,
}

pub struct TurnClient {
    /// A UDP address, or a stream.
    pub server: Address,
    pub answered_at: Option<Moment>,
    credentials: Credentials,
    /// An allocation belongs to the user who made it (section 5), so these wait until that one
    /// is refused.
    newer_credentials: Option<Credentials>,
    challenge: Option<(Realm, Nonce)>,
    allocation: Allocation,
    expires_at: Moment,
    mismatches: u8,
    /// When to allocate or to refresh. `None` while a request for that is under way.
    renew_at: Option<Moment>,
    refresh_interval: Duration,
    /// When the refresh that is under way will have taken too long.
    silent_at: Option<Moment>,
    /// Why the last refresh failed. What was granted before still holds.
    trouble: Option<Refusal>,
    checked_at: Moment,
    requests: Vec<Request>,
    channels: Channels,
    scratch: Vec<u8>,
    rng: ChaCha20Rng,
}

impl TurnClient {
    pub fn new(now: Moment, server: Address, credentials: Credentials, rng: ChaCha20Rng) -> Self {
        Self {
            server,
            answered_at: None,
            credentials,
            newer_credentials: None,
            challenge: None,
            allocation: Allocation::Pending,
            expires_at: now,
            mismatches: 0,
            renew_at: Some(now),
            refresh_interval: LONGEST_REFRESH_INTERVAL,
            silent_at: None,
            trouble: None,
            checked_at: now,
            requests: Vec::new(),
            channels: Channels::default(),
            scratch: Vec::new(),
            rng,
        }
    }

    pub fn allocation(&self) -> Allocation {
        self.allocation
    }

    pub fn relayed(&self) -> Option<SocketAddr> {
        if let Allocation::Ready(relayed) = self.allocation { Some(relayed) } else { None }
    }

    pub fn trouble(&self) -> Option<Refusal> {
        self.trouble
    }

    fn is_ready(&self) -> bool {
        matches!(self.allocation, Allocation::Ready(_))
    }

    /// Whether there is an allocation, and no reason to look for another.
    pub fn is_sound(&self) -> bool {
        self.is_ready() && self.trouble.is_none()
    }

    pub fn set_credentials(&mut self, now: Moment, credentials: Credentials) {
        self.newer_credentials = Some(credentials).filter(|new| *new != self.credentials);
        if self.trouble.is_some() {
            self.renew_at = self.renew_at.map(|_| now);
        }
    }

    /// Sends again whatever is unanswered.
    pub fn hurry(&mut self, now: Moment) {
        self.requests.iter_mut().for_each(|request| request.transaction.hurry(now));
    }

    /// Finds out at once whether the server still has the allocation.
    pub fn check(&mut self, now: Moment) {
        if now - self.checked_at >= CHECK_INTERVAL {
            self.checked_at = now;
            self.hurry(now);
            if self.is_ready() {
                self.renew_at = self.renew_at.map(|_| now);
            }
        }
    }

    /// Starts over. An allocation belongs to our address as the server saw it, and goes with it.
    pub fn reallocate(&mut self, now: Moment) {
        self.reset(Allocation::Pending);
        (self.renew_at, self.challenge) = (Some(now), None);
        self.take_newer_credentials();
    }

    fn reset(&mut self, allocation: Allocation) {
        self.allocation = allocation;
        (self.renew_at, self.silent_at, self.trouble, self.mismatches) = (None, None, None, 0);
        self.requests.clear();
        self.channels = Channels::default();
    }

    fn take_newer_credentials(&mut self) -> bool {
        self.newer_credentials.take().map(|newer| self.credentials = newer).is_some()
    }

    /// The message that gives the allocation back, so that it does not count against a quota. One
    /// that was asked for may have been granted by now.
    pub fn release(mut self, now: Moment) -> Option<Vec<u8>> {
        if !self.is_ready() && !self.requests.iter().any(|request| request.nonce.is_some()) {
            return None;
        }
        match self.ask(now, Purpose::Release, 0)?.poll(now) {
            Step::Send(bytes) => Some(bytes.to_vec()),
            _ => None,
        }
    }

    fn ask(&mut self, now: Moment, purpose: Purpose, challenges: u8) -> Option<&mut Transaction> {
        let lifetime = |seconds| LifeTime::new(seconds).into();
        let (method, mut attributes): (_, Vec<StunAttribute>) = match purpose {
            Purpose::Allocate => {
                // The relay has an IPv4 address, also for a client that comes over IPv6 (section 7.2).
                (ALLOCATE, vec![RequestedTrasport::default().into(), lifetime(LIFETIME_SECONDS)])
            }
            Purpose::Refresh => (REFRESH, vec![lifetime(LIFETIME_SECONDS)]),
            Purpose::Release => (REFRESH, vec![lifetime(0)]),
            Purpose::Bind(number) => {
                let peer = XorPeerAddress::from(self.channels.peer_of(number)?);
                (CHANNEL_BIND, vec![ChannelNumber::new(number).into(), peer.into()])
            }
        };
        attributes.extend(self.signature().into_iter().flatten());
        let Some(mut transaction) = Transaction::new(now, method, attributes, &mut self.rng) else {
            self.reset(Allocation::Failed(Refusal::Other(None)));
            return None;
        };
        if self.server.is_stream() {
            transaction = transaction.reliable(STREAM_SILENCE);
        }
        let nonce = self.challenge.as_ref().map(|(_, nonce)| nonce.clone());
        self.requests.retain(|earlier| earlier.purpose != purpose);
        self.requests.push(Request { purpose, transaction, nonce, challenges });
        self.requests.last_mut().map(|request| &mut request.transaction)
    }

    fn signature(&self) -> Option<[StunAttribute; 4]> {
        let (realm, nonce) = self.challenge.clone()?;
        let integrity = MessageIntegrity::new(self.credentials.key(realm.as_str())?);
        let user = UserName::new(&self.credentials.user).ok()?;
        Some([user.into(), realm.into(), nonce.into(), integrity.into()])
    }

    pub fn deadline(&self) -> Option<Moment> {
        let requests = self.requests.iter().map(|request| Some(request.transaction.deadline()));
        let expiry = self.is_ready().then_some(self.expires_at);
        earliest(requests.chain([self.renew_at, self.silent_at, expiry]))
    }

    /// Gives `send` the requests that are due.
    pub fn poll(&mut self, now: Moment, mut send: impl FnMut(&[u8])) {
        if self.is_ready() && now >= self.expires_at {
            self.reallocate(now);
        }
        if self.renew_at.take_if(|at| now >= *at).is_some() {
            self.silent_at = self.is_ready().then_some(now + SILENCE);
            self.ask(now, if self.is_ready() { Purpose::Refresh } else { Purpose::Allocate }, 0);
        }
        if self.silent_at.take_if(|at| now >= *at).is_some() {
            // pion does not answer the refresh of an allocation that it has lost. Asking for a new
            // one is safe, since a server that still has ours refuses.
            self.trouble = Some(Refusal::Other(None));
            self.ask(now, Purpose::Allocate, 0);
        }
        // Nor does pion answer a channel for an allocation that it has lost.
        let is_first_repeat = |it: &Request| {
            matches!(it.purpose, Purpose::Bind(_)) && it.transaction.is_first_repeat_due(now)
        };
        if self.requests.iter().any(is_first_repeat) {
            self.renew_at = self.renew_at.map(|_| now);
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
        for purpose in timed_out {
            self.on_refusal(now, purpose, Refusal::Other(None));
        }
    }

    /// Gives `send` what takes `payload` through the server to `peer`, if there is a way.
    pub fn relay(
        &mut self,
        now: Moment,
        peer: SocketAddr,
        payload: &[u8],
        mut send: impl FnMut(&[u8]),
    ) -> Option<()> {
        // A permission for an address on somebody's home network would be wasted.
        let relayed = self.relayed()?;
        if relayed.is_ipv4() != peer.is_ipv4() || is_public(relayed.ip()) && !is_public(peer.ip()) {
            return None;
        }
        let way = self.channels.way_to(now, peer)?;
        if way.must_bind
            && let Step::Send(request) = self.ask(now, Purpose::Bind(way.number), 0)?.poll(now)
        {
            send(request);
        }
        if way.is_bound {
            self.scratch.clear();
            channels::frame(way.number, payload, &mut self.scratch);
            if self.server.is_stream() {
                self.scratch.resize(self.scratch.len().next_multiple_of(4), 0);
            }
            send(&self.scratch);
            return Some(());
        }
        let attributes = [XorPeerAddress::from(peer).into(), Data::new(payload).into()];
        let id = stun::random_id(&mut self.rng);
        let indication = stun::encode(SEND, MessageClass::Indication, id, attributes)?;
        (indication.len() <= MAX_DATAGRAM_BYTES).then(|| send(&indication))
    }

    /// Takes a message from the server. If it relays a datagram from a peer, returns the peer and
    /// appends the payload.
    pub fn on_message(
        &mut self,
        now: Moment,
        bytes: &[u8],
        payload: &mut Vec<u8>,
    ) -> Option<SocketAddr> {
        let Some(peer) = self.unwrap_data(bytes, payload) else {
            self.on_response(now, bytes);
            return None;
        };
        self.end_silence();
        Some(peer)
    }

    fn end_silence(&mut self) {
        self.silent_at = None;
        self.trouble.take_if(|trouble| *trouble == Refusal::Other(None));
    }

    fn unwrap_data(&self, bytes: &[u8], payload: &mut Vec<u8>) -> Option<SocketAddr> {
        if let Some((number, bytes)) = channels::unframe(bytes) {
            payload.extend_from_slice(bytes);
            return self.channels.peer_of(number);
        }
        if stun::peek(bytes)?.0 != MessageType::new(DATA, MessageClass::Indication) {
            return None;
        }
        let message = stun::decode(bytes)?;
        payload.extend_from_slice(message.get::<Data>()?.as_data().ok()?.as_bytes());
        Some(*message.get::<XorPeerAddress>()?.as_xor_peer_address().ok()?.socket_address())
    }

    fn on_response(&mut self, now: Moment, bytes: &[u8]) -> Option<()> {
        let index = self.requests.iter().position(|it| it.transaction.is_answered_by(bytes))?;
        let message = stun::decode(bytes)?;
        let is_error = message.class() == MessageClass::ErrorResponse;
        if !is_error && self.requests[index].nonce.is_some() {
            let key = self.credentials.key(self.challenge.as_ref()?.0.as_str())?;
            if !stun::is_signed_with(bytes, &key) {
                return None;
            }
        }
        self.answered_at = Some(now);
        let request = self.requests.remove(index);
        if is_error {
            self.on_error(now, &request, &message);
        } else {
            self.on_success(now, request.purpose, &message);
        }
        Some(())
    }

    fn on_success(&mut self, now: Moment, purpose: Purpose, message: &StunMessage) {
        match purpose {
            Purpose::Allocate => {
                let relayed = message.get::<XorRelayedAddress>();
                let Some(Ok(relayed)) = relayed.map(StunAttribute::as_xor_relayed_address) else {
                    return self.on_refusal(now, purpose, Refusal::Other(None));
                };
                self.reset(Allocation::Ready(*relayed.socket_address()));
            }
            Purpose::Refresh => {
                (self.silent_at, self.trouble) = (None, None);
                self.requests.retain(|request| request.purpose != Purpose::Allocate);
            }
            Purpose::Bind(number) => {
                return self.channels.on_bound(now, number, now + self.refresh_interval);
            }
            Purpose::Release => return,
        }
        let granted = message.get::<LifeTime>().and_then(|it| it.as_life_time().ok());
        let lifetime =
            Duration::from_secs(granted.map_or(LIFETIME_SECONDS, LifeTime::as_u32).into());
        self.refresh_interval =
            (lifetime / 2).clamp(SHORTEST_REFRESH_INTERVAL, LONGEST_REFRESH_INTERVAL);
        self.expires_at = now + lifetime.max(self.refresh_interval * 2);
        self.renew_at = Some(now + self.refresh_interval);
    }

    fn on_error(&mut self, now: Moment, request: &Request, message: &StunMessage) {
        let code = message.get::<ErrorCode>().and_then(|code| code.as_error_code().ok());
        let code = code.map(|code| code.error_code().error_code());
        let is_challenge = |(_, nonce): &(Realm, Nonce)| match code {
            Some(STALE_NONCE) => true,
            Some(UNAUTHENTICATED) => request.nonce.as_ref() != Some(nonce),
            _ => false,
        };
        if request.challenges < MAX_CHALLENGES
            && let Some(challenge) = read_challenge(message).filter(is_challenge)
        {
            self.challenge = Some(challenge);
            self.ask(now, request.purpose, request.challenges + 1);
            return;
        }
        let alternate =
            message.get::<AlternateServer>().and_then(|it| it.as_alternate_server().ok());
        let refusal = match (code, alternate) {
            (Some(UNAUTHENTICATED | WRONG_CREDENTIALS), _) => Refusal::Credentials,
            (Some(TRY_ALTERNATE), Some(server)) => Refusal::Redirect(*server.socket_address()),
            _ => Refusal::Other(code),
        };
        self.on_refusal(now, request.purpose, refusal);
    }

    fn on_refusal(&mut self, now: Moment, purpose: Purpose, refusal: Refusal) {
        let is_mismatch = refusal == Refusal::Other(Some(ALLOCATION_MISMATCH));
        match purpose {
            Purpose::Allocate if self.is_ready() && is_mismatch => self.end_silence(),
            // The refresh is still under way, and its end decides.
            Purpose::Allocate if self.is_ready() => {}
            // An earlier process on this port has left its allocation behind.
            Purpose::Allocate if is_mismatch && self.mismatches < MAX_MISMATCHES => {
                self.mismatches += 1;
                self.renew_at = Some(now + RETRY_AFTER_MISMATCH);
                self.ask(now, Purpose::Release, 0);
            }
            Purpose::Allocate if self.take_newer_credentials() => self.reallocate(now),
            Purpose::Allocate => self.reset(Allocation::Failed(refusal)),
            Purpose::Refresh if is_mismatch => self.reallocate(now),
            Purpose::Refresh => self.on_refresh_refused(now, refusal),
            // Whatever the code, it may mean only this peer: pion says 401 of one that it forbids.
            // A refresh shows whether more is wrong.
            Purpose::Bind(number) => {
                self.channels.on_refused(now, number);
                self.check(now);
            }
            Purpose::Release => {}
        }
    }

    fn on_refresh_refused(&mut self, now: Moment, refusal: Refusal) {
        self.silent_at = None;
        if refusal == Refusal::Other(None) {
            if self.server.is_stream() && self.trouble.is_some() {
                return self.reset(Allocation::Failed(refusal));
            }
            self.renew_at = Some(now + SHORTEST_REFRESH_INTERVAL);
        } else if self.take_newer_credentials() {
            self.renew_at = Some(now);
        } else {
            (self.trouble, self.renew_at) = (Some(refusal), Some(now + RETRY_AFTER_REFUSAL));
        }
    }
}

fn read_challenge(message: &StunMessage) -> Option<(Realm, Nonce)> {
    let realm = message.get::<Realm>()?.as_realm().ok()?;
    Some((realm.clone(), message.get::<Nonce>()?.as_nonce().ok()?.clone()))
}
