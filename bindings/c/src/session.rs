//! Opening a session, and what works in every phase of it.

use std::fmt::Display;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::time::Duration;

use quickmarch::{Config, Delivery, OpenError, Session, Submitter, Ticket};
use serde_bytes::ByteBuf;

use crate::arena::Arena;
use crate::arguments::{self, QmBytes, Text, output};
use crate::config::QmConfig;
use crate::event::QmEvent;
use crate::stats::QmStats;
use crate::status::{OrStatus, Outcome, QmStatus, guard};
use crate::{QM_NONE, handle};

/// One peer's part in a lobby and its matches.
pub struct QmSession {
    /// It is outside the lock, so that any thread and any callback can submit.
    pub(crate) submitter: Submitter<ByteBuf>,
    state: Mutex<State>,
}

struct State {
    /// There is none once it has been closed.
    session: Option<Session<ByteBuf>>,
    views: Views,
}

#[derive(Default)]
pub(crate) struct Views {
    event: Arena,
    stats: Arena,
    pub lobby: Arena,
}

impl QmSession {
    pub(crate) fn handle(session: Session<ByteBuf>) -> *mut Self {
        let submitter = session.submitter();
        let state = Mutex::new(State { session: Some(session), views: Views::default() });
        handle::new(Self { submitter, state })
    }
}

pub(crate) fn with<T>(
    session: *mut QmSession,
    act: impl FnOnce(&mut Session<ByteBuf>, &mut Views) -> Outcome<T>,
) -> Outcome<T> {
    let session = handle::get(session, "session")?;
    let mut state = handle::lock(&session.state)?;
    let State { session, views } = &mut *state;
    act(session.as_mut().ok_or_else(|| QmStatus::Ended.because("the session is closed"))?, views)
}

/// The whole of a function that the session may refuse.
pub(crate) fn ask<E: Display>(
    session: *mut QmSession,
    act: impl FnOnce(&Session<ByteBuf>) -> Outcome<Result<(), E>>,
) -> QmStatus {
    guard(|| with(session, |session, _| act(session)?.or_status(QmStatus::Refused)))
}

/// The whole of a function that the session cannot refuse.
pub(crate) fn tell(session: *mut QmSession, act: impl FnOnce(&Session<ByteBuf>)) -> QmStatus {
    guard(|| {
        with(session, |session, _| {
            act(session);
            Ok(())
        })
    })
}

/// # Safety
///
/// `config` must follow the header's rules for structs.
unsafe fn open(
    config: *const QmConfig,
    session: Option<&mut MaybeUninit<*mut QmSession>>,
    open: impl FnOnce(Config) -> Outcome<Result<Session<ByteBuf>, OpenError>>,
) -> QmStatus {
    guard(|| {
        let session = output(session, "session", null_mut())?;
        // SAFETY: our caller has promised that.
        let config = unsafe { QmConfig::read(config) }?;
        *session = QmSession::handle(open(config)?.or_status(QmStatus::CannotOpen)?);
        Ok(())
    })
}

/// Opens a lobby at `listen`, such as `"127.0.0.1:7000"`, or `":7000"` for every address. Port 0 picks a free one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qm_host(
    listen: Text,
    config: *const QmConfig,
    session: Option<&mut MaybeUninit<*mut QmSession>>,
) -> QmStatus {
    // SAFETY: the header's rules for structs.
    unsafe {
        open(config, session, |config| Ok(quickmarch::host(listen.required("listen")?, config)))
    }
}

/// Joins the lobby at an address or a host name, or with a room server at a room code. It does not
/// block: the answer is `QM_EVENT_KIND_LOBBY_CHANGED` or `QM_EVENT_KIND_ENDED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qm_join(
    host: Text,
    config: *const QmConfig,
    session: Option<&mut MaybeUninit<*mut QmSession>>,
) -> QmStatus {
    // SAFETY: the header's rules for structs.
    unsafe { open(config, session, |config| Ok(quickmarch::join(host.required("host")?, config))) }
}

/// Goes back into a running match after a crash, with the last `QM_EVENT_KIND_TICKET`. The game loads
/// as at the start, and its state is then replaced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qm_rejoin(
    ticket: QmBytes,
    config: *const QmConfig,
    session: Option<&mut MaybeUninit<*mut QmSession>>,
) -> QmStatus {
    let rejoin = |config| {
        let ticket = Ticket::from_bytes(ticket.read("ticket")?).or_status(QmStatus::BadFile)?;
        Ok(quickmarch::rejoin(&ticket, config))
    };
    // SAFETY: the header's rules for structs.
    unsafe { open(config, session, rejoin) }
}

/// Opens a session for single player, with no socket and no thread. It is a host in every other way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qm_offline(
    config: *const QmConfig,
    session: Option<&mut MaybeUninit<*mut QmSession>>,
) -> QmStatus {
    // SAFETY: the header's rules for structs.
    unsafe { open(config, session, |config| Ok(quickmarch::offline(config))) }
}

/// Ends the session, and tells the others in the background. To leave a running match is to concede it.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_leave(session: *mut QmSession) -> QmStatus {
    tell(session, Session::leave)
}

/// Leaves, which concedes a running match, blocks until the others have been told, for three seconds at most, and frees
/// the handle. Call this or `qm_session_disconnect` before the process exits, or they may take the silence for a crash.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_close(session: *mut QmSession) -> QmStatus {
    end_with(session, Session::close)
}

/// Like `qm_session_close`, and concedes nothing, so the player can rejoin. It suits a destructor.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_disconnect(session: *mut QmSession) -> QmStatus {
    end_with(session, Session::disconnect)
}

fn end_with(session: *mut QmSession, end: fn(Session<ByteBuf>)) -> QmStatus {
    guard(|| {
        if !session.is_null() {
            let taken = handle::lock(&handle::get(session, "session")?.state)?.session.take();
            taken.into_iter().for_each(end);
        }
        handle::free(session, "session", |session| &session.state)
    })
}

/// Frees the handle. The others are told in the background, and no match is conceded.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_free(session: *mut QmSession) -> QmStatus {
    guard(|| handle::free(session, "session", |session| &session.state))
}

/// Gives the oldest unread event, or null if there is none. It is valid until the next call of this function.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_next_event(
    session: *mut QmSession,
    event: Option<&mut MaybeUninit<*const QmEvent>>,
) -> QmStatus {
    guard(|| {
        let event = output(event, "event", null())?;
        with(session, |session, views| {
            let arena = views.event.clear();
            let next = session.events().find_map(|event| QmEvent::of(event, arena));
            *event = next.map_or(null(), |next| arena.one(next));
            Ok(())
        })
    })
}

/// Blocks until a tick is ready or there is an event, for at most so long. It is for a game with no frames.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_wait(session: *mut QmSession, timeout_ms: u32) -> QmStatus {
    let timeout = Duration::from_millis(timeout_ms.into());
    tell(session, |session| session.wait(timeout))
}

/// Says where the session stands. That is valid until the next call of this function.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_stats(
    session: *mut QmSession,
    stats: Option<&mut MaybeUninit<*const QmStats>>,
) -> QmStatus {
    guard(|| {
        let stats = output(stats, "stats", null())?;
        with(session, |session, views| {
            let view = QmStats::of(session, views.stats.clear());
            *stats = views.stats.one(view);
            Ok(())
        })
    })
}

/// Sends up to 4,093 bytes, such as a line of chat, to one member, or with `QM_NONE` to all. They arrive outside the
/// simulation, as `QM_EVENT_KIND_MESSAGE`. An unreliable message has up to 1,021 bytes.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_send(
    session: *mut QmSession,
    peer: i32,
    message: QmBytes,
    is_reliable: bool,
) -> QmStatus {
    let delivery = if is_reliable { Delivery::Reliable } else { Delivery::Unreliable };
    ask(session, |session| {
        let message = message.within_limit("message")?;
        Ok(match peer {
            QM_NONE => session.send(&message, delivery),
            peer => session.send_to(&[arguments::peer(peer)?], &message, delivery),
        })
    })
}

/// Replaces the credentials of the config's TURN server. Call it before rented ones expire.
#[unsafe(no_mangle)]
pub extern "C" fn qm_session_set_turn_credentials(
    session: *mut QmSession,
    server: Text,
    user: Text,
    password: Text,
) -> QmStatus {
    ask(session, |session| {
        let (server, user) = (server.required("server")?, user.required("user")?);
        Ok(session.set_turn_credentials(server, user, password.required("password")?))
    })
}
