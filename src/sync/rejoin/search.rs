//! The first step of a rejoin: finding the match's host, who may be any of its players by now.
//!
//! All of them are called at once, at their old addresses and in the room. The first to answer
//! lets us in, says whom to ask, or tells how the match has ended.

use std::time::Duration;

use super::{Claim, Message, Redirect};
use crate::codec;
use crate::limits::MAX_PEERS;
use crate::lobby::{Application, JoinError, Profile, Refusal, Welcome, read_answer};
use crate::net::{Contact, Dial, Dialer, MeshEvent, PublicKey, Remote, StrangerId, Topic};
use crate::time::{Moment, earliest, millis};
use crate::verify::FinalResult;

/// So that a refusal does not make us spin.
const PAUSE: Duration = millis(150);
/// After all have refused a peer that is still in a view, and so may be refused for minutes. Each
/// call costs both ends a handshake.
const PAUSE_BETWEEN_ROUNDS: Duration = millis(1500);
/// How long only some of the players are called, before all are again.
const NARROW_CALL: Duration = millis(4000);
const ANSWER_TIME: Duration = millis(5000);
const VISIT_TIME: Duration = millis(8000);
const BETWEEN_VISITS: Duration = millis(500);

/// Once one side is known to have ended without a quorum, how long another has to answer.
const LAST_CALL: Duration = millis(5000);

/// Why the search is over.
pub(super) enum SearchEnd {
    Over(FinalResult),
    Failed(JoinError),
}

impl From<JoinError> for SearchEnd {
    fn from(error: JoinError) -> Self {
        Self::Failed(error)
    }
}

enum Stage {
    Pausing { until: Moment },
    Calling { widen_at: Option<Moment>, visit_at: Option<Moment> },
    Asked { member: StrangerId, key: PublicKey, until: Moment },
}

pub(super) struct HostSearch {
    claim: Claim,
    players: Vec<Contact>,
    /// Those among them who are called only so that they learn of us. Their answers count for nothing.
    spectators: Vec<PublicKey>,
    /// Those whom the present or the next call is for.
    callees: Vec<Contact>,
    /// Those who have not refused us in this round.
    unasked: Vec<PublicKey>,
    stage: Stage,
    gives_up_at: Moment,
    /// Once anybody has answered, it is worth waiting until then.
    latest: Moment,
    /// What we report if nobody else turns up.
    fallback: Option<SearchEnd>,
}

impl HostSearch {
    pub fn new(
        now: Moment,
        claim: Claim,
        players: Vec<Contact>,
        first_answer_in: Duration,
        patience: Duration,
    ) -> Self {
        let (stage, latest) = (Stage::Pausing { until: now }, now + patience);
        Self {
            claim,
            callees: players.clone(),
            unasked: players.iter().map(|player| player.key).collect(),
            players,
            spectators: Vec::new(),
            stage,
            gives_up_at: latest.min(now + first_answer_in),
            latest,
            fallback: None,
        }
    }

    pub fn with_spectators(mut self, spectators: Vec<Contact>) -> Self {
        for spectator in spectators {
            self.spectators.push(spectator.key);
            self.callees.push(spectator.clone());
            self.add(spectator);
        }
        self
    }

    /// Calls this one too, from the next round on.
    pub fn add(&mut self, contact: Contact) {
        if self.players.len() < MAX_PEERS && self.players.iter().all(|it| it.key != contact.key) {
            self.unasked.push(contact.key);
            self.players.push(contact);
        }
    }

    /// A player of this match has called us.
    pub fn on_caller(&mut self, claim: Claim, caller: Contact) {
        if claim.to == self.claim.to && claim.rank.is_some() {
            self.add(caller);
            let is_narrow = self.callees != self.players;
            if let Stage::Calling { widen_at, .. } = &mut self.stage {
                *widen_at = widen_at.or(is_narrow.then_some(Moment::LONG_AGO));
            }
        }
    }

    pub fn players(&self) -> &[Contact] {
        &self.players
    }

    pub fn stop(&self, net: &mut impl Dialer) {
        net.dial(Dial::StopCalling);
        // Were our application to arrive after the next one, it would put us out again.
        if let Stage::Asked { member, .. } = self.stage {
            net.dial(Dial::CutOff(member));
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        let next = match self.stage {
            Stage::Pausing { until } | Stage::Asked { until, .. } => Some(until),
            Stage::Calling { widen_at, visit_at } => earliest([widen_at, visit_at]),
        };
        earliest([next, Some(self.gives_up_at)])
    }

    pub fn poll(&mut self, profile: &Profile, net: &mut impl Dialer) -> Result<(), SearchEnd> {
        let now = net.now();
        let is_due = |at: Option<Moment>| at.is_some_and(|at| now >= at);
        match self.stage {
            _ if now >= self.gives_up_at || self.players.is_empty() => {
                return Err(self.fallback.take().unwrap_or(JoinError::Deserted.into()));
            }
            Stage::Pausing { until } if now >= until => {
                net.dial(Dial::CallAny(self.callees.clone()));
                self.visit(profile, net);
                let widen_at = (self.callees != self.players).then_some(now + NARROW_CALL);
                self.stage = Stage::Calling { widen_at, visit_at: None };
            }
            Stage::Calling { widen_at, .. } if is_due(widen_at) => self.retry(Vec::new(), net),
            Stage::Calling { widen_at, visit_at } if is_due(visit_at) => {
                self.visit(profile, net);
                self.stage = Stage::Calling { widen_at, visit_at: None };
            }
            Stage::Asked { key, until, .. } if now >= until => self.skip(key, net),
            _ => {}
        }
        Ok(())
    }

    fn visit(&self, profile: &Profile, net: &mut impl Dialer) {
        let keys = self.callees.iter().map(|player| player.key).collect();
        let gives_up_at = net.now() + VISIT_TIME;
        net.dial(Dial::CallInRoom { name: profile.name.clone(), keys, gives_up_at });
    }

    /// Goes on without the player with this key. Each gets its turn in a round, or two quick
    /// refusals could keep us from ever hearing a slower answer.
    fn skip(&mut self, key: PublicKey, net: &mut impl Dialer) {
        self.unasked.retain(|&other| other != key);
        let rest = self.players.iter().filter(|player| self.unasked.contains(&player.key));
        self.retry(rest.cloned().collect(), net);
        if self.unasked.len() == self.players.len() && self.claim.rank.is_some() {
            self.stage = Stage::Pausing { until: net.now() + PAUSE_BETWEEN_ROUNDS };
        }
    }

    /// Ends this attempt. The next is for `callees`, or begins a new round if that is empty.
    fn retry(&mut self, callees: Vec<Contact>, net: &mut impl Dialer) {
        self.stop(net);
        if callees.is_empty() {
            self.unasked = self.players.iter().map(|player| player.key).collect();
        }
        self.callees = if callees.is_empty() { self.players.clone() } else { callees };
        self.stage = Stage::Pausing { until: net.now() + PAUSE };
    }

    pub fn wants(&self, event: &MeshEvent) -> bool {
        match event {
            MeshEvent::HostAnswered(_) | MeshEvent::RoomFailed(_) | MeshEvent::OtherVersion(_) => {
                true
            }
            MeshEvent::Message(from, _) | MeshEvent::Lost(from, _) => {
                matches!(self.stage, Stage::Asked { member, .. } if *from == Remote::Stranger(member))
            }
            MeshEvent::HostLookedUp(_) | MeshEvent::Network(_) => false,
        }
    }

    /// Takes an event that [`wants`](Self::wants) for us, and returns the host's yes.
    pub fn on_event(
        &mut self,
        event: MeshEvent,
        profile: &Profile,
        net: &mut impl Dialer,
    ) -> Result<Option<(StrangerId, Welcome)>, SearchEnd> {
        match (event, &mut self.stage) {
            (MeshEvent::HostAnswered(member), Stage::Calling { .. }) => {
                let (key, _) = net.stranger(member).ok_or(JoinError::Interrupted)?;
                let application = Application::new(profile, net);
                let request = Message::Request(self.claim, Box::new(application));
                net.send(member, Topic::Rejoin, &request);
                self.stage = Stage::Asked { member, key, until: net.now() + ANSWER_TIME };
                self.gives_up_at = self.latest;
            }
            (MeshEvent::HostAnswered(member), _) => net.close(member.into()),
            (MeshEvent::RoomFailed(_), Stage::Calling { visit_at, .. }) => {
                *visit_at = Some(net.now() + BETWEEN_VISITS)
            }
            // A stranger may have the address by now, but a game that was just started has likelier
            // been updated.
            (MeshEvent::OtherVersion(host), _) if self.gives_up_at < self.latest => {
                return Err(JoinError::protocol_version(host).into());
            }
            (MeshEvent::Message(..), &mut Stage::Asked { key, .. })
                if self.spectators.contains(&key) =>
            {
                self.skip(key, net)
            }
            (MeshEvent::Message(_, message), &mut Stage::Asked { member, key, .. }) => {
                if let Ok((Topic::Rejoin, body)) = Topic::read(&message)
                    && let Ok(Message::Redirect(redirect)) = codec::decode(body)
                {
                    return self.on_redirect(key, redirect, net).map(|()| None);
                }
                let is_our_match = |welcome: &Welcome| {
                    welcome.underway.as_ref().is_some_and(|(start, _)| start.id == self.claim.to)
                };
                match read_answer(&message) {
                    Some(Ok(yes)) if is_our_match(&yes) => return Ok(Some((member, yes))),
                    Some(Err(Refusal::NotHost | Refusal::Moved(_)) | Ok(_)) | None => {
                        self.skip(key, net)
                    }
                    Some(Err(refusal)) => return Err(refusal.explain(&profile.build).into()),
                }
            }
            (MeshEvent::Lost(..), &mut Stage::Asked { key, .. }) => self.skip(key, net),
            _ => {}
        }
        Ok(None)
    }

    fn on_redirect(
        &mut self,
        key: PublicKey,
        redirect: Redirect,
        net: &mut impl Dialer,
    ) -> Result<(), SearchEnd> {
        match redirect {
            Redirect::Later => self.retry(self.only(key, None), net),
            Redirect::Elsewhere(Some(host)) if self.unasked.contains(&host.key) => {
                self.retry(self.only(host.key, Some(host)), net)
            }
            Redirect::Elsewhere(_) => self.skip(key, net),
            Redirect::MatchOver(result) => self.on_over(key, result, net)?,
            Redirect::Barred(reason) => return Err(JoinError::Barred { reason }.into()),
        }
        Ok(())
    }

    /// The match is over for the player with this key. Only an end with a quorum is sure to be
    /// everybody's.
    fn on_over(
        &mut self,
        key: PublicKey,
        result: Option<FinalResult>,
        net: &mut impl Dialer,
    ) -> Result<(), SearchEnd> {
        let own_rank = self.claim.rank;
        let is_waiting = own_rank.is_none_or(|rank| rank.fork.is_none());
        let fallback = match result {
            Some(result) if result.rank.fork.is_none() => return Err(SearchEnd::Over(result)),
            Some(result) if is_waiting && Some(result.rank) > own_rank => {
                Some(SearchEnd::Over(result))
            }
            None if own_rank.is_none() && self.fallback.is_none() => {
                Some(JoinError::MatchOver.into())
            }
            _ => None,
        };
        if fallback.is_some() {
            self.latest = self.latest.min(net.now() + LAST_CALL);
            (self.fallback, self.gives_up_at) = (fallback, self.latest);
        }
        if self.fallback.is_some() || !is_waiting {
            self.players.retain(|player| player.key != key);
        }
        self.skip(key, net);
        Ok(())
    }

    /// The player with this key, at newer addresses if another has told us some.
    fn only(&self, key: PublicKey, newer: Option<Contact>) -> Vec<Contact> {
        let wanted = self.players.iter().filter(|player| player.key == key);
        wanted.map(|player| newer.clone().unwrap_or(player.clone())).collect()
    }
}
