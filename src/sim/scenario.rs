//! A whole match in virtual time.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::fault::FaultKind;
use super::run::{Cast, ReplayTarget, Run};
use super::{
    Fault, InputError, LinkTrace, Log, Machine, Nat, Network, Profile, Report, Servers, Workload,
};
use crate::log::{Recording, Save};
use crate::session::Config;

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
    cast: Cast,
    profile: Profile,
    seed: u64,
    length: Duration,
    config: Config,
    saved_after: Option<Duration>,
    fps: Option<u32>,
    links: Vec<(usize, LinkTrace)>,
    uplinks: Vec<(usize, u64)>,
    nats: Vec<(usize, Nat)>,
    faults: Vec<Fault>,
    replays: Vec<(usize, ReplayTarget)>,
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
            cast: Cast { players: 2, spectators: 0, has_referee: false },
            profile: Profile::default(),
            seed: 1,
            length: Duration::from_secs(180),
            config: Config::new("simulation", "1"),
            saved_after: None,
            fps: None,
            links: Vec::new(),
            uplinks: Vec::new(),
            nats: Vec::new(),
            faults: Vec::new(),
            replays: Vec::new(),
        }
    }

    /// How many play. Each is a **slot**: a machine with one seat. Slot 0 hosts.
    pub fn players(self, players: usize) -> Self {
        Self { cast: Cast { players, ..self.cast }, ..self }
    }

    /// How many watch from the start. Their slots follow the players'.
    pub fn spectators(self, spectators: usize) -> Self {
        Self { cast: Cast { spectators, ..self.cast }, ..self }
    }

    /// Whether a referee hosts, in place of slot 0. It has the last slot.
    pub fn referee(self, has_referee: bool) -> Self {
        Self { cast: Cast { has_referee, ..self.cast }, ..self }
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

    /// The config of every session. Its numbers of seats and spectators are replaced.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Makes the match go on from a save. That comes from a match with no faults, played for so long first.
    pub fn resumed_after(self, time: Duration) -> Self {
        Self { saved_after: Some(time), ..self }
    }

    fn save<W: Workload>(&self, at: Duration, workload: W) -> Result<Save, InputError> {
        let first =
            Self { cast: self.cast, seed: self.seed, config: self.config.clone(), ..Self::new() };
        let first = first.length(at + Duration::from_secs(5)).fault(Fault {
            at,
            slot: 0,
            kind: FaultKind::Save,
        });
        let save = first.logs(workload)?.first_mut().and_then(|log| log.saves.pop());
        save.map(|(_, save)| save)
            .ok_or(InputError::new("the match to be resumed could not be saved"))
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

    /// Limits what one slot can send, in place of the profile's [limit](Profile::with_uplink).
    pub fn uplink(mut self, slot: usize, bits_per_second: u64) -> Self {
        self.uplinks.push((slot, bits_per_second));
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
        self.nats.iter().any(|&(slot, _)| slot == self.cast.host())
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

    /// Has a slot record a replay, in place of whatever is in that file.
    pub fn record(mut self, slot: usize, path: impl Into<PathBuf>) -> Self {
        self.replays.push((slot, ReplayTarget::Path(path.into())));
        self
    }

    /// As [`record`](Self::record), into a file that is open already. It serves for one run.
    #[doc(hidden)]
    pub fn record_with(mut self, slot: usize, recording: Recording) -> Self {
        self.replays.push((slot, ReplayTarget::Once(Arc::new(Mutex::new(Some(recording))))));
        self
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
        let joins = self.faults.iter().filter(|fault| fault.kind == FaultKind::Join);
        let latecomers: BTreeSet<_> = joins.map(|fault| fault.slot).collect();
        if latecomers.iter().any(|&slot| slot >= self.cast.players || slot == self.cast.host()) {
            return Err(InputError::new("only a player who does not host can join late"));
        }
        let config = self
            .config
            .clone()
            .drop_in(!latecomers.is_empty())
            .seats(self.cast.players)
            .spectators(self.cast.spectators)
            .referee(self.cast.has_referee)
            .auto_start(latecomers.is_empty())
            .background_thread(self.fps.is_none());
        config.clone().check()?;
        self.check(workload.clone())?;
        let mut network = Network::new(self.profile, self.seed);
        let machines: Vec<_> =
            (0..self.cast.slots()).map(|slot| self.add_machine(slot, &mut network)).collect();
        for (slot, trace) in &self.links {
            network.set_link(machines[*slot], trace.clone());
        }
        self.uplinks.iter().for_each(|&(slot, speed)| network.set_uplink(machines[slot], speed));
        let mut faults: Vec<_> = self.faults.iter().flat_map(|fault| fault.steps()).collect();
        faults.sort_by_key(|fault| fault.at);
        let run = Run {
            cast: self.cast,
            seed: self.seed,
            length: self.length,
            meets_in_room: self.needs_servers(),
            config,
            save: self.saved_after.map(|at| self.save(at, workload.clone())).transpose()?,
            workload,
            network,
            machines,
            frame: self.fps.map(|fps| Duration::from_secs(1) / fps),
            pilots: Default::default(),
            faults: faults.into(),
            replays: self.replays.clone(),
            latecomers,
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
            .chain(self.uplinks.iter().map(|&(slot, _)| slot))
            .chain(self.nats.iter().map(|&(slot, _)| slot))
            .chain(self.replays.iter().map(|&(slot, _)| slot));
        let has_burst =
            self.faults.iter().any(|fault| matches!(fault.kind, FaultKind::Burst { .. }));
        if let Some(slot) = slots.max().filter(|&slot| slot >= self.cast.slots()) {
            Err(InputError::new(format!(
                "there is no slot {slot}: the last is {}",
                self.cast.slots() - 1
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
