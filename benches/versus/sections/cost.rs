//! What a peer pays in processor time and heap. The network model is outside all that is counted.

use std::time::Duration;

use crate::figures::{Case, WARM_UP};
use crate::options::Options;
use crate::rig::{Arena, Engine, Ggrs, Mailbox, Mode, Quickmarch};
use crate::{Outcome, hindsight, table};

const HOUR: Duration = Duration::from_secs(3600);

/// Sums over all peers, after the warm-up.
#[derive(Default)]
struct Bill {
    ticks: u64,
    wakes: u64,
    cpu_ns: i64,
    allocations: u64,
    /// Ticks with an allocation in them, or since the tick before.
    allocating_ticks: u64,
}

impl Bill {
    fn add<E: Engine>(&mut self, mut arena: Arena<E>, case: &Case) {
        let (first, last) = (case.ticks_in(WARM_UP), case.ticks_in(case.length));
        let mut has_allocated = vec![false; case.players];
        let wakes = std::iter::repeat_with(|| arena.step()).take_while(|wake| wake.tick <= last);
        for wake in wakes.filter(|wake| wake.tick > first) {
            self.ticks += u64::from(wake.ticks_run);
            self.wakes += 1;
            self.cpu_ns += wake.cpu_ns;
            self.allocations += wake.allocations;
            has_allocated[wake.slot] |= wake.allocations > 0;
            if wake.ticks_run > 0 && std::mem::take(&mut has_allocated[wake.slot]) {
                self.allocating_ticks += u64::from(wake.ticks_run);
            }
        }
    }

    fn per_tick(&self, total: f64) -> f64 {
        total / self.ticks as f64
    }

    fn micros_per_tick(&self) -> f64 {
        self.per_tick(self.cpu_ns as f64 / 1000.0)
    }
}

/// One engine's bills, under the default load and with no commands.
#[derive(Default)]
struct Bills {
    busy: Bill,
    idle: Bill,
}

impl Bills {
    fn add<E: Engine>(&mut self, case: &Case, seed: u64, open: impl Fn(Mailbox) -> E) {
        self.busy.add(Arena::new(case, seed, &open).timed(), case);
        self.idle.add(Arena::new(case, seed, &open).idle(), case);
    }
}

pub fn cpu(options: &Options) -> Outcome {
    println!("8 players on broadband at 60 ticks a second; all figures are for one peer and tick.");
    println!("Time is the thread's own. Idle ticks are from matches with no commands.");
    println!("quickmarch encrypts, and checksums every tick; ggrs does neither.\n");
    let mut rows = Vec::new();
    for (woken, fps) in [("on arrivals and deadlines", None), ("60 times a second", Some(60))] {
        let case = Case { length: Duration::from_secs(20), fps, ..Case::new("broadband", 8) };
        let first_seed = *options.seeds.start()..=*options.seeds.start();
        let mut rivals = Vec::new();
        for (name, mode) in
            [("ggrs, best delay", Mode::Confirmed), ("ggrs, lockstep", Mode::Lockstep)]
        {
            let best = hindsight::best_from_scratch(&case, mode, &first_seed);
            let delay = best.ok_or("no input delay is enough for ggrs")?.delay;
            rivals.push((name, mode, delay, Bills::default()));
        }
        let mut ours = Bills::default();
        // The engines take turns, so that a busy spell of the machine's falls on all of them.
        for seed in options.seeds.clone() {
            ours.add(&case, seed, |mailbox| Quickmarch::new(&case, mailbox));
            for (_, mode, delay, bills) in &mut rivals {
                bills.add(&case, seed, |mailbox| Ggrs::new(&case, *mode, *delay, mailbox));
            }
        }
        let theirs = rivals.iter().map(|(name, .., bills)| (*name, bills));
        for (name, Bills { busy, idle }) in [("quickmarch", &ours)].into_iter().chain(theirs) {
            rows.push(vec![
                woken.into(),
                name.into(),
                format!("{:.1}", busy.micros_per_tick()),
                format!("{:.2}", ours.busy.micros_per_tick() / busy.micros_per_tick()),
                format!("{:.1}", busy.per_tick(busy.wakes as f64)),
                format!("{:.1}", busy.per_tick(busy.allocations as f64)),
                format!("{:.2}", idle.per_tick(100.0 * idle.allocating_ticks as f64)),
                format!("{} in {} ticks", idle.allocations, idle.ticks),
            ]);
        }
    }
    let header = [
        "woken",
        "engine",
        "CPU µs",
        "ours over this",
        "wakes",
        "allocations",
        "idle ticks that allocate, %",
        "idle allocations",
    ];
    table::print(&header, &rows);
    Ok(())
}

pub fn memory(options: &Options) -> Outcome {
    println!("The bytes that a session holds on the heap, 2 players on broadband.\n");
    let case = Case::new("broadband", 2);
    let mut arena =
        Arena::new(&case, *options.seeds.start(), |mailbox| Quickmarch::new(&case, mailbox));
    let mut heaps = vec![0; case.players];
    let [early, late] = [HOUR, 10 * HOUR].map(|played| {
        let last = case.ticks_in(played);
        while {
            let wake = arena.step();
            heaps[wake.slot] = wake.heap_bytes;
            wake.tick < last
        } {}
        heaps.clone()
    });
    let row = |(slot, peer): (usize, &str)| {
        let growth = 100.0 * (late[slot] - early[slot]) as f64 / early[slot] as f64;
        vec![peer.into(), early[slot].to_string(), late[slot].to_string(), format!("{growth:+.1}")]
    };
    let rows: Vec<_> = ["host", "guest"].into_iter().enumerate().map(row).collect();
    table::print(&["peer", "after 1 h", "after 10 h", "growth %"], &rows);
    Ok(())
}
