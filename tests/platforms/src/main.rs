//! `play FILE`, for the platforms that have files.

use std::process::ExitCode;

use quickmarch::GameError;

fn run() -> Result<String, GameError> {
    let path = std::env::args_os().nth(1).ok_or("usage: play FILE")?;
    quickmarch_platforms::play(&std::fs::read(path)?)
}

fn main() -> ExitCode {
    match run() {
        Ok(line) => {
            println!("{line}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
