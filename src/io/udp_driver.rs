//! The driver that every runtime's UDP session has.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use super::alarm::Alarm;
use super::clock::Clock;
use super::offline::Offline;
use super::requests::Requests;
use super::socket::{Ends, Runtime, Udp};
use crate::net::{Address, Datagram, IoReply, IoRequest};
use crate::session::{Driver, WaitMode};
use crate::time::{Moment, millis};

/// Which of this machine's addresses each remote one has called of late. Its NAT lets in only what
/// comes from that one. It is soon forgotten, since after a change of network it may lead nowhere.
#[derive(Default)]
struct CalledAddresses {
    recent: HashMap<Address, IpAddr>,
    older: HashMap<Address, IpAddr>,
    aged_at: Moment,
}

impl CalledAddresses {
    /// A link is heard from at least once a second.
    const GENERATION: Duration = millis(2000);
    /// A flood from forged addresses must not make the table grow.
    const MOST: usize = 2048;

    fn age(&mut self, now: Moment) {
        if now - self.aged_at >= Self::GENERATION || self.recent.len() == Self::MOST {
            std::mem::swap(&mut self.recent, &mut self.older);
            self.recent.clear();
            self.aged_at = now;
        }
    }

    fn of(&self, remote: Address) -> Option<IpAddr> {
        self.recent.get(&remote).or_else(|| self.older.get(&remote)).copied()
    }
}

pub struct UdpDriver<S> {
    udp: Udp<S>,
    /// Only for a socket that listens on every address.
    called: Option<CalledAddresses>,
    requests: Requests,
    clock: Clock,
    alarm: Option<Alarm>,
}

impl<S: Runtime> UdpDriver<S> {
    pub fn new(socket: S, alarm: Option<Alarm>) -> io::Result<Self> {
        let bound = socket.raw().local_addr()?.as_socket().ok_or(io::ErrorKind::InvalidInput)?;
        Ok(Self {
            udp: Udp::new(socket)?,
            called: bound.ip().is_unspecified().then(CalledAddresses::default),
            requests: Requests::new(bound.ip(), alarm.as_ref().map(Alarm::share)),
            clock: Clock::start(),
            alarm,
        })
    }

    fn try_send(&self, Datagram { to, bytes, hop_limit }: &Datagram<'_>) -> io::Result<()> {
        let remote = to.as_udp().ok_or(io::ErrorKind::InvalidInput)?;
        let send = |local| match hop_limit {
            None => self.udp.send(bytes, Ends { remote, local }),
            Some(hop_limit) => self.udp.send_limited(bytes, Ends { remote, local }, *hop_limit),
        };
        match self.called.as_ref().and_then(|called| called.of(*to)) {
            // The machine may have lost that address since.
            Some(local) => send(Some(local)).or_else(|_| send(None)),
            None => send(None),
        }
    }
}

impl<S: Runtime> Driver for UdpDriver<S> {
    fn now(&self) -> Moment {
        self.clock.now()
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<(usize, Address)> {
        let mut copy = |bytes: &[u8]| {
            let length = bytes.len().min(buffer.len());
            buffer[..length].copy_from_slice(&bytes[..length]);
            length
        };
        if let Some((stream, message)) = self.requests.receive() {
            return Some((copy(&message), stream));
        }
        let (bytes, Ends { remote, local }) = self.udp.receive()?;
        if let Some((called, local)) = self.called.as_mut().zip(local) {
            called.age(called.aged_at);
            called.recent.insert(remote.into(), local);
        }
        Some((copy(bytes), remote.into()))
    }

    fn send(&mut self, datagram: Datagram<'_>) {
        if datagram.to.is_stream() {
            self.requests.send(datagram.to, datagram.bytes);
        } else if let Err(error) = self.try_send(&datagram) {
            tracing::trace!(%error, to = %datagram.to, "sending failed");
        }
    }

    fn request(&mut self, request: IoRequest) {
        self.requests.start(request);
    }

    fn poll_reply(&mut self) -> Option<IoReply> {
        self.requests.poll_reply()
    }

    fn schedule(&mut self, deadline: Option<Moment>) -> Option<Moment> {
        self.called.iter_mut().for_each(|called| called.age(self.clock.now()));
        self.alarm.iter_mut().for_each(|alarm| alarm.set(deadline, self.clock));
        deadline
    }

    fn wait_mode(&self) -> WaitMode {
        if self.alarm.is_some() { WaitMode::Woken } else { super::clock::POLLING }
    }

    fn retire(&mut self) -> Option<Box<dyn Driver>> {
        self.alarm.iter().for_each(Alarm::ring);
        Some(Box::new(Offline(self.clock)))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::io::ErrorKind;
    use std::net::{Ipv6Addr, SocketAddr, UdpSocket};

    use socket2::SockRef;

    use super::*;
    use crate::io::socket;

    const PATIENCE: Duration = Duration::from_secs(10);

    /// A real socket whose first receives fail.
    struct Flaky(UdpSocket, RefCell<Vec<ErrorKind>>);

    impl Runtime for Flaky {
        fn read<T>(&self, read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
            self.1.borrow_mut().pop().map_or_else(read, |kind| Err(kind.into()))
        }

        fn read_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
            self.read(|| self.0.recv_from(buffer))
        }

        fn raw(&self) -> SockRef<'_> {
            SockRef::from(&self.0)
        }
    }

    /// It blocks until a datagram comes.
    fn driver(listen: &str, errors: Vec<ErrorKind>) -> (UdpDriver<Flaky>, SocketAddr) {
        let socket = socket::bind(listen.parse().unwrap()).unwrap();
        let bound = socket.local_addr().unwrap();
        let driver = UdpDriver::new(Flaky(socket, RefCell::new(errors)), None).unwrap();
        driver.udp.socket.0.set_nonblocking(false).unwrap();
        driver.udp.socket.0.set_read_timeout(Some(PATIENCE)).unwrap();
        (driver, bound)
    }

    #[test]
    fn failed_sends_and_connection_resets_do_not_get_in_the_way_of_the_next_datagram() {
        let errors =
            vec![ErrorKind::ConnectionReset, ErrorKind::ConnectionRefused, ErrorKind::Other];
        let (mut driver, own) = driver("127.0.0.1:0", errors);
        let wrong_family = SocketAddr::from((Ipv6Addr::LOCALHOST, 9)).into();
        for to in [wrong_family, Address::opaque(1), Address::stream(1), own.into()] {
            driver.send(Datagram { to, bytes: b"hi", hop_limit: None });
        }
        assert_eq!(driver.receive(&mut [0; 8]), Some((2, own.into())));
    }

    #[test]
    fn a_hop_limit_holds_for_one_datagram_only() {
        for listen in ["127.0.0.1:0", "[::]:0"] {
            let (mut driver, bound) = driver(listen, Vec::new());
            let own = SocketAddr::from(([127, 0, 0, 1], bound.port())).into();
            let usual = driver.udp.socket.0.ttl().ok();
            // Other systems may refuse the option on a dual-stack socket.
            assert!(usual.is_some() || !cfg!(target_os = "linux"), "{listen}");
            driver.send(Datagram { to: own, bytes: b"hi", hop_limit: Some(2) });
            assert_eq!(driver.receive(&mut [0; 8]), Some((2, own)), "{listen}");
            assert_eq!(driver.udp.socket.0.ttl().ok(), usual);
        }
    }

    /// macOS has only one loopback address.
    #[test]
    #[cfg(not(target_vendor = "apple"))]
    fn an_answer_comes_from_the_address_that_was_called() {
        for listen in ["0.0.0.0:0", "[::]:0"] {
            let (mut driver, bound) = driver(listen, Vec::new());
            let caller = UdpSocket::bind("127.0.0.1:0").unwrap();
            caller.set_read_timeout(Some(PATIENCE)).unwrap();
            for last in [2, 3] {
                let called = SocketAddr::from(([127, 0, 0, last], bound.port()));
                caller.send_to(b"hi", called).unwrap();
                let (_, to) = driver.receive(&mut [0; 8]).unwrap();
                driver.send(Datagram { to, bytes: b"hello", hop_limit: None });
                assert_eq!(caller.recv_from(&mut [0; 8]).unwrap(), (5, called), "{listen}");
            }
        }
    }
}
