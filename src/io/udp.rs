//! The non-blocking UDP driver, for a game loop.

use std::io;
use std::sync::Arc;

use mio::net::UdpSocket;
use mio::{Events, Interest, Poll, Token, Waker};

use super::OpenError;
use super::alarm::Alarm;
use super::plan::Plan;
use super::udp_driver::UdpDriver;
use crate::session::{Config, Driver, Endpoint, Next, Session};
use crate::sync::Ticket;

/// Opens a lobby that others can join at `listen`.
///
/// That is an address such as `"192.168.1.5:7000"`, or a port alone, such as `":7000"`, for
/// every IPv4 and IPv6 address of this machine. Port 0 picks a free one.
pub fn host<C>(listen: &str, config: Config) -> Result<Session<C>, OpenError> {
    open(Plan::host(listen, config)?, |driver| driver)
}

/// Joins the lobby at an address or a host name, such as `"example.org:7000"`. If the config names
/// a room server, text with no dot or colon is taken for a room code.
///
/// This does not block. The host's answer comes as an [`Event`](crate::Event), and a name that is
/// unknown ends the session with [`JoinError::Lookup`](crate::JoinError::Lookup).
pub fn join<C>(host: &str, config: Config) -> Result<Session<C>, OpenError> {
    open(Plan::join(host, None, config)?, |driver| driver)
}

/// As [`join`], listening at an address of our choice, such as a forwarded port.
pub fn join_from<C>(host: &str, listen: &str, config: Config) -> Result<Session<C>, OpenError> {
    open(Plan::join(host, Some(listen), config)?, |driver| driver)
}

/// Goes back into a running match, as the player whose [`Event::Ticket`](crate::Event::Ticket) this
/// is. The config needs the same game, version, content and servers as before, and no password.
///
/// The session gives [`Event::Loading`](crate::Event::Loading) as at the match's start. Once the
/// game has loaded, its state is replaced and catches up, and the player gets its seats back.
pub fn rejoin<C>(ticket: &Ticket, config: Config) -> Result<Session<C>, OpenError> {
    open(Plan::rejoin(ticket, None, config)?, |driver| driver)
}

/// `wrap` can put something between the engine and the socket.
pub(crate) fn open<C>(
    plan: Plan,
    wrap: impl FnOnce(Box<dyn Driver>) -> Box<dyn Driver>,
) -> Result<Session<C>, OpenError> {
    let Plan { socket, bound, background_thread, parts } = plan;
    let mut socket = UdpSocket::from_std(socket);
    let watch =
        background_thread.then(|| watch(&mut socket)).transpose().map_err(OpenError::System)?;
    let (watch, alarm) = watch.unzip();
    let driver = UdpDriver::new(socket, alarm).map_err(OpenError::System)?;
    let endpoint = parts.build(wrap(Box::new(driver)))?;
    if let Some(watch) = watch {
        let endpoint = Arc::clone(&endpoint);
        let run = move || poll_in_background(&endpoint, watch);
        super::spawn("quickmarch", run).map_err(OpenError::System)?;
    }
    Ok(Session::new(endpoint, Some(bound.into())))
}

struct Watch {
    poll: Poll,
    /// The last ring would be lost if its waker went with the driver.
    _waker: Arc<Waker>,
}

fn watch(socket: &mut UdpSocket) -> io::Result<(Watch, Alarm)> {
    let poll = Poll::new()?;
    poll.registry().register(socket, Token(0), Interest::READABLE)?;
    let waker = Arc::new(Waker::new(poll.registry(), Token(1))?);
    Ok((Watch { poll, _waker: Arc::clone(&waker) }, Alarm::new(move || _ = waker.wake())))
}

/// Answers and relays at once, and keeps the links alive, whatever the game's thread is doing.
fn poll_in_background(endpoint: &Endpoint, mut watch: Watch) {
    let mut events = Events::with_capacity(2);
    while let Next::Sleep(timeout) = endpoint.pump() {
        // It fails only when a signal interrupts it, and then we are merely early.
        _ = watch.poll.poll(&mut events, timeout);
    }
}
