//! The list of public rooms, and quick match.

use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use quickmarch::listing::{self, Browser, ListError, MAX_ROOMS, QuickMatch, Room};
use quickmarch::{
    Config, JoinError, LobbyChange, Occupant, OpenError, Payload, Phase, SeatId, Session,
    SessionError,
};
use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use crate::process::run;
use crate::rooms::{
    Client, PATIENCE, assert_agree, assert_fails, connect, eventually, host, player, serve,
    serve_at,
};

const LOOPBACK: &str = "127.0.0.1:0";

fn config(server: SocketAddr) -> Config {
    Config::new("archers", "1").room_server(format!("ws://{server}"))
}

fn public(server: SocketAddr) -> Config {
    config(server).public(Payload::default())
}

/// Returns once the server has let the host into its room.
fn open(config: Config) -> Session<u8> {
    let session = quickmarch::host(LOOPBACK, config).unwrap();
    eventually(|| session.events().find(|it| matches!(it, quickmarch::Event::Network(_))));
    session
}

fn join(code: &impl ToString, config: Config) -> Session<u8> {
    let session = quickmarch::join_from(&code.to_string(), LOOPBACK, config).unwrap();
    eventually(|| session.lobby());
    session
}

/// Waits until the list has exactly these hosts, each with so many players.
#[track_caller]
fn await_list(server: SocketAddr, expected: &[(&str, usize)]) -> Vec<Room> {
    let is_expected = |rooms: &Vec<Room>| {
        rooms
            .iter()
            .map(|room| (room.host_name.as_str(), room.players))
            .eq(expected.iter().copied())
    };
    eventually(|| listing::rooms(&config(server)).ok().filter(is_expected))
}

fn list_socket(server: SocketAddr) -> WebSocket<TcpStream> {
    tungstenite::client(format!("ws://{server}/list/1"), connect(server)).unwrap().0
}

/// A listing as a real host sends it, for a bare client to alter.
fn sample_listing() -> Value {
    let mock = TcpListener::bind(LOOPBACK).unwrap();
    let _host = quickmarch::host::<u8>(LOOPBACK, public(mock.local_addr().unwrap())).unwrap();
    #[allow(clippy::result_large_err, reason = "tungstenite sets the type")]
    let offer_list = |_: &_, mut response: tungstenite::http::Response<()>| {
        response.headers_mut().insert("quickmarch-list", 1.into());
        Ok(response)
    };
    let mut socket = tungstenite::accept_hdr(mock.accept().unwrap().0, offer_list).unwrap();
    let mut claim: Value = serde_json::from_str(socket.read().unwrap().to_text().unwrap()).unwrap();
    claim["Host"]["listing"].take()
}

/// Enters a room as a bare client, and returns once the server has dealt with its claim.
fn claim(server: SocketAddr, room: &str, listing: &Value) -> Client {
    let mut client = Client::enter(server, room);
    let claim = json!({ "Host": { "token": client.id, "listing": listing } });
    client.socket.send(Message::text(claim.to_string())).unwrap();
    client.signal(&client.id.clone(), "echo");
    while client.event()["Signal"]["data"] != "echo" {}
    client
}

fn with(listing: &Value, field: &str, value: impl Into<Value>) -> Value {
    let mut listing = listing.clone();
    listing[field] = value.into();
    listing
}

mod list {
    use super::*;

    #[test]
    fn it_has_the_public_rooms_of_this_game_and_version() {
        let (_server, address) = serve("");
        let other = |game, version| {
            let config = Config::new(game, version).room_server(format!("ws://{address}"));
            let session = open(config.clone().public(Payload::default()));
            eventually(|| listing::rooms(&config).unwrap().pop());
            session
        };
        let _others = [open(config(address)), other("archers", "2"), other("knights", "1")];
        let mut browser = Browser::new(&config(address)).unwrap();
        assert_eq!(eventually(|| Some(browser.rooms()?.unwrap().len())), 0);

        let details = Payload::new(&"Black Forest").unwrap();
        let host = open(config(address).public(details.clone()).seats(3).password("secret"));
        let room = eventually(|| browser.rooms()?.unwrap().first().cloned());
        assert_eq!((Some(room.code), room.host_key), (host.room_code(), host.public_key()));
        assert_eq!(
            (room.players, room.seats, room.has_password, room.details),
            (1, 3, true, details)
        );
    }

    #[test]
    fn it_follows_the_seats_the_match_and_the_host() {
        let (_server, address) = serve("");
        let ann = open(public(address).player_name("Ann").seats(4));
        ann.change_lobby(LobbyChange::Seat(SeatId(3), Occupant::Closed)).unwrap();
        let room = await_list(address, &[("Ann", 1)]).remove(0);
        // His own password is not the room's, even once he hosts it.
        let bob = join(&room.code, room.pin(config(address).player_name("Bob").password("unused")));
        await_list(address, &[("Ann", 2)]);
        let eve = join(&room.code, config(address));
        await_list(address, &[]);
        eve.close();
        await_list(address, &[("Ann", 2)]);

        ann.change_lobby(LobbyChange::Seat(SeatId(3), Occupant::Open)).unwrap();
        let joe = join(&room.code, config(address));
        await_list(address, &[("Ann", 3)]);
        // A guest that is left alone does not become the host, so Bob must know of Joe.
        eventually(|| (bob.stats().links.len() == 2).then_some(()));

        [&bob, &joe].into_iter().for_each(|guest| guest.set_ready(true).unwrap());
        eventually(|| ann.start().ok());
        await_list(address, &[]);
        // That calls off the match, which was still loading.
        ann.close();
        let heir = await_list(address, &[("Bob", 2)]).remove(0);
        assert_eq!(
            (heir.code, heir.host_key, heir.has_password),
            (room.code, bob.public_key(), false)
        );
        drop(bob);
        await_list(address, &[]);
    }

    #[test]
    fn a_room_is_listed_again_when_the_server_comes_back() {
        let (server, address) = serve("");
        let _host = open(public(address));
        let before = await_list(address, &[("Player", 1)]);
        drop(server);
        assert!(matches!(listing::rooms(&config(address)), Err(ListError::Unreachable { .. })));
        let _server = serve_at(&address.to_string(), "--other-port 0");
        assert_eq!(await_list(address, &[("Player", 1)]), before);
    }

    #[test]
    fn a_stranger_can_neither_list_nor_alter_nor_withdraw_a_room() {
        let ((_server, address), listing) = (serve(""), sample_listing());
        let hosts = [open(config(address)), open(public(address).player_name("Ann"))];
        let before = await_list(address, &[("Ann", 1)]);
        for code in hosts.iter().map(|host| host.room_code().unwrap().to_string()) {
            let _strangers = [
                claim(address, &code, &listing),
                claim(address, &code, &Value::Null),
                claim(address, &format!("{code}-"), &listing),
            ];
            assert_eq!(listing::rooms(&config(address)).unwrap(), before);
        }
    }

    #[test]
    fn one_who_comes_by_the_list_cannot_make_a_new_host_give_up_its_code() {
        let (_server, address) = serve("");
        let _host = open(public(address).seats(3));
        let room = await_list(address, &[("Player", 1)]).remove(0);
        let mut stranger = Client::enter(address, &room.code.to_string());
        let offer = stranger.event()["Signal"].take();
        stranger.signal(&offer["sender"], offer["data"].clone());
        let _guest = join(&room.code, config(address));
        await_list(address, &[("Player", 2)]);
    }

    #[test]
    fn a_guest_with_a_public_config_does_not_list_the_private_room_that_it_inherits() {
        let (_server, address) = serve("");
        let host = open(config(address).seats(4));
        let code = host.room_code().unwrap();
        let guests = [(); 2].map(|()| join(&code, public(address)));
        eventually(|| guests.iter().all(|guest| guest.stats().links.len() == 2).then_some(()));
        host.close();
        // The heir claims the room before it greets anybody there.
        let _guest = join(&code, config(address));
        assert_eq!(listing::rooms(&config(address)).unwrap(), []);
    }

    #[test]
    fn a_joiner_insists_on_the_listed_key() {
        let (_server, address) = serve("");
        let first = open(public(address));
        let room = await_list(address, &[("Player", 1)]).remove(0);
        first.close();
        await_list(address, &[]);
        let _second = open(config(address).room_code(room.code.clone()));
        let code = room.code.to_string();
        let mut guest =
            quickmarch::join_from::<u8>(&code, LOOPBACK, room.pin(config(address))).unwrap();
        assert!(matches!(guest.wait_for_match(), Err(SessionError::Join(JoinError::HostKey))));
    }

    #[test]
    fn text_is_cut_and_printable_and_nonsense_is_not_listed() {
        let ((_server, address), listing) = (serve(""), sample_listing());
        let _hosts = [
            claim(address, "A", &with(&listing, "host", format!("a\x1b[2J\n{}", "x".repeat(999)))),
            claim(address, "B", &with(&listing, "seats", 129)),
            claim(address, "C", &with(&listing, "details", "00".repeat(129))),
            claim(address, "D", &with(&listing, "key", "none")),
        ];
        await_list(address, &[(&format!("a [2J {}", "x".repeat(122)), 1)]);
    }

    #[test]
    fn a_long_list_is_cut_to_its_oldest_rooms() {
        let ((_server, address), listing) =
            (serve("--max-connections-per-ip 200"), sample_listing());
        let codes: Vec<_> = (0..=MAX_ROOMS).map(|number| number.to_string()).collect();
        let _hosts: Vec<_> = codes.iter().map(|code| claim(address, code, &listing)).collect();
        let rooms = listing::rooms(&config(address)).unwrap();
        let listed: Vec<_> = rooms.iter().map(|room| room.code.to_string()).collect();
        assert_eq!(listed, codes[..MAX_ROOMS]);
    }

    #[test]
    fn its_readers_are_held_to_the_servers_limits() {
        let (_server, address) = serve("--max-connections 1 --message-rate 50");
        let (mut socket, began) = (list_socket(address), Instant::now());
        assert!(matches!(listing::rooms(&config(address)), Err(ListError::Unreachable { .. })));
        let request = json!({ "List": sample_listing()["game"] }).to_string();
        for _ in 0..16 {
            socket.send(Message::text(&request)).unwrap();
            assert_eq!(socket.read().unwrap(), Message::text(r#"{"Rooms":[]}"#));
        }
        assert!(began.elapsed() > Duration::from_millis(400));
        socket.send(Message::text("junk")).unwrap();
        let Message::Close(Some(frame)) = socket.read().unwrap() else {
            panic!("it gave no reason")
        };
        assert!(frame.reason.contains("malformed"));
    }

    #[test]
    fn a_config_that_cannot_work_is_refused_at_once() {
        let listener = TcpListener::bind(LOOPBACK).unwrap();
        let config = config(listener.local_addr().unwrap());
        let serverless = Config::new("archers", "1").public(Payload::default());
        assert!(matches!(
            listing::rooms(&serverless),
            Err(ListError::Open(OpenError::NoRoomServer))
        ));
        assert!(matches!(
            quickmarch::host::<u8>(LOOPBACK, serverless),
            Err(OpenError::NoRoomServer)
        ));

        let wordy = config.clone().public(Payload::new(&"x".repeat(128)).unwrap());
        let error = quickmarch::host::<u8>(LOOPBACK, wordy.clone()).unwrap_err();
        assert!(error.to_string().contains("details must be from 0 to 128"), "{error}");
        for (config, hint) in [
            (wordy, "details"),
            (config.clone().password("secret"), "password"),
            (config.clone().spectate(true), "spectator"),
            (config.seats(1), "two seats"),
        ] {
            let error = QuickMatch::<u8>::new(LOOPBACK, config).unwrap_err();
            assert!(error.to_string().contains(hint), "{error}");
        }
    }
}

mod quick_match {
    use super::*;

    fn search(config: Config) -> QuickMatch<u8> {
        QuickMatch::new(LOOPBACK, config).unwrap()
    }

    /// All ask at one moment. Returns the players in each match, and when the last began to load.
    fn crowd(clients: usize, seats: usize) -> (Vec<usize>, Duration) {
        let (_server, address) = serve("");
        let (barrier, began) = (Barrier::new(clients), Instant::now());
        let play = || {
            barrier.wait();
            let session = search(config(address).seats(seats)).wait(PATIENCE).unwrap();
            session.set_ready(true).unwrap();
            let seed = eventually(|| {
                session.events().find_map(|event| match event {
                    quickmarch::Event::Loading(setup) => Some(setup.seed()),
                    _ => None,
                })
            });
            (seed, session)
        };
        let players: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..clients).map(|_| scope.spawn(play)).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        let mut matches = HashMap::new();
        players.iter().for_each(|(seed, _)| *matches.entry(seed).or_insert(0) += 1);
        (matches.into_values().collect(), began.elapsed())
    }

    #[test]
    fn twenty_clients_that_ask_at_the_same_moment_end_up_in_ten_matches() {
        let (matches, time) = crowd(20, 2);
        assert_eq!(matches, [2; 10]);
        assert!(time < Duration::from_secs(10), "{time:?}");
    }

    #[test]
    fn twelve_clients_fill_three_matches_of_four() {
        assert_eq!(crowd(12, 4).0, [4; 3]);
    }

    #[test]
    fn rooms_that_are_locked_full_or_silent_are_passed_over() {
        let ((_server, address), listing) = (serve(""), sample_listing());
        let _locked = open(public(address).player_name("Locked").password("secret"));
        await_list(address, &[("Locked", 1)]);
        // This one is listed with a seat that it does not have.
        let full_code = "FULL".parse().unwrap();
        let mut lister = Client::enter(address, "FULL");
        let full = open(config(address).room_code(full_code).seats(1));
        let stale = with(&listing, "key", full.public_key().to_string());
        let stale = json!({ "Host": { "token": "t", "listing": stale } });
        lister.socket.send(Message::text(stale.to_string())).unwrap();
        await_list(address, &[("Locked", 1), ("Player", 1)]);
        let _silent = claim(address, "SILENT", &listing);
        let good = open(public(address).player_name("Good"));
        await_list(address, &[("Locked", 1), ("Player", 1), ("Player", 1), ("Good", 1)]);

        let hasty = config(address).connect_timeout(Duration::from_secs(2));
        assert_eq!(search(hasty).wait(PATIENCE).unwrap().room_code(), good.room_code());
    }

    #[test]
    fn two_who_host_alone_still_meet() {
        let ((_server, address), listing) = (serve(""), sample_listing());
        let mut ann = search(config(address));
        eventually(|| (ann.poll().is_none() && ann.is_hosting()).then_some(()));
        assert_eq!(await_list(address, &[("Player", 1)])[0].code, *ann.own_room_code());

        // A third is given Ann's seat, and gives up only once Bob has a room of his own.
        let mut third = list_socket(address);
        let request = json!({ "Match": {
            "game": listing["game"], "content": listing["content"], "seats": 2, "details": "",
            "code": "THIRD", "skip": [], "host_only": false,
        }});
        third.send(Message::text(request.to_string())).unwrap();
        assert!(third.read().unwrap().to_text().unwrap().starts_with(r#"{"Join""#));
        let mut bob = search(config(address));
        eventually(|| (bob.poll().is_none() && bob.is_hosting()).then_some(()));
        await_list(address, &[("Player", 1), ("Player", 1)]);
        drop(third);

        let mut sessions = Vec::new();
        eventually(|| {
            sessions.extend([ann.poll(), bob.poll()].into_iter().flatten().map(Result::unwrap));
            (sessions.len() == 2).then_some(())
        });
        assert_eq!(sessions[0].room_code(), sessions[1].room_code());
        await_list(address, &[]);
    }

    #[test]
    fn one_who_finds_nobody_keeps_a_listed_lobby() {
        let (_server, address) = serve("");
        let session = search(config(address)).wait(Duration::ZERO).unwrap();
        assert_eq!(session.phase(), Phase::Lobby);
        assert_eq!(await_list(address, &[("Player", 1)])[0].host_key, session.public_key());
    }
}

mod command_line {
    use tracing::{Level, Metadata, span};

    use super::*;

    fn rooms(server: SocketAddr) -> crate::process::Outcome {
        run(&format!("rooms --json --rooms ws://{server}"))
    }

    #[test]
    fn a_public_host_is_listed_and_joined_by_its_key() {
        let (_server, address) = serve("");
        assert_eq!(rooms(address).json(), json!({ "rooms": [] }));
        let _private = host(address, "");
        let (public, code) = host(address, "--public --seconds 1 --name <b>Ann");
        let listed = eventually(|| {
            rooms(address).json()["rooms"].as_array().filter(|it| !it.is_empty()).cloned()
        });
        let key = listed[0]["host_key"].as_str().unwrap();
        let expected = json!({
            "code": code, "host": "<b>Ann", "host_key": key,
            "players": 1, "seats": 2, "password": false, "details": [],
        });
        assert_eq!(listed, [expected]);
        let text = run(&format!("rooms --rooms ws://{address}")).stdout;
        assert_eq!(text, format!("{code}  1 of 2 players, hosted by <b>Ann\n"));

        let wrong_key = player(address, &format!("join {code} --host-key {}", "0".repeat(64)));
        assert_fails(wrong_key.finish(), 1, "key");
        assert_agree([public, player(address, &format!("join {code} --host-key {key}"))]);
    }

    #[test]
    fn two_quick_matches_play_each_other() {
        let (_server, address) = serve("");
        assert_agree([(); 2].map(|()| player(address, "quick-match --seconds 1")));
    }

    #[test]
    fn a_missing_or_unreachable_server_is_named() {
        for command in ["rooms", "quick-match", "host --public"] {
            assert_fails(run(command), 2, "--rooms");
        }
        assert_fails(run("rooms --rooms example"), 2, "ws://");
        // A port that is ours, and on which nothing listens.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(LOOPBACK.parse().unwrap()).unwrap();
        let address = socket.local_addr().unwrap();
        for outcome in [rooms(address), player(address, "quick-match").finish()] {
            assert_eq!(outcome.json()["cause"], "unreachable");
            assert_fails(outcome, 1, "cannot reach the room server");
        }
    }

    /// Counts the requests that a stock server logs as errors.
    struct BadRequests(Arc<AtomicUsize>);

    impl tracing::Subscriber for BadRequests {
        fn enabled(&self, metadata: &Metadata) -> bool {
            metadata.is_event() && *metadata.level() == Level::ERROR
        }

        fn event(&self, event: &tracing::Event) {
            event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| {
                let is_bad_request = format!("{value:?}").starts_with("Error with request");
                self.0.fetch_add(is_bad_request.into(), Ordering::Relaxed);
            });
        }

        fn new_span(&self, _: &span::Attributes) -> span::Id {
            span::Id::from_u64(1)
        }

        fn record(&self, _: &span::Id, _: &span::Record) {}
        fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
        fn enter(&self, _: &span::Id) {}
        fn exit(&self, _: &span::Id) {}
    }

    #[test]
    fn a_stock_server_offers_no_list_and_is_sent_nothing_that_it_does_not_know() {
        let errors = Arc::new(AtomicUsize::new(0));
        tracing::subscriber::set_global_default(BadRequests(Arc::clone(&errors))).unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let _context = runtime.enter();
        let mut stock =
            matchbox_signaling::SignalingServer::full_mesh_builder(([127, 0, 0, 1], 0)).build();
        let address = stock.bind().unwrap();
        runtime.spawn(stock.serve());

        for outcome in [rooms(address), player(address, "quick-match").finish()] {
            assert_eq!(outcome.json()["cause"], "not_offered");
            assert_fails(outcome, 1, "not offered");
        }
        let mut host = player(address, "host --public --room stock --seconds 1");
        host.read_after("so the room is private");
        host.read_after("room code ");
        assert_agree([host, player(address, "join stock")]);
        assert_eq!(errors.load(Ordering::Relaxed), 0);

        claim(address, "CONTROL", &Value::Null);
        assert_eq!(errors.load(Ordering::Relaxed), 1);
    }
}
