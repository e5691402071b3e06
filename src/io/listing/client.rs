//! Puts requests to the server's list: blocking, or from a thread of its own.

use std::sync::{Mutex, PoisonError, mpsc};
use std::time::Instant;

use tungstenite::Message;
use tungstenite::http::StatusCode;

use super::ListError;
use crate::io::listing_wire::{LARGEST_REPLY, LIST_PATH, Reply, Request};
use crate::io::room::{self, Connection, Failure, HttpRefusal, RoomUrl, Socket};
use crate::io::tcp::CONNECT_TIMEOUT;
use crate::io::{OpenError, spawn};
use crate::session::Config;

pub struct Client {
    url: RoomUrl,
    socket: Option<Socket>,
}

impl Client {
    /// It connects when it is first asked something.
    pub fn new(config: &Config) -> Result<Self, OpenError> {
        let server = config.outside.rooms.as_deref().ok_or(OpenError::NoRoomServer)?;
        Ok(Self { url: RoomUrl::new(server, &LIST_PATH)?, socket: None })
    }

    pub fn ask(&mut self, request: &Request) -> Result<Reply, ListError> {
        // The server may have closed an idle connection, so only a new one's failure counts.
        if let Some(Ok(reply)) = self.socket.as_mut().map(|socket| exchange(socket, request)) {
            return Ok(reply);
        }
        self.socket = None;
        let mut socket = self.connect()?;
        let reply = exchange(&mut socket, request).map_err(ListError::unreachable)?;
        self.socket = Some(socket);
        Ok(reply)
    }

    fn connect(&self) -> Result<Socket, ListError> {
        match self.url.open(LARGEST_REPLY) {
            Ok(Connection { socket, server_keeps_list: true }) => Ok(socket),
            // This server takes any path for a room.
            Ok(Connection { mut socket, .. }) => {
                _ = socket.close(None);
                Err(ListError::NotOffered)
            }
            Err(failure) => Err(match failure.downcast_ref() {
                Some(HttpRefusal { status: StatusCode::NOT_FOUND, .. }) => ListError::NotOffered,
                _ => ListError::unreachable(failure),
            }),
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Some(socket) = &mut self.socket {
            _ = socket.close(None);
        }
    }
}

fn exchange(socket: &mut Socket, request: &Request) -> Result<Reply, Failure> {
    socket.send(Message::text(serde_json::to_string(request)?))?;
    let began = Instant::now();
    while began.elapsed() < CONNECT_TIMEOUT {
        match room::read(socket)? {
            Some(Message::Text(text)) => {
                return serde_json::from_str(&text)
                    .map_err(|error| format!("its answer is malformed: {error}").into());
            }
            Some(Message::Close(Some(frame))) => {
                return Err(format!("it hung up: {}", frame.reason).into());
            }
            _ => {}
        }
    }
    Err("it does not answer".into())
}

/// A [`Client`] on a thread, which hangs up and ends when this is dropped.
pub struct BackgroundClient {
    requests: mpsc::Sender<Request>,
    /// The lock only makes this `Sync`, which an ECS asks of its resources.
    replies: Mutex<mpsc::Receiver<Result<Reply, ListError>>>,
    is_busy: bool,
}

impl BackgroundClient {
    pub fn new(config: &Config) -> Result<Self, OpenError> {
        let mut client = Client::new(config)?;
        let ((requests, to_ask), (answers, replies)) = (mpsc::channel(), mpsc::channel());
        let run = move || to_ask.iter().for_each(|request| _ = answers.send(client.ask(&request)));
        spawn("quickmarch list", run).map_err(OpenError::System)?;
        Ok(Self { requests, replies: Mutex::new(replies), is_busy: false })
    }

    /// Whether a reply is yet to be taken.
    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    pub fn ask(&mut self, request: Request) {
        self.is_busy = self.requests.send(request).is_ok();
    }

    /// Ends the thread now. No more requests are sent.
    pub fn hang_up(&mut self) {
        self.requests = mpsc::channel().0;
    }

    pub fn poll(&mut self) -> Option<Result<Reply, ListError>> {
        let replies = self.replies.get_mut().unwrap_or_else(PoisonError::into_inner);
        let reply = replies.try_recv().ok()?;
        self.is_busy = false;
        Some(reply)
    }
}
