//! A timer that is exact on Windows.
//!
//! There a wait on a socket, a channel or a condition ends only on the system's tick, which comes
//! every 15.6 ms: nearly a whole tick of a match. `thread::sleep` uses a high-resolution timer, but
//! nothing can interrupt it. So the last stretch is slept in short naps. Raising the system's tick
//! rate would not do, as Windows 11 takes that back from a window that is hidden.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::alarm::Ring;

const SYSTEM_TICK: Duration = Duration::from_millis(16);
const NAP: Duration = Duration::from_millis(1);

/// Its thread ends when it is dropped.
pub struct Timer(Sender<Instant>);

#[derive(Debug, PartialEq, Eq)]
enum Step {
    Ring,
    /// It may be interrupted, and may last up to a system tick longer.
    Wait(Duration),
    Sleep(Duration),
}

impl Timer {
    pub fn start(ring: Ring) -> Self {
        let (deadlines, receiver) = mpsc::channel();
        // With no thread to spare, the driver's own waits have to do.
        _ = super::spawn("quickmarch timer", move || run(&receiver, &*ring));
        Self(deadlines)
    }

    /// Replaces any time that was set before.
    pub fn ring_after(&self, delay: Duration) {
        if let Some(at) = Instant::now().checked_add(delay) {
            _ = self.0.send(at);
        }
    }
}

fn next_step(left: Duration) -> Step {
    match left {
        Duration::ZERO => Step::Ring,
        left if left > SYSTEM_TICK => Step::Wait(left - SYSTEM_TICK),
        left => Step::Sleep(left.min(NAP)),
    }
}

fn run(deadlines: &Receiver<Instant>, ring: &dyn Fn()) {
    while let Ok(mut deadline) = deadlines.recv() {
        loop {
            deadline = deadlines.try_iter().last().unwrap_or(deadline);
            match next_step(deadline.saturating_duration_since(Instant::now())) {
                Step::Ring => break ring(),
                Step::Sleep(nap) => std::thread::sleep(nap),
                Step::Wait(timeout) => match deadlines.recv_timeout(timeout) {
                    Ok(newer) => deadline = newer,
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                },
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn it_rings_on_time_though_waits_end_only_on_the_systems_tick() {
        const TICK_MICROS: u64 = 15_625;
        for (start, delay) in (0..TICK_MICROS)
            .step_by(997)
            .flat_map(|start| (0..100_000).step_by(1013).map(move |delay| (start, delay)))
        {
            let (mut now, deadline) = (start, start + delay);
            loop {
                now = match next_step(Duration::from_micros(deadline.saturating_sub(now))) {
                    Step::Ring => break,
                    Step::Wait(timeout) => {
                        (now + timeout.as_micros() as u64).next_multiple_of(TICK_MICROS)
                    }
                    Step::Sleep(nap) => now + nap.as_micros() as u64,
                };
            }
            assert_eq!(now, deadline);
        }
    }

    #[test]
    fn an_earlier_deadline_replaces_a_later_one() {
        let (rang, rings) = mpsc::channel();
        let timer = Timer::start(Arc::new(move || _ = rang.send(())));
        timer.ring_after(Duration::from_secs(3600));
        timer.ring_after(Duration::from_millis(20));
        assert_eq!(rings.recv_timeout(Duration::from_secs(60)), Ok(()));
        drop(timer);
        assert!(rings.recv().is_err());
    }
}
