//! One binary, as each would have to link Bevy.

mod command_line;
mod determinism;
mod matches;
mod peer;
mod plugin;
mod restore;
mod rules;
mod sandbox;
