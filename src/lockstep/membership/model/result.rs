//! Whole matches: drops, forks, resignations, restarts with a ticket, admissions, and ends.
//!
//! A restarted peer has forgotten all that it promised and accepted. It has only what its ticket says: the
//! last view with a quorum that it was in.

use std::collections::{BTreeMap, VecDeque};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{drops, search, step_changes};
use crate::game::Checksum;
use crate::ids::{Incarnation, PeerId, PeerSet, TickNumber};
use crate::lockstep::membership::agreement::{
    Agreement, Cut, End, Message, Output, Proposal, Streams,
};
use crate::lockstep::{Applicant, LastQuorum, Member, View};
use crate::planted::{Bug, plant};
use crate::verify::{FinalResult, MatchResult};

struct NoStreams;

impl Streams for NoStreams {
    type Tail = ();

    fn freeze(&mut self, _: PeerId) {}

    fn reaches_further((): &(), (): &()) -> bool {
        false
    }

    fn install(&mut self, _: &[Cut<()>], _: &View) {}
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Packet {
    Agreement(Message<()>),
    Admitted(View),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Peer {
    member: Member,
    /// There is none while it is in no view.
    agreement: Option<Agreement<()>>,
    last_quorum: LastQuorum,
    /// The checksum that its game has finished on.
    stopped_on: Option<u64>,
    has_closed: Vec<Member>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Budget {
    proposals: u8,
    restarts: u8,
    resignations: u8,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct World {
    peers: Vec<Peer>,
    links: BTreeMap<(Member, Member), VecDeque<Packet>>,
    left: Budget,
    /// The checksum of the end that somebody has been told is agreed.
    agreed: Option<u64>,
    /// The views with a quorum that anybody has installed.
    chain: BTreeMap<u32, View>,
    has_regained_a_quorum: bool,
}

#[derive(Clone)]
enum Action {
    Deliver(Member, Member),
    Drop(PeerId, Proposal),
    Step(PeerId, Proposal),
    Admit(PeerId, PeerId),
    End(PeerId),
    /// A peer that gives way to another side forgets just as much.
    Restart(PeerId),
    Resign(PeerId),
}

impl World {
    fn new(peers: u8, left: Budget) -> Self {
        let view = View::of_first_incarnations(&(0..peers).collect::<Vec<_>>());
        let peer = |member: Member| Peer {
            member,
            agreement: Some(Agreement::new(member.peer, view.clone())),
            last_quorum: LastQuorum::default(),
            stopped_on: None,
            has_closed: Vec::new(),
        };
        let (links, agreed, chain, has_regained_a_quorum) = Default::default();
        Self {
            peers: view.members().map(peer).collect(),
            links,
            left,
            agreed,
            chain,
            has_regained_a_quorum,
        }
    }

    fn peer(&mut self, id: PeerId) -> &mut Peer {
        &mut self.peers[usize::from(id.0)]
    }

    fn actions(&self) -> Vec<Action> {
        let mut actions: Vec<_> =
            self.links.keys().map(|&(from, to)| Action::Deliver(from, to)).collect();
        for peer in &self.peers {
            let (id, Some(agreement)) = (peer.member.peer, &peer.agreement) else { continue };
            actions.extend((self.left.restarts > 0).then_some(Action::Restart(id)));
            if agreement.has_ended() {
                continue;
            }
            actions.extend((self.left.resignations > 0).then_some(Action::Resign(id)));
            if self.left.proposals == 0 {
                continue;
            }
            let view = agreement.view();
            actions
                .extend(drops(id, agreement, true).into_iter().map(|drop| Action::Drop(id, drop)));
            actions.extend(step_changes(agreement).into_iter().map(|step| Action::Step(id, step)));
            let is_out = |other: &&Peer| {
                other.agreement.is_none() && !view.peers().contains(other.member.peer)
            };
            let applicants = self.peers.iter().filter(is_out).filter(|_| peer.stopped_on.is_none());
            actions.extend(applicants.map(|other| Action::Admit(id, other.member.peer)));
            // Members that are still there confirm an end, and never two.
            let can_confirm = |member: Member| {
                let other = &self.peers[usize::from(member.peer.0)];
                other.agreement.as_ref().is_some_and(|theirs| theirs.view() == view)
                    && other.stopped_on == peer.stopped_on
            };
            actions.extend(view.members().all(can_confirm).then_some(Action::End(id)));
        }
        actions
    }

    fn after(&self, action: Action) -> Self {
        let mut next = self.clone();
        match action {
            Action::Deliver(from, to) => next.deliver(from, to),
            Action::Drop(id, proposal) | Action::Step(id, proposal) => next.propose(id, proposal),
            Action::Admit(id, newcomer) => {
                let Peer { member, last_quorum, .. } = *next.leave_view(newcomer);
                let last_quorum = last_quorum.known_to(id);
                let applicant = Some(Applicant { member, last_quorum, latecomer: None });
                next.propose(
                    id,
                    Proposal::View {
                        suspects: [].into(),
                        voting: PeerSet::EMPTY,
                        applicant,
                        steps: Default::default(),
                    },
                );
            }
            Action::End(id) => {
                let checksum = next.peer(id).stopped_on.unwrap_or(self.left.proposals.into());
                let confirmed_by = next.peer(id).agreement.as_ref().unwrap().view().peers();
                confirmed_by.iter().for_each(|peer| next.peer(peer).stopped_on = Some(checksum));
                let (tick, checksum) = (TickNumber(0), Checksum(checksum));
                next.propose(
                    id,
                    Proposal::End(End { tick, checksum, is_void: false, confirmed_by }),
                );
            }
            Action::Restart(id) => {
                next.left.restarts -= 1;
                next.leave_view(id);
            }
            Action::Resign(id) => {
                next.left.resignations -= 1;
                next.step(id, Agreement::resign);
                next.leave_view(id);
            }
        }
        let Self { links, peers, .. } = &mut next;
        links.retain(|&(from, to), queue| {
            let receiver = &peers[usize::from(to.peer.0)];
            !queue.is_empty() && receiver.member == to && !receiver.has_closed.contains(&from)
        });
        next
    }

    fn leave_view(&mut self, id: PeerId) -> &Peer {
        let peer = self.peer(id);
        peer.member.incarnation = Incarnation(peer.member.incarnation.0 + 1);
        (peer.agreement, peer.stopped_on, peer.has_closed) = (None, None, Vec::new());
        peer
    }

    fn propose(&mut self, id: PeerId, proposal: Proposal) {
        self.left.proposals -= 1;
        self.step(id, |agreement| agreement.propose(proposal, &mut NoStreams));
    }

    fn deliver(&mut self, from: Member, to: Member) {
        let packet = self.links.get_mut(&(from, to)).unwrap().pop_front().unwrap();
        match (packet, &self.peer(to.peer).agreement) {
            (Packet::Admitted(view), None) => {
                self.on_view(to.peer, &view);
                self.peer(to.peer).agreement = Some(Agreement::new(to.peer, view));
            }
            (Packet::Agreement(message), Some(agreement)) if agreement.view().contains(from) => {
                self.step(to.peer, |agreement| {
                    agreement.on_message(from.peer, message, &mut NoStreams)
                })
            }
            _ => {}
        }
    }

    fn step(&mut self, id: PeerId, act: impl FnOnce(&mut Agreement<()>)) {
        let (from, mut agreement) = (self.peer(id).member, self.peer(id).agreement.take().unwrap());
        let before = agreement.view().clone();
        let among =
            |peers: PeerSet| before.members().filter(move |member| peers.contains(member.peer));
        act(&mut agreement);
        while let Some(output) = agreement.poll_output() {
            match output {
                Output::Send(to, message) => among(to).for_each(|to| {
                    self.links
                        .entry((from, to))
                        .or_default()
                        .push_back(Packet::Agreement(message.clone()))
                }),
                Output::Installed(change) if !change.view.contains(from) => {
                    self.leave_view(id);
                    return;
                }
                Output::Installed(change) => {
                    self.has_regained_a_quorum |= !before.has_quorum() && change.view.has_quorum();
                    self.on_view(id, &change.view);
                    if let Some(to) = change.admitted {
                        self.links
                            .entry((from, to))
                            .or_default()
                            .push_back(Packet::Admitted(change.view));
                    }
                }
                Output::Ended(end)
                    if FinalResult::new(end, &before).end.result == MatchResult::Agreed =>
                {
                    assert_eq!(
                        *self.agreed.get_or_insert(end.checksum.0),
                        end.checksum.0,
                        "two results"
                    );
                }
                Output::Parted(peers) => self.peer(id).has_closed.extend(among(peers)),
                Output::Ended(_) | Output::Outbid => {}
            }
        }
        self.peer(id).agreement = Some(agreement);
    }

    fn on_view(&mut self, id: PeerId, view: &View) {
        if view.has_quorum() {
            let first = self.chain.entry(view.number()).or_insert(view.clone());
            assert!(first == view, "two results may follow from {first:?} and {view:?}");
            self.peer(id).last_quorum.on_view(view);
        }
    }

    fn is_agreed_after_a_fork(&self) -> bool {
        self.has_regained_a_quorum && self.agreed.is_some()
    }
}

/// Returns in how many states a side had forked, got its quorum back, and come to an agreed end.
fn search_all(peers: u8, budget: Budget) -> usize {
    let successors =
        |world: &World| world.actions().into_iter().map(|it| world.after(it)).collect();
    let mut regained = 0;
    let count = search(World::new(peers, budget), successors, |world| {
        regained += usize::from(world.is_agreed_after_a_fork())
    });
    println!("{count} states, {regained} agreed after a fork");
    regained
}

/// As [`search_all`], for matches that are too large for that. Each walk splits the network for a while,
/// and mostly does what peers would do in that, or hardly any decision would be completed.
fn walk_at_random(peers: u8, walks: u64) -> usize {
    let walk = |seed| {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut world =
            World::new(peers, Budget { proposals: 40, restarts: peers + 1, resignations: 2 });
        let mut side = PeerSet::EMPTY;
        for _ in 0..600 {
            if rng.random_ratio(1, 30) {
                let is_split = rng.random();
                side = (0..peers).map(PeerId).filter(|_| is_split && rng.random()).collect();
            }
            let is_cut = |a: PeerId, b: PeerId| side.contains(a) != side.contains(b);
            let silent_to = |id: PeerId| -> Vec<PeerId> {
                let view = world.peers[usize::from(id.0)].agreement.as_ref().unwrap().view();
                let is_gone = |it: &Member| world.peers[usize::from(it.peer.0)].member != *it;
                let silent = view.members().filter(|it| is_gone(it) || is_cut(id, it.peer));
                silent.map(|it| it.peer).collect::<PeerSet>().iter().collect()
            };
            let weight = |action: &Action| match *action {
                Action::Deliver(from, to) => 3000 * u32::from(!is_cut(from.peer, to.peer)),
                Action::Drop(
                    id,
                    Proposal::Fork(ref suspects) | Proposal::View { ref suspects, .. },
                ) if suspects.keys().eq(&silent_to(id)) => 200,
                Action::Admit(..) => 200,
                Action::End(_) | Action::Restart(_) => 20,
                Action::Step(..) => 3,
                Action::Drop(..) | Action::Resign(_) => 1,
            };
            let Ok(action) = world.actions().choose_weighted(rng, weight).cloned() else { break };
            world = world.after(action);
        }
        world.is_agreed_after_a_fork()
    };
    let regained = (0..walks).filter(|&seed| walk(seed)).count();
    println!("{regained} of {walks} walks agreed after a fork");
    regained
}

const FOR_TWO: Budget = Budget { proposals: 5, restarts: 2, resignations: 1 };

#[test]
#[ignore = "a long search"]
fn two_peers_have_one_result_through_any_five_proposals_two_restarts_and_a_resignation() {
    assert!(search_all(2, FOR_TWO) > 100);
}

#[test]
#[ignore = "a long search"]
fn more_peers_have_one_result_on_long_random_walks() {
    // The more peers there are, the fewer walks get as far as a quorum after a fork.
    for (peers, walks) in [(3, 3000), (4, 3000), (5, 12_000)] {
        assert!(walk_at_random(peers, walks) > 20);
    }
}

#[test]
#[ignore = "a long search"]
#[should_panic = "two results"]
fn the_search_catches_a_ticket_that_forgets_its_view() {
    plant(Some(Bug::TicketForgetsItsView));
    search_all(2, FOR_TWO);
}

#[test]
#[should_panic = "two results"]
fn the_walks_catch_a_ticket_that_forgets_its_view() {
    plant(Some(Bug::TicketForgetsItsView));
    walk_at_random(3, 3000);
}

#[test]
#[should_panic = "two results"]
fn the_search_catches_a_last_of_two_that_counts_as_a_quorum() {
    plant(Some(Bug::AnyHalfIsAQuorum));
    search_all(2, FOR_TWO);
}
