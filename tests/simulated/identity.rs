//! Who is who in a lobby, and whose a saved seat is.

use quickmarch::{
    Config, DropReason, Identity, JoinError, LobbyChange, LobbyEvent, PeerId, Save, SeatId,
    SessionError,
};

use crate::table::{Table, config};

pub fn identity(number: u8) -> Identity {
    Identity::from_secret([number; 32])
}

fn player(name: &str, number: Option<u8>) -> Config {
    number.map(identity).into_iter().fold(config().player_name(name), Config::identity)
}

fn refusal(table: &mut Table, name: &str, number: Option<u8>) -> Option<JoinError> {
    table
        .join(player(name, number))
        .map(|why| if let SessionError::Join(why) = why { why } else { panic!("{why}") })
}

fn gather(host: Config, guests: &[(&str, Option<u8>)]) -> Table {
    let mut table = Table::hosted("broadband", 1, host);
    guests.iter().for_each(|&(name, number)| assert_eq!(refusal(&mut table, name, number), None));
    table.run(1.0);
    table
}

fn save_of(players: &[(&str, Option<u8>)]) -> Save {
    let mut table = gather(player(players[0].0, players[0].1).seats(players.len()), &players[1..]);
    table.start();
    table.save(0)
}

fn seats(table: &Table) -> Vec<u8> {
    let lobby = table[0].lobby().unwrap();
    table.present().map(|it| lobby.seat_of(it.session.own_id().unwrap()).unwrap().0).collect()
}

#[test]
fn every_member_sees_each_identity_and_names_that_read_alike_are_told_apart() {
    let table = gather(player("Ann", Some(1)).seats(3), &[("ANN", Some(2)), ("Ann", None)]);
    for player in &table.players {
        let lobby = player.session.lobby().unwrap();
        let seen: Vec<_> = lobby.members().iter().map(|it| (it.name(), it.identity())).collect();
        let [one, two] = [1, 2].map(|number| Some(identity(number).key()));
        assert_eq!(seen, [("Ann", one), ("ANN (2)", two), ("Ann (3)", None)]);
    }
}

#[test]
fn an_identity_that_returns_to_a_full_lobby_takes_the_place_of_its_stale_self_at_once() {
    let mut table = gather(player("Ann", Some(1)).seats(3), &[("Bob", Some(2)), ("Cat", None)]);
    table.crash(1);
    assert_eq!(refusal(&mut table, "Bob", Some(2)), None);
    table.run(1.0);
    assert_eq!(seats(&table), [0, 2, 1]);
    assert!(table.players[2].lobby_events().iter().any(|event| {
        matches!(event, LobbyEvent::Departed { peer: PeerId(1), reason: DropReason::Restarted, .. })
    }));
    assert_eq!(refusal(&mut table, "Eve", Some(1)), Some(JoinError::IdentityInUse));
    table.start();
    assert_eq!(table.agreed_drops(), []);
}

#[test]
fn a_banned_identity_stays_out_under_any_name_and_a_later_host() {
    let mut table =
        gather(player("Ann", None).seats(4), &[("Bob", None), ("Cat", None), ("Eve", Some(5))]);
    table[0].ban(PeerId(3)).unwrap();
    table.run(1.0);
    let banned = Some(JoinError::Banned);
    assert_eq!(refusal(&mut table, "Eva", Some(5)), banned);
    table[0].leave();
    table.run(5.0);
    table.players.remove(0);
    assert_eq!([5, 6].map(|number| refusal(&mut table, "Eve", Some(number))), [banned, None]);
}

#[test]
fn saved_seats_are_kept_for_their_owners_and_a_substitute_gets_the_one_that_is_left() {
    let save = save_of(&[("Ann", None), ("Bob", None), ("Cat", Some(3)), ("Dan", None)]);
    let host = player("Ann", None).resume(save);
    let table = gather(host, &[("Sub", None), (" BOB ", None), ("Kitty", Some(3))]);
    assert_eq!(seats(&table), [0, 3, 1, 2]);
    let lobby = table[2].lobby().unwrap();
    assert_eq!(
        [0, 1, 2, 3].map(|peer| lobby.is_substitute(PeerId(peer))),
        [false, true, false, false]
    );
    table[0].change_lobby(LobbyChange::Swap(SeatId(1), SeatId(3))).unwrap();
    assert_eq!(seats(&table), [0, 1, 3, 2]);
}

#[test]
fn no_saved_seat_is_given_by_a_guess_or_to_a_namesake_of_an_identity() {
    let save = save_of(&[("Ann", None), ("Bot", None), ("Bot", None), ("Cat", Some(3))]);
    let table =
        gather(player("Ann", None).resume(save), &[("Bot", None), ("Bot", None), ("Cat", Some(4))]);
    let lobby = table[0].lobby().unwrap();
    assert!((1..4).all(|peer| lobby.is_substitute(PeerId(peer))));
}
