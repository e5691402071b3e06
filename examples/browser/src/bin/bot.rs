//! A native peer, whose bot plays one match against pages or other bots.

use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use quickmarch_browser::{Client, Options};

const USAGE: &str = "usage: bot --rooms URL [--join CODE | --seats N] [--name NAME] \
    [--stun HOST] [--turn USER:PASSWORD@HOST] [--patience SECONDS]";

fn main() -> ExitCode {
    play().unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::from(2)
    })
}

fn play() -> Result<ExitCode, Box<dyn Error>> {
    let mut options = Options::default().with("name", "Bot")?;
    let mut arguments = std::env::args().skip(1);
    while let Some(flag) = arguments.next() {
        let (name, value) = flag.strip_prefix("--").zip(arguments.next()).ok_or(USAGE)?;
        options = options.with(name, &value)?;
    }
    let mut client = Client::open(options)?;
    client.bot_plays = true;
    while client.success.is_none() {
        client.session.wait(Duration::from_secs(1));
        for line in client.frame() {
            // Chat could hold a terminal's control sequences.
            println!("{}", quickmarch::printable(&line));
        }
    }
    client.session.close();
    Ok(if client.success == Some(true) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
