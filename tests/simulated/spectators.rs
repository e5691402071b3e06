//! Those who watch, and the referee.

use quickmarch::sim::{Noise, Profile, Status};
use quickmarch::{
    Config, DropReason, Event, JoinError, LobbyChange, MemberKind, Occupant, PeerId, Phase, SeatId,
    SessionError, SubmitError, TickNumber,
};

use crate::profiles::scenario;
use crate::table::{Order, Table, config, secs};

/// Three players, and then a spectator that is there from the start.
fn watched(config: Config) -> Table {
    let mut table = Table::gathered("wifi", 1, 3, config.clone().spectators(2));
    table.join(config.spectate(true));
    table.start();
    table
}

#[test]
fn a_spectator_applies_a_drop_on_the_players_tick_even_that_of_the_host_who_fed_it() {
    for victim in [0, 2] {
        let mut table = watched(config());
        table[victim].submit(Order::Number(1)).unwrap();
        table.run(0.05);
        table.crash(victim);
        table.run(14.0);
        assert_eq!(
            (table[3].phase(), table[3].submit(Order::Number(2))),
            (Phase::Spectating, Err(SubmitError::NotPlaying))
        );
        assert_eq!(table.agreed_drops(), [(victim as u8, DropReason::Silent)]);
        assert_eq!(table.players[3].game.changes, table.players[1].game.changes);
    }
}

#[test]
fn a_late_spectator_takes_up_the_match_and_one_too_many_is_told_so() {
    let mut table = watched(config());
    table[1].submit(Order::Number(7)).unwrap();
    table.run(5.0);
    assert!(table.join(config().spectate(true)).is_none());
    assert!(matches!(
        table.join(config().spectate(true)),
        Some(SessionError::Join(JoinError::NoSpectators))
    ));
    table.run(3.0);
    assert_eq!((table.players[4].game.sum, table[4].phase()), (7, Phase::Spectating));
    assert_eq!(table.agreed_drops(), []);
}

#[test]
fn a_spectator_that_freezes_dies_or_never_loads_holds_up_nobody() {
    let play = |fault: &str| {
        scenario("broadband", 2, 30.0)
            .spectators(1)
            .fault(fault.parse().unwrap())
            .run(Noise::default())
            .unwrap()
    };
    for (fault, status) in [
        ("hitch:2@6+20", Status::Spectating),
        ("outage:2@6+15", Status::Spectating),
        ("kill:2@6", Status::Dead),
    ] {
        let report = play(fault);
        assert!(
            report.is_success() && report.stall < 0.003 && report.peers[2].status == status,
            "{fault}: {report:?}"
        );
    }
    let mut table = Table::gathered("broadband", 1, 2, config().spectators(1));
    table.join(config().spectate(true));
    table.players[2].awake = false;
    (0..2).for_each(|player| table[player].set_ready(true).unwrap());
    table.run(3.0);
    assert!(table[1].stats().tick > TickNumber(120) && table[2].phase() == Phase::Loading);
}

#[test]
#[ignore = "a long match"]
fn sixteen_spectators_fit_beside_the_players_on_a_thin_line() {
    let thin = scenario("broadband", 2, 40.0).net(Profile::default().with_uplink(256_000));
    let report = thin.spectators(16).run(Noise::default()).unwrap();
    assert!(report.is_success() && report.turn_ms.last < 40.0 && report.stall < 0.02, "{report:?}");
}

#[test]
#[ignore = "a long match"]
fn a_match_does_not_begin_while_its_spectators_fill_the_hosts_line() {
    for seed in 11..=13 {
        let thin = scenario("broadband", 2, 20.0).net(Profile::default().with_uplink(128_000));
        let report = thin.seed(seed).spectators(16).run(Noise::default()).unwrap();
        assert!(report.is_success() && report.stall < 0.005, "{seed}: {report:?}");
    }
}

#[test]
fn the_sender_enforces_the_delay_and_the_end_is_watched_after_the_players_have_gone() {
    let mut table = watched(config().spectator_delay(secs(5.0)));
    table.join(config().spectate(true));
    for _ in 0..100 {
        table.run(0.1);
        let newest = table[0].stats().tick - 290;
        assert!(table[3].stats().tick <= newest && table[4].stats().tick <= newest);
    }
    table[0].submit(Order::Finish).unwrap();
    table.run(1.0);
    (0..3).for_each(|player| table[player].leave());
    table.run(1.0);
    assert_eq!(table[3].phase(), Phase::Spectating);
    table.run_until(|table| table.present().all(|player| player.session.phase() == Phase::Lobby));
    table.run(0.0);
    let ends = [0, 3, 4].map(|player| table.players[player].finishes().pop().unwrap());
    assert!(ends.iter().all(|end| end.agreed && end.checksum == ends[0].checksum));
}

#[test]
fn a_spectator_whose_state_goes_wrong_is_told_and_mended_and_a_kicked_one_stays_out() {
    let mut table = watched(config());
    table.run(2.0);
    table.players[3].game.sum += 1;
    table.run(4.0);
    assert!(
        table.players[3].has(|event| matches!(event, Event::Desync(_)))
            && table.players[3].game.sum == 0
    );
    assert!(!table.players[0].has(|event| matches!(event, Event::Desync(_))));
    table.network.disconnect(table.players[3].machine, secs(12.0));
    table[0].kick(PeerId(3)).unwrap();
    table.run(15.0);
    assert!(matches!(table.players[3].ending(), Some(SessionError::Removed(DropReason::Kicked))));
}

#[test]
fn a_referee_has_no_seat_and_outlives_every_player_and_its_own_ai() {
    let mut table = Table::hosted("broadband", 1, config().seats(3).referee(true));
    table[0].change_lobby(LobbyChange::Seat(SeatId(2), Occupant::Ai(PeerId(0)))).unwrap();
    (0..2).for_each(|_| _ = table.join(config()));
    table.start();
    assert_eq!(table[1].lobby().unwrap().members()[0].kind(), MemberKind::Referee);
    assert_eq!(table[0].submit(Order::Number(1)), Err(SubmitError::NoSeat));
    table[1].submit(Order::Eject(SeatId(2))).unwrap();
    for player in [1, 2] {
        table.run(1.0);
        table.crash(player);
        table.run(11.0);
    }
    let back = table.rejoin(&table.players[1].ticket(), config());
    table.run_until(|table| table[back].phase() == Phase::Playing);
    assert_eq!(table.agreed_drops().iter().map(|&(seat, _)| seat).collect::<Vec<_>>(), [2, 0, 1]);
}

#[test]
fn a_spectator_that_the_hosts_go_never_reached_learns_of_the_start_from_the_players() {
    let mut table = Table::gathered("broadband", 1, 3, config().spectators(1));
    table.join(config().spectate(true));
    table.ready_all();
    table.run_until(|table| table[0].phase() == Phase::Playing);
    table.network.disconnect(table.players[3].machine, secs(0.03));
    table.crash(0);
    table.run(15.0);
    assert_eq!(table.agreed_drops(), [(0, DropReason::Silent)]);
    assert_eq!(table.present().count(), 3);
}

#[test]
fn a_spectator_who_has_lost_its_host_waits_for_a_place_that_a_crashed_one_still_holds() {
    let full = scenario("lan", 4, 32.0).seed(923_090).config(config().tick_rate(5)).spectators(2);
    let faults = "split:0,5@0.259+10.155 restart:0@2.276+1.128 restart:4@11.582+0.1 kill:0@12.431";
    let report = crate::results::play(full, faults);
    assert_eq!(report.peers[5].result, Some(quickmarch::MatchResult::Agreed), "{:?}", report.peers);
}
