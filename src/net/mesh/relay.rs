//! Passing packets on for two other members, whose keys we do not have.
//!
//! Between two neighbours that takes a three-byte header. If either of our own links goes through a
//! third peer, the packet is **carried**: it travels as a control message inside each link. So
//! whoever has a link to both ends can always serve, as the host has when it introduces them.

use std::time::Duration;

use super::address::Path;
use super::connection::{Connection, Remote, Shared};
use super::handshake::Retry;
use super::router::Control;
use super::slots::Slots;
use crate::ids::{PeerId, PeerSet};
use crate::net::link::Link;
use crate::time::Moment;

/// The members that could pass packets on, nearest first.
#[derive(Default)]
pub struct Relays {
    pub neighbours: Vec<PeerId>,
    /// The neighbours, and those who are reached through one.
    pub carriers: Vec<PeerId>,
    /// How long to leave between questions that go through them. Where one's line has a queue, that
    /// is the time that an answer takes, as more questions would only add to the queue.
    pub pause: Duration,
    /// One of them answers with no queue on the way, so our own line is not full.
    pub has_clear_link: bool,
}

impl Relays {
    pub fn among(slots: &Slots, except: PeerSet) -> Self {
        let others = slots.members().filter(|&(peer, _)| !except.contains(peer));
        let mut members: Vec<_> = others.filter(|(_, link)| can_carry(link)).collect();
        members.sort_unstable_by_key(|&(peer, relay)| (relay.link.timing().round_trip(), peer));
        let timings = members.iter().map(|(_, relay)| relay.link.timing());
        let slowest = timings.filter(|it| it.shows_a_queue()).map(|it| it.round_trip()).max();
        let neighbours = members.iter().filter(|(_, relay)| relay.as_neighbour().is_some());
        let is_clear =
            |link: &Link| link.route_doubtful_at().is_none() && !link.timing().is_above_least();
        Self {
            has_clear_link: members.iter().any(|(_, relay)| is_clear(&relay.link)),
            pause: slowest.unwrap_or_default() * 2,
            neighbours: neighbours.map(|&(peer, _)| peer).collect(),
            carriers: members.iter().map(|&(peer, _)| peer).collect(),
        }
    }

    /// Those that could serve on the way to `remote`.
    pub fn towards(remote: Remote, slots: &Slots, spectators: PeerSet) -> Self {
        match remote {
            Remote::Member(peer) => Self::among(slots, spectators | PeerSet::only(peer)),
            Remote::Stranger(_) => Self::among(slots, spectators),
        }
    }

    /// One more way for a handshake that has gone unanswered. Each carrier gets its turn.
    pub fn reserve_for(&self, retry: &Retry) -> Option<Path> {
        let turn = self.carriers.get(retry.attempts as usize % self.carriers.len().max(1));
        turn.filter(|_| retry.needs_reserve()).copied().map(Path::Carried)
    }
}

/// A carried packet is never carried again, so none can go round in a loop.
fn can_carry(connection: &Connection) -> bool {
    !matches!(connection.router.path(), Path::Carried(_))
}

/// The link to `peer`, if `path` is one that it sends by. A relay's header is not authenticated,
/// so this is what keeps outsiders from using us as one.
pub fn member_on(slots: &Slots, peer: PeerId, path: Path) -> Option<&Connection> {
    let remote = Remote::Member(peer);
    slots.connections().find(|link| link.remote == remote && link.router.recognises(path))
}

/// Sends a control message that holds a packet on the link to `peer`.
pub fn carry(now: Moment, peer: PeerId, control: &Control, slots: &mut Slots, shared: &mut Shared) {
    if let Some(link) = slots.to_mut(Remote::Member(peer)).filter(|link| can_carry(link)) {
        link.send_control(now, link.router.path(), control, &mut shared.send_queue);
    }
}
