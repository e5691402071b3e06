//! One match, from loading to the last checksum: the scheduler and the verifier side by side.

use std::time::Duration;

use super::event::{Event, Events, Finished, Phase};
use crate::codec::{self, wire::Malformed};
use crate::game::{Checksum, DropReason};
use crate::ids::{PeerId, PeerSet, Round, SeatId, TickNumber};
use crate::link::Lane;
use crate::lobby::{MatchSetup, Seat};
use crate::lockstep::{self, Awaited, Delay, RawTick, Scheduler, Terms, Wire};
use crate::membership::View;
use crate::mesh::{Mesh, Remote};
use crate::post::{Post, Topic};
use crate::time::{Moment, earliest, millis};
use crate::verify::{self, Check, Verifier};

/// A shorter halt is over before a player could read about it.
const NOTICEABLE_WAIT: Duration = millis(250);
/// Once we have all last checksums, how long we stay for peers that may still lack ours.
const COURTESY: Duration = millis(3000);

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

pub struct Contest {
    round: Round,
    own_seat: Option<SeatId>,
    view: View,
    scheduler: Scheduler,
    verifier: Verifier,
    phase: Phase,
    loaded: bool,
    commands_hash: u64,
    /// What the game was last told of the present wait, and when to look again.
    wait: Option<(Vec<Awaited>, Moment)>,
    leave_at: Option<Moment>,
}

impl Contest {
    pub fn new(now: Moment, setup: &MatchSetup, upload_limit: Option<u32>) -> Self {
        let (own_id, round, rules, view) =
            (setup.own_id(), setup.round, setup.rules, setup.lobby().view());
        let terms = Terms { own_id, round, rate: rules.rate, turns: rules.turns, upload_limit };
        let holders = setup.lobby().seats().iter().map(Seat::holder).collect();
        Self {
            round,
            own_seat: setup.own_seat(),
            scheduler: Scheduler::new(now, terms, &view, holders),
            verifier: Verifier::new(view.peers().without(own_id), rules.check_every),
            view,
            phase: Phase::Loading,
            loaded: false,
            commands_hash: 0,
            wait: None,
            leave_at: None,
        }
    }

    pub fn round(&self) -> Round {
        self.round
    }

    pub fn phase(&self) -> Phase {
        self.phase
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

    /// Takes the checksum of the first state, once, and returns the delay that we expect to need.
    pub fn on_loaded(&mut self, now: Moment, state: Checksum, mesh: &Mesh) -> Option<Delay> {
        if std::mem::replace(&mut self.loaded, true) {
            return None;
        }
        self.verifier.record(now, Check { tick: TickNumber(0), state, commands: 0, last: false });
        let timings = self
            .view
            .peers()
            .iter()
            .filter_map(|peer| Some(mesh.link(Remote::Member(peer))?.timing()));
        let one_way = timings.map(|timing| timing.round_trip() / 2).max();
        Some(one_way.map_or(Delay::MIN, |one_way| self.scheduler.guess_need(one_way)))
    }

    pub fn go(&mut self, first_tick_at: Moment, need: Delay) -> Result<(), Malformed> {
        (self.loaded && self.phase == Phase::Loading).then_some(()).ok_or(Malformed)?;
        self.phase = Phase::Playing;
        self.scheduler.start(first_tick_at, need);
        Ok(())
    }

    /// Returns whether the match can go on without `peer`.
    pub fn on_departure(&mut self, peer: PeerId, reason: DropReason) -> bool {
        if !self.view.peers().contains(peer) {
            return true;
        }
        if self.phase == Phase::Loading {
            self.scheduler.exclude(peer, reason);
        } else if self.verifier.unsettled().contains(peer) || self.phase != Phase::Finishing {
            return false;
        }
        self.view.remove(peer);
        self.verifier.on_departure(peer);
        true
    }

    pub fn on_beat(&mut self, now: Moment, beat: &crate::mesh::Beat) -> Result<(), Malformed> {
        self.scheduler.on_beat(now, beat.from, beat.bytes, beat.sent_at)
    }

    pub fn on_message(
        &mut self,
        from: PeerId,
        topic: Topic,
        body: &[u8],
        post: &mut Post,
    ) -> Result<(), Malformed> {
        if topic == Topic::Lockstep(self.round) {
            let message = codec::decode(body).map_err(|_| Malformed)?;
            self.with_scheduler(post, |scheduler, lines| scheduler.on_message(from, message, lines))
        } else if topic == Topic::Verify(self.round) {
            self.verifier.on_message(from, codec::decode(body).map_err(|_| Malformed)?);
            Ok(())
        } else {
            Ok(())
        }
    }

    /// Fills in the next tick if it can run, and returns whether its state is to be checked.
    pub fn begin_tick(&mut self, now: Moment, tick: &mut RawTick) -> Option<bool> {
        self.scheduler.begin_tick(now, tick).then(|| {
            self.commands_hash = tick.hash_onto(self.commands_hash);
            self.verifier.wants(tick.number)
        })
    }

    pub fn end_tick(&mut self, now: Moment, state: Option<Checksum>, last: bool) {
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
            self.stop();
        }
    }

    fn stop(&mut self) {
        self.phase = Phase::Finishing;
        self.scheduler.finish();
        self.verifier.stop();
    }

    pub fn deadline(&self) -> Option<Moment> {
        earliest([
            self.scheduler.deadline(),
            self.verifier.deadline(),
            self.wait_report_at(),
            self.leave_at,
        ])
    }

    /// Returns the result when the match is over.
    pub fn poll(&mut self, post: &mut Post, events: &mut Events) -> Option<Finished> {
        if !self.scheduler.is_running_tick()
            && self.phase == Phase::Playing
            && self.verifier.was_left_behind(self.scheduler.last_run())
        {
            self.stop();
        }
        self.verifier.poll(post.now);
        // First, so that these ride with a beat.
        while let Some(output) = self.verifier.poll_output() {
            match output {
                verify::Output::Send(to, message) => {
                    post.send_all(to, Lane::Prompt, Topic::Verify(self.round), &message)
                }
                verify::Output::Desync(desync) => events.push(Event::Desync(desync)),
            }
        }
        let now = post.now;
        self.with_scheduler(post, |scheduler, lines| scheduler.poll(now, lines));
        self.report_wait(now, events);

        let result = self.result()?;
        let leave_at = *self.leave_at.get_or_insert(now + COURTESY);
        (self.verifier.all_confirmed() || now >= leave_at).then_some(result)
    }

    /// How the match ended, as soon as we have everybody's last checksum.
    pub fn result(&self) -> Option<Finished> {
        self.verifier.is_confirmed().then(|| Finished {
            tick: self.scheduler.last_run(),
            checksum: self.checksum(),
            agreed: self.verifier.all_agree(),
            unrun: self.scheduler.unrun(),
        })
    }

    fn wait_report_at(&self) -> Option<Moment> {
        let since = self.scheduler.stalled_since()?;
        Some(self.wait.as_ref().map_or(since + NOTICEABLE_WAIT, |&(_, again)| again))
    }

    fn report_wait(&mut self, now: Moment, events: &mut Events) {
        match self.wait_report_at() {
            Some(at) if now >= at => {
                let awaited = self.scheduler.awaited(now);
                if self.wait.as_ref().is_none_or(|(told, _)| *told != awaited) {
                    events.push(Event::Waiting(awaited.clone()));
                }
                self.wait = Some((awaited, now + NOTICEABLE_WAIT));
            }
            None if self.wait.take().is_some() => events.push(Event::Resumed),
            _ => {}
        }
    }
}
