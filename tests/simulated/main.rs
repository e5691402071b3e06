//! Whole sessions on the simulated network, through the public API.

mod desync;
mod lobby;
mod matches;
mod nats;
mod profiles;
mod table;
mod turns;
