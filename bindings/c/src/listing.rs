//! Finding a match on a room server.

use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use quickmarch::listing::{Browser, QuickMatch};
use serde_bytes::ByteBuf;

use crate::arena::Arena;
use crate::arguments::{QmBytes, Text, output};
use crate::config::QmConfig;
use crate::handle;
use crate::session::QmSession;
use crate::status::{OrStatus, QmStatus, guard};

/// Keeps a list of the public rooms up to date.
pub struct QmBrowser(Mutex<(Browser, Arena)>);

/// A search that joins a public room with as many seats, or else hosts one.
pub struct QmQuickMatch(Mutex<QuickMatch<ByteBuf>>);

/// The open rooms, oldest first.
#[repr(C)]
pub struct QmRooms {
    pub rooms: *const *const QmRoom,
    pub room_count: usize,
}

/// To join it, give `qm_join` its `code`, and a config with its `host_key`.
#[repr(C)]
pub struct QmRoom {
    pub code: Text,
    pub host_key: Text,
    pub host_name: Text,
    pub details: QmBytes,
    pub players: u32,
    pub seats: u32,
    pub has_password: bool,
}

/// Asks the config's room server for the rooms of its game and version.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qm_browser_open(
    config: *const QmConfig,
    browser: Option<&mut MaybeUninit<*mut QmBrowser>>,
) -> QmStatus {
    guard(|| {
        let browser = output(browser, "browser", null_mut())?;
        // SAFETY: the header's rules for structs.
        let config = unsafe { QmConfig::read(config) }?;
        let opened = Browser::new(&config).or_status(QmStatus::CannotOpen)?;
        *browser = handle::new(QmBrowser(Mutex::new((opened, Arena::default()))));
        Ok(())
    })
}

/// Gives the server's latest answer, or null until there is one. It is valid until the next call of this function.
/// Call it once a frame: it asks again every two seconds, also after a failure.
#[unsafe(no_mangle)]
pub extern "C" fn qm_browser_rooms(
    browser: *mut QmBrowser,
    rooms: Option<&mut MaybeUninit<*const QmRooms>>,
) -> QmStatus {
    guard(|| {
        let (rooms, browser) = (output(rooms, "rooms", null())?, handle::get(browser, "browser")?);
        let (browser, arena) = &mut *handle::lock(&browser.0)?;
        if let Some(found) = browser.rooms().transpose().or_status(QmStatus::CannotOpen)? {
            let list = arena.clear().list(found, |arena, room| QmRoom {
                code: arena.text(&room.code),
                host_key: arena.text(room.host_key),
                host_name: arena.text(&room.host_name),
                details: arena.payload(&room.details),
                players: room.players as u32,
                seats: room.seats as u32,
                has_password: room.has_password,
            });
            *rooms = arena.one(QmRooms { rooms: list, room_count: found.len() });
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn qm_browser_free(browser: *mut QmBrowser) -> QmStatus {
    guard(|| handle::free(browser, "browser", |browser| &browser.0))
}

/// Starts to search on the config's room server. If this peer comes to host, it listens at `listen`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qm_quick_match_open(
    listen: Text,
    config: *const QmConfig,
    search: Option<&mut MaybeUninit<*mut QmQuickMatch>>,
) -> QmStatus {
    guard(|| {
        let search = output(search, "search", null_mut())?;
        // SAFETY: the header's rules for structs.
        let config = unsafe { QmConfig::read(config) }?;
        let opened =
            QuickMatch::new(listen.required("listen")?, config).or_status(QmStatus::CannotOpen)?;
        *search = handle::new(QmQuickMatch(Mutex::new(opened)));
        Ok(())
    })
}

/// Goes on with the search; call it once a frame. `session` is null until this peer is in a lobby with another.
/// The caller owns that session, and frees the search apart from it.
#[unsafe(no_mangle)]
pub extern "C" fn qm_quick_match_poll(
    search: *mut QmQuickMatch,
    session: Option<&mut MaybeUninit<*mut QmSession>>,
) -> QmStatus {
    guard(|| {
        let (session, search) =
            (output(session, "session", null_mut())?, handle::get(search, "search")?);
        let found = handle::lock(&search.0)?.poll().transpose().or_status(QmStatus::CannotOpen)?;
        *session = found.map_or(null_mut(), QmSession::handle);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn qm_quick_match_free(search: *mut QmQuickMatch) -> QmStatus {
    guard(|| handle::free(search, "search", |search| &search.0))
}
