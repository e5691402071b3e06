//! This peer's part in the lobby, which changes as it is let in and as hosts come and go.

use std::time::Duration;

use rand_chacha::ChaCha20Rng;

use super::guest::Guest;
use super::host::{Host, HostPolicy};
use super::joiner::{Destination, Joiner};
use super::{JoinError, Lobby, LobbyChange, LobbyError, LobbyEvent, Outcome, Profile};
use crate::codec::wire::Malformed;
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet, Round};
use crate::link::PublicKey;
use crate::lockstep::Delay;
use crate::mesh::{MeshEvent, Remote};
use crate::post::Post;
use crate::time::{Moment, earliest};

/// All that the game has chosen for the lobby. A guest keeps it, as it may become the host.
#[derive(Clone)]
pub(crate) struct Terms {
    pub profile: Profile,
    pub policy: HostPolicy,
    pub host_key: Option<PublicKey>,
    pub connect_timeout: Duration,
    pub silence_timeout: Duration,
}

enum Part {
    Joiner(Box<Joiner>),
    Guest(Box<Guest>),
    Host(Box<Host>),
}

pub(crate) struct Role {
    part: Part,
    terms: Terms,
    rng: ChaCha20Rng,
    /// While a match runs, its views say who is out, and the lobby only follows them.
    in_match: bool,
    outcomes: Vec<Outcome>,
}

impl Role {
    pub fn host(terms: Terms, mut rng: ChaCha20Rng, post: &mut Post) -> Self {
        let host = Host::new(&terms, &mut rng);
        post.mesh.set_own_id(host.lobby().host());
        Self { part: Part::Host(Box::new(host)), terms, rng, in_match: false, outcomes: Vec::new() }
    }

    pub fn join(terms: Terms, rng: ChaCha20Rng, destination: Destination, post: &mut Post) -> Self {
        let joiner = Joiner::new(&terms, destination, post);
        Self {
            part: Part::Joiner(Box::new(joiner)),
            terms,
            rng,
            in_match: false,
            outcomes: Vec::new(),
        }
    }

    pub fn lobby(&self) -> Option<&Lobby> {
        match &self.part {
            Part::Joiner(_) => None,
            Part::Guest(guest) => Some(guest.lobby()),
            Part::Host(host) => Some(host.lobby()),
        }
    }

    pub fn own_id(&self) -> Option<PeerId> {
        match &self.part {
            Part::Guest(guest) => Some(guest.own_id()),
            _ => self.lobby().map(Lobby::host),
        }
    }

    pub fn name(&self) -> &crate::text::Text {
        &self.terms.profile.name
    }

    pub fn as_host(&mut self) -> Result<&mut Host, LobbyError> {
        if let Part::Host(host) = &mut self.part { Ok(host) } else { Err(LobbyError::NotHost) }
    }

    pub fn set_ready(&mut self, ready: bool, post: &mut Post) {
        match &mut self.part {
            Part::Joiner(joiner) => joiner.set_ready(ready),
            Part::Guest(guest) => guest.set_ready(ready, post),
            Part::Host(host) => host.set_ready(ready),
        }
    }

    pub fn change(&mut self, change: LobbyChange, post: &mut Post) -> Result<(), LobbyError> {
        match &mut self.part {
            Part::Joiner(_) => return Err(LobbyError::NotInLobby),
            Part::Guest(guest) => guest.change(change, post),
            Part::Host(host) => host.change(host.lobby().host(), change)?,
        }
        Ok(())
    }

    pub fn on_loaded(&mut self, round: Round, need: Delay, post: &mut Post) {
        match &mut self.part {
            Part::Joiner(_) => {}
            Part::Guest(guest) => guest.on_loaded(round, need, post),
            Part::Host(host) => host.on_loaded(host.lobby().host(), need),
        }
    }

    pub fn on_match_started(&mut self) {
        self.in_match = true;
    }

    pub fn on_match_over(&mut self) {
        self.in_match = false;
        if let Part::Host(host) = &mut self.part {
            host.reopen();
        }
    }

    /// Takes an event while we are joining, and gives it back otherwise.
    pub fn intercept(
        &mut self,
        event: MeshEvent,
        post: &mut Post,
    ) -> Result<Option<MeshEvent>, JoinError> {
        let Part::Joiner(joiner) = &mut self.part else { return Ok(Some(event)) };
        if let Some(guest) = joiner.on_event(event, post)? {
            self.part = Part::Guest(Box::new(guest));
        }
        Ok(None)
    }

    pub fn on_message(
        &mut self,
        from: Remote,
        body: &[u8],
        post: &mut Post,
    ) -> Result<(), Malformed> {
        match &mut self.part {
            Part::Joiner(_) => Ok(()),
            Part::Guest(guest) => guest.on_message(from, body, post),
            Part::Host(host) => host.on_message(from, body, post),
        }
    }

    /// Outside a match, our link to `peer` is of no more use.
    pub fn on_lost(&mut self, peer: PeerId, reason: DropReason, post: &mut Post) {
        match &mut self.part {
            Part::Joiner(_) => {}
            Part::Host(host) => drop(host.remove(peer, reason, post)),
            Part::Guest(guest) if peer != guest.lobby().host() => guest.on_unlinked(peer, post),
            Part::Guest(guest) => {
                let is_quiet = |&(_, since): &(PeerId, Moment)| {
                    post.now - since > self.terms.silence_timeout / 2
                };
                let quiet: PeerSet =
                    post.mesh.silences().filter(is_quiet).map(|(peer, _)| peer).collect();
                let others = ((post.mesh.linked() - quiet) & guest.lobby().peers()).without(peer);
                // With nobody else in reach, there is no lobby left to keep.
                let candidates =
                    if others.is_empty() { others } else { others | PeerSet::only(guest.own_id()) };
                match guest
                    .lobby()
                    .members()
                    .iter()
                    .map(|member| member.id())
                    .find(|&id| candidates.contains(id))
                {
                    Some(heir) => {
                        self.outcomes.push(Outcome::Cancel(peer, reason));
                        self.on_view(&[(peer, reason)], heir, post);
                    }
                    None => self.outcomes.push(Outcome::HostLost(reason)),
                }
            }
        }
    }

    /// These are out, and `host` is the host now.
    pub fn on_view(&mut self, dropped: &[(PeerId, DropReason)], host: PeerId, post: &mut Post) {
        match &mut self.part {
            Part::Joiner(_) => {}
            Part::Host(own) => {
                dropped.iter().for_each(|&(peer, reason)| _ = own.remove(peer, reason, post))
            }
            Part::Guest(guest) => {
                let changes = host != guest.lobby().host() && guest.lobby().member(host).is_some();
                if changes {
                    guest.follow(host, post.now + self.terms.silence_timeout * 2, post);
                }
                dropped.iter().for_each(|&(peer, reason)| guest.remove(peer, reason, post));
                self.outcomes.extend(std::iter::from_fn(|| guest.poll_outcome()));
                if changes {
                    self.outcomes.push(Outcome::Event(LobbyEvent::HostChanged { host }));
                }
                if changes && host == guest.own_id() {
                    let estate = guest.estate();
                    self.part = Part::Host(Box::new(Host::inherit(
                        estate,
                        &self.terms,
                        self.in_match,
                        &mut self.rng,
                        post.now,
                    )));
                }
            }
        }
    }

    /// The peer whose link is the first to fail us, outside a match: when, and how.
    fn next_loss(&self, mesh: &crate::mesh::Mesh) -> Option<(Moment, PeerId, DropReason)> {
        let watched = match &self.part {
            _ if self.in_match => return None,
            Part::Joiner(_) => return None,
            Part::Guest(guest) => PeerSet::only(guest.lobby().host()),
            Part::Host(host) => host.lobby().peers().without(host.lobby().host()),
        };
        let gone =
            (watched - mesh.linked()).iter().map(|peer| (Moment::LONG_AGO, peer, DropReason::Left));
        let silent = mesh.silences().filter(|&(peer, _)| watched.contains(peer));
        gone.chain(
            silent.map(|(peer, since)| {
                (since + self.terms.silence_timeout, peer, DropReason::Silent)
            }),
        )
        .min_by_key(|&(at, ..)| at)
    }

    pub fn deadline(&self, mesh: &crate::mesh::Mesh) -> Option<Moment> {
        let own = match &self.part {
            Part::Joiner(joiner) => joiner.deadline(),
            Part::Guest(guest) => guest.deadline().filter(|_| !self.in_match),
            Part::Host(host) => host.deadline(),
        };
        earliest([own, self.next_loss(mesh).map(|(at, ..)| at)])
    }

    pub fn poll(&mut self, post: &mut Post) -> Result<(), JoinError> {
        if let Some((_, peer, reason)) =
            self.next_loss(post.mesh).filter(|&(at, ..)| post.now >= at)
        {
            self.on_lost(peer, reason, post);
        }
        match &mut self.part {
            Part::Joiner(joiner) => joiner.poll(post)?,
            Part::Guest(_) if self.in_match => {}
            Part::Guest(guest) => guest.poll(post),
            Part::Host(host) => host.poll(post),
        }
        Ok(())
    }

    pub fn poll_outcome(&mut self) -> Option<Outcome> {
        match &mut self.part {
            _ if !self.outcomes.is_empty() => Some(self.outcomes.remove(0)),
            Part::Joiner(_) => None,
            Part::Guest(guest) => guest.poll_outcome(),
            Part::Host(host) => host.poll_outcome(),
        }
    }
}
