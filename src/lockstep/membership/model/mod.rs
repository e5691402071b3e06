//! Searches of the real [`Agreement`](super::agreement::Agreement), with crashes and wrong suspicions.
//!
//! Any peer may propose anything at any moment, which covers every failure detector and every split of the
//! network. Links are ordered, and may stop for good at any message. [`decision`] looks closely at one
//! decision and its cuts, and [`result`] follows a whole match through forks and restarts to its end.

mod decision;
mod result;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::agreement::{Agreement, Proposal, StepChanges};
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet};
use crate::lockstep::TrailReason;
use crate::lockstep::detector::Suspects;

/// Shows each state that can be reached to `visit`, and returns how many there are.
fn search<W: Hash>(
    first: W,
    successors: impl Fn(&W) -> Vec<W>,
    mut visit: impl FnMut(&W),
) -> usize {
    let (mut seen, mut stack) = (HashSet::new(), vec![first]);
    while let Some(world) = stack.pop() {
        visit(&world);
        stack.extend(successors(&world).into_iter().filter(|next| {
            let mut hasher = DefaultHasher::new();
            next.hash(&mut hasher);
            seen.insert(hasher.finish())
        }));
    }
    seen.len()
}

/// Every way in which one member could be proposed to trail, or to be in step again.
fn step_changes<T: Clone>(agreement: &Agreement<T>) -> Vec<Proposal> {
    let (view, resigned) = (agreement.view(), agreement.resigned());
    let change = |peer| {
        let mut steps = StepChanges::default();
        if view.trailing_peers().contains(peer) {
            steps.calm.insert(peer);
        } else if view.without(resigned).can_spare(PeerSet::only(peer)) {
            steps.stragglers.insert(peer, TrailReason::Stalls);
        } else {
            return None;
        }
        let suspects: Suspects = resigned.iter().map(|peer| (peer, DropReason::Left)).collect();
        Some(Proposal::View { suspects, voting: PeerSet::EMPTY, applicant: None, steps })
    };
    agreement.voters().iter().filter_map(change).collect()
}

/// Every way in which this peer could propose to drop some others. With `or_less`, also where that would
/// leave no quorum: by a fork, or with the votes of those who are to go.
fn drops<T: Clone>(own_id: PeerId, agreement: &Agreement<T>, or_less: bool) -> Vec<Proposal> {
    let (resigned, others) = (agreement.resigned(), agreement.voters().without(own_id));
    let subset = |bits: u32| others.iter().zip(0..).filter(move |(_, n)| bits >> n & 1 == 1);
    let subsets = (0..1 << others.len()).map(|bits| subset(bits).map(|(peer, _)| peer).collect());
    let mut proposals = Vec::new();
    for chosen in subsets.filter(|&chosen: &PeerSet| !(chosen | resigned).is_empty()) {
        let suspects =
            || (chosen | resigned).iter().map(|peer| (peer, DropReason::Silent)).collect();
        let view = |voting| Proposal::View {
            suspects: suspects(),
            voting,
            applicant: None,
            steps: StepChanges::default(),
        };
        if agreement.can_go_on_without(chosen) {
            proposals.push(view(PeerSet::EMPTY));
        } else if or_less {
            proposals.extend([view(chosen), Proposal::Fork(suspects())]);
        }
    }
    proposals
}
