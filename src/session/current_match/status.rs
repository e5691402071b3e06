//! What a match shows of itself, whichever way its ticks come.

use super::Match;
use crate::ids::{PeerSet, TickNumber};
use crate::lockstep::{Awaited, WaitReason};
use crate::net::{Links, Net};
use crate::planted::{self, Bug};
use crate::session::event::{Event, Finished, Phase, Stats};
use crate::session::prediction::PredictionWindow;
use crate::sync::rejoin::FeedProgress;
use crate::time::Moment;
use crate::verify::{FinalResult, MatchResult};

impl Match {
    pub fn phase(&self) -> Phase {
        match self.playing() {
            Some(player) if player.membership.is_isolated() => Phase::Isolated,
            Some(player) => player.phase(),
            None if !self.is_loaded() || !self.has_started => Phase::Loading,
            None if self.is_player() => Phase::Rejoining,
            None => Phase::Spectating,
        }
    }

    /// Whether all that is left of the match can be watched with no network.
    pub fn is_self_sufficient(&self) -> bool {
        self.follower.as_ref().is_some_and(|follower| follower.has_ended)
    }

    pub fn feed_progress(&self) -> Option<FeedProgress> {
        self.follower.as_ref().map(|follower| FeedProgress {
            snapshot_bytes: follower.client.received(),
            capacity: follower.capacity(&self.log).or(self.last_capacity),
            caught_up_to: follower.has_caught_up(&self.log).then_some(follower.last_run),
        })
    }

    /// The tick whose state the game holds, if that is a state of the match.
    pub(super) fn game_tick(&self) -> Option<TickNumber> {
        match &self.follower {
            _ if !self.is_loaded() => None,
            Some(follower) => follower.has_state().then_some(follower.last_run),
            None => Some(self.playing()?.monitor.verifier().ran()),
        }
    }

    /// What this peer is told of the result, unless its own game has not come to that end.
    pub fn finished(&self, result: &FinalResult) -> Option<Finished> {
        let (tick, checksum) = match &self.follower {
            Some(follower) => follower.position().filter(|_| self.is_loaded())?,
            None => {
                let player = self.playing().filter(|player| player.result.has_stopped())?;
                (player.monitor.verifier().ran(), player.monitor.checksum())
            }
        };
        let is_trusting = self.follower.is_some() && planted::is(Bug::SpectatorTrustsItsState);
        (result.is_reached_at(Some((tick, checksum))) || is_trusting).then(|| Finished {
            tick,
            checksum,
            agreed: result.end.result == MatchResult::Agreed,
            result: result.end.result,
            confirmed_by: result.end.confirmed_by.clone(),
            unrun: self
                .playing()
                .map_or(self.unrun_at_the_end.clone(), |player| player.scheduler.unrun()),
        })
    }

    /// Whether the side that our ticks come from has a quorum. A returning player cannot say, as its own
    /// return may be what gives that side its quorum back.
    pub(super) fn source_has_quorum(&self) -> Option<bool> {
        match &self.follower {
            Some(follower) => follower.is_spectator.then_some(follower.has_quorum),
            None => Some(self.playing()?.view().has_quorum()),
        }
    }

    pub(super) fn report_quorum(&mut self) {
        if let Some(has_quorum) = self.source_has_quorum().filter(|&now| now != self.has_quorum) {
            self.has_quorum = has_quorum;
            self.output.push_back(
                if has_quorum { Event::QuorumRestored } else { Event::PlayingOn }.into(),
            );
        }
    }

    pub(super) fn halted_since(&self) -> Option<Moment> {
        match (&self.follower, self.unlinked) {
            (Some(_), Some((since, _))) => Some(since),
            (Some(follower), None) => follower.client.source.and(follower.starved_since),
            (None, _) => self.playing()?.halted_since(),
        }
    }

    fn awaited(&self, net: &Net) -> Vec<Awaited> {
        let (whom, answering) = match (&self.follower, self.unlinked) {
            (None, _) => {
                return self.playing().map(|player| player.awaited(net)).unwrap_or_default();
            }
            (Some(_), Some((_, missing))) => (missing, PeerSet::EMPTY),
            (Some(follower), None) => (
                self.halted_since().and(follower.client.source).into_iter().collect(),
                net.answering(),
            ),
        };
        let reason =
            |peer| if answering.contains(peer) { WaitReason::Waiting } else { WaitReason::Silent };
        whom.iter().map(|peer| Awaited { peer, reason: reason(peer), dropped_in: None }).collect()
    }

    /// What the game is to be told, if it shows a wait.
    pub fn end_wait(&mut self) -> Option<Event> {
        self.waits.on_progress().then_some(Event::WaitOver)
    }

    pub(super) fn report_waits(&mut self, net: &Net) {
        let (awaited, event) = match self.waits.deadline(self.halted_since()) {
            None if self.waits.on_progress() => (Vec::new(), Some(Event::WaitOver)),
            Some(at) if net.now >= at => {
                let awaited = self.awaited(net);
                let event =
                    self.waits.on_halt(net.now, &awaited).then(|| Event::Waiting(awaited.clone()));
                (awaited, event)
            }
            _ => return,
        };
        self.output.extend(event.map(Into::into));
        let hang_timeout = self.limits.hang_timeout;
        if let Some(player) = self.playing_mut() {
            // After the last tick a repair is all that the match waits for, and it has a deadline of its own.
            let is_repairing = player.result.has_stopped() && player.monitor.has_open_desync();
            player.membership.observe_wait(
                if is_repairing { &[] } else { &awaited },
                hang_timeout,
                net,
            );
        }
    }

    pub fn prediction_window(&self) -> PredictionWindow {
        let player = self.playing().filter(|it| {
            self.is_loaded() && !it.result.has_stopped() && !it.monitor.is_rerunning()
        });
        PredictionWindow {
            tick: Some(self.game_tick().unwrap_or_default()),
            ticks_ahead: player.map_or(0, |player| player.scheduler.ticks_ahead()),
            next_command: player.map(|player| player.scheduler.unrun().end),
        }
    }

    pub fn interpolation(&self, now: Moment) -> f32 {
        match &self.follower {
            Some(follower) => follower.interpolation(now, &self.log),
            None => self.playing().map_or(1.0, |player| player.scheduler.interpolation(now)),
        }
    }

    pub fn stats(&self, net: &Net) -> Stats {
        let stats = Stats { awaited: self.awaited(net), ..Stats::default() };
        match (&self.follower, &self.player) {
            (Some(follower), _) => Stats {
                tick: follower.last_run,
                checksum: follower.checksum,
                pace: follower.pace,
                ..stats
            },
            (None, Some(player)) => Stats {
                tick: player.scheduler.last_game_tick(),
                turn: player.scheduler.turn(),
                turn_length: player.scheduler.delay() / 2,
                checksum: player.monitor.checksum(),
                pace: player.scheduler.pace(),
                furthest: player.scheduler.furthest(),
                trailing: player.scheduler.trailing(),
                ..stats
            },
            (None, None) => stats,
        }
    }
}
