//! Whole matches on each kind of network. Their figures are in virtual time, so they are exact.

use quickmarch::limits::MAX_DATAGRAM_BYTES;
use quickmarch::sim::{EventKind, Noise, Report, Scenario};
use skirmish::BotMatch;

use crate::table::secs;

pub fn scenario(net: &str, players: usize, seconds: f64) -> Scenario {
    Scenario::new().net(net.parse().unwrap()).players(players).length(secs(seconds))
}

/// `faults` are separated by spaces.
pub fn with_faults(scenario: Scenario, faults: &str) -> Scenario {
    faults.split(' ').fold(scenario, |scenario, fault| scenario.fault(fault.parse().unwrap()))
}

#[track_caller]
pub fn clean(scenario: Scenario) -> Report {
    let report = scenario.run(Noise::default()).unwrap();
    assert!(
        report.is_success()
            && report.commands.refused + report.commands.unrun == 0
            && report.commands.issued > 0,
        "{report:?}"
    );
    assert!(report.largest_datagram <= MAX_DATAGRAM_BYTES);
    report
}

#[test]
fn a_seed_repeats_its_run_and_another_does_not() {
    let run = |seed| clean(scenario("awful", 3, 10.0).fps(60).seed(seed));
    assert_eq!(run(1), run(1));
    assert_ne!(run(1).peers[0].checksum, run(2).peers[0].checksum);
}

#[test]
fn half_a_second_of_lag_settles_on_turns_of_a_quarter_second() {
    let report = clean(scenario("500", 2, 60.0));
    assert!((250.0..=275.0).contains(&report.turn_ms.last) && report.speed >= 0.97, "{report:?}");
}

#[test]
fn turns_grow_with_the_lag_and_come_back() {
    let turns = clean(scenario("step", 2, 180.0)).turn_ms;
    assert!(turns.max >= 75.0 && turns.last == turns.min && turns.min == 25.0, "{turns:?}");
}

#[test]
fn one_bad_link_raises_the_delay_for_all_and_only_while_it_lasts() {
    let trace = "time_ms,delay_ms\n0,0\n10000,200\n20000,0\n60000,0".parse().unwrap();
    let turns = clean(scenario("broadband", 4, 45.0).link(3, trace)).turn_ms;
    assert!(turns.max >= 115.0 && turns.last <= 35.0, "{turns:?}");
}

#[test]
#[ignore = "a long match"]
fn a_large_command_and_a_burst_both_run_and_stall_nobody() {
    for (fault, count) in
        [("burst:1@6=1x65536", 1), ("burst:1@6=1x4320", 1), ("burst:1@6=400x16", 400)]
    {
        // With no loss, any stall would be the burst's doing.
        let calm = || scenario("20,3", 8, 12.0);
        let (usual, burst) = (clean(calm()), clean(calm().fault(fault.parse().unwrap())));
        assert_eq!(burst.commands.issued, usual.commands.issued + count);
        assert_eq!((burst.stall, burst.turn_ms.max), (0.0, usual.turn_ms.max), "{fault}");
    }
}

#[test]
fn a_large_command_on_a_thin_line_is_paced_and_does_not_delay_the_others() {
    let thin = "20,3".parse::<quickmarch::sim::Profile>().unwrap().with_uplink(512_000);
    let report =
        clean(scenario("lan", 3, 20.0).net(thin).fault("burst:1@6=1x65536".parse().unwrap()));
    assert!(report.stall < 0.005 && report.peers[0].latency_ms.mean < 80.0, "{report:?}");
}

#[test]
fn a_command_trace_is_played_row_for_row() {
    let rows: String =
        (0..300).map(|i| format!("{},{},{}\n", i / 10 * 250, i % 3, i * 7 % 500)).collect();
    let noise =
        Noise::default().with_trace(format!("time_ms,player,bytes\n{rows}").parse().unwrap());
    let report = scenario("awful", 3, 20.0).run(noise).unwrap();
    assert!(report.is_success() && report.commands.issued == 300, "{report:?}");
}

#[test]
#[ignore = "a long match"]
fn bots_play_skirmish_to_agreement_and_a_planted_desync_is_reported_and_repaired() {
    let skirmish = || scenario("wifi", 3, 30.0);
    let report = skirmish().run(BotMatch::default()).unwrap();
    assert!(report.is_success() && report.commands.issued > 50, "{report:?}");

    let report = skirmish().fault("desync:1@10".parse().unwrap()).run(BotMatch::default()).unwrap();
    assert!(report.agreed && matches!(report.peers[0].events[0].kind, EventKind::Desync { .. }));
}

#[test]
#[ignore = "a long match"]
fn commands_get_through_under_an_upload_limit_that_the_beats_alone_nearly_fill() {
    let report = scenario("broadband", 8, 60.0)
        .config(crate::table::config().upload_limit(2000))
        .run(Noise::default())
        .unwrap();
    assert!(
        report.is_success() && report.commands.unrun * 10 < report.commands.issued,
        "{report:?}"
    );
}
