//! Whole sessions on the simulated network, through the public API.

mod desync;
mod lobby;
mod matches;
mod membership;
mod nats;
mod pace;
mod post;
mod profiles;
mod rejoin;
mod spectators;
mod table;
mod turns;
