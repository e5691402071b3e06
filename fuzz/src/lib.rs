//! A small table of sessions for the targets that attack one.

use std::time::Duration;

use quickmarch::sim::{Machine, Network, Servers};
use quickmarch::{Config, Event, Game, Session, Tick};

/// Its commands nest and have lengths, so that decoding them is worth fuzzing.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Tally(u64);

pub type Command = Vec<Option<String>>;

impl Game for Tally {
    type Command = Command;

    fn step(&mut self, tick: &Tick<Command>) {
        self.0 += tick.commands().map(|(_, command)| command.len() as u64).sum::<u64>();
    }
}

pub struct Peer {
    pub machine: Machine,
    pub session: Session<Command>,
    game: Tally,
}

pub struct Table {
    pub network: Network,
    pub peers: Vec<Peer>,
}

impl Table {
    /// A host in a room, and then guests, of whom those past the seats are spectators.
    pub fn gather(seats: usize, peers: usize, servers: Servers) -> Self {
        let mut table = Self { network: Network::new("1".parse().unwrap(), 1), peers: Vec::new() };
        for index in 0..peers {
            let config = Config::new("fuzz", "1")
                .seats(seats)
                .tick_rate(10)
                .spectators(1)
                .silence_timeout(Duration::from_millis(400));
            let (machine, code) = (table.network.add_machine(), "room".parse().unwrap());
            table.network.set_servers(machine, servers);
            let session = match table.peers.first() {
                None => table.network.host_room(machine, code, config),
                Some(host) => {
                    table.network.join(machine, host.machine, config.spectate(index >= seats))
                }
            };
            table.peers.push(Peer { machine, session: session.unwrap(), game: Tally::default() });
            table.run(20);
        }
        table
    }

    pub fn start(&mut self) {
        self.peers.iter().for_each(|peer| _ = peer.session.set_ready(true));
        self.run(250);
    }

    /// Panics if the sessions keep waking with no time passing.
    pub fn run(&mut self, millis: u64) {
        let mut steps = 0;
        self.network.run_for(Duration::from_millis(millis), |machine| {
            steps += 1;
            assert!(steps < 2000 + millis * 200, "a session is spinning");
            let Some(Peer { session, game, .. }) = self.peers.get_mut(machine.index()) else {
                return;
            };
            for event in session.events() {
                if matches!(event, Event::Loading(_)) {
                    _ = session.loaded(game);
                }
            }
            _ = session.advance(game);
        });
    }
}
