//! Uses a TURN allocation as one more place from which to look at ourselves.
//!
//! The side port holds the allocation, and sends a datagram to it as any peer would. The server
//! reports where that came from, and carries an echo back. Meanwhile the allocation calls at the
//! listening port, which has never sent to it.

use std::net::SocketAddr;
use std::time::Duration;

use super::evidence::{Evidence, Sighting, Visit};
use super::probe::{PATIENCE, Probe};
use crate::net::servers::turn::{Allocation, TurnClient};
use crate::time::{Moment, millis};

const REPEAT: Duration = millis(400);

/// Tells our datagrams from any others.
pub type Token = [u8; 8];

pub struct RelayTest {
    server: SocketAddr,
    turn: TurnClient,
    token: Token,
    next_round: Moment,
    /// Counted from the start, and afresh from the allocation.
    gives_up_at: Moment,
    relay: Option<SocketAddr>,
    seen_as: Option<SocketAddr>,
    echoed: bool,
    /// Whether a call at the listening port has arrived, once one has been made.
    visited: Option<bool>,
}

impl RelayTest {
    pub fn new(now: Moment, server: SocketAddr, turn: TurnClient, token: Token) -> Self {
        Self {
            server,
            turn,
            token,
            next_round: now,
            gives_up_at: now + PATIENCE,
            relay: None,
            seen_as: None,
            echoed: false,
            visited: None,
        }
    }

    pub fn is_waiting(&self, now: Moment) -> bool {
        let may_learn_more = match self.turn.allocation() {
            Allocation::Pending => true,
            Allocation::Ready(_) => {
                !self.echoed || self.seen_as.is_none() || self.visited != Some(true)
            }
            Allocation::Failed(_) => false,
        };
        may_learn_more && now < self.gives_up_at
    }

    /// `front` is the listening port's public address.
    pub fn poll(&mut self, now: Moment, side: &mut Probe, front: Option<SocketAddr>) {
        let server = self.server;
        self.turn.poll(now, |request| side.send(server, request));
        let Allocation::Ready(relay) = self.turn.allocation() else { return };
        if self.relay.replace(relay).is_none() {
            self.gives_up_at = now + PATIENCE;
        }
        if now < self.next_round || !self.is_waiting(now) {
            return;
        }
        self.next_round = now + REPEAT;
        // Until the relay has seen us, this only wins our IP address a permission there.
        let by_server = side.sightings.iter().find(|sighting| sighting.from == server);
        let own = self.seen_as.or(by_server.map(|sighting| sighting.seen_as));
        side.send(relay, &self.token);
        for peer in own.into_iter().chain(front) {
            if self.turn.relay(now, peer, &self.token, |bytes| side.send(server, bytes)).is_some() {
                self.visited = self.visited.or((Some(peer) == front).then_some(false));
            }
        }
    }

    pub fn on_side_datagram(&mut self, now: Moment, from: SocketAddr, datagram: &[u8]) {
        if from == self.server {
            let mut payload = Vec::new();
            let peer = self.turn.on_message(now, datagram, &mut payload);
            self.seen_as = peer.filter(|_| payload == self.token).or(self.seen_as);
        } else {
            self.echoed |= self.is_ours(from, datagram);
        }
    }

    pub fn on_front_datagram(&mut self, from: SocketAddr, datagram: &[u8]) {
        if self.is_ours(from, datagram) {
            self.visited = Some(true);
        }
    }

    fn is_ours(&self, from: SocketAddr, datagram: &[u8]) -> bool {
        Some(from) == self.relay && datagram == self.token
    }

    /// Adds what was seen to the evidence, and gives the allocation back.
    pub fn finish(self, now: Moment, side: &mut Probe, evidence: &mut Evidence) {
        evidence.allocation = Some(self.turn.allocation());
        evidence.relay_works = self.echoed && self.seen_as.is_some();
        if let Some(from) = self.relay {
            evidence.side.extend(self.seen_as.map(|seen_as| Sighting { from, seen_as }));
            // Only a relay that is known to send can be known to have been shut out.
            let visited = self.visited.filter(|&arrived| arrived || self.echoed);
            evidence.visits.extend(visited.map(|arrived| Visit { from, arrived }));
        }
        let server = self.server;
        if let Some(release) = self.turn.release(now) {
            side.send(server, &release);
        }
    }
}
