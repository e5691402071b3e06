//! What the parts of a match tell the engine.

use super::errand::Errand;
use super::event::{Event, SessionError};
use crate::desync::Examined;
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet};
use crate::membership::Succession;

pub enum News {
    Event(Event),
    /// With the members of the view, if we are in it.
    Started(PeerSet),
    Installed(Succession),
    /// Too few of the view answer, or enough do again.
    Isolated(bool),
    Removed(DropReason),
    /// The game has taken the last seat of another peer, who may have been dropped before.
    Ejected(PeerId),
    /// Nothing more of this match will come from the others, though some may be left to watch.
    FeedEnded,
    /// The match is over for this peer, as the event says.
    Over(Event),
    Failed(SessionError),
    Errand(Errand),
    Examined(Examined),
    /// A recording has come to its end.
    Recorded(std::io::Result<()>),
}
