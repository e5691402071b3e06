//! Sessions over a datagram transport of the game's own, such as Steam's sockets.
//!
//! Implement [`Transport`], and open the session with this module's [`host`], [`join`] or
//! [`rejoin`]. It then does all that one on UDP does, encryption and relaying included. The
//! [`Config`]'s STUN, TURN and room servers are not used: finding a peer is the transport's job.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::task::{Wake, Waker};
use std::time::Duration;

use super::alarm::Alarm;
use super::clock::Clock;
use super::{OpenError, secret_seed};
use crate::net::{Address, Datagram, NetworkSetup};
use crate::session::{Config, Driver, Endpoint, Next, Opening, Session, WaitMode};
use crate::sync::Ticket;
use crate::time::Moment;

/// How often the background thread looks at a transport that cannot wake it.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Carries datagrams between peers. It may lose, repeat and reorder them.
///
/// The session is locked while it calls these methods, so they must neither block nor call it. With
/// [`Config::background_thread`] on, the calls come from the session's threads as well as the
/// game's. With it off, and on WebAssembly, they come only from within the game's own calls of the
/// session, which then also do its slow work, such as writing a replay.
pub trait Transport: Send + 'static {
    /// Names a peer, such as a Steam id or a UUID.
    ///
    /// The host passes each guest's address on to the others, and tickets store it, as a number of
    /// 128 bits. So it should name the same peer on every machine. Numbers come from other peers:
    /// converting one must not panic.
    type Address: Into<u128> + TryFrom<u128>;

    /// Sends at most [`MAX_DATAGRAM_BYTES`](crate::limits::MAX_DATAGRAM_BYTES), or drops them.
    ///
    /// `to` may be a peer that the transport has not met, and any member can make up an address.
    /// While what is sent to a peer gets no answer, the session relays through a third.
    fn send(&mut self, to: Self::Address, datagram: &[u8]);

    /// Takes a datagram that has arrived, with its sender. It may be of any length and from
    /// anybody.
    fn receive(&mut self) -> Option<(Self::Address, impl AsRef<[u8]>)>;

    /// Offers the waker of the background thread, once, if there is such a thread. A transport
    /// that will wake it on every arrival returns `true`. Any other is polled every millisecond.
    fn wake_on_arrival(&mut self, _waker: Waker) -> bool {
        false
    }

    /// With no background thread, this says how soon the session has something to do even if
    /// nothing arrives. Each call replaces the last. An event loop can tend the session by calling
    /// [`Session::advance`] or [`Session::events`] then, and on each arrival. A game that calls
    /// them every frame has no need of this.
    fn set_timer(&mut self, _after: Option<Duration>) {}
}

/// Opens a lobby that others can join over `transport`.
pub fn host<C>(transport: impl Transport, config: Config) -> Result<Session<C>, OpenError> {
    open(transport, config, Opening::Host(None))
}

/// Joins the lobby at `host`. Its answer comes as an [`Event`](crate::Event).
pub fn join<C, T: Transport>(
    transport: T,
    host: T::Address,
    config: Config,
) -> Result<Session<C>, OpenError> {
    open(transport, config, Opening::Join(vec![Address::opaque(host.into())]))
}

/// Goes back into a running match, as [`rejoin`](crate::rejoin) does on UDP. This peer's own
/// address may have changed, but some player that is still there must have kept its own.
pub fn rejoin<C>(
    transport: impl Transport,
    ticket: &Ticket,
    config: Config,
) -> Result<Session<C>, OpenError> {
    if let Some(udp) = ticket.addresses().next()
        && ticket.addresses().all(|address| address.as_opaque().is_none())
    {
        let problem = "the ticket is for a match over UDP";
        return Err(OpenError::Address { text: udp.to_string(), problem });
    }
    open(transport, config, Opening::Rejoin(ticket.clone()))
}

fn open<C>(
    transport: impl Transport,
    config: Config,
    opening: Opening,
) -> Result<Session<C>, OpenError> {
    // A peer names no address of its own: the host tells the others the one that it sees.
    Ok(Session::new(endpoint(transport, config, NetworkSetup::default(), opening)?, None))
}

pub(super) fn endpoint(
    mut transport: impl Transport,
    config: Config,
    place: NetworkSetup,
    opening: Opening,
) -> Result<Arc<Endpoint>, OpenError> {
    let has_thread = config.background_thread && !cfg!(target_family = "wasm");
    let (settings, seed) = (config.check_for(&opening)?, secret_seed()?);
    let (wakeup, rings) = mpsc::sync_channel(1);
    let waker = Waker::from(Arc::new(Wakeup(wakeup)));
    let is_woken = has_thread && transport.wake_on_arrival(waker.clone());
    let alarm = has_thread.then(|| Alarm::new(move || waker.wake_by_ref()));
    let driver = Box::new(Custom { transport, clock: Clock::start(), alarm });
    let endpoint = Endpoint::new(driver, seed, settings, place, opening);
    if has_thread {
        let endpoint = Arc::clone(&endpoint);
        let run = move || poll_in_background(&endpoint, is_woken.then_some(&rings));
        super::spawn("quickmarch", run).map_err(OpenError::System)?;
    }
    Ok(endpoint)
}

struct Custom<T> {
    transport: T,
    clock: Clock,
    alarm: Option<Alarm>,
}

impl<T: Transport> Driver for Custom<T> {
    fn now(&self) -> Moment {
        self.clock.now()
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<(usize, Address)> {
        let (from, datagram) = self.transport.receive()?;
        let datagram = datagram.as_ref();
        let length = datagram.len().min(buffer.len());
        buffer[..length].copy_from_slice(&datagram[..length]);
        Some((length, Address::opaque(from.into())))
    }

    fn send(&mut self, datagram: Datagram<'_>) {
        // One with a hop limit would only open a NAT.
        if datagram.hop_limit.is_none()
            && let Some(Ok(to)) = datagram.to.as_opaque().map(T::Address::try_from)
        {
            self.transport.send(to, datagram.bytes);
        }
    }

    fn schedule(&mut self, deadline: Option<Moment>) -> Option<Moment> {
        match &mut self.alarm {
            Some(alarm) => alarm.set(deadline, self.clock),
            None => self.transport.set_timer(deadline.map(|at| at - self.clock.now())),
        }
        deadline
    }

    fn wait_mode(&self) -> WaitMode {
        if self.alarm.is_some() { WaitMode::Woken } else { super::clock::POLLING }
    }

    fn retire(&mut self) -> Option<Box<dyn Driver>> {
        self.alarm.iter().for_each(Alarm::ring);
        None
    }

    /// A thread that has done a background job sends what follows from it, and so calls the
    /// transport.
    fn allows_threads(&self) -> bool {
        self.alarm.is_some()
    }
}

fn poll_in_background(endpoint: &Endpoint, rings: Option<&Receiver<()>>) {
    while let Next::Sleep(timeout) = endpoint.pump() {
        let timeout = timeout.unwrap_or(Duration::MAX);
        match rings {
            Some(rings) => drop(rings.recv_timeout(timeout)),
            // On Windows only a sleep can be this short.
            None => std::thread::sleep(timeout.min(POLL_INTERVAL)),
        }
    }
}

struct Wakeup(SyncSender<()>);

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        // If it is full, a ring is waiting already.
        _ = self.0.try_send(());
    }
}
