//! The task that owns a session's channels and its place in the room, and the transport that leads
//! to it.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_timer::Delay;
use futures_util::FutureExt;
use futures_util::task::AtomicWaker;
use matchbox_socket::Packet;

use super::SEND_TIME;
use super::links::Links;
use super::presence::{Presence, RoomEvent};
use super::signal::{Signal, Station};
use crate::io::clock::Clock;
use crate::io::transport::Transport;
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::net::RoomInput;
use crate::session::{Endpoint, Next};
use crate::time::{Moment, millis};

/// In each direction. More are lost, as from a socket's buffer.
const QUEUED_DATAGRAMS: usize = 1024;
/// For all that no arrival sets off.
const TICK: Duration = millis(50);
const NUDGE_INTERVAL: Duration = millis(1000);

/// The engine's end of the queues.
pub struct Port {
    outgoing: SyncSender<(Station, Packet)>,
    incoming: Receiver<(Station, Packet)>,
    exchange: Arc<AtomicWaker>,
    clock: Clock,
    nudged_at: Moment,
}

/// The exchange's end of the queues.
pub struct Queues {
    outgoing: Receiver<(Station, Packet)>,
    incoming: SyncSender<(Station, Packet)>,
    waker: Arc<AtomicWaker>,
}

pub fn port() -> (Port, Queues) {
    let (outgoing, from_engine) = mpsc::sync_channel(QUEUED_DATAGRAMS);
    let (to_engine, incoming) = mpsc::sync_channel(QUEUED_DATAGRAMS);
    let queues = Queues { outgoing: from_engine, incoming: to_engine, waker: Arc::default() };
    let (exchange, clock) = (Arc::clone(&queues.waker), Clock::start());
    (Port { outgoing, incoming, exchange, clock, nudged_at: clock.now() }, queues)
}

impl Transport for Port {
    type Address = Station;

    fn send(&mut self, to: Station, datagram: &[u8]) {
        _ = self.outgoing.try_send((to, Packet::copy_from_slice(datagram)));
        self.exchange.wake();
    }

    fn receive(&mut self) -> Option<(Station, impl AsRef<[u8]>)> {
        self.incoming.try_recv().ok()
    }

    /// The exchange pumps the engine itself on each arrival.
    fn wake_on_arrival(&mut self, _: Waker) -> bool {
        true
    }

    /// A hidden tab's timers may fire only once a minute, which would lose it its place in the
    /// room. So the game's calls keep the exchange going too.
    fn set_timer(&mut self, _: Option<Duration>) {
        let now = self.clock.now();
        if now - self.nudged_at >= NUDGE_INTERVAL {
            self.nudged_at = now;
            self.exchange.wake();
        }
    }
}

pub struct Exchange {
    endpoint: Arc<Endpoint>,
    queues: Queues,
    room: Presence,
    links: Links,
    clock: Clock,
    tick: Delay,
    /// Once the session is over.
    stops_at: Option<Moment>,
}

impl Exchange {
    pub fn new(endpoint: Arc<Endpoint>, queues: Queues, room: Presence, links: Links) -> Self {
        let (clock, tick) = (Clock::start(), Delay::new(TICK));
        Self { endpoint, queues, room, links, clock, tick, stops_at: None }
    }

    pub fn poll(&mut self, context: &mut Context) -> Poll<()> {
        let now = self.clock.now();
        self.queues.waker.register(context.waker());
        let mut needs_pump = false;
        while self.tick.poll_unpin(context).is_ready() {
            (self.tick, needs_pump) = (Delay::new(TICK), true);
        }
        self.read_room(now, context);
        for (to, datagram) in self.queues.outgoing.try_iter().take(QUEUED_DATAGRAMS) {
            self.links.send(now, to, datagram, &self.room);
        }
        self.links.poll(now, context, &self.room, |from, datagram| {
            if datagram.len() <= MAX_DATAGRAM_BYTES {
                _ = self.queues.incoming.try_send((from, datagram));
                needs_pump = true;
            }
        });
        if needs_pump && matches!(self.endpoint.pump(), Next::Stop) {
            self.stops_at.get_or_insert(now + SEND_TIME);
        }
        self.send_engine_signals(now);
        if self.stops_at.is_some_and(|at| now >= at) { Poll::Ready(()) } else { Poll::Pending }
    }

    fn read_room(&mut self, now: Moment, context: &mut Context) {
        self.room.poll(now, context);
        while let Some(event) = self.room.next_event() {
            match event {
                RoomEvent::Link(from, signal) => {
                    // To answer is to give the caller our addresses.
                    if self.links.knows(from.station)
                        || !self.endpoint.with(|engine, _| engine.is_guest_of_a_star())
                    {
                        self.links.on_signal(now, from, signal, &self.room)
                    }
                }
                RoomEvent::Engine(input) => {
                    if matches!(input, RoomInput::Closed(_)) {
                        self.links.on_room_lost();
                    }
                    self.endpoint.act(|engine, now| engine.mesh.on_room(now, input));
                }
            }
        }
    }

    fn send_engine_signals(&mut self, now: Moment) {
        if self.endpoint.with(|engine, _| engine.mesh.room().take_stale()) {
            self.room.renew(now);
        }
        while let Some((to, text)) =
            self.endpoint.with(|engine, _| engine.mesh.room().poll_signal())
        {
            self.room.send(to, Signal::Engine(text));
        }
    }
}
