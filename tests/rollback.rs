//! ggrs over our socket, on the simulated network.
//!
//! ggrs's retries go by the real clock, so these networks lose nothing while it connects.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use ggrs::{
    GgrsRequest, Message, NonBlockingSocket, P2PSession, PredictRepeatLast, SessionBuilder,
    SessionState,
};
use quickmarch::ggrs::{MAX_LEAD_FRAMES, Socket};
use quickmarch::sim::{Machine, Network};
use quickmarch::{Config, Delivery, Event, PeerId, Phase, Route};
use rand::seq::IndexedMutRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

const FRAME: Duration = Duration::from_micros(16_667);
const DELAY: usize = 2;

struct Types;

impl ggrs::Config for Types {
    type Input = [u8; 32];
    type InputPredictor = PredictRepeatLast;
    /// A digest of the inputs so far, after each frame.
    type State = Vec<u64>;
    type Address = PeerId;
}

/// Shows what ggrs sends, and can hand it messages that have not been screened.
#[derive(Clone)]
struct Tapped {
    socket: Socket,
    sent: Rc<RefCell<Vec<Message>>>,
    smuggled: Rc<RefCell<Vec<(PeerId, Message)>>>,
}

impl NonBlockingSocket<PeerId> for Tapped {
    fn send_to(&mut self, message: &Message, to: &PeerId) {
        self.sent.borrow_mut().push(message.clone());
        self.socket.send_to(message, to);
    }

    fn receive_all_messages(&mut self) -> Vec<(PeerId, Message)> {
        [self.smuggled.take(), self.socket.receive_all_messages()].concat()
    }
}

struct Player {
    machine: Machine,
    id: PeerId,
    tap: Tapped,
    rollback: P2PSession<Types>,
    history: Vec<u64>,
    rng: ChaCha8Rng,
}

impl Player {
    fn frame(&mut self) {
        self.rollback.poll_remote_clients();
        if self.rollback.current_state() != SessionState::Running {
            return;
        }
        let handle = self.rollback.local_player_handles()[0];
        self.rollback.add_local_input(handle, self.rng.random()).unwrap();
        for request in self.rollback.advance_frame().unwrap() {
            match request {
                GgrsRequest::SaveGameState { cell, frame } => {
                    cell.save(frame, Some(self.history.clone()), None)
                }
                GgrsRequest::LoadGameState { cell, .. } => self.history = cell.load().unwrap(),
                GgrsRequest::AdvanceFrame { inputs } => {
                    let mix = |sum: u64, byte| sum.wrapping_mul(31).wrapping_add(u64::from(byte));
                    let so_far = self.history.last().copied().unwrap_or(0);
                    self.history.push(inputs.iter().flat_map(|input| input.0).fold(so_far, mix));
                }
            }
        }
    }
}

struct Table {
    network: Network,
    players: Vec<Player>,
}

impl Table {
    /// A match that has run for a second or more.
    fn new(players: usize, window: usize, prepare: impl Fn(&mut Network, &[Machine])) -> Self {
        let mut network = Network::new("20".parse().unwrap(), 1);
        let machines: Vec<_> = (0..players).map(|_| network.add_machine()).collect();
        prepare(&mut network, &machines);
        let config = Config::new("rollback", "1").seats(players).tick_rate(10);
        let mut sessions = vec![network.host(machines[0], config.clone()).unwrap()];
        for &machine in &machines[1..] {
            sessions.push(network.join(machine, machines[0], config.clone()).unwrap());
        }
        sessions.iter().for_each(|session| session.set_ready(true).unwrap());
        network.run_for(Duration::from_secs(8), |_| {});

        let seat = |(mut session, machine): (quickmarch::Session<()>, Machine)| {
            assert_eq!(session.phase(), Phase::Loading);
            let setup = session.wait_for_match().unwrap();
            let socket = Socket::new(session, &setup).unwrap();
            let mut builder = SessionBuilder::new().with_num_players(players).unwrap();
            for (handle, player) in socket.players().into_iter().enumerate() {
                builder = builder.add_player(player, handle).unwrap();
            }
            let tap = Tapped { socket, sent: Rc::default(), smuggled: Rc::default() };
            let rollback = builder
                .with_input_delay(DELAY)
                .with_max_prediction_window(window)
                .with_disconnect_timeout(Duration::from_secs(600))
                .start_p2p_session(tap.clone())
                .unwrap();
            let rng = ChaCha8Rng::seed_from_u64(machine.index() as u64);
            Player { machine, id: setup.own_id(), tap, rollback, history: Vec::new(), rng }
        };
        let mut table =
            Self { network, players: sessions.into_iter().zip(machines).map(seat).collect() };
        table.play(120);
        table
    }

    fn play(&mut self, frames: usize) {
        for _ in 0..frames {
            self.network.run_for(FRAME, |_| {});
            self.players.iter_mut().for_each(Player::frame);
        }
    }

    /// The match goes on at nearly full speed, with one history.
    #[track_caller]
    fn assert_healthy(&mut self) {
        let confirmed = |table: &Self| {
            let frames = table.players.iter().map(|player| player.rollback.confirmed_frame());
            frames.min().unwrap() as usize - DELAY - 1
        };
        let before = confirmed(self);
        self.play(120);
        let last = confirmed(self);
        assert!(last > before + 100, "it got from frame {before} only to {last}");
        assert!(self.players.iter().all(|one| one.history[last] == self.players[0].history[last]));
    }

    /// A message from the second player, in ggrs's layout.
    fn forge(&self, variant: u32, body: impl Serialize) -> Message {
        let genuine = bincode1::serialize(self.players[1].tap.sent.borrow().last().unwrap());
        let forged = bincode1::serialize(&(variant, body)).unwrap();
        bincode1::deserialize(&[&genuine.unwrap()[..2], &forged].concat()).unwrap()
    }

    /// Inputs that go on from the last that the first player has.
    fn forge_inputs(&self, gone: bool, ack: i32, packed: Vec<u8>) -> Message {
        let next = self.players[0].rollback.confirmed_frame() + 1;
        self.forge(2, (vec![(gone, -1); self.players.len()], false, next, ack, packed))
    }

    fn send_to_first(&mut self, message: &Message) {
        let first = self.players[0].id;
        self.players[1].tap.socket.send_to(message, &first);
    }
}

#[test]
fn three_players_agree_though_two_are_relayed_and_then_return_to_the_lobby() {
    let mut table = Table::new(3, 8, |network, machines| {
        network.cut(machines[1], machines[2], Duration::MAX);
        network.cut(machines[2], machines[1], Duration::MAX);
    });
    table.assert_healthy();
    let links = table.players[1].tap.socket.with_session(|session| session.stats().links);
    assert!(links.iter().any(|link| link.route == Route::Peer(table.players[0].id)));

    for finishing in 0..3 {
        table.players[finishing].tap.socket.finish().unwrap();
        table.play(120);
        for player in &table.players {
            let has_finished = player.tap.socket.events().any(|e| matches!(e, Event::Finished(_)));
            assert_eq!(has_finished, finishing == 2);
        }
    }
    let Player { tap, rollback, .. } = table.players.remove(0);
    assert!(tap.socket.clone().into_session().is_none());
    drop(rollback);
    assert_eq!(tap.socket.into_session().unwrap().phase(), Phase::Lobby);
}

#[test]
fn inputs_that_have_piled_up_beyond_a_datagram_get_through_after_an_outage() {
    let mut table = Table::new(2, MAX_LEAD_FRAMES - DELAY, |_, _| {});
    table.network.disconnect(table.players[1].machine, 50 * FRAME);
    table.play(60);
    let sizes = table.players[0].tap.sent.take().into_iter();
    let largest = sizes.map(|message| bincode1::serialized_size(&message).unwrap()).max();
    assert!(largest > Some(1500));
    table.assert_healthy();
}

#[test]
fn the_games_own_messages_come_as_events_and_ggrss_do_not() {
    let mut table = Table::new(2, 8, |_, _| {});
    let sent = table.players[1].tap.socket.with_session(|own| own.send(&"gg", Delivery::Reliable));
    sent.unwrap();
    table.play(10);
    let chat = table.players[0].tap.socket.events().filter_map(|event| match event {
        Event::Message { message, .. } => Some(message.decode::<String>()),
        _ => None,
    });
    assert_eq!(chat.collect::<Vec<_>>(), [Ok("gg".into())]);
}

#[test]
fn messages_that_make_ggrs_panic_do_not_reach_it() {
    /// Inputs that repeat the last: a literal 32, and then a run of 33 zeros.
    fn repeats(count: usize) -> Vec<u8> {
        [2, 32, 0x85, 1].repeat(count)
    }
    type Forger = fn(&Table) -> Message;
    let forgers: [(&str, bool, Forger); 5] = [
        ("a run cut short", true, |table| table.forge_inputs(false, 0, vec![0x80])),
        ("inputs far ahead", true, |table| table.forge_inputs(false, 0, repeats(200))),
        ("the same, with a false ack", true, |table| table.forge_inputs(false, 999, repeats(200))),
        // These two trip checks that only a debug build has.
        ("an ancient ping", cfg!(debug_assertions), |table| table.forge(5, 0u128)),
        ("an unwanted checksum", cfg!(debug_assertions), |table| table.forge(6, (0u128, 1))),
    ];
    for (what, is_fatal, forge) in forgers {
        let mut table = Table::new(2, 8, |_, _| {});
        table.send_to_first(&forge(&table));
        table.assert_healthy();

        let unscreened = (table.players[1].id, forge(&table));
        table.players[0].tap.smuggled.borrow_mut().push(unscreened);
        let outcome = catch_unwind(AssertUnwindSafe(|| table.play(3)));
        assert_eq!(outcome.is_err(), is_fatal, "{what}");
    }
}

#[test]
fn a_run_that_claims_terabytes_and_a_false_word_of_a_disconnect_are_ignored() {
    let mut table = Table::new(2, 8, |_, _| {});
    let now = table.players[0].rollback.current_frame();
    table.send_to_first(&table.forge_inputs(
        false,
        now,
        vec![0xfd, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f],
    ));
    table.send_to_first(&table.forge_inputs(true, now - 10, Vec::new()));
    table.assert_healthy();
}

#[test]
fn a_player_whose_messages_are_mangled_crashes_nobody() {
    let mut mangled = 0;
    for seed in 0..20 {
        let (mut table, mut rng) = (Table::new(2, 8, |_, _| {}), ChaCha8Rng::seed_from_u64(seed));
        for _ in 0..100 {
            for genuine in table.players[1].tap.sent.take().iter().rev().take(3) {
                let mut bytes = bincode1::serialize(genuine).unwrap();
                let fields = bytes.len().min(48);
                *bytes[2..fields].choose_mut(&mut rng).unwrap() = rng.random();
                if let Ok(message) = bincode1::deserialize(&bytes) {
                    table.send_to_first(&message);
                    mangled += 1;
                }
            }
            table.play(1);
        }
        let phase = table.players[0].tap.socket.with_session(|session| session.phase());
        assert_eq!(phase, Phase::Playing);
    }
    assert!(mangled > 1000, "only {mangled} were well enough formed to send");
}
