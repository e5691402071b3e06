//! Joins a public room, or else hosts one, as the server says.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::client::BackgroundClient;
use super::{ListError, Room, check_details, game_and_content};
use crate::io::listing_wire::{MAX_SKIPPED, Reply, Request, Search};
use crate::io::plan::Plan;
use crate::io::resolve::{self, DEFAULT_PORT};
use crate::io::{OpenError, random, udp};
use crate::net::RoomCode;
use crate::session::{Config, Driver, Phase, Session, Settings};

type Wrap = dyn Fn(Box<dyn Driver>) -> Box<dyn Driver> + Send + Sync;

/// Between requests while another searcher's room is opening.
const WAIT_PAUSE: Duration = Duration::from_millis(150);
/// Between requests while we host alone.
const HOST_PAUSE: Duration = Duration::from_secs(1);
/// How long a room that we could not get into is left alone.
const SKIP_TIME: Duration = Duration::from_secs(30);
/// After trying other rooms for this long, we only host for as long. Otherwise a list of rooms that
/// cannot be reached would keep us from meeting anybody.
const JOIN_PATIENCE: Duration = Duration::from_secs(15);
const POLL_PERIOD: Duration = Duration::from_millis(10);

/// A search for others to play with. It joins a public room, or else hosts one.
///
/// A room will do if it has no password, and the config's game, version, content and number of
/// seats. If the config is [public](Config::public) with details, the room must have the same.
/// A room that is full, gone or out of reach is passed over. Dropping the search ends it.
#[must_use = "dropping it ends the search"]
pub struct QuickMatch<C> {
    client: BackgroundClient,
    config: Config,
    listen: SocketAddr,
    search: Search,
    /// Only the game can let anybody in, so it needs the lobby as soon as there is one.
    reviews_joins: bool,
    /// It stays open while we try another room, so that a failure there costs nothing.
    hosted: Option<Session<C>>,
    joining: Option<(RoomCode, Session<C>)>,
    /// The rooms that we could not get into, and when.
    skipped: VecDeque<(RoomCode, Instant)>,
    ask_at: Instant,
    trying_since: Option<Instant>,
    host_only_until: Instant,
    is_over: bool,
    /// Lets the simulator lay its lag over the sockets.
    pub(crate) wrap: Box<Wrap>,
}

impl<C> QuickMatch<C> {
    /// Starts to search on the config's room server. If this peer hosts, it listens at `listen`, as
    /// for [`host`](crate::host). If it joins, it takes any port of that address.
    pub fn new(listen: &str, config: Config) -> Result<Self, ListError> {
        let settings = config.clone().check().map_err(OpenError::from)?;
        if let Some(problem) = problem_with(&settings) {
            return Err(ListError::Unsuitable { problem });
        }
        let details = config.outside.listing.clone().unwrap_or_default();
        check_details(&details)?;
        let code = RoomCode::from_random(random()? as u64);
        let (game, content) = game_and_content(&settings.lobby.profile.build);
        Ok(Self {
            listen: resolve::local(listen, DEFAULT_PORT)?,
            client: BackgroundClient::new(&config)?,
            config: config.room_code(code.clone()).public(details.clone()),
            search: Search {
                game,
                content,
                seats: settings.seats,
                details,
                code,
                skip: Vec::new(),
                host_only: false,
            },
            reviews_joins: settings.lobby.policy.rules.reviews_joins,
            hosted: None,
            joining: None,
            skipped: VecDeque::new(),
            ask_at: Instant::now(),
            trying_since: None,
            host_only_until: Instant::now(),
            is_over: false,
            wrap: Box::new(|socket| socket),
        })
    }

    /// Goes on with the search, and never blocks. Call it once a frame.
    ///
    /// It gives the session once this peer is in a lobby with another, with all its events unread.
    /// A host that [reviews joins](Config::review_joins) gets its lobby at once. After a session
    /// or an error, it gives `None` for good.
    pub fn poll(&mut self) -> Option<Result<Session<C>, ListError>> {
        if self.is_over {
            return None;
        }
        let outcome = self.advance(Instant::now()).transpose()?;
        self.client.hang_up();
        (self.hosted, self.joining, self.is_over) = (None, None, true);
        Some(outcome)
    }

    /// Blocks until [`poll`](Self::poll) would give something. If nobody has been found after
    /// `patience`, it ends the search, and gives this peer's own lobby, which stays listed.
    pub fn wait(mut self, patience: Duration) -> Result<Session<C>, ListError> {
        if self.is_over {
            return Err(ListError::Unsuitable { problem: "by a search that has ended" });
        }
        let began = Instant::now();
        loop {
            if let Some(session) = self.advance(Instant::now())? {
                return Ok(session);
            }
            // A join or a request that is under way has a time limit of its own.
            if began.elapsed() >= patience && self.joining.is_none() {
                match self.hosted.take() {
                    Some(session) => return Ok(session),
                    None => self.host_only_until = Instant::now() + JOIN_PATIENCE,
                }
            }
            std::thread::sleep(POLL_PERIOD);
        }
    }

    /// Whether this peer has opened a lobby, and waits there for somebody to come.
    pub fn is_hosting(&self) -> bool {
        self.hosted.is_some() && self.joining.is_none()
    }

    /// The code under which this peer hosts, if it does. A game that shows the list meanwhile
    /// leaves that room out.
    pub fn own_room_code(&self) -> &RoomCode {
        &self.search.code
    }

    fn advance(&mut self, now: Instant) -> Result<Option<Session<C>>, ListError> {
        if let Some(session) = self.take_found(now) {
            return Ok(Some(session));
        }
        match self.client.poll() {
            Some(Ok(reply)) => self.on_reply(now, reply)?,
            // Our room reopens when the server is back, and so the search goes on too.
            Some(Err(ListError::Unreachable { .. })) if self.hosted.is_some() => {
                self.ask_at = now + HOST_PAUSE;
            }
            Some(Err(error)) => return Err(error),
            None => {}
        }
        if !self.client.is_busy() && self.joining.is_none() && now >= self.ask_at {
            self.ask(now);
        }
        Ok(None)
    }

    fn take_found(&mut self, now: Instant) -> Option<Session<C>> {
        // This reads no event. It tends a session that has no background thread.
        let sessions = self.hosted.iter().chain(self.joining.iter().map(|(_, session)| session));
        sessions.for_each(|session| drop(session.events()));

        if let Some((code, session)) = self.joining.take_if(|(_, it)| it.phase() != Phase::Joining)
        {
            if session.phase() != Phase::Ended {
                return Some(session);
            }
            if self.skipped.len() == MAX_SKIPPED {
                self.skipped.pop_front();
            }
            self.skipped.push_back((code, now));
        }
        self.hosted.take_if(|session| {
            self.reviews_joins || session.lobby().is_none_or(|lobby| lobby.players().len() > 1)
        })
    }

    fn ask(&mut self, now: Instant) {
        if self.trying_since.take_if(|since| now >= *since + JOIN_PATIENCE).is_some() {
            self.host_only_until = now + JOIN_PATIENCE;
        }
        self.skipped.retain(|&(_, at)| now < at + SKIP_TIME);
        self.client.ask(Request::Match(Search {
            skip: self.skipped.iter().map(|(code, _)| code.to_string().into()).collect(),
            host_only: now < self.host_only_until,
            ..self.search.clone()
        }));
    }

    fn on_reply(&mut self, now: Instant, reply: Reply) -> Result<(), ListError> {
        match reply {
            Reply::Join(room) if now >= self.host_only_until => {
                let room = Room::new(*room);
                self.trying_since.get_or_insert(now);
                self.joining = Some((room.code.clone(), self.join(&room)?));
            }
            Reply::Wait if now >= self.host_only_until => {
                self.trying_since.get_or_insert(now);
                self.ask_at = now + WAIT_PAUSE;
            }
            Reply::Host | Reply::Join(_) | Reply::Wait => {
                if self.hosted.is_none() {
                    self.hosted = Some(self.host()?);
                }
                (self.trying_since, self.ask_at) = (None, now + HOST_PAUSE);
            }
            Reply::Rooms(_) => return Err(ListError::unreachable("its answer is not a match")),
        }
        Ok(())
    }

    fn host(&self) -> Result<Session<C>, OpenError> {
        udp::open(Plan::host(&self.listen.to_string(), self.config.clone())?, &self.wrap)
    }

    fn join(&self, room: &Room) -> Result<Session<C>, OpenError> {
        let mut listen = self.listen;
        listen.set_port(0);
        let (code, listen) = (room.code.to_string(), listen.to_string());
        let config = room.pin(self.config.clone());
        udp::open(Plan::join(&code, Some(&listen), config)?, &self.wrap)
    }
}

impl<C> std::fmt::Debug for QuickMatch<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("QuickMatch").field("is_hosting", &self.is_hosting()).finish_non_exhaustive()
    }
}

fn problem_with(settings: &Settings) -> Option<&'static str> {
    let (profile, policy) = (&settings.lobby.profile, &settings.lobby.policy);
    if profile.password.is_some() {
        Some("with a password")
    } else if profile.spectates || policy.referees {
        Some("as a spectator or a referee")
    } else if policy.resumes.is_some() {
        Some("from a save")
    } else if settings.seats < 2 {
        Some("with fewer than two seats")
    } else {
        None
    }
}
