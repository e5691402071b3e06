//! A player's parts in one match, and the wiring between them: the scheduler, membership, the desync
//! monitor and the result.

mod trailing;

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::codec::decode_message as decode;
use crate::codec::wire::Malformed;
use crate::game::{DropReason, TickMode};
use crate::ids::{MatchNumber, PeerId, PeerSet, TickNumber};
use crate::lobby::{MatchSetup, Seat};
use crate::lockstep::membership::{self, Timeouts};
use crate::lockstep::{
    Applicant, Awaited, Delay, Membership, ReplicatedState, Scheduler, SchedulerConfig, Tail,
    TickAction, View, ViewChange, WaitReason,
};
use crate::log::{TickLog, TickPosition};
use crate::net::{Links, Net, Topic};
use crate::planted::{self, Bug};
use crate::session::config::Limits;
use crate::session::event::{Event, Phase, SessionError};
use crate::session::output::Output;
use crate::session::request::{GameRequest, StepResult, TickBuffers};
use crate::sync::rejoin::{self, Handover};
use crate::sync::{self, Received, SyncClient, SyncServer, Wanted};
use crate::time::{Moment, earliest, millis};
use crate::verify::{
    self, DesyncMonitor, FinalResult, HeldState, MonitorConfig, ResultTracker, Task,
};

const LONGEST_COUNTDOWN: Duration = millis(10_000);

/// The host's go, which every player passes on: the host may die with only some of them told.
#[derive(Serialize, Deserialize)]
struct Start {
    need: Delay,
    countdown: Duration,
    excluded: Vec<(PeerId, DropReason)>,
}

/// To compare the last checksums, to decide on the result and to hear of it, with one to spare.
const ROUND_TRIPS_TO_END: u32 = 5;

pub struct PlayerMatch {
    number: MatchNumber,
    own_id: PeerId,
    timeouts: Timeouts,
    pub scheduler: Scheduler,
    pub monitor: DesyncMonitor,
    /// Its view is the host's to change until the start.
    pub membership: Membership<Tail>,
    pub result: ResultTracker,
    /// For a repair.
    client: SyncClient,
    /// Those who have gone before the start.
    excluded: Vec<(PeerId, DropReason)>,
    /// The spectators from before the start that have yet to be told of it, as there was no link to them.
    untold: PeerSet,
    /// The monitor cannot judge these yet, as our game is behind the view.
    held_back: VecDeque<(PeerId, verify::Message)>,
    /// The others have ended the match while we trail, and we run on to their last tick.
    decided: Option<FinalResult>,
    /// When the present view came.
    viewed_at: Moment,
    pub is_loaded: bool,
    has_started: bool,
    pub output: VecDeque<Output>,
}

impl PlayerMatch {
    /// For a returning player, `admitted` is the view that has it. It votes from now on, and plays from
    /// [`resume`](Self::resume) on.
    pub fn new(now: Moment, setup: &MatchSetup, admitted: Option<View>, limits: Limits) -> Self {
        let (own_id, number, rules, lobby) =
            (setup.own_id(), setup.start.match_number, setup.rules, setup.lobby());
        let referee = lobby.referee();
        let config = SchedulerConfig {
            own_id,
            match_number: number,
            rate: rules.rate,
            turns: rules.turns,
            slowest: rules.slowest,
            tolerance: rules.tolerance,
            hang_timeout: limits.hang_timeout,
        };
        let is_returning = admitted.is_some();
        let view = admitted.unwrap_or_else(|| lobby.view());
        let scheduler = if is_returning {
            Scheduler::arriving(now, config, &view)
        } else {
            let mut replicated =
                ReplicatedState::new(lobby.seats().iter().map(Seat::holder).collect());
            lobby.saved_match().inspect(|saved| replicated.resume(saved.tick(), saved.played));
            Scheduler::new(now, config, &view, replicated)
        };
        let config = MonitorConfig {
            own_id,
            first: setup.first_tick(),
            tick_rate: setup.tick_rate(),
            check_every: rules.check_every,
            recovery: rules.recovery,
            referee,
            trusts_host: rules.trusts_host,
            memory: limits.desync_memory,
            silence_timeout: limits.silence_timeout,
            repair_timeout: limits.rejoin_timeout,
        };
        let mut monitor =
            DesyncMonitor::new(config, view.neighbours_of(own_id), scheduler.played());
        monitor.set_quorum(view.has_quorum());
        let timeouts = Timeouts { silence: limits.silence_timeout, quorum: limits.quorum_timeout };
        Self {
            number,
            own_id,
            timeouts,
            scheduler,
            monitor,
            membership: Membership::new(own_id, view, timeouts),
            result: ResultTracker::default(),
            client: SyncClient::new(number),
            excluded: Vec::new(),
            untold: if is_returning {
                PeerSet::EMPTY
            } else {
                lobby.neighbours_of(own_id) - lobby.players()
            },
            held_back: VecDeque::new(),
            decided: None,
            viewed_at: now,
            is_loaded: is_returning,
            has_started: is_returning,
            output: VecDeque::new(),
        }
    }

    pub fn resume(&mut self, now: Moment, handover: Handover) -> Result<(), Malformed> {
        let scheduler = &mut self.scheduler;
        scheduler.resume(now, handover.scheduler)?;
        self.monitor.resume(
            handover.monitor,
            scheduler.last_game_tick(),
            scheduler.players(),
            scheduler.played(),
        );
        Ok(())
    }

    /// Admits a player who has run `tick`, if it is close enough behind not to make the others wait.
    pub fn admit(&mut self, applicant: Applicant, tick: TickNumber) {
        let is_close = tick + 2 * self.scheduler.grace() >= self.scheduler.last_game_tick();
        if is_close
            && self.view().can_admit(&applicant)
            && self.is_fit_to_follow()
            && self.monitor.is_quiet()
        {
            self.membership.admit(applicant);
        }
    }

    pub fn position(&self) -> TickPosition {
        TickPosition {
            clock: self.scheduler.last_run(),
            tick: self.scheduler.last_game_tick(),
            checked: self.monitor.verifier().latest().check.tick,
            pace: self.scheduler.pace(),
        }
    }

    /// Whether the game is on the scheduler's tick, in a state that is not known to be wrong.
    pub fn is_fit_to_follow(&self) -> bool {
        self.phase() == Phase::Playing
            && !self.monitor.is_in_doubt()
            && !self.monitor.is_rerunning()
            && !self.scheduler.must_rewind()
    }

    pub fn phase(&self) -> Phase {
        match (self.has_started, self.result.has_stopped()) {
            (false, _) => Phase::Loading,
            (true, false) => Phase::Playing,
            (true, true) => Phase::Finishing,
        }
    }

    pub fn view(&self) -> &View {
        self.membership.view()
    }

    fn others(&self) -> PeerSet {
        self.view().peers().without(self.own_id)
    }

    /// Whether it takes a view to put `peer` out.
    pub fn has_voter(&self, peer: PeerId) -> bool {
        self.has_started && self.others().contains(peer)
    }

    pub fn go(&mut self, countdown: Duration, need: Delay, net: &mut Net) -> Result<(), Malformed> {
        if !self.is_loaded {
            return Err(Malformed);
        } else if !std::mem::replace(&mut self.has_started, true) {
            self.scheduler.start(net.now + countdown.min(LONGEST_COUNTDOWN), need, net);
            let start = Start { need, countdown, excluded: self.excluded.clone() };
            net.send_all(self.others() | net.linked(), Topic::Start(self.number), &start);
            self.untold = self.untold - net.linked();
            self.output.extend([Output::Started(Some(self.view().clone())), Event::Started.into()]);
        }
        Ok(())
    }

    /// The lobby says that `peer` is out, or we want it to be.
    pub fn on_departure(&mut self, now: Moment, peer: PeerId, reason: DropReason) {
        if self.has_voter(peer) {
            self.membership.accuse(now, peer, reason);
        } else if self.others().contains(peer) {
            self.excluded.push((peer, reason));
            self.scheduler.exclude(peer, reason);
            self.monitor.on_departure(peer);
            self.membership = Membership::new(
                self.own_id,
                self.view().without(PeerSet::only(peer)),
                self.timeouts,
            );
        }
    }

    /// A member of the view has closed its link.
    pub fn on_goodbye(&mut self, now: Moment, peer: PeerId) {
        // One that left before it knew of the start has not ended its stream. Any other that has not
        // resigned has gone on without us, or has given way to another side.
        let has_left = !self.result.has_stopped() && !self.scheduler.has_heard(peer);
        self.membership.accuse(
            now,
            peer,
            if has_left { DropReason::Left } else { DropReason::Silent },
        );
    }

    /// Tells the others that we are going, so that they neither wait for us nor count our vote.
    pub fn leave(mut self, reason: DropReason, server: &mut SyncServer, net: &mut Net) {
        if !self.membership.has_ended() && self.view().peers().contains(self.own_id) {
            // An end to our stream would tell the games that we had left by choice.
            if reason != DropReason::Desynced {
                self.monitor.leave();
                self.read_monitor(server, net);
                self.scheduler.leave(net);
            }
            self.membership.resign(reason);
            self.read_membership(net);
        }
    }

    pub fn on_message(
        &mut self,
        from: PeerId,
        topic: Topic,
        body: &[u8],
        net: &mut Net,
    ) -> Result<(), Malformed> {
        match topic {
            _ if !self.others().contains(from) => {}
            Topic::Lockstep(_) => self.scheduler.on_message(from, decode(body)?, net)?,
            Topic::Verify(_) => self.on_verify_message(from, decode(body)?),
            Topic::Membership(_) => {
                self.membership.on_message(net.now, from, decode(body)?, &mut self.scheduler);
                self.read_membership(net);
            }
            Topic::Start(_) if !self.has_started => {
                let Start { need, countdown, excluded } = decode(body)?;
                excluded
                    .into_iter()
                    .for_each(|(peer, reason)| self.on_departure(net.now, peer, reason));
                self.go(countdown / 2, need, net)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes either side's message of a repair.
    pub fn on_sync_message(
        &mut self,
        from: PeerId,
        message: sync::Message,
    ) -> Result<(), Malformed> {
        if let sync::Message::Request(_, Wanted::Repair(request)) = message {
            if self.others().contains(from) {
                self.monitor.on_state_request(from, request);
            }
            return Ok(());
        }
        match (self.client.on_message(from, message)?, self.monitor.repair()) {
            (Some(Received::SnapshotBegun(tick)), Some(repair)) => {
                repair.on_state_begun(from, tick)
            }
            (Some(Received::Snapshot(header, state)), Some(repair)) => {
                let state = HeldState {
                    checkpoint: header.checkpoint,
                    played: header.played,
                    state: state.into(),
                };
                repair.on_state(from, state, header.lead_up);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn begin_request(
        &mut self,
        now: Moment,
        log: &TickLog,
        buffers: &mut TickBuffers,
    ) -> Option<GameRequest> {
        let TickBuffers { tick, requests, .. } = buffers;
        let mode = match self.monitor.begin_task(log) {
            Some(Task::Snapshot) => return Some(GameRequest::Snapshot { is_for_file: false }),
            Some(Task::Diff(job)) => return Some(GameRequest::Diff(job)),
            Some(Task::Restore(state)) => return Some(GameRequest::Restore(state)),
            Some(Task::Rerun(number)) => {
                log.fill(number, tick);
                tick.commands.retain(|_| !planted::is(Bug::RerunLosesCommands));
                TickMode::CatchingUp
            }
            None => match self.scheduler.begin_tick(now, tick, requests)? {
                TickAction::Step(mode) => mode,
                TickAction::Idle => return Some(GameRequest::Idle),
            },
        };
        let (checksum, keeps_state) =
            (self.monitor.wants_check(tick.number), self.monitor.wants_to_pin(tick.number));
        Some(GameRequest::Step { mode, checksum, keeps_state })
    }

    /// There is no `step` in a pause. Returns what a returning player needs, if one plays from the next tick on.
    pub fn end_tick(
        &mut self,
        now: Moment,
        buffers: &mut TickBuffers,
        step: Option<StepResult>,
    ) -> Option<Handover> {
        if let Some(StepResult { checksum, is_last, .. }) = step {
            self.monitor.on_tick(now, &buffers.tick, checksum, is_last, &mut buffers.state);
        }
        let (is_last, ejected) = step.map_or((false, &[][..]), |step| (step.is_last, step.ejected));
        // The scheduler has had its answers to a tick that is run again.
        if !self.scheduler.is_running_tick() {
            if ejected.is_empty() {
                self.monitor.cancel_ejections();
            }
            return None;
        }
        for peer in
            ejected.iter().filter(|_| !is_last).filter_map(|&seat| self.scheduler.eject(seat))
        {
            self.monitor.hold_ejection(peer);
        }
        let before = self.scheduler.pace();
        let newcomer = self.scheduler.end_tick(now, &buffers.requests);
        if is_last {
            self.result = ResultTracker::Stopped(now);
            self.scheduler.finish();
            return None;
        } else if self.scheduler.pace() != before {
            self.output.push_back(Event::Pace(self.scheduler.pace()).into());
        }
        let neighbours = || self.view().neighbours_of(self.own_id);
        let to = newcomer
            .filter(|&member| self.view().contains(member) && neighbours().contains(member.peer))?;
        Some(Handover {
            to,
            scheduler: self.scheduler.state(),
            monitor: self.monitor.admit(to.peer),
        })
    }

    pub fn halted_since(&self) -> Option<Moment> {
        self.scheduler
            .stalled_since()
            .or(self.result.waiting_since().filter(|_| !self.others().is_empty()))
    }

    /// Whom we are waiting for: to run a tick, to compare the last one, or to decide on the end.
    pub fn awaited(&self, net: &Net) -> Vec<Awaited> {
        let mut awaited = if self.result.has_stopped() {
            let late = ResultTracker::awaited(
                &self.monitor,
                self.view().neighbours_of(self.own_id),
                net.answering(),
                self.view().host(),
            );
            let mut late = self.scheduler.explain(net.now, late);
            // Nobody runs ticks now, and that shows no busy game until the end has had its round trips.
            let waited =
                self.result.waiting_since().map_or(Duration::ZERO, |since| net.now - since);
            let expected =
                net.members().map(|(_, link)| link.round_trip * ROUND_TRIPS_TO_END).max();
            if Some(waited) <= expected {
                let busy = late.iter_mut().filter(|one| one.reason == WaitReason::Busy);
                busy.for_each(|one| one.reason = WaitReason::Lag);
            }
            late
        } else {
            self.scheduler.awaited(net.now)
        };
        for silent in awaited.iter_mut().filter(|awaited| awaited.reason == WaitReason::Silent) {
            let since =
                net.status(silent.peer).and_then(|link| link.silent_since).unwrap_or(net.now);
            let trails_at = self
                .scheduler
                .trails_at(silent.peer, net.now)
                .map(|at| at.max(self.membership.extended_until()));
            silent.dropped_in = earliest([trails_at, self.membership.drops_at(silent.peer, since)])
                .map(|at| at - net.now);
        }
        awaited
    }

    pub fn deadline(&self) -> Option<Moment> {
        earliest([self.scheduler.deadline(), self.monitor.deadline(), self.membership.deadline()])
    }

    pub fn poll(&mut self, log: &TickLog, server: &mut SyncServer, net: &mut Net) {
        // The scheduler goes last, so that the others' messages ride with an input packet. A new view can
        // leave nobody to wait for, and so let the match end.
        self.release_held_back();
        self.read_scheduler(net);
        loop {
            let margin = self.scheduler.pace().paused_by.is_none().then(|| self.scheduler.margin());
            self.monitor.poll(self.view().host(), margin, log, net);
            self.read_monitor(server, net);
            if !self.has_started {
                break;
            }
            if !self.scheduler.is_running_tick() && self.result.follow(net.now, &self.monitor) {
                if self.result.has_stopped() {
                    self.scheduler.finish()
                } else {
                    self.scheduler.go_on(net.now)
                }
            }
            let view = self.view().number();
            self.excuse_trailing(net.now);
            self.membership.set_end(self.result.proposal(&self.monitor));
            self.membership.detector.observe_own_game(
                net.now,
                self.scheduler.runnable(),
                self.scheduler.hang_timeout(),
            );
            self.membership.poll(net, net.mesh.server_heard_at(), &mut self.scheduler);
            self.read_membership(net);
            if self.view().number() == view {
                break;
            }
        }
        if self.has_started && !self.untold.is_empty() {
            let start = Start { need: Delay::MIN, countdown: Duration::ZERO, excluded: Vec::new() };
            net.send_all(self.untold & net.linked(), Topic::Start(self.number), &start);
            self.untold = self.untold - net.linked();
        }
        if self.monitor.is_under_repair() {
            self.scheduler.on_repairing(net);
        }
        self.scheduler.poll(net);
        self.end_if_decided();
        (server.has_quorum, server.voters) = (self.view().has_quorum(), self.view().peers());
        server.poll(
            log,
            || self.scheduler.settled_through(),
            &|tick| self.monitor.is_agreed(tick),
            net,
        );
    }

    fn read_monitor(&mut self, server: &mut SyncServer, net: &mut Net) {
        use verify::Output as From;
        while let Some(output) = self.monitor.poll_output() {
            let mut tell = |output| self.output.push_back(output);
            match output {
                From::Send(to, message) => net.send_all(to, Topic::Verify(self.number), &message),
                From::AskForState(source, request) => {
                    self.client.request(source, Wanted::Repair(request), net)
                }
                From::SendState(to, state, lead_up) => server.send_for_repair(to, state, lead_up),
                From::Desync(desync) => tell(Event::Desync(desync).into()),
                From::Diagnosed(diagnosis) => tell(Event::Diagnosed(diagnosis).into()),
                From::Repaired(repair) => tell(Event::Repaired(repair).into()),
                From::LastAgreed(state) => tell(Output::LastAgreed(state)),
                From::Unrepairable => tell(Output::Failed(SessionError::BadSnapshot)),
                From::Ejected(peer) if peer == self.own_id => {
                    tell(Output::Removed(DropReason::Ejected))
                }
                From::Ejected(peer) => tell(Output::Ejected(peer)),
                From::Drop(peer) if peer == self.own_id => {
                    tell(Output::Removed(DropReason::Desynced))
                }
                From::Drop(peer) => self.membership.accuse(net.now, peer, DropReason::Desynced),
            }
        }
    }

    fn read_membership(&mut self, net: &mut Net) {
        use membership::Output as From;
        while let Some(output) = self.membership.poll_output() {
            match output {
                From::Send(to, message) => {
                    net.send_all(to, Topic::Membership(self.number), &message)
                }
                From::Installed(change) => self.on_view(change, net),
                From::Ended(end) => {
                    self.decided = Some(self.result.on_decided(end, self.membership.view()));
                    self.end_if_decided();
                }
                From::Parted(peers) => peers.iter().for_each(|peer| net.close(peer.into())),
                From::ProbeServers => net.mesh.probe_servers(net.now),
                From::Isolated => self.output.push_back(Output::Isolated(true)),
                From::Reunited => self.output.push_back(Output::Isolated(false)),
            }
        }
    }

    fn on_view(&mut self, change: ViewChange, net: &mut Net) {
        if let Some(&(_, reason)) = change.dropped.iter().find(|&&(peer, _)| peer == self.own_id) {
            return self.output.push_back(Output::Removed(reason));
        }
        self.viewed_at = net.now;
        self.monitor.set_quorum(change.view.has_quorum());
        for &(peer, _) in &change.dropped {
            self.monitor.on_departure(peer);
            self.held_back.retain(|&(from, _)| from != peer);
        }
        if let Some(newcomer) = change.admitted {
            rejoin::announce_admission(newcomer.peer, &change.view, net);
        }
        self.scheduler.on_view(&change, net);
        self.on_step_changes(&change);
        self.output.push_back(Output::ViewChanged(change));
    }
}
