//! A player's part in one match, from loading to the last checksum: the scheduler, the verifier and membership side
//! by side, and the messages between them and the mesh.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::chore::{Chore, Docket, Verdict};
use super::config::Limits;
use super::event::{Event, Finished, Phase};
use super::news::News;
use crate::codec::{decode_message as decode, wire::Malformed};
use crate::game::{Checksum, DropReason};
use crate::ids::{PeerId, PeerSet, Round, TickNumber};
use crate::link::Lane;
use crate::lobby::{MatchSetup, Seat};
use crate::lockstep::{self, Awaited, Delay, Duty, Scheduler, Tail, Terms, WaitReason, Wire};
use crate::membership::{self, Member, Membership, Succession, View};
use crate::mesh::{Beat, Mesh, Remote};
use crate::post::{Post, Topic};
use crate::time::{Moment, earliest, millis};
use crate::transfer::{FeedMessage, Handover, Standpoint};
use crate::verify::{self, Check, Verifier};

/// Once we have all last checksums, how long we stay for peers that may still lack ours.
const COURTESY: Duration = millis(3000);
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

    fn is_congested(&self) -> bool {
        self.post.mesh.is_congested(self.post.now)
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
    silence_timeout: Duration,
    scheduler: Scheduler,
    verifier: Verifier,
    /// Its view is the host's to change until the start.
    membership: Membership<Tail>,
    excluded: Vec<(PeerId, DropReason)>,
    loaded: bool,
    started: bool,
    stopped_at: Option<Moment>,
    /// Every peer that was still answering has compared its last checksum with ours.
    all_compared: bool,
    leave_at: Option<Moment>,
    commands_hash: u64,
    news: VecDeque<News>,
}

impl Contest {
    pub fn new(now: Moment, setup: &MatchSetup, limits: Limits) -> Self {
        let (view, holders) =
            (setup.lobby().view(), setup.lobby().seats().iter().map(Seat::holder));
        let scheduler = Scheduler::new(now, terms(setup, limits), &view, holders.collect());
        Self::with(scheduler, view, setup, limits)
    }

    /// For the newcomer of `view`. It votes from now on, and plays from [`resume`](Self::resume) on.
    pub fn arriving(now: Moment, view: View, setup: &MatchSetup, limits: Limits) -> Self {
        let scheduler = Scheduler::arriving(now, terms(setup, limits), &view);
        Self { loaded: true, started: true, ..Self::with(scheduler, view, setup, limits) }
    }

    fn with(
        scheduler: Scheduler,
        view: View,
        setup: &MatchSetup,
        Limits { silence_timeout, .. }: Limits,
    ) -> Self {
        let own_id = setup.own_id();
        Self {
            round: setup.kickoff.round,
            own_id,
            is_referee: setup.lobby().referee() == Some(own_id),
            silence_timeout,
            scheduler,
            verifier: Verifier::new(view.peers().without(own_id), setup.rules.check_every),
            membership: Membership::new(own_id, view, silence_timeout),
            excluded: Vec::new(),
            loaded: false,
            started: false,
            stopped_at: None,
            all_compared: true,
            leave_at: None,
            commands_hash: 0,
            news: VecDeque::new(),
        }
    }

    pub fn resume(&mut self, now: Moment, handover: Handover) -> Result<(), Malformed> {
        self.scheduler.resume(now, handover.scheduler)?;
        self.verifier.resume(handover.verifier, self.scheduler.players());
        self.commands_hash = handover.commands_hash;
        Ok(())
    }

    /// Admits a player who has run `tick`, if it is close enough behind not to make the others wait.
    pub fn admit(&mut self, member: Member, tick: TickNumber) {
        let is_close = tick + self.scheduler.grace() + self.scheduler.grace()
            >= self.scheduler.last_game_tick();
        if is_close && self.phase() == Phase::Playing && !self.view().peers().contains(member.peer)
        {
            self.membership.admit(member);
        }
    }

    pub fn standpoint(&self) -> Standpoint {
        let Self { scheduler, verifier, .. } = self;
        Standpoint {
            clock: scheduler.last_run(),
            tick: scheduler.last_game_tick(),
            checked: verifier.latest().tick,
            pace: scheduler.pace(),
        }
    }

    /// Whether our state on this checked tick is the one that counts. A referee's always is.
    pub fn is_agreed(&self, tick: TickNumber) -> bool {
        self.is_referee || self.verifier.is_agreed(tick)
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
        self.verifier.latest().state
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
    pub fn on_loaded(&mut self, now: Moment, state: Checksum, mesh: &Mesh) -> Delay {
        self.loaded = true;
        self.verifier.record(now, Check { tick: TickNumber(0), state, commands: 0, last: false });
        let round_trips = self
            .others()
            .iter()
            .filter_map(|peer| Some(mesh.link(Remote::Member(peer))?.timing().round_trip()));
        round_trips.max().map_or(Delay::MIN, |longest| self.scheduler.guess_need(longest / 2))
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
            self.news.extend([News::Started(self.view().peers()), News::Event(Event::Started)]);
        }
        Ok(())
    }

    /// The lobby says that `peer` is out, or we want it to be.
    pub fn on_departure(&mut self, peer: PeerId, reason: DropReason) {
        if self.governs(peer) {
            self.membership.charge(peer, reason);
        } else if self.others().contains(peer) {
            self.excluded.push((peer, reason));
            self.scheduler.exclude(peer, reason);
            self.verifier.on_departure(peer);
            self.membership = Membership::new(
                self.own_id,
                self.view().without(PeerSet::only(peer)),
                self.silence_timeout,
            );
        }
    }

    /// A peer that has compared its last checksum with ours needs no view to go.
    pub fn on_goodbye(&mut self, peer: PeerId) {
        if self.stopped_at.is_some() && !self.verifier.unsettled().contains(peer) {
            self.verifier.on_departure(peer);
        } else if self.stopped_at.is_none() && !self.scheduler.has_heard(peer) {
            // It left before it knew of the start, and so without resigning.
            self.membership.charge(peer, DropReason::Left);
        }
    }

    /// Has these players dropped for running no ticks, unless a game has asked to wait.
    pub fn give_up_on(&mut self, now: Moment, hung: PeerSet) {
        if self.stopped_at.is_none() && !self.membership.is_patient(now) {
            hung.iter().for_each(|peer| self.membership.charge(peer, DropReason::Unresponsive));
        }
    }

    pub fn extend_wait(&mut self, now: Moment, by: Duration) {
        self.membership.extend_wait(now, by);
    }

    /// Tells the others that we are going, so that they neither wait for us nor count our vote.
    pub fn leave(mut self, reason: DropReason, post: &mut Post) {
        if self.started && self.view().peers().contains(self.own_id) {
            let now = post.now;
            self.with_scheduler(post, |scheduler, lines| scheduler.leave(now, lines));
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
            Topic::Verify(_) => self.verifier.on_message(from, decode(body)?),
            Topic::Membership(_) if self.started => {
                self.membership.on_message(post.now, from, decode(body)?, &mut self.scheduler);
                self.read_membership(post);
            }
            Topic::Start(_) if !self.started => {
                let Start { need, countdown, excluded } = decode(body)?;
                excluded.into_iter().for_each(|(peer, reason)| self.on_departure(peer, reason));
                self.go(countdown / 2, need, post)?;
            }
            _ => {}
        }
        Ok(())
    }

    pub fn begin_tick(
        &mut self,
        now: Moment,
        Docket { tick, requests }: &mut Docket,
    ) -> Option<Chore> {
        let Duty::Step(mode) = self.scheduler.begin_tick(now, tick, requests)? else {
            return Some(Chore::Idle);
        };
        self.commands_hash = tick.hash_onto(self.commands_hash);
        Some(Chore::Step { mode, checksum: self.verifier.wants(tick.number) })
    }

    /// There is no `verdict` in a pause. Returns what a newcomer needs, if one plays from the next tick on.
    pub fn end_tick(
        &mut self,
        now: Moment,
        docket: &Docket,
        verdict: Option<Verdict>,
    ) -> Option<Handover> {
        let Verdict { state, last, ejected } =
            verdict.unwrap_or(Verdict { state: None, last: false, ejected: &[] });
        if let Some(state) = state {
            self.verifier.record(
                now,
                Check { tick: docket.tick.number, state, commands: self.commands_hash, last },
            );
        }
        for peer in ejected.iter().filter(|_| !last).filter_map(|&seat| self.scheduler.eject(seat))
        {
            match peer == self.own_id {
                true => self.news.push_back(News::Removed(DropReason::Ejected)),
                false => self.news.push_back(News::Ejected(peer)),
            }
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
        self.verifier.admit(to.peer);
        Some(Handover {
            to,
            scheduler: self.scheduler.footing(),
            verifier: self.verifier.footing(),
            commands_hash: self.commands_hash,
        })
    }

    fn stop(&mut self, now: Moment) {
        self.stopped_at = Some(now);
        self.scheduler.finish();
        self.verifier.stop();
    }

    /// A view has had time to put out whoever is silent, so whoever is left is stuck.
    fn gives_up_at(&self) -> Option<Moment> {
        self.stopped_at
            .filter(|_| !self.verifier.is_confirmed())
            .map(|at| at + self.silence_timeout * 2)
    }

    pub fn halted_since(&self) -> Option<Moment> {
        self.scheduler.stalled_since().or(self.gives_up_at().and(self.stopped_at))
    }

    /// Whom we are waiting for: to run a tick, or to compare the last one.
    pub fn awaited(&self, now: Moment) -> Vec<Awaited> {
        let mut awaited = match self.stopped_at {
            None => self.scheduler.awaited(now),
            Some(_) => self.scheduler.explain(now, self.verifier.unsettled()),
        };
        for silent in awaited.iter_mut().filter(|awaited| awaited.reason == WaitReason::Silent) {
            silent.dropped_in = self.membership.drops_at(silent.peer).map(|at| at - now);
        }
        awaited
    }

    pub fn deadline(&self) -> Option<Moment> {
        let parts =
            [self.scheduler.deadline(), self.verifier.deadline(), self.membership.deadline()];
        earliest(parts.into_iter().chain([self.gives_up_at(), self.leave_at]))
    }

    pub fn poll(&mut self, post: &mut Post) {
        let now = post.now;
        if self.started {
            self.membership.poll(
                now,
                post.mesh.linked(),
                post.mesh.silences(),
                &mut self.scheduler,
            );
            self.read_membership(post);
        }
        let is_between_ticks = self.phase() == Phase::Playing && !self.scheduler.is_running_tick();
        if is_between_ticks && self.verifier.was_left_behind(self.scheduler.last_game_tick()) {
            self.stop(now);
        }
        if self.gives_up_at().is_some_and(|at| now >= at) {
            self.all_compared =
                self.awaited(now).iter().all(|awaited| awaited.reason == WaitReason::Silent);
            self.verifier.unsettled().iter().for_each(|peer| self.verifier.on_departure(peer));
        }
        // First, so that its messages ride with a beat.
        self.verifier.poll(now);
        while let Some(output) = self.verifier.poll_output() {
            match output {
                verify::Output::Send(to, message) => {
                    post.send_all(to, Lane::Prompt, Topic::Verify(self.round), &message)
                }
                verify::Output::Desync(desync) => {
                    self.news.push_back(News::Event(Event::Desync(desync)))
                }
            }
        }
        self.with_scheduler(post, |scheduler, lines| scheduler.poll(now, lines));

        if self.verifier.is_confirmed()
            && (now >= *self.leave_at.get_or_insert(now + COURTESY)
                || self.verifier.all_confirmed())
        {
            self.news.push_back(News::Over(Event::Finished(Finished {
                tick: self.scheduler.last_game_tick(),
                checksum: self.checksum(),
                agreed: self.all_compared && self.verifier.all_agree(),
                unrun: self.scheduler.unrun(),
            })));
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
                // After the last tick nothing is left to decide, and the wait has its own end.
                membership::Output::Isolated if self.stopped_at.is_some() => continue,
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
        succession.dropped.iter().for_each(|&(peer, _)| self.verifier.on_departure(peer));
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

    pub fn poll_news(&mut self) -> Option<News> {
        self.news.pop_front()
    }
}

fn terms(setup: &MatchSetup, Limits { upload_limit, .. }: Limits) -> Terms {
    let (own_id, round, rules) = (setup.own_id(), setup.kickoff.round, setup.rules);
    Terms {
        own_id,
        round,
        rate: rules.rate,
        turns: rules.turns,
        slowest: rules.slowest,
        referee: setup.lobby().referee(),
        upload_limit,
    }
}
