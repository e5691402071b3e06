//! What the UDP drivers share: the socket and its errors.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use socket2::{Domain, SockRef, Socket, Type};

use super::OpenError;
use super::alarm::Alarm;
use super::clock::Clock;
use super::offline::Offline;
use crate::net::{Address, Datagram};
use crate::session::Driver;
use crate::time::Moment;

/// Room for a second of a 32-player match, for a game that polls seldom. The system may give less.
const BUFFER_BYTES: usize = 2 * 1024 * 1024;
/// Each error stands for one datagram or one ICMP message. A run this long is a broken socket.
const ERRORS_PER_RECEIVE: usize = 1024;

/// Any port on every address.
pub const ANYWHERE: SocketAddr = SocketAddr::new(IpAddr::V6(Ipv6Addr::UNSPECIFIED), 0);

/// Opens a non-blocking socket. On `[::]` it takes IPv4 as well, or only that where there is no
/// IPv6.
pub fn bind(address: SocketAddr) -> Result<UdpSocket, OpenError> {
    let open = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
        if address.is_ipv6() && address.ip().is_unspecified() {
            socket.set_only_v6(false)?;
        }
        socket.set_nonblocking(true)?;
        _ = socket.set_recv_buffer_size(BUFFER_BYTES);
        socket.bind(&address.into())?;
        io::Result::Ok(socket.into())
    };
    let socket = match open(address) {
        Err(error)
            if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != ErrorKind::AddrInUse =>
        {
            open((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        socket => socket,
    };
    socket.map_err(|cause| OpenError::Listen { address, cause })
}

/// Where a joiner listens if it is not told: on any port, and only on loopback if the host is
/// there.
pub fn facing(host: &[SocketAddr]) -> SocketAddr {
    let ip: IpAddr = match host.iter().all(|address| address.ip().is_loopback()) {
        true if host.iter().any(SocketAddr::is_ipv4) => Ipv4Addr::LOCALHOST.into(),
        true => Ipv6Addr::LOCALHOST.into(),
        false => return ANYWHERE,
    };
    (ip, 0).into()
}

/// The addresses at which a neighbour could reach a socket that is bound to `bound`.
pub fn reachable_at(bound: SocketAddr) -> Vec<Address> {
    if !bound.ip().is_unspecified() {
        return vec![bound.into()];
    }
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let usable = interfaces.iter().filter(|it| !it.is_loopback() && !it.is_link_local());
    let (v4, v6): (Vec<_>, Vec<_>) = usable.map(if_addrs::Interface::ip).partition(IpAddr::is_ipv4);
    // A machine may have dozens, and only a few can be tried. Let each family have some.
    let v6 = v6.into_iter().filter(|_| bound.is_ipv6()).take(2);
    v6.chain(v4).map(|ip| SocketAddr::new(ip, bound.port()).into()).collect()
}

/// A non-blocking UDP socket of some runtime's.
pub trait Udp: Send {
    fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)>;
    fn raw(&self) -> SockRef<'_>;

    fn send_to(&self, bytes: &[u8], to: SocketAddr) -> io::Result<usize> {
        self.raw().send_to(bytes, &to.into())
    }
}

pub struct UdpDriver<S> {
    socket: S,
    bound: SocketAddr,
    clock: Clock,
    alarm: Option<Alarm>,
}

impl<S: Udp> UdpDriver<S> {
    pub fn new(socket: S, bound: SocketAddr, alarm: Option<Alarm>) -> Self {
        Self { socket, bound, clock: Clock::start(), alarm }
    }

    fn try_send(&self, datagram: &Datagram<'_>) -> io::Result<usize> {
        let to = datagram.to.as_udp().ok_or(ErrorKind::InvalidInput)?;
        let target = match to.ip() {
            IpAddr::V4(ip) if self.bound.is_ipv6() => (ip.to_ipv6_mapped(), to.port()).into(),
            _ => to,
        };
        let Some(hop_limit) = datagram.hop_limit else {
            return self.socket.send_to(datagram.bytes, target);
        };
        let raw = self.socket.raw();
        let set =
            |hops| if to.is_ipv4() { raw.set_ttl_v4(hops) } else { raw.set_unicast_hops_v6(hops) };
        let usual = if to.is_ipv4() { raw.ttl_v4() } else { raw.unicast_hops_v6() }?;
        set(hop_limit.into())?;
        let sent = self.socket.send_to(datagram.bytes, target);
        set(usual).and(sent)
    }
}

impl<S: Udp> Driver for UdpDriver<S> {
    fn now(&self) -> Moment {
        self.clock.now()
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<(usize, Address)> {
        for _ in 0..ERRORS_PER_RECEIVE {
            match self.socket.recv_from(buffer) {
                Ok((length, from)) => return Some((length, from.into())),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                // Windows reports here that an earlier datagram met a closed port or ran out of
                // hops, or that this one was too long. None of that concerns the other links.
                Err(error) => tracing::trace!(%error, "receiving failed"),
            }
        }
        None
    }

    fn send(&mut self, datagram: Datagram<'_>) {
        if let Err(error) = self.try_send(&datagram) {
            tracing::trace!(%error, to = %datagram.to, "sending failed");
        }
    }

    fn schedule(&mut self, deadline: Option<Moment>) -> Option<Moment> {
        self.alarm.iter_mut().for_each(|alarm| alarm.set(deadline));
        deadline
    }

    fn has_background_task(&self) -> bool {
        self.alarm.is_some()
    }

    fn retire(&mut self) -> Option<Box<dyn Driver>> {
        self.alarm.iter().for_each(Alarm::ring);
        Some(Box::new(Offline(self.clock)))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// A real socket whose first receives fail.
    struct Flaky(UdpSocket, RefCell<Vec<ErrorKind>>);

    impl Udp for Flaky {
        fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
            self.1
                .borrow_mut()
                .pop()
                .map_or_else(|| self.0.recv_from(buffer), |kind| Err(kind.into()))
        }

        fn raw(&self) -> SockRef<'_> {
            SockRef::from(&self.0)
        }
    }

    fn driver(errors: Vec<ErrorKind>) -> (UdpDriver<Flaky>, Address) {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(std::time::Duration::from_secs(10))).unwrap();
        let bound = socket.local_addr().unwrap();
        (UdpDriver::new(Flaky(socket, RefCell::new(errors)), bound, None), bound.into())
    }

    #[test]
    fn failed_sends_and_connection_resets_do_not_get_in_the_way_of_the_next_datagram() {
        let (mut driver, own) = driver(vec![
            ErrorKind::ConnectionReset,
            ErrorKind::ConnectionRefused,
            ErrorKind::Other,
        ]);
        let wrong_family = SocketAddr::from((Ipv6Addr::LOCALHOST, 9)).into();
        for to in [wrong_family, Address::opaque(1), own] {
            driver.send(Datagram { to, bytes: b"hi", hop_limit: None });
        }
        assert_eq!(driver.receive(&mut [0; 8]), Some((2, own)));
    }

    #[test]
    fn a_hop_limit_holds_for_one_datagram_only() {
        let (mut driver, own) = driver(Vec::new());
        let usual = driver.socket.0.ttl().unwrap();
        driver.send(Datagram { to: own, bytes: b"hi", hop_limit: Some(2) });
        assert_eq!(driver.receive(&mut [0; 8]), Some((2, own)));
        assert_eq!(driver.socket.0.ttl().unwrap(), usual);
    }
}
