//! A match has one result, and each peer is told the truth about it.

use quickmarch::sim::{EventKind, Noise, Profile, Report, Scenario, Servers, Status, Workload};
use quickmarch::{Change, Checksum, Event, MatchResult, PeerId, Phase, Recording, TickNumber};

use crate::profiles::{scenario, with_faults};
use crate::replays::Disk;
use crate::table::{Order, Player, Table, config, secs};

pub fn play(scenario: Scenario, faults: &str) -> Report {
    with_faults(scenario, faults).run(Noise::default()).unwrap()
}

pub fn results(report: &Report) -> Vec<Option<MatchResult>> {
    report.peers.iter().map(|peer| peer.result).collect()
}

#[track_caller]
pub fn assert_all_agreed(report: &Report) {
    let first = &report.peers[0];
    for peer in &report.peers {
        assert_eq!(
            (peer.result, peer.tick, peer.checksum),
            (Some(MatchResult::Agreed), first.tick, first.checksum),
            "{:?}",
            report.peers
        );
    }
    assert!(report.is_success());
}

fn has_seen_a_drop(player: &Player) -> bool {
    player.game.changes.iter().any(|(_, change)| matches!(change, Change::Dropped { .. }))
}

#[test]
fn when_a_cable_is_pulled_between_two_players_neither_win_is_agreed() {
    for unplugged in 0..2 {
        let mut table = Table::playing("broadband", 1, 2, config());
        table.network.disconnect(table.players[unplugged].machine, secs(1000.0));
        table.run_until(|table| table.players.iter().all(has_seen_a_drop));
        (0..2).for_each(|player| _ = table[player].submit(Order::Finish).unwrap());
        table.run(20.0);
        for (id, player) in (0..).zip(&table.players) {
            let [end] = &player.finishes()[..] else { panic!("{:?}", player.events) };
            assert_eq!(
                (end.result, end.agreed, &end.confirmed_by[..]),
                (MatchResult::Unconfirmed, false, &[PeerId(id)][..])
            );
            assert!(player.has(|event| matches!(event, Event::PlayingOn)));
        }
    }
}

#[test]
fn the_survivor_of_a_conceded_match_has_an_agreed_result() {
    for leaver in 0..2 {
        let mut table = Table::playing("broadband", 1, 2, config());
        table[leaver].leave();
        table.run(1.0);
        assert_eq!(table.agreed_drops().len(), 1);
        assert_eq!(
            table.players[1 - leaver].finishes()[0].confirmed_by,
            [PeerId(1 - leaver as u8)]
        );
    }
}

#[test]
fn of_two_players_the_one_who_cannot_reach_its_servers_waits_and_gets_back_in() {
    for (unplugged, servers) in [(0, Servers::None), (1, Servers::None), (1, Servers::Stun)] {
        let mut table = Table::empty("broadband", 1);
        (0..2).for_each(|_| _ = table.enter_room(None, servers, 2));
        table.start();
        table.network.disconnect(table.players[unplugged].machine, secs(40.0));
        table.run(39.0);
        let [waiting, playing] = [unplugged, 1 - unplugged].map(|player| &table.players[player]);
        assert_eq!(
            [waiting, playing].map(|player| (player.session.phase(), has_seen_a_drop(player))),
            [(Phase::Isolated, false), (Phase::Playing, true)]
        );
        table.run(20.0);
        table.finish();
        table.assert_agreed();
        assert!(table.players[1 - unplugged].has(|event| matches!(event, Event::QuorumRestored)));
    }
}

#[test]
fn a_peer_cut_off_in_the_last_ticks_is_told_so_and_its_replay_has_no_void_tick() {
    let disks = [Disk::new(), Disk::new()];
    let scenario = scenario("intercontinental", 3, 6.0)
        .record_with(0, Recording::new(disks[0].clone()))
        .record_with(2, Recording::new(disks[1].clone()));
    let report =
        play(scenario, "oneway:2-0@5.78 oneway:2-1@5.78 burst:2@5.781=1x16 outage:2@6.3+60");
    assert_eq!(results(&report), [Some(MatchResult::Agreed), Some(MatchResult::Agreed), None]);
    assert!(report.peers[2].events.iter().any(|event| event.kind == EventKind::Isolated));

    let [mut whole, mut cut_off] = disks.map(|disk| disk.replay());
    let last = *cut_off.ticks().unwrap().end();
    let state_on_last = |replay: &mut quickmarch::Replay<_>| {
        let mut game = Noise::default().build(replay.header().setup());
        replay.seek(&mut game, last).unwrap();
        Checksum::of(&game).unwrap()
    };
    assert!(last > TickNumber(300));
    assert_eq!(state_on_last(&mut cut_off), state_on_last(&mut whole));
}

#[test]
#[ignore = "a long search"]
fn a_cut_or_a_crash_in_the_last_two_seconds_never_leaves_two_agreed_ends() {
    for players in [2, 3, 4, 8] {
        let mut cut_short = 0;
        for step in 0..=20 {
            let (at, slot) = (1.0 + step as f64 * 0.11, step % players);
            let half: Vec<_> =
                (0..players / 2).map(|k| ((slot + k) % players).to_string()).collect();
            for fault in [
                format!("kill:{slot}@{at}"),
                format!("outage:{slot}@{at}+1000"),
                format!("split:{}@{at}+1000", half.join(",")),
            ] {
                let scenario = scenario("intercontinental", players, 3.0).seed(step as u64);
                let report = play(
                    scenario.config(config().tick_rate(10).rejoin_timeout(secs(15.0))),
                    &fault,
                );
                let agreed =
                    report.peers.iter().filter(|it| it.result == Some(MatchResult::Agreed));
                let ends: Vec<_> = agreed.map(|peer| (peer.tick, peer.checksum)).collect();
                assert!(ends.windows(2).all(|pair| pair[0] == pair[1]), "{players}, {fault}");
                assert!(players == 2 || ends.len() >= players / 2, "{players}, {fault}");
                cut_short += usize::from(ends.len() < players);
            }
        }
        assert!(cut_short > 50, "{players}: {cut_short}");
    }
}

#[test]
fn a_dropped_player_learns_the_end_from_anybody_who_is_still_there() {
    let mut table = Table::playing("broadband", 1, 4, config());
    table.network.disconnect(table.players[3].machine, secs(30.0));
    table.run(12.0);
    table[0].submit(Order::Finish).unwrap();
    table.run(2.0);
    table[0].leave();
    table.run(30.0);
    let told = table.players[3].find(|event| {
        if let Event::FinishedElsewhere(end) = event { Some(end.clone()) } else { None }
    });
    let ([told], [end]) = (&told[..], &table.players[2].finishes()[..]) else { panic!("{told:?}") };
    assert_eq!(
        (told.result, told.tick, told.checksum, &told.confirmed_by[..]),
        (MatchResult::Agreed, end.tick, end.checksum, &[0, 1, 2].map(PeerId)[..])
    );
    assert_eq!(table.players[3].finishes(), []);
}

#[test]
#[ignore = "a long search"]
fn a_slow_machine_on_a_thin_line_that_is_repaired_ends_agreed() {
    let scenario = scenario("lan", 3, 40.0)
        .net(Profile::default().with_uplink(250_000))
        .config(config().tick_rate(10));
    let scenario = with_faults(scenario, "slow:2@1=60 desync:2@5");
    assert_all_agreed(&scenario.run(Noise::default().with_state_bytes(1_000_000)).unwrap());
}

#[test]
fn a_repair_that_overlaps_an_outage_at_the_end_leaves_the_majority_agreed() {
    let scenario = scenario("awful", 3, 6.0).seed(500_001_410).fps(60);
    let report = play(scenario, "split:2@0.04+4.47 desync:0@10.378 outage:2@11.315+15.369");
    assert_eq!(results(&report)[..2], [Some(MatchResult::Agreed); 2]);
    assert!(report.is_success() && report.peers[0].checksum == report.peers[1].checksum);
}

#[test]
fn a_restart_at_the_end_and_a_desync_while_it_is_awaited_leave_the_rest_agreed() {
    let scenario = scenario("5,5,20", 4, 6.0).seed(15032).config(config().tick_rate(10));
    let report = play(
        scenario,
        "split:0,1,3@2.669+4.552 restart:2@5.738+0.449 outage:1@6.49+0.918 desync:0@11.173",
    );
    assert_eq!([0, 1, 3].map(|slot| report.peers[slot].result), [Some(MatchResult::Agreed); 3]);
    assert!(report.is_success(), "{:?}", report.peers);
}

#[test]
#[ignore = "a long match"]
fn an_even_split_that_heals_is_a_success_whichever_half_is_named() {
    for side in ["0,1", "2,3"] {
        let report = play(scenario("lan", 4, 30.0), &format!("split:{side}@5+15"));
        assert_all_agreed(&report);
        assert!(report.peers.iter().all(|peer| peer.status == Status::Playing));
    }
}
