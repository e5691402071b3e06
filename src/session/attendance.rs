//! This peer's part in one match. A player has a [`Contest`] and a spectator a [`Watch`]. A player
//! on its way back has first a watch, then both while it is being admitted, and then the contest.

use std::collections::VecDeque;
use std::time::Duration;

use super::chore::{Chore, Docket, Verdict};
use super::config::Limits;
use super::contest::Contest;
use super::event::{Event, Phase, SessionError, Stats};
use super::news::News;
use super::waiting::WaitReporter;
use super::watch::Watch;
use crate::codec::{self, wire::Malformed};
use crate::game::{Checksum, DropReason};
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::lobby::{Lobby, MatchSetup};
use crate::lockstep::{Awaited, Delay};
use crate::membership::{Succession, View};
use crate::mesh::Mesh;
use crate::post::{Post, Topic};
use crate::time::{Moment, earliest};
use crate::transfer::{FeedMessage, Feeder, Handover, Note};

pub struct Attendance {
    setup: MatchSetup,
    limits: Limits,
    is_loaded: bool,
    has_started: bool,
    contest: Option<Contest>,
    watch: Option<Watch>,
    /// It has a journal only while we play.
    feeder: Feeder,
    waits: WaitReporter,
    news: VecDeque<News>,
}

impl Attendance {
    /// For a match that is loading.
    pub fn from_start(now: Moment, setup: MatchSetup, limits: Limits) -> Self {
        let mut attendance = Self::absent(setup, limits);
        match attendance.is_player() {
            true => attendance.contest = Some(Contest::new(now, &attendance.setup, limits)),
            false => attendance.watch = Some(Watch::new(now, &attendance.setup, true, limits)),
        }
        attendance
    }

    /// For a match that we neither play nor watch yet.
    pub fn absent(setup: MatchSetup, limits: Limits) -> Self {
        let feeder = feeder(&setup, TickNumber(0));
        Self {
            setup,
            limits,
            is_loaded: false,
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
            _ if !self.is_loaded || !self.has_started => Phase::Loading,
            (Some(watch), _) if watch.is_spectating() => Phase::Spectating,
            _ => Phase::Rejoining,
        }
    }

    /// Whether all that is left of the match can be watched with no network.
    pub fn is_self_sufficient(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.follower.has_ended())
    }

    /// Takes the checksum of the first state, once. A player gets the delay that it expects to need.
    pub fn on_loaded(
        &mut self,
        now: Moment,
        state: Checksum,
        mesh: &Mesh,
    ) -> Option<Option<Delay>> {
        (!std::mem::replace(&mut self.is_loaded, true)).then_some(())?;
        self.news.extend(self.has_started.then_some(News::Event(Event::Started)));
        Some(self.played().map(|contest| contest.on_loaded(now, state, mesh)))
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
        if !std::mem::replace(&mut self.has_started, true) && self.is_loaded {
            self.news.push_back(News::Event(Event::Started));
        }
        self.news.push_back(News::Started(PeerSet::EMPTY));
    }

    /// We are out of the lobby. What a player has run may be void, and what a spectator has is not.
    pub fn on_away(&mut self) {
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

    fn take_seat(&mut self, now: Moment, handover: Handover) -> Result<(), Malformed> {
        let contest = self.contest.as_mut().filter(|contest| contest.view().contains(handover.to));
        let Some(contest) = contest else { return Ok(()) };
        contest.resume(now, handover)?;
        let (tick, first_unrun) = (contest.standpoint().tick, contest.scheduler().unrun().start);
        (self.watch, self.feeder) = (None, feeder(&self.setup, tick));
        self.news.push_back(News::Event(Event::Rejoined { tick, first_unrun }));
        Ok(())
    }

    pub fn has_chore(&self) -> bool {
        match (&self.watch, &self.contest) {
            (Some(watch), _) => self.is_loaded && watch.follower.has_chore(),
            (None, Some(contest)) => contest.scheduler().has_tick() || self.wants_snapshot(),
            (None, None) => false,
        }
    }

    fn wants_snapshot(&self) -> bool {
        self.feeder.wants_snapshot() && self.phase() == Phase::Playing
    }

    pub fn begin_chore(&mut self, now: Moment, docket: &mut Docket) -> Option<Chore> {
        docket.requests.clear();
        let Some(Watch { follower, .. }) = self.watch.as_mut() else {
            return if self.wants_snapshot() {
                Some(Chore::Snapshot)
            } else {
                self.contest.as_mut()?.begin_tick(now, docket)
            };
        };
        self.is_loaded.then_some(())?;
        follower.begin_restore().map(Chore::Restore).or_else(|| {
            follower
                .begin_tick(&mut docket.tick)
                .map(|(mode, checksum)| Chore::Step { mode, checksum })
        })
    }

    /// There is no `verdict` in a pause.
    pub fn end_tick(&mut self, docket: &Docket, verdict: Option<Verdict>, post: &mut Post) {
        let (state, last) = verdict.map_or((None, false), |verdict| (verdict.state, verdict.last));
        if let Some(watch) = &mut self.watch {
            return watch.follower.end_tick(state, last, post);
        }
        let Some(contest) =
            self.contest.as_mut().filter(|contest| contest.scheduler().is_running_tick())
        else {
            return;
        };
        let (handover, at) = (contest.end_tick(post.now, docket, verdict), contest.standpoint());
        self.feeder.on_tick(post.now, at, verdict.map(|_| &docket.tick), state, last);
        if let Some(handover) = handover {
            self.feeder.note(post.now, at, Note::Handover(Box::new(handover)));
        }
    }

    pub fn on_snapshot(&mut self, snapshot: Option<(Vec<u8>, Checksum)>, post: &mut Post) {
        if let Some(at) = self.played().map(|contest| contest.standpoint()) {
            self.feeder.on_snapshot(at, snapshot, post);
        }
    }

    pub fn on_restored(&mut self, checksum: Checksum) {
        self.watch.iter_mut().for_each(|watch| watch.follower.end_restore(checksum));
    }

    /// `players` are those of the lobby.
    pub fn poll(&mut self, players: PeerSet, post: &mut Post) {
        let others = players.without(self.setup.own_id());
        if let Some(handover) =
            self.watch.as_mut().and_then(|watch| watch.poll(others, &mut self.news, post))
            && self.take_seat(post.now, *handover).is_err()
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
        self.watch_waits(post);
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
        earliest([contest, watch, self.feeder.deadline(), self.waits.deadline(self.halted_since())])
    }

    pub fn poll_news(&mut self) -> Option<News> {
        let news = self.news.pop_front().or_else(|| self.contest.as_mut()?.poll_news())?;
        self.has_started |= matches!(news, News::Started(_));
        Some(news)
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
