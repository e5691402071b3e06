//! Getting in, and getting ready.

use quickmarch::{
    Change, Config, DropReason, Event, JoinError, LobbyChange, LobbyError, LobbyEvent, Occupant,
    Payload, PeerId, Phase, Route, SeatId, SessionError, TickNumber,
};

use crate::table::{Order, Table, config, secs};

fn payload(text: &str) -> Payload {
    Payload::new(&text).unwrap()
}

#[track_caller]
fn refusal(table: &mut Table, config: Config) -> JoinError {
    match table.join(config) {
        Some(SessionError::Join(error)) => error,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

fn vetoes(table: &Table, player: usize) -> Vec<String> {
    let reason =
        |event| if let LobbyEvent::Vetoed { reason, .. } = event { Some(reason) } else { None };
    table.players[player].lobby_events().into_iter().filter_map(reason).collect()
}

#[test]
fn each_refusal_gives_its_own_reason_even_on_a_bad_network() {
    let right = || config().password("sesame").content_hash("maps v2");
    let mut table = Table::hosted("awful", 1, right());
    let (host, ours) = ("test".to_owned(), "chess".to_owned());
    assert_eq!(refusal(&mut table, Config::new("chess", "1.0")), JoinError::Game { host, ours });
    let (host, ours) = ("1.0".to_owned(), "0.9".to_owned());
    assert_eq!(
        refusal(&mut table, Config::new("test", "0.9")),
        JoinError::GameVersion { host, ours }
    );
    assert_eq!(refusal(&mut table, right().content_hash("maps v1")), JoinError::Content);
    assert_eq!(refusal(&mut table, right().password("open")), JoinError::Password);
    assert_eq!(refusal(&mut table, config().content_hash("maps v2")), JoinError::Password);
    assert_eq!(
        refusal(&mut table, right().host_key("00".repeat(32).parse().unwrap())),
        JoinError::HostKey
    );
    let key = table[0].public_key().to_string().parse().unwrap();
    assert!(table.join(right().host_key(key)).is_none());
    assert_eq!(refusal(&mut table, right()), JoinError::Full);
    table.start();
    assert_eq!(refusal(&mut table, right()), JoinError::Started);
    table.finish();
    table.assert_agreed();
}

#[test]
fn a_host_that_is_not_there_is_given_up_after_the_timeout() {
    let mut table = Table::hosted("lan", 1, config());
    table.network.kill(table.players[0].machine);
    assert!(matches!(refusal(&mut table, config()), JoinError::Unreachable { .. }));
    assert_eq!(table.network.now().as_secs_f64().round(), 10.0);
}

#[test]
#[ignore = "a long search"]
fn thirty_two_players_who_join_at_once_all_link_directly_and_play() {
    let mut table = Table::hosted("wifi", 1, config().seats(32));
    (1..32).for_each(|_| _ = table.knock(config()));
    table.run_until(|table| {
        table.players.iter().all(|player| player.session.phase() == Phase::Lobby)
    });
    table.start();
    for player in &table.players {
        let links = player.session.stats().links;
        assert_eq!(links.iter().filter(|link| link.route == Route::Direct).count(), 31);
        player.session.submit(Order::Number(1)).unwrap();
    }
    table.run(0.3);
    table.finish();
    table.assert_agreed();
    assert_eq!(table.players[31].game.commands.len(), 33);
}

#[test]
fn the_game_admits_or_declines_a_joiner_by_its_credentials_in_its_own_time() {
    let mut table = Table::hosted("broadband", 1, config().seats(4).review_joins(true));
    for ticket in ["paid", "forged", "ignored"] {
        table.knock(config().player_name(ticket.to_uppercase()).credentials(payload(ticket)));
    }
    table.run(30.0);
    assert_eq!(table[0].lobby().unwrap().members().len(), 1);
    for event in table.players[0].lobby_events() {
        let LobbyEvent::JoinRequest { request, name, credentials, .. } = event else { continue };
        match (name.as_str(), credentials.decode::<String>().unwrap().as_str()) {
            ("PAID", "paid") => table[0].accept(request).unwrap(),
            ("FORGED", "forged") => table[0].decline(request, "bad ticket").unwrap(),
            _ => continue,
        }
        assert_eq!(table[0].accept(request), Err(LobbyError::NoSuchRequest));
    }
    table.run(35.0);
    assert_eq!(table[1].phase(), Phase::Lobby);
    assert_eq!(table.players[2].ending().unwrap().to_string(), "the host declined: bad ticket");
    assert!(matches!(table.players[3].ending(), Some(SessionError::Join(JoinError::Undecided))));
}

#[test]
fn a_guest_changes_its_own_seat_and_name_and_nothing_else() {
    let mut table = Table::hosted("broadband", 1, config().seats(3));
    table.join(config());
    for change in [
        LobbyChange::SeatSettings(SeatId(1), payload("Mongols")),
        LobbyChange::Seat(SeatId(2), Occupant::Player(PeerId(1))),
        LobbyChange::Name("Subutai\n".into()),
        LobbyChange::SeatSettings(SeatId(0), payload("Goths")),
        LobbyChange::MatchSettings(payload("Arena")),
        LobbyChange::Seat(SeatId(1), Occupant::Closed),
    ] {
        table[1].change_lobby(change).unwrap();
    }
    table.run(1.0);
    let lobby = table[1].lobby().unwrap();
    assert_eq!(table[0].lobby().as_ref(), Some(&lobby));
    let seats: Vec<_> = lobby
        .seats()
        .iter()
        .map(|seat| (seat.occupant(), seat.settings().decode::<String>().ok()))
        .collect();
    assert_eq!(
        seats,
        [
            (Occupant::Player(PeerId(0)), None),
            (Occupant::Open, None),
            (Occupant::Player(PeerId(1)), Some("Mongols".into()))
        ]
    );
    assert_eq!((lobby.members()[1].name(), lobby.settings().is_empty()), ("Subutai ", true));
    assert_eq!(vetoes(&table, 1), ["only the host may do that"; 3]);
    assert_eq!(
        (table[1].kick(PeerId(0)), table[1].start()),
        (Err(LobbyError::NotHost), Err(LobbyError::NotHost))
    );
    assert_eq!(
        table[0].change_lobby(LobbyChange::Seat(SeatId(2), Occupant::Closed)),
        Err(LobbyError::SeatTaken(SeatId(2)))
    );
}

#[test]
fn a_host_that_reviews_changes_can_veto_them() {
    let mut table = Table::gathered("broadband", 1, 2, config().review_changes(true));
    table[1].change_lobby(LobbyChange::SeatSettings(SeatId(1), payload("Huns"))).unwrap();
    table[1].change_lobby(LobbyChange::MatchSettings(payload("Arena"))).unwrap();
    table.run(1.0);
    for event in table.players[0].lobby_events() {
        match event {
            LobbyEvent::ChangeRequest {
                request, change: LobbyChange::MatchSettings(_), ..
            } => table[0].accept(request).unwrap(),
            LobbyEvent::ChangeRequest { request, .. } => {
                table[0].decline(request, "no Huns").unwrap()
            }
            _ => {}
        }
    }
    table.run(1.0);
    let lobby = table[1].lobby().unwrap();
    assert_eq!(
        (lobby.settings(), lobby.seats()[1].settings()),
        (&payload("Arena"), &Payload::default())
    );
    assert_eq!(vetoes(&table, 1), ["no Huns"]);
}

#[test]
fn a_change_of_settings_withdraws_ready_even_one_that_is_on_its_way() {
    let mut table = Table::gathered("intercontinental", 1, 3, config().auto_start(false));
    table[1].set_ready(true).unwrap();
    table.run(2.0);
    assert_eq!(table[0].start(), Err(LobbyError::NotReady(PeerId(2))));
    table[2].set_ready(true).unwrap();
    table[0].change_lobby(LobbyChange::MatchSettings(payload("Arena"))).unwrap();
    table.run(2.0);
    assert!(table[2].lobby().unwrap().members().iter().all(|member| !member.is_ready()));

    table.ready_all();
    table.run(2.0);
    assert_eq!(table[0].phase(), Phase::Lobby);
    table[0].start().unwrap();
    table.run(3.0);
    assert_eq!(table.players[2].setup.as_ref().unwrap().lobby().settings(), &payload("Arena"));
    assert_eq!(table[2].set_ready(false), Err(LobbyError::NotInLobby));
}

#[test]
fn a_kick_a_leave_and_a_crash_each_free_the_seat_with_the_true_reason() {
    let mut table = Table::gathered("broadband", 1, 5, config());
    table.run(2.0);
    table[0].kick(PeerId(1)).unwrap();
    table.run(1.0);
    table[2].leave();
    table.network.kill(table.players[3].machine);
    table.run(12.0);
    assert!(matches!(table.players[1].ending(), Some(SessionError::Removed(DropReason::Kicked))));
    let departure = |event| {
        if let LobbyEvent::Departed { peer, reason, .. } = event {
            Some((peer.0, reason))
        } else {
            None
        }
    };
    let departures: Vec<_> =
        table.players[4].lobby_events().into_iter().filter_map(departure).collect();
    assert_eq!(
        departures,
        [(1, DropReason::Kicked), (2, DropReason::Left), (3, DropReason::Silent)]
    );

    table[3].leave();
    (0..3).for_each(|_| assert!(table.join(config()).is_none()));
    table.start();
    table.finish();
    table.assert_agreed();
    assert_eq!(table.present().count(), 5);
}

#[test]
fn a_player_who_never_finishes_loading_is_left_behind_at_the_deadline() {
    let mut table = Table::gathered("broadband", 1, 3, config().loading_time(secs(30.0)));
    table.players[1].awake = false;
    table.ready_all();
    table.run(29.0);
    assert_eq!((table[0].phase(), table[1].phase()), (Phase::Loading, Phase::Loading));
    table.run(3.0);
    assert!(matches!(
        table.players[1].ending(),
        Some(SessionError::Removed(DropReason::LoadTimeout))
    ));
    table.finish();
    table.assert_agreed();
    let changes = &table.players[2].game.changes[..];
    assert!(matches!(
        changes,
        [(TickNumber(1), Change::Dropped { seat: SeatId(1), reason: DropReason::LoadTimeout, .. })]
    ));
}

#[test]
fn a_host_that_never_finishes_loading_sends_everybody_back_to_the_lobby() {
    let mut table = Table::gathered("broadband", 1, 2, config().loading_time(secs(5.0)));
    table.players[0].awake = false;
    table.ready_all();
    table.run(7.0);
    let aborted = |event: &Event| {
        matches!(event, Event::Aborted { peer: PeerId(0), reason: DropReason::LoadTimeout, .. })
            .then_some(())
    };
    assert_eq!((table.players[1].find(aborted).len(), table[1].phase()), (1, Phase::Lobby));
}
