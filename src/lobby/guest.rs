//! A guest's side of the lobby.

use std::collections::VecDeque;
use std::time::Duration;

use super::message::{Message, Notice, Request, Veto};
use super::roster::{Lobby, LobbyChange};
use super::{LobbyEvent, MatchSetup, Outcome};
use crate::codec::{self, wire::Malformed};
use crate::ids::{PeerId, PeerSet, Round};
use crate::limits::MAX_PEERS;
use crate::lockstep::Delay;
use crate::mesh::Remote;
use crate::post::{Post, Topic};
use crate::text::Text;

const LONGEST_COUNTDOWN: Duration = Duration::from_secs(10);

pub(crate) struct Guest {
    own_id: PeerId,
    lobby: Lobby,
    introductions: u32,
    /// How many introductions we have told the host are links.
    reported: u32,
    introduced: PeerSet,
    outcomes: VecDeque<Outcome>,
}

impl Guest {
    pub(super) fn new(own_id: PeerId, lobby: Lobby) -> Self {
        let outcomes = VecDeque::from([Outcome::Event(LobbyEvent::Changed)]);
        Self { own_id, lobby, introductions: 0, reported: 0, introduced: PeerSet::EMPTY, outcomes }
    }

    pub(super) fn belongs(guest: PeerId, lobby: &Lobby) -> bool {
        lobby.is_sound() && lobby.peers().contains(guest) && guest != lobby.host()
    }

    pub fn own_id(&self) -> PeerId {
        self.own_id
    }

    pub fn lobby(&self) -> &Lobby {
        &self.lobby
    }

    pub fn poll_outcome(&mut self) -> Option<Outcome> {
        self.outcomes.pop_front()
    }

    pub fn set_ready(&mut self, ready: bool, post: &mut Post) {
        self.ask(Request::Ready(self.lobby.terms(), ready), post);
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

    /// The host starts no match before we have told it this, so a match begins on the routes that it
    /// will keep, with turns to suit them.
    pub fn poll(&mut self, post: &mut Post) {
        if self.reported != self.introductions && (self.introduced - post.mesh.settled()).is_empty()
        {
            self.reported = self.introductions;
            self.ask(Request::Linked(self.reported), post);
        }
    }

    pub fn on_message(
        &mut self,
        from: Remote,
        body: &[u8],
        post: &mut Post,
    ) -> Result<(), Malformed> {
        match codec::decode(body) {
            Ok(Message::FromHost(notice)) if from == Remote::Member(self.lobby.host()) => {
                self.on_notice(notice, post)
            }
            _ => Err(Malformed),
        }
    }

    fn on_notice(&mut self, notice: Notice, post: &mut Post) -> Result<(), Malformed> {
        let host = self.lobby.host();
        let is_other_guest =
            |peer: PeerId| usize::from(peer.0) < MAX_PEERS && peer != host && peer != self.own_id;
        let outcome = match notice {
            Notice::Introduce { peer, contact, call } if is_other_guest(peer) => {
                post.mesh.introduce(post.now, peer, contact, call.then_some(host));
                self.introductions = self.introductions.wrapping_add(1);
                self.introduced.insert(peer);
                return Ok(());
            }
            Notice::Departed(peer, reason) if peer == self.own_id => Outcome::Removed(reason),
            Notice::Departed(peer, reason) if is_other_guest(peer) => {
                post.close(Remote::Member(peer));
                self.introduced.remove(peer);
                self.lobby.remove(peer);
                Outcome::Event(LobbyEvent::Departed { peer, reason })
            }
            Notice::Introduce { .. } | Notice::Departed(..) => return Err(Malformed),
            Notice::State(lobby) => {
                self.accept(lobby)?;
                Outcome::Event(LobbyEvent::Changed)
            }
            Notice::Vetoed(Veto::Impossible(error)) => {
                Outcome::Event(LobbyEvent::Vetoed { reason: error.to_string() })
            }
            Notice::Vetoed(Veto::Declined(reason)) => {
                Outcome::Event(LobbyEvent::Vetoed { reason: reason.into() })
            }
            Notice::Load { round, seed, rules, lobby } => {
                self.accept(lobby.clone())?;
                Outcome::Load(MatchSetup { round, rules, seed, lobby, own_id: self.own_id })
            }
            Notice::Go { need, countdown } => {
                let link = post.mesh.link(Remote::Member(host));
                let under_way = link.map_or(Duration::ZERO, |link| link.timing().round_trip() / 2);
                let left = countdown.min(LONGEST_COUNTDOWN).saturating_sub(under_way);
                Outcome::Go { first_tick_at: post.now + left, need }
            }
            Notice::Cancel => Outcome::Cancel,
        };
        self.outcomes.push_back(outcome);
        Ok(())
    }

    fn accept(&mut self, lobby: Lobby) -> Result<(), Malformed> {
        if !Self::belongs(self.own_id, &lobby) || lobby.host() != self.lobby.host() {
            return Err(Malformed);
        }
        self.lobby = lobby;
        Ok(())
    }
}
