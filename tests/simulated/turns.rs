//! When commands run.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use quickmarch::limits::{MAX_COMMAND_BYTES, MAX_PENDING_BYTES, MAX_PENDING_COMMANDS};
use quickmarch::{CodecError, Event, PeerId, SubmitError, TickNumber, TurnNumber, WaitReason};

use crate::table::{Order, Table, config, secs};

#[test]
fn a_command_issued_in_turn_1000_runs_in_turn_1002() {
    let mut table = Table::playing("broadband", 1, 2, config().fixed_turns(secs(0.2)));
    table.run(195.0);
    table.run_until(|table| table[1].stats().turn == TurnNumber(1000));
    table.run(0.09);
    let issued_on = table[1].stats().tick;
    assert_eq!(table[1].submit(Order::Number(7)).unwrap().issue_turn, Some(TurnNumber(1000)));
    table.run(1.0);
    for player in &table.players {
        let [(tick, issued)] = &player.game.commands[..] else { panic!("expected one command") };
        assert_eq!((issued.issue_turn, issued.run_turn), (TurnNumber(1000), TurnNumber(1002)));
        // Twelve ticks a turn, and the same place within the turn.
        assert_eq!((*tick, (tick.0 - 1) / 12), (issued_on + 24, 1002));
    }
}

#[derive(Clone, Debug)]
enum Move {
    Submit {
        player: usize,
        count: u32,
    },
    SubmitLarge {
        player: usize,
        bytes: usize,
    },
    Wait {
        ms: u32,
    },
    Outage {
        player: usize,
        ms: u32,
    },
    /// Changes the player's lag, and so the length of turns.
    Lag {
        player: usize,
        ms: u32,
    },
}

fn any_move() -> impl Strategy<Value = Move> {
    prop_oneof![
        8 => (0..3usize, 1..4u32).prop_map(|(player, count)| Move::Submit { player, count }),
        1 => (0..3usize, 50..200u32).prop_map(|(player, count)| Move::Submit { player, count }),
        1 => (0..3usize, 300..5000usize).prop_map(|(player, bytes)| Move::SubmitLarge { player, bytes }),
        8 => (1..1500u32).prop_map(|ms| Move::Wait { ms }),
        1 => (0..3usize, 100..1500u32).prop_map(|(player, ms)| Move::Outage { player, ms }),
        2 => (0..3usize, prop_oneof![Just(0), 0..300u32]).prop_map(|(player, ms)| Move::Lag { player, ms }),
    ]
}

#[test]
#[ignore = "a long search"]
fn every_command_runs_once_in_order_two_turns_on_through_stalls_and_changes_of_turn_length() {
    let settings = ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let (changes, stalls) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    proptest!(settings, |(seed: u64, rate in 10..=120u32, moves in prop::collection::vec(any_move(), 1..120))| {
        let mut table = Table::playing("30,15,5", seed, 3, config().tick_rate(rate));
        let (mut sent, mut number) = (vec![Vec::new(); 3], 0);
        for step in moves {
            let before = table[0].stats().turn_length;
            let mut submit = |player: usize, order: Order| {
                let turn = table[player].stats().turn;
                let receipt = table[player].submit(order.clone()).unwrap();
                assert!(receipt.issue_turn.is_none_or(|issued| issued == turn));
                sent[player].push((order, receipt.issue_turn, turn));
            };
            match step {
                Move::Submit { player, count } => for _ in 0..count {
                    number += 1;
                    submit(player, Order::Number(number));
                },
                Move::SubmitLarge { player, bytes } => submit(player, Order::Bytes(vec![1; bytes])),
                Move::Wait { ms } => table.run(f64::from(ms) / 1000.0),
                Move::Outage { player, ms } => table.network.disconnect(table.players[player].machine, secs(f64::from(ms) / 1000.0)),
                Move::Lag { player, ms } => {
                    let trace = format!("time_ms,delay_ms\n0,{ms}").parse().unwrap();
                    table.network.set_link(table.players[player].machine, trace);
                }
            }
            changes.set(changes.get() + u32::from(table[0].stats().turn_length != before));
        }
        table.run(20.0);
        table.finish();
        table.assert_agreed();
        stalls.set(stalls.get() + table.players[0].find(|event| matches!(event, Event::WaitOver).then_some(())).len());

        // A restore empties the game's list of commands.
        let witness = table.players.iter().find(|player| !player.has(|event| matches!(event, Event::Restored { .. })));
        prop_assume!(witness.is_some());
        for (seat, sent) in sent.iter().enumerate() {
            let ran = witness.unwrap().game.commands.iter().map(|(_, issued)| issued);
            let ran: Vec<_> = ran.filter(|issued| issued.seat.index() == seat && issued.command != Order::Finish).collect();
            prop_assert_eq!(ran.len(), sent.len());
            let has_trailed = table.players[0].has(|event| matches!(event, Event::Trailing { peer, .. } if usize::from(peer.0) == seat));
            for (issued, (order, issue_turn, submit_turn)) in ran.into_iter().zip(sent) {
                prop_assert_eq!(&issued.command, order);
                prop_assert_eq!(issued.run_turn.0, issued.issue_turn.0 + 2);
                prop_assert!(has_trailed || issue_turn.is_none_or(|told| told == issued.issue_turn));
                prop_assert!(issued.issue_turn >= *submit_turn);
            }
        }
    });
    assert!(changes.get() > 50 && stalls.get() > 50, "{changes:?} changes, {stalls:?} stalls");
}

#[test]
fn a_command_submitted_during_a_stall_runs() {
    let mut table = Table::playing("broadband", 1, 2, config());
    table.network.disconnect(table.players[1].machine, secs(3.0));
    table.run(1.0);
    assert!(!table[0].stats().awaited.is_empty());
    (0..2).for_each(|player| _ = table[player].submit(Order::Number(player as u32)).unwrap());
    table.run(3.0);
    assert_eq!(table.players[1].game.orders_of(0), [Order::Number(0)]);
    assert_eq!(table.players[0].game.orders_of(1), [Order::Number(1)]);
}

fn last_wait(table: &Table, player: usize) -> Vec<(PeerId, WaitReason)> {
    let told = table.players[player].find(|event| {
        if let Event::Waiting(awaited) = event { Some(awaited.clone()) } else { None }
    });
    told.last().expect("no wait was reported").iter().map(|one| (one.peer, one.reason)).collect()
}

#[test]
fn the_wait_for_a_distant_players_confirmation_is_put_down_to_lag() {
    let mut table = Table::playing("intercontinental", 1, 2, config());
    table.run(2.0);
    table.finish();
    let is_busy = |event: &Event| matches!(event, Event::Waiting(all) if all.iter().any(|one| one.reason == WaitReason::Busy));
    assert!(!table.players.iter().any(|player| player.has(is_busy)));
    assert_eq!(last_wait(&table, 1), [(PeerId(0), WaitReason::Lag)]);
}

#[test]
fn a_halt_names_the_silent_player_and_the_match_goes_on_afterwards() {
    let mut table = Table::playing("broadband", 1, 4, config().patience(secs(6.0)));
    table.network.disconnect(table.players[2].machine, secs(5.0));
    table.run(1.0);
    let halted_on = table[0].stats().tick;
    table.run(3.0);
    assert_eq!((table[0].stats().tick, table[0].interpolation()), (halted_on, 1.0));
    for player in [0, 1, 3] {
        assert_eq!(last_wait(&table, player), [(PeerId(2), WaitReason::Silent)]);
    }
    table.run(2.0);
    assert!(matches!(table.players[0].events.last(), Some((_, Event::WaitOver))));
    assert!(table[0].stats().turn_length < secs(0.06), "an outage is no reason for longer turns");
    table.finish();
    table.assert_agreed();
}

#[test]
fn a_busy_machine_is_told_from_a_bad_network_and_its_links_outlive_the_timeout() {
    let mut table = Table::playing("broadband", 1, 3, config());
    table.players[1].awake = false;
    table.run(30.0);
    assert_eq!(last_wait(&table, 0), [(PeerId(1), WaitReason::Busy)]);
    table.players[1].awake = true;
    table.finish();
    table.assert_agreed();
}

#[test]
fn lag_past_the_ceiling_halts_the_game_and_says_so() {
    let mut table = Table::playing("800", 1, 2, config().adaptive_turns(secs(0.1)));
    table.run(20.0);
    assert_eq!(last_wait(&table, 0), [(PeerId(1), WaitReason::LagPastCeiling)]);
    assert_eq!(table[0].stats().turn_length, secs(0.1));
}

#[test]
#[ignore = "a long search"]
fn pacing_cancels_clock_drift() {
    // In ten minutes, drift alone would use up the 16 ms of slack several times over.
    for seed in 1..=3 {
        let mut table = Table::playing("lan", seed, 2, config());
        table.run(5.0);
        for _ in 0..120_000 {
            table.run(0.005);
            assert!(table[0].stats().awaited.is_empty() && table[1].stats().awaited.is_empty());
        }
    }
}

#[test]
fn interpolation_climbs_from_zero_to_one_between_ticks() {
    let mut table = Table::playing("lan", 1, 2, config().tick_rate(10));
    table.run_until(|table| table[0].stats().tick == TickNumber(20));
    for expected in [0.0, 0.2, 0.4, 0.6, 0.8] {
        assert!((table[0].interpolation() - expected).abs() < 0.02);
        table.run(0.02);
    }
}

#[test]
fn past_each_limit_submit_fails_at_once_and_all_that_it_accepted_runs() {
    let mut table = Table::playing("broadband", 1, 3, config());
    let too_large = table[0].submit(Order::Bytes(vec![0; MAX_COMMAND_BYTES]));
    assert!(matches!(
        too_large,
        Err(SubmitError::Codec(CodecError::TooLarge { limit: MAX_COMMAND_BYTES, .. }))
    ));

    let large = Order::Bytes((0..MAX_COMMAND_BYTES - 6).map(|i| (i * i % 251) as u8).collect());
    let accepted = |player: usize, order: &Order| {
        (0..).take_while(|_| table[player].submit(order.clone()).is_ok()).count()
    };
    assert_eq!(accepted(1, &Order::Number(1)), MAX_PENDING_COMMANDS);
    assert_eq!(accepted(2, &large), MAX_PENDING_BYTES / MAX_COMMAND_BYTES);
    assert_eq!(table[1].submit(Order::Number(2)), Err(SubmitError::Backlog));

    table.run(10.0);
    assert_eq!(table.players[0].game.orders_of(1).len(), MAX_PENDING_COMMANDS);
    assert!(table.players[0].game.orders_of(2) == vec![large; 4]);
    assert!(table[1].submit(Order::Number(2)).is_ok());
}
