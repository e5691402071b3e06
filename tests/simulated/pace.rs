//! Pausing, game speed, and machines that cannot keep up.

use quickmarch::sim::{EventKind, Noise};
use quickmarch::{Event, PaceRequest, PeerId, SeatId, Speed, WaitReason};

use crate::profiles::scenario;
use crate::table::{Order, Table, config, endless_patience, secs};

impl Table {
    fn ticks_in(&mut self, seconds: f64) -> u32 {
        let before = self[0].stats().tick;
        self.run(seconds);
        self[0].stats().tick.0 - before.0
    }
}

#[test]
fn all_pause_after_one_tick_and_commands_given_meanwhile_run_afterwards() {
    let mut table = Table::playing("wifi", 1, 3, config());
    table[1].request(PaceRequest::Pause).unwrap();
    table[1].submit(Order::Number(1)).unwrap();
    table.run(1.0);
    (2..4).for_each(|n| _ = table[2].submit(Order::Number(n)).unwrap());
    assert_eq!(table.ticks_in(60.0), 0);
    for player in table.present() {
        let stats = player.session.stats();
        assert_eq!((stats.tick, stats.pace.paused_by), (table[0].stats().tick, Some(PeerId(1))));
        assert!(
            player.has(|event| matches!(event, Event::Pace(_)))
                && player.game.orders_of(2).is_empty()
        );
    }
    table[0].request(PaceRequest::Resume).unwrap();
    table.run(1.0);
    assert_eq!(table.agreed_drops(), []);
    assert_eq!(table.players[0].game.orders_of(2), [2, 3].map(Order::Number));
}

#[test]
fn the_game_decides_who_may_resume_and_knows_when_that_player_has_gone() {
    let mut table = Table::playing("broadband", 1, 3, config());
    table[1].submit(Order::BeStrict).unwrap();
    table[1].request(PaceRequest::Pause).unwrap();
    table.run(1.0);
    table[0].request(PaceRequest::Resume).unwrap();
    assert_eq!(table.ticks_in(1.0), 0);
    assert!(table.players[0].has(|event| matches!(event, Event::Denied(PaceRequest::Resume))));
    table[1].leave();
    table.run(1.0);
    table[0].request(PaceRequest::Resume).unwrap();
    assert!(table.ticks_in(1.0) > 50);
}

#[test]
fn the_speed_changes_for_all_and_the_delay_keeps_its_length() {
    let mut table = Table::playing("intercontinental", 1, 3, config());
    for percent in [400, 50, 100] {
        table[2].request(PaceRequest::Speed(Speed::percent(percent))).unwrap();
        table.run(12.0);
        let (ticks, turn) = (table.ticks_in(10.0), table[0].stats().turn_length);
        assert!(
            ticks.abs_diff(6 * percent) < percent / 5 && (secs(0.06)..secs(0.13)).contains(&turn),
            "{percent}%: {ticks}, {turn:?}"
        );
    }
    assert_eq!(table.agreed_drops(), []);
}

#[test]
#[ignore = "a long match"]
fn a_slow_machine_is_named_and_slows_the_match_until_it_recovers() {
    let slow = scenario("broadband", 3, 30.0).fault("slow:1@0=30".parse().unwrap());
    let report = slow.clone().run(Noise::default()).unwrap();
    assert!(
        report.is_success() && (0.47..0.56).contains(&report.speed) && report.turn_ms.max < 60.0,
        "{report:?}"
    );
    assert!(
        report.peers.iter().all(|peer| matches!(
            peer.events[0].kind,
            EventKind::Slow { slot: Some(SeatId(1)), .. }
        ))
    );
    let recovered = slow
        .length(secs(120.0))
        .fault("slow:1@10=1".parse().unwrap())
        .run(Noise::default())
        .unwrap();
    assert!(recovered.speed > 0.85, "{recovered:?}");
}

#[test]
fn a_hitch_or_a_low_frame_rate_is_not_taken_for_a_slow_machine() {
    let report = scenario("wifi", 3, 20.0)
        .config(endless_patience())
        .fps(12)
        .fault("hitch:1@6+2".parse().unwrap())
        .run(Noise::default())
        .unwrap();
    assert!(
        report.is_success() && report.peers.iter().all(|peer| peer.events.is_empty()),
        "{report:?}"
    );
}

#[test]
fn below_the_floor_the_others_wait_and_are_told_that_it_is_the_machine() {
    let mut table = Table::playing("broadband", 1, 2, config().slowest_speed(Speed::percent(80)));
    table.players[1].awake = false;
    let mut reasons = Vec::new();
    for _ in 0..100 {
        table.run(0.05);
        let player = &mut table.players[1];
        player.session.advance_within(&mut player.game, quickmarch::Budget::ticks(1)).unwrap();
        reasons.extend(table[0].stats().awaited.iter().map(|awaited| awaited.reason));
    }
    let pace = table[0].stats().pace;
    assert_eq!((pace.speed, pace.slowed_by), (Speed::percent(80), Some(PeerId(1))));
    assert!(
        reasons.iter().filter(|&&reason| reason == WaitReason::Slow).count() > 70,
        "{reasons:?}"
    );
}

#[test]
fn statistics_name_the_player_whose_network_lags() {
    let mut table = Table::gathered("broadband", 1, 4, config());
    table.network.set_link(table.players[2].machine, "time_ms,delay_ms\n0,120".parse().unwrap());
    table.start();
    table.run(3.0);
    assert!([0, 1, 3].iter().all(|&player| table[player].stats().furthest == Some(PeerId(2))
        && table[player].stats().pace.slowed_by.is_none()));
}
