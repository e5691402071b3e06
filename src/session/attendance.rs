//! This peer at one match: its [`Part`] in it, and the feed, the replay and the saves that hang on that.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::chore::{Chore, Docket, Taken, Verdict};
use super::config::Limits;
use super::contest::Contest;
use super::errand::Errand;
use super::event::{Event, Finished, Phase, SessionError};
use super::news::News;
use super::part::Part;
use super::prediction::Outlook;
use super::saving::{SaveDraft, Saving};
use super::tape::{RecordError, Tape};
use super::waiting::WaitReporter;
use super::watch::Watch;
use crate::codec::{self, wire::Malformed};
use crate::desync::Exhibit;
use crate::game::{Checksum, DropReason};
use crate::ids::{CommandId, PeerId, PeerSet, TickNumber};
use crate::inspect::Inspector;
use crate::lobby::{Lobby, MatchSetup};
use crate::lockstep::{Delay, Scheduler, SubmitError};
use crate::membership::{Applicant, Ending, Succession, View};
use crate::mesh::Mesh;
use crate::planted::{self, Bug};
use crate::post::{Post, Topic};
use crate::replay::{Recorder, Recording, StateToStore};
use crate::time::{Moment, earliest};
use crate::transfer::{FeedMessage, Feeder, Handover, Note, Remains};
use crate::verify::{MatchEnd, MatchResult};

/// How far the game is with its first state.
enum Loading {
    Building,
    /// It is built, and a save's state is to replace it.
    AwaitingSave,
    Resumable(Arc<Vec<u8>>),
    Done,
}

pub struct Attendance {
    setup: MatchSetup,
    limits: Limits,
    loading: Loading,
    has_started: bool,
    inspector: Option<Inspector>,
    part: Part,
    /// Whether our side has a quorum, as far as the game has been told.
    has_quorum: bool,
    /// No other side of the match can have run other ticks than ours through this one.
    confirmed_through: TickNumber,
    /// It has a journal only while we play.
    feeder: Feeder,
    tape: Tape,
    saving: Saving,
    waits: WaitReporter,
    news: VecDeque<News>,
}

impl Attendance {
    /// For a match that is loading.
    pub fn from_start(now: Moment, setup: MatchSetup, limits: Limits) -> Self {
        let is_fresh = setup.lobby().saved_match().is_none();
        let mut attendance = Self::absent(setup, limits);
        let setup = &attendance.setup;
        attendance.part = match attendance.is_player() {
            true => Part::Playing(Contest::new(now, setup, limits).into()),
            false => Part::Watching(Watch::new(now, setup, is_fresh, limits).into()),
        };
        attendance
    }

    /// For a match that we neither play nor watch yet.
    pub fn absent(setup: MatchSetup, limits: Limits) -> Self {
        let feeder = feeder(&setup, setup.first_tick());
        Self {
            inspector: None,
            has_quorum: true,
            confirmed_through: setup.first_tick(),
            setup,
            limits,
            loading: Loading::Building,
            tape: Tape::default(),
            saving: Saving::default(),
            has_started: false,
            part: Part::Absent,
            feeder,
            waits: WaitReporter::default(),
            news: VecDeque::new(),
        }
    }

    pub fn setup(&self) -> &MatchSetup {
        &self.setup
    }

    fn is_player(&self) -> bool {
        self.setup.lobby().players().contains(self.setup.own_id())
    }

    /// The contest, if we are in the view.
    pub fn contest(&mut self) -> Option<&mut Contest> {
        self.part.contest_mut()
    }

    /// The contest, if our ticks come from it.
    pub fn played(&mut self) -> Option<&mut Contest> {
        self.part.played_mut()
    }

    pub fn phase(&self) -> Phase {
        match &self.part {
            Part::Playing(contest) if contest.is_isolated() => Phase::Isolated,
            Part::Playing(contest) => contest.phase(),
            _ if !self.is_loaded() || !self.has_started => Phase::Loading,
            Part::Watching(watch) if watch.is_spectating() => Phase::Spectating,
            _ => Phase::Rejoining,
        }
    }

    /// Whether all that is left of the match can be watched with no network.
    pub fn is_self_sufficient(&self) -> bool {
        self.part.watch().is_some_and(|watch| watch.follower.has_ended())
    }

    fn is_loaded(&self) -> bool {
        matches!(self.loading, Loading::Done)
    }

    /// Whether this player needs the save that its match resumes, and has not been given it.
    pub fn awaits_save(&self) -> bool {
        self.part.watch().is_none()
            && matches!(self.loading, Loading::Building | Loading::AwaitingSave)
            && self.setup.lobby().saved_match().is_some()
    }

    pub fn on_save_file(&mut self, file: Arc<Vec<u8>>) {
        if matches!(self.loading, Loading::AwaitingSave) {
            self.loading = Loading::Resumable(file);
        }
    }

    /// The game has built a state, once. Returns whether that is the match's first.
    pub fn on_built(&mut self, inspector: Option<Inspector>) -> Option<bool> {
        matches!(self.loading, Loading::Building).then_some(())?;
        (self.loading, self.inspector) = (Loading::AwaitingSave, inspector);
        Some(!self.awaits_save())
    }

    /// Takes the first state. A player gets the delay that it expects to need.
    pub fn on_loaded(
        &mut self,
        now: Moment,
        checksum: Checksum,
        docket: &mut Docket,
        mesh: &Mesh,
    ) -> Option<Delay> {
        (!matches!(std::mem::replace(&mut self.loading, Loading::Done), Loading::Done))
            .then_some(())?;
        self.news.extend(self.has_started.then_some(News::Event(Event::Started)));
        self.played().map(|contest| contest.on_loaded(now, checksum, &mut docket.state, mesh))
    }

    pub fn go(
        &mut self,
        countdown: Duration,
        need: Delay,
        host: PeerId,
        post: &mut Post,
    ) -> Result<(), Malformed> {
        match self.part.contest_mut() {
            Some(contest) => return contest.go(countdown, need, post),
            None if self.has_started => {}
            None => self.follow(self.setup.clone(), host, post),
        }
        Ok(())
    }

    /// Takes up a match that has started, from the feed of `host`.
    pub fn follow(&mut self, setup: MatchSetup, host: PeerId, post: &mut Post) {
        self.setup = setup;
        let (watch, contest) = self.part.take();
        let mut watch =
            watch.unwrap_or_else(|| Watch::new(post.now, &self.setup, false, self.limits).into());
        watch.follower.follow(host, post);
        self.part = Part::of(Some(watch), contest);
        if !std::mem::replace(&mut self.has_started, true) && self.is_loaded() {
            self.news.push_back(News::Event(Event::Started));
        }
        self.news.push_back(News::Started(None));
    }

    /// We are out of the lobby. What a player has run may be void, and what a spectator has is not.
    pub fn on_away(&mut self) {
        if self.played().is_some() {
            self.tape.recorder().map(Recorder::void_unsettled);
        }
        self.saving.close();
        self.feeder = feeder(&self.setup, TickNumber(0));
        self.part = Part::of(self.part.take().0.filter(|watch| watch.is_spectating()), None);
        self.part.watch_mut().into_iter().for_each(|watch| watch.follower.lose_source());
    }

    /// Our side gives way to another. All that it has run without a quorum is void.
    pub fn give_way(&mut self) {
        if let Some(recorder) = self.tape.recorder().filter(|_| !self.has_quorum) {
            recorder.void_after(self.confirmed_through);
        }
    }

    /// Follows a new host, unless we are that and have nobody left to learn the match from.
    pub fn on_host(&mut self, host: PeerId, post: &mut Post) -> Result<(), ()> {
        match self.part.watch_mut() {
            Some(_) if host == self.setup.own_id() => return Err(()),
            Some(watch) if watch.follower.source() != Some(host) => {
                watch.follower.follow(host, post)
            }
            _ => {}
        }
        Ok(())
    }

    pub fn on_departure(&mut self, now: Moment, peer: PeerId, reason: DropReason) {
        self.feeder.forget(peer);
        self.contest().into_iter().for_each(|contest| contest.on_departure(now, peer, reason));
    }

    /// What this peer is told of `end`, unless its own game has not come to that.
    pub fn finished(&self, end: &MatchEnd) -> Option<Finished> {
        let (tick, checksum) = self.part.position().filter(|_| self.is_loaded())?;
        let is_ours = (tick, checksum) == (end.tick, end.checksum)
            || end.result == MatchResult::Void
            || self.part.watch().is_some() && planted::is(Bug::SpectatorTrustsItsState);
        let none = CommandId(0)..CommandId(0);
        is_ours.then(|| Finished {
            tick,
            checksum,
            agreed: end.result == MatchResult::Agreed,
            result: end.result,
            confirmed_by: end.confirmed_by.clone(),
            unrun: self.part.played().map_or(none, |contest| contest.scheduler().unrun()),
        })
    }

    /// The match is over here. Returns the feed, as a spectator may still ask for the last state.
    pub fn close(mut self, ending: Option<Ending>, post: &mut Post) -> Feeder {
        let last = self.part.played().and_then(|contest| {
            let last = contest.audit().last_state()?;
            Some((contest.standpoint(), Arc::clone(&last.state), last.footing.check.state))
        });
        self.feeder.close(Remains { ending, last }, post);
        self.feeder
    }

    pub fn leave(mut self, reason: DropReason, post: &mut Post) {
        if self.part.contest().is_some_and(|contest| contest.view().peers().len() == 1) {
            // Nobody is left to go on with the spectators.
            self.close(None, post);
        } else if let (_, Some(contest)) = self.part.take() {
            contest.leave(reason, post);
        }
    }

    /// The session is about to end, and ours may be the only copy of the match.
    pub fn save_what_is_left(&mut self) {
        let last = self.part.played().and_then(|contest| contest.audit().last_agreed());
        self.news.extend(last.map(|last| self.save_of(last)));
    }

    fn save_of(&self, exhibit: &Exhibit) -> News {
        let state = StateToStore::of(&exhibit.state);
        self.finish_save(SaveDraft { tick: exhibit.tick(), played: exhibit.played, state })
    }

    pub fn request_save(&mut self, post: &mut Post) -> Result<(), SubmitError> {
        let contest = self.part.played_mut().ok_or(SubmitError::NotPlaying)?;
        if !contest.is_isolated() {
            contest.with_scheduler(post, |scheduler, lines| scheduler.request_save(lines))?;
        }
        self.saving.on_asked();
        Ok(())
    }

    pub fn on_message(
        &mut self,
        from: PeerId,
        topic: Topic,
        body: &[u8],
        lobby: &Lobby,
        post: &mut Post,
    ) -> Result<(), Malformed> {
        if matches!(topic, Topic::Start(_))
            && !self.is_player()
            && !self.has_started
            && lobby.players().contains(from)
        {
            self.follow(self.setup.clone(), lobby.host(), post);
        }
        if !matches!(topic, Topic::Feed(_)) {
            return self
                .contest()
                .map_or(Ok(()), |contest| contest.on_message(from, topic, body, post));
        }
        let player = lobby.voters().find(|member| member.peer == from);
        match (codec::decode_message(body)?, &mut self.part) {
            (FeedMessage::Follow(serial, after), Part::Playing(contest)) if contest.is_host() => {
                self.feeder.on_follow(from, player.is_none(), serial, after)
            }
            (FeedMessage::Seated, _) => self.feeder.forget(from),
            (FeedMessage::Enrol { tick, last_quorum }, Part::Playing(contest)) => {
                if let Some(member) = player {
                    contest.admit(Applicant { member, last_quorum }, tick);
                }
            }
            (FeedMessage::Admitted(view), Part::Watching(_)) if player.is_some() => {
                self.on_admitted(post.now, view, lobby)?
            }
            (message, Part::Watching(watch) | Part::Arriving(watch, _)) => {
                watch.follower.on_message(from, message, post)?
            }
            _ => {}
        }
        Ok(())
    }

    fn on_admitted(&mut self, now: Moment, view: View, lobby: &Lobby) -> Result<(), Malformed> {
        view.is_sound().then_some(()).ok_or(Malformed)?;
        // An admission may have been under way for an earlier stay of ours.
        if lobby.voters().any(|member| member.peer == self.setup.own_id() && view.contains(member))
        {
            let contest = Contest::arriving(now, view.clone(), &self.setup, self.limits);
            self.part = Part::of(self.part.take().0, Some(contest.into()));
            self.news.push_back(News::Installed(Succession {
                view,
                dropped: Vec::new(),
                admitted: None,
            }));
        }
        Ok(())
    }

    fn take_seat(&mut self, post: &mut Post, handover: Handover) -> Result<(), Malformed> {
        let Part::Arriving(watch, contest) = &mut self.part else { return Ok(()) };
        if !contest.view().contains(handover.to) {
            return Ok(());
        }
        contest.resume(post.now, handover)?;
        watch.follower.stop_following(post);
        let (tick, first_unrun) = (contest.standpoint().tick, contest.scheduler().unrun().start);
        (self.part, self.feeder) = (Part::of(None, self.part.take().1), feeder(&self.setup, tick));
        let first_unrun =
            CommandId(first_unrun.0.saturating_sub(planted::is(Bug::WrongFirstUnrun).into()));
        self.news.push_back(News::Event(Event::Rejoined { tick, first_unrun }));
        Ok(())
    }

    /// The tick whose state the game holds, if that is a state of the match.
    fn game_tick(&self) -> Option<TickNumber> {
        self.part.game_tick().filter(|_| self.is_loaded())
    }

    pub fn has_chore(&self) -> bool {
        self.wants_snapshot()
            || match self.loading {
                Loading::Resumable(_) => true,
                Loading::Done => self.part.has_chore(),
                Loading::Building | Loading::AwaitingSave => false,
            }
    }

    fn is_fit_to_follow(&self) -> bool {
        self.part.played().is_some_and(Contest::is_fit_to_follow)
    }

    fn wants_snapshot(&self) -> bool {
        self.feeder.wants_snapshot() && self.is_fit_to_follow() || self.wants_snapshot_for_file()
    }

    fn wants_snapshot_for_file(&self) -> bool {
        self.saving.wants_snapshot() || self.tape.wants_snapshot() && self.game_tick().is_some()
    }

    pub fn begin_chore(&mut self, now: Moment, docket: &mut Docket) -> Option<Chore> {
        docket.requests.clear();
        if self.wants_snapshot() {
            return Some(Chore::Snapshot { is_for_file: self.wants_snapshot_for_file() });
        }
        match (&self.loading, &mut self.part) {
            (Loading::Resumable(file), _) => Some(Chore::Resume(Arc::clone(file))),
            (Loading::Done, Part::Playing(contest)) => contest.begin_chore(now, docket),
            (Loading::Done, Part::Watching(watch) | Part::Arriving(watch, _)) => {
                watch.follower.begin_restore().map(|state| Chore::Restore(Arc::new(state))).or_else(
                    || {
                        let (mode, is_compared) = watch.follower.begin_tick(&mut docket.tick)?;
                        let is_recorded = self.tape.is_running()
                            && docket.tick.number.0.is_multiple_of(self.setup.rules.check_every);
                        Some(Chore::Step {
                            mode,
                            checksum: is_compared || is_recorded,
                            keeps_state: false,
                        })
                    },
                )
            }
            _ => None,
        }
    }

    /// There is no `verdict` in a pause.
    pub fn end_tick(&mut self, docket: &mut Docket, verdict: Option<Verdict>, post: &mut Post) {
        let (state, last) = verdict.map_or((None, false), |verdict| (verdict.state, verdict.last));
        let is_ours = match &mut self.part {
            Part::Watching(watch) | Part::Arriving(watch, _) => {
                watch.follower.end_tick(state, last, post)
            }
            Part::Playing(contest) if contest.scheduler().is_running_tick() => {
                let (handover, at) =
                    (contest.end_tick(post.now, docket, verdict), contest.standpoint());
                self.feeder.on_tick(post.now, at, verdict.map(|_| &docket.tick), state, last);
                handover.into_iter().for_each(|handover| {
                    self.feeder.note(post.now, at, Note::Handover(Box::new(handover)))
                });
                contest.take_save().into_iter().for_each(|played| self.saving.on_due(played));
                true
            }
            Part::Playing(contest) if contest.audit().is_rerunning() => {
                contest.end_tick(post.now, docket, verdict);
                // The spectators have been told of no end, or of a wrong one.
                if last {
                    self.feeder.note(post.now, contest.standpoint(), Note::Mark(state));
                }
                true
            }
            _ => false,
        };
        if let Some(recorder) = self.tape.recorder().filter(|_| is_ours && verdict.is_some()) {
            recorder.on_tick(&docket.tick, state);
        }
    }

    /// One snapshot serves all who want one.
    pub fn on_snapshot(&mut self, snapshot: Option<&Taken>, post: &mut Post) {
        let is_for_feeder = self.feeder.wants_snapshot() && self.is_fit_to_follow();
        match (
            self.game_tick().filter(|_| self.tape.wants_snapshot()),
            snapshot,
            self.tape.recorder(),
        ) {
            (Some(tick), Some(taken), Some(recorder)) => {
                recorder.on_snapshot(tick, taken.checksum, taken.state.clone())
            }
            (Some(_), ..) => {
                self.news.extend(self.tape.fail("the game could not write a snapshot"))
            }
            (None, ..) => {}
        }
        let Part::Playing(contest) = &mut self.part else { return };
        contest.audit_mut().on_snapshot(snapshot.map(Taken::parts));
        self.saving.on_snapshot(contest.standpoint(), contest.checksum(), snapshot);
        if is_for_feeder {
            self.feeder.on_snapshot(contest.standpoint(), snapshot.map(Taken::parts), post);
        }
    }

    pub fn on_restored(&mut self, now: Moment, state: &Arc<Vec<u8>>, checksum: Checksum) {
        let restored = match &mut self.part {
            Part::Watching(watch) | Part::Arriving(watch, _) => {
                watch.follower.end_restore(checksum)
            }
            Part::Playing(contest) => {
                contest.on_restored(now, state, checksum).map(|(tick, since)| {
                    self.saving.discard();
                    self.feeder.on_repaired(since);
                    self.news.push_back(News::Event(Event::Restored { tick }));
                    (tick, Some(since))
                })
            }
            Part::Absent => None,
        };
        if let Some(((tick, wrong_since), recorder)) = restored.zip(self.tape.recorder()) {
            recorder.on_restore(tick, checksum, StateToStore::of(state), wrong_since);
        }
    }

    /// `players` are those of the lobby.
    pub fn poll(&mut self, players: PeerSet, last_quorum: u32, post: &mut Post) {
        let others = players.without(self.setup.own_id());
        if let Some(handover) = self
            .part
            .watch_mut()
            .and_then(|watch| watch.poll(others, last_quorum, &mut self.news, post))
            && self.take_seat(post, *handover).is_err()
        {
            self.news
                .push_back(News::Failed(SessionError::HostLost(DropReason::ProtocolViolation)));
        }
        if let Some(contest) = self.part.contest_mut() {
            contest.poll(post);
            self.feeder.set_quorum(contest.view().has_quorum());
            self.feeder.poll(
                || contest.scheduler().settled_through(),
                |tick| contest.is_agreed(tick),
                post,
            );
        }
        self.watch_quorum();
        self.settle();
        self.tape.poll(post.now, &mut self.news);
        self.watch_waits(post);
    }

    fn watch_quorum(&mut self) {
        if let Some(has_quorum) = self.part.has_quorum()
            && std::mem::replace(&mut self.has_quorum, has_quorum) != has_quorum
        {
            let event = if has_quorum { Event::QuorumRestored } else { Event::PlayingOn };
            self.news.push_back(News::Event(event));
        }
    }

    /// Lets go of the ticks and saves that nothing can make void any more.
    fn settle(&mut self) {
        let contest = self.part.played();
        if let Some(recorder) = self.tape.recorder() {
            let settled = contest.map(|contest| contest.scheduler().settled_game_tick());
            recorder.settle(settled.unwrap_or(TickNumber(u32::MAX)), self.inspector);
            if self.part.has_quorum() == Some(true) {
                self.confirmed_through =
                    settled.or(self.part.game_tick()).unwrap_or(self.confirmed_through);
            }
        }
        match contest {
            Some(contest) if contest.audit().is_in_doubt() => self.saving.discard(),
            // Nobody is there to agree, and this may be all that is left of the match.
            Some(contest) if contest.is_isolated() && !contest.audit().is_rerunning() => {
                if self.saving.is_asked() && !contest.scheduler().is_running_tick() {
                    self.saving.on_due(contest.scheduler().played());
                }
                self.saving.release(|_| Some(contest.audit().verifier().opponents().is_empty()));
            }
            Some(contest) => self.saving.release(|at| {
                contest
                    .is_confirmed(at.checked)
                    .filter(|_| at.clock <= contest.scheduler().settled_through())
            }),
            None => {}
        }
    }

    pub fn record(&mut self, recording: Recording) -> Result<(), RecordError> {
        self.tape.start(recording, &self.setup)
    }

    pub fn stop_recording(&mut self) -> Result<(), RecordError> {
        self.tape.is_running().then_some(()).ok_or(RecordError::NotRecording)?;
        self.settle();
        self.news.extend(self.tape.stop());
        Ok(())
    }

    pub fn tape(&mut self) -> &mut Tape {
        &mut self.tape
    }

    /// Ends the recording and the saves. With `is_finished`, all that has run here counts.
    pub fn wind_up(&mut self, is_finished: bool) -> Vec<News> {
        self.settle();
        if let Some(recorder) = self.tape.recorder().filter(|_| is_finished) {
            recorder.settle(TickNumber(u32::MAX), self.inspector);
        }
        if let Some(contest) = self.part.contest().filter(|_| is_finished) {
            self.saving.release(|at| contest.is_confirmed(at.checked));
        }
        self.saving.close();
        let mut news: Vec<_> = std::iter::from_fn(|| self.poll_save()).collect();
        // The scribe must hear of what was handed to it.
        let is_for_the_tape = |news: &News| matches!(news, News::Errand(_) | News::Recorded(_));
        news.extend(self.news.drain(..).filter(is_for_the_tape).chain(self.tape.stop()));
        news
    }

    fn poll_save(&mut self) -> Option<News> {
        Some(match self.saving.poll_result()? {
            Ok(draft) => self.finish_save(draft),
            Err(error) => News::Event(Event::SaveFailed(error)),
        })
    }

    fn finish_save(&self, draft: SaveDraft) -> News {
        News::Errand(Errand::Save(draft, self.setup.clone(), self.inspector))
    }

    fn watch_waits(&mut self, post: &Post) {
        let (now, mesh) = (post.now, &*post.mesh);
        let event = match self.waits.deadline(self.part.halted_since()) {
            None => self.waits.on_progress(),
            Some(at) if now < at => return,
            Some(_) => self.waits.on_halt(now, self.part.awaited(now, mesh), mesh.answering(now)),
        };
        self.news.extend(event.map(News::Event));
        let hung = self.waits.hung_since(now - self.limits.hang_timeout);
        self.played().into_iter().for_each(|contest| contest.give_up_on(now, hung));
    }

    pub fn deadline(&self) -> Option<Moment> {
        let waits = self.waits.deadline(self.part.halted_since());
        earliest([self.part.deadline(), self.feeder.deadline(), self.tape.deadline(), waits])
    }

    pub fn poll_news(&mut self) -> Option<News> {
        let news = self.news.pop_front().or_else(|| self.poll_save());
        let news = match news.or_else(|| self.contest()?.poll_news())? {
            // A newcomer that has not begun to play learns of the end from its feed.
            News::Over(_)
                if matches!(self.part, Part::Arriving(..)) && !self.is_self_sufficient() =>
            {
                self.part = Part::of(self.part.take().0, None);
                return self.poll_news();
            }
            News::LastAgreed(last) => self.save_of(&last),
            news => news,
        };
        if let (News::Event(Event::Repaired(repair)), Some(recorder)) =
            (&news, self.tape.recorder())
        {
            recorder.on_repair(*repair);
        }
        self.has_started |= matches!(news, News::Started(_));
        Some(news)
    }

    pub fn outlook(&self) -> Outlook {
        let contest = self.part.played().filter(|contest| {
            self.is_loaded()
                && contest.phase() != Phase::Finishing
                && !contest.audit().is_rerunning()
        });
        let scheduler = contest.map(Contest::scheduler);
        Outlook {
            tick: Some(self.game_tick().unwrap_or_default()),
            ticks_ahead: scheduler.map_or(0, Scheduler::ticks_ahead),
            next_command: scheduler.map(|scheduler| scheduler.unrun().end),
        }
    }

    pub fn part(&self) -> &Part {
        &self.part
    }
}

fn feeder(setup: &MatchSetup, after: TickNumber) -> Feeder {
    Feeder::new(setup.kickoff.round, setup.rules.spectator_delay, after)
}
