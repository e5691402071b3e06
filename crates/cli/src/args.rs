//! The command line's flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use quickmarch::sim::{Fault, InputError, Nat, Profile};
use quickmarch::{Config, Identity, PublicKey, Recovery, RoomCode};

use crate::Refusal;
use crate::files::{Files, about};

const LONGEST_MATCH_SECONDS: f64 = 1e6;

/// Deterministic lockstep, peer-to-peer networking for real-time strategy games.
///
/// Exits with 0 on success, 1 if a match failed, and 2 on bad usage or bad input.
#[derive(Parser)]
#[command(name = "quickmarch", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object on standard output, and all else on standard error
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Two bots play skirmish over real UDP sockets on this machine
    Demo(Demo),
    /// Host a match of skirmish, with a bot as the player
    Host(Host),
    /// Join a match of skirmish, with a bot as the player
    Join(Join),
    /// Join a public match of skirmish, or else host one, with a bot as the player
    QuickMatch(QuickMatch),
    /// Go back into a match of skirmish with the ticket that `host` or `join` stored
    Rejoin(Rejoin),
    /// Find out what kind of NAT this is, and whether hosting will work
    Doctor(crate::doctor::Doctor),
    /// Play a whole match on a simulated network, in virtual time
    Sim(Sim),
    /// Play many simulated matches under random faults, and check the engine's promises
    Fuzz(crate::fuzz::Fuzz),
    /// Look at a replay, or play it to check it
    #[command(subcommand)]
    Replay(crate::replay::Action),
    /// Check a signed result
    #[command(subcommand)]
    Result(crate::result::Action),
    /// Show a desync report
    Desync(crate::desync::Desync),
    /// List the matches on the local network
    Lan(crate::lan::Lan),
    /// List the public matches on a room server
    Rooms(crate::rooms::Rooms),
    /// Run a server for room codes, the list of public matches, and STUN
    Serve(crate::serve::Serve),
}

#[derive(Args)]
pub struct Demo {
    /// Game time to play
    #[arg(long, value_name = "S", default_value = "10", value_parser = seconds)]
    pub seconds: Duration,
    #[command(flatten)]
    pub lag: Lag,
    #[command(flatten)]
    pub rules: Rules,
}

#[derive(Args)]
pub struct Host {
    /// The address or port to listen on
    #[arg(long, value_name = "ADDR", default_value = ":7000")]
    pub listen: String,
    /// The room code [default: a random one]
    #[arg(long, value_name = "CODE", requires = "rooms")]
    pub room: Option<RoomCode>,
    /// List the match on the room server
    #[arg(long, requires = "rooms")]
    pub public: bool,
    /// List the match on the local network
    #[arg(long)]
    pub lan: bool,
    /// Referee the match: run it and relay, and play no slot
    #[arg(long)]
    pub dedicated: bool,
    /// Link the players to the referee alone, as always with more than 32
    #[arg(long, requires = "dedicated")]
    pub star: bool,
    /// How many may watch
    #[arg(long, value_name = "N", default_value_t = 16)]
    pub spectators: usize,
    /// Hold each tick back from spectators for so long
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub spectator_delay: Option<Duration>,
    /// Store the ticket for `rejoin` in this file
    #[arg(long, value_name = "FILE")]
    pub ticket: Option<PathBuf>,
    /// Players, this one included unless it is dedicated; the match starts when all have joined
    #[arg(long, value_name = "N", default_value_t = 2)]
    pub players: usize,
    /// Game time to play
    #[arg(long, value_name = "S", default_value = "60", value_parser = seconds)]
    pub seconds: Duration,
    /// Go on for that long from a save, or from the end of a replay, with its seats
    #[arg(long, value_name = "FILE")]
    pub resume: Option<PathBuf>,
    /// Go on from this tick of the replay, and not from its end
    #[arg(long, value_name = "N", requires = "resume")]
    pub resume_tick: Option<u32>,
    #[command(flatten)]
    pub rules: Rules,
    #[command(flatten)]
    pub player: Player,
}

#[derive(Args)]
pub struct Join {
    /// The host's address or name, with port 7000 unless another is given; with --rooms, a room code
    #[arg(value_name = "ADDR-OR-CODE")]
    pub host: String,
    /// The address or port to listen on [default: any]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// Join only a host with this key, such as a `host_key` of `rooms --json`
    #[arg(long, value_name = "KEY")]
    pub host_key: Option<PublicKey>,
    /// Watch, and play no slot
    #[arg(long)]
    pub spectate: bool,
    /// Store the ticket for `rejoin` in this file
    #[arg(long, value_name = "FILE", conflicts_with = "spectate")]
    pub ticket: Option<PathBuf>,
    #[command(flatten)]
    pub player: Player,
}

#[derive(Args)]
#[command(mut_arg("rooms", |rooms| rooms.required(true)))]
#[command(mut_arg("password", |password| password.hide(true)))]
pub struct QuickMatch {
    /// The address or port to listen on, if this peer hosts
    #[arg(long, value_name = "ADDR", default_value = ":0")]
    pub listen: String,
    /// Store the ticket for `rejoin` in this file
    #[arg(long, value_name = "FILE")]
    pub ticket: Option<PathBuf>,
    /// Players, this one included; the match starts when all have joined
    #[arg(long, value_name = "N", default_value_t = 2)]
    pub players: usize,
    /// Game time to play, if this peer hosts
    #[arg(long, value_name = "S", default_value = "60", value_parser = seconds)]
    pub seconds: Duration,
    #[command(flatten)]
    pub rules: Rules,
    #[command(flatten)]
    pub player: Player,
}

#[derive(Args)]
pub struct Rejoin {
    /// The ticket, which is kept up to date
    #[arg(value_name = "FILE")]
    pub ticket: PathBuf,
    /// The address or port to listen on [default: any]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    #[command(flatten)]
    pub player: Player,
}

#[derive(Args)]
pub struct Sim {
    /// Players [default: 2, or as many as --commands or --nat has]
    #[arg(long, value_name = "N")]
    pub players: Option<usize>,
    /// Spectators, whose slots follow the players'
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub spectators: usize,
    /// A referee hosts, in the last slot
    #[arg(long)]
    pub dedicated: bool,
    /// Link the players to the referee alone, as always with more than 32
    #[arg(long, requires = "dedicated")]
    pub star: bool,
    /// lan, broadband, wifi, intercontinental, awful, step, modem, or DELAY[,JITTER[,LOSS_PERCENT]]
    #[arg(long, value_name = "PROFILE", default_value = "broadband")]
    pub net: Profile,
    /// The seed of all that is random
    #[arg(long, value_name = "K", default_value_t = 1)]
    pub seed: u64,
    /// Game time to play
    #[arg(long, value_name = "S", default_value = "180", value_parser = seconds)]
    pub seconds: Duration,
    #[command(flatten)]
    pub rules: Rules,
    /// Go on from the save of a match with no faults, which is played for so long first
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub resumed_after: Option<Duration>,
    /// Drop a player after this much silence
    #[arg(long, value_name = "S", default_value = "10", value_parser = seconds)]
    pub silence_timeout: Duration,
    /// Tell each peer that it may send only so much
    #[arg(long, value_name = "BYTES_PER_S")]
    pub upload_limit: Option<u32>,
    /// The speed of each peer's line, or of one slot's; repeatable [default: unlimited]
    #[arg(long, value_name = "[SLOT=]K", value_parser = slot_and_kilobits)]
    pub uplink_kbit: Vec<(Option<usize>, u64)>,
    /// Wake each peer only once a frame, as a game loop would
    #[arg(long, value_name = "N")]
    pub fps: Option<u32>,
    /// What is played
    #[arg(long, value_enum, default_value_t = GameChoice::Noise)]
    pub game: GameChoice,
    /// The fighters that each bot of skirmish starts with
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=497))]
    pub army: Option<u32>,
    /// Replay a trace with the columns time_ms,player,bytes
    #[arg(long, value_name = "FILE")]
    pub commands: Option<PathBuf>,
    /// Incompressible ballast in the game's state
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1 << 28))]
    pub state_bytes: u32,
    /// Add a trace with the columns time_ms,delay_ms to a slot's link; repeatable
    #[arg(long, value_name = "SLOT=FILE", value_parser = slot_and_file)]
    pub link: Vec<(usize, PathBuf)>,
    /// The NAT of each slot in turn: none, full-cone, restricted, port-restricted or symmetric.
    /// KIND+KIND is one behind the other
    #[arg(long, value_name = "KIND,KIND,...", value_delimiter = ',', value_parser = routers)]
    pub nat: Vec<Routers>,
    /// Such as kill:1@30, restart:1@30+5, join:1@30, outage:1@30+5, cut:1-2@30, burst:1@30=400x16 or desync:1@30; repeatable
    #[arg(long, value_name = "F")]
    pub fault: Vec<Fault>,
    /// Draw the delay against time into this SVG file
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub files: Files,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum GameChoice {
    /// Random commands into a game that only hashes them
    Noise,
    /// Bots play the reference game
    Skirmish,
}

#[derive(Args)]
pub struct Lag {
    /// Delay and lose what is sent: lan, broadband, wifi, intercontinental, awful, step, modem, or
    /// DELAY[,JITTER[,LOSS_PERCENT]]
    #[arg(long, value_name = "PROFILE")]
    pub net: Option<Profile>,
}

#[derive(Args)]
pub struct Rules {
    /// Ticks in a second
    #[arg(long, value_name = "HZ", default_value_t = 60)]
    tick_rate: u32,
    /// Fix the length of turns [default: they follow the network]
    #[arg(long, value_name = "MS")]
    turn_ms: Option<u64>,
    /// The longest delay that all take on for a minority; one that needs more trails [default: 250]
    #[arg(long, value_name = "MS")]
    shared_delay: Option<u64>,
    /// How long the match halts for one player in all before that trails; with 60 or more nobody does [default: 2]
    #[arg(long, value_name = "S", value_parser = seconds)]
    patience: Option<Duration>,
    /// In a tie between states, the host's counts as right [default: the ticks are run again]
    #[arg(long)]
    trust_host: bool,
    /// What becomes of a peer that has desynced
    #[arg(long, value_enum, value_name = "WHAT", default_value_t = OnDesync::Repair)]
    on_desync: OnDesync,
}

#[derive(Clone, Copy, ValueEnum)]
enum OnDesync {
    Repair,
    Drop,
    Stop,
}

impl Rules {
    pub fn apply(&self, config: Config) -> Config {
        let recovery = match self.on_desync {
            OnDesync::Repair => Recovery::Repair,
            OnDesync::Drop => Recovery::Drop,
            OnDesync::Stop => Recovery::Stop,
        };
        let config =
            config.tick_rate(self.tick_rate).on_desync(recovery).trust_host(self.trust_host);
        let config = self
            .shared_delay
            .map(Duration::from_millis)
            .into_iter()
            .fold(config, Config::shared_delay);
        let config = self.patience.into_iter().fold(config, Config::patience);
        self.turn_ms.map(Duration::from_millis).into_iter().fold(config, Config::fixed_turns)
    }
}

#[derive(Args)]
pub struct Servers {
    /// A STUN server, which shows a peer behind a NAT its public address; repeatable
    #[arg(long, value_name = "ADDR")]
    pub stun: Vec<String>,
    /// A TURN server, which relays when nothing else gets through; repeatable. ADDR may be a URI,
    /// such as turns:example.org:443
    #[arg(long, value_name = "USER:PASS@ADDR", value_parser = turn_account)]
    pub turn: Vec<TurnAccount>,
    /// Ask the router to forward the port, by PCP, NAT-PMP or UPnP
    #[arg(long)]
    pub map_port: bool,
    /// A room server, such as ws://example.org:3536, for room codes
    #[arg(long, value_name = "URL")]
    pub rooms: Option<String>,
}

impl Servers {
    pub fn apply(&self, config: Config) -> Config {
        let config = self
            .rooms
            .iter()
            .fold(self.stun.iter().fold(config, Config::stun_server), Config::room_server);
        self.turn.iter().fold(config.map_port(self.map_port), |config, turn| {
            config.turn_server(&turn.address, &turn.user, &turn.password)
        })
    }
}

#[derive(Args)]
pub struct Player {
    /// The name that the others see
    #[arg(long, default_value = "Bot")]
    name: String,
    /// This player's lasting key; it is made if the file is not there
    #[arg(long, value_name = "FILE")]
    pub identity: Option<PathBuf>,
    /// Store the signed result in this file, or in a numbered one beside it if that is taken
    #[arg(long, value_name = "FILE")]
    pub result: Option<PathBuf>,
    /// The match's password
    #[arg(long, value_name = "W")]
    pub password: Option<String>,
    /// The most that this peer may send
    #[arg(long, value_name = "BYTES_PER_S")]
    upload_limit: Option<u32>,
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub servers: Servers,
    #[command(flatten)]
    pub lag: Lag,
}

impl Player {
    pub fn apply(&self, config: Config) -> Result<Config, Refusal> {
        let read = |path| Identity::read_or_create(path).map_err(|problem| about(path, problem));
        let config = self
            .identity
            .as_deref()
            .map(read)
            .transpose()?
            .into_iter()
            .fold(config, Config::identity);
        let config = self.password.iter().fold(config.player_name(&self.name), Config::password);
        Ok(self.servers.apply(self.upload_limit.into_iter().fold(config, Config::upload_limit)))
    }
}

fn positive(text: &str, most: f64) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number| (0.001..=most).contains(number));
    number.ok_or(format!("expected a number from 0.001 to {most}"))
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    positive(text, LONGEST_MATCH_SECONDS).map(Duration::from_secs_f64)
}

fn kilobits(text: &str) -> Result<u64, String> {
    positive(text, 1e9).map(|kilobits| (kilobits * 1000.0).round() as u64)
}

fn slot_and_kilobits(text: &str) -> Result<(Option<usize>, u64), String> {
    let Some((slot, speed)) = text.split_once('=') else { return Ok((None, kilobits(text)?)) };
    let slot = slot.trim().parse().map_err(|_| "expected K or SLOT=K, such as 1=28.8")?;
    Ok((Some(slot), kilobits(speed)?))
}

/// The routers in front of one slot, innermost first.
#[derive(Clone)]
pub struct Routers(pub Vec<Nat>);

fn routers(text: &str) -> Result<Routers, InputError> {
    let kinds = text.split('+').filter(|kind| !kind.trim().eq_ignore_ascii_case("none"));
    kinds.map(str::parse).collect::<Result<_, _>>().map(Routers)
}

/// A TURN server with the credentials for it.
#[derive(Clone)]
pub struct TurnAccount {
    pub user: String,
    pub password: String,
    pub address: String,
}

/// The password ends at the last `@`. The user name ends at the last `:` before that, since the
/// names that services hand out for a limited time have one in them.
fn turn_account(text: &str) -> Result<TurnAccount, &'static str> {
    let parts = text
        .trim()
        .rsplit_once('@')
        .and_then(|(login, address)| Some((login.rsplit_once(':')?, address)));
    let ((user, password), address) = parts.ok_or("expected USER:PASS@ADDR")?;
    Ok(TurnAccount { user: user.into(), password: password.into(), address: address.into() })
}

fn slot_and_file(text: &str) -> Result<(usize, PathBuf), &'static str> {
    let parsed = text
        .split_once('=')
        .and_then(|(slot, file)| Some((slot.trim().parse().ok()?, file.into())));
    parsed.ok_or("expected SLOT=FILE, such as 1=starlink.csv")
}
