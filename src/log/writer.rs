//! Compresses and writes a replay's records, on whichever thread is given the work.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::format::{Keyframe, KeyframeReason, Record};

/// Besides two keyframes, so much may wait for a slow disk.
const MAX_BACKLOG_BYTES: usize = 64 * 1024 * 1024;

#[derive(Default)]
struct Queue {
    records: VecDeque<Record>,
    bytes: usize,
    largest: usize,
    /// Whoever is writing has taken it. After a failure or the end, nobody has it.
    sink: Option<Box<dyn Write + Send>>,
    /// Why a keyframe was left out. The replay plays without it, so that is told only at the end.
    skipped_keyframe: Option<io::Error>,
    has_worker: bool,
    is_closed: bool,
}

pub(crate) struct ReplayWriter(Mutex<Queue>);

impl ReplayWriter {
    pub fn new(sink: Box<dyn Write + Send>) -> Self {
        Self(Mutex::new(Queue { sink: Some(sink), ..Queue::default() }))
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether it takes no more records.
    pub fn is_closed(&self) -> bool {
        self.queue().is_closed
    }

    /// Queues records, and returns whether somebody has to call [`work`](Self::work).
    pub fn push(&self, records: Vec<Record>) -> io::Result<bool> {
        let mut queue = self.queue();
        if queue.is_closed {
            return Ok(false);
        }
        for record in records {
            queue.bytes += record.size();
            queue.largest = queue.largest.max(record.size());
            queue.records.push_back(record);
        }
        if queue.bytes > MAX_BACKLOG_BYTES + 2 * queue.largest {
            queue.close();
            let problem = "the disk does not keep up with the replay";
            return Err(io::Error::new(io::ErrorKind::TimedOut, problem));
        }
        Ok(!std::mem::replace(&mut queue.has_worker, true))
    }

    /// Gives up, and returns whether it had not come to an end before.
    pub fn close(&self) -> bool {
        self.queue().close()
    }

    fn encode(&self, record: &Record, out: &mut Vec<u8>) -> io::Result<()> {
        let Err(error) = record.encode(out) else { return Ok(()) };
        let &Record::Keyframe(Keyframe { tick, reason, .. }, ..) = record else { return Ok(()) };
        let problem = format!("the state of tick {tick} would not load, and is left out: {error}");
        let error = io::Error::new(io::ErrorKind::InvalidData, problem);
        if reason != KeyframeReason::Interval {
            return Err(error);
        }
        self.queue().skipped_keyframe.get_or_insert(error);
        Ok(())
    }

    /// Writes all that is queued. Returns how the recording has ended, if it has with this call.
    pub fn work(&self) -> Option<io::Result<()>> {
        let mut sink = self.queue().sink.take()?;
        loop {
            let mut queue = self.queue();
            if queue.records.is_empty() {
                (queue.sink, queue.has_worker) = ((!queue.is_closed).then_some(sink), false);
                return None;
            }
            let (records, mut bytes) = (std::mem::take(&mut queue.records), Vec::new());
            queue.bytes = 0;
            drop(queue);
            let encoded = records.iter().try_for_each(|record| self.encode(record, &mut bytes));
            let written = sink.write_all(&bytes).and_then(|()| sink.flush()).and(encoded);
            if written.is_err() || matches!(records.back(), Some(Record::End)) {
                drop(sink);
                let skipped_keyframe = self.queue().skipped_keyframe.take();
                return self.close().then_some(written.and(skipped_keyframe.map_or(Ok(()), Err)));
            }
        }
    }
}

impl Queue {
    fn close(&mut self) -> bool {
        self.records.clear();
        !std::mem::replace(&mut self.is_closed, true)
    }
}
