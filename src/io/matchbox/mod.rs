//! Sessions over WebRTC, in which browsers and native programs play together.
//!
//! Peers meet by a room code on the [`Config::room_server`], which is `quickmarch serve` or any
//! other matchbox server. Only the STUN and TURN servers that the [`Config`] names are used. These
//! calls return at once, and what follows comes as [`Event`](crate::Event)s, as it does on UDP.
//!
//! A browser cannot block. There, call [`Session::advance`] and [`Session::events`] once a frame:
//! `wait`, `wait_for_match` and `close` do not exist.
//!
//! The links are always tended in the background, whatever [`Config::background_thread`] says.

mod channel;
mod exchange;
mod ice;
mod links;
#[cfg_attr(target_family = "wasm", path = "browser.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
mod platform;
mod presence;
mod sdp;
mod signal;

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use exchange::Exchange;
use ice::IceServers;
use links::Links;
use presence::Presence;
use signal::Station;

use super::{OpenError, random, transport};
use crate::net::{Address, NetworkSetup, RoomCode};
use crate::session::{Config, Opening, Session};
use crate::sync::Ticket;

/// A datagram passes through the WebRTC stack's threads, which do not say when it has left.
const SEND_TIME: Duration = Duration::from_millis(200);

/// Opens a lobby in a room. Its code is [`Session::room_code`], and others can use that from
/// [`RoomOpened`](crate::NetworkEvent::RoomOpened) on.
///
/// The room cannot be listed: a [public](Config::public) config gets [`OpenError::PublicOverWebRtc`].
pub fn host<C>(config: Config) -> Result<Session<C>, OpenError> {
    if config.outside.listing.is_some() {
        return Err(OpenError::PublicOverWebRtc);
    }
    let code = config.outside.code.clone().unwrap_or(RoomCode::from_random(random()? as u64));
    open(config, &code, Opening::Host(Some(code.clone())))
}

/// Joins the lobby with this room code. If that fails, the session ends with a
/// [`JoinError`](crate::JoinError).
pub fn join<C>(code: &RoomCode, config: Config) -> Result<Session<C>, OpenError> {
    open(config, code, Opening::JoinRoom(code.clone()))
}

/// Goes back into a running match, as from a page that was reloaded.
pub fn rejoin<C>(ticket: &Ticket, config: Config) -> Result<Session<C>, OpenError> {
    let udp = ticket.addresses().find(|address| address.as_udp().is_some());
    let Some(code) = ticket.room_code().filter(|_| udp.is_none()) else {
        let text = udp.or(ticket.addresses().next()).map(|at| at.to_string()).unwrap_or_default();
        let problem = "the ticket is not for a match over WebRTC";
        return Err(OpenError::Address { text, problem });
    };
    open(config, &code, Opening::Rejoin(ticket.clone()))
}

fn open<C>(config: Config, code: &RoomCode, opening: Opening) -> Result<Session<C>, OpenError> {
    let server = config.outside.rooms.as_deref().ok_or(OpenError::NoRoomServer)?;
    let (url, ice) = (platform::RoomUrl::new(server, code)?, IceServers::of(&config.outside)?);
    platform::check_support().map_err(OpenError::NoWebRtc)?;

    let own = Station::from(random()?);
    let local = vec![Address::opaque(own.into())];
    let place = NetworkSetup { local, has_room: true, ..NetworkSetup::default() };
    let (port, queues) = exchange::port();
    let endpoint = transport::endpoint(port, config.background_thread(true), place, opening)?;
    let mut exchange =
        Exchange::new(Arc::clone(&endpoint), queues, Presence::new(url, own), Links::new(own, ice));
    let mut session = Session::new(endpoint, None);
    session.send_time = SEND_TIME;
    platform::spawn(poll_fn(move |context| exchange.poll(context))).map_err(OpenError::System)?;
    Ok(session)
}
