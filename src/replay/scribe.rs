//! Compresses and writes a replay's records, on whichever thread is given the work.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::format::{Keyframe, Occasion, Record};

/// Besides two keyframes, so much may wait for a slow disk.
const MAX_BACKLOG_BYTES: usize = 64 * 1024 * 1024;

#[derive(Default)]
struct Desk {
    records: VecDeque<Record>,
    bytes: usize,
    largest: usize,
    /// Whoever is writing has taken it. After a failure or the end, nobody has it.
    sink: Option<Box<dyn Write + Send>>,
    /// Why a keyframe was left out. The replay plays without it, so that is told only at the end.
    flaw: Option<io::Error>,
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

    fn encode(&self, record: &Record, out: &mut Vec<u8>) -> io::Result<()> {
        let (Err(error), &Record::Keyframe(Keyframe { tick, occasion, .. }, ..)) =
            (record.encode(out), record)
        else {
            return Ok(());
        };
        let problem = format!("the state of tick {tick} would not load, and is left out: {error}");
        let error = io::Error::new(io::ErrorKind::InvalidData, problem);
        if occasion != Occasion::Interval {
            return Err(error);
        }
        self.desk().flaw.get_or_insert(error);
        Ok(())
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
            let encoded = records.iter().try_for_each(|record| self.encode(record, &mut bytes));
            let written = sink.write_all(&bytes).and_then(|()| sink.flush()).and(encoded);
            if written.is_err() || matches!(records.back(), Some(Record::End)) {
                drop(sink);
                let flaw = self.desk().flaw.take();
                return self.close().then_some(written.and(flaw.map_or(Ok(()), Err)));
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
