//! Stays in the room, and knows who else is there.
//!
//! Unlike a guest on UDP, every peer stays for its whole session: a new channel needs the server.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::task::{Context, Poll};
use std::time::Duration;

use matchbox_protocol::{PeerEvent, PeerId, PeerRequest};
use uuid::Uuid;

use super::platform::{RoomSocket, RoomUrl};
use super::signal::{Envelope, Incoming, LinkSignal, Signal, Station};
use crate::limits::MAX_PEERS;
use crate::net::{RoomInput, RoomPeer};
use crate::text::Text;
use crate::time::{Moment, millis};

const ECHO_INTERVAL: Duration = millis(10_000);
const ANSWER_TIME: Duration = millis(8000);
const RECONNECT_PAUSES: RangeInclusive<Duration> = millis(500)..=millis(4000);
const MOST_PRESENT: usize = 4 * MAX_PEERS;
/// So that a flood of signals leaves time for datagrams.
const MESSAGES_PER_POLL: usize = 64;

pub enum RoomEvent {
    Engine(RoomInput),
    Link(Caller, LinkSignal),
}

/// Somebody in the room, with the station that it claims to be.
#[derive(Clone, Copy)]
pub struct Caller {
    pub peer: RoomPeer,
    pub station: Station,
}

pub struct Presence {
    url: RoomUrl,
    own: Station,
    connection: Option<Connection>,
    reconnect_at: Moment,
    pause: Duration,
    events: VecDeque<RoomEvent>,
}

/// One connection to the server.
struct Connection {
    line: RoomSocket,
    own_id: Option<PeerId>,
    /// Each has had our hello. Its station is known once it has spoken.
    present: BTreeMap<PeerId, Option<Station>>,
    /// Counts from a question and not from the last answer, since we may have been frozen.
    unanswered_since: Option<Moment>,
    echo_at: Moment,
    /// The engine is to be told of the room afresh, once the server has shown that it is still
    /// there.
    must_reannounce: bool,
}

impl Presence {
    pub fn new(url: RoomUrl, own: Station) -> Self {
        let (reconnect_at, pause) = (Moment::LONG_AGO, *RECONNECT_PAUSES.start());
        Self { url, own, connection: None, reconnect_at, pause, events: VecDeque::new() }
    }

    /// Stands in for a new connection, which would cut off the channels that are being made.
    pub fn renew(&mut self, now: Moment) {
        if let Some(connection @ Connection { own_id: Some(_), .. }) = &mut self.connection {
            (connection.echo_at, connection.must_reannounce) = (now, true);
        }
    }

    /// Those in the room who claim to be `station`.
    pub fn claimants(&self, station: Station) -> impl Iterator<Item = RoomPeer> {
        let present = self.connection.iter().flat_map(|connection| &connection.present);
        present.filter(move |(_, claim)| **claim == Some(station)).map(|(&id, _)| room_peer(id))
    }

    /// With no connection, the signal is lost.
    pub fn send(&self, to: RoomPeer, signal: Signal) {
        let (receiver, data) = (PeerId(Uuid::from_u128(to.0)), Envelope { from: self.own, signal });
        if let Some(connection) = &self.connection
            && let Ok(text) = serde_json::to_string(&PeerRequest::Signal { receiver, data })
        {
            connection.line.send(text);
        }
    }

    pub fn next_event(&mut self) -> Option<RoomEvent> {
        self.events.pop_front()
    }

    pub fn poll(&mut self, now: Moment, context: &mut Context) {
        if let Err(reason) = self.run_connection(now, context) {
            (self.connection, self.reconnect_at) = (None, now + self.pause);
            self.pause = (self.pause * 2).min(*RECONNECT_PAUSES.end());
            self.events.push_back(RoomEvent::Engine(RoomInput::Closed(Text::from(reason).into())));
        }
    }

    fn run_connection(&mut self, now: Moment, context: &mut Context) -> Result<(), String> {
        if self.connection.is_none() && now >= self.reconnect_at {
            self.connection = Some(Connection {
                line: RoomSocket::open(&self.url)?,
                own_id: None,
                present: BTreeMap::new(),
                unanswered_since: Some(now),
                echo_at: now + ECHO_INTERVAL,
                must_reannounce: false,
            });
        }
        for _ in 0..MESSAGES_PER_POLL {
            let Some(connection) = &mut self.connection else { return Ok(()) };
            let Poll::Ready(text) = connection.line.poll(context) else {
                return self.keep_alive(now);
            };
            if let Ok(event) = serde_json::from_str(&text?) {
                connection.unanswered_since = None;
                if std::mem::take(&mut connection.must_reannounce) {
                    self.events.push_back(RoomEvent::Engine(RoomInput::Opened));
                    for &id in connection.present.keys() {
                        self.events.push_back(RoomEvent::Engine(RoomInput::Arrived(room_peer(id))));
                    }
                }
                self.on_event(event);
            }
        }
        context.waker().wake_by_ref();
        Ok(())
    }

    /// A page cannot ping a WebSocket, but a signal to ourselves comes back as well.
    fn keep_alive(&mut self, now: Moment) -> Result<(), String> {
        let Some(connection) = &mut self.connection else { return Ok(()) };
        if connection.unanswered_since.is_some_and(|since| now - since > ANSWER_TIME) {
            return Err("it does not answer".into());
        } else if let Some(own_id) = connection.own_id.filter(|_| now >= connection.echo_at) {
            connection.echo_at = now + ECHO_INTERVAL;
            connection.unanswered_since.get_or_insert(now);
            self.pause = *RECONNECT_PAUSES.start();
            self.send(room_peer(own_id), Signal::Hello);
        }
        Ok(())
    }

    fn on_event(&mut self, event: PeerEvent<Incoming>) -> Option<()> {
        let connection = self.connection.as_mut()?;
        let event = match event {
            PeerEvent::IdAssigned(id) => {
                connection.own_id = Some(id);
                RoomEvent::Engine(RoomInput::Opened)
            }
            PeerEvent::NewPeer(id) => RoomEvent::Engine(RoomInput::Arrived(self.meet(id, None)?)),
            PeerEvent::PeerLeft(id) => return connection.present.remove(&id).map(drop),
            PeerEvent::Signal { data: Incoming::FromUdp(text), .. } => {
                RoomEvent::Engine(RoomInput::ForeignSignal(text))
            }
            PeerEvent::Signal { sender, data: Incoming::FromWebRtc(Envelope { from, signal }) } => {
                let peer = (from != self.own).then(|| self.meet(sender, Some(from)))??;
                match signal {
                    Signal::Hello => return None,
                    Signal::Engine(text) => RoomEvent::Engine(RoomInput::Signal(peer, text)),
                    Signal::Link(signal) => RoomEvent::Link(Caller { peer, station: from }, signal),
                }
            }
        };
        self.events.push_back(event);
        Some(())
    }

    /// `None` if the room is too crowded to take note of one more.
    fn meet(&mut self, id: PeerId, station: Option<Station>) -> Option<RoomPeer> {
        let present = &mut self.connection.as_mut()?.present;
        if present.len() >= MOST_PRESENT && !present.contains_key(&id) {
            return None;
        }
        if present.insert(id, station).is_none() {
            self.send(room_peer(id), Signal::Hello);
        }
        Some(room_peer(id))
    }
}

fn room_peer(id: PeerId) -> RoomPeer {
    RoomPeer(id.0.as_u128())
}
