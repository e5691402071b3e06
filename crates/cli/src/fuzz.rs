//! `fuzz`: one random scenario for each seed, on every core.

use std::ops::Range;
use std::process::ExitCode;
use std::sync::Mutex;

use quickmarch::sim::{FuzzReport, Noise, fuzz};
use skirmish::BotMatch;

use crate::args::GameChoice;
use crate::output::{Output, complain};

#[derive(clap::Args)]
pub struct Fuzz {
    /// The seeds from A up to, but not including, B
    #[arg(long, value_name = "A..B", default_value = "0..200", value_parser = seeds)]
    seeds: Range<u64>,
    /// What is played
    #[arg(long, value_enum, default_value_t = GameChoice::Noise)]
    game: GameChoice,
}

fn seeds(text: &str) -> Result<Range<u64>, &'static str> {
    let range = text
        .split_once("..")
        .and_then(|(from, to)| Some(from.trim().parse().ok()?..to.trim().parse().ok()?));
    range
        .filter(|range| !range.is_empty())
        .ok_or("expected A..B with A less than B, such as 0..1000")
}

pub fn run(args: &Fuzz, output: Output) -> ExitCode {
    let seeds = Mutex::new(args.seeds.clone());
    let work = || {
        let mut report = FuzzReport::default();
        while let Some(seed) = seeds.lock().ok().and_then(|mut seeds| seeds.next()) {
            let (one, suffix) = match args.game {
                GameChoice::Noise => (fuzz(seed..seed + 1, &Noise::default()), ""),
                GameChoice::Skirmish => {
                    (fuzz(seed..seed + 1, &BotMatch::default()), " --game skirmish")
                }
            };
            for failure in &one.failures {
                output.say(&format!(
                    "seed {seed}: {}\n  {}{suffix}",
                    failure.violation, failure.command
                ));
            }
            report.merge(one);
        }
        report
    };
    let mut report = FuzzReport::default();
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..std::thread::available_parallelism().map_or(1, usize::from))
            .map(|_| scope.spawn(work))
            .collect();
        for thread in threads {
            report.merge(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
    });

    output.print_json(&report);
    let faults: Vec<_> =
        report.faults.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    output.say(&format!(
        "{} runs, {} of them never started, {} failures\nfaults: {}",
        report.runs,
        report.unstarted,
        report.failures.len(),
        faults.join(", ")
    ));
    if report.failures.is_empty() {
        return ExitCode::SUCCESS;
    }
    complain("a promise was broken; the commands above repeat the failures");
    ExitCode::FAILURE
}
