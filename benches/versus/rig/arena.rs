//! Wakes the peers of one match on the simulator's network, and tells what each wake did.

use std::time::Duration;

use quickmarch::sim::{Machine, Meter, Network, RawSocket};

use super::game::{Digest, Order, Player};
use super::mailbox::Mailbox;
use super::{clock, heap};
use crate::figures::Case;

pub trait Engine {
    fn submit(&mut self, order: Order);

    /// Reads its mailbox, runs the ticks that are due, and sets the mailbox's timer.
    fn wake(&mut self, game: &mut Digest);
}

/// What one peer did when it was woken.
#[derive(Clone, Copy)]
pub struct Wake {
    pub slot: usize,
    pub at: Duration,
    pub submitted: u32,
    pub ticks_run: u32,
    pub own_orders_run: u32,
    /// The game's last tick, and its state.
    pub tick: u32,
    pub digest: u64,
    /// In all, so far.
    pub bytes_sent: u64,
    pub allocations: u64,
    /// All that the engine has allocated and not freed.
    pub heap_bytes: i64,
    /// Zero unless the arena is [timed](Arena::timed).
    pub cpu_ns: i64,
}

struct Peer<E> {
    machine: Machine,
    socket: RawSocket,
    meter: Meter,
    mailbox: Mailbox,
    engine: E,
    game: Digest,
    player: Player,
    heap_bytes: i64,
}

pub struct Arena<E> {
    network: Network,
    peers: Vec<Peer<E>>,
    frame: Option<Duration>,
    is_timed: bool,
    is_idle: bool,
    has_started: bool,
    buffer: Vec<u8>,
}

impl<E: Engine> Arena<E> {
    pub fn new(case: &Case, seed: u64, open: impl Fn(Mailbox) -> E) -> Self {
        let (mut network, frame) = (Network::new(case.profile, seed), case.frame());
        let add_peer = |slot| {
            let machine = network.add_machine();
            let socket = RawSocket::new(&mut network, machine, frame.is_some());
            let (meter, mailbox) = (network.meter(machine), Mailbox::new(slot));
            let (engine, usage) =
                heap::usage_of(|| clock::pretend(socket.clock(), || open(mailbox.clone())));
            let phase = frame.unwrap_or_default() * slot as u32 / case.players as u32;
            network.wake_at(machine, Some(phase));
            let game = Digest { own: (slot, 0), ..Digest::default() };
            let player = Player::new(seed, slot);
            Peer { machine, socket, meter, mailbox, engine, game, player, heap_bytes: usage.bytes }
        };
        let peers: Vec<_> = (0..case.players).map(add_peer).collect();
        case.link.iter().for_each(|trace| network.set_link(peers[1].machine, trace.clone()));
        let buffer = vec![0; u16::MAX.into()];
        Self { network, peers, frame, is_timed: false, is_idle: false, has_started: false, buffer }
    }

    /// Reads the processor's clock around each wake, which is slow.
    pub fn timed(self) -> Self {
        Self { is_timed: true, ..self }
    }

    /// Nobody gives an order.
    pub fn idle(self) -> Self {
        Self { is_idle: true, ..self }
    }

    pub fn engine(&self, slot: usize) -> &E {
        &self.peers[slot].engine
    }

    pub fn step(&mut self) -> Wake {
        let machine = self.network.step(Duration::MAX).expect("an engine always has a timer");
        let (slot, now) = (machine.index(), self.network.now());
        self.deliver(slot);
        let wake = self.peers[slot].wake(now, self.is_timed);
        self.collect(slot);

        let player = &mut self.peers[slot].player;
        if wake.tick > 0 && player.next.is_none() && !self.is_idle {
            player.start(now);
        }
        if wake.tick > 0 && !std::mem::replace(&mut self.has_started, true) {
            self.network.start_conditions();
        }
        self.network.wake_at(machine, self.frame.map(|frame| now + frame).or(player.next));
        wake
    }

    fn deliver(&mut self, slot: usize) {
        while let Some((length, from)) = self.peers[slot].socket.receive(&mut self.buffer) {
            let from = self.peers.iter().position(|peer| peer.socket.address() == from);
            let from = from.expect("only peers are on this network");
            self.peers[slot].mailbox.open().incoming.put(from, &self.buffer[..length]);
        }
    }

    fn collect(&mut self, slot: usize) {
        let mailbox = self.peers[slot].mailbox.clone();
        let mut trays = mailbox.open();
        // ggrs goes through its peers in a hash map's order, which would make no two runs alike.
        trays.outgoing.sort_by_slot();
        while let Some((to, datagram)) = trays.outgoing.take() {
            let to = self.peers[to].socket.address();
            self.peers[slot].socket.send(to, datagram);
        }
        self.peers[slot].socket.set_timer(trays.timer);
    }
}

impl<E: Engine> Peer<E> {
    fn wake(&mut self, now: Duration, is_timed: bool) -> Wake {
        let orders: Vec<_> = std::iter::from_fn(|| self.player.order_due(now)).collect();
        let (tick, own_orders, local_time) = (self.game.tick, self.game.own.1, self.socket.clock());
        let mut work = || {
            clock::pretend(local_time, || {
                orders.iter().for_each(|&order| self.engine.submit(order));
                self.engine.wake(&mut self.game);
            })
        };
        let (cpu_ns, usage) = heap::usage_of(|| {
            if !is_timed {
                work();
                return 0;
            }
            // Reading the clock is a system call, as dear as a small wake, so its cost is taken off.
            let reading = clock::cpu_of(|| ());
            clock::cpu_of(work).as_nanos() as i64 - reading.as_nanos() as i64
        });
        self.heap_bytes += usage.bytes;
        Wake {
            slot: self.mailbox.slot,
            at: now,
            submitted: orders.len() as u32,
            ticks_run: self.game.tick - tick,
            own_orders_run: self.game.own.1 - own_orders,
            tick: self.game.tick,
            digest: self.game.value,
            bytes_sent: self.meter.bytes(),
            allocations: usage.allocations,
            heap_bytes: self.heap_bytes,
            cpu_ns,
        }
    }
}
