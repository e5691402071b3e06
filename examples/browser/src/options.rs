//! What a player chooses: in the page's form and query, or on the bot's command line.

use std::error::Error;
use std::time::Duration;

use quickmarch::{Config, Session, Ticket, matchbox};

use crate::battle::Command;

const TICK_RATE: u32 = 30;

pub struct Options {
    config: Config,
    way_in: WayIn,
}

enum WayIn {
    Host,
    Join(quickmarch::RoomCode),
    Rejoin(Ticket),
}

impl Default for Options {
    fn default() -> Self {
        let config = Config::new("skirmish in a browser", "1").tick_rate(TICK_RATE);
        Self { config, way_in: WayIn::Host }
    }
}

impl Options {
    /// Sets one option by its name.
    pub fn with(self, name: &str, value: &str) -> Result<Self, Box<dyn Error>> {
        let Self { mut config, mut way_in } = self;
        match name {
            "rooms" => config = config.room_server(value),
            "stun" => config = config.stun_server(value),
            "turn" => {
                let form = "a TURN server is given as USER:PASSWORD@HOST";
                let (login, server) = value.rsplit_once('@').ok_or(form)?;
                let (user, password) = login.rsplit_once(':').ok_or(form)?;
                config = config.turn_server(server, user, password);
            }
            "name" => config = config.player_name(value),
            "seats" => config = config.seats(value.parse()?),
            "patience" => {
                let patience = Duration::from_secs(value.parse()?);
                config = config.silence_timeout(patience).hang_timeout(patience);
            }
            "join" => way_in = WayIn::Join(value.parse()?),
            "ticket" => way_in = WayIn::Rejoin(Ticket::from_bytes(&hex::decode(value)?)?),
            _ => return Err(format!("there is no option {name:?}").into()),
        }
        Ok(Self { config, way_in })
    }

    pub(crate) fn open(self) -> Result<Session<Command>, quickmarch::OpenError> {
        match self.way_in {
            WayIn::Host => matchbox::host(self.config),
            WayIn::Join(code) => matchbox::join(&code, self.config),
            WayIn::Rejoin(ticket) => matchbox::rejoin(&ticket, self.config),
        }
    }
}
