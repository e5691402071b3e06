//! The answering side: sends snapshots, and the tick log, to those who ask.
//!
//! Only ticks that every player has run go out, so a follower never runs one that a drop makes void.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::message::{Message, Reply, Serial, SnapshotHeader};
use super::transfer::{Pacing, Upload, fill_lane};
use crate::codec;
use crate::game::{Checksum, RawTick};
use crate::ids::{ClockTick, MatchNumber, PeerId, PeerSet, SeatSet, TickNumber};
use crate::log::{Cursor, LogItem, TickLog, TickPosition};
use crate::net::{Lane, Links, Topic};
use crate::time::{Moment, micros, millis};
use crate::verify::{FinalResult, HeldState};

/// How long ticks are kept besides the spectators' delay. A follower takes less to find a new host.
const RETENTION: Duration = millis(60_000);
/// A snapshot costs the game's thread time, which nobody may make it spend without end.
const SNAPSHOT_INTERVAL: Duration = millis(1000);
/// Spectators share the host's line with the players. Each datagram has its overhead, so the more of
/// them there are, the less often each gets a batch.
const SPECTATOR_INTERVAL: Duration = millis(200);
const INTERVAL_PER_SPECTATOR: Duration = millis(75);
/// More than this goes to one spectator at a time, so that one pacer sees the whole queue.
const SMALL_BYTES: usize = 4096;
const BATCH_BYTES: usize = 32 * 1024;

#[derive(Default)]
enum Stage {
    #[default]
    WantsSnapshot,
    /// There is no `tail` in a repair.
    Snapshot {
        header: Option<Box<SnapshotHeader>>,
        upload: Upload,
        tail: Option<Tail>,
    },
    Ticks {
        next: Cursor,
        batch: Option<Upload>,
    },
    Done,
}

/// Where the ticks go on after a snapshot.
#[derive(Clone, Copy)]
struct Tail {
    /// The snapshot is held back for the reader's delay from then.
    taken_at: Moment,
    at: TickPosition,
    next: Cursor,
}

impl Stage {
    fn snapshot(state: &Arc<Vec<u8>>, checksum: Checksum, played: SeatSet, tail: Tail) -> Self {
        let mut header = SnapshotHeader { played, pace: tail.at.pace, ..SnapshotHeader::default() };
        (header.checkpoint.check.tick, header.checkpoint.check.state) = (tail.at.tick, checksum);
        Self::Snapshot {
            header: Some(header.into()),
            upload: Upload::new(Arc::clone(state), 0),
            tail: Some(tail),
        }
    }
}

/// What may go to a reader just now.
struct Allowed<'a> {
    /// The last tick that every player has run.
    settled: ClockTick,
    until: Moment,
    may_be_large: bool,
    is_agreed: &'a dyn Fn(TickNumber) -> bool,
}

#[derive(Default)]
struct Reader {
    serial: Serial,
    is_spectator: bool,
    delay: Duration,
    next_batch_at: Option<Moment>,
    /// What it was last told of our quorum.
    knows_quorum: Option<bool>,
    stage: Stage,
}

#[derive(Default)]
pub(crate) struct SyncServer {
    match_number: MatchNumber,
    spectator_delay: Duration,
    pub has_quorum: bool,
    /// The members of our view.
    pub voters: PeerSet,
    readers: BTreeMap<PeerId, Reader>,
    next_snapshot_at: Option<Moment>,
    polled_at: Option<Moment>,
}

impl SyncServer {
    pub fn new(match_number: MatchNumber, spectator_delay: Duration) -> Self {
        Self { match_number, spectator_delay, has_quorum: true, ..Self::default() }
    }

    /// Sends `peer` the ticks `after` this one, or a snapshot and the ticks after that.
    pub fn feed(
        &mut self,
        peer: PeerId,
        is_spectator: bool,
        serial: Serial,
        after: Option<TickNumber>,
        log: &TickLog,
    ) {
        // Without a quorum, we may have run other ticks than those that it has from its last source. A voter has
        // them from our side, and a snapshot could take it past its handover.
        let has_our_ticks = self.has_quorum || self.voters.contains(peer);
        let next = after.filter(|_| has_our_ticks).and_then(|tick| log.find(tick));
        let stage = next.map_or(Stage::WantsSnapshot, |next| Stage::Ticks { next, batch: None });
        let delay = if is_spectator { self.spectator_delay } else { Duration::ZERO };
        self.readers
            .insert(peer, Reader { serial, is_spectator, delay, stage, ..Reader::default() });
    }

    pub fn send_for_repair(&mut self, peer: PeerId, held: HeldState, lead_up: Vec<RawTick>) {
        let HeldState { checkpoint, played, state } = held;
        let header = SnapshotHeader { checkpoint, played, lead_up, ..SnapshotHeader::default() };
        let stage = Stage::Snapshot {
            header: Some(header.into()),
            upload: Upload::new(state, 0),
            tail: None,
        };
        self.readers.insert(
            peer,
            Reader { stage, knows_quorum: Some(self.has_quorum), ..Reader::default() },
        );
    }

    /// Our own state was wrong, and so are the snapshots that we have taken of it for followers.
    pub fn on_repaired(&mut self) {
        for reader in self.readers.values_mut() {
            if matches!(reader.stage, Stage::Snapshot { tail: Some(_), .. }) {
                reader.stage = Stage::WantsSnapshot;
            }
        }
    }

    /// The end of the log was void, and is gone.
    pub fn on_rewound(&mut self, log: &TickLog) {
        self.on_repaired();
        for reader in self.readers.values_mut() {
            if let Stage::Ticks { next, .. } = &mut reader.stage {
                *next = log.end().min(*next);
            }
        }
    }

    /// The peer plays again, or it has left and its id may pass to another.
    pub fn forget(&mut self, peer: PeerId) {
        self.readers.remove(&peer);
    }

    /// Since when the log is to be kept, and the first tick that a reader has yet to get.
    pub fn needs(&self, now: Moment, log: &TickLog) -> (Moment, Option<TickNumber>) {
        let first_unsent = |reader: &Reader| match reader.stage {
            Stage::Snapshot { tail: Some(Tail { next, .. }), .. } | Stage::Ticks { next, .. } => {
                Some(log.read(next)?.next()?.0.tick)
            }
            _ => None,
        };
        (
            now - self.spectator_delay - RETENTION,
            self.readers.values().filter_map(first_unsent).min(),
        )
    }

    pub fn wants_snapshot(&self) -> bool {
        self.polled_at >= self.next_snapshot_at
            && self.readers.values().any(|reader| matches!(reader.stage, Stage::WantsSnapshot))
    }

    pub fn on_snapshot(
        &mut self,
        at: TickPosition,
        played: SeatSet,
        snapshot: Option<(&Arc<Vec<u8>>, Checksum)>,
        log: &TickLog,
        net: &mut impl Links,
    ) {
        self.next_snapshot_at = Some(net.now() + SNAPSHOT_INTERVAL);
        let tail = Tail { taken_at: net.now(), at, next: log.end() };
        for (&peer, reader) in &mut self.readers {
            match (&reader.stage, snapshot) {
                (Stage::WantsSnapshot, Some((state, checksum))) => {
                    reader.stage = Stage::snapshot(state, checksum, played, tail)
                }
                (Stage::WantsSnapshot, None) => {
                    net.send_bulk(peer, Topic::Sync(self.match_number), &Message::NoSnapshot);
                    reader.stage = Stage::Done;
                }
                _ => {}
            }
        }
    }

    pub fn deadline(&self, log: &TickLog) -> Option<Moment> {
        let releases = self.readers.values().filter_map(|reader| match reader.stage {
            Stage::WantsSnapshot => self.next_snapshot_at,
            Stage::Snapshot { tail, .. } => Some(tail?.taken_at + reader.delay),
            Stage::Ticks { next, .. } => {
                reader.next_batch_at.max(Some(log.read(next)?.next()?.1.time + reader.delay))
            }
            Stage::Done => None,
        });
        releases.filter(|&at| Some(at) > self.polled_at).min()
    }

    /// `settled` is the last tick that all have run, and `is_agreed` says whether a checksum has held.
    pub fn poll(
        &mut self,
        log: &TickLog,
        settled: impl Fn() -> ClockTick,
        is_agreed: &dyn Fn(TickNumber) -> bool,
        net: &mut impl Links,
    ) {
        let (now, topic) = (net.now(), Topic::Sync(self.match_number));
        self.polled_at = Some(now);
        self.readers.retain(|_, reader| !matches!(reader.stage, Stage::Done));
        let spectators: PeerSet =
            self.readers.iter().filter(|(_, it)| it.is_spectator).map(|(&peer, _)| peer).collect();
        for (&peer, reader) in
            self.readers.iter_mut().filter(|(_, it)| Some(now) >= it.next_batch_at)
        {
            let is_busy = |other| net.backlog(other, Lane::Bulk) > Some(SMALL_BYTES);
            let may_be_large = !reader.is_spectator
                || !(spectators & net.answering()).without(peer).iter().any(is_busy);
            let allowed =
                Allowed { settled: settled(), until: now - reader.delay, may_be_large, is_agreed };
            let pacing = if reader.is_spectator { Pacing::Normal } else { Pacing::Urgent };
            // Each batch takes a datagram, and the pacer of a far link speeds up only slowly.
            let player_interval =
                (net.round_trip(peer).unwrap_or_default() / 3).min(SPECTATOR_INTERVAL);
            fill_lane(peer, topic, pacing, net, || {
                let reply = reader.next(peer, self.has_quorum, log, &allowed)?;
                if matches!(reply, Reply::Entries(_)) {
                    reader.next_batch_at = Some(match reader.is_spectator {
                        true => next_batch_at(now, peer, spectators),
                        false => now + player_interval,
                    });
                }
                Some(Message::Reply(reader.serial, reply))
            });
        }
    }
}

/// Each spectator has its own place in the interval, or all batches would queue up at once.
fn next_batch_at(now: Moment, peer: PeerId, spectators: PeerSet) -> Moment {
    let interval = SPECTATOR_INTERVAL.max(INTERVAL_PER_SPECTATOR * spectators.len());
    let place = spectators.iter().take_while(|&other| other != peer).count() as u32;
    let phase = now.micros() - micros(interval * place / spectators.len());
    (now + interval).shifted(-phase.rem_euclid(micros(interval)))
}

impl Reader {
    fn next(
        &mut self,
        peer: PeerId,
        has_quorum: bool,
        log: &TickLog,
        allowed: &Allowed,
    ) -> Option<Reply> {
        if self.knows_quorum.replace(has_quorum) != Some(has_quorum) {
            return Some(Reply::Quorum(has_quorum));
        }
        match &mut self.stage {
            Stage::WantsSnapshot | Stage::Done => None,
            Stage::Snapshot { tail: Some(tail), .. } if tail.taken_at > allowed.until => None,
            Stage::Snapshot { header: header @ Some(_), .. } => header.take().map(Reply::Header),
            Stage::Snapshot { upload, .. } | Stage::Ticks { batch: Some(upload), .. }
                if !upload.is_done() =>
            {
                let chunk = allowed.may_be_large.then(|| upload.next())??;
                Some(if matches!(self.stage, Stage::Ticks { .. }) {
                    Reply::Entries(chunk)
                } else {
                    Reply::State(chunk)
                })
            }
            &mut Stage::Snapshot { tail, .. } => {
                if tail.is_some_and(|Tail { at, .. }| {
                    at.clock > allowed.settled || !(allowed.is_agreed)(at.checked)
                }) {
                    return None;
                }
                self.stage =
                    tail.map_or(Stage::Done, |tail| Stage::Ticks { next: tail.next, batch: None });
                Some(Reply::Confirmed)
            }
            Stage::Ticks { next, batch } => {
                let Some(unsent) = log.read(*next) else {
                    self.stage = Stage::WantsSnapshot;
                    return None;
                };
                let (mut entries, mut bytes, mut clock, mut end) = (Vec::new(), 0, None, *next);
                for (entry, stamp) in unsent
                    .take_while(|(_, it)| it.clock <= allowed.settled && it.time <= allowed.until)
                {
                    // The entries of one tick stay together: a checksum must come with its tick.
                    if clock.replace(stamp.clock) != Some(stamp.clock) && bytes > BATCH_BYTES {
                        break;
                    }
                    end.0 += 1;
                    bytes += entry.size();
                    if !matches!(entry.item, LogItem::Handover(to, _) if to != peer) {
                        entries.push(entry);
                    }
                }
                if end == *next || !allowed.may_be_large && bytes > 4 * SMALL_BYTES {
                    return None;
                }
                *next = end;
                batch
                    .insert(Upload::new(Arc::new(codec::encode_message(&entries)), 0))
                    .next()
                    .map(Reply::Entries)
            }
        }
    }
}

/// What is kept of a match that is over, since a spectator may still ask for its last ticks or its last state.
pub(crate) struct FinishedMatch {
    pub server: SyncServer,
    pub log: TickLog,
    pub result: Option<FinalResult>,
    pub last_state: Option<(TickPosition, HeldState)>,
}

impl FinishedMatch {
    /// Sends all that is left. Nothing is held back any longer.
    pub fn flush(&mut self, net: &mut impl Links) {
        let (now, topic) = (net.now(), Topic::Sync(self.server.match_number));
        let all = Allowed {
            settled: ClockTick(u32::MAX),
            until: now,
            may_be_large: true,
            is_agreed: &|_| true,
        };
        for (peer, mut reader) in std::mem::take(&mut self.server.readers) {
            match (&reader.stage, &self.last_state) {
                (Stage::Snapshot { tail: None, .. } | Stage::Done, _) => continue,
                (Stage::WantsSnapshot, &Some((at, ref held))) => {
                    let tail = Tail { taken_at: now, at, next: self.log.end() };
                    // No seat is played after the last tick.
                    reader.stage = Stage::snapshot(
                        &held.state,
                        held.checkpoint.check.state,
                        SeatSet::default(),
                        tail,
                    );
                }
                _ => {}
            }
            fill_lane(peer, topic, Pacing::AllAtOnce, net, || {
                let reply = reader.next(peer, self.server.has_quorum, &self.log, &all)?;
                Some(Message::Reply(reader.serial, reply))
            });
            net.send_bulk(peer, topic, &Message::End(self.result.clone()));
        }
    }

    /// Answers a message about a match that is not running here. `last` is the last one that was.
    pub fn on_message(
        last: Option<&mut Self>,
        from: PeerId,
        topic: Topic,
        message: Message,
        net: &mut impl Links,
    ) {
        let Some((serial, after)) = message.as_feed_request() else { return };
        match last.filter(|last| topic == Topic::Sync(last.server.match_number)) {
            Some(last) => {
                last.server.feed(from, false, serial, after, &last.log);
                last.flush(net);
            }
            None => net.send_bulk(from, topic, &Message::End(None)),
        }
    }
}
