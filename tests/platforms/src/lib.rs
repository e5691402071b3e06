//! Plays a replay of skirmish, and sums it up in a line that must be the same on every platform.

#[cfg(target_family = "wasm")]
mod wasm;

use std::io::Cursor;

use quickmarch::{Checksum, GameError, Replay, Simulation, Snapshot, Tick, TickNumber};
use skirmish::{Order, Rules, World};
use twox_hash::XxHash3_64;

/// A world that notes its checksum after each tick, whether or not the replay has one for it.
struct Watched {
    world: World,
    checksums: Vec<(TickNumber, Checksum)>,
}

impl Watched {
    fn now(&self) -> Result<(TickNumber, Checksum), GameError> {
        Ok((self.world.tick(), Checksum::of(&self.world)?))
    }

    fn digest(&self) -> u64 {
        let bytes = self.checksums.iter().flat_map(|(_, checksum)| checksum.0.to_le_bytes());
        XxHash3_64::oneshot(&bytes.collect::<Vec<_>>())
    }
}

impl Simulation for Watched {
    type Command = Order;

    fn try_step(&mut self, tick: &Tick<Order>) -> Result<(), GameError> {
        self.world.try_step(tick)?;
        self.checksums.push(self.now()?);
        Ok(())
    }

    fn state(&self) -> impl serde::Serialize {
        &self.world
    }

    fn restore(&mut self, snapshot: &Snapshot) -> Result<(), GameError> {
        self.world.restore(snapshot)
    }
}

/// Verifies the replay and seeks back to its middle. No checksum in the line is read from the file.
pub fn play(file: &[u8]) -> Result<String, GameError> {
    let mut replay = Replay::open(Cursor::new(file))?;
    let setup = replay.header().setup();
    let rules = Rules { tick_rate: setup.tick_rate(), ..Rules::default() };
    let world = World::new(setup.seed(), &setup.played_seats().collect::<Vec<_>>(), &rules);
    // Playback restores the first state, so only this shows a map that is generated differently.
    let start = Checksum::of(&world)?;

    let mut game = Watched { world, checksums: Vec::new() };
    replay.verify(&mut game, drop)?;
    let ((tick, checksum), digest) = (game.now()?, game.digest());

    let middle = *game.checksums.get(game.checksums.len() / 2).ok_or("the replay has no ticks")?;
    replay.seek(&mut game, middle.0)?;
    let sought = game.now()?;
    if sought != middle {
        return Err(format!("seeking back gave {sought:?}, and playing gave {middle:?}").into());
    }
    Ok(format!("start {start} tick {tick} checksum {checksum} digest {digest:016x}"))
}
