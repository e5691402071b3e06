//! Plays a [`Scenario`](super::Scenario): seats its pilots, runs their frames, and injects its faults.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::fault::{FaultKind, LAST_GASP};
use super::report::Status;
use super::{CommandOf, Fault, InputError, Log, Machine, Network, Pilot, Workload};
use crate::codec;
use crate::game::PaceRequest;
use crate::ids::{PeerId, SeatId, TickNumber};
use crate::lobby::{LobbyChange, Occupant};
use crate::log::{Recording, Save};
use crate::net::RoomCode;
use crate::session::{Config, Phase, Session};

/// A run in which no tick has run anywhere for this long is given up.
const IDLE_LIMIT: Duration = Duration::from_secs(600);

/// Who takes part, in the order of their slots.
#[derive(Clone, Copy, Debug)]
pub struct Cast {
    pub players: usize,
    pub spectators: usize,
    pub has_referee: bool,
}

impl Cast {
    pub fn slots(self) -> usize {
        self.players + self.spectators + usize::from(self.has_referee)
    }

    pub fn host(self) -> usize {
        if self.has_referee { self.slots() - 1 } else { 0 }
    }

    fn spectates(self, slot: usize) -> bool {
        (self.players..self.players + self.spectators).contains(&slot)
    }

    /// One after the other, so that each player gets the seat of its slot, and the last starts the match.
    fn arrivals(self) -> impl Iterator<Item = usize> {
        let guests = (self.players..self.slots())
            .chain(0..self.players)
            .filter(move |&slot| slot != self.host());
        [self.host()].into_iter().chain(guests)
    }
}

#[derive(Clone, Debug)]
pub enum ReplayTarget {
    Path(PathBuf),
    Once(Arc<Mutex<Option<Recording>>>),
}

impl ReplayTarget {
    fn open(&self) -> Result<Option<Recording>, InputError> {
        match self {
            Self::Once(recording) => Ok(recording.lock().ok().and_then(|mut it| it.take())),
            Self::Path(path) => std::fs::File::create(path)
                .map(|file| Some(Recording::new(file)))
                .map_err(|error| InputError::new(format!("{}: {error}", path.display()))),
        }
    }
}

pub struct Run<W: Workload> {
    pub cast: Cast,
    pub seed: u64,
    pub length: Duration,
    pub meets_in_room: bool,
    pub config: Config,
    /// The host resumes this.
    pub save: Option<Save>,
    pub workload: W,
    pub network: Network,
    pub machines: Vec<Machine>,
    pub frame: Option<Duration>,
    /// By slot.
    pub pilots: BTreeMap<usize, Pilot<W>>,
    pub faults: VecDeque<Fault>,
    pub replays: Vec<(usize, ReplayTarget)>,
    /// The slots whose seats are open at the start.
    pub latecomers: BTreeSet<usize>,
    pub started: Option<Duration>,
}

impl<W: Workload> Run<W> {
    pub fn play(mut self) -> Result<Vec<Log>, InputError> {
        let (mut furthest, mut gives_up) = (vec![TickNumber(0); self.machines.len()], IDLE_LIMIT);
        while !self.is_over() {
            self.seat_next()?;
            let next_fault =
                self.started.zip(self.faults.front()).map(|(started, fault)| started + fault.at);
            let next_fault = next_fault.filter(|&at| at < gives_up);
            match self.network.step(next_fault.unwrap_or(gives_up)) {
                Some(machine) => {
                    let furthest = &mut furthest[machine.index()];
                    if let Some(tick) = self.run_frame(machine).filter(|tick| tick > furthest) {
                        (*furthest, gives_up) = (tick, self.network.now() + IDLE_LIMIT);
                    }
                    self.try_ticket_again(machine.index())?;
                }
                None if next_fault.is_some() => self.inject_next_fault()?,
                None => break,
            }
        }
        let cause = self
            .pilots
            .values()
            .filter(|pilot| pilot.log().status == Status::Left)
            .find_map(|pilot| pilot.log().error.clone());
        for pilot in self.pilots.values_mut().filter(|pilot| !pilot.is_done()) {
            let has_come_late = self.started.is_some() && pilot.game().is_none();
            pilot.fail(
                if has_come_late { Status::Left } else { pilot.log().status },
                cause.clone().unwrap_or("the match got no further".into()),
            );
        }
        // All sessions stay until all logs are taken, so that none sees another leave.
        let absent = self
            .latecomers
            .iter()
            .filter(|slot| self.started.is_some() && !self.pilots.contains_key(slot));
        let absent: Vec<_> = absent.copied().collect();
        let (_sessions, mut logs): (Vec<_>, Vec<_>) =
            self.pilots.into_values().map(Pilot::into_parts).unzip();
        absent.into_iter().for_each(|slot| logs.insert(slot, Log::of_absentee(SeatId(slot as u8))));
        Ok(logs)
    }

    fn is_over(&self) -> bool {
        let failed_to_join = self.started.is_none() && self.pilots.values().any(Pilot::is_done);
        // A spectator may have come after the end.
        let is_idle = |pilot: &Pilot<W>| {
            pilot.is_done()
                || self.started.is_some()
                    && pilot.game().is_none()
                    && pilot.session().phase() == Phase::Lobby
        };
        failed_to_join
            || self.pilots.values().any(Pilot::is_done) && self.pilots.values().all(is_idle)
    }

    fn seat_next(&mut self) -> Result<(), InputError> {
        let is_joining = |pilot: &Pilot<W>| pilot.session().phase() == Phase::Joining;
        if self.started.is_some() || self.pilots.values().any(is_joining) {
            return Ok(());
        }
        let mut arrivals = self.cast.arrivals().filter(|slot| !self.latecomers.contains(slot));
        let next = arrivals.nth(self.pilots.len());
        drop(arrivals);
        if let Some(host) =
            self.pilots.get(&self.cast.host()).filter(|_| !self.latecomers.is_empty())
        {
            // Their seats stay closed until the others have their own. All of this fails once the match is loading.
            let occupant = if next.is_some() { Occupant::Closed } else { Occupant::Open };
            for &slot in &self.latecomers {
                _ = host.session().change_lobby(LobbyChange::Seat(SeatId(slot as u8), occupant));
            }
            if next.is_none() {
                _ = host.session().start();
            }
        }
        next.map_or(Ok(()), |slot| self.seat(slot, self.cast.host()))
    }

    fn seat(&mut self, slot: usize, host: usize) -> Result<(), InputError> {
        let (session, meter) = (self.open(slot, host)?, self.network.meter(self.machines[slot]));
        let mut pilot = Pilot::new(session, self.workload.clone(), Some(self.length), meter);
        pilot.set_frame(self.frame.unwrap_or_default());
        pilot.set_slot(SeatId(slot as u8));
        let ejections = self.faults.iter().filter(|fault| fault.kind == FaultKind::Eject);
        let ejections: Vec<_> =
            ejections.map(|fault| (fault.at, SeatId(fault.slot as u8))).collect();
        // Game time may run ahead of the time at which faults are injected.
        if ejections.iter().any(|&(_, seat)| seat.index() == slot) {
            pilot.mark_touched();
        }
        pilot.set_script(ejections, self.save.clone());
        if let Some((_, target)) = self.replays.iter().find(|&&(recorder, _)| recorder == slot) {
            target.open()?.into_iter().for_each(|recording| pilot.record(recording));
        }
        self.pilots.insert(slot, pilot);
        // The golden ratio spreads the peers' frames evenly, however many they are.
        let phase = (self.seed % 1000 + 1) as f64 * slot as f64 * 0.618_033_988_749_895;
        let first_frame = self.frame.unwrap_or_default().mul_f64(phase.fract());
        self.network.wake_at(self.machines[slot], Some(self.network.now() + first_frame));
        Ok(())
    }

    fn config_of(&self, slot: usize) -> Config {
        self.config.clone().player_name(format!("Slot {slot}")).spectate(self.cast.spectates(slot))
    }

    fn open(&mut self, slot: usize, host: usize) -> Result<Session<CommandOf<W>>, InputError> {
        let save = self.save.clone().filter(|_| slot == host);
        let (machine, config) =
            (self.machines[slot], save.into_iter().fold(self.config_of(slot), Config::resume));
        Ok(match (slot == host, self.meets_in_room.then(|| RoomCode::from_random(0))) {
            (true, None) => self.network.host(machine, config)?,
            (true, Some(code)) => self.network.host_room(machine, code, config)?,
            (false, None) => self.network.join(machine, self.machines[host], config)?,
            (false, Some(code)) => self.network.join_room(machine, code, config)?,
        })
    }

    fn present_host(&self) -> Option<usize> {
        let is_host = |pilot: &Pilot<W>| {
            !pilot.is_done()
                && pilot
                    .session()
                    .lobby()
                    .is_some_and(|lobby| Some(lobby.host()) == pilot.session().own_id())
        };
        self.pilots.iter().find(|(_, pilot)| is_host(pilot)).map(|(&host, _)| host)
    }

    /// A spectator has no ticket, and joins whoever is the host by now.
    fn revive(&mut self, slot: usize) -> Result<(), InputError> {
        let host = self.present_host();
        let (machine, config) = (self.machines[slot], self.config_of(slot));
        let session = match (self.pilots[&slot].ticket(), host) {
            (Some(ticket), _) => self.network.rejoin(machine, ticket, config)?,
            (None, Some(host)) if self.cast.spectates(slot) => self.open(slot, host)?,
            (None, _) => return Ok(()),
        };
        self.pilots.entry(slot).and_modify(|pilot| pilot.revive(session));
        self.network.wake_at(machine, Some(self.network.now()));
        Ok(())
    }

    /// A player whose ticket has found nobody tries again, for as long as somebody is still playing.
    fn try_ticket_again(&mut self, slot: usize) -> Result<(), InputError> {
        let is_playing = |pilot: &Pilot<W>| !pilot.is_done() && pilot.game().is_some();
        if self.pilots.get(&slot).is_some_and(Pilot::has_found_nobody)
            && self.pilots.values().any(is_playing)
        {
            self.revive(slot)?;
            // A ticket that names nobody fails at once.
            let again_at = self.network.now() + Duration::from_millis(100);
            self.pilots.entry(slot).and_modify(|pilot| pilot.freeze_until(again_at));
        }
        Ok(())
    }

    /// Returns the last tick that has run there.
    fn run_frame(&mut self, machine: Machine) -> Option<TickNumber> {
        let (now, pilot) = (self.network.now(), self.pilots.get_mut(&machine.index())?);
        let wanted = pilot.poll(now, |_| {});
        self.network.wake_at(machine, self.frame.map(|frame| now + frame).or(wanted));
        if self.started.is_none() && pilot.log().started.is_some() {
            self.started = Some(now);
            self.network.start_conditions();
        }
        Some(pilot.log().tick())
    }

    /// The slots that may rightly be out because of this fault.
    fn touched_by(&self, fault: Fault) -> Vec<usize> {
        let players = (0..self.cast.slots()).filter(|&slot| !self.cast.spectates(slot));
        let named = fault.slots();
        let (inside, outside): (Vec<_>, Vec<_>) = players.partition(|slot| named.contains(slot));
        match fault.kind {
            FaultKind::Burst { .. }
            | FaultKind::Pause(_)
            | FaultKind::Speed(_)
            | FaultKind::HandOver(_)
            | FaultKind::Join
            | FaultKind::Save
            | FaultKind::PlayOn => Vec::new(),
            // A line between two sides is no more the one's than the other's, and the smaller side goes.
            FaultKind::Outage(_) | FaultKind::Split { .. } if inside.len() >= outside.len() => {
                (0..self.cast.slots()).collect()
            }
            _ => named,
        }
    }

    fn inject_next_fault(&mut self) -> Result<(), InputError> {
        let Some(fault @ Fault { slot, kind, .. }) = self.faults.pop_front() else { return Ok(()) };
        if kind == FaultKind::Join && !self.pilots.contains_key(&slot) {
            return self.present_host().map_or(Ok(()), |host| self.seat(slot, host));
        }
        for slot in self.touched_by(fault) {
            self.pilots.entry(slot).and_modify(Pilot::mark_touched);
        }
        let receiver = if let FaultKind::HandOver(to) = kind { self.pilots.get(&to) } else { None };
        let receiver = receiver.and_then(|pilot| pilot.log().own_id());
        let (now, machine, Some(pilot)) =
            (self.network.now(), self.machines[slot], self.pilots.get_mut(&slot))
        else {
            return Ok(());
        };
        match kind {
            FaultKind::Revive if pilot.log().status == Status::Dead => self.revive(slot)?,
            FaultKind::Revive | FaultKind::Join => {}
            FaultKind::Fade
            | FaultKind::Kill
            | FaultKind::Restart(_)
            | FaultKind::Burst { .. }
            | FaultKind::Leave
            | FaultKind::Save
            | FaultKind::PlayOn
                if pilot.is_done() => {}
            FaultKind::Fade => {
                let unlucky = codec::hash(self.seed, &[slot as u8]);
                for &other in
                    self.machines.iter().filter(|other| unlucky >> (other.index() % 64) & 1 == 1)
                {
                    self.network.cut(machine, other, LAST_GASP + Duration::from_micros(1));
                }
            }
            FaultKind::Kill | FaultKind::Restart(_) => {
                self.network.kill(machine);
                pilot.fail(Status::Dead, "it was killed".into());
            }
            FaultKind::Pause(lasts) => {
                // Like a speed or a kick, it fails if this peer is in no position to ask.
                _ = pilot.session().request(PaceRequest::Pause);
                self.pilots
                    .values_mut()
                    .for_each(|pilot| pilot.resume_at(now.saturating_add(lasts)));
            }
            FaultKind::Speed(speed) => _ = pilot.session().request(PaceRequest::Speed(speed)),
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
            FaultKind::Hitch(lasts) => pilot.freeze_until(now.saturating_add(lasts)),
            FaultKind::Leave => {
                pilot.session().leave();
                self.network.wake_at(machine, Some(now));
            }
            FaultKind::Kick => {
                // Only the host's attempt succeeds.
                let victim = pilot.session().own_id();
                let living = self.pilots.values().filter(|pilot| !pilot.is_done());
                living.for_each(|pilot| _ = victim.map(|victim| pilot.session().kick(victim)));
            }
            FaultKind::Slow(cost) => pilot.set_tick_cost(cost),
            FaultKind::Burst { count, bytes } => pilot.burst(now, count, bytes),
            FaultKind::Rebind => self.network.rebind(machine),
            FaultKind::Desync => pilot.corrupt(),
            FaultKind::Diverge => pilot.diverge(),
            FaultKind::HandOver(_) => receiver.into_iter().for_each(|to| pilot.hand_over(to)),
            FaultKind::Save | FaultKind::PlayOn => {
                if kind == FaultKind::Save {
                    pilot.save()
                } else {
                    pilot.session().play_on()
                }
                self.network.wake_at(machine, Some(now));
            }
            // It is in every pilot's rules from the start.
            FaultKind::Eject => {}
        }
        Ok(())
    }
}
