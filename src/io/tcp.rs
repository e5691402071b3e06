//! TCP connections to servers, with or without TLS.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// The connection blocks, but for no longer than it may take to connect.
pub fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let connection = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
    connection.set_nodelay(true)?;
    connection.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    connection.set_write_timeout(Some(CONNECT_TIMEOUT))?;
    Ok(connection)
}

/// Tries the addresses side by side, and keeps the first that answers (RFC 8305, section 5).
#[cfg(feature = "rooms")]
pub fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    first_success(addresses, connect)
}

#[cfg(feature = "rooms")]
fn first_success<T: Send + 'static>(
    addresses: &[SocketAddr],
    attempt: fn(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
    let (report, outcomes) = std::sync::mpsc::channel();
    let mut failure = io::ErrorKind::NotFound.into();
    for &address in addresses {
        let report = report.clone();
        super::spawn("quickmarch connect", move || _ = report.send(attempt(address)))?;
        match outcomes.recv_timeout(ATTEMPT_DELAY) {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(error)) => failure = error,
            Err(_still_trying) => {}
        }
    }
    drop(report);
    for outcome in outcomes {
        match outcome {
            Ok(connection) => return Ok(connection),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

pub enum Stream<S: Read + Write> {
    Plain(S),
    #[cfg(feature = "tls")]
    Tls(Box<rustls::StreamOwned<rustls::ClientConnection, S>>),
}

impl<S: Read + Write> Stream<S> {
    /// Shakes hands if there is a `tls_name`, and then lets `adopt` make the connection its own kind.
    pub fn open(
        connection: TcpStream,
        tls_name: Option<&str>,
        adopt: impl FnOnce(TcpStream) -> io::Result<S>,
    ) -> io::Result<Self> {
        match tls_name {
            None => Ok(Self::Plain(adopt(connection)?)),
            #[cfg(feature = "tls")]
            Some(name) => {
                let tls = super::tls::shake_hands(&connection, name)?;
                Ok(Self::Tls(Box::new(rustls::StreamOwned::new(tls, adopt(connection)?))))
            }
            #[cfg(not(feature = "tls"))]
            Some(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}

impl<S: Read + Write> Read for Stream<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(stream) => stream.read(buffer),
            #[cfg(feature = "tls")]
            Self::Tls(stream) => stream.read(buffer),
        }
    }
}

impl<S: Read + Write> Write for Stream<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(stream) => stream.write(bytes),
            #[cfg(feature = "tls")]
            Self::Tls(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Plain(stream) => stream.flush(),
            #[cfg(feature = "tls")]
            Self::Tls(stream) => stream.flush(),
        }
    }
}

#[cfg(all(test, feature = "rooms"))]
mod tests {
    use super::*;

    /// Port 1 never answers, port 2 refuses, and any other accepts.
    fn pretend(address: SocketAddr) -> io::Result<u16> {
        match address.port() {
            1 => loop {
                std::thread::park();
            },
            2 => Err(io::ErrorKind::ConnectionRefused.into()),
            port => Ok(port),
        }
    }

    #[test]
    fn an_address_that_never_answers_does_not_hold_up_the_next() {
        let outcome = |ports: &[u16]| {
            let addresses: Vec<_> =
                ports.iter().map(|&port| ([127, 0, 0, 1], port).into()).collect();
            first_success(&addresses, pretend).map_err(|error| error.kind())
        };
        assert_eq!(outcome(&[1, 2, 3]), Ok(3));
        assert_eq!(outcome(&[2, 2]), Err(io::ErrorKind::ConnectionRefused));
    }
}
