//! The two sides of setting up a link: hello, answer, confirm.

use std::time::Duration;

use rand::RngExt;
use rand_chacha::ChaCha20Rng;

use super::address::Path;
use super::packet::{LinkId, Nonce, PROTOCOL_VERSION, Packet};
use crate::codec::wire::Malformed;
use crate::ids::PeerId;
use crate::net::link::{Handshake, KeyPair, Keys, PublicKey, Role};
use crate::time::{Moment, millis};

const FIRST_RETRY: Duration = millis(150);
const LONGEST_RETRY: Duration = millis(1000);

/// When to send again something that has had no reply.
pub struct Retry {
    pub at: Moment,
    pub attempts: u32,
}

impl Retry {
    pub fn starting(now: Moment) -> Self {
        Self { at: now, attempts: 0 }
    }

    /// As [`fire`](Self::fire), for something that relays pass on, whose lines may be full.
    pub fn fire_at_most_every(&mut self, now: Moment, interval: Duration) -> bool {
        let due = self.fire(now);
        self.at = self.at.max(if due { now + interval } else { self.at });
        due
    }

    /// Whether the usual ways have had about half a second.
    pub fn needs_reserve(&self) -> bool {
        self.attempts > 2
    }

    /// Whether it is time to send. If so, the next time is set.
    pub fn fire(&mut self, now: Moment) -> bool {
        let due = now >= self.at;
        if due {
            self.attempts = self.attempts.saturating_add(1);
            self.at = now + FIRST_RETRY.saturating_mul(self.attempts).min(LONGEST_RETRY);
        }
        due
    }
}

/// Covers what a hello says in the clear, so that an altered one leads to no link.
fn prologue(nonce: Nonce, caller: LinkId) -> Vec<u8> {
    [b"quickmarch", &PROTOCOL_VERSION.to_le_bytes()[..], &nonce, &[caller.index() as u8]].concat()
}

/// The ways on which a host may answer.
pub struct HostPaths {
    pub paths: Vec<Path>,
    /// These cost somebody money, and are tried only when the others are slow to answer.
    pub reserve: Vec<Path>,
    /// Home networks all use the same addresses, so a host's local one may be a bystander's here.
    /// With no keys, anybody will do.
    pub keys: Vec<PublicKey>,
}

impl HostPaths {
    pub const MOST: usize = 72;

    pub fn accepts(&self, key: PublicKey) -> bool {
        self.keys.is_empty() || self.keys.contains(&key)
    }

    pub fn merge(&mut self, more: Self) {
        for (known, more) in [(&mut self.paths, more.paths), (&mut self.reserve, more.reserve)] {
            for path in more {
                if !known.contains(&path) && known.len() < Self::MOST {
                    known.push(path);
                }
            }
        }
    }
}

/// Whom a call is for.
pub enum Callee {
    Host(HostPaths),
    /// An introduced member, called through peers that we both know.
    Member {
        peer: PeerId,
        introducer: PeerId,
    },
}

pub struct Call {
    pub callee: Callee,
    pub nonce: Nonce,
    pub hello: Vec<u8>,
    pub retry: Retry,
    pub started: Moment,
    handshake: Handshake,
}

impl Call {
    pub fn new(
        now: Moment,
        callee: Callee,
        id: LinkId,
        key_pair: &KeyPair,
        rng: &mut ChaCha20Rng,
    ) -> Self {
        let nonce = rng.random();
        let mut handshake = Handshake::new(Role::Caller, key_pair, &prologue(nonce, id), rng);
        let mut noise = Vec::new();
        handshake.write(&[], &mut noise);
        let noise = noise.try_into().expect("the first message of XX is a bare key");
        let hello = Packet::Hello { nonce, caller: id, noise }.to_bytes();
        Self { callee, nonce, hello, retry: Retry::starting(now), started: now, handshake }
    }

    /// Returns the id by which the answerer knows the link.
    pub fn read_answer(&mut self, noise: &[u8]) -> Result<LinkId, Malformed> {
        let payload = self.handshake.read(noise)?;
        Ok(LinkId::new(payload.first().copied().unwrap_or(0).into()))
    }

    /// After the answer: the keys, and the packet that gives them to the answerer too.
    pub fn confirm(mut self, answerer: LinkId, own_id: Option<PeerId>) -> (Callee, Keys, Vec<u8>) {
        let claim = own_id.filter(|_| matches!(self.callee, Callee::Member { .. }));
        let mut packet = Packet::Confirm { answerer, noise: &[] }.to_bytes();
        self.handshake.write(claim.map(|id| id.0).as_slice(), &mut packet);
        (self.callee, self.handshake.finish(), packet)
    }
}

pub struct Answering {
    pub answer: Vec<u8>,
    pub started: Moment,
    pub hello: Greeting,
    state: AnswerState,
}

enum AnswerState {
    Unconfirmed(Handshake),
    /// `member` is who the caller says it is. Its introduction may still be on its way to us.
    Confirmed {
        keys: Keys,
        member: Option<PeerId>,
    },
    Taken,
}

/// A hello as it came. Each path gets an answer of its own, so a confirmation proves its path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Greeting {
    pub path: Path,
    pub nonce: Nonce,
    pub caller: LinkId,
    pub noise: [u8; 32],
}

impl Answering {
    pub fn new(
        now: Moment,
        hello: Greeting,
        id: LinkId,
        key_pair: &KeyPair,
        rng: &mut ChaCha20Rng,
    ) -> Result<Self, Malformed> {
        let Greeting { nonce, caller, noise, .. } = hello;
        let mut handshake = Handshake::new(Role::Answerer, key_pair, &prologue(nonce, caller), rng);
        handshake.read(&noise)?;
        let mut answer = Packet::Answer { caller, noise: &[] }.to_bytes();
        handshake.write(&[id.index() as u8], &mut answer);
        let state = AnswerState::Unconfirmed(handshake);
        Ok(Self { answer, started: now, hello, state })
    }

    /// Reads a confirmation, or a repeat of one. Yields the keys once `accept` agrees to the
    /// caller's claim.
    pub fn read_confirm(
        &mut self,
        noise: &[u8],
        accept: impl FnOnce(Option<PeerId>, &Keys) -> bool,
    ) -> Option<(Keys, Option<PeerId>)> {
        let (keys, member) = match std::mem::replace(&mut self.state, AnswerState::Taken) {
            AnswerState::Unconfirmed(mut handshake) => match handshake.read(noise) {
                Ok(claim) => (handshake.finish(), claim.first().copied().map(PeerId)),
                Err(Malformed) => {
                    self.state = AnswerState::Unconfirmed(handshake);
                    return None;
                }
            },
            AnswerState::Confirmed { keys, member } => (keys, member),
            AnswerState::Taken => return None,
        };
        if accept(member, &keys) {
            return Some((keys, member));
        }
        self.state = AnswerState::Confirmed { keys, member };
        None
    }
}
