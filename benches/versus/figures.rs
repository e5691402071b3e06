//! A case on the model network, and what is measured of either engine in it.

use std::time::Duration;

use quickmarch::Config;
use quickmarch::sim::{LinkTrace, Noise, Profile, Report, Scenario};

/// What a [`Report`] leaves out of its figures.
pub const WARM_UP: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Case {
    pub profile: Profile,
    /// In a star, the referee is one of them.
    pub players: usize,
    pub is_star: bool,
    pub tick_rate: u32,
    pub length: Duration,
    /// Where the network does not change, neither does ggrs, so a shorter match measures it.
    pub ggrs_length: Option<Duration>,
    /// ggrs plays only the first seed, as its matches are dear and their many peers even out.
    pub is_crowded: bool,
    /// With none, a peer is woken on each arrival and deadline.
    pub fps: Option<u32>,
    /// On slot 1.
    pub link: Option<LinkTrace>,
    /// ggrs gets the least input delay that gives this speed.
    pub least_speed: f64,
}

impl Case {
    pub fn new(profile: &str, players: usize) -> Self {
        Self {
            profile: profile.parse().expect("the benchmark names only profiles that exist"),
            players,
            is_star: false,
            tick_rate: 60,
            length: Duration::from_secs(180),
            ggrs_length: None,
            is_crowded: false,
            fps: None,
            link: None,
            least_speed: 0.99,
        }
    }

    pub fn tick(&self) -> Duration {
        Duration::from_secs(1) / self.tick_rate
    }

    pub fn frame(&self) -> Option<Duration> {
        self.fps.map(|fps| Duration::from_secs(1) / fps)
    }

    pub fn ticks_in(&self, time: Duration) -> u32 {
        (time.as_secs_f64() * f64::from(self.tick_rate)).ceil() as u32
    }

    /// The defaults, but for what the case itself sets.
    pub fn config(&self) -> Config {
        let config = Config::new("simulation", "1").referee(self.is_star).star(self.is_star);
        config.seats(self.players - usize::from(self.is_star)).tick_rate(self.tick_rate)
    }

    pub fn scenario(&self, seed: u64) -> Scenario {
        let scenario = Scenario::new()
            .players(self.players)
            .net(self.profile)
            .seed(seed)
            .length(self.length)
            .config(self.config());
        let scenario = self.fps.into_iter().fold(scenario, Scenario::fps);
        self.link.iter().fold(scenario, |scenario, trace| scenario.link(1, trace.clone()))
    }

    /// What `quickmarch sim` reports for this case.
    pub fn report(&self, seed: u64) -> Report {
        self.scenario(seed).run(Noise::default()).expect("the benchmark's cases make sense")
    }
}

/// Each is defined as in a [`Report`].
#[derive(Clone, Copy)]
pub struct Figures {
    pub latency_ms: f64,
    pub p99_ms: f64,
    pub stall: f64,
    pub speed: f64,
    pub upload_bytes_per_s: f64,
}

impl Figures {
    pub fn of(report: &Report) -> Self {
        Self {
            latency_ms: report.latency_ms.mean,
            p99_ms: report.latency_ms.p99,
            stall: report.stall,
            speed: report.speed,
            upload_bytes_per_s: report.upload_bytes_per_s as f64,
        }
    }

    pub fn mean_of(runs: impl Iterator<Item = Self> + Clone) -> Self {
        let of = |figure: fn(Self) -> f64| mean(runs.clone().map(figure));
        Self {
            latency_ms: of(|run| run.latency_ms),
            p99_ms: of(|run| run.p99_ms),
            stall: of(|run| run.stall),
            speed: of(|run| run.speed),
            upload_bytes_per_s: of(|run| run.upload_bytes_per_s),
        }
    }
}

pub fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

pub fn median(mut values: Vec<Duration>) -> Duration {
    values.sort();
    values[values.len() / 2]
}
