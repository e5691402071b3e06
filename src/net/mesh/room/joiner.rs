//! A joiner's side of a room.

use std::time::Duration;

use rand::RngExt;

use super::{Output, PeerInfo, Request, RoomFailure, RoomInput, RoomPeer, Signal};
use crate::net::link::PublicKey;
use crate::net::mesh::address::{Hop, Path};
use crate::net::mesh::connection::Shared;
use crate::net::mesh::diagnosis::NoRoute;
use crate::net::mesh::handshake::HostPaths;
use crate::net::mesh::packet::Nonce;
use crate::net::mesh::router::OPENER_HOP_LIMITS;
use crate::text::Text;
use crate::time::{Moment, millis};

/// A host greets a newcomer at once, or when it has gathered its candidates. The protocol has no
/// other way to tell that a room is empty.
const GREETING_TIME: Duration = millis(4000);
/// A game may exit as soon as it is told of the failure, so our last signal gets a head start.
const PARTING_TIME: Duration = millis(250);
/// About when the call itself turns to the paths through TURN.
const DIRECT_TIME: Duration = millis(400);

enum Stage {
    Connecting,
    Alone {
        since: Moment,
    },
    /// Our own candidates are not gathered yet.
    Offered(RoomPeer, PeerInfo),
    Replied(RoomPeer, PeerInfo),
    Parting(NoRoute),
}

pub struct RoomJoiner {
    name: Text,
    nonce: Nonce,
    stage: Stage,
    /// The hosts that will do: at first those asked for, if any, and then the one that has offered.
    keys: Vec<PublicKey>,
    /// Set by the host's first `Go`, and to never once we have asked.
    wants_relay_at: Option<Moment>,
    gives_up_at: Moment,
}

impl RoomJoiner {
    pub fn new(name: Text, keys: Vec<PublicKey>, gives_up_at: Moment, shared: &mut Shared) -> Self {
        Self {
            name,
            nonce: shared.rng.random(),
            stage: Stage::Connecting,
            keys,
            wants_relay_at: None,
            gives_up_at,
        }
    }

    pub fn on_input(
        &mut self,
        now: Moment,
        input: RoomInput,
        shared: &mut Shared,
        output: &mut Output,
    ) {
        match (&self.stage, input) {
            (Stage::Connecting, RoomInput::Opened) => self.stage = Stage::Alone { since: now },
            (Stage::Alone { .. }, RoomInput::Arrived(id)) => output.signal(id, &Signal::Knock),
            (Stage::Alone { .. }, RoomInput::Signal(id, text)) => match Signal::parse(&text) {
                Ok(Signal::Offer(host, key))
                    if self.keys.is_empty() || self.keys.contains(&key) =>
                {
                    self.stage = Stage::Offered(id, host.sanitized(shared));
                    self.keys = vec![key];
                }
                Err(Some(version)) => {
                    output.requests.push_back(Request::Fail(RoomFailure::OtherVersion(version)))
                }
                _ => {}
            },
            (Stage::Alone { .. }, RoomInput::ForeignSignal(text)) if self.keys.is_empty() => {
                if let Ok(Signal::Offer(..)) | Err(Some(_)) = Signal::parse(&text) {
                    output.requests.push_back(Request::Fail(RoomFailure::OtherTransport));
                }
            }
            (Stage::Replied(host, _), RoomInput::Signal(id, text)) if id == *host => {
                let Ok(Signal::Go(info)) = Signal::parse(&text) else { return };
                let info = info.sanitized(shared);
                self.call(info.direct_paths().collect(), info.turn_paths(true).collect(), output);
                self.wants_relay_at.get_or_insert(now + DIRECT_TIME);
                self.stage = Stage::Replied(id, info);
            }
            // The rest can do without the server.
            (Stage::Replied(..) | Stage::Parting(_), _) => {}
            (_, RoomInput::Closed(reason)) => {
                output.requests.push_back(Request::Fail(RoomFailure::Server(reason)))
            }
            _ => {}
        }
    }

    /// The host's NAT may have given it a port for us alone, which only its punch can show.
    pub fn on_punch(&mut self, nonce: Nonce, path: Path, output: &mut Output) {
        if let Stage::Replied(_, host) = &self.stage
            && nonce == self.nonce
        {
            let uses_turn = matches!(path, Path::Hop(Hop::Turn(_)))
                || host.turn_paths(false).any(|relayed| relayed == path);
            let (reserve, paths) = [path].into_iter().partition(|_| uses_turn);
            self.call(paths, reserve, output);
        }
    }

    fn call(&self, paths: Vec<Path>, reserve: Vec<Path>, output: &mut Output) {
        let keys = self.keys.clone();
        output.requests.push_back(Request::Call(HostPaths { paths, reserve, keys }));
    }

    pub fn reply(&self, now: Moment, shared: &mut Shared, output: &mut Output) {
        if let Stage::Replied(id, host) = &self.stage {
            for path in host.direct_paths().chain(host.turn_paths(false)) {
                if let Path::Hop(hop) = path {
                    shared.send_queue.open_towards(now, hop, OPENER_HOP_LIMITS[0]);
                }
            }
            output.signal(*id, &Signal::Reply(PeerInfo::own(&self.name, shared), self.nonce));
        }
    }

    pub fn deadline(&self, shared: &Shared) -> Moment {
        match self.stage {
            Stage::Alone { since } => self.gives_up_at.min(since + GREETING_TIME),
            Stage::Offered(..) => self.gives_up_at.min(shared.servers.gathered_at()),
            Stage::Connecting => self.gives_up_at,
            Stage::Replied(..) => {
                self.gives_up_at.min(self.wants_relay_at.unwrap_or(Moment::NEVER))
            }
            Stage::Parting(_) => self.gives_up_at + PARTING_TIME,
        }
    }

    pub fn on_timeout(&mut self, now: Moment, shared: &mut Shared, output: &mut Output) {
        if let Stage::Replied(host, _) = self.stage
            && self.wants_relay_at.is_some_and(|at| now >= at)
        {
            self.wants_relay_at = Some(Moment::NEVER);
            output.signal(host, &Signal::WantsRelay);
        }
        if now < self.deadline(shared) {
            return;
        }
        let own = PeerInfo::own(&self.name, shared);
        let failure = match std::mem::replace(&mut self.stage, Stage::Connecting) {
            Stage::Connecting => RoomFailure::Server("it does not answer".into()),
            Stage::Alone { .. } => RoomFailure::Empty,
            Stage::Offered(id, host) => {
                self.stage = Stage::Replied(id, host);
                return self.reply(now, shared, output);
            }
            Stage::Replied(id, host) => {
                output.signal(id, &Signal::GaveUp(own.situation));
                self.stage = Stage::Parting(own.no_route_to(&host));
                return;
            }
            Stage::Parting(no_route) => RoomFailure::NoRoute(no_route),
        };
        output.requests.push_back(Request::Fail(failure));
    }
}
