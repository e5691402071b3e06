//! A desync with no majority is settled by running again, or the match ends void.

use std::time::Duration;

use quickmarch::{
    Authority, Event, Game, MatchResult, PeerId, Phase, SeatId, SyncTest, Tick, TickNumber,
};
use serde::{Deserialize, Serialize};
use slotmap::{DefaultKey, SlotMap};

use crate::profiles::scenario;
use crate::results::{assert_all_agreed, play};
use crate::table::{Order, Recorder, Table, TableOf, config};

#[test]
#[ignore = "a long search"]
fn a_one_off_desync_between_two_players_heals_and_names_the_player() {
    for (seed, culprit) in (0..200).flat_map(|seed| [(seed, 0), (seed, 1)]) {
        let net = ["lan", "broadband", "wifi", "intercontinental", "awful"][seed as usize % 5];
        let mut table = Table::playing(net, seed, 2, config());
        table.run(seed as f64 * 0.007);
        table[1].submit(Order::Number(7)).unwrap();
        table.players[culprit].game.sum += 1;
        table.run_until(|table| table.players.iter().all(|player| !player.diagnoses().is_empty()));
        table.finish();
        for player in &table.players {
            let [found] = &player.diagnoses()[..] else { panic!("seed {seed}") };
            assert_eq!(
                (&found.minority[..], found.authority, &found.differences[0].path[..]),
                (&[PeerId(culprit as u8)][..], Authority::Rerun, "sum"),
                "seed {seed}"
            );
            assert_eq!((player.game.sum, player.results()), (7, vec![MatchResult::Agreed]));
        }
    }
}

#[test]
fn a_match_of_two_that_only_the_wrong_state_finishes_goes_on() {
    for culprit in 0..2 {
        let mut table = Table::playing("wifi", 1, 2, config());
        table.players[culprit].game.sum += 1;
        table[0].submit(Order::FinishOn(1)).unwrap();
        table.run(4.0);
        for player in &table.players {
            assert_eq!((player.session.phase(), player.game.sum), (Phase::Playing, 0));
            assert_eq!(player.finishes(), []);
        }
        table.finish();
        assert!(table.players.iter().all(|player| player.results() == [MatchResult::Agreed]));
    }
}

/// Its rules read a number that is no part of the state, and differs between machines.
#[derive(Default, Serialize, Deserialize)]
struct Wayward {
    sum: u64,
}

impl Game for Wayward {
    type Command = Order;

    fn step(&mut self, tick: &Tick<Order>) {
        for (_, order) in tick.commands() {
            match order {
                Order::Number(number) => self.sum += u64::from(*number),
                _ => self.sum = std::ptr::from_ref(self).addr() as u64,
            }
        }
    }
}

#[test]
fn rules_that_are_not_deterministic_end_the_match_void_with_the_last_agreed_state_as_a_save() {
    let mut table = TableOf::<Wayward>::playing("wifi", 1, 2, config());
    table[0].submit(Order::Number(7)).unwrap();
    table.run(2.0);
    table[1].submit(Order::BeStrict).unwrap();
    table.run(10.0);
    for player in &table.players {
        let ([end], [save]) = (&player.finishes()[..], &player.saves()[..]) else { panic!() };
        assert_eq!((end.result, end.agreed, end.confirmed_by.len()), (MatchResult::Void, false, 0));
        let found = player.diagnoses().pop().unwrap();
        assert_eq!(
            (found.authority, &found.differences[0].path[..]),
            (Authority::Undecided, "sum")
        );
        assert_eq!(
            (save.snapshot().decode::<Wayward>().unwrap().sum, save.tick() + 1),
            (7, found.tick)
        );
    }
}

#[test]
fn a_desync_that_one_of_two_leaves_unsettled_is_void() {
    for (culprit, leaver) in [(0, 0), (0, 1)] {
        let mut table = Table::playing("intercontinental", 1, 2, config());
        table.run(1.0);
        table.players[culprit].game.sum += 1;
        table.run_until(|table| {
            table.players[leaver].has(|event| matches!(event, Event::Desync(_)))
        });
        table[leaver].leave();
        table.run(5.0);
        let survivor = &table.players[1 - leaver];
        if culprit == leaver {
            assert_eq!(survivor.results(), [MatchResult::Void]);
            assert_eq!(survivor.saves()[0].snapshot().decode::<Recorder>().unwrap().sum, 0);
        } else {
            // Its own second run shows that it was the one, and gives the state of the player who left.
            assert_eq!((survivor.session.phase(), survivor.game.sum), (Phase::Playing, 0));
        }
    }
}

#[test]
fn a_desync_just_before_the_other_player_leaves_is_not_missed() {
    let clean = play(scenario("lan", 2, 8.0), "leave:1@5.3");
    for step in 0..8 {
        let faults = format!("desync:0@{} leave:1@5.3", 4.9 + step as f64 * 0.05);
        let report = play(scenario("lan", 2, 8.0), &faults);
        assert_eq!(report.peers[0].checksum, clean.peers[0].checksum, "{faults}");
    }
}

#[test]
#[ignore = "a long search"]
fn a_tie_that_an_outage_or_a_crash_interrupts_is_settled_when_the_player_is_back() {
    for (culprit, step) in (0..2).flat_map(|culprit| (0..12).map(move |step| (culprit, step))) {
        let at = 5.0 + step as f64 * 0.05;
        for trouble in [format!("outage:1@{at}+15"), format!("restart:1@{at}+2")] {
            let faults = format!("desync:{culprit}@5 {trouble}");
            assert_all_agreed(&play(scenario("broadband", 2, 30.0), &faults));
        }
    }
}

/// A restore rebuilds an arena's list of free slots in another order.
#[derive(Default, Serialize, Deserialize)]
struct Army {
    units: SlotMap<DefaultKey, u32>,
}

impl Game for Army {
    type Command = Order;

    fn step(&mut self, tick: &Tick<Order>) {
        for (_, order) in tick.commands() {
            match *order {
                Order::Number(name) => match self.units.iter().find(|&(_, &unit)| unit == name) {
                    Some((key, _)) => _ = self.units.remove(key),
                    None => _ = self.units.insert(name),
                },
                _ => tick.finish(),
            }
        }
    }
}

/// Five units are born, and three die in an order that is not that of their slots.
const BATTLE: [u32; 8] = [1, 2, 3, 4, 5, 4, 1, 3];

#[test]
fn the_desync_that_a_slotmap_causes_after_a_rejoin_of_one_of_two_is_healed() {
    let mut table = TableOf::<Army>::playing("wifi", 1, 2, config());
    BATTLE.into_iter().for_each(|name| _ = table[0].submit(Order::Number(name)).unwrap());
    table.run(1.0);
    let ticket = table.players[1].ticket();
    table.crash(1);
    let back = table.rejoin(&ticket, config());
    table.run_until(|table| table[back].phase() == Phase::Playing);
    for name in 6..9 {
        table[0].submit(Order::Number(name)).unwrap();
        table.run(8.0);
    }
    table.finish();
    assert!(table.players[0].has(|event| matches!(event, Event::Desync(_))));
    let [ours, theirs] = [0, back].map(|player| table.players[player].finishes().pop().unwrap());
    assert_eq!((ours.result, ours.checksum), (MatchResult::Agreed, theirs.checksum));
    assert_eq!(table.players[back].game.units.len(), 5);
}

#[test]
fn the_sync_test_names_a_slotmap_as_a_cause() {
    let names = |_: &Army, tick: TickNumber| {
        let name = BATTLE.get(tick.0 as usize - 1).copied().unwrap_or(tick.0);
        [(SeatId(0), Order::Number(name))]
    };
    let error =
        SyncTest::new(Army::default).ticks(20).delay(Duration::ZERO).run(names).unwrap_err();
    assert!(error.to_string().contains("slotmap"), "{error}");
}
