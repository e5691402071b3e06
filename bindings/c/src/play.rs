//! The calls of a match.

use std::fs::File;
use std::mem::MaybeUninit;
use std::time::Duration;

use quickmarch::{Budget, PaceRequest, Recording, Speed};
use serde_bytes::ByteBuf;

use crate::arguments::{self, QmBytes, Text, output};
use crate::files::in_file;
use crate::game::QmGame;
use crate::handle;
use crate::session::{QmSession, ask, tell, with};
use crate::status::{OrStatus, QmStatus, guard};

/// Says that the game has built the first state for `QM_EVENT_KIND_LOADING`. No tick runs until every player has.
///
/// It also fails if the match has been called off meanwhile. An event then says why, so go on reading them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qm_session_loaded(
    session: *mut QmSession,
    game: *const QmGame,
) -> QmStatus {
    guard(|| {
        // SAFETY: the header's rules for structs.
        let game = unsafe { QmGame::read(game) }?;
        with(session, |session, _| {
            // A bad description would otherwise come to light only when a desync goes unnamed.
            game.description().inspect_err(|_| session.leave()).or_status(QmStatus::GameFailed)?;
            Ok(session.loaded(&game)?)
        })
    })
}

/// Runs the ticks that are due. Call it once a frame, in every phase; it never blocks.
///
/// It starts no more ticks after `budget_ms`, or with 0 after 25 ms. `ticks` may be null, and gets how many ran.
/// If it fails, the session has ended, and its last events can still be read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qm_session_advance(
    session: *mut QmSession,
    game: *const QmGame,
    budget_ms: u32,
    ticks: Option<&mut MaybeUninit<u32>>,
) -> QmStatus {
    guard(|| {
        let ticks = ticks.map(|ticks| ticks.write(0));
        // SAFETY: the header's rules for structs.
        let mut game = unsafe { QmGame::read(game) }?;
        let budget = match budget_ms {
            0 => Budget::default(),
            millis => Budget::time(Duration::from_millis(millis.into())),
        };
        let progress = with(session, |session, _| Ok(session.advance_within(&mut game, budget)?))?;
        ticks.into_iter().for_each(|ticks| *ticks = progress.ticks);
        Ok(())
    })
}

/// How much of the time from the last tick to the next has gone, from 0 to 1. Draw each unit this far from
/// its previous place to its present one.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_interpolation(
    session: *mut QmSession,
    fraction: Option<&mut MaybeUninit<f32>>,
) -> QmStatus {
    guard(|| {
        let fraction = output(fraction, "fraction", 1.0)?;
        *fraction = with(session, |session, _| Ok(session.interpolation()))?;
        Ok(())
    })
}

/// Gives a command of just under 256 KiB at most for this peer's player. If this succeeds, the command runs once on every
/// peer, after those before it, unless the match ends first. Any thread and any callback may call it.
///
/// `id` may be null, and gets the command's number, which counts from 0 in each match.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_submit(
    session: *mut QmSession,
    command: QmBytes,
    id: Option<&mut MaybeUninit<u64>>,
) -> QmStatus {
    qm_session_submit_for(session, crate::QM_NONE, command, id)
}

/// The same for any seat that this peer holds, such as an AI's. `QM_NONE` is its own.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_submit_for(
    session: *mut QmSession,
    seat: i32,
    command: QmBytes,
    id: Option<&mut MaybeUninit<u64>>,
) -> QmStatus {
    guard(|| {
        let id = id.map(|id| id.write(0));
        let submitter = &handle::get(session, "session")?.submitter;
        let command = ByteBuf::from(command.read("command")?);
        let submitted = match seat {
            crate::QM_NONE => submitter.submit(command),
            seat => submitter.submit_for(arguments::seat(seat)?, command),
        };
        let submitted = submitted.or_status(QmStatus::Refused)?;
        id.into_iter().for_each(|id| *id = submitted.id.0);
        Ok(())
    })
}

/// Passes a seat that this peer holds to another peer.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_hand_over(session: *mut QmSession, seat: i32, peer: i32) -> QmStatus {
    ask(session, |session| Ok(session.hand_over(arguments::seat(seat)?, arguments::peer(peer)?)))
}

/// Claims the seat of a dropped player, so that an AI on this peer can play it.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_take_over(session: *mut QmSession, seat: i32) -> QmStatus {
    ask(session, |session| Ok(session.take_over(arguments::seat(seat)?)))
}

/// Asks to pause. The answer is `QM_EVENT_KIND_PACE` or `QM_EVENT_KIND_DENIED`. Keep advancing during a pause.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_pause(session: *mut QmSession) -> QmStatus {
    ask(session, |session| Ok(session.request(PaceRequest::Pause)))
}

/// Asks to end a pause.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_resume(session: *mut QmSession) -> QmStatus {
    ask(session, |session| Ok(session.request(PaceRequest::Resume)))
}

/// Asks to play at this share of the tick rate, or the nearest from 10 to 800.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_set_speed(session: *mut QmSession, percent: u32) -> QmStatus {
    ask(session, |session| Ok(session.request(PaceRequest::Speed(Speed::percent(percent)))))
}

/// Asks to save. Every player gets `QM_EVENT_KIND_SAVED` for the same tick, or `QM_EVENT_KIND_SAVE_FAILED`.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_save(session: *mut QmSession) -> QmStatus {
    ask(session, |session| Ok(session.save()))
}

/// After `QM_EVENT_KIND_ISOLATED`, stops waiting for the others. The result will then be unconfirmed.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_play_on(session: *mut QmSession) -> QmStatus {
    tell(session, |session| session.play_on())
}

/// Has every peer wait this long, up to ten minutes, before it goes on without a silent player.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_extend_wait(session: *mut QmSession, ms: u32) -> QmStatus {
    tell(session, |session| session.extend_wait(Duration::from_millis(ms.into())))
}

/// Records a replay into a new file, from now to the end of the match. Call it on `QM_EVENT_KIND_LOADING` to
/// get all of it. It never replaces a file, and ends in `QM_EVENT_KIND_RECORDED` or `_RECORDING_FAILED`.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_record(session: *mut QmSession, path: Text) -> QmStatus {
    ask(session, |session| {
        let path = path.required("path")?;
        let file = in_file(path, File::create_new(path))?;
        Ok(session.record(Recording::new(file)).inspect_err(|_| _ = std::fs::remove_file(path)))
    })
}

/// Ends the replay here.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_stop_recording(session: *mut QmSession) -> QmStatus {
    ask(session, |session| Ok(session.stop_recording()))
}
