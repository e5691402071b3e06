//! Reads the list.

use std::time::{Duration, Instant};

use super::client::{BackgroundClient, Client};
use super::{ListError, MAX_ROOMS, Room, game};
use crate::io::OpenError;
use crate::io::listing_wire::{Game, Reply, Request};
use crate::session::Config;

const REFRESH_PERIOD: Duration = Duration::from_secs(2);

/// The open rooms of the config's game and version on its room server, oldest first.
///
/// This blocks, for some seconds if the server does not answer. A game's loop uses a [`Browser`].
pub fn rooms(config: &Config) -> Result<Vec<Room>, ListError> {
    Client::new(config)?.ask(&Request::List(game_of(config))).and_then(read_list)
}

/// Keeps the list of a game's open rooms up to date, and never blocks.
pub struct Browser {
    client: BackgroundClient,
    game: Game,
    latest: Option<Result<Vec<Room>, ListError>>,
    refresh_at: Instant,
}

impl Browser {
    /// Asks the config's room server for the rooms of its game and version.
    pub fn new(config: &Config) -> Result<Self, OpenError> {
        let (mut client, game) = (BackgroundClient::new(config)?, game_of(config));
        client.ask(Request::List(game.clone()));
        Ok(Self { client, game, latest: None, refresh_at: Instant::now() })
    }

    /// The server's latest answer, oldest room first, or `None` until there is one. Call it once a
    /// frame: it asks again every two seconds, also after a failure.
    pub fn rooms(&mut self) -> Option<Result<&[Room], &ListError>> {
        if let Some(reply) = self.client.poll() {
            self.latest = Some(reply.and_then(read_list));
            self.refresh_at = Instant::now() + REFRESH_PERIOD;
        }
        if !self.client.is_busy() && Instant::now() >= self.refresh_at {
            self.client.ask(Request::List(self.game.clone()));
        }
        self.latest.as_ref().map(Result::as_deref)
    }
}

impl std::fmt::Debug for Browser {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Browser").finish_non_exhaustive()
    }
}

fn game_of(config: &Config) -> Game {
    let (name, version) = config.game_and_version();
    game(name, version)
}

fn read_list(reply: Reply) -> Result<Vec<Room>, ListError> {
    let Reply::Rooms(rooms) = reply else {
        return Err(ListError::unreachable("its answer is not a list"));
    };
    let sound = rooms.into_iter().filter(|room| room.listing.is_sound());
    Ok(sound.take(MAX_ROOMS).map(Room::new).collect())
}
