//! The way in for one datagram: out of its wrappers, and on to the part that it is for.
//!
//! From the outside in, there may be the TURN server's framing, a relaying peer's header, and the link
//! of a peer that carries the packet. Each comes off at most once, so nothing can go round in a loop.

use super::address::{Address, Arrival, Hop, Path};
use super::connection::{Remote, Shared};
use super::handshake::Greeting;
use super::handshaker::{Handshaker, Origin};
use super::inbox::{Inbox, Loss, MeshEvent};
use super::packet::{LinkId, Packet};
use super::relay::{self, Relays};
use super::room::Room;
use super::router::Control;
use super::slots::{Slot, Slots};
use crate::codec;
use crate::ids::{PeerId, PeerSet};
use crate::limits::MAX_DATAGRAM_BYTES;
use crate::net::link::{Body, Rejected};
use crate::time::Moment;

/// An unreliable payload from a member.
pub(crate) struct InputPacket<'a> {
    pub from: PeerId,
    pub bytes: &'a [u8],
    /// By our own clock, once that can be told.
    pub sent_at: Option<Moment>,
    /// The mesh has nothing to do about its packet.
    pub is_plain: bool,
}

/// Room for what is inside each wrapper.
#[derive(Default)]
pub(crate) struct Buffers {
    from_turn: Vec<u8>,
    plain: Vec<u8>,
    carried_plain: Vec<u8>,
}

enum Content<'a> {
    InputPacket(InputPacket<'a>),
    /// A packet that a member has carried for us.
    Carried(Origin, Vec<u8>),
}

/// The parts of the mesh that a datagram can touch.
pub struct Demux<'m> {
    pub now: Moment,
    pub slots: &'m mut Slots,
    pub handshaker: &'m mut Handshaker,
    pub shared: &'m mut Shared,
    pub room: &'m mut Room,
    pub inbox: &'m mut Inbox,
    pub spectators: PeerSet,
}

impl Demux<'_> {
    pub fn take<'a>(
        mut self,
        from: Address,
        datagram: &[u8],
        Buffers { from_turn, plain, carried_plain }: &'a mut Buffers,
    ) -> Option<InputPacket<'a>> {
        (datagram.len() <= MAX_DATAGRAM_BYTES).then_some(())?;
        let (path, bytes) = match self.shared.servers.claims(from, datagram) {
            true => (self.on_servers_word(from, datagram, from_turn)?, &from_turn[..]),
            false => (Path::direct(from), datagram),
        };
        let (packet, origin) = self.unwrap_relayed(path, bytes)?;
        let content = match self.dispatch(packet, origin, plain)? {
            Content::Carried(origin, packet) => {
                self.dispatch(Packet::parse(&packet).ok()?, origin, carried_plain)?
            }
            input => input,
        };
        if let Content::InputPacket(input) = content { Some(input) } else { None }
    }

    /// Returns the path by which `payload` came, if a TURN server has relayed one.
    fn on_servers_word(
        &mut self,
        from: Address,
        datagram: &[u8],
        payload: &mut Vec<u8>,
    ) -> Option<Path> {
        payload.clear();
        let relayed = self.shared.servers.on_datagram(self.now, from, datagram, payload);
        if relayed.is_none() {
            self.update_candidates();
        }
        relayed.map(|peer| Path::Hop(Hop::Turn(peer)))
    }

    fn update_candidates(&mut self) {
        let candidates = self.shared.servers.candidates();
        if self.shared.servers.take_moved() {
            self.room.reconnect();
        }
        if candidates != self.shared.own_candidates {
            self.shared.own_candidates = candidates;
            self.room.on_new_candidates(self.now, self.shared);
            self.slots.connections_mut().for_each(|connection| connection.router.invite(self.now));
        }
    }

    /// Returns the packet if it is for us, and otherwise passes it on.
    fn unwrap_relayed<'b>(&mut self, path: Path, bytes: &'b [u8]) -> Option<(Packet<'b>, Origin)> {
        match Packet::parse(bytes).ok()? {
            Packet::Relay { from, to, inner } => {
                let sender = relay::member_on(self.slots, from, path)?;
                relay::forward(self.now, sender, from, to, inner, self.shared);
                None
            }
            Packet::Relayed { from, via, over_turn, inner } => {
                relay::member_on(self.slots, via, path)?;
                let arrival = Arrival { path: Path::Via(via), relay_uses_turn: over_turn };
                Some((Packet::parse(inner).ok()?, Origin { arrival, sender: Some(from) }))
            }
            packet => {
                let arrival = Arrival { path, relay_uses_turn: false };
                Some((packet, Origin { arrival, sender: None }))
            }
        }
    }

    fn dispatch<'a>(
        &mut self,
        packet: Packet,
        origin: Origin,
        plain: &'a mut Vec<u8>,
    ) -> Option<Content<'a>> {
        let (now, path) = (self.now, origin.arrival.path);
        let Self { handshaker, slots, shared, .. } = self;
        match packet {
            Packet::Data { link, sealed } => {
                return self.on_data(link, sealed, origin.arrival, plain);
            }
            Packet::Hello { nonce, caller, noise } => {
                let greeting = Greeting { path, nonce, caller, noise };
                handshaker.on_hello(now, greeting, origin, slots, shared);
            }
            Packet::Answer { caller, noise } => {
                let answerer = handshaker.on_answer(now, caller, noise, origin, slots, shared);
                if let Some(Remote::Stranger(host)) = answerer {
                    self.room.end_visit();
                    self.inbox.push(MeshEvent::HostAnswered(host));
                }
            }
            Packet::Confirm { answerer, noise } => {
                handshaker.on_confirm(now, answerer, noise, origin, slots, shared);
            }
            Packet::ForeignHello { nonce, .. } => {
                handshaker.on_foreign_hello(now, nonce, origin, shared)
            }
            Packet::OtherVersion { nonce, version } => {
                let is_ours =
                    |slot: &Slot| matches!(slot, Slot::Calling(call) if call.nonce == nonce);
                if slots.iter().any(is_ours) {
                    self.inbox.push(MeshEvent::OtherVersion(version));
                }
            }
            Packet::Punch { nonce } => self.room.on_punch(nonce, path),
            Packet::Relay { .. } | Packet::Relayed { .. } => {}
        }
        None
    }

    fn on_data<'a>(
        &mut self,
        id: LinkId,
        sealed: &[u8],
        arrival: Arrival,
        plain: &'a mut Vec<u8>,
    ) -> Option<Content<'a>> {
        let connection = self.slots.at(id)?;
        let body = match connection.link.receive(self.now, sealed, plain) {
            Ok(body) => body,
            Err(Rejected::Unauthentic) => return None,
            Err(Rejected::Nonsense) => {
                self.lose(id, Loss::Nonsense);
                return None;
            }
        };
        let is_usual_path = connection.is_confirmed() && connection.router.recognises(arrival.path);
        connection.on_packet(self.now, arrival, self.shared);
        self.inbox.on_readable(id);
        match (body, connection.remote) {
            (Body::InputPacket { bytes, sent_at, is_plain }, Remote::Member(from))
                if !connection.is_closing() =>
            {
                let is_plain = is_plain && is_usual_path;
                Some(Content::InputPacket(InputPacket { from, bytes, sent_at, is_plain }))
            }
            (Body::Control(control), _) => self.on_control(id, control, arrival),
            _ => None,
        }
    }

    fn on_control(
        &mut self,
        id: LinkId,
        control: &[u8],
        arrival: Arrival,
    ) -> Option<Content<'static>> {
        let connection = self.slots.at(id)?;
        let was_carried = matches!(arrival.path, Path::Carried(_));
        match (codec::decode(control), connection.remote) {
            (Err(_), _) => self.lose(id, Loss::Nonsense),
            (Ok(Control::Goodbye), _) => self.lose(id, Loss::Goodbye),
            _ if connection.is_closing() => {}
            (Ok(Control::CarryTo(to, packet)), Remote::Member(from)) if !was_carried => {
                let control = Control::CarriedFrom(from, packet);
                relay::carry(self.now, to, &control, self.slots, self.shared);
            }
            (Ok(Control::CarriedFrom(sender, packet)), Remote::Member(carrier)) if !was_carried => {
                let origin = Origin { arrival: relay::carried_by(carrier), sender: Some(sender) };
                return Some(Content::Carried(origin, packet));
            }
            (Ok(Control::CarryTo(..) | Control::CarriedFrom(..)), _) => {}
            (Ok(Control::Unreliable(message)), remote) => {
                self.inbox.push(MeshEvent::Message(remote, message.into()))
            }
            (Ok(control), remote) => {
                let relays = Relays::towards(remote, self.slots, self.spectators);
                self.slots.at(id)?.on_control(self.now, control, arrival, &relays, self.shared);
            }
        }
        None
    }

    fn lose(&mut self, id: LinkId, loss: Loss) {
        self.inbox.lose(id, loss, self.slots, &mut self.shared.send_queue);
    }
}
