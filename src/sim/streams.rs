//! TCP connections from simulated machines to the TURN server. Nothing is lost on them: a message
//! that would be comes after a timeout, and holds up those behind it.

use std::net::SocketAddr;
use std::time::Duration;

use super::Machine;
use super::internet::{Delivery, Internet, Leg};
use super::turn_server::{self, Party};
use crate::net::{Address, IoReply};

/// Linux's least, which doubles with each loss.
const RETRANSMISSION_TIMEOUT: Duration = Duration::from_millis(200);
const MOST_RETRANSMISSIONS: u32 = 12;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) struct Connection {
    machine: Machine,
    /// What the machine calls it.
    stream: Address,
    is_open: bool,
    /// When the last message arrives, at the server and at the machine.
    last_arrivals: [Duration; 2],
}

pub(super) enum Segment {
    ToServer(Vec<u8>),
    ToMachine(Vec<u8>),
    /// The handshake has ended, one way or the other.
    Opened,
}

impl Internet {
    /// When what is sent now arrives, if it ever does.
    fn reliable_arrival(&mut self, now: Duration, machine: Machine) -> Option<Duration> {
        let mut sent = now;
        for attempt in 0..MOST_RETRANSMISSIONS {
            let is_up = sent >= self.lines[machine.0].down_until;
            if let Some(delay) = self.delay_to_server(sent, machine).filter(|_| is_up) {
                return Some(sent + delay);
            }
            sent += RETRANSMISSION_TIMEOUT * (1 << attempt);
        }
        None
    }

    pub fn connect(&mut self, now: Duration, machine: Machine, stream: Address, to: SocketAddr) {
        let at_server = self
            .reliable_arrival(now, machine)
            .filter(|_| to == SocketAddr::from(turn_server::ADDRESS));
        let answered = at_server.and_then(|at| self.reliable_arrival(at, machine));
        match answered.filter(|&at| at <= now + CONNECT_TIMEOUT) {
            Some(at) => {
                self.connections.push(Connection {
                    machine,
                    stream,
                    is_open: true,
                    last_arrivals: [at; 2],
                });
                self.launch(at, Leg::Stream(self.connections.len() - 1, Segment::Opened));
            }
            None => {
                let failure = IoReply::Disconnected(stream, "connection timed out".into());
                self.reply(now + CONNECT_TIMEOUT, machine, failure);
            }
        }
    }

    fn find(&self, machine: Machine, stream: Address) -> Option<usize> {
        self.connections
            .iter()
            .rposition(|it| it.is_open && (it.machine, it.stream) == (machine, stream))
    }

    pub fn send_on_stream(
        &mut self,
        now: Duration,
        machine: Machine,
        stream: Address,
        bytes: &[u8],
    ) {
        if let Some(index) = self.find(machine, stream) {
            self.send_segment(now, index, Segment::ToServer(bytes.to_vec()));
        }
    }

    pub fn send_segment(&mut self, now: Duration, index: usize, segment: Segment) {
        let Some(arrival) = self.reliable_arrival(now, self.connections[index].machine) else {
            return self.close(index);
        };
        let last = &mut self.connections[index].last_arrivals
            [usize::from(matches!(segment, Segment::ToMachine(_)))];
        *last = arrival.max(*last);
        let arrival = *last;
        self.launch(arrival, Leg::Stream(index, segment));
    }

    pub fn on_segment(
        &mut self,
        now: Duration,
        index: usize,
        segment: Segment,
    ) -> Option<(Machine, Delivery)> {
        let Connection { machine, stream, is_open: true, .. } = self.connections[index] else {
            return None;
        };
        let delivery = match segment {
            Segment::Opened if self.server.is_up(now) => {
                Delivery::Reply(IoReply::Connected(stream))
            }
            Segment::Opened => {
                self.close(index);
                Delivery::Reply(IoReply::Disconnected(stream, "connection refused".into()))
            }
            Segment::ToMachine(bytes) => Delivery::Datagram(stream, bytes),
            Segment::ToServer(bytes) => {
                self.ask_server(now, Party::Stream(index), &bytes);
                return None;
            }
        };
        Some((machine, delivery))
    }

    fn close(&mut self, index: usize) {
        self.connections[index].is_open = false;
        self.server.on_closed(index);
    }

    pub fn disconnect(&mut self, machine: Machine, stream: Address) {
        self.find(machine, stream).into_iter().for_each(|index| self.close(index));
    }

    /// The machine's connections die without a word, as when its address changes.
    pub fn break_connections(&mut self, machine: Machine) {
        for index in 0..self.connections.len() {
            if self.connections[index].machine == machine {
                self.close(index);
            }
        }
    }

    /// The server's process has ended, and its system resets every connection.
    pub fn reset_connections(&mut self, now: Duration) {
        for index in 0..self.connections.len() {
            let Connection { machine, stream, is_open: true, .. } = self.connections[index] else {
                continue;
            };
            self.close(index);
            if let Some(at) = self.reliable_arrival(now, machine) {
                self.reply(at, machine, IoReply::Disconnected(stream, "connection reset".into()));
            }
        }
    }
}
