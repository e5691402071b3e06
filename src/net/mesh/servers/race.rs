//! Keeps one TURN allocation, out of all the servers, addresses and protocols that could give it.
//!
//! While there is no sound allocation they are tried side by side, a little apart, as in RFC 8305.
//! The first to give one is kept. TCP makes all wait for a lost segment, so it has to show that it
//! gets through while UDP does not.

use std::net::SocketAddr;
use std::time::Duration;

use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;

use super::turn::{Allocation, Refusal, TurnClient};
use super::{Credentials, Output, Protocol, Server};
use crate::net::{Address, IoRequest, NetworkEvent, is_public};
use crate::time::{Moment, earliest, millis};

/// RFC 8305, section 5.
const ATTEMPT_DELAY: Duration = millis(250);
/// From the start of a race to the first connection.
const CONNECT_DELAY: Duration = millis(500);
/// An open connection shows that the line works. UDP gets this much longer.
const UDP_GRACE: Duration = millis(1000);
/// If the server has been heard over UDP, it is only slow or lossy.
const LONG_UDP_GRACE: Duration = millis(5000);
const RETRY_PAUSES: std::ops::RangeInclusive<Duration> = millis(250)..=millis(15_000);
/// While a link is in doubt.
const SHORT_RETRY_PAUSE: Duration = millis(1000);
const MAX_REDIRECTS: u8 = 3;

enum Stage {
    /// It may be tried from then on.
    Idle(Moment),
    Connecting(Address),
    /// Since then it has been waiting for UDP.
    Connected(Address, Moment),
    Running(Box<TurnClient>),
}

/// One address of one server, over one protocol.
struct Attempt {
    server: Server,
    credentials: Credentials,
    protocol: Protocol,
    /// The address's place among its server's.
    rank: usize,
    named_address: SocketAddr,
    /// It differs after a redirect.
    address: SocketAddr,
    redirects: u8,
    stage: Stage,
    failures: u32,
    refusal: Option<Refusal>,
}

pub struct TurnRace {
    /// In the order in which they are tried.
    attempts: Vec<Attempt>,
    /// The server of the client that holds our allocation.
    winner: Option<Address>,
    /// While a race is on: when the next attempt may begin, over UDP and over TCP.
    next_start: Option<[Moment; 2]>,
    /// In this race.
    was_udp_heard: bool,
    streams_opened: u32,
    rng: ChaCha20Rng,
}

impl Attempt {
    fn client(&self) -> Option<&TurnClient> {
        if let Stage::Running(client) = &self.stage { Some(client) } else { None }
    }

    fn client_mut(&mut self) -> Option<&mut TurnClient> {
        if let Stage::Running(client) = &mut self.stage { Some(client) } else { None }
    }

    /// Where its messages go, once it has begun.
    fn destination(&self) -> Option<Address> {
        match &self.stage {
            Stage::Idle(_) => None,
            Stage::Connecting(stream) | Stage::Connected(stream, _) => Some(*stream),
            Stage::Running(client) => Some(client.server),
        }
    }

    fn uses_stream(&self) -> bool {
        self.protocol != Protocol::Udp
    }

    fn stop(&mut self, now: Moment, until: Moment, output: &mut Output) {
        let Some(to) = self.destination() else { return };
        let stage = std::mem::replace(&mut self.stage, Stage::Idle(until));
        if to.is_stream() {
            // The allocation ends with its connection.
            output.requests.push_back(IoRequest::Disconnect(to));
        } else if let Stage::Running(client) = stage {
            output.datagrams.extend(client.release(now).map(|release| (to, release)));
        }
    }

    fn fail(&mut self, now: Moment, refusal: Refusal, output: &mut Output) {
        if let Refusal::Redirect(to) = refusal
            && self.may_follow(to)
        {
            (self.address, self.redirects) = (to, self.redirects + 1);
            return self.stop(now, now, output);
        }
        self.report(refusal, output);
        let (shortest, longest) = RETRY_PAUSES.into_inner();
        let retry_at = match refusal {
            Refusal::Credentials => Moment::NEVER,
            Refusal::Other(None) => now + longest.min(shortest * (1 << self.failures.min(8))),
            Refusal::Other(Some(_)) | Refusal::Redirect(_) => now + longest,
        };
        self.stop(now, retry_at, output);
        (self.address, self.redirects) = (self.named_address, 0);
        (self.refusal, self.failures) = (Some(refusal), self.failures + 1);
    }

    /// A server must neither send us round in a circle, nor into our own network.
    fn may_follow(&self, to: SocketAddr) -> bool {
        let (from, to_ip) = (self.named_address.ip(), to.ip().to_canonical());
        self.redirects < MAX_REDIRECTS
            && Address::from(to).is_unicast()
            && (is_public(to_ip) || !is_public(from) && from.is_loopback() == to_ip.is_loopback())
    }

    fn report(&self, refusal: Refusal, output: &mut Output) {
        let server = self.address;
        match refusal {
            Refusal::Credentials => output.report(NetworkEvent::TurnCredentials { server }),
            Refusal::Redirect(_) => output.report(NetworkEvent::TurnRefused { server, code: 300 }),
            Refusal::Other(Some(code)) => output.report(NetworkEvent::TurnRefused { server, code }),
            Refusal::Other(None) => {}
        }
    }
}

impl TurnRace {
    pub fn new(rng: ChaCha20Rng) -> Self {
        Self {
            attempts: Vec::new(),
            winner: None,
            next_start: None,
            was_udp_heard: false,
            streams_opened: 0,
            rng,
        }
    }

    /// Adds a server, if it is a TURN server.
    pub fn add(&mut self, now: Moment, server: &Server, addresses: &[SocketAddr]) {
        let Some(credentials) = &server.credentials else { return };
        for (rank, &address) in addresses.iter().enumerate() {
            for &protocol in server.protocols {
                // A server tells its clients apart by their addresses, so ours can be only one.
                if self
                    .attempts
                    .iter()
                    .any(|it| (it.named_address, it.protocol) == (address, protocol))
                {
                    continue;
                }
                self.attempts.push(Attempt {
                    server: server.clone(),
                    credentials: credentials.clone(),
                    protocol,
                    rank,
                    named_address: address,
                    address,
                    redirects: 0,
                    stage: Stage::Idle(now),
                    failures: 0,
                    refusal: None,
                });
            }
        }
        self.attempts.sort_by_key(|attempt| (attempt.rank, attempt.protocol));
    }

    fn attempt_at(&mut self, to: Address) -> Option<&mut Attempt> {
        self.attempts.iter_mut().find(|attempt| attempt.destination() == Some(to))
    }

    pub fn client_at(&mut self, server: Address) -> Option<&mut TurnClient> {
        self.attempt_at(server)?.client_mut()
    }

    fn winning(&self) -> Option<&Attempt> {
        self.attempts.iter().find(|it| self.winner.is_some() && it.destination() == self.winner)
    }

    pub fn winner(&mut self) -> Option<&mut TurnClient> {
        self.client_at(self.winner?)
    }

    /// Where the server of our allocation is, and how it is reached.
    pub fn server(&self) -> Option<(SocketAddr, Protocol)> {
        self.winning().map(|attempt| (attempt.address, attempt.protocol))
    }

    /// Hands over an allocation that is reached over UDP, and does not give it back to its server.
    #[cfg(not(target_family = "wasm"))]
    pub fn take_udp_client(&mut self) -> Option<(SocketAddr, TurnClient)> {
        let winner = self.winner?;
        let attempt = self.attempt_at(winner).filter(|attempt| !attempt.uses_stream())?;
        match std::mem::replace(&mut attempt.stage, Stage::Idle(Moment::NEVER)) {
            Stage::Running(client) => Some((attempt.address, *client)),
            _ => None,
        }
    }

    pub fn relayed(&self) -> Option<SocketAddr> {
        self.winning()?.client()?.relayed()
    }

    pub fn speaks_to(&self, server: Address) -> bool {
        self.attempts.iter().any(|attempt| attempt.destination() == Some(server))
    }

    /// `None` if there is no TURN server with an address. It has failed once every server has said
    /// no, or has been tried in every way.
    pub fn allocation(&self) -> Option<Allocation> {
        if let Some(relayed) = self.relayed() {
            return Some(Allocation::Ready(relayed));
        }
        let answer = |attempt: &Attempt| attempt.refusal.filter(|&it| it != Refusal::Other(None));
        let has_failed = |attempt: &Attempt| {
            let mut same_server =
                self.attempts.iter().filter(|it| it.server.uri == attempt.server.uri);
            attempt.refusal.is_some() || same_server.any(|it| answer(it).is_some())
        };
        if !self.attempts.iter().all(has_failed) {
            return Some(Allocation::Pending);
        }
        let refusal = self.attempts.iter().find_map(answer).or(self.attempts.first()?.refusal);
        refusal.map(Allocation::Failed)
    }

    pub fn set_credentials(&mut self, now: Moment, uri: &str, credentials: &Credentials) {
        for attempt in self.attempts.iter_mut().filter(|attempt| attempt.server.uri == uri) {
            (attempt.credentials, attempt.refusal) = (credentials.clone(), None);
            match &mut attempt.stage {
                Stage::Idle(from) => *from = now,
                Stage::Running(client) => client.set_credentials(now, credentials.clone()),
                Stage::Connecting(_) | Stage::Connected(..) => {}
            }
        }
    }

    /// A link is in doubt, and the allocation may be why.
    pub fn hurry(&mut self, now: Moment) {
        for attempt in &mut self.attempts {
            match &mut attempt.stage {
                Stage::Running(client) => client.check(now),
                Stage::Idle(from) if attempt.refusal == Some(Refusal::Other(None)) => {
                    *from = (now + SHORT_RETRY_PAUSE).min(*from);
                }
                _ => {}
            }
        }
    }

    fn has_hope_of_udp(&self) -> bool {
        let has_hope = |attempt: &Attempt| match attempt.client().and_then(TurnClient::trouble) {
            Some(trouble) => trouble == Refusal::Other(None),
            None => attempt.refusal.is_none_or(|refusal| refusal == Refusal::Other(None)),
        };
        self.attempts.iter().any(|attempt| !attempt.uses_stream() && has_hope(attempt))
    }

    fn udp_grace(&self) -> Duration {
        match (self.has_hope_of_udp(), self.was_udp_heard) {
            (false, _) => Duration::ZERO,
            (true, false) => UDP_GRACE,
            (true, true) => LONG_UDP_GRACE,
        }
    }

    pub fn on_answer(&mut self, from: Address) {
        self.was_udp_heard |= self.is_racing() && !from.is_stream() && self.speaks_to(from);
    }

    pub fn on_connected(&mut self, now: Moment, stream: Address) {
        self.attempts
            .iter_mut()
            .filter_map(Attempt::client_mut)
            .for_each(|client| client.hurry(now));
        if let Some(attempt) = self.attempt_at(stream) {
            attempt.stage = Stage::Connected(stream, now);
        }
    }

    pub(super) fn on_disconnected(
        &mut self,
        now: Moment,
        stream: Address,
        reason: String,
        output: &mut Output,
    ) {
        let has_another_way = self.was_udp_heard && self.has_hope_of_udp();
        let Some(attempt) = self.attempt_at(stream) else { return };
        if attempt.client().and_then(TurnClient::relayed).is_none() && !has_another_way {
            output.report(NetworkEvent::TurnUnreachable { server: attempt.address, reason });
        }
        attempt.fail(now, Refusal::Other(None), output);
        self.pick_winner(now, output);
    }

    pub fn deadline(&self) -> Option<Moment> {
        earliest(self.attempts.iter().map(|attempt| match &attempt.stage {
            Stage::Idle(Moment::NEVER) | Stage::Connecting(_) => None,
            Stage::Idle(from) => {
                Some(self.next_start?[usize::from(attempt.uses_stream())].max(*from))
            }
            Stage::Connected(_, since) => Some(*since + self.udp_grace()),
            Stage::Running(client) => client.deadline(),
        }))
    }

    pub(super) fn poll(&mut self, now: Moment, output: &mut Output) {
        for attempt in &mut self.attempts {
            let Some(client) = attempt.client_mut() else { continue };
            let server = client.server;
            client.poll(now, |bytes| output.datagrams.push((server, bytes.to_vec())));
        }
        self.review(now, output);
        self.start_attempts(now, output);
    }

    pub fn is_racing(&self) -> bool {
        self.next_start.is_some()
    }

    /// Acts on how each client stands: ends those that have failed, and begins or ends a race.
    pub(super) fn review(&mut self, now: Moment, output: &mut Output) {
        for attempt in &mut self.attempts {
            let Some(client) = attempt.client() else { continue };
            match (client.allocation(), client.trouble()) {
                (Allocation::Failed(refusal), _) => {
                    if attempt.uses_stream() && client.answered_at.is_none() {
                        let reason = "it does not answer as a TURN server does".into();
                        output.report(NetworkEvent::TurnUnreachable {
                            server: attempt.address,
                            reason,
                        });
                    }
                    attempt.fail(now, refusal, output)
                }
                (_, Some(trouble)) => attempt.report(trouble, output),
                _ => {}
            }
        }
        self.pick_winner(now, output);
    }

    fn pick_winner(&mut self, now: Moment, output: &mut Output) {
        let is_sound = |attempt: &&Attempt| attempt.client().is_some_and(TurnClient::is_sound);
        let best = self.winning().filter(is_sound).or_else(|| self.attempts.iter().find(is_sound));
        let Some(winner) = best.and_then(Attempt::destination) else {
            // One that is under way has its turn first.
            let is_under_way = self.attempts.iter().any(|attempt| attempt.client().is_some());
            let udp = if is_under_way { now + ATTEMPT_DELAY } else { now };
            let stream = if self.has_hope_of_udp() { now + CONNECT_DELAY } else { udp };
            if !self.attempts.is_empty() {
                self.next_start.get_or_insert([udp, stream]);
            }
            return;
        };
        if self.next_start.take().is_none() {
            return;
        }
        self.was_udp_heard = false;
        let is_new = self.winner.replace(winner) != Some(winner);
        output.forget_turn_reports();
        for attempt in &mut self.attempts {
            if attempt.destination() != Some(winner) {
                attempt.stop(now, now, output);
                continue;
            }
            (attempt.failures, attempt.refusal) = (0, None);
            if is_new && attempt.uses_stream() {
                let (server, tls) = (attempt.address, attempt.protocol == Protocol::Tls);
                output.report(NetworkEvent::TurnOverTcp { server, tls });
            }
        }
    }

    fn start_attempts(&mut self, now: Moment, output: &mut Output) {
        if !self.is_racing() {
            return;
        }
        let udp_grace = self.udp_grace();
        for index in 0..self.attempts.len() {
            // A redirect may name a server that another attempt is with already.
            let is_taken = self.speaks_to(self.attempts[index].address.into());
            let Some(next_start) = &mut self.next_start else { return };
            let attempt = &mut self.attempts[index];
            let next = &mut next_start[usize::from(attempt.uses_stream())];
            let server = match attempt.stage {
                Stage::Idle(from) if now >= from.max(*next) => {
                    *next = now + ATTEMPT_DELAY;
                    if attempt.uses_stream() {
                        self.streams_opened += 1;
                        let (stream, to) = (Address::stream(self.streams_opened), attempt.address);
                        let is_tls = attempt.protocol == Protocol::Tls;
                        let tls_name = is_tls.then(|| attempt.server.location.host());
                        output.requests.push_back(IoRequest::Connect { stream, to, tls_name });
                        attempt.stage = Stage::Connecting(stream);
                        continue;
                    } else if is_taken {
                        attempt.stage = Stage::Idle(now + *RETRY_PAUSES.end());
                        continue;
                    }
                    attempt.address.into()
                }
                Stage::Connected(stream, since) if now >= since + udp_grace => stream,
                _ => continue,
            };
            let rng = ChaCha20Rng::from_rng(&mut self.rng);
            let client = TurnClient::new(now, server, attempt.credentials.clone(), rng);
            attempt.stage = Stage::Running(Box::new(client));
        }
    }

    /// Gives back all that it holds, and tries nothing more.
    pub(super) fn shut_down(&mut self, now: Moment, output: &mut Output) {
        self.attempts.drain(..).for_each(|mut attempt| attempt.stop(now, now, output));
    }
}
