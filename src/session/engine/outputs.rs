//! Carries what the rejoin, the lobby, the match and the file transfers have come to, to whoever acts on it.

use std::sync::Arc;

use super::Engine;
use crate::game::DropReason;
use crate::lobby::{self, JoinError, Lobby, LobbyEvent, LobbyRole, MatchSetup};
use crate::net::Net;
use crate::session::current_match::Match;
use crate::session::event::{Event, Phase, SessionError};
use crate::session::job::BackgroundJob;
use crate::session::output::Output;
use crate::sync::{Fetcher, FileEvent, rejoin};
use crate::time::Moment;
use crate::verify::{FinalResult, MatchResult, SignatureCollector};

const BAD_HOST: SessionError = SessionError::HostLost(DropReason::ProtocolViolation);

impl Engine {
    pub(super) fn read_outputs(&mut self, now: Moment) {
        loop {
            if let Some(output) = self.rejoin.poll_output().filter(|_| self.role.is_ok()) {
                self.on_rejoin_output(now, output);
            } else if let Some(output) = self.role.as_mut().ok().and_then(LobbyRole::poll_output) {
                self.on_lobby_output(now, output);
            } else if let Some(output) = self.current.as_mut().and_then(Match::poll_output) {
                self.on_output(now, output);
            } else if let Some((file, fetcher, event)) = self.files.poll_event() {
                let total = file.size();
                self.events.push(match (fetcher, event) {
                    (Fetcher::Game, event) => Event::File { file, event },
                    (_, FileEvent::Progress(received)) => Event::SaveDownload { received, total },
                    (_, FileEvent::Received(_)) => Event::SaveDownload { received: total, total },
                    // It is tried again when the match loads, which has a deadline.
                    (_, FileEvent::Failed(_)) => continue,
                });
            } else {
                return;
            }
        }
    }

    fn on_rejoin_output(&mut self, now: Moment, output: rejoin::Output) {
        use rejoin::Output as From;
        match output {
            From::Left => {
                self.current.iter_mut().for_each(Match::on_left);
                self.events.push(Event::Rejoining);
            }
            From::GaveWay => self.current.iter_mut().for_each(Match::give_way),
            From::Vote(view) => {
                _ = self.in_match(now, |current, _| current.start_voting(now, view))
            }
            From::Play(handover) => {
                if let Some(Err(_)) =
                    self.in_match(now, |current, net| current.start_playing(*handover, net))
                {
                    self.abandon(now, BAD_HOST);
                }
            }
            From::EndedElsewhere(result) => self.on_ended_elsewhere(now, result),
            From::NotFound(error) => self.on_not_found(now, error),
            From::CannotCatchUp => self.abandon(now, SessionError::CannotCatchUp),
            From::Restarted(peer) => {
                _ = self
                    .player_with_voter(peer)
                    .map(|player| player.on_departure(now, peer, DropReason::Restarted))
            }
            From::Capacity(peer, speed) => {
                _ = self.playing().map(|it| it.scheduler.on_follower_capacity(now, peer, speed))
            }
            From::Admit(applicant, tick) => {
                _ = self.playing().map(|player| player.admit(applicant, tick))
            }
        }
    }

    fn on_not_found(&mut self, now: Moment, error: JoinError) {
        match (error, &mut self.current) {
            (JoinError::Deserted, Some(current)) => match current.playing_mut() {
                Some(player) if player.membership.will_play_on() => player.membership.play_on(),
                _ => {
                    current.save_what_is_left();
                    self.end(now, SessionError::Isolated)
                }
            },
            (JoinError::Barred { reason }, Some(_)) => self.end(now, SessionError::Removed(reason)),
            (error, _) => self.end(now, error.into()),
        }
    }

    fn on_lobby_output(&mut self, now: Moment, output: lobby::Output) {
        use lobby::Output as From;
        let host = self.lobby().map(Lobby::host).unwrap_or_default();
        match output {
            From::Event(event) => {
                if let (&LobbyEvent::Departed { peer, reason }, Some(current)) =
                    (&event, &mut self.current)
                {
                    current.on_departure(now, peer, reason);
                }
                self.events.push(Event::Lobby(event));
            }
            From::Load(setup) => {
                self.rejoin.on_new_match();
                self.begin_match(now, Match::from_start(now, setup, self.limits));
            }
            From::Underway(setup) => {
                if let Some(role) = self.role.as_ref().ok().filter(|_| setup.is_player()) {
                    self.rejoin.begin_catch_up(role, now);
                }
                // A latecomer who has lost its host before it had a place gets another, and has to load for that.
                let has_moved = |old: &MatchSetup| {
                    old.start.id == setup.start.id
                        && setup.is_player()
                        && (old.own_id(), old.own_seat()) != (setup.own_id(), setup.own_seat())
                };
                if self.current.as_ref().is_some_and(|current| has_moved(&current.setup)) {
                    self.take_match(now, false);
                }
                match self
                    .current
                    .as_mut()
                    .filter(|current| current.setup.start.id == setup.start.id)
                {
                    Some(current) => current.setup = setup,
                    None => self.begin_match(now, Match::new(setup, self.limits)),
                }
                self.in_match(now, |current, net| current.follow(host, net));
            }
            From::Go { countdown, need } => {
                if let Some(Err(_)) =
                    self.in_match(now, |current, net| current.go(countdown, need, host, net))
                {
                    self.end(now, BAD_HOST);
                }
            }
            From::NotInLobby(peer) => {
                _ = self
                    .player_with_voter(peer)
                    .map(|player| player.on_departure(now, peer, DropReason::Silent))
            }
            From::Cancel(peer, reason) if self.phase() == Phase::Loading => {
                self.close_match(now, None, false, [Event::Aborted { peer, reason }])
            }
            From::Cancel(..) => {}
            From::HostLostInMatch => self.start_rejoin(now),
            From::Removed(reason) => self.on_removed(now, reason),
            From::HostLost(reason) => self.end(now, SessionError::HostLost(reason)),
        }
    }

    pub(in crate::session) fn on_output(&mut self, now: Moment, output: Output) {
        let net = &mut Net { now, mesh: &mut self.mesh };
        match (output, &mut self.role) {
            (Output::Event(event), _) => self.events.push(event),
            (Output::Started(view), Ok(role)) => {
                self.rejoin.on_started(view.as_ref(), role, net);
                self.renew_ticket(now);
            }
            (Output::ViewChanged(change), Ok(role)) => {
                self.current
                    .iter_mut()
                    .for_each(|current| current.on_host(change.view.host(), net));
                self.rejoin.on_view(&change, role, net);
                self.renew_ticket(now);
            }
            (Output::Isolated(is_isolated), Ok(role)) => {
                self.rejoin.set_isolated(is_isolated, role, net);
                is_isolated.then(|| self.events.push(Event::Isolated));
            }
            (Output::Handover(bytes), _) if self.rejoin.on_handover(&bytes).is_err() => {
                self.abandon(now, BAD_HOST)
            }
            (Output::FeedEnded(result), Ok(role)) => self.rejoin.on_match_over(result, role, net),
            (Output::Removed(reason), _) => self.on_removed(now, reason),
            (Output::Ejected(peer), _) => self.put_out(now, peer, DropReason::Ejected),
            (Output::Over(result), _) => self.on_over(now, result),
            (Output::WrongLastState, _) => _ = self.in_match(now, Match::fetch_last_state),
            (Output::Failed(why), _) => self.abandon(now, why),
            (Output::Job(job), _) => {
                matches!(job, BackgroundJob::Save(..)).then(|| self.events.on_save_begun());
                self.jobs.push_back(job);
            }
            (Output::Saved(save), _) => {
                self.events.on_save_done(save.map_or_else(Event::SaveFailed, Event::Saved))
            }
            (Output::Diffed(result), _) => {
                _ = self.playing().map(|player| player.monitor.on_diffed(result))
            }
            (Output::Recorded(result), _) => {
                self.recordings -= 1;
                self.events.push(result.map_or_else(
                    |error| Event::RecordingFailed(Arc::new(error)),
                    |()| Event::Recorded,
                ));
            }
            _ => {}
        }
    }

    fn renew_ticket(&mut self, now: Moment) {
        self.ticket(now).into_iter().for_each(|ticket| self.events.push(Event::Ticket(ticket)));
    }

    /// The host may be in a new match while we are still finishing, or watching, the last.
    fn begin_match(&mut self, now: Moment, new: Match) {
        if self.take_match(now, false).is_some() {
            self.events.push(Event::Missed);
        }
        self.hand_over_signatures();
        self.signatures = new.setup.is_player().then(|| SignatureCollector::new(&new.setup));
        self.events.push(Event::Loading(new.setup.clone()));
        (self.current, self.last_match) = (Some(new), None);
    }

    /// Gives the game the signed result as it stands, if we have signed one.
    pub(super) fn hand_over_signatures(&mut self) {
        if let Some(result) = self.signatures.take().and_then(SignatureCollector::finish) {
            self.events.push(Event::Signed(result));
        }
    }

    fn take_match(&mut self, now: Moment, is_finished: bool) -> Option<Match> {
        let mut current = self.current.take()?;
        current.end_wait().into_iter().for_each(|event| self.events.push(event));
        current.close_files(is_finished).into_iter().for_each(|output| self.on_output(now, output));
        Some(current)
    }

    fn on_removed(&mut self, now: Moment, reason: DropReason) {
        if reason.is_involuntary() && self.role.as_ref().is_ok_and(|role| role.running().is_some())
        {
            self.start_rejoin(now)
        } else {
            self.end(now, SessionError::Removed(reason))
        }
    }

    fn start_rejoin(&mut self, now: Moment) {
        if let Ok(role) = &mut self.role {
            self.rejoin.start(role, &mut Net { now, mesh: &mut self.mesh });
        }
    }

    /// The match is over, and we are in its lobby.
    fn on_over(&mut self, now: Moment, result: Option<FinalResult>) {
        if let (Some(current), Some(result), Some(collector)) =
            (&self.current, &result, &mut self.signatures)
            && current.finished(result).is_some()
        {
            current.sign(&result.end, collector, &mut Net { now, mesh: &mut self.mesh });
        }
        match self
            .current
            .as_ref()
            .zip(result.as_ref())
            .and_then(|(current, result)| current.finished(result))
        {
            Some(finished) => self.close_match(now, result, true, [Event::Finished(finished)]),
            None => {
                let elsewhere = result.clone().map(|result| Event::FinishedElsewhere(result.end));
                self.close_match(now, result, false, elsewhere.into_iter().chain([Event::Missed]))
            }
        }
        self.hand_over_signatures_if_done(now);
    }

    pub(super) fn hand_over_signatures_if_done(&mut self, now: Moment) {
        if self.signatures.as_ref().is_some_and(|it| it.is_done(&Net { now, mesh: &mut self.mesh }))
        {
            self.hand_over_signatures();
        }
    }

    /// We were looking for the others, and have been told that they have ended the match without us.
    fn on_ended_elsewhere(&mut self, now: Moment, result: FinalResult) {
        let own = self.current.as_ref().filter(|_| result.end.result == MatchResult::Agreed);
        let finished = own.and_then(|own| own.finished(&result));
        if finished.is_none() {
            self.current.iter_mut().for_each(Match::give_way);
        }
        // Those who are still on our side learn of the end as we have, and need not wait for us.
        if let Some(current) = self.take_match(now, finished.is_some()) {
            current.close(Some(result.clone()), &mut Net { now, mesh: &mut self.mesh });
        }
        self.events.push(finished.map_or(Event::FinishedElsewhere(result.end), Event::Finished));
        self.abandon(now, JoinError::MatchOver.into());
    }

    fn close_match(
        &mut self,
        now: Moment,
        result: Option<FinalResult>,
        is_finished: bool,
        events: impl IntoIterator<Item = Event>,
    ) {
        let current = self.take_match(now, is_finished);
        let net = &mut Net { now, mesh: &mut self.mesh };
        self.last_match = current.map(|current| current.close(result.clone(), net));
        events.into_iter().for_each(|event| self.events.push(event));
        match &mut self.role {
            Ok(role) => self.rejoin.on_match_over(result, role, net),
            Err(why) => self.events.push(Event::Ended(why.clone())),
        }
    }

    /// Ends the session, but lets a spectator watch what it has.
    pub(super) fn end(&mut self, now: Moment, why: SessionError) {
        if self.current.as_ref().is_some_and(Match::is_self_sufficient) {
            self.role = Err(why);
            self.mesh.close_all(now);
        } else {
            self.abandon(now, why);
        }
    }

    /// Ends the session at the player's wish.
    pub fn leave(&mut self, now: Moment) {
        if let (Some(current), Some(collector)) = (&self.current, &mut self.signatures) {
            current.sign_on_leaving(collector, &mut Net { now, mesh: &mut self.mesh });
        }
        self.abandon(now, SessionError::Left);
    }

    /// Ends the session at once.
    pub fn abandon(&mut self, now: Moment, why: SessionError) {
        if self.check_alive().is_err() {
            return;
        }
        if let Some(current) = self.take_match(now, false) {
            let reason =
                if let SessionError::Removed(reason) = why { reason } else { DropReason::Left };
            current.leave(reason, &mut Net { now, mesh: &mut self.mesh });
        }
        self.hand_over_signatures();
        self.role = Err(why.clone());
        self.mesh.close_all(now);
        self.events.push(Event::Ended(why));
    }
}
