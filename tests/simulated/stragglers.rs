//! Nobody waits for a straggler, and all promises hold for it.

use quickmarch::sim::{EventKind, LinkTrace, Noise, PeerReport, Profile, Report, Scenario};
use quickmarch::{
    Change, Config, Event, PaceRequest, PeerId, Phase, Recording, SeatId, TrailReason,
};

use crate::profiles::{scenario, with_faults};
use crate::replays::Disk;
use crate::results::{assert_all_agreed, play};
use crate::table::{Order, Recorder, Table, config, secs};

fn link(rows: &str) -> LinkTrace {
    format!("time_ms,delay_ms\n{}", rows.replace(' ', "\n")).parse().unwrap()
}

fn far(ms: u32) -> LinkTrace {
    link(&format!("0,{ms} 1000,{ms}"))
}

/// Silent for three seconds in ten.
fn lag_switch() -> LinkTrace {
    link("0,0 6000,0 7000, 8000, 9000,")
}

fn run(scenario: Scenario) -> Report {
    scenario.run(Noise::default()).unwrap()
}

fn has(peer: &PeerReport, wanted: impl Fn(&EventKind) -> bool) -> bool {
    peer.events.iter().any(|event| wanted(&event.kind))
}

fn first_reason(report: &Report, seen_by: usize) -> Option<TrailReason> {
    report.peers[seen_by].events.iter().find_map(|event| match event.kind {
        EventKind::Trailing { reason, .. } => Some(reason),
        _ => None,
    })
}

/// Holds the mean latency and stall of all seated players but `slot` to these bounds.
#[track_caller]
fn assert_others_within(report: &Report, slot: usize, latency_ms: f64, stall: f64) {
    let seated = report.peers.iter().enumerate().filter(|(_, peer)| peer.latency_ms.mean > 0.0);
    let others: Vec<_> = seated.filter(|&(other, _)| other != slot).map(|(_, peer)| peer).collect();
    let mean = |of: fn(&PeerReport) -> f64| {
        others.iter().map(|peer| of(peer)).sum::<f64>() / others.len() as f64
    };
    let figures = (mean(|peer| peer.latency_ms.mean), mean(|peer| peer.stall));
    assert!(
        report.is_success() && figures.0 <= latency_ms && figures.1 <= stall,
        "slot {slot}: {figures:?}"
    );
}

#[test]
fn a_far_player_trails_even_if_it_is_the_host() {
    for slot in [0, 2] {
        let report = run(scenario("broadband", 4, 15.0).link(slot, far(400)));
        assert_others_within(&report, slot, 70.0, 0.01);
        assert!(report.peers[slot].latency_ms.mean <= 960.0);
        assert_eq!(first_reason(&report, 1), Some(TrailReason::Distance));
        assert_eq!(
            has(&report.peers[1], |kind| matches!(kind, EventKind::HostChanged { .. })),
            slot == 0
        );
    }
}

#[test]
fn steady_lag_is_shared_up_to_the_shared_delay() {
    let with = |config| run(scenario("broadband", 3, 15.0).link(1, far(130)).config(config));
    let (shared, unshared) = (with(config()), with(config().shared_delay(secs(0.08))));
    assert_others_within(&shared, 1, 180.0, 0.01);
    assert_others_within(&unshared, 1, 70.0, 0.01);
    assert!(first_reason(&shared, 0).is_none() && unshared.peers[1].latency_ms.mean <= 420.0);
}

#[test]
fn nobody_trails_in_a_duel_with_endless_patience_or_when_most_are_far() {
    let short = |players| scenario("broadband", players, 10.0).link(1, far(400));
    for scenario in
        [short(2), short(3).config(config().patience(secs(60.0))), scenario("400", 3, 10.0)]
    {
        let report = run(scenario);
        assert!(
            report.is_success()
                && first_reason(&report, 0).is_none()
                && report.latency_ms.mean > 400.0
        );
    }
}

#[test]
#[ignore = "a long search"]
fn seven_players_are_spared_the_trouble_of_the_eighth() {
    for slot in [0, 5] {
        let eight = || scenario("broadband", 8, 180.0);
        let switched = run(eight().link(slot, lag_switch()));
        assert_others_within(&switched, slot, 85.0, 0.025);
        assert!(!has(&switched.peers[1], |kind| matches!(kind, EventKind::Dropped { .. })));

        let thin = run(eight().uplink(slot, 28_800));
        assert_others_within(&thin, slot, 85.0, 0.015);
        assert!(thin.peers[slot].latency_ms.mean <= 400.0);

        for fault in [format!("kill:{slot}@30"), format!("hitch:{slot}@30+30")] {
            let report = play(eight(), &fault);
            assert_others_within(&report, slot, 85.0, 2.5 / 177.5);
        }
        assert_others_within(&play(eight(), &format!("slow:{slot}@30=500")), slot, 100.0, 0.03);
    }
}

#[test]
fn a_referee_spares_the_honest_one_of_two_a_lag_switch() {
    let report = run(scenario("broadband", 2, 120.0).referee(true).link(1, lag_switch()));
    assert!(report.peers[0].stall <= 0.025, "{}", report.peers[0].stall);
    assert_all_agreed(&report);
}

#[test]
#[ignore = "a long match"]
fn one_bad_second_of_one_player_leaves_turns_short() {
    let report =
        run(scenario("broadband", 8, 20.0).link(1, link("0,3 10500,900 11570,0 600000,0")));
    assert!(report.is_success() && report.turn_ms.max < 130.0, "{:?}", report.turn_ms);
}

#[test]
fn a_slow_machine_of_two_is_back_within_twenty_seconds_of_an_outage() {
    let scenario = scenario("broadband", 2, 50.0).net(Profile::default().with_uplink(1_000_000));
    let noise = Noise::default().with_state_bytes(100_000);
    let report =
        with_faults(scenario.config(config().checksum_every(30)), "slow:1@1=20 outage:1@3+15")
            .run(noise)
            .unwrap();
    let back = report.peers[0]
        .events
        .iter()
        .find(|event| matches!(event.kind, EventKind::Rejoined { .. }));
    assert!(report.is_success() && back.is_some_and(|event| event.at_s < 18.0 + 20.0), "{back:?}");
}

#[test]
#[ignore = "a long search"]
fn only_the_slow_machine_waits_for_its_repair() {
    let scenario = scenario("broadband", 4, 60.0).net(Profile::default().with_uplink(5_000_000));
    let scenario = with_faults(scenario.config(config().tick_rate(20)), "slow:2@1=35 desync:2@5");
    let report = scenario.run(Noise::default().with_state_bytes(5_000_000)).unwrap();
    assert_all_agreed(&report);
    assert!([0, 1, 3].iter().all(|&slot| report.peers[slot].stall < 0.01), "{:?}", report.peers);
}

#[test]
fn a_player_is_back_in_step_after_a_calm_spell() {
    let report =
        play(scenario("broadband", 3, 20.0).config(config().tick_rate(20)), "outage:2@1+4");
    assert!(
        report.peers.iter().all(|peer| has(peer, |kind| matches!(kind, EventKind::InStep { .. })))
    );
    assert_all_agreed(&report);
}

#[test]
fn no_command_is_lost_or_doubled_whichever_proxy_dies() {
    for proxy in 0..4 {
        let scenario =
            scenario("broadband", 5, 8.0).config(config().tick_rate(20)).link(4, far(400));
        let report = play(
            scenario,
            &format!("burst:4@2.5=20x16 burst:4@3=20x16 kill:{proxy}@3 burst:4@3.5=20x16"),
        );
        assert!(
            report.is_success() && report.commands.issued > 60,
            "{proxy}: {:?}",
            report.commands
        );
    }
}

#[test]
fn a_trailing_players_desync_is_named_and_repaired() {
    let report = play(scenario("broadband", 3, 10.0).link(2, far(400)), "desync:2@3");
    assert!(has(&report.peers[0], |kind| matches!(
        kind,
        EventKind::Resynced { slot: Some(SeatId(2)), .. }
    )));
    assert_eq!(report.peers[0].diagnoses[0].differences[0].path, "digest");
    assert_all_agreed(&report);
}

#[test]
fn a_player_who_desyncs_and_trails_past_the_end_is_sent_the_last_state() {
    let scenario = scenario("lan", 3, 6.0).config(config().tick_rate(10));
    assert_all_agreed(&play(scenario, "hitch:2@0.2+12 desync:2@3"));
}

impl Table {
    /// Three players, of whom this one has trailed since an outage.
    pub fn with_straggler(player: usize, config: Config) -> Self {
        let mut table = Self::playing("broadband", 1, 3, config);
        table.network.disconnect(table.players[player].machine, secs(3.0));
        table.run(4.5);
        table
    }
}

#[test]
fn the_last_command_of_a_player_who_leaves_runs_though_it_goes_by_a_proxy() {
    let slow_ticks = || config().tick_rate(10);
    for (mut table, seat) in [
        (Table::star(3), 1),
        (Table::with_straggler(2, config()), 2),
        (Table::with_straggler(2, slow_ticks()), 2),
    ] {
        table[2].submit(Order::Number(7)).unwrap();
        table[2].leave();
        table.run(2.0);
        for player in table.present() {
            assert_eq!(player.game.orders_of(seat), [Order::Number(7)]);
            assert!(matches!(player.game.changes[..], [(_, Change::Dropped { .. })]));
        }
    }
}

#[test]
fn stats_say_who_trails_and_it_can_pause_save_and_see_its_pending_commands() {
    let mut table = Table::with_straggler(2, config());
    for player in 0..3 {
        let [trailing] = table[player].stats().trailing[..] else { panic!("{player}") };
        assert_eq!((trailing.peer, trailing.reason), (PeerId(2), TrailReason::Stalls));
        assert!(trailing.behind < secs(0.5));
    }
    table[2].submit(Order::Number(7)).unwrap();
    assert_eq!(table[2].pending().len(), 1);
    table[2].request(PaceRequest::Pause).unwrap();
    table.run(1.0);
    assert_eq!(table[0].stats().pace.paused_by, Some(PeerId(2)));
    table[2].request(PaceRequest::Resume).unwrap();
    assert!(table.save(2).tick().0 > 0);
    assert!(table[2].pending().is_empty() && table[0].stats().trailing.len() == 1);
    table.finish();
    table.assert_agreed();
    assert_eq!(table.players[0].game.orders_of(2), [Order::Number(7)]);
}

#[test]
fn a_command_that_ran_only_at_its_cut_off_owner_is_taken_back_runs_once_and_is_not_in_its_replay() {
    let (mut table, disk) = (Table::playing("broadband", 1, 3, config()), Disk::new());
    table[2].record(Recording::new(disk.clone())).unwrap();
    table.run(1.0);
    for other in 0..2 {
        table.network.cut(table.players[2].machine, table.players[other].machine, secs(3.0));
    }
    table[2].submit(Order::Number(7)).unwrap();
    table.run(5.0);
    assert!(table.players[2].has(|event| matches!(event, Event::TakenBack(_))));
    table.finish();
    table.run(1.0);
    assert!(table.players.iter().all(|player| player.game.sum == 7 && player.finishes()[0].agreed));
    let mut replay = disk.replay();
    replay.verify(&mut Recorder::default(), drop).unwrap();
}

#[test]
fn a_spectator_who_comes_to_a_host_that_trails_is_sent_on_to_the_next() {
    let mut table = Table::with_straggler(0, config().spectators(1).password("open"));
    assert_eq!(table[0].lobby().unwrap().host(), PeerId(1));
    assert!(table.join(config().spectate(true).password("shut")).is_some());
    assert!(table.join(config().spectate(true).password("open")).is_none());
    table.run(2.0);
    assert_eq!(table[4].phase(), Phase::Spectating);
}

#[track_caller]
fn assert_none_is_dropped(report: &Report, slots: &[u8]) {
    let is_drop = |kind: &EventKind| matches!(kind, EventKind::Dropped { slot, .. } if slots.contains(&slot.0));
    assert!(
        report.is_success() && !report.peers.iter().any(|peer| has(peer, is_drop)),
        "{:?}",
        report.peers
    );
}

#[test]
fn a_player_who_is_recalled_during_its_outage_blames_nobody_for_the_acks_of_its_new_stream() {
    for kicked_at in [4.0, 5.0, 6.0] {
        let scenario = scenario("lan", 5, 8.0).config(config().tick_rate(5));
        let report =
            play(scenario, &format!("outage:3@1.4+7.5 outage:1@1.8+9.3 kick:4@{kicked_at}"));
        assert_none_is_dropped(&report, &[0, 1, 2, 3]);
    }
}

#[test]
#[ignore = "a long match"]
fn a_large_command_reaches_the_players_of_a_star_over_a_very_lossy_link() {
    let scenario =
        scenario("5,5,20", 8, 32.0).referee(true).config(config().tick_rate(10).star(true));
    assert_all_agreed(&play(scenario, "burst:1@0.2=1x20000"));
}

#[test]
#[ignore = "a long match"]
fn nobody_trails_when_all_have_thin_lines() {
    let scenario = scenario("lan", 8, 30.0).net(Profile::default().with_uplink(64_000));
    let report = run(scenario);
    assert!(
        report.is_success() && first_reason(&report, 1).is_none(),
        "{:?}",
        report.peers[1].events
    );
}

#[test]
fn a_returning_player_is_seated_though_the_host_of_a_side_with_no_quorum_begins_to_trail() {
    let report = play(
        scenario("lan", 6, 6.0).seed(16154).config(config().tick_rate(10)),
        "restart:3@0.037+19.803 kill:5@2.192 slow:1@2.614=477 restart:0@2.859+0.391 outage:4@10.699+10.794",
    );
    let hung = |kind: &EventKind| matches!(kind, EventKind::Dropped { reason, .. } if reason == "stopped running the game");
    assert!(report.is_success() && !has(&report.peers[2], hung), "{:?}", report.peers);
}

#[test]
#[ignore = "a long match"]
fn a_trailing_player_who_has_finished_is_not_dropped_by_one_who_is_a_minute_behind() {
    let nats = "restricted port-restricted restricted port-restricted symmetric full-cone symmetric port-restricted";
    let behind_nats = nats
        .split(' ')
        .enumerate()
        .fold(scenario("awful", 8, 6.0).seed(5520), |it, (slot, nat)| {
            it.nat(slot, nat.parse().unwrap())
        });
    assert_all_agreed(&play(
        behind_nats,
        "outage:5@0.104+0.869 slow:6@0.81=317 restart:6@2.295+1.916 cut:0-3@3.567+0.387 hitch:1@4.327+5.34 \
         split:6@11.621+4.965",
    ));
}

#[test]
#[ignore = "a long match"]
fn a_burst_gets_to_a_stars_player_in_time_though_its_frames_look_like_a_queue() {
    let star = scenario("intercontinental", 8, 6.0).referee(true).config(config().star(true));
    assert_all_agreed(&play(
        star.seed(14820).fps(30),
        "save:7@0.082 loss:6@0.138+1.89=16 burst:0@1.244=400x16",
    ));
}
