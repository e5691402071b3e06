//! `--resume`: the save in a file, or one that is made from a replay.

use std::fs::File;
use std::path::Path;

use quickmarch::sim::Workload;
use quickmarch::{FileError, Replay, Save, TickNumber};
use skirmish::BotMatch;

use crate::files::about;
use crate::{Refusal, play};

/// With no `tick`, a replay gives its last one.
pub fn read(path: &Path, tick: Option<u32>) -> Result<Save, Refusal> {
    let read = || -> Result<Save, Refusal> {
        match Save::read(File::open(path)?) {
            Err(FileError::Foreign { .. }) => from_replay(path, tick.map(TickNumber)),
            Ok(_) if tick.is_some() => {
                Err("a save has only one tick, so --resume-tick needs a replay".into())
            }
            save => Ok(save?),
        }
    };
    read().map_err(|problem| about(path, problem))
}

fn from_replay(path: &Path, tick: Option<TickNumber>) -> Result<Save, Refusal> {
    let mut replay = match Replay::open(File::open(path)?) {
        Err(FileError::Foreign { .. }) => return Err("this is neither a save nor a replay".into()),
        replay => replay?,
    };
    if replay.header().game() != play::GAME {
        return Err(
            format!("it is a replay of {:?}, and not of skirmish", replay.header().game()).into()
        );
    }
    let ticks = replay.ticks().ok_or("the replay was cut before its first state")?;
    let tick = tick.unwrap_or(*ticks.end());
    if !ticks.contains(&tick) {
        return Err(format!("the replay has the ticks {} to {}", ticks.start(), ticks.end()).into());
    }
    let mut world = BotMatch::default().build(replay.header().setup());
    Ok(replay.save_at(&mut world, env!("CARGO_PKG_VERSION"), tick)?)
}
