//! Signed results: `--result` stores one, and `result verify` checks one.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Subcommand;
use quickmarch::limits::MAX_RESULT_BYTES;
use quickmarch::{
    Event, IdentityKey, MatchResult, Participant, Phase, ProvenResult, Replay, ReplayMismatch,
    SeatId, Session, SignedResult, TickNumber,
};
use serde::Serialize;

use crate::Refusal;
use crate::files::{about, check_target, free_name};
use crate::output::{Output, status_of};

/// The engine waits three seconds at most for the others' signatures.
const SIGNING_TIME: Duration = Duration::from_secs(4);

#[derive(Subcommand)]
pub enum Action {
    /// Check every signature in a file, and show what they prove. It may be any game's
    Verify {
        file: PathBuf,
        /// Trust only a referee with this key; repeatable [default: the match's own, if it has signed]
        #[arg(long, value_name = "KEY")]
        referee: Vec<IdentityKey>,
        /// Check too that this replay has exactly the commands that were signed
        #[arg(long, value_name = "FILE")]
        replay: Option<PathBuf>,
    },
}

/// Refuses a path that could not be written, before the match begins.
pub fn check(path: &Path) -> Result<(), Refusal> {
    check_target(&free_name(path), |_| Ok(()))
}

/// Waits for the result unless it is `signed` already, and returns a line that says what became of it.
pub fn store<C>(mut signed: Option<SignedResult>, session: &Session<C>, path: &Path) -> String {
    let until = Instant::now() + SIGNING_TIME;
    while signed.is_none() && Instant::now() < until {
        let has_ended = session.phase() == Phase::Ended;
        signed = session
            .events()
            .find_map(|event| if let Event::Signed(it) = event { Some(it) } else { None });
        if has_ended {
            break;
        }
        session.wait(Duration::from_millis(10));
    }
    let path = free_name(path);
    match signed.map(|signed| signed.write(&path)) {
        None => {
            "no result was written: only a player or a referee that has run the last tick gets one"
                .into()
        }
        Some(Ok(())) => format!("the signed result is in {}", path.display()),
        Some(Err(error)) => format!("cannot write the result to {}: {error}", path.display()),
    }
}

#[derive(Serialize)]
struct Peer {
    /// The referee has none.
    slot: Option<SeatId>,
    name: String,
    key: IdentityKey,
    has_identity: bool,
}

#[derive(Serialize)]
struct Summary {
    result: MatchResult,
    game: String,
    game_version: String,
    #[serde(rename = "match")]
    match_hash: String,
    tick: TickNumber,
    checksum: String,
    signers: Vec<Peer>,
    conceded: Vec<Peer>,
    /// The referee on whose word the result rests, if it does.
    referee: Option<IdentityKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub fn run(Action::Verify { file, referee, replay }: &Action, output: Output) -> ExitCode {
    let summary = match verify(file, referee, replay.as_deref()) {
        Ok(summary) => summary,
        Err(refusal) => return output.refuse(&refusal.to_string()),
    };
    output.show(&summary, &summary.describe());
    status_of(summary.error.as_deref())
}

fn verify(
    path: &Path,
    referees: &[IdentityKey],
    replay: Option<&Path>,
) -> Result<Summary, Refusal> {
    let (proven, referee) = prove(path, referees).map_err(|problem| about(path, problem))?;
    let check = |path| -> Result<Option<String>, Refusal> {
        match proven.check_replay(&mut Replay::open(File::open(path)?)?) {
            Err(ReplayMismatch::File(error)) => Err(error.into()),
            verdict => Ok(verdict.err().map(|mismatch| mismatch.to_string())),
        }
    };
    let error = replay
        .map(|path| check(path).map_err(|problem| about(path, problem)))
        .transpose()?
        .flatten();
    let peers = |is_meant: fn(&&Participant) -> bool| {
        let peer = |it: &Participant| Peer {
            slot: it.seat,
            name: it.name.clone(),
            key: it.key,
            has_identity: it.identity.is_some(),
        };
        proven.participants.iter().filter(is_meant).map(peer).collect()
    };
    Ok(Summary {
        result: proven.result,
        match_hash: proven.match_hash.to_string(),
        tick: proven.tick,
        checksum: proven.checksum.to_string(),
        signers: peers(|it| it.has_signed),
        conceded: peers(|it| it.conceded_on.is_some()),
        referee,
        error,
        game: proven.game,
        game_version: proven.game_version,
    })
}

/// Returns too the referee whose word has decided.
fn prove(
    path: &Path,
    referees: &[IdentityKey],
) -> Result<(ProvenResult, Option<IdentityKey>), Refusal> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_RESULT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let proven = SignedResult::verify(&bytes, referees)?;
    let is_trusted = |it: &&Participant| {
        if referees.is_empty() { it.has_signed } else { referees.contains(&it.key) }
    };
    match proven.participants.iter().find(|it| Some(it.peer) == proven.referee).filter(is_trusted) {
        Some(referee) => Ok((SignedResult::verify(&bytes, &[referee.key])?, Some(referee.key))),
        None => Ok((proven, None)),
    }
}

impl Summary {
    fn describe(&self) -> Vec<String> {
        let line = |label: &str, Peer { slot, name, key, has_identity }: &Peer| {
            let role = slot.map_or("no slot".into(), |slot| format!("slot {slot}"));
            let key = if *has_identity { key.to_string() } else { "with no identity".into() };
            format!("{label:10}{name}, {role}, {key}")
        };
        let mut lines = vec![
            format!("result    {}", self.result),
            format!("game      {} {}", self.game, self.game_version),
            format!("match     {}", self.match_hash),
            format!("end       tick {}, checksum {}", self.tick, self.checksum),
        ];
        lines.extend(self.signers.iter().map(|peer| line("signed", peer)));
        lines.extend(self.conceded.iter().map(|peer| line("conceded", peer)));
        lines.extend(
            self.referee.map(|key| format!("This rests on the word of the referee {key}.")),
        );
        lines
    }
}
