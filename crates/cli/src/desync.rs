//! `desync`: shows a desync report, of any game.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use quickmarch::{DesyncReport, Diagnosis, FileError, PeerId, ReportedInput};
use serde_json::json;

use crate::files::about;
use crate::output::Output;

#[derive(Args)]
pub struct Desync {
    /// The report
    file: PathBuf,
    /// List up to this many fields
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    limit: u32,
    /// Print the whole of one state, and nothing else
    #[arg(long, value_enum, value_name = "SIDE", conflicts_with = "json")]
    state: Option<Side>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Side {
    Minority,
    Majority,
}

pub fn run(args: &Desync, output: Output) -> ExitCode {
    let opened = File::open(&args.file).map_err(FileError::from);
    let report = match opened.and_then(|file| DesyncReport::read(BufReader::new(file))) {
        Ok(report) => report,
        Err(error) => return output.refuse(&about(&args.file, error).to_string()),
    };
    // A reader that has gone, as `head` does, has seen all that it wants.
    _ = match args.state {
        Some(Side::Minority) => write!(BufWriter::new(io::stdout()), "{}", report.minority_state()),
        Some(Side::Majority) => write!(BufWriter::new(io::stdout()), "{}", report.majority_state()),
        None => {
            let diagnosis = report.diagnose(args.limit as usize);
            output.show(&as_json(&report, &diagnosis), &describe(&report, &diagnosis));
            Ok(())
        }
    };
    ExitCode::SUCCESS
}

fn as_json(report: &DesyncReport, diagnosis: &Diagnosis) -> serde_json::Value {
    let differences = diagnosis
        .differences
        .iter()
        .map(|one| json!({ "path": one.path, "minority": one.there, "majority": one.here }));
    let inputs = report.inputs().iter().map(|input| {
        json!({ "tick": input.tick, "seat": input.seat, "text": input.text, "minority": input.in_minority, "majority": input.in_majority })
    });
    json!({
        "game": report.game(),
        "game_version": report.game_version(),
        "tick": diagnosis.tick,
        "compared": diagnosis.compared,
        "cause": format!("{:?}", diagnosis.cause).to_lowercase(),
        "authority": format!("{:?}", diagnosis.authority).to_lowercase(),
        "minority": diagnosis.minority,
        "majority": diagnosis.majority,
        "paths": diagnosis.differences.iter().map(|one| &one.path).collect::<Vec<_>>(),
        "differences": differences.collect::<Vec<_>>(),
        "has_more": diagnosis.has_more,
        "commands": inputs.collect::<Vec<_>>(),
    })
}

fn describe(report: &DesyncReport, diagnosis: &Diagnosis) -> Vec<String> {
    let names = |peers: &[PeerId]| {
        let names: Vec<_> = peers
            .iter()
            .map(|&peer| format!("{} ({peer})", report.name_of(peer).unwrap_or("peer")))
            .collect();
        names.join(", ")
    };
    let mut lines = vec![
        diagnosis.to_string(),
        String::new(),
        format!("game      {} {}", report.game(), report.game_version()),
        format!("minority  {}", names(&diagnosis.minority)),
        format!("majority  {}", names(&diagnosis.majority)),
        format!("\nFields after tick {}:", diagnosis.compared.unwrap_or(diagnosis.tick)),
    ];
    lines.extend(diagnosis.differences.iter().map(|one| {
        format!(
            "  {}\n      minority  {}\n      majority  {}",
            if one.path.is_empty() { "the state" } else { &one.path },
            one.there,
            one.here
        )
    }));
    lines.extend(diagnosis.differences.is_empty().then(|| "  none differs".into()));
    lines.extend(diagnosis.has_more.then(|| "  and more; raise --limit to see them".into()));
    lines.push("\nCommands up to there:".into());
    lines.extend(report.inputs().iter().map(describe_input));
    lines.extend(report.inputs().is_empty().then(|| "  none in the second before".into()));
    lines
}

fn describe_input(input: &ReportedInput) -> String {
    let whose = match (input.in_minority, input.in_majority) {
        (true, false) => "  <- only in the minority",
        (false, true) => "  <- only in the majority",
        _ => "",
    };
    let seat = input.seat.map_or("change".into(), |seat| format!("seat {seat}"));
    format!("  tick {}  {seat}  {}{whose}", input.tick, input.text)
}
