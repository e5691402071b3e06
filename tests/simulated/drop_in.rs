//! A new player takes a seat in a running match.

use quickmarch::sim::EventKind;
use quickmarch::{
    Change, Config, JoinError, LobbyChange, LobbyEvent, Occupant, PeerId, Phase, Recording, SeatId,
    SessionError,
};

use crate::profiles::scenario;
use crate::replays::Disk;
use crate::results::{assert_all_agreed, play};
use crate::table::{Order, Recorder, Table, config};

impl Table {
    /// Two players in seats 0 and 1. Seat 2 is an AI's, and seat 3 is open.
    fn with_room(config: Config) -> Self {
        let mut table = Self::hosted("broadband", 1, config.clone().seats(4));
        table.join(config);
        table[0].change_lobby(LobbyChange::Seat(SeatId(2), Occupant::Ai(PeerId(0)))).unwrap();
        table.ready_all();
        table.run(1.0);
        table[0].start().unwrap();
        table.run(2.0);
        table
    }

    fn drop_in(&mut self, config: Config) -> usize {
        let new = self.knock(config);
        self.run_until(|table| table[new].phase() == Phase::Playing);
        self.run(0.5);
        new
    }
}

fn joins(game: &Recorder) -> Vec<(u32, u8, u8)> {
    let join = |(tick, change): &(quickmarch::TickNumber, Change)| match *change {
        Change::Joined { seat, peer, .. } => Some((tick.0, seat.0, peer.0)),
        _ => None,
    };
    game.changes.iter().filter_map(join).collect()
}

#[test]
fn latecomers_take_the_open_seat_and_then_the_ais_on_ticks_that_all_games_and_the_replay_see() {
    let (mut table, disk) = (Table::with_room(config().drop_in(true)), Disk::new());
    table[1].record(Recording::new(disk.clone())).unwrap();
    for (number, seat) in [(1, 3), (2, 2)] {
        let new = table.drop_in(config());
        assert_eq!(table.players[new].setup.as_ref().unwrap().own_seat(), Some(SeatId(seat)));
        table[new].submit(Order::Number(number)).unwrap();
    }
    assert!(matches!(table.join(config()), Some(SessionError::Join(JoinError::Full))));
    assert!(table[0].submit_for(SeatId(2), Order::Number(9)).is_err());
    table.finish();
    table.run(1.0);
    table.assert_agreed();
    let host = &table.players[0].game;
    assert!(matches!(joins(host)[..], [(_, 3, 2), (_, 2, 3)]) && host.sum == 33);
    assert_eq!(table.players[0].finishes()[0].confirmed_by.len(), 4);

    let (mut replay, mut watched) = (disk.replay(), Recorder::default());
    replay.verify(&mut watched, drop).unwrap();
    assert_eq!(watched.sum, host.sum);
}

#[test]
fn a_latecomer_passes_the_same_checks_as_any_joiner_and_by_default_there_is_none() {
    assert!(matches!(
        Table::with_room(config()).join(config()),
        Some(SessionError::Join(JoinError::Started))
    ));

    let mut table = Table::with_room(config().drop_in(true).password("open"));
    assert!(matches!(
        table.join(config().password("shut")),
        Some(SessionError::Join(JoinError::Password))
    ));

    let mut table = Table::hosted("broadband", 1, config().drop_in(true).review_joins(true));
    table[0].start().unwrap();
    table.run(1.0);
    let new = table.knock(config());
    table.run(2.0);
    let asked = table.players[0].lobby_events().into_iter().find_map(|event| match event {
        LobbyEvent::JoinRequest { request, .. } => Some(request),
        _ => None,
    });
    assert_eq!(table[new].phase(), Phase::Joining);
    table[0].accept(asked.unwrap()).unwrap();
    table.run_until(|table| table[new].phase() == Phase::Playing);
}

#[test]
fn a_latecomers_ticket_works_with_the_next_host_and_a_save_keeps_its_seat() {
    let mut table = Table::with_room(config().drop_in(true));
    table.drop_in(config());
    let new = table.drop_in(config().player_name("Late"));
    let save = table.save(1);
    assert_eq!(save.setup().lobby().seats()[2].occupant(), Occupant::Player(PeerId(3)));

    table[0].leave();
    table.run(2.0);
    table.crash(new);
    let back = table.rejoin(&table.players[new].ticket(), config());
    table.run_until(|table| table[back].phase() == Phase::Playing);
    table[back].submit(Order::Number(5)).unwrap();
    table.run(1.0);
    assert_eq!(
        (table.players[1].game.orders_of(2), joins(&table.players[1].game).len()),
        (vec![Order::Number(5)], 2)
    );
}

#[test]
fn the_host_may_leave_at_any_point_of_a_drop_in() {
    for tenths in 1..8 {
        let faults = format!("join:2@1 leave:0@{}", 1.2 + f64::from(tenths) / 10.0);
        let report = play(scenario("broadband", 4, 12.0).config(config().tick_rate(20)), &faults);
        let joined = report.peers[1]
            .events
            .iter()
            .filter(|event| matches!(event.kind, EventKind::Joined { .. }));
        assert!(report.is_success() && joined.count() == 1, "{faults}: {:?}", report.peers);
        assert!(report.peers[1].stall < 0.01, "{faults}: {}", report.peers[1].stall);
    }
}

#[test]
fn a_latecomer_can_join_a_star() {
    assert_all_agreed(&play(
        scenario("wifi", 3, 5.0).referee(true).config(config().star(true)),
        "join:1@1",
    ));
}

#[test]
fn spectators_follow_a_latecomer_who_has_become_the_host_even_if_they_were_away_when_it_came() {
    for away in ["", "split:2,3@0.6+13"] {
        let faults = format!("join:1@1.2 kill:0@2.2 {away}");
        let report = play(scenario("lan", 2, 12.0).spectators(2), faults.trim());
        let end = |slot: usize| (report.peers[slot].tick, report.peers[slot].checksum);
        assert_eq!(report.peers[1].result, Some(quickmarch::MatchResult::Unconfirmed));
        assert_eq!([end(2), end(3)], [end(1), end(1)], "{away}");
    }
}
