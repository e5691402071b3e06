//! A state of many small structs, as a strategy game has.

use quickmarch::{Game, Simulation, Tick};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

#[derive(Hash, Serialize, Deserialize)]
pub struct Army {
    pub units: Vec<Unit>,
}

#[derive(Hash, Serialize, Deserialize)]
pub struct Unit {
    id: u32,
    owner: u8,
    kind: u8,
    position: Point,
    velocity: Point,
    health: u16,
    cooldown: u16,
    target: Option<u32>,
    task: Task,
}

/// In 16.16 fixed point.
#[derive(Hash, Serialize, Deserialize)]
struct Point {
    x: i32,
    y: i32,
}

#[derive(Hash, Serialize, Deserialize)]
enum Task {
    Idle,
    Move(Point),
    Attack(u32),
}

impl Army {
    pub fn of(units: u32) -> Self {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        let point = |rng: &mut ChaCha8Rng, from: i32, to: i32| {
            let [x, y] = [(); 2].map(|()| rng.random_range(from << 16..to << 16));
            Point { x, y }
        };
        let unit = |id| Unit {
            id,
            owner: rng.random_range(0..8),
            kind: rng.random_range(0..20),
            position: point(rng, 0, 256),
            velocity: point(rng, -1, 1),
            health: rng.random_range(1..1000),
            cooldown: rng.random_range(0..40),
            target: rng.random_bool(0.5).then(|| rng.random_range(0..units)),
            task: match rng.random_range(0..3) {
                0 => Task::Idle,
                1 => Task::Move(point(rng, 0, 256)),
                _ => Task::Attack(rng.random_range(0..units)),
            },
        };
        Self { units: (0..units).map(unit).collect() }
    }

    /// Replaces the content of `bytes` with a snapshot.
    pub fn serialise(&self, bytes: &mut Vec<u8>) {
        bytes.clear();
        self.snapshot(bytes).expect("an army encodes");
    }
}

impl Game for Army {
    type Command = ();

    /// Moves a single unit, so that `advance` costs all but nothing beyond the engine's own work.
    fn step(&mut self, tick: &Tick<()>) {
        let index = tick.number().0 as usize % self.units.len();
        let Unit { position, velocity, .. } = &mut self.units[index];
        *position = Point { x: position.x + velocity.x, y: position.y + velocity.y };
    }
}
