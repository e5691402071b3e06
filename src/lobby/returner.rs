//! The way back into a match, whose host may be any of its players by now.
//!
//! All of them are called at once, at their old addresses and in the room. The first to answer
//! lets us in, says whom to ask, or tells how the match has ended.

use std::time::Duration;

use super::Profile;
use super::admission::{Comeback, JoinError, Refusal};
use super::joiner::{apply, read_answer};
use super::message::Welcome;
use crate::link::PublicKey;
use crate::membership::Ending;
use crate::mesh::{Contact, MeshEvent, Remote, StrangerId};
use crate::post::Post;
use crate::time::{Moment, earliest, millis};

/// So that a refusal does not make us spin.
const REST: Duration = millis(150);
/// After all have refused a peer that is still in a view, and so may be refused for minutes. Each call costs both ends a handshake.
const REST_BETWEEN_ROUNDS: Duration = millis(1500);
/// How long only some of the players are called, before all are again.
const NARROW_CALL: Duration = millis(4000);
const ANSWER_TIME: Duration = millis(5000);
const VISIT_TIME: Duration = millis(8000);
const BETWEEN_VISITS: Duration = millis(500);

/// Once one side is known to have ended without a quorum, how long another has to answer.
const LAST_CALL: Duration = millis(5000);

/// Why the search is over.
pub(super) enum NoReturn {
    Over(Ending),
    Failed(JoinError),
}

impl From<JoinError> for NoReturn {
    fn from(error: JoinError) -> Self {
        Self::Failed(error)
    }
}

enum Stage {
    Resting { until: Moment },
    Calling { widen_at: Option<Moment>, visit_at: Option<Moment> },
    Asked { member: StrangerId, key: PublicKey, until: Moment },
}

pub(super) struct Returner {
    claim: Comeback,
    players: Vec<Contact>,
    /// Those whom the present or the next call is for.
    aim: Vec<Contact>,
    /// Those who have not refused us in this round.
    unasked: Vec<PublicKey>,
    stage: Stage,
    gives_up_at: Moment,
    /// Once anybody has answered, it is worth waiting until then.
    latest: Moment,
    /// What we report if nobody else turns up.
    last_word: Option<NoReturn>,
}

impl Returner {
    pub fn new(
        now: Moment,
        claim: Comeback,
        players: Vec<Contact>,
        first_answer_in: Duration,
        patience: Duration,
    ) -> Self {
        let (stage, latest) = (Stage::Resting { until: now }, now + patience);
        Self {
            claim,
            aim: players.clone(),
            unasked: players.iter().map(|player| player.key).collect(),
            players,
            stage,
            gives_up_at: latest.min(now + first_answer_in),
            latest,
            last_word: None,
        }
    }

    pub fn players(&self) -> &[Contact] {
        &self.players
    }

    pub fn hang_up(&self, post: &mut Post) {
        post.mesh.stop_calling_host();
        // Were our application to arrive after the next one, it would put us out again.
        if let Stage::Asked { member, .. } = self.stage {
            post.mesh.cut_off(post.now, member);
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        let next = match self.stage {
            Stage::Resting { until } | Stage::Asked { until, .. } => Some(until),
            Stage::Calling { widen_at, visit_at } => earliest([widen_at, visit_at]),
        };
        earliest([next, Some(self.gives_up_at)])
    }

    pub fn poll(&mut self, profile: &Profile, post: &mut Post) -> Result<(), NoReturn> {
        let now = post.now;
        let is_due = |at: Option<Moment>| at.is_some_and(|at| now >= at);
        match self.stage {
            _ if now >= self.gives_up_at || self.players.is_empty() => {
                return Err(self.last_word.take().unwrap_or(JoinError::Deserted.into()));
            }
            Stage::Resting { until } if now >= until => {
                post.mesh.call_any(now, &self.aim);
                self.visit(profile, post);
                let widen_at = (self.aim != self.players).then_some(now + NARROW_CALL);
                self.stage = Stage::Calling { widen_at, visit_at: None };
            }
            Stage::Calling { widen_at, .. } if is_due(widen_at) => self.rest(Vec::new(), post),
            Stage::Calling { widen_at, visit_at } if is_due(visit_at) => {
                self.visit(profile, post);
                self.stage = Stage::Calling { widen_at, visit_at: None };
            }
            Stage::Asked { key, until, .. } if now >= until => self.pass_over(key, post),
            _ => {}
        }
        Ok(())
    }

    fn visit(&self, profile: &Profile, post: &mut Post) {
        let keys = self.aim.iter().map(|player| player.key).collect();
        post.mesh.call_host_in_room(post.now, profile.name.clone(), keys, post.now + VISIT_TIME);
    }

    /// Goes on without the player with this key. Each gets its turn in a round, or two quick refusals could
    /// keep us from ever hearing a slower answer.
    fn pass_over(&mut self, key: PublicKey, post: &mut Post) {
        self.unasked.retain(|&other| other != key);
        let rest = self.players.iter().filter(|player| self.unasked.contains(&player.key));
        self.rest(rest.cloned().collect(), post);
        if self.unasked.len() == self.players.len() && self.claim.rank.is_some() {
            self.stage = Stage::Resting { until: post.now + REST_BETWEEN_ROUNDS };
        }
    }

    /// Ends this attempt. The next is for `aim`, or begins a new round if that is empty.
    fn rest(&mut self, aim: Vec<Contact>, post: &mut Post) {
        self.hang_up(post);
        if aim.is_empty() {
            self.unasked = self.players.iter().map(|player| player.key).collect();
        }
        self.aim = if aim.is_empty() { self.players.clone() } else { aim };
        self.stage = Stage::Resting { until: post.now + REST };
    }

    pub fn is_meant(&self, event: &MeshEvent) -> bool {
        match event {
            MeshEvent::HostAnswered(_) | MeshEvent::RoomFailed(_) | MeshEvent::OtherVersion(_) => {
                true
            }
            MeshEvent::Message(from, _) | MeshEvent::Lost(from, _) => {
                matches!(self.stage, Stage::Asked { member, .. } if *from == Remote::Stranger(member))
            }
            MeshEvent::Network(_) => false,
        }
    }

    /// Takes an event that [`is_meant`](Self::is_meant) for us, and returns the host's yes.
    pub fn on_event(
        &mut self,
        event: MeshEvent,
        profile: &Profile,
        post: &mut Post,
    ) -> Result<Option<(StrangerId, Welcome)>, NoReturn> {
        match (event, &mut self.stage) {
            (MeshEvent::HostAnswered(member), Stage::Calling { .. }) => {
                let key = apply(member, profile, Some(self.claim), post)?;
                self.stage = Stage::Asked { member, key, until: post.now + ANSWER_TIME };
                self.gives_up_at = self.latest;
            }
            (MeshEvent::HostAnswered(member), _) => post.close(Remote::Stranger(member)),
            (MeshEvent::RoomFailed(_), Stage::Calling { visit_at, .. }) => {
                *visit_at = Some(post.now + BETWEEN_VISITS)
            }
            // A stranger may have the address by now, but a game that was just started has likelier been updated.
            (MeshEvent::OtherVersion(host), _) if self.gives_up_at < self.latest => {
                return Err(JoinError::protocol_version(host).into());
            }
            (MeshEvent::Message(_, message), &mut Stage::Asked { member, key, .. }) => {
                match read_answer(&message) {
                    Some(Ok(welcome))
                        if welcome
                            .underway
                            .as_ref()
                            .is_some_and(|(kickoff, _)| kickoff.id == self.claim.to) =>
                    {
                        return Ok(Some((member, welcome)));
                    }
                    Some(Err(Refusal::Later)) => self.rest(self.only(key, None), post),
                    Some(Err(Refusal::Elsewhere(Some(host))))
                        if self.unasked.contains(&host.key) =>
                    {
                        self.rest(self.only(host.key, Some(host)), post)
                    }
                    Some(Err(Refusal::Elsewhere(_)) | Ok(_)) | None => self.pass_over(key, post),
                    Some(Err(Refusal::MatchOver(ending))) => self.on_over(key, ending, post)?,
                    Some(Err(refusal)) => return Err(refusal.explain(&profile.edition).into()),
                }
            }
            (MeshEvent::Lost(..), &mut Stage::Asked { key, .. }) => self.pass_over(key, post),
            _ => {}
        }
        Ok(None)
    }

    /// The match is over for the player with this key. Only an end with a quorum is sure to be everybody's.
    fn on_over(
        &mut self,
        key: PublicKey,
        ending: Option<Ending>,
        post: &mut Post,
    ) -> Result<(), NoReturn> {
        let (is_waiting, own_rank) =
            (self.claim.rank.is_none_or(|rank| rank.fork.is_none()), self.claim.rank);
        let last_word = match ending {
            Some(ending) if ending.rank.fork.is_none() => return Err(NoReturn::Over(ending)),
            Some(ending) if is_waiting && Some(ending.rank) > own_rank => {
                Some(NoReturn::Over(ending))
            }
            None if own_rank.is_none() && self.last_word.is_none() => {
                Some(JoinError::MatchOver.into())
            }
            _ => None,
        };
        if last_word.is_some() {
            self.latest = self.latest.min(post.now + LAST_CALL);
            (self.last_word, self.gives_up_at) = (last_word, self.latest);
        }
        if self.last_word.is_some() || !is_waiting {
            self.players.retain(|player| player.key != key);
        }
        self.pass_over(key, post);
        Ok(())
    }

    /// The player with this key, at newer addresses if another has told us some.
    fn only(&self, key: PublicKey, newer: Option<Contact>) -> Vec<Contact> {
        self.players
            .iter()
            .filter(|player| player.key == key)
            .map(|player| newer.clone().unwrap_or(player.clone()))
            .collect()
    }
}
