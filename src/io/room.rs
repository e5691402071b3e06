//! Keeps a session in its room, over matchbox's signalling protocol: JSON on a WebSocket.

use std::error::Error;
use std::fmt::Display;
use std::io::ErrorKind;
use std::net::TcpStream;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use matchbox_protocol::{JsonPeerEvent, JsonPeerRequest, PeerId};
use tungstenite::http::{StatusCode, Uri};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{HandshakeError, Message, WebSocket};

use super::listing::Publisher;
use super::listing_wire::HEADER;
use super::room_address::{not_a_room_server, room_address};
use super::tcp::{self, CONNECT_TIMEOUT, Stream};
use super::{OpenError, resolve, spawn};
use crate::net::{HostName, RoomCode, RoomInput, RoomPeer};
use crate::session::Endpoint;
use crate::text::Text;

/// Most signals answer one that has just come. The few others wait at most this long.
const READ_TIMEOUT: Duration = Duration::from_millis(50);
/// As matchbox's own client does, to keep proxies from closing the connection. Its server logs a
/// WebSocket ping as an error.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const STANDBY: Duration = Duration::from_millis(250);
const SILENCE: Duration = Duration::from_secs(25);
const RECONNECT_PAUSES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(16);
/// Ours are under a kilobyte, but others in the room may send WebRTC offers.
const LARGEST_MESSAGE: usize = 64 * 1024;

pub type Socket = WebSocket<Stream<TcpStream>>;
pub type Failure = Box<dyn Error>;

/// An HTTP answer in place of a WebSocket.
#[derive(Debug, thiserror::Error)]
#[error("it answered {}", format!("{status} {body}").trim_end())]
pub struct HttpRefusal {
    pub status: StatusCode,
    body: String,
}

pub struct Connection {
    pub socket: Socket,
    /// Only then may it be sent more than matchbox's requests. A stock server logs any other as an error.
    pub server_keeps_list: bool,
}

/// Where one room is.
#[derive(Clone)]
pub struct RoomUrl {
    uri: Uri,
    host: String,
    port: u16,
    secure: bool,
}

impl RoomUrl {
    pub fn new(server: &str, code: &impl Display) -> Result<Self, OpenError> {
        let invalid = || not_a_room_server(server);
        let uri: Uri = room_address(server, code)?.parse().map_err(|_| invalid())?;
        let secure = uri.scheme_str() == Some("wss");
        let default_port = if secure { 443 } else { 80 };
        let (host, authority) =
            uri.host().filter(|host| !host.is_empty()).zip(uri.authority()).ok_or_else(invalid)?;
        let implied_port = authority.as_str().ends_with(host).then_some(default_port);
        let port = uri.port_u16().or(implied_port).ok_or_else(invalid)?;
        Ok(Self { host: host.trim_matches(['[', ']']).into(), port, secure, uri })
    }

    pub fn is_on_this_machine(&self) -> bool {
        self.host == "localhost"
            || self.host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    }

    pub fn connect(&self) -> Result<Socket, Failure> {
        self.open(LARGEST_MESSAGE).map(|connection| connection.socket)
    }

    pub fn open(&self, largest_message: usize) -> Result<Connection, Failure> {
        let addresses = resolve::look_up(&HostName { name: self.host.clone(), port: self.port })?;
        let connection = tcp::connect_to_any(&addresses)?;
        let control = connection.try_clone()?;
        // The server does not answer a keep-alive, so only TCP can tell that it has gone. Windows
        // gives up in about this time by itself.
        #[cfg(any(target_os = "linux", target_os = "android"))]
        socket2::SockRef::from(&control).set_tcp_user_timeout(Some(SILENCE))?;
        let stream = Stream::open(connection, self.secure.then_some(self.host.as_str()), Ok)?;
        let limits = WebSocketConfig::default()
            .max_message_size(Some(largest_message))
            .max_frame_size(Some(largest_message));
        let handshake = tungstenite::client::client_with_config(&self.uri, stream, Some(limits));
        let (socket, response) = handshake.map_err(|error| match error {
            HandshakeError::Interrupted(_) => "it does not answer".into(),
            HandshakeError::Failure(tungstenite::Error::Http(refusal)) => {
                let body = String::from_utf8_lossy(refusal.body().as_deref().unwrap_or_default());
                HttpRefusal { status: refusal.status(), body: body.into() }.into()
            }
            HandshakeError::Failure(error) => Failure::from(error),
        })?;
        control.set_read_timeout(Some(READ_TIMEOUT))?;
        Ok(Connection { socket, server_keeps_list: response.headers().contains_key(HEADER) })
    }
}

/// Starts the thread that stays in the room for as long as the session wants.
pub fn stay_in_room(
    url: RoomUrl,
    publisher: Publisher,
    endpoint: Arc<Endpoint>,
) -> Result<(), OpenError> {
    spawn("quickmarch room", move || keep_connected(&url, &publisher, &endpoint))
        .map_err(OpenError::System)
}

/// Enters a room of no importance and leaves it. The outcome comes from a thread of its own.
pub fn check_server(server: &str) -> Result<mpsc::Receiver<Result<(), String>>, OpenError> {
    let random = getrandom::u64().unwrap_or_default();
    let url = RoomUrl::new(server, &RoomCode::from_random(random))?;
    let enter = move || -> Result<(), Failure> {
        let (mut socket, began) = (url.connect()?, Instant::now());
        while began.elapsed() < CONNECT_TIMEOUT {
            if let Some(RoomInput::Opened) = read(&mut socket)?.and_then(parse) {
                return Ok(socket.close(None)?);
            }
        }
        Err("it is not a room server".into())
    };
    let (outcome, receiver) = mpsc::channel();
    let tell = move || _ = outcome.send(enter().map_err(|why| Text::from(why.to_string()).into()));
    spawn("quickmarch room", tell).map(|()| receiver).map_err(OpenError::System)
}

/// The next message, unless none comes within the read timeout.
pub fn read(socket: &mut Socket) -> Result<Option<Message>, Failure> {
    let pauses = [ErrorKind::WouldBlock, ErrorKind::TimedOut, ErrorKind::Interrupted];
    match socket.read() {
        Err(tungstenite::Error::Io(error)) if pauses.contains(&error.kind()) => Ok(None),
        message => Ok(Some(message?)),
    }
}

fn keep_connected(url: &RoomUrl, publisher: &Publisher, endpoint: &Endpoint) {
    let mut pause = *RECONNECT_PAUSES.start();
    while endpoint.with(|engine, _| engine.check_alive().is_ok()) {
        // A guest has left the room, and goes back if it becomes the host.
        if !endpoint.with(|engine, _| engine.mesh.room().is_wanted()) {
            std::thread::sleep(STANDBY);
            continue;
        }
        let began = Instant::now();
        let run = |connection| run_connection(connection, publisher, endpoint);
        let Err(failure) = url.open(LARGEST_MESSAGE).and_then(run) else {
            endpoint.with(|engine, _| engine.mesh.room().on_left());
            continue;
        };
        let reason = Text::from(failure.to_string()).into();
        endpoint.act(|engine, now| engine.mesh.on_room(now, RoomInput::Closed(reason)));
        pause = if began.elapsed() > SILENCE { *RECONNECT_PAUSES.start() } else { pause };
        std::thread::sleep(pause);
        pause = (pause * 2).min(*RECONNECT_PAUSES.end());
    }
}

fn run_connection(
    connection: Connection,
    publisher: &Publisher,
    endpoint: &Endpoint,
) -> Result<(), Failure> {
    let Connection { mut socket, server_keeps_list } = connection;
    if publisher.is_public() && !server_keeps_list {
        tracing::warn!("the room server keeps no list, so the room is private");
    }
    let (mut spoke, mut last_claim) = (Instant::now(), None);
    while endpoint
        .with(|engine, _| !engine.mesh.room().take_stale() && engine.mesh.room().is_wanted())
    {
        if server_keeps_list && let Some(update) = publisher.poll(endpoint, &mut last_claim) {
            socket.send(Message::text(serde_json::to_string(&update)?))?;
        }
        if let Some(input) = read(&mut socket)?.and_then(parse) {
            endpoint.act(|engine, now| engine.mesh.on_room(now, input));
        }
        while let Some((to, text)) = endpoint.with(|engine, _| engine.mesh.room().poll_signal()) {
            let receiver = PeerId(uuid::Uuid::from_u128(to.0));
            let request = JsonPeerRequest::Signal { receiver, data: text.into() };
            socket.send(Message::text(request.to_string()))?;
        }
        if spoke.elapsed() > KEEP_ALIVE {
            spoke = Instant::now();
            socket.send(Message::text(JsonPeerRequest::KeepAlive.to_string()))?;
        }
    }
    _ = socket.close(None);
    Ok(())
}

fn parse(message: Message) -> Option<RoomInput> {
    let peer = |id: PeerId| RoomPeer(id.0.as_u128());
    match message.to_text().ok()?.parse().ok()? {
        JsonPeerEvent::IdAssigned(_) => Some(RoomInput::Opened),
        JsonPeerEvent::NewPeer(id) => Some(RoomInput::Arrived(peer(id))),
        JsonPeerEvent::Signal { sender, data } => match data.as_str() {
            Some(text) => Some(RoomInput::Signal(peer(sender), text.into())),
            // A peer on WebRTC wraps the engine's signals so.
            None => Some(RoomInput::ForeignSignal(data["signal"]["Engine"].as_str()?.into())),
        },
        JsonPeerEvent::PeerLeft(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_code_goes_at_the_end_of_the_path() {
        let url = |server| {
            RoomUrl::new(server, &"ab12".parse::<RoomCode>().unwrap())
                .map(|url| (url.uri.to_string(), url.host, url.port))
                .ok()
        };
        assert_eq!(
            url(" WSS://example.org/rooms/?key=1 "),
            Some(("wss://example.org/rooms/AB12?key=1".into(), "example.org".into(), 443))
        );
        assert_eq!(
            url("ws://[::1]:3536"),
            Some(("ws://[::1]:3536/AB12".into(), "::1".into(), 3536))
        );
        for wrong in
            ["example.org", "ftp://example.org", "ws://", "ws://example.org:99999", "ws://a b"]
        {
            assert_eq!(url(wrong), None, "{wrong}");
        }
    }
}
