//! What we know of another player from its input packets: how it is doing, and where its clock stands.

use std::time::Duration;

use super::packet::Header;
use super::schedule::Cadence;
use crate::ids::{ClockTick, PeerId};
use crate::time::{Moment, micros, millis};

/// No delay that players would bear could cover a longer gap, so it does not count as lag.
const OUTAGE: Duration = millis(1000);
/// For so long a peer may go quiet, or run no tick, before that is the reason given for a wait.
const NOTICEABLE: Duration = millis(150);
/// The lead is a running mean over about so many input packets.
const LEAD_MEMORY: i64 = 16;
const LARGEST_LEAD_MICROS: i64 = 2_000_000;

/// A player for whom the match is waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Awaited {
    /// The player.
    pub peer: PeerId,
    /// Why it is late.
    pub reason: WaitReason,
    /// If it is silent, how long until the match goes on without it.
    pub dropped_in: Option<Duration>,
}

/// Why a player's commands are late.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitReason {
    /// Nothing arrives from it.
    Silent,
    /// Its datagrams arrive, but late. Adaptive turns will grow to cover this.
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

#[derive(Clone, Copy)]
struct LastPacket {
    due: ClockTick,
    stalled: bool,
    behind: bool,
    /// When it was last seen to run a tick or to wait for one, by our clock.
    current_as_of: Moment,
    arrived: Moment,
}

#[derive(Default)]
pub struct PeerTiming {
    last: Option<LastPacket>,
    heard_at: Option<Moment>,
    /// The worst staleness of late, and when it ended. All that was sent before then may share its cause.
    spike: (Duration, Moment),
    staleness: Duration,
    mean_staleness: i64,
    /// Microseconds by which our ticks fall due before its own.
    lead: i64,
}

impl PeerTiming {
    /// Takes an input packet, and returns how stale our word from this peer had become, if that counts.
    ///
    /// `own` is `None` while we are stalled, when our clock is about to move anyway.
    pub fn on_packet(
        &mut self,
        now: Moment,
        header: &Header,
        sent_at: Moment,
        own: Option<OwnPhase>,
        interval: Duration,
    ) -> Option<Duration> {
        self.heard_at = Some(now);
        if let Some(own) = own.filter(|_| header.on_tick) {
            let ticks_apart = i64::from(header.due.0) - i64::from(own.due.0);
            let ours = own.fell_due_at.shifted(ticks_apart * micros(own.tick_length));
            let lead = sent_at.micros_after(ours).clamp(-LARGEST_LEAD_MICROS, LARGEST_LEAD_MICROS);
            self.lead += (lead - self.lead) / LEAD_MEMORY;
        }
        // A stalled peer repeats itself through no fault of its own. A busy one is really late.
        let is_newer = |old: LastPacket| {
            header.due > old.due
                || header.stalled && header.due == old.due && sent_at > old.current_as_of
        };
        if !self.last.is_none_or(is_newer) {
            return None;
        }
        let last = LastPacket {
            due: header.due,
            stalled: header.stalled,
            behind: header.behind,
            current_as_of: sent_at,
            arrived: now,
        };
        // No delay would help a machine that is too slow, or a newcomer that is not playing yet.
        let old = self.last.replace(last).filter(|old| !header.behind && old.due > ClockTick(0))?;
        let (staleness, (peak, peaked_at)) = (now - old.current_as_of, self.spike);
        if now - old.arrived >= OUTAGE + interval + interval {
            self.spike = (Duration::MAX, now);
            return None;
        }
        if old.current_as_of >= peaked_at || staleness > peak {
            self.spike = (staleness, now);
        } else if staleness < peak - peak / 8 {
            // What was held up is arriving all at once, and the game has stalled for it only once.
            return None;
        }
        self.staleness = staleness;
        self.mean_staleness += (micros(staleness) - self.mean_staleness) / 32;
        Some(self.staleness)
    }

    /// The last tick that it is known to have run.
    pub fn has_run(&self) -> ClockTick {
        self.last.map_or(ClockTick(0), |last| last.due - 1)
    }

    /// When `tick` fell due there, going by its last word.
    pub fn time_of(&self, tick: ClockTick, rate: Cadence) -> Option<Moment> {
        self.last
            .filter(|last| last.due >= tick)
            .map(|last| last.current_as_of - rate.duration_of(last.due.0 - tick.0))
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
        longest_delay: Duration,
    ) -> WaitReason {
        let is_old = |at: Moment| now - at > NOTICEABLE + interval * 2;
        match self.last {
            _ if self.heard_at.is_none_or(is_old) => WaitReason::Silent,
            Some(last) if is_old(last.arrived) => WaitReason::Busy,
            Some(last) if last.behind => WaitReason::Slow,
            _ if self.staleness > longest_delay => WaitReason::LagPastCeiling,
            Some(last) if last.stalled && now - last.current_as_of < NOTICEABLE => {
                WaitReason::Waiting
            }
            _ => WaitReason::Lag,
        }
    }
}
