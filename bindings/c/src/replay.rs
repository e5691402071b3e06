//! Playing a replay.

use std::fs::File;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use quickmarch::{Replay, TickNumber};

use crate::arena::Arena;
use crate::arguments::{Text, output};
use crate::files::in_file;
use crate::game::QmGame;
use crate::handle;
use crate::lobby::QmSetup;
use crate::status::{Outcome, QmStatus, guard};

/// A recorded match, played into a game that the caller owns.
pub struct QmReplay(Mutex<(Replay<File>, Arena)>);

#[repr(C)]
pub struct QmReplayInfo {
    pub game: Text,
    pub game_version: Text,
    /// Build the game from this, as for a match.
    pub setup: *const QmSetup,
    pub first_tick: u32,
    pub last_tick: u32,
    /// It is false if a crash has cut the recording short. What there is can be played.
    pub is_complete: bool,
}

/// Opens and checks a replay. `info` is valid until the replay is freed.
#[unsafe(no_mangle)]
pub extern "C" fn qm_replay_open(
    path: Text,
    replay: Option<&mut MaybeUninit<*mut QmReplay>>,
    info: Option<&mut MaybeUninit<*const QmReplayInfo>>,
) -> QmStatus {
    guard(|| {
        let (replay, info) = (output(replay, "replay", null_mut())?, output(info, "info", null())?);
        let path = path.required("path")?;
        let (opened, mut arena) =
            (in_file(path, Replay::open(in_file(path, File::open(path))?))?, Arena::default());
        let (first, last) = opened.ticks().map(|ticks| ticks.into_inner()).unwrap_or_default();
        let view = QmReplayInfo {
            game: arena.text(opened.header().game()),
            game_version: arena.text(opened.header().game_version()),
            setup: QmSetup::of(opened.header().setup(), &mut arena),
            first_tick: first.0,
            last_tick: last.0,
            is_complete: opened.is_complete(),
        };
        *info = arena.one(view);
        *replay = handle::new(QmReplay(Mutex::new((opened, arena))));
        Ok(())
    })
}

fn with<T>(replay: *mut QmReplay, act: impl FnOnce(&mut Replay<File>) -> Outcome<T>) -> Outcome<T> {
    let replay = handle::get(replay, "replay")?;
    act(&mut handle::lock(&replay.0)?.0)
}

/// Brings the game to its next state; the first call restores the first. `tick` gets its number, or `QM_NONE`
/// at the end. After `QM_STATUS_MISMATCH` the tick has run, and playing can go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qm_replay_step(
    replay: *mut QmReplay,
    game: *const QmGame,
    tick: Option<&mut MaybeUninit<i64>>,
) -> QmStatus {
    guard(|| {
        let tick = output(tick, "tick", crate::QM_NONE.into())?;
        // SAFETY: the header's rules for structs.
        let mut game = unsafe { QmGame::read(game) }?;
        with(replay, |replay| {
            let stepped = replay.step(&mut game);
            let ran = stepped.as_ref().map_or(replay.tick(), |&ran| ran);
            *tick = ran.map_or(*tick, |ran| ran.0.into());
            Ok(stepped.map(drop)?)
        })
    })
}

/// Brings the game to the state after `tick`, or to the nearest one that the replay has. `reached` gets which.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qm_replay_seek(
    replay: *mut QmReplay,
    game: *const QmGame,
    tick: u32,
    reached: Option<&mut MaybeUninit<u32>>,
) -> QmStatus {
    guard(|| {
        let reached = output(reached, "reached", 0)?;
        // SAFETY: the header's rules for structs.
        let mut game = unsafe { QmGame::read(game) }?;
        with(replay, |replay| {
            let sought = replay.seek(&mut game, TickNumber(tick));
            *reached = replay.tick().unwrap_or_default().0;
            Ok(sought.map(drop)?)
        })
    })
}

/// Plays all of the replay, and fails on the first checksum that is not the recorded one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qm_replay_verify(replay: *mut QmReplay, game: *const QmGame) -> QmStatus {
    guard(|| {
        // SAFETY: the header's rules for structs.
        let mut game = unsafe { QmGame::read(game) }?;
        with(replay, |replay| Ok(replay.verify(&mut game, drop)?))
    })
}

/// Whether playing compares checksums, as it does by default. Turn it off to watch an older version's replay.
#[unsafe(no_mangle)]
pub extern "C" fn qm_replay_compare_checksums(replay: *mut QmReplay, compares: bool) -> QmStatus {
    guard(|| {
        with(replay, |replay| {
            replay.compare_checksums(compares);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn qm_replay_free(replay: *mut QmReplay) -> QmStatus {
    guard(|| handle::free(replay, "replay", |replay| &replay.0))
}
