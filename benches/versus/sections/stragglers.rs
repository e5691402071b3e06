//! One player's trouble among eight, and what the other seven feel of it.

use std::time::Duration;

use quickmarch::sim::{CommandTrace, LinkTrace, Noise, PeerReport, Report, Scenario};

use super::network::{compare, for_each_seed};
use super::traces;
use crate::figures::{Case, mean};
use crate::options::Options;
use crate::{Outcome, table};

/// The slot that a [`Case`] puts its link on.
pub const STRAGGLER: usize = 1;

/// A link with these delays in milliseconds, each from its second on. With none, all is lost.
pub fn link(steps: &[(u32, Option<u32>)]) -> LinkTrace {
    let row = |&(second, delay): &(u32, Option<u32>)| {
        format!("{},{}\n", second * 1000, delay.map_or(String::new(), |ms| ms.to_string()))
    };
    let text = format!("time_ms,delay_ms\n{}", steps.iter().map(row).collect::<String>());
    text.parse().expect("the benchmark's links make sense")
}

fn far(ms: u32) -> Case {
    Case { link: Some(link(&[(0, Some(ms)), (1, Some(ms))])), ..Case::new("broadband", 8) }
}

type Trouble = Box<dyn Fn(Scenario) -> Scenario + Sync>;

fn fault(text: &'static str) -> Trouble {
    Box::new(move |scenario| {
        scenario.fault(text.parse().expect("the benchmark's faults make sense"))
    })
}

pub fn section(options: &Options) -> Outcome {
    println!("8 players on broadband, with the trouble on slot {STRAGGLER}.\n");
    let (usual, noise, none) =
        (Case::new("broadband", 8), Noise::default(), || -> Trouble { Box::new(|it| it) });
    let switch = link(&Vec::from_iter((0..10).map(|second| (second, (second < 7).then_some(0)))));
    let switch = Case { link: Some(switch), ..usual.clone() };
    let shares_little = usual.config().shared_delay(Duration::from_millis(80));
    let mut cases: Vec<(_, _, Trouble, _)> = vec![
        ("400 ms further", far(400), none(), noise.clone()),
        ("130 ms further", far(130), none(), noise.clone()),
        (
            "the same, sharing 80 ms",
            far(130),
            Box::new(move |it| it.config(shares_little.clone())),
            noise.clone(),
        ),
        ("silent for 3 s in 10", switch.clone(), none(), noise.clone()),
        (
            "the same, in a 1v1 with a referee",
            Case { players: 2, ..switch },
            Box::new(|it| it.referee(true)),
            noise.clone(),
        ),
        ("dies", usual.clone(), fault("kill:1@30"), noise.clone()),
        ("freezes for 30 s", usual.clone(), fault("hitch:1@30+30"), noise.clone()),
        ("takes 500 ms a tick", usual.clone(), fault("slow:1@30=500"), noise.clone()),
    ];
    if let Some(folder) = traces::folder(options) {
        let lte = Case {
            players: 8,
            length: Duration::from_secs(300),
            ..traces::link_case(folder, traces::LTE)?
        };
        let (commands, _): (CommandTrace, _) = traces::read(&folder.join("commands/sc2-4v4.csv"))?;
        cases.push((traces::LTE.0, lte, none(), noise.clone()));
        cases.push((
            "28.8 kbit/s, sc2-4v4",
            usual,
            Box::new(|it| it.uplink(STRAGGLER, 28_800)),
            noise.with_trace(commands),
        ));
    }
    let play = |(name, case, trouble, noise): (&str, Case, Trouble, Noise)| {
        let run =
            |seed| trouble(case.scenario(seed)).run(noise.clone()).expect("the case makes sense");
        row(name, case.players, &for_each_seed(options, run))
    };
    let rows: Vec<_> =
        cases.into_iter().filter(|case| case.0.contains(&options.only)).map(play).collect();
    table::print(
        &["the straggler", "others' latency ms", "others' stall %", "its latency ms", "failed"],
        &rows,
    );

    println!("\nAll eight together, against ggrs.");
    let short = Some(Duration::from_secs(15));
    compare(
        options,
        vec![("400 ms further".into(), Case { ggrs_length: short, is_crowded: true, ..far(400) })],
        true,
    );
    Ok(())
}

pub fn others(report: &Report, players: usize) -> impl Iterator<Item = &PeerReport> {
    report
        .peers
        .iter()
        .take(players)
        .enumerate()
        .filter(|&(slot, _)| slot != STRAGGLER)
        .map(|(_, peer)| peer)
}

fn row(name: &str, players: usize, reports: &[Report]) -> Vec<String> {
    let others = || reports.iter().flat_map(|report| others(report, players));
    vec![
        name.into(),
        format!("{:.1}", mean(others().map(|peer| peer.latency_ms.mean))),
        format!("{:.2}", mean(others().map(|peer| peer.stall * 100.0))),
        format!(
            "{:.0}",
            mean(reports.iter().map(|report| report.peers[STRAGGLER].latency_ms.mean))
        ),
        reports.iter().filter(|report| !report.is_success()).count().to_string(),
    ]
}
