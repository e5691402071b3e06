//! Two windows on one machine, with lag between them.

use std::process::Command;
use std::time::Duration;

use quickmarch::transport;

use super::lagged::Lagged;
use super::{Opened, config, two_seated};
use crate::options::Options;

/// Opens a lobby, and starts this program again to join it. That window lives until it is closed.
pub fn host_duel(lag: Duration, options: &Options) -> Opened {
    let line = Lagged::new(lag)?;
    let mut guest = Command::new(std::env::current_exe()?);
    guest
        .args(["duel", "--lag", &lag.as_millis().to_string()])
        .args(["--host-port", &line.port()?.to_string(), "--replays"])
        .arg(&options.replays)
        .args(options.frugal.then_some("--frugal"))
        .args(options.journal.then_some("--journal"));
    let session = two_seated(transport::host(line, config(options))?)?;
    let mut guest = guest.spawn()?;
    std::thread::spawn(move || guest.wait());
    Ok(session)
}

pub fn join_duel(lag: Duration, host_port: u16, options: &Options) -> Opened {
    Ok(transport::join(Lagged::new(lag)?, host_port, config(options))?)
}
