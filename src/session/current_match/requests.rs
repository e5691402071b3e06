//! What a match asks of the game, and where the answers go.

use std::sync::Arc;

use super::{Loading, Match};
use crate::codec::inspect::Inspector;
use crate::codec::{self};
use crate::game::Checksum;
use crate::ids::SeatSet;
use crate::lockstep::Delay;
use crate::log::{ActiveRecording, GameSnapshot, LogItem, StateToStore};
use crate::net::Net;
use crate::session::event::Event;
use crate::session::player::PlayerMatch;
use crate::session::request::{GameRequest, StepResult, TickBuffers};
use crate::time::Moment;

impl Match {
    pub(super) fn is_loaded(&self) -> bool {
        matches!(self.loading, Loading::Done)
    }

    /// Whether this player needs the save that its match resumes, and has not been given it.
    pub fn awaits_save(&self) -> bool {
        self.follower.is_none()
            && matches!(self.loading, Loading::Building | Loading::AwaitingSave)
            && self.setup.lobby().saved_match().is_some()
    }

    pub fn on_save_file(&mut self, file: Arc<Vec<u8>>) {
        if matches!(self.loading, Loading::AwaitingSave) {
            self.loading = Loading::Resumable(file);
        }
    }

    /// The game has built a state. Returns whether that is the match's first, unless it had built one before.
    pub fn on_built(&mut self, inspector: Option<Inspector>) -> Option<bool> {
        if !matches!(self.loading, Loading::Building) {
            return None;
        }
        (self.loading, self.inspector) = (Loading::AwaitingSave, inspector);
        Some(!self.awaits_save())
    }

    /// Takes the first state. A player gets the delay that it expects to need.
    pub fn on_loaded(
        &mut self,
        checksum: Checksum,
        buffers: &mut TickBuffers,
        net: &Net,
    ) -> Option<Delay> {
        if matches!(std::mem::replace(&mut self.loading, Loading::Done), Loading::Done) {
            return None;
        }
        self.output.extend(self.has_started.then(|| Event::Started.into()));
        let player = self.playing_mut()?;
        player.is_loaded = true;
        player.monitor.on_loaded(net.now, checksum, &mut buffers.state);
        Some(player.scheduler.guess_need(net))
    }

    pub fn has_request(&self) -> bool {
        self.is_snapshot_for_server()
            || self.is_snapshot_for_file()
            || match (&self.loading, &self.follower, &self.player) {
                (Loading::Resumable(_), ..) => true,
                (Loading::Done, Some(follower), _) => follower.has_request(),
                (Loading::Done, None, Some(player)) => {
                    player.scheduler.has_tick()
                        || player.monitor.has_task()
                        || player.scheduler.must_rewind()
                }
                _ => false,
            }
    }

    fn is_snapshot_for_server(&self) -> bool {
        self.server.wants_snapshot() && self.playing().is_some_and(PlayerMatch::is_fit_to_follow)
    }

    fn is_snapshot_for_file(&self) -> bool {
        self.saves.wants_snapshot()
            || self.recording.as_ref().is_some_and(ActiveRecording::wants_snapshot)
                && self.game_tick().is_some()
                && !self.playing().is_some_and(|player| player.monitor.is_rewinding())
    }

    /// Takes back the ticks that a cut has made void, if there are any.
    fn rewind(&mut self, now: Moment) {
        if let Some(at) = self.playing_mut().and_then(|player| player.rewind(now)) {
            self.log.truncate(at);
            self.saves.discard();
            self.server.on_rewound(&self.log);
            self.recording.iter_mut().for_each(|recording| recording.take_back(at.tick));
        }
    }

    pub fn begin_request(&mut self, now: Moment, buffers: &mut TickBuffers) -> Option<GameRequest> {
        buffers.requests.clear();
        self.rewind(now);
        let is_for_file = self.is_snapshot_for_file();
        if is_for_file || self.is_snapshot_for_server() {
            return Some(GameRequest::Snapshot { is_for_file });
        }
        match (&self.loading, &mut self.follower, &mut self.player) {
            (Loading::Resumable(file), ..) => Some(GameRequest::Resume(Arc::clone(file))),
            (Loading::Done, Some(follower), _) => {
                if let Some(state) = follower.begin_restore() {
                    return Some(GameRequest::Restore(Arc::new(state)));
                }
                let (mode, tick) =
                    (follower.begin_tick(&self.log, &mut buffers.tick)?, buffers.tick.number);
                let is_recorded =
                    self.recording.is_some() && tick.0.is_multiple_of(self.setup.rules.check_every);
                let checksum = is_recorded || self.log.checksum_on(tick).is_some();
                Some(GameRequest::Step { mode, checksum, keeps_state: false })
            }
            (Loading::Done, None, Some(player)) => player.begin_request(now, &self.log, buffers),
            _ => None,
        }
    }

    /// There is no `step` in a pause.
    pub fn end_tick(&mut self, buffers: &mut TickBuffers, step: Option<StepResult>, net: &mut Net) {
        let (now, (checksum, is_last)) =
            (net.now, step.map_or((None, false), |it| (it.checksum, it.is_last)));
        let counts = match (&mut self.follower, &mut self.player) {
            (Some(follower), _) => follower.end_tick(checksum, is_last, &self.log, net),
            (None, Some(player)) if player.scheduler.is_running_tick() => {
                let (handover, at) = (player.end_tick(now, buffers, step), player.position());
                self.log.on_tick(now, at, step.map(|_| &buffers.tick), checksum, is_last);
                if let Some(handover) = handover {
                    self.log.append_at(
                        now,
                        at,
                        LogItem::Handover(handover.to.peer, codec::encode_message(&handover)),
                    );
                }
                player
                    .scheduler
                    .take_save()
                    .into_iter()
                    .for_each(|played| self.saves.on_due(played));
                let (time, unsent) = self.server.needs(now, &self.log);
                let unrecorded =
                    self.recording.as_ref().and_then(ActiveRecording::inputs_needed_from);
                self.log.forget(
                    time,
                    unsent
                        .into_iter()
                        .chain(unrecorded)
                        .fold(player.monitor.inputs_needed_from(), Ord::min),
                );
                true
            }
            (None, Some(player)) if player.monitor.is_rerunning() => {
                player.end_tick(now, buffers, step);
                // The spectators have been told of no end, or of a wrong one.
                if is_last {
                    self.log.append_at(now, player.position(), LogItem::Mark(checksum));
                }
                true
            }
            _ => false,
        };
        if counts && step.is_some() {
            self.played = buffers.tick.played_after(self.played);
            if let Some(checksum) = checksum.filter(|_| is_last) {
                self.outcome =
                    Some((buffers.tick.number, checksum, std::mem::take(&mut buffers.outcome)));
            }
        }
        if let Some(recording) = self.recording.as_mut().filter(|_| counts && step.is_some()) {
            recording.on_tick(buffers.tick.number, checksum);
            // A follower's ticks are settled, and its next snapshot would replace their log.
            if self.follower.is_some() {
                self.settle();
            }
        }
    }

    /// The seats that are played, as far as the game has been told.
    fn played(&self) -> SeatSet {
        self.playing().map_or(self.played, |player| player.scheduler.played())
    }

    /// One snapshot serves all who want one.
    pub fn on_snapshot(&mut self, snapshot: Option<&GameSnapshot>, net: &mut Net) {
        let (is_for_server, tick) = (self.is_snapshot_for_server(), self.game_tick());
        let played = self.played();
        match (self.recording.as_mut().filter(|it| it.wants_snapshot()).zip(tick), snapshot) {
            (Some((recording, tick)), Some(taken)) => {
                recording.on_snapshot(tick, taken.checksum, taken.state.clone(), played)
            }
            (Some((recording, _)), None) => recording.fail("the game could not write a snapshot"),
            (None, _) => {}
        }
        let (None, Some(player)) = (&self.follower, &mut self.player) else { return };
        player.monitor.on_snapshot(snapshot.map(GameSnapshot::parts));
        self.saves.on_snapshot(player.position(), player.monitor.checksum(), snapshot);
        if is_for_server {
            self.server.on_snapshot(
                player.position(),
                played,
                snapshot.map(GameSnapshot::parts),
                &self.log,
                net,
            );
        }
    }

    pub fn on_restored(&mut self, now: Moment, state: &Arc<Vec<u8>>, checksum: Checksum) {
        let restored = match (&mut self.follower, &mut self.player) {
            (Some(follower), _) => {
                self.played = follower.played_in_snapshot().unwrap_or(self.played);
                follower.end_restore(checksum)
            }
            (None, Some(player)) if player.monitor.awaits_rewound_state() => {
                let tick = player.monitor.on_rewound(checksum);
                return self.output.extend(tick.map(|tick| Event::Restored { tick }.into()));
            }
            (None, Some(player)) => {
                player.monitor.on_restored(now, state, checksum).map(|(tick, since)| {
                    self.saves.discard();
                    self.log.void_checksums(since);
                    self.server.on_repaired();
                    self.output.push_back(Event::Restored { tick }.into());
                    (tick, Some(since))
                })
            }
            (None, None) => None,
        };
        let played = self.played();
        if let Some(((tick, wrong_since), recording)) = restored.zip(self.recording.as_mut()) {
            recording.on_restore(tick, checksum, StateToStore::of(state), played, wrong_since);
        }
    }
}
