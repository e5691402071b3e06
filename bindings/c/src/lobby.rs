//! The lobby: its view, and the calls that change it.

use std::mem::MaybeUninit;
use std::ptr::null;

use quickmarch::{Lobby, LobbyChange, MatchSetup, MemberKind, Occupant, RequestId};

use crate::arena::{Arena, QmIds, peer_or_none, seat_or_none};
use crate::arguments::{self, QmBytes, Text, bad, output};
use crate::session::{QmSession, ask, with};
use crate::status::{Outcome, QmStatus, guard};

/// Who is here, and what is to be played. A peer is a machine, and a seat is a side in the game.
#[repr(C)]
pub struct QmLobby {
    pub host: i32,
    /// The tick of the save that the match goes on from, or 0.
    pub saved_tick: u32,
    pub settings: QmBytes,
    pub members: *const *const QmMember,
    pub member_count: usize,
    /// A seat's id is its index.
    pub seats: *const *const QmSeat,
    pub seat_count: usize,
}

#[repr(C)]
pub struct QmMember {
    pub peer: i32,
    /// Or `QM_NONE`.
    pub seat: i32,
    pub name: Text,
    /// Its lasting key, proven, or null if it has none.
    pub identity: Text,
    pub kind: QmMemberKind,
    pub is_ready: bool,
}

#[repr(C)]
pub enum QmMemberKind {
    Player,
    Spectator,
    Referee,
}

#[repr(C)]
pub struct QmSeat {
    pub occupant: QmOccupant,
    /// The player, or the peer that runs the AI, or `QM_NONE`.
    pub peer: i32,
    /// The game's own, such as a faction.
    pub settings: QmBytes,
}

#[repr(C)]
pub enum QmOccupant {
    Open,
    Closed,
    Player,
    Ai,
}

/// What the first state of a match is built from. All but `own_peer` and `own_seat` is the same on every peer.
#[repr(C)]
pub struct QmSetup {
    pub seed: u64,
    pub tick_rate: u32,
    pub own_peer: i32,
    /// Or `QM_NONE`, for a spectator or a referee.
    pub own_seat: i32,
    /// The seats that have a player or an AI.
    pub played_seats: QmIds,
    pub lobby: *const QmLobby,
}

impl QmLobby {
    fn of(lobby: &Lobby, arena: &mut Arena) -> *const Self {
        let view = Self {
            host: lobby.host().0.into(),
            saved_tick: lobby.saved_match().map_or(0, |saved| saved.tick().0),
            settings: arena.payload(lobby.settings()),
            members: arena.list(lobby.members(), |arena, member| QmMember {
                peer: member.id().0.into(),
                seat: seat_or_none(lobby.seat_of(member.id())),
                name: arena.text(member.name()),
                identity: arena.optional_text(member.identity()),
                kind: match member.kind() {
                    MemberKind::Player => QmMemberKind::Player,
                    MemberKind::Referee => QmMemberKind::Referee,
                    _ => QmMemberKind::Spectator,
                },
                is_ready: member.is_ready(),
            }),
            member_count: lobby.members().len(),
            seats: arena.list(lobby.seats(), |arena, seat| QmSeat {
                occupant: match seat.occupant() {
                    Occupant::Open => QmOccupant::Open,
                    Occupant::Player(_) => QmOccupant::Player,
                    Occupant::Ai(_) => QmOccupant::Ai,
                    _ => QmOccupant::Closed,
                },
                peer: peer_or_none(seat.holder()),
                settings: arena.payload(seat.settings()),
            }),
            seat_count: lobby.seats().len(),
        };
        arena.one(view)
    }
}

impl QmSetup {
    pub(crate) fn of(setup: &MatchSetup, arena: &mut Arena) -> *const Self {
        let view = Self {
            seed: setup.seed(),
            tick_rate: setup.tick_rate(),
            own_peer: setup.own_id().0.into(),
            own_seat: seat_or_none(setup.own_seat()),
            played_seats: arena.ids(setup.played_seats().map(|seat| seat.0)),
            lobby: QmLobby::of(setup.lobby(), arena),
        };
        arena.one(view)
    }
}

/// Gives the lobby, or null while joining and after the end. It is valid until the next call of this function.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_lobby(
    session: *mut QmSession,
    lobby: Option<&mut MaybeUninit<*const QmLobby>>,
) -> QmStatus {
    guard(|| {
        let lobby = output(lobby, "lobby", null())?;
        with(session, |session, views| {
            *lobby = session.lobby().map_or(null(), |it| QmLobby::of(&it, views.lobby.clear()));
            Ok(())
        })
    })
}

/// Agrees to the present settings, or takes that back. A change of settings or seats takes it back too, and
/// so does a match. A joiner may call this before it is in.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_set_ready(session: *mut QmSession, is_ready: bool) -> QmStatus {
    ask(session, |session| Ok(session.set_ready(is_ready)))
}

fn change(session: *mut QmSession, change: impl FnOnce() -> Outcome<LobbyChange>) -> QmStatus {
    ask(session, |session| Ok(session.change_lobby(change()?)))
}

/// Renames this peer.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_set_name(session: *mut QmSession, name: Text) -> QmStatus {
    change(session, || Ok(LobbyChange::Name(name.required("name")?.into())))
}

/// *Host.* Replaces the settings of the match.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_set_match_settings(
    session: *mut QmSession,
    settings: QmBytes,
) -> QmStatus {
    change(session, || Ok(LobbyChange::MatchSettings(settings.to_payload("settings")?)))
}

/// Replaces the settings of a seat. A guest may do that for its own, and else gets `QM_EVENT_KIND_VETOED`.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_set_seat_settings(
    session: *mut QmSession,
    seat: i32,
    settings: QmBytes,
) -> QmStatus {
    change(session, || {
        Ok(LobbyChange::SeatSettings(arguments::seat(seat)?, settings.to_payload("settings")?))
    })
}

/// Gives a seat to a `QmOccupant`. `peer` is the player, or the peer that is to run the AI, such as this one. A guest may move
/// itself to an open seat.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_set_seat(
    session: *mut QmSession,
    seat: i32,
    occupant: u32,
    peer: i32,
) -> QmStatus {
    change(session, || {
        let occupant = match occupant {
            kind if kind == QmOccupant::Open as u32 => Occupant::Open,
            kind if kind == QmOccupant::Closed as u32 => Occupant::Closed,
            kind if kind == QmOccupant::Player as u32 => Occupant::Player(arguments::peer(peer)?),
            kind if kind == QmOccupant::Ai as u32 => Occupant::Ai(arguments::peer(peer)?),
            _ => return Err(bad("occupant", "is no `QmOccupant`")),
        };
        Ok(LobbyChange::Seat(arguments::seat(seat)?, occupant))
    })
}

/// *Host.* Swaps two seats.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_swap_seats(
    session: *mut QmSession,
    seat: i32,
    other: i32,
) -> QmStatus {
    change(session, || Ok(LobbyChange::Swap(arguments::seat(seat)?, arguments::seat(other)?)))
}

/// *Host.* Says yes to a `QM_EVENT_KIND_JOIN_REQUEST`.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_accept(session: *mut QmSession, request: u64) -> QmStatus {
    ask(session, |session| Ok(session.accept(RequestId(request))))
}

/// *Host.* Says no to it. The joiner is shown the reason.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_decline(
    session: *mut QmSession,
    request: u64,
    reason: Text,
) -> QmStatus {
    ask(session, |session| Ok(session.decline(RequestId(request), reason.required("reason")?)))
}

/// *Host.* Removes a guest, from the lobby or from a match.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_kick(session: *mut QmSession, peer: i32) -> QmStatus {
    ask(session, |session| Ok(session.kick(arguments::peer(peer)?)))
}

/// *Host.* Kicks a guest, and keeps its identity out of this session.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_ban(session: *mut QmSession, peer: i32) -> QmStatus {
    ask(session, |session| Ok(session.ban(arguments::peer(peer)?)))
}

/// *Host.* Starts the match with those who are here. All guests must be ready. Open seats stay empty.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_start(session: *mut QmSession) -> QmStatus {
    ask(session, |session| Ok(session.start()))
}
