//! A small ladder on loopback. Three accounts play each other, and both players of each match hand
//! in its result.

mod ladder;

use std::time::Duration;

use ladder::Ladder;
use quickmarch::{Change, Config, Event, Game, Identity, Payload, SeatId, Session, Tick};

type Failure = Box<dyn std::error::Error + Send + Sync>;

const GAME: &str = "tug of war";

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct TugOfWar {
    rope: i64,
}

impl Game for TugOfWar {
    type Command = u8;

    fn step(&mut self, tick: &Tick<u8>) {
        for (seat, &pull) in tick.commands() {
            self.rope += i64::from(pull) * if seat.0 == 0 { 1 } else { -1 };
        }
        for change in tick.changes() {
            if let Change::Dropped { seat, .. } = change {
                return tick.finish_with(&SeatId(1 - seat.0));
            }
        }
        if self.rope.abs() >= 200 {
            tick.finish_with(&SeatId((self.rope < 0).into()));
        }
    }
}

/// Plays one match, and returns its signed result.
fn play(mut session: Session<u8>, pull: u8) -> Result<Vec<u8>, Failure> {
    session.wait_for_match()?;
    let mut world = TugOfWar::default();
    session.loaded(&world)?;
    loop {
        session.wait(Duration::from_millis(100));
        for event in session.events() {
            match event {
                Event::Signed(result) => {
                    session.close();
                    return Ok(result.to_bytes());
                }
                Event::Ended(why) => return Err(why.into()),
                _ => {}
            }
        }
        if session.advance(&mut world)?.ticks > 0 {
            _ = session.submit(pull);
        }
    }
}

fn season() -> Result<Ladder, Failure> {
    let mut ladder = Ladder::new(GAME, Vec::new());
    let mut players = Vec::new();
    for (name, pull) in [("Ann", 10), ("Bob", 1), ("Cat", 30)] {
        // A real game keeps it, with `Identity::read_or_create`.
        let identity = Identity::generate()?;
        ladder.register(identity.key(), name);
        players.push((
            name,
            identity.key(),
            Config::new(GAME, "1.0").player_name(name).identity(identity),
            pull,
        ));
    }
    for pair in [[0, 1], [1, 2], [2, 0]] {
        let [(name, key, config, pull), (rival, rival_key, rival_config, rival_pull)] =
            pair.map(|index| players[index].clone());
        let settings = Payload::new(&ladder.pair([key, rival_key]))?;
        let host = quickmarch::host("127.0.0.1:0", config.match_settings(settings))?;
        let address = host.local_address().ok_or("the host has no address")?;
        let guest = quickmarch::join(&address.to_string(), rival_config)?;
        let guest = std::thread::spawn(move || play(guest, rival_pull));
        let files = [play(host, pull)?, guest.join().map_err(|_| "the guest has panicked")??];
        println!("{name} against {rival}");
        for (by, file) in [name, rival].into_iter().zip(files) {
            match ladder.hand_in(&file) {
                Ok(winner) => {
                    println!("  from {by}: {} has won", if winner == key { name } else { rival })
                }
                Err(refusal) => println!("  from {by}: {refusal}"),
            }
        }
    }
    Ok(ladder)
}

fn main() -> Result<(), Failure> {
    for (place, account) in (1..).zip(season()?.standings()) {
        println!("{place}. {}: {} won, {} lost", account.name, account.wins, account.losses);
    }
    Ok(())
}

#[test]
fn the_strongest_leads_and_each_match_counts_once() {
    let ladder = season().unwrap();
    let table: Vec<_> =
        ladder.standings().iter().map(|it| (&it.name[..], it.wins, it.losses)).collect();
    assert_eq!(table, [("Cat", 2, 0), ("Ann", 1, 1), ("Bob", 0, 2)]);
}
