//! Events, as one struct whose kind says which fields are set.

use std::ptr::null;

use quickmarch::{Diagnosis, DropReason, Event, JoinError, LobbyEvent, NetworkEvent, SessionError};

use crate::QM_NONE;
use crate::arena::{Arena, QmIds};
use crate::arguments::{QmBytes, Text};
use crate::lobby::QmSetup;
use crate::result::QmEnd;
use crate::stats::{QmAwaited, QmPace};

/// Something that the game may want to act on or show. Its kind names the fields that are set. The others
/// are `QM_NONE`, zero or null, and `text` is then empty.
#[repr(C)]
pub struct QmEvent {
    pub kind: QmEventKind,
    pub peer: i32,
    pub seat: i32,
    pub tick: u32,
    pub reason: QmDropReason,
    pub ending: QmEnding,
    /// The id of a request, or of a command.
    pub id: u64,
    pub received: u64,
    pub total: u64,
    /// English words for a player or a log.
    pub text: Text,
    pub identity: Text,
    pub bytes: QmBytes,
    pub setup: *const QmSetup,
    pub pace: *const QmPace,
    pub diagnosis: *const QmDiagnosis,
    pub end: *const QmEnd,
    pub awaited: *const *const QmAwaited,
    pub awaited_count: usize,
    pub spectates: bool,
}

/// A later library may have more kinds, so ignore those that you do not know.
#[repr(C)]
pub enum QmEventKind {
    /// Read the lobby again.
    LobbyChanged,
    /// `peer` is no longer a member, for `reason`.
    Departed,
    /// `peer` is the host now.
    HostChanged,
    /// Somebody called `text` wants in, with the credentials in `bytes`, its `identity` or null, and whether it
    /// `spectates`. Accept or decline the request `id`.
    JoinRequest,
    /// The host did not make a change that this peer asked for. `text` says why.
    Vetoed,
    /// The room is open, and others can join by its code.
    RoomOpened,
    /// `text` has other news of a room, STUN or TURN server.
    Network,
    /// Build the first state from `setup`, and call `qm_session_loaded`.
    Loading,
    /// The match has begun.
    Started,
    /// `bytes` are what `qm_rejoin` needs after a crash. Store them in place of the last, with `qm_write_ticket`.
    Ticket,
    /// The match was paused or resumed, or its speed has changed. See `pace`.
    Pace,
    /// The game did not permit a request of this peer's.
    Denied,
    /// `peer` has sent us `bytes`.
    Message,
    /// `received` of the `total` bytes of a save or a snapshot have arrived.
    Download,
    /// The game has halted for those in `awaited`.
    Waiting,
    WaitOver,
    /// The match no longer waits for `peer`, who plays on with more delay. `text` says why.
    Trailing,
    /// `peer` no longer trails.
    InStep,
    /// This peer trails, and runs the ticks from `tick` on again, as the others ran them.
    TakenBack,
    /// Our state after `tick` differs from that of `peer`. For a player, a diagnosis follows.
    Desync,
    /// `diagnosis` says who has desynced and where, and `text` says that in one line.
    Diagnosed,
    /// `peer` has the right state again, as of `tick`.
    Repaired,
    /// `bytes` are a save of `tick`. Store them with `qm_write_save`.
    Saved,
    /// `text` says why this peer has no save.
    SaveFailed,
    /// The whole replay has been written.
    Recorded,
    /// `text` says why the recording has stopped. What was written can be played.
    RecordingFailed,
    /// On `tick`, a Rust peer in `seat` gave a command that is not bytes. Every peer has skipped it.
    BadCommand,
    /// The match has come to its `end`, and the session is back in its lobby. Our commands from `id` on did not run.
    Finished,
    /// `bytes` are the result with the players' signatures, for `qm_result_verify`. It comes within three
    /// seconds of the end.
    Signed,
    /// The others have come to this `end` without us.
    FinishedElsewhere,
    /// Too few players answer, and this one waits. It can save, or call `qm_session_play_on`.
    Isolated,
    /// This side plays on without a quorum, so its result will be unconfirmed.
    PlayingOn,
    QuorumRestored,
    /// This peer is out of the match, and on its way back.
    Rejoining,
    /// The state has been replaced by that of `tick`.
    Restored,
    /// This player has its seats again after `tick`. Its commands from `id` on did not run.
    Rejoined,
    /// The match is over, and this peer did not get to its end. The session is back in its lobby.
    Missed,
    /// The match was called off while it loaded, as its host `peer` has gone for `reason`.
    Aborted,
    /// The session is over. `ending` and `text` say why.
    Ended,
}

/// Why a peer is no longer a member.
#[repr(C)]
pub enum QmDropReason {
    None,
    Left,
    Silent,
    /// Its network was fine, and its game ran no tick for too long.
    Unresponsive,
    /// It has come back as a new process.
    Restarted,
    Kicked,
    LoadTimeout,
    ProtocolViolation,
    Ejected,
    Desynced,
}

/// Why a session is over.
#[repr(C)]
pub enum QmEnding {
    None,
    /// The game has left.
    Left,
    /// The others went on without this peer, for the event's `reason`.
    Removed,
    /// The host has gone, for the event's `reason`, and nobody could take its place.
    HostLost,
    /// This peer lost the match, and did not find its way back.
    LostContact,
    /// The password is missing or wrong.
    WrongPassword,
    /// There is no seat left.
    Full,
    /// The match of this ticket is over.
    MatchOver,
    /// This peer did not get in for another reason.
    NotJoined,
    /// The game, or its snapshot, has failed.
    GameFailed,
}

/// Who has desynced, when, and in which fields.
#[repr(C)]
pub struct QmDiagnosis {
    /// The first checked tick that differs.
    pub tick: u32,
    /// The peers that are wrong.
    pub minority: QmIds,
    /// The peers that are right. If nothing could say who is, the host's side.
    pub majority: QmIds,
    /// The first fields that differ.
    pub differences: *const *const QmDifference,
    pub difference_count: usize,
    /// On the minority, a file with both states, which `quickmarch desync` reads. Elsewhere it is empty.
    pub report: QmBytes,
}

#[repr(C)]
pub struct QmDifference {
    /// Such as `units[12].hp`.
    pub path: Text,
    pub majority_value: Text,
    pub minority_value: Text,
}

impl From<DropReason> for QmDropReason {
    fn from(reason: DropReason) -> Self {
        match reason {
            DropReason::Left => Self::Left,
            DropReason::Silent => Self::Silent,
            DropReason::Unresponsive => Self::Unresponsive,
            DropReason::Restarted => Self::Restarted,
            DropReason::Kicked => Self::Kicked,
            DropReason::LoadTimeout => Self::LoadTimeout,
            DropReason::ProtocolViolation => Self::ProtocolViolation,
            DropReason::Ejected => Self::Ejected,
            DropReason::Desynced => Self::Desynced,
            _ => Self::None,
        }
    }
}

impl QmDiagnosis {
    fn of(diagnosis: &Diagnosis, arena: &mut Arena) -> *const Self {
        let view = Self {
            tick: diagnosis.tick.0,
            minority: arena.peers(&diagnosis.minority),
            majority: arena.peers(&diagnosis.majority),
            differences: arena.list(&diagnosis.differences, |arena, difference| QmDifference {
                path: arena.text(&difference.path),
                majority_value: arena.text(&difference.here),
                minority_value: arena.text(&difference.there),
            }),
            difference_count: diagnosis.differences.len(),
            report: arena
                .bytes(diagnosis.report.as_ref().map(|it| it.to_bytes()).unwrap_or_default()),
        };
        arena.one(view)
    }
}

impl QmEvent {
    fn new(kind: QmEventKind) -> Self {
        Self {
            kind,
            peer: QM_NONE,
            seat: QM_NONE,
            tick: 0,
            reason: QmDropReason::None,
            ending: QmEnding::None,
            id: 0,
            received: 0,
            total: 0,
            text: Text(c"".as_ptr()),
            identity: Text::NULL,
            bytes: QmBytes::EMPTY,
            setup: null(),
            pace: null(),
            diagnosis: null(),
            end: null(),
            awaited: null(),
            awaited_count: 0,
            spectates: false,
        }
    }

    fn about(kind: QmEventKind, peer: quickmarch::PeerId) -> Self {
        Self { peer: peer.0.into(), ..Self::new(kind) }
    }

    fn saying(kind: QmEventKind, text: impl std::fmt::Display, arena: &mut Arena) -> Self {
        Self { text: arena.text(text), ..Self::new(kind) }
    }

    /// There is none for what only the Rust interface can ask for.
    pub(crate) fn of(event: Event, arena: &mut Arena) -> Option<Self> {
        use QmEventKind as Kind;
        let new = Self::new;
        Some(match event {
            Event::Lobby(event) => Self::of_lobby(event, arena)?,
            Event::Network(NetworkEvent::RoomOpened) => new(Kind::RoomOpened),
            Event::Network(news) => Self::saying(Kind::Network, news, arena),
            Event::Loading(setup) => {
                Self { setup: QmSetup::of(&setup, arena), ..new(Kind::Loading) }
            }
            Event::Started => new(Kind::Started),
            Event::Ticket(ticket) => {
                Self { bytes: arena.bytes(ticket.to_bytes()), ..new(Kind::Ticket) }
            }
            Event::Pace(pace) => Self { pace: arena.one(pace.into()), ..new(Kind::Pace) },
            Event::Denied(_) => new(Kind::Denied),
            Event::Message { from, message, .. } => {
                Self { bytes: arena.payload(&message), ..Self::about(Kind::Message, from) }
            }
            Event::SaveDownload { received, total, .. }
            | Event::Snapshot { received, total, .. } => {
                Self { received, total, ..new(Kind::Download) }
            }
            Event::Waiting(awaited) => Self {
                awaited_count: awaited.len(),
                awaited: arena.list(awaited, |_, awaited| awaited.into()),
                ..new(Kind::Waiting)
            },
            Event::WaitOver => new(Kind::WaitOver),
            Event::Trailing { peer, reason, .. } => {
                Self { text: arena.text(reason), ..Self::about(Kind::Trailing, peer) }
            }
            Event::InStep { peer, .. } => Self::about(Kind::InStep, peer),
            Event::TakenBack(ticks) => Self { tick: ticks.start().0, ..new(Kind::TakenBack) },
            Event::Desync(desync) => {
                Self { tick: desync.tick.0, ..Self::about(Kind::Desync, desync.peer) }
            }
            Event::Diagnosed(diagnosis) => Self {
                diagnosis: QmDiagnosis::of(&diagnosis, arena),
                ..Self::saying(Kind::Diagnosed, &diagnosis, arena)
            },
            Event::Repaired(repair) => {
                Self { tick: repair.tick.0, ..Self::about(Kind::Repaired, repair.peer) }
            }
            Event::Saved(save) => Self {
                tick: save.tick().0,
                bytes: arena.bytes(save.to_bytes()),
                ..new(Kind::Saved)
            },
            Event::SaveFailed(error) => Self::saying(Kind::SaveFailed, error, arena),
            Event::Recorded => new(Kind::Recorded),
            Event::RecordingFailed(error) => Self::saying(Kind::RecordingFailed, error, arena),
            Event::BadCommand { seat, tick, .. } => {
                Self { seat: seat.0.into(), tick: tick.0, ..new(Kind::BadCommand) }
            }
            Event::Finished(end) => Self {
                id: end.unrun.start.0,
                end: QmEnd::new(end.result, end.tick, end.checksum, &end.confirmed_by, arena),
                ..new(Kind::Finished)
            },
            Event::Signed(result) => {
                Self { bytes: arena.bytes(result.to_bytes()), ..new(Kind::Signed) }
            }
            Event::FinishedElsewhere(end) => Self {
                end: QmEnd::new(end.result, end.tick, end.checksum, &end.confirmed_by, arena),
                ..new(Kind::FinishedElsewhere)
            },
            Event::Isolated => new(Kind::Isolated),
            Event::PlayingOn => new(Kind::PlayingOn),
            Event::QuorumRestored => new(Kind::QuorumRestored),
            Event::Rejoining => new(Kind::Rejoining),
            Event::Restored { tick, .. } => Self { tick: tick.0, ..new(Kind::Restored) },
            Event::Rejoined { tick, first_unrun, .. } => {
                Self { tick: tick.0, id: first_unrun.0, ..new(Kind::Rejoined) }
            }
            Event::Missed => new(Kind::Missed),
            Event::Aborted { peer, reason, .. } => {
                Self { reason: reason.into(), ..Self::about(Kind::Aborted, peer) }
            }
            Event::Ended(error) => Self::of_ending(&error, arena),
            _ => return None,
        })
    }

    fn of_lobby(event: LobbyEvent, arena: &mut Arena) -> Option<Self> {
        use QmEventKind as Kind;
        Some(match event {
            LobbyEvent::Changed => Self::new(Kind::LobbyChanged),
            LobbyEvent::Departed { peer, reason, .. } => {
                Self { reason: reason.into(), ..Self::about(Kind::Departed, peer) }
            }
            LobbyEvent::HostChanged { host, .. } => Self::about(Kind::HostChanged, host),
            LobbyEvent::JoinRequest { request, name, identity, credentials, spectates, .. } => {
                Self {
                    id: request.0,
                    identity: arena.optional_text(identity),
                    bytes: arena.payload(&credentials),
                    spectates,
                    ..Self::saying(Kind::JoinRequest, name, arena)
                }
            }
            LobbyEvent::Vetoed { reason, .. } => Self::saying(Kind::Vetoed, reason, arena),
            _ => return None,
        })
    }

    fn of_ending(error: &SessionError, arena: &mut Arena) -> Self {
        let ending = match error {
            SessionError::Left => QmEnding::Left,
            SessionError::Removed(_) => QmEnding::Removed,
            SessionError::HostLost(_) => QmEnding::HostLost,
            SessionError::Isolated | SessionError::CannotCatchUp => QmEnding::LostContact,
            SessionError::Join(JoinError::Password) => QmEnding::WrongPassword,
            SessionError::Join(JoinError::Full) => QmEnding::Full,
            SessionError::Join(JoinError::MatchOver) => QmEnding::MatchOver,
            SessionError::Join(_) => QmEnding::NotJoined,
            _ => QmEnding::GameFailed,
        };
        let reason = match *error {
            SessionError::Removed(reason) | SessionError::HostLost(reason) => reason.into(),
            _ => QmDropReason::None,
        };
        Self { ending, reason, ..Self::saying(QmEventKind::Ended, error, arena) }
    }
}
