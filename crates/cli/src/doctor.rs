//! `doctor`: what kind of NAT this is, and whether hosting will work.

use std::process::ExitCode;

use clap::Args;
use quickmarch::Config;

use crate::args::Servers;
use crate::output::Output;

const NEEDS_A_SERVER: &str = "\
A NAT can be seen only from outside, and no server is contacted unless you name it. Give
--stun ADDR, such as a `quickmarch serve` or a coturn on the internet. Add --turn and --rooms
to test those too.";

#[derive(Args)]
pub struct Doctor {
    /// The address or port on which you would host
    #[arg(long, value_name = "ADDR", default_value = ":7000")]
    listen: String,
    #[command(flatten)]
    servers: Servers,
}

/// Fails if there is a problem to put right. A strict NAT is not one.
pub fn run(Doctor { listen, servers }: &Doctor, output: Output) -> ExitCode {
    let config = servers.apply(Config::new("doctor", env!("CARGO_PKG_VERSION")));
    let diagnosis = match quickmarch::doctor::examine(listen, &config) {
        Ok(diagnosis) => diagnosis,
        Err(error) => return output.refuse(&error.to_string()),
    };
    output.print_json(&diagnosis);
    output.say(&diagnosis.to_string());
    if servers.stun.is_empty() && servers.turn.is_empty() {
        output.say(&format!("\n{NEEDS_A_SERVER}"));
    }
    if diagnosis.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
