//! What a session pays for a checksum, against the hash that a game would derive.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::time::Duration;

use quickmarch::{Checksum, Config};

use super::army::Army;
use crate::figures::median;
use crate::options::Options;
use crate::rig::clock;
use crate::{Outcome, table};

const UNITS: u32 = 10_000;
const ROUNDS: usize = 1000;

pub fn section(_: &Options) -> Outcome {
    let (mut army, mut bytes, mut now) = (Army::of(UNITS), Vec::new(), Duration::ZERO);
    // A whole tick of an offline session is timed, so this is whatever a session really does.
    let mut session = clock::pretend(now, || -> Outcome<_> {
        let mut session = quickmarch::offline(Config::new("army", "1").seats(1))?;
        session.wait_for_match()?;
        session.loaded(&army)?;
        Ok(session)
    })?;
    let (mut ticking, mut hashing, mut serialising) = (Vec::new(), Vec::new(), Vec::new());
    while ticking.len() < ROUNDS {
        now += Duration::from_millis(10);
        let began = clock::thread_cpu();
        if clock::pretend(now, || session.advance(&mut army))?.ticks == 1 {
            ticking.push(clock::thread_cpu() - began);
            hashing.push(clock::cpu_of(|| _ = black_box(derived_hash(black_box(&army)))));
            serialising.push(clock::cpu_of(|| black_box(&army).serialise(&mut bytes)));
        }
    }
    let checked = clock::pretend(now, || session.stats().checksum);
    assert_eq!(checked, Checksum::of(&army)?, "the session took no checksum of its last tick");

    println!("{UNITS} units, {} bytes serialised; medians of {ROUNDS} rounds.\n", bytes.len());
    let [ticking, hashing, serialising] = [ticking, hashing, serialising].map(median);
    let row = |(what, time): (&str, Duration)| {
        let (micros, ratio) = (time.as_secs_f64() * 1e6, hashing.div_duration_f64(time));
        vec![what.into(), format!("{micros:.1}"), format!("{ratio:.2}")]
    };
    let rows = [
        ("`#[derive(Hash)]` with `DefaultHasher`", hashing),
        ("a session's tick, with its checksum", ticking),
        ("a snapshot alone", serialising),
    ];
    table::print(&["what", "CPU µs", "times as fast"], &rows.map(row));
    Ok(())
}

fn derived_hash(army: &Army) -> u64 {
    let mut hasher = DefaultHasher::new();
    army.hash(&mut hasher);
    hasher.finish()
}
