//! Real sockets, threads and processes, all on loopback.

mod cli;
mod files;
mod listing;
mod process;
mod rooms;
