//! A headless Bevy game in lockstep. `docs/bevy.md` is its manual.
//!
//! [`lockstep`] is the glue to copy, and knows nothing of the game. [`battle`] is the game, and
//! [`bot`] stands in for a player.

pub mod battle;
pub mod bot;
pub mod lockstep;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/bevy.md")]
struct Manual;
