//! The dearest `advance` with a large state, between real sessions with their threads on loopback.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use quickmarch::{Config, Event, Recording, Session};

use super::army::Army;
use crate::figures::median;
use crate::options::Options;
use crate::rig::{clock, heap};
use crate::{Outcome, table};

const STATE_BYTES: usize = 10_000_000;
const TICK_RATE: u32 = 20;
const INCIDENT_TICK: u32 = TICK_RATE;
/// How long play goes on after a case's event.
const AFTERMATH: Duration = Duration::from_secs(2);
/// However slow the machine, play goes on for two seconds of game time after the incident.
const LEAST_TICKS: u32 = INCIDENT_TICK + 2 * TICK_RATE;
const PATIENCE: Duration = Duration::from_secs(120);

struct Case {
    name: &'static str,
    /// Applied to the host's config.
    configure: fn(Config) -> Config,
    /// What befalls the guest in mid-match. It may bring a newcomer, whose frames do not count.
    incident: fn(&mut Peer, &Stage) -> Outcome<Option<Session<()>>>,
    /// The event, on any peer, which shows that the incident is over.
    is_over: fn(&Event) -> bool,
}

const CASES: [Case; 5] = [
    Case {
        name: "plain play",
        configure: |config| config,
        incident: |_, _| Ok(None),
        is_over: |event| matches!(event, Event::Started),
    },
    Case {
        name: "serving a spectator",
        configure: |config| config.spectators(1),
        incident: |_, stage| Ok(Some(quickmarch::join(&stage.host, config().spectate(true))?)),
        is_over: |event| matches!(event, Event::Restored { .. }),
    },
    Case {
        name: "serving a rejoin",
        configure: |config| config,
        incident: |guest, _| {
            let ticket = guest.session.ticket().ok_or("the guest has no ticket")?;
            guest.session.leave();
            guest.has_gone = true;
            Ok(Some(quickmarch::rejoin(&ticket, config())?))
        },
        is_over: |event| matches!(event, Event::Rejoined { .. }),
    },
    Case {
        name: "recording, a keyframe a second",
        configure: |config| config,
        incident: |guest, _| {
            let recording = Recording::new(tempfile::tempfile()?);
            guest.session.record(recording.keyframe_every(Duration::from_secs(1)))?;
            Ok(None)
        },
        is_over: |event| matches!(event, Event::Started),
    },
    Case {
        name: "diagnosing a desync",
        // A tie between two is undecided, so no repair follows, whose restore is the game's own work.
        configure: |config| config,
        incident: |guest, _| {
            guest.army.units.swap(0, 1);
            Ok(None)
        },
        is_over: |event| matches!(event, Event::Diagnosed(_)),
    },
];

fn config() -> Config {
    Config::new("army", "1").tick_rate(TICK_RATE)
}

pub fn section(_: &Options) -> Outcome {
    let (sample, mut bytes) = (10_000, Vec::new());
    Army::of(sample).serialise(&mut bytes);
    let units = (STATE_BYTES * sample as usize / bytes.len()) as u32;
    Army::of(units).serialise(&mut bytes);
    let mut rows = Vec::new();
    for case in &CASES {
        heap::release();
        let frames = Stage::play(case, units).map_err(|error| format!("{}: {error}", case.name))?;
        let serialising = median(frames.iter().filter_map(|frame| frame.serialising).collect());
        let times = |time: Duration| format!("{:.2}", time.div_duration_f64(serialising));
        let dearest = frames.iter().max_by_key(|frame| frame.cpu).ok_or("no frame was run")?;
        let with_a_tick = frames.iter().filter(|frame| frame.ticks > 0).map(|frame| frame.cpu);
        rows.push(vec![
            case.name.into(),
            format!("{:.1}", serialising.as_secs_f64() * 1000.0),
            times(median(with_a_tick.collect())),
            times(dearest.cpu),
            dearest.ticks.to_string(),
            times(frames.iter().map(|frame| frame.wall).max().unwrap_or_default()),
        ]);
    }
    let megabytes = bytes.len() as f64 / 1e6;
    println!("{TICK_RATE} ticks a second, {units} units, {megabytes:.1} MB; two players.");
    println!("The cost of a frame on either game thread, in serialisations of that state.");
    println!(
        "Wall time adds waits for the session's lock, and for the processor if it is shared.\n"
    );
    let header =
        ["case", "a serialisation, ms", "median CPU", "worst CPU", "its ticks", "worst wall time"];
    table::print(&header, &rows);
    Ok(())
}

/// One call of `advance`. Its processor time includes the `wait` and `events` before it.
struct Frame {
    cpu: Duration,
    wall: Duration,
    ticks: u32,
    /// The yardstick, taken now and then just after a frame, as the machine's speed wanders.
    serialising: Option<Duration>,
}

/// What the peers of one case share.
struct Stage {
    case: &'static Case,
    host: String,
    units: u32,
    began: Instant,
    over_at: OnceLock<Instant>,
}

impl Stage {
    fn play(case: &'static Case, units: u32) -> Outcome<Vec<Frame>> {
        let session = quickmarch::host("127.0.0.1:0", (case.configure)(config()))?;
        let host = session.local_address().ok_or("the host has no address")?.to_string();
        let stage = &Self { case, host, units, began: Instant::now(), over_at: OnceLock::new() };
        let mut guest = Peer::new(quickmarch::join(&stage.host, config())?, stage);
        let mut host = Peer::new(session, stage);
        [&host, &guest].iter().try_for_each(|peer| peer.session.set_ready(true))?;
        std::thread::scope(|scope| -> Outcome {
            let hosting = scope.spawn(|| host.play(stage, u32::MAX));
            guest.play(stage, INCIDENT_TICK)?;
            let newcomer = (case.incident)(&mut guest, stage)?.map(|session| {
                scope.spawn(move || Peer::new(session, stage).play(stage, u32::MAX))
            });
            guest.play(stage, u32::MAX)?;
            let mut threads = newcomer.into_iter().chain([hosting]);
            threads.try_for_each(|thread| thread.join().expect("a peer panicked"))
        })?;
        Ok(host.frames.into_iter().chain(guest.frames).collect())
    }
}

struct Peer {
    session: Session<()>,
    army: Army,
    frames: Vec<Frame>,
    scratch: Vec<u8>,
    has_seen_the_end: bool,
    has_gone: bool,
}

impl Peer {
    fn new(session: Session<()>, stage: &Stage) -> Self {
        Self {
            session,
            army: Army::of(stage.units),
            frames: Vec::new(),
            scratch: Vec::new(),
            has_seen_the_end: false,
            has_gone: false,
        }
    }

    /// Until this tick, or the end of the case.
    fn play(&mut self, stage: &Stage, until: u32) -> Outcome {
        while !self.has_gone
            && self.session.stats().tick.0 < until
            && stage.over_at.get().is_none_or(|at| at.elapsed() < AFTERMATH)
        {
            if stage.began.elapsed() > PATIENCE {
                return Err("the incident did not come to its end".into());
            }
            let before = clock::thread_cpu();
            self.session.wait(Duration::from_millis(100));
            let events: Vec<_> = self.session.events().collect();
            let waiting = clock::thread_cpu() - before;
            for event in events {
                self.has_seen_the_end |= (stage.case.is_over)(&event);
                match event {
                    Event::Loading(_) => self.session.loaded(&self.army)?,
                    Event::RecordingFailed(error) => return Err(error.into()),
                    _ => {}
                }
            }
            if self.has_seen_the_end && self.session.stats().tick.0 >= LEAST_TICKS {
                stage.over_at.get_or_init(Instant::now);
            }
            let (wall, cpu) = (Instant::now(), clock::thread_cpu());
            let ticks = self.session.advance(&mut self.army)?.ticks;
            let (cpu, wall) = (waiting + (clock::thread_cpu() - cpu), wall.elapsed());
            let serialising = (ticks > 0 && self.session.stats().tick.0.is_multiple_of(5))
                .then(|| clock::cpu_of(|| self.army.serialise(&mut self.scratch)));
            self.frames.push(Frame { cpu, wall, ticks, serialising });
        }
        Ok(())
    }
}
