//! Finds out what kind of NAT this machine is behind, and whether hosting will work.
//!
//! ```no_run
//! let config = quickmarch::Config::new("my-game", "1.0").stun_server("stun.example.org");
//! println!("{}", quickmarch::doctor::examine(":7000", &config)?);
//! # Ok::<(), quickmarch::OpenError>(())
//! ```

mod diagnosis;
mod evidence;
mod probe;
mod relay;
mod scout;
mod survey;
mod verdict;
mod words;

use std::net::SocketAddr;
use std::time::Duration;

pub use diagnosis::{Diagnosis, Nat, Outlook, Problem};
use evidence::Evidence;
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use scout::Scout;
use survey::Survey;

use super::clock::Clock;
use super::udp_driver::UdpDriver;
use super::{OpenError, resolve, secret_seed, server_uri, socket};
use crate::net::ServerList;
use crate::session::Config;
use crate::time::Moment;

/// No answer is awaited for longer than this from the start.
const TIME_LIMIT: Duration = Duration::from_secs(9);
const TIME_TO_UNMAP: Duration = Duration::from_millis(300);
/// Nothing here is timed, so the sockets are simply looked at this often.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Tests the network against the STUN, TURN and room servers that `config` names, and contacts
/// no others. With none named, it sends nothing and finds only the local addresses. If the config
/// asks for a port mapping, that is made for the length of the test.
///
/// `listen` is what [`host`](crate::host) would be given, so that a forwarded port is noticed.
/// The port must be free.
///
/// This blocks for up to nine seconds, so a game calls it on a thread of its own.
pub fn examine(listen: &str, config: &Config) -> Result<Diagnosis, OpenError> {
    config.clone().check()?;
    let (front, bound) = open(resolve::local(listen, resolve::DEFAULT_PORT)?)?;
    let (mut side, _) = open(SocketAddr::new(bound.ip(), 0))?;
    let servers = server_uri::servers(&config.outside)?;
    let list =
        ServerList { servers, port_to_map: config.outside.maps_port.then_some(bound.port()) };
    let local = socket::reachable_at(bound).iter().filter_map(|at| at.as_udp()).collect();
    let mut evidence = Evidence { local, ..Evidence::default() };
    let mut rng = ChaCha20Rng::from_seed(secret_seed()?);

    let clock = Clock::start();
    let ends_at = clock.now() + TIME_LIMIT;
    #[cfg(feature = "rooms")]
    let knock = config.outside.rooms.as_deref().map(super::room::check_server).transpose()?;
    let mut scout = Scout::new(clock.now(), list, ChaCha20Rng::from_rng(&mut rng));
    run(clock, ends_at, |now| scout.step(now, &mut side));
    let responders = scout.report(clock.now(), &mut side, &mut evidence);
    let mut survey = Survey::new(clock.now(), front, side, responders, rng);
    run(clock, ends_at - TIME_TO_UNMAP, |now| survey.step(now));
    let (evidence, mut side) = survey.finish(clock.now(), evidence);
    run(clock, ends_at, |now| scout.step_back(now, &mut side));
    #[cfg(feature = "rooms")]
    let evidence = {
        let silence = |_| Err("it does not answer".into());
        let answer = knock.map(|answer| answer.recv_timeout(ends_at - clock.now()));
        Evidence { rooms: answer.map(|it| it.unwrap_or_else(silence)), ..evidence }
    };
    Ok(verdict::judge(evidence))
}

/// Takes steps for as long as they return `true`.
fn run(clock: Clock, until: Moment, mut step: impl FnMut(Moment) -> bool) {
    while step(clock.now()) && clock.now() < until {
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn open(address: SocketAddr) -> Result<(probe::Socket, SocketAddr), OpenError> {
    let socket = socket::bind(address)?;
    let bound = socket.local_addr().map_err(OpenError::System)?;
    let driver = UdpDriver::new(mio::net::UdpSocket::from_std(socket), None);
    Ok((driver.map_err(OpenError::System)?, bound))
}
