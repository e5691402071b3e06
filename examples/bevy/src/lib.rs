//! A headless Bevy game in lockstep. `docs/bevy.md` is its manual.
//!
//! [`battle`] is the game, and [`bot`] stands in for a player.

pub mod battle;
pub mod bot;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/bevy.md")]
struct Manual;
