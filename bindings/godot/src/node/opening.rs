//! The node's methods that open and end a session.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use godot::global::Error;
use godot::prelude::*;
use quickmarch::listing::{Browser, QuickMatch};
use quickmarch::{Config, Event, GameError, Identity, Phase, Save, Session, Ticket};
use serde_bytes::ByteBuf;

use super::{IN_A_TICK, Open, Quickmarch};
use crate::values::{in_file, project_settings, system_path, text};

#[godot_api(secondary)]
impl Quickmarch {
    /// Opens a lobby at an address such as `"127.0.0.1:7000"`, or at `":7000"` for every address of this machine.
    #[func]
    fn host(&mut self, address: GString) -> Error {
        self.open_with(|config| Ok(quickmarch::host(&address.to_string(), config)?))
    }

    /// Joins the lobby at an address or a host name, or with a room server at a room code. It does not block:
    /// the answer is `lobby_changed` or `ended`.
    #[func]
    fn join(&mut self, address_or_code: GString) -> Error {
        self.open_with(|config| Ok(quickmarch::join(&address_or_code.to_string(), config)?))
    }

    /// Opens a session for single player, with no socket. It is a host in every other way.
    #[func]
    fn play_offline(&mut self) -> Error {
        self.open_with(|config| Ok(quickmarch::offline(config)?))
    }

    /// Goes back into the match of the ticket at `ticket_path`, after a crash.
    #[func]
    fn rejoin(&mut self) -> Error {
        let ticket = match self.read_ticket() {
            Ok(ticket) => ticket,
            Err(error) => return self.report(Err(error)),
        };
        let status = self.open_with(|config| Ok(quickmarch::rejoin(&ticket, config)?));
        self.has_ticket |= status == Error::OK;
        status
    }

    /// The public rooms on the room server, oldest first. Call it every frame while the list is shown: it is empty
    /// until the server has answered, and if that fails it sets `last_error`. Each room has a `host_name`, `players`,
    /// `seats`, `has_password` and `details`.
    #[func]
    fn get_rooms(&mut self) -> Array<VarDictionary> {
        let codec = self.codec();
        let mut list = || -> Result<_, GameError> {
            let browser = match self.browser.take() {
                Some(browser) => browser,
                None => Browser::new(&self.config()?)?,
            };
            let rooms = self
                .browser
                .insert(browser)
                .rooms()
                .transpose()
                .map_err(|error| error.to_string())?;
            let describe = |room: &quickmarch::listing::Room| {
                vdict! {
                    "code" => &text(&room.code),
                    "host_key" => &text(room.host_key),
                    "host_name" => &text(&room.host_name),
                    "players" => room.players as i64,
                    "seats" => room.seats as i64,
                    "has_password" => room.has_password,
                    "details" => &codec.read_payload(&room.details),
                }
            };
            Ok(rooms.unwrap_or_default().iter().map(describe).collect())
        };
        list().map_err(|error| self.report(Err(error))).unwrap_or_default()
    }

    /// Joins one of `get_rooms`, and accepts only the host that is listed.
    #[func]
    fn join_room(&mut self, room: VarDictionary) -> Error {
        let [code, key] = ["code", "host_key"].map(|name| room.get_or_nil(name).to_string());
        self.open_with(|config| Ok(quickmarch::join(&code, config.host_key(key.parse()?))?))
    }

    /// Joins a public room with as many seats, or else hosts one at `address`, such as `":0"`. `lobby_changed` comes once this peer is in
    /// a lobby with another, or else `ended`.
    #[func]
    fn quick_match(&mut self, address: GString) -> Error {
        let search = self
            .start_afresh()
            .and_then(|config| Ok(QuickMatch::new(&address.to_string(), config)?));
        let started = search.map(|search| self.search = Some(search));
        self.report(started)
    }

    /// Ends the session, or a quick match's search. To leave a running match is to concede it.
    #[func]
    fn leave(&mut self) -> Error {
        if self.search.take().is_some() {
            return Error::OK;
        }
        self.ask(|session| {
            session.leave();
            Ok(())
        })
    }
}

impl Quickmarch {
    fn read_ticket(&self) -> Result<Ticket, GameError> {
        if self.has_ticket && self.look(|session| session.phase() != Phase::Ended) == Some(true) {
            return Err(
                "this session is still in the match, and finds its way back by itself".into()
            );
        }
        if self.ticket_path.is_empty() {
            return Err("set `ticket_path` first".into());
        }
        let path = system_path(&self.ticket_path);
        in_file(&path, Ticket::from_bytes(&in_file(&path, std::fs::read(&path))?))
    }

    fn open_with(
        &mut self,
        open: impl FnOnce(Config) -> Result<Session<ByteBuf>, GameError>,
    ) -> Error {
        let opened = self.start_afresh().and_then(open).map(|session| self.adopt(session));
        // Otherwise a game that ignores the result would only sit there.
        self.report(opened.inspect_err(|error| godot_warn!("no session: {error}")))
    }

    /// Ends the last session first, which frees its port.
    fn start_afresh(&mut self) -> Result<Config, GameError> {
        if self.game.is_none() {
            return Err("set `game` first".into());
        }
        if self.is_in_a_tick() {
            return Err(IN_A_TICK.into());
        }
        let config = self.config()?;
        if let Some(last) = self.open.take().and_then(|open| open.session.take()) {
            let events = last.events();
            last.disconnect();
            // A game that moves on at `finished` would lose these.
            let is_kept = |event: &Event| {
                matches!(event, Event::Signed(_) | Event::Saved(_) | Event::Recorded)
            };
            events.filter(is_kept).for_each(|event| self.on_event(event));
        }
        (self.search, self.browser, self.setup, self.own_seat, self.has_ticket) =
            Default::default();
        self.run_deferred(|node| {
            if !node.base().is_inside_tree() {
                godot_warn!("a Quickmarch node does nothing until it is added to the tree");
            }
        });
        Ok(config)
    }

    pub(super) fn adopt(&mut self, session: Session<ByteBuf>) {
        let (submitter, version) = (session.submitter(), self.game_version.to_string());
        self.open =
            Some(Rc::new(Open { session: RefCell::new(Some(session)), submitter, version }));
        self.stays_ready = self.auto_ready;
    }

    fn config(&self) -> Result<Config, GameError> {
        let given = |text: &GString| {
            Some(text.to_string().trim().to_owned()).filter(|text| !text.is_empty())
        };
        let (millis, codec) = (|millis: u32| Duration::from_millis(millis.into()), self.codec());
        let name = given(&self.game_name)
            .unwrap_or_else(|| project_settings("get_setting", &"application/config/name".into()));
        let mut config = Config::new(name, self.game_version.to_string())
            .player_name(self.player_name.to_string())
            .credentials(codec.to_payload(&self.credentials)?)
            .spectate(self.spectate)
            .seats(self.seats as usize)
            .tick_rate(self.tick_rate)
            .match_settings(codec.to_payload(&self.match_settings)?)
            .spectators(self.spectators as usize)
            .spectator_delay(millis(self.spectator_delay_ms))
            .auto_start(self.auto_start)
            .review_joins(self.review_joins)
            .drop_in(self.drop_in)
            .checksum_every(self.checksum_every)
            .referee(self.referee)
            .star(self.star)
            .trust_host(self.trust_host)
            .simulated_lag(
                millis(self.simulated_lag_ms),
                millis(self.simulated_jitter_ms),
                self.simulated_loss_percent,
            );
        config = given(&self.content_hash).into_iter().fold(config, Config::content_hash);
        config = given(&self.room_server).into_iter().fold(config, Config::room_server);
        config = given(&self.stun_server).into_iter().fold(config, Config::stun_server);
        if !self.password.is_empty() {
            config = config.password(self.password.to_string());
        }
        if let Some(server) = given(&self.turn_server) {
            config = config.turn_server(
                server,
                self.turn_user.to_string(),
                self.turn_password.to_string(),
            );
        }
        if self.is_public {
            config = config.public(codec.to_payload(&self.room_details)?);
        }
        if !self.identity_path.is_empty() {
            config = config.identity(Identity::read_or_create(system_path(&self.identity_path))?);
        }
        if !self.saved_match.is_nil() {
            // Godot gives no bytes for a file that is missing.
            let bytes =
                self.saved_match.try_to::<PackedByteArray>().ok().filter(|it| !it.is_empty());
            let bytes =
                bytes.ok_or("`saved_match` has no bytes; set it to `null` for a new match")?;
            config = config.resume(Save::read(bytes.as_slice())?);
        }
        Ok(config)
    }
}
