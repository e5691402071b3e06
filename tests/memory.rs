//! What is allocated. This is a binary of its own because it replaces the allocator.

#[path = "support/junk.rs"]
mod junk;

use std::cell::Cell;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use quickmarch::math::Rng;
use quickmarch::sim::{Network, Profile, RawSocket};
use quickmarch::{Config, Event, Game, Recording, Replay, Snapshot, Tick, TickNumber};
use serde::{Deserialize, Serialize};

thread_local!(static STEPS: Cell<u32> = const { Cell::new(0) });

/// Its state after any tick is known without playing.
#[derive(Default, Serialize, Deserialize)]
struct Gauss(u64);

impl Game for Gauss {
    type Command = ();

    fn step(&mut self, tick: &Tick<()>) {
        STEPS.set(STEPS.get() + 1);
        self.0 += u64::from(tick.number().0);
    }
}

const TICK_RATE: u32 = 20;

fn record(path: &Path, seconds: u64) {
    let mut network = Network::new(Profile::default(), 1);
    let machine = network.add_machine();
    let mut session =
        network.host(machine, Config::new("gauss", "1").seats(1).tick_rate(TICK_RATE)).unwrap();
    session.set_ready(true).unwrap();
    assert!(session.events().any(|event| matches!(event, Event::Loading(_))));
    let mut game = Gauss::default();
    session
        .record(Recording::new(File::create(path).unwrap()).keyframe_every(Duration::from_secs(2)))
        .unwrap();
    session.loaded(&game).unwrap();
    network.run_for(Duration::from_secs(seconds), |_| _ = session.advance(&mut game).unwrap());
}

/// Returns the most that was on the heap at one time.
fn seek_all_over(path: &Path, seconds: u32) -> u64 {
    let seek = || {
        let (mut replay, mut game, mut rng) =
            (Replay::open(File::open(path).unwrap()).unwrap(), Gauss::default(), Rng::new(1));
        let last = replay.ticks().unwrap().end().0;
        assert!(
            last + 2 >= seconds * TICK_RATE && replay.header().keyframe_ticks() == 2 * TICK_RATE
        );
        for tick in (0..300).map(|_| rng.below(last)).chain([last, 0, 39, 40, 41, 45]) {
            STEPS.set(0);
            assert_eq!(replay.seek(&mut game, TickNumber(tick)).unwrap(), TickNumber(tick));
            assert!(
                game.0 == u64::from(tick) * u64::from(tick + 1) / 2 && STEPS.get() < 2 * TICK_RATE
            );
        }
        assert_eq!(STEPS.get(), 4, "a short way forwards needs no keyframe");
        replay.verify(&mut game, drop).unwrap();
    };
    allocation_counter::measure(seek).bytes_max
}

#[test]
fn a_seek_in_an_hour_of_replay_runs_less_than_one_keyframe_interval_in_no_more_memory_than_in_ten_minutes()
 {
    let folder = tempfile::tempdir().unwrap();
    let [short, long] = [600, 3600].map(|seconds| {
        let path = folder.path().join(seconds.to_string());
        record(&path, seconds.into());
        seek_all_over(&path, seconds)
    });
    assert!(long <= short && long < 32 * 1024, "{short} and {long} bytes");
}

#[test]
fn a_flood_of_handshakes_takes_under_a_megabyte() {
    let mut network = Network::new(Profile::default(), 1);
    let (host, stranger) = (network.add_machine(), network.add_machine());
    let session = network.host::<()>(host, Config::new("gauss", "1")).unwrap();
    let (mut socket, mut rng) = (RawSocket::new(&mut network, stranger, true), Rng::new(1));
    let mut answers = 0;
    let heap = allocation_counter::measure(|| {
        for _ in 0..1000 {
            (0..20)
                .for_each(|_| socket.send(session.local_address().unwrap(), &junk::junk(&mut rng)));
            network.run_for(Duration::from_millis(10), drop);
            answers += std::iter::from_fn(|| socket.receive(&mut [0; 128])).count();
        }
    });
    assert!(answers > 1000 && heap.bytes_max < 1 << 20, "{answers} answers, {heap:?}");
}

#[test]
fn a_forged_length_or_depth_is_refused_before_it_is_allocated() {
    #[derive(Debug, Deserialize)]
    struct Chain(#[expect(dead_code)] Option<Box<Chain>>);

    let (huge, deep) = ((1_u64 << 40).to_le_bytes(), vec![1; 1 << 20]);
    let heap = allocation_counter::measure(|| {
        let forged = Snapshot::new(&huge, "1");
        assert!(forged.decode::<String>().is_err() && forged.decode::<Vec<u64>>().is_err());
        assert!(forged.decode::<Vec<()>>().is_err());
        let error = Snapshot::new(&deep, "1").decode::<Chain>().unwrap_err();
        assert!(error.to_string().contains("nest"), "{error}");
    });
    assert!(heap.bytes_max <= 1 << 20, "{heap:?}");
}
