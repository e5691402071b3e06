//! The kinds of datagram, told apart by their first byte.
//!
//! STUN owns 0 to 3 and TURN's channels own 64 to 79 (RFC 9443), so ours avoid both.

use crate::codec::wire::{Malformed, Put, Reader};
use crate::ids::PeerId;

/// Peers play together only if this is the same.
pub const PROTOCOL_VERSION: u16 = 2;

const MAGIC: [u8; 4] = *b"QMAR";
const HELLO: u8 = 0x10;
const OTHER_VERSION: u8 = 0x11;
const ANSWER: u8 = 0x12;
const CONFIRM: u8 = 0x13;
const PUNCH: u8 = 0x14;
const RELAY: u8 = 0x20;
const RELAYED: u8 = 0x21;
const RELAYED_OVER_TURN: u8 = 0x22;
/// Only the referee of a large star has so many links that an id needs a byte of its own.
const DATA_WITH_HIGH_ID: u8 = 0x23;
const DATA: u8 = 0x80;

/// A hello is padded to the size of its answer, so that a forged sender gains an attacker nothing.
pub const HELLO_BYTES: usize = 99;
/// The part of a hello that is the same in every version: kind, magic, version and a nonce.
const GREETING_BYTES: usize = 15;

/// The number by which the receiver knows a link. Addresses change, so they cannot serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkId(u8);

impl LinkId {
    pub const COUNT: usize = 256;

    pub fn new(index: usize) -> Self {
        Self((index % Self::COUNT) as u8)
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// Ties a refusal to the hello that it answers, which an attacker off the path has not seen.
pub type Nonce = [u8; 8];

#[derive(Debug, PartialEq, Eq)]
pub enum Packet<'a> {
    /// The first message of a handshake.
    Hello {
        nonce: Nonce,
        caller: LinkId,
        noise: [u8; 32],
    },
    /// A hello of which only the part that never changes can be read.
    ForeignHello {
        nonce: Nonce,
        version: u16,
    },
    /// The reply to a foreign hello. Its layout never changes either.
    OtherVersion {
        nonce: Nonce,
        version: u16,
    },
    Answer {
        caller: LinkId,
        noise: &'a [u8],
    },
    Confirm {
        answerer: LinkId,
        noise: &'a [u8],
    },
    Data {
        link: LinkId,
        sealed: &'a [u8],
    },
    /// From a host to a joiner that it met in a room, and that chose the nonce.
    Punch {
        nonce: Nonce,
    },
    /// Asks the receiver to pass `inner` on.
    Relay {
        from: PeerId,
        to: PeerId,
        inner: &'a [u8],
    },
    Relayed {
        from: PeerId,
        via: PeerId,
        over_turn: bool,
        inner: &'a [u8],
    },
}

impl<'a> Packet<'a> {
    pub fn parse(datagram: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(datagram);
        let link = |reader: &mut Reader| reader.u8().map(|id| LinkId::new(id.into()));
        Ok(match reader.u8()? {
            kind @ DATA.. => Self::Data { link: LinkId(kind - DATA), sealed: reader.rest() },
            DATA_WITH_HIGH_ID => Self::Data { link: link(&mut reader)?, sealed: reader.rest() },
            kind @ (HELLO | OTHER_VERSION) => {
                let (magic, version, nonce) = (reader.array()?, reader.u16()?, reader.array()?);
                match (magic, kind, version) {
                    (MAGIC, HELLO, PROTOCOL_VERSION) if datagram.len() == HELLO_BYTES => {
                        Self::Hello { nonce, caller: link(&mut reader)?, noise: reader.array()? }
                    }
                    (_, _, PROTOCOL_VERSION) => return Err(Malformed),
                    (MAGIC, HELLO, _) => Self::ForeignHello { nonce, version },
                    (MAGIC, _, _) => Self::OtherVersion { nonce, version },
                    _ => return Err(Malformed),
                }
            }
            ANSWER => Self::Answer { caller: link(&mut reader)?, noise: reader.rest() },
            CONFIRM => Self::Confirm { answerer: link(&mut reader)?, noise: reader.rest() },
            PUNCH => Self::Punch { nonce: reader.array()? },
            RELAY => {
                let [from, to] = reader.array()?.map(PeerId);
                Self::Relay { from, to, inner: reader.rest() }
            }
            kind @ (RELAYED | RELAYED_OVER_TURN) => {
                let [from, via] = reader.array()?.map(PeerId);
                Self::Relayed { from, via, over_turn: kind != RELAYED, inner: reader.rest() }
            }
            _ => return Err(Malformed),
        })
    }

    /// Appends the packet. A caller may leave its last field empty and append that itself.
    pub fn write(&self, out: &mut Vec<u8>) {
        let mut greet = |kind, version, nonce: &Nonce| {
            out.push(kind);
            out.extend(MAGIC);
            out.put_u16(version);
            out.extend(nonce);
        };
        match self {
            Self::Hello { nonce, caller, noise } => {
                greet(HELLO, PROTOCOL_VERSION, nonce);
                let padded = out.len() - GREETING_BYTES + HELLO_BYTES;
                append(out, [caller.0], noise);
                out.resize(padded, 0);
            }
            Self::ForeignHello { nonce, version } => greet(HELLO, *version, nonce),
            Self::OtherVersion { nonce, version } => greet(OTHER_VERSION, *version, nonce),
            Self::Answer { caller, noise } => append(out, [ANSWER, caller.0], noise),
            Self::Confirm { answerer, noise } => append(out, [CONFIRM, answerer.0], noise),
            Self::Punch { nonce } => append(out, [PUNCH], nonce),
            Self::Data { link, sealed } if link.0 < DATA => append(out, [DATA | link.0], sealed),
            Self::Data { link, sealed } => append(out, [DATA_WITH_HIGH_ID, link.0], sealed),
            Self::Relay { from, to, inner } => append(out, [RELAY, from.0, to.0], inner),
            Self::Relayed { from, via, over_turn, inner } => {
                let kind = if *over_turn { RELAYED_OVER_TURN } else { RELAYED };
                append(out, [kind, from.0, via.0], inner);
            }
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes
    }
}

fn append<const N: usize>(out: &mut Vec<u8>, header: [u8; N], body: &[u8]) {
    out.extend_from_slice(&header);
    out.extend_from_slice(body);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_round_trips_and_no_prefix_of_one_panics() {
        let (nonce, link, [from, to]) = ([7; 8], LinkId::new(127), [3, 9].map(PeerId));
        for packet in [
            Packet::Hello { nonce, caller: link, noise: [1; 32] },
            Packet::ForeignHello { nonce, version: 9 },
            Packet::OtherVersion { nonce, version: 9 },
            Packet::Answer { caller: link, noise: b"ab" },
            Packet::Confirm { answerer: link, noise: b"ab" },
            Packet::Punch { nonce },
            Packet::Data { link, sealed: b"ab" },
            Packet::Data { link: LinkId::new(128), sealed: b"ab" },
            Packet::Relay { from, to, inner: b"ab" },
            Packet::Relayed { from, via: to, over_turn: true, inner: b"ab" },
        ] {
            let bytes = packet.to_bytes();
            assert_eq!(Packet::parse(&bytes).as_ref(), Ok(&packet));
            (0..bytes.len())
                .for_each(|end| assert_ne!(Packet::parse(&bytes[..end]).as_ref(), Ok(&packet)));
        }
    }

    #[test]
    fn the_refusal_of_another_version_is_pinned_for_all_releases() {
        let refusal = Packet::OtherVersion { nonce: *b"12345678", version: 0x0102 };
        assert_eq!(refusal.to_bytes(), b"\x11QMAR\x02\x0112345678");
        let hello = Packet::parse(b"\x10QMAR\x02\x0112345678 and anything");
        assert_eq!(hello, Ok(Packet::ForeignHello { nonce: *b"12345678", version: 0x0102 }));
    }
}
