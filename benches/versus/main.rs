//! quickmarch against ggrs, on the same network model and load. It prints Markdown.

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
compile_error!("the benchmark replaces `clock_gettime`, which it can do only on Linux with glibc");

mod figures;
mod hindsight;
mod options;
mod rig;
mod sections;
mod table;

use std::process::ExitCode;
use std::time::Instant;

use options::{Options, USAGE};

type Outcome<T = ()> = Result<T, quickmarch::GameError>;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Outcome {
    let names = sections::ALL.map(|(name, _)| name);
    let options = Options::read(&names)
        .map_err(|error| format!("{error}\n\n{USAGE}\n\nSections: {}", names.join(" ")))?;
    for (name, section) in sections::ALL.into_iter().filter(|(name, _)| options.wants(name)) {
        let began = Instant::now();
        println!("## {name}\n");
        section(&options)?;
        eprintln!("({name} took {:.0?})", began.elapsed());
        println!();
    }
    Ok(())
}
