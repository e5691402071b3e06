//! What this peer knows against the others. A voter gives no promise to drop a peer of whom it knows no ill.

use std::collections::BTreeMap;
use std::time::Duration;

use super::charges::Charges;
use super::{Membership, Message, Output, Streams, ViewChange, agreement};
use crate::game::DropReason;
use crate::ids::{PeerId, PeerSet};
use crate::lockstep::detector::Suspects;
use crate::time::Moment;

pub(super) struct Evidence<T> {
    pub charges: Charges,
    /// What we have last told the others, unless somebody has come in since.
    own_charges: Option<Suspects>,
    /// Those who have broken the protocol toward us, which nobody else may have seen.
    pub offenders: PeerSet,
    /// All of whom we have known ill at some time in this view.
    ever_suspected: PeerSet,
    /// Each member's last message that would drop somebody else than those, and since when it has had one.
    doubted: BTreeMap<PeerId, (agreement::Message<T>, Moment)>,
}

impl<T> Evidence<T> {
    pub fn new() -> Self {
        Self {
            charges: Charges::default(),
            own_charges: Some(Suspects::new()),
            offenders: PeerSet::EMPTY,
            ever_suspected: PeerSet::EMPTY,
            doubted: BTreeMap::new(),
        }
    }

    pub fn on_view(&mut self, change: &ViewChange) {
        self.charges.retain(change.view.peers());
        self.own_charges.take_if(|told| change.admitted.is_some() && !told.is_empty());
        self.offenders = self.offenders & change.view.peers();
        (self.doubted, self.ever_suspected) = Default::default();
    }
}

impl<T: Clone> Membership<T> {
    /// Passes the message on to the agreement, or holds it back until it is founded.
    pub(super) fn on_agreement_message(
        &mut self,
        now: Moment,
        from: PeerId,
        message: agreement::Message<T>,
        streams: &mut impl Streams<Tail = T>,
    ) {
        let since = self.evidence.doubted.get(&from).map_or(now, |&(_, since)| since);
        if message.outdates_prepare() {
            self.evidence.doubted.remove(&from);
        }
        if self.is_founded(now, from, &message) {
            self.agreement.on_message(from, message, streams);
        } else {
            self.evidence.doubted.insert(from, (message, since));
        }
    }

    /// Whether we know ill of all whom the message would drop. To answer late is always safe.
    fn is_founded(&self, now: Moment, from: PeerId, message: &agreement::Message<T>) -> bool {
        let view = self.view();
        let unfounded = |leaving: PeerSet| {
            (leaving & view.peers()) - self.evidence.ever_suspected - self.ill_known(now)
        };
        match (message.leaving(), message.verdict(view)) {
            _ if from == view.host() && view.referee() != Some(self.own_id)
                || Some(from) == view.referee() =>
            {
                true
            }
            (Some(leaving), _) => unfounded(leaving)
                .iter()
                .all(|peer| peer == self.own_id && self.detector.has_own_game_hung(now)),
            // The referee signs what it installs. A true decision has had its promise, or does without it.
            (_, Some((dropped, is_void))) if view.referee() == Some(self.own_id) => {
                let has_own_void = self.end.is_some_and(|end| end.is_void);
                dropped.contains(self.own_id)
                    || unfounded(dropped).is_empty() && (!is_void || has_own_void)
            }
            _ => true,
        }
    }

    fn ill_known(&self, now: Moment) -> PeerSet {
        let suspected: PeerSet = self.detector.suspects(now, Duration::ZERO).into_keys().collect();
        suspected | self.detector.fading(now) | self.evidence.offenders
    }

    /// Whether there is any to weigh, to make or to take back. Nearly always there is none.
    pub(super) fn has_charges(&self) -> bool {
        !(self.detector.is_quiet()
            && (self.evidence.charges.accusers() | self.evidence.offenders).is_empty()
            && self.evidence.doubted.is_empty()
            && self.evidence.own_charges.as_ref().is_some_and(Suspects::is_empty))
    }

    fn charges_of_offenders(&self) -> Suspects {
        self.evidence.offenders.iter().map(|peer| (peer, DropReason::ProtocolViolation)).collect()
    }

    /// Weighs the charges that stand, and answers the proposers whose own have come to be borne out.
    pub(super) fn weigh_charges(&mut self, now: Moment, streams: &mut impl Streams<Tail = T>) {
        self.evidence.charges.set(self.own_id, self.charges_of_offenders(), self.agreement.view());
        let suspected: PeerSet =
            self.detector.own_suspects(now, Duration::ZERO).into_keys().collect();
        let mut upheld = self.evidence.charges.upheld(self.view(), self.view().peers() - suspected);
        upheld.remove(&self.own_id);
        self.detector.set_upheld(now, upheld);
        self.evidence.ever_suspected = self.evidence.ever_suspected | self.ill_known(now);
        for (from, (message, since)) in std::mem::take(&mut self.evidence.doubted) {
            if self.is_founded(now, from, &message) {
                self.agreement.on_message(from, message, streams);
                continue;
            } else if now - since >= self.detector.timeout * 2 {
                // It may be the coordinator, and then nothing is decided until it is gone.
                self.detector.accuse(now, from, DropReason::Unresponsive);
            }
            self.evidence.doubted.insert(from, (message, since));
        }
    }

    /// The coordinator has nearly always noticed a silence too, so we give it time to.
    pub(super) fn accusation_delay(&self) -> Duration {
        self.detector.timeout / 2
    }

    /// Unless we `can_go_on`, the fault is likely to be in our own line.
    pub(super) fn tell_charges(&mut self, now: Moment, can_go_on: bool) {
        let mut charges = self.charges_of_offenders();
        charges.extend(self.detector.own_suspects(now, self.accusation_delay()));
        charges.retain(|_, reason| can_go_on || *reason == DropReason::Restarted);
        if self.detector.has_own_game_hung(now)
            && self.evidence.charges.is_hanging_charged(self.own_id)
        {
            charges.insert(self.own_id, DropReason::Unresponsive);
        }
        if self.evidence.own_charges.as_ref() != Some(&charges) {
            self.evidence.own_charges = Some(charges.clone());
            self.output.push_back(Output::Send(self.others(), Message::Charges(charges)));
        }
    }
}
