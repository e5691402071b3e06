//! `replay info` and `replay verify`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Subcommand;
use indicatif::{ProgressBar, ProgressStyle};
use quickmarch::sim::{Noise, Workload};
use quickmarch::{FileError, Occupant, Repair, Replay, ReplayError, TickNumber};
use serde::Serialize;
use skirmish::BotMatch;

use crate::files::about;
use crate::output::{Output, status_of};
use crate::{play, simulate};

#[derive(Subcommand)]
pub enum Action {
    /// Check the file, and show its match, length and repairs. It may be any game's
    Info { file: PathBuf },
    /// Play a replay of skirmish or of `sim` to its end, and compare every checksum
    Verify { file: PathBuf },
}

#[derive(Serialize)]
struct Summary {
    game: String,
    game_version: String,
    tick_rate: u32,
    /// By seat.
    players: Vec<Option<String>>,
    first_tick: TickNumber,
    tick: TickNumber,
    checksum: Option<String>,
    complete: bool,
    repairs: Vec<Repair>,
    notes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    verified: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub fn run(action: &Action, output: Output) -> ExitCode {
    let (Action::Info { file: path } | Action::Verify { file: path }) = action;
    let mut replay = match open(path) {
        Ok(replay) => replay,
        Err(error) => return output.refuse(&about(path, error).to_string()),
    };
    let mut summary = Summary::of(&mut replay);
    // One that was cut before its first state has nothing that could be called verified.
    if matches!(action, Action::Verify { .. }) && replay.ticks().is_some() {
        let verdict = match replay.header().game() {
            play::GAME => verify(&mut replay, BotMatch::default()),
            simulate::GAME => verify(&mut replay, Noise::default()),
            other => {
                return output.refuse(
                    &about(
                        path,
                        format!("it is a replay of {other:?}, which only that game can verify"),
                    )
                    .to_string(),
                );
            }
        };
        if let Err(ReplayError::File(error)) = verdict {
            return output.refuse(&about(path, error).to_string());
        }
        (summary.verified, summary.error) =
            (Some(verdict.is_ok()), verdict.err().map(|error| error.to_string()));
    }
    output.show(&summary, &summary.describe());
    status_of(summary.error.as_deref())
}

/// It draws itself only on a terminal.
fn progress_bar(label: &'static str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")
        .expect("the template is valid");
    ProgressBar::new(length)
        .with_style(style)
        .with_message(label)
        .with_finish(indicatif::ProgressFinish::AndClear)
}

type Source = indicatif::ProgressBarIter<File>;

fn open(path: &Path) -> Result<Replay<Source>, FileError> {
    let file = File::open(path)?;
    let bar = progress_bar("reading", file.metadata()?.len());
    let replay = Replay::open(bar.wrap_read(file));
    bar.finish_and_clear();
    replay
}

fn verify(replay: &mut Replay<Source>, mut workload: impl Workload) -> Result<(), ReplayError> {
    let mut game = workload.build(replay.header().setup());
    let bar = progress_bar("verifying", replay.ticks().map_or(0, |ticks| ticks.end().0.into()));
    replay.verify(&mut game, |tick| bar.set_position(tick.0.into()))
}

impl Summary {
    fn of(replay: &mut Replay<Source>) -> Self {
        let notes = replay.notes().count();
        let (header, (first_tick, tick)) =
            (replay.header(), replay.ticks().map(|ticks| ticks.into_inner()).unwrap_or_default());
        let lobby = header.setup().lobby();
        let name = |occupant| match occupant {
            Occupant::Player(peer) => lobby.member(peer).map(|member| member.name().to_owned()),
            Occupant::Ai(_) => Some("AI".into()),
            _ => None,
        };
        Self {
            game: header.game().into(),
            game_version: header.game_version().into(),
            tick_rate: header.setup().tick_rate(),
            players: lobby.seats().iter().map(|seat| name(seat.occupant())).collect(),
            first_tick,
            tick,
            checksum: replay.last_checksum().map(|checksum| checksum.to_string()),
            complete: replay.is_complete(),
            repairs: replay.repairs().to_vec(),
            notes,
            verified: None,
            error: None,
        }
    }

    fn describe(&self) -> Vec<String> {
        let Self { game, game_version, tick_rate, first_tick, tick, .. } = self;
        let seconds = (tick.0 - first_tick.0) / tick_rate;
        let players: Vec<_> =
            self.players.iter().map(|name| name.as_deref().unwrap_or("nobody")).collect();
        let mut lines = vec![
            format!("game      {game} {game_version}"),
            format!("players   {}", players.join(", ")),
            format!(
                "ticks     {first_tick} to {tick}, at {tick_rate} a second ({}:{:02})",
                seconds / 60,
                seconds % 60
            ),
            format!("checksum  {}", self.checksum.as_deref().unwrap_or("none")),
        ];
        lines.extend((self.notes > 0).then(|| format!("notes     {}", self.notes)));
        lines.extend(self.repairs.iter().map(|repair| {
            format!(
                "repair    peer {} desynced on tick {}, and took the state of tick {}",
                repair.peer, repair.since, repair.tick
            )
        }));
        lines.extend(
            (!self.complete).then(|| {
                "The replay is incomplete: it was cut short, and plays up to there.".into()
            }),
        );
        lines
            .extend((self.verified == Some(true)).then(|| "Every checksum is as recorded.".into()));
        lines
    }
}
