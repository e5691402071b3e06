//! The part in a match of a peer that is fed: a spectator, or a player on its way back.

use std::collections::VecDeque;
use std::time::Duration;

use super::config::Limits;
use super::event::{Event, SessionError};
use super::news::News;
use crate::ids::{PeerSet, Round};
use crate::lobby::MatchSetup;
use crate::lockstep::{Awaited, WaitReason};
use crate::mesh::{Mesh, Remote};
use crate::post::{Post, Topic};
use crate::time::{Moment, earliest};
use crate::transfer::{FeedMessage, Follower, Handover, Sight};
use crate::verify::{Desync, DesyncCause};

/// The host says nothing if we are too far behind, so we ask again.
const ENROL_INTERVAL: Duration = Duration::from_millis(400);

/// How far a returning player is with getting into the view.
struct Enrolment {
    gives_up_at: Moment,
    asks_at: Moment,
    /// Since when it has caught up and lacked a link to these players.
    unlinked: Option<(Moment, PeerSet)>,
}

pub struct Watch {
    pub follower: Follower,
    round: Round,
    /// A spectator has none.
    enrolment: Option<Enrolment>,
    limits: Limits,
    has_told_of_end: bool,
}

impl Watch {
    /// With `from_start`, the game's first state is of use.
    pub fn new(now: Moment, setup: &MatchSetup, from_start: bool, limits: Limits) -> Self {
        let (round, is_player) =
            (setup.kickoff.round, setup.lobby().players().contains(setup.own_id()));
        let enrolment = is_player.then_some(Enrolment {
            gives_up_at: now + limits.rejoin_timeout,
            asks_at: now,
            unlinked: None,
        });
        Self {
            follower: Follower::new(now, round, setup.rules.rate, is_player, from_start),
            round,
            enrolment,
            limits,
            has_told_of_end: false,
        }
    }

    pub fn is_spectating(&self) -> bool {
        self.enrolment.is_none()
    }

    fn unlinked(&self) -> Option<(Moment, PeerSet)> {
        self.enrolment.as_ref()?.unlinked
    }

    pub fn halted_since(&self) -> Option<Moment> {
        self.unlinked()
            .map(|(since, _)| since)
            .or(self.follower.source().and(self.follower.starved_since()))
    }

    pub fn awaited(&self, mesh: &Mesh, now: Moment) -> Vec<Awaited> {
        let (whom, answering) = match self.unlinked() {
            Some((_, missing)) => (missing, PeerSet::EMPTY),
            None => (
                self.halted_since().and(self.follower.source()).into_iter().collect(),
                mesh.answering(now),
            ),
        };
        let reason =
            |peer| if answering.contains(peer) { WaitReason::Waiting } else { WaitReason::Silent };
        whom.iter().map(|peer| Awaited { peer, reason: reason(peer), dropped_in: None }).collect()
    }

    pub fn deadline(&self) -> Option<Moment> {
        earliest([
            self.follower.deadline(),
            self.enrolment.as_ref().map(|enrolment| enrolment.gives_up_at),
        ])
    }

    /// `players` are the other players in the lobby. Returns our footing, once that has come.
    pub fn poll(
        &mut self,
        players: PeerSet,
        last_quorum: u32,
        news: &mut VecDeque<News>,
        post: &mut Post,
    ) -> Option<Box<Handover>> {
        self.follower.poll(post);
        self.enrol(players - post.mesh.confirmed(), last_quorum, post);
        if self.enrolment.as_ref().is_some_and(|enrolment| post.now >= enrolment.gives_up_at) {
            news.push_back(News::Failed(SessionError::CannotCatchUp));
        }
        if self.follower.has_ended() && !std::mem::replace(&mut self.has_told_of_end, true) {
            news.push_back(News::FeedEnded(self.follower.ending().cloned()));
        }
        while let Some(sight) = self.follower.poll_sight() {
            news.push_back(match sight {
                Sight::Handover(handover) => return Some(handover),
                Sight::Snapshot { received, total } => {
                    self.enrolment.iter_mut().for_each(|enrolment| {
                        enrolment.gives_up_at = post.now + self.limits.rejoin_timeout
                    });
                    News::Event(Event::Snapshot { received, total })
                }
                Sight::Restored(tick) => News::Event(Event::Restored { tick }),
                Sight::BadSnapshot => News::Failed(SessionError::BadSnapshot),
                Sight::Desync(tick, peer) => {
                    News::Event(Event::Desync(Desync { tick, peer, cause: DesyncCause::State }))
                }
                Sight::Pace(pace) => News::Event(Event::Pace(pace)),
                Sight::ChangedSides => News::ChangedSides,
                Sight::Over(ending) => News::Over(ending),
            });
        }
        None
    }

    fn enrol(&mut self, missing: PeerSet, last_quorum: u32, post: &mut Post) {
        let source = self.follower.source().filter(|_| self.follower.has_caught_up());
        let Some((enrolment, source)) = self.enrolment.as_mut().zip(source) else { return };
        let since = enrolment.unlinked.map_or(post.now, |(since, _)| since);
        enrolment.unlinked = (!missing.is_empty()).then_some((since, missing));
        if missing.is_empty() && post.now >= enrolment.asks_at {
            enrolment.asks_at = post.now + ENROL_INTERVAL;
            post.send(
                Remote::Member(source),
                Topic::Feed(self.round),
                &FeedMessage::Enrol { tick: self.follower.last_run(), last_quorum },
            );
        }
    }
}
