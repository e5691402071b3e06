//! A player's part in one match, from loading to the last checksum: the scheduler, the audit and membership side
//! by side, and the messages between them and the mesh.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::chore::{Chore, Docket, Verdict};
use super::config::Limits;
use super::event::{Event, Phase, SessionError};
use super::news::News;
use crate::codec::{decode_message as decode, wire::Malformed};
use crate::desync::{self, Audit, Task};
use crate::game::{Checksum, DropReason, TickMode};
use crate::ids::{PeerId, PeerSet, Round, SeatSet, TickNumber};
use crate::link::{Lane, Link};
use crate::lobby::{MatchSetup, Seat};
use crate::lockstep::{
    self, Awaited, Books, Delay, Duty, Scheduler, Tail, Terms, WaitReason, Wire,
};
use crate::membership::{self, Applicant, End, Membership, Reach, Succession, Timeouts, View};
use crate::mesh::{Beat, Line, Mesh, Remote};
use crate::post::{Post, Topic};
use crate::replay::Repair;
use crate::time::{Moment, earliest, millis};
use crate::transfer::{FeedMessage, Handover, Standpoint};

const LONGEST_COUNTDOWN: Duration = millis(10_000);

/// The scheduler's way into the mesh.
pub struct Lines<'a, 'm> {
    post: &'a mut Post<'m>,
    round: Round,
}

impl Wire for Lines<'_, '_> {
    fn beat(&mut self, to: PeerId, bytes: &[u8], interval: Duration) {
        self.post.mesh.send_beat(self.post.now, to, bytes, interval);
    }

    fn message(&mut self, to: PeerSet, message: &lockstep::Message) {
        let lane = if matches!(message, lockstep::Message::Parcel(..)) {
            Lane::Bulk
        } else {
            Lane::Prompt
        };
        self.post.send_all(to, lane, Topic::Lockstep(self.round), message);
    }

    fn line(&self) -> Option<Line> {
        self.post.mesh.line()
    }

    fn has_bulk(&self) -> bool {
        self.post.mesh.has_bulk()
    }

    fn now(&self) -> Moment {
        self.post.now
    }
}

/// The host's go, which every player passes on: the host may die with only some of them told.
#[derive(Serialize, Deserialize)]
struct Start {
    need: Delay,
    countdown: Duration,
    excluded: Vec<(PeerId, DropReason)>,
}

pub struct Contest {
    round: Round,
    own_id: PeerId,
    is_referee: bool,
    timeouts: Timeouts,
    scheduler: Scheduler,
    audit: Audit,
    /// Its view is the host's to change until the start.
    membership: Membership<Tail>,
    excluded: Vec<(PeerId, DropReason)>,
    loaded: bool,
    started: bool,
    stopped_at: Option<Moment>,
    /// Players whose last seats the game has ejected, on ticks that the others have yet to confirm.
    ejected: Vec<(TickNumber, PeerId)>,
    has_ended: bool,
    news: VecDeque<News>,
}

impl Contest {
    pub fn new(now: Moment, setup: &MatchSetup, limits: Limits) -> Self {
        let (view, holders) =
            (setup.lobby().view(), setup.lobby().seats().iter().map(Seat::holder));
        let mut books = Books::new(holders.collect());
        setup.lobby().saved_match().inspect(|saved| books.resume(saved.tick(), saved.played));
        let scheduler = Scheduler::new(now, terms(setup), &view, books);
        Self::with(scheduler, view, setup, limits)
    }

    /// For the newcomer of `view`. It votes from now on, and plays from [`resume`](Self::resume) on.
    pub fn arriving(now: Moment, view: View, setup: &MatchSetup, limits: Limits) -> Self {
        let scheduler = Scheduler::arriving(now, terms(setup), &view);
        Self { loaded: true, started: true, ..Self::with(scheduler, view, setup, limits) }
    }

    fn with(scheduler: Scheduler, view: View, setup: &MatchSetup, limits: Limits) -> Self {
        let (own_id, played) = (setup.own_id(), scheduler.played());
        let timeouts = Timeouts { silence: limits.silence_timeout, quorum: limits.quorum_timeout };
        let mut audit =
            Audit::new(audit_terms(setup, limits), view.peers().without(own_id), played);
        audit.set_quorum(view.has_quorum());
        Self {
            round: setup.kickoff.round,
            own_id,
            is_referee: setup.lobby().referee() == Some(own_id),
            timeouts,
            scheduler,
            audit,
            membership: Membership::new(own_id, view, timeouts),
            excluded: Vec::new(),
            loaded: false,
            started: false,
            stopped_at: None,
            ejected: Vec::new(),
            has_ended: false,
            news: VecDeque::new(),
        }
    }

    pub fn resume(&mut self, now: Moment, handover: Handover) -> Result<(), Malformed> {
        self.scheduler.resume(now, handover.scheduler)?;
        self.audit.resume(
            handover.audit,
            self.scheduler.last_game_tick(),
            self.scheduler.players(),
            self.scheduler.played(),
        );
        Ok(())
    }

    /// Admits a player who has run `tick`, if it is close enough behind not to make the others wait.
    pub fn admit(&mut self, applicant: Applicant, tick: TickNumber) {
        let is_close = tick + self.scheduler.grace() + self.scheduler.grace()
            >= self.scheduler.last_game_tick();
        let is_out = !self.view().peers().contains(applicant.member.peer);
        if is_close && is_out && self.is_fit_to_follow() && self.audit.is_quiet() {
            self.membership.admit(applicant);
        }
    }

    pub fn standpoint(&self) -> Standpoint {
        let (scheduler, verifier) = (&self.scheduler, self.audit.verifier());
        Standpoint {
            clock: scheduler.last_run(),
            tick: scheduler.last_game_tick(),
            checked: verifier.latest().check.tick,
            pace: scheduler.pace(),
        }
    }

    /// Whether our state on this checked tick is the one that counts. A referee's always is.
    pub fn is_agreed(&self, tick: TickNumber) -> bool {
        self.is_referee || self.audit.verifier().is_agreed(tick)
    }

    /// Whether our state on this checked tick is worth saving, once that is known. It is not in a tie.
    pub fn is_confirmed(&self, tick: TickNumber) -> Option<bool> {
        self.is_agreed(tick).then(|| self.is_referee || self.audit.verifier().has_majority(tick))
    }

    /// Whether the game is on the scheduler's tick, in a state that is not known to be wrong.
    pub fn is_fit_to_follow(&self) -> bool {
        self.phase() == Phase::Playing && !self.audit.is_in_doubt() && !self.audit.is_rerunning()
    }

    pub fn is_isolated(&self) -> bool {
        self.membership.is_isolated()
    }

    /// Whether we are isolated, and would go on by ourselves in time.
    pub fn will_play_on(&self) -> bool {
        self.membership.will_play_on()
    }

    pub fn play_on(&mut self) {
        self.membership.play_on();
    }

    /// The last tick and its checksum, once we have stopped.
    pub fn last_position(&self) -> Option<(TickNumber, Checksum)> {
        self.stopped_at.map(|_| (self.audit.verifier().ran(), self.checksum()))
    }

    pub fn audit(&self) -> &Audit {
        &self.audit
    }

    pub fn audit_mut(&mut self) -> &mut Audit {
        &mut self.audit
    }

    /// The played seats, if the match is to be saved after the tick that has just ended.
    pub fn take_save(&mut self) -> Option<SeatSet> {
        self.scheduler.take_save()
    }

    pub fn is_host(&self) -> bool {
        self.view().host() == self.own_id
    }

    pub fn phase(&self) -> Phase {
        match (self.started, self.stopped_at) {
            (false, _) => Phase::Loading,
            (true, None) => Phase::Playing,
            (true, Some(_)) => Phase::Finishing,
        }
    }

    pub fn checksum(&self) -> Checksum {
        self.audit.verifier().latest().check.state
    }

    pub fn skip_poll(&mut self, now: Moment) {
        self.scheduler.skip_poll(now);
    }

    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    pub fn with_scheduler<T>(
        &mut self,
        post: &mut Post,
        act: impl FnOnce(&mut Scheduler, &mut Lines) -> T,
    ) -> T {
        act(&mut self.scheduler, &mut Lines { post, round: self.round })
    }

    pub fn view(&self) -> &View {
        self.membership.view()
    }

    fn others(&self) -> PeerSet {
        self.view().peers().without(self.own_id)
    }

    /// Whether it takes a view to put `peer` out.
    pub fn governs(&self, peer: PeerId) -> bool {
        self.started && self.others().contains(peer)
    }

    /// Takes the checksum of the first state, and returns the delay that we expect to need.
    pub fn on_loaded(
        &mut self,
        now: Moment,
        checksum: Checksum,
        state: &mut Arc<Vec<u8>>,
        mesh: &Mesh,
    ) -> Delay {
        self.loaded = true;
        self.audit.on_loaded(now, checksum, state);
        let round_trips = self
            .others()
            .iter()
            .filter_map(|peer| Some(mesh.link(Remote::Member(peer))?.timing().round_trip()));
        round_trips
            .max()
            .map_or(Delay::MIN, |longest| self.scheduler.guess_need(longest / 2, mesh.line()))
    }

    pub fn go(
        &mut self,
        countdown: Duration,
        need: Delay,
        post: &mut Post,
    ) -> Result<(), Malformed> {
        self.loaded.then_some(()).ok_or(Malformed)?;
        if !std::mem::replace(&mut self.started, true) {
            self.scheduler.start(post.now + countdown.min(LONGEST_COUNTDOWN), need);
            let start = Start { need, countdown, excluded: self.excluded.clone() };
            let spectators_too = self.others() | post.mesh.linked();
            post.send_all(spectators_too, Lane::Prompt, Topic::Start(self.round), &start);
            self.news
                .extend([News::Started(Some(self.view().clone())), News::Event(Event::Started)]);
        }
        Ok(())
    }

    /// The lobby says that `peer` is out, or we want it to be.
    pub fn on_departure(&mut self, now: Moment, peer: PeerId, reason: DropReason) {
        if self.governs(peer) {
            self.membership.charge(now, peer, reason);
        } else if self.others().contains(peer) {
            self.excluded.push((peer, reason));
            self.scheduler.exclude(peer, reason);
            self.audit.on_departure(peer);
            self.membership = Membership::new(
                self.own_id,
                self.view().without(PeerSet::only(peer)),
                self.timeouts,
            );
        }
    }

    pub fn on_goodbye(&mut self, now: Moment, peer: PeerId) {
        if self.stopped_at.is_none() && !self.scheduler.has_heard(peer) {
            // It has left before it knew of the start, and so without ending its stream.
            self.membership.charge(now, peer, DropReason::Left);
        } else if !self.view().has_quorum() {
            // It has given way to another side.
            self.membership.charge(now, peer, DropReason::Silent);
        }
    }

    /// Has these players dropped for running no ticks, unless a game has asked to wait.
    pub fn give_up_on(&mut self, now: Moment, hung: PeerSet) {
        // After the last tick a repair is all that the match waits for, and it has a deadline of its own.
        let is_repairing = self.stopped_at.is_some() && self.audit.has_open_case();
        if !is_repairing && !self.membership.is_patient(now) {
            hung.iter()
                .for_each(|peer| self.membership.charge(now, peer, DropReason::Unresponsive));
        }
    }

    pub fn extend_wait(&mut self, now: Moment, by: Duration) {
        self.membership.extend_wait(now, by);
    }

    /// Tells the others that we are going, so that they neither wait for us nor count our vote.
    pub fn leave(mut self, reason: DropReason, post: &mut Post) {
        if !self.has_ended && self.view().peers().contains(self.own_id) {
            let now = post.now;
            // An end to our stream would tell the games that we had left by choice.
            if reason != DropReason::Desynced {
                self.audit.leave(post);
                self.with_scheduler(post, |scheduler, lines| scheduler.leave(now, lines));
            }
            self.membership.resign(reason);
            self.read_membership(post);
        }
    }

    pub fn on_beat(&mut self, now: Moment, beat: &Beat) -> Result<(), Malformed> {
        self.scheduler.on_beat(now, beat.from, beat.bytes, beat.sent_at)
    }

    pub fn on_message(
        &mut self,
        from: PeerId,
        topic: Topic,
        body: &[u8],
        post: &mut Post,
    ) -> Result<(), Malformed> {
        match topic {
            _ if topic.round() != Some(self.round) || !self.others().contains(from) => {}
            Topic::Lockstep(_) => {
                let message = decode(body)?;
                self.with_scheduler(post, |scheduler, lines| {
                    scheduler.on_message(from, message, lines)
                })?;
            }
            Topic::Verify(_) | Topic::Inquest(_) => self.audit.on_message(from, topic, body)?,
            Topic::Membership(_) => {
                self.membership.on_message(post.now, from, decode(body)?, &mut self.scheduler);
                self.read_membership(post);
            }
            Topic::Start(_) if !self.started => {
                let Start { need, countdown, excluded } = decode(body)?;
                excluded
                    .into_iter()
                    .for_each(|(peer, reason)| self.on_departure(post.now, peer, reason));
                self.go(countdown / 2, need, post)?;
            }
            _ => {}
        }
        Ok(())
    }

    pub fn has_chore(&self) -> bool {
        self.scheduler.has_tick() || self.audit.has_task()
    }

    pub fn begin_chore(
        &mut self,
        now: Moment,
        Docket { tick, requests, .. }: &mut Docket,
    ) -> Option<Chore> {
        let mode = match self.audit.begin_task() {
            Some(Task::Snapshot) => return Some(Chore::Snapshot { is_for_file: false }),
            Some(Task::Examine(examination)) => return Some(Chore::Examine(examination)),
            Some(Task::Restore(state)) => return Some(Chore::Restore(state)),
            Some(Task::Rerun) => {
                self.audit.fill_rerun(tick);
                TickMode::CatchingUp
            }
            None => match self.scheduler.begin_tick(now, tick, requests)? {
                Duty::Step(mode) => mode,
                Duty::Idle => return Some(Chore::Idle),
            },
        };
        let checksum = self.audit.wants_check(tick.number);
        Some(Chore::Step { mode, checksum, keeps_state: self.audit.wants_checkpoint(tick.number) })
    }

    /// There is no `verdict` in a pause. Returns what a newcomer needs, if one plays from the next tick on.
    pub fn end_tick(
        &mut self,
        now: Moment,
        docket: &mut Docket,
        verdict: Option<Verdict>,
    ) -> Option<Handover> {
        if let Some(Verdict { state, last, .. }) = verdict {
            self.audit.on_tick(now, &docket.tick, state, last, &mut docket.state);
        }
        let (tick, last, ejected) = match verdict {
            Some(verdict) => (docket.tick.number, verdict.last, verdict.ejected),
            None => (self.scheduler.last_game_tick(), false, &[][..]),
        };
        // The scheduler has had its answers to a tick that is run again.
        if !self.scheduler.is_running_tick() {
            self.ejected.retain(|&(on, _)| on != tick || !ejected.is_empty());
            return None;
        }
        for peer in ejected.iter().filter(|_| !last).filter_map(|&seat| self.scheduler.eject(seat))
        {
            self.ejected.push((tick, peer));
            self.audit.compare_now();
        }
        let before = self.scheduler.pace();
        let newcomer = self.scheduler.end_tick(now, &docket.requests);
        if last {
            self.stop(now);
            return None;
        } else if self.scheduler.pace() != before {
            self.news.push_back(News::Event(Event::Pace(self.scheduler.pace())));
        }
        let to = newcomer.filter(|&member| self.view().contains(member))?;
        Some(Handover { to, scheduler: self.scheduler.footing(), audit: self.audit.admit(to.peer) })
    }

    /// The game has restored a state. Returns that state's tick, and our first one that may be wrong.
    pub fn on_restored(
        &mut self,
        now: Moment,
        state: &Arc<Vec<u8>>,
        checksum: Checksum,
    ) -> Option<(TickNumber, TickNumber)> {
        let (tick, since) = self.audit.on_restored(now, state, checksum)?;
        self.ejected.retain(|&(on, _)| on < since || on > tick);
        Some((tick, since))
    }

    /// A wrong state must not be able to put a player out, so an ejection waits for its tick to be confirmed.
    fn carry_out_ejections(&mut self) {
        while let Some(&(tick, peer)) = self.ejected.first()
            && !self.audit.is_rerunning()
            && self.is_confirmed(tick) == Some(true)
        {
            self.ejected.remove(0);
            self.news.push_back(match peer == self.own_id {
                true => News::Removed(DropReason::Ejected),
                false => News::Ejected(peer),
            });
        }
    }

    fn stop(&mut self, now: Moment) {
        self.stopped_at = Some(now);
        self.scheduler.finish();
    }

    /// The audit says whether the match is over: a repair can end it, or take its end back.
    fn follow_audit(&mut self, now: Moment) {
        match (self.phase(), self.audit.verifier().has_stopped()) {
            _ if self.scheduler.is_running_tick() || self.audit.is_rerunning() => {}
            (Phase::Playing, true) => self.stop(now),
            (Phase::Finishing, false) => {
                self.stopped_at = None;
                self.scheduler.go_on(now);
            }
            _ => {}
        }
    }

    /// The end on which all players have stopped, once each has compared it with all the others.
    fn end(&self) -> Option<End> {
        let (verifier, (tick, checksum)) = (self.audit.verifier(), self.last_position()?);
        (verifier.all_confirmed() && self.audit.is_quiet()).then(|| End {
            tick,
            checksum,
            is_void: self.audit.is_void() || !verifier.all_agree(),
            confirmed_by: verifier.peers() | PeerSet::only(self.own_id),
        })
    }

    pub fn halted_since(&self) -> Option<Moment> {
        let is_awaiting_the_end = !self.has_ended && !self.others().is_empty();
        self.scheduler.stalled_since().or(self.stopped_at.filter(|_| is_awaiting_the_end))
    }

    /// Whom we are waiting for: to run a tick, to compare the last one, or to decide on the end.
    pub fn awaited(&self, now: Moment, mesh: &Mesh) -> Vec<Awaited> {
        let (verifier, others) = (self.audit.verifier(), self.others());
        let mut awaited = match self.stopped_at {
            None => self.scheduler.awaited(now),
            Some(_) => {
                let by_stage = [
                    verifier.unsettled(),
                    others - mesh.answering(now),
                    verifier.unconfirmed(),
                    others & PeerSet::only(self.view().host()),
                ];
                let first = by_stage.into_iter().find(|peers| !peers.is_empty());
                self.scheduler.explain(now, first.unwrap_or(others))
            }
        };
        for silent in awaited.iter_mut().filter(|awaited| awaited.reason == WaitReason::Silent) {
            let link = mesh.link(Remote::Member(silent.peer));
            let since = link.and_then(Link::silent_since).unwrap_or(now);
            silent.dropped_in = self.membership.drops_at(silent.peer, since).map(|at| at - now);
        }
        awaited
    }

    pub fn deadline(&self) -> Option<Moment> {
        earliest([self.scheduler.deadline(), self.audit.deadline(), self.membership.deadline()])
    }

    pub fn poll(&mut self, post: &mut Post) {
        let now = post.now;
        // First, so that their messages ride with a beat.
        self.poll_audit(post);
        self.follow_audit(now);
        self.carry_out_ejections();
        // A new view can leave nobody to wait for, and so let the match end.
        while self.started && self.poll_membership(post) {
            self.poll_audit(post);
            self.follow_audit(now);
        }
        self.with_scheduler(post, |scheduler, lines| scheduler.poll(now, lines));
    }

    /// Returns whether the view has changed.
    fn poll_membership(&mut self, post: &mut Post) -> bool {
        let before = self.view().number();
        self.membership.set_end(self.end());
        let reach = Reach {
            linked: post.mesh.linked(),
            silences: post.mesh.silences(),
            server_heard_at: post.mesh.server_heard_at(),
        };
        self.membership.poll(post.now, reach, &mut self.scheduler);
        self.read_membership(post);
        self.view().number() != before
    }

    fn poll_audit(&mut self, post: &mut Post) {
        let margin = self.scheduler.pace().paused_by.is_none().then(|| 2 * self.scheduler.grace());

        self.audit.poll(self.view().host(), margin, post);
        while let Some(output) = self.audit.poll_output() {
            self.news.push_back(match output {
                desync::Output::Desync(desync) => News::Event(Event::Desync(desync)),
                desync::Output::Diagnosed(diagnosis) => News::Event(Event::Diagnosed(diagnosis)),
                desync::Output::Repaired { peer, since, tick } => {
                    News::Event(Event::Repaired(Repair { peer, since, tick }))
                }
                desync::Output::LastAgreed(state) => News::LastAgreed(state),
                desync::Output::Unrepairable => News::Failed(SessionError::BadSnapshot),
                desync::Output::Drop(peer) if peer == self.own_id => {
                    News::Removed(DropReason::Desynced)
                }
                desync::Output::Drop(peer) => {
                    self.membership.charge(post.now, peer, DropReason::Desynced);
                    continue;
                }
            });
        }
    }

    fn read_membership(&mut self, post: &mut Post) {
        while let Some(output) = self.membership.poll_output() {
            let news = match output {
                membership::Output::Send(to, message) => {
                    post.send_all(to, Lane::Prompt, Topic::Membership(self.round), &message);
                    continue;
                }
                membership::Output::Installed(succession) => self.on_view(succession, post),
                membership::Output::Ended(ending) => {
                    self.has_ended = true;
                    News::Over(Some(ending))
                }
                membership::Output::Parted(peers) => {
                    peers.iter().for_each(|peer| post.close(Remote::Member(peer)));
                    continue;
                }
                membership::Output::ProbeServers => {
                    post.mesh.probe_servers(post.now);
                    continue;
                }
                membership::Output::Isolated => News::Isolated(true),
                membership::Output::Reunited => News::Isolated(false),
            };
            self.news.push_back(news);
        }
    }

    fn on_view(&mut self, succession: Succession, post: &mut Post) -> News {
        if let Some(&(_, reason)) =
            succession.dropped.iter().find(|&&(peer, _)| peer == self.own_id)
        {
            return News::Removed(reason);
        }
        self.audit.set_quorum(succession.view.has_quorum());
        succession.dropped.iter().for_each(|&(peer, _)| self.audit.on_departure(peer));
        if let Some(newcomer) = succession.admitted {
            // On both lanes, as it must come before all else on each.
            for lane in [Lane::Prompt, Lane::Bulk] {
                let message = FeedMessage::Admitted(succession.view.clone());
                post.send_all(
                    PeerSet::only(newcomer.peer),
                    lane,
                    Topic::Feed(self.round),
                    &message,
                );
            }
            self.with_scheduler(post, |scheduler, lines| {
                scheduler.admit(newcomer, succession.view.number(), lines)
            });
        }
        News::Installed(succession)
    }

    pub fn has_news(&self) -> bool {
        !self.news.is_empty() || !self.audit.is_quiet()
    }

    pub fn poll_news(&mut self) -> Option<News> {
        self.news.pop_front()
    }
}

fn audit_terms(setup: &MatchSetup, limits: Limits) -> desync::Terms {
    desync::Terms {
        own_id: setup.own_id(),
        round: setup.kickoff.round,
        first: setup.first_tick(),
        tick_rate: setup.tick_rate(),
        check_every: setup.rules.check_every,
        recovery: setup.rules.recovery,
        referee: setup.lobby().referee(),
        trusts_host: setup.rules.trusts_host,
        memory: limits.desync_memory,
        silence_timeout: limits.silence_timeout,
        repair_timeout: limits.rejoin_timeout,
    }
}

fn terms(setup: &MatchSetup) -> Terms {
    let (own_id, round, rules) = (setup.own_id(), setup.kickoff.round, setup.rules);
    Terms {
        own_id,
        round,
        rate: rules.rate,
        turns: rules.turns,
        slowest: rules.slowest,
        referee: setup.lobby().referee(),
    }
}
