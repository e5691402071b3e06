//! Deterministic lockstep, peer-to-peer networking for real-time strategy games.
//!
//! Players send only their commands. A command issued in turn N runs in turn N+2 on every machine,
//! turns are as short as the network allows, and checksums expose any difference between the
//! machines.
//!
//! A game implements [`Game`], opens a [`Session`] with [`host`], [`join`] or [`offline`], and calls
//! it once a frame. This is a whole networked game:
//!
//! ```no_run
#![doc = include_str!("../examples/minimal.rs")]
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | write the rules | [`Game`], [`Tick`] and [`math`]; [`Simulation`] for an ECS or borrowed assets |
//! | open a session | [`Config`], then [`host`], [`join`], [`offline`] or [`transport`] |
//! | run the lobby and the match | [`Session`] and [`Event`] |
//! | survive a crash | [`Ticket`] and [`rejoin`] |
//! | run a ladder | [`Identity`], [`Tick::finish_with`] and [`SignedResult`] |
//! | hide the delay | [`Session::pending`] and [`Prediction`] |
//! | record, watch and save | [`Recording`], [`Replay`] and [`Save`] |
//! | find a desync | [`SyncTest`] beforehand, and [`Diagnosis`] afterwards |
//!
//! What these pages show keeps working in every later release. Items that they hide may change.
//! The session logs its events through `tracing`.

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]
// A browser has no UDP driver, which is the only caller of some of the protocol.
#![cfg_attr(target_family = "wasm", allow(dead_code, unused_imports))]

mod codec;
mod game;
mod identity;
mod ids;
mod io;
pub mod limits;
mod lobby;
mod lockstep;
mod log;
pub mod math;
mod net;
mod planted;
mod session;
#[cfg(feature = "sim")]
pub mod sim;
mod sync;
// It belongs with the simulator, and unlike that needs no feature.
#[path = "sim/synctest/mod.rs"]
mod synctest;
mod text;
mod time;
mod verify;

#[cfg(all(doctest, feature = "rooms"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/connecting.md")]
#[doc = include_str!("../docs/finding.md")]
#[doc = include_str!("../docs/disconnects.md")]
#[doc = include_str!("../docs/stragglers.md")]
#[doc = include_str!("../docs/results.md")]
#[doc = include_str!("../docs/identity.md")]
#[doc = include_str!("../docs/ranked.md")]
#[doc = include_str!("../docs/messages.md")]
#[doc = include_str!("../docs/latency.md")]
#[doc = include_str!("../docs/transports.md")]
#[doc = include_str!("../docs/desyncs.md")]
#[doc = include_str!("../docs/replays.md")]
#[doc = include_str!("../docs/porting.md")]
#[doc = include_str!("../docs/games.md")]
struct Manual;

#[cfg(all(doctest, feature = "ggrs"))]
#[doc = include_str!("../docs/rollback.md")]
struct Rollback;

#[cfg(doctest)]
#[doc = include_str!("../docs/determinism.md")]
struct Determinism;

pub use codec::{CodecError, FileError, Payload};

pub use codec::inspect::{Difference, Field, Inspector};
pub use game::{
    Change, Checksum, DropReason, Game, GameError, Issued, Pace, PaceRequest, Petition, Recovery,
    Simulation, Snapshot, Speed, Tick, TickMode,
};
pub use identity::{Identity, IdentityError, IdentityKey};
pub use ids::{CommandId, PeerId, SeatId, TickNumber, TurnNumber};
#[cfg(feature = "ggrs")]
pub use io::ggrs;
#[cfg(feature = "lan")]
pub use io::lan;
#[cfg(all(feature = "rooms", not(target_family = "wasm")))]
pub use io::listing;
#[cfg(feature = "matchbox")]
pub use io::matchbox;
#[cfg(feature = "server")]
pub use io::server;
#[cfg(feature = "tokio")]
pub use io::tokio;
#[cfg(not(target_family = "wasm"))]
pub use io::{DEFAULT_PORT, doctor, host, join, join_from, rejoin};
pub use io::{OpenError, offline, transport};

pub use lobby::{
    JoinError, Lobby, LobbyChange, LobbyError, LobbyEvent, MatchSetup, Member, MemberKind,
    Occupant, RequestId, SavedMatch, Seat, SharedFile,
};
pub use lockstep::{Awaited, Pending, SubmitError, Submitted, TrailReason, Trailing, WaitReason};
pub use log::{RecordError, Recording, Repair, Replay, ReplayError, ReplayHeader, Save, SaveError};
pub use net::{
    Address, NetworkEvent, NoRoute, Obstacle, ParseCodeError, ParseKeyError, PublicKey, RoomCode,
    Route, Side,
};
pub use session::{
    Budget, Config, ConfigError, Delivery, Event, Finished, LinkStats, Phase, Prediction, Progress,
    SendError, Session, SessionError, Stats, Submitter,
};
pub use sync::{FetchError, FileEvent, Ticket, TicketError};
pub use synctest::{SyncCause, SyncError, SyncTest};
pub use text::printable;
pub use verify::{
    Authority, Desync, DesyncCause, DesyncReport, Diagnosis, MatchEnd, MatchHash, MatchResult,
    Participant, ProvenResult, ReplayMismatch, ReportedInput, ResultError, SignedResult,
};
