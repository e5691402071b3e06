//! A game that is a table of callbacks.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use quickmarch::{
    Change, Checksum, Field, GameError, PaceRequest, Petition, Simulation, Snapshot, Tick, TickMode,
};
use serde::{Serialize, Serializer};
use serde_bytes::ByteBuf;
use serde_json::Value;

use crate::arena::{Arena, millis, peer_or_none};
use crate::arguments::{QmBytes, Text, bad, output, read_sized};
use crate::callback::{self, Lent, QmWriter, TickRequests};
use crate::event::QmDropReason;
use crate::status::{OrStatus, Outcome, QmStatus, guard};
use crate::{QM_NONE, handle};

/// The game's rules and state. The library calls these only from within a function that was given
/// this struct, and keeps nothing of it. Each but `permits` returns false if it fails; see `qm_fail`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct QmGame {
    /// `sizeof(QmGame)`.
    pub size: usize,
    /// Is passed to each callback.
    pub user: *mut c_void,
    /// Runs one tick. The result must depend on nothing but the state and the tick.
    pub step: Option<extern "C" fn(user: *mut c_void, tick: *const QmTick) -> bool>,
    /// Writes all of the state with `qm_write`. Checksums are made of these bytes, so they must be the
    /// same on every machine: no pointers, and no padding.
    pub snapshot: Option<extern "C" fn(user: *mut c_void, writer: *mut QmWriter) -> bool>,
    /// Replaces the state with a snapshot. That comes from another peer or a file, so check it. A save or
    /// a replay may be from an older `game_version`. Not every call has an event, so rebuild pointers and caches here.
    pub restore:
        Option<extern "C" fn(user: *mut c_void, snapshot: QmBytes, game_version: Text) -> bool>,
    /// Optional. Writes the state as JSON, so that a desync is named by field, as in `units[12].hp`.
    /// Without it, a desync is named by its offset in the snapshot. It is tried once at loading, and no ordinary tick calls it.
    pub describe: Option<extern "C" fn(user: *mut c_void, writer: *mut QmWriter) -> bool>,
    /// Optional. Whether a peer may pause, resume or change the speed; without it, anybody may. The
    /// answer must depend on nothing but the state and the petition.
    pub permits: Option<extern "C" fn(user: *mut c_void, petition: *const QmPetition) -> bool>,
}

/// All that happens on one tick. It is the same on every peer, but for `mode`.
#[repr(C)]
pub struct QmTick {
    /// The first is 1.
    pub number: u32,
    pub mode: QmTickMode,
    /// In their agreed order.
    pub commands: *const *const QmCommand,
    pub command_count: usize,
    /// They come before the commands.
    pub changes: *const *const QmChange,
    pub change_count: usize,
}

/// Why a tick is run. It differs between peers, so only sound and effects may depend on it.
#[repr(C)]
pub enum QmTickMode {
    Live,
    /// Ticks run as fast as they can, and some for the second time.
    CatchingUp,
    Replayed,
}

#[repr(C)]
pub struct QmCommand {
    /// The library has checked that the sender holds this seat.
    pub seat: i32,
    /// Whatever the sender has submitted, so check it.
    pub bytes: QmBytes,
}

/// A change in who holds a seat, or in the match's clock.
#[repr(C)]
pub struct QmChange {
    pub kind: QmChangeKind,
    pub seat: i32,
    pub peer: i32,
    pub reason: QmDropReason,
    pub speed_percent: u32,
}

#[repr(C)]
pub enum QmChangeKind {
    /// `seat` has lost its holder, for `reason`.
    Dropped,
    /// `peer` holds `seat` from now on.
    HandedOver,
    /// `peer` is back in `seat`.
    Rejoined,
    /// `peer` has dropped in, and holds `seat`.
    Joined,
    /// `peer` has paused the match.
    Paused,
    /// `peer` has ended the pause.
    Resumed,
    /// `peer` has chosen `speed_percent`.
    Speed,
}

/// A request to change the match's clock.
#[repr(C)]
pub struct QmPetition {
    /// `QM_CHANGE_KIND_PAUSED`, `_RESUMED` or `_SPEED`.
    pub kind: QmChangeKind,
    pub peer: i32,
    pub speed_percent: u32,
    pub paused_by: i32,
    pub paused_for_ms: u32,
}

fn kind_and_speed(request: PaceRequest) -> (QmChangeKind, u32) {
    match request {
        PaceRequest::Pause => (QmChangeKind::Paused, 0),
        PaceRequest::Speed(speed) => (QmChangeKind::Speed, speed.as_percent()),
        _ => (QmChangeKind::Resumed, 0),
    }
}

impl QmChange {
    fn of(change: &Change) -> Option<Self> {
        let new = |kind, seat: u8, peer: i32| Self {
            kind,
            seat: seat.into(),
            peer,
            reason: QmDropReason::None,
            speed_percent: 0,
        };
        Some(match *change {
            Change::Dropped { seat, reason, .. } => {
                Self { reason: reason.into(), ..new(QmChangeKind::Dropped, seat.0, QM_NONE) }
            }
            Change::HandedOver { seat, to, .. } => {
                new(QmChangeKind::HandedOver, seat.0, to.0.into())
            }
            Change::Rejoined { seat, peer, .. } => {
                new(QmChangeKind::Rejoined, seat.0, peer.0.into())
            }
            Change::Joined { seat, peer, .. } => new(QmChangeKind::Joined, seat.0, peer.0.into()),
            Change::Pace { by, request, .. } => {
                let (kind, speed_percent) = kind_and_speed(request);
                Self { seat: QM_NONE, speed_percent, ..new(kind, 0, by.0.into()) }
            }
            _ => return None,
        })
    }
}

impl QmGame {
    /// # Safety
    ///
    /// As for [`read_sized`].
    pub(crate) unsafe fn read(game: *const Self) -> Outcome<Self> {
        // SAFETY: it begins with its size.
        let game = unsafe { read_sized(game, "game") }?;
        if game.step.is_none() || game.snapshot.is_none() || game.restore.is_none() {
            return Err(bad("game", "needs `step`, `snapshot` and `restore`"));
        }
        Ok(game)
    }

    fn write(
        &self,
        name: &str,
        callback: Option<extern "C" fn(*mut c_void, *mut QmWriter) -> bool>,
        out: &mut Vec<u8>,
    ) -> Result<(), GameError> {
        let (writer, lent) = (handle::unused(), Lent::Writer(std::mem::take(out)));
        let run = || callback.is_some_and(|callback| callback(self.user, writer));
        if let Lent::Writer(written) = callback::call(name, writer.addr(), lent, run)? {
            *out = written;
        }
        Ok(())
    }

    pub(crate) fn description(&self) -> Result<Description, GameError> {
        let mut bytes = Vec::new();
        if self.describe.is_none() {
            return self.snapshot(&mut bytes).map(|()| Description::Bytes(bytes));
        }
        self.write("describe", self.describe, &mut bytes)?;
        let json = serde_json::from_slice(&bytes);
        Ok(Description::Json(json.map_err(|error| format!("`describe` wrote no JSON: {error}"))?))
    }
}

impl Simulation for QmGame {
    type Command = ByteBuf;

    fn try_step(&mut self, tick: &Tick<ByteBuf>) -> Result<(), GameError> {
        let arena = &mut Arena::default();
        let changes: Vec<_> = tick.changes().iter().filter_map(QmChange::of).collect();
        let view = QmTick {
            number: tick.number().0,
            mode: match tick.mode() {
                TickMode::Live => QmTickMode::Live,
                TickMode::Replayed => QmTickMode::Replayed,
                _ => QmTickMode::CatchingUp,
            },
            commands: arena.list(tick.commands(), |_, (seat, bytes)| QmCommand {
                seat: seat.0.into(),
                bytes: QmBytes::of(bytes),
            }),
            command_count: tick.commands().len(),
            change_count: changes.len(),
            changes: arena.list(changes, |_, change| change),
        };
        let (view, lent) = (&raw const view, Lent::Tick(TickRequests::default()));
        let run = || self.step.is_some_and(|step| step(self.user, view));
        if let Lent::Tick(requests) = callback::call("step", view.addr(), lent, run)? {
            requests.ejected.into_iter().for_each(|seat| tick.eject(seat));
            match requests.outcome {
                Some(outcome) if outcome.is_empty() => tick.finish(),
                Some(outcome) => tick.finish_with(&outcome),
                None => {}
            }
        }
        Ok(())
    }

    fn state(&self) -> impl Serialize {
        self.description().unwrap_or_else(Description::Failed)
    }

    fn snapshot(&self, out: &mut Vec<u8>) -> Result<(), GameError> {
        self.write("snapshot", self.snapshot, out)
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
        let arena = &mut Arena::default();
        let (bytes, version) = (QmBytes::of(snapshot.bytes()), arena.text(snapshot.game_version()));
        let run = || self.restore.is_some_and(|restore| restore(self.user, bytes, version));
        callback::call("restore", 0, Lent::Nothing, run).map(drop)
    }

    fn permits(&self, petition: &Petition) -> bool {
        let (kind, speed_percent) = kind_and_speed(petition.request);
        let view = QmPetition {
            kind,
            peer: petition.by.0.into(),
            speed_percent,
            paused_by: peer_or_none(petition.pace.paused_by),
            paused_for_ms: millis(petition.paused_for),
        };
        self.permits.is_none_or(|permits| permits(self.user, &view))
    }
}

/// The state as a desync shows it.
pub(crate) enum Description {
    Json(Value),
    Bytes(Vec<u8>),
    Failed(GameError),
}

impl Serialize for Description {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Json(value) => WithFields(value).serialize(serializer),
            Self::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Self::Failed(error) => Err(serde::ser::Error::custom(error)),
        }
    }
}

struct WithFields<'a>(&'a Value);

impl Serialize for WithFields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(WithFields)),
            Value::Object(fields) => serializer
                .collect_map(fields.iter().map(|(name, value)| (Field(name), WithFields(value)))),
            leaf => leaf.serialize(serializer),
        }
    }
}

/// The checksum that a session would compare for the game's present state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qm_checksum(
    game: *const QmGame,
    checksum: Option<&mut MaybeUninit<u64>>,
) -> QmStatus {
    guard(|| {
        let checksum = output(checksum, "checksum", 0)?;
        // SAFETY: the header's rules for structs.
        let game = unsafe { QmGame::read(game) }?;
        *checksum = Checksum::of(&game).or_status(QmStatus::GameFailed)?.0;
        Ok(())
    })
}
