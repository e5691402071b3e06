//! What the API says is true, and following the manual leads into no trap.

use std::collections::HashMap;

use quickmarch::sim::EventKind;
use quickmarch::{Event, Game, LobbyEvent, Payload, Phase, Tick};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::profiles::scenario;
use crate::results::play;
use crate::table::{Order, Table, config, endless_patience, secs};

#[test]
fn a_lobby_call_that_changes_nothing_raises_no_event() {
    let mut table = Table::gathered("lan", 1, 3, config());
    table.run(1.0);
    for player in 0..2 {
        let session = &table[player];
        session.set_ready(true).unwrap();
        let changes = session.events().take(100).filter(|event| {
            matches!(event, Event::Lobby(LobbyEvent::Changed)) && session.set_ready(true).is_ok()
        });
        assert!(changes.count() <= 1);
    }
    table.run(1.0);
    let before = table.players[2].events.len();
    (0..2).for_each(|player| table[player].set_ready(true).unwrap());
    table.run(1.0);
    assert_eq!(table.players[2].events.len(), before);
}

#[test]
#[ignore = "a long match"]
fn a_wait_for_a_dead_player_has_a_countdown_at_every_tick_rate() {
    for (seed, tick_rate) in (0..66).zip([5, 20, 60].into_iter().cycle()) {
        let mut table =
            Table::playing("broadband", seed, 3, endless_patience().tick_rate(tick_rate));
        table.run(1.0 + seed as f64 * 0.013);
        table.crash(2);
        table.run(8.0);
        let waits = table.players[0]
            .find(|event| if let Event::Waiting(all) = event { Some(all.clone()) } else { None });
        let [.., last] = &waits[..] else { panic!("seed {seed}") };
        let countdown = last.iter().find(|it| it.peer.0 == 2).and_then(|it| it.dropped_in);
        assert!(countdown.is_some_and(|left| left > secs(7.0)), "seed {seed}: {waits:?}");
    }
}

#[test]
fn the_countdown_ends_when_the_silent_player_trails_and_an_extension_puts_that_off() {
    for extension in [0.0, 5.0] {
        let mut table = Table::playing("broadband", 1, 3, config());
        table.crash(2);
        table[1].extend_wait(secs(extension));
        table.run(1.0);
        let (left, halted_on) =
            (table[0].stats().awaited[0].dropped_in.unwrap().as_secs_f64(), table[0].stats().tick);
        assert!((left + 1.0 - f64::max(2.0, extension)).abs() < 0.2, "{left}");
        table.run(left - 0.1);
        assert_eq!(table[0].stats().tick, halted_on);
        table.run(0.4);
        assert!(table[0].stats().tick > halted_on);
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "T: Serialize + DeserializeOwned")]
struct World<T> {
    army: T,
}

impl<T: Serialize + DeserializeOwned> Game for World<T> {
    type Command = Order;

    fn step(&mut self, _: &Tick<Order>) {}
}

fn error_on_loading<T: Serialize + DeserializeOwned>(army: T) -> String {
    let mut table = Table::gathered("lan", 1, 2, config());
    table.players[0].awake = false;
    table.ready_all();
    table.run_until(|table| table[0].phase() == Phase::Loading);
    table.players[0].session.loaded(&World { army }).unwrap_err().to_string()
}

#[test]
fn a_filled_hash_map_is_refused_by_name_when_the_match_loads() {
    let error = error_on_loading((0..20).map(|id| (id, id)).collect::<HashMap<u32, u32>>());
    assert!(error.contains("`army`") && error.contains("HashMap"), "{error}");
}

#[test]
fn a_flattened_field_is_refused_with_its_place_and_the_cause() {
    #[derive(Default, Serialize, Deserialize)]
    struct Unit {
        #[serde(flatten)]
        place: Place,
    }
    #[derive(Default, Serialize, Deserialize)]
    struct Place {
        x: u32,
    }
    let error = error_on_loading(vec![Unit::default()]);
    assert!(error.contains("army[0]") && error.contains("flatten"), "{error}");
}

#[test]
fn the_phase_of_an_isolated_peer_says_so_until_the_others_are_back() {
    let mut table = Table::playing("broadband", 1, 3, config());
    table.cut_between(&[0], &[1, 2], 20.0);
    table.cut_between(&[1], &[2], 20.0);
    table.run(15.0);
    assert!(table.present().all(|player| player.session.phase() == Phase::Isolated));
    table.run(10.0);
    assert!(table.present().all(|player| player.session.phase() == Phase::Playing));
}

#[test]
fn a_long_rejoin_does_not_make_the_reported_speed_too_high() {
    let report = play(scenario("lan", 3, 60.0), "restart:1@5+45");
    assert!(
        report.peers.iter().all(|peer| (0.8..1.02).contains(&peer.speed)),
        "{:?}",
        report.peers
    );
}

#[test]
fn a_spectator_compares_checksums_however_rare_they_are() {
    for (tick_rate, every) in [(60, 7), (60, 60), (20, 3), (30, 25)] {
        let config = config().tick_rate(tick_rate).checksum_every(every);
        let report = play(scenario("lan", 2, 10.0).spectators(1).config(config), "desync:2@2");
        let found =
            report.peers[2].events.iter().find(|it| matches!(it.kind, EventKind::Desync { .. }));
        assert!(found.is_some_and(|event| event.at_s < 5.0), "{tick_rate}, {every}: {found:?}");
    }
}

#[test]
fn no_debug_output_shows_a_secret() {
    let secret = "hunter2";
    let guest = config().password(secret).credentials(Payload::new(&secret).unwrap());
    let mut table = Table::hosted("lan", 1, guest.clone().review_joins(true));
    table.knock(guest.clone());
    table.run(1.0);
    let with_servers = guest
        .turn_server("turn.example:3478", "ann", secret)
        .room_server(format!("wss://ann:{secret}@rooms.example/?token={secret}"));
    let shown = format!("{with_servers:?} {:?} {:?}", table[0], table.players[0].events);
    let as_numbers = format!("{:?}", secret.as_bytes());
    assert!(shown.contains("credentials") && shown.contains("turn.example"), "{shown}");
    assert!(!shown.contains(secret) && !shown.contains(as_numbers.trim_matches(['[', ']'])));
}
