//! Guards the figures that the manual gives. They are in virtual time, and so exact. Each is a mean
//! over five long matches there, and held here for one shorter one.

use std::fmt::Write;

use quickmarch::math::Rng;
use quickmarch::sim::{LinkTrace, Noise, Profile, Report};
use skirmish::BotMatch;

use crate::profiles::{clean, scenario};
use crate::table::config;

/// One match may come out this much above the mean that is asked of five.
const ONE_MATCH: f64 = 1.01;

/// The most latency with 2 and with 8 players, and ggrs's at 20 ticks a second.
const STEADY: [(&str, [f64; 2], [f64; 2]); 5] = [
    ("lan", [35.0, 35.0], [75.0, 75.0]),
    ("broadband", [52.0, 68.0], [75.0, 125.0]),
    ("wifi", [85.0, 88.0], [125.0, 175.0]),
    ("intercontinental", [168.0, 172.0], [176.0, 225.0]),
    ("awful", [322.0, 340.0], [377.0, 427.0]),
];

#[track_caller]
fn assert_smooth(report: &Report, latency: f64, case: impl std::fmt::Debug) {
    assert_smooth_on_average(std::slice::from_ref(report), latency, case);
}

/// For a figure that differs between seeds by more than its distance from the bound.
#[track_caller]
fn assert_smooth_on_average(reports: &[Report], latency: f64, case: impl std::fmt::Debug) {
    let mean = |of: fn(&Report) -> f64| reports.iter().map(of).sum::<f64>() / reports.len() as f64;
    let figures = (mean(|it| it.latency_ms.mean), mean(|it| it.stall), mean(|it| it.speed));
    assert!(
        figures.0 <= latency && figures.1 <= 0.01 && figures.2 >= 0.99,
        "{case:?}: {figures:?}"
    );
}

fn delay_at(report: &Report, seconds: f64) -> f64 {
    report.delay_ms.iter().rfind(|&&(at, _)| at <= seconds).unwrap().1
}

#[test]
#[ignore = "a long search"]
fn steady_networks_have_a_short_and_steady_delay() {
    for (net, most, _) in STEADY {
        for (players, most, upload) in [(2, most[0], 3800), (8, most[1], 27_000)] {
            let report = clean(scenario(net, players, 65.0));
            assert_smooth(&report, most * ONE_MATCH, (net, players));
            assert!(report.turn_ms.changes <= 6, "{net}, {players}: {:?}", report.turn_ms);
            assert!(net != "broadband" || report.upload_bytes_per_s <= upload);
        }
    }
}

#[test]
#[ignore = "a long search"]
fn frames_add_at_most_20_ms_and_a_low_tick_rate_is_as_quick_as_ggrs() {
    for (net, most, ggrs) in STEADY {
        for (players, most, ggrs) in [(2, most[0], ggrs[0]), (8, most[1], ggrs[1])] {
            // A frame more or less is 17 ms, and chance decides that in one short match.
            let framed =
                [1, 2, 3].map(|seed| clean(scenario(net, players, 35.0).seed(seed).fps(60)));
            let mean = |of: fn(&Report) -> f64| framed.iter().map(of).sum::<f64>() / 3.0;
            let figures = (mean(|it| it.latency_ms.mean), mean(|it| it.stall), mean(|it| it.speed));
            assert!(
                figures.0 <= most + 20.0 && figures.1 <= 0.01 && figures.2 >= 0.99,
                "{net}, {players}: {figures:?}"
            );
            assert_smooth(
                &clean(scenario(net, players, 65.0).config(config().tick_rate(20))),
                ggrs * ONE_MATCH + 2.0,
                (net, players, "20 Hz"),
            );
        }
    }
}

#[test]
#[ignore = "a long match"]
fn at_a_low_tick_rate_packets_are_sent_twice_only_where_that_saves_a_tick() {
    let at_20 = |net| clean(scenario(net, 8, 40.0).config(config().tick_rate(20)));
    for (net, latency, upload) in [
        ("lan", 80.0, 9000),
        ("broadband", 80.0, 20_000),
        ("wifi", 130.0, 13_000),
        ("intercontinental", 180.0, 22_000),
        ("awful", 390.0, 26_000),
    ] {
        let report = at_20(net);
        assert_smooth(&report, latency, net);
        assert!(report.upload_bytes_per_s <= upload, "{net}: {}", report.upload_bytes_per_s);
    }
}

#[test]
#[ignore = "a long search"]
fn at_10_and_30_ticks_a_second_the_latency_is_at_most_that_of_ggrs() {
    for (net, ggrs) in [
        ("lan", [151.0, 50.0]),
        ("broadband", [248.0, 84.0]),
        ("wifi", [250.0, 117.0]),
        ("intercontinental", [351.0, 184.0]),
        ("awful", [650.0, 385.0]),
    ] {
        // A slow match has few ticks to take a mean over.
        for ((tick_rate, seeds), ggrs) in [(10, 5), (30, 1)].into_iter().zip(ggrs) {
            let run = |seed| {
                clean(scenario(net, 8, 65.0).seed(seed).config(config().tick_rate(tick_rate)))
            };
            let reports: Vec<_> = (1..=seeds).map(run).collect();
            assert_smooth_on_average(&reports, ggrs * ONE_MATCH + 2.0, (net, tick_rate));
        }
    }
}

#[test]
fn no_frame_rate_bends_the_speed_of_the_game() {
    for (tick_rate, fps) in [(20, 144), (20, 75), (30, 144), (60, 144)] {
        let report = clean(scenario("lan", 2, 65.0).config(config().tick_rate(tick_rate)).fps(fps));
        assert!((0.998..1.002).contains(&report.speed), "{tick_rate}, {fps}: {}", report.speed);
    }
}

#[test]
fn the_delay_follows_a_step_in_the_lag_both_ways() {
    let report = clean(scenario("step", 2, 180.0));
    assert_smooth(&report, 100.0, "step");
    assert!(
        delay_at(&report, 62.0) >= 150.0 && delay_at(&report, 126.0) == delay_at(&report, 59.0)
    );
}

#[test]
#[ignore = "a long search"]
fn thirty_two_players_are_quick_and_thrifty() {
    let reports = [1, 2, 3].map(|seed| clean(scenario("broadband", 32, 12.0).seed(seed)));
    assert_smooth_on_average(&reports, 105.0, 32);
    assert!(reports.iter().all(|report| report.upload_bytes_per_s <= 64_000));
}

#[test]
#[ignore = "a long search"]
fn large_armies_take_hardly_more_upload_than_small_ones() {
    let [small, large] = [10, 200].map(|army| {
        let battle = scenario("broadband", 8, 15.0).config(config().tick_rate(20));
        battle.run(BotMatch::default().with_army(army)).unwrap()
    });
    let uploads = (small.upload_bytes_per_s, large.upload_bytes_per_s);
    assert!(large.is_success() && uploads.1 * 4 <= uploads.0 * 5, "{uploads:?}");
    assert!(large.commands.issued * 10 >= small.commands.issued * 9);
}

/// A radio link that holds everything back during each outage, and then delivers it at once.
fn radio(outages: &[(u32, u32)]) -> LinkTrace {
    let mut rows = String::from("time_ms,delay_ms\n");
    for ms in (0..120_000).step_by(20) {
        let ends = outages.iter().find(|&&(from, until)| (from..until).contains(&ms));
        writeln!(rows, "{ms},{}", ends.map_or(0, |(_, until)| until - ms) + ms / 20 % 7 * 3)
            .unwrap();
    }
    rows.parse().unwrap()
}

#[test]
fn outages_raise_the_delay_only_while_they_keep_coming_and_a_long_one_drops_nobody() {
    let spell: Vec<_> = (10..18).map(|second| (second * 1000, second * 1000 + 400)).collect();
    let report = clean(
        scenario("broadband", 2, 60.0)
            .link(1, radio(&[&spell[..], &[(30_000, 30_900), (40_000, 49_000)]].concat())),
    );
    assert!(
        delay_at(&report, 17.0) > 300.0 && report.peers.iter().all(|peer| peer.events.is_empty())
    );
    assert!(
        report.delay_ms.iter().all(|&(at, delay)| at < 24.0 || delay <= 130.0)
            && delay_at(&report, 24.0) <= 130.0,
        "{:?}",
        report.delay_ms
    );
}

/// Eight players who each give one and a half commands a second, of 8 to 56 bytes.
fn archers(seconds: u32) -> Noise {
    let (mut rng, mut rows) = (Rng::new(1), String::from("time_ms,player,bytes\n"));
    for ms in (0..seconds * 1000).step_by(83) {
        writeln!(rows, "{ms},{},{}", rng.below(8), 8 + rng.below(48)).unwrap();
    }
    Noise::default().with_trace(rows.parse().unwrap())
}

#[test]
#[ignore = "a long search"]
fn eight_players_on_modems_play_within_the_limit_that_they_are_told() {
    let report =
        scenario("modem", 8, 240.0).config(config().upload_limit(3400)).run(archers(240)).unwrap();
    let figures = (report.latency_ms.mean, report.stall, report.speed, report.upload_bytes_per_s);
    assert!(
        report.is_success()
            && figures.0 <= 420.0
            && figures.1 <= 0.03
            && figures.2 >= 0.97
            && figures.3 <= 3420,
        "{figures:?}"
    );
}

#[test]
#[ignore = "a long search"]
fn a_thin_line_that_nobody_was_told_of_is_found_and_nobody_is_dropped() {
    for bits in [28_800, 100_000] {
        let net = Profile::default().with_uplink(bits);
        let report = scenario("lan", 8, 150.0).net(net).run(archers(150)).unwrap();
        assert!(
            report.is_success() && report.speed >= 0.9,
            "{bits}: {} {:?}",
            report.speed,
            report.error
        );
        assert!(report.peers.iter().all(|peer| peer.events.is_empty()));
    }
}
