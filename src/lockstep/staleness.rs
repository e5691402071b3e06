//! Measures **staleness**: how old our newest word from a player is, just before newer word comes.

use std::time::Duration;

use super::packet::Header;
use crate::ids::ClockTick;
use crate::time::{Moment, millis};

/// No delay that players would bear could cover a longer gap, so it does not count as lag.
const OUTAGE: Duration = millis(1000);

#[derive(Clone, Copy)]
pub struct LastPacket {
    pub due: ClockTick,
    pub stalled: bool,
    pub behind: bool,
    has_stream: bool,
    /// When it was last seen to run a tick or to wait for one, by our clock.
    pub current_as_of: Moment,
    pub arrived: Moment,
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub staleness: Duration,
    /// How long after the packet before it this one was sent.
    pub gap: Duration,
    /// For how many ticks between the two no packet has come.
    pub missed: u32,
}

#[derive(Default)]
pub struct StalenessMeter {
    pub last: Option<LastPacket>,
    /// The worst staleness of late, and when it ended. All that was sent before then may share its cause.
    spike: (Duration, Moment),
}

impl StalenessMeter {
    /// Takes one of the input packets that come every `interval`. Not each gives a sample that counts.
    pub fn on_packet(
        &mut self,
        now: Moment,
        header: &Header,
        sent_at: Moment,
        interval: Duration,
    ) -> Option<Sample> {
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
            has_stream: header.frontier.is_some(),
            current_as_of: sent_at,
            arrived: now,
        };
        // No delay would help a machine that is too slow, or a player who has no stream.
        let old = self.last.replace(last).filter(|old| !header.behind && old.has_stream)?;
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
        Some(Sample {
            staleness,
            gap: sent_at - old.current_as_of,
            missed: (header.due.0 - old.due.0).saturating_sub(1),
        })
    }
}
