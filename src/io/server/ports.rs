//! Takes the server's three ports.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, UdpSocket};

use socket2::{Domain, Socket, Type};

use crate::io::{OpenError, socket};

/// A port that the system finds free for UDP may be taken for TCP.
const ATTEMPTS_AT_ANY_PORT: usize = 16;
const BACKLOG: i32 = 1024;
/// Left alone, the kernel would grow each connection's buffers to megabytes.
const KERNEL_BUFFER_BYTES: usize = 32 * 1024;

#[derive(Debug)]
pub struct Ports {
    pub rooms: TcpListener,
    /// The first has the address of `rooms`.
    pub stun: [UdpPort; 2],
}

#[derive(Debug)]
pub struct UdpPort<S = UdpSocket> {
    pub socket: S,
    pub address: SocketAddr,
}

impl UdpPort {
    fn bind(address: SocketAddr) -> Result<Self, OpenError> {
        let socket = socket::bind(address)?;
        Ok(Self { address: socket.local_addr().map_err(OpenError::System)?, socket })
    }
}

impl Ports {
    pub fn bind(address: SocketAddr, other_port: Option<u16>) -> Result<Self, OpenError> {
        let any_port = address.port() == 0;
        let mut retries = if any_port { ATTEMPTS_AT_ANY_PORT - 1 } else { 0 };
        let (rooms, first) = loop {
            let first = UdpPort::bind(address)?;
            match listen(first.address) {
                Ok(rooms) => break (rooms, first),
                Err(cause) if cause.kind() == ErrorKind::AddrInUse && retries > 0 => retries -= 1,
                Err(cause) => return Err(OpenError::Listen { address: first.address, cause }),
            }
        };
        let mut other = first.address;
        let usual_port = if any_port { 0 } else { other.port().wrapping_add(1) };
        other.set_port(other_port.unwrap_or(usual_port));
        Ok(Self { rooms, stun: [first, UdpPort::bind(other)?] })
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() && address.ip().is_unspecified() {
        socket.set_only_v6(false)?;
    }
    // A restart must not wait for the old connections to time out. Windows never makes it wait,
    // and there this option would let us take a port that is in use.
    socket.set_reuse_address(cfg!(not(windows)))?;
    // Connections inherit these.
    socket.set_send_buffer_size(KERNEL_BUFFER_BYTES)?;
    socket.set_recv_buffer_size(KERNEL_BUFFER_BYTES)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
