//! One player's checksums, and what follows when they differ from the others'.

mod rerun;
mod rewind;
mod tasks;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
pub(crate) use tasks::Task;

use super::cache::{HeldState, StateCache};
use super::diagnosis::{Diagnosis, DiffSummary};
use super::open_desyncs::{Action, OpenDesyncs};
use super::repair_client::RepairClient;
use super::repair_server::{RepairServer, StateRequest};
use super::tiebreak::{Offer, Tiebreak};
use super::{
    Authority, Check, Checkpoint, Departure, Desync, Rewrite, Split, TallyRules, Verifier, verifier,
};
use crate::game::{Checksum, RawTick, Recovery};
use crate::ids::{PeerId, PeerSet, SeatSet, TickNumber};
use crate::log::{Repair, TickLog};
use crate::net::Links;
use crate::time::{Moment, earliest};

/// At most this much is run again after a tie, besides the time that it takes to notice one.
const PIN_SECONDS: u32 = 5;

#[derive(Clone, Copy)]
pub(crate) struct MonitorConfig {
    pub own_id: PeerId,
    /// The tick of the state that is loaded: 0, or a save's.
    pub first: TickNumber,
    pub tick_rate: u32,
    pub check_every: u32,
    pub recovery: Recovery,
    pub referee: Option<PeerId>,
    pub trusts_host: bool,
    pub memory: usize,
    pub silence_timeout: Duration,
    pub repair_timeout: Duration,
}

impl MonitorConfig {
    pub(super) fn rules(&self, host: PeerId) -> TallyRules {
        let Self { referee, trusts_host, recovery, .. } = *self;
        TallyRules {
            referee,
            host,
            trusts_host,
            is_enforced: recovery != Recovery::Stop,
            reruns_ties: false,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Message {
    Checksums(verifier::Message),
    Summary(DiffSummary),
    Rerun(Offer),
}

pub(crate) enum Output {
    Send(PeerSet, Message),
    AskForState(PeerId, StateRequest),
    /// With the inputs that led up to it, for the receiver's report.
    SendState(PeerId, HeldState, Vec<RawTick>),
    Desync(Desync),
    Diagnosed(Diagnosis),
    Repaired(Repair),
    /// The others have confirmed the tick on which the game ejected this peer, which may be us.
    Ejected(PeerId),
    /// This peer, which may be us, has to go.
    Drop(PeerId),
    /// The right state cannot be restored here.
    Unrepairable,
    /// The match will end void, and this is the last state on which all agreed.
    LastAgreed(HeldState),
}

pub(crate) struct DesyncMonitor {
    config: MonitorConfig,
    verifier: Verifier,
    commands_hash: u64,
    played: SeatSet,
    /// The last tick that the scheduler gave us. After a repair, the game is behind it.
    live: TickNumber,
    /// After a rewind, the state that the game has yet to restore, and the tick that it has to get back to.
    to_rewind_to: Option<HeldState>,
    rewound_to: Option<TickNumber>,
    cache: StateCache,
    /// The next check is a pinned state, as somebody holds no earlier one.
    must_pin_next: bool,
    /// The sides that have lost by the last count.
    splits: Vec<Split>,
    /// Those who have gone from a dispute that we have not won.
    departed: Vec<Departure>,
    /// Those who agreed with us when they went, each with the first tick that it had not confirmed.
    departed_agreeing: BTreeMap<PeerId, TickNumber>,
    tiebreak: Tiebreak,
    refused_rerun: Option<TickNumber>,
    /// Our first run and our second, if they differ and have yet to be compared.
    own_runs: Option<(Split, [HeldState; 2])>,
    /// The first tick whose input may be needed, to run it again or for a report.
    inputs_needed_from: TickNumber,
    /// The first tick from whose state the log can take us to the present.
    rerunnable_from: TickNumber,
    /// Players whose last seats the game has ejected, on ticks that the others have yet to confirm.
    ejections: VecDeque<(TickNumber, PeerId)>,
    open: OpenDesyncs,
    repair: Option<RepairClient>,
    server: RepairServer,
    /// A game that fails to write a snapshot is asked once a tick.
    snapshot_of: Option<TickNumber>,
    is_diffing: bool,
    is_void: bool,
    is_stopping: bool,
    /// Without one, those who have gone may be back, and no result of ours is agreed until they are.
    has_quorum: bool,
    /// Since when a count has been waiting for votes.
    counting_since: Option<Moment>,
    unsent: Option<DiffSummary>,
    output: VecDeque<Output>,
}

/// The ticks.
impl DesyncMonitor {
    pub fn new(config: MonitorConfig, others: PeerSet, played: SeatSet) -> Self {
        Self {
            config,
            verifier: Verifier::new(config.own_id, others, config.first),
            commands_hash: 0,
            played,
            live: config.first,
            to_rewind_to: None,
            rewound_to: None,
            must_pin_next: true,
            splits: Vec::new(),
            departed: Vec::new(),
            departed_agreeing: BTreeMap::new(),
            tiebreak: Tiebreak::default(),
            refused_rerun: None,
            own_runs: None,
            inputs_needed_from: config.first,
            rerunnable_from: config.first,
            ejections: VecDeque::new(),
            cache: StateCache::new(config.memory),
            open: OpenDesyncs::new(config),
            repair: None,
            server: RepairServer::default(),
            snapshot_of: None,
            is_diffing: false,
            is_void: false,
            is_stopping: false,
            has_quorum: true,
            counting_since: None,
            unsent: None,
            output: VecDeque::new(),
        }
    }

    pub fn verifier(&self) -> &Verifier {
        &self.verifier
    }

    /// That of the last state that was checked.
    pub fn checksum(&self) -> Checksum {
        self.verifier.latest().check.state
    }

    /// This peer and all that it compares checksums with.
    pub fn present(&self) -> PeerSet {
        self.verifier.peers() | PeerSet::only(self.config.own_id)
    }

    pub fn inputs_needed_from(&self) -> TickNumber {
        self.inputs_needed_from
    }

    /// Whether our state on this checked tick is the one that counts. A referee's always is.
    pub fn is_agreed(&self, tick: TickNumber) -> bool {
        self.config.referee == Some(self.config.own_id) || self.verifier.is_agreed(tick)
    }

    /// Whether most players have our state on this checked tick, once that is known. They do not in a tie.
    pub fn is_confirmed(&self, tick: TickNumber) -> Option<bool> {
        let is_referee = self.config.referee == Some(self.config.own_id);
        self.is_agreed(tick).then(|| is_referee || self.verifier.has_majority(tick))
    }

    /// Takes in a newcomer, and returns what it goes on from.
    pub fn admit(&mut self, peer: PeerId) -> (Checkpoint, u64) {
        self.verifier.admit(peer, self.check_after(self.verifier.ran()));
        self.open.on_admission(peer);
        self.tiebreak.on_admission();
        self.must_pin_next = true;
        (self.verifier.latest(), self.commands_hash)
    }

    pub fn resume(
        &mut self,
        (checkpoint, commands_hash): (Checkpoint, u64),
        tick: TickNumber,
        players: PeerSet,
        played: SeatSet,
    ) {
        self.verifier.resume(checkpoint, tick, self.check_after(tick), players);
        (self.commands_hash, self.live, self.played) = (commands_hash, tick, played);
    }

    pub fn set_quorum(&mut self, has_quorum: bool) {
        self.has_quorum = has_quorum;
    }

    /// Gives the others the checks that no digest has covered yet, as we will answer nothing more.
    pub fn leave(&mut self) {
        self.verifier.send_last_checks();
        self.read_verifier();
    }

    pub fn on_departure(&mut self, peer: PeerId) {
        let has_lost = |split: &Split| {
            split.authority != Authority::Undecided
                && split.minority.contains(peer)
                && !split.minority.contains(self.config.own_id)
        };
        match self.verifier.on_departure(peer) {
            Some(agreeing @ Departure { difference: None, .. }) => {
                self.departed_agreeing.insert(peer, agreeing.agreed_before);
            }
            opponent => {
                self.departed.extend(opponent.filter(|_| !self.splits.iter().any(has_lost)))
            }
        }
        self.server.requests.remove(&peer);
    }

    /// Whether the state must be checked after this tick. The last tick always is.
    pub fn wants_check(&self, tick: TickNumber) -> bool {
        tick.0.is_multiple_of(self.config.check_every.max(1))
    }

    fn check_after(&self, tick: TickNumber) -> TickNumber {
        let every = self.config.check_every.max(1);
        tick + (every - tick.0 % every)
    }

    /// Whether the state after this tick must be kept, if it is checked. The last one always is.
    pub fn wants_to_pin(&self, tick: TickNumber) -> bool {
        let MonitorConfig { tick_rate, check_every, .. } = self.config;
        let every = (PIN_SECONDS * tick_rate).next_multiple_of(check_every.max(1));
        let first_run = self.tiebreak.second_run().and_then(|run| run.first_run.as_ref());
        first_run.is_some_and(|first| first.tick() == tick)
            || (self.must_pin_next || tick.0.is_multiple_of(every))
                && self.cache.can_pin()
                && !self.verifier.is_alone()
    }

    /// The game has ejected `peer` on the tick that has just run. A wrong state must not be able to put a
    /// player out, so this takes effect only when the others have confirmed that tick.
    pub fn hold_ejection(&mut self, peer: PeerId) {
        self.ejections.push_back((self.verifier.ran(), peer));
        self.verifier.send_digest();
    }

    /// The tick that has just run a second time has ejected nobody.
    pub fn cancel_ejections(&mut self) {
        self.ejections.retain(|&(tick, _)| tick != self.verifier.ran());
    }

    /// `state` is the snapshot behind the checksum, if there is one. It may be swapped for another buffer.
    pub fn on_loaded(&mut self, now: Moment, checksum: Checksum, state: &mut Arc<Vec<u8>>) {
        let in_a_second = self.config.tick_rate.div_ceil(self.config.check_every.max(1)) + 3;
        self.cache
            .prepare(if self.verifier.is_alone() { 0 } else { in_a_second as usize }, state.len());
        self.on_tick(
            now,
            &RawTick { number: self.config.first, ..RawTick::default() },
            Some(checksum),
            false,
            state,
        );
    }

    pub fn on_tick(
        &mut self,
        now: Moment,
        input: &RawTick,
        checksum: Option<Checksum>,
        last: bool,
        state: &mut Arc<Vec<u8>>,
    ) {
        let tick = input.number;
        self.live = self.live.max(tick);
        self.rewound_to.take_if(|stands| tick >= *stands);
        self.commands_hash = input.hash_onto(self.commands_hash);
        let check = checksum.map(|state| Check { tick, state, commands: self.commands_hash, last });
        self.played = input.played_after(self.played);
        self.verifier.record(now, tick, check);
        let disputed = self.departed.iter().map(|opponent| opponent.agreed_before);
        let disputed = disputed.chain(self.open.first_untold()).chain(self.tiebreak.tick());
        let needed_from = disputed.fold(self.verifier.needed_from(), Ord::min);
        self.cache.forget_before(needed_from);
        self.inputs_needed_from = (needed_from - self.config.tick_rate)
            .min(self.cache.agreed_tick().unwrap_or(needed_from));
        if self.verifier.is_alone() && self.is_quiet() {
            self.cache.set_agreed(None);
        }
        let Some(check) = check else { return };
        self.tiebreak.on_check(check);
        let is_pinned = last || self.wants_to_pin(tick);
        self.must_pin_next &= !is_pinned;
        if tick >= needed_from || is_pinned {
            let at = (self.verifier.latest(), self.played);
            self.cache.offer(at, state, self.is_quiet(), is_pinned);
        }
    }

    /// The state after the last tick that ran, if that is held.
    pub fn last_state(&self) -> Option<&HeldState> {
        let ran = self.verifier.ran();
        self.cache.agreed_before(ran + 1).last().filter(|held| held.tick() == ran)
    }

    /// Before any checksum has been compared, it is the state that was loaded.
    pub fn last_agreed(&self) -> Option<&HeldState> {
        self.cache.agreed_before(self.verifier.needed_from().max(self.config.first + 1)).last()
    }

    /// Whether nothing is in dispute.
    pub fn is_quiet(&self) -> bool {
        !self.verifier.is_in_dispute()
            && self.open.first_untold().is_none()
            && !self.is_diffing
            && self.departed.is_empty()
            && self.tiebreak.tick().is_none()
    }

    /// Whether a diagnosis, a repair, a rerun or a drop is being waited for.
    pub fn has_open_desync(&self) -> bool {
        self.open.deadline().is_some() || self.tiebreak.deadline().is_some()
    }

    /// Whether our state is known to be wrong, or may be and is about to be replaced.
    pub fn is_in_doubt(&self) -> bool {
        self.is_outvoted() || self.tiebreak.is_pending() || self.is_void
    }

    /// Whether the states have parted for good.
    pub fn is_void(&self) -> bool {
        self.is_void
    }

    pub fn is_outvoted(&self) -> bool {
        self.verifier.is_outvoted()
    }

    /// Whether the game is behind the scheduler, after a repair.
    pub fn is_rerunning(&self) -> bool {
        self.verifier.ran() < self.live && !self.verifier.has_stopped()
            || self.to_rewind_to.is_some()
    }

    /// Whether the game is taking another's state, or running the ticks after that again.
    pub fn is_under_repair(&self) -> bool {
        (self.is_outvoted() || self.is_rerunning()) && self.tiebreak.tick().is_none()
    }
}

/// The other peers.
impl DesyncMonitor {
    pub fn on_message(&mut self, from: PeerId, message: Message) {
        match message {
            Message::Checksums(message) => self.verifier.on_message(from, message),
            Message::Summary(summary) => self.open.on_summary(from, summary.bounded(), None),
            Message::Rerun(offer) => {
                if let Some(epoch) = self.verifier.epoch_of(from) {
                    self.tiebreak.on_offer(from, offer, epoch);
                    self.verifier.count_again();
                }
            }
        }
    }

    pub fn on_state_request(&mut self, from: PeerId, request: StateRequest) {
        self.server.requests.insert(from, request);
    }

    /// Whatever waits for a state that was [asked for](Output::AskForState).
    pub fn repair(&mut self) -> Option<&mut RepairClient> {
        self.repair.as_mut()
    }

    /// A view has had time to put out whoever is silent, so whoever has not voted by then never will.
    fn tallies_at(&self) -> Option<Moment> {
        self.counting_since.map(|since| since + self.config.silence_timeout * 3 / 2)
    }

    pub fn deadline(&self) -> Option<Moment> {
        let parts = [self.verifier.deadline(), self.open.deadline(), self.tiebreak.deadline()];
        earliest(parts.into_iter().chain([self.tallies_at()]))
    }

    /// `margin` is how many ticks the others may be ahead of a message from us. There is none in a pause.
    pub fn poll(&mut self, host: PeerId, margin: Option<u32>, log: &TickLog, net: &impl Links) {
        let now = net.now();
        self.rerunnable_from = log.complete_after();
        self.read_verifier();
        self.poll_rerun(host, now);
        self.count_votes(host, now);
        self.poll_rerun(host, now);
        self.poll_repair(margin, net);
        if let Some(summary) = self.unsent.take() {
            self.output.push_back(Output::Send(self.verifier.peers(), Message::Summary(summary)));
        }
        if margin.is_none() {
            self.open.postpone(now);
        }
        self.act_on_desyncs(now);
        while let Some((to, first_bad, state)) = self.server.poll(&self.cache, &self.verifier) {
            let lead_up = self.lead_up(log, first_bad, state.tick());
            self.output.push_back(Output::SendState(to, state, lead_up));
        }
        self.is_stopping |= self.verifier.is_past_anothers_end(!self.is_quiet());
        // The game is first brought back to the tick that the player saw last.
        if !self.is_rerunning() && std::mem::take(&mut self.is_stopping) {
            self.verifier.stop();
        }
        self.verifier.poll(now, self.is_quiet());
        self.read_verifier();
        while let Some(&(tick, peer)) = self.ejections.front()
            && !self.is_rerunning()
            && self.is_confirmed(tick) == Some(true)
        {
            self.ejections.pop_front();
            self.output.push_back(Output::Ejected(peer));
        }
    }

    fn read_verifier(&mut self) {
        while let Some(output) = self.verifier.poll_output() {
            match output {
                verifier::Output::Send(to, message) => {
                    self.output.push_back(Output::Send(to, Message::Checksums(message)))
                }
                verifier::Output::Desync(desync) => {
                    self.open.on_desync(self.verifier.peers());
                    self.output.push_back(Output::Desync(desync));
                }
                verifier::Output::Repaired(repair) => self.on_repaired(repair),
            }
        }
    }

    fn on_repaired(&mut self, repair: Repair) {
        self.open.on_repaired(repair.peer, repair.since);
        self.output.push_back(Output::Repaired(repair));
    }

    fn count_votes(&mut self, host: PeerId, now: Moment) {
        let is_overdue = self.tallies_at().is_some_and(|at| now >= at);
        if self.tiebreak.is_pending() {
            return;
        } else if !self.verifier.take_news() && !is_overdue {
            // An outvoted peer counts no more, but another on its side may ask for a rerun.
            if self.is_outvoted() && self.repair.as_ref().is_none_or(|it| it.received().is_none()) {
                self.try_rerun(now);
            }
            return;
        }
        let rules = TallyRules { reruns_ties: self.reruns_ties(), ..self.config.rules(host) };
        let Some(splits) = self.verifier.count(rules, is_overdue) else {
            self.counting_since.get_or_insert(now);
            return;
        };
        (self.counting_since, self.splits) = (None, splits);
        if let Some(first) = self.splits.first().filter(|_| self.config.recovery == Recovery::Stop)
        {
            self.make_void(first.tick);
        }
        if !self.try_rerun(now) {
            self.open_desyncs(now);
        }
    }

    fn open_desyncs(&mut self, now: Moment) {
        if let Some((split, wants_repair)) = self.open.on_count(now, &self.splits, self.present()) {
            self.repair = Some(RepairClient::new(split, wants_repair));
        }
    }

    fn act_on_desyncs(&mut self, now: Moment) {
        if self.counting_since.is_none() {
            self.open.read_summaries(
                self.is_diffing || self.repair.as_ref().is_some_and(|repair| !repair.is_diffed),
            );
        }
        self.open.poll(now);
        // While we are outvoted, what we know of the others is out of date.
        let own = PeerSet::only(self.config.own_id);
        while let Some(action) = self.open.poll_action() {
            match action {
                Action::Diagnosed(diagnosis) => self.output.push_back(Output::Diagnosed(diagnosis)),
                Action::Drop(peers, Authority::Rerun) => {
                    self.output.extend(peers.iter().map(Output::Drop))
                }
                Action::Drop(peers, _) => self.output.extend(
                    if self.is_outvoted() { peers & own } else { peers - own }
                        .iter()
                        .map(Output::Drop),
                ),
                Action::Stop => self.is_stopping = true,
            }
        }
        self.repair.take_if(|repair| !repair.wants_repair && self.open.first_untold().is_none());
        // The other side may have gone before the fields were named.
        self.is_stopping |=
            self.is_void && self.counting_since.is_none() && self.verifier.opponents().is_empty();
    }

    fn poll_repair(&mut self, margin: Option<u32>, net: &impl Links) {
        let Some(repair) = &mut self.repair else { return };
        let (ran, has_stopped) = (self.verifier.ran(), self.verifier.has_stopped());
        if repair.wants_repair && repair.received().is_some_and(|(state, _)| state.tick() > ran) {
            self.verifier.go_on();
        }
        // The first tick that the others cannot have run by the time that they hear from us.
        let horizon = margin.filter(|_| !has_stopped).map(|margin| self.live + margin);
        // One that has been repaired itself was not right after all, and would never answer.
        let sources = repair.split.majority & self.verifier.opponents();
        if !repair.must_ask(sources, horizon.is_none()) {
            return;
        }
        let ticks = (self.rerunnable_from, horizon.unwrap_or(ran));
        if let Some((source, request)) =
            repair.ask(sources, ticks, horizon.is_none(), &self.cache, net)
        {
            self.output.push_back(Output::AskForState(source, request));
        } else {
            // Those who had the right state have gone, or have been given another themselves.
            let split = repair.split;
            self.repair = None;
            self.publish(DiffSummary::none(split), None);
            if self.is_outvoted() {
                let checkpoint = self.checkpoint(self.checksum());
                self.splits.clear();
                self.verifier.rewrite(checkpoint, Rewrite::Restart, &[]);
            }
        }
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.output.pop_front()
    }
}
