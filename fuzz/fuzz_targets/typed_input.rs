//! Every parser of what people type and of what games store. None may panic.

#![no_main]

use libfuzzer_sys::fuzz_target;
use quickmarch::sim::{CommandTrace, Fault, LinkTrace, Nat, Profile};
use quickmarch::{PublicKey, RoomCode, Snapshot, Ticket};
use quickmarch_fuzz::Command;

fuzz_target!(|bytes: &[u8]| {
    let text = &*String::from_utf8_lossy(bytes);
    _ = (
        text.parse::<Profile>(),
        text.parse::<Nat>(),
        text.parse::<PublicKey>(),
        text.parse::<RoomCode>(),
    );
    if let Ok(fault) = text.parse::<Fault>() {
        fault.to_string().parse::<Fault>().expect("a fault shows in a form that parses");
    }
    _ = format!("time_ms,delay_ms\n{text}").parse::<LinkTrace>();
    _ = format!("time_ms,player,bytes\n{text}").parse::<CommandTrace>();
    _ = Snapshot::new(bytes, "1").decode::<Command>();
    _ = Ticket::from_bytes(bytes);
    let hash = twox_hash::XxHash3_64::oneshot(bytes).to_le_bytes();
    _ = Ticket::from_bytes(&[b"QMTK\x01\x00", &hash[..], bytes].concat());
});
