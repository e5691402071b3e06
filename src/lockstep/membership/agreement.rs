//! Agrees on the next view, or on the match's end: one Paxos decision among the members of this view.
//!
//! A dying peer's last datagrams reach only some, so the survivors must agree where its stream
//! ends. The two phases of Paxos carry that along:
//!
//! 1. `Prepare` names who is to go. Each survivor **freezes** those streams, and its `Promise` says
//!    how far it holds them. The proposer waits for a quorum and for every survivor in step, so that
//!    none of those can have run past the furthest report. That is the **cut**.
//! 2. `Accept` carries the cuts with their commands. Once a quorum has accepted, the decision
//!    stands, even if its proposer dies before anybody hears the `Commit`.
//!
//! A stream stays frozen until some view is installed: a proposal that lost may yet be adopted.
//! Whoever installs a view passes the `Commit` on first, so on each link a view's messages come
//! after the commit that made it.
//!
//! A straggler's stream is cut in the same way, and it stays a member and a voter. Nobody waits for the promise
//! of a player who trails or is about to, so such a player may have run past a cut, and has to go back.
//!
//! A decision may also admit a member, or have a trailing one be in step again. That changes no stream: the
//! scheduler finds the tick.
//!
//! The end of the match takes the place of a next view. So nobody who has a quorum can go on past
//! an end that another was told of.
//!
//! Survivors who lack a quorum can **fork**. That takes only the first phase, as it needs the promise
//! of every one of them, and it binds nobody else.
//!
//! This needs reliable, ordered links, and no clock. When to propose is the caller's business,
//! and no choice of that can break agreement.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::view::{Applicant, Member, Stragglers, View};
use crate::game::{Checksum, DropReason};
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::lockstep::TrailReason;
use crate::lockstep::detector::Suspects;

/// No honest ballot is this far past the highest seen, and one that was could use up all numbers.
const LONGEST_BALLOT_JUMP: u32 = 4096;

/// The command streams, as far as agreement needs them.
pub(crate) trait Streams {
    /// The end of a stream as one peer holds it, with all that another may lack.
    type Tail: Clone;

    /// Takes no more of this peer's stream until the next view.
    fn freeze(&mut self, peer: PeerId) -> Self::Tail;

    fn reaches_further(tail: &Self::Tail, than: &Self::Tail) -> bool;

    /// Whether this peer could go on if its stream were cut. A newcomer cannot, until it has run a tick.
    fn may_trail(&self, _: PeerId) -> bool {
        true
    }

    /// Ends the streams of `cuts` as they say, and unfreezes all others. They have led to `view`.
    fn install(&mut self, cuts: &[Cut<Self::Tail>], view: &View);
}

/// What becomes of a player when its stream ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Ending {
    Dropped(DropReason),
    Trails(TrailReason),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Cut<T> {
    pub peer: PeerId,
    pub ending: Ending,
    pub tail: T,
}

/// Where a match has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct End {
    pub tick: TickNumber,
    pub checksum: Checksum,
    /// The states have parted for good.
    pub is_void: bool,
    pub confirmed_by: PeerSet,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Decision<T> {
    View {
        cuts: Vec<Cut<T>>,
        admitted: Option<Applicant>,
        calm: PeerSet,
    },
    /// It is never voted on, so its ballot only tells it from other forks of this view.
    Fork {
        cuts: Vec<Cut<T>>,
        resigned: PeerSet,
        ballot: Ballot,
    },
    End(End),
}

impl<T> Decision<T> {
    fn fork(&self) -> Option<Ballot> {
        if let Self::Fork { ballot, .. } = self { Some(*ballot) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Ballot {
    number: u32,
    pub proposer: PeerId,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Vote<T> {
    ballot: Ballot,
    decision: Decision<T>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Message<T> {
    /// The number of the view whose successor is being decided.
    view: u32,
    body: Body<T>,
}

impl<T> Message<T> {
    /// If it asks for a promise: those whom its proposer wants dropped.
    pub fn leaving(&self) -> Option<PeerSet> {
        if let Body::Prepare(_, _, leaving) = self.body { Some(leaving) } else { None }
    }

    /// If it has a decision for this view: those whom that drops, and whether it voids the match.
    pub fn verdict(&self, view: &View) -> Option<(PeerSet, bool)> {
        let (Body::Accept(Vote { decision, .. }) | Body::Commit(decision)) = &self.body else {
            return None;
        };
        (self.view == view.number()).then(|| match decision {
            Decision::View { cuts, .. } | Decision::Fork { cuts, .. } => {
                let dropped = cuts.iter().filter(|cut| matches!(cut.ending, Ending::Dropped(_)));
                (dropped.map(|cut| cut.peer).collect(), false)
            }
            Decision::End(end) => (PeerSet::EMPTY, end.is_void),
        })
    }

    /// Whether its sender no longer waits for an answer to an earlier `Prepare`.
    pub fn outdates_prepare(&self) -> bool {
        matches!(self.body, Body::Prepare(..) | Body::Accept(_) | Body::Resign(..))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Body<T> {
    /// Whose streams are to end, and which of those peers are to go.
    Prepare(Ballot, PeerSet, PeerSet),
    Promise(Ballot, Option<Vote<T>>, Vec<(PeerId, T)>),
    Accept(Vote<T>),
    Accepted(Ballot),
    /// The sender has promised this higher ballot.
    Outbid(Ballot),
    Commit(Decision<T>),
    /// The sender is leaving and will never vote again. Its last vote stands as a promise to
    /// every later ballot, so that quorums need not count it.
    Resign(Option<Ballot>, Option<Vote<T>>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Output<T> {
    Send(PeerSet, Message<T>),
    Installed(ViewChange),
    /// The match is over. Nothing follows.
    Ended(End),
    /// These members have gone on in another view than ours.
    Parted(PeerSet),
    /// Our proposal has lost to another.
    Outbid,
}

/// A new view, and how it differs from the last.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ViewChange {
    pub view: View,
    /// We may be among them.
    pub dropped: Vec<(PeerId, DropReason)>,
    pub admitted: Option<Member>,
    /// Those whose streams it has cut, and who stay.
    pub stragglers: Stragglers,
    /// Those who get a new stream.
    pub recalled: PeerSet,
    /// Those who may have run past one of its cuts.
    pub unasked: PeerSet,
}

impl ViewChange {
    /// A view that has changed nothing that we knew of.
    pub fn to(view: View) -> Self {
        let (dropped, admitted, stragglers, recalled, unasked) = Default::default();
        Self { view, dropped, admitted, stragglers, recalled, unasked }
    }
}

/// Who is to trail, and who is to be in step again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct StepChanges {
    pub stragglers: Stragglers,
    pub calm: PeerSet,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Proposal {
    View {
        suspects: Suspects,
        /// Suspects who still answer, and whose votes on their own drop make up the quorum.
        voting: PeerSet,
        applicant: Option<Applicant>,
        steps: StepChanges,
    },
    Fork(Suspects),
    End(End),
}

impl Proposal {
    fn suspects(&self) -> Option<&Suspects> {
        match self {
            Self::View { suspects, .. } | Self::Fork(suspects) => Some(suspects),
            Self::End(_) => None,
        }
    }

    fn leaving(&self) -> PeerSet {
        self.suspects().into_iter().flat_map(Suspects::keys).copied().collect()
    }

    fn stragglers(&self) -> PeerSet {
        match self {
            Self::View { steps, .. } => steps.stragglers.keys().copied().collect(),
            _ => PeerSet::EMPTY,
        }
    }

    /// Those whose streams it ends.
    fn cut(&self) -> PeerSet {
        self.leaving() | self.stragglers()
    }

    /// Those whose promises it needs besides a quorum, and whose tails make its cuts.
    fn awaited(&self, view: &View) -> PeerSet {
        let asked = view.peers() - self.absent();
        let is_anybody_in_step = !(view.in_step() - self.cut()).is_empty();
        match self {
            Self::View { .. } | Self::End(_) if is_anybody_in_step => {
                asked - view.trailing_peers() - self.stragglers()
            }
            _ => asked,
        }
    }

    /// Those whose answers it does without.
    fn absent(&self) -> PeerSet {
        match self {
            Self::View { voting, .. } => self.leaving() - *voting,
            _ => self.leaving(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Attempt<T> {
    ballot: Ballot,
    proposal: Proposal,
    /// Those who had not resigned when it began.
    voters: PeerSet,
    answered: PeerSet,
    stage: Stage<T>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Stage<T> {
    Preparing { highest: Option<Vote<T>>, furthest: BTreeMap<PeerId, T> },
    Accepting(Decision<T>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Agreement<T> {
    own_id: PeerId,
    view: View,
    resigned: PeerSet,
    /// The highest vote that somebody cast in this view before resigning.
    last_resigned_vote: Option<Vote<T>>,
    promised: Option<Ballot>,
    accepted: Option<Vote<T>>,
    highest_number: u32,
    attempt: Option<Attempt<T>>,
    /// The forks that we have taken part in, by the number of the view that each left.
    forks: BTreeMap<u32, Ballot>,
    has_ended: bool,
    output: VecDeque<Output<T>>,
}

impl<T: Clone> Agreement<T> {
    pub fn new(own_id: PeerId, view: View) -> Self {
        Self {
            own_id,
            view,
            resigned: PeerSet::EMPTY,
            last_resigned_vote: None,
            promised: None,
            accepted: None,
            highest_number: 0,
            attempt: None,
            forks: BTreeMap::new(),
            has_ended: false,
            output: VecDeque::new(),
        }
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    pub fn resigned(&self) -> PeerSet {
        self.resigned & self.view.peers()
    }

    /// The ballot that we have promised, while no view has come of it. Streams may be frozen.
    pub fn unsettled(&self) -> Option<Ballot> {
        self.promised
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether a proposal is under way that is as good as this one.
    pub fn is_proposing(&self, wanted: &Proposal) -> bool {
        self.attempt.as_ref().is_some_and(|Attempt { proposal, stage, .. }| {
            // To be accepted it needs only a quorum, so a further straggler does not hold it up.
            let awaits_no_straggler = matches!(stage, Stage::Accepting(_))
                || (wanted.stragglers() - proposal.stragglers()).is_empty();
            std::mem::discriminant(proposal) == std::mem::discriminant(wanted)
                && (proposal.leaving(), proposal.absent()) == (wanted.leaving(), wanted.absent())
                && awaits_no_straggler
        })
    }

    /// Gives up a proposal that nobody has been asked to accept yet, unless it still drops only
    /// `suspects`. Returns whether it did, and then streams stay frozen until another succeeds.
    pub fn withdraw_unless(&mut self, suspects: PeerSet) -> bool {
        let is_stale = |attempt: &mut Attempt<T>| {
            matches!(attempt.stage, Stage::Preparing { .. })
                && !(attempt.proposal.leaving() - suspects).is_empty()
        };
        self.attempt.take_if(is_stale).is_some()
    }

    pub fn poll_output(&mut self) -> Option<Output<T>> {
        self.output.pop_front()
    }

    pub fn voters(&self) -> PeerSet {
        self.view.peers() - self.resigned
    }

    pub fn can_go_on_without(&self, peers: PeerSet) -> bool {
        !peers.contains(self.own_id)
            && self.voters().contains(self.own_id)
            && self.view.is_quorum(self.voters() - peers, self.voters())
    }

    /// Does nothing if the proposal lacks a quorum and is no fork. It must drop all who have resigned.
    pub fn propose(&mut self, proposal: Proposal, streams: &mut impl Streams<Tail = T>) {
        let (cut, leaving, absent) = (proposal.cut(), proposal.leaving(), proposal.absent());
        let can_succeed = matches!(proposal, Proposal::Fork(_)) || self.can_go_on_without(absent);
        if self.has_ended || !can_succeed || !(self.resigned() - absent).is_empty() {
            return;
        }
        self.highest_number = self.highest_number.saturating_add(1);
        let ballot = Ballot { number: self.highest_number, proposer: self.own_id };
        let stage = Stage::Preparing {
            highest: self.last_resigned_vote.clone(),
            furthest: BTreeMap::new(),
        };
        self.attempt = Some(Attempt {
            ballot,
            proposal,
            voters: self.voters(),
            answered: PeerSet::EMPTY,
            stage,
        });
        self.send(self.view.peers() - absent, Body::Prepare(ballot, cut, leaving), streams);
    }

    /// Call once, and nothing after it.
    pub fn resign(&mut self) {
        let body = Body::Resign(self.promised, self.accepted.clone());
        self.tell_others(self.view.peers(), body);
    }

    fn tell_others(&mut self, to: PeerSet, body: Body<T>) {
        let others = to.without(self.own_id);
        if !others.is_empty() {
            self.output.push_back(Output::Send(others, Message { view: self.view.number(), body }));
        }
    }

    fn send(&mut self, to: PeerSet, body: Body<T>, streams: &mut impl Streams<Tail = T>) {
        let own_copy = to.contains(self.own_id).then(|| body.clone());
        self.tell_others(to, body);
        if let Some(body) = own_copy {
            self.on_body(self.own_id, body, streams);
        }
    }

    pub fn on_message(
        &mut self,
        from: PeerId,
        message: Message<T>,
        streams: &mut impl Streams<Tail = T>,
    ) {
        let members = self.view.peers();
        if self.has_ended || !members.contains(from) || !members.contains(self.own_id) {
            return;
        }
        match message.body {
            Body::Resign(..) => self.resigned.insert(from),
            // Its later messages would be about a view that has the number of ours and is another.
            Body::Commit(ref decision)
                if message.view < self.view.number()
                    && decision.fork() != self.forks.get(&message.view).copied() =>
            {
                self.output.push_back(Output::Parted(PeerSet::only(from)));
            }
            _ => {}
        }
        // The referee of a star decides alone, and nothing that a player says may bind it.
        let is_hub = self.view.hub() == Some(self.own_id);
        if message.view == self.view.number() && !is_hub && self.is_plausible(from, &message.body) {
            self.on_body(from, message.body, streams);
        }
    }

    fn is_plausible(&self, from: PeerId, body: &Body<T>) -> bool {
        let is_near = |ballot: &Ballot| {
            ballot.number.saturating_sub(self.highest_number) <= LONGEST_BALLOT_JUMP
        };
        match body {
            Body::Prepare(ballot, ..) | Body::Accept(Vote { ballot, .. }) => {
                ballot.proposer == from && is_near(ballot)
            }
            Body::Outbid(ballot) | Body::Resign(Some(ballot), _) => is_near(ballot),
            _ => true,
        }
    }

    fn on_body(&mut self, from: PeerId, body: Body<T>, streams: &mut impl Streams<Tail = T>) {
        let sender = PeerSet::only(from);
        match body {
            Body::Prepare(ballot, ..) | Body::Accept(Vote { ballot, .. })
                if Some(ballot) < self.promised =>
            {
                self.send(sender, Body::Outbid(self.promised.unwrap_or(ballot)), streams);
            }
            Body::Prepare(ballot, cut, _) => {
                self.promise(ballot);
                let cut = (cut & self.view.peers()).without(self.own_id);
                let tails = cut.iter().map(|peer| (peer, streams.freeze(peer))).collect();
                self.send(sender, Body::Promise(ballot, self.accepted.clone(), tails), streams);
            }
            Body::Accept(vote) => {
                let ballot = vote.ballot;
                self.promise(ballot);
                self.accepted = Some(vote);
                self.send(sender, Body::Accepted(ballot), streams);
            }
            Body::Promise(ballot, vote, tails) => {
                self.on_promise(from, ballot, vote, tails, streams)
            }
            Body::Accepted(ballot) => self.on_accepted(from, ballot, streams),
            Body::Outbid(ballot) => {
                self.highest_number = self.highest_number.max(ballot.number);
                if self.attempt.take_if(|attempt| attempt.ballot < ballot).is_some() {
                    self.output.push_back(Output::Outbid);
                }
            }
            Body::Commit(decision) => self.install(decision, streams),
            Body::Resign(promised, vote) => {
                // A ballot of ours that counts this as a promise must outbid all that the sender has voted in.
                self.highest_number =
                    self.highest_number.max(promised.map_or(0, |ballot| ballot.number));
                keep_higher(&mut self.last_resigned_vote, vote);
            }
        }
    }

    fn promise(&mut self, ballot: Ballot) {
        self.promised = Some(ballot);
        self.highest_number = self.highest_number.max(ballot.number);
        // Its proposer may die, and a lost attempt must not look like one under way.
        if self.attempt.take_if(|attempt| attempt.ballot < ballot).is_some() {
            self.output.push_back(Output::Outbid);
        }
    }

    fn on_promise<S: Streams<Tail = T>>(
        &mut self,
        from: PeerId,
        ballot: Ballot,
        vote: Option<Vote<T>>,
        tails: Vec<(PeerId, T)>,
        streams: &mut S,
    ) {
        let Some(attempt) = self.attempt.as_mut().filter(|attempt| attempt.ballot == ballot) else {
            return;
        };
        let Stage::Preparing { highest, furthest } = &mut attempt.stage else { return };
        keep_higher(highest, vote);
        let (cut, awaited) = (attempt.proposal.cut(), attempt.proposal.awaited(&self.view));
        for (peer, tail) in
            tails.into_iter().filter(|&(peer, _)| cut.contains(peer) && awaited.contains(from))
        {
            if furthest.get(&peer).is_none_or(|known| S::reaches_further(&tail, known)) {
                furthest.insert(peer, tail);
            }
        }
        attempt.answered.insert(from);
        let has_quorum = matches!(attempt.proposal, Proposal::Fork(_))
            || self.view.is_quorum(attempt.answered, attempt.voters);
        if !(awaited - attempt.answered).is_empty() || !has_quorum {
            return;
        }
        let asked = self.view.peers() - attempt.proposal.absent();
        let cuts = |suspects: &Suspects, stragglers: &Stragglers| {
            let ending = |peer| {
                suspects
                    .get(peer)
                    .map_or_else(|| Ending::Trails(stragglers[peer]), |&it| Ending::Dropped(it))
            };
            furthest
                .iter()
                .map(|(peer, tail)| Cut { peer: *peer, ending: ending(peer), tail: tail.clone() })
                .collect()
        };
        let own = match &attempt.proposal {
            Proposal::View { suspects, applicant, steps, .. } => Decision::View {
                cuts: cuts(suspects, &steps.stragglers),
                admitted: applicant.clone(),
                calm: steps.calm,
            },
            Proposal::End(end) => Decision::End(*end),
            Proposal::Fork(suspects) => {
                let (cuts, resigned) =
                    (cuts(suspects, &Stragglers::new()), self.view.peers() - attempt.voters);
                return self.install(Decision::Fork { cuts, resigned, ballot }, streams);
            }
        };
        // An earlier proposal may have been decided already, so it goes first.
        let decision = highest.take().map_or(own, |vote| vote.decision);
        (attempt.stage, attempt.answered) = (Stage::Accepting(decision.clone()), PeerSet::EMPTY);
        self.send(asked, Body::Accept(Vote { ballot, decision }), streams);
    }

    fn on_accepted(&mut self, from: PeerId, ballot: Ballot, streams: &mut impl Streams<Tail = T>) {
        let Some(attempt) = self.attempt.as_mut().filter(|attempt| attempt.ballot == ballot) else {
            return;
        };
        let Stage::Accepting(decision) = &attempt.stage else { return };
        attempt.answered.insert(from);
        if self.view.is_quorum(attempt.answered, attempt.voters) {
            let decision = decision.clone();
            self.install(decision, streams);
        }
    }

    fn install(&mut self, mut decision: Decision<T>, streams: &mut impl Streams<Tail = T>) {
        let members = self.view.peers();
        let cuts = match &mut decision {
            Decision::View { cuts, .. } | Decision::Fork { cuts, .. } => {
                cuts.retain(|cut| members.contains(cut.peer));
                cuts.clone()
            }
            &mut Decision::End(end) => {
                (self.has_ended, self.attempt, self.promised) = (true, None, None);
                self.tell_others(members, Body::Commit(decision));
                return self.output.push_back(Output::Ended(end));
            }
        };
        let (mut dropped, mut stragglers) = (Vec::new(), Stragglers::new());
        for cut in &cuts {
            match cut.ending {
                // No quorum has found fault with us, so we only take it that the others have gone on.
                Ending::Dropped(reason)
                    if cut.peer == self.own_id
                        && decision.fork().is_some()
                        && reason != DropReason::Restarted =>
                {
                    dropped.push((cut.peer, DropReason::Silent))
                }
                Ending::Dropped(reason) => dropped.push((cut.peer, reason)),
                Ending::Trails(reason) => _ = stragglers.insert(cut.peer, reason),
            }
        }
        let gone: PeerSet = dropped.iter().map(|&(peer, _)| peer).collect();
        stragglers.retain(|&peer, _| !gone.contains(peer));
        let unasked = match cuts.is_empty() {
            true => PeerSet::EMPTY,
            false => (self.view.trailing_peers() | stragglers.keys().copied().collect()) - gone,
        };
        let (mut view, admitted, calm) = match decision {
            _ if gone == members => return,
            // A side with no quorum must not take apart one that has it.
            Decision::Fork { .. } if self.can_go_on_without(members - gone) => {
                return self.output.push_back(Output::Parted(members - gone));
            }
            Decision::Fork { resigned, ballot, .. } => {
                self.forks.insert(self.view.number(), ballot);
                (self.view.fork(gone, resigned), None, PeerSet::EMPTY)
            }
            Decision::View { ref admitted, calm, .. } => {
                let admitted = admitted.as_ref().filter(|new| self.view.can_admit(new));
                (self.view.next(gone, admitted.cloned()), admitted.map(|new| new.member), calm)
            }
            Decision::End(_) => return,
        };
        let recalled = view.change_steps(stragglers.clone(), calm);
        streams.install(&cuts, &view);
        self.tell_others(members, Body::Commit(decision));
        let change =
            ViewChange { view: view.clone(), dropped, admitted, stragglers, recalled, unasked };
        self.output.push_back(Output::Installed(change));
        let (output, forks) = (std::mem::take(&mut self.output), std::mem::take(&mut self.forks));
        let resigned = self.resigned - gone;
        *self = Self { resigned, forks, output, ..Self::new(self.own_id, view) };
    }
}

fn keep_higher<T>(known: &mut Option<Vote<T>>, other: Option<Vote<T>>) {
    let ballot = |vote: &Option<Vote<T>>| vote.as_ref().map(|vote| vote.ballot);
    if ballot(&other) > ballot(known) {
        *known = other;
    }
}
