//! The right side's part in a desync: sends a state to those who ask for one.
//!
//! It answers any peer that differs from us, whatever we think of who is right, since two peers that
//! have counted differently might otherwise wait for each other.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::archive::{Archive, Exhibit};
use super::{Evidence, Message, Request};
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::link::Lane;
use crate::post::{Post, Topic};
use crate::transfer::pieces::{self, Upload};
use crate::verify::Verifier;

/// Each costs us a state's worth of upload. A peer needs one for a tie, and one if that is broken.
const ANSWERS_PER_DESYNC: u32 = 3;

#[derive(Default)]
pub struct Witness {
    /// One may come before we know of the difference ourselves.
    requests: BTreeMap<PeerId, Request>,
    uploads: BTreeMap<PeerId, Upload>,
    answers: Answers,
}

/// How often each peer has been answered about its last desync, by that one's first bad tick.
#[derive(Default)]
struct Answers(BTreeMap<PeerId, (TickNumber, u32)>);

impl Answers {
    fn count(&self, peer: PeerId, first_bad: TickNumber) -> u32 {
        self.0.get(&peer).filter(|(about, _)| *about == first_bad).map_or(0, |&(_, count)| count)
    }
}

impl Request {
    fn answer<'a>(&self, archive: &'a Archive, verifier: &Verifier) -> Option<&'a Exhibit> {
        let common = self.held.iter().find_map(|&tick| archive.get(tick));
        common.or_else(|| archive.since(self.due(verifier)).next())
    }

    fn due(&self, verifier: &Verifier) -> TickNumber {
        if verifier.has_stopped() { self.fallback.min(verifier.ran()) } else { self.fallback }
    }
}

impl Witness {
    pub fn on_request(&mut self, from: PeerId, request: Request) {
        self.requests.insert(from, request);
    }

    pub fn forget(&mut self, peer: PeerId) {
        self.requests.remove(&peer);
        self.uploads.remove(&peer);
    }

    /// Whether a request can be answered only with the present state.
    pub fn wants_snapshot(&self, archive: &Archive, verifier: &Verifier) -> bool {
        self.requests.iter().any(|(&peer, request)| {
            verifier.ran() >= request.due(verifier)
                && verifier
                    .parted_from(peer)
                    .is_some_and(|tick| self.answers.count(peer, tick) < ANSWERS_PER_DESYNC)
                && request.answer(archive, verifier).is_none()
        })
    }

    pub fn poll(&mut self, archive: &Archive, verifier: &Verifier, topic: Topic, post: &mut Post) {
        self.requests.retain(|&peer, request| {
            let Some((first_bad, exhibit)) = verifier
                .parted_from(peer)
                .and_then(|tick| Some((tick, request.answer(archive, verifier)?)))
            else {
                return true;
            };
            let count = self.answers.count(peer, first_bad);
            if count < ANSWERS_PER_DESYNC {
                self.answers.0.insert(peer, (first_bad, count + 1));
                let evidence = Evidence {
                    footing: exhibit.footing,
                    played: exhibit.played,
                    inputs: archive.lead_up(first_bad, exhibit.tick()),
                };
                post.send_all(PeerSet::only(peer), Lane::Bulk, topic, &Message::Evidence(evidence));
                self.uploads.insert(peer, Upload::new(Arc::clone(&exhibit.state), 0));
            }
            false
        });
        self.uploads.retain(|&peer, upload| {
            while pieces::has_room(peer, post)
                && let Some(piece) = upload.next()
            {
                post.send_all(PeerSet::only(peer), Lane::Bulk, topic, &Message::State(piece));
            }
            !upload.is_done()
        });
    }
}
