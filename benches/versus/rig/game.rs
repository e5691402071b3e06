//! A game that only digests its orders, and a player with the simulator's default load.

use std::time::Duration;

use quickmarch::{Game, Tick};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

const MEAN_GAP: Duration = Duration::from_millis(500);

pub type Order = [u8; 16];

#[derive(Default, Serialize, Deserialize)]
pub struct Digest {
    pub tick: u32,
    pub value: u64,
    /// The seat of the peer that runs this copy, and how many of its orders have run.
    #[serde(skip)]
    pub own: (usize, u32),
}

impl Digest {
    pub fn run<'a>(&mut self, orders: impl Iterator<Item = (usize, &'a Order)>) {
        self.tick += 1;
        for (seat, order) in orders {
            let mixed = u128::from_le_bytes(*order) as u64 ^ u64::from(self.tick) << seat;
            self.value = self.value.rotate_left(7).wrapping_add(mixed);
            self.own.1 += u32::from(seat == self.own.0);
        }
    }
}

impl Game for Digest {
    type Command = Order;

    fn step(&mut self, tick: &Tick<Order>) {
        self.run(tick.commands().map(|(seat, order)| (seat.index(), order)));
    }
}

/// Gives random orders at Poisson times, from when it is started.
pub struct Player {
    rng: ChaCha8Rng,
    pub next: Option<Duration>,
}

impl Player {
    pub fn new(seed: u64, slot: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(slot as u64 + 1);
        Self { rng, next: None }
    }

    pub fn start(&mut self, now: Duration) {
        self.next = Some(now + MEAN_GAP.mul_f64(-(1.0 - self.rng.random::<f64>()).ln()));
    }

    pub fn order_due(&mut self, now: Duration) -> Option<Order> {
        self.start(self.next.filter(|&at| at <= now)?);
        Some(self.rng.random())
    }
}
