//! Goes to the servers and the router as a session would, to learn which of them answer, and how.

use std::net::SocketAddr;
use std::time::Duration;

use rand_chacha::ChaCha20Rng;

use super::evidence::Evidence;
use super::probe::Socket;
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::net::servers::Servers;
use crate::net::servers::turn::TurnClient;
use crate::net::{NetworkEvent, ServerList};
use crate::session::Driver;
use crate::time::{Moment, millis};

/// Time for four tries over UDP, or for the search for a router.
const PATIENCE: Duration = millis(4200);
/// A flood must not keep us from the time limit.
const DATAGRAMS_PER_STEP: usize = 64;

/// The servers that have answered over UDP.
#[derive(Default)]
pub struct Responders {
    pub stun: Vec<SocketAddr>,
    /// With the allocation that it has given. A second would count against a quota.
    pub turn: Option<(SocketAddr, TurnClient)>,
}

pub struct Scout {
    servers: Servers,
    events: Vec<NetworkEvent>,
    gives_up_at: Moment,
}

impl Scout {
    pub fn new(now: Moment, list: ServerList, rng: ChaCha20Rng) -> Self {
        let servers = Servers::new(now, &[], list, rng);
        Self { servers, events: Vec::new(), gives_up_at: now + PATIENCE }
    }

    /// Reads what has come and sends what is due. Returns whether there is more to wait for.
    pub fn step(&mut self, now: Moment, socket: &mut Socket) -> bool {
        let Self { servers, events, .. } = self;
        let mut buffer = [0; MAX_DATAGRAM_BYTES];
        for _ in 0..DATAGRAMS_PER_STEP {
            let Some((length, from)) = socket.receive(&mut buffer) else { break };
            servers.on_datagram(now, from, &buffer[..length], &mut Vec::new());
        }
        while let Some(reply) = socket.poll_reply() {
            servers.on_reply(now, reply);
        }
        servers.on_timeout(now);
        servers.flush(|datagram| socket.send(datagram));
        while let Some(request) = servers.poll_request() {
            socket.request(request);
        }
        events.extend(std::iter::from_fn(|| servers.poll_event()));
        !servers.is_settled() && now < self.gives_up_at
    }

    /// Notes what it has seen, and leaves the servers to the survey. The router's mapping stays.
    pub fn report(
        &mut self,
        now: Moment,
        socket: &mut Socket,
        evidence: &mut Evidence,
    ) -> Responders {
        let mut responders = Responders::default();
        for outcome in self.servers.over_udp() {
            let (Ok(address) | Err(address)) = outcome;
            if !evidence.servers.contains(&address) {
                evidence.servers.push(address);
                responders.stun.extend(outcome.ok());
            }
        }
        let allocation = self.servers.turn().allocation();
        responders.turn = self.servers.turn().take_udp_client();
        match &responders.turn {
            Some((server, _)) => responders.stun.retain(|address| address != server),
            None => evidence.not_surveyed = allocation,
        }
        evidence.unresolved = self.servers.unresolved().collect();
        evidence.mapped = self.servers.mapped_port();
        evidence.events = std::mem::take(&mut self.events);
        self.servers.leave_servers(now);
        self.step(now, socket);
        responders
    }

    /// Gives the router its port back. Returns whether that has yet to be done.
    pub fn step_back(&mut self, now: Moment, socket: &mut Socket) -> bool {
        self.servers.shut_down(now);
        self.step(now, socket);
        self.servers.holds_a_port()
    }
}
