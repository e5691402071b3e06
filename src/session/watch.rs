//! The part in a match of a peer that is fed: a spectator, or a player on its way back.

use std::collections::VecDeque;

use super::config::Limits;
use super::event::{Event, Finished, SessionError};
use super::news::News;
use crate::ids::{CommandId, PeerSet, Round};
use crate::lobby::MatchSetup;
use crate::lockstep::{Awaited, WaitReason};
use crate::mesh::{Mesh, Remote};
use crate::post::{Post, Topic};
use crate::time::{Moment, earliest};
use crate::transfer::{FeedMessage, Follower, Handover, Sight};
use crate::verify::{Desync, DesyncCause};

/// How far a returning player is with getting into the view.
enum Enrolment {
    NotWanted,
    CatchingUp,
    /// It has no link to these players yet.
    Linking {
        since: Moment,
        missing: PeerSet,
    },
    Asked,
}

pub struct Watch {
    pub follower: Follower,
    round: Round,
    enrolment: Enrolment,
    limits: Limits,
    has_told_of_end: bool,
}

impl Watch {
    /// With `from_start`, the game's first state is of use.
    pub fn new(now: Moment, setup: &MatchSetup, from_start: bool, limits: Limits) -> Self {
        let (round, is_player) =
            (setup.kickoff.round, setup.lobby().players().contains(setup.own_id()));
        let enrolment = if is_player { Enrolment::CatchingUp } else { Enrolment::NotWanted };
        Self {
            follower: Follower::new(now, round, setup.rules.rate, is_player, from_start),
            round,
            enrolment,
            limits,
            has_told_of_end: false,
        }
    }

    pub fn is_spectating(&self) -> bool {
        matches!(self.enrolment, Enrolment::NotWanted)
    }

    pub fn halted_since(&self) -> Option<Moment> {
        match self.enrolment {
            Enrolment::Linking { since, .. } => Some(since),
            _ => self.follower.starved_since().filter(|_| self.follower.source().is_some()),
        }
    }

    pub fn awaited(&self, mesh: &Mesh, now: Moment) -> Vec<Awaited> {
        let (whom, answering) = match self.enrolment {
            Enrolment::Linking { missing, .. } => (missing, PeerSet::EMPTY),
            _ => (
                self.halted_since().and(self.follower.source()).into_iter().collect(),
                mesh.answering(now),
            ),
        };
        let reason =
            |peer| if answering.contains(peer) { WaitReason::Waiting } else { WaitReason::Silent };
        whom.iter().map(|peer| Awaited { peer, reason: reason(peer), dropped_in: None }).collect()
    }

    fn gives_up_at(&self) -> Option<Moment> {
        let Enrolment::Linking { since, .. } = self.enrolment else { return None };
        Some(since + self.limits.rejoin_timeout)
    }

    pub fn deadline(&self) -> Option<Moment> {
        earliest([self.follower.deadline(), self.gives_up_at()])
    }

    /// `players` are the other players in the lobby. Returns our footing, once that has come.
    pub fn poll(
        &mut self,
        players: PeerSet,
        news: &mut VecDeque<News>,
        post: &mut Post,
    ) -> Option<Box<Handover>> {
        self.follower.poll(post.now);
        self.enrol(players - post.mesh.confirmed(), post);
        if self.gives_up_at().is_some_and(|at| post.now >= at) {
            news.push_back(News::Failed(SessionError::Isolated));
        }
        if self.follower.has_ended() && !std::mem::replace(&mut self.has_told_of_end, true) {
            news.push_back(News::FeedEnded);
        }
        while let Some(sight) = self.follower.poll_sight() {
            news.push_back(match sight {
                Sight::Handover(handover) => return Some(handover),
                Sight::Snapshot { received, total } => {
                    News::Event(Event::Snapshot { received, total })
                }
                Sight::Restored(tick) => News::Event(Event::Restored { tick }),
                Sight::BadSnapshot => News::Failed(SessionError::BadSnapshot),
                Sight::Desync(tick, peer) => {
                    News::Event(Event::Desync(Desync { tick, peer, cause: DesyncCause::State }))
                }
                Sight::Pace(pace) => News::Event(Event::Pace(pace)),
                Sight::Missed => News::Over(Event::Missed),
                Sight::Finished { agreed } => {
                    let (tick, checksum) = (self.follower.last_run(), self.follower.checksum());
                    News::Over(Event::Finished(Finished {
                        tick,
                        checksum,
                        agreed,
                        unrun: CommandId(0)..CommandId(0),
                    }))
                }
            });
        }
        None
    }

    fn enrol(&mut self, missing: PeerSet, post: &mut Post) {
        let since = match self.enrolment {
            Enrolment::CatchingUp => post.now,
            Enrolment::Linking { since, .. } => since,
            Enrolment::NotWanted | Enrolment::Asked => return,
        };
        let Some(source) = self.follower.source().filter(|_| self.follower.has_caught_up()) else {
            return;
        };
        self.enrolment = if missing.is_empty() {
            Enrolment::Asked
        } else {
            Enrolment::Linking { since, missing }
        };
        if missing.is_empty() {
            post.send(Remote::Member(source), Topic::Feed(self.round), &FeedMessage::Enrol);
        }
    }
}
