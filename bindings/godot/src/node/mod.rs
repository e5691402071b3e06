//! The node: its properties and its signals. Its methods are in the modules beside this.

mod frame;
mod in_lobby;
mod in_match;
mod opening;
mod results;

use std::cell::RefCell;
use std::rc::Rc;

use godot::classes::node::ProcessMode;
use godot::classes::notify::NodeNotification;
use godot::global::Error;
use godot::prelude::*;
use quickmarch::listing::{Browser, QuickMatch};
use quickmarch::{GameError, Session, Submitter};
use serde_bytes::ByteBuf;

use crate::game::QuickmarchGame;
use crate::lobby::QuickmarchSetup;
use crate::values::{Codec, text};

/// One player's part in a lobby and its matches, in deterministic lockstep.
///
/// Set `game`, and call `host`, `join` or `play_offline`. The node then runs the game's ticks each frame, while it is in the tree.
/// Its properties count when a session is opened, and those under Host are taken from the host. A method that
/// returns `FAILED` leaves the reason in `last_error`. Freeing the node ends the session, and concedes nothing.
#[derive(GodotClass)]
#[class(init, base = Node)]
pub struct Quickmarch {
    /// Peers play together only if they give the same name, version and content hash. If it is empty, the project's name counts.
    #[export]
    game_name: GString,
    /// Change it whenever the rules change.
    #[export]
    #[init(val = "1".into())]
    game_version: GString,
    /// Any text that identifies the game's maps and data, such as a hash of them.
    #[export]
    content_hash: GString,
    /// The name that the others see.
    #[export]
    #[init(val = "Player".into())]
    player_name: GString,
    /// Stays ready until the session's first match, and offline closes the open seats. Turn it off for a lobby screen.
    #[export]
    #[init(val = true)]
    auto_ready: bool,
    /// Loads each match at once. Turn it off to load assets first, and then call `load_match`.
    #[export]
    #[init(val = true)]
    auto_load: bool,
    /// What a host asks for, or a joiner gives. It is never sent.
    #[export]
    password: GString,
    /// Joins to watch, before or during a match.
    #[export]
    spectate: bool,
    /// From 1 to 32, or with a referee to 128.
    #[export_group(name = "Host")]
    #[export]
    #[init(val = 2)]
    seats: u32,
    /// Ticks in a second, from 1 to 120.
    #[export]
    #[init(val = 60)]
    tick_rate: u32,
    /// How many may watch, up to 31.
    #[export]
    spectators: u32,
    /// How long each tick is held back from spectators.
    #[export]
    spectator_delay_ms: u32,
    /// Starts the match when no seat is open and all are ready. Otherwise it waits for `start`.
    #[export]
    #[init(val = true)]
    auto_start: bool,
    /// Holds each joiner until the game has answered `join_requested`.
    #[export]
    review_joins: bool,
    /// Lets a new player take an open or an AI's seat in a running match.
    #[export]
    drop_in: bool,
    /// Checksums the state after every so many ticks. Raise it for a large state.
    #[export]
    #[init(val = 1)]
    checksum_every: u32,
    /// Runs the game and relays, and takes no seat.
    #[export]
    referee: bool,
    /// Links the players to the referee alone, so that they never learn each other's addresses.
    #[export]
    star: bool,
    /// The host's state counts as right in a tie. By default the ticks are run again.
    #[export]
    trust_host: bool,
    /// Such as `wss://rooms.example.org`. A host then gets a room code. No server is contacted unless it is named here.
    #[export_group(name = "Servers")]
    #[export]
    room_server: GString,
    /// Lists the host's room on its room server.
    #[export]
    is_public: bool,
    /// Such as `stun.example.org:3478`.
    #[export]
    stun_server: GString,
    /// Such as `turns:example.org:443`.
    #[export]
    turn_server: GString,
    /// The user name for the TURN server.
    #[export]
    turn_user: GString,
    /// The password for the TURN server.
    #[export]
    turn_password: GString,
    /// Where to keep what `rejoin` needs after a crash, such as `user://match.ticket`. It is removed when the match ends.
    #[export_group(name = "Files")]
    #[export]
    ticket_path: GString,
    /// The file of the player's lasting key, which is made if it is not there.
    #[export]
    identity_path: GString,
    /// For trying a game alone: each datagram that arrives is held back for so long.
    #[export_group(name = "Testing")]
    #[export]
    simulated_lag_ms: u32,
    /// It is held back by up to so much more.
    #[export]
    simulated_jitter_ms: u32,
    /// So many in a hundred are lost.
    #[export]
    simulated_loss_percent: u32,
    /// The rules and the state.
    #[var]
    game: Option<Gd<QuickmarchGame>>,
    /// The host's first settings of the match, such as the map, in up to about 4 kB of plain data. In a lobby, use `change_match_settings`.
    #[var]
    match_settings: Variant,
    /// What the list shows of a public room, in up to about 120 bytes.
    #[var]
    room_details: Variant,
    /// What a joiner shows to a host that reviews joins.
    #[var]
    credentials: Variant,
    /// The bytes of a save, from which the host's first match goes on, or `null`.
    #[var]
    saved_match: Variant,
    /// Why the last call that failed has failed.
    #[var(no_set)]
    last_error: GString,
    open: Option<Rc<Open>>,
    search: Option<QuickMatch<ByteBuf>>,
    browser: Option<Browser>,
    /// That of a match that waits for `load_match`.
    setup: Option<Gd<QuickmarchSetup>>,
    /// These two are kept for scripts that ask in the middle of a tick.
    own_seat: Option<quickmarch::SeatId>,
    own_peer: Option<quickmarch::PeerId>,
    /// Whether the file at `ticket_path` is of this session's match.
    has_ticket: bool,
    stays_ready: bool,
    base: Base<Node>,
}

/// It is shared with the frame, since a script that the frame calls may call the node, or replace its session.
struct Open {
    session: RefCell<Option<Session<ByteBuf>>>,
    /// This works in the middle of a tick too.
    submitter: Submitter<ByteBuf>,
    version: String,
}

impl Open {
    fn with<T>(
        &self,
        act: impl FnOnce(&mut Session<ByteBuf>) -> Result<T, GameError>,
    ) -> Result<T, GameError> {
        let mut session = self.session.try_borrow_mut().map_err(|_| {
            godot_error!("{IN_A_TICK}");
            IN_A_TICK
        })?;
        act(session.as_mut().ok_or(NO_SESSION)?)
    }
}

/// The others would take an exit without a goodbye for a crash, and wait.
impl Drop for Open {
    fn drop(&mut self) {
        self.session.take().into_iter().for_each(Session::disconnect);
    }
}

const IN_A_TICK: &str = "this does not work in the middle of a tick; use `call_deferred`, or connect with `CONNECT_DEFERRED`";
const NO_SESSION: &str = "there is no session; call `host`, `join` or `play_offline` first";

#[godot_api]
impl INode for Quickmarch {
    // A script's `_ready` or `_process` would replace ours, whereas both get a notification.
    fn on_notification(&mut self, what: NodeNotification) {
        match what {
            NodeNotification::ENTER_TREE => {
                // A peer that stopped with the scene tree would hold up all the others.
                if self.base().get_process_mode() == ProcessMode::INHERIT {
                    self.base_mut().set_process_mode(ProcessMode::ALWAYS);
                }
                self.base_mut().set_process_internal(true);
            }
            NodeNotification::INTERNAL_PROCESS => self.run_frame(),
            _ => {}
        }
    }
}

#[godot_api]
impl Quickmarch {
    /// Read `get_lobby` again.
    #[signal]
    fn lobby_changed();

    /// A peer is no longer a member. The reason is such as `"left"`, `"silent"` or `"kicked"`.
    #[signal]
    fn peer_departed(peer: i64, reason: GString);

    /// Another peer, which may be this one, is the host now.
    #[signal]
    fn host_changed(peer: i64);

    /// With `review_joins`: somebody wants in, with a `name`, an `identity`, `credentials`, and whether it `spectates`. Call `accept` or `decline`.
    #[signal]
    fn join_requested(request: i64, joiner: VarDictionary);

    /// The host did not make a change that this peer asked for.
    #[signal]
    fn vetoed(reason: GString);

    /// Others can now join by this code.
    #[signal]
    fn room_opened(code: GString);

    /// Something has happened with a room, STUN or TURN server.
    #[signal]
    fn network_news(text: GString);

    /// A match is about to be loaded. Call `record` here to get all of it.
    #[signal]
    fn loading(setup: Gd<QuickmarchSetup>);

    /// The match has begun.
    #[signal]
    fn started();

    /// The match was paused or resumed, or its speed has changed. `paused_by` is a peer, or -1.
    #[signal]
    fn pace_changed(paused_by: i64, speed_percent: i64);

    /// The game did not permit this peer's request to pause, resume or change the speed.
    #[signal]
    fn denied();

    /// Another member has sent this. It is plain data of any type.
    #[signal]
    fn message_received(peer: i64, message: Variant);

    /// So many bytes of a save or a snapshot have arrived.
    #[signal]
    fn downloading(received: i64, total: i64);

    /// The game has halted. Each entry has a `peer`, a `reason` such as `"silent"` or `"lag"`, and `goes_on_in_ms`, or -1.
    #[signal]
    fn waiting(awaited: Array<VarDictionary>);

    /// The game runs again.
    #[signal]
    fn wait_over();

    /// The match no longer waits for a player, who plays on with more delay.
    #[signal]
    fn trailing(peer: i64, reason: GString);

    /// That player no longer trails.
    #[signal]
    fn in_step(peer: i64);

    /// The states differ after this tick. A player is then told more by `diagnosed`.
    #[signal]
    fn desynced(tick: i64);

    /// A desync has been traced. It has a `text` in one line, a `tick`, the peers of the `minority` and the `majority`, the `paths` that differ, and on the minority the bytes of a `report`.
    #[signal]
    fn diagnosed(diagnosis: VarDictionary);

    /// A player that had desynced has the right state again.
    #[signal]
    fn repaired(peer: i64);

    /// The game's variables have been replaced by those of this tick.
    #[signal]
    fn restored(tick: i64);

    /// Store this with `write_save`.
    #[signal]
    fn saved(save: PackedByteArray, tick: i64);

    /// The match was to be saved, and this peer has no save of it.
    #[signal]
    fn save_failed(reason: GString);

    /// The whole replay has been written.
    #[signal]
    fn recorded();

    /// The recording has stopped. What was written can be played.
    #[signal]
    fn recording_failed(reason: GString);

    /// The match is over, and the session is back in its lobby. The end has a `result` (`"agreed"`, `"unconfirmed"` or `"void"`), a `tick`, a `checksum`, and the peers it is `confirmed_by`.
    #[signal]
    fn finished(end: VarDictionary);

    /// The result with the players' signatures, for `verify_result`. It comes within three seconds of the end, so keep the node until then.
    #[signal]
    fn signed(result: PackedByteArray);

    /// The others have ended the match without this peer.
    #[signal]
    fn finished_elsewhere(end: VarDictionary);

    /// Too few players answer, and this one waits. It can `save`, or `play_on`.
    #[signal]
    fn isolated();

    /// This side plays on without a quorum, so its result will be unconfirmed.
    #[signal]
    fn playing_on();

    /// It has a quorum again.
    #[signal]
    fn quorum_restored();

    /// This peer is out of the match, and on its way back.
    #[signal]
    fn rejoining();

    /// This player has its seats again.
    #[signal]
    fn rejoined(tick: i64);

    /// The match is over, and this peer did not get to its end. The session is back in its lobby.
    #[signal]
    fn missed();

    /// The match was called off while it loaded, as its host has gone.
    #[signal]
    fn aborted(reason: GString);

    /// The session is over, or never began. The reason is such as `"left"`, `"removed"`, `"password"` or `"full"`, and the text is for the player.
    #[signal]
    fn ended(reason: GString, text: GString);
}

impl Quickmarch {
    fn codec(&self) -> Codec {
        self.game.as_ref().map(|game| game.bind().codec()).unwrap_or_default()
    }

    fn report(&mut self, outcome: Result<(), GameError>) -> Error {
        let Err(error) = outcome else { return Error::OK };
        self.last_error = text(error);
        Error::FAILED
    }

    fn ask(&mut self, act: impl FnOnce(&mut Session<ByteBuf>) -> Result<(), GameError>) -> Error {
        self.report(self.open.as_ref().map_or(Err(NO_SESSION.into()), |open| open.with(act)))
    }

    fn look<T>(&self, look: impl FnOnce(&Session<ByteBuf>) -> T) -> Option<T> {
        self.open.as_ref()?.with(|session| Ok(look(session))).ok()
    }

    fn is_in_a_tick(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.session.try_borrow().is_err())
    }
}
