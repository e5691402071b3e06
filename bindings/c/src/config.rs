//! The settings of a session.

use std::time::Duration;

use quickmarch::{Config, Identity, Recovery, Save, Speed};

use crate::arguments::{QmBytes, Text, bad, read_sized};
use crate::files::in_file;
use crate::status::{OrStatus, Outcome, QmStatus};

/// The settings of a session. Start from all zeros: only `size`, `game` and `version` have to be set, and
/// a field that is zero or null has its default. Those marked *host* are taken from the host.
#[repr(C)]
pub struct QmConfig {
    /// `sizeof(QmConfig)`.
    pub size: usize,
    /// Peers play together only if they give the same game, version and content hash.
    pub game: Text,
    pub version: Text,
    /// Bytes that identify the game's maps and data, such as a hash of them.
    pub content_hash: QmBytes,
    pub player_name: Text,
    /// The file of the player's lasting key, which is made if it is not there.
    pub identity_file: Text,
    /// What a host asks for, or a joiner gives. It is never sent.
    pub password: Text,
    /// What a joiner shows to a host that reviews joins.
    pub credentials: QmBytes,
    /// Joins only the host that has this key, as `QmRoom` and `QmStats` give it.
    pub host_key: Text,
    /// Such as `"wss://rooms.example.org"`. A host then gets a room code. No server is contacted unless it
    /// is named here.
    pub room_server: Text,
    /// *Host.* The code to use, in place of a random one.
    pub room_code: Text,
    /// *Host.* Up to 127 bytes, such as the map, that the list shows of a public room.
    pub room_details: QmBytes,
    /// Such as `"stun.example.org:3478"`.
    pub stun_server: Text,
    /// Such as `"turns:example.org:443"`. It needs a user and a password.
    pub turn_server: Text,
    pub turn_user: Text,
    pub turn_password: Text,
    /// *Host.* The first settings of the match, in up to 4,093 bytes.
    pub match_settings: QmBytes,
    /// *Host.* A save, from which the first match goes on.
    pub save: QmBytes,
    /// *Host.* From 1 to 32, or with a referee to 128. The default is 2.
    pub seats: u32,
    /// *Host.* How many may watch, up to 31. The default is none.
    pub spectators: u32,
    /// *Host.* How long each tick is held back from spectators.
    pub spectator_delay_ms: u32,
    /// *Host.* Ticks in a second, from 1 to 120. The default is 60.
    pub tick_rate: u32,
    /// *Host.* Keeps turns at this length. By default they follow the network.
    pub fixed_turn_ms: u32,
    /// *Host.* The longest delay that all take on for a minority. The default is 250.
    pub shared_delay_ms: u32,
    /// *Host.* How long the match halts for one player in all, before that one trails. The default is 2,000.
    pub patience_ms: u32,
    /// *Host.* The least speed to which a slow machine can bring the match. The default is 25.
    pub slowest_speed_percent: u32,
    /// *Host.* Checksums the state after every so many ticks. The default is 1.
    pub checksum_every: u32,
    /// *Host.* A `QmRecovery`.
    pub on_desync: u32,
    /// *Host.* How long players have to load. The default is two minutes.
    pub loading_time_ms: u32,
    /// How long a joiner waits for the host's first answer. The default is 10,000.
    pub connect_timeout_ms: u32,
    /// How long a peer may be silent before it counts as gone. The default is 10,000.
    pub silence_timeout_ms: u32,
    /// How long this peer looks for a match that it has lost. The default is three minutes.
    pub rejoin_timeout_ms: u32,
    /// For trying a game alone: each datagram that arrives is held back for so long.
    pub simulated_lag_ms: u32,
    /// It is held back by up to so much more.
    pub simulated_jitter_ms: u32,
    pub simulated_loss_percent: u32,
    /// Joins to watch, before or during a match.
    pub spectate: bool,
    /// *Host.* Lists the room on its room server.
    pub is_public: bool,
    /// *Host.* Waits for `qm_session_start`. By default a match starts when no seat is open and all are ready.
    pub manual_start: bool,
    /// *Host.* Holds each joiner until the game has answered `QM_EVENT_KIND_JOIN_REQUEST`.
    pub review_joins: bool,
    /// *Host.* Lets a new player take an open or an AI's seat in a running match.
    pub drop_in: bool,
    /// *Host.* Runs the game and relays, and takes no seat.
    pub referee: bool,
    /// *Host.* Links the players to the referee alone.
    pub star: bool,
    /// *Host.* The host's state counts as right in a tie. By default the ticks are run again.
    pub trust_host: bool,
    /// Leave it zero. It keeps the struct free of padding at its end, where a later field may come.
    pub reserved: u32,
}

/// What becomes of a peer that has desynced.
#[repr(C)]
pub enum QmRecovery {
    /// It gets the right state, and plays on.
    Repair,
    Drop,
    /// The match ends void.
    Stop,
}

impl QmConfig {
    /// # Safety
    ///
    /// As for [`read_sized`].
    pub(crate) unsafe fn read(config: *const Self) -> Outcome<Config> {
        // SAFETY: it begins with its size.
        let own = unsafe { read_sized(config, "config") }?;
        if own.reserved != 0 {
            return Err(bad("reserved", "must be zero"));
        }
        let config = Config::new(own.game.required("game")?, own.version.required("version")?);
        own.set_rules(own.set_servers(own.set_player(config)?)?)
    }

    fn set_player(&self, mut config: Config) -> Outcome<Config> {
        if let content @ [_, ..] = self.content_hash.read("content_hash")? {
            config = config.content_hash(content);
        }
        if let Some(file) = self.identity_file.given("identity_file")? {
            config = config.identity(in_file(file, Identity::read_or_create(file))?);
        }
        if let Some(key) = self.host_key.given("host_key")? {
            config = config.host_key(key.parse().or_status(QmStatus::BadArgument)?);
        }
        config = set(config, self.player_name.given("player_name")?, Config::player_name);
        config = set(config, self.password.given("password")?, Config::password);
        Ok(config.credentials(self.credentials.to_payload("credentials")?).spectate(self.spectate))
    }

    fn set_servers(&self, mut config: Config) -> Outcome<Config> {
        config = set(config, self.room_server.given("room_server")?, Config::room_server);
        config = set(config, self.stun_server.given("stun_server")?, Config::stun_server);
        if let Some(code) = self.room_code.given("room_code")? {
            config = config.room_code(code.parse().or_status(QmStatus::BadArgument)?);
        }
        if let Some(server) = self.turn_server.given("turn_server")? {
            let user = self.turn_user.required("turn_user")?;
            config =
                config.turn_server(server, user, self.turn_password.required("turn_password")?);
        }
        if self.is_public {
            config = config.public(self.room_details.to_payload("room_details")?);
        }
        Ok(config)
    }

    fn set_rules(&self, mut config: Config) -> Outcome<Config> {
        let millis = |millis: u32| Duration::from_millis(millis.into());
        let number = |number: u32| Some(number).filter(|&number| number != 0);
        type SetSpan = fn(Config, Duration) -> Config;
        let spans: [(u32, SetSpan); _] = [
            (self.spectator_delay_ms, Config::spectator_delay),
            (self.fixed_turn_ms, Config::fixed_turns),
            (self.shared_delay_ms, Config::shared_delay),
            (self.patience_ms, Config::patience),
            (self.loading_time_ms, Config::loading_time),
            (self.connect_timeout_ms, Config::connect_timeout),
            (self.silence_timeout_ms, Config::silence_timeout),
            (self.rejoin_timeout_ms, Config::rejoin_timeout),
        ];
        for (span, setter) in spans {
            config = set(config, number(span).map(millis), setter);
        }
        config = set(config, number(self.seats).map(|seats| seats as usize), Config::seats);
        config = set(config, number(self.tick_rate), Config::tick_rate);
        config = set(config, number(self.checksum_every), Config::checksum_every);
        config = set(
            config,
            number(self.slowest_speed_percent).map(Speed::percent),
            Config::slowest_speed,
        );
        if let save @ [_, ..] = self.save.read("save")? {
            config = config.resume(Save::read(save).or_status(QmStatus::BadFile)?);
        }
        let recovery = match self.on_desync {
            choice if choice == QmRecovery::Repair as u32 => Recovery::Repair,
            choice if choice == QmRecovery::Drop as u32 => Recovery::Drop,
            choice if choice == QmRecovery::Stop as u32 => Recovery::Stop,
            _ => return Err(bad("on_desync", "is no `QmRecovery`")),
        };
        let (lag, jitter) = (millis(self.simulated_lag_ms), millis(self.simulated_jitter_ms));
        Ok(config
            .match_settings(self.match_settings.to_payload("match_settings")?)
            .spectators(self.spectators as usize)
            .on_desync(recovery)
            .simulated_lag(lag, jitter, self.simulated_loss_percent)
            .auto_start(!self.manual_start)
            .review_joins(self.review_joins)
            .drop_in(self.drop_in)
            .referee(self.referee)
            .star(self.star)
            .trust_host(self.trust_host))
    }
}

fn set<T>(config: Config, value: Option<T>, setter: impl FnOnce(Config, T) -> Config) -> Config {
    match value {
        Some(value) => setter(config, value),
        None => config,
    }
}
