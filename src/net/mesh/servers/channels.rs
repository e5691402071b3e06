//! The channels of a TURN allocation, and their framing (RFC 8656, section 12).
//!
//! Binding a channel also grants its address a permission, and binding it again refreshes both.
//! So no permission is ever asked for on its own.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::time::{Moment, millis};

const NUMBERS: RangeInclusive<u16> = 0x4000..=0x4fff;
const MAX_CHANNELS: usize = 512;
/// Section 9. The channel itself lasts twice as long.
const PERMISSION_LIFETIME: Duration = millis(300_000);
const RETRY_PAUSES: RangeInclusive<Duration> = millis(250)..=millis(15_000);

struct Channel {
    /// It stays this address's after the binding has lapsed, as the server may remember it so.
    number: u16,
    peer: SocketAddr,
    used_at: Moment,
    valid_until: Moment,
    /// From then on, using it binds it. `None` while that is under way.
    bind_at: Option<Moment>,
    /// How often the server has said no since it was last valid.
    refusals: u32,
}

/// How to reach a peer just now.
pub struct Way {
    pub number: u16,
    /// Bind the number first.
    pub must_bind: bool,
    /// If not, a Send indication has to do.
    pub is_bound: bool,
}

/// Only sending keeps a channel bound, so the permissions that are not needed lapse.
#[derive(Default)]
pub struct Channels {
    all: Vec<Channel>,
    made: usize,
}

impl Channels {
    /// `None` if the server has just refused this peer.
    pub fn way_to(&mut self, now: Moment, peer: SocketAddr) -> Option<Way> {
        let channel = self.find_or_make(now, peer)?;
        channel.used_at = now;
        let must_bind = channel.bind_at.take_if(|at| now >= *at).is_some();
        let is_bound = now < channel.valid_until;
        let way = Way { number: channel.number, must_bind, is_bound };
        (is_bound || channel.bind_at.is_none() || now < self.permitted_until(peer)).then_some(way)
    }

    /// A permission is for all the ports of an IP address.
    fn permitted_until(&self, peer: SocketAddr) -> Moment {
        let same_ip = self.all.iter().filter(|channel| channel.peer.ip() == peer.ip());
        same_ip.map(|channel| channel.valid_until).max().unwrap_or(Moment::LONG_AGO)
    }

    fn find_or_make(&mut self, now: Moment, peer: SocketAddr) -> Option<&mut Channel> {
        if let Some(index) = self.all.iter().position(|channel| channel.peer == peer) {
            return self.all.get_mut(index);
        }
        if self.all.len() == MAX_CHANNELS {
            // Anybody in the room can name addresses, and must not crowd out the members'.
            self.all.remove((0..MAX_CHANNELS).min_by_key(|&index| self.all[index].used_at)?);
        }
        let number = loop {
            self.made += 1;
            let number = NUMBERS.start() + (self.made % NUMBERS.len()) as u16;
            if self.peer_of(number).is_none() {
                break number;
            }
        };
        self.all.push(Channel {
            number,
            peer,
            used_at: now,
            valid_until: now,
            bind_at: Some(now),
            refusals: 0,
        });
        self.all.last_mut()
    }

    pub fn peer_of(&self, number: u16) -> Option<SocketAddr> {
        self.all.iter().find(|channel| channel.number == number).map(|channel| channel.peer)
    }

    fn with_number(&mut self, number: u16) -> Option<&mut Channel> {
        self.all.iter_mut().find(|channel| channel.number == number)
    }

    pub fn on_bound(&mut self, now: Moment, number: u16, refresh_at: Moment) {
        if let Some(channel) = self.with_number(number) {
            channel.valid_until = now + PERMISSION_LIFETIME;
            (channel.bind_at, channel.refusals) = (Some(refresh_at), 0);
        }
    }

    /// A refusal takes nothing away. eturnal refuses even a refresh while its table of permissions
    /// is full, and has room again at the latest when this very permission lapses.
    pub fn on_refused(&mut self, now: Moment, number: u16) {
        let Some(until) = self.peer_of(number).map(|peer| self.permitted_until(peer)) else {
            return;
        };
        let Some(channel) = self.with_number(number) else { return };
        let (shortest, longest) = RETRY_PAUSES.into_inner();
        channel.bind_at = Some(if now < until {
            until.min(now + longest)
        } else {
            channel.refusals += 1;
            now + longest.min(shortest * (1 << channel.refusals.min(8)) / 2)
        });
    }
}

pub fn frame(number: u16, payload: &[u8], out: &mut Vec<u8>) {
    out.extend(number.to_be_bytes());
    out.extend((payload.len() as u16).to_be_bytes());
    out.extend_from_slice(payload);
}

/// The channel and payload of a ChannelData message, which may be padded.
pub fn unframe(datagram: &[u8]) -> Option<(u16, &[u8])> {
    let (&[a, b, c, d], rest) = datagram.split_first_chunk()?;
    let number = Some(u16::from_be_bytes([a, b])).filter(|number| NUMBERS.contains(number))?;
    Some((number, rest.get(..u16::from_be_bytes([c, d]).into())?))
}

/// How many bytes of a TCP stream the message with this header takes up, with its padding
/// (section 12.5). `None` if it is neither STUN nor ChannelData.
#[cfg(not(target_family = "wasm"))]
pub fn length_on_stream([kind, _, high, low]: [u8; 4]) -> Option<usize> {
    let body = usize::from(u16::from_be_bytes([high, low]));
    match kind {
        0..=3 => Some(stun_rs::MESSAGE_HEADER_SIZE + body),
        64..=79 => Some(4 + body.next_multiple_of(4)),
        _ => None,
    }
}
