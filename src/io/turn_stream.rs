//! A TCP or TLS connection to a TURN server, which passes whole messages (RFC 8656, section 12.5).

use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token, Waker};
use socket2::SockRef;

use super::requests::{Outlet, in_words};
use super::spawn;
use super::tcp::{self, Stream};
use crate::net::servers::channels::length_on_stream;
use crate::net::{Address, IoReply};

const QUEUED_MESSAGES: usize = 256;
/// A long queue would only deliver the datagrams too late.
const SEND_BUFFER_BYTES: usize = 64 * 1024;

/// Its thread closes the connection and ends when this is dropped.
pub struct TurnStream {
    /// It is dropped before the last wake.
    outgoing: Option<SyncSender<Vec<u8>>>,
    waker: Arc<Waker>,
}

impl TurnStream {
    pub fn open(
        id: Address,
        to: SocketAddr,
        tls_name: Option<String>,
        outlet: Outlet,
    ) -> io::Result<Self> {
        let (poll, (outgoing, to_send)) = (Poll::new()?, mpsc::sync_channel(QUEUED_MESSAGES));
        let waker = Arc::new(Waker::new(poll.registry(), Token(0))?);
        // The last wake would be lost if the waker went with this handle.
        let kept_waker = Arc::clone(&waker);
        let run = move || {
            let outcome = connect(to, tls_name.as_deref(), &poll).and_then(|stream| {
                outlet.reply(IoReply::Connected(id));
                carry(stream, poll, &to_send, |message| outlet.deliver(id, message))
            });
            if let Err(error) = outcome {
                outlet.reply(IoReply::Disconnected(id, in_words(error)));
            }
            drop(kept_waker);
        };
        spawn("quickmarch turn", run)?;
        Ok(Self { outgoing: Some(outgoing), waker })
    }

    pub fn send(&self, message: &[u8]) {
        self.outgoing.iter().for_each(|outgoing| _ = outgoing.try_send(message.to_vec()));
        _ = self.waker.wake();
    }
}

impl Drop for TurnStream {
    fn drop(&mut self) {
        self.outgoing = None;
        _ = self.waker.wake();
    }
}

fn connect(to: SocketAddr, tls_name: Option<&str>, poll: &Poll) -> io::Result<Stream<TcpStream>> {
    Stream::open(tcp::connect(to)?, tls_name, |connection| {
        SockRef::from(&connection).set_send_buffer_size(SEND_BUFFER_BYTES)?;
        connection.set_nonblocking(true)?;
        let mut connection = TcpStream::from_std(connection);
        poll.registry().register(
            &mut connection,
            Token(1),
            Interest::READABLE | Interest::WRITABLE,
        )?;
        Ok(connection)
    })
}

fn carry(
    mut stream: impl Read + Write,
    mut poll: Poll,
    to_send: &Receiver<Vec<u8>>,
    mut deliver: impl FnMut(Vec<u8>),
) -> io::Result<()> {
    let (mut unsent, mut unread, mut events) = (Vec::new(), Vec::new(), Events::with_capacity(2));
    loop {
        let is_wanted = take_queued(&mut unsent, to_send);
        unless_blocked(write(&mut stream, &mut unsent))?;
        if !is_wanted {
            return Ok(());
        }
        // One read at a time, so that a busy server cannot keep us from writing.
        if unless_blocked(read(&mut stream, &mut unread, &mut deliver))?.is_none() {
            // It fails only when a signal interrupts it, and then we are merely early.
            _ = poll.poll(&mut events, None);
        }
    }
}

fn unless_blocked<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Returns whether the connection is still wanted. What does not fit is lost, as on any full line.
fn take_queued(unsent: &mut Vec<u8>, to_send: &Receiver<Vec<u8>>) -> bool {
    loop {
        match to_send.try_recv() {
            Ok(message) if unsent.len() < SEND_BUFFER_BYTES => unsent.extend(message),
            Ok(_) => {}
            Err(end) => return end == TryRecvError::Empty,
        }
    }
}

fn write(stream: &mut impl Write, unsent: &mut Vec<u8>) -> io::Result<()> {
    while !unsent.is_empty() {
        match stream.write(unsent)? {
            0 => return Err(ErrorKind::WouldBlock.into()),
            written => drop(unsent.drain(..written)),
        }
    }
    stream.flush()
}

fn read(
    stream: &mut impl Read,
    unread: &mut Vec<u8>,
    mut deliver: impl FnMut(Vec<u8>),
) -> io::Result<()> {
    let mut chunk = [0; 8192];
    match stream.read(&mut chunk)? {
        0 => return Err(io::Error::other("the server closed the connection")),
        length => unread.extend_from_slice(&chunk[..length]),
    }
    while let Some(&header) = unread.first_chunk() {
        let length =
            length_on_stream(header).ok_or_else(|| io::Error::other("it is not a TURN server"))?;
        if unread.len() < length {
            break;
        }
        deliver(unread.drain(..length).collect());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::requests::Requests;
    use crate::net::IoRequest;

    #[test]
    fn messages_come_out_whole_wherever_the_stream_is_cut() {
        let stun = [&[0, 1, 0, 4][..], &[7; 20]].concat();
        let padded = vec![0x40, 0, 0, 5, 1, 2, 3, 4, 5, 0, 0, 0];
        let messages = [padded.clone(), stun, vec![0x4f, 0xff, 0, 0], padded];
        let bytes = messages.concat();
        for size in 1..=bytes.len() {
            let (mut unread, mut delivered) = (Vec::new(), Vec::new());
            for mut chunk in bytes.chunks(size) {
                read(&mut chunk, &mut unread, |message| delivered.push(message)).unwrap();
            }
            assert_eq!(delivered, messages, "in chunks of {size}");
        }
    }

    #[test]
    fn a_connection_carries_messages_both_ways_and_closes_with_its_handle() {
        fn eventually<T>(mut poll: impl FnMut() -> Option<T>) -> T {
            let mut attempts = std::iter::repeat_with(|| {
                std::thread::sleep(std::time::Duration::from_millis(1));
                poll()
            });
            attempts.by_ref().take(30_000).flatten().next().expect("it never came")
        }
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (stream, to) = (Address::stream(1), server.local_addr().unwrap());
        let mut requests = Requests::new(to.ip(), None);
        requests.start(IoRequest::Connect { stream, to, tls_name: None });
        let (mut accepted, _) = server.accept().unwrap();
        assert!(matches!(eventually(|| requests.poll_reply()), IoReply::Connected(_)));
        for number in 0..50 {
            let (message, mut echo) = ([0x40, 0, 0, 4, number, 0, 0, 0], [0; 8]);
            requests.send(stream, &message);
            accepted.read_exact(&mut echo).unwrap();
            accepted.write_all(&echo).unwrap();
            assert_eq!(eventually(|| requests.receive()), (stream, message.to_vec()));
        }
        requests.start(IoRequest::Disconnect(stream));
        assert_eq!(accepted.read(&mut [0]).unwrap(), 0);
    }

    #[test]
    fn bytes_that_begin_no_message_end_the_connection() {
        let error = read(&mut &b"<html>"[..], &mut Vec::new(), drop).unwrap_err();
        assert_eq!(error.to_string(), "it is not a TURN server");
    }
}
