//! An engine joined to its driver, and shared between the game's threads and the driver's.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::task::{Poll, Waker};
use std::time::Duration;

use super::config::Settings;
use super::engine::{Engine, Opening};
use super::errand::Errand;
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::mesh::{Address, Datagram, Place};
use crate::time::{Moment, earliest};

/// A flood cannot keep one call busy for longer than this many datagrams take.
const DATAGRAMS_PER_PUMP: usize = 512;
/// How often a blocked game looks at the socket, when nothing else does.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// An engine's clock and its way to the network: real ones, or the simulator's.
pub(crate) trait Driver: Send {
    fn now(&self) -> Moment;

    /// Takes a datagram that has arrived, if there is one. Never blocks.
    fn receive(&mut self, buffer: &mut [u8]) -> Option<(usize, Address)>;

    /// Never blocks and never fails: a datagram that cannot go is one more that was lost.
    fn send(&mut self, datagram: Datagram<'_>);

    /// Learns when the engine must next be pumped, and returns when that will be: a driver may
    /// have reasons of its own to want it sooner.
    fn schedule(&mut self, deadline: Option<Moment>) -> Option<Moment>;

    /// Whether something pumps the engine while the game does not.
    fn is_tended(&self) -> bool;

    /// Whether slow work may go to another thread. In virtual time it has to be done on the spot.
    fn allows_threads(&self) -> bool {
        true
    }
}

struct Inner {
    engine: Engine,
    driver: Box<dyn Driver>,
    /// The game is waiting on the condition variable, or in an async task.
    blocked: bool,
    wakers: Vec<Waker>,
}

pub(crate) struct Endpoint {
    inner: Mutex<Inner>,
    attention: Condvar,
    /// For the threads that run errands.
    this: Weak<Self>,
}

/// What a driver's background task should do next.
pub(crate) enum Next {
    /// Sleep until a datagram comes, or for this long.
    Sleep(Option<Duration>),
    Stop,
}

impl Endpoint {
    pub fn new(
        driver: Box<dyn Driver>,
        seed: [u8; 32],
        settings: Settings,
        place: Place,
        opening: Opening,
    ) -> Arc<Self> {
        let engine = Engine::new(driver.now(), seed, settings, place, opening);
        let inner = Mutex::new(Inner { engine, driver, blocked: false, wakers: Vec::new() });
        let endpoint =
            Arc::new_cyclic(|this| Self { inner, attention: Condvar::new(), this: this.clone() });
        endpoint.pump();
        endpoint
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        // No panic of the game's code gets as far as the lock, so only a bug of ours could poison it.
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Looks at the engine, or makes a change that needs nothing sent.
    pub fn with<T>(&self, look: impl FnOnce(&mut Engine, Moment) -> T) -> T {
        let mut inner = self.lock();
        let now = inner.driver.now();
        look(&mut inner.engine, now)
    }

    /// Changes the engine, and sends what follows from that.
    pub fn act<T>(&self, act: impl FnOnce(&mut Engine, Moment) -> T) -> T {
        let mut inner = self.lock();
        let now = inner.driver.now();
        let result = act(&mut inner.engine, now);
        self.pump_locked(&mut inner);
        result
    }

    /// Takes in what has arrived, and does what is due.
    pub fn pump(&self) -> Next {
        self.pump_locked(&mut self.lock())
    }

    fn pump_locked(&self, inner: &mut Inner) -> Next {
        let Inner { engine, driver, .. } = inner;
        // One byte more, so that a datagram that is too long shows as such.
        let mut buffer = [0; MAX_DATAGRAM_BYTES + 1];
        let mut received = 0;
        while received < DATAGRAMS_PER_PUMP
            && let Some((length, from)) = driver.receive(&mut buffer)
        {
            engine.receive(driver.now(), from, &buffer[..length]);
            received += 1;
        }
        let now = driver.now();
        engine.poll(now);
        while let Some(errand) = engine.poll_errand() {
            let undelegated =
                if driver.allows_threads() { self.delegate(errand) } else { Some(errand) };
            if let Some(news) = undelegated.and_then(Errand::run) {
                engine.on_news(now, news);
                engine.poll(now);
            }
        }
        engine.flush(now, |datagram| driver.send(datagram));
        let more_to_read = (received == DATAGRAMS_PER_PUMP).then_some(now);
        let deadline = driver.schedule(earliest([engine.deadline(), more_to_read]));

        if engine.needs_the_game() {
            inner.wakers.drain(..).for_each(Waker::wake);
            if inner.blocked {
                self.attention.notify_all();
            }
        }
        match deadline {
            None if inner.engine.is_drained() => Next::Stop,
            deadline => Next::Sleep(deadline.map(|at| at - now)),
        }
    }

    /// Has a new thread run the errand, or returns it if there can be none, as in a browser.
    fn delegate(&self, errand: Errand) -> Option<Errand> {
        let (endpoint, (sender, receiver)) = (self.this.clone(), mpsc::channel::<Errand>());
        let run = move || {
            if let Some((news, endpoint)) =
                receiver.recv().ok().and_then(Errand::run).zip(endpoint.upgrade())
            {
                endpoint.act(|engine, now| engine.on_news(now, news));
            }
        };
        // A thread that could not be made takes the receiver with it.
        _ = std::thread::Builder::new().name("quickmarch errand".into()).spawn(run);
        sender.send(errand).err().map(|unsent| unsent.0)
    }

    /// Blocks until `done`, which may hold only when the engine needs the game, or for `timeout`.
    pub fn wait(&self, timeout: Duration, done: impl Fn(&Engine) -> bool) {
        let mut inner = self.lock();
        let mut left = timeout;
        self.pump_locked(&mut inner);
        while !done(&inner.engine) && !left.is_zero() {
            let nap = if inner.driver.is_tended() { left } else { left.min(POLL_INTERVAL) };
            inner.blocked = true;
            let woken = self.attention.wait_timeout_while(inner, nap, |inner| !done(&inner.engine));
            inner = woken.unwrap_or_else(PoisonError::into_inner).0;
            inner.blocked = false;
            left -= nap;
            self.pump_locked(&mut inner);
        }
        inner.engine.events().mark_announced();
    }

    /// The async form of [`wait`](Self::wait).
    pub fn poll_until(&self, waker: &Waker, done: impl Fn(&Engine) -> bool) -> Poll<()> {
        let mut inner = self.lock();
        if done(&inner.engine) {
            inner.engine.events().mark_announced();
            return Poll::Ready(());
        }
        if !inner.wakers.iter().any(|known| known.will_wake(waker)) {
            inner.wakers.push(waker.clone());
        }
        Poll::Pending
    }
}
