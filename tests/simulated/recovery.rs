//! What becomes of a match after a desync.

use quickmarch::sim::{EventKind, Noise, Profile};
use quickmarch::{
    Authority, Change, Config, DropReason, Event, PaceRequest, PeerId, Phase, Recovery,
    SessionError,
};

use crate::profiles::{scenario, with_faults};
use crate::results::{assert_all_agreed, play};
use crate::table::{Order, Player, Table, config, secs};

/// A match in which `culprits` have just been altered in the same way.
fn desynced(players: usize, config: Config, culprits: &[usize]) -> Table {
    let mut table = Table::playing("wifi", 1, players, config);
    table[0].request(PaceRequest::Pause).unwrap();
    table.run(1.0);
    culprits.iter().for_each(|&culprit| table.players[culprit].game.sum += 1);
    table[0].request(PaceRequest::Resume).unwrap();
    table
}

fn sums(table: &Table) -> Vec<u64> {
    table.present().map(|player| player.game.sum).collect()
}

fn repaired(player: &Player) -> Vec<u8> {
    let mut peers = player
        .find(|event| if let Event::Repaired(repair) = event { Some(repair.peer.0) } else { None });
    peers.sort();
    peers
}

#[track_caller]
fn assert_ends_agreed(table: &mut Table) {
    table.finish();
    let ends: Vec<_> = table.present().map(|player| player.finishes().pop().unwrap()).collect();
    assert!(ends.iter().all(|end| end.agreed && end.checksum == ends[0].checksum), "{ends:?}");
}

#[test]
fn a_minority_is_repaired_with_its_stream_open_and_no_command_lost() {
    let mut table = desynced(5, config(), &[0, 3]);
    for number in 1..=30 {
        table[3].submit(Order::Number(number)).unwrap();
        table.run(0.1);
    }
    table.run(1.0);
    assert_eq!(
        sums(&table),
        [(1..=30).fold(0u64, |sum, n| sum.wrapping_mul(31).wrapping_add(n)); 5]
    );
    for player in &table.players {
        assert_eq!((repaired(player), player.diagnoses().len()), (vec![0, 3], 1));
        assert_eq!(player.diagnoses()[0].minority, [PeerId(0), PeerId(3)]);
        assert!(!player.has(|event| matches!(event, Event::Waiting(_) | Event::Rejoining)));
    }
    assert_ends_agreed(&mut table);
}

#[test]
fn a_tie_is_run_again_and_names_the_field_unless_the_host_is_trusted() {
    let mut table = desynced(4, config(), &[1, 2]);
    table.run(3.0);
    for found in table.players.iter().map(|player| player.diagnoses().remove(0)) {
        assert_eq!(
            (found.authority, &found.minority[..], &found.differences[0].path[..]),
            (Authority::Rerun, &[PeerId(1), PeerId(2)][..], "sum")
        );
    }
    assert_eq!(sums(&table), [0; 4]);
    assert_ends_agreed(&mut table);

    let mut table = desynced(4, config().trust_host(true), &[0, 2]);
    table.run(3.0);
    assert_eq!(sums(&table), [1; 4]);
    assert_ends_agreed(&mut table);
}

#[test]
fn the_referee_is_right_against_every_player() {
    let mut table = Table::hosted("wifi", 1, config().seats(3).referee(true));
    (0..3).for_each(|_| _ = table.join(config()));
    table.start();
    table.players[0].game.sum = 7;
    table.run(3.0);
    assert_eq!(
        (sums(&table), table.players[2].diagnoses()[0].authority),
        (vec![7; 4], Authority::Referee)
    );
    assert_ends_agreed(&mut table);
}

#[test]
fn the_game_can_have_the_minority_dropped_after_its_diagnosis() {
    for (players, culprit) in [(3, 0), (3, 2), (2, 1)] {
        let mut table =
            desynced(players, config().on_desync(Recovery::Drop).trust_host(true), &[culprit]);
        table.run(3.0);
        assert!(matches!(
            table.players[culprit].ending(),
            Some(SessionError::Removed(DropReason::Desynced))
        ));
        assert!(table.players.iter().all(|player| player.diagnoses()[0].differences.len() == 1));
        for player in table.present() {
            assert!(matches!(
                player.game.changes.last(),
                Some((_, Change::Dropped { reason: DropReason::Desynced, .. }))
            ));
        }
        assert_ends_agreed(&mut table);
    }
}

#[test]
fn the_game_can_have_the_match_stopped_after_its_diagnosis() {
    for players in [2, 4] {
        let mut table = desynced(players, config().on_desync(Recovery::Stop), &[1]);
        table.run(4.0);
        for player in &table.players {
            assert_eq!(
                (player.session.phase(), player.finishes()[0].agreed),
                (Phase::Lobby, false)
            );
            assert!(matches!(&player.diagnoses()[..], [found] if found.differences.len() == 1));
        }
    }
}

#[test]
#[ignore = "a long match"]
fn a_peer_that_keeps_diverging_is_dropped_and_one_that_does_so_rarely_is_not() {
    for (gap, stays) in [(3.0, false), (301.0, true)] {
        let mut table = Table::playing("lan", 1, 3, config().tick_rate(5));
        for _ in 0..4 {
            table.players[1].game.sum += 1;
            table.run(gap);
        }
        assert_eq!(
            (repaired(&table.players[0]).len(), table.present().count()),
            if stays { (4, 3) } else { (3, 2) }
        );
        assert_ends_agreed(&mut table);
    }
}

#[test]
fn a_match_that_only_the_wrong_state_finishes_goes_on_and_the_other_way_round() {
    for check_every in [1, 7] {
        let mut table = desynced(3, config().checksum_every(check_every), &[2]);
        table[0].submit(Order::FinishOn(1)).unwrap();
        table.run(4.0);
        assert!(table.players.iter().all(|player| player.session.phase() == Phase::Playing));
        assert_eq!(sums(&table), [0; 3]);
        assert_ends_agreed(&mut table);

        let mut table = desynced(3, config().checksum_every(check_every), &[2]);
        table[0].submit(Order::FinishOn(0)).unwrap();
        table.run(4.0);
        let ends: Vec<_> =
            table.players.iter().map(|player| player.finishes().pop().unwrap()).collect();
        assert!(
            ends.iter()
                .all(|end| end.agreed
                    && (end.tick, end.checksum) == (ends[0].tick, ends[0].checksum))
        );
    }
}

#[test]
fn a_peer_that_loaded_another_state_is_repaired_from_tick_zero() {
    let mut table = Table::gathered("wifi", 1, 3, config());
    table.players[1].awake = false;
    table.ready_all();
    table.run_until(|table| table.players[1].setup.is_some());
    let player = &mut table.players[1];
    (player.game.sum, player.awake) = (5, true);
    player.session.loaded(&player.game).unwrap();
    table.run(3.0);
    assert_eq!((sums(&table), table.players[0].diagnoses()[0].tick.0), (vec![0; 3], 0));
}

#[test]
#[ignore = "a long search"]
fn a_repair_outlives_the_peers_that_were_sending_the_state() {
    let net = Profile::default().with_uplink(4_000_000);
    for faults in [
        "desync:4@1 kill:0@2.2",
        "desync:4@1 kill:1@2.2",
        "desync:4@1 leave:2@2 leave:3@2.3",
        "desync:4@1 pause:0@1.2+3",
    ] {
        let scenario = scenario("broadband", 5, 10.0)
            .net(net)
            .config(config().tick_rate(10).desync_memory(3_000_000));
        let report = with_faults(scenario, faults)
            .run(Noise::default().with_state_bytes(1_000_000))
            .unwrap();
        let is_repair =
            |event: &quickmarch::sim::PeerEvent| matches!(event.kind, EventKind::Resynced { .. });
        assert!(
            report.is_success() && report.peers[4].events.iter().any(is_repair),
            "{faults}: {:?}",
            report.peers
        );
    }
}

#[test]
fn the_end_of_a_match_waits_for_a_slow_repair() {
    let scenario = scenario("lan", 3, 3.0)
        .net(Profile::default().with_uplink(300_000))
        .config(config().silence_timeout(secs(2.0)));
    let report = with_faults(scenario, "desync:1@2.5")
        .run(Noise::default().with_state_bytes(300_000))
        .unwrap();
    assert!(
        report.is_success() && report.peers[0].events.last().unwrap().at_s > 10.0,
        "{:?}",
        report.peers
    );
}

#[test]
fn the_minority_plays_on_if_everybody_who_was_right_has_left() {
    let mut table = desynced(3, config(), &[2]);
    table.run_until(|table| {
        table.players[2].find(|event| matches!(event, Event::Desync(_)).then_some(())).len() == 2
    });
    (0..2).for_each(|player| table[player].leave());
    table.run(3.0);
    assert_eq!((table[2].phase(), table.players[2].diagnoses().len()), (Phase::Playing, 1));
    assert_ends_agreed(&mut table);
}

#[test]
fn the_spectators_of_a_host_that_desyncs_end_in_the_right_state() {
    let report = with_faults(scenario("wifi", 3, 15.0).spectators(2), "desync:0@2")
        .run(Noise::default())
        .unwrap();
    assert!(report.is_success(), "{:?}", report.peers);
}

#[test]
#[ignore = "a long match"]
fn a_player_outvoted_by_one_who_has_since_been_repaired_stays_in() {
    let mut outvoted = 0;
    for seed in 0..40 {
        let config = config().tick_rate(10).trust_host(true);
        let scenario = scenario("awful", 3, 6.0).seed(seed).config(config);
        let report = play(scenario, "cut:2-0@1.118 desync:0@4.576 desync:1@4.585");
        let diagnoses = &report.peers[2].diagnoses;
        outvoted += usize::from(diagnoses.iter().any(|found| found.minority == [PeerId(2)]));
        assert_all_agreed(&report);
    }
    assert!(outvoted > 0);
}
