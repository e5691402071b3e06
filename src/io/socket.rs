//! The UDP socket: opening it, its addresses, and what differs between systems.

use std::io::{self, ErrorKind, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use socket2::{Domain, SockRef, Socket, Type};

use super::OpenError;
use crate::net::Address;

const LONGEST_RUN: usize = 64 * 1024;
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
/// there. No one loopback socket takes both families.
pub fn facing(host: &[SocketAddr]) -> SocketAddr {
    let ip: IpAddr = match host.iter().all(|address| address.ip().is_loopback()) {
        true if host.iter().all(SocketAddr::is_ipv4) => Ipv4Addr::LOCALHOST.into(),
        true if host.iter().all(SocketAddr::is_ipv6) => Ipv6Addr::LOCALHOST.into(),
        _ => return ANYWHERE,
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
pub trait Runtime: Send {
    /// Runs a read of the socket, so that the runtime learns if it would block.
    fn read<T>(&self, read: impl FnOnce() -> io::Result<T>) -> io::Result<T>;
    fn read_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)>;
    fn raw(&self) -> SockRef<'_>;
}

impl Runtime for mio::net::UdpSocket {
    fn read<T>(&self, read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        self.try_io(read)
    }

    fn read_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.recv_from(buffer)
    }

    fn raw(&self) -> SockRef<'_> {
        SockRef::from(self)
    }
}

#[cfg(any(feature = "server", feature = "tokio"))]
impl Runtime for std::sync::Arc<tokio::net::UdpSocket> {
    fn read<T>(&self, read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        self.try_io(tokio::io::Interest::READABLE, read)
    }

    fn read_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.try_recv_from(buffer)
    }

    fn raw(&self) -> SockRef<'_> {
        SockRef::from(&**self)
    }
}

/// Where a datagram came from, and which of this machine's addresses it was sent to.
#[derive(Clone, Copy, Debug)]
pub struct Ends {
    pub remote: SocketAddr,
    /// When sending, `None` leaves the choice to the routing table.
    pub local: Option<IpAddr>,
}

/// A socket that tells this machine's addresses apart.
pub struct Udp<S> {
    pub socket: S,
    /// Wine and Proton lack an option that this needs on an IPv4 socket. There the routing table
    /// chooses the address.
    state: Option<UdpSocketState>,
    is_ipv6: bool,
    /// Linux may hand over a run of datagrams from one sender at once.
    run: Box<[u8]>,
    meta: RecvMeta,
    taken: usize,
}

impl<S: Runtime> Udp<S> {
    pub fn new(socket: S) -> io::Result<Self> {
        let state = UdpSocketState::new((&*socket.raw()).into()).ok();
        let is_ipv6 = socket.raw().local_addr()?.is_ipv6();
        let run = vec![0; LONGEST_RUN].into();
        Ok(Self { socket, state, is_ipv6, run, meta: RecvMeta::default(), taken: 0 })
    }

    /// Whether a datagram is waiting here, of which the runtime knows nothing.
    pub fn has_backlog(&self) -> bool {
        self.taken < self.meta.len
    }

    /// Takes a datagram that has arrived, if there is one.
    pub fn receive(&mut self) -> Option<(&[u8], Ends)> {
        let mut attempts = 0..ERRORS_PER_RECEIVE;
        while !self.has_backlog() {
            attempts.next()?;
            match self.read_run() {
                Ok(meta) => (self.meta, self.taken) = (meta, 0),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                // Windows reports here that an earlier datagram met a closed port or ran out of
                // hops. That does not concern the other links.
                Err(error) => tracing::trace!(%error, "receiving failed"),
            }
        }
        let start = self.taken;
        self.taken = self.meta.len.min(start + self.meta.stride.max(1));
        Some((
            &self.run[start..self.taken],
            Ends { remote: self.meta.addr, local: self.meta.dst_ip },
        ))
    }

    fn read_run(&mut self) -> io::Result<RecvMeta> {
        let mut meta = [RecvMeta::default()];
        if let Some(state) = &self.state {
            let buffers = &mut [IoSliceMut::new(&mut self.run)];
            self.socket.read(|| state.recv((&*self.socket.raw()).into(), buffers, &mut meta))?;
        } else {
            (meta[0].len, meta[0].addr) = self.socket.read_from(&mut self.run)?;
            meta[0].stride = meta[0].len;
        }
        Ok(meta[0])
    }

    pub fn send(&self, bytes: &[u8], Ends { remote, local }: Ends) -> io::Result<()> {
        let destination = match remote.ip() {
            IpAddr::V4(ip) if self.is_ipv6 => (ip.to_ipv6_mapped(), remote.port()).into(),
            _ => remote,
        };
        let Some(state) = &self.state else {
            return self.socket.raw().send_to(bytes, &destination.into()).map(drop);
        };
        let transmit =
            Transmit { destination, ecn: None, contents: bytes, segment_size: None, src_ip: local };
        state.try_send((&*self.socket.raw()).into(), &transmit)
    }

    /// Sends a datagram that dies after so many routers.
    pub fn send_limited(&self, bytes: &[u8], ends: Ends, hop_limit: u8) -> io::Result<()> {
        // Apple's systems refuse IP_TTL on an IPv6 socket. There the IPv6 option sets both limits
        // (`ip6_ctloutput` in xnu), and elsewhere only its own.
        let by_ttl = ends.remote.is_ipv4() && !(self.is_ipv6 && cfg!(target_vendor = "apple"));
        let raw = self.socket.raw();
        let set = |hops| if by_ttl { raw.set_ttl_v4(hops) } else { raw.set_unicast_hops_v6(hops) };
        let usual = if by_ttl { raw.ttl_v4() } else { raw.unicast_hops_v6() }?;
        set(hop_limit.into())?;
        let sent = self.send(bytes, ends);
        set(usual).and(sent)
    }
}
