//! Compresses and writes a replay's records, on whichever thread is given the work.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::format::Record;

/// Besides two keyframes, so much may wait for a slow disk.
const MAX_BACKLOG_BYTES: usize = 64 * 1024 * 1024;

#[derive(Default)]
struct Desk {
    records: VecDeque<Record>,
    bytes: usize,
    largest: usize,
    /// Whoever is writing has taken it. After a failure or the end, nobody has it.
    sink: Option<Box<dyn Write + Send>>,
    is_called: bool,
    is_closed: bool,
}

pub(crate) struct Scribe(Mutex<Desk>);

impl Scribe {
    pub fn new(sink: Box<dyn Write + Send>) -> Self {
        Self(Mutex::new(Desk { sink: Some(sink), ..Desk::default() }))
    }

    fn desk(&self) -> MutexGuard<'_, Desk> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether it takes no more records.
    pub fn is_closed(&self) -> bool {
        self.desk().is_closed
    }

    /// Queues records, and returns whether somebody has to call [`work`](Self::work).
    pub fn hand(&self, records: Vec<Record>) -> io::Result<bool> {
        let mut desk = self.desk();
        if desk.is_closed {
            return Ok(false);
        }
        for record in records {
            (desk.bytes, desk.largest) =
                (desk.bytes + record.size(), desk.largest.max(record.size()));
            desk.records.push_back(record);
        }
        if desk.bytes > MAX_BACKLOG_BYTES + 2 * desk.largest {
            desk.close();
            return Err(io::Error::new(
                io::ErrorKind::TimedOut,
                "the disk does not keep up with the replay",
            ));
        }
        Ok(!std::mem::replace(&mut desk.is_called, true))
    }

    /// Gives up, and returns whether it had not come to an end before.
    pub fn close(&self) -> bool {
        self.desk().close()
    }

    /// Writes all that is queued. Returns how the recording has ended, if it has with this call.
    pub fn work(&self) -> Option<io::Result<()>> {
        let mut sink = self.desk().sink.take()?;
        loop {
            let mut desk = self.desk();
            if desk.records.is_empty() {
                (desk.sink, desk.is_called) = ((!desk.is_closed).then_some(sink), false);
                return None;
            }
            let (records, mut bytes) = (std::mem::take(&mut desk.records), Vec::new());
            desk.bytes = 0;
            drop(desk);
            records.iter().for_each(|record| record.encode(&mut bytes));
            let written = sink.write_all(&bytes).and_then(|()| sink.flush());
            if written.is_err() || matches!(records.back(), Some(Record::End)) {
                drop(sink);
                return self.close().then_some(written);
            }
        }
    }
}

impl Desk {
    fn close(&mut self) -> bool {
        self.records.clear();
        !std::mem::replace(&mut self.is_closed, true)
    }
}
