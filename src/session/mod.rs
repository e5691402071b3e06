//! The facade that a game holds. It wires the parts below together, and only this thin shell
//! knows the game's types.

mod config;
mod current_match;
mod endpoint;
mod engine;
mod event;
mod job;
mod messages;
mod output;
mod player;
mod prediction;
mod request;
mod stepper;
mod submitter;
mod tracing_log;

use std::future::poll_fn;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

pub use config::{Config, ConfigError};
pub(crate) use config::{Outside, Settings, SimulatedLag};
pub(crate) use endpoint::{Driver, Endpoint, Next, WaitMode};
use engine::Engine;
pub(crate) use engine::Opening;
pub use event::{Event, Finished, LinkStats, Phase, SessionError, Stats};
pub use messages::{Delivery, SendError};
pub use prediction::Prediction;
use prediction::PredictionWindow;

use serde::Serialize;
use serde::de::DeserializeOwned;
use stepper::Stepper;
pub use stepper::{Budget, Progress};
pub use submitter::Submitter;

use crate::codec::{self, Payload};
use crate::game::{DropReason, PaceRequest, Simulation};
use crate::ids::{PeerId, SeatId};
use crate::lobby::{
    Lobby, LobbyChange, LobbyError, LobbyEvent, LobbyRole, MatchSetup, Occupant, RequestId,
    SharedFile,
};
use crate::lockstep::{Pending, SubmitError, Submitted};
use crate::log::{RecordError, Recording};
use crate::net::servers::Credentials;
use crate::net::{Address, Net, PublicKey, RoomCode};
use crate::sync::{Fetcher, Ticket};

/// Longer than a closing link lingers.
const LONGEST_GOODBYE: Duration = Duration::from_secs(3);
/// A disk that takes longer for the end of a replay is taken to hang.
const LONGEST_WRITE: Duration = Duration::from_secs(10);

/// One peer's part in a lobby and its matches. `C` is the game's command type.
///
/// Get one from [`host`](crate::host), [`join`](crate::join) or [`offline`](crate::offline). Then,
/// once a frame, call [`advance`](Self::advance) and read the [`events`](Self::events). Only
/// [`wait`](Self::wait), [`wait_for_match`](Self::wait_for_match) and [`close`](Self::close)
/// block. Dropping the session leaves it, and waits for the end of a replay to be written.
///
/// ```
/// use quickmarch::{Config, Game, Tick};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Total(u64);
///
/// impl Game for Total {
///     type Command = u64;
///
///     fn step(&mut self, tick: &Tick<u64>) {
///         self.0 += tick.commands().map(|(_, amount)| amount).sum::<u64>();
///     }
/// }
///
/// let mut session = quickmarch::offline(Config::new("total", "1").seats(1))?;
/// session.wait_for_match()?;
/// let mut total = Total(0);
/// session.loaded(&total)?;
/// session.submit(5)?;
/// while total.0 != 5 {
///     session.wait(std::time::Duration::from_millis(10));
///     session.advance(&mut total)?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Session<C> {
    submitter: Submitter<C>,
    /// The lock is what makes a session `Sync`. Nothing ever waits for it.
    stepper: Mutex<Stepper<C>>,
    address: Option<Address>,
    /// A drop is to wait for the end of a replay.
    blocks: bool,
    /// How long a datagram that the driver has taken may need to leave the process.
    pub(crate) send_time: Duration,
    /// Nobody can join.
    pub(crate) is_offline: bool,
}

/// The lobby.
impl<C> Session<C> {
    /// The lobby as this peer knows it. `None` while joining, and after the session has ended.
    pub fn lobby(&self) -> Option<Lobby> {
        self.endpoint().with(|engine, _| engine.lobby().cloned())
    }

    /// Agrees to the present settings, or takes that back. A [`LobbyChange`] of settings or seats
    /// takes it back too, and so does a match; players coming and going do not. A joiner may call this before it is in.
    pub fn set_ready(&self, ready: bool) -> Result<(), LobbyError> {
        self.in_lobby(|role, net| {
            role.set_ready(ready, net);
            Ok(())
        })
    }

    /// The host makes the change. A guest asks for it, and gets [`LobbyEvent::Changed`] or
    /// [`LobbyEvent::Vetoed`].
    pub fn change_lobby(&self, change: LobbyChange) -> Result<(), LobbyError> {
        self.in_lobby(|role, net| role.change(change, net))
    }

    /// *Host.* Says yes to a request to join or to change the lobby.
    pub fn accept(&self, request: RequestId) -> Result<(), LobbyError> {
        self.answer(request, Ok(()))
    }

    /// *Host.* Says no to a request. Whoever asked is shown the reason.
    pub fn decline(&self, request: RequestId, reason: &str) -> Result<(), LobbyError> {
        self.answer(request, Err(reason))
    }

    /// *Host.* Removes a guest from the session. In a match, every game sees it go on the same tick,
    /// and it cannot come back. That holds for a player who has been dropped already, too.
    pub fn kick(&self, peer: PeerId) -> Result<(), LobbyError> {
        self.endpoint().act(|engine, now| {
            engine.role(now).ok_or(LobbyError::NotHost)?.0.can_kick(peer)?;
            engine.put_out(now, peer, DropReason::Kicked);
            Ok(())
        })
    }

    /// *Host.* As [`kick`](Self::kick), and keeps the guest's [identity](crate::Config::identity) out of this
    /// session, also under a later host. One that has none is only kicked.
    pub fn ban(&self, peer: PeerId) -> Result<(), LobbyError> {
        self.endpoint().act(|engine, now| {
            let (role, _) = engine.role(now).ok_or(LobbyError::NotHost)?;
            role.can_kick(peer)?;
            role.ban(peer);
            engine.put_out(now, peer, DropReason::Kicked);
            Ok(())
        })
    }

    /// *Host.* Starts the match with those who are here, all of whom must be ready. For the host, this
    /// call says so. Open seats stay empty.
    pub fn start(&self) -> Result<(), LobbyError> {
        self.in_lobby(|role, _| role.as_host()?.start())
    }

    /// *Host.* Lists a file in the lobby, such as a map, in place of any of the same name. Members can
    /// [`fetch`](Self::fetch) it from then on. Like any new setting, it takes back everybody's ready.
    pub fn share(
        &self,
        name: &str,
        bytes: impl Into<Arc<Vec<u8>>>,
    ) -> Result<SharedFile, LobbyError> {
        let bytes = bytes.into();
        let file = SharedFile::new(name, &bytes).ok_or(LobbyError::BadFile)?;
        self.endpoint().act(|engine, now| {
            if engine.phase() != Phase::Lobby {
                return Err(LobbyError::NotInLobby);
            }
            engine
                .role(now)
                .ok_or(LobbyError::NotHost)?
                .0
                .as_host()?
                .list_file(name, Some(file.clone()))?;
            engine.files.hold(&file, bytes);
            Ok(file)
        })
    }

    /// *Host.* Takes the file of this name off the lobby's list, if it is there.
    pub fn unshare(&self, name: &str) -> Result<(), LobbyError> {
        self.in_lobby(|role, _| role.as_host()?.list_file(name, None))
    }

    /// Starts to download one of the lobby's [files](Lobby::files). [`Event::File`] tells how that goes.
    pub fn fetch(&self, file: &SharedFile) {
        self.endpoint().act(|engine, _| engine.files.fetch(file.clone(), Fetcher::Game));
    }

    /// Stops a download, and discards what has arrived.
    pub fn cancel_fetch(&self, file: &SharedFile) {
        self.endpoint()
            .act(|engine, now| engine.files.cancel(file, &mut Net { now, mesh: &mut engine.mesh }));
    }

    /// Stays ready, whatever changes, and blocks until a match is to be loaded. This is the whole
    /// lobby for a game with no screen for one. It discards the events that come before.
    #[cfg(not(target_family = "wasm"))]
    pub fn wait_for_match(&mut self) -> Result<MatchSetup, SessionError> {
        if self.is_offline {
            let lobby = self.lobby();
            let seats = lobby.iter().flat_map(Lobby::seats);
            for seat in seats.filter(|seat| seat.occupant() == Occupant::Open) {
                // It fails if the match is loading already.
                _ = self.change_lobby(LobbyChange::Seat(seat.id(), Occupant::Closed));
            }
        }
        let mut changed = true;
        loop {
            for event in self.events() {
                match event {
                    Event::Loading(setup) => return Ok(setup),
                    event => changed |= matches!(event, Event::Lobby(LobbyEvent::Changed)),
                }
            }
            self.endpoint().with(|engine, _| engine.check_alive())?;
            if std::mem::take(&mut changed) && !self.is_ready() {
                // It fails if the match has just begun to load, and then that event is waiting.
                match self.set_ready(true) {
                    Err(error) if self.endpoint().with(|engine, _| engine.events.is_empty()) => {
                        return Err(error.into());
                    }
                    _ => {}
                }
            }
            self.wait(Duration::from_secs(1));
        }
    }

    fn is_ready(&self) -> bool {
        self.endpoint().with(|engine, _| {
            let own = engine.lobby().zip(engine.own_id()).and_then(|(lobby, id)| lobby.member(id));
            own.is_some_and(|member| member.is_ready())
        })
    }

    fn in_lobby(
        &self,
        act: impl FnOnce(&mut LobbyRole, &mut Net) -> Result<(), LobbyError>,
    ) -> Result<(), LobbyError> {
        self.endpoint().act(|engine, now| {
            let is_in_lobby = matches!(engine.phase(), Phase::Joining | Phase::Lobby);
            let (role, mut net) =
                engine.role(now).filter(|_| is_in_lobby).ok_or(LobbyError::NotInLobby)?;
            act(role, &mut net)
        })
    }

    fn answer(&self, request: RequestId, verdict: Result<(), &str>) -> Result<(), LobbyError> {
        self.endpoint().act(|engine, now| {
            let (role, mut net) = engine.role(now).ok_or(LobbyError::NotHost)?;
            role.answer(request, verdict, &mut net)
        })
    }
}

/// The match.
impl<C: Serialize + DeserializeOwned> Session<C> {
    /// Says that the match of the last [`Event::Loading`] is built, with this first state. No tick runs
    /// until every player has said so.
    ///
    /// A state that cannot be read back from its own snapshot ends the session with an error.
    pub fn loaded(&mut self, game: &impl Simulation<Command = C>) -> Result<(), SessionError> {
        exclusive(&mut self.stepper).on_built(&self.submitter.endpoint, game)
    }

    /// Gives a command for this peer's player. If this returns `Ok`, the command runs once on
    /// every peer, after those submitted before it, unless the match ends first.
    pub fn submit(&self, command: C) -> Result<Submitted, SubmitError> {
        self.submitter.submit(command)
    }

    /// Gives a command for any seat that this peer holds, such as an AI's. If the seat is ejected, or a player
    /// [rejoins](crate::Change::Rejoined) or [joins](crate::Change::Joined) in it, those still on their way are skipped.
    pub fn submit_for(&self, seat: SeatId, command: C) -> Result<Submitted, SubmitError> {
        self.submitter.submit_for(seat, command)
    }

    /// This peer's commands that have been accepted and have not run, in their order. Draw a marker for
    /// each, or see [`Prediction`].
    pub fn pending(&self) -> Vec<Pending<C>> {
        let encoded: Vec<_> = self.endpoint().with(|engine, _| {
            let pending =
                engine.playing().into_iter().flat_map(|player| player.scheduler.pending());
            pending.filter_map(|pending| pending.try_map(|bytes| Some(bytes.to_vec()))).collect()
        });
        // Decoding runs the game's code, so the engine is not locked for it.
        let decode = |bytes: Vec<u8>| codec::decode(&bytes).ok();
        encoded.into_iter().filter_map(|pending| pending.try_map(decode)).collect()
    }

    /// A handle through which another thread can submit commands.
    pub fn submitter(&self) -> Submitter<C> {
        self.submitter.clone()
    }

    /// Passes a seat that this peer holds to another, after the commands submitted so far. Every
    /// game sees [`Change::HandedOver`](crate::Change::HandedOver) on the same tick.
    pub fn hand_over(&self, seat: SeatId, to: PeerId) -> Result<(), SubmitError> {
        self.submitter.with_scheduler(|scheduler, _, net| scheduler.hand_over(seat, to, net))
    }

    /// Claims a seat that a [dropped](crate::Change::Dropped) player has left vacant, so that an AI
    /// on this peer can play it. If several peers do, every game sees the same one get it.
    pub fn take_over(&self, seat: SeatId) -> Result<(), SubmitError> {
        self.submitter.with_scheduler(|scheduler, _, net| scheduler.take_over(seat, net))
    }

    /// Asks to pause, to resume, or for another speed. Two turns later every player's game
    /// [judges](crate::Game::permits) that, and all get [`Event::Pace`] or this one [`Event::Denied`].
    /// Keep calling [`advance`](Self::advance) during a pause.
    pub fn request(&self, request: PaceRequest) -> Result<(), SubmitError> {
        self.submitter.with_scheduler(|scheduler, _, net| scheduler.request(request, net))
    }

    /// Asks to save the match. Two turns later, also in a pause, every player takes a snapshot of the
    /// same tick, and gets [`Event::Saved`] once the others have agreed with it. Saves are at least a
    /// second apart.
    ///
    /// A player that is [isolated](Event::Isolated) saves the state that it has, by itself. Each call that
    /// returns `Ok` is followed by [`Event::Saved`] or [`Event::SaveFailed`].
    pub fn save(&self) -> Result<(), SubmitError> {
        let asked =
            self.endpoint().act(|engine, now| engine.in_match(now, |it, net| it.request_save(net)));
        asked.ok_or(SubmitError::NotPlaying)?
    }

    /// Stops waiting for a quorum: this player and all whom it still hears [play on](Event::PlayingOn)
    /// without the rest. It does nothing unless the session is [isolated](Event::Isolated).
    pub fn play_on(&self) {
        self.endpoint().act(|engine, _| engine.playing().map(|player| player.membership.play_on()));
    }

    /// Records a [`Replay`](crate::Replay) of this match, from now to its end. Call it on
    /// [`Event::Loading`] to get all of it. It ends in [`Event::Recorded`] or [`Event::RecordingFailed`].
    pub fn record(&self, recording: Recording) -> Result<(), RecordError> {
        self.endpoint().act(|engine, _| {
            engine.current.as_mut().ok_or(RecordError::NoMatch)?.record(recording)?;
            engine.recordings += 1;
            Ok(())
        })
    }

    /// Ends the replay here, before the match ends.
    pub fn stop_recording(&self) -> Result<(), RecordError> {
        self.endpoint().act(|engine, _| {
            engine.current.as_mut().ok_or(RecordError::NotRecording)?.stop_recording()
        })
    }

    /// Puts a value of any serde type, such as a line of chat, into the replay at the present tick.
    pub fn annotate(&self, note: &impl Serialize) -> Result<(), RecordError> {
        let note = Payload::new(note)?;
        self.endpoint().act(|engine, _| {
            let recording = engine.current.as_mut().and_then(|current| current.recording.as_mut());
            recording.map(|recording| recording.note(note)).ok_or(RecordError::NotRecording)
        })
    }

    /// The latest [`Event::Ticket`], while this peer is a player of a running match.
    pub fn ticket(&self) -> Option<Ticket> {
        self.endpoint().with(|engine, now| engine.ticket(now))
    }

    /// Has every peer wait this long from now, up to ten minutes, before it drops a silent player or has one trail.
    /// Any player may ask; who is allowed to is for the game to say.
    pub fn extend_wait(&self, by: Duration) {
        self.endpoint().act(|engine, now| {
            engine.playing().map(|player| player.membership.extend_wait(now, by))
        });
    }

    /// Runs the ticks that are due, within the default [`Budget`]. It never blocks, and does
    /// nothing outside a match. It fails only if the session has ended.
    pub fn advance(
        &mut self,
        game: &mut impl Simulation<Command = C>,
    ) -> Result<Progress, SessionError> {
        self.advance_within(game, Budget::default())
    }

    /// As [`advance`](Self::advance), so that catching up takes no more of a frame than `budget`.
    pub fn advance_within(
        &mut self,
        game: &mut impl Simulation<Command = C>,
        budget: Budget,
    ) -> Result<Progress, SessionError> {
        exclusive(&mut self.stepper).advance(&self.submitter.endpoint, game, budget)
    }

    /// How much of the time from the last tick to the next has gone, from 0 to 1. Draw each unit
    /// this far from its previous place to its present one. It stays at 1 during a stall.
    pub fn interpolation(&self) -> f32 {
        self.endpoint()
            .with(|engine, now| engine.current.as_ref().map_or(1.0, |it| it.interpolation(now)))
    }
}

/// In every phase.
impl<C> Session<C> {
    pub(crate) fn new(endpoint: Arc<Endpoint>, address: Option<Address>) -> Self {
        let (submitter, stepper) = (Submitter::new(endpoint), Mutex::new(Stepper::new()));
        Self {
            submitter,
            stepper,
            address,
            blocks: true,
            send_time: Duration::ZERO,
            is_offline: false,
        }
    }

    fn endpoint(&self) -> &Endpoint {
        &self.submitter.endpoint
    }

    fn revision(&self) -> u64 {
        self.stepper.lock().unwrap_or_else(PoisonError::into_inner).revision()
    }

    fn window(&self) -> PredictionWindow {
        self.endpoint()
            .with(|engine, _| engine.current.as_ref().map(|it| it.prediction_window()))
            .unwrap_or_default()
    }

    fn game_version(&self) -> String {
        self.endpoint().with(|engine, _| engine.game_version.clone())
    }

    /// What has happened since the last call. The session may be used while going through these,
    /// and any that are not taken wait for the next call.
    pub fn events(&self) -> impl Iterator<Item = Event> + use<C> {
        let endpoint = Arc::clone(&self.submitter.endpoint);
        endpoint.pump();
        std::iter::from_fn(move || endpoint.with(|engine, _| engine.events.pop()))
    }

    /// Blocks until a tick is ready or there are new events, for at most `timeout`. A game with no
    /// frames of its own sleeps here.
    #[cfg(not(target_family = "wasm"))]
    pub fn wait(&self, timeout: Duration) {
        self.endpoint().wait(timeout, Engine::needs_the_game);
    }

    /// The async form of [`wait`](Self::wait), for a session with a background task or thread.
    /// Nothing would wake one that has neither, such as an offline one: poll that on a timer.
    pub fn attention(&self) -> impl Future<Output = ()> + Send + use<C> {
        let endpoint = Arc::clone(&self.submitter.endpoint);
        poll_fn(move |context| endpoint.poll_until(context.waker(), Engine::needs_the_game))
    }

    /// Sends a value of any serde type, such as a line of chat, to all other members, spectators too.
    /// It arrives as [`Event::Message`], outside the simulation and on no agreed tick.
    pub fn send(&self, message: &impl Serialize, delivery: Delivery) -> Result<(), SendError> {
        self.send_message(None, message, delivery)
    }

    /// As [`send`](Self::send), to these members only. Nobody else can read it, not even one that relays it,
    /// except the referee of a [star](crate::Config::star).
    pub fn send_to(
        &self,
        peers: &[PeerId],
        message: &impl Serialize,
        delivery: Delivery,
    ) -> Result<(), SendError> {
        self.send_message(Some(peers), message, delivery)
    }

    fn send_message(
        &self,
        to: Option<&[PeerId]>,
        message: &impl Serialize,
        delivery: Delivery,
    ) -> Result<(), SendError> {
        let message = Payload::new(message)?;
        self.endpoint().act(|engine, now| {
            let (role, mut net) = engine.role(now).ok_or(SendError::NotConnected)?;
            let place = role.lobby().zip(role.own_id()).ok_or(SendError::NotConnected)?;
            messages::send(to, message, delivery, place, &mut net)
        })
    }

    /// Where the session stands.
    pub fn phase(&self) -> Phase {
        self.endpoint().with(|engine, _| engine.phase())
    }

    /// This peer's id, while it is in the session.
    pub fn own_id(&self) -> Option<PeerId> {
        self.endpoint().with(|engine, _| engine.own_id())
    }

    /// The address that the session listens on. An offline one has none.
    pub fn local_address(&self) -> Option<Address> {
        self.address
    }

    /// The code with which others join, if the session was opened with a room server.
    pub fn room_code(&self) -> Option<RoomCode> {
        self.endpoint().with(|engine, _| engine.room_code.clone())
    }

    /// The public address at which others can join, while the router forwards a port that
    /// `Config::map_port` has asked for.
    pub fn mapped_address(&self) -> Option<Address> {
        self.endpoint().with(|engine, _| engine.mesh.mapped_port()).map(Address::from)
    }

    /// Replaces the credentials of a TURN server, whose `address` is spelt as it was in
    /// [`Config::turn_server`]. Call it before rented ones expire. A relay that is in use stays in
    /// use, and the new ones are shown when the server refuses the old.
    pub fn set_turn_credentials(
        &self,
        address: &str,
        user: &str,
        password: &str,
    ) -> Result<(), ConfigError> {
        let credentials = Credentials { user: user.into(), password: password.into() };
        if !credentials.are_valid() {
            return Err(ConfigError::TurnCredentials);
        }
        let is_known = self
            .endpoint()
            .act(|engine, now| engine.mesh.set_turn_credentials(now, address, &credentials));
        if is_known { Ok(()) } else { Err(ConfigError::UnknownTurnServer) }
    }

    /// This peer's key, which a host can put in an invitation for [`Config::host_key`].
    pub fn public_key(&self) -> PublicKey {
        self.endpoint().with(|engine, _| engine.mesh.key_pair().public())
    }

    /// The present figures of the match and its links.
    pub fn stats(&self) -> Stats {
        self.endpoint().with(|engine, now| engine.stats(now))
    }

    /// Ends the session. The others are told in the background.
    ///
    /// A player who leaves a running match signs a [concession](crate::Participant::conceded_on), and
    /// if it has an identity, cannot come back. Dropping the session leaves too, and concedes nothing.
    pub fn leave(&self) {
        self.endpoint().act(|engine, now| engine.leave(now));
    }

    /// Leaves, and blocks until the others have been told: for a round trip, or three seconds at
    /// most. Call it before the process exits, or they may take the silence for a crash. It frees the port.
    #[cfg(not(target_family = "wasm"))]
    pub fn close(self) {
        self.leave();
        self.disconnect();
    }

    /// Like [`close`](Self::close), and concedes nothing, so the player can [rejoin](crate::rejoin).
    #[cfg(not(target_family = "wasm"))]
    pub fn disconnect(self) {
        self.endpoint().act(|engine, now| engine.abandon(now, SessionError::Left));
        self.endpoint().wait(LONGEST_GOODBYE, Engine::is_drained);
        self.endpoint().wait(self.send_time, |_| false);
    }

    /// The async form of [`close`](Self::close), for a session with a background task or thread.
    /// Over WebRTC the last datagrams may take another 200 ms to leave the process.
    pub fn closed(mut self) -> impl Future<Output = ()> + Send + use<C> {
        let endpoint = Arc::clone(&self.submitter.endpoint);
        self.leave();
        self.blocks = false;
        drop(self);
        let is_over = |engine: &Engine| engine.is_drained() && engine.recordings == 0;
        poll_fn(move |context| endpoint.poll_until(context.waker(), is_over))
    }
}

fn exclusive<T>(lock: &mut Mutex<T>) -> &mut T {
    lock.get_mut().unwrap_or_else(PoisonError::into_inner)
}

impl<C> Drop for Session<C> {
    fn drop(&mut self) {
        self.endpoint().act(|engine, now| engine.abandon(now, SessionError::Left));
        if self.blocks && !cfg!(target_family = "wasm") {
            self.endpoint().wait(LONGEST_WRITE, |engine| engine.recordings == 0);
        }
    }
}

impl<C> std::fmt::Debug for Session<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session")
            .field("phase", &self.phase())
            .field("own_id", &self.own_id())
            .finish_non_exhaustive()
    }
}
