//! UDP on loopback that holds back each datagram for a while.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::time::{Duration, Instant};

use quickmarch::limits::MAX_DATAGRAM_BYTES;
use quickmarch::transport::Transport;

const MAX_HELD: usize = 4096;

pub struct Lagged {
    socket: UdpSocket,
    lag: Duration,
    held: VecDeque<Held>,
}

struct Held {
    until: Instant,
    from: u16,
    bytes: Vec<u8>,
}

impl Lagged {
    pub fn new(lag: Duration) -> io::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, lag, held: VecDeque::new() })
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.socket.local_addr()?.port())
    }
}

impl Transport for Lagged {
    /// A port on loopback.
    type Address = u16;

    fn send(&mut self, to: u16, datagram: &[u8]) {
        // The session repeats what is lost.
        _ = self.socket.send_to(datagram, (Ipv4Addr::LOCALHOST, to));
    }

    fn receive(&mut self) -> Option<(u16, impl AsRef<[u8]>)> {
        let (now, mut buffer) = (Instant::now(), [0; MAX_DATAGRAM_BYTES]);
        while self.held.len() < MAX_HELD
            && let Ok((length, from)) = self.socket.recv_from(&mut buffer)
        {
            let bytes = buffer[..length].to_vec();
            self.held.push_back(Held { until: now + self.lag, from: from.port(), bytes });
        }
        self.held.pop_front_if(|held| held.until <= now).map(|held| (held.from, held.bytes))
    }
}
