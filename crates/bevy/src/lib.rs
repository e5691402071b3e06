//! Runs part of a Bevy `World` in deterministic lockstep, with [quickmarch].
//!
//! That part is *shared*: the resources and components that are [registered](LockstepAppExt) on the
//! `App`, the latter on entities with a [`StableId`]. All else is *local*, and may differ between peers.
//!
//! ```no_run
//! use bevy_app::App;
//! use bevy_ecs::prelude::*;
//! use bevy_quickmarch::quickmarch::{self, Config};
//! use bevy_quickmarch::*;
//!
//! #[derive(Component, PartialEq, serde::Serialize, serde::Deserialize)]
//! struct Rope(i64);
//!
//! fn load(mut commands: Commands, mut ids: ResMut<StableIds>) {
//!     commands.spawn((ids.allocate(), Rope(0)));
//! }
//!
//! fn pull(tick: Res<CurrentTick<u8>>, mut rope: Single<&mut Rope>) {
//!     for &(seat, strength) in &tick.commands {
//!         rope.0 += i64::from(strength) * if seat.0 == 0 { 1 } else { -1 };
//!     }
//! }
//!
//! let session = quickmarch::host::<u8>(":7000", Config::new("tug of war", "1"))?;
//! session.set_ready(true)?;
//! App::new()
//!     .add_plugins(LockstepPlugin::<u8>::default())
//!     .share_component::<Rope>("rope")
//!     .add_systems(LockstepLoad, load)
//!     .add_systems(LockstepUpdate, pull)
//!     .insert_resource(Lockstep::new(session))
//!     .run();
//! # Ok::<(), quickmarch::GameError>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod decode;
mod plugin;
mod registry;
mod simulation;
mod stable_id;
mod state;
mod tick;

pub use plugin::{Lockstep, LockstepPlugin, LockstepSystems, SessionEvent};
pub use quickmarch;
pub use registry::LockstepAppExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use simulation::WorldSimulation;
pub use stable_id::{StableId, StableIds};
pub use tick::{CurrentMatch, CurrentTick, LockstepLoad, LockstepUpdate};

/// What a player can order. Every type with these traits is one.
pub trait PlayerCommand: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<C: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> PlayerCommand for C {}
