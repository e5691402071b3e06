//! What a callback may call while it runs. Each has a frame on its own thread that collects that.

use std::cell::RefCell;

use quickmarch::{GameError, SeatId};
use serde_bytes::ByteBuf;

use crate::arguments::{self, QmBytes, Text, bad};
use crate::game::QmTick;
use crate::status::{Outcome, QmStatus, guard};

/// Takes the bytes of a snapshot or of a description. It is valid only within its callback.
pub struct QmWriter;

/// Takes the commands for one tick of a sync test. It is valid only within its callback.
pub struct QmCommands;

pub(crate) enum Lent {
    Nothing,
    Tick(TickRequests),
    Writer(Vec<u8>),
    Commands(Vec<(SeatId, ByteBuf)>),
}

#[derive(Default)]
pub(crate) struct TickRequests {
    pub outcome: Option<ByteBuf>,
    pub ejected: Vec<SeatId>,
}

struct Frame {
    /// The address by which the callback names what it is lent.
    token: usize,
    lent: Lent,
    failure: Option<String>,
}

thread_local! {
    /// A callback may drive another session, so they nest.
    static FRAMES: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn call(
    name: &str,
    token: usize,
    lent: Lent,
    callback: impl FnOnce() -> bool,
) -> Result<Lent, GameError> {
    FRAMES.with_borrow_mut(|frames| frames.push(Frame { token, lent, failure: None }));
    let has_succeeded = callback();
    let frame = FRAMES.with_borrow_mut(Vec::pop).expect("it was pushed above");
    match frame.failure {
        _ if has_succeeded => Ok(frame.lent),
        Some(why) => Err(format!("`{name}`: {why}").into()),
        None => Err(format!("`{name}` returned false").into()),
    }
}

fn with_lent(token: usize, name: &str, change: impl FnOnce(&mut Lent) -> Option<()>) -> Outcome {
    let changed = FRAMES.with_borrow_mut(|frames| {
        change(&mut frames.iter_mut().rfind(|frame| frame.token == token)?.lent)
    });
    changed.ok_or_else(|| bad(name, "is not what a running callback of this thread was given"))
}

fn with_tick(tick: *const QmTick, change: impl FnOnce(&mut TickRequests)) -> Outcome {
    with_lent(tick.addr(), "tick", |lent| {
        let Lent::Tick(requests) = lent else { return None };
        change(requests);
        Some(())
    })
}

/// Says why a callback fails, and returns false: `return qm_fail("no such map");`.
#[unsafe(no_mangle)]
pub extern "C" fn qm_fail(why: Text) -> bool {
    guard(|| {
        let why = why.required("why")?.to_owned();
        FRAMES.with_borrow_mut(|frames| frames.last_mut().map(|frame| frame.failure = Some(why)));
        Ok(())
    });
    false
}

/// Appends bytes.
#[unsafe(no_mangle)]
pub extern "C" fn qm_write(writer: *mut QmWriter, bytes: QmBytes) -> QmStatus {
    guard(|| {
        let bytes = bytes.read("bytes")?;
        let mut has_room = true;
        with_lent(writer.addr(), "writer", |lent| {
            let Lent::Writer(written) = lent else { return None };
            has_room =
                bytes.len() <= quickmarch::limits::MAX_SNAPSHOT_BYTES.saturating_sub(written.len());
            written.extend_from_slice(if has_room { bytes } else { &[] });
            Some(())
        })?;
        has_room
            .then_some(())
            .ok_or_else(|| QmStatus::Refused.because("a state takes at most 512 MiB"))
    })
}

/// Makes this the last tick. `outcome`, of 0 to 4,093 bytes, says how the match came out, and the players sign it.
#[unsafe(no_mangle)]
pub extern "C" fn qm_tick_finish(tick: *const QmTick, outcome: QmBytes) -> QmStatus {
    guard(|| {
        outcome.to_payload("outcome")?;
        let outcome = ByteBuf::from(outcome.read("outcome")?);
        with_tick(tick, |requests| requests.outcome = Some(outcome))
    })
}

/// Takes a seat from its holder as of the next tick, as for cheating.
#[unsafe(no_mangle)]
pub extern "C" fn qm_tick_eject(tick: *const QmTick, seat: i32) -> QmStatus {
    guard(|| {
        let seat = arguments::seat(seat)?;
        with_tick(tick, |requests| requests.ejected.push(seat))
    })
}

/// Adds a command to the next tick of a sync test.
#[unsafe(no_mangle)]
pub extern "C" fn qm_commands_add(
    commands: *mut QmCommands,
    seat: i32,
    command: QmBytes,
) -> QmStatus {
    guard(|| {
        let command = (arguments::seat(seat)?, ByteBuf::from(command.read("command")?));
        with_lent(commands.addr(), "commands", |lent| {
            let Lent::Commands(commands) = lent else { return None };
            commands.push(command);
            Some(())
        })
    })
}
