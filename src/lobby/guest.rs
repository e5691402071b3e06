//! A guest's side of the lobby.

use std::collections::VecDeque;
use std::time::Duration;

use super::message::{LinkReport, Message, Notice, Request, Veto};
use super::roster::{Lobby, LobbyChange};
use super::{LobbyEvent, MatchSetup, Output, Refusal, Rules};
use crate::codec::wire::Malformed;
use crate::game::DropReason;
use crate::ids::{MatchNumber, PeerId, PeerSet};
use crate::limits::MAX_PEERS;
use crate::lockstep::Delay;
use crate::net::{Dial, Dialer, Remote, Topic};
use crate::text::Text;
use crate::time::Moment;

/// What a guest takes along when it becomes the host.
pub(super) struct InheritedLobby {
    pub lobby: Lobby,
    pub rules: Rules,
    pub match_number: MatchNumber,
    /// Those who noticed before we did that we are the host now.
    pub followers: PeerSet,
}

pub(super) struct Guest {
    own_id: PeerId,
    lobby: Lobby,
    rules: Rules,
    match_number: MatchNumber,
    introductions: u32,
    /// Introduced, and with no settled link yet.
    linking: PeerSet,
    reported: Option<LinkReport>,
    followers: PeerSet,
    /// We have turned to a new host, and give it until then to answer.
    follows_until: Option<Moment>,
    pub was_host: bool,
    output: VecDeque<Output>,
}

impl Guest {
    pub fn new(own_id: PeerId, lobby: Lobby, rules: Rules, match_number: MatchNumber) -> Self {
        Self {
            own_id,
            lobby,
            rules,
            match_number,
            introductions: 0,
            linking: PeerSet::EMPTY,
            reported: None,
            followers: PeerSet::EMPTY,
            follows_until: None,
            was_host: false,
            output: VecDeque::from([Output::Event(LobbyEvent::Changed)]),
        }
    }

    pub fn belongs(guest: PeerId, lobby: &Lobby) -> bool {
        lobby.is_sound() && lobby.peers().contains(guest) && guest != lobby.host()
    }

    pub fn rules(&self) -> Rules {
        self.rules
    }

    pub fn own_id(&self) -> PeerId {
        self.own_id
    }

    pub fn lobby(&self) -> &Lobby {
        &self.lobby
    }

    /// Who takes the host's place outside a match: the first player that has not been quiet for
    /// `too_long`. With nobody else in reach, there is no lobby left to keep.
    pub fn next_host(&self, too_long: Duration, net: &impl Dialer) -> Option<PeerId> {
        let quiet =
            net.linked_where(|link| link.silent_since.is_some_and(|at| net.now() - at > too_long));
        let others = ((net.linked() - quiet) & self.lobby.peers()).without(self.lobby.host());
        let candidates = others | PeerSet::only(self.own_id);
        self.lobby
            .voters()
            .map(|member| member.peer)
            .find(|&id| candidates.contains(id) && !others.is_empty())
    }

    /// For a guest that was the host. Whoever comes to its address, and could have joined it, is told where the
    /// host is now.
    pub fn redirect(
        &self,
        checked: impl FnOnce(Rules) -> Result<(), Refusal>,
        net: &impl Dialer,
    ) -> Refusal {
        let host = net.contact(self.lobby.host()).filter(|_| self.was_host);
        host.map_or(Refusal::NotHost, |host| {
            checked(self.rules).err().unwrap_or(Refusal::Moved(host))
        })
    }

    pub fn inherited(&self) -> InheritedLobby {
        InheritedLobby {
            lobby: self.lobby.clone(),
            rules: self.rules,
            match_number: self.match_number,
            followers: self.followers,
        }
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.output.pop_front()
    }

    pub fn set_ready(&mut self, ready: bool, net: &mut impl Dialer) {
        self.ask(Request::Ready(self.lobby.revision(), ready), net);
    }

    pub fn change(&mut self, mut change: LobbyChange, net: &mut impl Dialer) {
        if let LobbyChange::Name(name) = &mut change {
            *name = Text::from(name.as_str()).into();
        }
        self.ask(Request::Change(change), net);
    }

    pub fn on_loaded(&mut self, match_number: MatchNumber, need: Delay, net: &mut impl Dialer) {
        self.ask(Request::Loaded(match_number, need), net);
    }

    fn ask(&self, request: Request, net: &mut impl Dialer) {
        net.send(self.lobby.host(), Topic::Lobby, &Message::FromGuest(request));
    }

    /// Takes `host` for the host from now on, and tells it so.
    pub fn follow(&mut self, host: PeerId, until: Moment, net: &mut impl Dialer) {
        self.lobby.set_host(host);
        // A call that was going through the old host may never be answered.
        for peer in (std::mem::take(&mut self.linking) - net.linked()).iter() {
            net.close(peer.into());
        }
        (self.introductions, self.reported, self.follows_until) = (0, None, Some(until));
        self.ask(Request::Follow, net);
    }

    pub fn remove(&mut self, peer: PeerId, reason: DropReason, net: &mut impl Dialer) {
        self.on_unlinked(peer, net);
        self.followers.remove(peer);
        if self.lobby.member(peer).is_some() && peer != self.lobby.host() {
            self.lobby.remove(peer, reason);
            self.output.push_back(Output::Event(LobbyEvent::Departed { peer, reason }));
        }
    }

    /// Whether it is out is for the host to say. If it is not, the host introduces us again.
    pub fn on_unlinked(&mut self, peer: PeerId, net: &mut impl Dialer) {
        net.close(peer.into());
        self.linking.remove(peer);
    }

    pub fn awaits_new_host(&self) -> bool {
        self.follows_until.is_some()
    }

    pub fn deadline(&self) -> Option<Moment> {
        self.follows_until
    }

    pub fn poll(&mut self, net: &mut impl Dialer) {
        if self.follows_until.take_if(|until| net.now() >= *until).is_some() {
            self.output.push_back(Output::HostLost(DropReason::Silent));
        }
        // The host starts no match before it has this, so a match begins on the routes that it
        // will keep, with turns to suit them.
        self.linking = self.linking - net.linked_where(|link| link.is_settled);
        let missing = (self.lobby.players() & self.lobby.neighbours_of(self.own_id)) - net.linked();
        let links = LinkReport { introductions: self.introductions, missing };
        if self.linking.is_empty()
            && self.follows_until.is_none()
            && self.reported.replace(links) != Some(links)
        {
            self.ask(Request::LinkReport(links), net);
        }
    }

    pub fn on_message(
        &mut self,
        from: Remote,
        message: Message,
        net: &mut impl Dialer,
    ) -> Result<(), Malformed> {
        match (from, message) {
            (Remote::Member(host), Message::FromHost(notice)) if host == self.lobby.host() => {
                self.on_notice(notice, net)?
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

    fn on_notice(&mut self, notice: Notice, net: &mut impl Dialer) -> Result<(), Malformed> {
        let host = self.lobby.host();
        let is_other_guest =
            |peer: PeerId| usize::from(peer.0) < MAX_PEERS && peer != host && peer != self.own_id;
        let output = match notice {
            Notice::Introduce { peer, contact, call, is_spectator } if is_other_guest(peer) => {
                net.dial(Dial::Introduce { peer, contact, via: call.then_some(host) });
                if !is_spectator {
                    self.introductions = self.introductions.wrapping_add(1);
                    self.linking.insert(peer);
                }
                return Ok(());
            }
            Notice::Departed(peer, reason) if peer == self.own_id => Output::Removed(reason),
            Notice::Departed(peer, reason) if is_other_guest(peer) => {
                self.remove(peer, reason, net);
                return Ok(());
            }
            Notice::Introduce { .. } | Notice::Departed(..) => return Err(Malformed),
            Notice::State(lobby) => {
                self.accept(lobby, net)?;
                Output::Event(LobbyEvent::Changed)
            }
            Notice::Vetoed(Veto::Impossible(error)) => {
                Output::Event(LobbyEvent::Vetoed { reason: error.to_string() })
            }
            Notice::Vetoed(Veto::Declined(reason)) => {
                Output::Event(LobbyEvent::Vetoed { reason: reason.into() })
            }
            Notice::Load(start) => {
                self.accept(start.lobby.clone(), net)?;
                self.match_number = start.match_number;
                Output::Load(MatchSetup::new(start, self.rules, self.own_id))
            }
            Notice::Go { need, countdown } => {
                let under_way = net.round_trip(host).unwrap_or_default() / 2;
                Output::Go { countdown: countdown.saturating_sub(under_way), need }
            }
            Notice::Cancel => Output::Cancel(host, DropReason::LoadTimeout),
        };
        self.output.push_back(output);
        Ok(())
    }

    fn accept(&mut self, lobby: Lobby, net: &mut impl Dialer) -> Result<(), Malformed> {
        if !Self::belongs(self.own_id, &lobby)
            || lobby.host() != self.lobby.host()
            || !lobby.are_identities_proven(Some(&self.lobby))
        {
            return Err(Malformed);
        }
        // The old host may have introduced somebody of whom the new one never heard.
        if self.follows_until.take().is_some() {
            (net.linked() - lobby.peers() - self.linking)
                .iter()
                .for_each(|peer| net.close(peer.into()));
        }
        self.lobby = lobby;
        Ok(())
    }
}
