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
/// A channel that has carried nothing for this long is left to lapse.
const IDLE: Duration = millis(60_000);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// The number is still this address's, as the server may remember it so.
    Lapsed,
    Asked,
    Bound {
        refreshing: bool,
    },
    Refused,
}

struct Channel {
    number: u16,
    peer: SocketAddr,
    state: State,
    used_at: Moment,
    review_at: Moment,
}

/// How to reach a peer just now.
pub enum Way {
    Channel(u16),
    /// Bind this number, and use a Send indication meanwhile.
    Bind(u16),
    Indication,
    None,
}

#[derive(Default)]
pub struct Channels {
    all: Vec<Channel>,
    made: usize,
}

impl Channels {
    pub fn way_to(&mut self, now: Moment, peer: SocketAddr) -> Way {
        let Some(channel) = self.find_or_make(now, peer) else { return Way::None };
        channel.used_at = now;
        match channel.state {
            State::Bound { .. } => Way::Channel(channel.number),
            State::Lapsed => {
                channel.state = State::Asked;
                Way::Bind(channel.number)
            }
            State::Asked => Way::Indication,
            State::Refused => Way::None,
        }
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
        self.all.push(Channel { number, peer, state: State::Lapsed, used_at: now, review_at: now });
        self.all.last_mut()
    }

    pub fn peer_of(&self, number: u16) -> Option<SocketAddr> {
        self.all.iter().find(|channel| channel.number == number).map(|channel| channel.peer)
    }

    /// The server's answer to a binding. Either way, the matter is looked at again `review_at`.
    pub fn on_answer(&mut self, number: u16, bound: bool, review_at: Moment) {
        if let Some(channel) = self.all.iter_mut().find(|channel| channel.number == number) {
            channel.state = if bound { State::Bound { refreshing: false } } else { State::Refused };
            channel.review_at = review_at;
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        let at_rest = self.all.iter().filter(|channel| channel.is_at_rest());
        at_rest.map(|channel| channel.review_at).min()
    }

    /// Returns a channel that is in use and must be bound again.
    pub fn next_to_refresh(&mut self, now: Moment) -> Option<u16> {
        let at_rest = self.all.iter_mut().filter(|channel| channel.is_at_rest());
        for channel in at_rest.filter(|channel| now >= channel.review_at) {
            if channel.state == State::Refused || now - channel.used_at > IDLE {
                channel.state = State::Lapsed;
            } else {
                channel.state = State::Bound { refreshing: true };
                return Some(channel.number);
            }
        }
        None
    }
}

impl Channel {
    fn is_at_rest(&self) -> bool {
        matches!(self.state, State::Bound { refreshing: false } | State::Refused)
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
