//! What a game chooses before it opens a session.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::Opening;
use crate::codec::Payload;
use crate::game::{Recovery, Speed};
use crate::identity::Identity;
use crate::limits::{MAX_SEATS, MAX_SPECTATORS, MAX_STAR_SEATS, MAX_TEXT_BYTES, MAX_TICK_RATE};
use crate::lobby::{
    ContentHash, GameBuild, HostPolicy, LobbyConfig, Password, Profile, Rules, SharedFile,
};
use crate::lockstep::{Delay, TickRate, Tolerance, TurnPolicy};
use crate::log::Save;
use crate::net::servers::Credentials;
use crate::net::{PublicKey, RoomCode};
use crate::text::Text;
use crate::time::millis;

const TURN_MILLIS: RangeInclusive<u64> = 1..=10_000;
const TIMEOUT_MILLIS: RangeInclusive<u64> = 100..=86_400_000;

/// The settings of a session. Those marked *host* are taken from the host, and a joiner's own
/// count only if it becomes the host, when the seats and the rules of play stay as they were.
///
/// ```
/// use std::time::Duration;
///
/// let config = quickmarch::Config::new("archers", "1.4.0")
///     .player_name("Saladin")
///     .seats(8)
///     .tick_rate(20)
///     .fixed_turns(Duration::from_millis(200));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Config {
    game: String,
    version: String,
    content: ContentHash,
    player_name: String,
    identity: Option<Identity>,
    password: Option<Password>,
    credentials: Payload,
    host_key: Option<PublicKey>,
    seats: usize,
    settings: Payload,
    tick_rate: u32,
    turn: Duration,
    turns_are_fixed: bool,
    tolerance: Tolerance,
    check_every: u32,
    recovery: Recovery,
    trusts_host: bool,
    desync_memory: usize,
    save: Option<Save>,
    review_joins: bool,
    review_changes: bool,
    auto_start: bool,
    loading_time: Duration,
    connect_timeout: Duration,
    silence_timeout: Duration,
    hang_timeout: Duration,
    quorum_timeout: Duration,
    rejoin_timeout: Duration,
    slowest: Speed,
    spectates: bool,
    referees: bool,
    is_star: bool,
    allows_drop_in: bool,
    spectators: usize,
    spectator_delay: Duration,
    upload_limit: Option<u32>,
    pub(crate) background_thread: bool,
    pub(crate) lag: SimulatedLag,
    pub(crate) outside: Outside,
}

/// What a driver does to the datagrams that arrive, so that a game can be tried on one machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SimulatedLag {
    pub delay: Duration,
    pub jitter: Duration,
    pub loss_percent: u32,
}

/// The servers that the user has named. A driver looks them up.
#[derive(Clone, Default)]
pub(crate) struct Outside {
    pub stun: Vec<String>,
    pub turn: Vec<(String, Credentials)>,
    pub maps_port: bool,
    pub rooms: Option<String>,
    pub code: Option<RoomCode>,
    /// The room is to be listed, with these details.
    pub listing: Option<Payload>,
}

/// A room server's URL may hold a key, and a room's code lets anybody in.
impl std::fmt::Debug for Outside {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Outside")
            .field("stun", &self.stun)
            .field("turn", &self.turn.iter().map(|(address, _)| address).collect::<Vec<_>>())
            .field("maps_port", &self.maps_port)
            .field("has_room_server", &self.rooms.is_some())
            .finish_non_exhaustive()
    }
}

/// A [`Config`] that cannot work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A number is outside its range.
    #[error("{setting} must be from {least} to {most}, not {value}")]
    #[non_exhaustive]
    OutOfRange {
        /// What it is, with its unit.
        setting: &'static str,
        /// What was given.
        value: u64,
        /// The least that is allowed.
        least: u64,
        /// The most that is allowed.
        most: u64,
    },
    /// STUN cannot carry the TURN server's user name or password.
    #[error("the TURN user name and password must be printable text, and not empty")]
    TurnCredentials,
    /// The save to resume is another game's, or too large to be sent.
    #[error("the save cannot be resumed: it is of another game, or over 512 MiB")]
    UnusableSave,
    /// A name or a version is too long, or has control characters.
    #[error("{setting} must be at most {MAX_TEXT_BYTES} bytes, with no control characters")]
    #[non_exhaustive]
    BadText {
        /// What it is.
        setting: &'static str,
    },
    /// A [star](Config::star) needs a [referee](Config::referee) at its centre.
    #[error(
        "a star, which any match of more than {MAX_SEATS} seats is, must be hosted by a referee"
    )]
    StarWithoutReferee,
    /// New credentials were given for a TURN server that the session does not have.
    #[error("the session has no TURN server by that address, or it is on WebRTC or has ended")]
    UnknownTurnServer,
}

/// A config that has been checked, in the shape in which the parts of the engine take it.
pub(crate) struct Settings {
    pub lobby: LobbyConfig,
    pub limits: Limits,
    pub seats: usize,
    /// The file of the save that was given.
    pub save: Option<(SharedFile, Arc<Vec<u8>>)>,
}

/// What this peer's part in a match keeps to.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub silence_timeout: Duration,
    pub hang_timeout: Duration,
    pub quorum_timeout: Duration,
    pub rejoin_timeout: Duration,
    pub upload_limit: Option<u32>,
    pub desync_memory: usize,
}

impl Config {
    /// Peers play together only if they give the same `game` and `version`.
    pub fn new(game: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            game: game.into(),
            version: version.into(),
            content: ContentHash::default(),
            player_name: "Player".into(),
            identity: None,
            password: None,
            credentials: Payload::default(),
            host_key: None,
            seats: 2,
            settings: Payload::default(),
            tick_rate: 60,
            turn: millis(1000),
            turns_are_fixed: false,
            tolerance: Tolerance { shared_delay: millis(250), patience: millis(2000) },
            check_every: 1,
            recovery: Recovery::default(),
            trusts_host: false,
            desync_memory: 64 * 1024 * 1024,
            save: None,
            review_joins: false,
            review_changes: false,
            auto_start: true,
            loading_time: millis(120_000),
            connect_timeout: millis(10_000),
            silence_timeout: millis(10_000),
            hang_timeout: millis(60_000),
            quorum_timeout: millis(60_000),
            rejoin_timeout: millis(180_000),
            slowest: Speed::percent(25),
            spectates: false,
            referees: false,
            is_star: false,
            allows_drop_in: false,
            spectators: 0,
            spectator_delay: Duration::ZERO,
            upload_limit: None,
            background_thread: true,
            lag: SimulatedLag::default(),
            outside: Outside::default(),
        }
    }

    /// Bytes that identify the game's maps, mods and data, such as a hash of them. Peers play
    /// together only if they give the same, so leave out what the host [shares](crate::Session::share).
    pub fn content_hash(self, content: impl AsRef<[u8]>) -> Self {
        Self { content: ContentHash::of(content.as_ref()), ..self }
    }

    /// The name that the others see.
    pub fn player_name(self, name: impl Into<String>) -> Self {
        Self { player_name: name.into(), ..self }
    }

    /// The player's lasting key. The other members [see it](crate::Member::identity), proven. It has
    /// one place in a lobby, gets its seat in a save again, and stands in the
    /// [signed result](crate::SignedResult). By default a player has none.
    pub fn identity(self, identity: Identity) -> Self {
        Self { identity: Some(identity), ..self }
    }

    /// The password that a host asks for, or that a joiner gives. It is never sent.
    pub fn password(self, password: impl Into<String>) -> Self {
        Self { password: Some(Password(password.into())), ..self }
    }

    /// What a joiner shows to a host that [reviews joins](Self::review_joins), such as a ticket
    /// from an account service.
    pub fn credentials(self, credentials: Payload) -> Self {
        Self { credentials, ..self }
    }

    /// Joins only a host with this [key](crate::Session::public_key), so that nobody on the way
    /// can pose as it.
    pub fn host_key(self, key: PublicKey) -> Self {
        Self { host_key: Some(key), ..self }
    }

    /// *Host.* The number of seats, from 1 to 32, or with a [referee](Self::referee) to 128. The default is 2. With more than
    /// 32, the match is a [star](Self::star).
    pub fn seats(self, seats: usize) -> Self {
        Self { seats, ..self }
    }

    /// *Host.* The first settings of the match.
    pub fn match_settings(self, settings: Payload) -> Self {
        Self { settings, ..self }
    }

    /// *Host.* Ticks in a second, from 1 to 120. The default is 60.
    pub fn tick_rate(self, tick_rate: u32) -> Self {
        Self { tick_rate, ..self }
    }

    /// *Host.* Lets turns follow the network, up to this length. That is the default, with a
    /// ceiling of one second.
    pub fn adaptive_turns(self, ceiling: Duration) -> Self {
        Self { turn: ceiling, turns_are_fixed: false, ..self }
    }

    /// *Host.* Keeps turns at this length, to the nearest half tick, whatever the network does.
    pub fn fixed_turns(self, length: Duration) -> Self {
        Self { turn: length, turns_are_fixed: true, ..self }
    }

    /// *Host.* The longest delay that all players take on for the sake of a minority. A minority that needs more
    /// [trails](crate::Event::Trailing), unless that would spare the others little. If most players need more, turns
    /// grow for all. The default is 250 ms.
    pub fn shared_delay(mut self, shared_delay: Duration) -> Self {
        self.tolerance.shared_delay = shared_delay;
        self
    }

    /// *Host.* How long the match halts for one player in all, before it goes on and that player
    /// [trails](crate::Event::Trailing). A second of it is regained every two minutes. The default is 2 seconds.
    /// With a minute or more, nobody ever trails for any reason.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.tolerance.patience = patience;
        self
    }

    /// *Host.* Checksums the state only after every so many ticks. The default is 1.
    pub fn checksum_every(self, ticks: u32) -> Self {
        Self { check_every: ticks, ..self }
    }

    /// *Host.* What becomes of a peer that has desynced. By default it is repaired.
    pub fn on_desync(self, recovery: Recovery) -> Self {
        Self { recovery, ..self }
    }

    /// *Host.* Whether the host's state counts as right in a tie, as between two players. By
    /// default nobody's does: the players run the ticks again from the last state that they agreed on,
    /// and if they still differ the match ends [void](crate::MatchResult::Void).
    pub fn trust_host(self, trusts_host: bool) -> Self {
        Self { trusts_host, ..self }
    }

    /// The bytes that this peer may spend on keeping its recent states, to name the fields of a
    /// desync on its very first tick. That takes the states of about a second. With less, a later tick is
    /// compared. The default is 64 MiB. Up to three states more are kept to run again from, whatever this is.
    pub fn desync_memory(self, desync_memory: usize) -> Self {
        Self { desync_memory, ..self }
    }

    /// A host's first match goes on from this save, with its seats, settings, seed and tick rate.
    /// A joiner that gives the same save is spared its download.
    ///
    /// The game loads as for a new match, and its first [`advance`](crate::Session::advance) restores
    /// the saved state, which an older version of the game may have written.
    pub fn resume(self, save: Save) -> Self {
        Self { save: Some(save), ..self }
    }

    /// *Host.* Holds each joiner until the game has answered its
    /// [`JoinRequest`](crate::LobbyEvent::JoinRequest).
    pub fn review_joins(self, review: bool) -> Self {
        Self { review_joins: review, ..self }
    }

    /// *Host.* Holds each change that a guest asks for until the game has answered its
    /// [`ChangeRequest`](crate::LobbyEvent::ChangeRequest). Without this, a guest may change its
    /// own name and seat and nothing else.
    pub fn review_changes(self, review: bool) -> Self {
        Self { review_changes: review, ..self }
    }

    /// *Host.* Whether the match starts by itself when no seat is open and all are ready, as it
    /// does by default. Otherwise it waits for [`Session::start`](crate::Session::start).
    pub fn auto_start(self, auto_start: bool) -> Self {
        Self { auto_start, ..self }
    }

    /// *Host.* How long players have to load before the match starts without them. The default
    /// is two minutes.
    pub fn loading_time(self, loading_time: Duration) -> Self {
        Self { loading_time, ..self }
    }

    /// How long a joiner waits for the host's first answer. The default is 10 seconds.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// How long a peer may be silent before it counts as gone. The default is 10 seconds.
    pub fn silence_timeout(self, silence_timeout: Duration) -> Self {
        Self { silence_timeout, ..self }
    }

    /// How long a player whose network is fine may run no tick before it is dropped. The default is a minute.
    pub fn hang_timeout(self, hang_timeout: Duration) -> Self {
        Self { hang_timeout, ..self }
    }

    /// How long two or more [isolated](crate::Event::Isolated) players who still hear each other wait for
    /// a quorum, before they [play on](crate::Event::PlayingOn) without one. The default is a minute. They
    /// wait no longer than the [`rejoin_timeout`](Self::rejoin_timeout).
    pub fn quorum_timeout(self, quorum_timeout: Duration) -> Self {
        Self { quorum_timeout, ..self }
    }

    /// How long this peer looks for a match that it has lost, and how long a repair may take. The
    /// default is three minutes.
    pub fn rejoin_timeout(self, rejoin_timeout: Duration) -> Self {
        Self { rejoin_timeout, ..self }
    }

    /// *Host.* The least speed to which a slow machine can bring the match. The default is 25%. Below
    /// that, and with [`Speed::MAX`] always, it [trails](crate::Event::Trailing) instead. If it cannot, as one of
    /// two players, the others stall for it.
    pub fn slowest_speed(self, slowest: Speed) -> Self {
        Self { slowest, ..self }
    }

    /// Joins to watch, before or during a match, and takes no seat.
    pub fn spectate(self, spectates: bool) -> Self {
        Self { spectates, ..self }
    }

    /// *Host.* How many may watch, up to 31. The default is none, since a spectator sees everything.
    pub fn spectators(self, spectators: usize) -> Self {
        Self { spectators, ..self }
    }

    /// *Host.* How long each tick is held back before it is sent to spectators, up to an hour.
    pub fn spectator_delay(self, spectator_delay: Duration) -> Self {
        Self { spectator_delay, ..self }
    }

    /// *Host.* Hosts as a referee, which runs the game and relays, and takes no seat.
    pub fn referee(self, referees: bool) -> Self {
        Self { referees, ..self }
    }

    /// *Host.* Links the players to the [referee](Self::referee) alone, so that they never learn each other's
    /// addresses, and their upload does not grow with their number. Each command then takes a round trip to the
    /// referee. If the referee is lost, each player can save the match, and nobody can go on.
    pub fn star(self, is_star: bool) -> Self {
        Self { is_star, ..self }
    }

    /// *Host.* Lets a new player join a running match, under the same checks as in the lobby. It gets an open seat,
    /// or else an AI's, and `step` sees [`Change::Joined`](crate::Change::Joined). By default nobody may.
    pub fn drop_in(self, allows_drop_in: bool) -> Self {
        Self { allows_drop_in, ..self }
    }

    /// The bytes a second that this peer's line can send, with IP headers. The engine sends less
    /// often to stay within it, which costs delay. Without this it finds a thin line by the queue that
    /// forms on it, which costs stalls too.
    pub fn upload_limit(self, bytes_per_second: u32) -> Self {
        Self { upload_limit: Some(bytes_per_second), ..self }
    }

    /// Whether a thread keeps the UDP links alive while the game is busy, as it does by default.
    /// Without it, the session sends and receives only while the game is calling it.
    pub fn background_thread(self, background_thread: bool) -> Self {
        Self { background_thread, ..self }
    }

    /// For trying a game alone: holds back each datagram that arrives over UDP for `delay` and up to
    /// `jitter` more, and loses some. If every peer is given the same, that is the lag each way.
    pub fn simulated_lag(self, delay: Duration, jitter: Duration, loss_percent: u32) -> Self {
        Self { lag: SimulatedLag { delay, jitter, loss_percent }, ..self }
    }

    /// Adds a STUN server, such as `"stun.example.org:3478"` or `"stun:example.org"`, from which a
    /// peer behind a NAT learns its public address. It takes up to four. None is contacted unless
    /// it is named here.
    pub fn stun_server(mut self, address: impl Into<String>) -> Self {
        self.outside.stun.push(address.into());
        self
    }

    /// Adds a TURN server, which relays when nothing else gets through, and serves as a STUN server
    /// too. It is enough for one peer of a pair to have one, unless the other has no UDP or no IPv4.
    ///
    /// The address is a host and port, tried over UDP and then TCP, or a URI as providers hand
    /// them out: `"turn:example.org?transport=tcp"`, `"turns:example.org:443"` for TLS, or a
    /// `stun:` one. It takes up to twelve, and keeps one relay, on the first that gives it.
    pub fn turn_server(
        mut self,
        address: impl Into<String>,
        user: impl Into<String>,
        password: impl Into<String>,
    ) -> Self {
        let credentials = Credentials { user: user.into(), password: password.into() };
        let address = address.into();
        self.outside.turn.retain(|(known, _)| *known != address);
        self.outside.turn.push((address, credentials));
        self
    }

    /// Asks the router to forward the session's port, by PCP, NAT-PMP or UPnP. A host at home can
    /// then be joined by address with no server at all, and any player is easier to reach.
    /// [`NetworkEvent::PortMapped`](crate::NetworkEvent::PortMapped) gives the address. The mapping
    /// is renewed, and removed when the session ends. By default the router is not asked.
    #[cfg(feature = "port-mapping")]
    pub fn map_port(mut self, maps_port: bool) -> Self {
        self.outside.maps_port = maps_port;
        self
    }

    /// The signalling server, such as `"wss://rooms.example.org"`, on which players meet. A host
    /// then gets a [room code](crate::Session::room_code), and [`join`](crate::join) takes one in
    /// place of an address. Behind a NAT, each also needs a STUN or a TURN server.
    #[cfg(feature = "rooms")]
    pub fn room_server(mut self, url: impl Into<String>) -> Self {
        self.outside.rooms = Some(url.into());
        self
    }

    /// *Host.* The room code to use, in place of a random one.
    #[cfg(feature = "rooms")]
    pub fn room_code(mut self, code: RoomCode) -> Self {
        self.outside.code = Some(code);
        self
    }

    /// *Host.* Lists the room on its room server, for anybody who looks for this game and version
    /// with the module `listing`. `details` are up to 128 bytes of the game's own, such as the map.
    /// By default a room is private.
    ///
    /// The room shows while its lobby has an open seat. On a server that keeps no list it stays
    /// private, and a host on WebRTC gets an error. A joiner's own setting never makes a private
    /// room public, even if that joiner becomes the host.
    #[cfg(feature = "rooms")]
    pub fn public(mut self, details: Payload) -> Self {
        self.outside.listing = Some(details);
        self
    }

    /// The game's name and version.
    #[cfg(all(feature = "rooms", not(target_family = "wasm")))]
    pub(crate) fn game_and_version(&self) -> (&str, &str) {
        (&self.game, &self.version)
    }

    pub(crate) fn check_for(self, opening: &Opening) -> Result<Settings, ConfigError> {
        // A joiner may give a large save with no referee, to be spared its download.
        if matches!(opening, Opening::Host(_))
            && self.seat_count() > MAX_SEATS
            && self.save.is_some()
            && !self.referees
        {
            return Err(ConfigError::StarWithoutReferee);
        }
        self.check()
    }

    fn seat_count(&self) -> usize {
        self.save.as_ref().map_or(self.seats, |save| save.setup().lobby().seats().len())
    }

    pub(crate) fn check(self) -> Result<Settings, ConfigError> {
        let in_millis = |setting, span: Duration, range| {
            within(setting, span.as_millis().try_into().unwrap_or(u64::MAX), range)
        };
        let seats = self.seat_count();
        let is_star = self.is_star || self.referees && seats > MAX_SEATS;
        let most_seats = if self.referees { MAX_STAR_SEATS } else { MAX_SEATS };
        within("the number of seats", self.seats as u64, 1..=most_seats as u64)?;
        if self.is_star && !self.referees {
            return Err(ConfigError::StarWithoutReferee);
        }
        within("the tick rate", self.tick_rate.into(), 1..=MAX_TICK_RATE.into())?;
        within("the ticks between checksums", self.check_every.into(), 1..=100_000)?;
        within(
            "the upload limit in bytes a second",
            self.upload_limit.unwrap_or(u32::MAX).into(),
            500..=u32::MAX.into(),
        )?;
        in_millis("the turn length in milliseconds", self.turn, TURN_MILLIS)?;
        in_millis("the loading time in milliseconds", self.loading_time, TIMEOUT_MILLIS)?;
        in_millis("the connect timeout in milliseconds", self.connect_timeout, TIMEOUT_MILLIS)?;
        in_millis("the silence timeout in milliseconds", self.silence_timeout, TIMEOUT_MILLIS)?;

        in_millis("the hang timeout in milliseconds", self.hang_timeout, TIMEOUT_MILLIS)?;
        in_millis(
            "the quorum timeout in milliseconds",
            self.quorum_timeout,
            0..=*TIMEOUT_MILLIS.end(),
        )?;
        in_millis("the rejoin timeout in milliseconds", self.rejoin_timeout, TIMEOUT_MILLIS)?;
        in_millis("the spectators' delay in milliseconds", self.spectator_delay, 0..=3_600_000)?;
        in_millis("the simulated lag in milliseconds", self.lag.delay, 0..=5000)?;
        in_millis("the simulated jitter in milliseconds", self.lag.jitter, 0..=5000)?;
        within("the simulated loss in percent", self.lag.loss_percent.into(), 0..=100)?;
        within("the number of spectators", self.spectators as u64, 0..=MAX_SPECTATORS as u64)?;
        within("the number of STUN servers", self.outside.stun.len() as u64, 0..=4)?;
        within("the number of TURN servers", self.outside.turn.len() as u64, 0..=12)?;
        if self.outside.turn.iter().any(|(_, credentials)| !credentials.are_valid()) {
            return Err(ConfigError::TurnCredentials);
        }

        let listing = |save: &Save| {
            save.listing().filter(|_| save.game() == self.game).ok_or(ConfigError::UnusableSave)
        };
        let (saved, file) = self.save.as_ref().map(listing).transpose()?.unzip();
        let rate = self.save.as_ref().map_or(self.tick_rate, |save| save.setup().tick_rate());
        let rate = TickRate::try_from(rate)
            .expect("its range was checked above, or when the save was read");
        let delay = Delay::from(rate.at(Speed::NORMAL).ticks_nearest(self.turn * 2));
        let turns = if self.turns_are_fixed {
            TurnPolicy::Fixed(delay)
        } else {
            TurnPolicy::Adaptive { ceiling: delay }
        };
        let has_password = self.password.is_some();
        let build = GameBuild {
            game: text("the game's name", &self.game)?,
            version: text("the game's version", &self.version)?,
            content: self.content,
        };
        let lobby = LobbyConfig {
            profile: Profile {
                build,
                name: text("the player's name", &self.player_name)?,
                identity: self.identity,
                password: self.password,
                credentials: self.credentials,
                spectates: self.spectates,
            },
            policy: HostPolicy {
                seats: self.seats,
                settings: self.settings,
                resumes: saved.clone().zip(self.save.map(|save| save.setup().lobby().clone())),
                rules: Rules {
                    rate,
                    turns,
                    check_every: self.check_every,
                    recovery: self.recovery,
                    trusts_host: self.trusts_host,
                    slowest: self.slowest,
                    tolerance: Tolerance {
                        shared_delay: self
                            .tolerance
                            .shared_delay
                            .min(millis(*TIMEOUT_MILLIS.end())),
                        ..self.tolerance
                    },
                    spectators: self.spectators as u8,
                    spectator_delay: self.spectator_delay,
                    has_password,
                    reviews_joins: self.review_joins,
                    allows_drop_in: self.allows_drop_in,
                },

                review_changes: self.review_changes,
                auto_start: self.auto_start,
                referees: self.referees,
                is_star,
                loading_time: self.loading_time,
            },
            host_key: self.host_key,
            connect_timeout: self.connect_timeout,
            silence_timeout: self.silence_timeout,
        };
        let Self {
            silence_timeout, hang_timeout, rejoin_timeout, upload_limit, desync_memory, ..
        } = self;
        Ok(Settings {
            lobby,
            seats,
            limits: Limits {
                silence_timeout,
                quorum_timeout: self.quorum_timeout,
                hang_timeout,
                rejoin_timeout,
                upload_limit,
                desync_memory,
            },
            save: saved.map(|saved| saved.file().clone()).zip(file),
        })
    }
}

fn within(
    setting: &'static str,
    value: u64,
    range: RangeInclusive<u64>,
) -> Result<(), ConfigError> {
    let error =
        ConfigError::OutOfRange { setting, value, least: *range.start(), most: *range.end() };
    range.contains(&value).then_some(()).ok_or(error)
}

fn text(setting: &'static str, text: &str) -> Result<Text, ConfigError> {
    Text::fits(text).then(|| text.into()).ok_or(ConfigError::BadText { setting })
}
