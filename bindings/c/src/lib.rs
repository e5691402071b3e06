//! The C library. It only carries calls and values across the boundary.
//!
//! The documentation of every `Qm` type and `qm_` function becomes `include/quickmarch.h`, so it speaks C.
//! `preamble.h` has the rules that all of them share.

mod arena;
mod arguments;
mod callback;
mod config;
mod event;
mod files;
mod game;
mod handle;
mod listing;
mod lobby;
mod math;
mod play;
mod replay;
mod result;
mod session;
mod stats;
mod status;
mod sync_test;

/// Stands for no peer and for no seat.
pub const QM_NONE: i32 = -1;
