//! A player's side of the feed: keeps the journal, and sends it to those who ask.
//!
//! Only ticks that every player has run go out, so a follower never runs one that a drop makes void.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::feed::{Entry, Instalment, Keyframe, Message, Note, Serial};
use super::journal::{Bookmark, Journal, Page};
use super::pieces::{self, Upload};
use crate::codec;
use crate::game::{Checksum, Pace, RawTick};
use crate::ids::{ClockTick, PeerId, PeerSet, Round, TickNumber};
use crate::link::Lane;
use crate::membership::Ending;
use crate::mesh::Remote;

use crate::post::{Post, Topic};
use crate::time::{Moment, micros, millis};

const MARK_INTERVAL: Duration = millis(100);
/// Longer than a follower takes to find a new host.
const MEMORY: Duration = millis(60_000);
/// A snapshot costs the game's thread time, which nobody may make it spend without end.
const SNAPSHOT_INTERVAL: Duration = millis(1000);
/// Spectators share the host's line with the players. Each datagram has its overhead, so the more of
/// them there are, the less often each gets a batch.
const SPECTATOR_INTERVAL: Duration = millis(200);
const INTERVAL_PER_SPECTATOR: Duration = millis(75);
/// More than this goes to one spectator at a time, so that one pacer sees the whole queue.
const SMALL_BYTES: usize = 4096;
const BATCH_BYTES: usize = 32 * 1024;
/// What may be queued for one follower when the match ends, well below what a link takes.
const LAST_FLUSH_BYTES: usize = 8 * 1024 * 1024;

/// Where this player stands after a tick.
#[derive(Clone, Copy)]
pub(crate) struct Standpoint {
    pub clock: ClockTick,
    pub tick: TickNumber,
    /// The last tick whose checksum the players compare.
    pub checked: TickNumber,
    pub pace: Pace,
}

enum Stage {
    WantsSnapshot,
    /// The snapshot is held back for the reader's delay, and its checksum until that is agreed.
    Keyframe {
        keyframe: Keyframe,
        taken_at: Moment,
        at: Standpoint,
        upload: Upload,
        next: Bookmark,
    },
    Following {
        next: Bookmark,
        batch: Option<Upload>,
    },
}

/// How much may go to a reader just now.
#[derive(Clone, Copy)]
struct Leeway {
    settled: ClockTick,
    until: Moment,
    may_be_large: bool,
}

struct Reader {
    serial: Serial,
    is_spectator: bool,
    delay: Duration,
    next_batch_at: Moment,
    /// What it was last told of our quorum.
    knows_quorum: Option<bool>,
    stage: Stage,
}

/// What is left of a match that is over.
pub(crate) struct Remains {
    pub ending: Option<Ending>,
    /// Where we stood in the end, and the state there with its checksum, if that is held.
    pub last: Option<(Standpoint, Arc<Vec<u8>>, Checksum)>,
}

pub(crate) struct Feeder {
    round: Round,
    spectator_delay: Duration,
    journal: Journal,
    marked_at: Moment,
    /// When a mark last had a checksum.
    checked_at: Moment,
    has_quorum: bool,
    remains: Option<Remains>,
    pace: Pace,
    readers: BTreeMap<PeerId, Reader>,
    snapshot_at: Moment,
    polled_at: Moment,
}

impl Feeder {
    /// For a player that has run `tick`, and none of whose journal comes before that.
    pub fn new(round: Round, spectator_delay: Duration, tick: TickNumber) -> Self {
        let (journal, never) = (Journal::starting_after(tick), Moment::LONG_AGO);
        Self {
            round,
            spectator_delay,
            journal,
            marked_at: never,
            checked_at: never,
            has_quorum: true,
            remains: None,
            pace: Pace::default(),
            readers: BTreeMap::new(),
            snapshot_at: never,
            polled_at: never,
        }
    }

    pub fn round(&self) -> Round {
        self.round
    }

    pub fn set_quorum(&mut self, has_quorum: bool) {
        self.has_quorum = has_quorum;
    }

    pub fn note(&mut self, now: Moment, at: Standpoint, note: Note) {
        self.journal.write(Page {
            written_at: now,
            clock: at.clock,
            entry: Entry { tick: at.tick, note },
        });
    }

    /// `input` is `None` in a pause.
    pub fn on_tick(
        &mut self,
        now: Moment,
        at: Standpoint,
        input: Option<&RawTick>,
        checksum: Option<Checksum>,
        last: bool,
    ) {
        if let Some(input) = input.filter(|input| !input.is_empty()) {
            self.note(now, at, Note::Input(input.clone()));
        }
        // Marks on a timer alone could miss every tick that has a checksum.
        let latest = if checksum.is_some() { self.checked_at } else { self.marked_at };
        if input.is_some() && (last || now - latest >= MARK_INTERVAL) {
            self.marked_at = now;
            self.checked_at = checksum.map_or(self.checked_at, |_| now);
            self.note(now, at, Note::Mark(checksum));
        }
        if std::mem::replace(&mut self.pace, at.pace) != at.pace {
            self.note(now, at, Note::Pace(at.pace));
        }
        let bookmarks = self.readers.values().filter_map(|reader| match reader.stage {
            Stage::Keyframe { next, .. } | Stage::Following { next, .. } => Some(next),
            Stage::WantsSnapshot => None,
        });
        let needed = bookmarks.min().unwrap_or(self.journal.end());
        self.journal.forget(now - self.spectator_delay - MEMORY, needed);
    }

    pub fn on_follow(
        &mut self,
        peer: PeerId,
        is_spectator: bool,
        serial: Serial,
        after: Option<TickNumber>,
    ) {
        // Without a quorum, we may have run other ticks than those that it has from its last source.
        let next = after.filter(|_| self.has_quorum).and_then(|tick| self.journal.find(tick));
        let stage =
            next.map_or(Stage::WantsSnapshot, |next| Stage::Following { next, batch: None });
        let delay = if is_spectator { self.spectator_delay } else { Duration::ZERO };
        self.readers.insert(
            peer,
            Reader {
                serial,
                is_spectator,
                delay,
                next_batch_at: Moment::LONG_AGO,
                knows_quorum: None,
                stage,
            },
        );
    }

    /// Our own state was wrong from `since` on, and so is all that we have made of it.
    pub fn on_repaired(&mut self, since: TickNumber) {
        self.journal.void_checksums(since);
        for reader in self
            .readers
            .values_mut()
            .filter(|reader| matches!(reader.stage, Stage::Keyframe { .. }))
        {
            reader.stage = Stage::WantsSnapshot;
        }
    }

    /// The peer plays again, or it has left and its id may pass to another.
    pub fn forget(&mut self, peer: PeerId) {
        self.readers.remove(&peer);
    }

    fn is_snapshot_awaited(&self) -> bool {
        self.readers.values().any(|reader| matches!(reader.stage, Stage::WantsSnapshot))
    }

    pub fn wants_snapshot(&self) -> bool {
        self.polled_at >= self.snapshot_at && self.is_snapshot_awaited()
    }

    pub fn on_snapshot(
        &mut self,
        at: Standpoint,
        snapshot: Option<(&Arc<Vec<u8>>, Checksum)>,
        post: &mut Post,
    ) {
        let now = post.now;
        self.snapshot_at = now + SNAPSHOT_INTERVAL;
        let Some((bytes, checksum)) = snapshot else {
            let waiting = self
                .readers
                .extract_if(.., |_, reader| matches!(reader.stage, Stage::WantsSnapshot));
            return post.send_all(
                waiting.map(|(peer, _)| peer).collect(),
                Lane::Bulk,
                Topic::Feed(self.round),
                &Message::NoSnapshot,
            );
        };
        let keyframe = Keyframe { tick: at.tick, checksum, pace: at.pace };
        for reader in
            self.readers.values_mut().filter(|reader| matches!(reader.stage, Stage::WantsSnapshot))
        {
            let upload = Upload::new(Arc::clone(bytes), 0);
            reader.stage =
                Stage::Keyframe { keyframe, taken_at: now, at, upload, next: self.journal.end() };
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        let releases = self.readers.values().filter_map(|reader| match reader.stage {
            Stage::WantsSnapshot => Some(self.snapshot_at),
            Stage::Keyframe { taken_at, .. } => Some(taken_at + reader.delay),
            Stage::Following { next, .. } => Some(
                reader
                    .next_batch_at
                    .max(self.journal.read(next)?.next()?.written_at + reader.delay),
            ),
        });
        releases.filter(|&at| at > self.polled_at).min()
    }

    /// `settled` is the last tick that all have run, and `is_agreed` says whether a check has held.
    pub fn poll(
        &mut self,
        settled: impl Fn() -> ClockTick,
        is_agreed: impl Fn(TickNumber) -> bool,
        post: &mut Post,
    ) {
        self.polled_at = post.now;
        if self.readers.is_empty() {
            return;
        }
        let (now, settled, mut readers) = (post.now, settled(), std::mem::take(&mut self.readers));
        let spectators: PeerSet = readers
            .iter()
            .filter(|(_, reader)| reader.is_spectator)
            .map(|(&peer, _)| peer)
            .collect();
        let interval = SPECTATOR_INTERVAL.max(INTERVAL_PER_SPECTATOR * spectators.len());
        for (&peer, reader) in readers.iter_mut().filter(|(_, reader)| now >= reader.next_batch_at)
        {
            let is_busy = |other| post.mesh.backlog(other, Lane::Bulk) > Some(SMALL_BYTES);
            let may_be_large = !reader.is_spectator
                || !(spectators & post.mesh.answering(now)).without(peer).iter().any(is_busy);
            let leeway = Leeway { settled, until: now - reader.delay, may_be_large };
            while pieces::has_room(peer, post)
                && let Some(instalment) = self.next_for(peer, reader, leeway, &is_agreed)
            {
                if reader.is_spectator && matches!(instalment, Instalment::Entries(_)) {
                    // Each has its own place in the interval, or all batches would queue up at once.
                    let place = spectators.iter().take_while(|&other| other != peer).count() as u32;
                    let phase = now.micros() - micros(interval * place / spectators.len());
                    reader.next_batch_at =
                        (now + interval).shifted(-phase.rem_euclid(micros(interval)));
                }
                self.send(peer, &Message::Feed(reader.serial, instalment), post);
                if !reader.is_spectator {
                    post.mesh.hurry(Remote::Member(peer), Lane::Bulk);
                }
            }
        }
        self.readers = readers;
    }

    /// The match is over, so nothing is held back any longer.
    pub fn close(&mut self, remains: Remains, post: &mut Post) {
        self.remains = Some(remains);
        self.flush(post);
    }

    /// Sends all that is left of a match that is over. Whoever needs a snapshot gets the last state.
    pub fn flush(&mut self, post: &mut Post) {
        let Some(Remains { ending, last }) = &self.remains else { return };
        let all = Leeway { settled: ClockTick(u32::MAX), until: post.now, may_be_large: true };
        for (peer, mut reader) in std::mem::take(&mut self.readers) {
            if let (Stage::WantsSnapshot, &Some((at, ref state, checksum))) = (&reader.stage, last)
            {
                reader.stage = Stage::Keyframe {
                    keyframe: Keyframe { tick: at.tick, checksum, pace: at.pace },
                    taken_at: post.now,
                    at,
                    upload: Upload::new(Arc::clone(state), 0),
                    next: self.journal.end(),
                };
            }
            while post
                .mesh
                .backlog(peer, Lane::Bulk)
                .is_some_and(|backlog| backlog < LAST_FLUSH_BYTES)
                && let Some(instalment) = self.next_for(peer, &mut reader, all, |_| true)
            {
                self.send(peer, &Message::Feed(reader.serial, instalment), post);
            }
            self.send(peer, &Message::End(ending.clone()), post);
        }
    }

    fn send(&self, to: PeerId, message: &Message, post: &mut Post) {
        post.send_all(PeerSet::only(to), Lane::Bulk, Topic::Feed(self.round), message);
    }

    fn next_for(
        &self,
        peer: PeerId,
        reader: &mut Reader,
        Leeway { settled, until, may_be_large }: Leeway,
        is_agreed: impl Fn(TickNumber) -> bool,
    ) -> Option<Instalment> {
        if reader.knows_quorum.replace(self.has_quorum) != Some(self.has_quorum) {
            return Some(Instalment::Quorum(self.has_quorum));
        }
        match &mut reader.stage {
            Stage::WantsSnapshot => None,
            Stage::Keyframe { taken_at, .. } if *taken_at > until => None,
            Stage::Keyframe { upload, .. } if !upload.is_done() => {
                may_be_large.then(|| upload.next())?.map(Instalment::State)
            }
            &mut Stage::Keyframe { keyframe, at, next, .. } => {
                (at.clock <= settled && is_agreed(at.checked)).then_some(())?;
                reader.stage = Stage::Following { next, batch: None };
                Some(Instalment::Vouch(keyframe))
            }
            Stage::Following { next, batch } => {
                if let Some(batch) = batch.as_mut().filter(|batch| !batch.is_done()) {
                    return may_be_large.then(|| batch.next())?.map(Instalment::Entries);
                }
                let Some(pages) = self.journal.read(*next) else {
                    reader.stage = Stage::WantsSnapshot;
                    return None;
                };
                let (mut entries, mut bytes, mut clock, mut end) = (Vec::new(), 0, None, *next);
                for page in
                    pages.take_while(|page| page.clock <= settled && page.written_at <= until)
                {
                    // The pages of one tick stay together: a checksum must come with its tick.
                    if clock.replace(page.clock) != Some(page.clock) && bytes > BATCH_BYTES {
                        break;
                    }
                    end.0 += 1;
                    bytes += page.entry.size();
                    if !matches!(&page.entry.note, Note::Handover(handover) if handover.to.peer != peer)
                    {
                        entries.push(&page.entry);
                    }
                }
                (end != *next && (may_be_large || bytes <= 4 * SMALL_BYTES)).then_some(())?;
                *next = end;
                batch
                    .insert(Upload::new(Arc::new(codec::encode_message(&entries)), 0))
                    .next()
                    .map(Instalment::Entries)
            }
        }
    }
}
