//! The asking side: puts a server's replies together.

use super::message::{Message, Reply, Serial, SnapshotHeader, Wanted};
use super::transfer::Download;
use crate::codec::wire::Malformed;
use crate::codec::{self};
use crate::ids::{MatchNumber, PeerId, TickNumber};
use crate::limits::MAX_SNAPSHOT_BYTES;
use crate::log::LogEntry;
use crate::net::{Links, Topic};
use crate::verify::FinalResult;

const MAX_BATCH_BYTES: usize = 64 * 1024 * 1024;

pub(crate) enum Received {
    /// The snapshot of this tick has begun to arrive.
    SnapshotBegun(TickNumber),
    Progress {
        received: u64,
        total: u64,
    },
    Snapshot(Box<SnapshotHeader>, Vec<u8>),
    NoSnapshot,
    Entries(Vec<LogEntry>),
    Quorum(bool),
    End(Option<FinalResult>),
}

#[derive(Default)]
pub(crate) struct SyncClient {
    match_number: MatchNumber,
    /// Nothing is taken from any other peer.
    pub source: Option<PeerId>,
    serial: Serial,
    snapshot: Option<(Box<SnapshotHeader>, Download)>,
    batch: Download,
}

impl SyncClient {
    pub fn new(match_number: MatchNumber) -> Self {
        Self { match_number, ..Self::default() }
    }

    /// Takes the place of any earlier request.
    pub fn request(&mut self, source: PeerId, wanted: Wanted, net: &mut impl Links) {
        (self.source, self.snapshot, self.batch) = (Some(source), None, Download::default());
        // A server answers only a few requests for a repair, so its answer to an earlier one must still count.
        if !matches!(wanted, Wanted::Repair(_)) {
            self.serial.0 = self.serial.0.wrapping_add(1);
        }
        net.send(source, Topic::Sync(self.match_number), &Message::Request(self.serial, wanted));
    }

    pub fn stop(&mut self, net: &mut impl Links) {
        if let Some(source) = self.source.take() {
            net.send(source, Topic::Sync(self.match_number), &Message::Stop);
        }
    }

    /// The bytes of a snapshot that have arrived so far.
    pub fn received(&self) -> u64 {
        self.snapshot.as_ref().map_or(0, |(_, download)| download.received())
    }

    pub fn on_message(
        &mut self,
        from: PeerId,
        message: Message,
    ) -> Result<Option<Received>, Malformed> {
        match message {
            _ if Some(from) != self.source => Ok(None),
            Message::Reply(serial, reply) if serial == self.serial => self.on_reply(reply),
            Message::NoSnapshot => Ok(Some(Received::NoSnapshot)),
            Message::End(result) => Ok(Some(Received::End(result))),
            Message::Reply(..) | Message::Request(..) | Message::Stop => Ok(None),
        }
    }

    fn on_reply(&mut self, reply: Reply) -> Result<Option<Received>, Malformed> {
        Ok(Some(match reply {
            Reply::Header(header) => {
                let tick = header.checkpoint.check.tick;
                self.snapshot = Some((header, Download::default()));
                Received::SnapshotBegun(tick)
            }
            Reply::State(chunk) => {
                let Some((_, download)) = &mut self.snapshot else { return Ok(None) };
                download.add(&chunk, MAX_SNAPSHOT_BYTES)?;
                Received::Progress { received: download.received(), total: download.total() }
            }
            Reply::Confirmed => {
                let Some((header, mut download)) = self.snapshot.take() else { return Ok(None) };
                Received::Snapshot(header, download.take().ok_or(Malformed)?)
            }
            Reply::Entries(chunk) => {
                self.batch.add(&chunk, MAX_BATCH_BYTES)?;
                let Some(batch) = self.batch.take() else { return Ok(None) };
                Received::Entries(codec::decode_message(&batch)?)
            }
            Reply::Quorum(has_quorum) => Received::Quorum(has_quorum),
        }))
    }
}
