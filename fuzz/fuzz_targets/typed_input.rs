//! Every parser of text that people write. None may panic.

#![no_main]

use libfuzzer_sys::fuzz_target;
use quickmarch::PublicKey;
use quickmarch::sim::{CommandTrace, Fault, LinkTrace, Profile};

fuzz_target!(|text: &str| {
    _ = text.parse::<Profile>();
    _ = text.parse::<Fault>();
    _ = text.parse::<PublicKey>();
    _ = format!("time_ms,delay_ms\n{text}").parse::<LinkTrace>();
    _ = format!("time_ms,player,bytes\n{text}").parse::<CommandTrace>();
});
