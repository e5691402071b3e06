//! Plays a whole match under lag, loss and faults that the fuzzer chooses. All of them pass,
//! so the match must end agreed.

#![no_main]

use std::time::Duration;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;
use quickmarch::Config;
use quickmarch::sim::{Noise, Scenario};

fn scenario(input: &mut Unstructured) -> Result<Scenario> {
    let players = input.int_in_range(1..=4)?;
    let delay = input.int_in_range(0..=300)?;
    let net = format!("{delay},{},{}", input.int_in_range(0..=delay)?, input.int_in_range(0..=15)?);
    let mut scenario = Scenario::new()
        .players(players)
        .net(net.parse().expect("the figures are in range"))
        .seed(input.arbitrary()?)
        .length(Duration::from_secs(3))
        .config(Config::new("fuzz", "1").tick_rate(input.int_in_range(1..=120)?));
    let mut has_restart = false;
    for _ in 0..input.int_in_range(0..=3)? {
        let (slot, at) = (input.choose_index(players)?, input.int_in_range(0..=2999)?);
        let size = input.int_in_range(1..=999)?;
        let fault = match input.int_in_range(0..=5)? {
            3 => format!("pause:{slot}@{at}e-3+{size}e-3"),
            4 => format!("speed:{slot}@{at}e-3={}", 50 + size / 3),
            // Two at once could be a majority, without which no match goes on.
            5 if slot > 0 && !std::mem::replace(&mut has_restart, true) => {
                format!("restart:{slot}@{at}e-3+{size}e-3")
            }
            0 => format!("outage:{slot}@{at}e-3+{size}e-3"),
            1 => format!("burst:{slot}@{at}e-3={size}x{}", input.int_in_range(0..=99)?),
            _ => format!("slow:{slot}@{at}e-3={}", size / 20),
        };
        scenario = scenario.fault(fault.parse().expect("the fault is well formed"));
    }
    Ok(scenario)
}

fuzz_target!(|bytes: &[u8]| {
    if let Ok(scenario) = scenario(&mut Unstructured::new(bytes)) {
        let report = scenario.run(Noise::default()).expect("the scenario makes sense");
        assert!(report.is_success(), "{scenario:#?}\n{report:#?}");
    }
});
