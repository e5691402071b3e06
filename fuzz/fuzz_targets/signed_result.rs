//! A real result with some of its bytes replaced, and its frame's hashes made anew. Reading it may not
//! panic, and it may not verify as anything but what was signed.

#![no_main]

use libfuzzer_sys::fuzz_target;
use quickmarch::SignedResult;
use twox_hash::XxHash3_64;

const REAL: &[u8] = include_bytes!("../../tests/fixtures/v1.result");
const PREAMBLE: usize = 6;
const FRAME_HEAD: usize = 17;

// Two bytes say where, one how many bytes go, and the rest take their place.
fuzz_target!(|bytes: &[u8]| {
    let [low, high, removed, inserted @ ..] = bytes else { return };
    let mut body = REAL[PREAMBLE + FRAME_HEAD..].to_vec();
    let start = usize::from(u16::from_le_bytes([*low, *high])) % body.len();
    body.splice(start..body.len().min(start + usize::from(*removed)), inserted.iter().copied());
    let fields =
        [&[1][..], &(body.len() as u32).to_le_bytes(), &XxHash3_64::oneshot(&body).to_le_bytes()]
            .concat();
    let file =
        [&REAL[..PREAMBLE], &fields, &XxHash3_64::oneshot(&fields).to_le_bytes()[..4], &body]
            .concat();
    if let Ok(proven) = SignedResult::verify(&file, &[]) {
        let real = SignedResult::verify(REAL, &[]).unwrap();
        assert_eq!(
            (proven.match_hash, proven.tick, proven.checksum, proven.outcome),
            (real.match_hash, real.tick, real.checksum, real.outcome)
        );
    }
});
