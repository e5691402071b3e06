//! The game that `check` plays in four languages. This one hosts.
//!
//! The state is its fields in order, little-endian. A command is a unit and two steps.

use std::time::Duration;

use quickmarch::math::Rng;
use quickmarch::{Change, Config, Event, Game, GameError, Tick};
use serde::{Deserialize, Serialize};

const TICKS_AFTER_REJOIN: u32 = 60;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Unit {
    x: i32,
    y: i32,
    hp: i32,
}

#[derive(Serialize, Deserialize)]
struct Herd {
    rng: Rng,
    last_tick: u32,
    orders: u32,
    units: [Unit; 16],
}

impl Game for Herd {
    type Command = Vec<u8>;

    fn step(&mut self, tick: &Tick<Vec<u8>>) {
        if tick.changes().iter().any(|change| matches!(change, Change::Rejoined { .. })) {
            self.last_tick = tick.number().0 + TICKS_AFTER_REJOIN;
        }
        for (seat, command) in tick.commands() {
            if let &[unit @ 0..4, right, down] = &command[..] {
                let unit = &mut self.units[seat.index() * 4 + usize::from(unit)];
                unit.x += i32::from(right);
                unit.y += i32::from(down);
                self.orders |= 1 << seat.0;
            }
        }
        self.units[self.rng.below(16) as usize].hp += 1;
        if tick.number().0 == self.last_tick {
            tick.finish();
        }
    }
}

fn main() -> Result<(), GameError> {
    let mut session =
        quickmarch::host("127.0.0.1:0", Config::new("herd", "1").seats(4).tick_rate(30))?;
    println!("listening on {}", session.local_address().ok_or("no address")?);
    let rng = Rng::new(session.wait_for_match()?.seed());
    let mut herd = Herd { rng, last_tick: 0, orders: 0, units: Default::default() };
    session.loaded(&herd)?;
    loop {
        session.wait(Duration::from_secs(1));
        for event in session.events() {
            match event {
                Event::Diagnosed(diagnosis) => println!("desync on {diagnosis}"),
                Event::Finished(end) => {
                    println!("seats that gave orders: {:04b}", herd.orders);
                    println!("Rust, {}, checksum {}", end.result, end.checksum);
                    session.close();
                    return Ok(());
                }
                _ => {}
            }
        }
        if session.advance(&mut herd)?.ticks > 0 {
            _ = session.submit(vec![0, 1, 2]);
        }
    }
}
