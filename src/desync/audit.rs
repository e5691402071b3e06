//! One player's checks and what follows from them: wires the verifier to the parts of this module.

use std::collections::VecDeque;
use std::sync::Arc;

use super::appeal::{Appeal, Outlook};
use super::archive::{Archive, Exhibit};
use super::cases::{Cases, Ruling};
use super::diagnosis::{Diagnosis, Findings};
use super::examination::{Examination, Examined};
use super::witness::Witness;
use super::{Message, Terms};
use crate::codec::{decode_message as decode, wire::Malformed};
use crate::game::{Checksum, RawTick};
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::link::Lane;
use crate::post::{Post, Topic};
use crate::time::{Moment, earliest};
use crate::verify::{self, Check, Desync, Footing, Verifier};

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
    /// The last tick that the scheduler gave us. After a repair, the game is behind it.
    live: TickNumber,
    archive: Archive,
    cases: Cases,
    appeal: Option<Appeal>,
    witness: Witness,
    /// A game that fails to write a snapshot is asked once a tick.
    snapshot_of: Option<TickNumber>,
    is_examining: bool,
    has_given_up: bool,
    /// Since when a count has been waiting for votes.
    counting_since: Option<Moment>,
    unsent: Option<Findings>,
    output: VecDeque<Output>,
}

/// The ticks.
impl Audit {
    pub fn new(terms: Terms, others: PeerSet) -> Self {
        Self {
            terms,
            verifier: Verifier::new(terms.own_id, others, terms.first),
            commands_hash: 0,
            live: terms.first,
            archive: Archive::new(terms.memory, terms.tick_rate),
            cases: Cases::new(terms),
            appeal: None,
            witness: Witness::default(),
            snapshot_of: None,
            is_examining: false,
            has_given_up: false,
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
        self.verifier.admit(peer);
        (self.verifier.latest(), self.commands_hash)
    }

    pub fn resume(
        &mut self,
        (footing, commands_hash): (Footing, u64),
        tick: TickNumber,
        players: PeerSet,
    ) {
        self.verifier.resume(footing, tick, players);
        (self.commands_hash, self.live) = (commands_hash, tick);
    }

    pub fn on_departure(&mut self, peer: PeerId) {
        self.verifier.on_departure(peer);
        self.witness.forget(peer);
    }

    /// Whether the state must be checked after this tick. The last tick always is.
    pub fn wants_check(&self, tick: TickNumber) -> bool {
        tick.0.is_multiple_of(self.terms.check_every.max(1))
    }

    /// `state` is the snapshot behind the checksum, if there is one. It may be swapped for another buffer.
    pub fn on_loaded(&mut self, now: Moment, checksum: Checksum, state: &mut Arc<Vec<u8>>) {
        let in_a_second = self.terms.tick_rate.div_ceil(self.terms.check_every.max(1)) + 2;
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
        self.verifier.record(now, tick, check);
        let needed_from =
            self.cases.first_untold().into_iter().fold(self.verifier.needed_from(), Ord::min);
        self.archive.forget_before(needed_from);
        if check.is_some() && tick >= needed_from {
            self.archive.offer(self.verifier.latest(), state, self.is_quiet());
        }
    }

    /// Whether nothing is in dispute.
    pub fn is_quiet(&self) -> bool {
        self.has_given_up
            || !self.verifier.is_in_dispute()
                && self.cases.first_untold().is_none()
                && !self.is_examining
    }

    /// Whether a diagnosis, a repair or a drop is being waited for.
    pub fn has_open_case(&self) -> bool {
        self.cases.deadline().is_some()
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
        *tick = self.archive.input_of(number).cloned().unwrap_or(RawTick {
            number,
            turn,
            ..RawTick::default()
        });
    }

    /// Waits for nobody and nothing any longer.
    pub fn give_up(&mut self) {
        self.verifier.unsettled().iter().for_each(|peer| self.verifier.on_departure(peer));
        self.cases.abandon();
        (self.appeal, self.is_examining, self.has_given_up) = (None, false, true);
    }
}

/// The game's part in a desync.
impl Audit {
    pub fn has_task(&self) -> bool {
        self.wants_snapshot() || self.ripe_appeal().is_some() || self.is_rerunning()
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

    pub fn on_snapshot(&mut self, snapshot: Option<&(Arc<Vec<u8>>, Checksum)>) {
        if self.wants_snapshot() {
            self.snapshot_of = Some(self.verifier.ran());
            if let Some((state, checksum)) = snapshot {
                self.archive
                    .keep(Exhibit { footing: self.footing(*checksum), state: Arc::clone(state) });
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

    /// The game has restored the witness's state. Returns that state's tick, and our first wrong one.
    pub fn on_restored(&mut self, checksum: Checksum) -> Option<(TickNumber, TickNumber)> {
        let appeal = self.appeal.take();
        let repair = appeal
            .as_ref()
            .and_then(|appeal| Some((appeal.received()?.0.footing, appeal.split.tick)));
        let is_usable = |(Footing { check, .. }, _): &_| {
            check.state == checksum && check.tick >= self.archive.rerunnable_from()
        };
        let Some((footing, since)) = repair.filter(is_usable) else {
            self.output.push_back(Output::Unrepairable);
            return None;
        };
        self.rewrite(footing, Some(since));
        self.cases.on_repaired(self.terms.own_id, since);
        self.output.push_back(Output::Repaired {
            peer: self.terms.own_id,
            since,
            tick: footing.check.tick,
        });
        Some((footing.check.tick, since))
    }

    fn rewrite(&mut self, footing: Footing, repaired_since: Option<TickNumber>) {
        (self.commands_hash, self.snapshot_of) = (footing.check.commands, None);
        self.archive.forget_states();
        self.verifier.rewrite(footing, repaired_since);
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
        earliest([self.verifier.deadline(), self.tallies_at(), self.cases.deadline()])
    }

    /// `margin` is how many ticks the others may be ahead of a message from us. There is none in a pause.
    pub fn poll(&mut self, host: PeerId, margin: Option<u32>, post: &mut Post) {
        let (now, topic) = (post.now, Topic::Inquest(self.terms.round));
        self.read_verifier(post);
        self.count_votes(now, host);
        self.pursue_appeal(margin, post);
        if let Some(findings) = self.unsent.take() {
            post.send_all(self.verifier.peers(), Lane::Prompt, topic, &Message::Findings(findings));
        }
        if margin.is_none() {
            self.cases.postpone(now);
        }
        self.hear_cases(now);
        self.witness.poll(&self.archive, &self.verifier, topic, post);
        if self.verifier.was_left_behind() && self.is_quiet() {
            self.verifier.stop();
        }
        self.verifier.poll(now, !self.is_examining);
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

    fn count_votes(&mut self, now: Moment, host: PeerId) {
        let is_overdue = self.tallies_at().is_some_and(|at| now >= at);
        if !self.verifier.take_news() && !is_overdue {
            return;
        }
        let Some(splits) = self.verifier.count(self.terms.judges(host), is_overdue) else {
            self.counting_since.get_or_insert(now);
            return;
        };
        self.counting_since = None;
        let present = self.verifier.peers() | PeerSet::only(self.terms.own_id);
        if let Some((split, wants_repair)) = self.cases.on_count(now, &splits, present) {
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
                Ruling::Drop(peers) => self.output.extend(
                    if self.is_outvoted() { peers & own } else { peers - own }
                        .iter()
                        .map(Output::Drop),
                ),
                Ruling::Stop => self.verifier.stop(),
            }
        }
        self.appeal.take_if(|appeal| !appeal.wants_repair && self.cases.first_untold().is_none());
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
            // The right state has gone with those who had it, so ours is as good as any.
            let split = appeal.split;
            self.appeal = None;
            self.publish(Findings::none(split), None);
            if self.is_outvoted() {
                self.rewrite(self.footing(self.verifier.latest().check.state), None);
            }
        }
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.output.pop_front()
    }
}
