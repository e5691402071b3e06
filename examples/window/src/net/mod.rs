//! Opening a session in each of the ways that the game offers.

mod duel;

use std::error::Error;
use std::time::Duration;

pub use duel::{host_duel, join_duel};
use quickmarch::listing::{self, Browser, ListError, Room};
use quickmarch::{Config, LobbyChange, Occupant, OpenError, Payload, SeatId, Ticket};

use crate::battle::{Command, GAME, Session, TICK_RATE, VERSION};
use crate::options::Options;
use crate::ui::text;

pub type Opened = Result<Session, Box<dyn Error>>;
pub type QuickMatch = listing::QuickMatch<Command>;

const SEATS: u8 = 4;
/// Players find a public match through its room, so its port does not matter.
const ANY_PORT: &str = ":0";

pub fn bots(options: &Options) -> Opened {
    let session = two_seated(quickmarch::offline(config(options))?)?;
    let bot = Occupant::Ai(session.own_id().ok_or("the session has ended")?);
    session.change_lobby(LobbyChange::Seat(SeatId(1), bot))?;
    Ok(session)
}

pub fn host(listen: &str, options: &Options) -> Opened {
    two_seated(quickmarch::host(listen, with_servers(options))?)
}

pub fn join(address_or_code: &str, options: &Options) -> Opened {
    Ok(quickmarch::join(address_or_code, with_servers(options))?)
}

pub fn browse(options: &Options) -> Result<Browser, OpenError> {
    Browser::new(&with_servers(options))
}

pub fn host_public(options: &Options) -> Opened {
    two_seated(quickmarch::host(ANY_PORT, with_servers(options).public(Payload::default()))?)
}

pub fn join_listed(room: &Room, options: &Options) -> Opened {
    Ok(room.join(with_servers(options))?)
}

pub fn quick_match(options: &Options) -> Result<QuickMatch, ListError> {
    QuickMatch::new(ANY_PORT, with_servers(options).seats(2))
}

pub fn rejoin(options: &Options) -> Opened {
    let file = options.ticket_file();
    let bytes = std::fs::read(&file).map_err(|error| format!("no ticket in {file:?}: {error}"))?;
    // The match may be long over, and then nobody answers.
    let config = with_servers(options).rejoin_timeout(Duration::from_secs(30));
    Ok(quickmarch::rejoin(&Ticket::from_bytes(&bytes)?, config)?)
}

fn config(options: &Options) -> Config {
    Config::new(GAME, VERSION)
        .player_name(text::name(&options.name))
        .seats(SEATS.into())
        .tick_rate(TICK_RATE)
        // Two players have no majority, so without this their desync would stay unrepaired.
        .trust_host(true)
}

fn with_servers(options: &Options) -> Config {
    let named = |server: &str| Some(server.trim().to_owned()).filter(|server| !server.is_empty());
    let config = named(&options.room_server).into_iter().fold(config(options), Config::room_server);
    named(&options.stun_server).into_iter().fold(config, Config::stun_server)
}

/// Most matches are between two. The host can open the other seats in the lobby.
fn two_seated(session: Session) -> Opened {
    for seat in 2..SEATS {
        session.change_lobby(LobbyChange::Seat(SeatId(seat), Occupant::Closed))?;
    }
    Ok(session)
}
