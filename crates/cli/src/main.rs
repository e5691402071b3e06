//! The `quickmarch` command. It uses the library's public API and nothing else.

#![forbid(unsafe_code)]

mod args;
mod desync;
mod doctor;
mod files;
mod fuzz;
mod lan;
mod live;
mod output;
mod play;
mod replay;
mod result;
mod resume;
mod rooms;
mod serve;
mod simulate;
mod ticket;

use std::process::ExitCode;

use args::{Cli, Command};
use clap::Parser;
use clap::error::ErrorKind;
use output::Output;

/// Bad usage or bad input: nothing was played.
type Refusal = Box<dyn std::error::Error>;

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error)
            if !error.use_stderr()
                || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            error.exit()
        }
        Err(error) => {
            let output = Output::new(std::env::args_os().any(|argument| argument == "--json"));
            return output.refuse(&one_line(&error));
        }
    };
    let output = Output::new(cli.json);
    let report = match cli.command {
        Command::Demo(args) => play::demo(&args, output),
        Command::Desync(args) => return desync::run(&args, output),
        Command::Replay(action) => return replay::run(&action, output),
        Command::Result(action) => return result::run(&action, output),
        Command::Doctor(args) => return doctor::run(&args, output),
        Command::Host(args) => play::host(&args, output),
        Command::Join(args) => play::join(&args, output),
        Command::QuickMatch(args) => play::quick_match(&args, output),
        Command::Rejoin(args) => play::rejoin(&args, output),
        Command::Fuzz(args) => return fuzz::run(&args, output),
        Command::Sim(args) => simulate::run(args, output),
        Command::Lan(args) => return lan::run(&args, output),
        Command::Rooms(args) => return rooms::run(&args, output),
        Command::Serve(args) => return serve::run(&args, output),
    };
    match report {
        Ok(report) => output.conclude(&report),
        Err(refusal) => match refusal.downcast_ref() {
            Some(error) => rooms::fail(error, output),
            None => output.refuse(&refusal.to_string()),
        },
    }
}

/// The complaint and its tip, without the usage text that follows them.
fn one_line(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let lines = text
        .lines()
        .map(str::trim)
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let words: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
    words.join(" ").trim_start_matches("error: ").replace(" tip: ", "; ")
}
