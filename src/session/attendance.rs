//! This peer's part in one match. A player has a [`Contest`] and a spectator a [`Watch`]. A player
//! on its way back has first a watch, then both while it is being admitted, and then the contest.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::chore::{Chore, Docket, Taken, Verdict};
use super::config::Limits;
use super::contest::Contest;
use super::event::{Event, Phase, SessionError, Stats};
use super::news::News;
use super::prediction::Outlook;
use super::saving::Saving;
use super::tape::{RecordError, Tape};
use super::waiting::WaitReporter;
use super::watch::Watch;
use crate::codec::{self, wire::Malformed};
use crate::game::{Checksum, DropReason};
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::lobby::{Lobby, MatchSetup};
use crate::lockstep::{Awaited, Delay, Scheduler};
use crate::membership::{Succession, View};
use crate::mesh::Mesh;
use crate::post::{Post, Topic};
use crate::replay::{Recorder, Recording};
use crate::time::{Moment, earliest};
use crate::transfer::{FeedMessage, Feeder, Handover, Note};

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
    contest: Option<Contest>,
    watch: Option<Watch>,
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
        match attendance.is_player() {
            true => attendance.contest = Some(Contest::new(now, &attendance.setup, limits)),
            false => attendance.watch = Some(Watch::new(now, &attendance.setup, is_fresh, limits)),
        }
        attendance
    }

    /// For a match that we neither play nor watch yet.
    pub fn absent(setup: MatchSetup, limits: Limits) -> Self {
        let feeder = feeder(&setup, setup.first_tick());
        Self {
            setup,
            limits,
            loading: Loading::Building,
            tape: Tape::default(),
            saving: Saving::default(),
            has_started: false,
            contest: None,
            watch: None,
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
        self.contest.as_mut()
    }

    /// The contest, if our ticks come from it.
    pub fn played(&mut self) -> Option<&mut Contest> {
        self.contest.as_mut().filter(|_| self.watch.is_none())
    }

    pub fn phase(&self) -> Phase {
        match (&self.watch, &self.contest) {
            (None, Some(contest)) => contest.phase(),
            _ if !self.is_loaded() || !self.has_started => Phase::Loading,
            (Some(watch), _) if watch.is_spectating() => Phase::Spectating,
            _ => Phase::Rejoining,
        }
    }

    /// Whether all that is left of the match can be watched with no network.
    pub fn is_self_sufficient(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.follower.has_ended())
    }

    fn is_loaded(&self) -> bool {
        matches!(self.loading, Loading::Done)
    }

    /// Whether this player needs the save that its match resumes, and has not been given it.
    pub fn awaits_save(&self) -> bool {
        self.watch.is_none()
            && matches!(self.loading, Loading::Building | Loading::AwaitingSave)
            && self.setup.lobby().saved_match().is_some()
    }

    pub fn on_save_file(&mut self, file: Arc<Vec<u8>>) {
        if matches!(self.loading, Loading::AwaitingSave) {
            self.loading = Loading::Resumable(file);
        }
    }

    /// The game has built a state, once. Returns whether that is the match's first.
    pub fn on_built(&mut self) -> Option<bool> {
        matches!(self.loading, Loading::Building).then_some(())?;
        self.loading = Loading::AwaitingSave;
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
        match &mut self.contest {
            Some(contest) => return contest.go(countdown, need, post),
            None if self.has_started => {}
            None => self.follow(self.setup.clone(), host, post),
        }
        Ok(())
    }

    /// Takes up a match that has started, from the feed of `host`.
    pub fn follow(&mut self, setup: MatchSetup, host: PeerId, post: &mut Post) {
        self.setup = setup;
        let watch =
            self.watch.get_or_insert_with(|| Watch::new(post.now, &self.setup, false, self.limits));
        watch.follower.follow(host, post);
        if !std::mem::replace(&mut self.has_started, true) && self.is_loaded() {
            self.news.push_back(News::Event(Event::Started));
        }
        self.news.push_back(News::Started(PeerSet::EMPTY));
    }

    /// We are out of the lobby. What a player has run may be void, and what a spectator has is not.
    pub fn on_away(&mut self) {
        if self.played().is_some() {
            self.tape.recorder().map(Recorder::void_unsettled);
        }
        self.saving.discard();
        (self.contest, self.feeder) = (None, feeder(&self.setup, TickNumber(0)));
        self.watch = self.watch.take().filter(Watch::is_spectating);
        self.watch.iter_mut().for_each(|watch| watch.follower.lose_source());
    }

    /// Follows a new host, unless we are that and have nobody left to learn the match from.
    pub fn on_host(&mut self, host: PeerId, post: &mut Post) -> Result<(), ()> {
        match &mut self.watch {
            Some(_) if host == self.setup.own_id() => return Err(()),
            Some(watch) if watch.follower.source() != Some(host) => {
                watch.follower.follow(host, post)
            }
            _ => {}
        }
        Ok(())
    }

    pub fn on_departure(&mut self, peer: PeerId, reason: DropReason) {
        self.feeder.forget(peer);
        self.contest.iter_mut().for_each(|contest| contest.on_departure(peer, reason));
    }

    /// The match is over here.
    pub fn close(self, post: &mut Post) {
        self.feeder.close(
            |tick| self.contest.as_ref().is_some_and(|contest| contest.is_agreed(tick)),
            post,
        );
    }

    pub fn leave(self, reason: DropReason, post: &mut Post) {
        match self.contest {
            // Nobody is left to go on with the spectators.
            Some(ref contest) if contest.view().peers().len() == 1 => self.close(post),
            Some(contest) => contest.leave(reason, post),
            None => {}
        }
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
                .contest
                .as_mut()
                .map_or(Ok(()), |contest| contest.on_message(from, topic, body, post));
        }
        let player = lobby.voters().find(|member| member.peer == from);
        match (codec::decode_message(body)?, &mut self.watch, &mut self.contest) {
            (FeedMessage::Follow(serial, after), None, Some(contest)) if contest.is_host() => {
                self.feeder.on_follow(from, player.is_none(), serial, after)
            }
            (FeedMessage::Seated, ..) => self.feeder.forget(from),
            (FeedMessage::Enrol(tick), None, Some(contest)) => {
                player.into_iter().for_each(|player| contest.admit(player, tick))
            }
            (FeedMessage::Admitted(view), Some(_), None) if player.is_some() => {
                self.on_admitted(post.now, view, lobby)?
            }
            (message, Some(watch), _) => watch.follower.on_message(from, message, post)?,
            _ => {}
        }
        Ok(())
    }

    fn on_admitted(&mut self, now: Moment, view: View, lobby: &Lobby) -> Result<(), Malformed> {
        view.is_sound().then_some(()).ok_or(Malformed)?;
        // An admission may have been under way for an earlier stay of ours.
        if lobby.voters().any(|member| member.peer == self.setup.own_id() && view.contains(member))
        {
            self.contest = Some(Contest::arriving(now, view.clone(), &self.setup, self.limits));
            self.news.push_back(News::Installed(Succession {
                view,
                dropped: Vec::new(),
                admitted: None,
            }));
        }
        Ok(())
    }

    fn take_seat(&mut self, post: &mut Post, handover: Handover) -> Result<(), Malformed> {
        let contest = self.contest.as_mut().filter(|contest| contest.view().contains(handover.to));
        let Some(contest) = contest else { return Ok(()) };
        contest.resume(post.now, handover)?;
        self.watch.iter().for_each(|watch| watch.follower.stop_following(post));
        let (tick, first_unrun) = (contest.standpoint().tick, contest.scheduler().unrun().start);
        (self.watch, self.feeder) = (None, feeder(&self.setup, tick));
        self.news.push_back(News::Event(Event::Rejoined { tick, first_unrun }));
        Ok(())
    }

    /// The tick whose state the game holds, if that is a state of the match.
    fn game_tick(&self) -> Option<TickNumber> {
        match (&self.watch, &self.contest) {
            _ if !self.is_loaded() => None,
            (Some(Watch { follower, .. }), _) => follower.has_state().then(|| follower.last_run()),
            (None, contest) => Some(contest.as_ref()?.audit().verifier().ran()),
        }
    }

    pub fn has_chore(&self) -> bool {
        self.wants_snapshot()
            || match (&self.loading, &self.watch, &self.contest) {
                (Loading::Resumable(_), ..) => true,
                (Loading::Done, Some(watch), _) => watch.follower.has_chore(),
                (Loading::Done, None, Some(contest)) => contest.has_chore(),
                _ => false,
            }
    }

    fn is_fit_to_follow(&self) -> bool {
        self.watch.is_none() && self.contest.as_ref().is_some_and(Contest::is_fit_to_follow)
    }

    fn wants_snapshot(&self) -> bool {
        self.feeder.wants_snapshot() && self.is_fit_to_follow()
            || self.saving.wants_snapshot()
            || self.tape.wants_snapshot() && self.game_tick().is_some()
    }

    pub fn begin_chore(&mut self, now: Moment, docket: &mut Docket) -> Option<Chore> {
        docket.requests.clear();
        if self.wants_snapshot() {
            return Some(Chore::Snapshot);
        }
        match (&self.loading, &mut self.watch) {
            (Loading::Resumable(file), _) => Some(Chore::Resume(Arc::clone(file))),
            (Loading::Done, None) => self.contest.as_mut()?.begin_chore(now, docket),
            (Loading::Done, Some(Watch { follower, .. })) => follower
                .begin_restore()
                .map(|state| Chore::Restore(Arc::new(state)))
                .or_else(|| {
                    let (mode, is_compared) = follower.begin_tick(&mut docket.tick)?;
                    let is_recorded = self.tape.is_running()
                        && docket.tick.number.0.is_multiple_of(self.setup.rules.check_every);
                    Some(Chore::Step { mode, checksum: is_compared || is_recorded })
                }),
            _ => None,
        }
    }

    /// There is no `verdict` in a pause.
    pub fn end_tick(&mut self, docket: &mut Docket, verdict: Option<Verdict>, post: &mut Post) {
        let (state, last) = verdict.map_or((None, false), |verdict| (verdict.state, verdict.last));
        let is_ours = match (&mut self.watch, &mut self.contest) {
            (Some(watch), _) => watch.follower.end_tick(state, last, post),
            (None, Some(contest)) if contest.scheduler().is_running_tick() => {
                let (handover, at) =
                    (contest.end_tick(post.now, docket, verdict), contest.standpoint());
                self.feeder.on_tick(post.now, at, verdict.map(|_| &docket.tick), state, last);
                handover.into_iter().for_each(|handover| {
                    self.feeder.note(post.now, at, Note::Handover(Box::new(handover)))
                });
                contest.take_save().into_iter().for_each(|played| self.saving.on_due(played));
                true
            }
            (None, Some(contest)) if contest.audit().is_rerunning() => {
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
            (Some(tick), Some((state, checksum)), Some(recorder)) => {
                recorder.on_snapshot(tick, *checksum, state)
            }
            (Some(_), ..) => {
                self.news.extend(self.tape.fail("the game could not write a snapshot"))
            }
            (None, ..) => {}
        }
        let Some(contest) = self.contest.as_mut().filter(|_| self.watch.is_none()) else { return };
        contest.audit_mut().on_snapshot(snapshot);
        self.saving.on_snapshot(&self.setup, contest.standpoint(), contest.checksum(), snapshot);
        if is_for_feeder {
            self.feeder.on_snapshot(contest.standpoint(), snapshot, post);
        }
    }

    pub fn on_restored(&mut self, (state, checksum): &Taken) {
        let restored = match (&mut self.watch, &mut self.contest) {
            (Some(watch), _) => watch.follower.end_restore(*checksum),
            (None, Some(contest)) => {
                contest.audit_mut().on_restored(*checksum).map(|(tick, since)| {
                    self.feeder.on_repaired(since);
                    self.news.push_back(News::Event(Event::Restored { tick }));
                    (tick, Some(since))
                })
            }
            (None, None) => None,
        };
        if let Some(((tick, wrong_since), recorder)) = restored.zip(self.tape.recorder()) {
            recorder.on_restore(tick, *checksum, state, wrong_since);
        }
    }

    /// `players` are those of the lobby.
    pub fn poll(&mut self, players: PeerSet, post: &mut Post) {
        let others = players.without(self.setup.own_id());
        if let Some(handover) =
            self.watch.as_mut().and_then(|watch| watch.poll(others, &mut self.news, post))
            && self.take_seat(post, *handover).is_err()
        {
            self.news
                .push_back(News::Failed(SessionError::HostLost(DropReason::ProtocolViolation)));
        }
        if let Some(contest) = &mut self.contest {
            contest.poll(post);
            self.feeder.poll(
                || contest.scheduler().settled_through(),
                |tick| contest.is_agreed(tick),
                post,
            );
        }
        self.settle();
        self.tape.poll(post.now, &mut self.news);
        self.watch_waits(post);
    }

    /// Lets go of the ticks and saves that nothing can make void any more.
    fn settle(&mut self) {
        let contest = self.contest.as_ref().filter(|_| self.watch.is_none());
        if let Some(recorder) = self.tape.recorder() {
            recorder.settle(
                contest.map_or(TickNumber(u32::MAX), |contest| {
                    contest.scheduler().settled_game_tick()
                }),
            );
        }
        match contest {
            Some(contest) if contest.audit().is_outvoted() => self.saving.discard(),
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
            recorder.settle(TickNumber(u32::MAX));
        }
        if let Some(contest) = self.contest.as_ref().filter(|_| is_finished) {
            self.saving.release(|at| contest.is_confirmed(at.checked));
        }
        self.saving.discard();
        let saves = std::iter::from_fn(|| self.saving.poll_event().map(News::Event));
        // The scribe must hear of what was handed to it.
        let for_the_tape =
            self.news.drain(..).filter(|news| matches!(news, News::Errand(_) | News::Recorded(_)));
        saves.chain(for_the_tape).chain(self.tape.stop()).collect()
    }

    fn watch_waits(&mut self, post: &Post) {
        let (now, mesh) = (post.now, &*post.mesh);
        let event = match self.waits.deadline(self.halted_since()) {
            None => self.waits.on_progress(),
            Some(at) if now < at => return,
            Some(_) => self.waits.on_halt(now, self.awaited(now, mesh), mesh.answering(now)),
        };
        self.news.extend(event.map(News::Event));
        let hung = self.waits.hung_since(now - self.limits.hang_timeout);
        self.played().into_iter().for_each(|contest| contest.give_up_on(now, hung));
    }

    fn halted_since(&self) -> Option<Moment> {
        self.watch
            .as_ref()
            .map_or_else(|| self.contest.as_ref()?.halted_since(), Watch::halted_since)
    }

    fn awaited(&self, now: Moment, mesh: &Mesh) -> Vec<Awaited> {
        match (&self.watch, &self.contest) {
            (Some(watch), _) => watch.awaited(mesh, now),
            (None, contest) => {
                contest.as_ref().map(|contest| contest.awaited(now)).unwrap_or_default()
            }
        }
    }

    pub fn deadline(&self) -> Option<Moment> {
        let (contest, watch) = (
            self.contest.as_ref().and_then(Contest::deadline),
            self.watch.as_ref().and_then(Watch::deadline),
        );
        earliest([
            contest,
            watch,
            self.feeder.deadline(),
            self.tape.deadline(),
            self.waits.deadline(self.halted_since()),
        ])
    }

    pub fn poll_news(&mut self) -> Option<News> {
        let news = self.news.pop_front().or_else(|| self.saving.poll_event().map(News::Event));
        let news = news.or_else(|| self.contest.as_mut()?.poll_news())?;
        if let (News::Event(Event::Repaired(repair)), Some(recorder)) =
            (&news, self.tape.recorder())
        {
            recorder.on_repair(*repair);
        }
        self.has_started |= matches!(news, News::Started(_));
        Some(news)
    }

    pub fn outlook(&self) -> Outlook {
        let tick = self.game_tick().unwrap_or_default();
        let contest = self.contest.as_ref().filter(|contest| {
            self.watch.is_none()
                && self.is_loaded()
                && contest.phase() != Phase::Finishing
                && !contest.audit().is_rerunning()
        });
        let scheduler = contest.map(Contest::scheduler);
        Outlook {
            tick,
            ticks_ahead: scheduler.map_or(0, Scheduler::ticks_ahead),
            next_command: scheduler.map(|scheduler| scheduler.unrun().end),
        }
    }

    pub fn interpolation(&self, now: Moment) -> f32 {
        match (&self.watch, &self.contest) {
            (Some(watch), _) => watch.follower.interpolation(now),
            (None, contest) => {
                contest.as_ref().map_or(1.0, |contest| contest.scheduler().interpolation(now))
            }
        }
    }

    pub fn stats(&self, now: Moment, mesh: &Mesh) -> Stats {
        let stats = Stats { awaited: self.awaited(now, mesh), ..Stats::default() };
        match (&self.watch, &self.contest) {
            (Some(Watch { follower, .. }), _) => Stats {
                tick: follower.last_run(),
                checksum: follower.checksum(),
                pace: follower.pace(),
                ..stats
            },
            (None, Some(contest)) => {
                let scheduler = contest.scheduler();
                Stats {
                    tick: scheduler.last_game_tick(),
                    turn: scheduler.turn(),
                    turn_length: scheduler.delay() / 2,
                    checksum: contest.checksum(),
                    pace: scheduler.pace(),
                    furthest: scheduler.furthest(),
                    ..stats
                }
            }
            (None, None) => stats,
        }
    }
}

fn feeder(setup: &MatchSetup, after: TickNumber) -> Feeder {
    Feeder::new(setup.kickoff.round, setup.rules.spectator_delay, after)
}
