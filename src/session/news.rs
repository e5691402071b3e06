//! What the parts of a match tell the engine.

use super::errand::Errand;
use super::event::{Event, SessionError};
use super::saving::SaveError;
use crate::desync::{Examined, Exhibit};
use crate::game::DropReason;
use crate::ids::PeerId;
use crate::membership::{Ending, Succession, View};
use crate::replay::Save;

pub enum News {
    Event(Event),
    /// With the view, if we are in it.
    Started(Option<View>),
    Installed(Succession),
    /// Too few of the view answer, or enough do again.
    Isolated(bool),
    /// What we have watched since our side lost its quorum is void.
    ChangedSides,
    Removed(DropReason),
    /// The game has taken the last seat of another peer, who may have been dropped before.
    Ejected(PeerId),
    /// Nothing more of this match will come from the others, though some may be left to watch.
    FeedEnded(Option<Ending>),
    /// The match is over for this peer. It is not known how if the last player has left it.
    Over(Option<Ending>),
    /// The match will end void, and this state is to be offered as a save.
    LastAgreed(Exhibit),
    Saved(Result<Save, SaveError>),
    Failed(SessionError),
    Errand(Errand),
    Examined(Examined),
    /// A recording has come to its end.
    Recorded(std::io::Result<()>),
}
