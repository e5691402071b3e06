//! Matches whose players are linked to a referee alone.

use quickmarch::sim::{EventKind, Network};
use quickmarch::{ConfigError, Delivery, Event, PeerId, Phase, SeatId, SessionError, SubmitError};

use crate::profiles::{clean, scenario};
use crate::results::{assert_all_agreed, play};
use crate::table::{Order, Table, config};

impl Table {
    /// The referee is the first.
    pub fn star(players: usize) -> Self {
        let mut table =
            Self::hosted("broadband", 1, config().referee(true).star(true).seats(players));
        (0..players).for_each(|_| _ = table.join(config()));
        table.start();
        table
    }
}

#[test]
fn a_star_needs_a_referee_and_more_than_32_seats_need_a_star() {
    let refusal = |config| {
        let mut network = Network::new("lan".parse().unwrap(), 1);
        let machine = network.add_machine();
        network.host::<u8>(machine, config).err()
    };
    assert_eq!(refusal(config().star(true)), Some(ConfigError::StarWithoutReferee));
    assert!(matches!(refusal(config().seats(33)), Some(ConfigError::OutOfRange { most: 32, .. })));
    assert!(matches!(
        refusal(config().referee(true).seats(129)),
        Some(ConfigError::OutOfRange { most: 128, .. })
    ));
    assert_eq!(refusal(config().referee(true).seats(128)), None);
}

#[test]
fn players_have_no_link_to_each_other_and_no_address_of_each_other_and_can_still_chat() {
    let mut table = Table::star(3);
    table[1].send(&"all", Delivery::Reliable).unwrap();
    table[1].send_to(&[PeerId(3)], &"ally", Delivery::Unreliable).unwrap();
    table[2].submit(Order::Number(4)).unwrap();
    table.run(1.0);
    let heard = |player: usize| {
        table.players[player].find(|event| match event {
            Event::Message { from: PeerId(1), message, .. } => message.decode::<String>().ok(),
            _ => None,
        })
    };
    assert_eq!([0, 1, 2, 3].map(|player| heard(player).len()), [1, 0, 1, 2]);
    for player in &table.players[1..] {
        let stats = player.session.stats();
        assert!(
            stats.links.iter().map(|link| link.peer).eq([PeerId(0)]) && stats.trailing.is_empty()
        );
        assert_eq!(format!("{:?}", player.ticket()), "Ticket { players: 1, .. }");
    }
    table.finish();
    table.assert_agreed();
    assert_eq!(table.players[3].game.sum, 4);
}

#[test]
fn a_player_can_hand_its_seat_to_another_with_whom_it_has_no_link() {
    let mut table = Table::star(2);
    assert_eq!(table[1].hand_over(SeatId(0), PeerId(1)), Err(SubmitError::NoSuchPlayer(PeerId(1))));
    table[1].hand_over(SeatId(0), PeerId(2)).unwrap();
    table.run(1.0);
    table[2].submit_for(SeatId(0), Order::Number(3)).unwrap();
    table.run(1.0);
    assert_eq!(table.players[1].game.orders_of(0), [Order::Number(3)]);
}

#[test]
fn when_the_referee_dies_each_player_can_save_and_nobody_plays_on() {
    let mut table = Table::star(3);
    table[1].submit(Order::Number(4)).unwrap();
    table.run(2.0);
    table.crash(0);
    table.run_until(|table| (1..4).all(|player| table[player].phase() == Phase::Isolated));
    table[1].play_on();
    let saves = [1, 2, 3].map(|player| table.save(player));
    table.run_until(|table| table.present().count() == 0);
    table.run(1.0);
    for player in &table.players[1..] {
        assert!(
            matches!(player.ending(), Some(SessionError::Isolated)) && player.saves().len() == 2
        );
        assert!(!player.has(|event| matches!(event, Event::PlayingOn)));
    }

    let mut resumed =
        Table::hosted("broadband", 2, config().referee(true).star(true).resume(saves[2].clone()));
    (0..3).for_each(|_| _ = resumed.join(config()));
    resumed.start();
    resumed.run(1.0);
    assert!(resumed.players.iter().all(|player| player.game.sum == 4));
}

#[test]
fn nobody_stalls_for_a_player_who_crashes_desyncs_or_is_cut_off() {
    let star =
        scenario("broadband", 4, 25.0).referee(true).config(config().star(true).tick_rate(20));
    let report = play(star, "restart:1@6+1 desync:2@6 outage:3@6+14");
    assert_all_agreed(&report);
    assert!(report.peers[0].stall < 0.005, "{}", report.peers[0].stall);
    assert!(
        report.peers[2].events.iter().any(|event| matches!(event.kind, EventKind::Resynced { .. }))
    );
}

#[test]
#[ignore = "a long search"]
fn a_hundred_and_twenty_eight_players_are_quick_and_thrifty() {
    let report = clean(scenario("broadband", 128, 12.0).referee(true).spectators(2));
    let players = &report.peers[..128];
    let upload = players.iter().map(|peer| peer.upload_bytes_per_s).max();
    assert!(report.latency_ms.mean <= 125.0 && report.stall <= 0.01 && upload <= Some(5000));
    assert_all_agreed(&report);
}

#[test]
#[ignore = "a large match"]
fn a_referee_admits_128_players_who_all_knock_at_once() {
    let mut table = Table::hosted("broadband", 1, config().referee(true).seats(128));
    (0..128).for_each(|_| _ = table.knock(config()));
    table.run(20.0);
    assert_eq!(table[0].lobby().unwrap().members().len(), 129);
}

#[test]
fn a_player_who_lacks_the_last_ticks_of_a_referee_that_has_left_is_told_whom_it_waits_for() {
    let report = quickmarch::sim::fuzz(960_976..960_977, &quickmarch::sim::Noise::default());
    assert!(report.failures.is_empty(), "{:?}", report.failures);
}
