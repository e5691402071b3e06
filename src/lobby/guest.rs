//! A guest's side of the lobby.

use std::collections::VecDeque;
use std::time::Duration;

use super::message::{Links, Message, Notice, Request, Veto};
use super::roster::{Lobby, LobbyChange};
use super::{LobbyEvent, MatchSetup, Outcome, Rules};
use crate::codec::wire::Malformed;
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet, Round};
use crate::limits::MAX_PEERS;
use crate::lockstep::Delay;
use crate::mesh::Remote;
use crate::post::{Post, Topic};
use crate::text::Text;
use crate::time::Moment;

/// What a guest takes along when it becomes the host.
pub(super) struct Estate {
    pub lobby: Lobby,
    pub rules: Rules,
    pub round: Round,
    /// Those who noticed before we did that we are the host now.
    pub followers: PeerSet,
}

pub(super) struct Guest {
    own_id: PeerId,
    lobby: Lobby,
    rules: Rules,
    round: Round,
    introductions: u32,
    /// Introduced, and with no settled link yet.
    linking: PeerSet,
    reported: Option<Links>,
    followers: PeerSet,
    /// We have turned to a new host, and give it until then to answer.
    follows_until: Option<Moment>,
    outcomes: VecDeque<Outcome>,
}

impl Guest {
    pub fn new(own_id: PeerId, lobby: Lobby, rules: Rules, round: Round) -> Self {
        Self {
            own_id,
            lobby,
            rules,
            round,
            introductions: 0,
            linking: PeerSet::EMPTY,
            reported: None,
            followers: PeerSet::EMPTY,
            follows_until: None,
            outcomes: VecDeque::from([Outcome::Event(LobbyEvent::Changed)]),
        }
    }

    pub fn belongs(guest: PeerId, lobby: &Lobby) -> bool {
        lobby.is_sound() && lobby.peers().contains(guest) && guest != lobby.host()
    }

    pub fn own_id(&self) -> PeerId {
        self.own_id
    }

    pub fn lobby(&self) -> &Lobby {
        &self.lobby
    }

    /// Who takes the host's place outside a match: the first player that has not been quiet for
    /// `too_long`. With nobody else in reach, there is no lobby left to keep.
    pub fn heir(&self, too_long: Duration, post: &Post) -> Option<PeerId> {
        let quiet = post
            .mesh
            .silences()
            .filter(|&(_, since)| post.now - since > too_long)
            .map(|(peer, _)| peer)
            .collect();
        let others = ((post.mesh.linked() - quiet) & self.lobby.peers()).without(self.lobby.host());
        let candidates = others | PeerSet::only(self.own_id);
        self.lobby
            .voters()
            .map(|member| member.peer)
            .find(|&id| candidates.contains(id) && !others.is_empty())
    }

    pub fn estate(&self) -> Estate {
        Estate {
            lobby: self.lobby.clone(),
            rules: self.rules,
            round: self.round,
            followers: self.followers,
        }
    }

    pub fn poll_outcome(&mut self) -> Option<Outcome> {
        self.outcomes.pop_front()
    }

    pub fn set_ready(&mut self, ready: bool, post: &mut Post) {
        self.ask(Request::Ready(self.lobby.revision(), ready), post);
    }

    pub fn change(&mut self, mut change: LobbyChange, post: &mut Post) {
        if let LobbyChange::Name(name) = &mut change {
            *name = Text::from(name.as_str()).into();
        }
        self.ask(Request::Change(change), post);
    }

    pub fn on_loaded(&mut self, round: Round, need: Delay, post: &mut Post) {
        self.ask(Request::Loaded(round, need), post);
    }

    fn ask(&self, request: Request, post: &mut Post) {
        post.send(Remote::Member(self.lobby.host()), Topic::Lobby, &Message::FromGuest(request));
    }

    /// Takes `host` for the host from now on, and tells it so.
    pub fn follow(&mut self, host: PeerId, until: Moment, post: &mut Post) {
        self.lobby.set_host(host);
        // A call that was going through the old host may never be answered.
        for peer in (std::mem::take(&mut self.linking) - post.mesh.linked()).iter() {
            post.close(Remote::Member(peer));
        }
        (self.introductions, self.reported, self.follows_until) = (0, None, Some(until));
        self.ask(Request::Follow, post);
    }

    pub fn remove(&mut self, peer: PeerId, reason: DropReason, post: &mut Post) {
        self.on_unlinked(peer, post);
        self.followers.remove(peer);
        if self.lobby.member(peer).is_some() && peer != self.lobby.host() {
            self.lobby.remove(peer, reason);
            self.outcomes.push_back(Outcome::Event(LobbyEvent::Departed { peer, reason }));
        }
    }

    /// Whether it is out is for the host to say. If it is not, the host introduces us again.
    pub fn on_unlinked(&mut self, peer: PeerId, post: &mut Post) {
        post.close(Remote::Member(peer));
        self.linking.remove(peer);
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.follows_until
    }

    pub fn poll(&mut self, post: &mut Post) {
        if self.follows_until.take_if(|until| post.now >= *until).is_some() {
            self.outcomes.push_back(Outcome::HostLost(DropReason::Silent));
        }
        // The host starts no match before it has this, so a match begins on the routes that it
        // will keep, with turns to suit them.
        self.linking = self.linking - post.mesh.settled();
        let missing = self.lobby.players().without(self.own_id) - post.mesh.linked();
        let links = Links { introductions: self.introductions, missing };
        if self.linking.is_empty()
            && self.follows_until.is_none()
            && self.reported.replace(links) != Some(links)
        {
            self.ask(Request::Links(links), post);
        }
    }

    pub fn on_message(
        &mut self,
        from: Remote,
        message: Message,
        post: &mut Post,
    ) -> Result<(), Malformed> {
        match (from, message) {
            (Remote::Member(host), Message::FromHost(notice)) if host == self.lobby.host() => {
                self.on_notice(notice, post)?
            }
            (Remote::Member(peer), Message::FromGuest(Request::Follow)) => {
                self.followers.insert(peer)
            }
            // The sender and we differ on who the host is, which does not last.
            (Remote::Member(_), Message::FromHost(_) | Message::FromGuest(_)) => {}
            _ => return Err(Malformed),
        }
        Ok(())
    }

    fn on_notice(&mut self, notice: Notice, post: &mut Post) -> Result<(), Malformed> {
        let host = self.lobby.host();
        let is_other_guest =
            |peer: PeerId| usize::from(peer.0) < MAX_PEERS && peer != host && peer != self.own_id;
        let outcome = match notice {
            Notice::Introduce { peer, contact, call, is_spectator } if is_other_guest(peer) => {
                post.mesh.introduce(post.now, peer, contact, call.then_some(host));
                if !is_spectator {
                    self.introductions = self.introductions.wrapping_add(1);
                    self.linking.insert(peer);
                }
                return Ok(());
            }
            Notice::Departed(peer, reason) if peer == self.own_id => Outcome::Removed(reason),
            Notice::Departed(peer, reason) if is_other_guest(peer) => {
                self.remove(peer, reason, post);
                return Ok(());
            }
            Notice::Introduce { .. } | Notice::Departed(..) => return Err(Malformed),
            Notice::State(lobby) => {
                self.accept(lobby, post)?;
                Outcome::Event(LobbyEvent::Changed)
            }
            Notice::Vetoed(Veto::Impossible(error)) => {
                Outcome::Event(LobbyEvent::Vetoed { reason: error.to_string() })
            }
            Notice::Vetoed(Veto::Declined(reason)) => {
                Outcome::Event(LobbyEvent::Vetoed { reason: reason.into() })
            }
            Notice::Load(kickoff) => {
                self.accept(kickoff.lobby.clone(), post)?;
                self.round = kickoff.round;
                Outcome::Load(MatchSetup {
                    kickoff: kickoff.into(),
                    rules: self.rules,
                    own_id: self.own_id,
                })
            }
            Notice::Go { need, countdown } => {
                let link = post.mesh.link(Remote::Member(host));
                let under_way = link.map_or(Duration::ZERO, |link| link.timing().round_trip() / 2);
                Outcome::Go { countdown: countdown.saturating_sub(under_way), need }
            }
            Notice::Cancel => Outcome::Cancel(host, DropReason::LoadTimeout),
        };
        self.outcomes.push_back(outcome);
        Ok(())
    }

    fn accept(&mut self, lobby: Lobby, post: &mut Post) -> Result<(), Malformed> {
        if !Self::belongs(self.own_id, &lobby) || lobby.host() != self.lobby.host() {
            return Err(Malformed);
        }
        // The old host may have introduced somebody of whom the new one never heard.
        if self.follows_until.take().is_some() {
            (post.mesh.linked() - lobby.peers() - self.linking)
                .iter()
                .for_each(|peer| post.close(Remote::Member(peer)));
        }
        self.lobby = lobby;
        Ok(())
    }
}
