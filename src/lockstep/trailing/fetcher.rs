//! Asks for the entries that no input packet will bring: from their owner, or from anybody once it has gone.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::ids::{PeerId, PeerSet};
use crate::lockstep::Member;
use crate::lockstep::message::Message;
use crate::net::{Links, Topic};
use crate::time::{Moment, millis};

/// Besides two round trips, how long an answer may take before another peer is asked.
const ANSWER_TIME: Duration = millis(700);

struct Request {
    from: u64,
    asked: PeerSet,
    /// Those who have said that they do not have it.
    lacking: PeerSet,
    again_at: Moment,
}

#[derive(Default)]
pub struct Fetcher(BTreeMap<Member, Request>);

impl Fetcher {
    /// Asks for each of the `gaps`, if it is time. Returns whether there is one that none of the `others` can fill.
    pub fn poll(
        &mut self,
        gaps: impl Iterator<Item = (Member, u64)> + Clone,
        others: PeerSet,
        topic: Topic,
        net: &mut impl Links,
    ) -> bool {
        self.0.retain(|&owner, request| gaps.clone().any(|gap| gap == (owner, request.from)));
        let (now, mut is_hopeless) = (net.now(), false);
        for (owner, from) in gaps {
            let new =
                Request { from, asked: PeerSet::EMPTY, lacking: PeerSet::EMPTY, again_at: now };
            let request = self.0.entry(owner).or_insert(new);
            is_hopeless |= (others - request.lacking).is_empty();
            if now < request.again_at {
                continue;
            }
            let answering = (others - request.lacking) & net.answering();
            if (answering - request.asked).is_empty() {
                request.asked = PeerSet::EMPTY;
            }
            let source = (answering - request.asked).iter().min_by_key(|&peer| peer != owner.peer);
            if let Some(source) = source {
                request.asked.insert(source);
                request.again_at =
                    now + ANSWER_TIME + net.round_trip(source).unwrap_or_default() * 2;
                net.send(source, topic, &Message::Fetch(owner, request.from));
            }
        }
        is_hopeless
    }

    pub fn on_refusal(&mut self, owner: Member, by: PeerId, now: Moment) {
        if let Some(request) = self.0.get_mut(&owner) {
            request.lacking.insert(by);
            request.again_at = now;
        }
    }
}
