//! The figures of a match, from the logs of its players.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::history::History;
use super::log::{Log, Mark};
use crate::game::Checksum;
use crate::ids::{SeatId, TickNumber};
use crate::lockstep::TrailReason;
use crate::net::Route;
use crate::verify::{Diagnosis, MatchResult};

/// How a match went. It serialises to the JSON of the command line.
///
/// Timing and upload figures leave out the first five seconds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// All who remain ran the same steps, and reached the last tick with the same state, and
    /// nobody is out whom no fault touched. If the report does not cover every player, their
    /// [result](PeerReport::result) must be agreed too.
    pub agreed: bool,
    /// The same, whether or not that result is confirmed.
    #[serde(skip)]
    ends_alike: bool,
    /// What became of the commands.
    pub commands: Commands,
    /// From `submit` to the `step` that ran the command on the same peer.
    pub latency_ms: Latency,
    /// The share of time by which gaps between ticks passed 1.1 ticks, or frames if those are
    /// longer. It is the mean over the players.
    pub stall: f64,
    /// Game time over wall time.
    pub speed: f64,
    /// What the busiest peer sent, with IP and UDP headers.
    pub upload_bytes_per_s: u64,
    /// The largest UDP payload of the whole session.
    pub largest_datagram: usize,
    /// The mean length of two neighbouring turns.
    pub turn_ms: TurnLengths,
    /// The delay of two turns, each time that it moved: seconds from the first tick, and milliseconds.
    pub delay_ms: Vec<(f64, f64)>,
    /// Each measured command: when it was submitted, and its latency, in the same units.
    #[serde(skip)]
    pub latencies_ms: Vec<(f64, f64)>,
    /// Each player, by slot.
    pub peers: Vec<PeerReport>,
    /// Why the match failed, if a peer was told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Counts of commands, over all players.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Commands {
    /// Accepted by `submit`.
    pub issued: u64,
    /// Refused by `submit`.
    pub refused: u64,
    /// Accepted, and reported back because the match ended or the player was dropped first.
    pub unrun: u64,
    /// Accepted, never run, and not reported as such.
    pub lost: u64,
    /// Run more than once.
    pub duplicated: u64,
}

/// Command latency in milliseconds. Both are 0 if no command was measured.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Latency {
    /// The mean.
    pub mean: f64,
    /// The 99th percentile.
    pub p99: f64,
}

/// Turn lengths in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TurnLengths {
    /// The shortest.
    pub min: f64,
    /// The longest.
    pub max: f64,
    /// At the end.
    pub last: f64,
    /// How often the length moved.
    pub changes: usize,
}

/// How the match went for one player.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PeerReport {
    /// Its seat, if it got one.
    pub slot: Option<SeatId>,
    /// Where it stood at the end.
    pub status: Status,
    /// What [`Finished`](crate::Finished) told it, if it got one.
    pub result: Option<MatchResult>,
    /// The last tick that it ran.
    pub tick: TickNumber,
    /// The checksum of its last state.
    #[serde(serialize_with = "as_hex")]
    pub checksum: Option<Checksum>,
    /// The latency of its own commands.
    pub latency_ms: Latency,
    /// Each of them that was measured, as in the [`Report`].
    #[serde(skip)]
    pub latencies_ms: Vec<(f64, f64)>,
    /// As in the [`Report`], for this peer alone.
    pub stall: f64,
    /// As in the [`Report`], for this peer alone.
    pub speed: f64,
    /// What it sent, with IP and UDP headers.
    pub upload_bytes_per_s: u64,
    /// How it reached each other slot in the last second of play.
    #[serde(serialize_with = "as_route_names")]
    pub routes: BTreeMap<SeatId, Route>,
    /// What it was told.
    pub events: Vec<PeerEvent>,
    /// What it was told about each desync.
    #[serde(skip)]
    pub diagnoses: Vec<Diagnosis>,
}

/// Where a player stood at the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It was still in the session.
    #[default]
    Playing,
    /// It was still watching.
    Spectating,
    /// It was cut off from the majority.
    Isolated,
    /// Its session had ended.
    Left,
    /// It had been killed.
    Dead,
}

impl Status {
    pub(super) fn is_present(self) -> bool {
        matches!(self, Self::Playing | Self::Spectating)
    }
}

/// Something that a player was told.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PeerEvent {
    /// What.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The tick that it concerns.
    pub tick: TickNumber,
    /// When it was told, in seconds from its first tick.
    pub at_s: f64,
}

impl PeerEvent {
    pub(super) fn is_desync(&self) -> bool {
        matches!(self.kind, EventKind::Desync { .. })
    }
}

/// The kinds of [`PeerEvent`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// A slot is out of the match.
    #[non_exhaustive]
    Dropped {
        /// The slot.
        slot: SeatId,
        /// Why.
        reason: String,
    },
    /// A slot is back in the match.
    #[non_exhaustive]
    Rejoined {
        /// The slot.
        slot: SeatId,
    },
    /// A slot's machine slows the match.
    #[non_exhaustive]
    Slow {
        /// The slot.
        slot: Option<SeatId>,
        /// The speed in percent.
        speed: u32,
    },
    /// A new player has dropped in, and holds this slot.
    #[non_exhaustive]
    Joined {
        /// The slot.
        slot: SeatId,
    },
    /// The match no longer waits for a slot.
    #[non_exhaustive]
    Trailing {
        /// The slot.
        slot: Option<SeatId>,
        /// Why.
        reason: TrailReason,
    },
    /// A slot that was trailing is in step again.
    #[non_exhaustive]
    InStep {
        /// The slot.
        slot: Option<SeatId>,
    },
    /// It had run the ticks from this event's on with input that never reached the others, and runs them again.
    TakenBack,
    /// The host has gone or trails, and this slot is the new one.
    #[non_exhaustive]
    HostChanged {
        /// The slot.
        slot: Option<SeatId>,
    },
    /// Too few answer for it to go on, or it has learned that it is out.
    Isolated,
    /// Its side plays on without a quorum.
    PlayingOn,
    /// It is in a match with a quorum again.
    QuorumRestored,
    /// The others have ended the match without it, on this event's tick.
    #[non_exhaustive]
    FinishedElsewhere {
        /// Their result.
        result: MatchResult,
    },
    /// It was handed a save of this event's tick.
    Saved,
    /// A save was asked for, and it got none.
    #[non_exhaustive]
    SaveFailed {
        /// Why.
        error: String,
    },
    /// States differ.
    #[non_exhaustive]
    Desync {
        /// The minority. Until that is known, or if it is undecided, all that are involved.
        slots: Vec<SeatId>,
        /// The fields that differ, where known.
        paths: Vec<String>,
        /// The [`Diagnosis`] in words, once there is one.
        diagnosis: Option<String>,
    },
    /// A slot that had desynced has the right state again.
    #[non_exhaustive]
    Resynced {
        /// The slot.
        slot: Option<SeatId>,
    },
    /// Its replay ends here.
    #[non_exhaustive]
    RecordingFailed {
        /// Why.
        error: String,
    },
}

impl Report {
    /// Compares and sums up the logs of some or all of a match's players.
    #[doc(hidden)]
    pub fn new(logs: &[Log]) -> Self {
        let remaining: Vec<_> =
            logs.iter().filter(|log| log.status.is_present() || !log.touched).collect();
        // A process that has come back by ticket may run the tick on which its old self was dropped.
        let is_blameless = |peer| {
            logs.iter().any(|log| log.own_id() == Some(peer) && !log.touched && logs.len() > 1)
        };
        let played = remaining.first().map(|first| History::of(&first.segment, logs));
        let agrees = |log: &&Log| {
            let (Some(played), Some(setup), Some(end)) = (&played, &log.setup, &log.finished)
            else {
                return false;
            };
            let history = History::of(&log.segment, logs);
            let is_void_from_a_cut = |segment| {
                let earlier = History::of(segment, logs);
                earlier
                    .parts_with_no_drop(played)
                    .is_none_or(|tick| log.may_be_void_from(tick, &earlier, logs))
            };
            end.result != MatchResult::Void
                && (log.tick(), log.checksum) == (remaining[0].tick(), remaining[0].checksum)
                && history.parts_from(played).is_none()
                && log.earlier.iter().all(is_void_from_a_cut)
                && !history.drops(setup).iter().any(|&(_, peer)| is_blameless(peer))
        };
        let ends_alike = !remaining.is_empty() && remaining.iter().all(agrees);
        // Only with every player's log is it known that no other side has played on.
        let is_confirmed = |log: &&Log| {
            let players = log.setup.iter().flat_map(|setup| setup.lobby().players().iter());
            log.finished.as_ref().is_some_and(|end| end.agreed) || players.count() <= logs.len()
        };
        let spans = || {
            remaining
                .iter()
                .filter(|log| log.status != Status::Spectating)
                .filter_map(|log| Span::of(log))
        };
        let (lost, duplicated) =
            miscounts(logs).fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
        let total = |count: fn(&Log) -> u64| logs.iter().map(count).sum();
        Self {
            agreed: ends_alike && remaining.iter().all(is_confirmed),
            ends_alike,
            commands: Commands {
                issued: total(|log| log.issued),
                refused: total(|log| log.refused),
                unrun: total(|log| log.unrun),
                lost,
                duplicated,
            },
            latency_ms: Latency::of(logs.iter().flat_map(|log| &log.latencies)),
            stall: round(mean(spans().map(|span| span.share(span.log.stalled))), 5),
            speed: round(mean(spans().map(|span| span.share(span.game_time()))), 5),
            upload_bytes_per_s: spans().map(|span| span.upload()).max().unwrap_or(0),
            largest_datagram: logs
                .iter()
                .map(|log| log.meter.largest_datagram())
                .max()
                .unwrap_or(0),
            turn_ms: TurnLengths::of(remaining.first().copied().unwrap_or(&Log::default())),
            delay_ms: remaining.first().map(|log| delays(log)).unwrap_or_default(),
            latencies_ms: logs
                .iter()
                .flat_map(|log| log.latencies.iter().map(|&(at, took)| point(log, at, took)))
                .collect(),
            peers: logs.iter().map(PeerReport::of).collect(),
            error: remaining.iter().find_map(|log| log.error.clone()),
        }
    }

    /// Whether all who remain finished alike, confirmed or not, and no command was lost or doubled.
    pub fn is_success(&self) -> bool {
        self.ends_alike && self.commands.lost == 0 && self.commands.duplicated == 0
    }
}

/// The lost and the doubled commands of each log. A player who has been away missed some of its own
/// running, so what it was told is held against the whole history of its last state.
pub(super) fn miscounts(logs: &[Log]) -> impl Iterator<Item = (u64, u64)> {
    logs.iter().map(|log| {
        let has_rejoined = !log.earlier.is_empty() && !log.is_away && log.finished.is_some();
        let history = has_rejoined.then(|| History::of(&log.segment, logs));
        let is_whole =
            |history: &History| log.setup.as_ref().is_some_and(|it| history.is_whole(it));
        let (lost, doubled) =
            history.filter(is_whole).map_or((0, 0), |whole| log.miscount_in(&whole));
        (log.lost + lost, log.duplicated + log.unannounced_repeats() + doubled)
    })
}

/// The part of a log that is measured.
struct Span<'a> {
    log: &'a Log,
    first: Mark,
    last: Mark,
}

impl<'a> Span<'a> {
    fn of(log: &'a Log) -> Option<Self> {
        Some(Self { log, first: log.first?, last: log.last? })
            .filter(|span| span.last.at > span.first.at)
    }

    fn seconds(&self) -> f64 {
        (self.last.at - self.first.at).as_secs_f64()
    }

    fn share(&self, time: Duration) -> f64 {
        time.as_secs_f64() / self.seconds()
    }

    fn game_time(&self) -> Duration {
        self.log.tick_length * self.last.tick.0.saturating_sub(self.first.tick.0)
    }

    fn upload(&self) -> u64 {
        ((self.last.bytes_sent - self.first.bytes_sent) as f64 / self.seconds()).round() as u64
    }
}

impl Latency {
    fn of<'a>(latencies: impl IntoIterator<Item = &'a (Duration, Duration)>) -> Self {
        let mut ms: Vec<_> =
            latencies.into_iter().map(|(_, latency)| latency.as_secs_f64() * 1000.0).collect();
        ms.sort_by(f64::total_cmp);
        let p99 = ms.get((ms.len() * 99).div_ceil(100).saturating_sub(1)).copied().unwrap_or(0.0);
        Self { mean: round(mean(ms.into_iter()), 1), p99: round(p99, 1) }
    }
}

impl TurnLengths {
    fn of(log: &Log) -> Self {
        let (pairs, from) = (&log.turns.pairs, log.first.map_or(Duration::ZERO, |mark| mark.at));
        // The last change before the measured span gives the length at its start.
        let pairs = &pairs[pairs.partition_point(|&(at, _)| at <= from).saturating_sub(1)..];
        let ticks = || pairs.iter().map(|&(_, ticks)| ticks);
        let ms = |ticks: Option<u32>| {
            round((log.tick_length * ticks.unwrap_or(0)).as_secs_f64() * 500.0, 1)
        };
        Self {
            min: ms(ticks().min()),
            max: ms(ticks().max()),
            last: ms(ticks().next_back()),
            changes: pairs.len().saturating_sub(1),
        }
    }
}

impl PeerReport {
    fn of(log: &Log) -> Self {
        let span = Span::of(log);
        let share =
            |time: fn(&Span) -> Duration| span.as_ref().map_or(0.0, |it| it.share(time(it)));
        Self {
            result: log.finished.as_ref().map(|end| end.result),
            stall: round(share(|span| span.log.stalled), 5),
            speed: round(share(|span| span.game_time()), 5),
            upload_bytes_per_s: span.as_ref().map_or(0, Span::upload),
            slot: log.seat,
            status: log.status,
            tick: log.tick(),
            checksum: log.checksum,
            latency_ms: Latency::of(&log.latencies),
            latencies_ms: log.latencies.iter().map(|&(at, took)| point(log, at, took)).collect(),
            routes: log.routes.clone(),
            events: log.events.clone(),
            diagnoses: log.diagnoses.clone(),
        }
    }
}

fn delays(log: &Log) -> Vec<(f64, f64)> {
    log.turns.pairs.iter().map(|&(at, ticks)| point(log, at, log.tick_length * ticks)).collect()
}

fn point(log: &Log, at: Duration, value: Duration) -> (f64, f64) {
    let since_start = at.saturating_sub(log.started.unwrap_or_default());
    (round(since_start.as_secs_f64(), 3), round(value.as_secs_f64() * 1000.0, 1))
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0u32), |(sum, count), value| (sum + value, count + 1));
    sum / f64::from(count.max(1))
}

fn round(value: f64, decimals: u32) -> f64 {
    let scale = f64::from(10u32.pow(decimals));
    (value * scale).round() / scale
}

fn as_hex<S: Serializer>(checksum: &Option<Checksum>, serializer: S) -> Result<S::Ok, S::Error> {
    checksum.map(|checksum| checksum.to_string()).serialize(serializer)
}

fn as_route_names<S: Serializer>(
    routes: &BTreeMap<SeatId, Route>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(routes.iter().map(|(slot, route)| (slot.to_string(), route.name())))
}
