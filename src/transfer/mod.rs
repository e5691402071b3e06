//! What is too large for a beat and can wait: a match as told to those who do not play in it, and
//! files.
//!
//! A spectator, or a player on its way back, is a [`Follower`]. One player, the host, feeds it a
//! snapshot and then the ticks from its [`Journal`](journal::Journal). No player ever waits for that.

mod feed;
mod feeder;
mod files;
mod follower;
mod journal;
pub(crate) mod pieces;

pub(crate) use feed::{Handover, Message as FeedMessage, Note};
pub(crate) use feeder::{Feeder, Remains, Standpoint};
pub use files::{FetchError, FileEvent, SharedFile};
pub(crate) use files::{Fetcher, Files};
pub(crate) use follower::{Follower, Sight};
