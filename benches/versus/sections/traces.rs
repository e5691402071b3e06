//! Recorded links and recorded players, from the folder that the environment names.

use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use quickmarch::sim::{CommandTrace, EventKind, InputError, Noise, Report};

use super::network::{OUR_COLUMNS, compare, for_each_seed, our_cells};
use crate::figures::{Case, mean};
use crate::options::{Options, TRACES};
use crate::{Outcome, table};

pub const LTE: (&str, f64) = ("lte-driving-up", 0.96);
const OUTAGE: (&str, f64) = ("5g-rural-outage", 0.8);
/// Each with the speed that ggrs's delay has to give. No delay hides the outages of the last two.
const LINKS: [(&str, f64); 4] = [("starlink", 0.99), ("5g-urban", 0.99), LTE, OUTAGE];
/// Some seconds after each of the outages.
const CALM_AGAIN_S: [f64; 2] = [36.0, 107.0];
const MODEM_LIMIT: u32 = 3400;
/// Before one player's bursts exceed the line.
const BEFORE_THE_BURSTS: Duration = Duration::from_secs(1100);

pub fn links(options: &Options) -> Outcome {
    let Some(folder) = folder(options) else { return Ok(()) };
    let speeds = LINKS.map(|(name, speed)| format!("{speed} on {name}")).join(", ");
    println!("2 players on broadband, with the trace on slot 1 for its length.");
    println!("ggrs has the least delay that gives a speed of {speeds}.");
    let cases = LINKS.map(|link| Ok((link.0.to_owned(), link_case(folder, link)?)));
    let results = compare(options, cases.into_iter().collect::<Outcome<_>>()?, true);
    if let Some((name, reports)) = results.iter().find(|(name, _)| name == OUTAGE.0) {
        println!("\nOn {name}, {} were dropped.", dropped(reports));
        for at in CALM_AGAIN_S {
            let delay = mean(reports.iter().filter_map(|report| delay_at(report, at)));
            println!("The delay at {at} s is {delay:.0} ms.");
        }
    }
    Ok(())
}

pub fn modem(options: &Options) -> Outcome {
    let Some(folder) = folder(options) else { return Ok(()) };
    let (trace, whole): (CommandTrace, _) = read(&folder.join("commands/aoe2de-4v4.csv"))?;
    let (players, noise) = (trace.players(), Noise::default().with_trace(trace));
    println!("aoe2de-4v4, {players} players behind 28.8 kbit/s modems.\n");
    let mut rows = Vec::new();
    for (length, limit) in
        [(BEFORE_THE_BURSTS, Some(MODEM_LIMIT)), (whole, Some(MODEM_LIMIT)), (whole, None)]
    {
        let told = limit.map_or("no limit".into(), |limit| format!("limit {limit}"));
        let name = format!("{} s, {told}", length.as_secs());
        if name.contains(&options.only) {
            let case = Case { length, ..Case::new("modem", players) };
            let config = limit.into_iter().fold(case.config(), quickmarch::Config::upload_limit);
            let reports = for_each_seed(options, |seed| {
                let scenario = case.scenario(seed).config(config.clone());
                scenario.run(noise.clone()).expect("the case makes sense")
            });
            rows.push([our_cells(&name, &case, &reports), vec![dropped(&reports)]].concat());
        }
    }
    table::print(&[&OUR_COLUMNS[..], &["dropped"]].concat(), &rows);
    Ok(())
}

pub fn folder(options: &Options) -> Option<&Path> {
    if options.traces.is_none() {
        println!("Skipped: {TRACES} names no folder of traces.");
    }
    options.traces.as_deref()
}

pub fn link_case(folder: &Path, (name, least_speed): (&str, f64)) -> Outcome<Case> {
    let (trace, length) = read(&folder.join(format!("links/{name}.csv")))?;
    Ok(Case { link: Some(trace), length, least_speed, ..Case::new("broadband", 2) })
}

/// A trace and its length in whole seconds, which is in the first cell of its last row.
pub fn read<T: FromStr<Err = InputError>>(path: &Path) -> Outcome<(T, Duration)> {
    let parse = || -> Outcome<_> {
        let text = std::fs::read_to_string(path)?;
        let trace = text.parse()?;
        let last = text.trim_end().lines().last().and_then(|row| row.split(',').next());
        let last_ms: f64 = last.unwrap_or_default().trim().parse()?;
        Ok((trace, Duration::try_from_secs_f64((last_ms / 1000.0).ceil())?))
    };
    parse().map_err(|error| format!("{}: {error}", path.display()).into())
}

fn delay_at(report: &Report, seconds: f64) -> Option<f64> {
    report.delay_ms.iter().rfind(|&&(at, _)| at <= seconds).map(|&(_, ms)| ms)
}

fn dropped(reports: &[Report]) -> String {
    let was_dropped = |report: &Report, peer| {
        let mut events = report.peers.iter().flat_map(|peer| &peer.events);
        events.any(
            |event| matches!(event.kind, EventKind::Dropped { slot, .. } if Some(slot) == peer),
        )
    };
    let peers =
        reports.iter().flat_map(|report| report.peers.iter().map(move |peer| (report, peer)));
    let count = peers.clone().filter(|(report, peer)| was_dropped(report, peer.slot)).count();
    format!("{count} of {} players", peers.count())
}
