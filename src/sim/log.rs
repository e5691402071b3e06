//! What one player did and saw, measured outside the engine: at `submit`, at `step` and on the wire.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Serialize;

use super::Meter;
use super::history::{History, HistorySegment, content_of};
use super::report::{EventKind, PeerEvent, Status};
use crate::game::{Change, Checksum, DropReason, Pace, Speed, Tick, TickMode};
use crate::ids::{CommandId, PeerId, PeerSet, SeatId, TickNumber, TurnNumber};
use crate::lobby::MatchSetup;
use crate::log::Save;
use crate::net::Route;
use crate::session::Finished;
use crate::verify::{Diagnosis, MatchEnd};

/// The start of a match, while clocks and turns settle, is left out of timing and upload figures.
const WARM_UP: Duration = Duration::from_secs(5);
/// No wait this long may pass without a word.
const LONG_WAIT: Duration = Duration::from_millis(500);

/// A reading of all that the timing figures are differences of.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pub at: Duration,
    pub tick: TickNumber,
    pub bytes_sent: u64,
}

/// The lengths of turns, as the game's ticks show them.
#[derive(Clone, Debug, Default)]
pub(super) struct Turns {
    current: TurnNumber,
    /// Ticks in the last turn and in this one so far.
    lengths: [u32; 2],
    /// Ticks in two neighbouring turns, each time that changed, and when.
    pub pairs: Vec<(Duration, u32)>,
}

impl Turns {
    fn on_tick(&mut self, now: Duration, turn: TurnNumber) {
        if turn != self.current {
            let pair = self.lengths[0] + self.lengths[1];
            if self.lengths[0] > 0 && self.latest_pair() != Some(pair) {
                self.pairs.push((now, pair));
            }
            (self.current, self.lengths) = (turn, [self.lengths[1], 0]);
        }
        self.lengths[1] += 1;
    }

    pub fn latest_pair(&self) -> Option<u32> {
        self.pairs.last().map(|&(_, pair)| pair)
    }
}

#[derive(Clone, Copy, Debug)]
struct Pending {
    id: CommandId,
    content: u64,
    at: Duration,
}

/// The record of one [`Pilot`](super::Pilot), from which a [`Report`](super::Report) is made.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub(super) seat: Option<SeatId>,
    pub(super) setup: Option<MatchSetup>,
    /// The save that its match went on from.
    pub(super) resumed: Option<Save>,
    pub(super) status: Status,
    /// A fault was aimed at it, so it may rightly be out.
    pub(super) touched: bool,
    pub(super) error: Option<String>,
    pub(super) meter: Meter,
    pub(super) tick_length: Duration,
    /// The longest gap between ticks that is no stall.
    allowed_gap: Duration,
    warm_up: Duration,
    pub(super) started: Option<Duration>,
    /// The first tick after the warm-up, and the last tick.
    pub(super) first: Option<Mark>,
    pub(super) last: Option<Mark>,
    pub(super) stalled: Duration,
    pub(super) turns: Turns,
    speed: Speed,
    pub(super) segment: HistorySegment,
    pub(super) earlier: Vec<HistorySegment>,
    /// It has restored a snapshot, and holds no seat since.
    pub(super) is_away: bool,
    /// It has at some time been the only player in its lobby during the match.
    pub(super) was_alone: bool,
    pub(super) was_host: bool,
    pub(super) was_isolated: bool,
    /// It has been told that it is out of the match.
    pub(super) was_put_out: bool,
    pub(super) was_dropped_as_desynced: bool,
    /// It has been told that its side has no quorum, and not since that it has.
    pub(super) is_playing_on: bool,
    /// Its lobby had a player at the end who was still on its way back.
    pub(super) had_newcomer_at_the_end: bool,
    /// The seats of the players who have dropped in, as its lobby has shown them.
    pub(super) latecomers: BTreeMap<PeerId, SeatId>,
    /// The players whom it has seen go.
    pub(super) departed: PeerSet,
    /// One of those had not simply gone silent or crashed.
    pub(super) has_seen_a_live_peer_go: bool,
    pub(super) has_handed_over: bool,
    /// The first tick on which a fault may have shown in its state, and from which its rules differ.
    pub(super) altered_on: Option<TickNumber>,
    pub(super) diverges_from: Option<TickNumber>,
    pub(super) awaits_save: bool,
    /// Each with the number of the segment in which it came.
    pub(super) saves: Vec<(usize, Save)>,
    /// For each of those that came while it was isolated, the steps that it had run. They may have been taken back since.
    pub(super) steps_of_saves: BTreeMap<usize, HistorySegment>,
    pub(super) spectates: bool,
    /// Our commands by id, but for those that the engine has said will never run.
    accepted: Vec<u64>,
    /// The same before the last rejoin, and before each that led to a side with no quorum. Such a side may
    /// give way, and the other then counts on from the commands that it knows.
    before_rejoin: Vec<u64>,
    first_unrun: usize,
    pub(super) has_played_on_since_rejoin: bool,
    on_other_sides: Vec<Vec<u64>>,
    /// When it was last told that it plays on without a quorum.
    pub(super) played_on_at: Option<Duration>,
    /// The game has been told of a wait, or has itself been frozen, since its last step.
    pub(super) wait_is_explained: bool,
    pub(super) is_told_to_wait: bool,
    pub(super) silent_waits: u32,
    pub(super) checksum: Option<Checksum>,
    pub(super) finished: Option<Finished>,
    pub(super) finished_elsewhere: Option<MatchEnd>,
    pending: VecDeque<Pending>,
    /// Our commands that have run, each with its tick and whether its latency was measured.
    ran: Vec<(TickNumber, Pending, bool)>,
    /// The ticks that were run anew, and those of which it was told that they would be.
    repeated: Vec<TickNumber>,
    pub(super) taken_back: Vec<RangeInclusive<TickNumber>>,
    /// Each time that it was told that a peer trails, with the last tick that it had run.
    pub(super) trailing: Vec<(PeerId, TickNumber)>,
    pub(super) issued: u64,
    pub(super) refused: u64,
    pub(super) unrun: u64,
    /// When it submitted the oldest of the commands for which the match ended too soon.
    pub(super) too_late_since: Option<Duration>,
    pub(super) lost: u64,
    pub(super) duplicated: u64,
    /// When each measured command was submitted, and how long it took to run.
    pub(super) latencies: Vec<(Duration, Duration)>,
    pub(super) routes: BTreeMap<SeatId, Route>,
    pub(super) events: Vec<PeerEvent>,
    pub(super) diagnoses: Vec<Diagnosis>,
}

impl Log {
    pub(super) fn new(meter: Meter) -> Self {
        Self { meter, ..Self::default() }
    }

    /// For a slot that was to drop in, and found no match left to join.
    pub(super) fn of_absentee(seat: SeatId) -> Self {
        let error = Some("there was no match to join by then".into());
        Self { seat: Some(seat), status: Status::Left, error, ..Self::default() }
    }

    pub(super) fn begin(
        &mut self,
        seat: Option<SeatId>,
        tick_rate: u32,
        frame: Duration,
        length: Duration,
    ) {
        self.seat = seat;
        self.tick_length = Duration::from_secs(1) / tick_rate;
        self.allowed_gap = self.tick_length.max(frame) * 11 / 10;
        // A very short match is measured whole, as nothing would be left of it.
        self.warm_up =
            if length > WARM_UP + Duration::from_secs(1) { WARM_UP } else { Duration::ZERO };
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = &HistorySegment> {
        self.earlier.iter().chain([&self.segment])
    }

    pub(super) fn tick(&self) -> TickNumber {
        let has_state = self.segment.source.is_some() || self.earlier.is_empty();
        if has_state {
            self.segment.last()
        } else {
            self.last.map_or(TickNumber(0), |mark| mark.tick)
        }
    }

    pub(super) fn own_id(&self) -> Option<PeerId> {
        self.setup.as_ref().map(MatchSetup::own_id)
    }

    /// The end that it was told of, whether or not it got there.
    pub(super) fn end(&self) -> Option<MatchEnd> {
        let own = self.finished.clone().map(
            |Finished { result, tick, checksum, confirmed_by, .. }| MatchEnd {
                result,
                tick,
                checksum,
                confirmed_by,
            },
        );
        own.or(self.finished_elsewhere.clone())
    }

    /// A fault is about to alter its state.
    pub(super) fn on_altered(&mut self) {
        // A snapshot may be taken of the altered state before the next tick.
        let tick = self.tick();
        self.altered_on = Some(self.altered_on.map_or(tick, |earlier| earlier.min(tick)));
    }

    pub(super) fn on_submit(&mut self, now: Duration, content: u64, accepted: Option<CommandId>) {
        match accepted {
            Some(id) => {
                self.issued += 1;
                self.accepted.push(content);
                self.pending.push_back(Pending { id, content, at: now });
            }
            None => self.refused += 1,
        }
    }

    pub(super) fn record(&mut self, now: Duration, tick: TickNumber, kind: EventKind) {
        let at_s = self.started.map_or(0.0, |started| (now - started).as_millis() as f64 / 1000.0);
        self.events.push(PeerEvent { kind, tick, at_s });
    }

    /// All that differs on one tick is one event, at the time of the first alarm.
    pub(super) fn on_desync(&mut self, now: Duration, tick: TickNumber, slots: Vec<SeatId>) {
        if !self.events.iter().any(|event| event.is_desync() && event.tick == tick) {
            self.record(now, tick, EventKind::Desync { slots, paths: Vec::new(), diagnosis: None });
        }
    }

    pub(super) fn on_diagnosis(&mut self, now: Duration, new: Diagnosis, suspects: Vec<SeatId>) {
        self.on_desync(now, new.tick, Vec::new());
        for event in self.events.iter_mut().filter(|event| event.tick == new.tick) {
            if let EventKind::Desync { slots, paths, diagnosis } = &mut event.kind {
                slots.retain(|slot| diagnosis.is_some() && !suspects.contains(slot));
                slots.extend(&suspects);
                slots.sort();
                let found = new.differences.iter().map(|difference| difference.path.clone());
                paths.extend(found.filter(|path| !paths.contains(path)).collect::<Vec<_>>());
                *diagnosis = Some(
                    diagnosis.take().map_or(new.to_string(), |first| format!("{first}; {new}")),
                );
            }
        }
        self.diagnoses.push(new);
    }

    /// Returns whether the tick is new, and not one that is run again after a repair.
    pub(super) fn on_step<C: Serialize>(&mut self, now: Duration, tick: &Tick<C>) -> bool {
        if self.segment.has_run(tick.number()) {
            self.wait_is_explained = true;
            if tick.mode() == TickMode::CatchingUp && self.segment.is_same(tick) {
                return false;
            }
            self.take_back(tick.number());
        }
        let warm_at = *self.started.get_or_insert(now) + self.warm_up;
        let mark = Mark { at: now, tick: tick.number(), bytes_sent: self.meter.bytes() };
        match self.first.and(self.last) {
            Some(last) => self.stalled += (now - last.at).saturating_sub(self.allowed_gap),
            // A peer that is catching up runs faster than the match does.
            None if self.is_away && !self.spectates || tick.mode() != TickMode::Live => {}
            None => self.first = (now >= warm_at).then_some(mark),
        }
        let gap = self.last.map_or(Duration::ZERO, |last| now - last.at);
        self.silent_waits += u32::from(
            !std::mem::take(&mut self.wait_is_explained)
                && !self.is_told_to_wait
                && gap > self.allowed_gap * 100 / self.speed.as_percent().min(100) + LONG_WAIT,
        );
        self.last = Some(mark);
        self.turns.on_tick(now, tick.turn());

        self.segment.on_step(tick);
        let own_seat = self.seat.filter(|_| !self.is_away);
        let is_ejection = |change: &Change| matches!(*change, Change::Dropped { seat, reason: DropReason::Ejected } if Some(seat) == own_seat);
        if tick.changes().iter().any(is_ejection) {
            self.unrun += self.pending.len() as u64;
            self.accepted.truncate(self.accepted.len() - self.pending.drain(..).count());
        }
        for (_, command) in tick.commands().filter(|&(seat, _)| Some(seat) == own_seat) {
            self.on_own_command(now, tick.number(), content_of(command), warm_at);
        }
        true
    }

    /// The game is running this tick anew. That is a fault unless an event says that it was taken back.
    fn take_back(&mut self, tick: TickNumber) {
        self.repeated.push(tick);
        self.segment.take_back(tick);
        while let Some((_, pending, was_measured)) = self.ran.pop_if(|(on, ..)| *on >= tick) {
            self.pending.push_front(pending);
            self.latencies.truncate(self.latencies.len() - usize::from(was_measured));
        }
    }

    /// Only a peer that has trailed may run a tick anew, and it must be told.
    pub(super) fn unannounced_repeats(&self) -> u64 {
        let has_trailed = self.trailing.iter().any(|&(peer, _)| Some(peer) == self.own_id());
        let is_announced =
            |tick| has_trailed && self.taken_back.iter().any(|ticks| ticks.contains(tick));
        self.repeated.iter().filter(|tick| !is_announced(tick)).count() as u64
    }

    /// Whether a history of this peer's may differ from the others' from `tick` on because it had run past a
    /// straggler's cut, and was gone before it could go back. It was not asked about that cut if it trailed itself,
    /// or was dropped. It cannot have run more than the longest delay past the cut.
    pub(super) fn may_be_void_from(
        &self,
        tick: TickNumber,
        history: &History,
        logs: &[Log],
    ) -> bool {
        let mut told = logs.iter().flat_map(|log| &log.trailing);
        let longest_delay =
            self.turns.pairs.iter().map(|&(_, ticks)| ticks).max().unwrap_or(u32::MAX);
        let was_dropped =
            self.own_id().is_some_and(|id| logs.iter().any(|log| log.departed.contains(id)));
        // A referee's own cut shows in no tick, and its stream has the commands of those whose proxy it is.
        let is_referee =
            self.setup.as_ref().is_some_and(|it| it.lobby().referee() == Some(it.own_id()));
        let was_unasked = |&(peer, after): &(PeerId, TickNumber)| {
            after < tick
                && (Some(peer) == self.own_id()
                    || was_dropped && (is_referee || tick <= after + longest_delay))
        };
        told.any(was_unasked) && history.last() <= tick + longest_delay
    }

    /// The game's state is replaced, and it is not ours to say what became of our commands.
    pub(super) fn on_restore(&mut self, source: Option<(PeerId, Duration)>) {
        self.earlier.push(std::mem::take(&mut self.segment));
        self.segment.source = source;
        (self.is_away, self.wait_is_explained) = (true, true);
        self.pending.clear();
        self.ran.clear();
    }

    pub(super) fn on_rejoined(&mut self, first_unrun: CommandId) {
        let before = std::mem::replace(&mut self.before_rejoin, self.accepted.clone());
        if std::mem::replace(&mut self.has_played_on_since_rejoin, self.is_playing_on) {
            self.on_other_sides.push(before);
        }
        self.first_unrun = first_unrun.0 as usize;
        self.unrun += (self.accepted.len() as u64).saturating_sub(first_unrun.0);
        self.accepted.resize(first_unrun.0.min(self.issued) as usize, 0);
        self.is_away = false;
    }

    pub(super) fn on_pace(&mut self, pace: Pace) {
        self.wait_is_explained = true;
        self.speed = pace.speed;
    }

    /// How many of our commands are missing from, or too many in, a whole history of the match.
    pub(super) fn miscount_in(&self, whole: &History) -> (u64, u64) {
        let run = self.seat.map(|seat| whole.commands_of(seat)).unwrap_or_default();
        let (earlier, since) = self.accepted.split_at(self.first_unrun.min(self.accepted.len()));
        let others = self.on_other_sides.iter().filter_map(|other| other.get(..earlier.len()));
        let same_as = |earlier: &[u64]| {
            run.iter().zip(earlier.iter().chain(since)).take_while(|(a, b)| a == b).count()
        };
        let same = others.map(same_as).fold(same_as(earlier), Ord::max);
        ((self.accepted.len() - same) as u64, (run.len() - same) as u64)
    }

    /// A command that overtakes others counts them as lost, since order is promised too.
    fn on_own_command(&mut self, now: Duration, tick: TickNumber, content: u64, warm_at: Duration) {
        let Some(skipped) = self.pending.iter().position(|pending| pending.content == content)
        else {
            self.duplicated += 1;
            return;
        };
        self.lost += skipped as u64;
        if let Some(pending) = self.pending.drain(..=skipped).next_back() {
            self.latencies
                .extend((pending.at >= warm_at).then_some((pending.at, now - pending.at)));
            self.ran.push((tick, pending, pending.at >= warm_at));
        }
    }

    /// `unrun` are the commands that the engine has said will not run.
    pub(super) fn on_finish(&mut self, unrun: &std::ops::Range<CommandId>) {
        let reported = self.pending.iter().filter(|pending| unrun.contains(&pending.id)).count();
        self.too_late_since = self.pending.front().map(|pending| pending.at);
        self.unrun += reported as u64;
        self.accepted.truncate(self.accepted.len() - reported);
        self.lost += (self.pending.drain(..).count() - reported) as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::millis;

    /// Submits 0 to 3, and runs the given commands on ticks that are the given gaps apart.
    fn log_of(steps: &[(u64, &[u8])]) -> Log {
        let (mut log, mut now) = (Log::default(), Duration::ZERO);
        log.begin(Some(SeatId(0)), 10, Duration::ZERO, Duration::ZERO);
        (0..4u8).for_each(|n| log.on_submit(now, content_of(&n), Some(CommandId(n.into()))));
        for (number, (gap, commands)) in (1..).zip(steps) {
            now += millis(*gap);
            log.on_step(
                now,
                &Tick::new(TickNumber(number), commands.iter().map(|&n| (SeatId(0), n))),
            );
        }
        log.on_finish(&(CommandId(3)..CommandId(4)));
        log
    }

    #[test]
    fn a_clean_run_shows_no_fault_and_its_true_timing() {
        let log = log_of(&[(0, &[]), (100, &[0, 1]), (150, &[2])]);
        assert_eq!((log.lost, log.duplicated, log.stalled), (0, 0, millis(40)));
        assert_eq!(log.latencies, [100, 100, 250].map(|took| (Duration::ZERO, millis(took))));
    }

    #[test]
    fn lost_doubled_and_reordered_commands_are_all_caught() {
        let faults = |commands| {
            let log = log_of(&[(0, commands)]);
            (log.lost, log.duplicated)
        };
        assert_eq!(faults(&[0, 1]), (1, 0));
        assert_eq!(faults(&[0, 1, 1, 2]), (0, 1));
        assert_eq!(faults(&[1, 0, 2]), (1, 1));
    }
}
