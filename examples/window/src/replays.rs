//! Replay files: recording, listing, opening and checking them.

use std::cmp::Reverse;
use std::error::Error;
use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use quickmarch::{Checksum, MatchSetup, Recording, Replay, ReplayHeader};

use crate::battle::{Battle, GAME, Session, VERSION};
use crate::names::Names;
use crate::ui::text::{MAX_NAME, plain};

/// Short enough that dragging the seek bar is smooth.
const KEYFRAME_EVERY: Duration = Duration::from_secs(3);

pub struct Listed {
    pub path: PathBuf,
    pub players: String,
    pub written: SystemTime,
}

/// A new file's name. Both windows of a duel write to one directory, so it has the peer in it.
pub fn path_for(directory: &Path, setup: &MatchSetup) -> PathBuf {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    directory.join(format!("{now}-{}.replay", setup.own_id()))
}

pub fn record(session: &Session, path: &Path) -> Result<(), Box<dyn Error>> {
    path.parent().map(fs::create_dir_all).transpose()?;
    Ok(session.record(Recording::new(File::create_new(path)?).keyframe_every(KEYFRAME_EVERY))?)
}

pub fn latest(directory: &Path, count: usize) -> Vec<Listed> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter(|entry| entry.path().extension().is_some_and(|it| it == "replay"))
        .filter_map(|entry| Some((Reverse(entry.metadata().ok()?.modified().ok()?), entry.path())))
        .collect();
    files.sort();
    let listed = files.into_iter().filter_map(|(Reverse(written), path)| {
        let header = ReplayHeader::read(open_file(&path).ok()?).ok()?;
        let names = Names::of(header.setup().lobby());
        let players: Vec<_> = header.setup().played_seats().map(|seat| names.seat(seat)).collect();
        Some(Listed { players: players.join(" v "), path, written })
    });
    listed.take(count).collect()
}

/// The replay, and a battle in its first state.
pub fn open(path: &Path) -> Result<(Replay<File>, Battle), String> {
    let fail = |why: &dyn Display| format!("Cannot play {path:?}: {why}");
    let file = open_file(path).map_err(|error| fail(&error))?;
    let mut replay = Replay::open(file).map_err(|error| fail(&error))?;
    let header = replay.header();
    if (header.game(), header.game_version()) != (GAME, VERSION) {
        let [game, version] = [header.game(), header.game_version()].map(|it| plain(it, MAX_NAME));
        return Err(fail(&format!("it is of {game} {version}, and this is {GAME} {VERSION}")));
    }
    let mut battle = Battle::of(header.setup());
    match replay.step(&mut battle) {
        Ok(Some(_)) => Ok((replay, battle)),
        Ok(None) => Err(fail(&"it ends before the match begins")),
        Err(error) => Err(fail(&error)),
    }
}

pub fn verify(path: &Path) -> Result<String, String> {
    let (mut replay, mut battle) = open(path)?;
    replay.verify(&mut battle, drop).map_err(|error| error.to_string())?;
    let checksum = Checksum::of(&battle).map_err(|error| error.to_string())?;
    let (tick, complete) = (battle.world.tick(), replay.is_complete());
    Ok(format!("verified tick={tick} checksum={checksum} complete={complete}"))
}

/// Opening a pipe would freeze the window.
fn open_file(path: &Path) -> std::io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(std::io::Error::other("it is not a file"));
    }
    File::open(path)
}
