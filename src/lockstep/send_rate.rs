//! How often input packets go out, and how much they may carry.
//!
//! With room on the line, an input packet goes to every player on every tick. On a thin line they go to one
//! player after another, each as soon as the line is free. A round of them then takes longer when
//! they carry commands, and the commands are admitted only so fast that a round fits into the delay.

use std::time::Duration;

use super::copies::SHORTEST_TICK;
use super::schedule::Cadence;
use crate::net::Uplink;
use crate::time::{Moment, millis};

/// An empty input packet on the wire, with a little for what rides along.
const PACKET_WIRE_BYTES: u64 = 58;
/// Bytes a second that input packets may take on any line. Up to 18 players send on every tick at 60 ticks a
/// second, and up to 32 on every second tick.
const PACKET_BUDGET: u64 = 60_000;
/// The same for the referee of a star, which is on a server's line. It sends to up to 71 players on every tick.
const HUB_PACKET_BUDGET: u64 = 250_000;
/// While bulk data waits, empty input packets take at most this many percent of a limit.
const SHARE_PERCENT: u64 = 55;

/// Commands that the line needs this long for are worth a longer delay, with which less of it goes
/// on headers. A round is then so many times as long as an empty one, within a bound.
const LONG_BACKLOG: Duration = millis(2000);
const STRETCH: u32 = 6;
const LONGEST_STRETCH: Duration = millis(700);
/// How far ahead of the limit we may be before new commands have to wait.
const TOLERATED_EXCESS: Duration = millis(60);

const SPARSE_GAP: Duration = millis(40);
const LONGEST_SPARSE_INTERVAL: Duration = millis(450);

#[derive(Clone, Copy)]
pub struct SendRate {
    /// The least time between two input packets to one player.
    pub interval: Duration,
    /// The most, however full the line.
    pub longest: Duration,
    /// Ticks are long, and there is room to send each packet twice.
    pub offers_copies: bool,
    /// Set if the line sets the pace.
    thin: Option<Thin>,
}

#[derive(Clone, Copy)]
struct Thin {
    /// Bytes a second for each player.
    share: u64,
    /// How long before the line is free the next input packet has to go, as there is no later chance.
    lead: Duration,
    carries: usize,
}

impl SendRate {
    pub fn new(
        rate: Cadence,
        (recipients, is_hub): (usize, bool),
        limit: Option<u64>,
        has_bulk: bool,
        delay: Duration,
    ) -> Self {
        let recipients = recipients.max(1) as u64;
        let on_every_tick = recipients * PACKET_WIRE_BYTES * u64::from(rate.ticks_in_period())
            / Cadence::PERIOD.as_secs();
        let most = if is_hub { HUB_PACKET_BUDGET } else { PACKET_BUDGET };
        let within = |budget: u64| {
            rate.duration_of(on_every_tick.div_ceil(budget.clamp(1, most)).max(1) as u32)
        };
        let budget = limit.map_or(most, |limit| limit * SHARE_PERCENT / 100);
        let (free, shared) = (within(most), within(budget));
        let Some(limit) = limit.filter(|_| shared > free) else {
            let offers_copies =
                rate.tick() >= SHORTEST_TICK && 2 * on_every_tick <= budget.min(most);
            return Self { interval: free, longest: free, offers_copies, thin: None };
        };
        let (share, longest) = ((limit / recipients).max(1), shared.max(delay));
        let carries =
            (share * longest.as_millis() as u64 / 1000).saturating_sub(PACKET_WIRE_BYTES) as usize;
        let thin = Thin { share, lead: rate.tick().saturating_sub(millis(20)), carries };
        Self {
            interval: if has_bulk { shared } else { free },
            longest,
            offers_copies: false,
            thin: Some(thin),
        }
    }

    /// For a peer that has no stream. All its packets together take about as much as one player's would.
    pub fn sparse(rate: Cadence, recipients: usize) -> Self {
        let interval =
            (SPARSE_GAP * recipients as u32).min(LONGEST_SPARSE_INTERVAL).max(rate.tick());
        Self { interval, longest: interval, offers_copies: false, thin: None }
    }

    /// The time between two input packets to one player when there is nothing to say.
    pub fn usual(self) -> Duration {
        self.thin.map_or(self.interval, |thin| {
            self.interval.max(thin.time_for(PACKET_WIRE_BYTES as usize))
        })
    }

    /// When the next input packet may go to a player whose last went at `last`.
    pub fn next_after(self, last: Moment, uplink: Option<Uplink>) -> Moment {
        let paced = self.thin.zip(uplink).map(|(thin, uplink)| uplink.free_at - thin.lead);
        paced.unwrap_or(last).clamp(last + self.interval, last + self.longest)
    }

    /// The bytes of entries that the average input packet may carry, if the line sets the pace.
    pub fn carries(self) -> Option<usize> {
        self.thin.map(|thin| thin.carries)
    }

    /// Whether more has been sent of late than the limit allows, and not by input packets that wait their turn.
    pub fn is_congested(self, now: Moment, uplink: Option<Uplink>) -> bool {
        let tolerated = TOLERATED_EXCESS + self.thin.map_or(Duration::ZERO, |_| self.longest);
        uplink.is_some_and(|uplink| uplink.free_at > now + tolerated)
    }

    /// The delay that it would take to work off so many bytes of commands quickly.
    pub fn need_for(self, backlog: usize) -> Option<Duration> {
        let thin = self.thin.filter(|thin| thin.time_for(backlog) > LONG_BACKLOG)?;
        Some((thin.time_for(PACKET_WIRE_BYTES as usize) * STRETCH).min(LONGEST_STRETCH))
    }
}

impl Thin {
    fn time_for(self, bytes: usize) -> Duration {
        Duration::from_micros(bytes as u64 * 1_000_000 / self.share)
    }
}
