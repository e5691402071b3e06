//! The way back into a match, whose host may be any of its players by now.
//!
//! All of them are called at once, at their old addresses and in the room. The first to answer
//! lets us in, or says whom to ask.

use std::time::Duration;

use super::Profile;
use super::admission::{Comeback, JoinError, Refusal};
use super::joiner::{apply, read_answer};
use super::message::Welcome;
use crate::link::PublicKey;
use crate::mesh::{Contact, MeshEvent, Remote, StrangerId};
use crate::post::Post;
use crate::time::{Moment, earliest, millis};

/// So that a refusal does not make us spin.
const REST: Duration = millis(150);
/// How long only some of the players are called, before all are again.
const NARROW_CALL: Duration = millis(4000);
const ANSWER_TIME: Duration = millis(5000);
const VISIT_TIME: Duration = millis(8000);
const BETWEEN_VISITS: Duration = millis(500);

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
    stage: Stage,
    gives_up_at: Moment,
    /// Once anybody has answered, it is worth waiting until then.
    latest: Moment,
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
            players,
            stage,
            gives_up_at: latest.min(now + first_answer_in),
            latest,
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

    pub fn poll(&mut self, profile: &Profile, post: &mut Post) -> Result<(), JoinError> {
        let now = post.now;
        let is_due = |at: Option<Moment>| at.is_some_and(|at| now >= at);
        match self.stage {
            _ if now >= self.gives_up_at || self.players.is_empty() => {
                return Err(JoinError::Deserted);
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
            Stage::Asked { key, until, .. } if now >= until => self.rest(self.all_but(key), post),
            _ => {}
        }
        Ok(())
    }

    fn visit(&self, profile: &Profile, post: &mut Post) {
        let keys = self.aim.iter().map(|player| player.key).collect();
        post.mesh.call_host_in_room(post.now, profile.name.clone(), keys, post.now + VISIT_TIME);
    }

    fn all_but(&self, key: PublicKey) -> Vec<Contact> {
        self.players.iter().filter(|player| player.key != key).cloned().collect()
    }

    /// Ends this attempt. The next is for `aim`, or for all if that is empty.
    fn rest(&mut self, aim: Vec<Contact>, post: &mut Post) {
        self.hang_up(post);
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
    ) -> Result<Option<(StrangerId, Welcome)>, JoinError> {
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
                return Err(JoinError::protocol_version(host));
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
                    Some(Err(Refusal::Elsewhere(Some(host)))) => {
                        self.rest(self.only(host.key, Some(host)), post)
                    }
                    Some(Err(Refusal::Elsewhere(None)) | Ok(_)) | None => {
                        self.rest(self.all_but(key), post)
                    }
                    Some(Err(refusal)) => return Err(refusal.explain(&profile.edition)),
                }
            }
            (MeshEvent::Lost(..), &mut Stage::Asked { key, .. }) => {
                self.rest(self.all_but(key), post)
            }
            _ => {}
        }
        Ok(None)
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
