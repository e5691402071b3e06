//! Who is in a match, and how the others go on when somebody is not.
//!
//! The [`FailureDetector`] suspects, and [`Agreement`] decides. This module stands between them, and
//! says who proposes when: the **coordinator**, which is the first in line for host that is not a
//! suspect. Everybody tells the others whom it suspects, and `evidence` says what to make of that.
//! When too few answer for a quorum,
//! [`Isolation`] says how long to wait before going on without one.

mod agreement;
mod charges;
mod evidence;
mod isolation;
#[cfg(test)]
mod model;
mod steps;
mod view;

use std::collections::VecDeque;
use std::time::Duration;

use agreement::{Agreement, Ballot, Proposal, StepChanges};
pub(crate) use agreement::{Cut, End, Ending, Streams, ViewChange};
use evidence::Evidence;
pub(crate) use steps::StepRequest;
use steps::StepRequests;

use isolation::{Isolation, Survivors};
use serde::{Deserialize, Serialize};
pub(crate) use view::{Applicant, LastQuorum, Latecomer, Member, Rank, View};

use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet};
use crate::lockstep::detector::Suspects;
use crate::lockstep::{Awaited, FailureDetector};
use crate::net::Links;
use crate::time::{Moment, earliest, millis};

/// For each place in line, how long a proposer that was outbid leaves the field to the other. It doubles each time in
/// one view, as a decision on a bad network takes seconds.
const BACKOFF: Duration = millis(400);
const MOST_DOUBLINGS: u32 = 3;
/// A promise with no decision after this long may have lost its proposer.
const ASK_TO_DECIDE_AFTER: Duration = millis(2000);
const LONGEST_EXTENSION: Duration = Duration::from_secs(600);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message<T> {
    Agreement(agreement::Message<T>),
    /// The sender is going, for this reason.
    Leaves(DropReason),
    /// To the coordinator: the sender has frozen streams in this view, and needs a decision.
    DecisionWanted(u32),
    /// To the coordinator: in this view, the sender wants this peer to trail or to be in step.
    Step(u32, PeerId, StepRequest),
    /// Nobody is to trail, or to be dropped for silence, for this much longer.
    Extend(Duration),
    /// The sender's game wants to go on without a quorum.
    PlayOn,
    /// All whom the sender now suspects from its own hearing. It names itself if its game hangs.
    Charges(Suspects),
}

/// How long a peer waits before it goes on without others.
#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub silence: Duration,
    pub quorum: Duration,
}

pub(crate) enum Output<T> {
    Send(PeerSet, Message<T>),
    Installed(ViewChange),
    Ended(End),
    /// These members have gone on in another view, and must not be listened to.
    Parted(PeerSet),
    /// Ask the servers for an answer, to learn whether our own line works.
    ProbeServers,
    /// Too few answer for us to go on.
    Isolated,
    /// Enough of them answer again.
    Reunited,
}

/// What a coordinator has been told by us, so that it is told once.
#[derive(Default, PartialEq, Eq)]
struct Reported {
    to: Option<(u32, PeerId)>,
    asked_to_decide: Option<Ballot>,
}

pub(crate) struct Membership<T> {
    own_id: PeerId,
    agreement: Agreement<T>,
    pub detector: FailureDetector,
    may_propose_at: Moment,
    times_outbid: u32,
    /// A player has asked that the match wait for everybody until then.
    extended_until: Moment,
    /// Somebody has asked for a decision in this view.
    asked_to_decide: Option<u32>,
    unsettled: Option<(Ballot, Moment)>,
    reported: Reported,
    evidence: Evidence<T>,
    /// Those who wait to be admitted, in order. Only the host is told of them.
    applicants: Vec<Applicant>,
    steps: StepRequests,
    /// The end on which all players have stopped, once they have.
    end: Option<End>,
    isolation: Isolation,
    is_isolated: bool,
    polled_at: Moment,
    output: VecDeque<Output<T>>,
}

impl<T: Clone> Membership<T> {
    pub fn new(own_id: PeerId, view: View, timeouts: Timeouts) -> Self {
        Self {
            own_id,
            agreement: Agreement::new(own_id, view),
            detector: FailureDetector::new(timeouts.silence),
            may_propose_at: Moment::LONG_AGO,
            times_outbid: 0,
            extended_until: Moment::LONG_AGO,
            asked_to_decide: None,
            unsettled: None,
            reported: Reported::default(),
            evidence: Evidence::new(),
            applicants: Vec::new(),
            steps: StepRequests::default(),
            end: None,
            isolation: Isolation::new(timeouts),
            is_isolated: false,
            polled_at: Moment::LONG_AGO,
            output: VecDeque::new(),
        }
    }

    pub fn view(&self) -> &View {
        self.agreement.view()
    }

    /// When a peer that has been silent since then will be dropped, if it stays so. If that would
    /// leave no quorum, it is when the rest go on without one, if they will.
    pub fn drops_at(&self, peer: PeerId, silent_since: Moment) -> Option<Moment> {
        if self.is_isolated || self.view().hub() == Some(peer) {
            return self.isolation.plays_on_at();
        }
        let noted = self.detector.suspected_at(peer);
        let suspected_at = noted.unwrap_or(self.detector.suspected_after(silent_since));
        let (silent, voters) =
            (self.detector.silent() | PeerSet::only(peer), self.agreement.voters());
        if self.agreement.can_go_on_without(silent) || voters.len() == 2 {
            Some(suspected_at)
        } else {
            ((voters - silent).len() > 1).then(|| self.isolation.ends_after(suspected_at))
        }
    }

    pub fn has_ended(&self) -> bool {
        self.agreement.has_ended()
    }

    /// Whether too few answer for us to go on.
    pub fn is_isolated(&self) -> bool {
        self.is_isolated
    }

    /// Whether we are isolated, and would go on by ourselves in time.
    pub fn will_play_on(&self) -> bool {
        self.is_isolated && self.isolation.plays_on_at().is_some()
    }

    /// Has all whom we still hear go on at once, if we are isolated.
    pub fn play_on(&mut self) {
        if self.is_isolated {
            self.isolation.play_on();
            self.output.push_back(Output::Send(self.others(), Message::PlayOn));
        }
    }

    /// Asks for `peer` to be dropped, whatever it does from now on.
    pub fn accuse(&mut self, now: Moment, peer: PeerId, reason: DropReason) {
        if reason == DropReason::ProtocolViolation && self.others().len() > 1 {
            // A proposal that rested on this alone would get no votes, and hold up all else in it.
            self.evidence.offenders.insert(peer);
        } else if peer != self.own_id {
            self.detector.accuse(now, peer, reason);
        }
    }

    /// Asks for a view with the applicant in it.
    pub fn admit(&mut self, mut applicant: Applicant) {
        applicant.last_quorum = applicant.last_quorum.known_to(self.own_id);
        self.applicants.retain(|known| known.member.peer != applicant.member.peer);
        self.applicants.push(applicant);
    }

    /// Asks for a view in which `peer` trails, or is in step. Unless it is repeated, the request lapses.
    pub fn request_step(&mut self, now: Moment, peer: PeerId, request: StepRequest) {
        self.steps.insert(now, peer, request);
    }

    /// Asks for the match to end so, or takes that back.
    pub fn set_end(&mut self, end: Option<End>) {
        self.end = end;
    }

    pub fn extend_wait(&mut self, now: Moment, by: Duration) {
        self.on_extension(now, by);
        self.output.push_back(Output::Send(self.others(), Message::Extend(by)));
    }

    fn on_extension(&mut self, now: Moment, by: Duration) {
        self.extended_until = self.extended_until.max(now + by.min(LONGEST_EXTENSION));
        self.detector.be_patient_until(self.extended_until);
    }

    pub fn extended_until(&self) -> Moment {
        self.extended_until
    }

    /// Call once, and then only drain the output.
    pub fn resign(&mut self, reason: DropReason) {
        self.output.push_back(Output::Send(self.others(), Message::Leaves(reason)));
        self.agreement.resign();
    }

    fn others(&self) -> PeerSet {
        self.view().neighbours_of(self.own_id)
    }

    pub fn on_message(
        &mut self,
        now: Moment,
        from: PeerId,
        message: Message<T>,
        streams: &mut impl Streams<Tail = T>,
    ) {
        match message {
            Message::Agreement(message) => self.on_agreement_message(now, from, message, streams),
            _ if !self.others().contains(from) => {}
            Message::Charges(charges) => {
                self.evidence.charges.set(from, charges, self.agreement.view())
            }
            _ if self.detector.is_accused(from) => {}
            // The players of a star know nothing of each other that the referee does not.
            Message::Step(..) | Message::DecisionWanted(_) if self.view().hub().is_some() => {}
            Message::Leaves(reason) => self.detector.accuse(now, from, reason),
            Message::Step(view, peer, request) => {
                if view == self.view().number() && (request != StepRequest::Return || from == peer)
                {
                    self.steps.insert(now, peer, request);
                }
            }
            Message::PlayOn if self.is_isolated => self.isolation.play_on(),
            Message::PlayOn => {}
            Message::DecisionWanted(view) => self.asked_to_decide = Some(view),
            Message::Extend(by) => self.on_extension(now, by),
        }
    }

    /// Notes whom a halted match is waiting for.
    pub fn observe_wait(&mut self, awaited: &[Awaited], timeout: Duration, net: &impl Links) {
        self.detector.observe_wait(awaited, self.evidence.charges.accusers(), timeout, net);
    }

    /// `server_heard_at` is when a room, STUN or TURN server last answered, if one ever has.
    pub fn poll(
        &mut self,
        net: &impl Links,
        server_heard_at: Option<Moment>,
        streams: &mut impl Streams<Tail = T>,
    ) {
        let (now, linked) = (net.now(), net.linked());
        self.polled_at = now;
        self.read_agreement();
        if self.agreement.has_ended() {
            return;
        }
        for peer in self.agreement.resigned().iter() {
            self.detector.accuse(now, peer, DropReason::Left);
        }
        self.detector.observe(self.others(), net);
        let has_charges = self.has_charges();
        if has_charges {
            self.weigh_charges(now, streams);
            self.read_agreement();
        }
        self.applicants.retain(|applicant| linked.contains(applicant.member.peer));
        self.unsettled = self.agreement.unsettled().map(|ballot| {
            self.unsettled.filter(|&(known, _)| known == ballot).unwrap_or((ballot, now))
        });
        let suspected: PeerSet = self.detector.suspects(now, Duration::ZERO).into_keys().collect();
        let steps = self.steps.changes(now, self.agreement.view(), suspected, |peer| {
            now >= self.extended_until && streams.may_trail(peer)
        });
        let stragglers: PeerSet = steps.stragglers.keys().copied().collect();
        let proposal = self.proposal(now, linked, steps, server_heard_at);
        // What is sent to a peer that has gone quiet arrives when it is back, and is out of date by
        // then. A proposal needs its answer in any case.
        let is_heard = match proposal {
            Some(Proposal::Fork(_)) => self.detector.fading(now) - suspected,
            _ => self.detector.fading(now) - suspected - stragglers - self.view().trailing_peers(),
        }
        .is_empty();
        let still_meant = if proposal.is_some() && is_heard { suspected } else { PeerSet::EMPTY };
        if self.agreement.withdraw_unless(still_meant) {
            self.asked_to_decide = Some(self.view().number());
        }
        let is_isolated = match proposal {
            None => true,
            // Until the fork is made, nothing has changed.
            Some(Proposal::Fork(_)) => self.is_isolated,
            Some(_) => false,
        };
        if std::mem::replace(&mut self.is_isolated, is_isolated) != is_isolated {
            self.output.push_back(if is_isolated { Output::Isolated } else { Output::Reunited });
        }
        if has_charges {
            self.tell_charges(now, proposal.is_some());
        }
        match (self.view().first_of(self.view().peers() - suspected - stragglers), proposal) {
            _ if !is_heard => {}
            (Some(coordinator), proposal) if coordinator != self.own_id => {
                self.report_to(coordinator, proposal.is_some(), now)
            }
            (_, Some(proposal)) => self.coordinate(now, proposal, streams),
            (_, None) => {}
        }
    }

    /// What we would have decided next, or `None` if too few answer and it is too soon to fork.
    fn proposal(
        &mut self,
        now: Moment,
        linked: PeerSet,
        steps: StepChanges,
        server_heard_at: Option<Moment>,
    ) -> Option<Proposal> {
        let suspects = self.detector.suspects(now, Duration::ZERO);
        let (suspected, voters) = (suspects.keys().copied().collect(), self.agreement.voters());
        if self.view().hub().is_some_and(|hub| suspects.contains_key(&hub)) {
            // With no links to each other, the players cannot go on by themselves.
            return None;
        }
        let voting = if self.agreement.can_go_on_without(suspected) {
            PeerSet::EMPTY
        } else {
            self.detector.accused_and_alive(now) & linked & voters
        };
        let opponent = voters.without(self.own_id).iter().next().filter(|_| voters.len() == 2);
        let opponent_lost_at = opponent.and_then(|peer| self.detector.suspected_at(peer));
        if self.isolation.wants_probe(now, opponent_lost_at, server_heard_at) {
            self.output.push_back(Output::ProbeServers);
        }
        if !self.agreement.can_go_on_without(suspected - voting) {
            let heard = (voters - suspected) | self.detector.restarted();
            let survivors = Survivors {
                count: heard.len(),
                has_quorum_with_tickets: self.view().is_quorum(heard, voters),
                is_last_of_two: opponent.is_some(),
            };
            return self.isolation.may_fork(now, survivors).then_some(Proposal::Fork(suspects));
        }
        self.isolation.end();
        Some(match self.end {
            Some(end) if suspects.is_empty() => Proposal::End(end),
            _ => {
                let cuts_nobody = suspects.is_empty() && steps.stragglers.is_empty();
                let applicant = self.applicants.first().cloned().filter(|_| cuts_nobody);
                Proposal::View { suspects, voting, applicant, steps }
            }
        })
    }

    fn ask_to_decide_at(&self) -> Option<Moment> {
        self.unsettled.map(|(_, since)| since + ASK_TO_DECIDE_AFTER)
    }

    fn coordinate(
        &mut self,
        now: Moment,
        proposal: Proposal,
        streams: &mut impl Streams<Tail = T>,
    ) {
        let changes_nothing = matches!(
            &proposal,
            Proposal::View { suspects, applicant: None, steps, .. } if suspects.is_empty() && *steps == StepChanges::default()
        );
        let is_needed = !changes_nothing
            || self.asked_to_decide == Some(self.view().number())
            || self.ask_to_decide_at().is_some_and(|at| now >= at);
        // Peers can differ on whether the host is a straggler, and so on who coordinates.
        let is_anothers_turn = matches!(&proposal, Proposal::View { suspects, .. } if suspects.is_empty())
            && self.unsettled.is_some_and(|(ballot, since)| {
                ballot.proposer != self.own_id && now < since + ASK_TO_DECIDE_AFTER
            });
        if is_needed
            && !is_anothers_turn
            && now >= self.may_propose_at
            && !self.agreement.is_proposing(&proposal)
        {
            self.agreement.propose(proposal, streams);
        }
    }

    fn report_to(&mut self, coordinator: PeerId, can_go_on: bool, now: Moment) {
        let (view, to) = (self.view().number(), PeerSet::only(coordinator));
        if self.reported.to != Some((view, coordinator)) {
            self.reported = Reported { to: Some((view, coordinator)), ..Reported::default() };
        }
        for (peer, request) in self.steps.take_unreported(now, coordinator).filter(|_| can_go_on) {
            self.output.push_back(Output::Send(to, Message::Step(view, peer, request)));
        }
        let overdue = self
            .agreement
            .unsettled()
            .filter(|_| self.ask_to_decide_at().is_some_and(|at| now >= at));
        if can_go_on && overdue > self.reported.asked_to_decide {
            self.reported.asked_to_decide = overdue;
            self.output.push_back(Output::Send(to, Message::DecisionWanted(view)));
        }
    }

    fn read_agreement(&mut self) {
        while let Some(output) = self.agreement.poll_output() {
            match output {
                agreement::Output::Send(to, message) => {
                    self.output.push_back(Output::Send(to, Message::Agreement(message)))
                }
                agreement::Output::Installed(change) => {
                    change.dropped.iter().for_each(|&(peer, _)| self.detector.forget(peer));
                    self.applicants.retain(|new| change.view.can_admit(new));
                    self.evidence.on_view(&change);
                    self.isolation.end();
                    (self.end, self.steps, self.times_outbid) = Default::default();
                    self.output.push_back(Output::Installed(change));
                }
                agreement::Output::Ended(end) => {
                    self.is_isolated = false;
                    self.output.push_back(Output::Ended(end))
                }
                agreement::Output::Parted(peers) => {
                    for peer in peers.iter() {
                        self.accuse(self.polled_at, peer, DropReason::Silent);
                    }
                    self.output.push_back(Output::Parted(peers));
                }
                agreement::Output::Outbid => {
                    let place = self.view().place_of(self.own_id);
                    self.may_propose_at =
                        self.polled_at + BACKOFF * ((place + 1) << self.times_outbid);
                    self.times_outbid = MOST_DOUBLINGS.min(self.times_outbid + 1);
                }
            }
        }
    }

    pub fn poll_output(&mut self) -> Option<Output<T>> {
        self.read_agreement();
        self.output.pop_front()
    }

    pub fn deadline(&self) -> Option<Moment> {
        let now = self.polled_at;
        let timers =
            [Some(self.may_propose_at), self.ask_to_decide_at(), self.isolation.plays_on_at()]
                .map(|at| at.filter(|&at| at > now));
        let suspicions = [Duration::ZERO, self.accusation_delay()]
            .map(|delay| self.detector.next_change(now, delay));
        earliest(timers.into_iter().chain(suspicions)).filter(|_| !self.agreement.has_ended())
    }
}
