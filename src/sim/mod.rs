//! The simulator: the very sessions that ship, on a model network in virtual time.
//!
//! An hour of play takes seconds, and a seed repeats a run exactly. There are three ways in:
//!
//! - [`Scenario`] plays a whole match of a [`Workload`] and returns a [`Report`].
//! - [`fuzz()`] plays many short ones under random faults, and checks the engine's promises.
//! - [`Network`] hands out sessions and moves time on, for a test that drives them itself.
//!
//! ```
//! use std::time::Duration;
//! use quickmarch::sim::{Scenario, Workload};
//! use quickmarch::{Game, MatchSetup, Tick};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Bank(u64);
//!
//! impl Game for Bank {
//!     type Command = u64;
//!
//!     fn step(&mut self, tick: &Tick<u64>) {
//!         tick.commands().for_each(|(_, deposit)| self.0 = self.0 / 2 + deposit);
//!     }
//! }
//!
//! #[derive(Clone)]
//! struct Saver;
//!
//! impl Workload for Saver {
//!     type Game = Bank;
//!
//!     fn build(&mut self, setup: &MatchSetup) -> Bank {
//!         Bank(setup.seed() % 1000)
//!     }
//!
//!     fn play(&mut self, bank: &Bank, _: Duration, commands: &mut Vec<u64>) -> Option<Duration> {
//!         commands.push(bank.0 % 7);
//!         None
//!     }
//! }
//!
//! let scenario = Scenario::new().players(3).net("awful".parse()?).length(Duration::from_secs(10));
//! assert!(scenario.run(Saver)?.is_success());
//! # Ok::<(), quickmarch::sim::InputError>(())
//! ```

mod fault;
mod forgery;
mod fuzz;
mod history;
mod internet;
mod log;
mod meter;
mod nat;
mod network;
mod pilot;
mod plot;
mod profile;
mod raw;
mod report;
mod rooms;
mod run;
mod scenario;
mod servers;
mod streams;
mod tap;
mod topology;
mod trace;
mod turn_server;
mod watched;
mod workload;

pub use fault::Fault;
pub use fuzz::{FuzzFailure, FuzzReport, fuzz};
pub use meter::Meter;
pub use nat::{Nat, NatKind};
pub use network::{Machine, Network};
pub use profile::Profile;
pub use report::{
    Commands, EventKind, Latency, PeerEvent, PeerReport, Report, Status, TurnLengths,
};
pub use scenario::Scenario;
pub use servers::Servers;
pub use topology::Router;
pub use trace::{CommandTrace, LinkTrace};
pub use turn_server::{TurnHabit, TurnUsage};
pub use workload::{CommandOf, Digester, Noise, Workload};
// For the command line, the benchmark and the fuzz targets. These may change in any release.
#[doc(hidden)]
pub use {forgery::Forgery, log::Log, pilot::Pilot, plot::Plot, raw::RawSocket, tap::Tap};

use crate::session::ConfigError;

/// A profile, fault, trace or scenario that makes no sense. Its text says what to change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InputError(String);

impl InputError {
    fn new(problem: impl Into<String>) -> Self {
        Self(problem.into())
    }
}

impl From<ConfigError> for InputError {
    fn from(error: ConfigError) -> Self {
        Self(error.to_string())
    }
}
