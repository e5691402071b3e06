//! Skirmish over WebRTC. The page and the native bot are two faces of one [`Client`].

mod battle;
mod client;
#[cfg(target_family = "wasm")]
mod controls;
mod options;
#[cfg(target_family = "wasm")]
mod page;
#[cfg(target_family = "wasm")]
mod scene;

pub use client::Client;
pub use options::Options;

/// Here the manual's example compiles with no second build of the WebRTC stack.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/browser.md")]
struct Manual;
