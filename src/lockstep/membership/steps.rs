//! The requests that a player trail, or be in step again, and which of them a view can grant.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::View;
use super::agreement::StepChanges;
use crate::ids::{PeerId, PeerSet};
use crate::lockstep::TrailReason;
use crate::time::{Moment, millis};

/// A request that could not be granted in this time may no longer be meant.
const LIFETIME: Duration = millis(2000);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum StepRequest {
    Trail(TrailReason),
    Return,
}

struct Pending {
    request: StepRequest,
    made_at: Moment,
    reported: Option<(PeerId, Moment)>,
}

#[derive(Default)]
pub(super) struct StepRequests(BTreeMap<PeerId, Pending>);

impl StepRequests {
    pub fn insert(&mut self, now: Moment, peer: PeerId, request: StepRequest) {
        self.0.entry(peer).or_insert(Pending { request, made_at: now, reported: None }).made_at =
            now;
    }

    /// Those that can be granted while the `suspected` go.
    pub fn changes(
        &mut self,
        now: Moment,
        view: &View,
        suspected: PeerSet,
        may_trail: impl Fn(PeerId) -> bool,
    ) -> StepChanges {
        let mut changes = StepChanges::default();
        self.0.retain(|_, pending| now - pending.made_at < LIFETIME);
        if self.0.is_empty() {
            return changes;
        }
        let (view, mut chosen) = (view.without(suspected), PeerSet::EMPTY);
        self.0.retain(|&peer, pending| match pending.request {
            StepRequest::Return if view.trailing_peers().contains(peer) => {
                changes.calm.insert(peer);
                true
            }
            StepRequest::Trail(reason)
                if view.in_step().contains(peer)
                    && may_trail(peer)
                    && view.can_spare(chosen | PeerSet::only(peer)) =>
            {
                chosen.insert(peer);
                changes.stragglers.insert(peer, reason);
                true
            }
            _ => false,
        });
        changes
    }

    /// Those of which this coordinator has not been told, or not lately.
    pub fn take_unreported(
        &mut self,
        now: Moment,
        coordinator: PeerId,
    ) -> impl Iterator<Item = (PeerId, StepRequest)> {
        self.0.iter_mut().filter_map(move |(&peer, pending)| {
            let is_known =
                |(to, at): (_, Moment)| to == coordinator && pending.made_at - at < LIFETIME / 2;
            (!pending.reported.is_some_and(is_known)).then(|| {
                pending.reported = Some((coordinator, now));
                (peer, pending.request)
            })
        })
    }
}
