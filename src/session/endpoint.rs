//! An engine joined to its driver, and shared between the game's threads and the driver's.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::task::{Poll, Waker};
use std::time::Duration;

use super::config::Settings;
use super::engine::{Engine, Opening};
use super::job::BackgroundJob;
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::log::ReplayWriter;
use crate::net::{Address, Datagram, IoReply, IoRequest, NetworkSetup};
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

    /// Starts some work with the outside world. Only a session on UDP asks for any.
    fn request(&mut self, _request: IoRequest) {}

    /// Takes an answer to a request, if one has come. Never blocks.
    fn poll_reply(&mut self) -> Option<IoReply> {
        None
    }

    /// Learns when the engine must next be pumped, and returns when that will be: a driver may
    /// have reasons of its own to want it sooner.
    fn schedule(&mut self, deadline: Option<Moment>) -> Option<Moment>;

    fn wait_mode(&self) -> WaitMode;

    /// The session is over, and has said its goodbyes. Wakes the background task, so that it ends,
    /// and returns a driver to take this one's place if this one holds a port.
    fn retire(&mut self) -> Option<Box<dyn Driver>> {
        None
    }

    /// Whether slow work may go to another thread. In virtual time it has to be done on the spot.
    fn allows_threads(&self) -> bool {
        true
    }
}

/// How a blocked game waits.
pub(crate) enum WaitMode {
    /// Something else pumps the engine, and wakes the game.
    Woken,
    /// The game pumps it, and sleeps by this in between. That holds no lock, so it cannot borrow the driver.
    Polling(fn(Duration)),
}

struct Inner {
    engine: Engine,
    driver: Box<dyn Driver>,
    /// The engine's two, as of its last poll. There are none if it has been changed since.
    deadlines: Option<[Option<Moment>; 2]>,
    pumped_at: Moment,
    /// One byte more than any datagram of ours, so that one that is too long shows as such.
    buffer: Box<[u8; MAX_DATAGRAM_BYTES + 1]>,
    /// The game is waiting on the condition variable, or in an async task.
    blocked: bool,
    wakers: Vec<Waker>,
    /// The replay that was written last, and the way to its thread.
    recording: Option<(Weak<ReplayWriter>, mpsc::Sender<BackgroundJob>)>,
}

pub(crate) struct Endpoint {
    inner: Mutex<Inner>,
    attention: Condvar,
    /// For the threads that run background jobs.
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
        place: NetworkSetup,
        opening: Opening,
    ) -> Arc<Self> {
        let engine = Engine::new(driver.now(), seed, settings, place, opening);
        let inner = Mutex::new(Inner {
            engine,
            driver,
            deadlines: None,
            pumped_at: Moment::LONG_AGO,
            buffer: Box::new([0; _]),
            blocked: false,
            wakers: Vec::new(),
            recording: None,
        });
        let endpoint =
            Arc::new_cyclic(|this| Self { inner, attention: Condvar::new(), this: this.clone() });
        endpoint.pump();
        endpoint
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        // No panic of the game's code gets as far as the lock, so only a bug of ours could poison
        // it.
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
        inner.deadlines = None;
        self.pump_locked(&mut inner);
        result
    }

    /// As [`act`](Self::act), for the end of a tick, of which nothing usually follows before the
    /// next.
    pub fn end_tick(&self, act: impl FnOnce(&mut Engine, Moment)) {
        let mut inner = self.lock();
        let now = inner.driver.now();
        act(&mut inner.engine, now);
        inner.deadlines =
            inner.deadlines.map(|[background, _]| [background, inner.engine.match_deadline()]);
        self.pump_locked(&mut inner);
    }

    /// Takes in what has arrived, does what is due, and then looks at the engine.
    pub fn after_pump<T>(&self, look: impl FnOnce(&mut Engine, Moment) -> T) -> T {
        let mut inner = self.lock();
        self.pump_locked(&mut inner);
        let now = inner.pumped_at;
        look(&mut inner.engine, now)
    }

    /// Takes in what has arrived, and does what is due.
    pub fn pump(&self) -> Next {
        self.pump_locked(&mut self.lock())
    }

    fn pump_locked(&self, inner: &mut Inner) -> Next {
        let Inner { engine, driver, deadlines, buffer, pumped_at, recording, .. } = inner;
        let (mut received, mut has_news, mut last_received_at) = (0, false, None);
        while received < DATAGRAMS_PER_PUMP
            && let Some((length, from)) = driver.receive(&mut buffer[..])
        {
            has_news |=
                engine.receive(*last_received_at.insert(driver.now()), from, &buffer[..length]);
            received += 1;
        }
        let now = last_received_at.unwrap_or_else(|| driver.now());
        while let Some(reply) = driver.poll_reply() {
            engine.mesh.on_reply(now, reply);
            has_news = true;
        }
        *pumped_at = now;
        // A poll costs several times what an input packet does, and most input packets need none.
        let is_due =
            deadlines.is_none_or(|deadlines| earliest(deadlines).is_some_and(|at| now >= at));
        if has_news || is_due || !engine.try_skip_poll(now) {
            engine.poll(now);
            while let Some(job) = engine.jobs.pop_front() {
                let left =
                    if driver.allows_threads() { self.delegate(job, recording) } else { Some(job) };
                if let Some(output) = left.and_then(BackgroundJob::run) {
                    engine.on_output(now, output);
                    engine.poll(now);
                }
            }
            engine.mesh.flush(now, |datagram| driver.send(datagram));
            while let Some(request) = engine.mesh.poll_request() {
                driver.request(request);
            }
            *deadlines = Some([engine.background_deadline(), engine.match_deadline()]);
        }
        let more_to_read = (received == DATAGRAMS_PER_PUMP).then_some(now);
        let deadline = driver.schedule(earliest([deadlines.and_then(earliest), more_to_read]));
        if engine.needs_the_game() {
            inner.wakers.drain(..).for_each(Waker::wake);
            if inner.blocked {
                self.attention.notify_all();
            }
        }
        match deadline {
            None if inner.engine.is_drained() => {
                if let Some(successor) = inner.driver.retire() {
                    inner.driver = successor;
                }
                Next::Stop
            }
            deadline => Next::Sleep(deadline.map(|at| at - now)),
        }
    }

    /// Has another thread run the job, or returns it if there can be none, as in a browser. A
    /// replay keeps one thread to its end. Any other job gets a new one, so that a disk that hangs
    /// holds up nothing else.
    fn delegate(
        &self,
        job: BackgroundJob,
        recording: &mut Option<(Weak<ReplayWriter>, mpsc::Sender<BackgroundJob>)>,
    ) -> Option<BackgroundJob> {
        let sender = match &job {
            BackgroundJob::Write(writer) => {
                recording.take_if(|(last, _)| last.as_ptr() != Arc::as_ptr(writer));
                recording.get_or_insert_with(|| (Arc::downgrade(writer), self.spawn())).1.clone()
            }
            _ => self.spawn(),
        };
        sender.send(job).err().map(|unsent| unsent.0)
    }

    /// A thread that runs jobs until one has a result. One that cannot be made takes its receiver
    /// with it.
    fn spawn(&self) -> mpsc::Sender<BackgroundJob> {
        let (endpoint, (sender, receiver)) = (self.this.clone(), mpsc::channel());
        let run = move || {
            let output = receiver.iter().find_map(BackgroundJob::run);
            if let Some((output, endpoint)) = output.zip(endpoint.upgrade()) {
                endpoint.act(|engine, now| engine.on_output(now, output));
            }
        };
        _ = std::thread::Builder::new().name("quickmarch job".into()).spawn(run);
        sender
    }

    /// Blocks until `done`, which may hold only when the engine needs the game, or for `timeout`.
    pub fn wait(&self, timeout: Duration, done: impl Fn(&Engine) -> bool) {
        let mut inner = self.lock();
        let mut left = timeout;
        self.pump_locked(&mut inner);
        while !done(&inner.engine) && !left.is_zero() {
            let began = inner.driver.now();
            let nap = match inner.driver.wait_mode() {
                WaitMode::Woken => {
                    inner.blocked = true;
                    let woken = self
                        .attention
                        .wait_timeout_while(inner, left, |inner| !done(&inner.engine));
                    let outcome;
                    (inner, outcome) = woken.unwrap_or_else(PoisonError::into_inner);
                    inner.blocked = false;
                    if outcome.timed_out() { left } else { Duration::ZERO }
                }
                WaitMode::Polling(sleep) => {
                    drop(inner);
                    sleep(left.min(POLL_INTERVAL));
                    inner = self.lock();
                    POLL_INTERVAL
                }
            };
            self.pump_locked(&mut inner);
            // A nap may take longer than was asked for, and a simulated clock stands still.
            left = left.saturating_sub(nap.max(inner.driver.now() - began));
        }
        inner.engine.events.mark_announced();
    }

    /// The async form of [`wait`](Self::wait).
    pub fn poll_until(&self, waker: &Waker, done: impl Fn(&Engine) -> bool) -> Poll<()> {
        let mut inner = self.lock();
        if done(&inner.engine) {
            inner.engine.events.mark_announced();
            return Poll::Ready(());
        }
        if !inner.wakers.iter().any(|known| known.will_wake(waker)) {
            inner.wakers.push(waker.clone());
        }
        Poll::Pending
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::*;
    use crate::Config;
    use crate::time::millis;

    /// Each look at its socket seems to come 16 ms after the last, as with a coarse timer.
    struct Coarse(Arc<AtomicU64>);

    impl Driver for Coarse {
        fn now(&self) -> Moment {
            Moment::default() + millis(self.0.load(Ordering::Relaxed))
        }

        fn receive(&mut self, _: &mut [u8]) -> Option<(usize, Address)> {
            self.0.fetch_add(16, Ordering::Relaxed);
            None
        }

        fn send(&mut self, _: Datagram<'_>) {}

        fn schedule(&mut self, deadline: Option<Moment>) -> Option<Moment> {
            deadline
        }

        fn wait_mode(&self) -> WaitMode {
            WaitMode::Polling(|_| {})
        }
    }

    #[test]
    fn a_wait_counts_the_time_that_has_passed_and_not_the_naps_that_it_asked_for() {
        let (clock, settings) =
            (Arc::<AtomicU64>::default(), Config::new("game", "1").check().unwrap());
        let driver = Box::new(Coarse(Arc::clone(&clock)));
        let endpoint =
            Endpoint::new(driver, [0; 32], settings, NetworkSetup::default(), Opening::Host(None));
        endpoint.pump();
        let began = clock.load(Ordering::Relaxed);
        endpoint.wait(millis(100), |_| false);
        let waited = clock.load(Ordering::Relaxed) - began;
        assert!((100..=128).contains(&waited), "{waited}");
    }
}
