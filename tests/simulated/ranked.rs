//! Signed results, as the ladder of the example counts them.

use quickmarch::sim::Forgery;
use quickmarch::{
    Config, DropReason, Event, MatchResult, Payload, PeerId, Phase, ReplayMismatch, SeatId,
    SignedResult, TickNumber,
};

use crate::identity::identity;
use crate::ladder::{Ladder, Refusal};
use crate::table::{Order, Player, Recorder, Table, config, secs};

const REFEREE: u8 = 9;

/// Ann and Bob have been paired, and are playing. A referee comes before them at the table.
fn paired(has_referee: bool, seed: u64) -> (Ladder, Table) {
    let mut ladder = Ladder::new("test", vec![identity(REFEREE).key()]);
    let [ann, bob] = [1, 2].map(|number| identity(number).key());
    ladder.register(ann, "Ann");
    ladder.register(bob, "Bob");
    let settings = Payload::new(&ladder.pair([ann, bob])).unwrap();
    let numbers = &[REFEREE, 1, 2][usize::from(!has_referee)..];
    let host =
        config().identity(identity(numbers[0])).referee(has_referee).match_settings(settings);
    let mut table = Table::hosted("broadband", seed, host);
    numbers[1..].iter().for_each(|&number| _ = table.join(config().identity(identity(number))));
    table.start();
    (ladder, table)
}

fn file_of(player: &Player) -> Vec<u8> {
    let signed =
        |event: &Event| if let Event::Signed(it) = event { Some(it.to_bytes()) } else { None };
    player.find(signed).pop().unwrap()
}

fn win(table: &mut Table, player: usize, seat: u8) {
    table[player].submit(Order::Win(SeatId(seat))).unwrap();
    table.run(20.0);
    // Nothing wakes a player who is alone in a lobby to read its last events.
    table.run(0.0);
}

/// Of Ann and of Bob.
fn wins(ladder: &Ladder) -> [u32; 2] {
    ["Ann", "Bob"].map(|name| ladder.standings().iter().find(|it| it.name == name).unwrap().wins)
}

/// A member's word that `accused` has gone silent, in the first match.
fn charge(table: &mut Table, accuser: usize, accused: u8) {
    for to in (0..table.players.len()).filter(|&to| to != accuser) {
        let machine = table.players[accuser].machine;
        table.network.forge(machine, PeerId(to as u8), Forgery::Message, &[19, 6, 1, accused, 1]);
    }
    table.run(30.0);
}

#[test]
fn a_result_that_both_hand_in_counts_once() {
    let (mut ladder, mut table) = paired(false, 1);
    win(&mut table, 0, 1);
    let verdicts = [0, 1, 1].map(|player| ladder.hand_in(&file_of(&table.players[player])));
    assert!(
        matches!(verdicts, [Ok(_), Err(Refusal::Counted), Err(Refusal::Counted)]),
        "{verdicts:?}"
    );
    assert_eq!(wins(&ladder), [0, 1]);
    let proven = SignedResult::verify(&file_of(&table.players[0]), &[]).unwrap();
    assert_eq!(proven.match_hash, table.players[1].setup.as_ref().unwrap().match_hash());
}

#[test]
fn after_a_pulled_cable_neither_wins_unless_there_is_a_referee() {
    let (mut ladder, mut table) = paired(false, 1);
    table.network.disconnect(table.players[1].machine, secs(1000.0));
    table.run(30.0);
    for player in 0..2 {
        win(&mut table, player, player as u8);
        assert!(matches!(
            ladder.hand_in(&file_of(&table.players[player])),
            Err(Refusal::NotAgreed(_))
        ));
    }
    let (mut ladder, mut table) = paired(true, 1);
    table.network.disconnect(table.players[2].machine, secs(1000.0));
    table.run(30.0);
    win(&mut table, 1, 0);
    let file = file_of(&table.players[1]);
    assert_eq!(SignedResult::verify(&file, &[]).unwrap().result, MatchResult::Unconfirmed);
    ladder.hand_in(&file).unwrap();
    assert_eq!(wins(&ladder), [1, 0]);
}

#[test]
fn a_concession_gives_the_other_its_win_and_a_kick_does_not() {
    for leaver in 0..2 {
        let (mut ladder, mut table) = paired(false, 1);
        table[leaver].leave();
        table.run(1.0);
        win(&mut table, 1 - leaver, 1 - leaver as u8);
        ladder.hand_in(&file_of(&table.players[1 - leaver])).unwrap();
        assert_eq!(wins(&ladder)[1 - leaver], 1);
    }
    let (mut ladder, mut table) = paired(false, 1);
    table[0].kick(PeerId(1)).unwrap();
    table.run(1.0);
    win(&mut table, 0, 0);
    assert!(matches!(ladder.hand_in(&file_of(&table.players[0])), Err(Refusal::NotAgreed(_))));
}

#[test]
fn an_altered_state_is_undone_before_anybody_signs() {
    let (mut ladder, mut table) = paired(false, 1);
    table.players[1].game.sum = 99;
    table.run(10.0);
    win(&mut table, 0, 0);
    ladder.hand_in(&file_of(&table.players[1])).unwrap();
    assert_eq!((wins(&ladder), table.players[1].game.sum), ([1, 0], 0));
}

#[test]
fn an_altered_outcome_wins_nothing_and_a_referee_overrules_it() {
    for has_referee in [false, true] {
        let (mut ladder, mut table) = paired(has_referee, 1);
        let bob = table.players.len() - 1;
        table.players[bob].game.is_quirky = true;
        win(&mut table, bob - 1, 0);
        assert!(matches!(
            ladder.hand_in(&file_of(&table.players[bob])),
            Err(Refusal::NotAgreed(_))
        ));
        assert_eq!(ladder.hand_in(&file_of(&table.players[bob - 1])).is_ok(), has_referee);
        assert_eq!(wins(&ladder), [has_referee.into(), 0]);
    }
}

#[test]
fn a_false_accusation_drops_nobody() {
    for accused in 0..2 {
        let (mut ladder, mut table) = paired(true, 1);
        charge(&mut table, 2, accused);
        win(&mut table, 1, 0);
        assert!(table.players.iter().all(|player| player.game.changes.is_empty()));
        ladder.hand_in(&file_of(&table.players[2])).unwrap();
    }
    for (accusers, drops) in [(&[3][..], &[][..]), (&[3, 1], &[(2, DropReason::Silent)])] {
        let mut table = Table::playing("broadband", 1, 4, config());
        accusers.iter().for_each(|&accuser| charge(&mut table, accuser, 2));
        let mut dropped = table.agreed_drops();
        dropped.dedup();
        assert_eq!(dropped, drops);
    }
}

#[test]
fn a_host_does_not_vote_for_its_own_drop_on_a_false_charge() {
    let (mut ladder, mut table) = paired(false, 1);
    // The guest now believes that the host has broken the protocol, and proposes to drop it.
    table.network.forge(table.players[0].machine, PeerId(1), Forgery::Message, &[15]);
    table.run(5.0);
    assert!(table[0].phase() == Phase::Playing && table.players[1].game.changes.is_empty());
    table.run_until(|table| !table.players[1].game.changes.is_empty());
    assert!(table.players[1].has(|event| matches!(event, Event::PlayingOn)));
    table.run(30.0);
    assert_eq!(table[0].phase(), Phase::Playing);
    win(&mut table, 0, 0);
    ladder.hand_in(&file_of(&table.players[0])).unwrap();
}

#[test]
fn a_referee_takes_no_forged_decision_to_void_the_match() {
    // A commit in the first view, of a void end.
    let forged = [19, 0, 0, 5, 2, 0, 0, 1, 0, 0, 0];
    for (has_referee, is_taken) in [(false, true), (true, false)] {
        let (_, mut table) = paired(has_referee, 1);
        let machine = table.players.last().unwrap().machine;
        table.network.forge(machine, PeerId(0), Forgery::Message, &forged);
        table.run(2.0);
        assert_eq!(table[0].phase() != Phase::Playing, is_taken);
    }
}

#[test]
fn a_concession_is_final_and_a_session_that_is_only_dropped_makes_none() {
    for is_conceded in [true, false] {
        let (_, mut table) = paired(false, 1);
        let bob = table.players.pop().unwrap();
        let ticket = bob.ticket();
        if is_conceded {
            bob.session.leave();
        }
        drop(bob);
        table.run(2.0);
        let back = table.rejoin(&ticket, config().identity(identity(2)));
        table.run(10.0);
        assert_eq!(table[back].phase(), if is_conceded { Phase::Ended } else { Phase::Playing });
    }
}

#[test]
fn a_loser_who_leaves_right_after_its_last_tick_has_signed() {
    let (mut ladder, mut table) = paired(false, 1);
    table[0].submit(Order::Win(SeatId(0))).unwrap();
    table.run_until(|table| !table.players[1].game.commands.is_empty());
    assert!(table.players[1].finishes().is_empty());
    table[1].leave();
    table.run(10.0);
    table.run(0.0);
    ladder.hand_in(&file_of(&table.players[0])).unwrap();
    assert_eq!(wins(&ladder), [1, 0]);
}

#[test]
fn a_result_from_another_match_counts_for_nothing() {
    let (mut ladder, _) = paired(false, 1);
    let settings = Payload::new(&0u64).unwrap();
    for (opponent, settings) in [(3, settings), (2, Payload::default())] {
        let mut table =
            Table::hosted("broadband", 2, config().identity(identity(1)).match_settings(settings));
        table.join(config().identity(identity(opponent)));
        table.start();
        win(&mut table, 0, 0);
        assert!(matches!(ladder.hand_in(&file_of(&table.players[0])), Err(Refusal::OtherMatch)));
    }
    assert_eq!(wins(&ladder), [0, 0]);
}

/// A match of three in which the last leaves, with the first one's replay.
fn recorded(seed: u64, config: Config) -> (Table, crate::replays::Disk) {
    let mut table = Table::gathered("wifi", seed, 3, config);
    table.ready_all();
    table.run_until(|table| table[0].phase() != Phase::Lobby);
    let disk = table.record(0);
    table.run_until(|table| table[0].stats().tick > TickNumber(0));
    table.chatter(3, 3);
    table[2].leave();
    table.chatter(2, 3);
    win(&mut table, 0, 0);
    (table, disk)
}

#[test]
fn only_the_whole_replay_of_that_match_fits_a_result() {
    let ((table, disk), (_, other)) = (recorded(1, config()), recorded(2, config()));
    let proven = SignedResult::verify(&file_of(&table.players[1]), &[]).unwrap();
    proven.check_replay(&mut disk.replay()).unwrap();
    assert!(matches!(proven.check_replay(&mut other.replay()), Err(ReplayMismatch::OtherMatch)));
    let half = std::io::Cursor::new(disk.bytes()[..disk.bytes().len() / 2].to_vec());
    let verdict = proven.check_replay(&mut quickmarch::Replay::open(half).unwrap());
    assert!(matches!(verdict, Err(ReplayMismatch::Ticks)));
}

#[test]
fn any_tick_of_a_replay_is_resumed_with_the_seats_that_were_played_then() {
    let (_, disk) = recorded(1, config());
    for (tick, players) in [(0, 3), (101, 3), (300, 2)] {
        let mut game = Recorder::default();
        let save = disk.replay().save_at(&mut game, "1.0", TickNumber(tick)).unwrap();
        let mut table = Table::hosted("wifi", 3, config().resume(save));
        (1..players).for_each(|_| assert!(table.join(config()).is_none()));
        table.start();
        table.run(1.0);
        assert_eq!(table.agreed_drops(), []);
        assert_eq!((table.players[1].game.sum, tick == 0), (game.sum, game.sum == 0));
        assert!(table.players[1].finishes()[0].tick > TickNumber(tick));
    }
}
