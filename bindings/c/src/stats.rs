//! Where a session stands.

use quickmarch::{Awaited, Pace, Phase, Route, Session, WaitReason};
use serde_bytes::ByteBuf;

use crate::arena::{Arena, QmIds, millis, peer_or_none};
use crate::arguments::Text;

/// Figures for a lobby screen or an overlay.
#[repr(C)]
pub struct QmStats {
    pub phase: QmPhase,
    /// Or `QM_NONE`, while joining and after the end.
    pub own_peer: i32,
    /// The last tick that ran.
    pub tick: u32,
    /// A command waits twice this.
    pub turn_length_ms: u32,
    /// That of the last state that was checked.
    pub checksum: u64,
    /// Where the session listens, or null if it is offline.
    pub local_address: Text,
    /// What others join with, or null if there is no room server.
    pub room_code: Text,
    /// For a joiner's `host_key`.
    pub public_key: Text,
    pub pace: *const QmPace,
    /// The players for whom the match does not wait.
    pub trailing: QmIds,
    pub links: *const *const QmLink,
    pub link_count: usize,
}

#[repr(C)]
pub enum QmPhase {
    Joining,
    Lobby,
    Loading,
    Playing,
    Spectating,
    /// This player is on its way back into the match, and cannot give commands yet.
    Rejoining,
    /// No ticks run, as too few players answer.
    Isolated,
    /// The last tick has run, and the peers are comparing their checksums.
    Finishing,
    Ended,
}

/// How the match's clock runs.
#[repr(C)]
pub struct QmPace {
    /// Or `QM_NONE`, if it is not paused.
    pub paused_by: i32,
    pub chosen_percent: u32,
    /// It is less than was chosen if the machine of `slowed_by` cannot keep up.
    pub speed_percent: u32,
    pub slowed_by: i32,
}

#[repr(C)]
pub struct QmLink {
    pub peer: i32,
    pub round_trip_ms: u32,
    pub jitter_ms: u32,
    /// From 0 to 1.
    pub loss: f32,
    /// Whether another peer or a TURN server passes the packets on.
    pub is_relayed: bool,
}

/// A player for whom the match is waiting.
#[repr(C)]
pub struct QmAwaited {
    pub peer: i32,
    pub reason: QmWaitReason,
    /// How long until the match goes on without it, or `QM_NONE`.
    pub goes_on_in_ms: i32,
}

#[repr(C)]
pub enum QmWaitReason {
    /// Nothing arrives from it.
    Silent,
    /// Its datagrams arrive, but late.
    Lag,
    /// Its lag is more than the longest turns can cover.
    LagPastCeiling,
    /// Its game is not running ticks.
    Busy,
    /// Its machine takes too long over each tick.
    Slow,
    /// It is waiting for somebody else.
    Waiting,
}

impl QmStats {
    pub(crate) fn of(session: &Session<ByteBuf>, arena: &mut Arena) -> Self {
        let stats = session.stats();
        Self {
            phase: match session.phase() {
                Phase::Joining => QmPhase::Joining,
                Phase::Lobby => QmPhase::Lobby,
                Phase::Loading => QmPhase::Loading,
                Phase::Spectating => QmPhase::Spectating,
                Phase::Rejoining => QmPhase::Rejoining,
                Phase::Isolated => QmPhase::Isolated,
                Phase::Finishing => QmPhase::Finishing,
                Phase::Ended => QmPhase::Ended,
                _ => QmPhase::Playing,
            },
            own_peer: peer_or_none(session.own_id()),
            tick: stats.tick.0,
            turn_length_ms: millis(stats.turn_length),
            checksum: stats.checksum.0,
            local_address: arena.optional_text(session.local_address()),
            room_code: arena.optional_text(session.room_code()),
            public_key: arena.text(session.public_key()),
            pace: arena.one(QmPace::from(stats.pace)),
            trailing: arena.ids(stats.trailing.iter().map(|it| it.peer.0)),
            links: arena.list(&stats.links, |_, link| QmLink {
                peer: link.peer.0.into(),
                round_trip_ms: millis(link.round_trip),
                jitter_ms: millis(link.jitter),
                loss: link.loss,
                is_relayed: link.route != Route::Direct,
            }),
            link_count: stats.links.len(),
        }
    }
}

impl From<Pace> for QmPace {
    fn from(pace: Pace) -> Self {
        Self {
            paused_by: peer_or_none(pace.paused_by),
            chosen_percent: pace.chosen.as_percent(),
            speed_percent: pace.speed.as_percent(),
            slowed_by: peer_or_none(pace.slowed_by),
        }
    }
}

impl From<Awaited> for QmAwaited {
    fn from(awaited: Awaited) -> Self {
        Self {
            peer: awaited.peer.0.into(),
            reason: match awaited.reason {
                WaitReason::Silent => QmWaitReason::Silent,
                WaitReason::Lag => QmWaitReason::Lag,
                WaitReason::LagPastCeiling => QmWaitReason::LagPastCeiling,
                WaitReason::Busy => QmWaitReason::Busy,
                WaitReason::Slow => QmWaitReason::Slow,
                _ => QmWaitReason::Waiting,
            },
            goes_on_in_ms: awaited
                .dropped_in
                .map_or(crate::QM_NONE, |span| millis(span).try_into().unwrap_or(i32::MAX)),
        }
    }
}
