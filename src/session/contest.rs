//! One match, from loading to the last checksum: the scheduler, the verifier and membership side
//! by side, and the messages between them and the mesh.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::event::{Event, Finished, Phase};
use super::waiting::WaitReporter;
use crate::codec::{self, wire::Malformed};
use crate::game::{Checksum, DropReason};
use crate::ids::{PeerId, PeerSet, Round, SeatId, TickNumber};
use crate::link::Lane;
use crate::lobby::{MatchSetup, Seat};
use crate::lockstep::{self, Awaited, Delay, RawTick, Scheduler, Tail, Terms, WaitReason, Wire};
use crate::membership::{self, Membership, View};
use crate::mesh::{Beat, Mesh, Remote};
use crate::post::{Post, Topic};
use crate::time::{Moment, earliest, millis};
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

/// What a match tells the session.
pub enum News {
    Event(Event),
    Started,
    /// There is a new view, which lacks these and has this host.
    Dropped(Vec<(PeerId, DropReason)>, PeerId),
    Removed(DropReason),
    Abandoned,
    Over(Finished),
}

/// What the game did in a tick.
pub struct Verdict<'a> {
    pub state: Option<Checksum>,
    pub last: bool,
    pub ejected: &'a [SeatId],
}

pub struct Contest {
    round: Round,
    own_id: PeerId,
    own_seat: Option<SeatId>,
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
    waits: WaitReporter,
    news: VecDeque<News>,
}

impl Contest {
    pub fn new(
        now: Moment,
        setup: &MatchSetup,
        silence_timeout: Duration,
        upload_limit: Option<u32>,
    ) -> Self {
        let (own_id, round, rules, view) =
            (setup.own_id(), setup.round, setup.rules, setup.lobby().view());
        let terms = Terms { own_id, round, rate: rules.rate, turns: rules.turns, upload_limit };
        let holders = setup.lobby().seats().iter().map(Seat::holder).collect();
        Self {
            round,
            own_id,
            own_seat: setup.own_seat(),
            silence_timeout,
            scheduler: Scheduler::new(now, terms, &view, holders),
            verifier: Verifier::new(view.peers().without(own_id), rules.check_every),
            membership: Membership::new(own_id, view, silence_timeout),
            excluded: Vec::new(),
            loaded: false,
            started: false,
            stopped_at: None,
            all_compared: true,
            leave_at: None,
            commands_hash: 0,
            waits: WaitReporter::default(),
            news: VecDeque::new(),
        }
    }

    pub fn round(&self) -> Round {
        self.round
    }

    pub fn phase(&self) -> Phase {
        match (self.started, self.stopped_at) {
            (false, _) => Phase::Loading,
            (true, None) => Phase::Playing,
            (true, Some(_)) => Phase::Finishing,
        }
    }

    pub fn own_seat(&self) -> Option<SeatId> {
        self.own_seat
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

    fn view(&self) -> &View {
        self.membership.view()
    }

    fn others(&self) -> PeerSet {
        self.view().peers().without(self.own_id)
    }

    /// Whether it takes a view to put `peer` out.
    pub fn governs(&self, peer: PeerId) -> bool {
        self.started && self.others().contains(peer)
    }

    /// Takes the checksum of the first state, once, and returns the delay that we expect to need.
    pub fn on_loaded(&mut self, now: Moment, state: Checksum, mesh: &Mesh) -> Option<Delay> {
        if std::mem::replace(&mut self.loaded, true) {
            return None;
        }
        self.verifier.record(now, Check { tick: TickNumber(0), state, commands: 0, last: false });
        let round_trips = self
            .others()
            .iter()
            .filter_map(|peer| Some(mesh.link(Remote::Member(peer))?.timing().round_trip()));
        Some(round_trips.max().map_or(Delay::MIN, |longest| self.scheduler.guess_need(longest / 2)))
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
            post.send_all(self.others(), Lane::Prompt, Topic::Start(self.round), &start);
            self.news.push_back(News::Started);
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
        fn decode<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<T, Malformed> {
            codec::decode(body).map_err(|_| Malformed)
        }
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
            Topic::Membership(_) | Topic::Start(_) | Topic::Lobby => {}
        }
        Ok(())
    }

    /// Fills in the next tick if it can run, and returns whether its state is to be checked.
    pub fn begin_tick(&mut self, now: Moment, tick: &mut RawTick) -> Option<bool> {
        self.scheduler.begin_tick(now, tick).then(|| {
            self.commands_hash = tick.hash_onto(self.commands_hash);
            self.verifier.wants(tick.number)
        })
    }

    pub fn end_tick(&mut self, now: Moment, Verdict { state, last, ejected }: Verdict) {
        if !self.scheduler.is_running_tick() {
            return;
        }
        self.scheduler.end_tick(now);
        if let Some(state) = state {
            self.verifier.record(
                now,
                Check {
                    tick: self.scheduler.last_run(),
                    state,
                    commands: self.commands_hash,
                    last,
                },
            );
        }
        if last {
            return self.stop(now);
        }
        for peer in ejected.iter().filter_map(|&seat| self.scheduler.eject(seat)) {
            match peer == self.own_id {
                true => self.news.push_back(News::Removed(DropReason::Ejected)),
                false => self.membership.charge(peer, DropReason::Ejected),
            }
        }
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

    fn halted_since(&self) -> Option<Moment> {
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
        earliest(parts.into_iter().chain([
            self.waits.deadline(self.halted_since()),
            self.gives_up_at(),
            self.leave_at,
        ]))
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
        if is_between_ticks && self.verifier.was_left_behind(self.scheduler.last_run()) {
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

        let halted_since = self.halted_since();
        let awaited =
            self.waits.deadline(halted_since).filter(|&at| now >= at).map(|_| self.awaited(now));
        self.news.extend(self.waits.update(now, halted_since.is_some(), awaited).map(News::Event));
        if self.verifier.is_confirmed()
            && (now >= *self.leave_at.get_or_insert(now + COURTESY)
                || self.verifier.all_confirmed())
        {
            self.news.push_back(News::Over(Finished {
                tick: self.scheduler.last_run(),
                checksum: self.checksum(),
                agreed: self.all_compared && self.verifier.all_agree(),
                unrun: self.scheduler.unrun(),
            }));
        }
    }

    fn read_membership(&mut self, post: &mut Post) {
        while let Some(output) = self.membership.poll_output() {
            let news = match output {
                membership::Output::Send(to, message) => {
                    post.send_all(to, Lane::Prompt, Topic::Membership(self.round), &message);
                    continue;
                }
                membership::Output::Dropped(dropped) => {
                    match dropped.iter().find(|&&(peer, _)| peer == self.own_id) {
                        Some(&(_, reason)) => News::Removed(reason),
                        None => {
                            dropped.iter().for_each(|&(peer, _)| self.verifier.on_departure(peer));
                            News::Dropped(dropped, self.view().host())
                        }
                    }
                }
                // After the last tick nothing is left to decide, and the wait has its own end.
                membership::Output::Isolated | membership::Output::Abandoned
                    if self.stopped_at.is_some() =>
                {
                    continue;
                }
                membership::Output::Isolated => News::Event(Event::Isolated),
                membership::Output::Abandoned => News::Abandoned,
            };
            self.news.push_back(news);
        }
    }

    pub fn poll_news(&mut self) -> Option<News> {
        self.news.pop_front()
    }
}
