//! The sending rate of the bulk channel.
//!
//! Commands share the line with bulk data, and a full queue would delay them long before it
//! dropped anything. So, like LEDBAT (RFC 6817), this backs off when the round trip grows.
//! Wireless links lose packets with no congestion at all, so only heavy loss counts.

use std::time::Duration;

use super::channel::Sent;
use super::timing::Timing;
use crate::time::{Moment, RateLimit, millis};

/// Bytes a second: about what the input packets of a link take, so any line in use has room for it.
const FIRST_RATE: u64 = 4000;
const RATES: std::ops::RangeInclusive<u64> = 500..=8_000_000;
/// While a player is held up by the data. Less than this would not keep up with a match's ticks.
const LEAST_URGENT_RATE: u64 = 2000;
const TOLERATED_QUEUE: Duration = millis(4);
const SHORTEST_ROUND: Duration = millis(30);
/// After so long with nothing to send, what was learned about the line is stale.
const STALE_AFTER: Duration = millis(5000);
const LONGEST_YIELD: Duration = millis(1000);
const LONGEST_URGENT_YIELD: Duration = millis(100);
/// Timers are a millisecond or two late, and a fast line should not pay for that.
const BURST: Duration = millis(2);

/// A session with no background thread may be polled only once a frame. It then sends in one go
/// what the frame had room for, if the frame was no longer than this.
const LONGEST_FRAME: Duration = millis(35);

/// What happened since the rate last changed.
#[derive(Default)]
struct Round {
    since: Moment,
    /// It began with a cut, whose effect takes a round trip to show.
    is_recovery: bool,
    bytes: u64,
    fragments: u32,
    resends: u32,
    answers: u32,
    queued_answers_in_a_row: u32,
}

pub struct Pacer {
    limit: RateLimit,
    /// No sign of the line's capacity has been seen yet.
    exploring: bool,
    round: Round,
    last_sent: Option<Moment>,
    /// More was ready to go after the last fragment.
    pub is_backlogged: bool,
    /// A player is held up by what was sent last.
    pub is_urgent: bool,
}

impl Pacer {
    pub fn new() -> Self {
        Self {
            limit: RateLimit::new(FIRST_RATE, BURST),
            exploring: true,
            round: Round::default(),
            last_sent: None,
            is_backlogged: false,
            is_urgent: false,
        }
    }

    /// Waits for room under the upload limit too, but not for ever.
    pub fn allowed_at(&self, line_free_at: Moment) -> Moment {
        let longest = if self.is_urgent { LONGEST_URGENT_YIELD } else { LONGEST_YIELD };
        let starved_at = self.last_sent.map_or(Moment::LONG_AGO, |last| last + longest);
        self.limit.allowed_at().max(line_free_at.min(starved_at))
    }

    /// A fragment holds up whatever is sent right after it, so a slow line gets short ones.
    pub fn fragment_size(&self) -> usize {
        (self.limit.rate() as usize / 25).max(128)
    }

    pub fn on_sent(&mut self, now: Moment, kind: Sent, bytes: usize, timing: &Timing) {
        if self.last_sent.is_none_or(|last| now - last > STALE_AFTER) {
            self.exploring = true;
            self.start_round(now, self.limit.rate().min(FIRST_RATE));
        }
        self.last_sent = Some(now);
        self.limit.spend(if self.is_backlogged { now - LONGEST_FRAME } else { now }, bytes);
        self.round.bytes += bytes as u64;
        self.round.fragments += 1;
        self.round.resends += u32::from(kind == Sent::Again);
        self.adjust(now, timing);
    }

    pub fn on_round_trip(&mut self, round_trip: Duration, timing: &Timing) {
        let queued = round_trip > timing.floor() + timing.usual_jitter() * 4 + TOLERATED_QUEUE;
        let round = &mut self.round;
        round.answers = round.answers.saturating_add(1);
        round.queued_answers_in_a_row =
            if queued { round.queued_answers_in_a_row.saturating_add(1) } else { 0 };
    }

    fn adjust(&mut self, now: Moment, timing: &Timing) {
        let (round, rate) = (&self.round, self.limit.rate());
        let elapsed = now - round.since;
        let is_over = elapsed >= timing.round_trip().max(SHORTEST_ROUND);
        let heavy_loss = is_over && round.resends >= 4 && round.resends * 3 > round.fragments;
        let queueing = round.queued_answers_in_a_row >= 3 && (is_over || !round.is_recovery);
        if heavy_loss || queueing {
            // The news is a round old, and an explorer has gone on growing meanwhile.
            let cut = if std::mem::take(&mut self.exploring) { rate * 2 / 5 } else { rate * 2 / 3 };
            self.start_round(now, cut);
            self.round.is_recovery = true;
        } else if is_over && round.answers > 0 && round.queued_answers_in_a_row == 0 {
            // A rate that was not used has not been proved.
            let used = round.bytes * 2000 >= rate * elapsed.as_millis() as u64;
            let growth = if self.exploring { rate * 2 / 5 } else { rate / 12 };
            self.start_round(now, if used { rate + growth } else { rate });
        }
    }

    fn start_round(&mut self, now: Moment, rate: u64) {
        let least = if self.is_urgent { LEAST_URGENT_RATE } else { *RATES.start() };
        self.limit.set_rate(rate.clamp(least, *RATES.end()));
        self.round = Round { since: now, ..Round::default() };
    }
}
