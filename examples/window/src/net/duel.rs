//! Two windows on one machine, with lag between them.

use std::process::Command;
use std::time::Duration;

use quickmarch::Config;

use super::{Opened, config, two_seated};
use crate::options::Options;

/// Opens a lobby, and starts this program again to join it. That window lives until it is closed.
pub fn host_duel(lag: Duration, options: &Options) -> Opened {
    let session = two_seated(quickmarch::host("127.0.0.1:0", lagged(lag, options))?)?;
    let address = session.local_address().and_then(|it| it.as_udp()).ok_or("no address")?;
    let mut guest = Command::new(std::env::current_exe()?);
    guest
        .args(["duel", "--lag", &lag.as_millis().to_string()])
        .args(["--host-port", &address.port().to_string(), "--replays"])
        .arg(&options.replays)
        .args(options.frugal.then_some("--frugal"))
        .args(options.journal.then_some("--journal"));
    let mut guest = guest.spawn()?;
    std::thread::spawn(move || guest.wait());
    Ok(session)
}

pub fn join_duel(lag: Duration, host_port: u16, options: &Options) -> Opened {
    Ok(quickmarch::join(&format!("127.0.0.1:{host_port}"), lagged(lag, options))?)
}

fn lagged(lag: Duration, options: &Options) -> Config {
    config(options).simulated_lag(lag, Duration::ZERO, 0)
}
