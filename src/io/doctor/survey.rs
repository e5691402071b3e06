//! Gathers the evidence, on two sockets, because the two tests of RFC 5780 spoil each other.
//!
//! Sending to a place opens the NAT's filter for it. And a datagram that the filter refused may
//! leave state that shifts the next mapping, which would make a cone look symmetric. So the
//! **front**, the listening port, sends to as few places as it can and is called at from the
//! others. The **side**, on any port, sends to them all and compares how it looks from each.

use std::net::SocketAddr;

use rand::RngExt;
use rand_chacha::ChaCha20Rng;

use super::evidence::Evidence;
use super::probe::{Answer, Probe, Socket};
use super::relay::RelayTest;
use super::scout::Responders;
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::net::Candidate;
use crate::time::Moment;

/// A flood must not keep us from the time limit.
const DATAGRAMS_PER_STEP: usize = 64;

pub struct Survey {
    front: Probe,
    side: Probe,
    relay: Option<RelayTest>,
    rng: ChaCha20Rng,
}

impl Survey {
    pub fn new(
        now: Moment,
        front: Socket,
        side: Socket,
        Responders { stun, turn }: Responders,
        mut rng: ChaCha20Rng,
    ) -> Self {
        let (mut front, mut side) = (Probe::new(front), Probe::new(side));
        let turn_server = turn.as_ref().map(|&(server, _)| server);
        for &server in stun.iter().chain(&turn_server) {
            side.ask(now, server, &mut rng);
        }
        // If the front can do without the TURN server, the relay calls there as a stranger.
        for &server in if stun.is_empty() { turn_server.as_slice() } else { &stun } {
            front.ask(now, server, &mut rng);
        }
        let relay = turn.map(|(server, turn)| RelayTest::new(now, server, turn, rng.random()));
        Self { front, side, relay, rng }
    }

    /// Reads what has come and sends what is due. Returns whether there is more to wait for.
    pub fn step(&mut self, now: Moment) -> bool {
        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        for _ in 0..DATAGRAMS_PER_STEP {
            if let Some((from, datagram)) = self.front.receive(&mut buffer) {
                if let Some(answer) = self.front.on_datagram(from, datagram) {
                    self.follow_up(now, &answer);
                }
                self.relay.iter_mut().for_each(|relay| relay.on_front_datagram(from, datagram));
            } else if let Some((from, datagram)) = self.side.receive(&mut buffer) {
                self.side.on_datagram(from, datagram);
                self.relay.iter_mut().for_each(|relay| relay.on_side_datagram(now, from, datagram));
            } else {
                break;
            }
        }
        self.front.poll(now);
        self.side.poll(now);
        if let Some(relay) = &mut self.relay {
            let public = self.front.sightings.first().map(|sighting| sighting.seen_as);
            relay.poll(now, &mut self.side, public);
        }
        self.front.is_waiting()
            || self.side.is_waiting()
            || self.relay.as_ref().is_some_and(|relay| relay.is_waiting(now))
    }

    /// Puts a server's second port, and its second IP address if it has one, to both uses.
    fn follow_up(&mut self, now: Moment, answer: &Answer) {
        let server = answer.sighting.from;
        let Some(mut other) = answer.other.filter(|other| other.port() != server.port()) else {
            return;
        };
        // A server that listens on all of its addresses may not know which one we called.
        if !Candidate::direct(other.into()).is_plausible(&[Candidate::direct(server.into())]) {
            other.set_ip(server.ip());
        }
        let mut places = vec![SocketAddr::new(server.ip(), other.port()), other];
        places.dedup();
        for place in places {
            self.front.invite(now, server, place, &mut self.rng);
            self.side.ask(now, place, &mut self.rng);
        }
    }

    /// Gives the side socket back too.
    pub fn finish(mut self, now: Moment, known: Evidence) -> (Evidence, Socket) {
        let mut evidence = Evidence {
            contacted: self.front.contacted,
            front: self.front.sightings,
            side: self.side.sightings.clone(),
            visits: self.front.visits,
            ..known
        };
        if let Some(relay) = self.relay {
            relay.finish(now, &mut self.side, &mut evidence);
        }
        (evidence, self.side.socket)
    }
}
