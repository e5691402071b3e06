//! What the exchange needs of an operating system.

use std::future::poll_fn;
use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::task::{Context, Poll};

use futures_channel::mpsc;
use futures_executor::block_on;
use futures_util::StreamExt;
use tungstenite::Message;

pub use crate::io::room::RoomUrl;
use crate::io::room::{self, Failure};

const MULTICAST_DNS: Ipv4Addr = Ipv4Addr::new(224, 0, 0, 251);
/// Enough for the steps of a full session's channels at once.
const OUTGOING_MESSAGES: usize = 1024;
const INCOMING_MESSAGES: usize = 64;

/// Each connection joins the group of multicast DNS, and matchbox panics if it cannot.
pub fn check_support() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    socket.join_multicast_v4(&MULTICAST_DNS, &Ipv4Addr::UNSPECIFIED).map_err(|cause| {
        io::Error::new(cause.kind(), format!("there is no default or multicast route ({cause})"))
    })
}

/// The network may have gone since the session was opened.
pub fn claim_connection() -> io::Result<()> {
    check_support()
}

pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
    crate::io::spawn("quickmarch webrtc", || block_on(task))
}

/// A WebSocket to the room server, on a thread that ends when this is dropped.
pub struct RoomSocket {
    outgoing: SyncSender<String>,
    incoming: mpsc::Receiver<Result<String, String>>,
}

impl RoomSocket {
    pub fn open(url: &RoomUrl) -> Result<Self, String> {
        let (outgoing, to_send) = sync_channel(OUTGOING_MESSAGES);
        let (mut arrivals, incoming) = mpsc::channel(INCOMING_MESSAGES);
        let mut deliver = move |message| {
            _ = block_on(poll_fn(|context| arrivals.poll_ready(context)));
            _ = arrivals.try_send(message);
        };
        let url = url.clone();
        let run = move || {
            if let Err(failure) = run_connection(&url, &to_send, |text| deliver(Ok(text))) {
                deliver(Err(failure.to_string()));
            }
        };
        crate::io::spawn("quickmarch room", run).map_err(|error| error.to_string())?;
        Ok(Self { outgoing, incoming })
    }

    pub fn send(&self, text: String) {
        _ = self.outgoing.try_send(text);
    }

    /// The next message, or why there will be no more.
    pub fn poll(&mut self, context: &mut Context) -> Poll<Result<String, String>> {
        let next = self.incoming.poll_next_unpin(context);
        next.map(|next| next.unwrap_or_else(|| Err("the connection was closed".into())))
    }
}

fn run_connection(
    url: &RoomUrl,
    to_send: &Receiver<String>,
    mut deliver: impl FnMut(String),
) -> Result<(), Failure> {
    let mut socket = url.connect()?;
    loop {
        match to_send.try_recv() {
            Ok(text) => socket.send(Message::text(text))?,
            Err(TryRecvError::Disconnected) => return Ok(socket.close(None)?),
            Err(TryRecvError::Empty) => {
                if let Some(Message::Text(text)) = room::read(&mut socket)? {
                    deliver(text.as_str().into());
                }
            }
        }
    }
}
