//! The host's view of the loading phase: who is done, and what delay they expect to need.

use crate::ids::{PeerId, PeerSet};
use crate::lockstep::Delay;
use crate::time::Moment;

pub(super) struct Loading {
    pub deadline: Moment,
    done: PeerSet,
    need: Delay,
}

impl Loading {
    pub fn until(deadline: Moment) -> Self {
        Self { deadline, done: PeerSet::EMPTY, need: Delay::MIN }
    }

    pub fn on_loaded(&mut self, peer: PeerId, need: Delay) {
        self.done.insert(peer);
        self.need = self.need.max(need);
    }

    pub fn unfinished(&self, members: PeerSet) -> PeerSet {
        members - self.done
    }

    pub fn need(&self) -> Delay {
        self.need
    }
}
