//! Prints the median nanoseconds of a frame that runs one tick of 1,000 units, with its checksum.
//!
//! The rules do next to nothing, so that the figure is the library's and not the language's.

use std::time::{Duration, Instant};

use quickmarch::{Config, Game, GameError, PaceRequest, Speed, Tick};
use serde::{Deserialize, Serialize};

const FRAMES: usize = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Unit {
    x: i32,
    y: i32,
    hp: i32,
    target: i32,
}

#[derive(Serialize, Deserialize)]
struct Army(Vec<Unit>);

impl Game for Army {
    type Command = Vec<u8>;

    fn step(&mut self, tick: &Tick<Vec<u8>>) {
        for (_, command) in tick.commands() {
            self.0[tick.number().0 as usize % 1000].x += i32::from(command[0]);
        }
    }
}

fn main() -> Result<(), GameError> {
    let mut session = quickmarch::offline(Config::new("army", "1").seats(1).tick_rate(120))?;
    session.wait_for_match()?;
    let (mut army, mut frames) = (Army(vec![Unit::default(); 1000]), Vec::with_capacity(FRAMES));
    session.loaded(&army)?;
    while session.request(PaceRequest::Speed(Speed::percent(400))).is_err() {
        session.wait(Duration::from_millis(10));
    }
    while frames.len() < FRAMES {
        session.wait(Duration::from_secs(1));
        let began = Instant::now();
        let ticks = session.advance(&mut army)?.ticks;
        session.events().for_each(drop);
        session.submit(vec![1])?;
        frames.extend((ticks == 1).then(|| began.elapsed().as_nanos()));
    }
    frames.sort_unstable();
    println!("{}", frames[FRAMES / 2]);
    Ok(())
}
