//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use pico_args::Arguments;

pub const USAGE: &str = "\
Usage: skirmish-window [COMMAND] [OPTIONS]

With no command, it opens the menu.

  bots                 play bots, with no network
  host [ADDRESS]       open a lobby, by default at :7000
  join ADDRESS|CODE    join one
  rooms                list the public matches on the room server
  rejoin               go back into a match after a crash
  duel [--lag MS]      open two windows against each other, with this lag each way
  replay FILE          watch a replay
  verify FILE          check a replay's checksums, with no window

  --name NAME          what the others call you
  --room-server URL    for room codes and public matches
  --stun ADDRESS       the STUN server that a player behind a NAT needs
  --replays DIRECTORY  where replays, desync reports and the ticket go, by default ./replays
  --frugal             draw 20 frames a second, with no anti-aliasing
  --journal            print what happens, for a script to read
";

const MAX_LAG_MILLIS: u64 = 1500;

/// What the window opens on.
#[derive(Clone, Debug, PartialEq)]
pub enum Start {
    Menu,
    Bots,
    Host(String),
    Join(String),
    /// The list of public matches.
    Rooms,
    /// The match that this game crashed out of.
    Rejoin,
    DuelHost(Duration),
    /// The second window of a duel, which the first one starts.
    DuelGuest {
        lag: Duration,
        host_port: u16,
    },
    Replay(PathBuf),
}

#[derive(Debug, PartialEq)]
pub enum Job {
    Help,
    Verify(PathBuf),
    Window(Start),
}

#[derive(Debug)]
pub struct Options {
    pub name: String,
    /// Empty if there is none, as is `stun_server`.
    pub room_server: String,
    pub stun_server: String,
    pub replays: PathBuf,
    pub frugal: bool,
    pub journal: bool,
}

impl Options {
    pub fn ticket_file(&self) -> PathBuf {
        self.replays.join("last-match.ticket")
    }
}

pub fn parse(mut args: Arguments) -> Result<(Job, Options), Box<dyn std::error::Error>> {
    let wants_help = args.contains(["-h", "--help"]);
    let name = args.opt_value_from_str("--name")?;
    let mut options = Options {
        name: String::new(),
        room_server: args.opt_value_from_str("--room-server")?.unwrap_or_default(),
        stun_server: args.opt_value_from_str("--stun")?.unwrap_or_default(),
        replays: args.opt_value_from_str("--replays")?.unwrap_or("replays".into()),
        frugal: args.contains("--frugal"),
        journal: args.contains("--journal"),
    };
    let job = if wants_help { Job::Help } else { job(args)? };
    options.name = name.unwrap_or_else(|| match job {
        Job::Window(Start::DuelHost(_)) => "Host".into(),
        Job::Window(Start::DuelGuest { .. }) => "Guest".into(),
        _ => "Player".into(),
    });
    Ok((job, options))
}

fn job(mut args: Arguments) -> Result<Job, Box<dyn std::error::Error>> {
    let command = args.subcommand()?;
    let mut operand = |what| args.subcommand().ok().flatten().ok_or(format!("name {what}"));
    let job = match command.as_deref() {
        None => Job::Window(Start::Menu),
        Some("bots") => Job::Window(Start::Bots),
        Some("host") => Job::Window(Start::Host(args.subcommand()?.unwrap_or(default_listen()))),
        Some("join") => Job::Window(Start::Join(operand("an address or a room code")?)),
        Some("rooms") => Job::Window(Start::Rooms),
        Some("rejoin") => Job::Window(Start::Rejoin),
        Some("replay") => Job::Window(Start::Replay(operand("a replay file")?.into())),
        Some("verify") => Job::Verify(operand("a replay file")?.into()),
        Some("duel") => {
            let lag = args.opt_value_from_fn("--lag", lag)?.unwrap_or_default();
            Job::Window(match args.opt_value_from_str("--host-port")? {
                Some(host_port) => Start::DuelGuest { lag, host_port },
                None => Start::DuelHost(lag),
            })
        }
        Some(other) => return Err(format!("there is no command {other:?}").into()),
    };
    match args.finish().first() {
        Some(extra) => Err(format!("{extra:?} is not expected here").into()),
        None => Ok(job),
    }
}

pub fn default_listen() -> String {
    format!(":{}", quickmarch::DEFAULT_PORT)
}

fn lag(text: &str) -> Result<Duration, String> {
    let millis = text.parse().ok().filter(|&millis| millis <= MAX_LAG_MILLIS);
    millis.map(Duration::from_millis).ok_or(format!("the lag is from 0 to {MAX_LAG_MILLIS} ms"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job_of(line: &str) -> Result<Job, String> {
        let args = Arguments::from_vec(line.split_whitespace().map(Into::into).collect());
        parse(args).map(|(job, _)| job).map_err(|error| error.to_string())
    }

    #[test]
    fn options_may_stand_on_either_side_of_the_command() {
        let duel = Job::Window(Start::DuelHost(Duration::from_millis(300)));
        assert_eq!(job_of("--name Ada duel --lag 300 --frugal"), Ok(duel));
    }

    #[test]
    fn each_mistake_is_named() {
        for (line, hint) in [
            ("duel --lag -1", "from 0 to"),
            ("bots --lag 5", "--lag"),
            ("join", "an address"),
            ("dual", "no command"),
        ] {
            assert!(job_of(line).is_err_and(|error| error.contains(hint)), "{line}");
        }
    }
}
