//! Replays, saves and desync reports whose frames have the right hashes and any content. Reading
//! and playing one may not panic, spin or use much memory.

#![no_main]

use std::io::Cursor;

use libfuzzer_sys::fuzz_target;
use quickmarch::{DesyncReport, Replay, Save, Tick, TickNumber};
use twox_hash::XxHash3_64;

const FILES: [&[u8]; 3] = [
    include_bytes!("../../tests/fixtures/v1.replay"),
    include_bytes!("../../tests/fixtures/v1.save"),
    include_bytes!("../../tests/fixtures/v1.desync"),
];

/// It takes every state, so that playback gets past the first keyframe.
struct Player;

impl quickmarch::Simulation for Player {
    type Command = quickmarch_fuzz::Command;

    fn try_step(&mut self, _: &Tick<Self::Command>) -> Result<(), quickmarch::GameError> {
        Ok(())
    }

    fn state(&self) -> impl serde::Serialize {}

    fn restore(&mut self, _: &quickmarch::Snapshot) -> Result<(), quickmarch::GameError> {
        Ok(())
    }
}

// The first byte picks a real file, and how many of its frames to keep. Each further frame is a
// kind, a length and a body.
fuzz_target!(|bytes: &[u8]| {
    let Some((&scene, mut rest)) = bytes.split_first() else { return };
    let (real, mut kept) = (FILES[usize::from(scene % 3)], 6);
    for _ in 0..scene / 3 % 8 {
        let length = real.get(kept + 1..kept + 5).and_then(|field| field.try_into().ok());
        kept += length.map_or(0, |length| 17 + u32::from_le_bytes(length) as usize);
    }
    let mut file = real[..kept].to_vec();
    while let [kind, length, tail @ ..] = rest {
        let body;
        (body, rest) = tail.split_at(usize::from(*length).min(tail.len()));
        let fields = [
            &[kind % 20][..],
            &(body.len() as u32).to_le_bytes(),
            &XxHash3_64::oneshot(body).to_le_bytes(),
        ]
        .concat();
        file.extend([&fields, &XxHash3_64::oneshot(&fields).to_le_bytes()[..4], body].concat());
    }
    _ = Save::read(&file[..]);
    if let Ok(report) = DesyncReport::read(&file[..]) {
        _ = (report.diagnose(10).to_string(), report.majority_state().to_string());
    }
    if let Ok(mut replay) = Replay::open(Cursor::new(&file)) {
        replay.notes().for_each(drop);
        _ = replay.verify(&mut Player, drop);
        for tick in [u32::MAX, 3, 0] {
            _ = replay.seek(&mut Player, TickNumber(tick));
            _ = replay.step(&mut Player);
            _ = replay.save_at(&mut Player, "1", TickNumber(tick));
        }
    }
});
