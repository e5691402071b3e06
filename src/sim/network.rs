//! Machines in virtual time, each with a clock of its own and a real session.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::fault::Weather;
use super::internet::{Delivery, Internet, Line};
use super::rooms::Rooms;
use super::{Forgery, LinkTrace, Meter, Nat, Profile, Router, Servers, TurnHabit, TurnUsage};
use super::{servers, turn_server};
use crate::ids::PeerId;
use crate::net::{
    Address, Datagram, IoReply, IoRequest, NetworkSetup, RoomCode, RoomInput, RoomPeer,
};
use crate::session::{Config, ConfigError, Driver, Endpoint, Opening, Session, WaitMode};
use crate::sync::Ticket;
use crate::time::{Moment, from_micros, micros};

const LARGEST_DRIFT_PPM: i64 = 100;
const LOOK_UP_TIME: Duration = Duration::from_millis(30);
const MILLION: i128 = 1_000_000;

/// One computer on a simulated [`Network`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Machine(pub(super) usize);

impl Machine {
    /// Machines count from 0, in the order in which they were added.
    pub fn index(self) -> usize {
        self.0
    }
}

#[derive(Clone, Copy)]
struct Clock {
    origin: i64,
    drift_ppm: i64,
}

impl Clock {
    fn read(self, now: Duration) -> Moment {
        let drift = i128::from(micros(now)) * i128::from(self.drift_ppm) / MILLION;
        Moment::from_micros(self.origin + micros(now) + drift as i64)
    }

    /// A true time, at most a microsecond or two late, at which the clock has reached `moment`.
    fn when(self, moment: Moment) -> Duration {
        let shown = i128::from(moment.micros().saturating_sub(self.origin));
        from_micros(
            (shown * MILLION / (MILLION + i128::from(self.drift_ppm))).clamp(0, 1 << 56) as i64 + 2,
        )
    }
}

struct Computer {
    clock: Clock,
    inbox: VecDeque<(Address, Vec<u8>)>,
    replies: VecDeque<IoReply>,
    engine_wakes: Option<Duration>,
    game_wakes: Option<Duration>,
    /// Nothing tends its session but the game.
    polled: bool,
    /// Counts its sessions, so that the driver of a dead one is cut off.
    life: u32,
}

impl Computer {
    fn wakes(&self) -> Option<Duration> {
        self.game_wakes.into_iter().chain(self.engine_wakes.filter(|_| !self.polled)).min()
    }
}

struct World {
    now: Duration,
    internet: Internet,
    computers: Vec<Computer>,
}

impl World {
    /// Moves time to the next thing that wakes a machine, if that comes by `until`.
    fn advance(&mut self, until: Duration) -> Option<Machine> {
        loop {
            let timers = self.computers.iter().enumerate();
            let timer =
                timers.filter_map(|(index, computer)| Some((computer.wakes()?, index))).min();
            let horizon = timer.map_or(until, |(at, _)| at.min(until));
            let Some(arrival) = self.internet.next_arrival().filter(|&at| at <= horizon) else {
                self.now = self.now.max(horizon);
                let (_, index) = timer.filter(|&(at, _)| at <= until)?;
                let (computer, now) = (&mut self.computers[index], self.now);
                computer.game_wakes.take_if(|at| *at <= now);
                computer.engine_wakes = None;
                return Some(Machine(index));
            };
            self.now = self.now.max(arrival);
            if let Some((to, delivery)) = self.internet.deliver() {
                let computer = &mut self.computers[to.0];
                match delivery {
                    Delivery::Datagram(from, bytes) => computer.inbox.push_back((from, bytes)),
                    Delivery::Reply(reply) => computer.replies.push_back(reply),
                }
                if !computer.polled {
                    return Some(to);
                }
            }
        }
    }
}

#[derive(Clone)]
struct Shared(Arc<Mutex<World>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The software on a machine. It is apart from the world, which its driver locks.
#[derive(Default)]
struct Install {
    endpoint: Option<Arc<Endpoint>>,
    polled: bool,
    servers: Servers,
    code: Option<RoomCode>,
}

/// A simulated network, on which real [`Session`]s run in virtual time.
///
/// The same seed and the same calls give the same run. The machines' clocks start at unrelated
/// values and drift by up to 100 parts in a million. Time moves only in [`step`](Self::step), so
/// the calls of a session that block have no place here.
///
/// ```
/// use std::time::Duration;
/// use quickmarch::Config;
/// use quickmarch::sim::Network;
///
/// let mut network = Network::new("awful".parse()?, 1);
/// let (here, there) = (network.add_machine(), network.add_machine());
/// let host = network.host::<u8>(here, Config::new("game", "1"))?;
/// let _guest = network.join::<u8>(there, here, Config::new("game", "1").player_name("Joan"))?;
/// network.run_for(Duration::from_secs(5), |_| {});
/// assert_eq!(host.lobby().unwrap().members()[1].name(), "Joan");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Network {
    world: Shared,
    installs: Vec<Install>,
    rooms: Rooms,
    rng: ChaCha8Rng,
}

impl Network {
    /// An empty network at time zero.
    pub fn new(profile: Profile, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let internet = Internet::new(profile, ChaCha8Rng::from_rng(&mut rng));
        let world = World { now: Duration::ZERO, internet, computers: Vec::new() };
        Self {
            world: Shared(Arc::new(Mutex::new(world))),
            installs: Vec::new(),
            rooms: Rooms::default(),
            rng,
        }
    }

    /// Adds a machine with a public address.
    pub fn add_machine(&mut self) -> Machine {
        self.add_machine_behind(None)
    }

    /// Adds a NAT router, with a public address or behind another router.
    pub fn add_router(&mut self, nat: Nat, behind: Option<Router>) -> Router {
        self.world.lock().internet.topology.add_router(nat, behind)
    }

    /// Adds a machine behind a router, which others may share.
    pub fn add_machine_behind(&mut self, router: Option<Router>) -> Machine {
        let origin = self.rng.random_range(0..1 << 48);
        let clock = Clock {
            origin,
            drift_ppm: self.rng.random_range(-LARGEST_DRIFT_PPM..=LARGEST_DRIFT_PPM),
        };
        let mut world = self.world.lock();
        world.internet.lines.push(Line::default());
        world.internet.topology.add_machine(router);
        world.computers.push(Computer {
            clock,
            inbox: VecDeque::new(),
            replies: VecDeque::new(),
            engine_wakes: None,
            game_wakes: None,
            polled: false,
            life: 0,
        });
        self.installs.push(Install::default());
        Machine(self.installs.len() - 1)
    }

    /// The servers that later sessions on a machine use. Those in a [`Config`] are ignored here.
    pub fn set_servers(&mut self, machine: Machine, servers: Servers) {
        self.installs[machine.0].servers = servers;
    }

    /// Opens a lobby on a machine, in place of whatever ran there.
    ///
    /// With [`Config::background_thread`] off, the session runs only when it is called, and the
    /// machine wakes only for [`wake_at`](Self::wake_at).
    pub fn host<C>(&mut self, machine: Machine, config: Config) -> Result<Session<C>, ConfigError> {
        self.open(machine, config, Opening::Host(None))
    }

    /// As [`host`](Self::host), in a room on the network's own room server.
    pub fn host_room<C>(
        &mut self,
        machine: Machine,
        code: RoomCode,
        config: Config,
    ) -> Result<Session<C>, ConfigError> {
        self.open(machine, config, Opening::Host(Some(code)))
    }

    /// Joins the lobby whose host is in this room.
    pub fn join_room<C>(
        &mut self,
        machine: Machine,
        code: RoomCode,
        config: Config,
    ) -> Result<Session<C>, ConfigError> {
        self.open(machine, config, Opening::JoinRoom(code))
    }

    /// Joins the lobby on the machine `host`.
    pub fn join<C>(
        &mut self,
        machine: Machine,
        host: Machine,
        config: Config,
    ) -> Result<Session<C>, ConfigError> {
        let address = self.world.lock().internet.address_of(host);
        self.open(machine, config, Opening::Join(vec![address]))
    }

    /// Goes back into a match with a ticket.
    pub fn rejoin<C>(
        &mut self,
        machine: Machine,
        ticket: &Ticket,
        config: Config,
    ) -> Result<Session<C>, ConfigError> {
        self.open(machine, config, Opening::Rejoin(ticket.clone()))
    }

    fn open<C>(
        &mut self,
        machine: Machine,
        config: Config,
        opening: Opening,
    ) -> Result<Session<C>, ConfigError> {
        let (polled, settings) = (!config.background_thread, config.check_for(&opening)?);
        let (driver, address) = self.plug_in(machine, polled);
        let install = &mut self.installs[machine.0];
        install.code = opening.code();
        let place = NetworkSetup {
            local: vec![address],
            servers: install.servers.list(),
            has_room: install.code.is_some(),
        };
        let endpoint = Endpoint::new(driver, self.rng.random(), settings, place, opening);
        (install.endpoint, install.polled) = (Some(Arc::clone(&endpoint)), polled);
        self.attend_room(machine);
        Ok(Session::new(endpoint, Some(address)))
    }

    /// Ends whatever runs on a machine, and gives its clock and its line to something new.
    pub(super) fn plug_in(&mut self, machine: Machine, polled: bool) -> (Box<dyn Driver>, Address) {
        self.kill(machine);
        let life = {
            let computer = &mut self.world.lock().computers[machine.0];
            computer.polled = polled;
            computer.life
        };
        let driver = Box::new(Virtual { world: self.world.clone(), machine, life });
        (driver, self.world.lock().internet.address_of(machine))
    }

    /// The time since the network was made.
    pub fn now(&self) -> Duration {
        self.world.lock().now
    }

    /// Starts the clock of the profile and the link traces, which stand at their beginning until
    /// then.
    pub fn start_conditions(&mut self) {
        let world = &mut *self.world.lock();
        world.internet.epoch = Some(world.now);
    }

    /// Makes [`step`](Self::step) return `machine` at this time, in place of any time set before.
    pub fn wake_at(&mut self, machine: Machine, time: Option<Duration>) {
        self.world.lock().computers[machine.0].game_wakes = time;
    }

    /// Moves time on to the next arrival or deadline, and returns the machine that it concerns,
    /// whose game should now run. Returns `None` on reaching `until`.
    pub fn step(&mut self, until: Duration) -> Option<Machine> {
        loop {
            let signal_at = self.rooms.next_delivery().filter(|&at| at <= until);
            let woken = self.world.lock().advance(signal_at.unwrap_or(until));
            let (machine, input) = match (
                woken,
                signal_at.and_then(|_| woken.is_none().then(|| self.rooms.deliver())?),
            ) {
                (Some(machine), _) => (machine, None),
                (None, Some((machine, input))) => (machine, Some(input)),
                (None, None) if signal_at.is_some() => continue,
                (None, None) => return None,
            };
            let Install { endpoint, polled, .. } = &self.installs[machine.0];
            let only_signalled = *polled && input.is_some();
            match (endpoint, input) {
                (Some(endpoint), Some(input)) => {
                    endpoint.act(|engine, now| engine.mesh.on_room(now, input))
                }
                (Some(endpoint), None) if !polled => drop(endpoint.pump()),
                _ => {}
            }
            self.attend_room(machine);
            if !only_signalled {
                return Some(machine);
            }
        }
    }

    /// Does for a session what the thread that attends a real room does.
    fn attend_room(&mut self, machine: Machine) {
        let Install { endpoint: Some(endpoint), code: Some(code), .. } = &self.installs[machine.0]
        else {
            return;
        };
        let now = self.now();
        if now < self.world.lock().internet.lines[machine.0].down_until {
            if self.rooms.id_of(machine).is_some() {
                self.rooms.leave(machine);
                endpoint.act(|engine, now| {
                    engine.mesh.on_room(now, RoomInput::Closed("the network is down".into()))
                });
            }
            return;
        }
        endpoint.with(|engine, _| {
            let id = self.rooms.id_of(machine);
            while let Some((id, (to, text))) =
                id.and_then(|id| Some((id, engine.mesh.room().poll_signal()?)))
            {
                self.rooms.signal(now, id, to, text);
            }
            match (id, !engine.mesh.room().take_stale() && engine.mesh.room().is_wanted()) {
                (None, true) => self.rooms.enter(now, machine, code),
                (Some(_), false) => {
                    self.rooms.leave(machine);
                    engine.mesh.room().on_left();
                }
                _ => {}
            }
        });
    }

    /// Takes steps for this long, and calls `run_game` after each.
    pub fn run_for(&mut self, duration: Duration, mut run_game: impl FnMut(Machine)) {
        let until = self.now().saturating_add(duration);
        while let Some(machine) = self.step(until) {
            run_game(machine);
        }
    }

    /// Adds a recorded delay to all that a machine sends and receives.
    pub fn set_link(&mut self, machine: Machine, trace: LinkTrace) {
        self.world.lock().internet.lines[machine.0].trace = Some(trace);
    }

    /// Limits what one machine can send, in place of the profile's [limit](Profile::with_uplink).
    pub fn set_uplink(&mut self, machine: Machine, bits_per_second: u64) {
        self.world.lock().internet.lines[machine.0].uplink_speed = Some(bits_per_second);
    }

    /// Lets nothing reach or leave a machine for so long.
    pub fn disconnect(&mut self, machine: Machine, duration: Duration) {
        let world = &mut *self.world.lock();
        let until = &mut world.internet.lines[machine.0].down_until;
        *until = world.now.saturating_add(duration).max(*until);
    }

    /// Lets no datagram reach or leave a machine from now on. It still reaches the room server,
    /// and the TURN server over TCP.
    pub fn block_udp(&mut self, machine: Machine) {
        self.world.lock().internet.lines[machine.0].blocks_udp = true;
    }

    /// Gives the TURN server a habit of some real one's, from now on.
    pub fn add_turn_habit(&mut self, habit: TurnHabit) {
        self.world.lock().internet.server.habits.push(habit);
    }

    /// The STUN and TURN server is down for so long, and has then forgotten every allocation.
    pub fn restart_turn_server(&mut self, down_for: Duration) {
        let world = &mut *self.world.lock();
        world.internet.server.restart(world.now.saturating_add(down_for));
        world.internet.reset_connections(world.now);
    }

    /// What the TURN server has done so far.
    pub fn turn_usage(&self) -> TurnUsage {
        let world = self.world.lock();
        world.internet.server.usage(world.now)
    }

    /// Breaks the path from one machine to another for so long, in that direction only.
    pub fn cut(&mut self, from: Machine, to: Machine, duration: Duration) {
        let world = &mut *self.world.lock();
        let until = world.internet.cuts.entry((from, to)).or_default();
        *until = world.now.saturating_add(duration).max(*until);
    }

    /// Makes a machine's router forget all its flows, so that the machine gets new outside ports.
    pub fn rebind(&mut self, machine: Machine) {
        let internet = &mut self.world.lock().internet;
        internet.topology.rebind(machine);
        internet.break_connections(machine);
    }

    /// Gives a machine a new address behind another router or none, as when a laptop goes from
    /// Wi-Fi to a mobile network. Its session is not told.
    pub fn move_machine(&mut self, machine: Machine, router: Option<Router>) {
        let internet = &mut self.world.lock().internet;
        internet.topology.move_machine(machine, router);
        internet.break_connections(machine);
    }

    pub(super) fn add_weather(
        &mut self,
        machine: Machine,
        weather: Weather,
        percent: u8,
        duration: Duration,
    ) {
        let world = &mut *self.world.lock();
        world.internet.lines[machine.0].weather.push((
            weather,
            percent,
            world.now.saturating_add(duration),
        ));
    }

    /// Changes the speed of a machine's clock, with no jump.
    pub(super) fn set_drift(&mut self, machine: Machine, drift_ppm: i64) {
        let world = &mut *self.world.lock();
        let clock = &mut world.computers[machine.0].clock;
        let jump =
            Clock { drift_ppm, ..*clock }.read(world.now).micros_after(clock.read(world.now));
        *clock = Clock { origin: clock.origin - jump, drift_ppm };
    }

    /// Ends a machine's session as a crash would, with no goodbye.
    pub fn kill(&mut self, machine: Machine) {
        self.installs[machine.0].endpoint = None;
        self.rooms.leave(machine);
        let world = &mut *self.world.lock();
        world.internet.on_killed(machine);
        let computer = &mut world.computers[machine.0];
        computer.life += 1;
        computer.inbox.clear();
        computer.replies.clear();
        (computer.engine_wakes, computer.game_wakes, computer.polled) = (None, None, true);
    }

    /// Has a machine's session send bytes of our choice to another member.
    #[doc(hidden)]
    pub fn forge(&mut self, machine: Machine, to: PeerId, layer: Forgery, bytes: &[u8]) {
        if let Some(endpoint) = &self.installs[machine.0].endpoint {
            endpoint.act(|engine, now| layer.send(now, to, bytes, &mut engine.mesh));
        }
    }

    /// Hands a machine a datagram as if another had sent it, or with none the STUN and TURN server.
    #[doc(hidden)]
    pub fn forge_datagram(&mut self, machine: Machine, from: Option<Machine>, bytes: &[u8]) {
        let world = &mut *self.world.lock();
        let from = from.map_or(SocketAddr::from(turn_server::ADDRESS).into(), |from| {
            world.internet.address_of(from)
        });
        world.computers[machine.0].inbox.push_back((from, bytes.to_vec()));
    }

    /// Hands a machine a signal from a stranger in its room.
    #[doc(hidden)]
    pub fn forge_signal(&mut self, machine: Machine, text: String) {
        if let Some(endpoint) = &self.installs[machine.0].endpoint {
            endpoint
                .act(|engine, now| engine.mesh.on_room(now, RoomInput::Signal(RoomPeer(0), text)));
        }
    }

    /// The count of what a machine sends.
    pub fn meter(&self, machine: Machine) -> Meter {
        self.world.lock().internet.lines[machine.0].meter.clone()
    }
}

impl std::fmt::Debug for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Network").field("now", &self.now()).finish_non_exhaustive()
    }
}

struct Virtual {
    world: Shared,
    machine: Machine,
    life: u32,
}

impl Virtual {
    /// The world, unless this session has been killed.
    fn world(&self) -> Option<MutexGuard<'_, World>> {
        Some(self.world.lock()).filter(|world| world.computers[self.machine.0].life == self.life)
    }
}

impl Driver for Virtual {
    fn now(&self) -> Moment {
        let world = self.world.lock();
        world.computers[self.machine.0].clock.read(world.now)
    }

    fn receive(&mut self, buffer: &mut [u8]) -> Option<(usize, Address)> {
        let (from, bytes) = self.world()?.computers[self.machine.0].inbox.pop_front()?;
        let length = bytes.len().min(buffer.len());
        buffer[..length].copy_from_slice(&bytes[..length]);
        Some((length, from))
    }

    fn send(&mut self, datagram: Datagram<'_>) {
        if let Some(mut world) = self.world() {
            let now = world.now;
            world.internet.send(now, self.machine, &datagram);
        }
    }

    fn request(&mut self, request: IoRequest) {
        let Some(mut world) = self.world() else { return };
        let (now, internet) = (world.now, &mut world.internet);
        match request {
            IoRequest::LookUp(host) => {
                let outcome = servers::look_up(&host);
                internet.reply(now + LOOK_UP_TIME, self.machine, IoReply::LookedUp(host, outcome));
            }
            IoRequest::Connect { stream, to, .. } => {
                internet.connect(now, self.machine, stream, to)
            }
            IoRequest::Disconnect(stream) => internet.disconnect(self.machine, stream),
            IoRequest::MapPort(_) | IoRequest::UnmapPort => {
                unreachable!("no machine is told to map a port")
            }
        }
    }

    fn poll_reply(&mut self) -> Option<IoReply> {
        self.world()?.computers[self.machine.0].replies.pop_front()
    }

    fn schedule(&mut self, deadline: Option<Moment>) -> Option<Moment> {
        let mut world = self.world()?;
        let soonest = world.now + Duration::from_micros(1);
        let computer = &mut world.computers[self.machine.0];
        computer.engine_wakes = deadline.map(|at| computer.clock.when(at).max(soonest));
        deadline
    }

    fn wait_mode(&self) -> WaitMode {
        WaitMode::Woken
    }

    fn allows_threads(&self) -> bool {
        false
    }
}
