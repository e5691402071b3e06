//! One decision, searched exhaustively. The peers hold each other's streams to different lengths, which
//! grow until they are frozen.

use std::collections::{BTreeMap, VecDeque};

use super::{drops, search, step_changes};
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet};
use crate::lockstep::membership::agreement::{Agreement, Cut, Message, Output, Proposal, Streams};
use crate::lockstep::{TrailReason, View};

/// How much of each stream one peer holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Holdings {
    own_id: PeerId,
    frozen: PeerSet,
    /// The first view that was installed, with its cuts.
    decided: Option<(Vec<Cut<u8>>, View)>,
    has_run_past_a_cut: bool,
    /// A bug to plant: a stream is reported, and goes on growing all the same.
    forgets_to_freeze: bool,
}

impl Holdings {
    /// Before a freeze, the worst case is the longest: anything may have arrived.
    const GROWN: u8 = u8::MAX;

    fn held(&self, peer: PeerId) -> u8 {
        if self.frozen.contains(peer) { (self.own_id.0 + peer.0) % 3 } else { Self::GROWN }
    }
}

impl Streams for Holdings {
    type Tail = u8;

    fn freeze(&mut self, peer: PeerId) -> u8 {
        let before = self.frozen;
        self.frozen.insert(peer);
        let held = self.held(peer);
        if self.forgets_to_freeze {
            self.frozen = before;
        }
        held
    }

    fn reaches_further(tail: &u8, than: &u8) -> bool {
        tail > than
    }

    fn install(&mut self, cuts: &[Cut<u8>], view: &View) {
        self.has_run_past_a_cut = cuts.iter().any(|cut| self.held(cut.peer) > cut.tail);
        self.decided.get_or_insert((cuts.to_vec(), view.clone()));
        self.frozen = PeerSet::EMPTY;
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct World {
    peers: Vec<(Agreement<u8>, Holdings)>,
    links: BTreeMap<(PeerId, PeerId), VecDeque<Message<u8>>>,
    resigned: PeerSet,
    proposals_left: u8,
    resignations_left: u8,
    /// A bug to plant: a resigner does not pass on what it has promised and accepted.
    resigns_mutely: bool,
    /// Peers also propose to drop so many that no quorum would remain.
    may_lack_a_quorum: bool,
    /// They also propose that a member trail, or be in step again.
    may_change_steps: bool,
}

fn first_view(peers: u8) -> View {
    View::of_first_incarnations(&(0..peers).collect::<Vec<_>>())
}

impl World {
    fn new(peers: u8, proposals: u8, resignations: u8, forgets_to_freeze: bool) -> Self {
        Self::in_view(first_view(peers), proposals, resignations, forgets_to_freeze)
    }

    /// The last `trailing` of the peers trail at first.
    fn with_steps(peers: u8, trailing: u8, proposals: u8, resignations: u8) -> Self {
        let (mut view, stragglers) = (first_view(peers), peers - trailing..peers);
        view.change_steps(
            stragglers.map(|peer| (PeerId(peer), TrailReason::Stalls)).collect(),
            PeerSet::EMPTY,
        );
        Self { may_change_steps: true, ..Self::in_view(view, proposals, resignations, false) }
    }

    fn in_view(view: View, proposals: u8, resignations: u8, forgets_to_freeze: bool) -> Self {
        let peer = |own_id| {
            (
                Agreement::new(own_id, view.clone()),
                Holdings {
                    own_id,
                    frozen: PeerSet::EMPTY,
                    decided: None,
                    has_run_past_a_cut: false,
                    forgets_to_freeze,
                },
            )
        };
        Self {
            peers: view.peers().iter().map(peer).collect(),
            links: BTreeMap::new(),
            resigned: PeerSet::EMPTY,
            proposals_left: proposals,
            resignations_left: resignations,
            may_lack_a_quorum: view.peers().len() <= 3,
            may_change_steps: false,
            resigns_mutely: false,
        }
    }

    /// Only the first decision is searched: each later one starts from a state like the first.
    fn is_active(&self, id: PeerId) -> bool {
        !self.resigned.contains(id) && self.peers[usize::from(id.0)].1.decided.is_none()
    }

    fn after(&self, id: PeerId, step: impl FnOnce(&mut Self, usize)) -> Self {
        let mut next = self.clone();
        step(&mut next, id.0.into());
        while let Some(output) = next.peers[usize::from(id.0)].0.poll_output() {
            match output {
                Output::Send(to, message) => to.iter().for_each(|to| {
                    next.links.entry((id, to)).or_default().push_back(message.clone())
                }),
                Output::Installed(change) if change.view.peers().contains(id) => {
                    // Only those whom the view names as unasked are ready to take ticks back.
                    let has_run_past = next.peers[usize::from(id.0)].1.has_run_past_a_cut;
                    assert!(
                        !has_run_past || change.unasked.contains(id),
                        "a survivor may have run past a cut"
                    );
                    assert!(
                        change.view.is_sound()
                            && change.view.in_step().contains(change.view.host())
                    );
                }
                _ => {}
            }
        }
        let active: PeerSet =
            (0..).take(next.peers.len()).map(PeerId).filter(|&id| next.is_active(id)).collect();
        next.links.retain(|&(_, to), queue| active.contains(to) && !queue.is_empty());
        next
    }

    fn deliver(&self, from: PeerId, to: PeerId) -> Self {
        self.after(to, |world, index| {
            let message = world.links.get_mut(&(from, to)).unwrap().pop_front().unwrap();
            let (agreement, holdings) = &mut world.peers[index];
            agreement.on_message(from, message, holdings);
        })
    }

    fn successors(&self) -> Vec<Self> {
        let mut all = Vec::new();
        for &(from, to) in self.links.keys() {
            all.push(self.deliver(from, to));
        }
        let everybody: PeerSet = (0..).take(self.peers.len()).map(PeerId).collect();
        for id in everybody.iter().filter(|&id| self.is_active(id)) {
            let agreement = &self.peers[usize::from(id.0)].0;
            let mut proposals = drops(id, agreement, self.may_lack_a_quorum);
            if self.may_change_steps {
                proposals.extend(step_changes(agreement));
            }
            for proposal in proposals.into_iter().filter(|_| self.proposals_left > 0) {
                all.push(self.after(id, |world, index| {
                    world.proposals_left -= 1;
                    let (agreement, holdings) = &mut world.peers[index];
                    agreement.propose(proposal, holdings);
                }));
            }
            if self.resignations_left > 0 {
                all.push(self.after(id, |world, index| {
                    world.resignations_left -= 1;
                    world.resigned.insert(id);
                    if world.resigns_mutely {
                        world.peers[index].0 =
                            Agreement::new(id, world.peers[index].0.view().clone());
                    }
                    world.peers[index].0.resign();
                }));
            }
        }
        all
    }

    /// Returns how many states there are, and in how many a view had been installed.
    fn search(self) -> (usize, usize) {
        let mut decided = 0;
        let count = search(self, Self::successors, |world| {
            let with_a_quorum = world.peers.iter().filter(|(it, _)| it.view().has_quorum());
            let decisions: Vec<_> =
                with_a_quorum.filter_map(|(_, it)| it.decided.as_ref()).collect();
            assert!(
                decisions.windows(2).all(|pair| pair[0] == pair[1]),
                "two views: {decisions:?}"
            );
            decided += usize::from(!decisions.is_empty());
        });
        println!("{count} states, {decided} with a decision");
        (count, decided)
    }
}

#[test]
fn three_peers_agree_through_any_two_proposals_and_two_resignations() {
    assert!(World::new(3, 2, 2, false).search().1 > 1000);
}

#[test]
#[ignore = "a long search"]
fn three_peers_agree_through_any_three_proposals() {
    assert!(World::new(3, 3, 0, false).search().1 > 1000);
}

#[test]
#[ignore = "a long search"]
fn four_peers_agree_through_any_two_proposals_and_a_resignation() {
    assert!(World::new(4, 2, 1, false).search().1 > 1000);
}

#[test]
fn three_peers_agree_on_who_trails_and_who_is_back_through_any_two_proposals() {
    for trailing in [0, 1] {
        assert!(World::with_steps(3, trailing, 2, 0).search().1 > 1000);
    }
}

#[test]
#[ignore = "a long search"]
fn three_peers_agree_on_who_trails_and_who_is_back_through_two_resignations_too() {
    for trailing in [0, 1] {
        assert!(World::with_steps(3, trailing, 2, 2).search().1 > 1000);
    }
}

#[test]
#[should_panic = "a survivor may have run past a cut"]
fn the_search_catches_a_stream_that_is_not_frozen() {
    World::new(3, 1, 0, true).search();
}

#[test]
#[ignore = "a long search"]
#[should_panic = "two views"]
fn the_search_catches_a_resigner_that_forgets_its_vote() {
    World { resigns_mutely: true, ..World::new(4, 2, 1, false) }.search();
}

/// The resigner has promised a high ballot, of which the next proposer has heard nothing else.
#[test]
fn a_proposal_after_a_resignation_outbids_all_that_the_resigner_promised() {
    let propose = |world: World, id: u8, suspect: u8| {
        world.after(PeerId(id), |world, index| {
            let (agreement, holdings) = &mut world.peers[index];
            let mut suspects = BTreeMap::from([(PeerId(suspect), DropReason::Silent)]);
            suspects.extend(agreement.resigned().iter().map(|peer| (peer, DropReason::Left)));
            agreement.propose(
                Proposal::View {
                    suspects,
                    voting: PeerSet::EMPTY,
                    applicant: None,
                    steps: Default::default(),
                },
                holdings,
            );
        })
    };
    let deliver = |world: World, from: u8, to: u8| world.deliver(PeerId(from), PeerId(to));
    let world = deliver(propose(World::new(4, 0, 0, false), 3, 0), 3, 2);
    let world = world.after(PeerId(2), |world, index| world.peers[index].0.resign());
    let world = propose(deliver(world, 2, 0), 0, 3);
    assert!(world.peers[0].0.unsettled() > world.peers[2].0.unsettled());
}

#[test]
fn the_referee_of_a_star_takes_no_decision_from_a_player() {
    let members = || first_view(3).members().collect::<Vec<_>>();
    let star = View::first(PeerId(0), Some(PeerId(0)), members()).into_star();
    let mut world = World::in_view(star, 0, 0, false);
    // This player acts as if it were the referee, and so drops the third by itself.
    let own_star = View::first(PeerId(1), Some(PeerId(1)), members()).into_star();
    world.peers[1].0 = Agreement::new(PeerId(1), own_star);
    world = world.after(PeerId(1), |world, index| {
        let (agreement, holdings) = &mut world.peers[index];
        let suspects = BTreeMap::from([(PeerId(2), DropReason::Kicked)]);
        let (voting, applicant, steps) = Default::default();
        agreement.propose(Proposal::View { suspects, voting, applicant, steps }, holdings);
    });
    while world.links.get(&(PeerId(1), PeerId(0))).is_some_and(|link| !link.is_empty()) {
        world = world.deliver(PeerId(1), PeerId(0));
    }
    let [referee, player] = [0, 1].map(|index| &world.peers[index].0);
    assert_eq!(
        (player.view().number(), referee.view().number(), referee.unsettled()),
        (1, 0, None)
    );
}
