//! From a lobby that is ready, through loading, to the first tick.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::RngExt;

use super::{Host, Phase, notify};
use crate::game::{DropReason, Speed};
use crate::ids::PeerId;
use crate::lobby::message::Notice;
use crate::lobby::roster::{LobbyError, Member, Occupant};
use crate::lobby::{MatchId, MatchSetup, MatchStart, Output, Rules};
use crate::lockstep::Delay;
use crate::net::{Dialer, Lane};

/// A spectator that has not heard of a match could not look for it after losing the host. It need not have loaded.
const SPECTATOR_NOTICE_TIME: Duration = Duration::from_secs(3);
/// A lobby may have filled our own line, which would start the match on long turns. Then spectators get so many round
/// trips to the nearest player, in which the line drains.
const SPECTATOR_NOTICE_ROUND_TRIPS: u32 = 8;

impl Host {
    /// Starts with whoever is here, as soon as they have all linked up.
    pub fn start(&mut self) -> Result<(), LobbyError> {
        let host = self.lobby.host();
        if let Some(guest) = self
            .lobby
            .members()
            .iter()
            .find(|member| member.holds_up_start() && member.id() != host)
        {
            return Err(LobbyError::NotReady(guest.id()));
        }
        self.set_ready(true);
        self.phase = Phase::Open { starting: true };
        Ok(())
    }

    pub fn on_loaded(&mut self, peer: PeerId, need: Delay) {
        if let Phase::Loading { needs, .. } = &mut self.phase {
            needs.insert(peer, need);
        }
    }

    pub(super) fn start_if_ready(&mut self, starting: bool, net: &mut impl Dialer) {
        if self.lobby.members().iter().any(Member::holds_up_start) {
            self.phase = Phase::Open { starting: false };
            return;
        }
        let full = self.lobby.seat_with(Occupant::Open).is_none();
        let linked = self
            .lobby
            .players()
            .iter()
            .all(|peer| self.guests.get(&peer).is_none_or(|guest| guest.is_linked));
        if !linked || !(starting || full && self.policy.auto_start) {
            return;
        }
        self.match_number.0 = self.match_number.0.wrapping_add(1);
        self.lobby.forget_departures();
        // So that a rematch needs everybody's yes again.
        self.lobby.withdraw_ready();
        self.guests.values_mut().for_each(|guest| guest.out_of_date = false);
        let until = net.now() + self.policy.loading_time;
        let nearest = self.lobby.players().iter().filter_map(|peer| net.round_trip(peer)).min();
        let drain_time = nearest.unwrap_or_default() * SPECTATOR_NOTICE_ROUND_TRIPS;
        let spectators_until = Some(net.now() + SPECTATOR_NOTICE_TIME.max(drain_time));
        self.phase = Phase::Loading { until, spectators_until, needs: BTreeMap::new() };
        let start = MatchStart {
            id: MatchId(self.rng.random()),
            match_number: self.match_number,
            seed: self.lobby.saved_match().map_or_else(|| self.rng.random(), |saved| saved.seed),
            build: self.profile.build.clone(),
            lobby: self.lobby.clone(),
        };
        notify(self.guest_set(), Notice::Load(start.clone()), net);
        self.output.push_back(Output::Load(MatchSetup::new(
            start,
            self.policy.rules,
            self.lobby.host(),
        )));
    }

    pub(super) fn go_if_loaded(&mut self, net: &mut impl Dialer) {
        let Phase::Loading { until, ref mut spectators_until, ref needs } = self.phase else {
            return;
        };
        let spectators = self.lobby.peers() - self.lobby.players();
        let have_heard = spectators
            .iter()
            .all(|peer| net.backlog(peer, Lane::Prompt).is_none_or(|bytes| bytes == 0));
        spectators_until.take_if(|until| have_heard || net.now() >= *until);
        let unfinished = self.lobby.players() - needs.keys().copied().collect();
        if (!unfinished.is_empty() || spectators_until.is_some()) && net.now() < until {
            return;
        }
        let (Rules { tolerance, rate, .. }, players) = (self.policy.rules, needs.len() as u32);
        let shared = tolerance.shared_need(
            needs.values().copied(),
            tolerance.spare(players, players),
            rate.at(Speed::NORMAL),
        );
        let need = self
            .lobby
            .referee()
            .and_then(|peer| needs.get(&peer))
            .map_or(shared, |&own| own.max(shared));
        if unfinished.contains(self.lobby.host()) {
            notify(self.guest_set(), Notice::Cancel, net);
            self.output.push_back(Output::Cancel(self.lobby.host(), DropReason::LoadTimeout));
            return self.reopen();
        }
        for late in unfinished.iter() {
            self.remove(late, DropReason::LoadTimeout, net)
                .expect("it is a member, and not the host");
        }
        let round_trip = |peer| net.round_trip(peer);
        let countdown =
            self.lobby.players().iter().filter_map(round_trip).max().unwrap_or_default();
        notify(self.guest_set(), Notice::Go { need, countdown }, net);
        self.phase = Phase::Playing;
        self.output.push_back(Output::Go { countdown, need });
    }
}
