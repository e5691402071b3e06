//! Pending commands, and the predicted state.

use quickmarch::{
    Config, Game, PaceRequest, Prediction, SeatId, Session, Tick, TickMode, TickNumber,
};

use crate::table::{Order, Recorder, Table, config};

fn distant(players: usize) -> Table {
    let mut table = Table::playing("300", 1, players, config().tick_rate(20));
    table.run(10.0);
    table
}

/// Brings `ahead` up to date for player 0.
fn predict(table: &Table, prediction: &mut Prediction, ahead: &mut Recorder) -> bool {
    prediction.update(&table[0], &table.players[0].game, ahead).unwrap()
}

#[test]
fn a_command_is_pending_until_the_tick_that_was_named_for_it() {
    let mut table = distant(2);
    let mut named = Vec::new();
    for n in 0..20 {
        let id = table[0].submit(Order::Number(n)).unwrap().id;
        let newest = table[0].pending().pop().unwrap();
        assert_eq!((newest.id, newest.seat, &newest.command), (id, SeatId(0), &Order::Number(n)));
        named.push(newest.tick.unwrap());
        table.run(0.037);
        let has_run = table.players[0].game.commands.len();
        assert_eq!(table[0].pending().len(), named.len() - has_run);
        assert_eq!(table[1].pending(), []);
    }
    table.run(1.0);
    let ran = table.players[1].game.commands.iter().map(|(tick, _)| *tick);
    assert_eq!((ran.collect::<Vec<_>>(), table[0].pending()), (named, vec![]));
}

#[test]
fn large_commands_and_those_of_a_pause_are_pending_in_their_order_at_every_moment() {
    let mut table = distant(3);
    let mut given = Vec::new();
    for step in 0..200 {
        match step {
            60 => table[0].request(PaceRequest::Pause).unwrap(),
            120 => table[1].request(PaceRequest::Resume).unwrap(),
            _ => {}
        }
        let order = if step % 25 == 10 { Order::Bytes(vec![7; 5000]) } else { Order::Number(step) };
        given.push((table[0].submit(order.clone()).unwrap().id, order));
        table.run(0.03);
        let pending = table[0].pending().into_iter().map(|pending| (pending.id, pending.command));
        assert_eq!(pending.collect::<Vec<_>>(), given[table.players[0].game.commands.len()..]);
    }
}

#[test]
fn the_prediction_shows_the_orders_of_a_player_who_has_a_proxy_once_each() {
    for mut table in [Table::star(2), Table::with_straggler(2, config())] {
        let (mut prediction, mut ahead) = (Prediction::default(), Recorder::default());
        let mut sum = 0;
        for n in 1..10 {
            table[2].submit(Order::Number(n)).unwrap();
            sum = sum * 31 + u64::from(n);
            for _ in 0..4 {
                prediction.update(&table[2], &table.players[2].game, &mut ahead).unwrap();
                assert_eq!(ahead.sum, sum);
                table.run(0.013);
            }
        }
    }
}

#[test]
fn the_prediction_shows_an_order_at_once_and_comes_true_when_nobody_else_acts() {
    let mut table = distant(2);
    let (mut prediction, mut ahead) = (Prediction::default(), Recorder::default());
    let mut guesses = Vec::new();
    for n in 1..30 {
        table[0].submit(Order::Number(n)).unwrap();
        let real = (table.players[0].game.sum, table[0].stats().checksum);
        assert!(predict(&table, &mut prediction, &mut ahead));
        assert!(!predict(&table, &mut prediction, &mut ahead));
        assert_eq!((table.players[0].game.sum, table[0].stats().checksum), real);
        let (tick, last) = ahead.commands.last().unwrap();
        assert_eq!((*tick, &last.command), (prediction.tick(), &Order::Number(n)));
        assert!(prediction.tick() >= table[0].stats().tick + 6);
        guesses.push((prediction.tick(), ahead.sum));
        table.run(0.11);
    }
    table.finish();
    table.assert_agreed();
    let mut real = Recorder::default();
    for ((tick, issued), guess) in table.players[1].game.commands.iter().zip(guesses) {
        real.step(&Tick::new(*tick, [(issued.seat, issued.command.clone())]));
        assert_eq!((*tick, real.sum), guess);
    }
}

#[test]
fn a_predicted_end_or_ejection_changes_nothing_real_and_another_players_order_mends_the_guess() {
    let mut table = distant(3);
    let (mut prediction, mut ahead) = (Prediction::default(), Recorder::default());
    table[1].submit(Order::Number(5)).unwrap();
    table.run(0.1);
    table[0].submit(Order::FinishOn(0)).unwrap();
    table.run(0.1);
    table[0].submit(Order::Number(1)).unwrap();
    predict(&table, &mut prediction, &mut ahead);
    assert_eq!((ahead.orders_of(0), ahead.sum), (vec![Order::FinishOn(0)], 0));
    table.run(1.0);
    predict(&table, &mut prediction, &mut ahead);
    assert_eq!((ahead.sum, table.players[0].game.sum), (5 * 31 + 1, 5 * 31 + 1));
}

#[test]
fn in_a_pause_and_in_a_stall_it_stands_still_and_shows_new_orders() {
    let halts: [fn(&mut Table); 2] = [
        |table| table[1].request(PaceRequest::Pause).unwrap(),
        |table| table.players[1].awake = false,
    ];
    for halt in halts {
        let mut table = distant(2);
        let (mut prediction, mut ahead) = (Prediction::default(), Recorder::default());
        halt(&mut table);
        table.run(2.0);
        assert!(predict(&table, &mut prediction, &mut ahead));
        table.run(1.0);
        assert!(!predict(&table, &mut prediction, &mut ahead));
        table[0].submit(Order::Number(9)).unwrap();
        assert!(predict(&table, &mut prediction, &mut ahead));
        assert_eq!((ahead.sum, table.players[0].game.sum), (9, 0));
    }
}

#[test]
fn a_cap_bounds_the_ticks_and_a_spectator_gets_a_plain_copy() {
    let mut table = Table::playing("300", 1, 2, config().tick_rate(20).spectators(1));
    let spectator = table.knock(config().tick_rate(20).spectate(true));
    table[1].submit(Order::Number(4)).unwrap();
    table.run(10.0);
    let (mut prediction, mut ahead) = (Prediction::within(2), Recorder::default());
    table[0].submit(Order::Number(1)).unwrap();
    predict(&table, &mut prediction, &mut ahead);
    assert_eq!((prediction.tick(), ahead.sum), (table[0].stats().tick + 2, 4 * 31 + 1));

    let (watcher, mut prediction) = (&table.players[spectator], Prediction::default());
    prediction.update(&watcher.session, &watcher.game, &mut ahead).unwrap();
    assert_eq!((prediction.tick(), ahead.sum), (watcher.session.stats().tick, 4));
}

#[test]
fn the_game_is_told_that_a_tick_is_predicted() {
    #[derive(Default, serde::Serialize, serde::Deserialize)]
    struct Modes {
        #[serde(skip)]
        seen: Vec<(TickNumber, TickMode)>,
    }

    impl Game for Modes {
        type Command = ();

        fn step(&mut self, tick: &Tick<()>) {
            self.seen.push((tick.number(), tick.mode()));
        }
    }

    fn is_shareable(_: &(impl Send + Sync)) {}

    let mut session: Session<()> = quickmarch::offline(Config::new("modes", "1").seats(1)).unwrap();
    is_shareable(&session);
    session.wait_for_match().unwrap();
    let (real, mut ahead) = (Modes::default(), Modes::default());
    session.loaded(&real).unwrap();
    Prediction::default().update(&session, &real, &mut ahead).unwrap();
    assert_eq!(ahead.seen, [1, 2].map(|tick| (TickNumber(tick), TickMode::Predicted)));
}
