//! Whole sessions on the simulated network, through the public API.

mod api;
mod desync;
mod diagnosis;
mod drop_in;
mod figures;
mod formats;
mod identity;
#[path = "../support/junk.rs"]
mod junk;
#[path = "../../examples/ladder/ladder.rs"]
mod ladder;
mod layers;
mod lobby;
mod matches;
mod math;
mod membership;
mod nats;
mod pace;
mod patches;
mod post;
mod prediction;
mod profiles;
mod ranked;
mod recovery;
mod rejoin;
mod replays;
mod results;
mod saves;
mod spectators;
mod star;
mod stragglers;
mod strangers;
mod survivors;
mod table;
mod ties;
mod turn_servers;
mod turns;
