//! Plays one session through one match, and keeps the log.

use std::time::Duration;

use super::Meter;
use super::history::content_of;
use super::log::Log;
use super::report::{EventKind, PeerEvent, Status};
use super::watched::{Watched, tick_after};
use super::workload::{CommandOf, Workload};
use crate::game::{Checksum, DropReason, PaceRequest};
use crate::ids::{PeerId, SeatId, TickNumber};
use crate::lobby::{JoinError, LobbyEvent, MatchSetup};
use crate::log::{Recording, Save};
use crate::session::{Budget, Event, Phase, Session, SessionError};
use crate::sync::Ticket;
use crate::verify::Authority;

/// Players stop this long before the end, besides the delay, so that their last commands run.
const QUIET_END: Duration = Duration::from_millis(500);

const RESUME_RETRY: Duration = Duration::from_secs(1);

struct Match<G> {
    game: G,
    setup: MatchSetup,
    last_tick: TickNumber,
}

/// A bot at one session, real or simulated. It gets ready, loads, plays its [`Workload`] for the
/// length of the match, and records a [`Log`].
pub struct Pilot<W: Workload> {
    session: Session<CommandOf<W>>,
    workload: W,
    length: Option<Duration>,
    frame: Duration,
    current: Option<Match<W::Game>>,
    log: Log,
    done: bool,
    plays_at: Option<Duration>,
    tick_cost: Duration,
    busy_until: Duration,
    commands: Vec<CommandOf<W>>,
    ticket: Option<Ticket>,
    recording: Option<Recording>,
    /// From then on, it ends any pause.
    resumes_at: Option<Duration>,
    slowed_by: Option<PeerId>,
    host: PeerId,
    /// The game ejects each of these seats after so much game time.
    ejections: Vec<(Duration, SeatId)>,
}

impl<W: Workload> Pilot<W> {
    /// `length` is the game time after which the match finishes. With `None`, the match's settings
    /// must be that [`Duration`]. `meter` counts what the session sends.
    pub fn new(
        session: Session<CommandOf<W>>,
        workload: W,
        length: Option<Duration>,
        meter: Meter,
    ) -> Self {
        Self {
            session,
            workload,
            length,
            frame: Duration::ZERO,
            current: None,
            log: Log::new(meter),
            done: false,
            plays_at: None,
            tick_cost: Duration::ZERO,
            busy_until: Duration::ZERO,
            commands: Vec::new(),
            ticket: None,
            recording: None,
            resumes_at: None,
            slowed_by: None,
            host: PeerId::default(),
            ejections: Vec::new(),
        }
    }

    /// Records the match, once it loads.
    pub fn record(&mut self, recording: Recording) {
        self.recording = Some(recording);
    }

    /// The session.
    pub fn session(&self) -> &Session<CommandOf<W>> {
        &self.session
    }

    /// The game and its setup, once it has been loaded.
    pub fn game(&self) -> Option<(&W::Game, &MatchSetup)> {
        self.current.as_ref().map(|current| (&current.game, &current.setup))
    }

    /// Whether the match has finished or failed.
    pub fn is_done(&self) -> bool {
        self.done
    }

    /// Gives up the session and the log.
    pub fn into_parts(mut self) -> (Session<CommandOf<W>>, Log) {
        self.log.checksum = self.current.and_then(|current| Checksum::of(&current.game).ok());
        (self.session, self.log)
    }

    /// Runs one frame at `now`, by any steady clock, and shows each event to `observe`. Returns
    /// when to call again, if the session does not need attention sooner.
    pub fn poll(&mut self, now: Duration, mut observe: impl FnMut(&Event)) -> Option<Duration> {
        if now < self.busy_until {
            self.log.wait_is_explained = true;
            return Some(self.busy_until);
        }
        let ran = self.advance(now);
        // An answer to an event can make a tick fall due at once.
        let mut again_at = None;
        for event in self.session.events() {
            again_at = Some(now);
            observe(&event);
            if !self.done || matches!(event, Event::RecordingFailed(_)) {
                self.on_event(now, event);
            }
        }
        if ran > 0 || self.plays_at.is_some_and(|at| now >= at) {
            self.play(now);
        }
        if self.resumes_at.is_some_and(|at| now >= at) {
            self.resumes_at = Some(now + RESUME_RETRY);
            // It fails only if this peer is not playing, and then another asks.
            _ = self
                .session
                .stats()
                .pace
                .paused_by
                .map(|_| self.session.request(PaceRequest::Resume));
        }
        self.busy_until = now + self.tick_cost * ran;
        [
            again_at,
            self.plays_at,
            self.resumes_at.filter(|_| !self.done),
            (self.busy_until > now).then_some(self.busy_until),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn advance(&mut self, now: Duration) -> u32 {
        let Some(Match { game, last_tick, setup }) = &mut self.current else { return 0 };
        let budget = if self.tick_cost.is_zero() { Budget::default() } else { Budget::ticks(1) };
        let mut watched = Watched {
            game,
            workload: &mut self.workload,
            log: &mut self.log,
            now,
            last_tick: *last_tick,
            phase: self.session.phase(),
            host: self.host,
            setup,
            ejections: &self.ejections,
        };
        // A failure comes as an event too.
        let ran =
            self.session.advance_within(&mut watched, budget).map_or(0, |progress| progress.ticks);
        // Each second, and not at the very end, when the first to finish may have left.
        if (0..ran).any(|back| {
            self.log.tick().0.saturating_sub(back) % setup.tick_rate() == 1 % setup.tick_rate()
        }) {
            let route =
                |link: &crate::LinkStats| Some((setup.lobby().seat_of(link.peer)?, link.route));
            self.log.routes.extend(self.session.stats().links.iter().filter_map(route));
        }
        ran
    }

    fn on_event(&mut self, now: Duration, event: Event) {
        match event {
            Event::Lobby(LobbyEvent::Changed) => {
                self.note_host();
                self.note_latecomers();
                self.get_ready();
            }
            Event::Loading(setup) => self.load(setup),
            Event::Desync(desync) => {
                let slots = self.log.seat.into_iter().chain(self.seat_of(desync.peer)).collect();
                self.log.on_desync(now, desync.tick, slots);
            }
            Event::Diagnosed(diagnosis) => {
                let is_undecided = diagnosis.authority == Authority::Undecided;
                let suspects = diagnosis
                    .minority
                    .iter()
                    .chain(diagnosis.majority.iter().filter(|_| is_undecided));
                let slots = suspects.filter_map(|&peer| self.seat_of(peer)).collect();
                self.log.on_diagnosis(now, diagnosis, slots);
            }
            Event::Repaired(repair) => self.log.record(
                now,
                repair.tick,
                EventKind::Resynced { slot: self.seat_of(repair.peer) },
            ),
            Event::Restored { tick } => {
                self.log.segment.on_restored(tick);
                if self.log.spectates && self.log.events.last().is_some_and(PeerEvent::is_desync) {
                    self.log.record(now, tick, EventKind::Resynced { slot: self.log.seat });
                }
            }
            Event::Saved(save) => {
                self.log.record(now, save.tick(), EventKind::Saved);
                if self.session.phase() == Phase::Isolated {
                    self.log.steps_of_saves.insert(self.log.saves.len(), self.log.segment.clone());
                }
                self.log.saves.push((self.log.earlier.len(), save));
                self.log.awaits_save = false;
            }
            Event::SaveFailed(error) => {
                let kind = EventKind::SaveFailed { error: error.to_string() };
                self.log.record(now, self.log.tick(), kind);
                self.log.awaits_save = false;
            }
            Event::PlayingOn | Event::QuorumRestored => {
                self.log.is_playing_on = matches!(event, Event::PlayingOn);
                let kind = if self.log.is_playing_on {
                    (self.log.has_played_on_since_rejoin, self.log.played_on_at) =
                        (true, Some(now));
                    EventKind::PlayingOn
                } else {
                    EventKind::QuorumRestored
                };
                self.log.record(now, self.log.tick(), kind);
            }
            Event::FinishedElsewhere(end) => {
                self.log.record(now, end.tick, EventKind::FinishedElsewhere { result: end.result });
                self.log.finished_elsewhere = Some(end);
            }
            Event::RecordingFailed(error) => self.log.record(
                now,
                self.log.tick(),
                EventKind::RecordingFailed { error: error.to_string() },
            ),
            Event::Finished(finished) => {
                self.log.on_finish(&finished.unrun);
                let players = self.session.lobby().map_or(0, |lobby| lobby.players().len());
                self.log.had_newcomer_at_the_end = players as usize > finished.confirmed_by.len();
                self.log.finished = Some(finished);
                self.done = true;
            }
            Event::Aborted { peer, reason } => {
                let who = self
                    .seat_of(peer)
                    .map_or(format!("peer {peer}"), |seat| format!("slot {seat}"));
                self.fail(Status::Playing, format!("the match was called off: {who} {reason}"));
            }
            Event::Lobby(LobbyEvent::HostChanged { host }) => {
                self.note_host();
                self.log.record(
                    now,
                    self.log.tick(),
                    EventKind::HostChanged { slot: self.seat_of(host) },
                );
            }
            Event::Trailing { peer, reason, tick } => {
                self.log.trailing.push((peer, tick));
                self.log.record(
                    now,
                    tick,
                    EventKind::Trailing { slot: self.seat_of(peer), reason },
                );
            }
            Event::InStep { peer } => self.log.record(
                now,
                self.log.tick(),
                EventKind::InStep { slot: self.seat_of(peer) },
            ),
            Event::TakenBack(ticks) => {
                self.log.record(now, *ticks.start(), EventKind::TakenBack);
                self.log.taken_back.push(ticks);
            }
            Event::Waiting(awaited) => self.log.is_told_to_wait = !awaited.is_empty(),
            Event::WaitOver => {
                self.log.wait_is_explained |= std::mem::take(&mut self.log.is_told_to_wait)
            }
            Event::Isolated | Event::Rejoining => {
                self.log.wait_is_explained = true;
                self.log.was_isolated |= matches!(event, Event::Isolated);
                self.log.was_put_out |= matches!(event, Event::Rejoining);
                if self.log.events.last().is_none_or(|last| last.kind != EventKind::Isolated) {
                    self.log.record(now, self.log.tick(), EventKind::Isolated);
                }
            }
            Event::Rejoined { first_unrun, .. } => {
                // What the workload would have ordered meanwhile is let go.
                self.play(now);
                self.log.on_rejoined(first_unrun);
            }
            Event::Ticket(ticket) => self.ticket = Some(ticket),
            Event::Lobby(LobbyEvent::Departed { peer, reason }) => {
                let setup = self.log.setup.as_ref();
                if setup.is_some_and(|setup| setup.lobby().players().contains(peer))
                    || self.log.latecomers.contains_key(&peer)
                {
                    self.log.departed.insert(peer);
                    self.log.has_seen_a_live_peer_go |=
                        !matches!(reason, DropReason::Silent | DropReason::Restarted);
                }
                self.log.was_alone |= self.current.is_some()
                    && self.session.lobby().is_some_and(|lobby| lobby.players().len() == 1);
            }
            Event::Pace(pace) => {
                self.log.on_pace(pace);
                if let Some(peer) = pace.slowed_by.filter(|_| pace.slowed_by != self.slowed_by) {
                    self.log.record(
                        now,
                        self.log.tick(),
                        EventKind::Slow {
                            slot: self.seat_of(peer),
                            speed: pace.speed.as_percent(),
                        },
                    );
                }
                self.slowed_by = pace.slowed_by;
            }
            Event::Missed => {
                self.fail(Status::Left, "the match was over before this peer had caught up".into())
            }
            Event::Ended(error @ (SessionError::Isolated | SessionError::Join(_)))
                if self.current.is_some() =>
            {
                self.fail(Status::Isolated, error.to_string())
            }
            Event::Ended(error) => {
                self.log.was_dropped_as_desynced =
                    matches!(error, SessionError::Removed(DropReason::Desynced));
                self.fail(Status::Left, error.to_string())
            }
            _ => {}
        }
    }

    fn seat_of(&self, peer: PeerId) -> Option<SeatId> {
        self.current.as_ref()?.setup.lobby().seat_of(peer).or(self
            .log
            .latecomers
            .get(&peer)
            .copied())
    }

    fn note_latecomers(&mut self) {
        let (Some(lobby), Some(setup)) = (self.session.lobby(), &self.log.setup) else { return };
        let late = lobby.players() - setup.lobby().players();
        self.log
            .latecomers
            .extend(late.iter().filter_map(|peer| Some((peer, lobby.seat_of(peer)?))));
    }

    fn note_host(&mut self) {
        self.host = self.session.lobby().map_or(self.host, |lobby| lobby.host());
        self.log.was_host |= self.session.own_id() == Some(self.host);
    }

    fn get_ready(&mut self) {
        let Some((lobby, own_id)) = self.session.lobby().zip(self.session.own_id()) else { return };
        self.log.seat = lobby.seat_of(own_id).filter(|_| self.current.is_none()).or(self.log.seat);
        if lobby.member(own_id).is_some_and(|member| !member.is_ready()) {
            // It fails only if the match has begun, and then there is no need.
            _ = self.session.set_ready(true);
        }
    }

    fn load(&mut self, setup: MatchSetup) {
        let Some(length) = self.length.or_else(|| setup.lobby().settings().decode().ok()) else {
            return self.fail(Status::Left, "the host did not say how long the match lasts".into());
        };
        let (game, last_tick) = (self.workload.build(&setup), tick_after(length, &setup));
        if self.log.earlier.is_empty() {
            self.log.segment.on_restored(setup.first_tick());
        }
        self.log.setup = Some(setup.clone());
        self.note_latecomers();
        if !setup.is_player() {
            (self.log.status, self.log.spectates) = (Status::Spectating, true);
        }
        self.log.begin(setup.own_seat().or(self.log.seat), setup.tick_rate(), self.frame, length);
        // Failures come as events too.
        _ = self.recording.take().map(|recording| self.session.record(recording));
        _ = self.session.loaded(&game);
        self.current = Some(Match { game, setup, last_tick });
    }

    fn play(&mut self, now: Duration) {
        self.plays_at = None;
        let Some((current, started)) = self.current.as_ref().zip(self.log.started) else { return };
        let ticks_left = current
            .last_tick
            .0
            .saturating_sub(self.log.tick().0 + 2 * self.log.turns.latest_pair().unwrap_or(0));
        if self.done
            || current.setup.own_seat().is_none()
            || self.log.tick_length * ticks_left < QUIET_END
        {
            return;
        }
        let next = self.workload.play(&current.game, now - started, &mut self.commands);
        self.plays_at = next.map(|next| (started + next).max(now + Duration::from_micros(1)));
        self.submit_all(now);
    }

    fn submit_all(&mut self, now: Duration) {
        if self.log.is_away || self.session.phase() == Phase::Rejoining {
            return self.commands.clear();
        }
        for command in self.commands.drain(..) {
            let content = content_of(&command);
            self.log.on_submit(
                now,
                content,
                self.session.submit(command).ok().map(|receipt| receipt.id),
            );
        }
    }

    /// Stops playing, and puts `reason` in the log as the error.
    pub fn give_up(&mut self, reason: String) {
        self.fail(Status::Left, reason);
    }

    pub(super) fn fail(&mut self, status: Status, error: String) {
        (self.log.status, self.log.error, self.done) = (status, Some(error), true);
    }

    pub(super) fn log(&self) -> &Log {
        &self.log
    }

    /// For a pilot with no seat, the number under which it is reported.
    pub(super) fn set_slot(&mut self, slot: SeatId) {
        self.log.seat = Some(slot);
    }

    /// Whether it was started with a ticket, and has given up with no answer.
    pub(super) fn has_found_nobody(&self) -> bool {
        self.current.is_none() && self.log.error == Some(JoinError::Deserted.to_string())
    }

    pub(super) fn ticket(&self) -> Option<&Ticket> {
        self.ticket.as_ref()
    }

    /// Goes on in a new session, with nothing of the old one but the log.
    pub(super) fn revive(&mut self, session: Session<CommandOf<W>>) {
        (self.session, self.current, self.done) = (session, None, false);
        (self.log.status, self.log.error) = (Status::Playing, None);
        (self.log.awaits_save, self.log.is_playing_on) = (false, false);
        self.log.on_restore(None);
    }

    pub(super) fn resume_at(&mut self, time: Duration) {
        self.resumes_at = self.resumes_at.max(Some(time));
    }

    pub(super) fn mark_touched(&mut self) {
        self.log.touched = true;
    }

    pub(super) fn freeze_until(&mut self, time: Duration) {
        self.busy_until = self.busy_until.max(time);
    }

    pub(super) fn set_frame(&mut self, frame: Duration) {
        self.frame = frame;
    }

    pub(super) fn set_tick_cost(&mut self, cost: Duration) {
        self.tick_cost = cost;
    }

    pub(super) fn corrupt(&mut self) {
        // After the last tick, nothing would look at the state again.
        let has_ticks_left =
            |current: &&mut Match<_>| !self.done && self.log.tick() < current.last_tick;
        if let Some(current) = self.current.as_mut().filter(has_ticks_left) {
            self.log.on_altered();
            self.workload.corrupt(&mut current.game);
        }
    }

    pub(super) fn diverge(&mut self) {
        self.log.on_altered();
        let next = self.log.tick() + 1;
        self.log.diverges_from.get_or_insert(next);
    }

    pub(super) fn save(&mut self) {
        self.log.awaits_save |= self.session.save().is_ok();
    }

    pub(super) fn hand_over(&mut self, to: PeerId) {
        let seat = self.log.seat.filter(|_| !self.done);
        self.log.has_handed_over |=
            seat.is_some_and(|seat| self.session.hand_over(seat, to).is_ok());
    }

    pub(super) fn set_script(&mut self, ejections: Vec<(Duration, SeatId)>, resumed: Option<Save>) {
        (self.ejections, self.log.resumed) = (ejections, resumed);
    }

    pub(super) fn burst(&mut self, now: Duration, count: usize, bytes: usize) {
        for _ in 0..count {
            self.commands.extend(self.workload.filler(bytes));
            self.submit_all(now);
        }
    }
}

impl<W: Workload> std::fmt::Debug for Pilot<W> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pilot").field("session", &self.session).finish_non_exhaustive()
    }
}
