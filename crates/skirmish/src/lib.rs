//! Skirmish, the reference game: a small real-time strategy game on the library's public API.
//!
//! Harvesters gather a resource and put up buildings, buildings train units, and a seat that loses
//! its last building is out. Spearmen beat knights, knights beat archers, and archers beat
//! spearmen.
//!
//! ```
//! use skirmish::{Bot, Rules, World};
//! use quickmarch::{Game, SeatId, Tick};
//!
//! let mut world = World::new(7, &[SeatId(0), SeatId(1)], &Rules::default());
//! let mut bot = Bot::new(SeatId(0), 7);
//! let mut orders = Vec::new();
//! for _ in 0..600 {
//!     bot.think(&world, &mut orders);
//!     let commands = orders.drain(..).map(|order| (SeatId(0), order));
//!     world.step(&Tick::new(world.tick() + 1, commands));
//! }
//! assert!(world.summary(SeatId(0)).units > world.summary(SeatId(1)).units);
//! ```
//!
//! [`World`] is the whole state, and holds no cache. The rules are the modules `orders`, `combat`,
//! `economy`, `movement` and `defeat`, which each tick runs in that order.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod bot;
mod buildings;
mod clock;
mod combat;
mod defeat;
mod economy;
mod formation;
mod grid;
mod map;
mod movement;
mod orders;
mod roster;
mod squad;
#[cfg(test)]
mod tests;
mod units;
#[cfg(feature = "sim")]
mod workload;
mod world;

pub use bot::Bot;
pub use buildings::{Building, BuildingId, BuildingKind, BuildingStats};
pub use clock::{Countdown, Millis};
pub use map::{Circle, Field, FieldId, Map};
pub use orders::Order;
pub use units::{Target, Task, Unit, UnitId, UnitKind, UnitStats, Weapon};
#[cfg(feature = "sim")]
pub use workload::BotMatch;
pub use world::{Player, Rules, Summary, World};
