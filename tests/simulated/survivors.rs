//! No match is lost while somebody has its state.

use std::time::Duration;

use quickmarch::sim::{EventKind, Noise, PeerEvent, Report, Scenario};
use quickmarch::{
    Event, Game, MatchResult, PaceRequest, PeerId, Petition, Phase, SeatId, SessionError, Tick,
};
use serde::{Deserialize, Serialize};

use crate::profiles::{scenario, with_faults};
use crate::results::{assert_all_agreed, play, results};
use crate::table::{Order, Recorder, Table, TableOf, config, endless_patience, secs};

fn is_playing_on(event: &Event) -> bool {
    matches!(event, Event::PlayingOn)
}

/// Two of four, who have just been told that they are too few.
fn two_of_four() -> Table {
    let mut table = Table::playing("broadband", 1, 4, config());
    table[2].submit(Order::Number(7)).unwrap();
    table.run(1.0);
    table.crash(0);
    table.run(8.0);
    table.crash(1);
    table
        .run_until(|table| table.present().all(|player| player.session.phase() == Phase::Isolated));
    table
}

#[test]
#[ignore = "a long match"]
fn survivors_with_no_quorum_can_save_and_play_on_after_a_minute() {
    let mut table = two_of_four();
    assert_eq!(table.save(3).snapshot().decode::<Recorder>().unwrap().sum, 7);
    table.run(50.0);
    assert!(table.present().all(|player| !player.has(is_playing_on)));
    table.run(12.0);
    assert!(table.present().all(|player| player.has(is_playing_on)));
    table.finish();
    for end in table.present().map(|player| player.finishes().remove(0)) {
        assert_eq!(
            (end.result, end.confirmed_by),
            (MatchResult::Unconfirmed, vec![PeerId(2), PeerId(3)])
        );
    }
}

#[test]
#[ignore = "a long match"]
fn two_crashes_eight_seconds_apart_leave_the_other_two_to_play_the_match_out() {
    let report = play(scenario("lan", 4, 60.0), "kill:0@10 kill:1@18");
    assert_eq!(results(&report)[2..], [Some(MatchResult::Unconfirmed); 2]);
    assert!(report.is_success() && report.peers[2].checksum == report.peers[3].checksum);
}

#[test]
fn the_game_can_have_survivors_play_on_sooner() {
    let mut table = two_of_four();
    (2..4).for_each(|player| table[player].play_on());
    table.run(2.0);
    assert!(table.present().all(|player| player.session.phase() == Phase::Playing));
}

#[test]
fn a_lone_survivor_of_three_plays_on_only_when_told_to() {
    let mut table = Table::playing("broadband", 1, 3, config());
    (0..2).for_each(|player| table.crash(player));
    table.run(150.0);
    assert_eq!(table[2].phase(), Phase::Isolated);
    table[2].play_on();
    table.run(1.0);
    table.finish();
    assert_eq!(table.players[2].results(), [MatchResult::Unconfirmed]);
}

#[test]
fn a_lone_survivor_is_promised_no_drop_and_gets_a_save_before_its_session_ends() {
    let mut table = Table::playing("broadband", 1, 3, config());
    table[2].submit(Order::Number(7)).unwrap();
    table.run(2.0);
    (0..2).for_each(|player| table.crash(player));
    table.run(200.0);
    let survivor = &table.players[2];
    let waits = survivor
        .find(|event| if let Event::Waiting(all) = event { Some(all.clone()) } else { None });
    assert!(waits.last().unwrap().iter().all(|awaited| awaited.dropped_in.is_none()), "{waits:?}");
    let [.., (_, Event::Saved(save)), (_, Event::Ended(SessionError::Isolated))] =
        &survivor.events[..]
    else {
        panic!("{:?}", survivor.events)
    };
    assert_eq!(save.snapshot().decode::<Recorder>().unwrap().sum, 7);
}

#[test]
fn a_wait_that_lasts_to_the_end_of_the_match_is_taken_off_the_screen() {
    let mut table = Table::playing("broadband", 1, 2, config());
    table.crash(0);
    table.run(2.0);
    table[1].leave();
    table.run(1.0);
    let events = &table.players[1].events;
    assert!(
        matches!(
            events[..],
            [.., (_, Event::Waiting(_)), (_, Event::WaitOver), (_, Event::Ended(_))]
        ),
        "{events:?}"
    );
}

#[test]
#[ignore = "a long match"]
fn a_side_that_plays_on_gives_way_to_one_with_a_quorum() {
    let mut table = Table::playing("broadband", 1, 5, config());
    table.cut_between(&[0, 1, 2], &[3, 4], 90.0);
    table.run(80.0);
    table[3].submit(Order::Number(9)).unwrap();
    table.run(1.0);
    assert_eq!([0, 4].map(|player| table.players[player].game.sum), [0, 9]);
    table.run(30.0);
    table.finish();
    assert!(
        table.players.iter().all(|it| it.game.sum == 0 && it.results() == [MatchResult::Agreed])
    );
}

#[test]
fn players_who_restart_at_once_are_let_back_in_by_a_referee_or_by_a_single_player() {
    for (players, has_referee, faults) in [
        (2, true, "restart:0@5+2 restart:1@5+2"),
        (3, false, "restart:0@5+2 restart:1@5+2"),
        (4, false, "restart:0@5+2 restart:1@5+3 restart:3@5+1"),
    ] {
        let report = play(scenario("lan", players, 20.0).referee(has_referee), faults);
        assert_all_agreed(&report);
        assert_eq!(comebacks(&report, 2), faults.split(' ').count(), "{faults}");
    }
}

/// How many comebacks this slot has seen.
fn comebacks(report: &Report, slot: usize) -> usize {
    let events = report.peers[slot].events.iter();
    events.filter(|event| matches!(event.kind, EventKind::Rejoined { .. })).count()
}

#[test]
#[ignore = "a long search"]
fn a_link_recovers_from_an_outage_in_which_its_packet_number_has_gone_round() {
    let config = endless_patience().tick_rate(120).silence_timeout(secs(595.0));
    let report = play(scenario("lan", 3, 20.0).config(config), "outage:1@5+560");
    assert_all_agreed(&report);
    assert!(report.peers.iter().all(|peer| peer.events.is_empty()), "{:?}", report.peers);
}

#[test]
fn a_pause_ends_when_its_owner_is_dropped() {
    for crashes in [true, false] {
        let mut table = Table::playing("broadband", 1, 3, config());
        table[1].request(PaceRequest::Pause).unwrap();
        table.run(1.0);
        let paused_on = table[0].stats().tick;
        if crashes {
            table.crash(1)
        } else {
            table[1].leave()
        }
        table.run(12.0);
        for stats in table.present().map(|player| player.session.stats()) {
            assert!(stats.pace.paused_by.is_none() && stats.tick > paused_on + 30);
        }
        assert_eq!(table.agreed_drops().len(), 1);
    }
}

/// Another's pause may be ended after half a minute.
#[derive(Default, Serialize, Deserialize)]
struct Tournament;

impl Game for Tournament {
    type Command = Order;

    fn step(&mut self, _: &Tick<Order>) {}

    fn permits(&self, petition: &Petition) -> bool {
        petition.pace.paused_by.is_none() || petition.paused_for >= Duration::from_secs(30)
    }
}

#[test]
fn the_rules_are_told_how_long_a_pause_has_lasted() {
    let mut table = TableOf::<Tournament>::playing("broadband", 1, 2, config());
    table[0].request(PaceRequest::Pause).unwrap();
    for (wait, is_paused) in [(29.0, true), (1.0, false)] {
        table.run(wait);
        table[1].request(PaceRequest::Resume).unwrap();
        table.run(0.5);
        assert!(table.present().all(|it| it.session.stats().pace.paused_by.is_some() == is_paused));
    }
}

#[test]
#[ignore = "a long match"]
fn a_spectator_that_loses_the_host_while_loading_finds_the_match_that_began_without_it() {
    for (seed, net, players, faults) in [
        (5802, "5,5,20", 4, "split:4,5@0+14.164 split:2,5@3.216+10.583"),
        (18110, "awful", 8, "kill:0@0.183"),
    ] {
        let scenario = scenario(net, players, 32.0).seed(seed).spectators(2);
        let report = play(scenario.config(config().tick_rate(10)), faults);
        assert_eq!(results(&report)[players..], [Some(MatchResult::Agreed); 2], "seed {seed}");
    }
}

fn behind_nats(seed: u64, nats: &str) -> Scenario {
    let scenario =
        scenario("awful", 5, 32.0).seed(seed).spectators(2).config(config().tick_rate(5));
    let nats = nats.split(',').map(|nat| nat.parse().unwrap());
    nats.enumerate().fold(scenario, |scenario, (slot, nat)| scenario.nat(slot, nat))
}

#[test]
#[ignore = "a long match"]
fn a_player_behind_a_symmetric_nat_is_back_after_two_outages_on_an_awful_network() {
    let nats = "full-cone,full-cone,symmetric,symmetric,restricted,full-cone,full-cone,full-cone";
    let faults = "burst:0@0.042=400x16 outage:5@0.071+5.295 hitch:3@0.2+0.847 restart:6@0.766+10.508 \
                  burst:2@1.131=1x20000 outage:3@1.526+6.488 kick:1@10.748 outage:3@13.995+14.953";
    let report = play(behind_nats(8691, nats).referee(true).length(secs(45.0)), faults);
    let is_back = |event: &quickmarch::sim::PeerEvent| {
        matches!(event.kind, EventKind::Rejoined { slot: SeatId(3), .. })
    };
    assert!(
        report.is_success() && report.peers[0].events.iter().any(is_back),
        "{:?}",
        report.peers
    );
    assert_eq!(report.peers[3].result, Some(MatchResult::Agreed));
}

#[test]
#[ignore = "a long search"]
fn a_new_address_on_an_awful_network_costs_nobody_its_place() {
    let nats = "full-cone,port-restricted,symmetric,symmetric,full-cone,restricted,restricted";
    for seed in 17830..17850 {
        let report =
            with_faults(behind_nats(seed, nats), "rebind:4@1.13").run(Noise::default()).unwrap();
        assert_all_agreed(&report);
        let mut events = report.peers.iter().flat_map(|peer| &peer.events);
        let only_trails = |event: &PeerEvent| {
            matches!(
                event.kind,
                EventKind::Trailing { .. } | EventKind::TakenBack | EventKind::InStep { .. }
            )
        };
        assert!(events.all(only_trails), "seed {seed}: {:?}", report.peers);
    }
}

#[test]
fn a_player_whose_repair_dies_with_the_referee_is_repaired_by_those_who_got_its_state() {
    let nats = "port-restricted,full-cone,restricted,symmetric,symmetric,port-restricted,symmetric";
    let scenario = crate::profiles::scenario("60,55,5", 6, 6.0)
        .seed(952_090)
        .referee(true)
        .config(config().tick_rate(10));
    let scenario = nats
        .split(',')
        .enumerate()
        .fold(scenario, |scenario, (slot, nat)| scenario.nat(slot, nat.parse().unwrap()));
    let report = play(scenario, "desync:6@2.532 rebind:5@3.622 kill:6@5.48");
    assert!(
        report.peers[..6].iter().all(|peer| peer.result == Some(MatchResult::Agreed)),
        "{:?}",
        report.peers[5].events
    );
}

#[test]
fn a_referee_that_crashes_as_it_decides_a_view_brings_the_quorum_back() {
    let config = config().tick_rate(20).patience(Duration::from_millis(30));
    let scenario = scenario("broadband", 3, 32.0).seed(6705).referee(true).config(config);
    let faults = "cut:3-2@0.239+0.683 speed:1@0.26=61 cut:0-2@6.483+17.94 \
                  restart:1@12.18+0.564 restart:3@13.605+10.395";
    let report = play(scenario, faults);
    let has_played_on = |event: &PeerEvent| event.kind == EventKind::PlayingOn;
    assert!(report.peers[0].events.iter().any(has_played_on));
    assert_all_agreed(&report);
}
