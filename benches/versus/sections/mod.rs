//! The benchmark's sections. Each prints what it measures, and a table.

mod army;
mod battle;
mod checksum;
mod cost;
mod flood;
mod network;
mod plots;
mod star;
mod stragglers;
mod traces;
mod worst_frame;

use crate::Outcome;
use crate::options::Options;

type Section = fn(&Options) -> Outcome;

pub const ALL: [(&str, Section); 17] = [
    ("latency", network::latency),
    ("rate10", network::at_rate::<10>),
    ("rate20", network::at_rate::<20>),
    ("rate30", network::at_rate::<30>),
    ("fps60", network::fps60),
    ("scale", network::scale),
    ("stragglers", stragglers::section),
    ("star", star::section),
    ("links", traces::links),
    ("modem", traces::modem),
    ("cpu", cost::cpu),
    ("memory", cost::memory),
    ("checksum", checksum::section),
    ("worst-frame", worst_frame::section),
    ("battle", battle::section),
    ("flood", flood::section),
    ("plots", plots::section),
];
