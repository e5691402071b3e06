//! Room codes, and the server behind them.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use quickmarch::server::{Server, Settings};
use serde_json::{Value, json};
use stun_rs::attributes::discovery::{
    ChangeRequest, ChangeRequestFlags, OtherAddress, ResponseOrigin,
};
use stun_rs::attributes::stun::{ErrorCode, XorMappedAddress};
use stun_rs::{MessageClass, StunMessage};
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};
use tungstenite::{HandshakeError, Message, WebSocket};

use crate::process::{Outcome, Process, run};

/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn serve_at(listen: &str, flags: &str) -> (Process, SocketAddr) {
    let mut server = Process::start(&format!("serve --json --listen {listen} {flags}"));
    let address = server.read_after("listening on ").parse().unwrap();
    (server, address)
}

pub fn serve(flags: &str) -> (Process, SocketAddr) {
    serve_at("127.0.0.1:0", flags)
}

pub fn player(server: SocketAddr, command: &str) -> Process {
    Process::start(&format!("{command} --json --listen 127.0.0.1:0 --rooms ws://{server}"))
}

pub fn host(server: SocketAddr, flags: &str) -> (Process, String) {
    let mut host = player(server, &format!("host {flags}"));
    let code = host.read_after("room code ");
    (host, code)
}

#[track_caller]
pub fn assert_agree([host, guest]: [Process; 2]) {
    // The guest first: if it has failed, the host waits for ever.
    let [guest, host] = [guest, host].map(|player| {
        let outcome = player.finish();
        assert_eq!(outcome.status, 0, "{}", outcome.stderr);
        outcome.json()["peers"][0]["checksum"].as_str().unwrap().to_owned()
    });
    assert_eq!(host, guest);
}

#[track_caller]
pub fn assert_fails(outcome: Outcome, status: i32, hint: &str) {
    let complaints: Vec<_> =
        outcome.stderr.lines().filter(|line| line.starts_with("error: ")).collect();
    assert_eq!((outcome.status, complaints.len()), (status, 1), "{}", outcome.stderr);
    assert!(complaints[0].contains(hint), "{}", outcome.stderr);
}

/// For what the server does a moment after a connection has closed.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(began.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

mod codes {
    use super::*;

    #[test]
    fn a_code_in_any_letter_case_leads_to_equal_checksums() {
        let (_server, address) = serve("");
        let (host, code) = host(address, &format!("--seconds 1 --stun {address}"));
        let guest = player(address, &format!("join {} --stun {address}", code.to_lowercase()));
        assert_agree([host, guest]);
    }

    #[test]
    fn a_wrong_code_says_just_that() {
        let (_server, address) = serve("");
        let _host = host(address, "--room right");
        assert_fails(player(address, "join wrong").finish(), 1, "WRONG");
    }

    #[test]
    fn a_taken_code_stays_with_its_first_host() {
        let (_server, address) = serve("");
        let (first, _) = host(address, "--room ours --seconds 1");
        assert_fails(player(address, "host --room OURS").finish(), 1, "another host is using");
        assert_agree([first, player(address, "join ours")]);
    }

    #[test]
    fn a_joiner_is_told_when_the_host_is_on_webrtc() {
        let (_server, address) = serve("");
        let (_host, _) = host(address, "--room udp");
        let offer = Client::enter(address, "UDP").event()["Signal"]["data"].take();

        let mut page = Client::enter(address, "WEB");
        let joiner = player(address, "join web");
        let newcomer = page.event()["NewPeer"].take();
        page.signal(&newcomer, json!({ "from": page.id.clone(), "signal": { "Engine": offer } }));
        assert_fails(joiner.finish(), 1, "played over WebRTC");
    }

    #[test]
    #[ignore = "it waits for two keep-alives"]
    fn a_host_keeps_its_room_alive_only_as_matchbox_does() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let _host = player(server.local_addr().unwrap(), "host");
        let (stream, _) = server.accept().unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut socket = tungstenite::accept(stream).unwrap();
        for _ in 0..2 {
            assert_eq!(socket.read().unwrap(), Message::text("\"KeepAlive\""));
        }
    }

    #[test]
    fn an_unreachable_room_server_is_named() {
        // A port that is ours, and on which nothing listens.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        for command in ["host", "join abc"] {
            let outcome = player(socket.local_addr().unwrap(), command).finish();
            assert_fails(outcome, 1, "room server");
        }
    }

    #[test]
    fn a_running_match_outlives_the_server() {
        let (server, address) = serve("");
        let (host, code) = host(address, "--seconds 3");
        let mut guest = player(address, &format!("join {code}"));
        guest.read_after(" tick ");
        drop(server);
        assert_agree([host, guest]);
    }

    #[test]
    fn the_host_reopens_its_room_when_the_server_comes_back() {
        let (server, address) = serve("");
        let (mut host, code) = host(address, "--seconds 1");
        drop(server);
        host.read_after("cannot reach the room server");
        let _server = serve_at(&address.to_string(), "--other-port 0");
        assert_eq!(host.read_after("room code "), code);
        assert_agree([host, player(address, &format!("join {code}"))]);
    }
}

mod tls {
    use rustls::pki_types::PrivatePkcs8KeyDer;

    use super::*;

    fn certificate() -> rcgen::CertifiedKey<rcgen::KeyPair> {
        rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap()
    }

    /// Ends TLS in front of `server`, for as long as `runtime` lives.
    fn proxy(
        runtime: &tokio::runtime::Runtime,
        identity: &rcgen::CertifiedKey<rcgen::KeyPair>,
        server: SocketAddr,
    ) -> SocketAddr {
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        #[allow(deprecated, reason = "a test on loopback needs no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key.into());
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let handshake = acceptor.accept(stream);
                tokio::spawn(async move {
                    let mut outer = handshake.await?;
                    let mut inner = tokio::net::TcpStream::connect(server).await?;
                    tokio::io::copy_bidirectional(&mut outer, &mut inner).await
                });
            }
        });
        address
    }

    /// A player that trusts only the certificate in `root`.
    struct Player(Child);

    impl Player {
        fn start(root: &Path, proxy: SocketAddr, command: &str) -> Self {
            let line = format!("{command} --json --listen 127.0.0.1:0 --rooms wss://{proxy}");
            let mut command = Command::new(env!("CARGO_BIN_EXE_quickmarch"));
            command.args(line.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::piped());
            Self(command.env("SSL_CERT_FILE", root).env_remove("SSL_CERT_DIR").spawn().unwrap())
        }

        fn await_room(&mut self) {
            let mut lines = BufReader::new(self.0.stderr.as_mut().unwrap()).lines();
            assert!(lines.any(|line| line.unwrap().starts_with("room code ")));
        }

        fn report(mut self) -> Value {
            serde_json::from_reader(self.0.stdout.as_mut().unwrap()).unwrap()
        }
    }

    impl Drop for Player {
        fn drop(&mut self) {
            _ = self.0.kill();
            _ = self.0.wait();
        }
    }

    #[test]
    fn wss_works_with_a_trusted_certificate_and_with_no_other() {
        let (runtime, (_server, address)) = (tokio::runtime::Runtime::new().unwrap(), serve(""));
        let (trusted, untrusted) = (certificate(), certificate());
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}.pem", address.port()));
        std::fs::write(&root, trusted.cert.pem()).unwrap();
        let [honest, impostor] = [trusted, untrusted].map(|it| proxy(&runtime, &it, address));

        let mut host = Player::start(&root, honest, "host --room tls --seconds 1");
        host.await_room();
        let refused = Player::start(&root, impostor, "join tls").report();
        assert!(refused["error"].as_str().unwrap().contains("certificate"), "{refused}");
        let guest = Player::start(&root, honest, "join tls").report();
        assert_eq!(guest["agreed"], true, "{guest}");
        assert_eq!(guest["peers"][0]["checksum"], host.report()["peers"][0]["checksum"]);
        std::fs::remove_file(root).unwrap();
    }
}

/// A bare client of the signalling protocol.
pub struct Client {
    pub socket: WebSocket<TcpStream>,
    pub id: Value,
}

#[derive(Debug, PartialEq)]
enum Refusal {
    Status(u16),
    HungUp,
}

impl Client {
    fn try_enter(server: SocketAddr, room: &str) -> Result<Self, Refusal> {
        let entered = tungstenite::client(format!("ws://{server}/{room}"), connect(server));
        let (socket, _) = entered.map_err(|error| match error {
            HandshakeError::Failure(tungstenite::Error::Http(response)) => {
                Refusal::Status(response.status().as_u16())
            }
            HandshakeError::Failure(_) => Refusal::HungUp,
            HandshakeError::Interrupted(_) => panic!("the server does not answer"),
        })?;
        let mut client = Self { socket, id: Value::Null };
        client.id = client.event()["IdAssigned"].take();
        assert!(client.id.is_string());
        Ok(client)
    }

    pub fn enter(server: SocketAddr, room: &str) -> Self {
        Self::try_enter(server, room).unwrap()
    }

    fn pair(server: SocketAddr, room: &str) -> [Self; 2] {
        let [mut first, second] = [(); 2].map(|()| Self::enter(server, room));
        assert_eq!(first.event(), json!({ "NewPeer": second.id }));
        [first, second]
    }

    pub fn event(&mut self) -> Value {
        serde_json::from_str(self.socket.read().unwrap().to_text().unwrap()).unwrap()
    }

    pub fn signal(&mut self, to: &Value, data: impl Into<Value>) {
        let request = json!({ "Signal": { "receiver": to, "data": data.into() } });
        self.socket.send(Message::text(request.to_string())).unwrap();
    }
}

pub fn connect(server: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(server).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

mod server {
    use super::*;

    #[test]
    fn signals_pass_only_within_a_room() {
        let (_server, address) = serve("");
        let ([mut ann, mut bob], mut stranger) =
            (Client::pair(address, "a"), Client::enter(address, "b"));
        stranger.signal(&ann.id, "psst");
        // Its own echo shows that the server has dealt with the signal before it.
        stranger.signal(&stranger.id.clone(), "echo");
        assert_eq!(stranger.event()["Signal"]["data"], "echo");

        bob.socket.send(Message::text("not a request")).unwrap();
        bob.signal(&ann.id, json!({ "Offer": "sdp" }));
        let offer = json!({ "Signal": { "sender": bob.id, "data": { "Offer": "sdp" } } });
        assert_eq!(ann.event(), offer);
        bob.socket.close(None).unwrap();
        assert_eq!(ann.event(), json!({ "PeerLeft": bob.id }));
    }

    #[test]
    fn a_busy_port_or_a_bad_limit_gets_one_line() {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let (tcp, udp) = (tcp.local_addr().unwrap(), udp.local_addr().unwrap());
        for (flags, hint) in [
            (format!("{tcp}"), format!("cannot listen on {tcp}")),
            (format!("{udp}"), format!("cannot listen on {udp}")),
            (format!("127.0.0.1:0 --other-port {}", udp.port()), format!("cannot listen on {udp}")),
            ("127.0.0.1:0 --max-rooms 0".into(), "--max-rooms".into()),
        ] {
            let outcome = run(&format!("serve --listen {flags}"));
            assert_eq!(outcome.stderr.lines().count(), 1, "{}", outcome.stderr);
            assert_fails(outcome, 2, &hint);
        }
    }

    #[test]
    fn dropping_an_embedded_server_closes_its_connections() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let server = Server::bind("127.0.0.1:0", Settings::default()).unwrap();
        let (address, task) = (server.local_address(), runtime.spawn(server.run()));
        let mut client = Client::enter(address, "a");
        task.abort();
        let error = client.socket.read().unwrap_err();
        assert!(!matches!(error, tungstenite::Error::Io(e) if e.kind() == ErrorKind::WouldBlock));
    }
}

mod limits {
    use super::*;

    #[test]
    fn rooms_and_their_peers_are_counted_until_they_leave() {
        let (_server, address) = serve("--max-rooms 2 --max-peers-per-room 2");
        let ([mut ann, bob], other) = (Client::pair(address, "a"), Client::enter(address, "b"));
        for room in ["a", "c"] {
            assert_eq!(Client::try_enter(address, room).err(), Some(Refusal::Status(503)));
        }
        drop(bob);
        assert!(ann.event()["PeerLeft"].is_string());
        Client::enter(address, "a");
        drop(other);
        eventually(|| Client::try_enter(address, "c").ok());
    }

    #[test]
    fn connections_are_counted_from_before_their_handshake_until_they_close() {
        for limit in ["--max-connections", "--max-connections-per-ip"] {
            let (_server, address) = serve(&format!("{limit} 2 --handshake-timeout 600"));
            let (member, _mute) = (Client::enter(address, "a"), connect(address));
            assert_eq!(Client::try_enter(address, "b").err(), Some(Refusal::HungUp));
            drop(member);
            eventually(|| Client::try_enter(address, "b").ok());
        }
    }

    #[test]
    fn a_long_message_ends_the_connection_however_it_is_framed() {
        let (_server, address) = serve("--max-message-bytes 1000 --idle-timeout 600");
        let whole = |client: &mut Client| client.signal(&Value::Null, "x".repeat(1000));
        let in_parts = |client: &mut Client| {
            for kind in [Data::Text, Data::Continue] {
                let part = Frame::message("x".repeat(600), OpCode::Data(kind), false);
                client.socket.send(Message::Frame(part)).unwrap();
            }
        };
        // The header of a masked text frame of a megabyte, which is refused unseen.
        let only_announced = |client: &mut Client| {
            let header = [0x81, 0xff, 0, 0, 0, 0, 0, 0x10, 0, 0, 1, 2, 3, 4];
            client.socket.get_mut().write_all(&header).unwrap();
        };
        let ways: [fn(&mut Client); 3] = [whole, in_parts, only_announced];
        for (room, send_too_much) in ways.into_iter().enumerate() {
            let [mut ann, mut bob] = Client::pair(address, &room.to_string());
            bob.signal(&ann.id, "x".repeat(900));
            assert_eq!(ann.event()["Signal"]["data"], "x".repeat(900));
            send_too_much(&mut bob);
            assert_eq!(ann.event(), json!({ "PeerLeft": bob.id }));
        }
    }

    #[test]
    fn a_fast_talker_is_slowed_down_and_loses_nothing() {
        let (_server, address) = serve("--message-rate 100");
        let ([mut ann, mut bob], began) = (Client::pair(address, "a"), Instant::now());
        (0..160).for_each(|number| bob.signal(&ann.id, number));
        (0..160).for_each(|number| assert_eq!(ann.event()["Signal"]["data"], number));
        assert!(began.elapsed() > Duration::from_millis(500));
    }

    #[test]
    fn silence_ends_a_connection_before_its_handshake_and_after() {
        let (_server, address) = serve("--handshake-timeout 0.2");
        assert_eq!(connect(address).read(&mut [0]).unwrap(), 0);

        let (_server, address) = serve("--idle-timeout 0.2");
        let Message::Close(Some(frame)) = Client::enter(address, "a").socket.read().unwrap() else {
            panic!("it gave no reason");
        };
        assert_eq!(frame.reason, "silent for too long");
    }

    #[test]
    fn a_peer_that_does_not_read_is_put_out() {
        let (_server, address) = serve("--message-rate 100000 --idle-timeout 600");
        let [mut ann, deaf] = Client::pair(address, "a");
        // More than the kernel buffers on the way.
        (0..1000).for_each(|_| ann.signal(&deaf.id, "x".repeat(16_000)));
        assert_eq!(ann.event(), json!({ "PeerLeft": deaf.id }));
    }
}

mod stun {
    use super::*;

    struct Asker(UdpSocket);

    impl Asker {
        fn new() -> Self {
            let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
            socket.set_read_timeout(Some(PATIENCE)).unwrap();
            Self(socket)
        }

        fn send(&self, to: SocketAddr, change: Option<ChangeRequestFlags>) {
            let blank =
                stun_rs::StunMessageBuilder::new(stun_rs::methods::BINDING, MessageClass::Request);
            let change = change.map(|flag| ChangeRequest::new(Some(flag.into())));
            let request = change.into_iter().fold(blank, |it, flag| it.with_attribute(flag));
            let (encoder, mut bytes) = (stun_rs::MessageEncoderBuilder::default(), [0; 64]);
            let length = encoder.build().encode(&mut bytes, &request.build()).unwrap();
            self.0.send_to(&bytes[..length], to).unwrap();
        }

        fn receive(&self) -> Option<(StunMessage, SocketAddr)> {
            let (decoder, mut bytes) = (stun_rs::MessageDecoderBuilder::default(), [0; 256]);
            let (length, from) = self.0.recv_from(&mut bytes).ok()?;
            Some((decoder.build().decode(&bytes[..length]).unwrap().0, from))
        }

        /// Where the reply came from, and its OTHER-ADDRESS.
        fn ask(&self, to: SocketAddr, change: Option<ChangeRequestFlags>) -> [SocketAddr; 2] {
            self.send(to, change);
            let (reply, from) = self.receive().unwrap();
            let mapped = reply.get::<XorMappedAddress>().unwrap().as_xor_mapped_address().unwrap();
            assert_eq!(*mapped.socket_address(), self.0.local_addr().unwrap());
            let origin = reply.get::<ResponseOrigin>().unwrap().as_response_origin().unwrap();
            assert_eq!(origin.socket_address().port(), from.port());
            let other = reply.get::<OtherAddress>().unwrap().as_other_address().unwrap();
            [from, *other.socket_address()]
        }
    }

    #[test]
    fn either_port_answers_and_can_have_the_other_answer() {
        let ((_server, first), asker) = (serve(""), Asker::new());
        for junk in [&[][..], &[0; 19], &[0xff; 1400]] {
            asker.0.send_to(junk, first).unwrap();
        }
        let [from, second] = asker.ask(first, None);
        assert!(from == first && second.ip() == first.ip() && second != first);
        assert_eq!(asker.ask(second, None), [second, first]);
        assert_eq!(asker.ask(first, Some(ChangeRequestFlags::ChangePort)), [second, second]);
        assert_eq!(asker.ask(second, Some(ChangeRequestFlags::ChangePort)), [first, first]);
    }

    #[test]
    fn a_change_of_address_is_refused_rather_than_faked() {
        let ((_server, address), asker) = (serve(""), Asker::new());
        asker.send(address, Some(ChangeRequestFlags::ChangeIp));
        let (reply, _) = asker.receive().unwrap();
        let error = reply.get::<ErrorCode>().unwrap().as_error_code().unwrap();
        assert_eq!(error.error_code().error_code(), 420);
    }

    #[test]
    fn a_server_behind_a_nat_gives_its_public_address() {
        let (_server, address) = serve("--public-ip 192.0.2.1");
        assert_eq!(Asker::new().ask(address, None)[1].ip().to_string(), "192.0.2.1");
    }

    #[test]
    fn replies_are_limited_in_all_and_for_each_source() {
        for limit in ["--stun-rate", "--stun-rate-per-ip"] {
            let ((_server, address), asker) = (serve(&format!("{limit} 1")), Asker::new());
            (0..100).for_each(|_| asker.send(address, None));
            asker.receive().unwrap();
            asker.0.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
            assert!(std::iter::from_fn(|| asker.receive()).count() < 10, "{limit}");
        }
    }
}
