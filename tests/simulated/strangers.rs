//! Datagrams from somebody who has no part in the session, and names that are not plain text.

use quickmarch::math::Rng;
use quickmarch::sim::RawSocket;
use quickmarch::{ConfigError, Event, LobbyChange};

use crate::junk::junk;
use crate::table::{Table, config};

fn stranger(table: &mut Table) -> RawSocket {
    let machine = table.network.add_machine();
    RawSocket::new(&mut table.network, machine, true)
}

fn replies(socket: &mut RawSocket) -> Vec<usize> {
    std::iter::from_fn(|| Some(socket.receive(&mut [0; 1500])?.0)).collect()
}

#[test]
fn all_that_a_stranger_is_ever_sent_is_no_larger_than_what_it_sent() {
    let mut table = Table::playing("lan", 1, 2, config());
    let (mut socket, mut rng) = (stranger(&mut table), Rng::new(1));
    let mut answered = 0;
    for number in 0..2000 {
        let request = junk(&mut rng);
        socket.send(table[number % 2].local_address().unwrap(), &request);
        table.run(0.01);
        let reply: usize = replies(&mut socket).iter().sum();
        assert!(reply <= request.len(), "{reply} bytes for {request:?}");
        answered += usize::from(reply > 0);
    }
    assert!(answered > 1000);
    table.run(30.0);
    assert_eq!(replies(&mut socket), [0; 0]);
}

#[test]
fn a_flood_gets_few_answers_and_costs_no_tick_and_a_spectator_gets_in_right_after_it() {
    let mut table = Table::playing("lan", 1, 2, config().spectators(1));
    let (mut socket, mut rng) = (stranger(&mut table), Rng::new(2));
    let (before, mut answers) = (table[0].stats().tick, 0);
    for _ in 0..300 {
        (0..200).for_each(|_| socket.send(table[0].local_address().unwrap(), &junk(&mut rng)));
        table.run(0.01);
        answers += replies(&mut socket).len();
    }
    assert!((100..=700).contains(&answers), "{answers}");
    assert!(table[0].stats().tick >= before + 179);
    assert!(!table.present().any(|player| player.has(|event| matches!(event, Event::Waiting(_)))));
    assert!(table.join(config().spectate(true)).is_none());
    table.finish();
    table.assert_agreed();
}

#[test]
fn a_name_cannot_steer_a_terminal_and_its_markup_is_left_as_text() {
    let hostile = "<b>\u{1b}[2J\u{9b}\r\n\u{202e}&";
    let mut table = Table::gathered("lan", 1, 2, config());
    let machine = table.network.add_machine();
    let refusal = table.network.host::<()>(machine, config().player_name(hostile));
    assert!(matches!(refusal, Err(ConfigError::BadText { .. })));
    _ = table[1].change_lobby(LobbyChange::Name(hostile.into()));
    table.run(1.0);
    assert_eq!(table[0].lobby().unwrap().members()[1].name(), "<b> [2J    &");
}
