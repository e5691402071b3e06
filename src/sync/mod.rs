//! Brings a peer up to date, with a snapshot and the ticks that follow it.
//!
//! One protocol serves spectators, rejoining players and repairs: a [`SyncClient`] asks, and a player's
//! [`SyncServer`] answers from its [`TickLog`](crate::log::TickLog). No player ever waits for that. A
//! [`Follower`] runs the ticks that arrive, and [`Rejoin`] takes a player all the way back to its seats.
//! Snapshots, ticks and the lobby's [`Files`] all travel as the chunks of [`transfer`].

mod client;
mod files;
mod follower;
mod message;
pub(crate) mod rejoin;
mod resumption;
mod server;
#[cfg(test)]
mod tests;
mod transfer;

pub(crate) use client::{Received, SyncClient};
pub use files::{FetchError, FileEvent};
pub(crate) use files::{Fetcher, Files};
pub(crate) use follower::{Follower, FollowerOutput};
pub(crate) use message::{Message, Wanted};
pub(crate) use rejoin::Rejoin;
pub use rejoin::{Ticket, TicketError};
pub(crate) use resumption::Resumption;
pub(crate) use server::{FinishedMatch, SyncServer};
