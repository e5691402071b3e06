//! One socket, and the Binding requests that it has made.

use std::net::SocketAddr;
use std::time::Duration;

use rand_chacha::ChaCha20Rng;
use stun_rs::attributes::discovery::{ChangeRequest, ChangeRequestFlags, OtherAddress};
use stun_rs::methods::BINDING;

use super::evidence::{Sighting, Visit};
use crate::io::udp_driver::UdpDriver;
use crate::net::Datagram;
use crate::net::servers::stun::{self, Step, Transaction};
use crate::session::Driver;
use crate::time::{Moment, millis};

/// Time for four tries.
pub const PATIENCE: Duration = millis(4000);

pub type Socket = UdpDriver<mio::net::UdpSocket>;

struct Question {
    to: SocketAddr,
    /// Where the answer is to come from.
    answerer: SocketAddr,
    transaction: Transaction,
    gives_up_at: Moment,
}

/// A server's answer from its own address.
pub struct Answer {
    pub sighting: Sighting,
    /// Its second address, if it supports RFC 5780.
    pub other: Option<SocketAddr>,
}

pub struct Probe {
    pub socket: Socket,
    open: Vec<Question>,
    pub contacted: Vec<SocketAddr>,
    pub sightings: Vec<Sighting>,
    pub visits: Vec<Visit>,
}

impl Probe {
    pub fn new(socket: Socket) -> Self {
        Self { socket, open: vec![], contacted: vec![], sightings: vec![], visits: vec![] }
    }

    /// Asks a server how we look, unless it has been asked.
    pub fn ask(&mut self, now: Moment, to: SocketAddr, rng: &mut ChaCha20Rng) {
        if !self.contacted.contains(&to) {
            self.contacted.push(to);
            let transaction = Transaction::binding(now, rng);
            self.open.push(Question { to, answerer: to, transaction, gives_up_at: now + PATIENCE });
        }
    }

    /// Asks a server to answer from its other port, and from its other IP address if `answerer`
    /// has that (RFC 5780, section 4.4).
    pub fn invite(
        &mut self,
        now: Moment,
        to: SocketAddr,
        answerer: SocketAddr,
        rng: &mut ChaCha20Rng,
    ) {
        let mut change = ChangeRequestFlags::ChangePort.into();
        if answerer.ip() != to.ip() {
            change |= ChangeRequestFlags::ChangeIp;
        }
        let attributes = [ChangeRequest::new(Some(change)).into()];
        let transaction =
            Transaction::new(now, BINDING, attributes, rng).expect("four bytes always encode");
        self.open.push(Question { to, answerer, transaction, gives_up_at: now + PATIENCE });
    }

    pub fn is_waiting(&self) -> bool {
        !self.open.is_empty()
    }

    /// Sends the requests that are due, and gives up on old ones.
    pub fn poll(&mut self, now: Moment) {
        self.open.retain_mut(|question| {
            if now >= question.gives_up_at {
                if question.answerer != question.to {
                    self.visits.push(Visit { from: question.answerer, arrived: false });
                }
                return false;
            }
            if let Step::Send(bytes) = question.transaction.poll(now) {
                self.socket.send(Datagram { to: question.to.into(), bytes, hop_limit: None });
            }
            true
        });
    }

    pub fn send(&mut self, to: SocketAddr, bytes: &[u8]) {
        self.socket.send(Datagram { to: to.into(), bytes, hop_limit: None });
    }

    pub fn receive<'a>(&mut self, buffer: &'a mut [u8]) -> Option<(SocketAddr, &'a [u8])> {
        let (length, from) = self.socket.receive(buffer)?;
        Some((from.as_udp()?, &buffer[..length]))
    }

    pub fn on_datagram(&mut self, from: SocketAddr, datagram: &[u8]) -> Option<Answer> {
        let index = self.open.iter().position(|q| q.transaction.is_answered_by(datagram))?;
        let Question { to, answerer, .. } = self.open.remove(index);
        if answerer != to {
            // A server that refuses, or ignores the request to change, has shown nothing.
            self.visits.extend((from != to).then_some(Visit { from, arrived: true }));
            return None;
        }
        let message = stun::decode(datagram)?;
        let sighting = Sighting { from: to, seen_as: stun::mapped_address(&message)? };
        self.sightings.push(sighting);
        let other = message.get::<OtherAddress>().and_then(|other| other.as_other_address().ok());
        Some(Answer { sighting, other: other.map(|other| *other.socket_address()) })
    }
}
