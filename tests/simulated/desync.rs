//! Checksums.

use quickmarch::sim::{Noise, Scenario};
use quickmarch::{DesyncCause, Event, PeerId};

use crate::table::{Table, config, secs};

#[test]
#[ignore = "a long match"]
fn a_planted_desync_is_reported_with_its_tick_within_a_second_and_a_round_trip() {
    for (seed, (net, round_trip)) in [("lan", 0.0), ("wifi", 0.11), ("intercontinental", 0.27)]
        .into_iter()
        .cycle()
        .take(30)
        .enumerate()
    {
        let mut table = Table::playing(net, seed as u64, 3, config());
        table.run(1.0 + seed as f64 * 0.037);
        table.players[2].game.sum += 1;
        let first_bad = table[2].stats().tick + 1;
        table.run(1.0 + round_trip);
        for (player, others) in [(0, vec![2]), (1, vec![2]), (2, vec![0, 1])] {
            let mut found = table.players[player].find(|event| {
                if let Event::Desync(d) = event { Some((d.peer, d.tick, d.cause)) } else { None }
            });
            found.sort_by_key(|&(peer, ..)| peer);
            let expected: Vec<_> = others
                .into_iter()
                .map(|peer| (PeerId(peer), first_bad, DesyncCause::State))
                .collect();
            assert_eq!(found, expected, "{net}, seed {seed}");
        }
        table.finish();
        assert!(table.players.iter().all(|player| player.finishes()[0].agreed));
    }
}

#[test]
#[ignore = "a long search"]
fn a_thousand_clean_seeds_report_no_desync() {
    for seed in 0..1000u64 {
        let net = ["lan", "broadband", "wifi", "intercontinental", "awful"][seed as usize % 5];
        let config = config()
            .checksum_every(1 + seed as u32 % 7 / 6 * 9)
            .tick_rate([20, 60][seed as usize % 2]);
        let scenario =
            Scenario::new().seed(seed).players(2 + seed as usize % 3).net(net.parse().unwrap());
        let report = scenario.config(config).length(secs(4.0)).run(Noise::default()).unwrap();
        assert!(
            report.is_success() && report.peers.iter().all(|peer| peer.events.is_empty()),
            "seed {seed}: {report:?}"
        );
    }
}

#[test]
fn a_desync_is_reported_even_if_the_game_hangs_right_after_it() {
    let mut table = Table::playing("broadband", 1, 2, config());
    table.run(1.03);
    table.players[1].game.sum += 1;
    table.run(0.1);
    table.players[1].awake = false;
    table.run(1.0);
    assert_eq!(
        table.players[0].find(|event| matches!(event, Event::Desync(_)).then_some(())).len(),
        1
    );
}
