//! One player's checks and what follows from them: wires the verifier to the parts of this module.

mod rerun;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::appeal::{Appeal, Outlook};
use super::archive::{Archive, Exhibit};
use super::cases::{Cases, Ruling};
use super::diagnosis::{Diagnosis, Findings};
use super::examination::{Examination, Examined};
use super::tiebreak::Tiebreak;
use super::witness::Witness;
use super::{Evidence, Message, Terms};
use crate::codec::{decode_message as decode, wire::Malformed};
use crate::game::{Checksum, RawTick};
use crate::ids::{PeerId, PeerSet, SeatSet, TickNumber};
use crate::link::Lane;
use crate::planted::{self, Bug};
use crate::post::{Post, Topic};
use crate::time::{Moment, earliest};
use crate::verify::{
    self, Authority, Check, Departure, Desync, Draft, Footing, Judges, Recovery, Rewrite, Split,
    Verifier,
};

/// At most this much is run again after a tie, besides the time that it takes to notice one.
const CHECKPOINT_SECONDS: u32 = 5;

pub(crate) enum Output {
    Desync(Desync),
    Diagnosed(Diagnosis),
    /// A peer that was wrong from `since` on has taken the right state of `tick`.
    Repaired {
        peer: PeerId,
        since: TickNumber,
        tick: TickNumber,
    },
    /// This peer, which may be us, has to go.
    Drop(PeerId),
    /// The right state cannot be restored here.
    Unrepairable,
    /// The match will end void, and this is the last state on which all agreed.
    LastAgreed(Exhibit),
}

/// What the game has to do before its next live tick.
pub(crate) enum Task {
    Snapshot,
    Examine(Box<Examination>),
    Restore(Arc<Vec<u8>>),
    /// Run a tick a second time.
    Rerun,
}

pub(crate) struct Audit {
    terms: Terms,
    verifier: Verifier,
    commands_hash: u64,
    played: SeatSet,
    /// The last tick that the scheduler gave us. After a repair, the game is behind it.
    live: TickNumber,
    archive: Archive,
    /// The next check is a checkpoint, as somebody holds no earlier one.
    owes_checkpoint: bool,
    /// The sides that have lost by the last count.
    splits: Vec<Split>,
    /// Those who have gone from a dispute that we have not won.
    departed: Vec<Departure>,
    /// Those who agreed with us when they went, each with the first tick that it had not confirmed.
    departed_allies: BTreeMap<PeerId, TickNumber>,
    tiebreak: Tiebreak,
    refused_rerun: Option<TickNumber>,
    /// Our first run and our second, if they differ and have yet to be compared.
    own_runs: Option<Box<Examination>>,
    cases: Cases,
    appeal: Option<Appeal>,
    witness: Witness,
    /// A game that fails to write a snapshot is asked once a tick.
    snapshot_of: Option<TickNumber>,
    is_examining: bool,
    is_void: bool,
    is_stopping: bool,
    /// Without one, those who have gone may be back, and no result of ours is agreed until they are.
    has_quorum: bool,
    /// Since when a count has been waiting for votes.
    counting_since: Option<Moment>,
    unsent: Option<Findings>,
    output: VecDeque<Output>,
}

/// The ticks.
impl Audit {
    pub fn new(terms: Terms, others: PeerSet, played: SeatSet) -> Self {
        Self {
            terms,
            verifier: Verifier::new(terms.own_id, others, terms.first),
            commands_hash: 0,
            played,
            live: terms.first,
            owes_checkpoint: true,
            splits: Vec::new(),
            departed: Vec::new(),
            departed_allies: BTreeMap::new(),
            tiebreak: Tiebreak::default(),
            refused_rerun: None,
            own_runs: None,
            archive: Archive::new(terms.memory, terms.tick_rate),
            cases: Cases::new(terms),
            appeal: None,
            witness: Witness::default(),
            snapshot_of: None,
            is_examining: false,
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

    /// Takes in a newcomer, and returns what it goes on from.
    pub fn admit(&mut self, peer: PeerId) -> (Footing, u64) {
        self.verifier.admit(peer, self.check_after(self.verifier.ran()));
        self.cases.on_admission(peer);
        self.tiebreak.on_admission();
        self.owes_checkpoint = true;
        (self.verifier.latest(), self.commands_hash)
    }

    pub fn resume(
        &mut self,
        (footing, commands_hash): (Footing, u64),
        tick: TickNumber,
        players: PeerSet,
        played: SeatSet,
    ) {
        self.verifier.resume(footing, tick, self.check_after(tick), players);
        (self.commands_hash, self.live, self.played) = (commands_hash, tick, played);
    }

    pub fn set_quorum(&mut self, has_quorum: bool) {
        self.has_quorum = has_quorum;
    }

    /// Gives the others the checks that no digest has covered yet, as we will answer nothing more.
    pub fn leave(&mut self, post: &mut Post) {
        self.verifier.send_last_checks();
        self.read_verifier(post);
    }

    pub fn on_departure(&mut self, peer: PeerId) {
        let has_lost = |split: &Split| {
            split.authority != Authority::Undecided
                && split.minority.contains(peer)
                && !split.minority.contains(self.terms.own_id)
        };
        match self.verifier.on_departure(peer) {
            Some(ally @ Departure { difference: None, .. }) => {
                self.departed_allies.insert(peer, ally.agreed_before);
            }
            opponent => {
                self.departed.extend(opponent.filter(|_| !self.splits.iter().any(has_lost)))
            }
        }
        self.witness.forget(peer);
    }

    /// Whether the state must be checked after this tick. The last tick always is.
    pub fn wants_check(&self, tick: TickNumber) -> bool {
        tick.0.is_multiple_of(self.terms.check_every.max(1))
    }

    fn check_after(&self, tick: TickNumber) -> TickNumber {
        let every = self.terms.check_every.max(1);
        tick + (every - tick.0 % every)
    }

    /// Whether the state after this tick must be kept, if it is checked. The last one always is.
    pub fn wants_checkpoint(&self, tick: TickNumber) -> bool {
        let Terms { tick_rate, check_every, .. } = self.terms;
        let every = (CHECKPOINT_SECONDS * tick_rate).next_multiple_of(check_every.max(1));
        let first_run = self.tiebreak.second_run().and_then(|run| run.first_run.as_ref());
        first_run.is_some_and(|first| first.tick() == tick)
            || (self.owes_checkpoint || tick.0.is_multiple_of(every))
                && self.archive.has_room_for_checkpoint()
                && !self.verifier.peers().is_empty()
    }

    /// Has the others compare the last tick now, and not at the usual time.
    pub fn compare_now(&mut self) {
        self.verifier.send_digest();
    }

    /// `state` is the snapshot behind the checksum, if there is one. It may be swapped for another buffer.
    pub fn on_loaded(&mut self, now: Moment, checksum: Checksum, state: &mut Arc<Vec<u8>>) {
        let in_a_second = self.terms.tick_rate.div_ceil(self.terms.check_every.max(1)) + 3;
        self.archive.prepare(
            if self.verifier.peers().is_empty() { 0 } else { in_a_second as usize },
            state.len(),
        );
        self.on_tick(
            now,
            &RawTick { number: self.terms.first, ..RawTick::default() },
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
        if tick > self.live {
            self.live = tick;
            self.archive.note(input);
        }
        self.commands_hash = input.hash_onto(self.commands_hash);
        let check = checksum.map(|state| Check { tick, state, commands: self.commands_hash, last });
        self.played = input.played_after(self.played);
        self.verifier.record(now, tick, check);
        let disputed = self.departed.iter().map(|opponent| opponent.agreed_before);
        let disputed = disputed.chain(self.cases.first_untold()).chain(self.tiebreak.tick());
        let needed_from = disputed.fold(self.verifier.needed_from(), Ord::min);
        self.archive.forget_before(needed_from);
        if self.verifier.peers().is_empty() && self.is_quiet() {
            self.archive.set_agreed(None);
        }
        let Some(check) = check else { return };
        self.tiebreak.on_check(check);
        let is_checkpoint = last || self.wants_checkpoint(tick);
        self.owes_checkpoint &= !is_checkpoint;
        if tick >= needed_from || is_checkpoint {
            let at = (self.verifier.latest(), self.played);
            self.archive.offer(at, state, self.is_quiet(), is_checkpoint);
        }
    }

    /// The state after the last tick that ran, if that is held.
    pub fn last_state(&self) -> Option<&Exhibit> {
        let ran = self.verifier.ran();
        self.archive.agreed_before(ran + 1).last().filter(|exhibit| exhibit.tick() == ran)
    }

    pub fn last_agreed(&self) -> Option<&Exhibit> {
        self.archive.agreed_before(self.verifier.needed_from()).last()
    }

    /// Whether nothing is in dispute.
    pub fn is_quiet(&self) -> bool {
        !self.verifier.is_in_dispute()
            && self.cases.first_untold().is_none()
            && !self.is_examining
            && self.departed.is_empty()
            && self.tiebreak.tick().is_none()
    }

    /// Whether a diagnosis, a repair, a rerun or a drop is being waited for.
    pub fn has_open_case(&self) -> bool {
        self.cases.deadline().is_some() || self.tiebreak.deadline().is_some()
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
    }

    /// The input of the next tick to be run again.
    pub fn fill_rerun(&self, tick: &mut RawTick) {
        let (number, turn) = (self.verifier.ran() + 1, tick.turn);
        let input = self.archive.input_of(number).filter(|_| !planted::is(Bug::RerunLosesCommands));
        *tick = input.cloned().unwrap_or(RawTick { number, turn, ..RawTick::default() });
    }
}

/// The game's part in a desync.
impl Audit {
    pub fn has_task(&self) -> bool {
        self.wants_snapshot()
            || self.own_runs.is_some()
            || self.tiebreak.to_restore().is_some()
            || self.ripe_appeal().is_some()
            || self.is_rerunning()
    }

    fn wants_snapshot(&self) -> bool {
        let (ran, has_stopped) = (self.verifier.ran(), self.verifier.has_stopped());
        let for_appeal =
            || self.appeal.as_ref().is_some_and(|appeal| has_stopped || appeal.fallback == ran);
        (for_appeal() || self.witness.wants_snapshot(&self.archive, &self.verifier))
            && self.snapshot_of != Some(ran)
            && self.archive.get(ran).is_none()
    }

    /// The appeal, if its state is here and our game has got as far.
    fn ripe_appeal(&self) -> Option<&Appeal> {
        self.appeal.as_ref().filter(|appeal| {
            let is_in_vain = !appeal.wants_repair && self.verifier.has_stopped();
            appeal.received().is_some_and(|(evidence, _)| {
                is_in_vain || evidence.footing.check.tick <= self.verifier.ran()
            })
        })
    }

    pub fn begin_task(&mut self) -> Option<Task> {
        if self.wants_snapshot() {
            return Some(Task::Snapshot);
        }
        if let Some(examination) = self.own_runs.take() {
            return Some(Task::Examine(examination));
        }
        if let Some(from) = self.tiebreak.to_restore() {
            return Some(Task::Restore(Arc::clone(&from.state)));
        }
        let Some(appeal) = self.ripe_appeal() else {
            return self.is_rerunning().then_some(Task::Rerun);
        };
        let ((evidence, theirs), split) = (appeal.received()?, appeal.split);
        if appeal.is_examined {
            return Some(Task::Restore(Arc::clone(theirs)));
        }
        let compared = evidence.footing.check.tick;
        let examination = self.archive.get(compared).map(|ours| Examination {
            split,
            compared,
            states: [&ours.state, theirs].map(Arc::clone),
            inputs: [self.archive.lead_up(split.tick, compared), evidence.inputs.clone()],
        });
        self.appeal = self.appeal.take().filter(|appeal| appeal.wants_repair);
        self.appeal.iter_mut().for_each(|appeal| appeal.is_examined = true);
        self.is_examining = true;
        if examination.is_none() {
            self.publish(Findings::none(split), None);
        }
        examination.map(Box::new).map(Task::Examine).or_else(|| self.begin_task())
    }

    pub fn on_snapshot(&mut self, snapshot: Option<(&Arc<Vec<u8>>, Checksum)>) {
        if self.wants_snapshot() {
            self.snapshot_of = Some(self.verifier.ran());
            if let Some((state, checksum)) = snapshot {
                let (footing, state) = (self.footing(checksum), Arc::clone(state));
                self.archive.keep(Exhibit { footing, played: self.played, state });
            }
        }
    }

    /// Our footing after the last tick that ran, checked or not.
    fn footing(&self, state: Checksum) -> Footing {
        let check = Check {
            tick: self.verifier.ran(),
            state,
            commands: self.commands_hash,
            last: self.verifier.has_finished(),
        };
        Footing { check, chain: self.verifier.latest().chain }
    }

    pub fn on_examined(&mut self, Examined { findings, report }: Examined) {
        self.publish(findings, report);
    }

    fn publish(&mut self, findings: Findings, report: Option<super::DesyncReport>) {
        (self.unsent, self.is_examining) = (Some(findings.clone()), false);
        self.cases.on_findings(self.terms.own_id, findings, report);
    }

    /// The game has restored a state. Returns that state's tick, and our first one that may be wrong.
    pub fn on_restored(
        &mut self,
        now: Moment,
        state: &Arc<Vec<u8>>,
        checksum: Checksum,
    ) -> Option<(TickNumber, TickNumber)> {
        if let Some(from) =
            self.tiebreak.to_restore().filter(|from| Arc::ptr_eq(&from.state, state))
        {
            return self.begin_rerun(now, from.clone(), checksum);
        }
        let repair = self.appeal.take().and_then(|appeal| {
            let (&Evidence { footing, played, .. }, _) = appeal.received()?;
            Some((Exhibit { footing, played, state: Arc::clone(state) }, appeal.split.tick))
        });
        let is_usable = |(right, _): &(Exhibit, _)| {
            right.footing.check.state == checksum && right.tick() >= self.archive.rerunnable_from()
        };
        let Some((right, since)) = repair.filter(is_usable) else {
            self.output.push_back(Output::Unrepairable);
            return None;
        };
        let (peer, tick) = (self.terms.own_id, right.tick());
        self.tiebreak.finish();
        self.rewrite(right, Rewrite::Repair(since), &[]);
        self.cases.on_repaired(peer, since);
        self.output.push_back(Output::Repaired { peer, since, tick });
        Some((tick, since))
    }

    fn rewrite(&mut self, from: Exhibit, why: Rewrite, rerunning: &[(PeerId, Draft)]) {
        (self.commands_hash, self.played) = (from.footing.check.commands, from.played);
        self.snapshot_of = None;
        self.splits.clear();
        self.departed.clear();
        self.departed_allies.clear();
        self.verifier.rewrite(from.footing, why, rerunning);
        self.archive.start_over(from);
    }
}

/// The other peers.
impl Audit {
    pub fn on_message(&mut self, from: PeerId, topic: Topic, body: &[u8]) -> Result<(), Malformed> {
        if matches!(topic, Topic::Verify(_)) {
            self.verifier.on_message(from, decode(body)?);
            return Ok(());
        }
        match (decode(body)?, &mut self.appeal) {
            (Message::Request(request), _) => self.witness.on_request(from, request),
            (Message::Rerun(offer), _) => {
                if let Some(draft) = self.verifier.draft_of(from) {
                    self.tiebreak.on_offer(from, offer, draft);
                    self.verifier.count_again();
                }
            }
            (Message::Findings(findings), _) => {
                self.cases.on_findings(from, Findings::bounded(findings), None)
            }
            (Message::Evidence(evidence), Some(appeal)) => appeal.on_evidence(from, evidence),
            (Message::State(piece), Some(appeal)) => appeal.on_piece(from, &piece)?,
            (Message::Evidence(_) | Message::State(_), None) => {}
        }
        Ok(())
    }

    /// A view has had time to put out whoever is silent, so whoever has not voted by then never will.
    fn tallies_at(&self) -> Option<Moment> {
        self.counting_since.map(|since| since + self.terms.silence_timeout * 3 / 2)
    }

    pub fn deadline(&self) -> Option<Moment> {
        let parts = [self.verifier.deadline(), self.cases.deadline(), self.tiebreak.deadline()];
        earliest(parts.into_iter().chain([self.tallies_at()]))
    }

    /// `margin` is how many ticks the others may be ahead of a message from us. There is none in a pause.
    pub fn poll(&mut self, host: PeerId, margin: Option<u32>, post: &mut Post) {
        let (now, topic) = (post.now, Topic::Inquest(self.terms.round));
        self.read_verifier(post);
        self.poll_rerun(host, post);
        self.count_votes(host, post);
        self.poll_rerun(host, post);
        self.pursue_appeal(margin, post);
        if let Some(findings) = self.unsent.take() {
            post.send_all(self.verifier.peers(), Lane::Prompt, topic, &Message::Findings(findings));
        }
        if margin.is_none() {
            self.cases.postpone(now);
        }
        self.hear_cases(now);
        self.witness.poll(&self.archive, &self.verifier, topic, post);
        self.is_stopping |= self.verifier.was_left_behind() && self.is_quiet();
        // The game is first brought back to the tick that the player saw last.
        if !self.is_rerunning() && std::mem::take(&mut self.is_stopping) {
            self.verifier.stop();
        }
        self.verifier.poll(now, self.is_quiet());
        self.read_verifier(post);
    }

    fn read_verifier(&mut self, post: &mut Post) {
        while let Some(output) = self.verifier.poll_output() {
            match output {
                verify::Output::Send(to, message) => {
                    post.send_all(to, Lane::Prompt, Topic::Verify(self.terms.round), &message)
                }
                verify::Output::Desync(desync) => {
                    self.cases.on_alarm(self.verifier.peers());
                    self.output.push_back(Output::Desync(desync));
                }
                verify::Output::Repaired { peer, since, tick } => {
                    self.cases.on_repaired(peer, since);
                    self.output.push_back(Output::Repaired { peer, since, tick });
                }
            }
        }
    }

    fn count_votes(&mut self, host: PeerId, post: &mut Post) {
        let is_overdue = self.tallies_at().is_some_and(|at| post.now >= at);
        if self.tiebreak.is_pending() {
            return;
        } else if !self.verifier.take_news() && !is_overdue {
            // An outvoted peer counts no more, but another on its side may ask for a rerun.
            if self.is_outvoted() && self.appeal.as_ref().is_none_or(|it| it.received().is_none()) {
                self.try_rerun(post);
            }
            return;
        }
        let judges = Judges { reruns_ties: self.reruns_ties(), ..self.terms.judges(host) };
        let Some(splits) = self.verifier.count(judges, is_overdue) else {
            self.counting_since.get_or_insert(post.now);
            return;
        };
        (self.counting_since, self.splits) = (None, splits);
        if let Some(first) = self.splits.first().filter(|_| self.terms.recovery == Recovery::Stop) {
            self.make_void(first.tick);
        }
        if !self.try_rerun(post) {
            self.open_cases(post.now);
        }
    }

    fn open_cases(&mut self, now: Moment) {
        let present = self.verifier.peers() | PeerSet::only(self.terms.own_id);
        if let Some((split, wants_repair)) = self.cases.on_count(now, &self.splits, present) {
            self.appeal = Some(Appeal::new(split, wants_repair));
        }
    }

    fn hear_cases(&mut self, now: Moment) {
        if self.counting_since.is_none() {
            self.cases.read_findings(
                self.is_examining || self.appeal.as_ref().is_some_and(|appeal| !appeal.is_examined),
            );
        }
        self.cases.poll(now);
        // While we are outvoted, what we know of the others is out of date.
        let own = PeerSet::only(self.terms.own_id);
        while let Some(ruling) = self.cases.poll_ruling() {
            match ruling {
                Ruling::Diagnosed(diagnosis) => self.output.push_back(Output::Diagnosed(diagnosis)),
                Ruling::Drop(peers, Authority::Rerun) => {
                    self.output.extend(peers.iter().map(Output::Drop))
                }
                Ruling::Drop(peers, _) => self.output.extend(
                    if self.is_outvoted() { peers & own } else { peers - own }
                        .iter()
                        .map(Output::Drop),
                ),
                Ruling::Stop => self.is_stopping = true,
            }
        }
        self.appeal.take_if(|appeal| !appeal.wants_repair && self.cases.first_untold().is_none());
        // The other side may have gone before the fields were named.
        self.is_stopping |=
            self.is_void && self.counting_since.is_none() && self.verifier.opponents().is_empty();
    }

    fn pursue_appeal(&mut self, margin: Option<u32>, post: &mut Post) {
        let Some(appeal) = &mut self.appeal else { return };
        let (ran, has_stopped) = (self.verifier.ran(), self.verifier.has_stopped());
        if appeal.wants_repair
            && appeal.received().is_some_and(|(evidence, _)| evidence.footing.check.tick > ran)
        {
            self.verifier.go_on();
        }
        let outlook = Outlook {
            ran,
            horizon: margin.filter(|_| !has_stopped).map(|margin| self.live + margin),
        };
        // One that has been repaired itself was not right after all, and would never answer.
        let witnesses = appeal.split.majority & self.verifier.opponents();
        if appeal
            .poll(witnesses, &self.archive, outlook, Topic::Inquest(self.terms.round), post)
            .is_err()
        {
            // Those who had the right state have gone, or have been given another themselves.
            let split = appeal.split;
            self.appeal = None;
            self.publish(Findings::none(split), None);
            if self.is_outvoted() {
                let footing = self.footing(self.verifier.latest().check.state);
                self.splits.clear();
                self.verifier.rewrite(footing, Rewrite::Restart, &[]);
            }
        }
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.output.pop_front()
    }
}
