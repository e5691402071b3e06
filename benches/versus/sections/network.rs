//! Delay, stalls and upload on the model's profiles.

use std::sync::Mutex;
use std::time::Duration;

use quickmarch::sim::Report;

use crate::figures::{Case, Figures, WARM_UP, mean};
use crate::hindsight::{self, Best};
use crate::options::Options;
use crate::rig::Mode;
use crate::{Outcome, table};

const PROFILES: [&str; 6] = ["lan", "broadband", "wifi", "intercontinental", "awful", "step"];
/// Ours, which is that of `quickmarch sim`, and ggrs's. ggrs has nothing that must settle.
const STEADY_LENGTHS: [Duration; 2] = [Duration::from_secs(180), Duration::from_secs(25)];
const CROWDED_LENGTHS: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(10)];

pub const OUR_COLUMNS: [&str; 7] =
    ["case", "latency ms", "p99", "stall %", "speed", "upload kB/s", "turn changes/min"];
const GGRS_COLUMNS: [&str; 7] =
    ["ggrs latency ms", "p99", "stall %", "speed", "upload kB/s", "delay ticks", "our upload %"];

pub fn latency(options: &Options) -> Outcome {
    println!("60 ticks a second, woken on each arrival and deadline.");
    on_every_profile(options, true, |case| case)
}

pub fn at_rate<const RATE: u32>(options: &Options) -> Outcome {
    println!("{RATE} ticks a second.");
    on_every_profile(options, true, |case| Case { tick_rate: RATE, ..case })
}

pub fn fps60(options: &Options) -> Outcome {
    println!("60 ticks a second, woken only 60 times a second.");
    on_every_profile(options, false, |case| Case { fps: Some(60), ..case })
}

pub fn scale(options: &Options) -> Outcome {
    let steady = steady(options, CROWDED_LENGTHS, true);
    let case = Case { is_crowded: true, ..Case::new("broadband", 32) };
    println!("ggrs plays only the first seed.");
    compare(options, vec![("broadband, 32".into(), steady(case))], true);
    Ok(())
}

/// Prints how long the matches on a steady profile last, and returns what makes them so.
fn steady(options: &Options, usual: [Duration; 2], with_ggrs: bool) -> impl Fn(Case) -> Case {
    let [length, ggrs_length] = options.length.map_or(usual, |length| [length; 2]);
    let theirs = format!(", and ggrs's {ggrs_length:?}");
    let theirs = if with_ggrs && !options.alone { theirs.as_str() } else { "" };
    println!("On a steady profile, our matches last {length:?}{theirs}.");
    move |case| Case { length, ggrs_length: Some(ggrs_length), ..case }
}

fn on_every_profile(options: &Options, with_ggrs: bool, adjust: fn(Case) -> Case) -> Outcome {
    let steady = steady(options, STEADY_LENGTHS, with_ggrs);
    let cells = PROFILES.into_iter().flat_map(|profile| [(profile, 2), (profile, 8)]);
    let case = |(net, players)| {
        let case = adjust(Case::new(net, players));
        (format!("{net}, {players}"), if net == "step" { case } else { steady(case) })
    };
    compare(options, cells.map(case).collect(), with_ggrs);
    Ok(())
}

/// Prints a table with a row for each case, and returns quickmarch's reports by case.
pub fn compare(
    options: &Options,
    mut cases: Vec<(String, Case)>,
    with_ggrs: bool,
) -> Vec<(String, Vec<Report>)> {
    let (seeds, with_ggrs) = (&options.seeds, with_ggrs && !options.alone);
    println!("Means of the seeds {} to {}.\n", seeds.start(), seeds.end());
    cases.retain(|(name, _)| name.contains(&options.only));
    let rivals = in_parallel(if with_ggrs { &cases } else { &[] }, |(_, case)| {
        let last = if case.is_crowded { seeds.start() } else { seeds.end() };
        hindsight::best_from_scratch(case, Mode::Confirmed, &(*seeds.start()..=*last))
    });
    let (mut rows, mut all) = (Vec::new(), Vec::new());
    for (index, (name, case)) in cases.into_iter().enumerate() {
        let reports = for_each_seed(options, |seed| case.report(seed));
        let mut row = our_cells(&name, &case, &reports);
        row.extend(rivals.get(index).into_iter().flat_map(|best| ggrs_cells(best, &reports)));
        rows.push(row);
        all.push((name, reports));
    }
    table::print(
        &[&OUR_COLUMNS[..], if with_ggrs { &GGRS_COLUMNS[..] } else { &[] }].concat(),
        &rows,
    );
    all
}

pub fn our_cells(name: &str, case: &Case, reports: &[Report]) -> Vec<String> {
    let name = match reports.iter().filter(|report| !report.is_success()).count() {
        0 => name.into(),
        failures => format!("{name} (**{failures} failed**)"),
    };
    let minutes = (case.length - WARM_UP).as_secs_f64() / 60.0;
    let changes = mean(reports.iter().map(|report| report.turn_ms.changes as f64)) / minutes;
    let figures = cells(Figures::mean_of(reports.iter().map(Figures::of)));
    [name].into_iter().chain(figures).chain([format!("{changes:.1}")]).collect()
}

fn ggrs_cells(best: &Option<Best>, ours: &[Report]) -> Vec<String> {
    let Some(Best { delay, runs }) = best else { return vec!["no delay is enough".into()] };
    let theirs = Figures::mean_of(runs.iter().map(|run| run.figures));
    let ours = Figures::mean_of(ours.iter().map(Figures::of));
    let share = 100.0 * ours.upload_bytes_per_s / theirs.upload_bytes_per_s;
    cells(theirs).into_iter().chain([delay.to_string(), format!("{share:.0}")]).collect()
}

fn cells(figures: Figures) -> [String; 5] {
    [
        format!("{:.1}", figures.latency_ms),
        format!("{:.0}", figures.p99_ms),
        format!("{:.2}", figures.stall * 100.0),
        format!("{:.4}", figures.speed),
        format!("{:.2}", figures.upload_bytes_per_s / 1000.0),
    ]
}

pub fn for_each_seed(options: &Options, play: impl Fn(u64) -> Report + Sync) -> Vec<Report> {
    in_parallel(&options.seeds.clone().collect::<Vec<_>>(), |&seed| play(seed))
}

/// Runs in virtual time do not disturb each other. The last jobs, which are the longest, go first.
fn in_parallel<J: Sync, R: Send>(jobs: &[J], work: impl Fn(&J) -> R + Sync) -> Vec<R> {
    let mut results: Vec<_> = jobs.iter().map(|_| None).collect();
    let queue = Mutex::new(jobs.iter().zip(&mut results));
    let next = || queue.lock().expect("no job runs under the lock").next_back();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((job, result)) = next() {
                    *result = Some(work(job));
                }
            });
        }
    });
    results.into_iter().flatten().collect()
}
