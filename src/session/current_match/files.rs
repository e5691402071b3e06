//! A match's replay and saves, which get only what nothing can make void any more.

use super::Match;
use crate::ids::TickNumber;
use crate::lockstep::SubmitError;
use crate::log::{ActiveRecording, RecordError, Recording, SaveDraft, StateToStore};
use crate::net::Net;
use crate::session::event::Event;
use crate::session::job::BackgroundJob;
use crate::session::output::Output;
use crate::verify::HeldState;

const ALL_TICKS: TickNumber = TickNumber(u32::MAX);

impl Match {
    pub fn record(&mut self, recording: Recording) -> Result<(), RecordError> {
        if self.recording.as_ref().is_some_and(|recording| !recording.is_closed()) {
            return Err(RecordError::AlreadyRecording);
        }
        self.recording = Some(ActiveRecording::new(recording, &self.setup));
        Ok(())
    }

    pub fn stop_recording(&mut self) -> Result<(), RecordError> {
        self.settle();
        let recording = self.recording.take().ok_or(RecordError::NotRecording)?;
        self.output.extend(recording.finish().map(Output::from));
        Ok(())
    }

    pub fn request_save(&mut self, net: &Net) -> Result<(), SubmitError> {
        let player = self.playing_mut().ok_or(SubmitError::NotPlaying)?;
        if !player.membership.is_isolated() {
            player.scheduler.request_save(net)?;
        }
        self.saves.on_asked();
        Ok(())
    }

    /// The session is about to end, and ours may be the only copy of the match.
    pub fn save_what_is_left(&mut self) {
        let last = self.playing().and_then(|player| player.monitor.last_agreed());
        self.output.extend(last.map(|last| self.save_of(last)));
    }

    pub(super) fn save_of(&self, held: &HeldState) -> Output {
        self.finish_save(SaveDraft {
            tick: held.tick(),
            played: held.played,
            state: StateToStore::of(&held.state),
        })
    }

    pub(super) fn poll_save(&mut self) -> Option<Output> {
        Some(match self.saves.poll_result()? {
            Ok(draft) => self.finish_save(draft),
            Err(error) => Event::SaveFailed(error).into(),
        })
    }

    fn finish_save(&self, draft: SaveDraft) -> Output {
        // A latecomer's seat is to be a player's when the save is resumed.
        let mut setup = self.setup.clone();
        if let Some(player) = &self.player {
            setup.start.lobby = setup.lobby().with_latecomers(player.view().latecomers());
        }
        Output::Job(BackgroundJob::Save(draft, setup, self.inspector))
    }

    /// Lets go of the ticks and saves that nothing can make void any more.
    pub(super) fn settle(&mut self) {
        let player = self.player.as_deref().filter(|_| self.follower.is_none());
        if let Some(recording) = &mut self.recording {
            let settled = player.map(|player| player.scheduler.settled_game_tick());
            recording.settle(settled.unwrap_or(ALL_TICKS), &self.log, self.inspector);
            if self.source_has_quorum() == Some(true) {
                self.confirmed_through =
                    settled.or(self.game_tick()).unwrap_or(self.confirmed_through);
            }
        }
        let Some(player) = player else { return };
        let (scheduler, monitor) = (&player.scheduler, &player.monitor);
        if monitor.is_in_doubt() {
            self.saves.discard();
        } else if player.membership.is_isolated() && !monitor.is_rerunning() {
            // Nobody is there to agree, and this may be all that is left of the match.
            if self.saves.is_asked() && !scheduler.is_running_tick() {
                self.saves.on_due(scheduler.played());
            }
            self.saves.release(|_| Some(monitor.verifier().opponents().is_empty()));
        } else {
            self.saves.release(|at| {
                monitor.is_confirmed(at.checked).filter(|_| at.clock <= scheduler.settled_through())
            });
        }
    }

    /// Ends the recording and the saves, and returns what is left to do for them. With `is_finished`, all
    /// that has run here counts.
    pub fn close_files(&mut self, is_finished: bool) -> Vec<Output> {
        self.settle();
        if is_finished {
            self.recording
                .iter_mut()
                .for_each(|it| it.settle(ALL_TICKS, &self.log, self.inspector));
            self.player.iter().for_each(|player| {
                self.saves.release(|at| player.monitor.is_confirmed(at.checked))
            });
        }
        self.saves.close();
        _ = self.stop_recording();
        let mut left: Vec<_> = std::iter::from_fn(|| self.poll_save()).collect();
        left.extend(
            self.output.drain(..).filter(|it| matches!(it, Output::Job(_) | Output::Recorded(_))),
        );
        left
    }
}
