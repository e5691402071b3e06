//! What the protocol's state machines may ask of the network, and the mesh's answers.

use std::time::Duration;

use serde::Serialize;

use super::{
    Address, Bytes, Candidate, Contact, HostName, KeyPair, Lane, Mesh, PublicKey, Remote,
    RoomClaim, StrangerId, Topic, Transcript, Uplink,
};
use crate::ids::{PeerId, PeerSet};
use crate::text::Text;
use crate::time::{Moment, millis};

const PROMPT_ANSWER: Duration = millis(1200);

/// The state of the link to one member.
#[derive(Clone, Copy, Default)]
pub(crate) struct LinkStatus {
    pub round_trip: Duration,
    /// The shortest on this route, which a queue has not lengthened.
    pub least_round_trip: Duration,
    /// For each lane, the bytes that the other end has not acknowledged.
    pub backlog: [usize; 2],
    pub unanswered_since: Option<Moment>,
    /// Since when the other end may be gone. It is later than `unanswered_since` if that is still heard.
    pub silent_since: Option<Moment>,
    /// The other end has shown that it has the link's keys too.
    pub is_confirmed: bool,
    /// The link is done looking for a route, for now.
    pub is_settled: bool,
}

/// The links to other peers, at one moment.
pub(crate) trait Links {
    fn now(&self) -> Moment;

    /// Each member to which there is a link.
    fn members(&self) -> impl Iterator<Item = (PeerId, LinkStatus)>;

    /// Queues a reliable message, or drops it if there is no link. An urgent one may go out more than
    /// once, so that its loss costs no timeout.
    fn send_bytes(&mut self, to: Remote, lane: Lane, message: Bytes, is_urgent: bool);

    /// Delivers what was sent to `remote`, says goodbye, and reports nothing more from it.
    fn close(&mut self, remote: Remote);

    fn send(&mut self, to: impl Into<Remote>, topic: Topic, body: &impl Serialize) {
        self.send_bytes(to.into(), Lane::Prompt, topic.write(body), topic.is_urgent());
    }

    fn send_all(&mut self, to: PeerSet, topic: Topic, body: &impl Serialize) {
        let message = topic.write(body);
        for peer in to.iter() {
            self.send_bytes(peer.into(), Lane::Prompt, message.clone(), topic.is_urgent());
        }
    }

    fn send_bulk(&mut self, to: PeerId, topic: Topic, body: &impl Serialize) {
        self.send_bytes(to.into(), Lane::Bulk, topic.write(body), false);
    }

    fn status(&self, peer: PeerId) -> Option<LinkStatus> {
        self.members().find_map(|(id, status)| (id == peer).then_some(status))
    }

    fn backlog(&self, peer: PeerId, lane: Lane) -> Option<usize> {
        self.status(peer).map(|status| status.backlog[lane as usize])
    }

    fn round_trip(&self, peer: PeerId) -> Option<Duration> {
        self.status(peer).map(|status| status.round_trip)
    }

    fn linked_where(&self, wanted: impl Fn(&LinkStatus) -> bool) -> PeerSet {
        self.members().filter(|(_, status)| wanted(status)).map(|(peer, _)| peer).collect()
    }

    fn linked(&self) -> PeerSet {
        self.linked_where(|_| true)
    }

    /// The members whose links have answered within the last second or so.
    fn answering(&self) -> PeerSet {
        self.linked_where(|link| {
            link.unanswered_since.is_none_or(|at| self.now() - at <= PROMPT_ANSWER)
        })
    }
}

/// Links that also carry the unreliable packets of a match.
pub(crate) trait InputLinks: Links {
    /// Sends an input packet now, and promises the next within `interval`.
    fn send_input(&mut self, to: PeerId, packet: &[u8], interval: Duration);

    /// This peer's uplink, if it has been said or found to have a limit.
    fn uplink(&self) -> Option<Uplink>;
}

/// Links that can also be made and handed over, as the lobby and a rejoin do.
pub(crate) trait Dialer: Links {
    fn dial(&mut self, command: Dial);

    fn key_pair(&self) -> &KeyPair;

    fn own_candidates(&self) -> &[Candidate];

    /// The key of a stranger whose link is still open, and the hash of that link's handshake.
    fn stranger(&self, id: StrangerId) -> Option<(PublicKey, Transcript)>;

    /// Where the other end is, or a member was said to be if there is no link to it yet.
    fn contact(&self, remote: impl Into<Remote>) -> Option<Contact>;

    fn key(&self) -> PublicKey {
        self.key_pair().public()
    }
}

/// A change to who is called, greeted or linked.
pub(crate) enum Dial {
    SetOwnId(PeerId),
    /// These members are never asked to relay, and their bulk data yields to the players'.
    SetSpectators(PeerSet),
    /// Find the addresses of a host that was given by name.
    LookUpHost(HostName),
    /// Call all of these addresses until one answers.
    CallHost(Vec<Address>),
    /// Call these former members, at the addresses that they had, until one answers.
    CallAny(Vec<Contact>),
    /// Call the first host that greets us in the room. If there are `keys`, it must have one of them.
    CallInRoom {
        name: Text,
        keys: Vec<PublicKey>,
        gives_up_at: Moment,
    },
    StopCalling,
    /// Greet whoever comes to the room, under this name.
    HostRoom(Text, RoomClaim),
    StopHostingRoom,
    /// Give a stranger's link to a member, who has these addresses.
    Adopt(StrangerId, PeerId, Vec<Candidate>),
    /// Expect a link with a member, in place of any earlier one. Of each pair, one calls `via` a third.
    Introduce {
        peer: PeerId,
        contact: Contact,
        via: Option<PeerId>,
    },
    /// End a stranger's link at once, and deliver nothing more on it.
    CutOff(StrangerId),
    /// Close the links to all members, and the calls to those that have none yet.
    CloseMembers,
}

/// The mesh at one moment.
pub(crate) struct Net<'a> {
    pub now: Moment,
    pub mesh: &'a mut Mesh,
}

impl Links for Net<'_> {
    fn now(&self) -> Moment {
        self.now
    }

    fn members(&self) -> impl Iterator<Item = (PeerId, LinkStatus)> {
        self.mesh.members()
    }

    fn send_bytes(&mut self, to: Remote, lane: Lane, message: Bytes, is_urgent: bool) {
        self.mesh.send(self.now, to, lane, message, is_urgent);
    }

    fn close(&mut self, remote: Remote) {
        self.mesh.close(self.now, remote);
    }
}

impl InputLinks for Net<'_> {
    fn send_input(&mut self, to: PeerId, packet: &[u8], interval: Duration) {
        self.mesh.send_input(self.now, to, packet, interval);
    }

    fn uplink(&self) -> Option<Uplink> {
        self.mesh.uplink()
    }
}

impl Dialer for Net<'_> {
    fn dial(&mut self, command: Dial) {
        self.mesh.dial(self.now, command);
    }

    fn key_pair(&self) -> &KeyPair {
        self.mesh.key_pair()
    }

    fn own_candidates(&self) -> &[Candidate] {
        self.mesh.own_candidates()
    }

    fn stranger(&self, id: StrangerId) -> Option<(PublicKey, Transcript)> {
        self.mesh.link(id.into()).map(|link| (link.keys().remote, link.keys().transcript))
    }

    fn contact(&self, remote: impl Into<Remote>) -> Option<Contact> {
        self.mesh.contact(remote.into())
    }
}
