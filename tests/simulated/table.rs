//! Some players at a simulated table, with a game that remembers all that it is told.

use std::time::Duration;

use quickmarch::sim::{Machine, Network};
use quickmarch::{
    Change, Config, Diagnosis, Event, Finished, Game, Issued, LobbyEvent, MatchResult, MatchSetup,
    Petition, Phase, Save, SeatId, Session, SessionError, Tick, TickNumber, Ticket,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Number(u32),
    Bytes(Vec<u8>),
    Eject(SeatId),
    BeStrict,
    Finish,
    /// Finishes the match on a machine whose sum is this.
    FinishOn(u64),
    /// Ejects the seat only where the game is `quirky`.
    EjectIfQuirky(SeatId),
    /// Finishes the match with this seat as the winner, or with seat 1 where the game is `quirky`.
    Win(SeatId),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Recorder {
    pub sum: u64,
    /// Only whoever paused may resume, while that peer is playing.
    pub is_strict: bool,
    #[serde(skip)]
    pub is_quirky: bool,
    #[serde(skip)]
    pub commands: Vec<(TickNumber, Issued<Order>)>,
    #[serde(skip)]
    pub changes: Vec<(TickNumber, Change)>,
}

impl Recorder {
    pub fn orders_of(&self, seat: u8) -> Vec<Order> {
        let own = self.commands.iter().filter(|(_, issued)| issued.seat == SeatId(seat));
        own.map(|(_, issued)| issued.command.clone()).collect()
    }
}

impl Game for Recorder {
    type Command = Order;

    fn step(&mut self, tick: &Tick<Order>) {
        self.changes.extend(tick.changes().iter().map(|change| (tick.number(), change.clone())));
        for issued in tick.issued() {
            self.commands.push((tick.number(), issued.clone()));
            match &issued.command {
                Order::Number(n) => self.sum = self.sum.wrapping_mul(31).wrapping_add((*n).into()),
                Order::Bytes(bytes) => self.sum ^= bytes.len() as u64,
                Order::Eject(seat) => tick.eject(*seat),
                Order::BeStrict => self.is_strict = true,
                Order::Finish => tick.finish(),
                Order::FinishOn(sum) if *sum == self.sum => tick.finish(),
                Order::EjectIfQuirky(seat) if self.is_quirky => tick.eject(*seat),
                Order::Win(seat) => {
                    tick.finish_with(if self.is_quirky { &SeatId(1) } else { seat })
                }
                Order::FinishOn(_) | Order::EjectIfQuirky(_) => {}
            }
        }
    }

    fn permits(&self, petition: &Petition) -> bool {
        let owner =
            petition.pace.paused_by.filter(|&pauser| self.is_strict && petition.is_playing(pauser));
        owner.is_none_or(|owner| owner == petition.by)
    }
}

pub type Player = PlayerOf<Recorder>;
pub type Table = TableOf<Recorder>;

pub struct PlayerOf<G> {
    pub machine: Machine,
    pub session: Session<Order>,
    pub game: G,
    pub setup: Option<MatchSetup>,
    pub events: Vec<(Duration, Event)>,
    /// Its game loads when asked to, and runs its ticks.
    pub awake: bool,
}

impl<G: Game<Command = Order> + Default> PlayerOf<G> {
    fn run_frame(&mut self, now: Duration) {
        for event in self.session.events() {
            if let Event::Loading(setup) = &event {
                (self.game, self.setup) = (G::default(), Some(setup.clone()));
                if self.awake {
                    self.session.loaded(&self.game).unwrap();
                }
            }
            self.events.push((now, event));
        }
        if self.awake {
            _ = self.session.advance(&mut self.game);
        }
    }

    pub fn find<T>(&self, pick: impl Fn(&Event) -> Option<T>) -> Vec<T> {
        self.events.iter().filter_map(|(_, event)| pick(event)).collect()
    }

    pub fn has(&self, wanted: impl Fn(&Event) -> bool) -> bool {
        self.events.iter().any(|(_, event)| wanted(event))
    }

    pub fn ticket(&self) -> Ticket {
        self.find(
            |event| if let Event::Ticket(ticket) = event { Some(ticket.clone()) } else { None },
        )
        .pop()
        .unwrap()
    }

    pub fn lobby_events(&self) -> Vec<LobbyEvent> {
        self.find(|event| if let Event::Lobby(event) = event { Some(event.clone()) } else { None })
    }

    pub fn diagnoses(&self) -> Vec<Diagnosis> {
        self.find(
            |event| if let Event::Diagnosed(found) = event { Some(found.clone()) } else { None },
        )
    }

    pub fn finishes(&self) -> Vec<Finished> {
        self.find(|event| if let Event::Finished(end) = event { Some(end.clone()) } else { None })
    }

    pub fn results(&self) -> Vec<MatchResult> {
        self.finishes().iter().map(|end| end.result).collect()
    }

    pub fn saves(&self) -> Vec<Save> {
        self.find(|event| if let Event::Saved(save) = event { Some(save.clone()) } else { None })
    }

    pub fn ending(&self) -> Option<SessionError> {
        self.find(|event| if let Event::Ended(why) = event { Some(why.clone()) } else { None })
            .pop()
    }
}

pub struct TableOf<G> {
    pub network: Network,
    pub players: Vec<PlayerOf<G>>,
}

pub fn config() -> Config {
    Config::new("test", "1.0")
}

/// Nobody trails, so a halt lasts until its cause is back or is dropped.
pub fn endless_patience() -> Config {
    config().patience(secs(60.0))
}

fn ends_alike<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    a.ends_with(b) || b.ends_with(a)
}

pub fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

impl<G: Game<Command = Order> + Default> TableOf<G> {
    pub fn empty(net: &str, seed: u64) -> Self {
        Self { network: Network::new(net.parse().unwrap(), seed), players: Vec::new() }
    }

    /// A lobby with only its host.
    pub fn hosted(net: &str, seed: u64, config: Config) -> Self {
        let mut table = Self::empty(net, seed);
        let machine = table.network.add_machine();
        let session = table.network.host(machine, config).unwrap();
        table.seat(machine, session);
        table
    }

    /// A full lobby.
    pub fn gathered(net: &str, seed: u64, players: usize, config: Config) -> Self {
        let mut table = Self::hosted(net, seed, config.clone().seats(players));
        (1..players).for_each(|_| _ = table.join(config.clone()));
        table
    }

    /// A match whose first tick has run everywhere.
    pub fn playing(net: &str, seed: u64, players: usize, config: Config) -> Self {
        let mut table = Self::gathered(net, seed, players, config);
        table.start();
        table
    }

    pub fn seat(&mut self, machine: Machine, session: Session<Order>) -> usize {
        self.players.push(PlayerOf {
            machine,
            session,
            game: G::default(),
            setup: None,
            events: Vec::new(),
            awake: true,
        });
        self.players.len() - 1
    }

    /// Adds a joiner and does not wait for the answer.
    pub fn knock(&mut self, config: Config) -> usize {
        let machine = self.network.add_machine();
        let session = self.network.join(machine, self.players[0].machine, config).unwrap();
        self.seat(machine, session)
    }

    /// Adds a joiner, and returns why it was refused, if it was.
    pub fn join(&mut self, config: Config) -> Option<SessionError> {
        let joiner = self.knock(config);
        self.run_until(|table| table.players[joiner].session.phase() != Phase::Joining);
        self.players[joiner].ending()
    }

    /// The player crashes, and the test forgets its session.
    pub fn crash(&mut self, player: usize) {
        self.network.kill(self.players[player].machine);
        self[player].leave();
    }

    /// Adds a player on a new machine, who has nothing but the bytes of this ticket.
    pub fn rejoin(&mut self, ticket: &Ticket, config: Config) -> usize {
        let (machine, ticket) =
            (self.network.add_machine(), Ticket::from_bytes(&ticket.to_bytes()).unwrap());
        let session = self.network.rejoin(machine, &ticket, config).unwrap();
        self.seat(machine, session)
    }

    pub fn ready_all(&mut self) {
        self.run(2.0);
        self.players.iter().for_each(|player| _ = player.session.set_ready(true));
    }

    pub fn start(&mut self) {
        self.ready_all();
        self.run_until(|table| {
            table.present().all(|player| player.session.stats().tick > TickNumber(0))
        });
    }

    pub fn finish(&mut self) {
        assert!(self.present().any(|player| player.session.submit(Order::Finish).is_ok()));
        self.run_until(|table| {
            table.present().all(|player| player.session.phase() == Phase::Lobby)
        });
        self.run_frames();
    }

    /// The players whose sessions have not ended.
    pub fn present(&self) -> impl Iterator<Item = &PlayerOf<G>> {
        self.players.iter().filter(|player| player.session.phase() != Phase::Ended)
    }

    pub fn run(&mut self, seconds: f64) {
        let until = self.network.now() + secs(seconds);
        self.run_frames();
        while self.step(until) {}
    }

    #[track_caller]
    pub fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        let until = self.network.now() + secs(200.0);
        self.run_frames();
        while !done(self) {
            assert!(self.step(until), "it never happened");
        }
    }

    fn run_frames(&mut self) {
        let now = self.network.now();
        self.players.iter_mut().for_each(|player| player.run_frame(now));
    }

    fn step(&mut self, until: Duration) -> bool {
        let Some(machine) = self.network.step(until) else { return false };
        let now = self.network.now();
        self.players
            .iter_mut()
            .filter(|player| player.machine == machine)
            .for_each(|player| player.run_frame(now));
        true
    }

    /// Has a player ask for a save, and returns what it reads back from that file.
    pub fn save(&mut self, player: usize) -> Save {
        let before = self.players[player].saves().len();
        self[player].save().unwrap();
        self.run_until(|table| table.players[player].saves().len() > before);
        Save::read(&self.players[player].saves()[before].to_bytes()[..]).unwrap()
    }
}

impl Table {
    #[track_caller]
    pub fn assert_agreed(&self) {
        let first = self.present().next().unwrap();
        for player in self.present() {
            let (end, first_end) =
                (player.finishes().pop().unwrap(), first.finishes().pop().unwrap());
            assert!(end.agreed);
            assert_eq!((end.tick, end.checksum), (first_end.tick, first_end.checksum));
            // A restored game remembers only what came after its snapshot.
            assert!(
                ends_alike(&player.game.commands, &first.game.commands)
                    && ends_alike(&player.game.changes, &first.game.changes)
            );
            let was_restored =
                |player: &Player| player.has(|event| matches!(event, Event::Restored { .. }));
            assert!(
                was_restored(player)
                    || was_restored(first)
                    || player.game.commands.len() == first.game.commands.len()
                        && player.game.changes.len() == first.game.changes.len()
            );
        }
    }
}

impl<G> std::ops::Index<usize> for TableOf<G> {
    type Output = Session<Order>;

    fn index(&self, player: usize) -> &Self::Output {
        &self.players[player].session
    }
}
