//! What we know of another player from its input packets: how it is doing, and where its clock stands.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::packet::Header;
use super::schedule::Cadence;
use super::staleness::{Sample, StalenessMeter};
use crate::ids::{ClockTick, PeerId};
use crate::time::{Moment, from_micros, micros, millis};

/// For so long a peer may go quiet, or run no tick, before that is the reason given for a wait.
const NOTICEABLE: Duration = millis(150);
/// The lead is a running mean over about so many input packets.
const LEAD_MEMORY: i64 = 16;
const LARGEST_LEAD_MICROS: i64 = 2_000_000;
const PEAK_MEMORY: Duration = millis(2000);

/// A player for whom the match is waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Awaited {
    /// The player.
    pub peer: PeerId,
    /// Why it is late.
    pub reason: WaitReason,
    /// If it is silent, how long until the match goes on without waiting for it. It then
    /// [trails](crate::Event::Trailing), or is dropped.
    pub dropped_in: Option<Duration>,
}

/// Why a player's commands are late.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitReason {
    /// Nothing arrives from it.
    Silent,
    /// Its datagrams arrive, but late. Adaptive turns will grow to cover this, or it will trail.
    Lag,
    /// Its lag is more than the longest turns allowed can cover.
    LagPastCeiling,
    /// Its network is fine, and its game is not running ticks.
    Busy,
    /// Its machine takes too long over each tick. The match slows down, as far as the game allows.
    Slow,
    /// It is waiting for somebody else.
    Waiting,
}

/// Where our own clock stands.
#[derive(Clone, Copy)]
pub struct OwnPhase {
    pub due: ClockTick,
    pub fell_due_at: Moment,
    pub tick_length: Duration,
}

/// What one input packet has shown.
pub struct Samples {
    pub of_all: Option<Sample>,
    pub without_copies: Option<Sample>,
}

#[derive(Default)]
pub struct PeerTiming {
    meter: StalenessMeter,
    without_copies: StalenessMeter,
    heard_at: Option<Moment>,
    has_run: ClockTick,
    staleness: Duration,
    mean_staleness: i64,
    /// The microseconds between two of its input packets as they arrive, as a running mean.
    mean_gap: i64,
    /// Microseconds by which our ticks fall due before its own.
    lead: i64,
    /// The worst staleness in about the last [`PEAK_MEMORY`], and when that was.
    peak: (Duration, Moment),
    /// The last tick for which it has said that it holds all input.
    pub holds: ClockTick,
    pub trails: bool,
}

impl PeerTiming {
    /// Takes an input packet.
    ///
    /// `own` is `None` while we are stalled, when our clock is about to move anyway.
    pub fn on_packet(
        &mut self,
        now: Moment,
        header: &Header,
        sent_at: Moment,
        own: Option<OwnPhase>,
        interval: Duration,
    ) -> Samples {
        if let Some(last) = self.heard_at.replace(now) {
            self.mean_gap += (micros(now - last) - self.mean_gap) / 32;
        }
        if let Some(own) = own.filter(|_| header.on_tick) {
            let ticks_apart = i64::from(header.due.0) - i64::from(own.due.0);
            let ours = own.fell_due_at.shifted(ticks_apart * micros(own.tick_length));
            let lead = sent_at.micros_after(ours).clamp(-LARGEST_LEAD_MICROS, LARGEST_LEAD_MICROS);
            self.lead += (lead - self.lead) / LEAD_MEMORY;
        }
        let measure = |meter: &mut StalenessMeter| {
            meter.on_packet(now, header, sent_at, interval).filter(|_| !self.trails)
        };
        let samples = Samples {
            of_all: measure(&mut self.meter),
            without_copies: (!header.copies.is_copy)
                .then(|| measure(&mut self.without_copies))
                .flatten(),
        };
        if let Some(Sample { staleness, .. }) = samples.of_all {
            self.staleness = staleness;
            if staleness >= self.recent_peak(now) {
                self.peak = (staleness, now);
            }

            self.mean_staleness += (micros(staleness) - self.mean_staleness) / 32;
        }
        samples
    }

    pub fn mean_gap(&self) -> Duration {
        from_micros(self.mean_gap)
    }

    pub fn recent_peak(&self, now: Moment) -> Duration {
        if now - self.peak.1 <= PEAK_MEMORY { self.peak.0 } else { self.staleness }
    }

    /// The tick that is due there by now, if it has not been held up since its last word.
    pub fn due_by(&self, now: Moment, rate: Cadence) -> Option<ClockTick> {
        self.meter.last.map(|last| last.due + rate.ticks_nearest(now - last.current_as_of))
    }

    pub fn set_trailing(&mut self, trails: bool) {
        if std::mem::replace(&mut self.trails, trails) != trails {
            (self.lead, self.mean_staleness, self.staleness, self.peak) = Default::default();
        }
    }

    /// Notes how far it has got. What it has run in a later view than ours may not be what we are running.
    pub fn on_progress(&mut self, header: &Header, own_view: u32) {
        if header.view <= own_view {
            self.has_run = self.has_run.max(header.due - 1);
        }
    }

    /// The last tick that it is known to have run.
    pub fn has_run(&self) -> ClockTick {
        self.has_run
    }

    /// When `tick` fell due there, going by its last word.
    pub fn time_of(&self, tick: ClockTick, rate: Cadence) -> Option<Moment> {
        self.meter
            .last
            .filter(|last| last.due >= tick)
            .map(|last| last.current_as_of - rate.duration_of(last.due.0 - tick.0))
    }

    /// Whether its packets still come, and have for so long shown neither a new tick nor a wait for one.
    pub fn has_hung_for(&self, span: Duration, now: Moment) -> bool {
        let hung_until = self.heard_at.filter(|&at| now - at < span);
        self.meter.last.zip(hung_until).is_some_and(|(last, until)| until - last.arrived >= span)
    }

    pub fn was_heard(&self) -> bool {
        self.heard_at.is_some()
    }

    /// In microseconds.
    pub fn mean_staleness(&self) -> i64 {
        self.mean_staleness
    }

    pub fn lead(&self) -> i64 {
        self.lead
    }

    /// Our own clock was moved later by so many microseconds.
    pub fn on_own_shift(&mut self, micros: i64) {
        self.lead = (self.lead - micros).max(-LARGEST_LEAD_MICROS);
    }

    pub fn wait_reason(
        &self,
        now: Moment,
        interval: Duration,
        delays: &RangeInclusive<Duration>,
    ) -> WaitReason {
        let is_old = |at: Moment| now - at > NOTICEABLE + interval * 2;
        match self.meter.last {
            _ if self.heard_at.is_none_or(is_old) => WaitReason::Silent,
            Some(last) if is_old(last.arrived) => WaitReason::Busy,
            Some(last) if last.behind => WaitReason::Slow,
            _ if self.staleness > *delays.end() => WaitReason::LagPastCeiling,
            Some(last)
                if last.stalled && now - last.current_as_of < NOTICEABLE.max(*delays.start()) =>
            {
                WaitReason::Waiting
            }
            _ => WaitReason::Lag,
        }
    }
}
