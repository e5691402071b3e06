//! Large matches, whose players are linked to a referee alone.

use std::time::Duration;

use quickmarch::sim::Noise;

use super::network::for_each_seed;
use crate::figures::{Case, WARM_UP, mean};
use crate::options::Options;
use crate::rig::{Arena, Quickmarch};
use crate::{Outcome, table};

const LENGTH: Duration = Duration::from_secs(30);

pub fn section(options: &Options) -> Outcome {
    println!(
        "A star on broadband at 60 ticks a second. The referee's time and heap are of the first seed.\n"
    );
    let row = |players: usize| {
        let case = Case {
            length: options.length.unwrap_or(LENGTH),
            is_star: true,
            ..Case::new("broadband", players + 1)
        };
        let run = |seed| case.scenario(seed).players(players).referee(true).run(Noise::default());
        let reports = for_each_seed(options, |seed| run(seed).expect("the case makes sense"));
        let seated = || reports.iter().flat_map(|report| &report.peers[..players]);
        let (core, heap_bytes) = referees_cost(&case, *options.seeds.start());
        vec![
            players.to_string(),
            format!("{:.1}", mean(reports.iter().map(|report| report.latency_ms.mean))),
            format!("{:.2}", mean(seated().map(|peer| peer.stall * 100.0))),
            format!("{:.2}", mean(seated().map(|peer| peer.upload_bytes_per_s as f64 / 1000.0))),
            format!(
                "{:.0}",
                mean(reports.iter().map(|it| it.peers[players].upload_bytes_per_s as f64 / 1000.0))
            ),
            format!("{:.1}", core * 100.0),
            format!("{:.1}", heap_bytes as f64 / 1e6),
        ]
    };
    let header = [
        "players",
        "latency ms",
        "stall %",
        "upload kB/s",
        "referee's upload kB/s",
        "its share of a core %",
        "its heap MB",
    ];
    table::print(&header, &[16, 64, 128].map(row));
    Ok(())
}

/// The share of a core that the referee takes after the warm-up, and the most heap that it holds.
fn referees_cost(case: &Case, seed: u64) -> (f64, i64) {
    let mut arena = Arena::new(case, seed, |mailbox| Quickmarch::new(case, mailbox)).timed();
    let (first, last) = (case.ticks_in(WARM_UP), case.ticks_in(case.length));
    let wakes = std::iter::repeat_with(|| arena.step()).filter(|wake| wake.slot == 0);
    let measured = wakes.take_while(|wake| wake.tick <= last).filter(|wake| wake.tick > first);
    let (cpu_ns, heap_bytes) = measured
        .fold((0, 0), |(cpu_ns, heap), wake| (cpu_ns + wake.cpu_ns, wake.heap_bytes.max(heap)));
    (cpu_ns as f64 / (case.length - WARM_UP).as_nanos() as f64, heap_bytes)
}
