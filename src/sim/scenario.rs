//! A whole match in virtual time.

use std::collections::VecDeque;
use std::time::Duration;

use super::fault::FaultKind;
use super::report::Status;
use super::{
    Fault, InputError, LinkTrace, Log, Machine, Nat, Network, Pilot, Profile, Report, Servers,
    Workload,
};
use crate::codec;
use crate::ids::{PeerId, TickNumber};
use crate::mesh::RoomCode;
use crate::session::{Config, Phase};

/// A run in which no tick has run anywhere for this long is given up.
const PATIENCE: Duration = Duration::from_secs(300);

/// The players, network and faults of a simulated match. The same scenario and workload always
/// give the same [`Report`].
///
/// ```
/// use std::time::Duration;
/// use quickmarch::sim::{Noise, Scenario};
///
/// let report = Scenario::new()
///     .players(4)
///     .net("wifi".parse()?)
///     .length(Duration::from_secs(10))
///     .fault("burst:1@3=400x16".parse()?)
///     .run(Noise::default())?;
/// assert!(report.is_success());
/// # Ok::<(), quickmarch::sim::InputError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Scenario {
    players: usize,
    profile: Profile,
    seed: u64,
    length: Duration,
    config: Config,
    fps: Option<u32>,
    links: Vec<(usize, LinkTrace)>,
    nats: Vec<(usize, Nat)>,
    faults: Vec<Fault>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self::new()
    }
}

impl Scenario {
    /// Two players on broadband for three minutes, with seed 1.
    pub fn new() -> Self {
        Self {
            players: 2,
            profile: Profile::default(),
            seed: 1,
            length: Duration::from_secs(180),
            config: Config::new("simulation", "1"),
            fps: None,
            links: Vec::new(),
            nats: Vec::new(),
            faults: Vec::new(),
        }
    }

    /// How many play. Each is a **slot**: a machine with one seat. Slot 0 hosts.
    pub fn players(self, players: usize) -> Self {
        Self { players, ..self }
    }

    /// The conditions on the network.
    pub fn net(self, profile: Profile) -> Self {
        Self { profile, ..self }
    }

    /// The seed of all that is random: the network, the clocks and the match.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The game time after which the match finishes, if the game has not finished it before.
    pub fn length(self, length: Duration) -> Self {
        Self { length, ..self }
    }

    /// The config of every session. Its number of seats is replaced.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Wakes each peer only once a frame, and not on each arrival and deadline.
    pub fn fps(self, fps: u32) -> Self {
        Self { fps: Some(fps), ..self }
    }

    /// Adds a recorded delay to all that a slot sends and receives.
    pub fn link(mut self, slot: usize, trace: LinkTrace) -> Self {
        self.links.push((slot, trace));
        self
    }

    /// Puts a slot behind a router of its own. A second one for the same slot goes in front of the
    /// first, as a carrier's does.
    ///
    /// If the host is behind one, the players meet in a room, and all have STUN and TURN.
    /// Otherwise they join the host at its address, and have neither.
    pub fn nat(mut self, slot: usize, nat: Nat) -> Self {
        self.nats.push((slot, nat));
        self
    }

    fn needs_servers(&self) -> bool {
        self.nats.iter().any(|&(slot, _)| slot == 0)
    }

    fn add_machine(&self, slot: usize, network: &mut Network) -> Machine {
        let outermost_first = self.nats.iter().rev().filter(|&&(behind, _)| behind == slot);
        let router =
            outermost_first.fold(None, |outer, &(_, nat)| Some(network.add_router(nat, outer)));
        let machine = network.add_machine_behind(router);
        network
            .set_servers(machine, if self.needs_servers() { Servers::Turn } else { Servers::None });
        machine
    }

    /// Adds a fault.
    pub fn fault(mut self, fault: Fault) -> Self {
        self.faults.push(fault);
        self
    }

    /// Plays the match. An error means that the scenario makes no sense; a match that fails is
    /// told in the report.
    pub fn run<W: Workload>(&self, workload: W) -> Result<Report, InputError> {
        self.logs(workload).map(|logs| Report::new(&logs))
    }

    pub(super) fn logs<W: Workload>(&self, workload: W) -> Result<Vec<Log>, InputError> {
        let config = self
            .config
            .clone()
            .seats(self.players)
            .auto_start(true)
            .background_thread(self.fps.is_none());
        config.clone().check()?;
        self.check(workload.clone())?;
        let mut network = Network::new(self.profile, self.seed);
        let machines: Vec<_> =
            (0..self.players).map(|slot| self.add_machine(slot, &mut network)).collect();
        for (slot, trace) in &self.links {
            network.set_link(machines[*slot], trace.clone());
        }
        let mut faults: Vec<_> = self
            .faults
            .iter()
            .flat_map(|&fault| fault.prelude().into_iter().chain([fault]))
            .collect();
        faults.sort_by_key(|fault| fault.at);
        let frame = self.fps.map(|fps| Duration::from_secs(1) / fps);
        let run = Run {
            scenario: self,
            config,
            workload,
            network,
            machines,
            frame,
            pilots: Vec::new(),
            faults: faults.into(),
            started: None,
        };
        run.play()
    }

    fn check(&self, mut workload: impl Workload) -> Result<(), InputError> {
        let slots = self
            .faults
            .iter()
            .flat_map(Fault::slots)
            .chain(self.links.iter().map(|&(slot, _)| slot))
            .chain(self.nats.iter().map(|&(slot, _)| slot));
        let has_burst =
            self.faults.iter().any(|fault| matches!(fault.kind, FaultKind::Burst { .. }));
        if let Some(slot) = slots.max().filter(|&slot| slot >= self.players) {
            Err(InputError::new(format!(
                "there is no slot {slot}: with {} players the last is {}",
                self.players,
                self.players - 1
            )))
        } else if self.fps.is_some_and(|fps| !(1..=10_000).contains(&fps)) {
            Err(InputError::new("the frame rate must be from 1 to 10000"))
        } else if has_burst && workload.filler(1).is_none() {
            Err(InputError::new("this game has no filler command for a burst"))
        } else {
            Ok(())
        }
    }
}

struct Run<'a, W: Workload> {
    scenario: &'a Scenario,
    config: Config,
    workload: W,
    network: Network,
    machines: Vec<Machine>,
    frame: Option<Duration>,
    pilots: Vec<Pilot<W>>,
    faults: VecDeque<Fault>,
    started: Option<Duration>,
}

impl<W: Workload> Run<'_, W> {
    fn play(mut self) -> Result<Vec<Log>, InputError> {
        let (mut furthest, mut gives_up) = (TickNumber(0), PATIENCE);
        while !self.is_over() {
            self.seat_next_player()?;
            let next_fault =
                self.started.zip(self.faults.front()).map(|(started, fault)| started + fault.at);
            let next_fault = next_fault.filter(|&at| at < gives_up);
            match self.network.step(next_fault.unwrap_or(gives_up)) {
                Some(machine) if machine.index() < self.pilots.len() => {
                    let tick = self.run_frame(machine);
                    if tick > furthest {
                        (furthest, gives_up) = (tick, self.network.now() + PATIENCE);
                    }
                }
                Some(_) => {}
                None if next_fault.is_some() => self.inject_next_fault(),
                None => break,
            }
        }
        let cause = self
            .pilots
            .iter()
            .filter(|pilot| pilot.log().status == Status::Left)
            .find_map(|pilot| pilot.log().error.clone());
        for pilot in self.pilots.iter_mut().filter(|pilot| !pilot.is_done()) {
            pilot.fail(Status::Playing, cause.clone().unwrap_or("the match got no further".into()));
        }
        // All sessions stay until all logs are taken, so that none sees another leave.
        let (_sessions, logs): (Vec<_>, Vec<_>) =
            self.pilots.into_iter().map(Pilot::into_parts).unzip();
        Ok(logs)
    }

    fn is_over(&self) -> bool {
        let failed_to_join = self.started.is_none() && self.pilots.iter().any(Pilot::is_done);
        failed_to_join || !self.pilots.is_empty() && self.pilots.iter().all(Pilot::is_done)
    }

    /// Players join one after the other, so that each gets the seat of its slot.
    fn seat_next_player(&mut self) -> Result<(), InputError> {
        let slot = self.pilots.len();
        let Some(&machine) = self.machines.get(slot) else { return Ok(()) };
        if self.pilots.last().is_some_and(|pilot| pilot.session().phase() == Phase::Joining) {
            return Ok(());
        }
        let config = self.config.clone().player_name(format!("Slot {slot}"));
        let session = match (slot, self.scenario.needs_servers().then(|| RoomCode::from_random(0)))
        {
            (0, None) => self.network.host(machine, config)?,
            (0, Some(code)) => self.network.host_room(machine, code, config)?,
            (_, None) => self.network.join(machine, self.machines[0], config)?,
            (_, Some(code)) => self.network.join_room(machine, code, config)?,
        };
        let mut pilot = Pilot::new(
            session,
            self.workload.clone(),
            Some(self.scenario.length),
            self.network.meter(machine),
        );
        pilot.set_frame(self.frame.unwrap_or_default());
        self.pilots.push(pilot);
        // The golden ratio spreads the peers' frames evenly, however many they are.
        let phase = (self.scenario.seed % 1000 + 1) as f64 * slot as f64 * 0.618_033_988_749_895;
        let first_frame = self.frame.unwrap_or_default().mul_f64(phase.fract());
        self.network.wake_at(machine, Some(self.network.now() + first_frame));
        Ok(())
    }

    /// Returns the last tick that has run there.
    fn run_frame(&mut self, machine: Machine) -> TickNumber {
        let (now, pilot) = (self.network.now(), &mut self.pilots[machine.index()]);
        let wanted = pilot.poll(now, |_| {});
        self.network.wake_at(machine, self.frame.map(|frame| now + frame).or(wanted));
        if self.started.is_none() && pilot.log().started.is_some() {
            self.started = Some(now);
            self.network.start_conditions();
        }
        pilot.log().tick()
    }

    fn inject_next_fault(&mut self) {
        let Some(fault @ Fault { slot, kind, .. }) = self.faults.pop_front() else { return };
        if !matches!(kind, FaultKind::Burst { .. }) {
            fault.slots().into_iter().for_each(|slot| self.pilots[slot].mark_touched());
        }
        let (machine, pilot) = (self.machines[slot], &mut self.pilots[slot]);
        match kind {
            FaultKind::Kill | FaultKind::Burst { .. } if pilot.is_done() => {}
            FaultKind::Fade => {
                let unlucky = codec::hash(self.scenario.seed, &[slot as u8]);
                for &other in self.machines.iter().filter(|other| unlucky >> other.index() & 1 == 1)
                {
                    self.network.cut(machine, other, Duration::MAX);
                }
            }
            FaultKind::Kill => {
                self.network.kill(machine);
                pilot.fail(Status::Dead, "it was killed".into());
            }
            FaultKind::Outage(lasts) => self.network.disconnect(machine, lasts),
            FaultKind::Cut { other, lasts, both_ways } => {
                self.network.cut(machine, self.machines[other], lasts);
                if both_ways {
                    self.network.cut(self.machines[other], machine, lasts);
                }
            }
            FaultKind::Split { side, lasts } => {
                let side_of = |machine: &Machine| side.contains(PeerId(machine.index() as u8));
                for from in &self.machines {
                    for to in self.machines.iter().filter(|to| side_of(to) != side_of(from)) {
                        self.network.cut(*from, *to, lasts);
                    }
                }
            }
            FaultKind::Weather { kind, percent, lasts } => {
                self.network.add_weather(machine, kind, percent, lasts)
            }
            FaultKind::Drift(ppm) => self.network.set_drift(machine, ppm.into()),
            FaultKind::Hitch(lasts) => pilot.freeze_until(self.network.now().saturating_add(lasts)),
            FaultKind::Leave => pilot.session().leave(),
            FaultKind::Kick => {
                // Only the host's attempt succeeds.
                let victim = pilot.session().own_id();
                let living = self.pilots.iter().filter(|pilot| !pilot.is_done());
                living.for_each(|pilot| _ = victim.map(|victim| pilot.session().kick(victim)));
            }
            FaultKind::Slow(cost) => pilot.set_tick_cost(cost),
            FaultKind::Burst { count, bytes } => pilot.burst(self.network.now(), count, bytes),
            FaultKind::Rebind => self.network.rebind(machine),
            FaultKind::Desync => pilot.corrupt(),
        }
    }
}
