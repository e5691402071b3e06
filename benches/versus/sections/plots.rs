//! Delay against time for both engines, as SVG files.

use std::path::Path;

use quickmarch::sim::Plot;

use super::stragglers::{self, STRAGGLER};
use super::traces;
use crate::figures::Case;
use crate::options::{Options, PLOTS};
use crate::rig::Mode;
use crate::{Outcome, hindsight};

pub fn section(options: &Options) -> Outcome {
    let Some(folder) = &options.plots else {
        println!("Skipped: {PLOTS} names no folder to write into.");
        return Ok(());
    };
    std::fs::create_dir_all(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    draw("step", &Case::new("step", 2), options, folder)?;
    draw_straggler(*options.seeds.start(), folder)?;
    if let Some(traces) = traces::folder(options) {
        draw(traces::LTE.0, &traces::link_case(traces, traces::LTE)?, options, folder)?;
    }
    Ok(())
}

/// The first seed is drawn. ggrs has the same delay as in the tables.
fn draw(name: &str, case: &Case, options: &Options, folder: &Path) -> Outcome {
    let seed = *options.seeds.start();
    let ours = case.report(seed);
    let theirs = hindsight::best_from_scratch(case, Mode::Confirmed, &options.seeds)
        .ok_or(format!("on {name}, no input delay is enough for ggrs"))?;
    let (run, delay_ms) =
        (&theirs.runs[0], (case.tick() * theirs.delay as u32).as_secs_f64() * 1e3);
    let legend = |engine, mean: f64, stall: f64| {
        format!("{engine}: commands (mean {mean:.0} ms, stall {:.1}%)", stall * 100.0)
    };
    let plot = Plot::new(format!("Command delay on {name}, {} players, seed {seed}", case.players))
        .dots(legend("quickmarch", ours.latency_ms.mean, ours.stall), &ours.latencies_ms)
        .dots(legend("ggrs", run.figures.latency_ms, run.figures.stall), &run.latencies_ms)
        .steps("quickmarch: two turns", &ours.delay_ms)
        .steps("ggrs: the best input delay in hindsight", &[(0.0, delay_ms)]);
    write(name, &plot, folder)
}

fn draw_straggler(seed: u64, folder: &Path) -> Outcome {
    let link = stragglers::link(&[(0, Some(0)), (40, Some(400)), (100, Some(0)), (600, Some(0))]);
    let case = Case { link: Some(link), ..Case::new("broadband", 8) };
    let report = case.report(seed);
    let others: Vec<_> = stragglers::others(&report, case.players)
        .flat_map(|peer| peer.latencies_ms.clone())
        .collect();
    let plot = Plot::new(format!(
        "One of 8 players is 400 ms further away from 40 s to 100 s, seed {seed}"
    ))
    .dots("the other seven's commands", &others)
    .dots("the straggler's commands", &report.peers[STRAGGLER].latencies_ms);
    write("straggler", &plot, folder)
}

fn write(name: &str, plot: &Plot, folder: &Path) -> Outcome {
    let path = folder.join(format!("{name}.svg"));
    std::fs::write(&path, plot.to_string())
        .map_err(|error| format!("{}: {error}", path.display()))?;
    println!("Wrote {}.", path.display());
    Ok(())
}
