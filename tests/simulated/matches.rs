//! Seats, budgets, failures, finishing and playing again.

use quickmarch::{
    Budget, Change, CommandId, Event, GameError, LobbyChange, Occupant, PeerId, Phase, SeatId,
    SessionError, Simulation, Snapshot, SubmitError, Tick, TickMode,
};

use crate::table::{Order, Table, config};

#[test]
fn peers_finish_on_one_tick_and_play_a_rematch_with_a_new_seed() {
    let mut table = Table::gathered("awful", 1, 3, config().tick_rate(20));
    assert_eq!(table[1].submit(Order::Number(0)), Err(SubmitError::NotPlaying));
    let mut seeds = Vec::new();
    for round in 1..=3 {
        table.start();
        table[2].submit(Order::Number(round)).unwrap();
        table.run(2.0);
        table.finish();
        table.assert_agreed();
        assert_eq!(table.players[1].game.orders_of(2), [Order::Number(round)]);
        let setups: Vec<_> =
            table.players.iter().map(|player| player.setup.clone().unwrap()).collect();
        assert!(
            setups.iter().all(|setup| (setup.seed(), setup.tick_rate()) == (setups[0].seed(), 20))
        );
        assert!(!seeds.contains(&setups[0].seed()));
        seeds.push(setups[0].seed());
        table.run(3.0);
        assert_eq!(table[0].phase(), Phase::Lobby, "a rematch needs everybody's yes");
    }
}

#[test]
fn commands_that_come_too_late_to_run_are_reported_back() {
    let mut table = Table::playing("intercontinental", 1, 2, config());
    table[1].submit(Order::Number(0)).unwrap();
    table[1].submit(Order::Finish).unwrap();
    table.run(0.05);
    let late = table[1].submit(Order::Number(1)).unwrap();
    table.run(2.0);
    assert_eq!(table.players[1].finishes()[0].unrun, late.id..CommandId(3));
}

#[test]
#[ignore = "a long match"]
fn everybody_learns_the_result_though_each_leaves_the_moment_it_has_it() {
    for seed in 0..30 {
        let mut table = Table::playing("40,20,25", seed, 4, config());
        table[0].submit(Order::Finish).unwrap();
        while table.present().next().is_some() {
            table.run_until(|table| {
                table.present().any(|player| player.session.phase() == Phase::Lobby)
                    || table.present().next().is_none()
            });
            table
                .present()
                .filter(|player| player.session.phase() == Phase::Lobby)
                .for_each(|player| player.session.leave());
        }
        table.run(0.0);
        assert!(
            table
                .players
                .iter()
                .all(|player| matches!(&player.finishes()[..], [end] if end.agreed)),
            "seed {seed}"
        );
    }
}

#[test]
fn a_peer_plays_ai_seats_beside_its_own_and_can_hand_one_over() {
    let mut table = Table::hosted("broadband", 1, config().seats(4));
    table.join(config());
    table[0].change_lobby(LobbyChange::Seat(SeatId(2), Occupant::Closed)).unwrap();
    table[0].change_lobby(LobbyChange::Seat(SeatId(3), Occupant::Ai(PeerId(1)))).unwrap();
    table.start();
    let ai = SeatId(3);
    assert_eq!(
        table.players[0].setup.as_ref().unwrap().played_seats().collect::<Vec<_>>(),
        [0, 1, 3].map(SeatId)
    );
    assert_eq!(table[0].submit_for(ai, Order::Number(0)), Err(SubmitError::NotOurSeat(ai)));
    assert_eq!(table[1].hand_over(ai, PeerId(7)), Err(SubmitError::NoSuchPlayer(PeerId(7))));

    let submitter = table[1].submitter();
    std::thread::spawn(move || submitter.submit_for(ai, Order::Bytes(vec![1; 9000])))
        .join()
        .unwrap()
        .unwrap();
    table[1].hand_over(ai, PeerId(0)).unwrap();
    assert_eq!(table[1].submit_for(ai, Order::Number(0)), Err(SubmitError::NotOurSeat(ai)));
    table.run(2.0);
    table[0].submit_for(ai, Order::Number(2)).unwrap();
    table.finish();
    table.assert_agreed();
    assert_eq!(table.players[1].game.orders_of(3), [Order::Bytes(vec![1; 9000]), Order::Number(2)]);
    assert!(matches!(
        table.players[1].game.changes[..],
        [(_, Change::HandedOver { seat: SeatId(3), to: PeerId(0), .. })]
    ));
}

/// A simulation that only borrows: its state, and a log that is no part of the state.
struct Borrowed<'a> {
    state: &'a u64,
    modes: &'a mut Vec<TickMode>,
    fails: bool,
}

impl Simulation for Borrowed<'_> {
    type Command = Order;

    fn try_step(&mut self, tick: &Tick<Order>) -> Result<(), GameError> {
        self.modes.push(tick.mode());
        if self.fails { Err("out of scripts".into()) } else { Ok(()) }
    }

    fn state(&self) -> impl serde::Serialize {
        self.state
    }

    fn restore(&mut self, _: &Snapshot) -> Result<(), GameError> {
        Err("this game cannot be restored".into())
    }
}

#[test]
fn catching_up_keeps_to_its_budget_and_is_marked_as_such() {
    let mut table = Table::playing("lan", 1, 1, config());
    table.players[0].awake = false;
    table.run(0.4);
    let mut modes = Vec::new();
    let game = &mut Borrowed { state: &0, modes: &mut modes, fails: false };
    let session = &mut table.players[0].session;
    let first = session.advance_within(game, Budget::ticks(5)).unwrap();
    let rest = session.advance(game).unwrap();
    assert_eq!((first.ticks, first.behind, rest.behind), (5, true, false));
    assert!((23..=24).contains(&modes.len()));
    assert_eq!((modes[0], modes[modes.len() - 1]), (TickMode::CatchingUp, TickMode::Live));
}

#[test]
fn a_step_that_fails_ends_the_session_with_its_error() {
    let mut table = Table::playing("lan", 1, 2, config());
    table.players[1].awake = false;
    table.run(0.1);
    let failed = table.players[1].session.advance(&mut Borrowed {
        state: &0,
        modes: &mut Vec::new(),
        fails: true,
    });
    assert_eq!(failed.unwrap_err().to_string(), "the game failed: out of scripts");
    table.run(1.0);
    assert!(matches!(table.players[1].ending(), Some(SessionError::Game(_))));
    assert_eq!(table[0].lobby().unwrap().members().len(), 1);
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Game<C>(#[serde(skip)] std::marker::PhantomData<C>);

impl<C: serde::Serialize + serde::de::DeserializeOwned> quickmarch::Game for Game<C> {
    type Command = C;

    fn step(&mut self, _: &Tick<C>) {}
}

#[test]
fn a_command_that_could_not_be_read_back_is_refused() {
    #[derive(serde::Serialize, serde::Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u8),
    }

    let mut table = Table::empty("lan", 1);
    let machine = table.network.add_machine();
    let session = table.network.host(machine, config().seats(1)).unwrap();
    session.start().unwrap();
    assert!(matches!(session.submit(Untagged::Number(1)), Err(SubmitError::Codec(_))));
}

#[test]
fn a_command_of_the_wrong_type_is_skipped_and_reported() {
    let mut table = Table::hosted("lan", 1, config());
    let machine = table.network.add_machine();
    let mut impostor =
        table.network.join::<u8>(machine, table.players[0].machine, config()).unwrap();
    impostor.set_ready(true).unwrap();
    table.ready_all();
    table.run(1.0);
    let game = &mut Game(std::marker::PhantomData);
    impostor.loaded(game).unwrap();
    impostor.submit(200).unwrap();
    for _ in 0..30 {
        table.run(0.01);
        impostor.advance(game).unwrap();
    }
    let bad = table.players[0]
        .find(|event| if let Event::BadCommand { seat, .. } = event { Some(*seat) } else { None });
    assert_eq!((bad, table.players[0].game.commands.len()), (vec![SeatId(1)], 0));
}

#[test]
#[ignore = "a long match"]
fn a_ready_given_the_moment_a_match_ends_counts_for_the_rematch() {
    for seed in 0..20 {
        let mut table = Table::playing("wifi", seed, 4, config());
        table[0].submit(Order::Finish).unwrap();
        let mut unready = vec![0, 1, 2, 3];
        while !unready.is_empty() {
            table.run_until(|table| {
                unready.iter().any(|&player| table[player].phase() == Phase::Lobby)
            });
            unready.retain(|&player| table[player].set_ready(true).is_err());
        }
        table.run(3.0);
        assert_eq!(table[0].phase(), Phase::Playing, "seed {seed}");
    }
}
