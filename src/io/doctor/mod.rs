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
mod survey;
mod verdict;
mod words;

use std::net::SocketAddr;
use std::time::Duration;

pub use diagnosis::{Diagnosis, Nat, Outlook, Problem};
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;
use survey::Survey;

use super::clock::Clock;
use super::socket::{self, UdpDriver};
use super::{OpenError, plan, resolve, secret_seed};
use crate::session::Config;

/// No answer is awaited for longer than this from the start.
const TIME_LIMIT: Duration = Duration::from_secs(9);
/// Nothing here is timed, so the sockets are simply looked at this often.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Tests the network against the STUN, TURN and room servers that `config` names, and contacts
/// no others. With none named, it sends nothing and finds only the local addresses.
///
/// `listen` is what [`host`](crate::host) would be given, so that a forwarded port is noticed.
/// The port must be free.
///
/// This blocks for up to nine seconds once the servers' names are looked up, so a game calls it
/// on a thread of its own.
pub fn examine(listen: &str, config: &Config) -> Result<Diagnosis, OpenError> {
    config.clone().check()?;
    let (front, bound) = open(resolve::local(listen, resolve::DEFAULT_PORT)?)?;
    let mut any_port = bound;
    any_port.set_port(0);
    let (side, _) = open(any_port)?;
    let local = socket::reachable_at(bound).iter().filter_map(|at| at.as_udp()).collect();
    let servers = plan::look_up_servers(config.outside.clone(), bound)?;
    let rng = ChaCha20Rng::from_seed(secret_seed()?);

    let clock = Clock::start();
    let ends_at = clock.now() + TIME_LIMIT;
    #[cfg(feature = "rooms")]
    let knock = config.outside.rooms.as_deref().map(super::room::check_server).transpose()?;
    let mut survey = Survey::new(clock.now(), front, side, servers, rng);
    while survey.step(clock.now()) && clock.now() < ends_at {
        std::thread::sleep(POLL_INTERVAL);
    }
    let evidence = survey.finish(clock.now(), local);
    #[cfg(feature = "rooms")]
    let evidence = {
        let silence = |_| Err("it does not answer".into());
        let answer = knock.map(|answer| answer.recv_timeout(ends_at - clock.now()));
        evidence::Evidence { rooms: answer.map(|it| it.unwrap_or_else(silence)), ..evidence }
    };
    Ok(verdict::judge(evidence))
}

fn open(address: SocketAddr) -> Result<(probe::Socket, SocketAddr), OpenError> {
    let socket = socket::bind(address)?;
    let bound = socket.local_addr().map_err(OpenError::System)?;
    Ok((UdpDriver::new(mio::net::UdpSocket::from_std(socket), bound, None), bound))
}
