//! A session with no network, for single player.

use super::clock::Clock;
use super::{OpenError, secret_seed};
use crate::net::{Address, Datagram, NetworkSetup};
use crate::session::{Config, Driver, Endpoint, Opening, Session, WaitMode};
use crate::time::Moment;

/// Opens a session that nobody can join. It opens no socket and starts no thread.
///
/// It is a host in every other way, so the game's single player and multiplayer are one code
/// path. Fill the other seats with AIs or close them, or call [`Session::start`].
/// [`Session::wait_for_match`] closes those that are still open.
pub fn offline<C>(config: Config) -> Result<Session<C>, OpenError> {
    let driver = Box::new(Offline(Clock::start()));
    let (seed, settings, place) = (secret_seed()?, config.check()?, NetworkSetup::default());
    let endpoint = Endpoint::new(driver, seed, settings, place, Opening::Host(None));
    let mut session = Session::new(endpoint, None);
    session.is_offline = true;
    Ok(session)
}

pub(super) struct Offline(pub Clock);

impl Driver for Offline {
    fn now(&self) -> Moment {
        self.0.now()
    }

    fn receive(&mut self, _: &mut [u8]) -> Option<(usize, Address)> {
        None
    }

    fn send(&mut self, _: Datagram<'_>) {}

    fn schedule(&mut self, deadline: Option<Moment>) -> Option<Moment> {
        deadline
    }

    fn wait_mode(&self) -> WaitMode {
        super::clock::POLLING
    }
}
