use std::time::Duration;

use quickmarch::{Config, Event, Game, Tick};

#[derive(serde::Serialize, serde::Deserialize)]
struct TugOfWar {
    rope: i64,
}

impl Game for TugOfWar {
    type Command = u8; // how hard to pull

    fn step(&mut self, tick: &Tick<u8>) {
        for (seat, &pull) in tick.commands() {
            self.rope += i64::from(pull) * if seat.0 == 0 { 1 } else { -1 };
        }
        if self.rope.abs() >= 500 {
            tick.finish();
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let config = Config::new("tug of war", "1.0");
    let (mut session, pull) = match std::env::args().nth(1) {
        None => (quickmarch::host("127.0.0.1:7000", config)?, 5),
        Some(address) => (quickmarch::join(&address, config)?, 1),
    };
    session.wait_for_match()?;
    let mut world = TugOfWar { rope: 0 };
    session.loaded(&world)?;
    loop {
        session.wait(Duration::from_secs(1)); // a game with a window draws a frame here
        for event in session.events() {
            match event {
                Event::Finished(end) => println!("rope at {}, {}", world.rope, end.result),
                Event::Aborted { reason, .. } => println!("no match: the host {reason}"),
                _ => continue,
            }
            session.close();
            return Ok(());
        }
        if session.advance(&mut world)?.ticks > 0 && world.rope.abs() < 500 {
            _ = session.submit(pull); // refused only while on the way back into the match
        }
    }
}
