//! The right side's part in a desync: sends a state to those who ask for one.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::archive::{Archive, Exhibit};
use super::cases::Cases;
use super::{Evidence, Message, Request};
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::link::Lane;
use crate::post::{Post, Topic};
use crate::transfer::pieces::{self, Upload};

#[derive(Default)]
pub struct Witness {
    /// One may come before we have counted the votes ourselves.
    requests: BTreeMap<PeerId, Request>,
    uploads: BTreeMap<PeerId, Upload>,
}

impl Request {
    /// `end` is the last tick that will run here, if that is known.
    fn answer<'a>(&self, archive: &'a Archive, end: Option<TickNumber>) -> Option<&'a Exhibit> {
        let common = self.held.iter().find_map(|&tick| archive.get(tick));
        common.or_else(|| archive.since(self.fallback.min(end.unwrap_or(self.fallback))).next())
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

    /// Whether a request can be answered only with the state of `ran`, which the archive lacks.
    pub fn wants_snapshot(
        &self,
        cases: &Cases,
        archive: &Archive,
        ran: TickNumber,
        has_stopped: bool,
    ) -> bool {
        self.requests.iter().any(|(&peer, request)| {
            (has_stopped || ran >= request.fallback)
                && cases.may_ask(peer).is_some()
                && request.answer(archive, has_stopped.then_some(ran)).is_none()
        })
    }

    pub fn poll(
        &mut self,
        cases: &mut Cases,
        archive: &Archive,
        end: Option<TickNumber>,
        topic: Topic,
        post: &mut Post,
    ) {
        self.requests.retain(|&peer, request| {
            let Some((first_bad, exhibit)) =
                cases.may_ask(peer).and_then(|tick| Some((tick, request.answer(archive, end)?)))
            else {
                return true;
            };
            let evidence = Evidence {
                footing: exhibit.footing,
                inputs: archive.lead_up(first_bad, exhibit.tick()),
            };
            post.send_all(PeerSet::only(peer), Lane::Bulk, topic, &Message::Evidence(evidence));
            self.uploads.insert(peer, Upload::new(Arc::clone(&exhibit.state), 0));
            cases.on_answered(peer);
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
