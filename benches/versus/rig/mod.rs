//! Runs either engine in virtual time, with the network model outside the engine's calls.

mod arena;
pub mod clock;
mod game;
mod ggrs;
pub mod heap;
mod mailbox;
mod quickmarch;

pub use self::arena::{Arena, Engine, Wake};
pub use self::ggrs::{Ggrs, Mode};
pub use self::mailbox::Mailbox;
pub use self::quickmarch::Quickmarch;
