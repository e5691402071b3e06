//! Who is in a match, and how the others go on when somebody is not.
//!
//! The [`Detector`] suspects, and [`Agreement`] decides. This module stands between them, and
//! says who proposes when: the **coordinator**, which is the first in line for host that is not a
//! suspect. Everybody else only tells the coordinator what it may not know.

mod agreement;
mod detector;
#[cfg(test)]
mod model;
mod view;

use std::collections::VecDeque;
use std::time::Duration;

use agreement::{Agreement, Ballot, Suspects};
pub(crate) use agreement::{Cut, Streams, Succession};
use detector::Detector;
use serde::{Deserialize, Serialize};
pub(crate) use view::{Member, View};

use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet};
use crate::time::{Moment, earliest, millis};

/// For each place in line, how long a proposer that was outbid leaves the field to the other.
const BACKOFF: Duration = millis(400);
/// A promise with no decision after this long may have lost its proposer.
const NUDGE_AFTER: Duration = millis(2000);
const LONGEST_EXTENSION: Duration = Duration::from_secs(600);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message<T> {
    Agreement(agreement::Message<T>),
    /// To the coordinator: the sender cannot go on with this peer.
    Accuse(PeerId, DropReason),
    /// To the coordinator: the sender has frozen streams in this view, and needs a decision.
    Nudge(u32),
    /// Nobody is to be dropped for silence for this much longer.
    Extend(Duration),
}

pub(crate) enum Output<T> {
    Send(PeerSet, Message<T>),
    Installed(Succession),
    /// Too few answer for us to go on.
    Isolated,
    /// Enough of them answer again.
    Reunited,
}

/// What a coordinator has been told by us, so that it is told once.
#[derive(Default, PartialEq, Eq)]
struct Reported {
    to: Option<(u32, PeerId)>,
    accused: PeerSet,
    nudged: Option<Ballot>,
}

pub(crate) struct Membership<T> {
    own_id: PeerId,
    agreement: Agreement<T>,
    detector: Detector,
    may_propose_at: Moment,
    /// Somebody has asked for a decision in this view.
    nudged: Option<u32>,
    unsettled: Option<(Ballot, Moment)>,
    reported: Reported,
    /// Those who wait to be admitted, in order. Only the host is told of them.
    applicants: Vec<Member>,
    is_isolated: bool,
    polled_at: Moment,
    output: VecDeque<Output<T>>,
}

impl<T: Clone> Membership<T> {
    pub fn new(own_id: PeerId, view: View, timeout: Duration) -> Self {
        Self {
            own_id,
            agreement: Agreement::new(own_id, view),
            detector: Detector::new(timeout),
            may_propose_at: Moment::LONG_AGO,
            nudged: None,
            unsettled: None,
            reported: Reported::default(),
            applicants: Vec::new(),
            is_isolated: false,
            polled_at: Moment::LONG_AGO,
            output: VecDeque::new(),
        }
    }

    pub fn view(&self) -> &View {
        self.agreement.view()
    }

    /// When a silent peer will be dropped, if it stays so.
    pub fn drops_at(&self, peer: PeerId) -> Option<Moment> {
        self.detector.suspected_at(peer)
    }

    /// Asks for `peer` to be dropped, whatever it does from now on.
    pub fn charge(&mut self, peer: PeerId, reason: DropReason) {
        if peer != self.own_id {
            self.detector.charge(peer, reason);
        }
    }

    /// Asks for a view with `member` in it.
    pub fn admit(&mut self, member: Member) {
        self.applicants.retain(|known| known.peer != member.peer);
        self.applicants.push(member);
    }

    /// Whether a game has asked for more patience than the timeouts give.
    pub fn is_patient(&self, now: Moment) -> bool {
        self.detector.is_patient(now)
    }

    pub fn extend_wait(&mut self, now: Moment, by: Duration) {
        self.detector.be_patient_until(now + by.min(LONGEST_EXTENSION));
        self.output.push_back(Output::Send(self.others(), Message::Extend(by)));
    }

    /// Call once, and then only drain the output.
    pub fn resign(&mut self, reason: DropReason) {
        self.output.push_back(Output::Send(self.others(), Message::Accuse(self.own_id, reason)));
        self.agreement.resign();
    }

    fn others(&self) -> PeerSet {
        self.view().peers().without(self.own_id)
    }

    pub fn on_message(
        &mut self,
        now: Moment,
        from: PeerId,
        message: Message<T>,
        streams: &mut impl Streams<Tail = T>,
    ) {
        match message {
            Message::Agreement(message) => self.agreement.on_message(from, message, streams),
            _ if !self.others().contains(from) || self.detector.is_charged(from) => {}
            // Each peer sees an ejection for itself, when it has run that tick.
            Message::Accuse(peer, DropReason::Ejected) if from != peer => {}
            Message::Accuse(peer, DropReason::Kicked)
                if from != self.view().host() && from != peer => {}
            Message::Accuse(peer, reason) => self.charge(peer, reason),
            Message::Nudge(view) => self.nudged = Some(view),
            Message::Extend(by) => self.detector.be_patient_until(now + by.min(LONGEST_EXTENSION)),
        }
    }

    /// `silences` says since when each of the `linked` peers has not answered, if it has not.
    pub fn poll(
        &mut self,
        now: Moment,
        linked: PeerSet,
        silences: impl Iterator<Item = (PeerId, Moment)>,
        streams: &mut impl Streams<Tail = T>,
    ) {
        self.polled_at = now;
        self.read_agreement();
        for peer in self.agreement.resigned().iter() {
            self.detector.charge(peer, DropReason::Left);
        }
        self.detector.observe(now, self.others(), linked, silences);
        self.applicants.retain(|applicant| linked.contains(applicant.peer));
        self.unsettled = self.agreement.unsettled().map(|ballot| {
            self.unsettled.filter(|&(known, _)| known == ballot).unwrap_or((ballot, now))
        });
        let all = self.detector.suspects(now, Duration::ZERO);
        let (suspected, fading) = (all.keys().copied().collect(), self.detector.fading(now));
        let suspects = self.droppable(all, fading);
        // What is sent to a peer that has gone quiet arrives when it is back, and is out of date by
        // then. A proposal needs its answer in any case.
        let is_heard = (fading - suspected).is_empty();
        let still_meant = if suspects.is_some() && is_heard {
            suspected | self.agreement.resigned()
        } else {
            PeerSet::EMPTY
        };
        if self.agreement.withdraw_unless(still_meant) {
            self.nudged = Some(self.view().number());
        }
        if std::mem::replace(&mut self.is_isolated, suspects.is_none()) != self.is_isolated {
            self.output.push_back(if self.is_isolated {
                Output::Isolated
            } else {
                Output::Reunited
            });
        }
        let Some(suspects) = suspects.filter(|_| is_heard) else { return };
        match self.view().first_of(self.view().peers() - suspected) {
            Some(coordinator) if coordinator != self.own_id => self.report_to(coordinator, now),
            _ => self.coordinate(now, suspects, streams),
        }
    }

    /// The suspects that one view can drop, or `None` if too few answer for any view. Those who are
    /// charged and still answer can vote out the others first, and go in a later one.
    fn droppable(&self, mut suspects: Suspects, fading: PeerSet) -> Option<Suspects> {
        while !self.agreement.can_go_on_without(suspects.keys().copied().collect()) {
            let absent = fading | self.agreement.resigned();
            let can_vote = |&(&peer, &reason): &(&PeerId, &DropReason)| {
                !absent.contains(peer)
                    && !matches!(reason, DropReason::Restarted | DropReason::Left)
            };
            let (&voter, _) = suspects.iter().find(can_vote)?;
            suspects.remove(&voter);
        }
        Some(suspects)
    }

    fn nudge_at(&self) -> Option<Moment> {
        self.unsettled.map(|(_, since)| since + NUDGE_AFTER)
    }

    fn coordinate(
        &mut self,
        now: Moment,
        suspects: Suspects,
        streams: &mut impl Streams<Tail = T>,
    ) {
        let applicant = self.applicants.first().copied().filter(|_| suspects.is_empty());
        let is_needed = !suspects.is_empty()
            || applicant.is_some()
            || self.nudged == Some(self.view().number())
            || self.nudge_at().is_some_and(|at| now >= at);
        if is_needed && now >= self.may_propose_at && !self.agreement.is_proposing(&suspects) {
            self.agreement.propose(suspects, applicant, streams);
        }
    }

    /// The coordinator has nearly always noticed a silence too, so we give it time to.
    fn accusation_delay(&self) -> Duration {
        self.detector.timeout() / 2
    }

    fn report_to(&mut self, coordinator: PeerId, now: Moment) {
        let (view, to) = (self.view().number(), PeerSet::only(coordinator));
        if self.reported.to != Some((view, coordinator)) {
            self.reported = Reported { to: Some((view, coordinator)), ..Reported::default() };
        }
        for (peer, reason) in self.detector.suspects(now, self.accusation_delay()) {
            if !self.reported.accused.contains(peer) {
                self.reported.accused.insert(peer);
                self.output.push_back(Output::Send(to, Message::Accuse(peer, reason)));
            }
        }
        let overdue =
            self.agreement.unsettled().filter(|_| self.nudge_at().is_some_and(|at| now >= at));
        if overdue > self.reported.nudged {
            self.reported.nudged = overdue;
            self.output.push_back(Output::Send(to, Message::Nudge(view)));
        }
    }

    fn read_agreement(&mut self) {
        while let Some(output) = self.agreement.poll_output() {
            match output {
                agreement::Output::Send(to, message) => {
                    self.output.push_back(Output::Send(to, Message::Agreement(message)))
                }
                agreement::Output::Installed(succession) => {
                    succession.dropped.iter().for_each(|&(peer, _)| self.detector.forget(peer));
                    self.applicants
                        .retain(|applicant| !succession.view.peers().contains(applicant.peer));
                    self.output.push_back(Output::Installed(succession));
                }
                agreement::Output::Outbid => {
                    let place = self
                        .view()
                        .members()
                        .take_while(|member| member.peer != self.own_id)
                        .count();
                    self.may_propose_at = self.polled_at + BACKOFF * (place as u32 + 1);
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
            [Some(self.may_propose_at), self.nudge_at()].map(|at| at.filter(|&at| at > now));
        let suspicions = [Duration::ZERO, self.accusation_delay()]
            .map(|delay| self.detector.next_change(now, delay));
        earliest(timers.into_iter().chain(suspicions))
    }
}
