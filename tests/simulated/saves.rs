//! Saving a match, and resuming it in a new lobby.

use quickmarch::sim::{Network, Profile};
use quickmarch::{
    Change, Checksum, Config, ConfigError, Event, GameError, LobbyChange, Occupant, PaceRequest,
    Payload, Phase, Save, SaveError, SeatId, Simulation, Snapshot, Tick,
};
use serde::{Deserialize, Serialize};

use crate::table::{Order, Player, Recorder, Table, config, secs};

fn named(name: &str) -> Config {
    config().player_name(name)
}

/// Ann, Bob and Cat, some way into a match.
fn underway() -> Table {
    let mut table = Table::hosted(
        "wifi",
        1,
        named("Ann").seats(3).tick_rate(20).match_settings(Payload::new(&"Arabia").unwrap()),
    );
    ["Bob", "Cat"].iter().for_each(|name| _ = table.join(named(name)));
    table.start();
    table.chatter(3, 2);
    table
}

#[test]
fn every_player_gets_the_same_file_also_in_a_pause_and_many_requests_make_few_saves() {
    let mut table = underway();
    table[1].save().unwrap();
    table.chatter(3, 2);
    table[0].request(PaceRequest::Pause).unwrap();
    table.run(1.0);
    (0..30).for_each(|n| table[n % 3].save().unwrap());
    table.run(3.0);
    let files = |player: &Player| player.saves().iter().map(Save::to_bytes).collect::<Vec<_>>();
    assert!(table.players.iter().all(|player| files(player) == files(&table.players[0])));
    let all = table.players[0].saves();
    assert!(matches!(all.len(), 2 | 3) && all[1].tick() == table[0].stats().tick);
    assert_eq!(all[1].snapshot().decode::<Recorder>().unwrap().sum, table.players[0].game.sum);
}

#[test]
fn a_resumed_match_has_the_old_seats_and_ticks_and_its_file_is_kept_apart_from_the_games_own() {
    let mut old = underway();
    let save = old.save(0);
    let mut table = Table::hosted("wifi", 2, named("Cat").spectators(1).resume(save.clone()));
    table.join(named("Bob").resume(save.clone()));
    table.join(named("Eve").spectate(true));
    table.join(named("Ann"));
    table.ready_all();
    table.run_until(|table| table[0].phase() != Phase::Lobby);
    let disk = table.record(0);
    table.run_until(|table| table[0].stats().tick > save.tick());
    table.chatter(2, 2);
    table.finish();
    table.assert_agreed();

    let was_sent = |player: &Player| {
        player.has(|event| matches!(event, Event::SaveDownload { received, total, .. } if received == total))
    };
    // A game would take it for its map.
    assert!(
        !table.players.iter().any(|player| player.has(|event| matches!(event, Event::File { .. })))
    );
    assert_eq!(table.players.iter().map(was_sent).collect::<Vec<_>>(), [false, false, false, true]);
    let setups: Vec<_> = table.players.iter().map(|player| player.setup.clone().unwrap()).collect();
    assert_eq!(
        setups.iter().map(|setup| setup.own_seat().map(SeatId::index)).collect::<Vec<_>>(),
        [Some(2), Some(1), None, Some(0)]
    );
    let (was, is) = (old.players[0].setup.as_ref().unwrap(), &setups[3]);
    assert_eq!(
        (is.seed(), is.tick_rate(), is.lobby().settings(), is.first_tick()),
        (was.seed(), 20, was.lobby().settings(), save.tick())
    );

    // Straight play: the old match's commands through the save, and then the new one's.
    let before = old.players[0].game.commands.iter().filter(|(tick, _)| *tick <= save.tick());
    let mut straight = Recorder::default();
    for (tick, issued) in before.chain(&table.players[0].game.commands) {
        straight.try_step(&Tick::new(*tick, [(issued.seat, issued.command.clone())])).unwrap();
    }
    assert!(
        straight.sum != 0
            && table.players[0].game.changes.is_empty()
            && table.players[0].game.commands[0].0 > save.tick()
    );
    assert_eq!(table.players[3].finishes()[0].checksum, Checksum::of(&straight).unwrap());
    assert_eq!(
        (*disk.replay().ticks().unwrap().start(), disk.verified().1.sum),
        (save.tick(), straight.sum)
    );
    table.run(1.0);
    assert!(table[3].lobby().unwrap().saved_match().is_none());
}

#[test]
fn the_game_is_told_of_seats_that_are_no_longer_played_or_are_played_again() {
    let mut old = underway();
    old[1].leave();
    old.run(1.0);
    let mut table = Table::hosted("wifi", 2, named("Ann").resume(old.save(0)));
    let occupants: Vec<_> =
        table[0].lobby().unwrap().seats().iter().map(|seat| seat.occupant()).collect();
    assert!(matches!(occupants[..], [Occupant::Player(_), Occupant::Closed, Occupant::Open]));
    table[0].change_lobby(LobbyChange::Seat(SeatId(1), Occupant::Open)).unwrap();
    table[0].change_lobby(LobbyChange::Seat(SeatId(2), Occupant::Closed)).unwrap();
    table.join(named("Dan"));
    table.ready_all();
    table.run(2.0);
    let changes: Vec<_> = table.players[1].game.changes.iter().map(|(_, change)| change).collect();
    assert!(matches!(
        changes[..],
        [Change::Rejoined { seat: SeatId(1), .. }, Change::Dropped { seat: SeatId(2), .. }]
    ));
    table[1].take_over(SeatId(2)).unwrap();
    let new = table.rejoin(&table.players[1].ticket(), named("Dan"));
    table.crash(1);
    table.run_until(|table| table[new].phase() == Phase::Playing);
    table.finish();
    table.assert_agreed();
}

#[test]
fn a_peer_that_has_desynced_gets_no_save_of_its_wrong_state() {
    let mut table = underway();
    table.players[2].game.sum += 1;
    table[0].save().unwrap();
    table.run(3.0);
    assert_eq!(
        table.players.iter().map(|player| player.saves().len()).collect::<Vec<_>>(),
        [1, 1, 0]
    );
    assert!(table.players[2].has(|event| matches!(event, Event::SaveFailed(SaveError::NotAgreed))));
}

#[test]
fn another_games_save_is_refused() {
    let (save, mut network) = (underway().save(0), Network::new(Profile::default(), 1));
    let machine = network.add_machine();
    assert_eq!(
        network.host::<()>(machine, Config::new("chess", "1.0").resume(save)).unwrap_err(),
        ConfigError::UnusableSave
    );
}

/// Version 2 of the table's game, which has split its sum in two.
#[derive(Default, Debug, PartialEq, Serialize, Deserialize)]
struct Sequel {
    high: u32,
    low: u32,
    was_migrated: bool,
}

impl Simulation for Sequel {
    type Command = Order;

    fn try_step(&mut self, _: &Tick<Order>) -> Result<(), GameError> {
        Ok(())
    }

    fn state(&self) -> impl Serialize {
        self
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
        *self = match snapshot.game_version() {
            "1.0" => {
                let Recorder { sum, .. } = snapshot.decode()?;
                Self { high: (sum >> 32) as u32, low: sum as u32, was_migrated: true }
            }
            _ => snapshot.decode()?,
        };
        Ok(())
    }
}

#[test]
fn a_newer_version_of_the_game_migrates_the_stored_save_of_version_1() {
    let save = Save::read(&include_bytes!("../fixtures/v1.save")[..]).unwrap();
    let (sequel, mut network) = (Config::new("test", "2.0"), Network::new(Profile::default(), 1));
    let machines = [(); 3].map(|()| network.add_machine());
    let host = network.host(machines[0], sequel.clone().resume(save.clone())).unwrap();
    let guests =
        [1, 2].map(|guest| network.join(machines[guest], machines[0], sequel.clone()).unwrap());
    let mut peers: Vec<_> =
        [host].into_iter().chain(guests).map(|session| (session, Sequel::default())).collect();
    network.run_for(secs(2.0), drop);
    peers.iter().for_each(|(session, _)| session.set_ready(true).unwrap());
    network.run_for(secs(4.0), |machine| {
        let (session, game) = &mut peers[machine.index()];
        for event in session.events() {
            match event {
                Event::Loading(_) => session.loaded(game).unwrap(),
                Event::Desync(desync) => panic!("{desync:?}"),
                _ => {}
            }
        }
        session.advance(game).unwrap();
    });
    // The numbers 0 to 7, each added to 31 times the sum before it.
    let migrated = Sequel { high: 0, low: 947_656_708, was_migrated: true };
    assert!(
        peers
            .iter()
            .all(|(session, game)| *game == migrated && session.stats().tick > save.tick() + 40),
        "{peers:?}"
    );
}
