//! Measures ggrs as the simulator measures quickmarch, and finds its best input delay.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::figures::{Case, Figures, WARM_UP, mean};
use crate::rig::{Arena, Ggrs, Mode, Wake};

/// ggrs queues 128 inputs a player, and one peer can be two delays ahead of another.
const LONGEST_DELAY: usize = 62;

pub struct Run {
    pub figures: Figures,
    /// When each command was submitted, in seconds, and its latency in milliseconds.
    pub latencies_ms: Vec<(f64, f64)>,
}

pub struct Best {
    /// In ticks.
    pub delay: usize,
    /// One for each seed.
    pub runs: Vec<Run>,
}

/// The least input delay with which the mean speed over `seeds` is the case's least, if there is
/// one. No delay below `at_least` is tried.
pub fn best(case: &Case, mode: Mode, seeds: &RangeInclusive<u64>, at_least: usize) -> Option<Best> {
    let attempt = |delay| Some(Best { delay, runs: fast_enough(case, mode, seeds, delay)? });
    // Speed rises with delay. Strides double until one delay is enough, and then the gap is halved.
    let mut too_short = at_least - 1;
    let mut best =
        [0, 1, 2].into_iter().chain((2..=6).map(|power| 1 << power)).find_map(|stride| {
            let delay = (at_least + stride).min(LONGEST_DELAY);
            let found = (delay > too_short).then(|| attempt(delay))?;
            too_short = if found.is_some() { too_short } else { delay };
            found
        })?;
    while best.delay - too_short > 1 {
        let middle = too_short.midpoint(best.delay);
        match attempt(middle) {
            Some(better) => best = better,
            None => too_short = middle,
        }
    }
    Some(best)
}

/// As [`best`]. More players never need less delay than two, whose matches are far cheaper to play.
pub fn best_from_scratch(case: &Case, mode: Mode, seeds: &RangeInclusive<u64>) -> Option<Best> {
    let pair = best(&Case { players: 2, ..case.clone() }, mode, seeds, 1)?;
    if case.players == 2 { Some(pair) } else { best(case, mode, seeds, pair.delay) }
}

/// Gives up as soon as the mean would be too low even if all the rest ran at full speed.
fn fast_enough(
    case: &Case,
    mode: Mode,
    seeds: &RangeInclusive<u64>,
    delay: usize,
) -> Option<Vec<Run>> {
    let mut spare = (1.0 - case.least_speed) * seeds.clone().count() as f64;
    let play = |seed| {
        let run = play(case, mode, seed, delay, 1.0 - spare)?;
        spare -= 1.0 - run.figures.speed;
        (spare >= 0.0).then_some(run)
    };
    seeds.clone().map(play).collect()
}

/// Gives up once a speed of `hopeless` is out of reach, or ggrs has dropped a player.
fn play(case: &Case, mode: Mode, seed: u64, delay: usize, hopeless: f64) -> Option<Run> {
    let mut arena = Arena::new(case, seed, |mailbox| Ggrs::new(case, mode, delay, mailbox));
    let mut logs: Vec<_> = (0..case.players).map(|_| Log::default()).collect();
    let length = case.ggrs_length.unwrap_or(case.length);
    let last_tick = case.ticks_in(length);
    // The second term leaves ample time to connect and to warm up.
    let gives_up = length.div_f64(hopeless.max(0.1)) + 4 * WARM_UP;
    let mut playing = case.players;
    while playing > 0 {
        let wake = arena.step();
        if wake.at > gives_up || arena.engine(wake.slot).has_dropped_somebody() {
            return None;
        }
        let log = &mut logs[wake.slot];
        if log.last_digest.is_none() {
            log.record(&wake, case);
            if wake.tick >= last_tick {
                log.last_digest = Some((wake.tick, wake.digest));
                playing -= 1;
            }
        }
    }
    // A wake may run more than one tick, and so end beyond the last.
    let mut ends: Vec<_> = logs.iter().filter_map(|log| log.last_digest).collect();
    ends.sort();
    assert!(ends.is_sorted_by(|a, b| a == b || a.0 < b.0), "ggrs has desynced");
    Some(summarise(&logs, case))
}

#[derive(Default)]
struct Log {
    started: Option<Duration>,
    /// The first tick after the warm-up, and the latest.
    span: Option<[Wake; 2]>,
    stalled: Duration,
    pending: VecDeque<Duration>,
    latencies_ms: Vec<(f64, f64)>,
    last_digest: Option<(u32, u64)>,
}

impl Log {
    fn record(&mut self, wake: &Wake, case: &Case) {
        self.pending.extend((0..wake.submitted).map(|_| wake.at));
        if wake.ticks_run == 0 {
            return;
        }
        let started = *self.started.get_or_insert(wake.at);
        for submitted in self.pending.drain(..wake.own_orders_run as usize) {
            if submitted >= started + WARM_UP {
                let latency_ms = (wake.at - submitted).as_secs_f64() * 1000.0;
                self.latencies_ms.push(((submitted - started).as_secs_f64(), latency_ms));
            }
        }
        match &mut self.span {
            Some([_, last]) => {
                let allowed = case.tick().max(case.frame().unwrap_or_default()) * 11 / 10;
                self.stalled += (wake.at - last.at).saturating_sub(allowed);
                *last = *wake;
            }
            None => self.span = (wake.at >= started + WARM_UP).then_some([*wake; 2]),
        }
    }
}

fn summarise(logs: &[Log], case: &Case) -> Run {
    let per_second = |amount: fn(&Log, [Wake; 2]) -> f64| {
        logs.iter().map(move |log| {
            let span = log.span.expect("every case is longer than the warm-up");
            amount(log, span) / (span[1].at - span[0].at).as_secs_f64()
        })
    };
    let latencies_ms: Vec<_> = logs.iter().flat_map(|log| &log.latencies_ms).copied().collect();
    let mut sorted: Vec<_> = latencies_ms.iter().map(|&(_, ms)| ms).collect();
    sorted.sort_by(f64::total_cmp);
    let ticks = per_second(|_, [first, last]| f64::from(last.tick - first.tick));
    let uploads = per_second(|_, [first, last]| (last.bytes_sent - first.bytes_sent) as f64);
    let figures = Figures {
        latency_ms: mean(sorted.iter().copied()),
        p99_ms: sorted[(sorted.len() * 99).div_ceil(100) - 1],
        stall: mean(per_second(|log, _| log.stalled.as_secs_f64())),
        speed: mean(ticks) / f64::from(case.tick_rate),
        upload_bytes_per_s: uploads.fold(0.0, f64::max),
    };
    Run { figures, latencies_ms }
}
