//! Questions that wait for the yes or no of the host's game.

use super::DECISION_TIME;
use super::admission::Application;
use super::roster::LobbyChange;
use crate::ids::PeerId;
use crate::net::{Dialer, Remote, StrangerId};
use crate::time::Moment;

const MAX_OPEN_PER_ASKER: usize = 8;

/// Names a request to join or to change the lobby.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RequestId(pub u64);

pub(super) enum Question {
    Join(StrangerId, Box<Application>),
    Change(PeerId, LobbyChange),
}

impl Question {
    fn asker(&self) -> Remote {
        match *self {
            Self::Join(stranger, _) => Remote::Stranger(stranger),
            Self::Change(peer, _) => Remote::Member(peer),
        }
    }
}

#[derive(Default)]
pub(super) struct Requests {
    /// Oldest first, each with its deadline.
    open: Vec<(RequestId, Moment, Question)>,
    last: RequestId,
}

impl Requests {
    /// Gives the question back if its asker has too many open.
    pub fn open(&mut self, now: Moment, question: Question) -> Result<RequestId, Box<Question>> {
        if self.count_from(question.asker()) == MAX_OPEN_PER_ASKER {
            return Err(Box::new(question));
        }
        self.last.0 += 1;
        self.open.push((self.last, now + DECISION_TIME, question));
        Ok(self.last)
    }

    pub fn count_from(&self, asker: Remote) -> usize {
        self.open.iter().filter(|(.., question)| question.asker() == asker).count()
    }

    pub fn take(&mut self, id: RequestId) -> Option<Question> {
        let index = self.open.iter().position(|&(open, ..)| open == id)?;
        Some(self.open.remove(index).2)
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.open.first().map(|&(_, deadline, _)| deadline)
    }

    pub fn take_expired(&mut self, now: Moment) -> Option<Question> {
        self.deadline().filter(|&deadline| now >= deadline).map(|_| self.open.remove(0).2)
    }

    /// Forgets the questions of those who have gone.
    pub fn forget_departed(&mut self, net: &impl Dialer) {
        self.open.retain(|(.., question)| match *question {
            Question::Join(stranger, _) => net.stranger(stranger).is_some(),
            Question::Change(peer, _) => net.linked().contains(peer),
        });
    }
}
