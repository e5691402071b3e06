//! The UDP, tokio and offline drivers.

use std::net::UdpSocket;
use std::thread;
use std::time::Duration;

use quickmarch::{
    Config, Event, Finished, Game, JoinError, LobbyChange, Occupant, PeerId, SeatId, Session,
    SessionError, Tick,
};

/// Finishes when both seats have spoken.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Chat(Vec<(SeatId, String)>);

impl Game for Chat {
    type Command = String;

    fn step(&mut self, tick: &Tick<String>) {
        self.0.extend(tick.commands().map(|(seat, line)| (seat, line.clone())));
        if self.0.len() == 2 {
            tick.finish();
        }
    }
}

const SILENCE: Duration = Duration::from_millis(1500);

fn config() -> Config {
    Config::new("chat", "1").silence_timeout(SILENCE)
}

fn port_of(session: &Session<String>) -> u16 {
    session.local_address().unwrap().as_udp().unwrap().port()
}

fn frame(session: &mut Session<String>, game: &mut Chat) -> Option<Finished> {
    session.advance(game).unwrap();
    session.events().find_map(|event| match event {
        Event::Finished(end) => Some(end),
        Event::Aborted { .. } | Event::Ended(_) => panic!("{event:?}"),
        _ => None,
    })
}

fn play(mut session: Session<String>, loading: Duration) -> Finished {
    session.wait_for_match().unwrap();
    thread::sleep(loading);
    let mut game = Chat::default();
    session.loaded(&game).unwrap();
    session.submit("hello ".repeat(500)).unwrap();
    loop {
        session.wait(Duration::from_secs(1));
        if let Some(end) = frame(&mut session, &mut game) {
            session.close();
            return end;
        }
    }
}

fn play_pair(host: Session<String>, guest: Session<String>, loading: Duration) {
    let host = thread::spawn(|| play(host, Duration::ZERO));
    let guest = play(guest, loading);
    assert!(guest.agreed);
    assert_eq!(guest, host.join().unwrap());
}

#[test]
fn a_match_plays_over_ipv4_over_ipv6_and_by_name() {
    let has_ipv6 = UdpSocket::bind("[::1]:0").is_ok();
    for (listen, name) in [
        ("127.0.0.1:0", "127.0.0.1"),
        ("localhost:0", "localhost"),
        ("[::1]:0", "[::1]"),
        ("[::1]:0", "localhost"),
    ] {
        if has_ipv6 || listen != "[::1]:0" {
            let host = quickmarch::host(listen, config()).unwrap();
            let guest = quickmarch::join(&format!("{name}:{}", port_of(&host)), config()).unwrap();
            play_pair(host, guest, Duration::ZERO);
        }
    }
}

#[test]
fn a_match_plays_with_no_background_thread() {
    let polled = || config().background_thread(false).silence_timeout(Duration::from_secs(10));
    let host = quickmarch::host("127.0.0.1:0", polled()).unwrap();
    let guest = quickmarch::join(&format!("127.0.0.1:{}", port_of(&host)), polled()).unwrap();
    play_pair(host, guest, Duration::ZERO);
}

#[test]
fn links_stay_alive_while_the_game_thread_is_loading() {
    let host = quickmarch::host("127.0.0.1:0", config()).unwrap();
    let guest = quickmarch::join(&format!("127.0.0.1:{}", port_of(&host)), config()).unwrap();
    play_pair(host, guest, SILENCE * 2);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_tokio_driver_plays_async_and_keeps_a_busy_game_alive() {
    let mut host = quickmarch::tokio::host("127.0.0.1:0", config()).await.unwrap();
    let guest =
        quickmarch::tokio::join(&format!("127.0.0.1:{}", port_of(&host)), config()).await.unwrap();
    let guest = thread::spawn(|| play(guest, SILENCE * 2));
    let host = tokio::spawn(async move {
        host.set_ready(true).unwrap();
        while !host.events().any(|event| matches!(event, Event::Loading(_))) {
            host.attention().await;
        }
        let mut game = Chat::default();
        host.loaded(&game).unwrap();
        host.submit("hi".into()).unwrap();
        loop {
            host.attention().await;
            if let Some(end) = frame(&mut host, &mut game) {
                host.closed().await;
                return end;
            }
        }
    });
    let end = host.await.unwrap();
    assert!(end.agreed && end == guest.join().unwrap());
}

#[test]
fn an_offline_session_plays_against_an_ai_through_the_same_calls() {
    let mut session = quickmarch::offline(config()).unwrap();
    session.change_lobby(LobbyChange::Seat(SeatId(1), Occupant::Ai(PeerId(0)))).unwrap();
    session.wait_for_match().unwrap();
    let mut game = Chat::default();
    session.loaded(&game).unwrap();
    session.submit("human".into()).unwrap();
    session.submit_for(SeatId(1), "ai".into()).unwrap();
    while frame(&mut session, &mut game).is_none() {
        session.wait(Duration::from_secs(1));
    }
    game.0.sort();
    assert_eq!(game.0, [(SeatId(0), "human".into()), (SeatId(1), "ai".into())]);
}

#[test]
fn another_protocol_version_is_refused_in_words_that_every_version_can_read() {
    let (future, mut datagram) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [0; 1500]);
    future.set_read_timeout(Some(Duration::from_secs(10))).unwrap();

    let host = quickmarch::host::<String>("127.0.0.1:0", config()).unwrap();
    future.send_to(b"\x10QMAR\x09\x00noncense", ("127.0.0.1", port_of(&host))).unwrap();
    let length = future.recv(&mut datagram).unwrap();
    assert_eq!(&datagram[..length], b"\x11QMAR\x02\x00noncense");

    let mut guest =
        quickmarch::join::<String>(&future.local_addr().unwrap().to_string(), config()).unwrap();
    let (_, from) = future.recv_from(&mut datagram).unwrap();
    future.send_to(&[b"\x11QMAR\x09\x00", &datagram[7..15]].concat(), from).unwrap();
    let refusal = guest.wait_for_match().unwrap_err();
    assert!(matches!(refusal, SessionError::Join(JoinError::ProtocolVersion { host: 9, ours: 2 })));
}

#[test]
fn a_host_that_closes_an_idle_lobby_frees_its_port_and_its_transport() {
    let mut listen = "127.0.0.1:0".to_owned();
    for _ in 0..3 {
        let session = quickmarch::host::<String>(&listen, Config::new("chat", "1")).unwrap();
        listen = session.local_address().unwrap().to_string();
        session.wait(Duration::from_millis(50));
        let _outlives_it = session.submitter();
        session.close();
    }

    /// The channel closes when the background thread has let go of it.
    struct Silent(#[expect(dead_code)] std::sync::mpsc::Sender<()>);
    impl quickmarch::transport::Transport for Silent {
        type Address = u128;

        fn send(&mut self, _: u128, _: &[u8]) {}

        fn receive(&mut self) -> Option<(u128, impl AsRef<[u8]>)> {
            None::<(u128, [u8; 0])>
        }

        fn wake_on_arrival(&mut self, _: std::task::Waker) -> bool {
            true
        }
    }
    let (held, released) = std::sync::mpsc::channel();
    let session =
        quickmarch::transport::host::<String>(Silent(held), Config::new("chat", "1")).unwrap();
    thread::sleep(Duration::from_millis(50));
    session.close();
    let outcome = released.recv_timeout(Duration::from_secs(30));
    assert_eq!(outcome, Err(std::sync::mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn offline_an_open_seat_is_not_waited_for_and_a_state_that_cannot_be_read_back_is_refused() {
    #[derive(serde::Serialize, serde::Deserialize)]
    #[serde(untagged)]
    enum Shapeless {
        Number(u8),
    }
    impl Game for Shapeless {
        type Command = ();

        fn step(&mut self, _: &Tick<()>) {}
    }
    let mut session = quickmarch::offline(Config::new("shapeless", "1")).unwrap();
    assert_eq!(session.wait_for_match().unwrap().played_seats().count(), 1);
    let error = session.loaded(&Shapeless::Number(1)).unwrap_err();
    assert!(error.to_string().contains("`untagged`"), "{error}");
}
